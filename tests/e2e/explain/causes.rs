//! Causes that are easy to miss or to mistake for another, each beside a healthy twin.

use testbed::{Adapter, Cluster, ClusterOptions, MetricsApi, Node};

use super::*;
use crate::support::auditing::fill;

/// The controller's Events about its changes of the count.
fn rescales(ns: &Namespace) -> Vec<Value> {
    let path = format!(
        "/api/v1/namespaces/{}/events?fieldSelector=reason%3DSuccessfulRescale",
        ns.name
    );
    ns.get_path(&path).json()["items"]
        .as_array()
        .unwrap()
        .clone()
}

#[test]
fn flapping_between_two_counts() {
    let web = with_replicas(&deployment("web"), 2);
    let steady = hpa("web", &web)
        .set("/spec/minReplicas", 2)
        .set("/spec/maxReplicas", 6);
    let at_once = json!([{"type": "Pods", "value": 10, "periodSeconds": 1}]);
    let nervous = without_window(&steady).set("/spec/behavior/scaleUp/policies", at_once);
    // The twin has the same load, and the default window.
    let (ns, twin) = (sharing(100), sharing(100));
    ns.given([&web, &nervous]);
    twin.given([&web, &steady]);
    let swing_to = |pods: u64| {
        for name in [&ns.name, &twin.name] {
            shared().metrics.set_load(name, pods as usize * 50);
        }
        ns.wait_for_pods(&web, pods);
    };
    swing_to(6);
    swing_to(2);
    assert_quiet(&ns);
    for pods in [6, 2, 6, 2, 6] {
        swing_to(pods);
    }

    let found = blocked(
        &ns,
        "flapping",
        "its Events show it going up and down 3 times in",
    );
    assert_audit_says_stuck(
        || run(&ns, "audit -o json"),
        "HPA web is held back by flapping",
    );
    twin.wait_for_pods(&web, 6);
    assert_quiet(&twin);

    assert_eq!(commands(&found).len(), 1, "{found}");
    paste(commands(&found)[0]);
    assert_quiet(&ns);
    // A new window starts with nothing to remember, so the controller must see the load once more.
    let conditions = json!({"status": {"conditions": null}});
    ns.patch_path(&format!("{}/status", ns.path(&nervous)), &conditions)
        .assert_admitted();
    wait_for_reason(&ns, "ValidMetricFound");
    shared().metrics.set_load(&ns.name, 100);
    wait_for_reason(&ns, "ScaleDownStabilized");
    assert_eq!(ns.replicas(&web), 6);
}

#[test]
fn a_long_ramp_is_neither_a_reset_nor_flapping() {
    let (ns, web) = (sharing(850), deployment("web"));
    let one_a_sync = json!([{"type": "Pods", "value": 1, "periodSeconds": 1}]);
    let scaler = hpa("web", &web)
        .set("/spec/maxReplicas", 20)
        .set("/spec/behavior/scaleUp/policies", one_a_sync);
    ns.given([&web, &scaler]);
    eventually_reaches("fifteen steps", 16, || ns.replicas(&web) as usize);
    ns.wait_for_pods(&web, 16);
    let is_combined = |event: &Value| {
        text(&event["message"]).starts_with("(combined") && event["count"].as_u64() > Some(1)
    };
    eventually("a combined Event", || rescales(&ns).iter().any(is_combined));
    assert_quiet(&ns);
}

