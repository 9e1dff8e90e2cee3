//! What every topic needs: a cluster with a guard, and objects to send to it.

pub mod auditing;
mod bed;
mod custom;
mod objects;
mod replicas;

pub use bed::*;
pub use custom::*;
pub use objects::*;
pub use replicas::*;
pub use serde_json::{Value, json};
use testbed::Outcome;

/// Polls until `check` holds.
#[track_caller]
pub fn eventually(what: &str, mut check: impl FnMut() -> bool) {
    testbed::wait_for(what, || Ok(check().then_some(()))).unwrap();
}

/// A write that sends the version that it has just read loses if a controller writes the status meanwhile.
pub fn without_conflict(write: impl FnMut() -> Outcome) -> Outcome {
    let is_conflict = |outcome: &Outcome| outcome.stderr.contains("the object has been modified");
    std::iter::repeat_with(write).take(50).find(|outcome| !is_conflict(outcome)).expect("a write with no conflict")
}
