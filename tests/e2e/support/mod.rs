//! What every topic needs: a cluster with a guard, and objects to send to it.

pub mod auditing;
mod bed;
mod custom;
mod fronts;
mod objects;
mod replicas;
mod repository;

pub use bed::*;
pub use custom::*;
pub use fronts::*;
pub use objects::*;
pub use replicas::*;
pub use repository::*;
pub use serde_json::{Value, json};
use testbed::{Api, Outcome, Progress};

/// Polls until `check` holds.
#[track_caller]
pub fn eventually(what: &str, mut check: impl FnMut() -> bool) {
    testbed::wait_for(what, || Ok(check().then_some(()))).unwrap();
}

/// Polls until `count` reaches `goal`, for as long as it keeps growing.
#[track_caller]
pub fn eventually_reaches(what: &str, goal: usize, mut count: impl FnMut() -> usize) {
    let waited = testbed::wait_for_progress(what, || {
        let count = count();
        Ok(if count >= goal {
            Progress::Done(())
        } else {
            Progress::Reached(count)
        })
    });
    waited.unwrap();
}

/// Repeats a request whose review ran out of time, which on a busy machine says nothing about the
/// verdict.
///
/// The guard's deadline is at most 7 s, whatever timeout a test sets. If every attempt is late, the
/// last is returned.
pub fn in_time(mut request: impl FnMut() -> Outcome) -> Outcome {
    const ATTEMPTS: usize = 10;
    for _ in 1..ATTEMPTS {
        let outcome = request();
        if !is_late(&outcome) {
            return outcome;
        }
        eprintln!("out of time, so trying again: {outcome}");
    }
    request()
}

/// [`in_time`] for a create. A late review admits the object, so it is deleted before the next
/// attempt.
pub fn create_in_time(api: &Api, object: &Value) -> Outcome {
    in_time(|| {
        let outcome = api.create(object);
        if outcome.success && is_late(&outcome) {
            api.delete(object).assert_admitted();
        }
        outcome
    })
}

/// Whether the guard said that its deadline passed. A call that it never answered is a failure, and
/// is not late.
fn is_late(outcome: &Outcome) -> bool {
    const LATE_READ: &str = "no answer in time";
    // A review that is posted straight to the guard has its warnings in the body.
    outcome.status == Some(408)
        || outcome.is_warned("check-incomplete", &[LATE_READ])
        || outcome.json()["response"]["warnings"]
            .to_string()
            .contains(LATE_READ)
}

/// A write that sends the version that it has just read loses if a controller writes the status
/// meanwhile.
pub fn without_conflict(write: impl FnMut() -> Outcome) -> Outcome {
    let is_conflict = |outcome: &Outcome| outcome.stderr.contains("the object has been modified");
    std::iter::repeat_with(write)
        .take(50)
        .find(|outcome| !is_conflict(outcome))
        .expect("a write with no conflict")
}
