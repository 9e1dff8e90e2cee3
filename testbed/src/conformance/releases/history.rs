//! What a history is: a tool, a variant of the guard's install, and a few steps.

use std::fmt;

use crate::Helm;

pub(super) const LISTED_NAMESPACE: &str = "flux-system";
pub(super) const UNLISTED_NAMESPACE: &str = "helm-storage";

/// How the guard is installed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Variant {
    Default,
    /// Workloads go to one replica, HPAs to the other, and release Secrets to both.
    TwoReplicas,
    /// Without the webhook on release Secrets.
    HookOff,
    /// Beside a mutating webhook that adds requests to Deployments.
    Mutated,
}

impl Variant {
    /// In the order that they run. The mutating webhook stays once installed, so it comes last.
    pub const ALL: [Self; 4] = [
        Self::Default,
        Self::TwoReplicas,
        Self::HookOff,
        Self::Mutated,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Default => "default",
            Self::TwoReplicas => "two-replicas",
            Self::HookOff => "hook-off",
            Self::Mutated => "mutating-webhook",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tool {
    Helm(Helm),
    /// Helm 4 on a release that Helm 3 installed, which it goes on patching client-side.
    Helm4AfterHelm3,
    ClientSideApply,
    ServerSideApply,
}

impl Tool {
    /// `None` for kubectl.
    pub fn helm(self) -> Option<Helm> {
        match self {
            Self::Helm(version) => Some(version),
            Self::Helm4AfterHelm3 => Some(Helm::V4),
            Self::ClientSideApply | Self::ServerSideApply => None,
        }
    }

    /// The tool that made the first revision.
    pub fn installer(self) -> Self {
        match self {
            Self::Helm4AfterHelm3 => Self::Helm(Helm::V3),
            other => other,
        }
    }
}

/// The namespace of a Helm release's Secrets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Storage {
    /// That of its objects.
    Target,
    /// Another, as with Flux, which the install lists in `helmReleases.storageNamespaces`.
    Listed,
    /// Another, which the install does not list.
    Unlisted,
}

impl Storage {
    /// `None` for the namespace of the objects.
    pub fn namespace(self) -> Option<&'static str> {
        match self {
            Self::Target => None,
            Self::Listed => Some(LISTED_NAMESPACE),
            Self::Unlisted => Some(UNLISTED_NAMESPACE),
        }
    }
}

/// The writes of a revision's Secret that start it and end it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SecretWrite {
    Create,
    FinalUpdate,
}

/// A change by hand, between two revisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Edit {
    /// The HPA is deleted and created again, without Helm's labels and annotations.
    RecreateHpa,
    SetCpuRequest,
    /// `kubectl scale`, to the HPA's maximum.
    Scale,
}

/// The resources that a container requests.
pub(super) type Requests = &'static [&'static str];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Metrics {
    Cpu,
    Memory,
    CpuAndMemory,
    CpuValue,
    /// `type: AverageValue` with `averageUtilization`.
    MismatchedCpu,
    ContainerCpu(&'static str),
}

/// An HPA beside the workload's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Extra {
    /// On the same workload.
    SecondHpa,
    /// On a second workload, whose pods have the first one's labels too.
    Canary,
}

/// The values that one revision is rendered from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Release {
    pub kind: &'static str,
    pub name: String,
    /// The image's tag. It never goes back, so only a rollback returns to a template.
    pub tag: usize,
    pub requests: Requests,
    pub sidecar: Option<Requests>,
    pub has_probe: bool,
    pub has_pod_annotation: bool,
    /// The value of an environment variable.
    pub env: Option<&'static str>,
    pub replicas: u32,
    /// Whether `replicas` is rendered beside an HPA too, unlike in a stock chart.
    pub pinned: bool,
    pub autoscaling: bool,
    pub hpa: String,
    /// The HPA's earlier name, for its `hpa-guard.io/replaces` annotation.
    pub replaces: Option<String>,
    pub min_replicas: u32,
    pub metrics: Metrics,
    pub extra: Option<Extra>,
}

#[derive(Clone, Debug)]
pub(super) enum Step {
    /// An install or an upgrade.
    Ship(Release),
    /// An install from before the namespace is opted in, so that faults can be there already.
    Inherit(Release),
    /// Load arrives and stays, and the HPA scales to its maximum.
    ScaleUp,
    /// `helm rollback`, or `kubectl rollout undo`.
    Rollback,
    /// A Helm upgrade whose post-upgrade hook fails, so that Helm rolls it back.
    FailAtomically(Release),
    /// The same without the rollback, so that the failed revision's objects stay.
    Fail(Release),
    /// Two Helm upgrades reach the same revision, and the API server refuses the loser's Secret.
    Race {
        winner: Release,
        loser: Release,
    },
    Edit(Edit),
    /// In the next step, this write does not reach the guard.
    LoseCall(SecretWrite),
}

impl Step {
    /// What the step applies, if it is an install or an upgrade.
    pub fn release(&self) -> Option<&Release> {
        match self {
            Self::Ship(release)
            | Self::Inherit(release)
            | Self::FailAtomically(release)
            | Self::Fail(release)
            | Self::Race {
                winner: release, ..
            } => Some(release),
            Self::ScaleUp | Self::Rollback | Self::Edit(_) | Self::LoseCall(_) => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct History {
    pub seed: u64,
    pub index: usize,
    pub variant: Variant,
    pub(super) tool: Tool,
    pub(super) storage: Storage,
    pub(super) steps: Vec<Step>,
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "--seed {} --first {} --count 1 ({}, {:?}, storage: {:?})",
            self.seed,
            self.index,
            self.variant.name(),
            self.tool,
            self.storage
        )
    }
}
