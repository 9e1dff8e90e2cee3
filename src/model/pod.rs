//! A pod, as the rules, the HPA controller, the quotas and the scheduler see it.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer};

use super::template::WireSpec;
use super::wire::{Condition, Metadata, Wire};
use super::{
    Amounts, Kind, Labels, Meta, Name, Placement, PodSpec, Quantity, Requirements, Resource,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pod {
    pub meta: Meta,
    pub labels: Labels,
    pub spec: PodSpec,
    pub placement: Placement,
    /// In RFC 3339 and UTC, so it sorts as text.
    pub created: Name,
    pub terminating: bool,
    /// The resources for which its annotations say that a LimitRange or a VPA has set requests.
    pub defaulted_requests: Box<[Resource]>,
    pub status: PodStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodStatus {
    pub phase: Phase,
    pub start_time: Option<Timestamp>,
    pub readiness: Option<Readiness>,
    /// What the scheduler said, if it found no node.
    pub unschedulable: Option<Name>,
    /// The first container that waits for something other than its turn.
    pub waiting: Option<Waiting>,
    /// How much more than their spec the containers still hold, while they are resized in place.
    pub held_beyond_spec: Amounts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Phase {
    Pending,
    Running,
    Succeeded,
    Failed,
    #[default]
    #[serde(other)]
    Unknown,
}

/// The condition `Ready`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Readiness {
    /// `None` where it is `Unknown`, as on a node that has gone silent.
    pub is_ready: Option<bool>,
    pub since: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waiting {
    pub container: Name,
    /// Such as `CrashLoopBackOff`.
    pub reason: Name,
}

impl Pod {
    /// The HPA controller still asks for the requests of such a pod.
    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase, Phase::Succeeded | Phase::Failed)
    }

    pub fn is_ready(&self) -> bool {
        let PodStatus {
            phase, readiness, ..
        } = self.status;
        phase == Phase::Running && readiness.is_some_and(|it| it.is_ready == Some(true))
    }

    pub(super) fn decode<'de, D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let Wire {
            metadata,
            spec,
            status,
        } = Wire::<WireSpec, WireStatus>::deserialize(json)?;
        let placement = Placement::of(&spec);
        let mut spec = spec.facts();
        if placement.affinity.crosses_namespaces() {
            let accounting = spec.accounting.get_or_insert_default();
            accounting.has_cross_namespace_affinity = true;
        }
        Ok(Self {
            meta: metadata.meta(Kind::Pod),
            labels: metadata.labels.to_labels(),
            status: status.facts(&spec),
            spec,
            placement,
            defaulted_requests: (Resource::BOTH.into_iter())
                .filter(|resource| has_defaulted_request(&metadata, *resource))
                .collect(),
            terminating: metadata.deletion_timestamp.is_some(),
            created: Name::new(&*metadata.creation_timestamp.unwrap_or_default()),
        })
    }
}

/// A LimitRange leaves a note such as `LimitRanger plugin set: cpu, memory request for container
/// app; cpu limit for container app`, and a VPA one such as `container 0: cpu request`.
fn has_defaulted_request(metadata: &Metadata, resource: Resource) -> bool {
    let notes =
        ["kubernetes.io/limit-ranger", "vpaUpdates"].map(|key| metadata.annotations.get(key));
    let mut clauses = notes.into_iter().flatten().flat_map(|note| note.split(';'));
    clauses.any(|it| {
        it.rsplit_once(" request")
            .is_some_and(|(set, _)| set.contains(resource.as_str()))
    })
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireStatus {
    phase: Phase,
    start_time: Option<Timestamp>,
    conditions: Vec<Condition>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    name: Name,
    state: State,
    resources: Requirements,
}

#[derive(Default, Deserialize)]
struct State {
    waiting: Option<Condition>,
}

impl WireStatus {
    fn facts(&self, spec: &PodSpec) -> PodStatus {
        let condition = |name| self.conditions.iter().find(|it| it.r#type == name);
        let unschedulable = condition("PodScheduled")
            .filter(|it| it.status == "False" && it.reason == "Unschedulable");
        let containers = || {
            self.init_container_statuses
                .iter()
                .chain(&self.container_statuses)
        };
        let held_beyond_spec = Amounts::from_fn(|resource| {
            let excess = containers().filter_map(|status| {
                let wanted = spec
                    .container(&status.name)?
                    .resources
                    .requests
                    .get(resource)?;
                let held = status.resources.requests.get(resource)?;
                Some(held.minus(wanted))
            });
            Some(excess.sum::<Quantity>())
        });
        PodStatus {
            phase: self.phase,
            start_time: self.start_time,
            readiness: condition("Ready").map(|ready| Readiness {
                is_ready: ready.status.to_lowercase().parse().ok(),
                since: ready.last_transition_time,
            }),
            unschedulable: unschedulable.map(|it| first_sentence(&it.message)),
            waiting: containers().find_map(ContainerStatus::waiting),
            held_beyond_spec,
        }
    }
}

impl ContainerStatus {
    fn waiting(&self) -> Option<Waiting> {
        let reason = &self.state.waiting.as_ref()?.reason;
        let is_starting = matches!(&**reason, "" | "ContainerCreating" | "PodInitializing");
        (!is_starting).then(|| Waiting {
            container: self.name.clone(),
            reason: reason.clone(),
        })
    }
}

/// The rest of the scheduler's message is about preemption and claims.
fn first_sentence(message: &str) -> Name {
    let first = message.split(". ").next().unwrap_or_default();
    first.trim_end_matches('.').chars().take(400).collect()
}
