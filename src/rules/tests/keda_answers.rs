//! Holds the rules to what KEDA's operator made of generated ScaledObjects. `docs/conformance.md`
//! says how the answers were recorded.

use serde::Deserialize;
use serde_json::Value;

use super::*;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    objects: Vec<Value>,
    /// KEDA took the settings: it made an HPA, or went on to dial a server that was not there.
    works: bool,
    /// KEDA gave up for a reason that no rule knows.
    #[serde(default)]
    is_missed: bool,
}

#[test]
fn a_scaled_object_has_a_finding_exactly_if_keda_gave_up_on_it() {
    let mut lines = include_str!("../../../tests/data/keda-answers.jsonl").lines();
    assert!(lines.next().unwrap().contains("\"keda\":\"2.20.2\""));
    let mut disagreements = Vec::new();
    for line in lines.clone() {
        let answer: Answer = serde_json::from_str(line).unwrap();
        let yaml = String::from_iter(answer.objects.iter().map(|it| format!("---\n{it}\n")));
        let mut findings = World::new(&yaml).findings();
        findings.retain(|Judged { finding, level, .. }| {
            let is_refused = finding.rule == RuleId::InvalidHpa && *level == Level::Deny;
            is_refused || finding.rule.rule().is_about_triggers
        });
        if findings.is_empty() != (answer.works || answer.is_missed) {
            disagreements.push(format!("{:?}: {line}", brief(&findings)));
        }
    }
    assert!(lines.count() >= 200);
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
}
