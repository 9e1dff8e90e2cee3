//! Healthy applications of a realistic size, and a cluster full of them.

use crate::{Api, Cluster, Crd, Outcome, block_on};
use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

pub const ENFORCE: &[(&str, &str)] = &[("hpa-guard.io/mode", "enforce")];
/// The size of every namespace but the large one.
pub const SMALL: usize = 20;

pub fn name(index: usize) -> String {
    format!("app-{index:04}")
}

fn selector(name: &str) -> Value {
    json!({"app.kubernetes.io/name": name, "app.kubernetes.io/instance": "shop"})
}

fn metadata(name: &str) -> Value {
    let labels = json!({
        "app.kubernetes.io/name": name, "app.kubernetes.io/instance": "shop", "app.kubernetes.io/component": "backend",
    });
    json!({"name": name, "labels": labels})
}

/// As `kubectl apply` leaves it. With its managed fields, an update of it makes a review of about
/// 10 KB.
pub fn deployment(name: &str) -> Value {
    let probe = json!({"httpGet": {"path": "/healthz", "port": "http"}});
    let container = json!({
        "name": "app",
        "image": "example.com/shop/app:1.0.0",
        "ports": [{"name": "http", "containerPort": 8080}],
        "env": [{"name": "LOG_LEVEL", "value": "info"}, {"name": "DATABASE_HOST", "value": "db.shop.svc"}],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
        "readinessProbe": probe,
        "livenessProbe": probe,
    });
    let sidecar = json!({"name": "logs", "image": "example.com/shop/logs:2.1", "resources": {"requests": {"cpu": "10m"}}});
    let template = json!({"metadata": {"labels": metadata(name)["labels"]}, "spec": {"containers": [container, sidecar]}});
    let mut deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata(name),
        "spec": {"selector": {"matchLabels": selector(name)}, "template": template},
    });
    deployment["metadata"]["annotations"] =
        json!({"kubectl.kubernetes.io/last-applied-configuration": deployment.to_string()});
    deployment
}

pub fn hpa(name: &str, target: &str) -> Value {
    let cpu = json!({"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 70}});
    json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": metadata(name),
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": target},
            "minReplicas": 1, "maxReplicas": 10, "metrics": [{"type": "Resource", "resource": cpu}],
        },
    })
}

/// It follows cpu and a queue, and has the HPA of its own name.
pub fn scaled_object(name: &str) -> Value {
    let queue = json!({
        "type": "rabbitmq", "authenticationRef": {"name": "broker"},
        "metadata": {"queueName": name, "mode": "QueueLength", "value": "20"},
    });
    let cpu = json!({"type": "cpu", "metricType": "Utilization", "metadata": {"value": "70"}});
    let mut scaled_object = Crd::SCALED_OBJECT.object(name, json!({
        "scaleTargetRef": {"name": name}, "minReplicaCount": 1, "maxReplicaCount": 10, "triggers": [queue, cpu],
        "advanced": {"horizontalPodAutoscalerConfig": {"name": name}},
    }));
    scaled_object["metadata"]["annotations"] =
        json!({"scaledobject.keda.sh/transfer-hpa-ownership": "true"});
    let condition = |r#type, reason| json!({"type": r#type, "status": "True", "reason": reason});
    scaled_object["status"] = json!({"conditions": [condition("Ready", "ScaledObjectReady"), condition("Active", "ScalerActive")]});
    scaled_object
}

/// A Deployment with its HPA, Service and Ingress.
pub fn application(name: &str) -> [Value; 4] {
    // Headless, since allocating addresses would make filling the cluster slow.
    let service = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": metadata(name),
        "spec": {"clusterIP": "None", "selector": selector(name), "ports": [{"port": 80, "targetPort": "http"}]},
    });
    let path = json!({"path": "/", "pathType": "Prefix", "backend": {"service": {"name": name, "port": {"number": 80}}}});
    let ingress = json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": metadata(name),
        "spec": {"rules": [{"host": format!("{name}.example.com"), "http": {"paths": [path]}}]},
    });
    [deployment(name), hpa(name, name), service, ingress]
}

/// Applies one operation of a JSON patch to a Deployment. `options` is the rest of the query.
pub fn patch_container(
    api: &Api,
    namespace: &str,
    name: &str,
    operation: Value,
    options: &str,
) -> Outcome {
    let path = format!(
        "/apis/apps/v1/namespaces/{namespace}/deployments/{name}?fieldManager=testbed{options}"
    );
    let body = json!([operation]).to_string().into_bytes();
    block_on(api.send(
        http::Method::PATCH,
        &path,
        "application/json-patch+json",
        body,
    ))
}

pub fn new_image(version: usize) -> Value {
    let image = format!("example.com/shop/app:2.0.{version}");
    json!({"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image})
}

pub fn drop_requests() -> Value {
    json!({"op": "remove", "path": "/spec/template/spec/containers/0/resources"})
}

pub fn fill(
    cluster: &Cluster,
    namespace: &str,
    labels: &[(&str, &str)],
    applications: usize,
) -> Result<()> {
    fill_in(&cluster.create_namespace(namespace, labels)?, applications)
}

pub fn fill_in(api: &Api, applications: usize) -> Result<()> {
    create_all(
        api,
        (0..applications).flat_map(|index| application(&name(index))),
    )
}

pub fn create_all(api: &Api, objects: impl Iterator<Item = Value>) -> Result<()> {
    let creates = stream::iter(objects).map(async |object| api.create_async(&object).await.ok());
    block_on(creates.buffer_unordered(16).try_collect())
}
