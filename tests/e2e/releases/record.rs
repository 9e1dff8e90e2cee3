//! What the guard keeps of a release while it is applied, and whom that excuses.

use base64::prelude::{BASE64_STANDARD, Engine};
use testbed::GuardOptions;

use super::*;

/// A guard with a namespace of its own, so that every Lease there is this test's.
fn own_install(args: &[&str]) -> (Bed, String) {
    let home = unique_name();
    let options = GuardOptions {
        namespace: home.clone(),
        ..guard_options().scope(&home).args(args.iter().copied())
    };
    (Bed::start(&shared().cluster, options).unwrap(), home)
}

fn records(bed: &Bed, home: &str) -> Vec<Value> {
    let path = format!(
        "/apis/coordination.k8s.io/v1/namespaces/{home}/leases?labelSelector=hpa-guard.io/release"
    );
    bed.cluster.api().get_path(&path).json()["items"]
        .as_array()
        .unwrap()
        .clone()
}

/// Stores again the Secret of revision 1, as Helm's first step of revision 2. No Helm follows, as
/// if it were killed.
fn begin_again(ns: &Namespace, status: &str) -> Value {
    let first = ns
        .get_path(&format!(
            "/api/v1/namespaces/{}/secrets/sh.helm.release.v1.shop.v1",
            ns.name
        ))
        .json();
    let labels = json!({"owner": "helm", "name": "shop", "version": "2", "status": status});
    first.set(
        "/metadata",
        json!({"name": "sh.helm.release.v1.shop.v2", "labels": labels}),
    )
}

#[test]
fn a_killed_helms_record_excuses_nobody_else_and_expires() {
    let (bed, home) = own_install(&[]);
    let (ns, web) = (
        bed.namespace(Some("enforce")),
        deployment("web").without_pods(),
    );
    release(&ns, Helm::V3, std::slice::from_ref(&web)).assert_clean();
    assert_eq!(
        records(&bed, &home),
        [Value::Null; 0],
        "a release that has ended leaves no record"
    );
    ns.create(&begin_again(&ns, "pending-rollback"))
        .assert_clean();

    let broken = ns
        .get(&web)
        .json()
        .resources(json!({}))
        .set("/metadata/resourceVersion", "");
    let by = |manager: &str| ns.dry_run().manager(manager).replace(&broken);
    by("helm").assert_clean();
    by("terraform-provider-helm_v3.1.1_x5").assert_clean();
    by("kubectl-edit").assert_denied("no-requests", &["web"]);
    let someone_else =
        "replace --dry-run=server --field-manager=helm --as=someone --as-group=system:masters";
    ns.kubectl_with(someone_else, &broken)
        .assert_warned("no-requests", &["web"]);

    let [record] = &records(&bed, &home)[..] else {
        panic!("expected one record")
    };
    assert_eq!(record["spec"]["leaseDurationSeconds"], 900);
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": record["metadata"]});
    bed.cluster
        .api()
        .patch(
            &lease,
            &json!({"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}}),
        )
        .assert_clean();
    by("helm").assert_warned("no-requests", &["web"]);
    eventually("the sweep", || records(&bed, &home).is_empty());
}

#[test]
fn no_value_or_rendered_secret_reaches_a_log_an_event_a_metric_a_lease_or_a_message() {
    const VALUE: &str = "hunter2-in-values";
    let (bed, home) = own_install(&["--log-level=trace"]);
    let (ns, web) = (
        bed.namespace(Some("enforce")),
        deployment("web").without_pods(),
    );
    let rendered = "{{ .Values.password }}";
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"password": rendered}});
    let web = web.set(
        "/spec/template/spec/containers/0/env",
        json!([{"name": "PASSWORD", "value": rendered}]),
    );
    let run = |more: Value| {
        ns.helm(
            Helm::V4,
            &format!("upgrade --install shop CHART --set password={VALUE}"),
            &[secret.clone(), web.clone(), more],
        )
    };

    // The record of a revision is compressed.
    let leases = || {
        let path = format!("/apis/coordination.k8s.io/v1/namespaces/{home}/leases");
        let listed = bed.cluster.api().get_path(&path);
        let mut text = listed.stdout.clone();
        for lease in listed.json()["items"].as_array().unwrap() {
            if let Some(record) = lease["metadata"]["annotations"]["hpa-guard.io/record"].as_str() {
                let gzip = BASE64_STANDARD.decode(record).unwrap();
                text += &std::io::read_to_string(flate2::read::GzDecoder::new(&*gzip)).unwrap();
            }
        }
        text
    };

    let mut seen = Vec::new();
    let denied = run(hpa("web", &web).metrics([mismatched_metric()]));
    seen.push(
        denied
            .assert_denied("metric-target-mismatch", &["web"])
            .stderr
            .clone(),
    );
    seen.push(
        run(hpa("web", &deployment("absent")))
            .assert_warned("missing-target", &["absent"])
            .stderr
            .clone(),
    );
    seen.push(leases());
    assert!(seen[2].contains("lastEnded"), "{}", seen[2]);
    // Helm's own error about this field quotes the value, so only the guard's warnings are kept.
    let unreadable = run(deployment("odd").set("/spec/replicas", rendered))
        .warnings
        .concat();
    assert!(
        unreadable.contains("[check-incomplete] not fully checked: cannot read the Helm release"),
        "{unreadable}"
    );
    seen.push(unreadable);

    let pending = begin_again(&ns, "pending-upgrade").set("/metadata/name", "pending");
    ns.create(&pending).assert_admitted();
    assert_eq!(records(&bed, &home).len(), 1);
    eventually("an Event for the denial", || {
        !ns.events_about("metric-target-mismatch").is_empty()
    });
    seen.push(leases());
    seen.push(
        ns.get_path(&format!("/api/v1/namespaces/{}/events", ns.name))
            .stdout,
    );
    seen.extend([bed.guard.metrics().unwrap().0, bed.guard.process.log()]);

    let payload = &pending["data"]["release"].as_str().unwrap()[40..80];
    for text in seen {
        for secret in [VALUE, &BASE64_STANDARD.encode(VALUE)[..16], payload] {
            assert!(!text.contains(secret), "{secret} is in {text}");
        }
    }
}

