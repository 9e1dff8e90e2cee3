//! Helm applies the difference between two revisions, so the guard records the earlier one.

use testbed::Outcome;

use super::*;
use crate::support::auditing::hpa_guard;

const CLIENT_SIDE: [(Helm, Helm); 2] = [(Helm::V3, Helm::V3), (Helm::V3, Helm::V4)];

fn scale(ns: &Namespace, workload: &Value, count: u64) {
    let path = format!("{}/scale", ns.path(workload));
    let patch = json!({"spec": {"replicas": count}});
    (ns.manager("kube-controller-manager")
        .patch_path(&path, &patch))
    .assert_clean();
}

/// Applies everything else, and leaves the revision failed.
fn fail(ns: &Namespace, helm: Helm, objects: &[Value]) {
    let outcome = release(ns, helm, &[objects, &[refused_ingress()]].concat());
    assert!(
        !outcome.success && outcome.denials().is_empty(),
        "{outcome}"
    );
}

fn forced(ns: &Namespace, helm: Helm, objects: &[Value]) -> Outcome {
    match helm {
        Helm::V3 => release(ns, helm, objects),
        Helm::V4 => ns.helm(helm, "upgrade shop CHART --force-conflicts", objects),
    }
}

/// Installs before the namespace opts in, so that the guard has no record.
fn inherited(helm: Helm, revisions: &[&[Value]]) -> Namespace<'static> {
    let ns = bed().namespace(None);
    for objects in revisions {
        let outcome = release(&ns, helm, objects);
        assert_eq!(outcome.success, !objects.contains(&refused_ingress()));
    }
    ns.set_mode("enforce");
    eventually("enforce mode", || !ns.dry_run().create(&bare()).success);
    ns
}

#[test]
fn any_change_of_the_template_makes_a_pinned_count_only_warn() {
    let env = |value| json!([{"name": "VERSION", "value": value}]);
    let plain = with_replicas(&deployment("web").without_pods(), 2);
    let with_env = |value| plain.set("/spec/template/spec/containers/0/env", env(value));
    let probe = json!({"tcpSocket": {"port": 80}});
    let changes = [
        (with_env("1.1"), with_env("1.10")),
        (plain.pod_annotation("note", "a"), plain.clone()),
        (
            plain.set("/spec/template/spec/containers/0/readinessProbe", probe),
            plain.clone(),
        ),
    ];
    for helm in BOTH {
        for (before, after) in &changes {
            let ns = enforced();
            release(&ns, helm, &[before.clone(), scaler(&plain)]).assert_admitted();
            scale(&ns, &plain, 5);
            forced(&ns, helm, &[before.clone(), scaler(&plain)])
                .assert_denied("replicas-overwrite", &["from 5 to 2"]);
            forced(&ns, helm, &[after.clone(), scaler(&plain)])
                .assert_warned("replicas-overwrite", &["from 5 to 2"]);
        }
    }
}

#[test]
fn a_count_that_helm_never_sends_to_a_custom_resource_is_no_overwrite() {
    let web = with_replicas(&rollout("web"), 1);
    for (installer, upgrader) in CLIENT_SIDE {
        let ns = bed_with_crds().namespace(Some("enforce"));
        release(&ns, installer, &[web.clone(), scaler(&web)]).assert_admitted();
        scale(&ns, &web, 5);
        let outcome = release(&ns, upgrader, &[web.image("app:2"), scaler(&web)]);
        assert!(!outcome.is_warned("replicas-overwrite", &[]), "{outcome}");
        outcome.assert_admitted();
        assert_eq!((ns.replicas(&web), image(&ns, &web)), (5, json!("app:2")));

        let lower = with_replicas(&web.image("app:2"), 3);
        release(&ns, upgrader, &[lower, scaler(&web)])
            .assert_denied("replicas-overwrite", &["from 5 to 3"]);
    }
}

#[test]
fn an_hpa_that_was_made_again_by_hand_can_be_renamed() {
    let web = deployment("web").without_pods();
    let [before, after] = ["before", "after"].map(|name| [web.clone(), hpa(name, &web)]);
    for helm in BOTH {
        let known = enforced();
        release(&known, helm, &before).assert_clean();
        for (ns, is_recorded) in [(known, true), (inherited(helm, &[&before]), false)] {
            ns.delete(&before[1]).assert_clean();
            ns.create(&before[1]).assert_clean();
            let outcome = release(&ns, helm, &after);
            assert_eq!(
                outcome.assert_admitted().is_clean(),
                is_recorded,
                "{outcome}"
            );
            assert!(exists(&ns, &after[1]) && !exists(&ns, &before[1]));
        }
    }
}

#[test]
fn the_hpa_of_a_failed_revision_stays_and_counts() {
    let web = deployment("web").without_pods();
    for helm in BOTH {
        let ns = enforced();
        release(&ns, helm, std::slice::from_ref(&web)).assert_clean();
        fail(&ns, helm, &[web.clone(), hpa("a", &web)]);
        release(&ns, helm, &[web.clone(), hpa("b", &web)])
            .assert_denied("duplicate-hpa", &["HPA a", "HPA b"]);
        release(&ns, helm, &[memory_only(&web)]).assert_denied("missing-request", &["HPA a"]);
        release(&ns, helm, &[web.clone(), hpa("a", &web)]).assert_clean();
    }
}

