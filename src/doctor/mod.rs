//! Examines an install from outside, in the order in which a write meets its parts.

mod certificates;
mod install;
mod namespaces;
mod pod_preview;
mod replicas;
mod report;
mod write;

use anyhow::{Result, anyhow};
use kube::Client;

pub use self::install::{Install, LABEL};
pub use self::pod_preview::await_policy;
use self::report::{Line, Report, Topic};

/// What to examine.
#[derive(Default)]
pub struct Scope {
    pub namespace: Option<String>,
    pub webhook: Option<String>,
    pub read_only: bool,
}

/// An error means that the cluster could not be read at all.
pub async fn examine(client: &Client, scope: &Scope) -> Result<Report> {
    let mut report = Report::default();
    let installs = Install::find(client, scope).await?;
    if installs.is_empty() {
        report.add(Topic::Webhook, Ok(vec![install::missing(scope)]));
    }
    for install in &installs {
        report.add(Topic::Webhook, Ok(vec![install.describe()]));
        let pods = replicas::Replicas::read(client, install).await;
        let secret = pods
            .as_ref()
            .ok()
            .and_then(replicas::Replicas::certificate_secret);
        let spec = pods
            .as_ref()
            .ok()
            .and_then(replicas::Replicas::pod_spec)
            .cloned();
        report.add(Topic::Replicas, pods.map(|pods| pods.check(install)));
        report.add(
            Topic::Certificates,
            certificates::check(client, install, secret.as_deref()).await,
        );

        let census = namespaces::Census::take(client, install).await?;
        report.add(Topic::Namespaces, Ok(census.check()));
        let written = if scope.read_only {
            Ok(vec![Line::skipped("--read-only leaves it out")])
        } else {
            write::check(client, install, &census, report.has_failure()).await
        };
        report.add(Topic::Write, written);
        if let Some(spec) = &spec {
            report.add(
                Topic::Pods,
                pod_preview::check(client, install, spec, scope.read_only).await,
            );
        }
    }
    Ok(report)
}

/// Says what could not be done and why, without kube's layers of wrapping.
fn cannot(what: impl std::fmt::Display) -> impl FnOnce(kube::Error) -> anyhow::Error {
    move |error| match error {
        kube::Error::Api(status) => anyhow!("cannot {what}: {}", status.message),
        other => anyhow!(
            "cannot {what}: no answer from the API server: {}",
            anyhow::Error::from(other).root_cause()
        ),
    }
}

fn is_forbidden(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 403)
}

/// A name that someone else wrote must not change the path of a request.
fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | ':'))
}
