//! Checks manifests before they are applied: by themselves, or over a live cluster.
//!
//! Loose files are one set of objects, and each chart and each kustomization is another. `sets`
//! renders them and adds their reports up, and `baseline` then hides what is known. `fix` makes
//! the fixes of the rest in the files.

mod atomic;
mod baseline;
mod cluster;
mod diff;
mod files;
mod fix;
mod sets;

pub use baseline::Baseline;
pub use cluster::against_cluster;
pub use files::{by_themselves, view_of_files};
pub use fix::{Fixer, Outcome};
pub use sets::judge_sets;
