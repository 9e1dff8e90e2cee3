//! `hpa-guard explain`, and what the audit says of the same HPAs, with no guard installed.

mod agreement;
mod blockers;
mod incidents;
mod reads;
mod reports;

use testbed::{Outcome, Usage};

use crate::support::auditing::{hpa_guard, text};
use crate::support::*;

/// A namespace that is not guarded, in which each container uses this much cpu.
fn under_load(cpu: &str) -> Namespace<'static> {
    let ns = bed().namespace(None);
    shared()
        .metrics
        .set_usage(&ns.name, Usage::new(cpu, "32Mi"));
    ns
}

fn run(ns: &Namespace, line: &str) -> Outcome {
    hpa_guard(
        bed().cluster.kubeconfig(),
        &format!("{line} -n {}", ns.name),
    )
}

/// Waits until `explain` has a blocker of this id with this text, and returns it.
#[track_caller]
fn blocker(explain: impl Fn() -> Outcome, id: &str, message: &str) -> Value {
    let (mut last, mut found) = (Outcome::default(), None);
    let waited = testbed::wait_for(id, || {
        last = explain();
        let blockers = last.json()["blockers"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        found = blockers
            .into_iter()
            .find(|blocker| blocker["id"] == id && text(&blocker["message"]).contains(message));
        Ok(found.take())
    });
    let found = waited.unwrap_or_else(|_| panic!("expected [{id}] with {message:?}: {last}"));
    assert_eq!(last.code, Some(1), "{last}");
    found
}

#[track_caller]
fn blocked(ns: &Namespace, id: &str, message: &str) -> Value {
    blocker(|| run(ns, "explain deployment/web -o json"), id, message)
}

/// Runs the kubectl command in a blocker's fix, as a shell would.
#[track_caller]
fn follow(blocker: &Value) {
    let fix = text(&blocker["fix"]);
    let command = fix
        .split_once("kubectl ")
        .and_then(|(_, rest)| rest.split('`').next())
        .unwrap();
    bed()
        .cluster
        .kubectl(shlex::split(command).unwrap())
        .run()
        .assert_admitted();
}

#[track_caller]
fn eventually_free(ns: &Namespace) {
    eventually("nothing to block", || {
        run(ns, "explain deployment/web").code == Some(0)
    });
}

fn quota(hard: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "compute"}, "spec": {"hard": hard}})
}
