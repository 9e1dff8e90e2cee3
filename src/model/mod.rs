//! Compact facts about Kubernetes objects, and how JSON becomes them.
//!
//! Only what a rule reads is kept. A whole object is never stored, so it can never be logged either.

mod constraints;
mod hpa;
mod installs;
mod kind;
mod labels;
mod limits;
mod meta;
mod object;
mod pod;
mod quantity;
mod selector;
mod strings;
mod traffic;
mod wire;
mod workload;

pub use constraints::{Access, Budget, Disruption, LimitRange, Quota, VolumeClaim, Vpa};
pub use hpa::{Health, Hpa, Measure, Metric, MetricsApi, Source, TargetType};
pub use installs::{
    ApiService, Collector, CustomKind, IngressClass, InjectorConfig, Namespace, PodWebhook, PodWebhooks,
};
pub use kind::{GroupKind, Kind, Kinds, ObjectRef};
pub use labels::Labels;
pub use meta::{Exemption, Meta, keys, list};
pub use object::{DecodeError, Facts, Object, Shape, parse};
pub use pod::{Amounts, Container, Pod, PodSpec, PodTemplate, Requirements, Resource, Revision, Role};
pub use quantity::Quantity;
pub use selector::{Selector, is_dns_name};
pub use strings::Text;
pub use traffic::{Balancer, Binding, Route, Service};
pub use workload::{Declared, Workload, WorkloadJson};

/// A short, immutable string that is cheap to clone: names, keys and values.
pub type Name = smol_str::SmolStr;
