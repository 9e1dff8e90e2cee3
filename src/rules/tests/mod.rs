//! The rules without a cluster: one file and one snapshot a rule.
//! The end-to-end tests prove the same through a real API server.

mod abrupt_scale_down;
mod duplicate_hpa;
mod foreign_pods;
mod hashed_sessions;
mod idle_replicas;
mod injectors;
mod invalid_hpa;
mod invalid_trigger;
mod keda_answers;
mod managed_target;
mod metric_target_mismatch;
mod metrics_unavailable;
mod missing_credentials;
mod missing_request;
mod missing_target;
mod no_requests;
mod overlapping_hpa;
mod pdb_blocks_drain;
mod pinned_replicas;
mod pod_without_requests;
mod quota_below_max;
mod replica_bounds;
mod replicas_drop;
mod replicas_overwrite;
mod scale_up_disabled;
mod scaling_paused;
mod single_writer_volume;
mod sticky_sessions;
mod unknown_metric;
mod unreachable_trigger;
mod unreachable_utilization;
mod unscalable_target;
mod unusable_metric;
mod vpa_conflict;

use std::collections::BTreeSet;
use std::sync::Arc;

use proptest::prelude::*;

use super::{Fault, Field, Finding, Fix, Level, RuleId};
use crate::model::{
    Declared, Kind, Kinds, Meta, Object, ObjectRef, Shape, Workload, defects_of_hpa,
};
use crate::policy::{Judged, RuleLevel};
use crate::snapshot::Snapshot;
use crate::testing::{QUERIED, World, brief, deployment, hpa, objects};

const APP: &str = "containers: [{name: app, resources: {requests: {cpu: 100m, memory: 64Mi}}}]";

/// Writes an example's objects in order, and returns what the last one was told.
fn play(rule: RuleId, example: &str) -> Vec<Judged> {
    let mut world = world_for(rule, "");
    if rule == RuleId::ReplicasOverwrite {
        world.add(
            &(deployment("", APP).replace("spec: {selector", "spec: {replicas: 5, selector")
                + &hpa("web", "")),
        );
    }
    if rule == RuleId::ManagedTarget {
        world.add(include_str!(
            "../../../deploy/examples/rules/managed-target/before.yaml"
        ));
        let owner = Meta::new(
            ObjectRef::resolve("example.com/v1", "Cache", "web"),
            "shop".into(),
        );
        world.store(Workload::opaque(owner, Some(2), None).into());
    }
    let mut told = Vec::new();
    for mut object in objects(example) {
        // What `check` does.
        if let Object::Hpa(hpa) = &mut object
            && rule == RuleId::InvalidHpa
        {
            let documents: Vec<serde_json::Value> = serde_saphyr::from_multiple(example).unwrap();
            Arc::make_mut(hpa).defects = defects_of_hpa("v2", documents.last().unwrap()).into();
        }
        // What kubectl does: it records a declared count, and leaves the live one alone otherwise.
        if let Object::Workload(workload) = &mut object
            && workload.template.is_some()
        {
            let workload = Arc::make_mut(workload);
            if example.lines().any(|line| line.starts_with("  replicas:")) {
                workload.declared = Some(Declared::LastApplied);
            } else {
                workload.replicas = workload.replicas.map(|_| 5);
            }
        }
        told = world
            .judge(&world.change(object.clone()), Kinds::empty())
            .findings;
        world.store(object);
    }
    assert_queries_are_declared(rule, &world);
    told
}

fn world_for(rule: RuleId, yaml: &str) -> World {
    let mut world = World::new(yaml);
    world.policy.levels = world
        .policy
        .levels
        .with(RuleLevel(RuleId::ReplicaBounds, Level::Deny));
    if matches!(rule, RuleId::IdleReplicas | RuleId::UnknownMetric) || rule.rule().is_about_triggers
    {
        world.policy.levels = world
            .policy
            .levels
            .with(RuleLevel(RuleId::MetricsUnavailable, Level::Off));
    }
    if rule == RuleId::ReplicaBounds {
        world.policy.settings.lowest_min_replicas = Some(2);
        world.policy.settings.highest_max_replicas = Some(50);
    }
    world
}

