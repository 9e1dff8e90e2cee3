//! The workloads of the runs: an aggregated API that serves nothing but `/scale`.
//!
//! The controller begins each sync by reading the scale, and ends it by writing the new count. So
//! this API sees every sync with its time and its counts, and no pod has to exist.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use anyhow::Result;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::routing::get;
use axum::{Json, Router};
use http::StatusCode;
use k8s_openapi::api::autoscaling::v1::Scale;
use serde_json::{Value, json};

use super::generate::Run;
use crate::standins::aggregated::aggregate;
use crate::wait::Task;
use crate::{Adapter, Cluster};

pub const API_VERSION: &str = "steps.testbed.example/v1";
pub const KIND: &str = "Worker";
pub const NAME: &str = "web";

/// What the controller read and wrote in one sync.
#[derive(Clone)]
pub struct HpaSync {
    pub start: Instant,
    pub last_request: Instant,
    pub spec_replicas: u32,
    pub status_replicas: u32,
    /// The value of the External metric.
    pub metric: u32,
    pub new_replicas: u32,
}

struct Target {
    run: Run,
    syncs: Vec<HpaSync>,
}

struct Shared {
    adapter: Adapter,
    /// By namespace.
    targets: Mutex<HashMap<String, Target>>,
}

pub struct Targets {
    shared: Arc<Shared>,
    _server: Task,
}

impl Targets {
    pub fn start(cluster: &Cluster) -> Result<Self> {
        let shared = Arc::new(Shared {
            adapter: Adapter::start(cluster)?,
            targets: Mutex::default(),
        });
        let routes = Router::new()
            .route(&format!("/apis/{API_VERSION}"), get(discovery))
            .route(
                &format!("/apis/{API_VERSION}/namespaces/{{namespace}}/workers/{NAME}/scale"),
                get(read_scale).put(write_scale),
            )
            .with_state(shared.clone());
        Ok(Self {
            _server: aggregate(cluster, "workers", API_VERSION, routes)?,
            shared,
        })
    }

    pub fn add(&self, run: &Run) {
        let target = Target {
            run: run.clone(),
            syncs: Vec::new(),
        };
        self.shared.targets().insert(run.namespace.clone(), target);
    }

    /// The syncs of a run so far. The last may still be under way.
    pub fn syncs(&self, namespace: &str) -> Vec<HpaSync> {
        self.shared.targets()[namespace].syncs.clone()
    }
}

impl Shared {
    fn targets(&self) -> MutexGuard<'_, HashMap<String, Target>> {
        self.targets.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Target {
    fn next_sync(&self) -> HpaSync {
        let status_replicas = self.replicas_before(self.run.status_lag);
        let spec_replicas = self.replicas_before(0);
        let now = Instant::now();
        HpaSync {
            start: now,
            last_request: now,
            spec_replicas,
            status_replicas,
            metric: self.run.metric(self.syncs.len(), status_replicas),
            new_replicas: spec_replicas,
        }
    }

    /// `spec.replicas` as it was this many syncs ago.
    fn replicas_before(&self, syncs_ago: usize) -> u32 {
        match self.syncs.iter().rev().nth(syncs_ago) {
            Some(sync) => sync.new_replicas,
            None => self.run.start_replicas,
        }
    }
}

async fn discovery() -> Json<Value> {
    let resources = json!([
        {"name": "workers", "singularName": "worker", "kind": KIND, "namespaced": true, "verbs": ["get"]},
        {
            "name": "workers/scale", "singularName": "", "namespaced": true, "verbs": ["get", "update"],
            "group": "autoscaling", "version": "v1", "kind": "Scale",
        },
    ]);
    Json(
        json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": API_VERSION, "resources": resources}),
    )
}

async fn read_scale(
    State(shared): State<Arc<Shared>>,
    Path(namespace): Path<String>,
) -> Result<Json<Value>, StatusCode> {
    let mut targets = shared.targets();
    let target = targets.get_mut(&namespace).ok_or(StatusCode::NOT_FOUND)?;
    let sync = target.next_sync();
    // The controller asks for the metric next, so the load never changes in the middle of a sync.
    shared
        .adapter
        .set_value(&namespace, &sync.metric.to_string());
    let answer = scale(&namespace, &sync);
    target.syncs.push(sync);
    Ok(answer)
}

async fn write_scale(
    State(shared): State<Arc<Shared>>,
    Path(namespace): Path<String>,
    body: Bytes,
) -> Result<Json<Value>, StatusCode> {
    let written: Scale = serde_json::from_slice(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
    let replicas = written.spec.and_then(|spec| spec.replicas).unwrap_or(0);
    let mut targets = shared.targets();
    let target = targets.get_mut(&namespace).ok_or(StatusCode::NOT_FOUND)?;
    let sync = target.syncs.last_mut().ok_or(StatusCode::CONFLICT)?;
    sync.new_replicas = u32::try_from(replicas).map_err(|_| StatusCode::BAD_REQUEST)?;
    sync.last_request = Instant::now();
    Ok(scale(&namespace, sync))
}

fn scale(namespace: &str, sync: &HpaSync) -> Json<Value> {
    Json(json!({
        "apiVersion": "autoscaling/v1", "kind": "Scale",
        "metadata": {"name": NAME, "namespace": namespace},
        "spec": {"replicas": sync.new_replicas},
        "status": {"replicas": sync.status_replicas, "selector": format!("app={NAME}")},
    }))
}
