//! The rules and their registry.
//!
//! ```text
//! Snapshot --Rule::check--> Fault  + RuleId = Finding --> Identity, to compare old with new
//! ```
//!
//! A rule is a pure function. All that other code needs to know of it is on its [`Rule`].

mod declared_count;
pub mod diagnoses;
mod fault;
mod finding;
mod fix;
mod measured;
mod message;
mod pages;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

use enumset::enum_set;
pub use fault::{Basis, Bound, Certainty, Fault, Field, Key, Site};
pub use finding::{Finding, Identity};
pub use fix::{Action, Edit, FieldChange, Fix, Operation, PathStep, Trial, any_of, kubectl};
pub use metric_target_mismatch::is_plausible_target;

use crate::model::{Kind, Kinds};
use crate::snapshot::Snapshot;
use crate::text::nearest;

pub struct Rule {
    pub id: &'static str,
    /// The default in an `enforce` namespace.
    pub level: Level,
    /// The kinds that it queries. If one cannot be read, the rule only warns.
    pub depends_on: Kinds,
    /// One line.
    pub summary: &'static str,
    /// The user's documentation, in Markdown: what is found, and why it matters.
    pub about: &'static str,
    /// How to put it right, in Markdown.
    pub fix: &'static str,
    pub broken: &'static str,
    pub fixed: &'static str,
    pub check: fn(&Snapshot, &Settings) -> Vec<Fault>,
    /// Its faults can make the HPA controller complain. Sticky sessions, say, do harm in silence.
    pub shows_in_hpa_status: bool,
    /// Its faults damage something else that works, so even a controller's write is denied.
    pub denies_owned_objects: bool,
    /// It is also held against a write of a Pod, a Job, a CronJob, a DaemonSet or a ReplicaSet.
    pub is_about_any_pod: bool,
    /// Its faults keep KEDA from building or polling a scaler.
    pub is_about_triggers: bool,
    /// Only a write shows some of its faults, so its exemption is needed even while it lifts none.
    pub needs_a_write: bool,
    /// Two concurrent writes can introduce its fault, so they must take turns on their target.
    pub needs_target_lease: bool,
    /// How many findings around one target a report lists. Pairs of objects can be very many.
    pub max_per_target: usize,
    /// What could change a finding without being in the checked files.
    pub beyond_files: Option<&'static str>,
}

impl Rule {
    /// For the fields after `check`. Tests make sure that each rule sets the others.
    const DEFAULTS: Rule = Rule {
        id: "",
        level: Level::Warn,
        depends_on: Kinds::empty(),
        summary: "",
        about: "",
        fix: "",
        broken: "",
        fixed: "",
        check: |_, _| Vec::new(),
        shows_in_hpa_status: false,
        denies_owned_objects: false,
        needs_a_write: false,
        is_about_any_pod: false,
        is_about_triggers: false,
        needs_target_lease: false,
        max_per_target: 64,
        beyond_files: None,
    };
}

const MAY_BE_SUPPLIED: &str =
    "a LimitRange, a VPA or an injector's defaults outside these files could change this";

/// The workloads whose writes are judged.
const WORKLOADS: Kinds = enum_set!(Kind::Deployment | Kind::StatefulSet | Kind::Rollout);

/// A workload and its HPAs.
const AUTOSCALED: Kinds = enum_set!(WORKLOADS | Kind::Hpa);

/// A workload and its HPAs, or a ScaledJob.
const TRIGGERED: Kinds = enum_set!(AUTOSCALED | Kind::ScaledJob | Kind::TriggerAuthentication);

/// Everything that decides which containers a workload's pods have, and with what requests.
const PODS: Kinds = enum_set!(
    WORKLOADS
        | Kind::ReplicaSet
        | Kind::ControllerRevision
        | Kind::Pod
        | Kind::LimitRange
        | Kind::Vpa
        | Kind::MutatingWebhooks
        | Kind::ConfigMap
        | Kind::Collector
);

/// Everything between a route and an HPA.
const TRAFFIC: Kinds = enum_set!(
    AUTOSCALED
        | Kind::Service
        | Kind::Ingress
        | Kind::HttpRoute
        | Kind::BackendConfig
        | Kind::KongUpstreamPolicy
);

/// Embeds a rule's example, which the end-to-end tests also apply to a real API server.
macro_rules! example {
    ($path:literal) => {
        include_str!(concat!("../../deploy/examples/rules/", $path, ".yaml"))
    };
}

mod abrupt_scale_down;
mod duplicate_hpa;
mod foreign_pods;
mod hashed_sessions;
mod idle_replicas;
mod invalid_hpa;
mod invalid_trigger;
mod managed_target;
mod metric_target_mismatch;
mod metrics_unavailable;
mod missing_credentials;
mod missing_request;
mod missing_target;
mod no_requests;
mod overlapping_hpa;
mod pdb_blocks_drain;
mod pinned_replicas;
mod pod_without_requests;
mod quota_below_max;
mod replica_bounds;
mod replicas_drop;
mod replicas_overwrite;
mod scale_up_disabled;
mod scaling_paused;
mod single_writer_volume;
mod sticky_sessions;
mod unknown_metric;
mod unreachable_trigger;
mod unreachable_utilization;
mod unscalable_target;
mod unusable_metric;
mod vpa_conflict;

