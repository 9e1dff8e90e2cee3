//! Metrics that more pods cannot lower. Each has a healthy twin, and each offered command is pasted.

use super::*;

/// From 1 to 3, and quick to come down.
fn small_hpa(web: &Value, metrics: impl IntoIterator<Item = Value>) -> Value {
    without_window(&hpa("web", web))
        .set("/spec/maxReplicas", 3)
        .metrics(metrics)
}

/// The blocker of an HPA that idle usage has taken to its maximum, which is not to be raised.
#[track_caller]
fn pinned(ns: &Namespace, message: &str) -> Value {
    ns.wait_for_pods(&deployment("web"), 3);
    let found = blocked(ns, "idle-usage", message);
    assert_eq!(blockers(ns), ["idle-usage", "at-max"]);
    let at_max = blocked(ns, "at-max", "and maxReplicas is 3");
    assert_eq!(
        at_max["fix"],
        "leave the maximum as it is: more pods would not lower the metric"
    );
    assert_audit_agrees(ns, &found);
    found
}

#[track_caller]
fn assert_comes_down(ns: &Namespace) {
    eventually("one pod", || {
        let status = ns.get(&deployment("web")).json()["status"].take();
        ["replicas", "updatedReplicas", "readyReplicas"].map(|key| status[key] == 1) == [true; 3]
    });
    eventually_free(ns);
    assert_quiet(ns);
}

#[test]
fn a_memory_target_in_thousandths_of_a_byte() {
    let web = deployment("web");
    let aiming_at = |amount| {
        let (ns, target) = (
            under_load("80m"),
            json!({"type": "AverageValue", "averageValue": amount}),
        );
        ns.given([&web, &small_hpa(&web, [resource_metric("memory", target)])]);
        ns
    };
    let (ns, twin) = (aiming_at("512m"), aiming_at("512Mi"));
    let found = pinned(&ns, "aims at 0.512 bytes of memory a pod");
    let [command] = commands(&found)[..] else {
        panic!("expected one command: {found}");
    };
    assert!(command.contains("512Mi"), "{found}");
    paste(command);
    assert_comes_down(&ns);
    assert_quiet(&twin);
}

#[test]
fn idle_memory_above_the_target() {
    let web = deployment("web");
    let holding = |memory| {
        let ns = using("2m", memory);
        ns.given([&web, &small_hpa(&web, ["cpu", "memory"].map(utilization))]);
        ns
    };
    let (one_for_each_fix, twin) = ([holding("48Mi"), holding("48Mi")], holding("16Mi"));
    for (index, ns) in one_for_each_fix.iter().enumerate() {
        let found = pinned(
            ns,
            "memory is at 75% against a target of 50%, though the pods look idle: each uses 2m of cpu, and requests 100m",
        );
        assert_eq!(commands(&found).len(), 2, "{found}");
        paste(commands(&found)[index]);
    }
    one_for_each_fix.iter().for_each(assert_comes_down);
    assert_quiet(&twin);
}

#[test]
fn a_larger_request_stays_within_the_limit_range() {
    let web = deployment("web");
    let under = |limits: Value| {
        let ns = using("2m", "48Mi");
        let spec = json!({"limits": [limits.set("/type", "Container")]});
        let range = json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "memory"}, "spec": spec});
        ns.given([
            &range,
            &web,
            &small_hpa(&web, ["cpu", "memory"].map(utilization)),
        ]);
        ns
    };
    let with_default = under(json!({"default": {"memory": "64Mi"}}));
    let with_maximum = under(json!({"max": {"memory": "64Mi"}}));
    let offered = |ns| {
        let found = pinned(ns, "memory is at 75%");
        let mut all = commands(&found).into_iter();
        all.find(|it| it.contains("requests")).map(str::to_owned)
    };
    assert_eq!(offered(&with_maximum), None);
    paste(&offered(&with_default).unwrap());
    assert_comes_down(&with_default);
}

#[test]
fn idle_memory_above_a_target_in_bytes() {
    let (ns, web) = (using("2m", "48Mi"), deployment("web"));
    let target = json!({"type": "AverageValue", "averageValue": "32Mi"});
    ns.given([&web, &small_hpa(&web, [resource_metric("memory", target)])]);
    let found = pinned(&ns, "memory is at 48Mi against a target of 32Mi");
    assert!(
        text(&found["fixes"][0]["text"]).starts_with("raise the target to 96Mi"),
        "{found}"
    );
    follow(&found);
    assert_comes_down(&ns);
}

#[test]
fn a_cpu_request_below_idle_use() {
    let requesting = |cpu| {
        let ns = under_load("12m");
        let web = deployment("web").resources(json!({"requests": {"cpu": cpu}}));
        ns.given([&web, &small_hpa(&web, [utilization("cpu")])]);
        ns
    };
    let (ns, twin) = (requesting("5m"), requesting("100m"));
    let found = pinned(
        &ns,
        "cpu is at 240% against a target of 50%, though the pods look idle: each uses 12m of cpu, and requests 5m",
    );
    let screen = run(&ns, "explain web").stdout.replace(&ns.name, "shop");
    let page = include_str!("../../../docs/explain.md");
    let (_, example) = page
        .split_once("$ hpa-guard explain web -n shop\n")
        .unwrap();
    let (shown, _) = example.split_once("...\n").unwrap();
    assert!(
        screen.starts_with(shown),
        "docs/explain.md shows another screen than:\n{screen}"
    );
    let answer = run(&ns, "explain web -o json").json();
    assert_eq!(answer["chain"][0]["link"], "metric");
    assert_eq!(
        answer["containers"],
        json!([{"name": "app", "requests": {"cpu": "5m", "memory": null}, "usage": {"cpu": "12m", "memory": "32Mi"}}])
    );
    assert_eq!(commands(&found).len(), 1, "{found}");
    paste(commands(&found)[0]);
    assert_comes_down(&ns);
    assert_quiet(&twin);
}

#[test]
fn memory_just_under_its_target_holds_idle_pods_up() {
    let web = deployment("web").resources(json!({"requests": {"cpu": "100m", "memory": "100Mi"}}));
    let at_75 = |name| {
        resource_metric(
            name,
            json!({"type": "Utilization", "averageUtilization": 75}),
        )
    };
    let scaler = small_hpa(&web, ["cpu", "memory"].map(at_75)).set("/spec/maxReplicas", 10);
    let seven_using = |cpu| {
        let ns = using(cpu, "72Mi");
        ns.given([&with_replicas(&web, 7)]);
        ns.wait_for_pods(&web, 7);
        ns.given([&scaler]);
        ns
    };
    let (one_for_each_fix, twin) = ([seven_using("2m"), seven_using("2m")], seven_using("70m"));
    for (index, ns) in one_for_each_fix.iter().enumerate() {
        wait_for_reason(ns, "ValidMetricFound");
        let found = blocked(
            ns,
            "held-up",
            "memory is at 72% against a target of 75%, which keeps 7 pods above the minimum of 1, though they look idle",
        );
        assert_eq!(
            (ns.replicas(&web), blockers(ns)),
            (7, vec!["held-up".to_owned()])
        );
        assert_audit_agrees(ns, &found);
        assert_eq!(commands(&found).len(), 2, "{found}");
        paste(commands(&found)[index]);
    }
    one_for_each_fix.iter().for_each(assert_comes_down);
    assert_quiet(&twin);
    assert_eq!(twin.replicas(&web), 7);
}
