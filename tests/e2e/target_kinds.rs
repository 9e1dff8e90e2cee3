//! Targets and neighbours beyond Deployments and StatefulSets.

use testbed::{Crd, MetricsApi};

use crate::support::auditing::*;
use crate::support::*;

fn namespace() -> Namespace<'static> {
    bed_with_crds().namespace(Some("enforce"))
}

/// It selects the pods of `pod(name)`.
fn custom(crd: Crd, name: &str) -> Value {
    crd.object(name, json!({"replicas": 1})).set(
        "/status",
        json!({"replicas": 1, "selector": format!("app={name}")}),
    )
}

fn pod(name: &str, template_of: &Value) -> Value {
    let pod = template_of["spec"]["template"]
        .set("/apiVersion", "v1")
        .set("/kind", "Pod");
    pod.set("/metadata", json!({"name": name, "labels": {"app": name}}))
}

fn borrowing(name: &str, lender: &Value) -> Value {
    Crd::ROLLOUT.object(
        name,
        json!({"replicas": 2, "workloadRef": reference(lender)}),
    )
}

/// The garbage collector would delete an HPA whose owner is made up, so this stores one. It is
/// paused, and so is no autoscaler by itself.
fn by_keda(ns: &Namespace, hpa: &Value) -> Value {
    let spec = json!({"scaleTargetRef": hpa["spec"]["scaleTargetRef"]});
    let owner = Crd::SCALED_OBJECT.object("queue", spec);
    ns.given([&owner.annotation("autoscaling.keda.sh/paused", "true")]);
    with_stored_owner(
        ns,
        &hpa.controlled_by("keda.sh/v1alpha1", "ScaledObject", "queue"),
    )
}

#[test]
fn a_custom_resource_is_one_target_in_any_spelling_that_resolves() {
    let (ns, web) = (namespace(), custom(Crd::WIDGET, "web"));
    ns.create(&hpa("first", &web))
        .assert_warned("missing-target", &["Widget web"]);
    ns.given([&web]);
    ns.apply(&hpa("first", &web).set("/spec/maxReplicas", 6))
        .assert_clean();
    for spelt in [
        web.clone(),
        web.set("/kind", "widget"),
        web.set("/apiVersion", "testbed.example/v2"),
    ] {
        ns.create(&hpa("second", &spelt))
            .assert_denied("duplicate-hpa", &["first", "web"]);
    }
    ns.create(&hpa("second", &web.set("/kind", "WIDGET")))
        .assert_denied("unscalable-target", &["kind: Widget"]);
    let respelt = hpa("first", &web.set("/kind", "WIDGET")).set("/spec/maxReplicas", 6);
    ns.apply(&respelt)
        .assert_denied("unscalable-target", &["kind: Widget"]);
}

#[test]
fn a_custom_resource_is_judged_by_its_pods_as_the_controller_judges_it() {
    let ns = namespace();
    let (good, bad) = (custom(Crd::WIDGET, "good"), custom(Crd::WIDGET, "bad"));
    ns.given([&good, &bad]);
    ns.dry_run().create(&hpa("bad", &bad)).assert_clean();

    eventually("the default account", || {
        ns.create(&pod("good", &deployment("good"))).success
    });
    ns.given([&pod("bad", &deployment("bad").with_bare_container())]);
    ns.create(&hpa("good", &good)).assert_clean();
    ns.create(&hpa("bad", &bad))
        .assert_denied("missing-request", &["logs", "Widget bad", "cpu"]);

    ns.given([&hpa("bad", &bad).annotation(IGNORE, "missing-request")]);
    for (scaler, verdict) in [
        (hpa("good", &good), "ValidMetricFound"),
        (hpa("bad", &bad), "missing request for cpu"),
    ] {
        eventually(verdict, || ns.get(&scaler).stdout.contains(verdict));
    }
}

#[test]
fn a_custom_resource_that_reports_no_selector_only_warns() {
    let (ns, web) = (
        namespace(),
        Crd::WIDGET.object("web", json!({"replicas": 1})),
    );
    ns.given([&web]);
    ns.create(&hpa("web", &web))
        .assert_warned("unscalable-target", &["no selector", "labelSelectorPath"]);
}

