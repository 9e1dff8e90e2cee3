//! Fixes, followed to the letter against the real API server and HPA controller.

mod advice;
mod files;
mod first_hpa;
mod offered;
mod owners;

use std::collections::{BTreeMap, BTreeSet};

use testbed::{Cluster, Outcome};

use crate::support::auditing::{commands, hpa_guard, in_a_shell, text};
use crate::support::*;

/// A namespace whose findings are fixed by pasting what the audit prints.
struct Patient<'a> {
    cluster: &'a Cluster,
    namespace: &'a str,
    /// More flags for the audit.
    flags: &'a [String],
}

impl<'a> Patient<'a> {
    fn of(ns: &'a Namespace) -> Self {
        Self {
            cluster: &bed().cluster,
            namespace: &ns.name,
            flags: &[],
        }
    }

    /// The findings of rules, without what the audit adds from the HPAs' status.
    #[track_caller]
    fn findings(&self) -> Vec<Value> {
        let line = format!(
            "audit -o json -n {} {}",
            self.namespace,
            self.flags.join(" ")
        );
        let audit = hpa_guard(self.cluster.kubeconfig(), line.trim());
        let Value::Array(mut findings) = audit.json()["findings"].take() else {
            panic!("no report: {audit}");
        };
        findings.retain(|it| it["rule"] != "hpa-status" && it["rule"] != "hpa-stuck");
        findings
    }

    #[track_caller]
    fn finding(&self, rule: &str) -> Value {
        let findings = self.findings();
        let found = findings.iter().find(|it| it["rule"] == rule);
        found
            .unwrap_or_else(|| panic!("no {rule} in {findings:#?}"))
            .clone()
    }

    fn list(&self, group_version: &str, plural: &str) -> Vec<Value> {
        let path = format!(
            "/apis/{group_version}/namespaces/{}/{plural}",
            self.namespace
        );
        let list = self.cluster.api().get_path(&path).json();
        list["items"].as_array().unwrap().clone()
    }

    fn workloads(&self) -> Vec<Value> {
        [
            self.list("apps/v1", "deployments"),
            self.list("apps/v1", "statefulsets"),
        ]
        .concat()
    }

    fn counts(&self) -> BTreeMap<String, u64> {
        let count = |it: Value| {
            (
                it["metadata"]["uid"].to_string(),
                it["spec"]["replicas"].as_u64().unwrap(),
            )
        };
        self.workloads().into_iter().map(count).collect()
    }

    /// Until each workload has rolled out.
    #[track_caller]
    fn wait_for_pods(&self) {
        let has_rolled_out = |workload: &Value| {
            let (status, wanted) = (&workload["status"], workload["spec"]["replicas"].as_u64());
            let counts = ["replicas", "updatedReplicas", "readyReplicas"];
            status["observedGeneration"] == workload["metadata"]["generation"]
                && counts
                    .iter()
                    .all(|key| status[key].as_u64().or(Some(0)) == wanted)
        };
        eventually("the pods", || self.workloads().iter().all(has_rolled_out));
    }

    /// Until the controller has measured each HPA that needs no adapter.
    #[track_caller]
    fn wait_until_computed(&self) {
        let computes = |hpa: &Value| {
            let mut metrics = hpa["spec"]["metrics"].as_array().unwrap().iter();
            let mut conditions = hpa["status"]["conditions"].as_array().into_iter().flatten();
            metrics.any(|it| !text(&it["type"]).ends_with("Resource"))
                || conditions.any(|it| it["reason"] == "ValidMetricFound")
        };
        let hpas = || self.list("autoscaling/v2", "horizontalpodautoscalers");
        let waited =
            testbed::wait_for("the HPAs", || Ok(hpas().iter().all(computes).then_some(())));
        assert!(waited.is_ok(), "an HPA computes nothing: {:#?}", hpas());
    }

    /// Runs a finding's command. The finding must go, no other come, and no count fall.
    #[track_caller]
    fn follow(&self, finding: &Value, command: &str) {
        let mut allowed = BTreeSet::from_iter(self.findings().iter().map(identity));
        allowed.remove(&identity(finding));
        let counts = self.counts();
        in_a_shell(self.cluster, command).assert_admitted();
        self.wait_for_pods();

        let mut left = Vec::new();
        let waited = testbed::wait_for("the finding to go", || {
            left = self.findings();
            Ok(left
                .iter()
                .all(|it| allowed.contains(&identity(it)))
                .then_some(()))
        });
        assert!(waited.is_ok(), "after `{command}` there is {left:#?}");
        if left.is_empty() {
            self.wait_until_computed();
        }
        for (workload, count) in self.counts() {
            assert!(
                count >= counts[&workload],
                "`{command}` left {count} of {} pods",
                counts[&workload]
            );
        }
    }
}

/// A message may name other numbers afterwards, but it stays about the same containers.
fn identity(finding: &Value) -> String {
    let message = text(&finding["message"]).replace(char::is_numeric, "");
    format!(
        "{} {} {} {message}",
        finding["rule"], finding["kind"], finding["name"]
    )
}

/// The first command that a denial or a warning quotes.
#[track_caller]
fn quoted_command(outcome: &Outcome) -> &str {
    let warnings = outcome.warnings.iter().map(String::as_str);
    let message = outcome.denials().into_iter().chain(warnings).next();
    let command = message.and_then(|it| it.split('`').nth(1));
    command.unwrap_or_else(|| panic!("no command: {outcome}"))
}

#[track_caller]
fn paste(command: &str) {
    in_a_shell(&bed().cluster, command).assert_admitted();
}