/// An edge case: its title, its objects, and each finding of the rule on them as `level container`.
type Case<'a> = (&'a str, String, &'a [&'a str]);

/// Checks a rule's two examples and its edge cases, and holds their messages to the rule's
/// snapshot.
fn check_rule(rule: RuleId, cases: &[Case]) {
    assert_eq!(
        brief(&play(rule, rule.rule().fixed)),
        [""; 0],
        "the fixed example"
    );
    let told = play(rule, rule.rule().broken);
    assert!(
        !told.is_empty() && told.iter().all(|judged| judged.finding.rule == rule),
        "{:?}",
        brief(&told)
    );
    let mut messages = String::from("# the broken example\n");
    for Judged { finding, level, .. } in told {
        assert!(
            !finding.message_within(256).contains('…'),
            "as a warning this is cut: {}",
            finding.message_within(999)
        );
        messages += &format!("{level}: {}\n", finding.message_within(2048));
    }
    for (title, yaml, expected) in cases {
        let mut findings = findings_of(rule, yaml);
        findings.retain(|judged| judged.finding.rule == rule);
        let found: Vec<String> = brief(&findings)
            .iter()
            .map(|line| line.replace(&format!(" {rule}"), ""))
            .collect();
        assert_eq!(found, *expected, "{title}");
        messages += &format!("\n# {title}\n");
        messages.extend(
            findings
                .iter()
                .map(|it| format!("{}: {}\n", it.level, it.finding.message_within(2048))),
        );
    }
    insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(rule.as_str(), messages);
    });
}

/// Separates what is stored from a write over it. Without it, a case is judged at rest.
const THEN: &str = "# then\n";

fn findings_of(rule: RuleId, yaml: &str) -> Vec<Judged> {
    let (stored, written) = yaml
        .split_once(THEN)
        .map_or((yaml, None), |(stored, written)| (stored, Some(written)));
    let world = world_for(rule, stored);
    assert_queries_are_declared(rule, &world);
    match written {
        Some(written) => world.judge(&world.write(written), Kinds::empty()).findings,
        None => world.findings(),
    }
}

/// A rule that queries a kind without declaring it would deny on evidence that could not be read.
fn assert_queries_are_declared(rule: RuleId, world: &World) {
    let readable = rule.rule().depends_on - Kind::Other;
    let declared: BTreeSet<Shape> = readable
        .iter()
        .map(|kind| Object::decode(kind, "{}").unwrap().shape())
        .collect();
    let view = world.view();
    for target in view.targets() {
        let snapshot = Snapshot::new(&view, target, None);
        QUERIED.take();
        let faults = (rule.rule().check)(&snapshot, &world.policy.settings);
        let mut queried = QUERIED.take();
        // The snapshot comes with its HPAs and its workload, so for those the faults have to tell.
        let named = faults
            .iter()
            .flat_map(Fault::sites)
            .filter_map(|site| view.object(&site.object.id).found());
        queried.extend(named.map(Object::shape));
        assert!(
            queried.is_subset(&declared),
            "{rule} does not declare {:?}",
            queried.difference(&declared)
        );
    }
}

fn first_fixes(yaml: &str) -> Vec<Fix> {
    World::new(yaml).findings().remove(0).finding.fault.fixes
}

/// Deployment `web` with these containers.
fn web(containers: &str) -> String {
    deployment("", &format!("containers: [{containers}]"))
}

fn healthy() -> String {
    deployment("", APP)
}

fn with_replicas(workload: &str, replicas: i32) -> String {
    workload.replace(
        "spec: {selector",
        &format!("spec: {{replicas: {replicas}, selector"),
    )
}

fn renamed(yaml: &str, name: &str) -> String {
    yaml.replace("name: web", &format!("name: {name}"))
}

/// HPA `web` on Deployment `web`, following cpu, with more fields in its spec.
fn hpa_with(fields: &str) -> String {
    hpa("web", "").replace("maxReplicas: 5", fields)
}

fn scaler() -> String {
    hpa("web", "")
}

