//! What a rule reports.

use super::Fix;
use crate::model::{Hpa, Meta, Metric, MetricsApi, Name, ObjectRef, Resource};
use crate::snapshot::Pods;

#[derive(Clone, Debug)]
pub struct Fault {
    /// One sentence without its full stop, naming the objects and the field.
    pub problem: String,
    /// Ways out, the best first. Where space is short only the first ones are shown.
    pub fixes: Vec<Fix>,
    pub subject: Site,
    pub related: Vec<Site>,
    pub key: Key,
    pub certainty: Certainty,
    pub basis: Basis,
}

/// What tells two faults apart that one rule finds on the same objects.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    None,
    /// A request of one container, or with `None` of the pod as a whole.
    Request {
        container: Option<Name>,
        resource: Resource,
    },
    Metric {
        container: Option<Name>,
        name: Name,
    },
    MetricsApi(MetricsApi),
    /// An HPA's target, as it is spelt.
    Target {
        name: Name,
        kind: Name,
    },
    Bound(Bound),
    /// The path of a field.
    Field(Name),
    /// It stands for more faults of its HPA and workload than are worth listing.
    Several,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Bound {
    Max,
    Min,
    Spread,
}

/// Only a certain fault can be denied. The others warn at any level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    Certain,
    /// It is real, but its author has said that it will pass.
    Announced,
    /// It may not be real, or it does no harm yet.
    Uncertain,
}

/// What a fault follows from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// Its subject alone.
    OneObject,
    /// The objects that it names.
    Objects,
    /// The pods that a template is expected to give. Running pods could prove it wrong.
    Forecast,
    /// Pods that run already, so no write of their workload introduces it.
    RunningPods,
}

impl Key {
    pub fn of_metric(metric: &Metric) -> Self {
        Key::Metric {
            container: metric.container.clone(),
            name: metric.name.clone(),
        }
    }

    /// Whether a fault with this key is what remains of one with the `earlier` key.
    pub(super) fn continues(&self, earlier: &Key) -> bool {
        match (self, earlier) {
            // A partial fix can turn one container's missing request into that of the pod as a
            // whole.
            (
                Key::Request {
                    container: None,
                    resource,
                },
                Key::Request {
                    resource: before, ..
                },
            ) => resource == before,
            _ => self == earlier,
        }
    }

    /// The key as it enters the id of a stored audit result. This must never change.
    pub fn stored_form(&self) -> [Option<&str>; 2] {
        match self {
            Key::None => [None, None],
            Key::Request {
                container,
                resource,
            } => [container.as_deref(), Some(resource.as_str())],
            Key::Metric { container, name } => [container.as_deref(), Some(name)],
            Key::MetricsApi(api) => [None, Some(api.group())],
            Key::Target { name, kind } => [Some(name), Some(kind)],
            Key::Bound(bound) => [None, Some(bound.into())],
            Key::Several => [None, Some("several")],
            Key::Field(path) => [None, Some(path)],
        }
    }
}

impl Basis {
    /// For a fault in the pods that [`Pods::spec`] gives.
    pub fn of(pods: &Pods) -> Self {
        if pods.current.is_empty() {
            Basis::Forecast
        } else {
            Basis::RunningPods
        }
    }
}

/// An object that a fault is about, and the place in it.
#[derive(Clone, Debug)]
pub struct Site {
    pub object: Meta,
    pub field: Field,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Field {
    /// The object as a whole.
    Name,
    /// Keys from the object's root.
    Path(&'static [&'static str]),
    /// The same as text, with indexes: `spec.metrics[0].type`.
    Named(Name),
    /// An index into `spec.metrics`, or into a ScaledObject's triggers.
    Metric(usize),
    /// The pod template as a whole.
    Template,
    /// A container of the pod template.
    Container(Name),
    /// The object's own label or annotation.
    Setting(Name),
}

impl Field {
    pub const TARGET: Field = Field::Path(&["spec", "scaleTargetRef"]);
    pub const REPLICAS: Field = Field::Path(&["spec", "replicas"]);
    pub const SELECTOR: Field = Field::Path(&["spec", "selector"]);
    pub const POD_LABELS: Field = Field::Path(&["spec", "template", "metadata", "labels"]);
    pub const MIN_REPLICAS: Field = Field::Path(&["spec", "minReplicas"]);
    pub const MAX_REPLICAS: Field = Field::Path(&["spec", "maxReplicas"]);
}

impl Fault {
    pub fn new(subject: &Meta, field: Field, problem: String, fix: impl Into<Fix>) -> Self {
        Self {
            problem,
            fixes: vec![fix.into()],
            subject: Site {
                object: subject.clone(),
                field,
            },
            related: Vec::new(),
            key: Key::None,
            certainty: Certainty::Certain,
            basis: Basis::Objects,
        }
    }

    pub fn in_metric(hpa: &Hpa, metric: &Metric, problem: String, fix: impl Into<Fix>) -> Self {
        Self::new(&hpa.meta, Field::Metric(metric.index), problem, fix)
            .keyed(Key::of_metric(metric))
    }

    /// In the field of `subject` that has this path, such as `spec.triggers[0].type`.
    pub fn at_path(subject: &Meta, path: &str, problem: String, fix: impl Into<Fix>) -> Self {
        Self::new(subject, Field::Named(path.into()), problem, fix).keyed(Key::Field(path.into()))
    }

    pub fn or(mut self, fix: impl Into<Fix>) -> Self {
        self.fixes.push(fix.into());
        self
    }

    pub fn with(mut self, object: &Meta, field: Field) -> Self {
        if !self.involves(&object.id) {
            self.related.push(Site {
                object: object.clone(),
                field,
            });
        }
        self
    }

    pub fn keyed(self, key: Key) -> Self {
        Self { key, ..self }
    }

    pub fn based_on(self, basis: Basis) -> Self {
        Self { basis, ..self }
    }

    pub fn uncertain(self) -> Self {
        Self {
            certainty: Certainty::Uncertain,
            ..self
        }
    }

    pub fn uncertain_if(self, is_uncertain: bool) -> Self {
        if is_uncertain { self.uncertain() } else { self }
    }

    /// For fixes that cannot be tried.
    pub fn drop_edits(&mut self) {
        for fix in &mut self.fixes {
            *fix = std::mem::take(&mut fix.text).into();
        }
    }

    pub fn is_certain(&self) -> bool {
        self.certainty == Certainty::Certain
    }

    pub fn sites(&self) -> impl Iterator<Item = &Site> {
        [&self.subject].into_iter().chain(&self.related)
    }

    pub fn involves(&self, id: &ObjectRef) -> bool {
        self.sites().any(|site| site.object.id == *id)
    }
}
