//! Live reads of one namespace under one deadline, laid over what the index has.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::api::Url;
use super::{Api, ApiError, Index, probe};
use crate::model::{CustomKind, GroupKind, Kind, Kinds, Meta, Name, Namespace, Object, ObjectRef, Selector, Workload};
use crate::snapshot::{Environment, Injector, Inventory, KindStatus, Layer, Origin, View};

/// However many reviews arrive, no more reads than this are in flight.
static READS: Semaphore = Semaphore::const_new(32);

/// What the live reads found.
pub struct Evidence {
    pub namespace: Arc<Namespace>,
    pub environment: Arc<Environment>,
    pub inventory: Inventory,
    covers: Kinds,
    absent: Vec<ObjectRef>,
    pub failures: BTreeMap<Kind, ApiError>,
}

impl Evidence {
    pub fn new(namespace: Arc<Namespace>, environment: Arc<Environment>) -> Self {
        let (inventory, failures) = Default::default();
        Self { namespace, environment, inventory, covers: Kinds::NONE, absent: Vec::new(), failures }
    }

    pub fn unread(&self) -> Kinds {
        Kinds::of(&self.failures.keys().copied().collect::<Vec<_>>())
    }

    pub fn view<'a>(&'a self, below: Layer<'a>, origin: Origin) -> View<'a> {
        let found_nothing = self.inventory.is_empty() && self.covers == Kinds::NONE && self.absent.is_empty();
        let layers = if found_nothing { vec![below] } else { vec![self.layer(), below] };
        View { layers, namespace: &self.namespace, environment: &self.environment, origin }
    }

    /// Starts from a copy of what the index has, so that reading on and judging hold no lock.
    pub fn copied_from(index: &Index, name: &str, environment: Arc<Environment>) -> Self {
        let namespace = index.namespace(name).unwrap_or_else(|| Arc::new(Namespace::bare(name)));
        let (objects, covers) =
            index.with_layer(name, |layer| (Vec::from_iter(layer.inventory.iter().cloned()), layer.covers));
        // A list that broke off may have left some objects of its kind.
        let inventory = objects.into_iter().filter(|object| covers.contains(object.id().kind)).collect();
        Self { inventory, covers, ..Self::new(namespace, environment) }
    }

    /// With no index below it.
    pub fn view_alone(&self) -> View<'_> {
        let (namespace, environment) = (&*self.namespace, &*self.environment);
        View { layers: vec![self.layer()], namespace, environment, origin: Origin::Cluster }
    }

    fn layer(&self) -> Layer<'_> {
        Layer { inventory: &self.inventory, covers: self.covers, absent: &self.absent }
    }

    fn record(&mut self, id: &ObjectRef, object: Option<Object>) {
        match object {
            Some(object) => self.inventory.insert(object),
            None => self.absent.push(id.clone()),
        }
    }
}

/// What an object is to the write under review.
#[derive(Clone, Copy)]
enum Part {
    Subject,
    Neighbour,
}

impl Part {
    /// A broken neighbour is passed over, as in a list, or it would disarm the guard for its whole namespace.
    fn tolerate(self, read: Result<Option<Object>, ApiError>) -> Result<Option<Object>, ApiError> {
        match (self, read) {
            // `/scale` answers 500 for a custom resource that has no count.
            (Part::Neighbour, Err(ApiError::Decode(_) | ApiError::Refused { code: 500, .. })) => Ok(None),
            (_, read) => read,
        }
    }
}

/// Each read adds its result, or its failure, to the evidence. Many may run at once.
pub struct Reader<'a> {
    api: &'a Api,
    index: Option<&'a Index>,
    name: Name,
    deadline: Instant,
    evidence: Mutex<Evidence>,
}

impl<'a> Reader<'a> {
    pub fn new(api: &'a Api, index: &'a Index, namespace: Arc<Namespace>, deadline: Instant) -> Self {
        let name = namespace.name().clone();
        let evidence = Mutex::new(Evidence::new(namespace, index.environment()));
        Self { api, index: Some(index), name, deadline, evidence }
    }

