//! Live reads of one namespace under one deadline.

use std::sync::Arc;

use foldhash::HashMap;
use futures::FutureExt;
use futures::future::join_all;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{OnceCell, Semaphore};
use tokio::time::{Instant, timeout_at};

use super::{Evidence, for_environment};
use crate::cluster::{Api, ApiError, DeclaredCounts, Index, Previewer, ReadFailure, Url};
use crate::model::{
    Kind, Kinds, Name, Namespace, Object, ObjectRef, Pod, PodTemplate, Selector, Workload,
};
use crate::snapshot::{Environment, Injector, Inventory, Layer, Pods, View};

/// A namespace with more indexed objects than this is not listed for a write.
pub const LARGE_NAMESPACE: usize = 200;

/// However many reviews arrive, no more reads than this are in flight.
static READS: Semaphore = Semaphore::const_new(32);

/// Each read adds its result, or its failure, to the evidence. Many may run at once.
pub struct Reader<'a> {
    pub(super) api: &'a Api,
    /// What lies below the evidence.
    index: Option<&'a Index>,
    pub(super) name: Name,
    /// The kinds that are not listed, since the namespace is large and their watches work.
    left_to_index: Kinds,
    pub(super) deadline: Instant,
    pub(super) previewer: Option<&'a Previewer>,
    pub(super) evidence: Mutex<Evidence>,
    /// What is about to be written. It decides what is worth reading, and is no evidence.
    planned: Mutex<Inventory>,
    begun: Mutex<HashMap<Read, Arc<OnceCell<()>>>>,
}

/// A read that is made once, however many objects ask for it.
#[derive(PartialEq, Eq, Hash)]
enum Read {
    Namespace,
    List(Kind),
    Sample(Kind, String),
    Get(ObjectRef),
}

impl<'a> Reader<'a> {
    /// Starts from the index, with nothing read yet.
    pub fn new(api: &'a Api, index: &'a Index, name: &Name, deadline: Instant) -> Self {
        let namespace = index
            .namespace(name)
            .unwrap_or_else(|| Arc::new(Namespace::bare(name)));
        let mut left_to_index = Kinds::empty();
        if index.size_of(name) > LARGE_NAMESPACE {
            left_to_index =
                (index.synced() - index.stale()) & Kind::all_that(Kind::is_in_inventory);
        }
        Self {
            index: Some(index),
            left_to_index,
            ..Self::resume(api, Evidence::new(namespace, index.environment()), deadline)
        }
    }

    /// Adds to evidence that stands alone.
    pub(super) fn resume(api: &'a Api, evidence: Evidence, deadline: Instant) -> Self {
        Self {
            api,
            index: None,
            left_to_index: Kinds::empty(),
            name: evidence.namespace.name().clone(),
            deadline,
            previewer: None,
            evidence: Mutex::new(evidence),
            planned: Mutex::default(),
            begun: Mutex::default(),
        }
    }

    pub fn with_previewer(self, previewer: Option<&'a Previewer>) -> Self {
        Self { previewer, ..self }
    }

    /// Keeps these kinds from being listed.
    pub(super) fn without_lists(self, kinds: Kinds) -> Self {
        Self {
            left_to_index: kinds,
            ..self
        }
    }

    pub fn finish(self) -> Evidence {
        self.evidence.into_inner()
    }

    /// Whether a kind is listed. If not, the index stands in for the list.
    pub fn lists(&self, kind: Kind) -> bool {
        !self.left_to_index.contains(kind)
    }

    pub(super) fn left_to_index(&self) -> Kinds {
        self.left_to_index
    }

    /// Lets every read be made again.
    pub fn start_over(&self) {
        self.begun.lock().clear();
    }

    pub(super) fn is_read_or_planned(&self, id: &ObjectRef) -> bool {
        self.planned.lock().get(id).is_some()
            || self.begun.lock().contains_key(&Read::Get(id.clone()))
    }

    /// Looks at the namespace as it is known so far.
    pub fn look<T>(&self, look: impl FnOnce(&View) -> T) -> T {
        self.look_with_evidence(|view, _| look(view))
    }

    pub fn look_with_evidence<T>(&self, look: impl FnOnce(&View, &Evidence) -> T) -> T {
        let evidence = self.evidence.lock();
        match self.index {
            Some(index) => evidence.over(index, |view| look(view, &evidence)),
            None => look(&evidence.view(), &evidence),
        }
    }

    pub fn failed(&self) -> Kinds {
        self.evidence.lock().failures.keys().copied().collect()
    }

