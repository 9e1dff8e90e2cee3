//! What the Makefile runs besides the tests: the demo, the playground, the benchmarks, the
//! differential test and the test on a real node.

mod bench;
mod compare;
mod demo;
mod real;

use std::process::ExitCode;

use clap::Parser;

/// Runs hpa-guard against a local Kubernetes control plane.
#[derive(Parser)]
enum Command {
    /// Play five real incidents with kubectl and two releases with Helm, and check each outcome.
    Demo(demo::play::Args),
    /// Keep the control plane and the guard running for your own files, until Ctrl-C.
    Playground(demo::playground::Args),
    /// Measure the guard in a full cluster, beside OPA and a server that only skims the JSON.
    BenchWebhook(bench::webhook::Args),
    /// Measure how the time and memory of `check` grow from 1,000 workloads to 10,000.
    BenchCheck(bench::check::Args),
    /// Measure what `simulate` costs for an hour of 1,000 HPAs, and of 10,000.
    BenchSimulate(bench::simulate::Args),
    /// Measure what a release costs, and count wrong verdicts in bursts of hundreds of
    /// applications.
    BenchBursts(bench::bursts::Args),
    /// Send racing pairs of writes to two replicas, and count those of which both land.
    BenchRaces(bench::races::Args),
    /// Measure the audit's memory in namespaces with very many findings.
    BenchFindings(bench::findings::Args),
    /// Measure the guard's memory while twenty large Helm releases wait for a slow API server.
    BenchReleases(bench::releases::Args),
    /// Churn objects for some minutes, and check that the guard's memory stays flat.
    Soak(bench::soak::Args),
    /// The server that only skims the JSON. `bench-webhook` starts it.
    #[command(hide = true)]
    Floor(bench::FloorArgs),
    /// Put generated set-ups to the real HPA controller and to the guard, and compare their
    /// answers.
    Conformance(compare::Args),
    /// Play generated release histories with Helm and kubectl, with and without the guard, and
    /// compare what comes of them.
    Releases(compare::ReleaseArgs),
    /// Compare what `explain` says with what the HPA controller and the scheduler then do.
    Explanations(compare::ExplainArgs),
    /// Compare what `simulate` says of generated fleets with what the real controllers then do.
    Fleets(compare::FleetArgs),
    /// Record the counts that the HPA controller sets under changing loads, for hpa-guard's unit
    /// tests to replay.
    Steps(compare::StepArgs),
    /// Start a real node, and test the image on it. Run it through `scripts/confine`.
    RealTest(real::NodeArgs),
    /// Install the guard on the cluster of the current context, test it, and remove it.
    ClusterTest(real::ClusterArgs),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Demo(args) => demo::play::run(args),
        Command::Playground(args) => demo::playground::run(args),
        Command::BenchWebhook(args) => bench::webhook::run(args),
        Command::BenchCheck(args) => bench::check::run(args),
        Command::BenchSimulate(args) => bench::simulate::run(args),
        Command::BenchBursts(args) => bench::bursts::run(args),
        Command::BenchRaces(args) => bench::races::run(args),
        Command::BenchFindings(args) => bench::findings::run(args),
        Command::BenchReleases(args) => bench::releases::run(args),
        Command::Soak(args) => bench::soak::run(args),
        Command::Floor(args) => bench::floor(args),
        Command::Conformance(args) => compare::run(args),
        Command::Releases(args) => compare::run_releases(args),
        Command::Explanations(args) => compare::run_explanations(args),
        Command::Fleets(args) => compare::run_fleets(args),
        Command::Steps(args) => compare::record_steps(args),
        Command::RealTest(args) => real::on_a_confined_node(args),
        Command::ClusterTest(args) => real::on_the_current_cluster(args),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
