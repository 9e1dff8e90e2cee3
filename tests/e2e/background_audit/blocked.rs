//! The gauge of HPAs that are held back, with the real controller and the chart's rights.

use testbed::{ClusterOptions, MetricsApi, Node, Usage};

use super::*;

#[test]
fn it_counts_each_namespace_s_held_back_hpas_by_root_cause() {
    let cluster = Cluster::start(ClusterOptions::default()).unwrap();
    let (_node, metrics) = (Node::start(&cluster), MetricsApi::start(&cluster).unwrap());
    let (web, api) = (deployment("web"), deployment("api"));
    let tiny = web.resources(json!({"requests": {"cpu": "5m"}}));
    let up_to_two = |name, target| hpa(name, target).set("/spec/maxReplicas", 2);
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "pods"}, "spec": {"hard": {"pods": "1"}}});
    for (name, cpu, objects) in [
        (
            "busy",
            "200m",
            vec![&web, &up_to_two("web", &web), &api, &up_to_two("api", &api)],
        ),
        ("idle", "12m", vec![&tiny, &up_to_two("web", &web)]),
        ("full", "100m", vec![&quota, &web, &up_to_two("web", &web)]),
        ("healthy", "40m", vec![&web, &up_to_two("web", &web)]),
    ] {
        metrics.set_usage(name, Usage::new(cpu, "32Mi"));
        fill(&cluster, name, OPTED_IN, objects);
    }
    let installed = GuardOptions {
        kubeconfig: Some(as_installed(&cluster)),
        ..options("500ms")
    };
    let guard = replica(&cluster, installed);
    let assert_counts = |expected: &[&str]| {
        let mut series = Vec::new();
        let waited = testbed::wait_for("the gauge", || {
            let scrape = guard.metrics()?.0;
            let lines = scrape.lines();
            series = Vec::from_iter(lines.filter_map(|line| {
                Some(
                    line.strip_prefix("hpa_guard_audit_blocked_hpas")?
                        .to_owned(),
                )
            }));
            Ok((series == expected).then_some(()))
        });
        assert!(waited.is_ok(), "{series:?}");
    };
    let lasting = [
        r#"{namespace="busy",reason="at-max"} 2"#,
        r#"{namespace="full",reason="quota"} 1"#,
        r#"{namespace="idle",reason="idle-usage"} 1"#,
    ];
    assert_counts(&lasting);

    // An HPA that only waits to come down is not counted, nor is a namespace that has opted out.
    metrics.set_usage("busy", Usage::new("1m", "32Mi"));
    assert_counts(&lasting[1..]);
    cluster.create_namespace("full", &[(MODE, "off")]).unwrap();
    assert_counts(&lasting[2..]);
    let log = guard.process.log();
    assert!(!log.contains("the audit cannot"), "{log}");
}
