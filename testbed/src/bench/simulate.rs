//! What `hpa-guard simulate` costs for an hour of changing load, and how that grows with the fleet.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use testbed::Scratch;
use wait4::Wait4;

use super::fleet;

const SIZES: [usize; 2] = [1_000, 10_000];
const MOST_SECONDS: f64 = 1.0;
const HIGHEST_RATIO: f64 = 15.0;

#[derive(clap::Args)]
pub struct Args {
    /// The hpa-guard binary
    #[arg(long)]
    guard: PathBuf,
    /// Each figure is the lowest of this many runs
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
}

pub fn run(args: Args) -> Result<()> {
    let scratch = Scratch::new()?;
    // It rises to four times and falls again, with a ripple, so that no sync is like the one before.
    let rows = (0..=240).map(|sync| {
        let wave = (f64::from(sync) * std::f64::consts::PI / 240.0)
            .sin()
            .powi(2);
        format!(
            "{},{:.1}\n",
            sync * 15,
            100.0 + 300.0 * wave + f64::from(sync % 4 * 5)
        )
    });
    let trace = scratch.write("hour.csv", String::from_iter(rows))?;
    println!(
        "An hour of load from files, with the fixes and the largest load. Each 20 HPAs share a quota.\n"
    );
    println!("| HPAs | Fall short | CPU | CPU of `check` on the same file | Peak memory |");
    println!("|--:|--:|--:|--:|--:|");
    let mut times = Vec::new();
    for size in SIZES {
        let file = scratch.path().join("fleet.yaml");
        write(&file, size)?;
        let (file, trace) = (file.to_string_lossy(), trace.to_string_lossy());
        let (seconds, mib, headline) = measure(
            &args,
            scratch.path(),
            &["simulate", "-f", &file, "--trace", &trace],
        )?;
        let short = headline.split_once(&format!(" of {size} HPAs do not catch up"));
        let short = short.and_then(|(before, _)| before.rsplit(' ').next());
        let short = short
            .with_context(|| format!("expected some of {size} HPAs to fall short: {headline}"))?;
        let (checking, ..) = measure(&args, scratch.path(), &["check", &file])?;
        println!("| {size} | {short} | {seconds:.2} s | {checking:.2} s | {mib:.0} MiB |");
        times.push(seconds);
    }
    let ratio = times[1] / times[0];
    println!("\nTen times the HPAs cost {ratio:.1} times as much.");
    ensure!(
        ratio <= HIGHEST_RATIO,
        "the goal is a ratio of at most {HIGHEST_RATIO}"
    );
    ensure!(
        times[0] < MOST_SECONDS,
        "the goal for 1,000 HPAs is under {MOST_SECONDS} s"
    );
    Ok(())
}

/// The seconds of CPU, the peak memory, and the first line of the output.
fn measure(args: &Args, folder: &Path, line: &[&str]) -> Result<(f64, f64, String)> {
    let (report, mut lowest) = (folder.join("report"), (f64::MAX, f64::MAX));
    for _ in 0..args.runs {
        let child = Command::new(&args.guard)
            .args(line)
            .stdout(File::create(&report)?)
            .spawn();
        let ended = child
            .with_context(|| format!("cannot run {}", args.guard.display()))?
            .wait4()?;
        ensure!(
            matches!(ended.status.code(), Some(0 | 1)),
            "{line:?} could not run"
        );
        let seconds = (ended.rusage.utime + ended.rusage.stime).as_secs_f64();
        lowest = (
            lowest.0.min(seconds),
            lowest
                .1
                .min(ended.rusage.maxrss as f64 / f64::from(1 << 20)),
        );
    }
    let output = std::fs::read_to_string(report)?;
    Ok((
        lowest.0,
        lowest.1,
        output.lines().next().unwrap_or_default().to_owned(),
    ))
}

/// One HPA in ten has too low a maximum, one in ten is too slow, and one quota in five is too small.
fn write(path: &Path, size: usize) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    for index in 0..size {
        let (name, team) = (fleet::name(index), index / fleet::SMALL);
        let mut hpa = fleet::hpa(&name, &name);
        let min = 2 + index % 7;
        hpa["spec"]["minReplicas"] = min.into();
        hpa["spec"]["maxReplicas"] = (min * if index % 10 == 0 { 2 } else { 6 }).into();
        if index % 10 == 1 {
            let policy = json!({"type": "Pods", "value": 1, "periodSeconds": 300});
            hpa["spec"]["behavior"] = json!({"scaleUp": {"policies": [policy]}});
        }
        let hard = json!({"requests.cpu": if team % 5 == 0 { "30" } else { "100" }});
        let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "compute"}, "spec": {"hard": hard}});
        let quota = (index % fleet::SMALL == 0).then_some(quota);
        for mut object in [fleet::deployment(&name), hpa].into_iter().chain(quota) {
            object["metadata"]["namespace"] = format!("team-{team}").into();
            write!(file, "---\n{}", serde_saphyr::to_string(&object)?)?;
        }
    }
    Ok(file.flush()?)
}