#[test]
fn a_release_that_cannot_be_decoded_is_admitted_with_the_cause() {
    let labels =
        json!({"owner": "helm", "name": "shop", "version": "1", "status": "pending-install"});
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1",
        "metadata": {"name": "sh.helm.release.v1.shop.v1", "labels": labels}, "stringData": {"release": "hunter2"},
    });
    let ns = enforced();
    ns.create(&secret).assert_warned(
        "check-incomplete",
        &["not in the form that Helm 3 and 4 store"],
    );
    ns.create(&secret.set("/type", "Opaque").set("/metadata/name", "other"))
        .assert_clean();
}

#[test]
fn a_rollback_goes_through_when_its_plan_cannot_be_stored_or_an_older_one_is_left() {
    let proxy = testbed::FaultProxy::start(&shared().cluster).unwrap();
    let options = GuardOptions {
        kubeconfig: Some(proxy.kubeconfig().into()),
        ..guard_options().scope(&unique_name())
    };
    let bed = Bed::start(&shared().cluster, options).unwrap();
    let web = deployment("web").without_pods();
    // With only deletions refused, the upgrade's plan is still there for the rollback.
    for refused_from_the_upgrade_on in [http::Method::POST, http::Method::DELETE] {
        let ns = bed.namespace(Some("enforce"));
        release(&ns, Helm::V3, &[web.clone(), hpa("old", &web)]).assert_clean();
        let refuse = |method: http::Method| {
            proxy.inject(testbed::Fault::Refuse(500), move |call| {
                call.method == method && call.path.contains("/leases")
            })
        };
        refuse(refused_from_the_upgrade_on);
        release(&ns, Helm::V3, &[memory_only(&web)]).assert_admitted();
        refuse(http::Method::POST);
        ns.given([&hpa("other", &web).metrics([utilization("memory")])]);
        ns.helm(Helm::V3, "rollback shop", &[])
            .assert_warned("check-incomplete", &["cannot record the Helm release"])
            .assert_warned("duplicate-hpa", &["HPA old", "HPA other"]);
        assert!(exists(&ns, &hpa("old", &web)));
        proxy.heal();
    }
}