    /// The kinds that have been listed, or have failed.
    pub(super) fn tried(&self) -> Kinds {
        let covers = self.evidence.lock().covers;
        covers | self.failed()
    }

    /// Looks at the namespace as it will be with the planned writes.
    pub(super) fn look_ahead<T>(&self, look: impl FnOnce(&View) -> T) -> T {
        let planned = self.planned.lock();
        self.look(|view| look(&view.with_layer(Layer::new(&planned, Kinds::empty()))))
    }

    /// Makes known an object that is about to be written.
    pub fn plan(&self, object: Object) {
        self.planned.lock().insert(object);
    }

    /// Tells each workload whether its Helm release sets `spec.replicas`.
    pub(super) fn add_declared_counts(&self, counts: &DeclaredCounts) {
        let declare = |object: &Object| {
            let workload = object.get::<Workload>()?;
            let key = (workload.meta.release()?.clone(), workload.meta.digest());
            Some(workload.declared_by(counts.get(&key)?.clone()).into())
        };
        let inventory = &mut self.evidence.lock().inventory;
        let declared: Vec<Object> = inventory.iter().filter_map(declare).collect();
        inventory.extend(declared);
    }

    /// Counts an object as stored.
    pub fn assume(&self, object: Object) {
        self.evidence.lock().inventory.insert(object);
    }

    pub async fn namespace(&self) {
        self.once(Read::Namespace, self.namespace_again()).await;
    }

    async fn namespace_again(&self) {
        let id = ObjectRef::new(Kind::Namespace, self.name.clone());
        let Some(found) = self.read(Kind::Namespace, self.api.get("", &id)).await else {
            return;
        };
        self.evidence.lock().namespace = match found {
            Some(Object::Namespace(namespace)) => namespace,
            _ => Arc::new(Namespace::bare(&id.name)),
        };
    }

    pub async fn list(&self, kind: Kind) {
        self.once(Read::List(kind), self.list_again(kind)).await;
    }

    pub async fn list_autoscalers(&self) {
        tokio::join!(self.list(Kind::Hpa), self.list(Kind::ScaledObject));
    }

    /// Lists a kind that only a warning needs, and makes no mention of a refusal.
    pub(super) async fn list_if_allowed(&self, kind: Kind) {
        self.list(kind).await;
        self.evidence
            .lock()
            .failures
            .retain(|failed, error| *failed != kind || error.is_transient());
    }

    pub async fn list_again(&self, kind: Kind) {
        if self.lists(kind) {
            self.list_in_full(kind).await;
        }
    }

    pub(super) async fn list_in_full(&self, kind: Kind) {
        if !self.environment().may_serve(kind) {
            return;
        }
        let namespace = if kind.is_in_environment() {
            None
        } else {
            Some(&*self.name)
        };
        let Some(objects) = self.read(kind, self.api.list(kind, namespace)).await else {
            return;
        };
        let mut evidence = self.evidence.lock();
        if kind.is_in_environment() {
            Arc::make_mut(&mut evidence.environment).replace(kind, objects);
        } else {
            evidence.inventory.retain(|id| id.kind != kind);
            evidence.inventory.extend(objects);
            evidence.covers.insert(kind);
        }
    }

    /// Lists those of `kinds` that are taken not to be installed. The watch that says so may be
    /// behind.
    pub(super) async fn recheck_uninstalled(&self, kinds: Kinds) {
        let environment = self.environment();
        let uninstalled = kinds
            .iter()
            .filter(|kind| kind.is_in_inventory() && !environment.may_serve(*kind));
        let lists = uninstalled.map(async |kind| {
            match self.call(self.api.list(kind, Some(&self.name))).await {
                Ok(objects) => self.evidence.lock().inventory.extend(objects),
                // An install need not grant rights on a kind that its cluster lacks.
                Err(error) if error.classify() == ReadFailure::Forbidden => {}
                Err(error) => drop(self.evidence.lock().failures.insert(kind, error)),
            }
        });
        join_all(lists).await;
    }

    /// Reads one page of the objects that a selector matches.
    pub(super) async fn sample(&self, kind: Kind, selector: &Selector) {
        let sample = async {
            let objects = self
                .read(kind, self.api.sample(kind, &self.name, selector))
                .await;
            let mut evidence = self.evidence.lock();
            evidence.inventory.extend(objects.into_iter().flatten());
            evidence.samples_pods |= kind == Kind::Pod;
        };
        self.once(Read::Sample(kind, selector.to_string()), sample)
            .await;
    }

