//! The one layer that gathers what the rules look at.
//!
//! A [`Reader`] makes live reads and keeps their results, and their failures, as [`Evidence`].
//! These files decide what it reads:
//!
//! | File | For |
//! |---|---|
//! | `for_write` | an admission: the written object's neighbourhood, laid over the index |
//! | `for_namespace` | the audit and `check --cluster`: all of a namespace |
//! | `for_hpa` | `explain`: one stored HPA's neighbourhood, with no index |
//! | `for_runtime` | the audit and `explain`: samples, Events and nodes |
//! | `for_preview` | all, with the pod preview: pods as a dry run gives them |
//! | `for_environment` | all: what is installed in the cluster |

mod discovery;
mod for_environment;
mod for_hpa;
mod for_namespace;
mod for_preview;
mod for_runtime;
mod for_write;
mod metrics_probe;
mod reader;
mod targets;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use for_environment::keep_environment_current;
pub use for_namespace::Cluster;
pub use reader::{LARGE_NAMESPACE, Reader};

use self::for_preview::PreviewEvidence;
use super::{ApiError, Index, ReadFailure};
use crate::model::{Hpa, Kind, Kinds, Namespace, Object, ObjectRef, Route};
use crate::snapshot::{Environment, INJECTORS, Inventory, Layer, Runtime, View};

/// The kinds that could not be read, and why.
pub type Failures = BTreeMap<Kind, ApiError>;

/// What is known of one namespace.
pub struct Evidence {
    pub namespace: Arc<Namespace>,
    environment: Arc<Environment>,
    inventory: Inventory,
    /// The kinds of which `inventory` has every object.
    covers: Kinds,
    absent: BTreeSet<ObjectRef>,
    samples_pods: bool,
    /// The objects that exist but cannot be read, and why.
    broken: BTreeSet<ObjectRef>,
    causes: BTreeMap<ObjectRef, ApiError>,
    failures: Failures,
    /// Of reads that were made once for all namespaces. They may not affect this one.
    environment_failures: Failures,
    previews: PreviewEvidence,
}

impl Evidence {
    fn new(namespace: Arc<Namespace>, environment: Arc<Environment>) -> Self {
        Self {
            namespace,
            environment,
            inventory: Inventory::default(),
            covers: Kinds::empty(),
            absent: BTreeSet::new(),
            samples_pods: false,
            broken: BTreeSet::new(),
            causes: BTreeMap::new(),
            failures: Failures::new(),
            environment_failures: Failures::new(),
            previews: PreviewEvidence::default(),
        }
    }

    /// Starts from a copy of what the index has, so that reading on and judging hold no lock.
    fn copied_from(index: &Index, name: &str, environment: Arc<Environment>) -> Self {
        let namespace = index
            .namespace(name)
            .unwrap_or_else(|| Arc::new(Namespace::bare(name)));
        let (objects, covers) = index.with_layer(name, |layer| {
            (
                Vec::from_iter(layer.inventory.iter().cloned()),
                layer.covers,
            )
        });
        // A list that broke off may have left some objects of its kind.
        let inventory = objects
            .into_iter()
            .filter(|object| covers.contains(object.id().kind))
            .collect();
        Self {
            inventory,
            covers,
            ..Self::new(namespace, environment)
        }
    }

    /// The evidence by itself.
    pub fn view(&self) -> View<'_> {
        let layer = Layer {
            inventory: &self.inventory,
            covers: self.covers,
            absent: &self.absent,
            unreadable: &self.broken,
            samples_pods: self.samples_pods,
            is_written: false,
        };
        View {
            previews: Some(&self.previews.found),
            ..View::new(vec![layer], &self.namespace, &self.environment)
        }
    }

    pub fn view_with<'a>(&'a self, runtime: &'a Runtime) -> View<'a> {
        View {
            runtime: Some(runtime),
            ..self.view()
        }
    }

    /// Looks at the evidence, with the index below it.
    pub fn over<T>(&self, index: &Index, look: impl FnOnce(&View) -> T) -> T {
        index.with_layer(self.namespace.name(), |below| {
            let mut view = self.view();
            view.layers.push(below);
            look(&view)
        })
    }

    /// False only when the API server said that there is no such namespace.
    pub fn namespace_exists(&self) -> bool {
        !self.namespace.meta.uid.is_empty() || self.failures.contains_key(&Kind::Namespace)
    }

    /// The failed reads that could change a finding in `view`.
    pub fn failures(&self, view: &View) -> Failures {
        let mut failures = self.failures.clone();
        for (kind, error) in self
            .environment_failures
            .iter()
            .filter(|(kind, _)| could_affect(**kind, view))
        {
            failures.entry(*kind).or_insert_with(|| error.clone());
        }
        failures
    }

    /// The kinds among [`Self::failures`].
    pub fn unread(&self, view: &View) -> Kinds {
        self.failures(view).into_keys().collect()
    }

    /// The objects that were skipped since they cannot be read, and why.
    pub fn broken_objects(&self) -> &BTreeMap<ObjectRef, ApiError> {
        &self.causes
    }

    /// A note on each of [`Self::broken_objects`], and on each pod preview that failed.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let skipped = (self.causes.iter()).map(|(id, error)| format!("skipped {id}: {error}"));
        let unpreviewed = (self.previews.failures.iter()).map(|(id, error)| {
            format!("the pod of {id} is only predicted, as its preview failed: {error}")
        });
        skipped.chain(unpreviewed)
    }

    /// Keeps the outcome of reading one object.
    fn record(&mut self, id: &ObjectRef, outcome: Result<Option<Object>, ApiError>) {
        match outcome {
            Ok(Some(object)) => {
                self.absent.remove(id);
                self.inventory.insert(object);
            }
            Ok(None) => {
                self.inventory.remove(id);
                self.absent.insert(id.clone());
            }
            // Were it to count against its kind, one such object would disarm the guard for its
            // whole namespace.
            Err(error) if error.classify() == ReadFailure::BrokenObject => {
                self.broken.insert(id.clone());
                self.causes.insert(id.clone(), error);
            }
            Err(error) => self.note_failure(id.kind, error),
        }
    }

    fn note_failure(&mut self, kind: Kind, error: ApiError) {
        if !(kind.is_dispensable() && error.classify() == ReadFailure::Forbidden) {
            self.failures.insert(kind, error);
        }
    }
}

/// Whether a kind of the environment has a say in any finding in `view`.
fn could_affect(kind: Kind, view: &View) -> bool {
    let hpas = view.all::<Hpa>();
    if kind == Kind::ApiService {
        return !hpas.is_empty();
    }
    if kind == Kind::IngressClass {
        return !hpas.is_empty() && !view.all::<Route>().is_empty();
    }
    let mut templates = hpas
        .into_iter()
        .filter_map(|hpa| view.template_of(view.get(&hpa.target).found()?));
    templates.any(|(_, template)| {
        INJECTORS
            .iter()
            .any(|injector| injector.is_wanted(template, view))
    })
}
