//! How many more pods the scheduler could place.

use std::collections::{BTreeMap, BTreeSet};

use super::nodes::{Host, Nodes, excludes};
use super::{Controller, requests};
use crate::model::{Labels, Name, Node, Pod, PodTerm, Port, Quantity, ResourceList};
use crate::text::counted;

/// A topology key with one of its values, such as one zone.
type Domain<'a> = (&'a str, &'a str);

pub struct Room {
    pub pods: i32,
    /// What then stops each node, as in `2 nodes out of cpu`.
    pub stops: String,
    /// For each node, in order of their names.
    pub access: Vec<Access>,
    /// What each pod takes of its node.
    pub needs: ResourceList,
}

/// How many copies of a pod a node takes while its resources last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    None,
    /// A host port or anti-affinity keeps a second one off.
    One,
    Any,
}

/// Fills each node in turn with copies of `next`.
pub fn room(controller: &Controller, next: &Pod, nodes: &Nodes) -> Room {
    let mut needs = requests(&next.spec);
    needs.retain(|resource, _| !may_come_from_a_driver(controller, resource, nodes));
    needs.insert("pods".into(), Quantity::ONE);
    let mut barred = barred_domains(next, nodes);
    let against_itself = anti_affinity(next)
        .iter()
        .filter(|term| selects(term, next, next));
    let own_keys: Vec<&str> = against_itself.map(|term| &*term.topology_key).collect();

    let (mut pods, mut reasons) = (0_i32, BTreeMap::<String, usize>::new());
    let mut access = Vec::new();
    for host in nodes.hosts.values() {
        let (mut fit, mut reason) = room_on(host, next, &needs);
        let labels = &host.node.metadata.labels;
        let own_domains: Vec<Domain> = labels
            .iter()
            .filter(|(key, _)| own_keys.contains(key))
            .collect();
        let is_barred = labels.iter().any(|domain| barred.contains(&domain));
        let is_exclusive = !own_domains.is_empty() || !next.placement.host_ports.is_empty();
        if fit > 0 && (is_barred || !own_domains.is_empty()) {
            (fit, reason) = (i32::from(!is_barred), "barred by anti-affinity".to_owned());
            if !is_barred {
                barred.extend(own_domains);
            }
        }
        access.push(match fit {
            1.. if is_exclusive => Access::One,
            1.. => Access::Any,
            _ if is_exclusive || is_barred => Access::None,
            _ if excludes(&host.node, &next.placement).is_some() => Access::None,
            _ => Access::Any,
        });
        pods = pods.saturating_add(fit);
        *reasons.entry(reason).or_default() += 1;
    }
    let stops = reasons
        .iter()
        .map(|(reason, nodes)| format!("{} {reason}", counted(*nodes, "node")));
    Room {
        pods,
        stops: Vec::from_iter(stops).join(", "),
        access,
        needs,
    }
}

/// Whether EKS Fargate makes a node for each such pod, so that the present nodes set no limit.
pub fn gets_its_own_node(next: &Pod, nodes: &Nodes) -> bool {
    let is_fargate =
        |node: &Node| node.metadata.labels.get("eks.amazonaws.com/compute-type") == Some("fargate");
    let host = nodes.hosts.get(&next.placement.node_name);
    next.placement.scheduler_name == "fargate-scheduler"
        || host.is_some_and(|host| is_fargate(&host.node))
        || (!nodes.hosts.is_empty() && nodes.iter().all(is_fargate))
}

