//! Whether the time and the memory of `hpa-guard check` grow in step with its input.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::Scratch;
use testbed::stress::Crowd;
use wait4::Wait4;

use super::fleet;

const SIZES: [usize; 2] = [1_000, 10_000];
/// Linear growth gives 10, and quadratic 100. The rest is room for sorting, caches and noise.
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

#[derive(Clone, Copy, PartialEq)]
enum Input {
    Healthy,
    Broken,
    BrokenList,
    /// The renderer only prints the file, so that its own time does not count.
    Chart,
    Kustomization,
    /// As many objects as workloads, all of which select every workload.
    Crowded(Crowd),
}

struct Cost {
    cpu_seconds: f64,
    peak_mib: f64,
}

pub fn run(args: Args) -> Result<()> {
    let scratch = Scratch::new()?;
    println!(
        "Autoscaled workloads with their Services and Ingresses, in one namespace and one file.\n"
    );
    println!(
        "| Input | CPU, 1,000 | CPU, 10,000 | Ratio | Peak memory, 1,000 | Peak memory, 10,000 | \
         Ratio |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    let mut highest: f64 = 0.0;
    for (input, name) in [
        (Input::Healthy, "YAML, no findings"),
        (Input::Broken, "YAML, a finding on each"),
        (Input::BrokenList, "One line of JSON, a finding on each"),
        (Input::Chart, "One chart, a finding on each"),
        (Input::Kustomization, "One kustomization, a finding on each"),
        (Input::Crowded(Crowd::Pdb), "One PDB for all"),
        (Input::Crowded(Crowd::Services), "Every Service selects all"),
        (
            Input::Crowded(Crowd::ClientIpServices),
            "The same with `ClientIP`",
        ),
        (
            Input::Crowded(Crowd::CookieIngresses),
            "Every Ingress has a cookie, and leads to all",
        ),
    ] {
        let [small, large] = SIZES.map(|size| measure(&args, scratch.path(), input, size));
        let (small, large) = (small?, large?);
        let (time, memory) = (
            large.cpu_seconds / small.cpu_seconds,
            large.peak_mib / small.peak_mib,
        );
        println!(
            "| {name} | {:.2} s | {:.2} s | {time:.1} | {:.0} MiB | {:.0} MiB | {memory:.1} |",
            small.cpu_seconds, large.cpu_seconds, small.peak_mib, large.peak_mib
        );
        highest = highest.max(time).max(memory);
    }
    ensure!(
        highest <= HIGHEST_RATIO,
        "ten times the input cost {highest:.1} times as much"
    );
    super::charts::run(&args.guard)
}

fn measure(args: &Args, folder: &Path, input: Input, size: usize) -> Result<Cost> {
    let (source, report) = (folder.join("source"), folder.join("report"));
    let manifests = source.join("templates/all.yaml");
    std::fs::remove_dir_all(&source).ok();
    std::fs::create_dir_all(source.join("templates"))?;
    write(&manifests, input, size)?;
    let (place, index) = match input {
        Input::Chart => ("chart", Some(("Chart.yaml", "name: all"))),
        Input::Kustomization => (
            "kustomization",
            Some(("kustomization.yaml", "resources: [templates/all.yaml]")),
        ),
        _ => ("file", None),
    };
    if let Some((name, text)) = index {
        std::fs::write(source.join(name), text)?;
    }
    let print = format!("sh -c 'cat \"$0\"' {}", manifests.display());
    let outcome = match input {
        Input::Healthy | Input::Crowded(Crowd::Pdb | Crowd::Services) => "no findings".to_owned(),
        Input::Crowded(_) => format!("{size} warnings"),
        _ => format!("{size} denials"),
    };
    let expected = format!("in 1 {place}: {outcome}.");

    let mut lowest = Cost {
        cpu_seconds: f64::MAX,
        peak_mib: f64::MAX,
    };
    for _ in 0..args.runs {
        let child = Command::new(&args.guard)
            .arg("check")
            .arg(&source)
            .args(["--helm-command", &print, "--kustomize-command", &print])
            .stdout(File::create(&report)?)
            .spawn();
        let usage = child
            .with_context(|| format!("cannot run {}", args.guard.display()))?
            .wait4()?
            .rusage;
        let summary = last_line(&report)?;
        ensure!(
            summary.ends_with(&expected),
            "expected {expected:?}, and got {summary:?}"
        );
        lowest.cpu_seconds = lowest
            .cpu_seconds
            .min((usage.utime + usage.stime).as_secs_f64());
        lowest.peak_mib = lowest
            .peak_mib
            .min(usage.maxrss as f64 / f64::from(1 << 20));
    }
    Ok(lowest)
}

// A child's peak starts at its parent's, so this process holds neither a whole input nor a whole
// report.
fn write(path: &Path, input: Input, size: usize) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    let applications = (0..size).flat_map(|index| fleet::application(&fleet::name(index)));
    let objects: Box<dyn Iterator<Item = Value>> = match input {
        Input::Healthy => Box::new(applications),
        Input::Crowded(crowd) => Box::new(crowd.objects(size, size)),
        _ => Box::new(applications.map(with_a_bare_container)),
    };
    if input == Input::BrokenList {
        write!(file, r#"{{"apiVersion":"v1","kind":"List","items":["#)?;
        for (index, object) in objects.enumerate() {
            write!(file, "{}{object}", if index == 0 { "" } else { "," })?;
        }
        write!(file, "]}}")?;
    } else {
        for object in objects {
            let source = if input == Input::Chart {
                "# Source: all/templates/all.yaml\n"
            } else {
                ""
            };
            write!(file, "---\n{source}{}", serde_saphyr::to_string(&object)?)?;
        }
    }
    Ok(file.flush()?)
}

fn with_a_bare_container(mut object: Value) -> Value {
    if let Some(Value::Array(containers)) = object.pointer_mut("/spec/template/spec/containers") {
        containers.push(json!({"name": "bare", "image": "busybox", "resources": {"requests": {"memory": "8Mi"}}}));
    }
    object
}

fn last_line(path: &Path) -> Result<String> {
    let lines = std::io::BufRead::lines(std::io::BufReader::new(File::open(path)?));
    Ok(lines.last().transpose()?.unwrap_or_default())
}
