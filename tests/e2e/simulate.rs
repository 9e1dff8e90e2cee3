//! `hpa-guard simulate` on a cluster: what it reads, its fixes, and its page.

use std::sync::Arc;

use testbed::{Cluster, Invocation, Outcome, Scratch, Usage};

use crate::support::auditing::{User, commands, fill, hpa_guard, hpa_guard_with, in_a_shell};
use crate::support::*;

/// One key of each HPA, in the order of their names.
#[track_caller]
fn each(outcome: &Outcome, key: &str) -> Value {
    let mut hpas = outcome.json()["hpas"].as_array().unwrap().clone();
    hpas.sort_by_key(|it| it["name"].to_string());
    hpas.iter().map(|it| it[key].clone()).collect()
}

#[test]
fn two_services_are_not_promised_the_same_room_and_the_fix_gives_each_its_pods() {
    let ns = bed().namespace(None);
    let run = |line: &str| {
        hpa_guard(
            bed().cluster.kubeconfig(),
            &format!("{line} -n {}", ns.name),
        )
    };
    shared()
        .metrics
        .set_usage(&ns.name, Usage::new("50m", "1Mi"));
    let (room, workloads) = (
        quota(json!({"requests.cpu": "600m"})),
        [deployment("cart"), deployment("web")],
    );
    ns.given([&room]);
    for (name, workload) in ["cart", "web"].iter().zip(&workloads) {
        let scaler =
            hpa(name, workload).set("/spec/metrics/0/resource/target/averageUtilization", 50);
        ns.given([workload]);
        ns.wait_for_pods(workload, 1);
        ns.given([&scaler]);
        eventually("the first sync", || {
            ns.get(&scaler).json()["status"]["currentMetrics"][0].is_object()
        });
    }
    eventually("the quota to count both", || {
        ns.get(&room).json()["status"]["used"]["requests.cpu"] == "200m"
    });

    let page = run("audit -o html").stdout;
    assert!(
        page.contains("<b>2</b>cannot reach their maximum") && page.contains("gets about 3 when"),
        "{page}"
    );
    assert_eq!(run("simulate web --load 5x").code, Some(0));
    let together = run("simulate --load 5x -o json");
    assert_eq!(together.code, Some(1), "{together}");
    assert_eq!(each(&together, "reachedReplicas"), json!([3, 3]));
    assert_eq!(each(&together, "limitedBy"), json!(["quota", "quota"]));

    in_a_shell(&bed().cluster, commands(&together.json()["hpas"][0])[0]).assert_admitted();
    assert_eq!(run("simulate --load 5x").code, Some(0));
    eventually("the quota's status", || {
        ns.get(&room).json()["status"]["hard"]["requests.cpu"] == "1"
    });
    shared()
        .metrics
        .set_usage(&ns.name, Usage::new("250m", "1Mi"));
    for workload in &workloads {
        ns.wait_for_pods(workload, 5);
    }
}

#[test]
fn an_hpa_that_the_controller_cannot_measure_stays_where_it_is() {
    let (ns, web) = (bed().namespace(None), with_replicas(&bare(), 2));
    ns.given([&web, &hpa("web", &web)]);
    ns.wait_for_pods(&web, 2);
    let outcome = hpa_guard(
        bed().cluster.kubeconfig(),
        &format!("simulate --load 2x -o json -n {}", ns.name),
    );
    let report = &outcome.json()["hpas"][0];
    assert_eq!(
        (&report["reachedReplicas"], &report["limitedBy"]),
        (&json!(2), &json!("broken")),
        "{outcome}"
    );
    assert!(
        report["finding"]["message"]
            .to_string()
            .contains("has no cpu request"),
        "{outcome}"
    );
    assert!(
        commands(report)[0].starts_with("kubectl set resources"),
        "{outcome}"
    );
}

/// Two namespaces whose Deployments have no pod yet, and one node with room for six pods.
fn small_cluster() -> Arc<Cluster> {
    let (cluster, web) = (private_cluster(), with_replicas(&deployment("web"), 1));
    let allocatable = json!({"cpu": "600m", "memory": "8Gi", "pods": "110"});
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "only"}, "status": {"allocatable": allocatable}});
    let stored = cluster.api().create(&node).assert_admitted().json();
    cluster
        .api()
        .replace(&stored.set("/spec/taints", json!([])))
        .assert_admitted();
    for namespace in ["cart", "shop"] {
        fill(&cluster, namespace, &[], [&web, &hpa("web", &web)]);
    }
    cluster
}

#[test]
fn namespaces_share_the_nodes_and_read_rights_are_enough() {
    let cluster = small_cluster();
    let reader = User::new(&cluster, "reader", None);
    reader.may(&["get", "list"], &["*"], &["*"]);
    let run = |flags: &str| {
        hpa_guard(
            &reader.kubeconfig,
            &format!("simulate --load 5x -o json {flags}"),
        )
    };

    let all = run("-A");
    assert_eq!(each(&all, "reachedReplicas"), json!([3, 3]), "{all}");
    assert_eq!(each(&all, "limitedBy"), json!(["nodes", "nodes"]));
    assert_eq!(
        all.json()["capacity"]["nodes"],
        json!({"pods": 4, "cpu": "400m", "memory": "256Mi"})
    );
    assert_eq!(run("-n shop").code, Some(0));
    assert_eq!(run("-A --new-nodes 2m").code, Some(0));
    assert_eq!(
        each(&run("-A --new-nodes 10m"), "limitedBy"),
        json!(["nodes", "nodes"])
    );
    assert!(
        run("-n nowhere")
            .stderr
            .contains("there is no namespace nowhere")
    );

    reader.may(
        &["get", "list"],
        &["namespaces", "pods"],
        &["apps", "autoscaling"],
    );
    let blind = run("-n shop");
    assert!(
        blind.stdout.contains("nodes are not counted")
            && blind.stdout.contains("quotas are not counted"),
        "{blind}"
    );
    reader.may(&["get", "list"], &["namespaces"], &["apps"]);
    let refused = run("-n shop");
    assert!(
        refused.code == Some(2)
            && refused
                .stderr
                .contains("cannot read horizontalpodautoscalers"),
        "{refused}"
    );
}

