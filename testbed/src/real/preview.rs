//! The pod preview, turned on by the manual's line, with its hook on a real kubelet.

use anyhow::{Result, ensure};
use serde_json::json;
use testbed::{Injector, SIDECAR_RESOURCES};

use super::node::{GUARD_IMAGE, RealNode};
use super::shell::denied;
use super::shop::{self, NAMESPACE};
use super::{Install, held, manual};

pub fn play(node: &RealNode) -> Result<()> {
    let shell = &node.shell;
    let install = Install::by_the_readme(shell, GUARD_IMAGE)?;
    let _injector = Injector::generic(&node.cluster)?;
    shell.read(&manual::command("docs/pod-preview.md", "helm upgrade")?)?;
    install.wait_for_rollout()?;

    let mut web = shop::deployment("web");
    web["spec"]["paused"] = true.into();
    web["spec"]["template"]["metadata"]["annotations"] = json!({SIDECAR_RESOURCES: "{}"});
    shell.apply(NAMESPACE, web).ok()?;
    let hpa = shell.apply(NAMESPACE, shop::hpa("web", "web", 1, 3));
    denied(&hpa, "missing-request", &["container sidecar"])?;
    held("before any pod exists, an unknown webhook's sidecar is named")?;

    let said = shell.read("hpa-guard doctor")?;
    ensure!(said.contains("refuses it a real one"), "{said}");
    held("doctor proves that the guard's account can store no pod")?;
    shell
        .run("kubectl delete mutatingwebhookconfiguration testbed-injector")
        .ok()
}
