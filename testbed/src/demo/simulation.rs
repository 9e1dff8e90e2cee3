//! A service that no rule objects to and that is still too slow, with the fix that `simulate` offers.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use testbed::{Invocation, Outcome, repository};

use super::sandbox::Sandbox;
use super::screen::{Style, print};
use super::stage::Stage;

const FILE: &str = "deploy/examples/simulate/checkout.yaml";
const CHECKOUT: &str = "deployment/checkout";
const READY: &str = ".status.readyReplicas";
/// Four pods at 70% of their 500m.
const MILLICORES: usize = 1400;

pub fn play(sandbox: &Sandbox) -> Result<()> {
    let stage = Stage::without_files(sandbox, "sale".to_owned())?;
    let twin = Stage::without_files(sandbox, "sale-unfixed".to_owned())?;
    stage.narrate(
        "A Deployment with four pods gets its HPA, in two namespaces. The guard has no objection.",
    )?;
    for it in [&stage, &twin] {
        sandbox.metrics.set_load(&it.namespace, MILLICORES);
        run_four_pods(it)?;
        it.show(&["apply", "-n", &it.namespace, "-f", FILE])?
            .clean()?;
    }
    for it in [&stage, &twin] {
        it.wait_until(CHECKOUT, READY, "4")?;
        it.wait_until(
            "hpa/checkout",
            ".status.currentMetrics[0].resource.current.averageUtilization",
            "70",
        )?;
    }

    stage.narrate("Would it catch up with four times the load within 30 seconds? This controller syncs every 2.")?;
    let answer = simulate(&stage)?;
    answer
        .stdout
        .lines()
        .try_for_each(|line| print(Style::Plain, line))?;
    ensure!(
        answer.code == Some(1),
        "expected it to be too slow: {answer}"
    );
    let mut lines = answer.stdout.lines().map(str::trim);
    let fix = lines
        .find(|it| it.starts_with("kubectl "))
        .context("expected a fix")?;

    stage.narrate("The fix, as it is printed, in the first namespace only.")?;
    print(Style::Strong, &format!("$ {fix}"))?;
    let kubectl = sandbox.cluster.tools().kubernetes("kubectl")?;
    let patched = Invocation::new("/bin/sh")
        .args(["-c", fix])
        .env("PATH", kubectl.parent().context("a folder")?)
        .env("KUBECONFIG", sandbox.cluster.kubeconfig())
        .env(
            "KUBECACHEDIR",
            sandbox.cluster.scratch().path().join("kubectl"),
        )
        .run();
    patched.ok()?;
    print(Style::Plain, patched.stdout.trim_end())?;
    let answer = simulate(&stage)?;
    print(
        Style::Plain,
        answer.stdout.lines().next().unwrap_or_default(),
    )?;
    answer.ok()?;

    stage.narrate("Four times the load arrives in both. Waiting for the HPA controller...")?;
    let start = Instant::now();
    for it in [&stage, &twin] {
        sandbox.metrics.set_load(&it.namespace, 4 * MILLICORES);
    }
    let ready = testbed::wait_for("the HPA to catch up", || {
        // Fifteen pods are within the tolerance of the target.
        Ok(stage
            .read(CHECKOUT, READY)?
            .parse::<u32>()
            .ok()
            .filter(|it| *it >= 15))
    })?;
    let seconds = start.elapsed().as_secs_f64().ceil();
    twin.wait_until(CHECKOUT, READY, "5")?;
    stage.get(CHECKOUT)?;
    twin.get(CHECKOUT)?;
    let line = format!("=> with the fix it had {ready} pods after {seconds} s; without, it has 5");
    Ok(print(Style::Good, &line)?)
}

/// If the HPA made them, they would count against its policy for the next minute.
fn run_four_pods(stage: &Stage) -> Result<()> {
    let cluster = &stage.sandbox.cluster;
    let line = [
        "apply",
        "-n",
        &stage.namespace,
        "-f",
        FILE,
        "--dry-run=client",
        "-o",
        "json",
    ];
    let mut deployment =
        cluster.kubectl(line).current_dir(repository()).run().json()["items"][0].take();
    deployment["spec"]["replicas"] = 4.into();
    cluster
        .api()
        .namespace(&stage.namespace)
        .create(&deployment)
        .ok()
}

fn simulate(stage: &Stage) -> Result<Outcome> {
    let line = format!(
        "simulate -n {} --load 4x --within 30s --sync-period 2s",
        stage.namespace
    );
    print(Style::Strong, &format!("$ hpa-guard {line}"))?;
    let command = Invocation::new(&stage.sandbox.binary).args(line.split(' '));
    let command = command.env("KUBECONFIG", stage.sandbox.cluster.kubeconfig());
    Ok(command.current_dir(repository()).run())
}
