//! From the released version to this one and back, with what the release has stored.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::node::{GUARD_IMAGE, RealNode};
use super::shell::Shell;
use super::writer::writes_through;
use super::{Install, held, manual};

const RELEASED: &str = "0.2.0";
const SECRET: &str = "secret/hpa-guard-tls -n hpa-guard";
const AUDIT_LEASE: &str = "lease/hpa-guard-audit -n hpa-guard";

pub fn play(node: &RealNode) -> Result<()> {
    let shell = &node.shell;
    let released_image = format!("{GUARD_IMAGE}:{RELEASED}");
    node.push(&node.tools.join("released.tar"), &released_image)?;
    let install = Install::prepare(shell)?;
    shell.read(&format!(
        "helm install hpa-guard '{}' -n hpa-guard --set image.repository={GUARD_IMAGE} --wait",
        node.tools.join("released-chart").display()
    ))?;
    install.enforce()?;
    wait_for_an_auditor(shell, &install)?;
    let certificate = stored_certificate(shell)?;

    let writes = writes_through(shell, || {
        let upgrade = "helm upgrade hpa-guard charts/hpa-guard --namespace hpa-guard --reset";
        shell.read(&manual::command("docs/install.md", upgrade)?)?;
        install.wait_for_rollout()
    })?;
    check_version(&install, env!("CARGO_PKG_VERSION"))?;
    held(format!(
        "{writes} writes through the upgrade from {RELEASED} are all judged right"
    ))?;

    ensure!(
        stored_certificate(shell)? == certificate,
        "the certificate changed"
    );
    wait_for_an_auditor(shell, &install)?;
    shell.read("hpa-guard doctor")?;
    held("the certificate stays, a new replica takes the audit over, and doctor passes")?;

    // The way back must also work with keys that this version has made.
    let certificate = reissued_certificate(shell)?;
    let writes = writes_through(shell, || {
        shell.read("helm rollback hpa-guard -n hpa-guard --wait")?;
        install.wait_for_rollout()
    })?;
    check_version(&install, RELEASED)?;
    ensure!(
        stored_certificate(shell)? == certificate,
        "the certificate changed"
    );
    held(format!(
        "{writes} writes through the rollback to {RELEASED} are all judged right"
    ))
}

fn stored_certificate(shell: &Shell) -> Result<Value> {
    let mut secrets = shell.list("secrets -n hpa-guard --field-selector type=kubernetes.io/tls")?;
    Ok(secrets.pop().context("no certificate is stored")?["data"].take())
}

/// Empties the stored certificate, and returns what the guard stores in its place.
fn reissued_certificate(shell: &Shell) -> Result<Value> {
    shell.read(&format!(
        r#"kubectl patch {SECRET} -p '{{"data": {{"tls.crt": ""}}}}'"#
    ))?;
    let certificate = format!(r"kubectl get {SECRET} -o jsonpath='{{.data.tls\.crt}}'");
    shell
        .until(&certificate, |outcome| !outcome.stdout.is_empty())?
        .ok()?;
    stored_certificate(shell)
}

/// Waits until one of today's pods holds the audit's Lease.
fn wait_for_an_auditor(shell: &Shell, install: &Install) -> Result<()> {
    let pods = install.pods()?;
    let names = Vec::from_iter(
        pods.iter()
            .filter_map(|pod| pod["metadata"]["name"].as_str()),
    );
    let holder = format!("kubectl get {AUDIT_LEASE} -o jsonpath='{{.spec.holderIdentity}}'");
    shell
        .until(&holder, |outcome| {
            names.iter().any(|name| outcome.stdout.starts_with(name))
        })?
        .ok()
}

fn check_version(install: &Install, version: &str) -> Result<()> {
    for pod in install.pods()? {
        let image = &pod["spec"]["containers"][0]["image"];
        ensure!(
            *image == format!("{GUARD_IMAGE}:{version}"),
            "a pod runs {image}"
        );
    }
    Ok(())
}
