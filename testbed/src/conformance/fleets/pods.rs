//! The kubelet and metrics-server of the fleets. A pod becomes ready some seconds after the scheduler
//! has placed it, and the ready pods of a Deployment share its load.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use axum::extract::{Path, RawQuery, State};
use axum::routing::get;
use axum::{Json, Router};
use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use kube::runtime::watcher::Event;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use crate::Cluster;
use crate::standins::aggregated::aggregate;
use crate::standins::metrics_api::{API_VERSION, ROOT, discovery};
use crate::wait::Task;

/// A pod's label: how many seconds it takes to start.
pub const STARTUP: &str = "startup";

#[derive(Default)]
struct App {
    /// Whether each placed pod is ready.
    pods: BTreeMap<String, bool>,
    /// In millicores.
    load: u64,
    limit: Option<u64>,
}

/// By namespace, and then by the label `app`.
#[derive(Default)]
struct Apps(Mutex<HashMap<String, BTreeMap<String, App>>>);

pub struct Pods {
    apps: Arc<Apps>,
    _tasks: [Task; 2],
}

impl Pods {
    pub fn start(cluster: &Cluster) -> Result<Self> {
        let apps = Arc::<Apps>::default();
        let routes = Router::new()
            .route(ROOT, get(discovery))
            .route(&format!("{ROOT}/namespaces/{{namespace}}/pods"), get(usage))
            .with_state(apps.clone());
        let server = aggregate(cluster, "metrics-server", API_VERSION, routes)?;
        let kubelet = Task::spawn(watch(cluster.client(), apps.clone()));
        Ok(Self {
            apps,
            _tasks: [server, kubelet],
        })
    }

    pub fn set_load(&self, namespace: &str, app: &str, load: u64, limit: Option<u64>) {
        self.apps
            .with(namespace, app, |it| (it.load, it.limit) = (load, limit));
    }

    pub fn ready(&self, namespace: &str, app: &str) -> u64 {
        self.apps
            .with(namespace, app, |it| it.ready().count() as u64)
    }
}

impl App {
    fn ready(&self) -> impl Iterator<Item = &String> {
        self.pods
            .iter()
            .filter(|(_, is_ready)| **is_ready)
            .map(|(name, _)| name)
    }
}

impl Apps {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, BTreeMap<String, App>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(&self, namespace: &str, app: &str, work: impl FnOnce(&mut App) -> T) -> T {
        work(
            self.lock()
                .entry(namespace.into())
                .or_default()
                .entry(app.into())
                .or_default(),
        )
    }
}

async fn watch(client: Client, apps: Arc<Apps>) {
    let events = watcher(Api::<Pod>::all(client.clone()), watcher::Config::default());
    let mut events = events.default_backoff().boxed();
    while let Some(event) = events.next().await {
        let (pod, is_gone) = match event {
            Ok(Event::Apply(pod) | Event::InitApply(pod)) => (pod, false),
            Ok(Event::Delete(pod)) => (pod, true),
            _ => continue,
        };
        let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
        let is_placed = pod.spec.as_ref().is_some_and(|it| it.node_name.is_some());
        let is_ready = pod
            .status
            .as_ref()
            .is_some_and(|it| it.phase.as_deref() == Some("Running"));
        let app = pod.labels().get("app").cloned().unwrap_or_default();
        if is_gone || pod.metadata.deletion_timestamp.is_some() {
            apps.with(&namespace, &app, |it| it.pods.remove(&name));
        } else if is_placed
            && apps
                .with(&namespace, &app, |it| it.pods.insert(name, is_ready))
                .is_none()
        {
            tokio::spawn(start(client.clone(), pod));
        }
    }
}

/// An error means that the pod has gone or the cluster is stopping.
async fn start(client: Client, pod: Pod) {
    let seconds = pod.labels().get(STARTUP).and_then(|it| it.parse().ok());
    let startup = Duration::from_secs(seconds.unwrap_or(0));
    tokio::time::sleep(startup).await;
    let now = Timestamp::now();
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": now});
    let status =
        json!({"status": {"phase": "Running", "startTime": now - startup, "conditions": [ready]}});
    let pods = Api::<Pod>::namespaced(client, &pod.namespace().unwrap_or_default());
    let _ = pods
        .patch_status(
            &pod.name_any(),
            &PatchParams::default(),
            &Patch::Strategic(status),
        )
        .await;
}

async fn usage(
    State(apps): State<Arc<Apps>>,
    Path(namespace): Path<String>,
    RawQuery(query): RawQuery,
) -> Json<Value> {
    let query = query.unwrap_or_default();
    let wanted = query
        .split('&')
        .find_map(|it| it.strip_prefix("labelSelector=app%3D"));
    let (apps, mut items) = (apps.lock(), Vec::new());
    for (name, app) in apps.get(&namespace).into_iter().flatten() {
        if wanted.is_some_and(|it| it != name) {
            continue;
        }
        for pod in app.ready() {
            let cpu = (app.load / app.ready().count() as u64).min(app.limit.unwrap_or(u64::MAX));
            items.push(json!({
                "metadata": {"name": pod, "namespace": namespace, "labels": {"app": name}},
                "timestamp": Timestamp::now(), "window": "0s",
                "containers": [{"name": "app", "usage": {"cpu": format!("{cpu}m"), "memory": "24Mi"}}],
            }));
        }
    }
    Json(
        json!({"apiVersion": API_VERSION, "kind": "PodMetricsList", "metadata": {}, "items": items}),
    )
}
