//! The command line: one file a command.

mod audit;
mod check;
mod completions;
mod doctor;
mod explain;
mod installed_policy;
mod kube_options;
mod logging;
mod policy_file;
mod progress;
mod render_options;
mod rule_options;
mod rules;
mod serve;
mod simulate;
mod tls_options;

use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Stops broken autoscaling before it is stored.
#[derive(Parser)]
#[command(name = "hpa-guard", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the admission webhook
    Serve(Box<serve::Serve>),
    /// Find what is already broken in a cluster, with read rights only
    Audit(Box<audit::Audit>),
    /// Check manifests before they are applied
    Check(Box<check::Check>),
    /// Say why an HPA is not scaling, and how far it can go
    Explain(Box<explain::Explain>),
    /// Play a load against the HPAs of a cluster or of files, and say which fall short
    Simulate(Box<simulate::Simulate>),
    /// List the rules, or explain one
    Rules(rules::Rules),
    /// Check that an install works, and say why if it does not
    Doctor(doctor::Doctor),
    /// Wait until the API server confines the pod preview to dry runs. The chart runs this
    #[command(hide = true)]
    AwaitPolicy(doctor::AwaitPolicy),
    /// Print a shell's completion script
    Completions(completions::Completions),
}

pub fn run() -> ExitCode {
    let cli = Cli::parse_from(arguments());
    crate::tls::provider().install_default().ok();
    let outcome = match cli.command {
        Command::Serve(serve) => block_on(serve.run()),
        Command::Audit(audit) => block_on(audit.run()),
        Command::Check(check) => block_on(check.run()),
        Command::Explain(explain) => block_on(explain.run()),
        Command::Simulate(simulate) => block_on(simulate.run()),
        Command::Rules(rules) => rules.run(),
        Command::Doctor(doctor) => block_on(doctor.run()),
        Command::AwaitPolicy(wait) => block_on(wait.run()),
        Command::Completions(completions) => completions.run(),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {}", crate::text::printable(&format!("{error:#}")));
        ExitCode::from(crate::COULD_NOT_RUN)
    })
}

/// kubectl runs a copy or link named `kubectl-hpa_guard` as a plugin. Help then shows what the user
/// typed.
fn arguments() -> impl Iterator<Item = OsString> {
    let is_plugin = |program: &OsString| {
        Path::new(program)
            .file_stem()
            .is_some_and(|name| name == "kubectl-hpa_guard")
    };
    let mut arguments = std::env::args_os();
    let program = arguments.next().map(|program| {
        if is_plugin(&program) {
            "kubectl hpa-guard".into()
        } else {
            program
        }
    });
    program.into_iter().chain(arguments)
}

/// Unlike `print!`, this does not panic when the reader is `head`.
fn print(text: &str) -> std::io::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

fn block_on(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    // A node's every core would each get a thread, and its memory, for no gain.
    let threads = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 4));
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(command);
    runtime.shutdown_background();
    outcome
}
