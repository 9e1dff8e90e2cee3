//! Benchmarks. Each compares things within one run, since absolute figures belong to the machine.

mod baselines;
pub mod check;
mod fleet;
mod latency;
mod load;
pub mod soak;
pub mod webhook;

pub use baselines::{FloorArgs, floor};