    /// Adds to evidence that stands alone.
    pub fn resume(api: &'a Api, evidence: Evidence, deadline: Instant) -> Self {
        Self { api, index: None, name: evidence.namespace.name().clone(), deadline, evidence: Mutex::new(evidence) }
    }

    pub fn finish(self) -> Evidence {
        self.evidence.into_inner()
    }

    /// Looks at the namespace as it is known so far.
    pub fn look<T>(&self, look: impl FnOnce(&View) -> T) -> T {
        let evidence = self.evidence.lock();
        match self.index {
            Some(index) => index.with_layer(&self.name, |index| look(&evidence.view(index, Origin::Cluster))),
            None => look(&evidence.view_alone()),
        }
    }

    pub fn unread(&self) -> Kinds {
        self.evidence.lock().unread()
    }

    /// The kinds that have been listed, or have failed.
    pub fn tried(&self) -> Kinds {
        let evidence = self.evidence.lock();
        evidence.covers.union(evidence.unread())
    }

    /// Adds an object that is not stored yet.
    pub fn assume(&self, object: Object) {
        self.evidence.lock().inventory.insert(object);
    }

    pub async fn namespace(&self) {
        let id = ObjectRef::new(Kind::Namespace, self.name.clone());
        self.read(Kind::Namespace, self.api.get("", &id), |evidence, found| {
            evidence.namespace = match found {
                Some(Object::Namespace(namespace)) => namespace,
                _ => Arc::new(Namespace::bare(&id.name)),
            };
        })
        .await;
    }

    pub async fn list(&self, kind: Kind) {
        if !self.environment().may_serve(kind) {
            return;
        }
        let cluster_wide = Environment::KINDS.contains(kind);
        let list = self.api.list(kind, (!cluster_wide).then_some(&self.name));
        self.read(kind, list, |evidence, objects| match cluster_wide {
            true => Arc::make_mut(&mut evidence.environment).replace(kind, objects),
            false => {
                evidence.inventory.extend(objects);
                evidence.covers.insert(kind);
            }
        })
        .await;
    }

    /// Lists those of `kinds` that are taken not to be installed. The watch that says so may be behind.
    pub async fn recheck_uninstalled(&self, kinds: Kinds) {
        let environment = self.environment();
        let doubted = kinds.iter().filter(|kind| !environment.may_serve(*kind));
        let lists = doubted.filter(|kind| !Environment::KINDS.contains(*kind)).map(async |kind| {
            let list = async {
                match self.api.list(kind, Some(&self.name)).await {
                    // An install need not grant rights on a kind that its cluster lacks.
                    Err(error) if error.is(403) => Ok(Vec::new()),
                    other => other,
                }
            };
            self.read(kind, list, |evidence, objects| evidence.inventory.extend(objects)).await;
        });
        join_all(lists).await;
    }

    pub async fn sample(&self, kind: Kind, selector: &Selector) {
        let sample = self.api.sample(kind, &self.name, selector);
        self.read(kind, sample, |evidence, objects| evidence.inventory.extend(objects)).await;
    }

    pub async fn get(&self, id: &ObjectRef) {
        self.get_as(id, Part::Subject).await;
    }

    async fn get_as(&self, id: &ObjectRef, part: Part) {
        let get = async { part.tolerate(self.api.get(&self.name, id).await) };
        self.read(id.kind, get, |evidence, object| evidence.record(id, object)).await;
    }

    /// Reads an HPA's target, of whatever kind, and the workload whose template it borrows.
    pub async fn target(&self, id: &ObjectRef) {
        self.target_as(id, Part::Subject).await;
    }

    /// The same for the target of some other HPA.
    pub(super) async fn neighbour(&self, id: &ObjectRef) {
        self.target_as(id, Part::Neighbour).await;
    }