#[test]
fn a_custom_resource_whose_scale_fails_troubles_only_its_own_hpa() {
    let (ns, uncounted, web) = (namespace(), uncounted_widget(), deployment("web"));
    ns.given([&uncounted]);
    ns.create(&hpa("uncounted", &uncounted))
        .assert_warned("check-incomplete", &["(500)", "custom resources"]);
    ns.create(&web).assert_clean();
    ns.create(&hpa("web", &web)).assert_clean();
}

#[test]
fn a_custom_resource_whose_scale_fails_is_a_note_in_audit_and_check() {
    let (cluster, uncounted) = (private_cluster(), uncounted_widget());
    let _metrics = MetricsApi::start(&cluster).unwrap();
    Crd::WIDGET.install(&cluster).unwrap();
    // The HPA has another name, so that only a note that names the Widget will do.
    let scaler = hpa("scaler", &uncounted);
    fill(
        &cluster,
        "shop",
        &[(MODE, "enforce")],
        [&uncounted, &scaler, &bare()],
    );

    let audited = hpa_guard(cluster.kubeconfig(), "audit -o json -n shop");
    let files = [
        &scaler.set("/spec/maxReplicas", 6),
        &deployment("api").resources(json!({})),
    ];
    let checked = hpa_guard_with(
        cluster.kubeconfig(),
        "check --cluster -o json -n shop -",
        &files,
    );
    for (outcome, denial) in [
        (audited, "deny no-requests shop/web"),
        (checked, "deny no-requests shop/api"),
    ] {
        assert_eq!(outcome.code, Some(1), "{outcome}");
        assert!(
            findings(&outcome).contains(&denial.to_owned()),
            "{}",
            outcome.stdout
        );
        assert!(
            outcome.json()["notes"].to_string().contains("uncounted"),
            "{}",
            outcome.stdout
        );
    }
}

#[test]
fn a_collector_is_a_target_though_the_guard_also_reads_its_kind() {
    // With no controllers, the audit has no complaint of theirs to report.
    let cluster = private_cluster();
    let _metrics = MetricsApi::start(&cluster).unwrap();
    Crd::COLLECTOR.install(&cluster).unwrap();
    let bed = Bed::start(&cluster, guard_options()).unwrap();
    let (ns, collector) = (
        bed.namespace(Some("enforce")),
        custom(Crd::COLLECTOR, "traces"),
    );
    let scaler = hpa("traces", &collector);
    ns.given([&collector]);
    eventually("/scale", || {
        ns.get_path(&format!("{}/scale", ns.path(&collector)))
            .success
    });

    let run = |command: &str, files: &[&Value]| {
        hpa_guard_with(
            cluster.kubeconfig(),
            &format!("{command} -o json -n {}", ns.name),
            files,
        )
    };
    let predicted = run("check --cluster -", &[&scaler]);
    ns.create(&scaler).assert_clean();
    for outcome in [
        predicted,
        run("check -", &[&collector, &scaler]),
        run("audit", &[]),
    ] {
        assert_eq!(
            (outcome.code, findings(&outcome)),
            (Some(0), vec![]),
            "{outcome}"
        );
    }
}

#[test]
fn a_kind_that_the_guard_reads_is_no_target_if_it_has_no_scale() {
    let (ns, sizer) = (namespace(), vpa(&deployment("web")));
    ns.given([&sizer]);
    let outcome = ns.create(&hpa("scaler", &sizer));
    outcome.assert_denied(
        "unscalable-target",
        &["HPA scaler targets", "sizer", "no /scale"],
    );
}

#[test]
fn a_kind_is_known_as_soon_as_its_crd_is_installed_or_changed() {
    let (ns, cluster) = (namespace(), &bed_with_crds().cluster);
    let crd = Crd {
        group: "late.example",
        kind: "Gadget",
        scalable: false,
        ..Crd::WIDGET
    };
    let web = custom(crd, "web");
    let try_hpa = || ns.dry_run().create(&hpa("web", &web));
    try_hpa().assert_warned("unscalable-target", &["Gadget web", "not installed"]);

    crd.install(cluster).unwrap();
    ns.given([&web]);
    try_hpa().assert_denied("unscalable-target", &["Gadget web", "no /scale"]);

    Crd {
        scalable: true,
        ..crd
    }
    .install(cluster)
    .unwrap();
    eventually("/scale in discovery", || {
        ns.get_path("/apis/late.example/v1")
            .stdout
            .contains("gadgets/scale")
    });
    eventually("/scale", || {
        ns.get_path(&format!("{}/scale", ns.path(&web))).success
    });
    try_hpa().assert_clean();
}

