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
mod behavior;
mod constraints;
mod decode;
mod digest;
mod exemption;
mod helm;
mod hpa;
mod hpa_status;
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
mod owner;
mod placement;
mod pod;
mod quantity;
mod reference;
mod resources;
mod route;
mod samples;
mod selector;
mod shutdown;
mod strings;
mod template;
mod traffic;
mod validation;
mod variables;
mod wire;
mod workload;

pub use balancer::{Balancer, Binding};
pub use behavior::{Behavior, Direction, PolicyType, ScalingPolicy, ScalingRules, SelectPolicy};
pub use constraints::{
    Access, Canary, Disruption, LimitRange, Pdb, Pvc, Quota, QuotaScope, Share, Vpa,
};
pub use decode::{DecodeError, parse, parse_owned, parse_with};
pub use digest::Digest;
pub use exemption::Exemption;
pub use helm::{Outline, RecordedRevision, RevisionId};
pub use hpa::{Hpa, Terms};
pub use hpa_status::{Health, HpaStatus, Rescale, Trouble};
pub use injector_config::InjectorConfig;
pub use installs::{ApiService, Collector, CustomKind, IngressClass, Namespace};
pub use keda::{
    Authentication, Keda, KedaEvent, KedaStatus, Need, Origin, Pause, ScaledJob, ScalerFailure,
    Trigger, Triggers, UnsetKey,
};
pub use kind::{Kind, Kinds, Scale};
pub use labels::Labels;
pub use limits::check_text;
pub use meta::{Meta, Purpose, Release, keys, list};
pub use metric::{Measure, Metric, MetricsApi, Source, TargetType};
pub use mutators::{MutatingWebhook, MutatingWebhooks};
pub use object::{Facts, Object, ObjectOf, Shape, Written};
pub use owner::{Owner, Tool};
pub use placement::{Node, NodeRequirement, NodeTerm, Placement, PodTerm, Port, Taint, Toleration};
pub use pod::{Phase, Pod};
pub use quantity::Quantity;
pub use reference::{GroupKind, ObjectRef};
pub use resources::{Amounts, OtherResource, Requirements, Resource, ResourceList};
pub use route::Route;
pub use samples::{AdapterValue, PodUsage, Sample, Samples};
pub use selector::{Selector, is_dns_name};
pub use shutdown::{PreStop, Shutdown};
pub use strings::Text;
pub use template::{Accounting, Container, PodSpec, PodTemplate, Revision, Role};
pub use traffic::Service;
pub use validation::{Defect, defects_of_hpa};
pub use variables::Variables;
pub use workload::{Declared, Workload};

/// A short, immutable string that is cheap to clone: names, keys and values.
pub type Name = smol_str::SmolStr;
