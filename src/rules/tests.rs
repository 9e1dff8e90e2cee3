//! The rules without a cluster. The end-to-end tests prove the same through a real API server.

use std::sync::Arc;

use proptest::prelude::*;

use super::{Fault, Field, Finding, Level, RuleId};
use crate::model::{Declared, Kind, Kinds, Meta, Object, ObjectRef};
use crate::policy::{Judged, RuleLevel};
use crate::testing::{World, brief, deployment, hpa, objects};

const APP: &str = "containers: [{name: app, resources: {requests: {cpu: 100m, memory: 64Mi}}}]";

/// Writes an example's objects in order, and returns what the last one was told.
fn play(rule: RuleId, example: &str) -> Vec<Judged> {
    let mut world = World::new("");
    world.policy.levels = world.policy.levels.with(RuleLevel(RuleId::ReplicaBounds, Level::Deny));
    world.policy.settings.lowest_min_replicas = (rule == RuleId::ReplicaBounds).then_some(2);
    if rule == RuleId::ReplicasOverwrite {
        world.add(&(deployment("", APP).replace("spec: {selector", "spec: {replicas: 5, selector") + &hpa("web", "")));
    }
    let mut told = Vec::new();
    for mut object in objects(example) {
        // What kubectl does: it records a declared count, and leaves the live one alone otherwise.
        if let Object::Workload(workload) = &mut object {
            let workload = Arc::make_mut(workload);
            match example.lines().any(|line| line.starts_with("  replicas:")) {
                true => workload.declared = Some(Declared::LastApplied),
                false => workload.replicas = workload.replicas.map(|_| 5),
            }
        }
        told = world.judge(&world.change(object.clone()), Kinds::NONE).findings;
        world.store(object);
    }
    told
}

#[test]
fn each_example_trips_its_own_rule_and_its_fix_trips_none() {
    let mut messages = String::new();
    for rule in RuleId::ALL.iter().copied() {
        assert_eq!(brief(&play(rule, rule.rule().fixed)), [""; 0], "{rule}");
        let told = play(rule, rule.rule().broken);
        assert!(
            !told.is_empty() && told.iter().all(|judged| judged.finding.rule == rule),
            "{rule}: {:?}",
            brief(&told)
        );
        for Judged { finding, level, .. } in told {
            assert!(
                !finding.message_within(256).contains('…'),
                "as a warning this is cut: {}",
                finding.message_within(999)
            );
            messages += &format!("{level}: {}\n", finding.message_within(2048));
        }
    }
    insta::assert_snapshot!(messages);
}

#[test]
fn requests_are_counted_as_the_controller_counts_them() {
    let cpu = "{name: app, resources: {requests: {cpu: 1}}}";
    let memory = "{name: app, resources: {requests: {memory: 1Gi}}}";
    let zero = "{name: zero, resources: {requests: {cpu: 0}}}";
    let cases: [(String, &[&str]); 10] = [
        (format!("containers: [{memory}]"), &["deny missing-request app"]),
        ("containers: [{name: app, resources: {limits: {cpu: 1}}}]".into(), &[]),
        (format!("containers: [{cpu}], initContainers: [{{name: once}}]"), &[]),
        (
            format!("containers: [{cpu}], initContainers: [{{name: side, restartPolicy: Always}}]"),
            &["deny missing-request side"],
        ),
        (format!("containers: [{cpu}, {zero}]"), &[]),
        (format!("containers: [{zero}]"), &["deny missing-request"]),
        ("containers: [{name: app}], resources: {requests: {cpu: 1}}".into(), &[]),
        (format!("containers: [{cpu}, {{name: bare}}], resources: {{limits: {{memory: 1Gi}}}}"), &[]),
        (format!("containers: [{memory}], resources: {{requests: {{memory: 1Gi}}}}"), &["deny missing-request"]),
        ("containers: [{name: app}]".into(), &["deny missing-request app", "deny no-requests"]),
    ];
    for (spec, expected) in cases {
        assert_eq!(brief(&World::new(&(deployment("", &spec) + &hpa("web", ""))).findings()), expected, "{spec}");
    }
}

