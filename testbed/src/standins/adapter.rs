//! What an adapter such as prometheus-adapter serves: custom and external metrics, all made up.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use axum::extract::{Path, RawQuery, State};
use axum::routing::get;
use axum::{Json, Router};
use http::StatusCode;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::aggregated::{aggregate, selected_pods};
use super::is_running;
use crate::Cluster;
use crate::wait::Task;

const CUSTOM: &str = "custom.metrics.k8s.io/v1beta2";
const EXTERNAL: &str = "external.metrics.k8s.io/v1beta1";

type Answer = Result<Json<Value>, (StatusCode, Json<Value>)>;

struct Shared {
    client: kube::Client,
    /// By namespace.
    values: Mutex<HashMap<String, String>>,
    /// The name of the only external metric, by namespace.
    only_external: Mutex<HashMap<String, String>>,
}

pub struct Adapter {
    shared: Arc<Shared>,
    _servers: [Task; 2],
}

impl Adapter {
    /// The custom metrics that it has. It serves an external metric of any name.
    pub const LISTED: [&str; 3] = [
        "pods/http_requests",
        "services/queue_length",
        "namespaces/open_jobs",
    ];

    pub fn start(cluster: &Cluster) -> Result<Self> {
        let shared = Arc::new(Shared {
            client: cluster.client(),
            values: Mutex::default(),
            only_external: Mutex::default(),
        });
        let in_namespace = |api| format!("/apis/{api}/namespaces/{{namespace}}");
        let routes = Router::new()
            .route(
                &format!("/apis/{CUSTOM}"),
                get(async || discovery(CUSTOM, &Self::LISTED)),
            )
            .route(
                &format!("/apis/{EXTERNAL}"),
                get(async || discovery(EXTERNAL, &["externalmetrics"])),
            )
            .route(&(in_namespace(CUSTOM) + "/{*rest}"), get(custom))
            .route(&(in_namespace(EXTERNAL) + "/{metric}"), get(external))
            .with_state(shared.clone());
        Ok(Self {
            _servers: [
                aggregate(cluster, "custom-metrics", CUSTOM, routes.clone())?,
                aggregate(cluster, "external-metrics", EXTERNAL, routes)?,
            ],
            shared,
        })
    }

    /// Sets every metric of a namespace, as a quantity.
    pub fn set_value(&self, namespace: &str, value: &str) {
        let mut values = self
            .shared
            .values
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        values.insert(namespace.into(), value.into());
    }

    /// Leaves a namespace one external metric, spelt just so.
    pub fn serve_only_external(&self, namespace: &str, metric: &str) {
        let names = self.shared.only_external.lock();
        let mut names = names.unwrap_or_else(PoisonError::into_inner);
        names.insert(namespace.into(), metric.into());
    }
}

impl Shared {
    fn value(&self, namespace: &str) -> String {
        let values = self.values.lock().unwrap_or_else(PoisonError::into_inner);
        values
            .get(namespace)
            .map_or("1m", String::as_str)
            .to_owned()
    }
}

fn discovery(api_version: &str, names: &[&str]) -> Json<Value> {
    let resource = |name| json!({"name": name, "singularName": "", "kind": "MetricValueList", "namespaced": true, "verbs": ["get"]});
    let resources = Value::from_iter(names.iter().map(resource));
    Json(
        json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api_version, "resources": resources}),
    )
}

fn failure(code: StatusCode, message: &str) -> (StatusCode, Json<Value>) {
    let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code.as_u16(), "message": message});
    (code, Json(status))
}

async fn custom(
    State(shared): State<Arc<Shared>>,
    Path((namespace, rest)): Path<(String, String)>,
    RawQuery(query): RawQuery,
) -> Answer {
    let (resource, name, metric) = match Vec::from_iter(rest.split('/'))[..] {
        ["metrics", metric] => ("namespaces", &*namespace, metric),
        [resource, name, metric] => (resource, name, metric),
        _ => return Err(failure(StatusCode::NOT_FOUND, "no such path")),
    };
    if !Adapter::LISTED.contains(&&*format!("{resource}/{metric}")) {
        let message = format!("the server could not find the metric {metric} for {resource}");
        return Err(failure(StatusCode::NOT_FOUND, &message));
    }
    let mut names = vec![name.to_owned()];
    if name == "*" {
        let pods = selected_pods(&shared.client, Some(&namespace), query.as_deref()).await;
        let pods = pods.map_err(|code| failure(code, "cannot list pods"))?;
        names = pods
            .iter()
            .filter(|pod| is_running(pod))
            .map(Pod::name_any)
            .collect();
    }
    let items = names.iter().map(|name| {
        json!({
            "describedObject": {"namespace": namespace, "name": name}, "metric": {"name": metric},
            "timestamp": jiff::Timestamp::now(), "value": shared.value(&namespace),
        })
    });
    Ok(Json(
        json!({"apiVersion": CUSTOM, "kind": "MetricValueList", "metadata": {}, "items": Value::from_iter(items)}),
    ))
}

async fn external(
    State(shared): State<Arc<Shared>>,
    Path((namespace, metric)): Path<(String, String)>,
) -> Answer {
    let names = shared.only_external.lock();
    let names = names.unwrap_or_else(PoisonError::into_inner);
    if names.get(&namespace).is_some_and(|only| *only != metric) {
        let message = format!("the server could not find the metric {metric}");
        return Err(failure(StatusCode::NOT_FOUND, &message));
    }
    let item = json!({"metricName": metric, "metricLabels": {}, "timestamp": jiff::Timestamp::now(), "value": shared.value(&namespace)});
    Ok(Json(
        json!({"apiVersion": EXTERNAL, "kind": "ExternalMetricValueList", "metadata": {}, "items": [item]}),
    ))
}
