//! `replicas-overwrite`, and proof that each way out in its message works.

use testbed::Usage;

use crate::support::*;

const RULE: &str = "replicas-overwrite";
const EXEMPT: &str = "annotate hpa scaler hpa-guard.io/ignore=replicas-overwrite";

/// Writes the workload with 2 replicas by `kubectl <verb>`, then has the real HPA controller take
/// it to 5.
fn scaled_up(verb: &str, workload: &Value) -> Namespace<'static> {
    let ns = enforced();
    shared()
        .metrics
        .set_usage(&ns.name, Usage::new("500m", "1Mi"));
    ns.kubectl_with(verb, &with_replicas(workload, 2))
        .assert_clean();
    ns.given([&scaler(workload)]);
    eventually("the HPA to scale up", || ns.replicas(workload) == 5);
    ns
}

/// Stored with 4 replicas, under an HPA that has no reason to write.
fn at_rest(workload: &Value) -> Namespace<'static> {
    let ns = enforced();
    ns.given([&with_replicas(workload, 4), &scaler(workload)]);
    ns
}

#[test]
fn an_operator_cannot_undo_a_scale_up() {
    for workload in [deployment("web"), statefulset("web")] {
        let ns = scaled_up("create", &workload);
        let outcome = ns
            .manager("shop-operator")
            .replace(&with_replicas(&workload, 2));
        outcome.assert_denied(RULE, &["from 5 to 2", "scaler", "admin", "shop-operator"]);
        assert_eq!(ns.replicas(&workload), 5);
        ns.manager("shop-operator")
            .replace(&with_replicas(&workload, 5).image("app:2"))
            .assert_clean();
    }
}

#[test]
fn client_side_apply_gets_out_by_set_last_applied() {
    let web = deployment("web");
    let ns = scaled_up("apply", &web);
    ns.kubectl_with("apply", &with_replicas(&web, 2))
        .assert_denied(RULE, &["from 5 to 2", "set-last-applied"]);
    // Removing the field is not enough: that alone would drop the count to 1.
    ns.kubectl_with("apply", &web)
        .assert_denied(RULE, &["from 5 to 1", "set-last-applied"]);

    ns.kubectl_with("apply set-last-applied", &web)
        .assert_admitted();
    ns.kubectl_with("apply", &web.image("app:2")).assert_clean();
    assert_eq!(ns.replicas(&web), 5);
}

#[test]
fn server_side_apply_gets_out_by_removing_the_field_once_the_hpa_has_written() {
    let web = deployment("web");
    let ns = scaled_up("apply --server-side", &web);
    let forced = ns.kubectl_with(
        "apply --server-side --force-conflicts",
        &with_replicas(&web, 2),
    );
    forced.assert_denied(RULE, &["from 5 to 2", "spec.replicas"]);

    ns.kubectl_with("apply --server-side", &web).assert_clean();
    assert_eq!(ns.replicas(&web), 5);
}

#[test]
fn server_side_apply_gets_out_by_a_second_manager_if_the_hpa_never_wrote() {
    let (ns, web) = (enforced(), deployment("web"));
    ns.kubectl_with("apply --server-side", &with_replicas(&web, 4))
        .assert_clean();
    ns.given([&scaler(&web)]);
    ns.kubectl_with("apply --server-side", &web)
        .assert_denied(RULE, &["from 4 to 1", "hpa-handover"]);

    let count = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"replicas": 4}});
    ns.kubectl_with("apply --server-side --field-manager=hpa-handover", &count)
        .assert_admitted();
    ns.kubectl_with("apply --server-side", &web).assert_clean();
    assert_eq!(ns.replicas(&web), 4);
}

#[test]
fn anyone_gets_out_by_annotating_the_hpa() {
    let web = deployment("web");
    for manager in ["helm", "shop-operator"] {
        let ns = at_rest(&web);
        let lower = || {
            ns.manager(manager)
                .patch(&web, &json!({"spec": {"replicas": 2}}))
        };
        lower().assert_denied(RULE, &["from 4 to 2"]);
        ns.kubectl(EXEMPT).assert_admitted();
        lower().assert_clean();
        assert_eq!(ns.replicas(&web), 2);
    }
}

#[test]
fn replacing_with_a_manifest_that_never_had_replicas_is_denied() {
    let web = deployment("web");
    let ns = at_rest(&web);
    let outcome = without_conflict(|| ns.kubectl_with("replace", &web));
    outcome.assert_denied(RULE, &["from 4 to 1", "kubectl-replace"]);
    assert_eq!(ns.replicas(&web), 4);
}

#[test]
fn raising_the_count_only_warns() {
    let web = deployment("web");
    at_rest(&web)
        .replace(&with_replicas(&web, 5))
        .assert_warned(RULE, &["from 4 to 5"]);
}

#[test]
fn a_release_only_warns_unless_it_goes_below_the_minimum() {
    let web = deployment("web");
    let ns = at_rest(&web);
    ns.replace(&with_replicas(&web, 1).image("app:2"))
        .assert_denied(RULE, &["from 4 to 1"]);
    ns.replace(&with_replicas(&web, 2).image("app:2"))
        .assert_warned(RULE, &["from 4 to 2"]);
}

#[test]
fn pausing_at_zero_and_resuming_are_admitted() {
    let web = deployment("web");
    let ns = at_rest(&web);
    let pause = ns.replace(&with_replicas(&web, 0));
    assert!(!pause.assert_admitted().is_warned(RULE, &[]), "{pause}");
    ns.replace(&with_replicas(&web, 2)).assert_clean();
}

#[test]
fn kubectl_scale_always_works() {
    let web = deployment("web");
    let ns = at_rest(&web);
    ns.kubectl("scale deployment/web --replicas=2")
        .assert_clean();
    assert_eq!(ns.replicas(&web), 2);
}

#[test]
fn the_count_is_free_again_as_soon_as_the_hpa_is_deleted() {
    let web = deployment("web");
    let ns = at_rest(&web);
    ns.delete(&scaler(&web)).assert_clean();
    ns.replace(&with_replicas(&web, 2)).assert_clean();
}
