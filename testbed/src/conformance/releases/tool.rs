//! Runs Helm and kubectl in a namespace.
//!
//! Schema validation is off, since reading the schema is most of a run's time. Server-side applies
//! force conflicts, as they must once the HPA controller owns `replicas`.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::history::{Release, Tool};
use super::manifests::failing_hook;
use super::site::Site;
use super::stage::THRIFTY_GO;
use crate::{Helm, Invocation, Outcome};

impl Tool {
    /// Installs `release`, or upgrades to it from `current`.
    pub fn ship(
        self,
        site: &Site,
        current: Option<&Release>,
        release: &Release,
    ) -> Result<Outcome> {
        let flag = match self {
            Self::Helm(_) | Self::Helm4AfterHelm3 if current.is_none() => {
                return Ok(run(self.installer().chart(
                    site,
                    "install",
                    &release.objects(),
                )?));
            }
            Self::Helm(_) | Self::Helm4AfterHelm3 => {
                return Ok(run(self.chart(site, "upgrade", &release.objects())?));
            }
            Self::ClientSideApply => ["--server-side=false", "--openapi-patch=false"],
            Self::ServerSideApply => ["--server-side", "--force-conflicts"],
        };
        let list = json!({"apiVersion": "v1", "kind": "List", "items": release.objects()});
        let apply = kubectl(site, &["apply", "--validate=false", "-f", "-"]);
        let outcome = run(apply.args(flag).stdin(list.to_string()));
        if let Some(current) = current
            && outcome.success
        {
            for object in current.dropped_by(release) {
                delete(site, &object)?;
            }
        }
        Ok(outcome)
    }

    /// Goes back from `current` by one revision.
    pub fn roll_back(self, site: &Site, current: &Release) -> Result<Outcome> {
        if self.helm().is_some() {
            return Ok(run(self.helm_command(site, "rollback")?));
        }
        let workload = format!("{}/{}", current.kind, current.name);
        Ok(run(kubectl(site, &["rollout", "undo", &workload])))
    }

    /// Upgrades to `release` with a hook that fails, and has Helm roll back.
    pub fn fail_atomically(self, site: &Site, release: &Release) -> Result<Outcome> {
        let flag = match self.helm() {
            Some(Helm::V3) => "--atomic",
            _ => "--rollback-on-failure",
        };
        let upgrade = self.failing_upgrade(site, release)?;
        Ok(run(upgrade.args([flag, "--timeout=90s"])))
    }

    /// Upgrades to `release` with a hook that fails once the objects are applied.
    pub fn fail(self, site: &Site, release: &Release) -> Result<Outcome> {
        Ok(run(self.failing_upgrade(site, release)?))
    }

    fn failing_upgrade(self, site: &Site, release: &Release) -> Result<Invocation> {
        let mut objects = release.objects();
        objects.push(failing_hook());
        self.chart(site, "upgrade", &objects)
    }

    fn chart(self, site: &Site, verb: &str, objects: &[Value]) -> Result<Invocation> {
        Ok(self
            .helm_command(site, verb)?
            .args([&site.stage.chart])
            .args(["--disable-openapi-validation", "--values=-"])
            .stdin(json!({"objects": objects}).to_string()))
    }

    fn helm_command(self, site: &Site, verb: &str) -> Result<Invocation> {
        let version = self.helm().context("only Helm takes this step")?;
        let mut args = vec![verb, &site.release, "--namespace", &site.name];
        // Helm 4 refuses the flag where it patches client-side.
        if self == Self::Helm(Helm::V4) {
            args.push("--force-conflicts");
        }
        let helm = site.stage.cluster.helm(version, args)?;
        let proxy = &site.stage.helm_proxy;
        if proxy.is_needed(&site.name) {
            return Ok(helm.env("KUBECONFIG", &proxy.kubeconfig));
        }
        Ok(helm)
    }
}

/// Whether Helm applied the objects, and then failed at the hook that is meant to fail.
pub(super) fn failed_at_hook(outcome: &Outcome) -> bool {
    outcome.stderr.contains("post-upgrade hooks failed")
}

/// Deletes an object, unless it has gone already.
pub(super) fn delete(site: &Site, object: &Value) -> Result<()> {
    let outcome = site.api.delete(object);
    if outcome.status == Some(404) {
        return Ok(());
    }
    outcome.ok()
}

fn kubectl(site: &Site, args: &[&str]) -> Invocation {
    let kubectl = site.stage.cluster.kubectl(args);
    kubectl.args(["--namespace", &site.name])
}

fn run(mut invocation: Invocation) -> Outcome {
    for (name, value) in THRIFTY_GO {
        invocation = invocation.env(name, value);
    }
    invocation.run()
}