    async fn target_as(&self, id: &ObjectRef, part: Part) {
        match id.other.as_deref() {
            None if id.kind.is_scalable() => self.get_as(id, part).await,
            Some(kind) if !kind.is_beyond_crds() => self.custom_target(id, kind, part).await,
            _ => {}
        }
        let lender = self.look(|view| view.get::<Workload>(id).found()?.template_from.clone());
        if let Some(lender) = lender.filter(|lender| lender.kind.is_scalable()) {
            self.get_as(&lender, part).await;
        }
    }

    async fn custom_target(&self, id: &ObjectRef, kind: &GroupKind, part: Part) {
        if matches!(self.environment().kind_status(kind), KindStatus::Unknown) {
            self.read(Kind::Crd, discover(self.api, kind), |evidence, served| {
                let environment = Arc::make_mut(&mut evidence.environment);
                match served {
                    Some(served) => environment.insert(served.into()),
                    None => drop(environment.not_served.insert(kind.clone())),
                }
            })
            .await;
        }
        let environment = self.environment();
        let KindStatus::Served(served @ CustomKind { scalable: true, .. }) = environment.kind_status(kind) else {
            return;
        };
        let scale = async {
            let collection =
                Url::group_version(&kind.group, &served.version).within(Some(&self.name)).join(&served.plural);
            let id = ObjectRef { other: Some(Arc::new(served.served.clone())), ..id.clone() };
            let text = self.api.text(collection.join(&id.name).join("scale")).await?;
            Ok(text.map(|text| Workload::from_scale(id, &text)).transpose()?.map(Object::from))
        };
        let scale = async { part.tolerate(scale.await) };
        self.read(Kind::Other, scale, |evidence, object| evidence.record(id, object)).await;
    }

    pub async fn injector_config(&self, injector: &Injector) {
        let Some((namespace, id)) = injector.config_object(&self.environment()) else { return };
        self.read(Kind::ConfigMap, probe::injector_config(self.api, &namespace, &id), |evidence, config| {
            Arc::make_mut(&mut evidence.environment).set(&namespace, &id, config);
        })
        .await;
    }

    fn environment(&self) -> Arc<Environment> {
        self.evidence.lock().environment.clone()
    }

    async fn read<T>(
        &self,
        kind: Kind,
        read: impl Future<Output = Result<T, ApiError>>,
        keep: impl FnOnce(&mut Evidence, T),
    ) {
        let limited = async {
            let _permit = READS.acquire().await;
            if Instant::now() < self.deadline { read.await } else { Err(ApiError::TimedOut) }
        };
        // Boxed, so that a review which reads nothing does not carry the space for all of these.
        let outcome = timeout_at(self.deadline, Box::pin(limited)).await.unwrap_or(Err(ApiError::TimedOut));
        let mut evidence = self.evidence.lock();
        match outcome {
            Ok(found) => keep(&mut evidence, found),
            Err(error) => drop(evidence.failures.insert(kind, error)),
        }
    }
}

/// Asks afresh each time, so a CRD is known the moment that it is served.
async fn discover(api: &Api, wanted: &GroupKind) -> Result<Option<CustomKind>, ApiError> {
    let Some(group) = api.json::<APIGroup>(Url::root("/apis").join(&wanted.group)).await? else { return Ok(None) };
    for version in group.preferred_version.into_iter().chain(group.versions).map(|version| version.version) {
        let list = api.json::<APIResourceList>(Url::group_version(&wanted.group, &version)).await?;
        let resources = list.map(|list| list.resources).unwrap_or_default();
        let mut kinds = resources.iter().filter(|resource| !resource.name.contains('/'));
        if let Some(resource) = kinds.find(|resource| resource.kind.eq_ignore_ascii_case(&wanted.kind)) {
            let id = ObjectRef::new(Kind::Crd, format!("{}.{}", resource.name, wanted.group));
            return Ok(Some(CustomKind {
                meta: Meta::new(id, Name::default()),
                served: GroupKind { group: wanted.group.clone(), kind: Name::new(&resource.kind) },
                version: version.into(),
                plural: Name::new(&resource.name),
                scalable: resources.iter().any(|sub| sub.name.strip_suffix("/scale") == Some(&resource.name)),
            }));
        }
    }
    Ok(None)
}