macro_rules! registry {
    ($($variant:ident => $module:ident,)*) => {
        /// In the order in which findings are reported.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum RuleId { $($variant,)* }

        impl RuleId {
            pub const ALL: &[RuleId] = &[$(RuleId::$variant,)*];

            pub fn rule(self) -> &'static Rule {
                match self { $(RuleId::$variant => &$module::RULE,)* }
            }
        }
    };
}

registry! {
    DuplicateHpa => duplicate_hpa,
    OverlappingHpa => overlapping_hpa,
    UnscalableTarget => unscalable_target,
    MissingRequest => missing_request,
    NoRequests => no_requests,
    InvalidHpa => invalid_hpa,
    PodWithoutRequests => pod_without_requests,
    MetricTargetMismatch => metric_target_mismatch,
    UnusableMetric => unusable_metric,
    ReplicasOverwrite => replicas_overwrite,
    InvalidTrigger => invalid_trigger,
    MissingCredentials => missing_credentials,
    UnreachableTrigger => unreachable_trigger,
    MetricsUnavailable => metrics_unavailable,
    UnknownMetric => unknown_metric,
    StickySessions => sticky_sessions,
    HashedSessions => hashed_sessions,
    MissingTarget => missing_target,
    ManagedTarget => managed_target,
    PinnedReplicas => pinned_replicas,
    ReplicasDrop => replicas_drop,
    ForeignPods => foreign_pods,
    ScalingPaused => scaling_paused,
    ScaleUpDisabled => scale_up_disabled,
    IdleReplicas => idle_replicas,
    UnreachableUtilization => unreachable_utilization,
    VpaConflict => vpa_conflict,
    QuotaBelowMax => quota_below_max,
    PdbBlocksDrain => pdb_blocks_drain,
    SingleWriterVolume => single_writer_volume,
    AbruptScaleDown => abrupt_scale_down,
    ReplicaBounds => replica_bounds,
}

impl RuleId {
    pub fn as_str(self) -> &'static str {
        self.rule().id
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown rule {given:?}; {hint}")]
pub struct UnknownRule {
    given: String,
    hint: String,
}

impl FromStr for RuleId {
    type Err = UnknownRule;

    fn from_str(text: &str) -> Result<Self, UnknownRule> {
        if let Some(id) = Self::ALL.iter().find(|id| id.as_str() == text) {
            return Ok(*id);
        }
        let given: String = text.chars().take(63).collect();
        let lower = given.to_lowercase();
        let hint = match nearest(&lower, Self::ALL.iter().map(|id| id.as_str())) {
            _ if matches!(&*lower, "all" | "*" | "true") => {
                "there is no wildcard, so name each rule; `hpa-guard rules` lists them".to_owned()
            }
            Some(id) => format!("did you mean {id}?"),
            None => "`hpa-guard rules` lists them".to_owned(),
        };
        Err(UnknownRule { given, hint })
    }
}

impl fmt::Display for RuleId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[strum(serialize_all = "lowercase")]
pub enum Level {
    Off,
    Warn,
    Deny,
}

impl Level {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// The parts of an install's configuration that rules read.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub lowest_min_replicas: Option<i32>,
    pub highest_max_replicas: Option<i32>,
    pub least_replica_spread: Option<i32>,
    pub exemptions_forbidden: bool,
    pub reason_required: bool,
    /// A release may not lower the count either.
    pub strict_replicas: bool,
    /// The field managers under which Helm's library writes.
    pub helm_managers: Vec<String>,
}

/// Runs the rules that are `enabled` on one snapshot.
pub fn evaluate(
    snapshot: &Snapshot,
    settings: &Settings,
    enabled: impl Fn(RuleId) -> bool,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for rule in RuleId::ALL.iter().copied().filter(|rule| enabled(*rule)) {
        let faults = (rule.rule().check)(snapshot, settings);
        findings.extend(faults.into_iter().map(|fault| Finding { rule, fault }));
    }
    for hpa in &snapshot.hpas {
        let Some(why) = snapshot.view.why_inactive(hpa) else {
            continue;
        };
        // An autoscaler that does not act is no reason to deny the write of another object.
        for Finding { rule, fault } in &mut findings {
            let is_about_it_alone = fault.related.is_empty() || rule.rule().is_about_triggers;
            if fault.involves(&hpa.meta.id) && !is_about_it_alone {
                fault.problem = format!("{}; but {} {why}", fault.problem, hpa.meta.id);
                fault.certainty = Certainty::Uncertain;
            }
        }
    }
    findings
}
