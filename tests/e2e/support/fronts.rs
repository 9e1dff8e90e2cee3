//! Puts the same objects to `check`, the webhook and the audit.

use std::path::Path;

use serde_json::Value;
use testbed::Outcome;

use super::Bed;
use super::auditing::{hpa_guard, hpa_guard_with, text};

/// Each finding as `level [rule] message. Fix: fixes`.
#[derive(Debug)]
pub struct Findings {
    pub check: Vec<String>,
    /// Of all the writes, in their order.
    pub webhook: Vec<String>,
    pub audit: Vec<String>,
}

impl Findings {
    /// The audit reads through `kubeconfig`.
    pub fn of(bed: &Bed, kubeconfig: &Path, objects: &[Value]) -> Self {
        let (guarded, unguarded) = (bed.namespace(Some("enforce")), bed.namespace(None));
        let mut webhook = Vec::new();
        for object in objects {
            let written = guarded.create(object);
            webhook.extend(written.denials().iter().map(|it| format!("deny {it}")));
            webhook.extend(written.warnings.iter().map(|it| format!("warn {it}")));
            unguarded.create(object).assert_admitted();
        }
        let files = Vec::from_iter(objects);
        let audit = format!("audit -o json -n {}", unguarded.name);
        Self {
            check: of_report(&hpa_guard_with(kubeconfig, "check -o json -", &files)),
            webhook,
            audit: of_report(&hpa_guard(kubeconfig, &audit)),
        }
    }

    /// All three have a finding that starts so, and has this text.
    #[track_caller]
    pub fn assert_all_say(&self, start: &str, wanted: &str) {
        let says_it = |it: &String| it.starts_with(start) && it.contains(wanted);
        let all = [&self.check, &self.webhook, &self.audit];
        assert!(
            all.iter().all(|findings| findings.iter().any(says_it)),
            "expected {start} with {wanted:?}: {self:#?}"
        );
    }

    #[track_caller]
    pub fn assert_none_says(&self, unwanted: &str) {
        let mut all = self.check.iter().chain(&self.webhook).chain(&self.audit);
        assert!(!all.any(|it| it.contains(unwanted)), "{self:#?}");
    }
}

fn of_report(outcome: &Outcome) -> Vec<String> {
    let report = outcome.json();
    let line = |finding: &Value| {
        let [level, rule, message, fix] =
            ["level", "rule", "message", "fix"].map(|key| text(&finding[key]));
        format!("{level} [{rule}] {message}. Fix: {fix}")
    };
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}
