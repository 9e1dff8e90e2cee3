//! Reads a cluster at rest, one namespace at a time. It stores nothing.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use enumset::enum_set;
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::{Evidence, Failures, Reader, for_environment};
use crate::cluster::{Api, ApiError, DeclaredCounts, Index, Previewer};
use crate::metrics::{Metrics, Purpose};
use crate::model::{Hpa, Kind, Kinds, Name, ObjectRef, Pod, Workload};
use crate::scaling::Nodes;
use crate::snapshot::{Answer, Environment, Presence, View};

/// A dead connection times out much sooner. This ends only a list that trickles on.
const PATIENCE: Duration = Duration::from_secs(600);

/// The kinds that make pods, and that no index holds.
const UNWATCHED: Kinds =
    enum_set!(Kind::Pod | Kind::ReplicaSet | Kind::Job | Kind::ReplicationController);

/// A cluster at rest, to be read one namespace at a time.
pub struct Cluster {
    api: Api,
    /// What is known already. Any other kind is listed namespace by namespace.
    index: Arc<Index>,
    /// Grows by what discovery finds, so that each custom kind is looked up once.
    environment: Mutex<Arc<Environment>>,
    environment_failures: Failures,
    declared_counts: DeclaredCounts,
    previewer: Option<Previewer>,
    /// It reads round after round, so one read at a time, and as little as it can.
    pub(super) is_background: bool,
    /// Read at most once, when a namespace first needs them.
    pub(super) nodes: OnceCell<Answer<Arc<Nodes>>>,
}

impl Cluster {
    /// Reads the environment. What the user may not read is no error: see [`Evidence::failures`].
    pub async fn open(client: kube::Client, environment: Environment) -> anyhow::Result<Self> {
        let home = client.default_namespace().to_owned();
        let api = Api::new(client, Arc::new(Metrics::new()?), Purpose::Audit);
        let index = Arc::new(Index::new(environment));
        let environment_failures = for_environment::read_once(&api, &index, &home)
            .await
            .context("cannot read the cluster")?;
        Ok(Self {
            api,
            environment: Mutex::new(index.environment()),
            index,
            environment_failures,
            declared_counts: DeclaredCounts::default(),
            previewer: None,
            nodes: OnceCell::new(),
            is_background: false,
        })
    }

    /// The cluster as the server's watches have it, with one live read at a time for the rest.
    pub fn watched(api: Api, index: Arc<Index>) -> Self {
        let (synced, environment) = (index.synced(), index.environment());
        // The server is ready without these only when they are withheld.
        let unsynced =
            Kind::all_that(|kind| kind.is_watched() && kind.is_in_environment()) - synced;
        let withheld = unsynced.iter().filter(|kind| environment.may_serve(*kind));
        let environment_failures = withheld
            .map(|kind| (kind, ApiError::refused(403)))
            .collect();
        Self {
            api,
            environment: Mutex::new(environment),
            index,
            environment_failures,
            declared_counts: DeclaredCounts::default(),
            previewer: None,
            nodes: OnceCell::new(),
            is_background: true,
        }
    }

    /// Adds what the guard has recorded of Helm releases, which their objects do not show.
    pub fn with_declared_counts(self, declared_counts: DeclaredCounts) -> Self {
        Self {
            declared_counts,
            ..self
        }
    }

    pub fn with_pod_preview(self, is_on: bool) -> Self {
        Self {
            previewer: is_on.then(|| Previewer::new(self.api.clone())),
            ..self
        }
    }

    pub fn api(&self) -> &Api {
        &self.api
    }