    /// Reads past the one page of a workload's pods that a write makes do with.
    pub(super) async fn rest_of_the_pods(&self, id: &ObjectRef) {
        let crowded_selector = self.look(|view| {
            let selector = view.selector_of(view.get(id).found()?)?;
            (view.selected::<Pod>(selector).len() >= Pods::MAX_SAMPLED)
                .then(|| selector.to_string())
        });
        let Some(selector) = crowded_selector else {
            return;
        };
        let url = Url::collection(Kind::Pod, Some(&self.name)).param("labelSelector", &selector);
        let list = self
            .api
            .list_with(url, |json| self.api.decode(Kind::Pod, json));
        let pods = self.read(Kind::Pod, list).await.unwrap_or_default();
        self.evidence
            .lock()
            .inventory
            .extend(pods.into_iter().flatten());
    }

    pub(super) async fn get(&self, id: &ObjectRef) {
        self.once(Read::Get(id.clone()), async {
            drop(self.get_again(id).await)
        })
        .await;
    }

    /// Reads one object in full, for what its facts leave out.
    pub async fn get_text(&self, id: &ObjectRef) -> Option<String> {
        let text = self.get_again(id).await;
        self.once(Read::Get(id.clone()), async {}).await;
        text
    }

    pub async fn get_again(&self, id: &ObjectRef) -> Option<String> {
        let text = self
            .call(
                self.api
                    .text(Url::collection(id.kind, Some(&self.name)).join(&id.name)),
            )
            .await;
        let outcome = match &text {
            Ok(Some(text)) => Object::decode(id.kind, text)
                .map(Some)
                .map_err(ApiError::from),
            Ok(None) => Ok(None),
            Err(error) => Err(error.clone()),
        };
        let is_readable = outcome.is_ok();
        self.evidence.lock().record(id, outcome);
        if is_readable {
            text.ok().flatten()
        } else {
            None
        }
    }

    /// The pod templates that a stored workload has had, each as its facts and in full.
    pub async fn history(&self, workload: &Workload) -> Vec<(PodTemplate, Value)> {
        let selector = workload.selector.as_ref();
        let (Some(kind), Some(selector)) = (workload.meta.id.kind.history(), selector) else {
            return Vec::new();
        };
        let history = self.api.sample_with(kind, &self.name, selector, |json| {
            let object = Object::decode(kind, json).ok()?;
            if object.meta().controller.as_deref() != Some(&workload.meta.id) {
                return None;
            }
            let (facts, path) = match &object {
                Object::Revision(revision) => (&revision.template, "/data/spec/template"),
                other => (
                    other.get::<Workload>()?.template.as_ref()?,
                    "/spec/template",
                ),
            };
            Some((
                facts.clone(),
                serde_json::from_str::<Value>(json)
                    .ok()?
                    .pointer_mut(path)?
                    .take(),
            ))
        });
        self.read(kind, history).await.unwrap_or_default()
    }

    pub(super) async fn injector_config(&self, injector: &Injector) {
        let Some((namespace, id)) = injector.config_object(&self.environment()) else {
            return;
        };
        let read = for_environment::injector_config(self.api, &namespace, &id);
        if let Some(config) = self.read(Kind::ConfigMap, read).await {
            Arc::make_mut(&mut self.evidence.lock().environment).set(&namespace, &id, config);
        }
    }

    pub(super) fn environment(&self) -> Arc<Environment> {
        self.evidence.lock().environment.clone()
    }

    // These three box what they are given at once. Nested by value, the futures outgrow the stack.

    fn once(&self, read: Read, make: impl Future<Output = ()>) -> impl Future<Output = ()> {
        let make = Box::pin(make);
        let done = self.begun.lock().entry(read).or_default().clone();
        async move { *done.get_or_init(|| make).await }
    }

    /// Makes a call whose failure leaves all of `kind` in doubt.
    pub(super) fn read<T>(
        &self,
        kind: Kind,
        call: impl Future<Output = Result<T, ApiError>>,
    ) -> impl Future<Output = Option<T>> {
        let note = move |error| self.evidence.lock().note_failure(kind, error);
        self.call(call)
            .map(move |outcome| outcome.map_err(note).ok())
    }

    pub(super) fn call<T>(
        &self,
        call: impl Future<Output = Result<T, ApiError>>,
    ) -> impl Future<Output = Result<T, ApiError>> {
        let call = Box::pin(call);
        let in_turn = async {
            let _permit = READS.acquire().await;
            if Instant::now() < self.deadline {
                call.await
            } else {
                Err(ApiError::TimedOut)
            }
        };
        Box::pin(timeout_at(self.deadline, in_turn))
            .map(|outcome| outcome.unwrap_or(Err(ApiError::TimedOut)))
    }
}
