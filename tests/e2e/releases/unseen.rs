//! Releases that the guard cannot see whole: kubectl's, and Helm's with the webhook for releases
//! off.

use super::*;

#[test]
fn going_back_to_an_earlier_template_only_warns() {
    for workload in [deployment("web"), statefulset("web")] {
        let (ns, kind) = (enforced(), workload["kind"].as_str().unwrap());
        let (old, new) = (memory_only(&workload), workload.image("app:2"));
        let roll_out = |workload: &Value| {
            ns.kubectl_with("apply", workload).assert_clean();
            ns.kubectl(&format!("rollout status {kind}/web"))
                .assert_admitted();
        };
        roll_out(&old);
        roll_out(&new);
        ns.given([&hpa("web", &workload)]);
        ns.kubectl_with("apply", &old.image("app:3"))
            .assert_denied("missing-request", &["container app"]);
        ns.kubectl_with("apply --dry-run=server", &old)
            .assert_warned("missing-request", &["container app"]);
        let check = testbed::Invocation::new(BINARY).env("KUBECONFIG", bed().cluster.kubeconfig());
        let predicted = check
            .args(["check", "--cluster", "-n", &ns.name, "-"])
            .stdin(old.to_string())
            .run();
        assert!(
            predicted.success && predicted.stdout.contains("has run before"),
            "{predicted}"
        );

        ns.kubectl(&format!("rollout undo {kind}/web"))
            .assert_warned("missing-request", &["container app"]);
        assert_eq!(image(&ns, &workload), "app:1");
    }
}

#[test]
fn the_first_fix_gets_kubectl_through_turning_autoscaling_off() {
    let web = deployment("web").without_pods();
    for (off, rule) in [
        (with_replicas(&web, 2), "replicas-overwrite"),
        (memory_only(&web), "missing-request"),
    ] {
        let ns = enforced();
        ns.kubectl_with("apply", &web).assert_clean();
        ns.kubectl("scale deployment/web --replicas=4")
            .assert_clean();
        ns.given([&scaler(&web)]);
        let command = format!("delete hpa/scaler -n {}", ns.name);
        let texts = [
            "Fix: if you are removing the HPA, delete it first",
            &format!("`kubectl {command}`"),
        ];
        ns.kubectl_with("apply", &off).assert_denied(rule, &texts);
        ns.kubectl(&command).assert_clean();
        ns.kubectl_with("apply", &off).assert_clean();
    }
}

#[test]
fn a_helm_release_whose_secret_is_not_seen_only_warns_so_no_rollback_is_denied() {
    let options = guard_options()
        .scope(&unique_name())
        .chart_value("helmReleases.enabled=false");
    let (bed, web) = (
        Bed::start(&shared().cluster, options).unwrap(),
        deployment("web").without_pods(),
    );
    for helm in BOTH {
        let ns = bed.namespace(Some("enforce"));
        release(&ns, helm, &[web.clone(), hpa("old", &web)]).assert_clean();
        release(&ns, helm, &[web.clone(), hpa("new", &web)])
            .assert_warned("duplicate-hpa", &["HPA new", "HPA old"]);
        ns.helm(helm, "rollback shop", &[])
            .assert_warned("duplicate-hpa", &["HPA new", "HPA old"]);
        assert!(exists(&ns, &hpa("old", &web)) && !exists(&ns, &hpa("new", &web)));
        release(&ns, helm, &[memory_only(&web), hpa("old", &web)])
            .assert_warned("missing-request", &["HPA old"]);
    }
}

#[test]
fn helms_library_is_known_by_a_prefix_of_its_field_manager() {
    let (configured, db) = (
        Bed::own_guard(&["--helm-managers=deployer*"]),
        statefulset("db").with_bare_container(),
    );
    for (bed, known, unknown) in [
        (bed(), "terraform-provider-helm_v3.1.1_x5", "deployer-2"),
        (&configured, "deployer-2", "helm"),
    ] {
        let ns = bed.namespace(Some("enforce"));
        ns.given([&db]);
        ns.manager(unknown)
            .create(&hpa("db", &db))
            .assert_denied("missing-request", &["logs"]);
        ns.manager(known)
            .create(&hpa("db", &db))
            .assert_warned("missing-request", &["logs"]);
    }
}

#[test]
fn a_workload_that_is_created_below_what_its_hpa_wants_is_told_so() {
    let (ns, web) = (enforced(), deployment("web"));
    let scaler = scaler(&web).set("/spec/minReplicas", 3);
    ns.given([&web, &scaler]);
    eventually("the HPA to want 3", || {
        ns.get(&scaler).json()["status"]["desiredReplicas"] == 3
    });
    ns.delete(&web).assert_clean();
    ns.create(&web).assert_warned(
        "replicas-drop",
        &["starts at 1 replica", "last asked for 3"],
    );
}
