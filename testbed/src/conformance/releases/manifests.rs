//! Renders a release to the objects that Helm or kubectl sends.

use serde_json::{Value, json};

use super::history::{Extra, Metrics, Release, Requests};
use crate::REPLICA_LABEL;

pub(super) const MAX_REPLICAS: u32 = 3;
/// The replicas of the guard that workloads and HPAs go to, where there are two.
pub(super) const WORKLOAD_REPLICA: &str = "a";
pub(super) const HPA_REPLICA: &str = "b";

impl Release {
    /// Workloads first, which is the order that kubectl writes them in.
    pub fn objects(&self) -> Vec<Value> {
        let mut objects = vec![self.workload(&self.name, &json!({"app": self.name}))];
        if !self.autoscaling {
            return objects;
        }
        let mut own = self.autoscaler(&self.hpa, &self.name);
        if let Some(old) = &self.replaces {
            own["metadata"]["annotations"] = json!({"hpa-guard.io/replaces": old});
        }
        match self.extra {
            None => objects.push(own),
            Some(Extra::SecondHpa) => objects.extend([own, self.autoscaler("second", &self.name)]),
            Some(Extra::Canary) => {
                let name = format!("{}-canary", self.name);
                let canary = self.workload(&name, &json!({"app": self.name, "track": "canary"}));
                objects.extend([canary, own, self.autoscaler(&name, &name)]);
            }
        }
        objects
    }

    /// The objects of this release that `next` no longer has.
    pub fn dropped_by(&self, next: &Self) -> Vec<Value> {
        let kept = next.objects();
        let mut objects = self.objects();
        objects.retain(|old| {
            !kept.iter().any(|new| {
                new["kind"] == old["kind"] && new["metadata"]["name"] == old["metadata"]["name"]
            })
        });
        objects
    }

    fn workload(&self, name: &str, labels: &Value) -> Value {
        let mut app = container("app", self.tag, self.requests);
        if self.has_probe {
            app["livenessProbe"] = json!({"tcpSocket": {"port": 8080}});
        }
        if let Some(value) = self.env {
            app["env"] = json!([{"name": "VERSION", "value": value}]);
        }
        let mut containers = vec![app];
        if let Some(requests) = self.sidecar {
            containers.push(container("sidecar", 1, requests));
        }
        let mut spec = json!({
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": containers}},
        });
        if self.has_pod_annotation {
            spec["template"]["metadata"]["annotations"] = json!({"prometheus.io/scrape": "true"});
        }
        if self.pinned || !self.autoscaling {
            spec["replicas"] = self.replicas.into();
        }
        // Parallel pods and a full surge shorten a rollout.
        if self.kind == "StatefulSet" {
            spec["podManagementPolicy"] = "Parallel".into();
            spec["serviceName"] = name.into();
        } else if self.kind == "Rollout" {
            spec["strategy"] = json!({"canary": {}});
        } else {
            spec["strategy"] =
                json!({"rollingUpdate": {"maxSurge": "100%", "maxUnavailable": "50%"}});
        }
        json!({
            "apiVersion": self.api_version(), "kind": self.kind, "spec": spec,
            "metadata": {"name": name, "labels": {REPLICA_LABEL: WORKLOAD_REPLICA}},
        })
    }

    fn api_version(&self) -> &'static str {
        match self.kind {
            "Rollout" => "argoproj.io/v1alpha1",
            _ => "apps/v1",
        }
    }

    fn autoscaler(&self, name: &str, target: &str) -> Value {
        hpa(
            name,
            &json!({
                "scaleTargetRef": {"apiVersion": self.api_version(), "kind": self.kind, "name": target},
                "minReplicas": self.min_replicas,
                "maxReplicas": MAX_REPLICAS,
                "metrics": metrics(self.metrics),
            }),
        )
    }
}

pub(super) fn hpa(name: &str, spec: &Value) -> Value {
    json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "spec": spec,
        "metadata": {"name": name, "labels": {REPLICA_LABEL: HPA_REPLICA}},
    })
}

/// A post-upgrade hook that the API server refuses, for its key.
pub(super) fn failing_hook() -> Value {
    json!({
        "apiVersion": "v1", "kind": "ConfigMap", "data": {"not a key": ""},
        "metadata": {"name": "hook", "annotations": {"helm.sh/hook": "post-upgrade"}},
    })
}

fn container(name: &str, tag: usize, requests: Requests) -> Value {
    let mut container = json!({"name": name, "image": format!("{name}:{tag}")});
    for &resource in requests {
        let quantity = if resource == "cpu" { "100m" } else { "64Mi" };
        container["resources"]["requests"][resource] = quantity.into();
    }
    container
}

fn metrics(metrics: Metrics) -> Vec<Value> {
    let utilization = json!({"type": "Utilization", "averageUtilization": 70});
    match metrics {
        Metrics::Cpu => vec![resource("cpu", &utilization)],
        Metrics::Memory => vec![resource("memory", &utilization)],
        Metrics::CpuAndMemory => vec![
            resource("cpu", &utilization),
            resource("memory", &utilization),
        ],
        Metrics::CpuValue => {
            let target = json!({"type": "AverageValue", "averageValue": "100m"});
            vec![resource("cpu", &target)]
        }
        Metrics::MismatchedCpu => {
            let target = json!({"type": "AverageValue", "averageUtilization": 70});
            vec![resource("cpu", &target)]
        }
        Metrics::ContainerCpu(container) => vec![json!({
            "type": "ContainerResource",
            "containerResource": {"name": "cpu", "container": container, "target": utilization},
        })],
    }
}

fn resource(name: &str, target: &Value) -> Value {
    json!({"type": "Resource", "resource": {"name": name, "target": target}})
}
