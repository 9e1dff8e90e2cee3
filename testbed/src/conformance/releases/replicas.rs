//! Whether a step really overwrote a replica count, told from the unguarded namespace's writes.
//!
//! The HPA controller puts a count back within seconds, so the state after a step does not show it.

use anyhow::Result;
use serde_json::Value;

use super::site::{HPAS, Site};
use crate::conformance::setup::name;

/// A namespace's workloads and HPAs just before a step.
pub(super) struct Checkpoint {
    resource_version: String,
    workloads: Vec<Value>,
    hpas: Vec<Value>,
}

impl Checkpoint {
    pub fn take(site: &Site) -> Result<Self> {
        let (workloads, resource_version) = site.list_with_version(site.workloads)?;
        Ok(Self {
            resource_version,
            workloads,
            hpas: site.list(HPAS)?,
        })
    }

    pub fn counts(&self) -> Vec<u64> {
        self.workloads.iter().map(replicas).collect()
    }

    /// Whether a write since then lowered the count of a workload that had an HPA and still has
    /// one, in a way that `replicas-overwrite` denies.
    pub fn was_overwritten(&self, site: &Site) -> Result<bool> {
        let writes = site.workloads_written_since(&self.resource_version)?;
        let hpas = site.list(HPAS)?;
        for workload in &self.workloads {
            let (Some(before), Some(after)) = (
                min_replicas(&self.hpas, workload),
                min_replicas(&hpas, workload),
            ) else {
                continue;
            };
            let mut old = workload;
            for new in writes.iter().filter(|new| name(new) == name(workload)) {
                if is_overwrite(old, new, before.max(after)) {
                    return Ok(true);
                }
                old = new;
            }
        }
        Ok(false)
    }
}

fn is_overwrite(old: &Value, new: &Value, min_replicas: u64) -> bool {
    let keeps_template = old["spec"]["template"] == new["spec"]["template"];
    replicas(new) < replicas(old) && (keeps_template || replicas(new) < min_replicas)
}

/// A Rollout has no count until its controller fills in 1.
fn replicas(workload: &Value) -> u64 {
    workload["spec"]["replicas"].as_u64().unwrap_or(1)
}

/// `None` if no HPA targets the workload.
fn min_replicas(hpas: &[Value], workload: &Value) -> Option<u64> {
    hpas.iter()
        .filter(|hpa| hpa["spec"]["scaleTargetRef"]["name"] == name(workload))
        .filter_map(|hpa| hpa["spec"]["minReplicas"].as_u64())
        .max()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_lower_count_with_a_new_template_is_an_overwrite_only_below_the_minimum() {
        let workload =
            |count: u64, env: &str| json!({"spec": {"replicas": count, "template": env}});
        let old = workload(3, "1.1");
        assert!(is_overwrite(&old, &workload(2, "1.1"), 2));
        assert!(is_overwrite(&old, &workload(1, "1.10"), 2));
        assert!(!is_overwrite(&old, &workload(2, "1.10"), 2));
        assert!(!is_overwrite(&old, &workload(3, "1.1"), 2));
    }
}
