//! Compact facts about Kubernetes objects, and how JSON becomes them.
//!
//! ```text
//! JSON --decode--> Object = Hpa | Workload | Service | ...   one variant a shape of facts
//!                    `- Meta -- ObjectRef -- Kind            one row a kind, in kind.rs
//! ```
//!
//! Several kinds share one shape: a Deployment and a CronJob are both a [`Workload`]. Only what a
//! rule reads is kept. A whole object is never stored, so it can never be logged either.

mod balancer;
mod constraints;
mod decode;
mod digest;
mod exemption;
mod helm;
mod hpa;
mod injector_config;
mod installs;
mod keda;
mod kind;
mod labels;
mod limits;
mod meta;
mod metric;
mod mutators;
mod object;
mod pod;
mod quantity;
mod reference;
mod route;
mod selector;
mod strings;
mod traffic;
mod validation;
mod wire;
mod workload;

pub use balancer::{Balancer, Binding};
pub use constraints::{Access, Canary, Disruption, LimitRange, Pdb, Pvc, Quota, Vpa};
pub use decode::{DecodeError, parse, parse_with};
pub use digest::Digest;
pub use exemption::Exemption;
pub use helm::{Outline, RecordedRevision, RevisionId};
pub use hpa::{Health, Hpa};
pub use injector_config::InjectorConfig;
pub use installs::{ApiService, Collector, CustomKind, IngressClass, Namespace};
pub use keda::Keda;
pub use kind::{Kind, Kinds, Scale};
pub use labels::Labels;
pub use limits::check_text;
pub use meta::{Meta, Purpose, Release, keys, list};
pub use metric::{Measure, Metric, MetricsApi, Source, TargetType};
pub use mutators::{MutatingWebhook, MutatingWebhooks};
pub use object::{Facts, Object, ObjectOf, Shape, Written};
pub use pod::{
    Amounts, Container, Pod, PodSpec, PodTemplate, Requirements, Resource, Revision, Role,
};
pub use quantity::Quantity;
pub use reference::{GroupKind, ObjectRef};
pub use route::Route;
pub use selector::{Selector, is_dns_name};
pub use strings::Text;
pub use traffic::Service;
pub use validation::{Defect, defects_of_hpa};
pub use workload::{Declared, Workload};

/// A short, immutable string that is cheap to clone: names, keys and values.
pub type Name = smol_str::SmolStr;
