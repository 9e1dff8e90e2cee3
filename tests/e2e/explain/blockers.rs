//! Each blocker, with its fix followed to the letter where that is a command.

use testbed::{Cluster, ClusterOptions};

use super::*;

#[test]
fn a_full_quota() {
    let (ns, web) = (under_load("300m"), deployment("web"));
    let scaler = hpa("web", &web)
        .set("/spec/maxReplicas", 4)
        .metrics([resource_metric(
            "cpu",
            json!({"type": "Utilization", "averageUtilization": 75}),
        )]);
    ns.given([
        &quota(json!({"requests.cpu": "150m"})),
        &web,
        &service("web", &web),
        &ingress("shop", "web"),
        &scaler,
    ]);
    eventually("the HPA to act", || ns.replicas(&web) == 4);
    let found = blocked(
        &ns,
        "quota",
        "has room for 1 pod: requests.cpu is at 100m of 150m",
    );
    let screen = run(&ns, "explain web").stdout.replace(&ns.name, "shop");
    insta::assert_snapshot!(screen);
    assert_audit_agrees(&ns, &found);
    follow(&found);
    ns.wait_for_pods(&web, 4);
}

#[test]
fn a_service_that_is_simply_busy_is_told_to_raise_its_maximum() {
    let (ns, web) = (sharing(300), deployment("web"));
    ns.given([&web, &hpa("web", &web).set("/spec/maxReplicas", 2)]);
    ns.wait_for_pods(&web, 2);
    let found = blocked(
        &ns,
        "at-max",
        "the metrics ask for 6 pods, and maxReplicas is 2",
    );
    assert_eq!(blockers(&ns), ["at-max"]);
    assert_audit_agrees(&ns, &found);
    let patch = r#"--type merge -p '{"spec":{"maxReplicas":6}}'"#;
    let command = format!("kubectl patch hpa/web -n {} {patch}", ns.name);
    assert_eq!(commands(&found), [&command]);
    paste(&command);
    ns.wait_for_pods(&web, 6);
    assert_quiet(&ns);
}

#[test]
fn a_new_maximum_is_at_most_four_times_the_old_and_fits_the_quota() {
    let (ns, web) = (sharing(5000), deployment("web"));
    ns.given([&web, &hpa("web", &web).set("/spec/maxReplicas", 2)]);
    ns.wait_for_pods(&web, 2);
    let fix = || blocked(&ns, "at-max", "ask for 100 pods")["fixes"][0]["text"].take();
    assert!(text(&fix()).starts_with("raise maxReplicas to 8 as a first step"));
    ns.given([&quota(json!({"pods": "3"}))]);
    eventually("the quota to count", || {
        text(&fix()).starts_with("raise maxReplicas to 3, which is all that there is room for")
    });
}

#[test]
fn a_missing_request_comes_with_the_container_s_usage() {
    let (ns, web) = (under_load("65m"), deployment("web").with_bare_container());
    ns.given([&web, &hpa("web", &web).set("/spec/maxReplicas", 20)]);
    let found = blocked(
        &ns,
        "metric-unavailable",
        "has no cpu request. It now uses up to 65m",
    );
    assert!(
        text(&found["fix"]).ends_with("-c logs --requests cpu=130m"),
        "{found}"
    );
    let screen = run(&ns, "explain web").stdout.replace(&ns.name, "shop");
    let answer = Vec::from_iter(screen.lines().take(5)).join("\n");
    // The pod's name is generated.
    let pod = ns
        .kubectl("get pods -o jsonpath={.items[0].metadata.name}")
        .stdout;
    assert!(
        include_str!("../../../README.md").contains(&answer.replace(&pod, "web-6d4b75cb6d-x2kqp")),
        "the README shows another answer than:\n{answer}"
    );
    follow(&found);
    eventually_free(&ns);
}

#[test]
fn an_idle_container_is_not_told_to_request_zero() {
    let (ns, web) = (under_load("0"), deployment("web").with_bare_container());
    ns.given([&web, &hpa("web", &web)]);
    let found = blocked(&ns, "metric-unavailable", "It now uses up to 0");
    assert!(
        text(&found["fix"]).ends_with("--requests cpu=10m"),
        "{found}"
    );
}

