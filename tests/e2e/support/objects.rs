//! Healthy objects, and short ways to change them.

use serde_json::{Value, json};

pub const IGNORE: &str = "hpa-guard.io/ignore";

pub fn full_requests() -> Value {
    json!({"requests": {"cpu": "100m", "memory": "64Mi"}})
}

/// One container, `app`, with full requests. It declares no `replicas`.
pub fn deployment(name: &str) -> Value {
    workload("Deployment", name)
}

/// Deployment `web` with no requests: the simplest object that is denied.
pub fn bare() -> Value {
    deployment("web").resources(json!({}))
}

pub fn statefulset(name: &str) -> Value {
    workload("StatefulSet", name).set("/spec/serviceName", name)
}

fn workload(kind: &str, name: &str) -> Value {
    let labels = json!({"app": name, "kind": kind});
    json!({
        "apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {"containers": [{"name": "app", "image": "app:1", "resources": full_requests()}]},
            },
        },
    })
}

/// From 1 to 5 replicas, following cpu utilization.
pub fn hpa(name: &str, target: &Value) -> Value {
    json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": name},
        "spec": {
            "scaleTargetRef": reference(target),
            "minReplicas": 1, "maxReplicas": 5, "metrics": [utilization("cpu")],
        },
    })
}

/// From 2 to 5, going up at once and never down, so the real controller leaves the count where a
/// test put it.
pub fn scaler(workload: &Value) -> Value {
    let up = json!({"policies": [{"type": "Pods", "value": 100, "periodSeconds": 1}]});
    let behavior = json!({"scaleUp": up, "scaleDown": {"selectPolicy": "Disabled"}});
    hpa("scaler", workload)
        .set("/spec/minReplicas", 2)
        .set("/spec/behavior", behavior)
}

pub fn with_replicas(workload: &Value, replicas: u64) -> Value {
    workload.set("/spec/replicas", replicas)
}

pub fn reference(object: &Value) -> Value {
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "name": object["metadata"]["name"]})
}

pub fn resource_metric(resource: &str, target: Value) -> Value {
    json!({"type": "Resource", "resource": {"name": resource, "target": target}})
}

pub fn utilization(resource: &str) -> Value {
    resource_metric(
        resource,
        json!({"type": "Utilization", "averageUtilization": 50}),
    )
}

pub fn container_utilization(container: &str, resource: &str) -> Value {
    let source = utilization(resource)["resource"]
        .take()
        .set("/container", container);
    json!({"type": "ContainerResource", "containerResource": source})
}

/// Says `AverageValue` and fills in `averageUtilization`.
pub fn mismatched_metric() -> Value {
    resource_metric(
        "memory",
        json!({"type": "AverageValue", "averageUtilization": 50}),
    )
}

pub fn service(name: &str, workload: &Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": name},
        "spec": {"selector": workload["spec"]["selector"]["matchLabels"], "ports": [{"port": 80}]},
    })
}

pub fn ingress(name: &str, service: &str) -> Value {
    let path = json!({"path": "/", "pathType": "Prefix", "backend": backend(service)});
    json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": name},
        "spec": {"rules": [{"host": "shop.example", "http": {"paths": [path]}}]},
    })
}

pub fn backend(service: &str) -> Value {
    json!({"service": {"name": service, "port": {"number": 80}}})
}

/// `limits` is the item for containers, without its `type`.
pub fn limit_range(limits: Value) -> Value {
    let limits = limits.set("/type", "Container");
    json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "defaults"}, "spec": {"limits": [limits]}})
}

pub fn quota(hard: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "compute"}, "spec": {"hard": hard}})
}

/// What the API server would send for the creation of `object`.
pub fn review(namespace: &str, object: &Value) -> Value {
    let (group, version) = object["apiVersion"]
        .as_str()
        .unwrap()
        .split_once('/')
        .unwrap();
    let kind = object["kind"].as_str().unwrap();
    json!({
        "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
        "request": {
            "uid": "7d1f0c52", "operation": "CREATE", "dryRun": true, "userInfo": {"username": "admin"},
            "kind": {"group": group, "version": version, "kind": kind},
            "resource": {"group": group, "version": version, "resource": format!("{}s", kind.to_lowercase())},
            "namespace": namespace, "name": object["metadata"]["name"],
            "object": object.set("/metadata/namespace", namespace), "oldObject": null,
        },
    })
}

/// Each method returns a changed copy.
pub trait Edit {
    /// Sets the field at a JSON pointer, making objects on the way. A last step of `-` appends to a
    /// list.
    fn set(&self, pointer: &str, value: impl Into<Value>) -> Value;

    fn annotation(&self, key: &str, value: &str) -> Value {
        self.set(&format!("/metadata/annotations/{}", escape(key)), value)
    }

    fn pod_annotation(&self, key: &str, value: &str) -> Value {
        self.set(
            &format!("/spec/template/metadata/annotations/{}", escape(key)),
            value,
        )
    }

    fn pod_label(&self, key: &str, value: &str) -> Value {
        self.set(
            &format!("/spec/template/metadata/labels/{}", escape(key)),
            value,
        )
    }

    /// Of the `app` container.
    fn resources(&self, resources: Value) -> Value {
        self.set("/spec/template/spec/containers/0/resources", resources)
    }

    fn image(&self, image: &str) -> Value {
        self.set("/spec/template/spec/containers/0/image", image)
    }

    fn container(&self, name: &str, resources: Value) -> Value {
        self.set(
            "/spec/template/spec/containers/-",
            json!({"name": name, "image": name, "resources": resources}),
        )
    }

    /// Adds a container, `logs`, with no requests: fine alone, and broken under an HPA.
    fn with_bare_container(&self) -> Value {
        self.container("logs", json!({}))
    }

    /// A paused Deployment gets no pods, so the guard has only the template to go by.
    fn without_pods(&self) -> Value {
        self.set("/spec/paused", true)
    }

    fn metrics(&self, metrics: impl IntoIterator<Item = Value>) -> Value {
        self.set("/spec/metrics", Value::from_iter(metrics))
    }

    /// The owner's kind must not be installed, or the garbage collector would miss the owner and
    /// delete the object.
    fn controlled_by(&self, api_version: &str, kind: &str, name: &str) -> Value {
        let owner = json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": true});
        self.set("/metadata/ownerReferences/-", owner)
    }
}

impl Edit for Value {
    fn set(&self, pointer: &str, value: impl Into<Value>) -> Value {
        let mut copy = self.clone();
        let field = pointer.split('/').skip(1).fold(&mut copy, |parent, step| {
            match (step, step.parse::<usize>()) {
                (_, Ok(index)) => &mut parent[index],
                ("-", _) => {
                    let mut list = parent.as_array().cloned().unwrap_or_default();
                    let end = list.len();
                    list.push(Value::Null);
                    *parent = list.into();
                    &mut parent[end]
                }
                _ => &mut parent[step.replace("~1", "/")],
            }
        });
        *field = value.into();
        copy
    }
}

fn escape(key: &str) -> String {
    key.replace('/', "~1")
}
