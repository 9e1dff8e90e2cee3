//! The nodes, what runs on them, and which of them a pod may use at all.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{count, requests};
use crate::model::{
    Name, Node, NodeRequirement, NodeTerm, Placement, Pod, Quantity, Resource, ResourceList, Taint,
    Toleration,
};

#[derive(Default)]
pub struct Nodes {
    pub(super) hosts: BTreeMap<Name, Host>,
    /// What may add more, where that shows.
    pub autoscaler: Option<NodeAutoscaler>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum NodeAutoscaler {
    Karpenter,
    #[strum(serialize = "the Cluster Autoscaler")]
    ClusterAutoscaler,
    #[strum(serialize = "the node pool's autoscaler, if it is on,")]
    ManagedPool,
}

/// A node with its pods.
pub(super) struct Host {
    pub node: Node,
    pub pods: Vec<Arc<Pod>>,
    requested: ResourceList,
}

impl Nodes {
    pub fn new(nodes: Vec<Node>) -> Self {
        let has_label = |key| nodes.iter().any(|node| node.metadata.labels.has(key));
        let pools = [
            "cloud.google.com/gke-nodepool",
            "eks.amazonaws.com/nodegroup",
            "kubernetes.azure.com/agentpool",
        ];
        let autoscaler = if has_label("karpenter.sh/nodepool") {
            Some(NodeAutoscaler::Karpenter)
        } else {
            pools
                .into_iter()
                .any(has_label)
                .then_some(NodeAutoscaler::ManagedPool)
        };
        let host = |node: Node| {
            let host = Host {
                node,
                pods: Vec::new(),
                requested: ResourceList::new(),
            };
            (host.node.metadata.name.clone(), host)
        };
        Self {
            hosts: nodes.into_iter().map(host).collect(),
            autoscaler,
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Node> {
        self.hosts.values().map(|host| &host.node)
    }

    /// A pod may be added twice.
    pub fn add(&mut self, pod: Arc<Pod>) {
        let Some(host) = self.hosts.get_mut(&pod.placement.node_name) else {
            return;
        };
        let is_it = |other: &Arc<Pod>| {
            other.meta.id == pod.meta.id && other.meta.namespace == pod.meta.namespace
        };
        if pod.is_finished() || host.pods.iter().any(is_it) {
            return;
        }
        for (name, amount) in requests(&pod.spec) {
            let held = Resource::named(&name).and_then(|it| pod.status.held_beyond_spec.get(it));
            let requested = host.requested.entry(name).or_default();
            *requested = requested.plus(amount).plus(held.unwrap_or_default());
        }
        host.pods.push(pod);
    }
}

impl Host {
    /// Allocatable less requests.
    pub fn free(&self, resource: &str) -> Quantity {
        let taken = match resource {
            "pods" => Quantity::ONE.times(count(self.pods.len())),
            _ => self.requested.get(resource).copied().unwrap_or_default(),
        };
        let allocatable = self.node.status.allocatable.get(resource);
        allocatable.copied().unwrap_or_default().minus(taken)
    }
}

/// Why a pod could not use this node even if it were empty.
pub fn excludes(node: &Node, pod: &Placement) -> Option<String> {
    let mut selector = pod.node_selector.iter();
    let affinity = pod.affinity.node_affinity.required.as_ref();
    let is_selected = selector.all(|(key, value)| node.metadata.labels.get(key) == Some(value))
        && affinity.is_none_or(|it| {
            it.node_selector_terms
                .iter()
                .any(|term| matches(term, node))
        });
    if !is_selected {
        return Some("not selected".to_owned());
    }
    let is_tolerated = |taint: &Taint| pod.tolerations.iter().any(|it| tolerates(it, taint));
    let cordon = Taint {
        key: "node.kubernetes.io/unschedulable".into(),
        value: Name::default(),
        effect: "NoSchedule".into(),
    };
    if node.spec.unschedulable && !is_tolerated(&cordon) {
        return Some("cordoned".to_owned());
    }
    let mut taints = node.spec.taints.iter();
    let taint = taints.find(|taint| taint.effect != "PreferNoSchedule" && !is_tolerated(taint))?;
    Some(format!("tainted {}", taint.key))
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let has_value = match &*toleration.operator {
        "Exists" => true,
        operator @ ("Gt" | "Lt") => compares(&taint.value, operator, &toleration.value),
        _ => toleration.value == taint.value,
    };
    has_value
        && (toleration.effect.is_empty() || toleration.effect == taint.effect)
        && (toleration.key.is_empty() || toleration.key == taint.key)
}

/// An empty term matches nothing. The only field that a term can name is the node's name.
fn matches(term: &NodeTerm, node: &Node) -> bool {
    let (mut labels, mut fields) = (term.match_expressions.iter(), term.match_fields.iter());
    labels.len() + fields.len() > 0
        && labels.all(|wanted| is_met(wanted, node.metadata.labels.get(&wanted.key)))
        && fields.all(|wanted| is_met(wanted, Some(&node.metadata.name)))
}

fn is_met(wanted: &NodeRequirement, value: Option<&str>) -> bool {
    let is_listed = wanted.values.iter().any(|listed| Some(&**listed) == value);
    match (&*wanted.operator, value, wanted.values.first()) {
        ("In", ..) => is_listed,
        ("NotIn", ..) => !is_listed,
        ("Exists", ..) => value.is_some(),
        ("DoesNotExist", ..) => value.is_none(),
        (operator, Some(value), Some(bound)) => compares(value, operator, bound),
        _ => false,
    }
}

fn compares(value: &str, operator: &str, bound: &str) -> bool {
    match (value.parse::<i64>(), operator, bound.parse::<i64>()) {
        (Ok(value), "Gt", Ok(bound)) => value > bound,
        (Ok(value), "Lt", Ok(bound)) => value < bound,
        _ => false,
    }
}