#[test]
fn the_hpa_that_keda_made_starts_from_its_status_and_its_scaled_object_gets_the_fix() {
    let (cluster, web) = (private_cluster(), with_replicas(&deployment("web"), 3));
    let queue = |side: &str, amount: Value| json!([{"type": "External", "external": {"metric": {"name": "s0-queue"}, side: amount}}]);
    let owner = json!([{"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "name": "queue", "uid": "1"}]);
    let made = hpa("keda-hpa-queue", &web)
        .set("/metadata/ownerReferences", owner)
        .set(
            "/spec/metrics",
            queue(
                "target",
                json!({"type": "AverageValue", "averageValue": "10"}),
            ),
        );
    let api = fill(&cluster, "shop", &[], [&web, &made]);
    let status = json!({"status": {"desiredReplicas": 3, "currentMetrics": queue("current", json!({"averageValue": "20"}))}});
    api.patch_path(&format!("{}/status", api.path(&made)), &status)
        .assert_admitted();
    // No controller runs here, so the pods that share the 60 are made by hand.
    for name in ["a", "b", "c"] {
        let owner = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-1", "uid": "2", "controller": true}]);
        let pod = web["spec"]["template"]
            .set("/apiVersion", "v1")
            .set("/kind", "Pod");
        let pod = pod
            .set("/metadata/name", name)
            .set("/metadata/ownerReferences", owner);
        api.create(&pod).assert_admitted();
    }

    let outcome = hpa_guard(
        cluster.kubeconfig(),
        "simulate queue -n shop --load 2x -o json",
    );
    assert_eq!(each(&outcome, "neededReplicas"), json!([12]), "{outcome}");
    let fix = r#"kubectl patch scaledobject/queue -n shop --type merge -p '{"spec":{"maxReplicaCount":12}}'"#;
    assert_eq!(commands(&outcome.json()["hpas"][0]), [fix]);
}

fn page() -> String {
    let (web, lost) = (
        deployment("web"),
        deployment("<img src=x onerror=\"document.title='ran'\">"),
    );
    let objects = [&web, &hpa("web", &web), &hpa("lost", &lost)];
    let line = "simulate -f - --load 8x --set maxReplicas=9 -o html";
    hpa_guard_with("/nonexistent".as_ref(), line, &objects).stdout
}

#[test]
fn the_page_has_a_plot_for_each_hpa_and_hostile_names_stay_text() {
    assert_is_whole_and_harmless(&page());
}

#[test]
#[ignore = "needs Chromium: make test-browser"]
fn a_browser_draws_the_plots_in_light_and_dark() {
    // A copy of the page gets a script that reports what the browser has drawn.
    const PROBE: &str = r##"<script>
        const style = it => getComputedStyle(document.querySelector(it));
        const needed = 'svg [stroke="#FF0000"]', ready = 'svg [stroke="#0000FF"]';
        document.body.dataset.drawn = [
            style('body').backgroundColor, style('svg text').fill, style(needed).strokeDasharray,
            style(ready).strokeDasharray, document.querySelector(ready).getBBox().width > 400,
        ].join('|');
    </script>"##;
    let scratch = Scratch::new().unwrap();
    let open = |html: String, scheme: u8| {
        let page = scratch.write("page.html", html).unwrap();
        let flags = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND",
            "--dump-dom",
            &format!("--blink-settings=preferredColorScheme={scheme}"),
            &format!(
                "--user-data-dir={}",
                scratch.path().join("profile").display()
            ),
            &format!("file://{}", page.display()),
        ];
        let opened = Invocation::new("chromium")
            .env("HOME", scratch.path())
            .args(flags)
            .run();
        opened.assert_admitted().stdout.clone()
    };
    assert_is_whole_and_harmless(&open(page(), 1));

    let probed = page().replace("default-src 'none'", "default-src 'unsafe-inline'") + PROBE;
    for (scheme, drawn) in [
        (1, "rgb(255, 255, 255)|rgb(91, 102, 118)|7px, 5px|none|true"),
        (0, "rgb(20, 24, 31)|rgb(154, 165, 181)|7px, 5px|none|true"),
    ] {
        let dom = open(probed.clone(), scheme);
        assert!(dom.contains(&format!(r#"data-drawn="{drawn}""#)), "{dom}");
    }
}

#[track_caller]
fn assert_is_whole_and_harmless(dom: &str) {
    for shown in [
        "<title>hpa-guard simulation</title>",
        "1 of 2 HPAs does not catch up within 5m",
        "Deployment &lt;img src=x",
        "ready without --set",
        "<h2>Assumptions</h2>",
    ] {
        assert!(dom.contains(shown), "{shown}: {dom}");
    }
    assert_eq!(dom.matches("<svg").count(), 2, "{dom}");
    assert!(!dom.contains("<script") && !dom.contains("<img"), "{dom}");
}
