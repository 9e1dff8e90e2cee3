//! The differential test of release histories: real Helm and kubectl play each one in a guarded
//! and an unguarded namespace, step by step.
//!
//! ```text
//! generate -> History -> play -+-> unguarded Site -> the HPA controller's complaints -+-> judge
//!                              +-> guarded Site ---> denials, warnings and objects ---+
//! ```
//!
//! The generator knows nothing about which releases work. Each step ends in one [`Agreement`],
//! which the [`Report`] counts for each [`Variant`] of the install.

mod agreement;
mod edits;
mod generate;
mod helm_proxy;
mod history;
mod judge;
mod manifests;
mod play;
mod record;
mod replicas;
mod report;
mod scenarios;
mod site;
mod stage;
mod tool;

use std::path::Path;

use anyhow::Result;

pub use agreement::Agreement;
pub use generate::generate;
pub use history::{History, Variant};
pub use report::Report;

use super::on_threads;
use stage::Stage;

/// Histories under way at once: enough to keep two cores busy while some wait for a controller.
/// Each HPA costs a sync every period, so more would be slower.
const WORKERS: usize = 12;

/// Plays each history against the controller and the guard at this path.
pub fn run(guard: &Path, histories: &[History]) -> Result<Report> {
    let stage = Stage::start(guard)?;
    let mut report = Report::default();
    for variant in Variant::ALL {
        let batch: Vec<_> = histories
            .iter()
            .filter(|history| history.variant == variant)
            .collect();
        if batch.is_empty() {
            continue;
        }
        let _install = stage.install(variant)?;
        let records = on_threads(WORKERS, variant.name(), &batch, |history| {
            Ok(play::play(&stage, history))
        })?;
        for (history, record) in batch.into_iter().zip(records) {
            report.add(history, &record);
        }
    }
    Ok(report)
}
