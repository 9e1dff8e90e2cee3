//! What a real control plane cannot show in a test: hours of Events, and later versions.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::Diagnosis;
use crate::model::{Hpa, Rescale};
use crate::snapshot::{Answer, Runtime, Snapshot, View};
use crate::testing::{World, deployment, hpa};

const APP: &str = "containers: [{name: app, resources: {requests: {cpu: 100m}}}]";
const UP: &str = "New size: 4; reason: cpu resource utilization above target";
const DOWN: &str = "New size: 2; reason: All metrics below target";
const COMBINED: &str = "(combined from similar events): New size: 4; reason: above target";

fn blockers(yaml: &str, events: Vec<Rescale>) -> String {
    let world = World::new(yaml);
    let view = world.view();
    let hpa = view.all::<Hpa>()[0];
    let runtime = Runtime {
        rescales: Answer::Given(BTreeMap::from([(hpa.meta.uid.clone(), events)])),
        ..Runtime::default()
    };
    let view = View {
        runtime: Some(&runtime),
        ..view
    };
    let snapshot = Snapshot::new(&view, &hpa.target, None);
    let blockers = Diagnosis::of(&snapshot, hpa, &runtime).blockers;
    Vec::from_iter(blockers.iter().map(|it| it.id.to_string())).join(" ")
}

fn with_replicas(count: i32) -> String {
    deployment("", APP).replace(
        "spec: {selector",
        &format!("spec: {{replicas: {count}, selector"),
    )
}

/// It came `count` times, from `first` to `last` minutes ago.
fn event(message: &str, count: u32, first: i64, last: i64) -> Rescale {
    let ago = |minutes| Timestamp::default() - SignedDuration::from_mins(minutes);
    let event = json!({"message": message, "count": count, "firstTimestamp": ago(first), "lastTimestamp": ago(last)});
    serde_json::from_value(event).unwrap()
}

#[test]
fn events_show_flapping_and_resets() {
    let both = |count, first, last| [UP, DOWN].map(|it| event(it, count, first, last)).to_vec();
    let cases = [
        ("six cycles in an hour", both(6, 50, 2), "flapping"),
        ("two cycles", both(2, 50, 2), ""),
        ("it stopped half an hour ago", both(6, 50, 30), ""),
        ("a cycle an hour, for a day", both(24, 24 * 60, 2), ""),
        ("the window now outlasts the cycles", both(6, 12, 2), ""),
        ("one step up twice", vec![event(UP, 2, 10, 1)], "conflict"),
        (
            "the step down may have expired",
            vec![event(UP, 2, 90, 1)],
            "",
        ),
        (
            "a long ramp",
            vec![event(UP, 1, 9, 9), event(COMBINED, 6, 5, 1)],
            "",
        ),
    ];
    for (title, events, expected) in cases {
        let yaml = with_replicas(2) + &hpa("web", "");
        assert_eq!(blockers(&yaml, events), expected, "{title}");
    }
}

#[test]
fn a_current_controller_wakes_only_a_target_that_it_took_to_zero() {
    let queue =
        "{type: External, external: {metric: {name: queue}, target: {type: Value, value: 5}}}";
    for (scaled_to_zero, expected) in [("True", ""), ("False", "paused")] {
        let status =
            format!("status: {{conditions: [{{type: ScaledToZero, status: '{scaled_to_zero}'}}]}}");
        let hpa =
            hpa("web", queue).replace("spec: {", &format!("{status}, spec: {{minReplicas: 0, "));
        assert_eq!(blockers(&(with_replicas(0) + &hpa), Vec::new()), expected);
    }
}

#[test]
fn every_complaint_of_the_controller_is_a_blocker() {
    for (condition, reason, expected) in [
        ("AbleToScale", "FailedGetScale", "no-target"),
        ("AbleToScale", "FailedUpdateScale", "scale-refused"),
        ("ScalingActive", "AmbiguousSelector", "conflict"),
        ("ScalingActive", "SomethingNew", "metric-unavailable"),
    ] {
        let status = format!(
            "status: {{conditions: [{{type: {condition}, status: 'False', reason: {reason}}}]}}"
        );
        let hpa = hpa("web", "").replace("spec: {", &format!("{status}, spec: {{"));
        assert_eq!(blockers(&(with_replicas(2) + &hpa), Vec::new()), expected);
    }
}
