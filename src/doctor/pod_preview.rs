//! What mutates pods, and whether the right to preview them is confined to dry runs.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::core::v1::PodSpec;
use kube::api::PostParams;
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{Install, Line, cannot, namespaces::some_of};
use crate::cluster;
use crate::metrics::{Metrics, Purpose};
use crate::model::{MutatingWebhooks, Name};
use crate::snapshot::{Environment, is_known_mutator};

/// The message of the chart's policy.
const CONFINED: &str = "hpa-guard may create pods only as a dry run";

/// `guard` is the spec of the guard's own pods.
pub async fn check(
    client: &Client,
    install: &Install,
    guard: &PodSpec,
    read_only: bool,
) -> Result<Vec<Line>> {
    if !is_on(guard) {
        return Ok(Vec::from_iter(unknown_mutators(client).await));
    }
    if read_only {
        return Ok(vec![Line::skipped(
            "--read-only leaves out the test of the preview's policy",
        )]);
    }
    let account = guard.service_account_name.as_deref().unwrap_or("default");
    let user = format!(
        "system:serviceaccount:{}:{account}",
        install.service.namespace
    );
    Ok(vec![
        try_to_store_a_pod(client, &install.service.namespace, &user).await?,
    ])
}

fn is_on(guard: &PodSpec) -> bool {
    let mut args = guard
        .containers
        .iter()
        .flat_map(|it| it.args.iter().flatten());
    let mut variables = guard
        .containers
        .iter()
        .flat_map(|it| it.env.iter().flatten());
    args.any(|arg| arg == "--pod-preview")
        || variables
            .any(|it| it.name == "HPA_GUARD_POD_PREVIEW" && it.value.as_deref() == Some("true"))
}

/// It is only advice, so what cannot be read is passed over.
async fn unknown_mutators(client: &Client) -> Option<Line> {
    let api = cluster::Api::new(
        client.clone(),
        Arc::new(Metrics::new().ok()?),
        Purpose::Audit,
    );
    let mut environment = Environment::new(Name::default(), Name::default());
    for kind in MutatingWebhooks::KINDS {
        environment.replace(kind, api.list(kind, None).await.unwrap_or_default());
    }
    let unknown = environment
        .pod_mutators()
        .filter(|(_, it)| !is_known_mutator(it));
    let names = Vec::from_iter(BTreeSet::from_iter(unknown.map(|(it, _)| &it.meta.id.name)));
    (!names.is_empty()).then(|| {
        Line::warning(
            format!(
                "these may change pods in ways that hpa-guard cannot predict: {}",
                some_of(&names)
            ),
            "If one adds containers or requests, set the chart's podPreview.enabled=true.",
        )
    })
}

/// The pod has a `resourceVersion`, which passes admission and which storage then refuses. So
/// nothing is stored, even where the policy is missing.
async fn try_to_store_a_pod(client: &Client, namespace: &str, user: &str) -> Result<Line> {
    let restricted = json!({
        "runAsNonRoot": true, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    });
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"generateName": "hpa-guard-probe-", "resourceVersion": "1"},
        "spec": {"containers": [{"name": "probe", "image": "none", "securityContext": restricted}]},
    });
    let mut request = post(&format!("/api/v1/namespaces/{namespace}/pods"));
    if own_name(client).await? != user {
        request = request.header("Impersonate-User", user);
    }
    let refusal = match client
        .request_text(request.body(pod.to_string().into_bytes())?)
        .await
    {
        Err(kube::Error::Api(status)) => status.message,
        Err(error) => return Err(cannot("test the preview's policy")(error)),
        Ok(_) => {
            bail!("the API server stored the probe: delete pod hpa-guard-probe-* in {namespace}")
        }
    };
    // The API server gives these refusals no code of their own.
    Ok(if refusal.contains(CONFINED) {
        Line::passed("the guard previews pods, and the API server refuses it a real one")
    } else if refusal.contains("resourceVersion should not be set") {
        Line::failed(
            "the guard's account can store pods",
            "its ValidatingAdmissionPolicy or that policy's binding is gone. `helm upgrade` puts them back.",
        )
    } else if refusal.contains("cannot create resource \"pods\"") {
        Line::failed(
            "the pod preview is on, but the guard may not create pods",
            "the chart's hooks have not run. `helm upgrade` runs them.",
        )
    } else {
        bail!("cannot test the preview's policy: {refusal}")
    })
}

async fn own_name(client: &Client) -> Result<String> {
    let reviews = Api::<SelfSubjectReview>::all(client.clone());
    let review = reviews
        .create(&PostParams::default(), &SelfSubjectReview::default())
        .await;
    let status = review.map_err(cannot("ask who this user is"))?.status;
    status
        .and_then(|it| it.user_info?.username)
        .context("the API server does not say who this user is")
}

/// A policy takes effect some time after it is stored. The guard has no right to create pods yet,
/// so this waits for the same policy to refuse it a Lease of one name.
pub async fn await_policy(client: &Client, namespace: &str) -> Result<()> {
    const PATIENCE: Duration = Duration::from_secs(120);
    /// For the other API servers of a cluster, which reload their policies every second.
    const MARGIN: Duration = Duration::from_secs(3);
    let url = format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases?dryRun=All");
    let lease: Value = json!({"metadata": {"name": "hpa-guard-policy-probe"}});
    let end = Instant::now() + PATIENCE;
    while Instant::now() < end {
        let request = post(&url).body(lease.to_string().into_bytes())?;
        if let Err(kube::Error::Api(status)) = client.request_text(request).await
            && status.message.contains(CONFINED)
        {
            sleep(MARGIN).await;
            return Ok(());
        }
        sleep(Duration::from_millis(250)).await;
    }
    bail!("the API server does not enforce the pod preview's ValidatingAdmissionPolicy")
}

fn post(url: &str) -> http::request::Builder {
    http::Request::post(url).header(http::header::CONTENT_TYPE, "application/json")
}
