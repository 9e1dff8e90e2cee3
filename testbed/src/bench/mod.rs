//! Benchmarks. Each compares things within one run, since absolute figures belong to the machine.

mod baselines;
pub mod bursts;
mod charts;
pub mod check;
pub mod findings;
mod latency;
mod load;
pub mod races;
pub mod releases;
pub mod simulate;
pub mod soak;
pub mod webhook;

pub use baselines::{FloorArgs, floor};

use testbed::fleet;
