//! The differential test: generated set-ups go to the real HPA controller and to the guard, which
//! must agree.
//!
//! [`generate`] makes plain manifests and knows nothing about which of them work. The expected
//! answer is what kube-controller-manager writes about them in a namespace that is not guarded.

mod admission;
mod autoscalers;
mod controller;
pub mod explain;
pub mod fleets;
mod generate;
mod judge;
mod quotas;
pub mod releases;
mod report;
mod setup;
mod stage;
pub mod steps;
mod templates;

use std::io::{IsTerminal, stderr};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};

pub use admission::Admission;
pub use controller::Cause;
pub use generate::generate;
pub use judge::Agreement;
pub use quotas::generate_with_quotas;
pub use report::Report;
pub use setup::Setup;
pub use stage::Stage;

/// Set-ups for each control plane. Nothing is cleaned up but HPAs, so this bounds the memory.
const BATCH: usize = 1500;
/// Set-ups under way at once. Each mostly waits for a controller.
const WORKERS: usize = 24;

/// Puts each set-up to the controller and to the guard at this path.
pub fn run(guard: &Path, setups: &[Setup]) -> Result<Report> {
    let mut report = Report::default();
    for batch in setups.chunks(BATCH) {
        let stage = Stage::with_controllers(guard)?;
        report.kubernetes = stage.version()?;
        let answers = in_parallel("with controllers", batch, |setup| {
            let verdict = controller::ask(&stage, setup)?;
            let admission =
                (setup.needs_pods && verdict.is_some()).then(|| Admission::of(&stage, setup));
            Ok((setup, verdict, admission.transpose()?))
        })?;
        drop(stage);

        // Where no controller runs no pod can appear, so the guard has to predict every one.
        let stage = Stage::without_controllers(guard)?;
        let answers = in_parallel(
            "without controllers",
            &answers,
            |(setup, verdict, admission)| {
                let Some(verdict) = verdict.clone() else {
                    return Ok((*setup, None));
                };
                let admission = admission
                    .clone()
                    .map_or_else(|| Admission::of(&stage, setup), Ok)?;
                Ok((*setup, Some((verdict, admission))))
            },
        )?;
        answers
            .into_iter()
            .for_each(|(setup, answers)| report.add(setup, answers));
    }
    Ok(report)
}

/// Maps `items` on several threads, keeping their order. The first error stops them all.
pub fn in_parallel<'a, T: Sync, R: Send>(
    label: &str,
    items: &'a [T],
    work: impl Fn(&'a T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    on_threads(WORKERS, label, items, work)
}

fn on_threads<'a, T: Sync, R: Send>(
    threads: usize,
    label: &str,
    items: &'a [T],
    work: impl Fn(&'a T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let worker = || {
        let mut done = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else {
                return done;
            };
            if index % 100 == 99 && stderr().is_terminal() {
                eprintln!("{label}: {} of {}", index + 1, items.len());
            }
            done.push((
                index,
                work(item).inspect_err(|_| next.store(items.len(), Ordering::Relaxed)),
            ));
        }
    };
    let workers: Vec<_> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(worker)).collect();
        workers
            .into_iter()
            .map(|worker| worker.join().ok())
            .collect()
    });
    let workers: Vec<_> = workers
        .into_iter()
        .collect::<Option<_>>()
        .context("a worker panicked")?;
    let mut results: Vec<_> = workers.into_iter().flatten().collect();
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
