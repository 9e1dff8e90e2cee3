//! `testbed bench-webhook`: the guard's CPU, memory and latency in a full cluster, beside the floor
//! and OPA.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use axum::body::Bytes;
use serde_json::json;
use testbed::{Cluster, ClusterOptions, Crd, Guard, GuardOptions, MetricsApi, block_on, wait_for};

use super::baselines::Baseline;
use super::fleet::{self, ENFORCE, SMALL};
use super::latency::{self, Latency, UNGUARDED};
use super::load::{self, Subject, percentile};

const LARGE: &str = "large";
const FIRST_SMALL: &str = "small-0";
/// Many short ones, since a shared machine's speed drifts from second to second.
const ROUNDS: usize = 41;

#[derive(clap::Args)]
pub struct Args {
    /// The hpa-guard binary, built for release.
    #[arg(long, value_name = "PATH")]
    guard: PathBuf,
    /// How many Deployments, each with an HPA, a Service and an Ingress. A fifth share one
    /// namespace, and a tenth have a ScaledObject too.
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(100..=100_000))]
    workloads: u32,
}

pub fn run(args: Args) -> Result<()> {
    let total = args.workloads as usize;
    let small = (0..(total - total / 5) / SMALL).map(|index| (format!("small-{index}"), SMALL));
    let namespaces: Vec<_> = [(LARGE.to_owned(), total / 5)]
        .into_iter()
        .chain(small)
        .collect();

    let mut cluster = Cluster::start(ClusterOptions::without_controllers())?;
    let _metrics = MetricsApi::start(&cluster)?;
    eprintln!("Storing {total} Deployments, HPAs, Services and Ingresses...");
    fleet::fill(&cluster, UNGUARDED, &[], SMALL)?;
    namespaces
        .iter()
        .try_for_each(|(name, size)| fleet::fill(&cluster, name, ENFORCE, *size))?;
    put_a_tenth_on_keda(&cluster, &namespaces)?;
    let patches = [
        (FIRST_SMALL, fleet::new_image(0)),
        (LARGE, fleet::new_image(0)),
        (LARGE, fleet::drop_requests()),
    ];
    let reviews = load::record(&cluster, patches)?;

    // The audit runs as in production, so that its memory counts.
    let started = Instant::now();
    let mut guard = Guard::spawn(
        &cluster,
        GuardOptions::new(&args.guard).args(["--audit-interval", "1m"]),
    )?;
    guard.wait_until_ready()?;
    let mut met = vec![goal(
        "Ready after",
        started.elapsed().as_secs_f64(),
        10.0,
        "s",
    )];
    guard.register(&cluster)?;
    check_verdicts(&cluster)?;

    met.extend(compare_cpu(&cluster, &guard, &namespaces, &reviews)?);
    println!("Time through the API server, without and with the guard:");
    show(
        "Deployment update",
        latency::of_new_image(&cluster, FIRST_SMALL, 1000)?,
    );
    show(
        "HPA create, namespace of 20",
        latency::of_hpa_create(&cluster, FIRST_SMALL, 500)?,
    );
    show(
        &format!("HPA create, namespace of {}", total / 5),
        latency::of_hpa_create(&cluster, LARGE, 100)?,
    );

    println!("Peak memory so far: {:.1} MiB", guard.process.peak_mib()?);
    force_relist(&mut cluster, &guard)?;
    check_verdicts(&cluster)?;
    met.push(goal(
        "Peak memory, with a full relist",
        guard.process.peak_mib()?,
        64.0,
        "MiB",
    ));
    ensure!(met.iter().all(|met| *met), "a goal was missed");
    Ok(())
}

fn put_a_tenth_on_keda(cluster: &Cluster, namespaces: &[(String, usize)]) -> Result<()> {
    Crd::SCALED_OBJECT.install(cluster)?;
    Crd::TRIGGER_AUTHENTICATION.install(cluster)?;
    let spec = json!({"secretTargetRef": [{"parameter": "host", "name": "broker", "key": "url"}]});
    let broker = Crd::TRIGGER_AUTHENTICATION.object("broker", spec);
    for (namespace, size) in namespaces {
        let names = (5..*size).step_by(10).map(fleet::name);
        let objects = names.map(|name| fleet::scaled_object(&name));
        fleet::create_all(
            &cluster.api().namespace(namespace),
            objects.chain([broker.clone()]),
        )?;
    }
    Ok(())
}

fn check_verdicts(cluster: &Cluster) -> Result<()> {
    for namespace in [FIRST_SMALL, LARGE] {
        let name = fleet::name(SMALL - 1);
        let second = cluster
            .api()
            .namespace(namespace)
            .create(&fleet::hpa("second", &name));
        ensure!(
            second.is_denied("duplicate-hpa", &[&name]),
            "a wrong verdict: {second:?}"
        );
        let stripped =
            fleet::patch_container(cluster.api(), namespace, &name, fleet::drop_requests(), "");
        ensure!(
            stripped.is_denied("missing-request", &[&name]),
            "a wrong verdict: {stripped:?}"
        );
    }
    Ok(())
}

