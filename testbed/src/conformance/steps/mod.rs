//! Records how the real HPA controller scales, sync by sync, under a load that changes.
//!
//! Nothing is judged here. hpa-guard's unit tests replay the recording through its model of the
//! controller.

mod generate;
mod targets;

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result};
use fastrand::Rng;
use serde_json::{Value, json};

use super::generate::Dice;
use super::on_threads;
use crate::{Cluster, ClusterOptions, Progress, wait_for_progress};
use generate::Run;
use targets::Targets;

/// Windows and policy periods are odd numbers of seconds, so they end midway between two syncs.
/// Where one ends right at a sync, a millisecond decides what the controller does.
const SYNC_PERIOD: Duration = Duration::from_secs(2);
/// The scale-down window of an HPA that sets none.
const DOWNSCALE_STABILIZATION: Duration = Duration::from_secs(5);
/// Added to the end of each sync, which cannot be seen directly.
const MARGIN: Duration = Duration::from_millis(100);
const SYNCS_PER_RUN: usize = 24;
/// More would slow each sync down, and so make its time less certain.
const RUNS_AT_ONCE: usize = 75;

/// Plays a seed's first runs. Writes a line of JSON about the controller, and then one for each
/// run.
pub fn record(seed: u64, count: usize, out: &mut impl Write) -> Result<()> {
    let cluster = start_cluster()?;
    let targets = Targets::start(&cluster)?;
    let mut root = Rng::with_seed(seed);
    let runs: Vec<_> = (0..count)
        .map(|index| generate::run(&mut Dice(root.fork()), format!("seed-{seed}-run-{index}")))
        .collect();
    let recordings = on_threads(RUNS_AT_ONCE, "steps", &runs, |run| {
        play(&cluster, &targets, run).with_context(|| run.namespace.clone())
    })?;

    let header = json!({
        "kubernetes": cluster.api().get_path("/version").json()["gitVersion"],
        "downscaleStabilizationSeconds": DOWNSCALE_STABILIZATION.as_secs(),
        "syncColumns": ["startMs", "endMs", "specReplicas", "statusReplicas", "metric", "newReplicas"],
    });
    writeln!(out, "{header}")?;
    for recording in recordings {
        writeln!(out, "{recording}")?;
    }
    Ok(())
}

fn start_cluster() -> Result<Cluster> {
    Cluster::start(ClusterOptions {
        controller_args: vec![
            format!(
                "--horizontal-pod-autoscaler-sync-period={}s",
                SYNC_PERIOD.as_secs()
            ),
            format!(
                "--horizontal-pod-autoscaler-downscale-stabilization={}s",
                DOWNSCALE_STABILIZATION.as_secs()
            ),
            "--concurrent-horizontal-pod-autoscaler-syncs=25".to_owned(),
        ],
        ..ClusterOptions::default()
    })
}

fn play(cluster: &Cluster, targets: &Targets, run: &Run) -> Result<Value> {
    // Runs that started together would sync together, and slow each other down.
    std::thread::sleep(SYNC_PERIOD.mul_f64(fastrand::f64()));
    let api = cluster.create_namespace(&run.namespace, &[])?;
    targets.add(run);
    let created = api.create(&run.hpa);
    created.ok()?;
    // The start of one more sync tells when the last one was over.
    let syncs = wait_for_progress("the controller's syncs", || {
        let syncs = targets.syncs(&run.namespace);
        if syncs.len() > SYNCS_PER_RUN {
            return Ok(Progress::Done(syncs));
        }
        Ok(Progress::Reached(syncs.len()))
    })?;
    api.delete(&run.hpa).ok()?;

    let mut rows = Vec::new();
    for (sync, next) in syncs.iter().zip(&syncs[1..=SYNCS_PER_RUN]) {
        // The controller waits a period after each sync, or a little less if its informer queues
        // the HPA again in the middle of one.
        let end = (next.start - SYNC_PERIOD).max(sync.last_request) + MARGIN;
        rows.push(json!([
            (sync.start - syncs[0].start).as_millis(),
            (end - syncs[0].start).as_millis(),
            sync.spec_replicas,
            sync.status_replicas,
            sync.metric,
            sync.new_replicas,
        ]));
    }
    let mut hpa = run.hpa.clone();
    hpa["metadata"]["namespace"] = json!(run.namespace);
    // With the API server's defaults.
    hpa["spec"] = created.json()["spec"].take();
    Ok(json!({"hpa": hpa, "syncs": rows}))
}