fn resource_metric(name: &str, target: &str) -> String {
    hpa(
        "web",
        &format!("{{type: Resource, resource: {{name: {name}, target: {{{target}}}}}}}"),
    )
}

/// An object called `other`. `rest` are its fields after `metadata`.
fn object(api_version: &str, kind: &str, metadata: &str, rest: &str) -> String {
    format!(
        "---\n{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: other, {metadata}}}, \
         {rest}}}\n"
    )
}

/// ScaledObject `other` on Deployment `web`, with one trigger and more fields in its spec.
fn scaled_object(metadata: &str, fields: &str) -> String {
    let spec =
        format!("spec: {{scaleTargetRef: {{name: web}}, triggers: [{{type: cron}}], {fields}}}");
    object("keda.sh/v1alpha1", "ScaledObject", metadata, &spec)
}

/// ScaledObject `other` on Deployment `web`, with these triggers.
fn triggered(triggers: &str) -> String {
    scaled_object("", "").replace("{type: cron}", triggers)
}

/// An autoscaled Deployment behind a Service and an Ingress with these annotations.
fn routed(class: &str, on_ingress: &str, on_service: &str) -> String {
    let backend = format!(
        "spec: {{ingressClassName: {class}, defaultBackend: {{service: {{name: other}}}}}}"
    );
    let service = object(
        "v1",
        "Service",
        &format!("annotations: {{{on_service}}}"),
        "spec: {selector: {app: web}}",
    );
    let ingress = object(
        "networking.k8s.io/v1",
        "Ingress",
        &format!("annotations: {{{on_ingress}}}"),
        &backend,
    );
    healthy() + &scaler() + &service + &ingress
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn a_warning_keeps_its_rule_and_a_fix_within_the_limit(problem in ".{0,400}", fixes in prop::collection::vec(".{1,300}", 1..4)) {
        let subject = Meta::new(ObjectRef::new(Kind::Hpa, "web"), "shop".into());
        let fixes = fixes.into_iter().map(Into::into).collect();
        let fault = Fault { fixes, ..Fault::new(&subject, Field::Name, problem, "") };
        let line = Finding { rule: RuleId::UnreachableUtilization, fault }.message_within(256);
        prop_assert!(line.len() <= 256 && !line.contains(char::is_control));
        prop_assert!(line.starts_with("[unreachable-utilization] ") && line.contains(". Fix: "));
    }
}

#[test]
fn every_rule_has_its_own_snapshot() {
    for rule in RuleId::ALL {
        let path = format!(
            "{}/src/rules/tests/snapshots/{rule}.snap",
            env!("CARGO_MANIFEST_DIR")
        );
        assert!(
            std::fs::exists(&path).unwrap(),
            "{rule} has no file in src/rules/tests"
        );
    }
}

#[test]
fn with_the_longest_names_no_warning_loses_a_word_or_a_part_of_a_command() {
    for length in [43, 63] {
        let name = &"checkout-payments-gateway-production-canary-eu-west-blue-second"[..length];
        for rule in RuleId::ALL
            .iter()
            .filter(|rule| **rule != RuleId::ReplicasOverwrite)
        {
            let example = rule
                .rule()
                .broken
                .replace("name: web", &format!("name: {name}"));
            for Judged { finding, .. } in play(*rule, &example) {
                let (line, whole) = (finding.message_within(256), finding.message_within(9999));
                let words = |text: &str| text.split(". Fix: ").next().unwrap().split(' ').count();
                assert!(line.len() <= 256 && words(&line) == words(&whole), "{line}");
                assert!(!line.contains("…. ") && !line.ends_with("…."), "{line}");
                assert!(
                    line.split('`')
                        .skip(1)
                        .step_by(2)
                        .all(|command| !command.contains('…')),
                    "{line}"
                );
            }
        }
    }
}

#[test]
fn an_unknown_rule_gets_a_suggestion_only_if_one_is_near() {
    let error = |given: &str| given.parse::<RuleId>().unwrap_err().to_string();
    assert!(error("sticky").ends_with("did you mean sticky-sessions?"));
    assert!(error("all").contains("there is no wildcard"));
    assert!(error("everything").ends_with("`hpa-guard rules` lists them"));
}
