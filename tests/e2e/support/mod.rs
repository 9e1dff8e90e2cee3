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

/// Polls until `check` holds.
#[track_caller]
pub fn eventually(what: &str, mut check: impl FnMut() -> bool) {
    testbed::wait_for(what, || Ok(check().then_some(()))).unwrap();
}
