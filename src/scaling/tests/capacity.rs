//! What a pod costs, and how many fit into a quota or onto nodes.

use proptest::prelude::*;

use super::pod;
use crate::model::{Node, Quota};
use crate::scaling::{Controller, Nodes, placement, quota, request};
use crate::testing::objects;

const APP: &str = "containers: [{name: app, resources: {requests: {cpu: 100m}}}]";
const SIDECAR: &str = "{name: tunnel, restartPolicy: Always, resources: {requests: {cpu: 500m}}}";
const INIT: &str = "{name: migrate, resources: {requests: {cpu: 1}}}";

#[test]
fn a_pod_costs_the_most_that_it_needs_at_any_time() {
    for (more, expected) in [
        (String::new(), "100m"),
        (format!("initContainers: [{SIDECAR}]"), "600m"),
        (format!("initContainers: [{INIT}, {SIDECAR}]"), "1"),
        (format!("initContainers: [{SIDECAR}, {INIT}]"), "1500m"),
        ("overhead: {cpu: 250m}".into(), "350m"),
        ("resources: {requests: {cpu: 2}}".into(), "2"),
    ] {
        let pod = pod("web", &format!("spec: {{{APP}, {more}}}"));
        assert_eq!(
            request(&pod.spec, "cpu").unwrap().to_string(),
            expected,
            "{more}"
        );
    }
}

/// `None` where the quota does not count the pod.
fn room_in_quota(quota: &str, spec: &str) -> Option<i32> {
    let quota =
        format!("{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: team}}, {quota}}}");
    let (quota, pod) = (objects(&quota), pod("web", &format!("spec: {{{spec}}}")));
    let entries = quota::entries(quota[0].get::<Quota>().unwrap(), &pod.spec);
    entries.iter().map(quota::Entry::room).min()
}

#[test]
fn a_quota_counts_any_resource_within_its_scopes() {
    let gpu = "containers: [{name: app, resources: {limits: {example.com/gpu: 1}}}]";
    let (bare, urgent) = (
        "containers: [{name: app}]",
        &*format!("{APP}, priorityClassName: high"),
    );
    let by_class = "spec: {hard: {pods: 2}, scopeSelector: {matchExpressions: \
                    [{scopeName: PriorityClass, operator: In, values: [high]}]}}";
    for (quota, spec, expected) in [
        ("spec: {hard: {cpu: 450m, pods: 9}}", APP, Some(4)),
        (
            "spec: {hard: {cpu: 1}}, status: {used: {cpu: 750m}}",
            APP,
            Some(2),
        ),
        (
            "spec: {hard: {cpu: 1}}, status: {used: {cpu: 2}}",
            APP,
            Some(0),
        ),
        ("spec: {hard: {requests.example.com/gpu: 2}}", gpu, Some(2)),
        ("spec: {hard: {limits.example.com/gpu: 2}}", gpu, None),
        (
            "spec: {hard: {pods: 2}, scopes: [NotBestEffort]}",
            APP,
            Some(2),
        ),
        (
            "spec: {hard: {pods: 2}, scopes: [NotBestEffort]}",
            bare,
            None,
        ),
        (by_class, urgent, Some(2)),
        (by_class, APP, None),
    ] {
        assert_eq!(room_in_quota(quota, spec), expected, "{quota} and {spec}");
    }
}

/// One node for each of `millicores`, with these fields in its spec.
fn room_on_nodes(millicores: &[i32], node_spec: &str, spec: &str) -> i32 {
    let node = |(n, cpu)| -> Node {
        let yaml = format!(
            "{{metadata: {{name: n{n}, labels: {{host: n{n}}}}}, spec: {{{node_spec}}}, \
             status: {{allocatable: {{cpu: {cpu}m, pods: '110'}}}}}}"
        );
        let json: serde_json::Value = serde_saphyr::from_str(&yaml).unwrap();
        serde_json::from_str(&json.to_string()).unwrap()
    };
    let nodes = Nodes::new(millicores.iter().enumerate().map(node).collect());
    let pod = pod("web", &format!("spec: {{{APP}, {spec}}}"));
    placement::room(&Controller::default(), &pod, &nodes).pods
}

#[test]
fn a_pod_goes_only_where_the_scheduler_would_put_it() {
    let taint = "taints: [{key: batch, effect: NoSchedule}]";
    let apart = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
                 [{topologyKey: host, labelSelector: {matchLabels: {app: web}}}]}}";
    for (node_spec, spec, expected) in [
        ("", "", 5),
        ("", "nodeSelector: {host: n0}", 2),
        ("", apart, 2),
        ("unschedulable: true", "", 0),
        (taint, "", 0),
        (taint, "tolerations: [{key: batch, operator: Exists}]", 5),
    ] {
        assert_eq!(
            room_on_nodes(&[250, 350], node_spec, spec),
            expected,
            "{node_spec} and {spec}"
        );
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn no_pod_is_split_between_nodes(millicores in prop::collection::vec(0..4000_i32, 0..6)) {
        let whole_pods: i32 = millicores.iter().map(|cpu| cpu / 100).sum();
        prop_assert_eq!(room_on_nodes(&millicores, "", ""), whole_pods);
    }
}