#[test]
fn a_behavior_that_forbids_the_step_or_makes_it_small() {
    let policy = json!({"type": "Pods", "value": 1, "periodSeconds": 1800});
    for (rules, message) in [
        (
            json!({"selectPolicy": "Disabled"}),
            "behavior.scaleUp is disabled",
        ),
        (json!({"policies": [policy]}), "allow only 2 for now"),
    ] {
        let (ns, web) = (under_load("300m"), deployment("web"));
        ns.given([
            &web,
            &hpa("web", &web).set("/spec/behavior", json!({"scaleUp": rules})),
        ]);
        follow(&blocked(&ns, "behavior", message));
        ns.wait_for_pods(&web, 5);
    }
}

#[test]
fn the_stabilization_window() {
    let (ns, web) = (under_load("1m"), deployment("web"));
    ns.given([&with_replicas(&web, 3), &hpa("web", &web)]);
    ns.wait_for_pods(&web, 3);
    let found = blocked(
        &ns,
        "stabilizing",
        "it goes to 1 only once the metrics have asked for that for 300 s",
    );
    let answer = run(&ns, "explain web -o json").json();
    assert_eq!(
        [&answer["desiredReplicas"], &answer["dependsOnHistory"]],
        [&json!(3), &json!(true)]
    );
    follow(&found);
    eventually("the scale-down", || ns.replicas(&web) == 1);
}

#[test]
fn a_target_at_zero_or_none_at_all() {
    let (ns, web) = (under_load("1m"), deployment("web"));
    ns.given([&hpa("scaler", &web)]);
    blocked(&ns, "no-target", "Deployment web, which does not exist");
    ns.given([&with_replicas(&web, 0)]);
    follow(&blocked(&ns, "paused", "is at zero replicas"));
    eventually_free(&ns);
}

#[test]
fn a_second_hpa_blocks_even_where_it_is_exempt() {
    let (ns, web) = (under_load("1m"), deployment("web"));
    let second = hpa("second", &web).annotation(IGNORE, "duplicate-hpa");
    ns.given([&web, &hpa("web", &web), &second]);
    blocked(
        &ns,
        "conflict",
        "HPA second and HPA web both target Deployment web",
    );
    ns.delete(&second).assert_admitted();
    eventually_free(&ns);
}

#[test]
fn pods_that_find_no_node_and_pods_that_crash() {
    let cluster = Cluster::start(ClusterOptions {
        scheduler: true,
        ..ClusterOptions::default()
    })
    .unwrap();
    let node = |name: &str| {
        let room = json!({"cpu": "250m", "memory": "1Gi", "pods": "10"});
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {"karpenter.sh/nodepool": "a"}}, "status": {"allocatable": room, "capacity": room}})
    };
    let (api, web) = (cluster.api().namespace("default"), deployment("web"));
    cluster.api().create(&node("one")).assert_admitted();
    api.create(&with_replicas(&web, 3)).assert_admitted();
    api.create(&hpa("web", &web)).assert_admitted();
    let explain = || hpa_guard(cluster.kubeconfig(), "explain web -o json");
    blocker(
        explain,
        "unschedulable",
        "the nodes have room for 2 pods: 0/1 nodes are available: 1 Insufficient cpu",
    );
    assert!(
        explain().json()["notes"]
            .to_string()
            .contains("Karpenter may add nodes")
    );
    assert_audit_says_stuck(
        || hpa_guard(cluster.kubeconfig(), "audit -o json"),
        "HPA web is held back by unschedulable: the nodes have room for 2 pods",
    );
    cluster.api().create(&node("two")).assert_admitted();
    eventually("room for four", || {
        explain().json()["reachableReplicas"] == 4
    });

    let pods = api.get_path("/api/v1/namespaces/default/pods").json();
    let name = text(&pods["items"][0]["metadata"]["name"]);
    let crashing = json!({"name": "app", "image": "app:1", "imageID": "", "ready": false, "restartCount": 3, "state": {"waiting": {"reason": "CrashLoopBackOff"}}});
    let status = json!({"status": {"phase": "Running", "containerStatuses": [crashing]}});
    api.patch_path(
        &format!("/api/v1/namespaces/default/pods/{name}/status"),
        &status,
    )
    .assert_admitted();
    let found = blocker(
        explain,
        "pods-failing",
        "1 of 3 pods fail: CrashLoopBackOff in container app",
    );
    assert!(
        text(&found["fix"]).ends_with(&format!("kubectl logs {name} -c app -n default --previous")),
        "{found}"
    );
}
