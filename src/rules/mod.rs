//! The rules and their registry. A rule is a pure function from a snapshot to faults.

mod fault;
mod pages;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

pub use fault::{Fault, Field, Finding, Identity, Site};

use crate::model::{Kind, Kinds};
use crate::snapshot::Snapshot;

pub struct Rule {
    pub id: &'static str,
    /// The default in an `enforce` namespace.
    pub level: Level,
    /// The kinds whose state a denial rests on. If one cannot be read, the rule only warns.
    pub rests_on: Kinds,
    /// One line.
    pub summary: &'static str,
    /// The user's documentation, in Markdown: what is found, and why it matters.
    pub about: &'static str,
    /// How to put it right, in Markdown.
    pub fix: &'static str,
    pub broken: &'static str,
    pub fixed: &'static str,
    pub check: fn(&Snapshot, &Settings) -> Vec<Fault>,
}

/// Everything that decides which containers a workload's pods have, and with what requests.
const POD_EVIDENCE: Kinds = Kinds::of(&[
    Kind::Deployment,
    Kind::StatefulSet,
    Kind::Rollout,
    Kind::ReplicaSet,
    Kind::ControllerRevision,
    Kind::Pod,
    Kind::LimitRange,
    Kind::Vpa,
    Kind::PodWebhooks,
    Kind::ConfigMap,
    Kind::Collector,
]);

/// Everything between a route and an HPA.
const TRAFFIC_EVIDENCE: Kinds = Kinds::of(&[
    Kind::Hpa,
    Kind::Deployment,
    Kind::StatefulSet,
    Kind::Rollout,
    Kind::Service,
    Kind::Ingress,
    Kind::HttpRoute,
    Kind::BackendConfig,
    Kind::KongUpstreamPolicy,
]);

/// Embeds a rule's example, which the end-to-end tests also apply to a real API server.
macro_rules! example {
    ($path:literal) => {
        include_str!(concat!("../../deploy/examples/rules/", $path, ".yaml"))
    };
}

mod duplicate_hpa;
mod foreign_pods;
mod hashed_sessions;
mod metric_target_mismatch;
mod metrics_unavailable;
mod missing_request;
mod missing_target;
mod no_requests;
mod overlapping_hpa;
mod pdb_blocks_drain;
mod pinned_replicas;
mod quota_below_max;
mod replica_bounds;
mod replicas_overwrite;
mod scaling_paused;
mod single_writer_volume;
mod sticky_sessions;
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
    MetricTargetMismatch => metric_target_mismatch,
    UnusableMetric => unusable_metric,
    ReplicasOverwrite => replicas_overwrite,
    MetricsUnavailable => metrics_unavailable,
    StickySessions => sticky_sessions,
    HashedSessions => hashed_sessions,
    MissingTarget => missing_target,
    PinnedReplicas => pinned_replicas,
    ForeignPods => foreign_pods,
    ScalingPaused => scaling_paused,
    UnreachableUtilization => unreachable_utilization,
    VpaConflict => vpa_conflict,
    QuotaBelowMax => quota_below_max,
    PdbBlocksDrain => pdb_blocks_drain,
    SingleWriterVolume => single_writer_volume,
    ReplicaBounds => replica_bounds,
}

impl RuleId {
    pub fn as_str(self) -> &'static str {
        self.rule().id
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown rule {given:?}; did you mean {nearest}?")]
pub struct UnknownRule {
    given: String,
    nearest: &'static str,
}

impl FromStr for RuleId {
    type Err = UnknownRule;

    fn from_str(text: &str) -> Result<Self, UnknownRule> {
        Self::ALL.iter().copied().find(|id| id.as_str() == text).ok_or_else(|| {
            let given: String = text.chars().take(63).collect();
            let lower = given.to_lowercase();
            let nearest = Self::ALL.iter().map(|id| id.as_str()).min_by_key(|id| strsim::osa_distance(id, &lower));
            UnknownRule { given, nearest: nearest.unwrap_or_default() }
        })
    }
}

impl fmt::Display for RuleId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    Off,
    Warn,
    Deny,
}

impl Level {
    pub const ALL: [Level; 3] = [Level::Deny, Level::Warn, Level::Off];

    pub fn as_str(self) -> &'static str {
        match self {
            Level::Off => "off",
            Level::Warn => "warn",
            Level::Deny => "deny",
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// The parts of an install's configuration that rules read.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub lowest_min_replicas: Option<i32>,
    pub highest_max_replicas: Option<i32>,
    pub least_replica_spread: Option<i32>,
    /// Then no fix may offer one.
    pub exemptions_forbidden: bool,
}

/// Runs the rules that are `enabled` on one snapshot.
pub fn evaluate(snapshot: &Snapshot, settings: &Settings, enabled: impl Fn(RuleId) -> bool) -> Vec<Finding> {
    let rules = RuleId::ALL.iter().copied().filter(|rule| enabled(*rule));
    let findings_of =
        |rule: RuleId| (rule.rule().check)(snapshot, settings).into_iter().map(move |fault| Finding { rule, fault });
    rules.flat_map(findings_of).collect()
}