#[test]
fn a_policy_that_refuses_the_scale() {
    let (ns, twin, web) = (sharing(150), sharing(150), deployment("web"));
    let object = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": ns.name}, "spec": spec});
    let only_here = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}},
        "resourceRules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["deployments/scale"]}],
    });
    let policy = object(
        "ValidatingAdmissionPolicy",
        json!({"matchConstraints": only_here, "validations": [{"expression": "false", "message": "a change freeze is on"}]}),
    );
    let binding = object(
        "ValidatingAdmissionPolicyBinding",
        json!({"policyName": ns.name, "validationActions": ["Deny"]}),
    );
    let api = bed().cluster.api();
    api.create(&policy).assert_admitted();
    api.create(&binding).assert_admitted();
    ns.given([&web]);
    eventually("the policy", || {
        let scale = format!("{}/scale", ns.path(&web));
        let tried = ns
            .dry_run()
            .patch_path(&scale, &json!({"spec": {"replicas": 2}}));
        tried.stderr.contains("a change freeze is on")
    });
    ns.given([&hpa("web", &web)]);
    twin.given([&web, &hpa("web", &web)]);

    let found = blocked(&ns, "scale-refused", "a change freeze is on");
    assert_eq!(
        (ns.replicas(&web), blockers(&ns)),
        (1, vec!["scale-refused".to_owned()])
    );
    assert_audit_agrees(&ns, &found);
    api.delete(&binding).assert_admitted();
    api.delete(&policy).assert_admitted();
    for ns in [&twin, &ns] {
        ns.wait_for_pods(&web, 3);
        wait_for_reason(ns, "ReadyForNewScale");
        assert_quiet(ns);
    }
}

#[test]
fn a_scale_down_policy_is_not_taken_for_the_window() {
    let web = with_replicas(&deployment("web"), 4);
    let slowly = json!({"stabilizationWindowSeconds": 3, "policies": [{"type": "Pods", "value": 1, "periodSeconds": 1800}]});
    let scaler = hpa("web", &web).set("/spec/behavior/scaleDown", slowly);
    // The twin has the same policy, and the load for its pods.
    let (ns, twin) = (under_load("1m"), under_load("50m"));
    for ns in [&ns, &twin] {
        ns.given([&web, &scaler]);
    }
    eventually("the first step", || ns.replicas(&web) == 3);
    wait_for_reason(&ns, "ReadyForNewScale");
    wait_for_reason(&ns, "ScaleDownLimit");
    let found = blocked(
        &ns,
        "behavior",
        "the policies of behavior.scaleDown allow only 3 for now, on the way to 1",
    );
    assert_eq!(blockers(&ns), ["behavior"]);
    assert_eq!(commands(&found).len(), 1, "{found}");
    paste(commands(&found)[0]);
    ns.wait_for_pods(&web, 1);
    eventually_free(&ns);
    assert_quiet(&twin);
}

#[test]
fn the_window_at_the_maximum_is_not_a_wish_for_more() {
    let (ns, web) = (under_load("200m"), deployment("web"));
    ns.given([&web, &hpa("web", &web).set("/spec/maxReplicas", 2)]);
    ns.wait_for_pods(&web, 2);
    assert_audit_says_stuck(|| run(&ns, "audit -o json"), "held back by at-max");

    shared()
        .metrics
        .set_usage(&ns.name, Usage::new("10m", "32Mi"));
    wait_for_reason(&ns, "ScaleDownStabilized");
    // The controller still says this, of a recommendation that it remembers.
    wait_for_reason(&ns, "TooManyReplicas");
    assert_eq!(stuck(&run(&ns, "audit -o json")), [""; 0]);
    let found = blocked(&ns, "stabilizing", "it goes to 1 only once");
    assert_eq!(blockers(&ns), ["stabilizing"]);
    assert_eq!(commands(&found).len(), 1, "{found}");
    paste(commands(&found)[0]);
    ns.wait_for_pods(&web, 1);
    assert_quiet(&ns);
}

