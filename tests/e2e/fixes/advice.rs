//! Set-ups in which the obvious advice does harm, and writes that lose pods on the side.

use testbed::Usage;

use super::*;

/// A namespace that is not guarded. Its pods use just what [`hpa`] aims at, so no count moves.
fn at_target() -> Namespace<'static> {
    let ns = bed().namespace(None);
    shared()
        .metrics
        .set_usage(&ns.name, Usage::new("50m", "32Mi"));
    ns
}

#[test]
fn a_new_target_comes_with_room_for_its_pods() {
    let (ns, invoice) = (at_target(), with_replicas(&deployment("invoice"), 9));
    ns.given([
        &invoice,
        &hpa("invoice", &deployment("invoices")).set("/spec/maxReplicas", 4),
    ]);
    ns.wait_for_pods(&invoice, 9);
    let patient = Patient::of(&ns);
    let finding = patient.finding("missing-target");
    assert!(
        text(&finding["fix"])
            .ends_with("at Deployment invoice, and raise maxReplicas to the 9 pods that run"),
        "{finding}"
    );
    patient.follow(&finding, commands(&finding)[0]);
    assert_eq!(ns.replicas(&invoice), 9);
}

#[test]
fn a_percentage_does_not_become_seventy_cores() {
    let (ns, web) = (at_target(), deployment("web"));
    let metric = resource_metric("cpu", json!({"type": "Utilization", "averageValue": "70"}));
    ns.given([&web, &hpa("web", &web).metrics([metric])]);
    let patient = Patient::of(&ns);
    let finding = patient.finding("metric-target-mismatch");
    assert_eq!(
        finding["fix"],
        "use averageUtilization: 70 for a percentage"
    );
    patient.follow(&finding, commands(&finding)[0]);
    shared()
        .metrics
        .set_usage(&ns.name, Usage::new("400m", "32Mi"));
    ns.wait_for_pods(&web, 5);
}

#[test]
fn a_lower_maximum_fits_beside_the_neighbours() {
    let (ns, web, other) = (
        at_target(),
        deployment("web"),
        with_replicas(&deployment("other"), 6),
    );
    ns.given([&web, &other]);
    let patient = Patient::of(&ns);
    patient.wait_for_pods();
    let fifteen = quota(json!({"pods": "15"}));
    ns.given([&fifteen, &hpa("web", &web).set("/spec/maxReplicas", 20)]);
    eventually("the quota's status", || {
        ns.get(&fifteen).json()["status"]["used"]["pods"] == "7"
    });
    let finding = patient.finding("quota-below-max");
    assert!(
        text(&finding["fix"]).ends_with("or lower maxReplicas to 9"),
        "{finding}"
    );
    patient.follow(&finding, commands(&finding)[1]);
    shared()
        .metrics
        .set_usage(&ns.name, Usage::new("400m", "32Mi"));
    ns.wait_for_pods(&web, 9);
}

#[test]
fn a_limit_range_is_followed_by_a_restart() {
    let (ns, web) = (at_target(), bare());
    ns.given([&web]);
    ns.wait_for_pods(&web, 1);
    let patient = Patient::of(&ns);
    assert_eq!(
        patient.finding("no-requests")["fix"],
        "request 50m of cpu and 32Mi of memory for container app, going by the 50m and 32Mi that it uses now; \
         or give the namespace a LimitRange with defaultRequest, then restart any pods"
    );
    ns.given([&limit_range(
        json!({"defaultRequest": full_requests()["requests"]}),
    )]);
    let finding = patient.finding("no-requests");
    assert!(
        text(&finding["message"]).contains("though new ones will have one"),
        "{finding}"
    );
    patient.follow(&finding, commands(&finding)[0]);
    let classes = ns.kubectl("get pods -o jsonpath={.items[*].status.qosClass}");
    assert!(!classes.stdout.contains("BestEffort"), "{classes}");
}

