//! `testbed demo`: plays each incident and each Helm release, and fails unless the guard does
//! what the narration says.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::incidents::INCIDENTS;
use super::releases::RELEASES;
use super::sandbox::Sandbox;
use super::screen::{Style, print};
use super::stage::Stage;

#[derive(clap::Args)]
pub struct Args {
    /// The hpa-guard binary.
    #[arg(long, value_name = "PATH")]
    guard: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    let sandbox = Sandbox::start(&args.guard)?;
    for (number, incident) in (1..).zip(INCIDENTS) {
        print(
            Style::Strong,
            &format!(
                "\n=== Incident {number} of {}: {}",
                INCIDENTS.len(),
                incident.title
            ),
        )?;
        let stage = Stage::new(&sandbox, format!("incident-{number}"), incident.folder)?;
        (incident.play)(&stage)
            .with_context(|| format!("incident {number} did not go as expected"))?;
    }
    print(Style::Strong, "\n=== A pod with no requests")?;
    bare_pod(&Stage::without_files(&sandbox, "pods".to_owned())?)?;
    for (number, release) in (1..).zip(RELEASES) {
        let (count, title) = (RELEASES.len(), release.title);
        let heading = format!("\n=== Helm release {number} of {count}: {title}");
        print(Style::Strong, &heading)?;
        let stage = Stage::without_files(&sandbox, format!("release-{number}"))?;
        (release.play)(&stage)
            .with_context(|| format!("release {number} did not go as expected"))?;
    }
    print(Style::Strong, "\n=== A service that is valid, and too slow")?;
    super::simulation::play(&sandbox).context("the simulation did not go as expected")?;
    print(
        Style::Good,
        "\nEvery incident was caught, and every fix admitted. Try your own files: make playground",
    )?;
    sandbox.stop()
}

fn bare_pod(stage: &Stage) -> Result<()> {
    const REQUESTS: &str = r#"--overrides={"spec":{"containers":[{"name":"web","resources":{"requests":{"cpu":"100m"}}}]}}"#;
    let run = ["run", "web", "--image=nginx:1.27", "-n", &stage.namespace];
    testbed::wait_for("the default service account", || {
        Ok(stage.read("serviceaccount/default", ".kind").ok())
    })?;
    stage.narrate("This install has pod-without-requests at deny.")?;
    stage
        .show(&run)?
        .denied("pod-without-requests", &["Pod web"])?;
    stage
        .show(&[&run[..], &["--override-type=strategic", REQUESTS]].concat())?
        .clean()
}
