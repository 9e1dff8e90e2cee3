//! How a ResourceQuota counts pods.

use super::{limit, request};
use crate::model::{Accounting, Name, PodSpec, Quantity, Quota, QuotaScope, Resource};

/// One entry of a quota that a pod counts against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    pub key: &'a Name,
    pub hard: Quantity,
    pub used: Quantity,
    /// Of one pod.
    pub cost: Quantity,
}

impl Entry<'_> {
    /// How many more pods it admits.
    pub fn room(&self) -> i32 {
        self.hard.minus(self.used).holds(self.cost)
    }

    /// The `hard` that would admit this many more pods.
    pub fn enough_for(&self, pods: i32) -> Quantity {
        self.used.plus(self.cost.times(pods))
    }
}

/// Empty if the quota's scopes leave the pod out.
pub fn entries<'a>(quota: &'a Quota, pod: &PodSpec) -> Vec<Entry<'a>> {
    let entries = quota.hard.iter().filter_map(|(key, hard)| {
        Some(Entry {
            key,
            hard: *hard,
            used: quota.used.get(key).copied().unwrap_or_default(),
            cost: cost(quota, key, pod).filter(|cost| *cost > Quantity::ZERO)?,
        })
    });
    entries.collect()
}

/// What a pod takes of the entry `key`.
pub fn cost(quota: &Quota, key: &str, pod: &PodSpec) -> Option<Quantity> {
    if !covers(quota, pod) {
        return None;
    }
    // An extended resource, such as a GPU, counts only under `requests.`.
    let is_native = |resource: &str| !resource.contains('/');
    match key.split_once('.') {
        _ if matches!(key, "pods" | "count/pods") => Some(Quantity::ONE),
        Some(("requests", resource)) => request(pod, resource),
        Some(("limits", resource)) if is_native(resource) => limit(pod, resource),
        None if is_native(key) => request(pod, key),
        _ => None,
    }
}

/// A quota on cpu or memory refuses a pod in which any container leaves that open. This gives the
/// container, and the field that it lacks.
pub fn unmet_demand<'a>(quota: &Quota, pod: &'a PodSpec) -> Option<(&'a Name, String)> {
    if pod.pod_level.is_some() || !covers(quota, pod) {
        return None;
    }
    quota.hard.keys().find_map(|key| {
        let (side, resource) = key.split_once('.').unwrap_or(("requests", key));
        let resource = Resource::named(resource)?;
        let lacking = pod.containers.iter().find(|container| match side {
            "limits" => container.resources.limits.get(resource).is_none(),
            _ => container.resources.requests.get(resource).is_none(),
        })?;
        Some((&lacking.name, format!("resources.{side}.{resource}")))
    })
}

/// Its limits on volume claims are not modelled.
pub fn limits_storage(quota: &Quota) -> bool {
    let mut keys = quota.hard.keys();
    keys.any(|key| key.ends_with("requests.storage") || key.ends_with("persistentvolumeclaims"))
}

fn covers(quota: &Quota, pod: &PodSpec) -> bool {
    quota.scopes.iter().all(|scope| is_in_scope(pod, scope))
}

fn is_in_scope(pod: &PodSpec, scope: &QuotaScope) -> bool {
    let plain = Accounting::default();
    let accounting = pod.accounting.as_deref().unwrap_or(&plain);
    let class = &accounting.priority_class;
    match (&*scope.scope_name, &*scope.operator) {
        ("Terminating", _) => accounting.has_deadline,
        ("NotTerminating", _) => !accounting.has_deadline,
        ("BestEffort", _) => is_best_effort(pod),
        ("NotBestEffort", _) => !is_best_effort(pod),
        ("PriorityClass", "In") => scope.values.contains(class),
        ("PriorityClass", "NotIn") => !scope.values.contains(class),
        ("PriorityClass", "Exists") => !class.is_empty(),
        ("PriorityClass", _) => class.is_empty(),
        ("CrossNamespacePodAffinity", _) => accounting.has_cross_namespace_affinity,
        // The other scopes are about volume claims.
        _ => false,
    }
}

fn is_best_effort(pod: &PodSpec) -> bool {
    let of_containers = pod.containers.iter().map(|container| &container.resources);
    let mut amounts = of_containers
        .chain(pod.pod_level.as_deref())
        .flat_map(|it| {
            [
                it.requests.cpu,
                it.requests.memory,
                it.limits.cpu,
                it.limits.memory,
            ]
        });
    amounts.all(|amount| amount.unwrap_or_default() == Quantity::ZERO)
}
