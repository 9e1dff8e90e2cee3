//! One model: `check --cluster`, `audit` and `explain` say the same about each HPA of generated
//! set-ups whose pods run.

use std::collections::BTreeSet;

use testbed::conformance::{Setup, Stage, generate, generate_with_quotas, in_parallel};
use testbed::{Invocation, Progress, Usage};

use crate::support::auditing::text;
use crate::support::*;

const HPA: &str = "HorizontalPodAutoscaler";
const WORKLOADS: [&str; 2] = ["Deployment", "StatefulSet"];
/// The audit reports these from what it sees at run time. They are not the findings of rules.
const AUDIT_ONLY: [&str; 2] = ["hpa-status", "hpa-stuck"];

struct Case {
    namespace: String,
    setup: Setup,
    is_busy: bool,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Finding {
    rule: String,
    /// As `Kind/name`, with the subject first.
    objects: Vec<String>,
    message: String,
}

/// What the three commands say about one HPA.
#[derive(Debug)]
struct Answers {
    checked: BTreeSet<Finding>,
    audited: BTreeSet<Finding>,
    /// The `blocker` of each `hpa-stuck` entry in the audit.
    stuck: Vec<String>,
    /// The rule and the message of each finding. `explain` lists no objects.
    explained: BTreeSet<(String, String)>,
    blockers: Vec<String>,
}

impl Answers {
    fn agree(&self) -> bool {
        let audited: BTreeSet<_> = (self.audited.iter())
            .map(|finding| (finding.rule.clone(), finding.message.clone()))
            .collect();
        // The audit reads every quota too, so it must name one that `explain` puts first.
        let quota = "quota".to_owned();
        let misses_quota = self.blockers.first() == Some(&quota) && !self.stuck.contains(&quota);
        self.checked == self.audited
            && self.explained == audited
            && self.stuck.iter().all(|id| self.blockers.contains(id))
            && !misses_quota
    }
}

impl Case {
    fn of_kind(&self, kind: &str) -> Vec<&Value> {
        let objects = self.setup.objects();
        objects.filter(|object| object["kind"] == kind).collect()
    }

