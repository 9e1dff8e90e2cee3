//! `testbed real-test` and `testbed cluster-test`: the image and the manual's own commands, on real
//! nodes.

mod argocd;
mod container;
mod crds;
mod install;
mod manual;
mod node;
mod preview;
mod scaling;
mod shell;
mod shop;
mod traefik;
mod upgrade;
mod writer;

use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::ValueEnum;
use testbed::{Invocation, Scratch};

use install::Install;
use node::RealNode;
use shell::Shell;

#[derive(clap::Args)]
pub struct NodeArgs {
    /// The folder in which scripts/build-image left the image and its program.
    #[arg(long, value_name = "FOLDER")]
    built: PathBuf,
    /// What to test. Without any, everything.
    parts: Vec<Part>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Part {
    Install,
    Container,
    Upgrade,
    Scaling,
    Preview,
    Argocd,
    Traefik,
}

pub fn on_a_confined_node(args: NodeArgs) -> Result<()> {
    let started = Instant::now();
    let node = RealNode::start(&args.built)?;
    let parts = match args.parts.as_slice() {
        [] => Part::value_variants(),
        some => some,
    };
    for part in parts {
        writeln!(std::io::stdout(), "{part:?}")?;
        let played = match part {
            Part::Install => install::play(&node.shell, node::GUARD_IMAGE),
            Part::Container => container::play(&node),
            Part::Upgrade => upgrade::play(&node),
            Part::Scaling => scaling::play(&node),
            Part::Preview => preview::play(&node),
            Part::Argocd => argocd::play(&node),
            Part::Traefik => traefik::play(&node),
        };
        played.with_context(|| format!("{part:?} failed"))?;
    }
    held(format!("all, in {} s", started.elapsed().as_secs()))
}

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// The hpa-guard binary, for `doctor`.
    #[arg(long, value_name = "PATH")]
    guard: PathBuf,
    /// A repository from which the cluster can pull the image, under the chart's version.
    #[arg(long, value_name = "REPOSITORY")]
    image: String,
}

pub fn on_the_current_cluster(args: ClusterArgs) -> Result<()> {
    // A copy, so that a change of context meanwhile cannot send the clean-up to another cluster.
    let current = Invocation::new("kubectl")
        .args(["config", "view", "--minify", "--flatten"])
        .run();
    current.ok()?;
    let scratch = Scratch::new()?;
    let shell = Shell::new(&[args.guard], &scratch.write("kubeconfig", current.stdout)?)?;
    let context = shell.read("kubectl config current-context")?;
    Install::check_is_vacant(&shell)?;
    let removal = install::REMOVAL.join("\n  ");
    writeln!(
        std::io::stdout(),
        "Install, in the context {context}. If you interrupt it, run:\n  {removal}"
    )?;
    install::play(&shell, &args.image)
}

/// Reports something that was checked, and is so.
fn held(what: impl AsRef<str>) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "  ok  {}", what.as_ref())?)
}
