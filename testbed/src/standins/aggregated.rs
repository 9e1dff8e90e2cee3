//! What the stand-ins for aggregated APIs share.

use anyhow::{Context, Result};
use axum::Router;
use http::{Request, StatusCode};
use k8s_openapi::api::core::v1::Pod;
use kube::core::ObjectList;
use serde_json::json;

use crate::net::serve_https;
use crate::wait::Task;
use crate::{Cluster, Identity, wait_for};

/// Serves `routes` as an aggregated API, and returns once the API server passes requests on.
pub(crate) fn aggregate(
    cluster: &Cluster,
    service: &str,
    api_version: &str,
    routes: Router,
) -> Result<Task> {
    let (group, version) = api_version.split_once('/').context("an API has a group")?;
    let identity = Identity::new(&[&format!("{service}.kube-system.svc")])?;
    let (address, server) = serve_https(&identity, routes)?;

    let api = cluster.api();
    api.apply(&json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": service, "namespace": "kube-system"},
        "spec": {"type": "ExternalName", "externalName": "localhost"},
    }))
    .ok()?;
    api.apply(&json!({
        "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
        "metadata": {"name": format!("{version}.{group}")},
        "spec": {
            "group": group, "version": version, "groupPriorityMinimum": 100, "versionPriority": 100,
            "service": {"name": service, "namespace": "kube-system", "port": address.port()},
            "caBundle": identity.ca_bundle(),
        },
    }))
    .ok()?;
    wait_for(&format!("{group} to be Available"), || {
        Ok(api
            .get_path(&format!("/apis/{api_version}"))
            .success
            .then_some(()))
    })?;
    Ok(server)
}

/// Like metrics-server, it honours the selectors in a query and does not page.
pub(super) async fn selected_pods(
    client: &kube::Client,
    namespace: Option<&str>,
    query: Option<&str>,
) -> Result<ObjectList<Pod>, StatusCode> {
    let pairs = query.unwrap_or_default().split('&');
    let selectors =
        Vec::from_iter(pairs.filter(|pair| {
            pair.starts_with("labelSelector=") || pair.starts_with("fieldSelector=")
        }));
    let scope = namespace
        .map(|namespace| format!("/namespaces/{namespace}"))
        .unwrap_or_default();
    let request =
        Request::get(format!("/api/v1{scope}/pods?{}", selectors.join("&"))).body(Vec::new());
    let request = request.map_err(|_| StatusCode::BAD_REQUEST)?;
    client
        .request(request)
        .await
        .map_err(|_| StatusCode::BAD_GATEWAY)
}
