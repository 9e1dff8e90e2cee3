//! `testbed bench-bursts`: what a release costs, and whether verdicts hold under load.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use testbed::fleet::{self, ENFORCE, SMALL};
use testbed::stress::{Burst, Sender, helm_install};
use testbed::{Cluster, ClusterOptions, Guard, GuardOptions, Helm, Injector, Metrics, MetricsApi};

use super::load::percentile;
use super::webhook::goal;

const LARGE: usize = 2000;
const BYSTANDER: &str = "bystander";

#[derive(clap::Args)]
pub struct Args {
    /// The hpa-guard binary, built for release.
    #[arg(long, value_name = "PATH")]
    guard: PathBuf,
    /// Put a mutating webhook on every pod, and turn the pod preview on.
    #[arg(long)]
    pod_preview: bool,
}

pub fn run(args: Args) -> Result<()> {
    let cluster = Cluster::start(ClusterOptions::without_controllers())?;
    let _metrics = MetricsApi::start(&cluster)?;
    eprintln!("Storing {LARGE} applications...");
    for (namespace, size) in [("large", LARGE), ("small", SMALL), (BYSTANDER, SMALL)] {
        fleet::fill(&cluster, namespace, ENFORCE, size)?;
    }
    let _injector = (args.pod_preview.then(|| Injector::generic(&cluster))).transpose()?;
    // With the chart's own timeout.
    let guard = Guard::start(
        &cluster,
        GuardOptions {
            timeout_seconds: 5,
            ..GuardOptions::new(&args.guard).args(args.pod_preview.then_some("--pod-preview"))
        },
    )?;

    let mut met = Vec::from(compare_namespaces(&cluster)?);
    for helm in [Helm::V3, Helm::V4] {
        met.push(compare_installs(&cluster, helm)?);
    }
    let senders = [
        Sender::Clients(100),
        Sender::Helm(Helm::V3),
        Sender::Helm(Helm::V4),
    ];
    for (index, sender) in senders.into_iter().enumerate() {
        let (prefix, empty) = (format!("burst{index}"), format!("empty-{index}"));
        cluster.create_namespace(&empty, ENFORCE)?;
        for (namespace, healthy, broken) in [("large", 200, 15), (&*empty, 600, 45)] {
            let burst = Burst {
                cluster: &cluster,
                guard: &guard,
                namespace,
                bystander: BYSTANDER,
                prefix: &prefix,
                healthy,
                broken,
                sender,
            };
            met.extend(report(&burst)?);
        }
    }
    if args.pod_preview {
        let metrics = guard.metrics()?;
        let [made, failed] = ["made", "failed"]
            .map(|it| metrics.sum("hpa_guard_pod_previews_total", &[("outcome", it)]));
        println!("Pod previews: {made} made, {failed} failed");
        ensure!(made > failed, "most previews failed");
    }
    println!("Peak memory: {:.1} MiB", guard.process.peak_mib()?);
    ensure!(met.iter().all(|met| *met), "a goal was missed");
    Ok(())
}

fn report(burst: &Burst) -> Result<[bool; 5]> {
    let tally = burst.run()?;
    println!(
        "{} healthy and {} broken applications into {}, by {:?}: {:.1} s, {} reviews, {} probes",
        burst.healthy,
        burst.broken,
        burst.namespace,
        burst.sender,
        tally.seconds,
        tally.reviews,
        tally.probes
    );
    if let Some(failure) = tally.failures.first() {
        println!(
            "  The first failure: {:.500}",
            failure.lines().last().unwrap_or_default()
        );
    }
    if let Some(probe) = tally.probes_missed.first() {
        println!("  The first probe that was not denied: {probe}");
    }
    let none = |what, count: usize| goal(what, count as f64, 0.0, "");
    Ok([
        none("  Broken and stored", tally.broken_stored),
        none("  Healthy and not stored", tally.healthy_missing),
        none("  Failed writes", tally.failures.len()),
        none("  Probes not denied elsewhere", tally.probes_missed.len()),
        goal(
            "  Incomplete reviews",
            100.0 * tally.incomplete / tally.reviews,
            1.0,
            "%",
        ),
    ])
}

/// Creates one application in each namespace in turn, and deletes it again.
fn compare_namespaces(cluster: &Cluster) -> Result<[bool; 2]> {
    const ROUNDS: usize = 41;
    let bytes_read = || {
        let metrics = Metrics(cluster.api().get_path("/metrics").stdout);
        let of = |verb| {
            metrics.sum(
                "apiserver_response_sizes_sum",
                &[("verb", verb), ("scope", "namespace")],
            ) + metrics.sum(
                "apiserver_response_sizes_sum",
                &[("verb", verb), ("scope", "resource")],
            )
        };
        of("GET") + of("LIST")
    };
    let mut samples = [(Vec::new(), Vec::new()), (Vec::new(), Vec::new())];
    for round in 0..ROUNDS {
        for (namespace, (times, sizes)) in ["small", "large"].into_iter().zip(&mut samples) {
            let (api, objects) = (
                cluster.api().namespace(namespace),
                fleet::application(&format!("new-{round}")),
            );
            let (before, started) = (bytes_read(), Instant::now());
            for object in &objects {
                let outcome = api.create(object);
                ensure!(outcome.is_clean(), "a wrong verdict: {outcome}");
            }
            times.push(started.elapsed().as_secs_f64() * 1e3);
            sizes.push((bytes_read() - before) / 1e3);
            objects
                .iter()
                .try_for_each(|object| api.delete(object).ok())?;
        }
    }
    let [small, large] =
        samples.map(|(times, sizes)| (percentile(&times, 50), percentile(&sizes, 50)));
    println!(
        "One application at p50: {:.0} ms and {:.1} KB read beside {SMALL}; {:.0} ms and {:.1} KB \
         beside {LARGE}",
        small.0, small.1, large.0, large.1
    );
    Ok([
        goal("  Time", large.0 / small.0, 2.0, "x"),
        goal("  Bytes", large.1 / small.1, 2.0, "x"),
    ])
}

/// Installs the same chart into an unguarded and a guarded namespace in turn.
fn compare_installs(cluster: &Cluster, helm: Helm) -> Result<bool> {
    const ROUNDS: usize = 3;
    let objects =
        Vec::from_iter((0..200).flat_map(|index| fleet::application(&fleet::name(index))));
    let install = |labels: &[(&str, &str)], round| {
        let namespace = format!("install-{helm:?}-{}-{round}", labels.len()).to_lowercase();
        cluster.create_namespace(&namespace, labels)?;
        let started = Instant::now();
        let outcome = helm_install(cluster, helm, &namespace, "fleet", objects.iter())?;
        ensure!(outcome.is_clean(), "a wrong verdict: {outcome}");
        Ok(started.elapsed().as_secs_f64())
    };
    let (mut without, mut with) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        without.push(install(&[], round)?);
        with.push(install(ENFORCE, round)?);
    }
    let (without, with) = (percentile(&without, 50), percentile(&with, 50));
    println!(
        "Helm {helm:?} installs 200 applications in {without:.1} s unguarded, and {with:.1} s \
         guarded"
    );
    Ok(goal("  Time", with / without, 1.5, "x"))
}