#[test]
fn a_rollouts_template_is_read_whichever_comes_last() {
    let web = rollout("web").with_bare_container();
    for [first, last] in [[&web, &hpa("web", &web)], [&hpa("web", &web), &web]] {
        let ns = namespace();
        ns.given([first]);
        ns.create(last)
            .assert_denied("missing-request", &["logs", "Rollout web", "cpu"]);
    }
}

#[test]
fn only_a_blue_green_rollout_may_have_a_selector_that_matches_other_pods() {
    let web = rollout("web");
    let worker = deployment("web")
        .set("/metadata/name", "worker")
        .pod_label("role", "worker");
    let worker = worker.set("/spec/selector/matchLabels/role", "worker");
    let blue_green = web.set("/spec/strategy/blueGreen/activeService", "web");
    let ns = namespace();
    for object in [
        &worker,
        &hpa("worker", &worker),
        &blue_green,
        &hpa("web", &web),
    ] {
        ns.apply(object).assert_clean();
    }
    ns.apply(&worker.set("/spec/template/metadata/labels/tier", "back"))
        .assert_clean();
    let canary = json!({"spec": {"strategy": {"blueGreen": null, "canary": {}}}});
    ns.patch(&web, &canary).assert_denied(
        "overlapping-hpa",
        &["Rollout web matches the pods of Deployment worker"],
    );
}

#[test]
fn a_rollouts_count_is_protected() {
    let (ns, web) = (namespace(), rollout("web").set("/spec/replicas", 4));
    ns.given([&web]);
    ns.create(&hpa("web", &web)).assert_clean();
    let lower = json!({"spec": {"replicas": 2}});
    ns.patch(&web, &lower)
        .assert_denied("replicas-overwrite", &["Rollout web", "from 4 to 2"]);
    ns.patch_path(&format!("{}/scale", ns.path(&web)), &lower)
        .assert_clean();
}

#[test]
fn a_borrowed_template_is_read_whichever_of_the_three_comes_last() {
    let healthy = deployment("template").set("/spec/replicas", 0);
    let web = borrowing("web", &healthy);
    for (lender, is_broken) in [(healthy.with_bare_container(), true), (healthy, false)] {
        let objects = [lender, web.clone(), hpa("web", &web)];
        for last in &objects {
            let ns = namespace();
            ns.given(objects.iter().filter(|object| *object != last));
            match is_broken {
                true => ns
                    .create(last)
                    .assert_denied("missing-request", &["logs", "Rollout web"]),
                false => ns.create(last).assert_clean(),
            };
        }
    }
}

#[test]
fn a_deployment_can_be_wound_down_beside_the_rollout_that_borrows_from_it() {
    let (ns, lender) = (namespace(), deployment("web").set("/spec/replicas", 3));
    let web = borrowing("web", &lender);
    ns.given([&lender, &web]);
    ns.create(&hpa("web", &web)).assert_clean();
    for replicas in [2, 0] {
        ns.patch(&lender, &json!({"spec": {"replicas": replicas}}))
            .assert_admitted();
    }
}

#[test]
fn keda_may_scale_from_zero_but_may_not_add_a_second_hpa() {
    let (ns, web) = (namespace(), deployment("web").set("/spec/replicas", 0));
    ns.given([&web]);
    let keda = by_keda(&ns, &hpa("keda-hpa-queue", &web));
    ns.create(&keda).assert_clean();
    ns.delete(&keda).assert_clean();

    ns.create(&hpa("mine", &web))
        .assert_warned("scaling-paused", &["Deployment web"]);
    ns.create(&keda)
        .assert_denied("duplicate-hpa", &["mine", "ScaledObject queue"]);
    ns.create(&keda.annotation("hpa-guard.io/replaces", "mine"))
        .assert_warned("duplicate-hpa", &["handover"]);
}

