//! What `make demo` and `make playground` run.

mod demo;

use std::process::ExitCode;

use clap::Parser;

/// Runs hpa-guard against a local Kubernetes control plane.
#[derive(Parser)]
enum Command {
    /// Play five real incidents with kubectl, and check that the guard catches each.
    Demo(demo::play::Args),
    /// Keep the control plane and the guard running for your own files, until Ctrl-C.
    Playground(demo::playground::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Demo(args) => demo::play::run(args),
        Command::Playground(args) => demo::playground::run(args),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
