//! What metrics-server serves, with made-up usage.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use axum::extract::{Path, RawQuery, State};
use axum::routing::get;
use axum::{Json, Router};
use http::StatusCode;
use kube::ResourceExt;

use serde::Serialize;
use serde_json::{Value, json};

use super::aggregated::{aggregate, selected_pods};
use super::{is_running, running_containers};
use crate::Cluster;
use crate::wait::Task;

pub(crate) const API_VERSION: &str = "metrics.k8s.io/v1beta1";
pub(crate) const ROOT: &str = "/apis/metrics.k8s.io/v1beta1";

/// What one container uses, as quantities.
#[derive(Clone, Debug, Serialize)]
pub struct Usage {
    pub cpu: String,
    pub memory: String,
}

impl Usage {
    /// On a pod, its own usage as `100m 64Mi`. With any other value it has no sample.
    pub const ANNOTATION: &str = "testbed/usage";

    pub fn new(cpu: &str, memory: &str) -> Self {
        Self {
            cpu: cpu.into(),
            memory: memory.into(),
        }
    }
}

impl Default for Usage {
    /// Nearly idle.
    fn default() -> Self {
        Self::new("1m", "1Mi")
    }
}

#[derive(Default)]
struct Settings {
    usage: HashMap<String, Usage>,
    /// Millicores, by namespace.
    loads: HashMap<String, usize>,
    silent: bool,
}

struct Shared {
    client: kube::Client,
    settings: Mutex<Settings>,
}

impl Shared {
    fn settings(&self) -> MutexGuard<'_, Settings> {
        self.settings.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The resource metrics API. Dropping it leaves the APIService registered, and soon not Available.
pub struct MetricsApi {
    shared: Arc<Shared>,
    _server: Task,
}

impl MetricsApi {
    /// Returns once the API server passes requests on to it.
    pub fn start(cluster: &Cluster) -> Result<Self> {
        let shared = Arc::new(Shared {
            client: cluster.client(),
            settings: Mutex::default(),
        });
        let routes = Router::new()
            .route(ROOT, get(discovery))
            .route(&format!("{ROOT}/pods"), get(pods))
            .route(&format!("{ROOT}/namespaces/{{namespace}}/pods"), get(pods))
            .with_state(shared.clone());
        let server = aggregate(cluster, "metrics-server", API_VERSION, routes)?;
        Ok(Self {
            shared,
            _server: server,
        })
    }

    /// Sets what each container of each running pod in a namespace uses.
    pub fn set_usage(&self, namespace: &str, usage: Usage) {
        self.shared.settings().usage.insert(namespace.into(), usage);
    }

    /// Has the running pods of a namespace's one workload share this much cpu, so that each uses
    /// less as more come. It overrides the cpu of [`Self::set_usage`].
    pub fn set_load(&self, namespace: &str, millicores: usize) {
        let mut settings = self.shared.settings();
        settings.loads.insert(namespace.into(), millicores);
    }

    /// While silent it stays Available and returns no metrics, like a metrics-server that cannot
    /// reach the kubelets.
    pub fn set_silent(&self, silent: bool) {
        self.shared.settings().silent = silent;
    }
}

pub(crate) async fn discovery() -> Json<Value> {
    let pods = json!({"name": "pods", "singularName": "", "kind": "PodMetrics", "namespaced": true, "verbs": ["list"]});
    Json(
        json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": API_VERSION, "resources": [pods]}),
    )
}

async fn pods(
    State(shared): State<Arc<Shared>>,
    namespace: Option<Path<String>>,
    RawQuery(query): RawQuery,
) -> Result<Json<Value>, StatusCode> {
    let namespace = namespace.map(|Path(namespace)| namespace);
    let pods = selected_pods(&shared.client, namespace.as_deref(), query.as_deref()).await?;

    let settings = shared.settings();
    let items = pods.iter().filter(|pod| !settings.silent && is_running(pod)).filter_map(|pod| {
        let namespace = pod.namespace().unwrap_or_default();
        let mut usage = match pod.annotations().get(Usage::ANNOTATION) {
            Some(own) => own.split_once(' ').map(|(cpu, memory)| Usage::new(cpu, memory))?,
            None => settings.usage.get(&namespace).cloned().unwrap_or_default(),
        };
        if let Some(load) = settings.loads.get(&namespace) {
            let sharing = pods.iter().filter(|it| is_running(it) && it.namespace() == pod.namespace());
            usage.cpu = format!("{}m", load / sharing.count());
        }
        Some(json!({
            "metadata": {"name": pod.name_any(), "namespace": namespace, "labels": pod.labels()},
            "timestamp": jiff::Timestamp::now(),
            "window": "15s",
            "containers": running_containers(pod).map(|c| json!({"name": c.name, "usage": usage})).collect::<Value>(),
        }))
    });
    let items = Value::from_iter(items);
    Ok(Json(
        json!({"apiVersion": API_VERSION, "kind": "PodMetricsList", "metadata": {}, "items": items}),
    ))
}
