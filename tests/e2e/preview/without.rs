//! Without the preview, the running pods are the evidence, and what they depend on can go away.

use super::*;

#[test]
fn running_pods_that_show_a_mutator_make_a_missing_request_uncertain() {
    let (bed, web) = (guard(&[]), defaulted());
    let ns = namespace(&bed);
    ns.given_broken([&web]);
    ns.wait_for_pods(&web, 1);
    ns.create(&scaler(&web)).assert_clean();
    ns.apply(&web.with_bare_container())
        .assert_warned(MISSING, &["container logs", "as the running pods did"]);
}

#[test]
fn requests_of_zero_are_no_fault_where_running_pods_show_that_a_mutator_adds_to_them() {
    let bed = guard(&[]);
    let zero = |memory| json!({"requests": {"cpu": "0", "memory": memory}});
    // The webhook either replaces the container's requests, or adds a container.
    for container in ["app", "sidecar"] {
        let annotations = json!({
            testbed::SIDECAR_NAME: container,
            SIDECAR_RESOURCES: json!({"requests": {"cpu": "50m", "memory": "64Mi"}}).to_string(),
        });
        let web = deployment("web").resources(zero("64Mi"));
        let web = web.set("/spec/template/metadata/annotations", annotations);
        let ns = namespace(&bed);
        ns.given([&web]);
        ns.wait_for_pods(&web, 1);
        ns.create(&scaler(&web)).assert_clean();
        eventually("the HPA to work", || {
            ns.get(&scaler(&web)).stdout.contains("ValidMetricFound")
        });
        ns.apply(&web.resources(zero("128Mi")))
            .assert_warned(MISSING, &["add up to zero"]);
    }
}

/// Deployment `web` runs under an HPA, with requests that only a LimitRange gives it.
fn on_defaults<'b>(bed: &'b Bed, web: &Value) -> (Namespace<'b>, Value) {
    let (ns, defaults) = (
        namespace(bed),
        limit_range(json!({"defaultRequest": {"cpu": "10m"}})),
    );
    ns.given([&defaults, web, &scaler(web)]);
    eventually("the HPA to work", || {
        ns.get(&scaler(web)).stdout.contains("ValidMetricFound")
    });
    (ns, defaults)
}

#[test]
fn a_deleted_limit_range_is_reported_before_the_next_pod_breaks_the_hpa() {
    let bed = guard(&[]);
    for web in [bare(), deployment("web").with_bare_container()] {
        let (ns, defaults) = on_defaults(&bed, &web);
        ns.delete(&defaults).assert_admitted();
        let audit = hpa_guard(
            cluster().kubeconfig(),
            &format!("audit -o json -n {}", ns.name),
        );
        assert!(
            findings(&audit).contains(&format!("warn {MISSING} {}/scaler", ns.name)),
            "{audit}"
        );
        eventually("a warning for a new image", || {
            let outcome = ns.kubectl("set image deployment/web app=app:2 --dry-run=server");
            outcome
                .assert_admitted()
                .is_warned(MISSING, &["from its next pod on"])
        });
        ns.kubectl("set image deployment/web app=app:2")
            .assert_admitted();
        eventually("the HPA to break", || {
            ns.get(&scaler(&web))
                .stdout
                .contains("missing request for cpu")
        });
    }
}

#[test]
fn check_says_what_a_limit_range_a_quota_or_a_namespace_does_to_stored_hpas() {
    let check = |bed: &Bed, ns: &Namespace, object: &Value| {
        let line = format!("check --cluster -o json -n {} -", ns.name);
        let outcome = hpa_guard_with(bed.cluster.kubeconfig(), &line, &[object]);
        assert!(outcome.success, "{outcome}");
        findings(&outcome).join(", ")
    };
    let guarded = guard(&[]);
    let (ns, defaults) = on_defaults(&guarded, &deployment("web").with_bare_container());
    assert_eq!(check(&guarded, &ns, &defaults), "");
    let only_memory = limit_range(json!({"defaultRequest": {"memory": "1Mi"}}));
    assert!(check(&guarded, &ns, &only_memory).starts_with("warn missing-request"));
    assert!(check(&guarded, &ns, &quota(json!({"pods": "2"}))).starts_with("warn quota-below-max"));

    // The shared cluster has Linkerd.
    let (ns, web) = (enforced(), deployment("web"));
    ns.given([&web, &scaler(&web)]);
    ns.wait_for_pods(&web, 1);
    let plain = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ns.name}});
    assert_eq!(check(bed(), &ns, &plain), "");
    let meshed = plain.annotation("linkerd.io/inject", "enabled");
    assert!(check(bed(), &ns, &meshed).starts_with("warn missing-request"));
}
