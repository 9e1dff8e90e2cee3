//! Nodes, and what a pod asks of the node that it runs on.

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;

use super::template::WireSpec;
use super::{Labels, Name, ResourceList, Selector};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    /// Empty until the pod is scheduled.
    pub node_name: Name,
    pub scheduler_name: Name,
    pub node_selector: Labels,
    pub affinity: Affinity,
    pub tolerations: Vec<Toleration>,
    pub host_ports: Vec<Port>,
    /// A topology spread constraint can keep it from being scheduled.
    pub must_spread: bool,
    pub has_volume_claims: bool,
    pub has_resource_claims: bool,
    pub has_scheduling_gates: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Affinity {
    pub node_affinity: Required<Option<NodeTerms>>,
    pub pod_affinity: Required<Vec<PodTerm>>,
    pub pod_anti_affinity: Required<Vec<PodTerm>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Required<T: Default> {
    #[serde(default, rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: T,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTerms {
    pub node_selector_terms: Vec<NodeTerm>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTerm {
    pub match_expressions: Vec<NodeRequirement>,
    pub match_fields: Vec<NodeRequirement>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct NodeRequirement {
    pub key: Name,
    pub operator: Name,
    pub values: Vec<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodTerm {
    pub label_selector: Option<Selector>,
    pub namespaces: Vec<Name>,
    pub namespace_selector: Option<Selector>,
    pub topology_key: Name,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Toleration {
    pub key: Name,
    pub operator: Name,
    pub value: Name,
    pub effect: Name,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Port {
    container_port: u16,
    pub host_port: u16,
    #[serde(rename = "hostIP")]
    pub host_ip: Name,
    pub protocol: Name,
}

impl Affinity {
    /// What the quota scope `CrossNamespacePodAffinity` asks.
    pub(super) fn crosses_namespaces(&self) -> bool {
        let mut terms = (self.pod_affinity.required.iter()).chain(&self.pod_anti_affinity.required);
        terms.any(|term| !term.namespaces.is_empty() || term.namespace_selector.is_some())
    }
}

impl Placement {
    pub(super) fn of(spec: &WireSpec) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spread {
            when_unsatisfiable: Name,
        }

        let sidecars = spec.init_containers.iter().filter(|it| it.is_sidecar());
        let running = spec.containers.iter().chain(sidecars);
        let mut host_ports: Vec<Port> = running.flat_map(|it| list(it.ports)).collect();
        if spec.host_network {
            for port in &mut host_ports {
                port.host_port = port.container_port;
            }
        }
        host_ports.retain(|port| port.host_port > 0);
        let spreads = list::<Spread>(spec.topology_spread_constraints);
        Self {
            node_name: Name::new(&*spec.node_name),
            scheduler_name: Name::new(&*spec.scheduler_name),
            node_selector: parsed(spec.node_selector),
            affinity: parsed(spec.affinity),
            tolerations: list(spec.tolerations),
            host_ports,
            must_spread: spreads
                .iter()
                .any(|it| it.when_unsatisfiable == "DoNotSchedule"),
            has_volume_claims: spec.volumes.iter().any(|volume| volume.is_claim()),
            has_resource_claims: !list::<IgnoredAny>(spec.resource_claims).is_empty(),
            has_scheduling_gates: !list::<IgnoredAny>(spec.scheduling_gates).is_empty(),
        }
    }
}

/// Placement is only asked of stored pods, which the API server has validated.
fn parsed<T: DeserializeOwned + Default>(json: Option<&RawValue>) -> T {
    json.and_then(|json| serde_json::from_str(json.get()).ok())
        .unwrap_or_default()
}

fn list<T: DeserializeOwned>(json: Option<&RawValue>) -> Vec<T> {
    parsed(json)
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: NodeMetadata,
    pub spec: NodeSpec,
    pub status: NodeStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeMetadata {
    pub name: Name,
    pub labels: Labels,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    pub unschedulable: bool,
    pub taints: Vec<Taint>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    pub allocatable: ResourceList,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: Name,
    pub value: Name,
    pub effect: Name,
}
