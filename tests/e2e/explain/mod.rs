//! `hpa-guard explain`, and what the audit says of the same HPAs, with no guard installed.

mod agreement;
mod blockers;
mod causes;
mod idle;
mod incidents;
mod reads;
mod reports;

use testbed::{Api, Outcome, Usage};

use crate::support::auditing::{commands, hpa_guard, in_a_shell, text};
use crate::support::*;

/// A namespace that is not guarded, in which each container uses this much cpu.
fn under_load(cpu: &str) -> Namespace<'static> {
    using(cpu, "32Mi")
}

fn using(cpu: &str, memory: &str) -> Namespace<'static> {
    let ns = bed().namespace(None);
    shared()
        .metrics
        .set_usage(&ns.name, Usage::new(cpu, memory));
    ns
}

/// The same, where the pods share this much cpu. Each 50m asks for one pod.
fn sharing(millicores: usize) -> Namespace<'static> {
    let ns = under_load("0");
    shared().metrics.set_load(&ns.name, millicores);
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

#[track_caller]
fn paste(command: &str) {
    in_a_shell(&bed().cluster, command).assert_admitted();
}

/// Runs a blocker's `fix` as it stands, as a script does.
#[track_caller]
fn follow(blocker: &Value) {
    paste(text(&blocker["fix"]));
}

/// The ids of the blockers, the root cause first.
#[track_caller]
fn blockers(ns: &Namespace) -> Vec<String> {
    let answer = run(ns, "explain web -o json").json();
    let blockers = answer["blockers"].as_array().unwrap().iter();
    blockers.map(|it| text(&it["id"]).to_owned()).collect()
}

/// The messages of the audit's `hpa-stuck` warnings.
#[track_caller]
fn stuck(audit: &Outcome) -> Vec<String> {
    let report = audit.json();
    let findings = report["findings"].as_array().unwrap().iter();
    findings
        .filter(|it| it["rule"] == "hpa-stuck" && it["level"] == "warn")
        .map(|it| text(&it["message"]).to_owned())
        .collect()
}

#[track_caller]
fn assert_audit_says_stuck(audit: impl Fn() -> Outcome, cause: &str) {
    let mut last = Vec::new();
    let waited = testbed::wait_for(cause, || {
        last = stuck(&audit());
        Ok(last.iter().any(|it| it.contains(cause)).then_some(()))
    });
    assert!(waited.is_ok(), "expected {cause:?}: {last:?}");
}

/// The audit gives the same cause in the same words.
#[track_caller]
fn assert_audit_agrees(ns: &Namespace, blocker: &Value) {
    let (id, message) = (text(&blocker["id"]), text(&blocker["message"]));
    assert_audit_says_stuck(
        || run(ns, "audit -o json"),
        &format!("HPA web is held back by {id}: {message}"),
    );
}

/// Waits until a condition of HPA `web` has this reason.
#[track_caller]
fn wait_for_reason(api: &Api, reason: &str) {
    eventually(reason, || {
        let stored = api.get(&hpa("web", &deployment("web"))).json();
        let mut conditions = stored["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten();
        conditions.any(|condition| condition["reason"] == reason)
    });
}

/// Once the controller has measured the pods, neither `explain` nor the audit names a blocker.
#[track_caller]
fn assert_quiet(ns: &Namespace) {
    wait_for_reason(ns, "ValidMetricFound");
    let explained = run(ns, "explain web");
    assert!(
        explained.code == Some(0) && explained.stdout.starts_with("HPA web is free to scale"),
        "{explained}"
    );
    assert_eq!(stuck(&run(ns, "audit -o json")), [""; 0]);
}

fn without_window(hpa: &Value) -> Value {
    hpa.set("/spec/behavior/scaleDown/stabilizationWindowSeconds", 0)
}

#[track_caller]
fn eventually_free(ns: &Namespace) {
    eventually("nothing to block", || {
        run(ns, "explain deployment/web").code == Some(0)
    });
}
