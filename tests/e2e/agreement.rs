//! One engine: `check`, `check --cluster`, `audit` and the webhook say the same about generated set-ups.

use std::collections::{BTreeMap, BTreeSet};

use testbed::Invocation;
use testbed::conformance::{Admission, Setup, Stage, generate, in_parallel};

use crate::support::*;

/// Each finding's level, rule and object, by namespace.
type Findings = BTreeMap<String, BTreeSet<[String; 3]>>;

fn namespace(setup: &Setup) -> String {
    format!("stored-{}", setup.index)
}

fn findings(stage: &Stage, args: &[&str], files: &str) -> Findings {
    let command = Invocation::new(BINARY).env("KUBECONFIG", stage.cluster.kubeconfig());
    let outcome = command.args(args).args(["--output", "json"]).args(Stage::RULE_FLAGS).stdin(files).run();
    let report = outcome.json();
    assert_eq!(report["errors"], json!([]), "{outcome}");
    let mut findings = Findings::new();
    for finding in report["findings"].as_array().unwrap() {
        let field = |name: &str| finding[name].as_str().unwrap().to_owned();
        findings.entry(field("namespace")).or_default().insert(["level", "rule", "name"].map(field));
    }
    findings
}

fn rules(findings: &[String]) -> BTreeSet<&str> {
    findings.iter().map(|finding| testbed::rule_of(finding).unwrap()).collect()
}

#[test]
fn check_audit_and_the_webhook_agree_on_generated_set_ups() {
    let stage = Stage::without_controllers(BINARY.as_ref()).unwrap();
    let api = stage.cluster.api();
    let probes = api.namespace("default").dry_run();
    // Files cannot show that a custom kind is not installed.
    let in_files = |setup: &Setup| !setup.needs_pods && !setup.to_string().contains("absent.example");
    let valid = |setup: &Setup| setup.objects().all(|object| probes.create(object).status != Some(422));
    let setups: Vec<Setup> = generate(1).filter(in_files).filter(valid).take(150).collect();

    let linkerd = api.get_path("/api/v1/namespaces/linkerd/configmaps/linkerd-config").json();
    let mut files = format!("{linkerd}\n");
    for setup in &setups {
        let home = setup.namespace(&namespace(setup), None);
        api.create(&home).assert_admitted();
        let objects = setup.objects().map(|object| object.set("/metadata/namespace", namespace(setup)));
        files.extend([home].into_iter().chain(objects).map(|object| format!("---\n{object}\n")));
    }

    let checked = findings(&stage, &["check", "-"], &files);
    let predicted = findings(&stage, &["check", "--cluster", "-"], &files);
    let store = |setup: &Setup| setup.objects().try_for_each(|o| api.namespace(&namespace(setup)).create(o).ok());
    in_parallel("storing", &setups, store).unwrap();
    let audited = findings(&stage, &["audit", "--all-namespaces"], "");
    let admissions = in_parallel("admitting", &setups, |setup| Admission::of(&stage, setup)).unwrap();

    let mut faults = Vec::new();
    for (setup, webhook) in setups.iter().zip(&admissions) {
        let [checked, predicted, audited] = [&checked, &predicted, &audited]
            .map(|findings| findings.get(&namespace(setup)).cloned().unwrap_or_default());
        let at = |level: &str| BTreeSet::from_iter(audited.iter().filter(|f| f[0] == level).map(|f| f[1].as_str()));
        let webhook_agrees = if webhook.denials.is_empty() {
            // An HPA that comes before its target is warned about that as well.
            let mut warned = rules(&webhook.warnings);
            warned.retain(|rule| *rule != "missing-target" || at("warn").contains(rule));
            at("deny").is_empty() && warned == at("warn")
        } else {
            // Nothing is written after the first denial.
            rules(&webhook.denials).is_subset(&at("deny"))
        };
        if !(webhook_agrees && checked == audited && predicted == audited) {
            faults.push(format!(
                "# check: {checked:?}\n# check --cluster: {predicted:?}\n# audit: {audited:?}\n# {webhook:?}\n{setup}"
            ));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    let denied = admissions.iter().filter(|admission| !admission.denials.is_empty()).count();
    assert!((40..=110).contains(&denied), "the sample is lopsided: {denied} of {} are denied", setups.len());
}
