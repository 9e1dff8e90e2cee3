//! hpa-guard is a program, not a library: see its README. This crate only gives the binary its
//! entry point.

#![cfg_attr(
    not(test),
    deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)
)]

mod admission;
mod audit;
mod check;
mod cli;
mod cluster;
mod doctor;
mod explain;
#[cfg(fuzzing)]
pub mod fuzzing;
#[cfg(all(test, not(fuzzing)))]
mod fuzzing;
mod manifests;
mod metrics;
mod model;
mod policy;
mod report;
mod rules;
mod scaling;
mod simulate;
mod snapshot;
#[cfg(any(test, fuzzing))]
mod testing;
mod text;
mod tls;
mod webhook;

#[doc(hidden)]
pub use cli::run;

const USER_AGENT: &str = concat!("hpa-guard/", env!("CARGO_PKG_VERSION"));

/// The exit code of a command that could not run. Clap uses it for a wrong command line too.
const COULD_NOT_RUN: u8 = 2;

#[cfg(test)]
mod layering;
