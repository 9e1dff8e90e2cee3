//! An autoscaler that does not act, or is on its way out, blocks nobody.

use super::*;

const OVERWRITE: &str = "replicas-overwrite";

/// Lowers the count of Deployment `web`, and adds an HPA.
fn assert_blocks_nobody(ns: &Namespace, why: &str) {
    let web = with_replicas(&deployment("web").without_pods(), 2);
    ns.replace(&web)
        .assert_warned(OVERWRITE, &["ScaledObject queue", why]);
    ns.create(&hpa("stopgap", &web))
        .assert_warned(DUPLICATE, &[why]);
}

#[test]
fn a_scaled_object_that_keda_gave_up_on() {
    let (ns, web) = (namespace(), deployment("web").without_pods());
    let failed = [
        "Ready",
        "False",
        "ScaledObjectCheckFailed",
        "error parsing metadata",
    ];
    ns.given([
        &with_replicas(&web, 5),
        &reporting(&scaled_object("queue"), &[failed]),
    ]);
    assert_blocks_nobody(&ns, "is broken");

    // With an HPA from before the edit that broke it, it still acts.
    ns.delete(&hpa("stopgap", &web)).assert_admitted();
    ns.given([&made_by_keda(&ns, "keda-hpa-queue", "queue")]);
    ns.create(&hpa("stopgap", &web))
        .assert_denied(DUPLICATE, &["ScaledObject queue"]);
}

#[test]
fn a_deleted_one_that_kedas_finalizer_holds_and_lets_go_while_the_guard_is_down() {
    let options = guard_options().scope(&unique_name());
    let mut bed = Bed::start(&bed_with_crds().cluster, options).unwrap();
    let held = scaled_object("queue")
        .set("/metadata/finalizers", json!(["finalizer.keda.sh"]))
        .set("/spec/advanced/restoreToOriginalReplicaCount", false);
    let ns = bed.namespace(Some("enforce"));
    ns.given([&with_replicas(&deployment("web").without_pods(), 5), &held]);
    ns.delete(&held).assert_admitted();
    assert_blocks_nobody(&ns, "is being deleted");

    let api = bed.cluster.api().namespace(&ns.name);
    drop(ns);
    bed.guard.process.stop().unwrap();
    let as_keda_does = json!({"metadata": {"finalizers": null}, "spec": {"advanced": null}});
    api.patch(&held, &as_keda_does).assert_admitted();
    assert_eq!(api.get(&held).status, Some(404));
    assert!(!api.create(&held).success, "the guard is not down");
}

#[test]
fn the_author_is_warned_of_an_hpa_that_keda_overlooks_and_keda_is_not_denied() {
    let (ns, web) = (namespace(), deployment("web"));
    let old = hpa("old", &web).annotation("validations.keda.sh/hpa-ownership", "false");
    ns.given([&web, &old]);
    ns.create(&scaled_object("queue"))
        .assert_warned(DUPLICATE, &["HPA old"]);
    ns.create(&made_by_keda(&ns, "keda-hpa-queue", "queue"))
        .assert_warned(DUPLICATE, &["HPA old"]);
}
