//! `testbed conformance`, `releases` and `explanations`: each runs a differential test, and fails
//! on any disagreement. `testbed steps` records the controller's side of one more.

use std::fs::File;
use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use testbed::conformance::{self, explain, fleets, releases, steps};

#[derive(clap::Args)]
pub struct Args {
    /// The hpa-guard binary.
    #[arg(long, value_name = "PATH")]
    guard: PathBuf,
    /// How many set-ups to run.
    #[arg(long, default_value_t = 1100, value_parser = clap::value_parser!(u32).range(1..))]
    count: u32,
    /// Decides the set-ups.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The number of the first set-up, to run one again.
    #[arg(long, default_value_t = 0)]
    first: usize,
}

pub fn run(args: Args) -> Result<()> {
    let setups: Vec<_> = conformance::generate(args.seed)
        .skip(args.first)
        .take(args.count as usize)
        .collect();
    let report = conformance::run(&args.guard, &setups)?;
    write!(stdout(), "{report}")?;
    let count = report.disagreements.len();
    ensure!(
        count == 0,
        "the guard and the controller disagree on {count} of {} set-ups",
        setups.len()
    );
    Ok(())
}

#[derive(clap::Args)]
pub struct ReleaseArgs {
    /// The hpa-guard binary.
    #[arg(long, value_name = "PATH")]
    guard: PathBuf,
    /// How many histories to play, in all variants together.
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u32).range(1..))]
    count: u32,
    /// Decides the histories.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The number of the first history, to play one again.
    #[arg(long, default_value_t = 0)]
    first: usize,
    /// Also print the histories that agree.
    #[arg(long)]
    verbose: bool,
}

pub fn run_releases(args: ReleaseArgs) -> Result<()> {
    let histories: Vec<_> = releases::generate(args.seed)
        .skip(args.first)
        .take(args.count as usize)
        .collect();
    let report = releases::run(&args.guard, &histories)?;
    if args.verbose {
        writeln!(stdout(), "{}", report.agreements.join("\n"))?;
    }
    write!(stdout(), "{report}")?;
    let count = report.disagreements.len();
    ensure!(
        count == 0,
        "the guarded and the unguarded run disagree on {count} of {} histories",
        histories.len()
    );
    Ok(())
}

#[derive(clap::Args)]
pub struct ExplainArgs {
    /// The hpa-guard binary.
    #[arg(long, value_name = "PATH")]
    guard: PathBuf,
    /// How many set-ups to put to the HPA controller.
    #[arg(long, default_value_t = 400)]
    decisions: usize,
    /// How many to put to the scheduler.
    #[arg(long, default_value_t = 150)]
    placements: usize,
    /// Decides the set-ups.
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

pub fn run_explanations(args: ExplainArgs) -> Result<()> {
    let decisions = explain::decisions(&args.guard, args.seed, args.decisions)?;
    write!(stdout(), "{decisions}")?;
    let placements = explain::placements(&args.guard, args.seed, args.placements)?;
    write!(stdout(), "{placements}")?;
    let count = decisions.disagreements.len() + placements.disagreements.len();
    ensure!(count == 0, "explain is wrong about {count} set-ups");
    Ok(())
}

#[derive(clap::Args)]
pub struct FleetArgs {
    /// The hpa-guard binary.
    #[arg(long, value_name = "PATH")]
    guard: PathBuf,
    /// How many fleets to play.
    #[arg(long, default_value_t = 120)]
    count: usize,
    /// Decides the fleets.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The number of the first fleet, to play one again.
    #[arg(long, default_value_t = 0)]
    first: usize,
}

pub fn run_fleets(args: FleetArgs) -> Result<()> {
    let report = fleets::run(&args.guard, args.seed, args.first, args.count)?;
    write!(stdout(), "{report}")?;
    let count = report.disagreements.len();
    ensure!(count == 0, "simulate is wrong about {count} fleets");
    Ok(())
}

#[derive(clap::Args)]
pub struct StepArgs {
    /// How many runs to record.
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..))]
    count: u32,
    /// Decides the runs.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Where to write the recording.
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

pub fn record_steps(args: StepArgs) -> Result<()> {
    let mut out =
        File::create(&args.out).with_context(|| format!("cannot write {}", args.out.display()))?;
    steps::record(args.seed, args.count as usize, &mut out)
}
