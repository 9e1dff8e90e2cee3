//! What `check` adds to the time that Helm takes to render a repository of releases.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;
use testbed::{Helm, Invocation, Scratch, Tools};

const RELEASES: usize = 200;
const HIGHEST_RATIO: f64 = 1.3;

pub fn run(guard: &Path) -> Result<()> {
    let (scratch, helm) = (Scratch::new()?, Tools::default().helm(Helm::V4)?);
    let command = |program: &Path| Invocation::new(program).current_dir(scratch.path());
    command(&helm).args(["create", "chart"]).run().ok()?;
    let values = json!({"autoscaling": {"enabled": true}});
    scratch.write("values.yaml", values.to_string())?;
    let names = Vec::from_iter((0..RELEASES).map(|index| format!("app-{index}")));
    for name in &names {
        let chart =
            json!({"chart": "./chart", "sourceRef": {"kind": "GitRepository", "name": "fleet"}});
        let release = json!({
            "apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": {"name": name},
            "spec": {"chart": {"spec": chart}, "values": values},
        });
        scratch.write(&format!("{name}.yaml"), release.to_string())?;
    }

    // As many at once as `check` renders.
    let at_once = std::thread::available_parallelism()?.get().min(8);
    let render = |share: &[String]| {
        share.iter().try_for_each(|name| {
            let arguments = ["template", name, "./chart", "--values", "values.yaml"];
            command(&helm).args(arguments).run().ok()
        })
    };
    let started = Instant::now();
    let rendered = std::thread::scope(|scope| {
        let shares = names.chunks(RELEASES.div_ceil(at_once));
        let workers = Vec::from_iter(shares.map(|share| scope.spawn(move || render(share))));
        let mut outcomes = workers.into_iter().map(|worker| worker.join());
        outcomes.all(|outcome| outcome.is_ok_and(|it| it.is_ok()))
    });
    let rendering = started.elapsed().as_secs_f64();
    ensure!(rendered, "Helm could not render a chart of its own making");

    let check = command(&guard.canonicalize()?).env("PATH", helm.parent().unwrap_or(&helm));
    let started = Instant::now();
    let outcome = check.args(["check", "."]).run();
    let checking = started.elapsed().as_secs_f64();
    ensure!(
        outcome.stdout.contains(&format!("and {RELEASES} releases")),
        "{outcome}"
    );

    let ratio = checking / rendering;
    println!(
        "\n{RELEASES} releases take {rendering:.1} s to render, and {checking:.1} s to check: \
         {ratio:.2} x (goal: at most {HIGHEST_RATIO})"
    );
    ensure!(
        ratio <= HIGHEST_RATIO,
        "checking took {ratio:.2} times as long as rendering"
    );
    Ok(())
}
