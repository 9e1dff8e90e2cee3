//! `testbed bench-releases`: the guard's memory while many large Helm releases wait for a slow API
//! server.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::future::join_all;
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use testbed::fleet::{self, ENFORCE};
use testbed::{
    Cluster, ClusterOptions, Fault, FaultProxy, Guard, GuardOptions, Invocation, MetricsApi,
    SCOPE_LABEL, Scratch, block_on,
};

use super::webhook::goal;

const RELEASES: usize = 20;
/// The size of a release's JSON: 12.6 MiB, of the 16 that the guard decodes.
const RELEASE_BYTES: usize = 126 * 1024 * 1024 / 10;
const DELAY: Duration = Duration::from_millis(500);
const HIGHEST_PEAK_MIB: f64 = 128.0;

#[derive(clap::Args)]
pub struct Args {
    /// The hpa-guard binary, built for release.
    #[arg(long, value_name = "PATH")]
    guard: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    let cluster = Cluster::start(ClusterOptions::without_controllers())?;
    let _metrics = MetricsApi::start(&cluster)?;

    // The guard skips ConfigMaps, while it has to judge every Deployment.
    let applications = (0..5).flat_map(|index| fleet::application(&fleet::name(index)));
    let config_maps = manifest(applications.chain((0..).map(config_map)))?;
    let deployments = manifest((0..).flat_map(autoscaled_deployment))?;
    let met = [
        measure(&cluster, &args.guard, "configmaps", &config_maps)?,
        measure(&cluster, &args.guard, "deployments", &deployments)?,
    ];
    ensure!(met.iter().all(|met| *met), "a goal was missed");
    Ok(())
}

/// Creates all the Secrets at once, before a fresh guard. True if it met the goals.
fn measure(cluster: &Cluster, binary: &Path, shape: &str, manifest: &str) -> Result<bool> {
    let labels = [ENFORCE[0], (SCOPE_LABEL, shape)];
    let mut secrets = Vec::new();
    for index in 0..RELEASES {
        let namespace = format!("{shape}-{index}");
        cluster.create_namespace(&namespace, &labels)?;
        secrets.push(release_secret(&namespace, manifest)?);
    }
    let proxy = FaultProxy::start(cluster)?;
    let options = GuardOptions {
        kubeconfig: Some(proxy.kubeconfig().into()),
        // The longest that the guard waits, so that the most releases are in memory together.
        timeout_seconds: 10,
        ..GuardOptions::new(binary).scope(shape)
    };
    let guard = Guard::start(cluster, options)?;
    proxy.inject(Fault::Delay(DELAY), |_| true);

    let reviews = || anyhow::Ok(guard.metrics()?.sum("hpa_guard_reviews_total", &[]) as usize);
    let before = reviews()?;
    let api = cluster.api();
    let outcomes = block_on(join_all(
        secrets.iter().map(|secret| api.create_async(secret)),
    ));
    let mut incomplete = 0;
    for outcome in &outcomes {
        outcome.ok().context("a healthy release was not stored")?;
        incomplete += usize::from(outcome.is_warned("check-incomplete", &[]));
    }
    // The webhook fails open, so a Secret without a warning may not have been reviewed at all.
    let judged = (reviews()? - before).saturating_sub(incomplete);
    println!(
        "{RELEASES} releases of {} objects, mostly {shape}: {judged} judged, {incomplete} with \
         [check-incomplete]{}",
        manifest.matches("---\n").count(),
        if judged == 0 { " MISSED" } else { "" }
    );
    let peak = guard.process.peak_mib()?;
    Ok(goal("  Peak memory", peak, HIGHEST_PEAK_MIB, "MiB") && judged > 0)
}

/// As many of the objects as fill a release.
fn manifest(objects: impl Iterator<Item = Value>) -> Result<String> {
    let (mut manifest, mut bytes) = (String::new(), 0);
    for object in objects {
        let document = format!("---\n{}", serde_saphyr::to_string(&object)?);
        bytes += json!(document).to_string().len();
        manifest.push_str(&document);
        // A Deployment's HPA follows it, and is not left out.
        if bytes >= RELEASE_BYTES && object["kind"] != "Deployment" {
            return Ok(manifest);
        }
    }
    bail!("too few objects to fill a release")
}

fn config_map(index: usize) -> Value {
    let dashboard = "panel: requests per second, by route and by status code\n".repeat(2000);
    json!({
        "apiVersion": "v1", "kind": "ConfigMap", "data": {"dashboard": dashboard},
        "metadata": {"name": format!("dashboard-{index}")},
    })
}

fn autoscaled_deployment(index: usize) -> [Value; 2] {
    let name = fleet::name(index);
    let env = (0..250).map(|number| {
        let value = "https://settings.example.com/shop/production/eu-west-1/features";
        json!({"name": format!("SETTING_{number}"), "value": value})
    });
    let mut deployment = fleet::deployment(&name);
    // Helm leaves no last-applied configuration.
    deployment["metadata"]["annotations"] = json!({});
    deployment["spec"]["template"]["spec"]["containers"][0]["env"] = env.collect();
    [deployment, fleet::hpa(&name, &name)]
}

/// The Secret that starts an install. Helm itself could not send twenty at the same moment.
fn release_secret(namespace: &str, manifest: &str) -> Result<Value> {
    let release = json!({
        "name": "shop", "namespace": namespace, "version": 1, "manifest": manifest,
        "info": {"status": "pending-install"},
    });
    let scratch = Scratch::new()?;
    let file = scratch.write("release", release.to_string())?;
    Invocation::new("gzip").args([&file]).run().ok()?;
    // Helm's own base64 lies inside that of the API.
    let encoded = json!(ByteString(fs::read(file.with_extension("gz"))?));
    let encoded = encoded.as_str().context("bytes are a string in JSON")?;
    let labels =
        json!({"owner": "helm", "name": "shop", "version": "1", "status": "pending-install"});
    Ok(json!({
        "apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1",
        "metadata": {"name": "sh.helm.release.v1.shop.v1", "namespace": namespace, "labels": labels},
        "stringData": {"release": encoded},
    }))
}
