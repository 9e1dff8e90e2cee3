//! Owners that are no controllers, owners with a `/scale`, and what a message says of a target.

use testbed::Crd;

use crate::support::auditing::*;
use crate::support::*;

#[test]
fn any_owner_shields_an_object() {
    let owned = bare()
        .controlled_by("kafka.strimzi.io/v1", "Kafka", "events")
        .set("/metadata/ownerReferences/0/controller", false);
    enforced()
        .create(&owned)
        .assert_warned("no-requests", &["web"]);
}

#[test]
fn an_overwrite_by_an_owner_with_a_scale_names_it() {
    let ns = bed_with_crds().namespace(Some("enforce"));
    ns.given([&Crd::WIDGET.object("main", json!({"replicas": 3}))]);
    let web = with_stored_owner(
        &ns,
        &with_replicas(&deployment("web"), 3).controlled_by("testbed.example/v1", "Widget", "main"),
    );
    ns.given([&web]);
    ns.create(&scaler(&web)).assert_warned(
        "managed-target",
        &["target Widget main in testbed.example/v1"],
    );
    ns.patch(&web, &json!({"spec": {"replicas": 2}}))
        .assert_denied(
            "replicas-overwrite",
            &["owned by Widget main", "target Widget main"],
        );
}

#[test]
fn a_custom_kind_in_the_wrong_group_is_told_its_real_one() {
    let ns = bed_with_crds().namespace(Some("enforce"));
    let widget = |api_version: &str| {
        hpa(
            "scaler",
            &Crd::WIDGET
                .object("main", json!({}))
                .set("/apiVersion", api_version),
        )
    };
    let fix = "set apiVersion: testbed.example/v1 and kind: Widget";
    ns.create(&widget("apps/v1"))
        .assert_denied("unscalable-target", &[fix]);
    ns.create(&widget("testbed.exampel/v1"))
        .assert_warned("unscalable-target", &[fix]);
}

#[test]
fn only_an_audit_of_all_namespaces_says_where_a_missing_target_is() {
    let (cluster, web) = (private_cluster(), deployment("web"));
    fill(&cluster, "shop", &[], [&web]);
    fill(&cluster, "stray", &[], [&hpa("scaler", &web)]);
    let says = |scope| hpa_guard(cluster.kubeconfig(), &format!("audit {scope}")).stdout;
    assert!(
        says("-A").contains("put HPA scaler in namespace shop"),
        "{}",
        says("-A")
    );
    assert!(
        says("-n stray").contains("create it, or correct"),
        "{}",
        says("-n stray")
    );
}

#[test]
fn a_warning_keeps_its_meaning_and_its_command_with_long_names() {
    let name = "checkout-payments-gateway-production-canary";
    let (ns, web) = (
        enforced(),
        with_replicas(&deployment(name), 0).with_bare_container(),
    );
    ns.given([&web]);
    ns.set_mode("warn");
    let command = format!(
        "`kubectl scale deployment/{name} -n {} --replicas=1`",
        ns.name
    );
    eventually("warn mode", || {
        ns.create(&hpa(name, &web))
            .is_warned("scaling-paused", &["is off", &command])
    });
    ns.create(&hpa(&format!("{name}-memory"), &web))
        .assert_warned(
            "missing-request",
            &["has no cpu request. Fix: set resources.requests.cpu"],
        )
        .assert_warned(
            "duplicate-hpa",
            &["the controller stops both. Fix: keep one HPA"],
        );
}

#[test]
fn an_exported_workload_does_not_declare_its_count() {
    let (ns, web) = (enforced(), deployment("web"));
    ns.given([&web, &hpa("scaler", &web)]);
    let line = format!("check --cluster -o json -n {} -", ns.name);
    let report = hpa_guard_with(bed().cluster.kubeconfig(), &line, &[&ns.get(&web).json()]);
    assert_eq!(findings(&report), [""; 0]);
}