    /// A reader of a namespace of which nothing is read yet, but what the index has.
    pub(super) fn reader(&self, name: &str) -> Reader<'_> {
        let evidence = Evidence::copied_from(&self.index, name, self.environment.lock().clone());
        let evidence = Evidence {
            environment_failures: self.environment_failures.clone(),
            ..evidence
        };
        Reader::resume(&self.api, evidence, Instant::now() + PATIENCE)
            .with_previewer(self.previewer.as_ref())
    }

    /// Lists each kind once for all namespaces, and returns their names. `progress` hears each
    /// kind's running count.
    pub async fn list_all(
        &self,
        progress: impl Fn(Kind, usize),
    ) -> Result<BTreeSet<Name>, ApiError> {
        let list = async |kind: Kind| {
            let mut count = 0;
            progress(kind, count);
            let note = || {
                count += 1;
                progress(kind, count);
            };
            for_environment::list_everywhere(&self.api, &self.index, kind, note).await
        };
        let namespaces = list(Kind::Namespace).await;
        // A kind that fails here is asked for in each namespace, where the user may have more
        // rights.
        let mut complete = true;
        for kind in required() {
            complete &= list(kind).await.is_ok();
        }
        if !complete {
            namespaces?;
        }
        for kind in (watched() | UNWATCHED | Kind::ControllerRevision) - self.index.synced() {
            list(kind).await.ok();
        }
        Arc::make_mut(&mut self.environment.lock()).homes = self.index.homes_of_missing_objects();
        Ok(self.index.namespace_names())
    }

    /// Reads a namespace in full, so that any objects can be laid over it. One that does not exist
    /// is empty. `targets` are those of HPAs that are not stored yet.
    pub async fn namespace(&self, name: &str, targets: BTreeSet<ObjectRef>) -> Reader<'_> {
        let reader = self.begin(name).await;
        self.list(&reader, watched()).await;
        self.pods(&reader).await;
        self.targets(&reader, targets).await;
        reader
    }

    /// Reads only what it takes to judge the namespace as it stands.
    pub async fn namespace_as_it_stands(&self, name: &str) -> Evidence {
        let reader = self.begin(name).await;
        self.around_targets(&reader).await;
        // These may hold further targets. Whoever may not read them gets the rest without a note.
        let further = UNWATCHED
            | Kind::DaemonSet
            | Kind::CronJob
            | Kind::Rollout
            | Kind::ScaledObject
            | Kind::ScaledJob;
        let rare = Kind::Job | Kind::ReplicationController;
        for kind in further - rare - reader.tried() {
            reader.list_if_allowed(kind).await;
        }
        for kind in rare - reader.tried() {
            if !self.is_background || reader.look(|view| has_pods_of(view, kind)) {
                reader.list_if_allowed(kind).await;
            }
        }
        self.around_targets(&reader).await;
        self.targets(&reader, BTreeSet::new()).await;
        if reader.previews_pods() {
            let targets = reader.look(|view| Vec::from_iter(view.targets().into_iter().cloned()));
            reader.preview_stored(targets).await;
        }
        reader.add_declared_counts(&self.declared_counts);
        reader.finish()
    }

    async fn around_targets(&self, reader: &Reader<'_>) {
        if reader.look(|view| !view.targets().is_empty()) {
            self.list(reader, watched()).await;
            if reader.look(pods_matter) {
                self.pods(reader).await;
            }
        }
    }

    /// Notes on the stored objects that could not be understood.
    pub fn skipped(&self) -> impl Iterator<Item = String> {
        let count = |kind: Kind| {
            self.api
                .metrics()
                .undecodable
                .with_label_values(&[kind.info().plural])
                .get()
        };
        Kinds::all()
            .iter()
            .map(move |kind| (kind, count(kind)))
            .filter(|(_, count)| *count > 0)
            .map(|(kind, count)| {
                format!(
                    "skipped {count} of the {} that hpa-guard could not understand",
                    kind.resource()
                )
            })
    }

    async fn begin(&self, name: &str) -> Reader<'_> {
        let reader = self.reader(name);
        if !self.index.synced().contains(Kind::Namespace) {
            reader.namespace().await;
        }
        self.list(&reader, required()).await;
        reader
    }

    async fn list(&self, reader: &Reader<'_>, kinds: impl IntoIterator<Item = Kind>) {
        let tried = reader.tried();
        let kinds: Vec<Kind> = kinds
            .into_iter()
            .filter(|kind| !tried.contains(*kind))
            .collect();
        let at_once = if self.is_background { 1 } else { 8 };
        for kinds in kinds.chunks(at_once) {
            join_all(kinds.iter().map(|kind| reader.list(*kind))).await;
        }
    }

    /// The pods first, so that the template of each is among those listed after it.
    async fn pods(&self, reader: &Reader<'_>) {
        self.list(reader, [Kind::Pod]).await;
        let stateful =
            reader.look(|view| view.targets().iter().any(|id| id.kind == Kind::StatefulSet));
        self.list(
            reader,
            [Kind::ReplicaSet]
                .into_iter()
                .chain(stateful.then_some(Kind::ControllerRevision)),
        )
        .await;
    }

    /// Reads the targets of the stored HPAs and `targets`, where no list has shown them.
    async fn targets(&self, reader: &Reader<'_>, mut targets: BTreeSet<ObjectRef>) {
        reader.look(|view| {
            targets.extend(view.all::<Hpa>().into_iter().map(|hpa| hpa.target.clone()))
        });
        let all = targets.clone();
        let failed = reader.failed();
        let unknown = |view: &View, id: &ObjectRef| matches!(view.object(id), Presence::Unknown);
        let targets: Vec<ObjectRef> = reader.look(|view| {
            targets
                .into_iter()
                .filter(|id| unknown(view, id) && (id.other.is_some() || !failed.contains(id.kind)))
                .collect()
        });
        // One by one, so that discovery is asked once for each kind.
        for id in &targets {
            reader.target(id).await;
        }
        for id in &all {
            reader.owner_kind(id).await;
        }
        *self.environment.lock() = reader.environment();
    }
}

/// Without one of these, no rule has anything to say about a namespace.
fn required() -> Kinds {
    Kind::all_that(|kind| kind.is_required() && kind.is_in_inventory())
}

pub(super) fn watched() -> Kinds {
    Kind::all_that(|kind| kind.is_watched() && kind.is_in_inventory())
}

fn has_pods_of(view: &View, kind: Kind) -> bool {
    let mut controllers = view
        .all::<Pod>()
        .into_iter()
        .flat_map(|pod| &pod.meta.controller);
    controllers.any(|controller| controller.kind == kind)
}

/// With no HPA, pods can only show a request that a template lacks.
fn pods_matter(view: &View) -> bool {
    let lacks_requests = |id| {
        view.get::<Workload>(id)
            .found()
            .is_some_and(|own| !own.template_requests_something())
    };
    !view.all::<Hpa>().is_empty() || view.targets().into_iter().any(lacks_requests)
}
