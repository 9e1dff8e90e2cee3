//! What one pod takes of a resource, as the scheduler and the quotas count it.

use crate::model::{Container, Name, PodSpec, Quantity, Resource, ResourceList, Role};

/// `None` if nothing in the pod requests the resource.
pub fn request(pod: &PodSpec, resource: &str) -> Option<Quantity> {
    let total = match Resource::named(resource) {
        Some(known) => {
            let pod_level = pod.pod_level.as_ref().and_then(|it| it.requests.get(known));
            pod_level.or_else(|| peak(pod, |it| it.resources.requests.get(known)))
        }
        None => peak(pod, |container| {
            let mut others = container.other_resources.iter();
            Some(others.find(|it| it.name == resource)?.request)
        }),
    };
    match overhead(pod, resource) {
        Some(overhead) => Some(overhead.plus(total.unwrap_or_default())),
        None => total,
    }
}

/// `None` if nothing in the pod limits the resource.
pub fn limit(pod: &PodSpec, resource: &str) -> Option<Quantity> {
    let total = match Resource::named(resource) {
        Some(known) => {
            let pod_level = pod.pod_level.as_ref().and_then(|it| it.limits.get(known));
            pod_level.or_else(|| peak(pod, |it| it.resources.limits.get(known)))
        }
        None => peak(pod, |container| {
            let mut others = container.other_resources.iter();
            others.find(|it| it.name == resource)?.limit
        }),
    };
    Some(total?.plus(overhead(pod, resource).unwrap_or_default()))
}

/// Every resource of which the pod requests more than zero.
pub fn requests(pod: &PodSpec) -> ResourceList {
    let known = Resource::BOTH.map(|resource| Name::new_static(resource.as_str()));
    let others = pod.containers.iter().flat_map(|it| &it.other_resources);
    let of_overhead = pod.accounting.iter().flat_map(|it| it.overhead.keys());
    let names = (known.iter())
        .chain(others.map(|it| &it.name))
        .chain(of_overhead);
    names
        .filter_map(|name| Some((name.clone(), request(pod, name)?)))
        .filter(|(_, amount)| *amount > Quantity::ZERO)
        .collect()
}

fn overhead(pod: &PodSpec, resource: &str) -> Option<Quantity> {
    pod.accounting.as_ref()?.overhead.get(resource).copied()
}

/// The most that the containers need at any time. An init container runs beside the sidecars that
/// come before it.
fn peak(pod: &PodSpec, amount: impl Fn(&Container) -> Option<Quantity>) -> Option<Quantity> {
    let (mut apps, mut sidecars, mut while_starting) = (Quantity::ZERO, Quantity::ZERO, None);
    for container in &pod.containers {
        let Some(amount) = amount(container) else {
            continue;
        };
        let at_its_start = match container.role {
            Role::App => {
                apps = apps.plus(amount);
                Quantity::ZERO
            }
            Role::NativeSidecar => {
                sidecars = sidecars.plus(amount);
                sidecars
            }
            Role::Init => sidecars.plus(amount),
        };
        while_starting = while_starting.max(Some(at_its_start));
    }
    Some(while_starting?.max(apps.plus(sidecars)))
}