#[test]
fn pod_level_requests_count_only_from_1_34() {
    let mut world =
        World::new(&(deployment("", "containers: [{name: app}], resources: {requests: {cpu: 1}}") + &hpa("web", "")));
    world.environment.minor_version = Some(33);
    assert_eq!(brief(&world.findings()), ["deny missing-request app"]);
}

#[test]
fn a_prediction_denies_only_when_the_injector_and_its_defaults_are_known() {
    let webhook = |name: &str| {
        format!(
            "---\n{{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, webhooks: [{{name: {name}}}]}}\n"
        )
    };
    let linkerd = |values: &str| {
        format!(
            "---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: linkerd-config, namespace: linkerd}}, data: {{values: '{values}'}}}}\n"
        )
    };
    let (bare, sized) = (linkerd("proxy: {}"), linkerd("proxy: {resources: {cpu: {request: 100m}}}"));
    let istio = webhook("namespace.sidecar-injector.istio.io")
        + "---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {istio-injection: enabled}}}\n";
    let range = "---\n{apiVersion: v1, kind: LimitRange, spec: {limits: [{type: Container, max: {cpu: 2}}]}}\n";
    let dapr = webhook("sidecar-injector.dapr.io");
    let cases: [(&str, &str, &[&str]); 13] = [
        ("", "linkerd.io/inject: enabled", &["warn missing-request linkerd-proxy"]),
        (
            &webhook("linkerd-proxy-injector.linkerd.io"),
            "linkerd.io/inject: enabled",
            &["warn missing-request linkerd-proxy"],
        ),
        (&bare, "linkerd.io/inject: enabled", &["deny missing-request linkerd-proxy"]),
        (&bare, "linkerd.io/inject: disabled", &[]),
        (&bare, "linkerd.io/inject: enabled, config.linkerd.io/proxy-cpu-limit: '1'", &[]),
        (&(bare.clone() + range), "linkerd.io/inject: enabled", &[]),
        (&sized, "linkerd.io/inject: enabled", &[]),
        (
            &sized,
            "linkerd.io/inject: enabled, config.linkerd.io/enable-debug-sidecar: 'true'",
            &["deny missing-request linkerd-debug"],
        ),
        (&istio, "", &[]),
        (&istio, "sidecar.istio.io/proxyMemory: 64Mi", &["deny missing-request istio-proxy"]),
        (&istio, "sidecar.istio.io/proxyMemory: 64Mi, sidecar.istio.io/inject: 'false'", &[]),
        (&dapr, "dapr.io/enabled: 'true', dapr.io/sidecar-cpu-request: 10m", &[]),
        (
            &dapr,
            "dapr.io/enabled: 'true', dapr.io/sidecar-cpu-request: 10m, dapr.io/sidecar-memory-limit: 1GB",
            &["deny missing-request daprd"],
        ),
    ];
    for (installed, annotations, expected) in cases {
        let yaml =
            format!("{installed}{}{}", deployment(&format!("annotations: {{{annotations}}}"), APP), hpa("web", ""));
        assert_eq!(brief(&World::new(&yaml).findings()), expected, "{yaml}");
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn a_warning_keeps_its_rule_and_a_fix_within_the_limit(problem in ".{0,400}", fixes in prop::collection::vec(".{1,300}", 1..4)) {
        let subject = Meta::new(ObjectRef::new(Kind::Hpa, "web"), "shop".into());
        let fault = Fault { fixes, ..Fault::new(&subject, Field::Name, problem, "") };
        let line = Finding { rule: RuleId::UnreachableUtilization, fault }.message_within(256);
        prop_assert!(line.len() <= 256 && !line.contains(char::is_control));
        prop_assert!(line.starts_with("[unreachable-utilization] ") && line.contains(". Fix: "));
    }
}