#[test]
fn kedas_hpa_only_warns_about_a_target_that_cannot_scale() {
    let target = deployment("web").set("/kind", "DaemonSet");
    let ns = namespace();
    ns.create(&by_keda(&ns, &hpa("keda", &target)))
        .assert_warned("unscalable-target", &["no /scale"]);
}

#[test]
fn a_vpa_supplies_the_requests_that_it_controls_and_conflicts_on_those() {
    let (ns, web) = (
        namespace(),
        deployment("web").with_bare_container().without_pods(),
    );
    ns.given([&web, &vpa(&web)]);
    let try_hpa = || ns.dry_run().create(&hpa("web", &web));
    try_hpa().assert_warned("vpa-conflict", &["VPA sizer", "cpu"]);

    let memory_only =
        json!({"containerPolicies": [{"containerName": "*", "controlledResources": ["memory"]}]});
    for (field, idle) in [
        ("resourcePolicy", memory_only),
        ("updatePolicy", json!({"updateMode": "Off"})),
    ] {
        ns.apply(&vpa(&web).set(&format!("/spec/{field}"), idle))
            .assert_clean();
        let outcome = try_hpa();
        assert!(
            outcome
                .assert_denied("missing-request", &["logs", "cpu"])
                .warnings
                .is_empty(),
            "{outcome}"
        );
    }
}

#[test]
fn a_workload_with_no_requests_is_admitted_under_a_vpa() {
    let ns = namespace();
    ns.given([&vpa(&bare())]);
    ns.create(&bare()).assert_clean();
}

#[test]
fn bare_replica_sets_and_replication_controllers_are_targets() {
    let web = deployment("web");
    let labels = web["spec"]["selector"]["matchLabels"].clone();
    let controller = web
        .set("/apiVersion", "v1")
        .set("/kind", "ReplicationController")
        .set("/spec/selector", labels);
    for target in [web.set("/kind", "ReplicaSet"), controller] {
        let (ns, kind) = (namespace(), target["kind"].as_str().unwrap());
        ns.given([&target]);
        ns.create(&hpa("first", &target)).assert_clean();
        ns.create(&hpa("second", &target))
            .assert_denied("duplicate-hpa", &["first", kind]);

        let ns = namespace();
        ns.given([&target.with_bare_container()]);
        ns.create(&hpa("web", &target))
            .assert_denied("missing-request", &["logs", kind]);
    }
}

#[test]
fn a_deployments_own_replica_set_is_no_target() {
    let (ns, web) = (namespace(), deployment("web"));
    ns.given([&web]);
    ns.wait_for_pods(&web, 1);
    let sets = ns
        .get_path(&format!("/apis/apps/v1/namespaces/{}/replicasets", ns.name))
        .json();
    let set = sets["items"][0]
        .set("/apiVersion", "apps/v1")
        .set("/kind", "ReplicaSet");
    ns.create(&hpa("web", &set))
        .assert_denied("unscalable-target", &["target Deployment web instead"]);
}

#[test]
fn session_persistence_on_an_http_route_warns_whichever_comes_last() {
    let web = deployment("web");
    let plain = Crd::HTTP_ROUTE.object(
        "shop",
        json!({"rules": [{"backendRefs": [{"name": "web", "port": 80}]}]}),
    );
    let sticky = plain.set(
        "/spec/rules/0/sessionPersistence",
        json!({"type": "Cookie"}),
    );
    let objects = [
        web.clone(),
        hpa("web", &web),
        service("web", &web),
        sticky.clone(),
    ];
    for last in &objects {
        let ns = namespace();
        ns.given(objects.iter().filter(|object| *object != last));
        ns.create(last)
            .assert_warned("sticky-sessions", &["HTTPRoute shop", "sessionPersistence"]);
        for harmless in [
            &plain,
            &sticky.set("/spec/rules/0/backendRefs/0/namespace", "elsewhere"),
        ] {
            ns.apply(harmless).assert_clean();
        }
    }
}