/// Applied with 2 replicas, and since taken to 8 under an HPA.
fn scaled_to_eight(apply: &str) -> (Namespace<'static>, Value) {
    let (ns, web) = (enforced(), deployment("web"));
    ns.kubectl_with(apply, &with_replicas(&web, 2))
        .assert_clean();
    ns.given([&scaler(&web).set("/spec/maxReplicas", 10)]);
    ns.kubectl("scale deployment/web --replicas=8")
        .assert_clean();
    ns.wait_for_pods(&web, 8);
    (ns, web)
}

#[test]
fn the_way_to_drop_the_count_from_a_manifest_keeps_the_pods_and_needs_no_exemption() {
    let (ns, web) = scaled_to_eight("apply");
    let denied = ns.kubectl_with("apply", &web);
    denied.assert_denied("replicas-overwrite", &["from 8 to 1"]);
    assert!(!denied.stderr.contains(IGNORE), "{denied}");
    paste(quoted_command(&denied));
    ns.kubectl_with("apply", &web).assert_clean();
    assert_eq!(ns.replicas(&web), 8);
}

#[test]
fn check_does_not_just_say_to_remove_the_count() {
    let (ns, web) = scaled_to_eight("apply");
    let files = [
        &with_replicas(&web, 2),
        &scaler(&web).set("/spec/maxReplicas", 10),
    ];
    let check = |flags: &str| {
        let line = format!("check - -o json -n {}{flags}", ns.name);
        auditing::hpa_guard_with(bed().cluster.kubeconfig(), &line, &files).json()["findings"][0]
            .take()
    };
    let offline = check("");
    assert!(
        text(&offline["fix"]).contains("where this runs already that alone sets 1"),
        "{offline}"
    );
    let live = check(" --cluster");
    assert!(
        text(&live["fix"]).starts_with("remove spec.replicas from the manifest, and run"),
        "{live}"
    );
    paste(text(&live["fix"]).split('`').nth(1).unwrap());
    ns.kubectl_with("apply", &web).assert_clean();
    assert_eq!(ns.replicas(&web), 8);
}

#[test]
fn a_count_for_an_emergency_is_held_by_the_hpa() {
    let (ns, web) = (enforced(), deployment("web"));
    let quick = hpa("web", &web).set("/spec/behavior/scaleDown/stabilizationWindowSeconds", 0);
    ns.given([&web, &quick]);
    let patched = ns.kubectl(r#"patch deployment web -p {"spec":{"replicas":8}}"#);
    patched.assert_warned("replicas-overwrite", &["to keep 8, raise minReplicas"]);
    paste(quoted_command(&patched));
    eventually("the HPA to want fewer, and to be held", || {
        ns.get(&quick).stdout.contains("TooFewReplicas")
            && ns.get(&quick).json()["status"]["currentReplicas"] == 8
    });
    ns.wait_for_pods(&web, 8);
}

#[test]
fn a_maximum_or_a_target_that_cuts_the_count_is_announced() {
    let (ns, web) = scaled_to_eight("create");
    let typo = json!({"spec": {"maxReplicas": 3}});
    ns.dry_run().patch(&scaler(&web), &typo).assert_warned(
        "replicas-drop",
        &["takes Deployment web from 8 pods to 3 at once"],
    );
    ns.dry_run()
        .patch(&scaler(&web), &typo.set("/spec/maxReplicas", 7))
        .assert_clean();

    let large = with_replicas(&deployment("large"), 24).without_pods();
    ns.given([&large]);
    ns.dry_run()
        .patch(
            &scaler(&web),
            &json!({"spec": {"scaleTargetRef": reference(&large)}}),
        )
        .assert_warned(
            "replicas-drop",
            &["takes Deployment large from 24 pods to 10"],
        );
}

#[test]
fn a_service_that_moves_to_a_small_workload_is_announced_and_its_command_ends_that() {
    let (ns, web) = scaled_to_eight("create");
    let (green, front) = (deployment("green"), service("front", &web));
    ns.given([&green, &front]);
    let switch = || ns.dry_run().patch(&front, &service("front", &green));
    let warned = switch();
    warned.assert_warned("replicas-drop", &["moves its traffic from 8 pods to 1"]);
    paste(quoted_command(&warned));
    ns.wait_for_pods(&green, 8);
    eventually("the switch to pass", || switch().is_clean());
}
