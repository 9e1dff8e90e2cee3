//! `check` follows Flux and Argo CD, and says what it did not see.

mod argocd;
mod fetching;
mod flux;
mod generate;
mod reporting;

use std::collections::BTreeMap;

use testbed::{Helm, Outcome};

use crate::support::auditing::text;
use crate::support::*;

/// The spec of each workload and HPA, by `kind namespace/name`.
type Objects = BTreeMap<String, Value>;

/// How many repositories are generated for each tool.
fn repository_count() -> u64 {
    std::env::var("HPA_GUARD_REPOSITORIES").map_or(4, |it| it.parse().unwrap())
}

fn by_name<'v>(objects: impl IntoIterator<Item = &'v Value>) -> Objects {
    let mut specs = Objects::new();
    for object in objects {
        if let kind @ ("Deployment" | "HorizontalPodAutoscaler") = text(&object["kind"]) {
            let [namespace, name] = ["namespace", "name"].map(|key| text(&object["metadata"][key]));
            specs.insert(format!("{kind} {namespace}/{name}"), object["spec"].clone());
        }
    }
    specs
}

impl Repository {
    fn put(&self, name: &str, objects: &[Value]) {
        let documents = objects
            .iter()
            .map(|it| serde_saphyr::to_string(it).unwrap());
        self.write(name, &Vec::from_iter(documents).join("---\n"));
    }

    /// Chart `app`, whose values reach its Deployment and its HPA.
    fn app_chart(&self) {
        self.chart("app", "", include_str!("app.tpl"));
        self.write(
            "charts/app/values.yaml",
            "{cpu: 100m, max: 5, note: default, limits: {cpu: 2}}",
        );
    }

    /// The report of `check .`, and what it judged.
    #[track_caller]
    fn judged(&self, flags: &[&str]) -> (Outcome, Objects) {
        let outcome = self.check(&[&[".", "--write-objects", ".judged"], flags].concat());
        let lines = self.read(".judged");
        let objects: Vec<Value> = lines.lines().map(|it| it.parse().unwrap()).collect();
        (outcome, by_name(&objects))
    }
}

fn named(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "ops"}, "spec": spec})
}

fn flux_kustomization(name: &str, path: &str) -> Value {
    let spec = json!({"interval": "1m", "prune": true, "path": path, "sourceRef": {"kind": "GitRepository", "name": "fleet"}});
    named(
        "kustomize.toolkit.fluxcd.io/v1",
        "Kustomization",
        name,
        spec,
    )
}

fn helm_release(name: &str, chart: &str, source_kind: &str) -> Value {
    let chart = json!({"chart": chart, "sourceRef": {"kind": source_kind, "name": "fleet"}});
    named(
        "helm.toolkit.fluxcd.io/v2",
        "HelmRelease",
        name,
        json!({"chart": {"spec": chart}}),
    )
}

fn application(name: &str, source: Value) -> Value {
    let destination = json!({"server": "https://kubernetes.default.svc", "namespace": name});
    let spec = json!({"project": "default", "destination": destination, "source": source});
    named("argoproj.io/v1alpha1", "Application", name, spec)
}

#[track_caller]
fn assert_notes(outcome: &Outcome, wanted: &str) {
    let report = outcome.json();
    let mut notes = report["notes"].as_array().unwrap().iter();
    assert!(
        notes.any(|it| text(it).contains(wanted)),
        "expected {wanted:?}: {outcome}"
    );
}