    /// False if the API server refuses a workload or its pods.
    fn store(&self, stage: &Stage) -> anyhow::Result<bool> {
        if self.is_busy {
            let usage = Usage::new("400m", "32Mi");
            stage.metrics.set_usage(&self.namespace, usage);
        }
        let mut without_hpas = self.setup.clone();
        without_hpas.writes.retain(|object| object["kind"] != HPA);
        if !stage.store(&without_hpas, &self.namespace)? {
            return Ok(false);
        }
        let api = stage.cluster.api().namespace(&self.namespace);
        for quota in self.of_kind("ResourceQuota") {
            // A quota refuses no pod until it has a status.
            eventually("the quota's status", || {
                api.get(quota).json()["status"]["used"].is_object()
            });
        }
        for hpa in self.of_kind(HPA) {
            api.create(hpa).ok()?;
        }
        Ok(true)
    }
}

/// Set-ups that break all sorts of rules, and set-ups with quotas, most of them under load.
fn cases(stage: &Stage) -> Vec<Case> {
    let probes = stage.cluster.api().namespace("default").dry_run();
    let is_usable = |setup: &Setup| {
        setup.needs_pods
            && (setup.objects()).any(|object| WORKLOADS.contains(&text(&object["kind"])))
            && setup.objects().all(|object| probes.create(object).success)
    };
    let mut cases = Vec::new();
    for setup in generate(2).filter(is_usable).take(16) {
        cases.push(Case {
            namespace: format!("rules-{}", setup.index),
            is_busy: false,
            setup,
        });
    }
    for setup in generate_with_quotas(1).take(24) {
        cases.push(Case {
            namespace: format!("quotas-{}", setup.index),
            is_busy: setup.index % 4 != 0,
            setup,
        });
    }
    cases
}

fn report(stage: &Stage, args: &[&str], stdin: &str) -> Value {
    let outcome = Invocation::new(BINARY)
        .env("KUBECONFIG", stage.cluster.kubeconfig())
        .args(args)
        .args(["--output", "json"])
        .args(Stage::RULE_FLAGS)
        .stdin(stdin)
        .run();
    assert!(matches!(outcome.code, Some(0 | 1)), "{outcome}");
    outcome.json()
}

/// The workloads and HPAs again, so that `check --cluster` judges what is already there.
fn manifests(cases: &[Case]) -> String {
    let mut files = String::new();
    for case in cases {
        for kind in WORKLOADS.into_iter().chain([HPA]) {
            for object in case.of_kind(kind) {
                let object = object.set("/metadata/namespace", case.namespace.as_str());
                files += &format!("---\n{object}\n");
            }
        }
    }
    files
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn kind_and_name(object: &Value) -> String {
    format!("{}/{}", text(&object["kind"]), text(&object["name"]))
}

/// The findings of rules that involve an explained HPA or its target.
fn findings_about(explanation: &Value, report: &Value) -> BTreeSet<Finding> {
    let hpa = format!("{HPA}/{}", text(&explanation["name"]));
    let target = kind_and_name(&explanation["target"]);
    let mut findings = BTreeSet::new();
    for entry in items(&report["findings"]) {
        let rule = text(&entry["rule"]);
        if entry["namespace"] != explanation["namespace"] || AUDIT_ONLY.contains(&rule) {
            continue;
        }
        let mut objects = vec![kind_and_name(entry)];
        objects.extend(items(&entry["related"]).map(kind_and_name));
        if objects.contains(&hpa) || objects.contains(&target) {
            findings.insert(Finding {
                rule: rule.to_owned(),
                objects,
                message: text(&entry["message"]).to_owned(),
            });
        }
    }
    findings
}

fn answers(explanation: &Value, audit: &Value, check: &Value) -> Answers {
    let owned = |value: &Value| text(value).to_owned();
    let stuck = items(&audit["findings"]).filter(|entry| {
        entry["rule"] == "hpa-stuck"
            && entry["namespace"] == explanation["namespace"]
            && entry["name"] == explanation["name"]
    });
    Answers {
        checked: findings_about(explanation, check),
        audited: findings_about(explanation, audit),
        stuck: stuck.map(|entry| owned(&entry["blocker"])).collect(),
        explained: items(&explanation["findings"])
            .map(|finding| (owned(&finding["rule"]), owned(&finding["message"])))
            .collect(),
        blockers: items(&explanation["blockers"])
            .map(|blocker| owned(&blocker["id"]))
            .collect(),
    }
}

/// The answers about every HPA, each with its case.
fn ask<'a>(stage: &Stage, cases: &'a [Case]) -> Vec<(&'a Case, Answers)> {
    let audit = report(stage, &["audit", "--all-namespaces"], "");
    let check = report(stage, &["check", "--cluster", "-"], &manifests(cases));
    let mut all = Vec::new();
    for case in cases {
        for hpa in case.of_kind(HPA) {
            let name = format!("hpa/{}", text(&hpa["metadata"]["name"]));
            let explanation = report(stage, &["explain", &name, "-n", &case.namespace], "");
            all.push((case, answers(&explanation, &audit, &check)));
        }
    }
    all
}

#[test]
fn check_audit_and_explain_agree_about_each_generated_hpa() {
    /// Rounds in a row that may fail to lower the number of disagreements.
    const STALLED_ROUNDS: usize = 3;
    let stage = Stage::with_built_in_kinds(BINARY.as_ref()).unwrap();
    let candidates = cases(&stage);
    let stored = in_parallel("storing", &candidates, |case| case.store(&stage)).unwrap();
    let cases: Vec<Case> = (candidates.into_iter().zip(stored))
        .filter_map(|(case, is_stored)| is_stored.then_some(case))
        .collect();
    assert!(cases.len() >= 36, "only {} were stored", cases.len());

    for case in cases.iter().filter(|case| case.is_busy) {
        let api = stage.cluster.api().namespace(&case.namespace);
        eventually("a busy HPA to ask for several pods", || {
            let status = api.get(case.of_kind(HPA)[0]).json()["status"].take();
            status["desiredReplicas"].as_u64() >= Some(4)
        });
    }

    // Pods may still come while the commands run one after another, so the first rounds may differ.
    let (mut fewest, mut stalled) = (usize::MAX, 0);
    let waited = testbed::wait_for_progress("the three to agree", || {
        let all = ask(&stage, &cases);
        let differing = all.iter().filter(|(_, it)| !it.agree()).count();
        stalled = if differing < fewest { 0 } else { stalled + 1 };
        fewest = fewest.min(differing);
        if differing == 0 || stalled == STALLED_ROUNDS {
            return Ok(Progress::Done(all));
        }
        Ok(Progress::Reached(all.len() - fewest))
    });
    let all = waited.unwrap();

    let mut disagreements = Vec::new();
    let (mut with_findings, mut held_by_quota) = (0, 0);
    for (case, answers) in &all {
        if !answers.agree() {
            let Case {
                namespace, setup, ..
            } = case;
            disagreements.push(format!("# {namespace}: {answers:?}\n{setup}"));
        }
        with_findings += usize::from(!answers.audited.is_empty());
        held_by_quota += usize::from(answers.stuck.iter().any(|id| id == "quota"));
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    let sample = format!(
        "of {} HPAs, {with_findings} have findings and {held_by_quota} are held by a quota",
        all.len()
    );
    println!("{sample}");
    assert!(
        with_findings >= 12 && held_by_quota >= 5,
        "the sample is lopsided: {sample}"
    );
}