/// CPU time a review, in µs.
struct Round {
    floor: f64,
    in_small: f64,
    in_large: f64,
    opa: f64,
}

fn compare_cpu(
    cluster: &Cluster,
    guard: &Guard,
    namespaces: &[(String, usize)],
    reviews: &[Bytes; 3],
) -> Result<[bool; 4]> {
    let [small, large, broken] = reviews;
    let (floor, opa) = (
        Baseline::floor(cluster)?,
        Baseline::opa(cluster, namespaces)?,
    );
    let ours = |review| Subject {
        process: &guard.process,
        api: guard.webhook(),
        path: "/validate",
        review,
        reviews: 3000,
    };
    let subjects = [
        Subject {
            process: &floor.process,
            api: &floor.api,
            ..ours(large)
        },
        ours(small),
        ours(large),
        Subject {
            process: &opa.process,
            api: &opa.api,
            path: "/",
            review: large,
            reviews: 500,
        },
    ];
    for subject in &subjects[2..] {
        let response = block_on(subject.answer(broken))?;
        let message = response["status"]["message"].as_str().unwrap_or_default();
        ensure!(
            response["allowed"] == false && message.contains("[missing-request]"),
            "a wrong verdict: {response}"
        );
    }

    let reads = || {
        Ok::<_, anyhow::Error>(
            guard
                .metrics()?
                .sum("hpa_guard_api_requests_total", &[("purpose", "admission")]),
        )
    };
    let before = reads()?;
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let [floor, in_small, in_large, opa] = subjects.each_ref().map(Subject::cost);
        rounds.push(Round {
            floor: floor?,
            in_small: in_small?,
            in_large: in_large?,
            opa: opa?,
        });
    }
    let median =
        |figure: fn(&Round) -> f64| percentile(&Vec::from_iter(rounds.iter().map(figure)), 50);
    println!(
        "CPU for a new image, a review of {} bytes, the median of {ROUNDS} rounds:",
        large.len()
    );
    println!(
        "  floor {:.0} µs; guard {:.0} µs in a small namespace, {:.0} µs in the large one; OPA \
         {:.0} µs",
        median(|round| round.floor),
        median(|round| round.in_small),
        median(|round| round.in_large),
        median(|round| round.opa),
    );
    let against_opa =
        median(|round| round.in_small / round.opa).max(median(|round| round.in_large / round.opa));
    let against_floor = median(|round| round.in_small / round.floor)
        .max(median(|round| round.in_large / round.floor));
    Ok([
        goal("  Guard against OPA", against_opa, 0.1, "x"),
        goal("  Guard against the floor", against_floor, 2.5, "x"),
        goal(
            "  Large namespace against small",
            median(|round| round.in_large / round.in_small),
            1.2,
            "x",
        ),
        goal(
            "  API reads for these reviews",
            reads()? - before,
            0.0,
            "reads",
        ),
    ])
}

/// A restarted API server has no watch history, so every watch gets 410 Gone.
fn force_relist(cluster: &mut Cluster, guard: &Guard) -> Result<()> {
    let lists = |resource| {
        Ok::<_, anyhow::Error>(
            guard
                .metrics()?
                .sum("hpa_guard_watch_lists_total", &[("resource", resource)]),
        )
    };
    let resources = [
        "deployments",
        "horizontalpodautoscalers",
        "services",
        "ingresses",
    ];
    let before = resources
        .iter()
        .map(|resource| lists(resource))
        .collect::<Result<Vec<_>>>()?;
    // A watch that has seen the very last write could resume.
    cluster.create_namespace("last-write", &[])?;
    cluster.apiserver.restart()?;
    for (resource, before) in resources.iter().zip(before) {
        wait_for(&format!("a relist of {resource}"), || {
            Ok((lists(resource)? > before).then_some(()))
        })?;
    }
    Ok(())
}

fn show(write: &str, Latency { without, with }: Latency) {
    let at = |index: usize| {
        format!(
            "{:.1} to {:.1} ms ({:+.1})",
            without[index],
            with[index],
            with[index] - without[index]
        )
    };
    println!("  {write}: p50 {}, p99 {}", at(0), at(1));
}

pub(super) fn goal(what: &str, measured: f64, most: f64, unit: &str) -> bool {
    let met = measured <= most;
    println!(
        "{what}: {measured:.3} {unit} (goal: at most {most}){}",
        if met { "" } else { " MISSED" }
    );
    met
}