/// What else has a say in where the pod goes.
pub fn unmodelled(controller: &Controller, next: &Pod, nodes: &Nodes) -> Vec<&'static str> {
    let (placement, accounting) = (&next.placement, next.spec.accounting.as_ref());
    let mut namespace_selectors = anti_affinity(next)
        .iter()
        .flat_map(|it| &it.namespace_selector);
    let mut resources = requests(&next.spec).into_keys();
    let features = [
        (
            !placement.affinity.pod_affinity.required.is_empty(),
            "pod affinity",
        ),
        (
            namespace_selectors.any(|selector| !selector.is_empty()),
            "anti-affinity by namespace labels",
        ),
        (placement.must_spread, "topology spread"),
        (placement.has_volume_claims, "volumes"),
        (placement.has_resource_claims, "resource claims"),
        (
            resources.any(|resource| may_come_from_a_driver(controller, &resource, nodes)),
            "an extended resource that no node lists",
        ),
        (placement.has_scheduling_gates, "scheduling gates"),
        (
            accounting.is_some_and(|it| !it.priority_class.is_empty()),
            "preemption",
        ),
        (
            !matches!(&*placement.scheduler_name, "" | "default-scheduler"),
            "a scheduler of its own",
        ),
    ];
    let used = features.into_iter().filter(|(is_used, _)| *is_used);
    used.map(|(_, name)| name).collect()
}

/// From 1.36, dynamic resource allocation can serve an extended resource that no node lists.
fn may_come_from_a_driver(controller: &Controller, resource: &Name, nodes: &Nodes) -> bool {
    let is_listed = |node: &Node| node.status.allocatable.contains_key(resource);
    controller.is_at_least(36) && resource.contains('/') && !nodes.iter().any(is_listed)
}

fn room_on(host: &Host, next: &Pod, needs: &ResourceList) -> (i32, String) {
    if let Some(reason) = excludes(&host.node, &next.placement) {
        return (0, reason);
    }
    let fits = (needs.iter()).map(|(name, amount)| (host.free(name).holds(*amount), name.as_str()));
    let (fit, scarcest) = fits.min().unwrap_or_default();
    let wanted = &next.placement.host_ports;
    if fit == 0 || wanted.is_empty() {
        return (fit, format!("out of {scarcest}"));
    }
    let mut taken = host.pods.iter().flat_map(|pod| &pod.placement.host_ports);
    let is_free = !taken.any(|taken| wanted.iter().any(|port| clash(port, taken)));
    (i32::from(is_free), "with the host port taken".to_owned())
}

fn clash(one: &Port, other: &Port) -> bool {
    let is_everywhere = |port: &Port| matches!(&*port.host_ip, "" | "0.0.0.0");
    (one.host_port, &one.protocol) == (other.host_port, &other.protocol)
        && (one.host_ip == other.host_ip || is_everywhere(one) || is_everywhere(other))
}

fn anti_affinity(pod: &Pod) -> &[PodTerm] {
    &pod.placement.affinity.pod_anti_affinity.required
}

/// Anti-affinity works both ways: the next pod avoids others, and others may avoid it.
fn barred_domains<'a>(next: &'a Pod, nodes: &'a Nodes) -> BTreeSet<Domain<'a>> {
    let mut barred = BTreeSet::new();
    for host in nodes.hosts.values() {
        for other in &host.pods {
            for (owner, target) in [(next, &**other), (other, next)] {
                for term in anti_affinity(owner) {
                    if selects(term, owner, target)
                        && let Some(value) = host.node.metadata.labels.get(&term.topology_key)
                    {
                        barred.insert((&*term.topology_key, value));
                    }
                }
            }
        }
    }
    barred
}

/// Whether a term of pod `owner` is about pod `other`. Namespaces' labels are not read, so a
/// selector for them counts only if it is empty or goes by their name.
fn selects(term: &PodTerm, owner: &Pod, other: &Pod) -> bool {
    let namespace = &other.meta.namespace;
    let is_in_scope = match &term.namespace_selector {
        None if term.namespaces.is_empty() => *namespace == owner.meta.namespace,
        None => term.namespaces.contains(namespace),
        Some(selector) => {
            let labels = Labels::from_iter([("kubernetes.io/metadata.name", &**namespace)]);
            term.namespaces.contains(namespace) || selector.matches(&labels)
        }
    };
    is_in_scope && (term.label_selector.as_ref()).is_some_and(|it| it.matches(&other.labels))
}
