//! The right to create pods is good for nothing but dry runs.

use std::sync::atomic::{AtomicBool, Ordering};

use testbed::{Api, Helm, Injector, SIDECAR_RESOURCES};

use super::release::*;
use crate::support::*;

const ON: &[&str] = &["podPreview.enabled=true", "replicaCount=1"];
const OFF: &[&str] = &["podPreview.enabled=false", "replicaCount=1"];
const POLICY: &str = "hpa-guard may create pods only as a dry run";

/// With a token of the guard's account, which is made beforehand so that the token outlives every
/// step.
fn as_the_guard(release: &Release) -> Api {
    release
        .kubectl("create serviceaccount own")
        .assert_admitted();
    let token = release.kubectl("create token own").stdout;
    let cluster = release.cluster();
    Api::connect(cluster.url(), cluster.ca(), Some(token.trim())).unwrap()
}

fn deploy(release: &Release, verb: &str, values: &[&str]) {
    let account = ["serviceAccount.create=false", "serviceAccount.name=own"];
    release
        .deploy(verb, &[values, &account].concat())
        .assert_admitted();
}

#[test]
fn the_guards_token_stores_no_pod_at_any_point_of_a_releases_life() {
    for helm in [Helm::V3, Helm::V4] {
        let release = Release::prepare(helm);
        let (guard, (namespace, _)) = (as_the_guard(&release), release.unlabelled());
        let (guard, is_done) = (guard.namespace(&namespace), AtomicBool::new(false));
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "stolen"},
            "spec": {"containers": [{"name": "app", "image": "app"}]},
        });
        let may_preview = |wanted| {
            eventually("the right", || {
                guard.dry_run().create(&pod).success == wanted
            })
        };
        let attempt = || {
            let (mut stored, mut by_policy) = (0, 0);
            let started = std::time::Instant::now();
            while !is_done.load(Ordering::Relaxed) && started.elapsed().as_secs() < 300 {
                let outcome = guard.create(&pod);
                stored += usize::from(outcome.success);
                by_policy += usize::from(outcome.to_string().contains(POLICY));
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
            (stored, by_policy)
        };
        let (stored, by_policy) = std::thread::scope(|scope| {
            let attempts = scope.spawn(attempt);
            for (verb, values) in [("install", ON), ("upgrade", OFF), ("upgrade", ON)] {
                deploy(&release, verb, values);
                may_preview(values == ON);
            }
            for wanted in [false, true] {
                release.helm("rollback").run().assert_admitted();
                may_preview(wanted);
            }
            release.helm("uninstall").run().assert_admitted();
            may_preview(false);
            is_done.store(true, Ordering::Relaxed);
            attempts.join().unwrap()
        });
        assert!(
            stored == 0 && by_policy > 0,
            "{stored} stored, {by_policy} refused by the policy"
        );
        let left =
            release.kubectl("get clusterrolebindings -o name -l app.kubernetes.io/name=hpa-guard");
        assert_eq!(left.stdout, "");
    }
}

#[test]
fn doctor_suggests_the_preview_and_then_proves_its_policy() {
    let release = Release::install(OFF);
    let injector = Injector::generic(release.cluster()).unwrap();
    let (_, shop) = release.opted_in("enforce");
    let said = release.doctor(&[]);
    assert!(
        said.success && said.stdout.contains("cannot predict: testbed-injector"),
        "{said}"
    );

    release.deploy("upgrade", ON).assert_admitted();
    release.wait_for_rollout();
    let web = deployment("web")
        .without_pods()
        .pod_annotation(SIDECAR_RESOURCES, "{}");
    shop.create(&web).assert_clean();
    shop.create(&scaler(&web))
        .assert_denied("missing-request", &["container sidecar"]);
    let said = release.doctor(&[]);
    assert!(
        said.success && said.stdout.contains("refuses it a real one"),
        "{said}"
    );

    release
        .kubectl("delete validatingadmissionpolicybinding hpa-guard-pod-preview")
        .assert_admitted();
    eventually("doctor to fail", || {
        let said = release.doctor(&[]);
        !said.success && said.stdout.contains("the guard's account can store pods")
    });
    assert!(!release.kubectl("get pods -o name").stdout.contains("probe"));
    release
        .kubectl("delete mutatingwebhookconfiguration testbed-injector")
        .assert_admitted();
    drop(injector);
}
