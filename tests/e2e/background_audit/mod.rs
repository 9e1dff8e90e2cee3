//! The audit inside the server. It sees every namespace that opted in, so each test has a cluster
//! of its own.

mod blocked;
mod crowds;
mod rounds;

use std::path::PathBuf;

use testbed::{Api, Cluster, Crd, Guard, GuardOptions, Manifest, repository};

use crate::support::auditing::*;
use crate::support::*;

const OPTED_IN: &[(&str, &str)] = &[(MODE, "audit")];
const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/hpa-guard/leases/hpa-guard-audit";

/// A private cluster has no metrics API, which would give every HPA a warning.
fn options(interval: &str) -> GuardOptions {
    guard_options().args([
        "--audit-interval",
        interval,
        "--shutdown-delay",
        "0",
        "--rule",
        "metrics-unavailable=off",
    ])
}

/// With no webhook configuration, so that it learns of writes only by auditing.
fn replica(cluster: &Cluster, options: GuardOptions) -> Guard {
    let mut guard = Guard::spawn(cluster, options).unwrap();
    guard.wait_until_ready().unwrap();
    guard
}

/// A kubeconfig with the rights that the chart gives, and no others.
fn as_installed(cluster: &Cluster) -> PathBuf {
    let namespace = cluster.create_namespace("hpa-guard", &[]).unwrap();
    for object in Manifest::load(&repository().join("deploy/hpa-guard.yaml"))
        .unwrap()
        .objects
    {
        match text(&object["kind"]) {
            "ClusterRole" | "ClusterRoleBinding" => cluster.api().apply(&object).ok().unwrap(),
            "ServiceAccount" | "Role" | "RoleBinding" => namespace.apply(&object).ok().unwrap(),
            _ => {}
        }
    }
    let kubectl = |line: &str| {
        cluster
            .kubectl(["-n", "hpa-guard"])
            .args(line.split(' '))
            .run()
    };
    let may = |right| {
        kubectl(&format!(
            "auth can-i {right} --as=system:serviceaccount:hpa-guard:hpa-guard"
        ))
        .success
    };
    eventually("the rights", || may("create leases") && may("list pods"));
    cluster
        .kubeconfig_for(
            "installed",
            kubectl("create token hpa-guard")
                .assert_clean()
                .stdout
                .trim(),
        )
        .unwrap()
}

fn gauge(guard: &Guard, name: &str) -> f64 {
    guard
        .metrics()
        .unwrap()
        .sum(&format!("hpa_guard_audit_{name}"), &[])
}

fn found(guard: &Guard, rule: &str, level: &str) -> f64 {
    guard.metrics().unwrap().sum(
        "hpa_guard_audit_findings",
        &[("rule", rule), ("level", level)],
    )
}

/// Waits until a round has both begun and ended.
fn whole_round(guard: &Guard) {
    for _ in 0..2 {
        let last = gauge(guard, "last_success_timestamp_seconds");
        eventually("a round", || {
            gauge(guard, "last_success_timestamp_seconds") > last
        });
    }
}

/// The fields and values that the OpenReports API defines. The API server refuses an apply with any
/// other.
fn install_reports(cluster: &Cluster) {
    let object = |properties: Value| json!({"type": "object", "properties": properties});
    let array = |items: Value| json!({"type": "array", "items": items});
    let each = |names: &[&str], kind: &str| {
        object(
            names
                .iter()
                .map(|name| (*name, json!({"type": kind})))
                .collect(),
        )
    };
    let outcome = json!({"type": "string", "enum": ["pass", "fail", "warn", "error", "skip"]});
    let result = each(
        &["source", "policy", "rule", "category", "message"],
        "string",
    )
    .set("/required", json!(["policy"]))
    .set("/properties/result", outcome.clone())
    .set(
        "/properties/severity",
        json!({"type": "string", "enum": ["critical", "high", "medium", "low", "info"]}),
    )
    .set("/properties/scored", json!({"type": "boolean"}))
    .set(
        "/properties/timestamp",
        each(&["seconds", "nanos"], "integer").set("/required", json!(["seconds", "nanos"])),
    )
    .set(
        "/properties/resources",
        array(each(
            &["apiVersion", "kind", "namespace", "name", "uid"],
            "string",
        )),
    )
    .set(
        "/properties/properties",
        json!({"type": "object", "additionalProperties": {"type": "string"}}),
    );
    let report = each(&["source"], "string")
        .set("/properties/summary", each(&["pass", "fail", "warn", "error", "skip"], "integer"))
        .set("/properties/results", array(result))
        .set(
            "/properties/configuration",
            object(json!({"limits": each(&["maxResults"], "integer").set("/properties/statusFilter", array(outcome))})),
        );
    let crd = Crd {
        group: "openreports.io",
        version: "v1alpha1",
        kind: "Report",
        scalable: false,
    };
    crd.install(cluster).unwrap();
    cluster
        .api()
        .apply(
            &crd.definition()
                .set("/spec/versions/0/schema/openAPIV3Schema", report),
        )
        .assert_admitted();
}

fn report(namespace: &Api) -> testbed::Outcome {
    namespace
        .get(&json!({"apiVersion": "openreports.io/v1alpha1", "kind": "Report", "metadata": {"name": "hpa-guard"}}))
}

/// Each result as `result rule`.
fn reported(namespace: &Api) -> Vec<String> {
    let results = report(namespace).json()["results"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    results
        .iter()
        .map(|result| format!("{} {}", text(&result["result"]), text(&result["policy"])))
        .collect()
}

/// Each Event as `action reason name`, sorted. None may be a series.
fn events(cluster: &Cluster, namespace: &str) -> Vec<String> {
    let list = cluster
        .api()
        .get_path(&format!(
            "/apis/events.k8s.io/v1/namespaces/{namespace}/events"
        ))
        .json();
    let line = |event: &Value| {
        assert!(
            event["series"].is_null() && text(&event["note"]).contains("Fix: "),
            "{event}"
        );
        format!(
            "{} {} {}",
            text(&event["action"]),
            text(&event["reason"]),
            text(&event["regarding"]["name"])
        )
    };
    let mut events: Vec<String> = list["items"].as_array().unwrap().iter().map(line).collect();
    events.sort();
    events
}

/// The API server's own count.
fn writes_of(cluster: &Cluster, resource: &str) -> f64 {
    let metrics = testbed::Metrics(cluster.api().get_path("/metrics").stdout);
    let count = |verb| {
        metrics.sum(
            "apiserver_request_total",
            &[("resource", resource), ("verb", verb)],
        )
    };
    ["APPLY", "PATCH", "POST", "PUT", "DELETE"]
        .into_iter()
        .map(count)
        .sum()
}