#[test]
fn without_a_record_the_hpa_that_helm_has_left_is_reported_at_the_end() {
    let web = deployment("web").without_pods();
    let failed = [web.clone(), hpa("a", &web), refused_ingress()];
    for helm in BOTH {
        let ns = inherited(helm, &[std::slice::from_ref(&web), &failed]);
        let command = format!("delete hpa/a -n {}", ns.name);
        release(&ns, helm, &[web.clone(), hpa("b", &web)])
            .assert_warned("duplicate-hpa", &["HPA a", "HPA b"])
            .assert_warned("hpa-guard", &[&format!("`kubectl {command}`")]);
        ns.kubectl(&command).assert_clean();
        release(&ns, helm, &[web.image("app:2"), hpa("b", &web)]).assert_clean();
    }
}

#[test]
fn a_request_that_only_a_failed_revision_set_is_not_taken_to_go() {
    let web = deployment("web").without_pods();
    let (first, last) = ([memory_only(&web)], [memory_only(&web), hpa("web", &web)]);
    let known = enforced();
    release(&known, Helm::V3, &first).assert_clean();
    fail(&known, Helm::V3, std::slice::from_ref(&web));
    release(&known, Helm::V3, &last).assert_clean();

    let unknown = inherited(Helm::V3, &[&first, &[web.clone(), refused_ingress()]]);
    release(&unknown, Helm::V3, &last).assert_warned("missing-request", &["HPA web"]);
    for ns in [known, unknown] {
        let stored = ns.get(&web).json();
        let resources = &stored["spec"]["template"]["spec"]["containers"][0]["resources"];
        assert_eq!(*resources, full_requests());
    }
}

#[test]
fn dropping_a_pinned_count_is_denied_up_front_and_both_fixes_work() {
    let options = guard_options()
        .scope(&unique_name())
        .chart_value("preserveReplicas.enabled=true");
    let bed = Bed::start(&shared().cluster, options).unwrap();
    let (ns, web) = (
        bed.namespace(Some("enforce")),
        deployment("web").without_pods(),
    );
    release(&ns, Helm::V3, &[with_replicas(&web, 2), scaler(&web)]).assert_admitted();
    scale(&ns, &web, 5);
    let (before, dropped) = (contents(&ns), [web.image("app:2"), scaler(&web)]);
    let fixes = [
        "from 5 to 1",
        "Fix: keep spec.replicas in the chart, at 5",
        "hpa-guard.io/replicas=preserve",
    ];
    release(&ns, Helm::V3, &dropped).assert_denied("replicas-overwrite", &fixes);
    assert_eq!(contents(&ns), before);

    release(
        &ns,
        Helm::V3,
        &[with_replicas(&dropped[0], 5), scaler(&web)],
    )
    .assert_admitted();
    ns.kubectl(&format!(
        "label namespace {} hpa-guard.io/replicas=preserve",
        ns.name
    ))
    .assert_clean();
    let overwrite = json!({"spec": {"replicas": 3}});
    eventually("preservation", || {
        ns.dry_run().patch(&web, &overwrite).success
    });
    release(&ns, Helm::V3, &dropped).assert_admitted();
    assert_eq!(ns.replicas(&web), 5);
}

#[test]
fn the_audits_see_a_pinned_count_and_the_record_goes_with_the_release() {
    let cluster = private_cluster();
    let options = guard_options().args(["--audit-interval=1s"]);
    let bed = Bed::start(&cluster, options).unwrap();
    let web = deployment("web");
    let records = || {
        let list = "get leases -n hpa-guard -l hpa-guard.io/revision=v1 -o name";
        cluster
            .kubectl(list.split(' '))
            .run()
            .stdout
            .lines()
            .count()
    };
    for (helm, fix) in [
        (Helm::V3, "hpa-guard.io/replicas=preserve"),
        (Helm::V4, "remove spec.replicas from the chart"),
    ] {
        let ns = bed.namespace(Some("enforce"));
        release(&ns, helm, &[with_replicas(&web, 2), scaler(&web)]).assert_admitted();
        scale(&ns, &web, 5);
        eventually("the background audit's Event", || {
            ns.events_about("[pinned-replicas]") == ["web"]
        });

        // The command looks for the records where the installed webhook's Service is.
        let service = json!({"namespace": "hpa-guard", "name": "hpa-guard"});
        let installed = json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": "installed", "labels": {"app.kubernetes.io/name": "hpa-guard"}},
            "webhooks": [{
                "name": "none.hpa-guard.io", "sideEffects": "None", "admissionReviewVersions": ["v1"],
                "clientConfig": {"service": service},
            }],
        });
        cluster.api().apply(&installed).assert_clean();
        let audit = hpa_guard(cluster.kubeconfig(), &format!("audit -n {}", ns.name));
        for text in ["pinned-replicas", "(Helm release shop)", fix] {
            assert!(audit.stdout.contains(text), "{text}: {audit}");
        }

        assert_eq!(records(), 1);
        ns.helm(helm, "uninstall shop", &[]).assert_admitted();
        assert_eq!(records(), 0);
    }
}