#[test]
fn an_external_metric_is_asked_for_in_lower_case() {
    let cluster = Cluster::start(ClusterOptions::default()).unwrap();
    let (_node, adapter) = (Node::start(&cluster), Adapter::start(&cluster).unwrap());
    let web = deployment("web");
    let target = json!({"type": "AverageValue", "averageValue": "10"});
    let metric = json!({"type": "External", "external": {"metric": {"name": "QueueDepth"}, "target": target}});
    let serving = |namespace, name| {
        adapter.set_value(namespace, "30");
        adapter.serve_only_external(namespace, name);
        fill(
            &cluster,
            namespace,
            &[],
            [&web, &hpa("web", &web).metrics([metric.clone()])],
        )
    };
    let explain = |namespace| {
        hpa_guard(
            cluster.kubeconfig(),
            &format!("explain web -o json -n {namespace}"),
        )
    };
    let assert_works = |api: &Api, namespace| {
        eventually("three pods", || {
            api.get(&web).json()["status"]["readyReplicas"] == 3
        });
        wait_for_reason(api, "ValidMetricFound");
        let explained = explain(namespace);
        assert!(
            explained.code == Some(0) && explained.json()["metrics"][0]["replicas"] == 3,
            "{explained}"
        );
    };
    let (broken, twin) = (
        serving("broken", "QueueDepth"),
        serving("twin", "queuedepth"),
    );

    wait_for_reason(&broken, "FailedGetExternalMetric");
    let found = blocker(
        || explain("broken"),
        "metric-unavailable",
        "metric QueueDepth has no value",
    );
    assert!(
        text(&found["fix"]).starts_with("have the adapter serve it as queuedepth"),
        "{found}"
    );
    assert_works(&twin, "twin");
    adapter.serve_only_external("broken", "queuedepth");
    assert_works(&broken, "broken");
}

#[test]
fn on_fargate_full_nodes_set_no_limit() {
    let options = ClusterOptions {
        scheduler: true,
        ..ClusterOptions::default()
    };
    let cluster = Cluster::start(options).unwrap();
    let metrics = MetricsApi::start(&cluster).unwrap();
    let compute_type = "eks.amazonaws.com/compute-type";
    let room = json!({"cpu": "250m", "memory": "1Gi", "pods": "1"});
    let node = json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": "fargate-1", "labels": {compute_type: "fargate"}},
        "spec": {"taints": [{"key": compute_type, "value": "fargate", "effect": "NoSchedule"}]},
        "status": {"allocatable": room, "capacity": room},
    });
    cluster.api().create(&node).assert_admitted();
    let explain = |namespace| {
        hpa_guard(
            cluster.kubeconfig(),
            &format!("explain web -o json -n {namespace}"),
        )
    };

    // A pod that no Fargate profile selects is left to the ordinary scheduler.
    let web = deployment("web");
    let unselected = fill(&cluster, "unselected", &[], [&web, &hpa("web", &web)]);
    let found = blocker(
        || explain("unselected"),
        "unschedulable",
        "Fargate has made nodes for only 0 pods: 0/1 nodes",
    );
    assert!(text(&found["fix"]).contains("a Fargate profile"), "{found}");
    let path = "/api/v1/namespaces/unselected";
    assert_audit_says_stuck(
        || hpa_guard(cluster.kubeconfig(), "audit -o json -n unselected"),
        "held back by unschedulable: Fargate has made nodes",
    );
    unselected.delete(&web).assert_admitted();
    eventually("its pod to go", || {
        unselected.get_path(&format!("{path}/pods")).json()["items"] == json!([])
    });

    let _node = Node::start(&cluster);
    let placed = web.set("/spec/template/spec/nodeName", "fargate-1");
    let busy = hpa("web", &web).set("/spec/maxReplicas", 1);
    metrics.set_load("busy", 150);
    fill(&cluster, "busy", &[], [&placed, &busy]);
    let found = blocker(|| explain("busy"), "at-max", "the metrics ask for 3 pods");
    assert!(
        found["fixes"][0]["text"] == "raise maxReplicas to 3",
        "{found}"
    );

    let twin = fill(&cluster, "twin", &[], [&placed, &hpa("web", &web)]);
    wait_for_reason(&twin, "ValidMetricFound");
    let explained = explain("twin");
    assert!(
        explained.code == Some(0) && explained.json()["reachableReplicas"] == 5,
        "{explained}"
    );
}
