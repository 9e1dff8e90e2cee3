//! The requests of Flux's helm-controller, replayed, and two runs of Helm that race.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, write::GzEncoder};

use super::*;

/// Revision `version` of release `shop` in namespace `target`, as Helm's library stores it.
fn secret(target: &str, version: u32, status: &str, objects: &[Value]) -> Value {
    let manifest: String = objects.iter().map(|it| format!("---\n{it}\n")).collect();
    let release = json!({"name": "shop", "namespace": target, "manifest": manifest});
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(release.to_string().as_bytes()).unwrap();
    let labels =
        json!({"owner": "helm", "name": "shop", "version": version.to_string(), "status": status});
    json!({
        "apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1",
        "metadata": {"name": format!("sh.helm.release.v1.shop.v{version}"), "labels": labels},
        "stringData": {"release": BASE64_STANDARD.encode(gzip.finish().unwrap())},
    })
}

fn of_release(ns: &Namespace, object: &Value) -> Value {
    object
        .annotation("meta.helm.sh/release-name", "shop")
        .annotation("meta.helm.sh/release-namespace", &ns.name)
}

#[test]
fn a_release_in_a_listed_storage_namespace_is_judged_where_it_writes() {
    let name = unique_name();
    let options = guard_options()
        .scope(&name)
        .chart_value(&format!("helmReleases.storageNamespaces={{{name}}}"))
        .args([format!("--helm-storage-namespace={name}")]);
    let bed = Bed::start(&shared().cluster, options).unwrap();
    let labels = [(testbed::SCOPE_LABEL, &*name)];
    let storage = bed.cluster.create_namespace(&name, &labels).unwrap();
    let (ns, unguarded) = (bed.namespace(Some("enforce")), bed.namespace(None));
    let (flux, web) = (
        ns.manager("helm-controller"),
        deployment("web").without_pods(),
    );

    let broken = |ns: &Namespace| secret(&ns.name, 1, "pending-install", &[bare()]);
    storage.dry_run().create(&broken(&unguarded)).assert_clean();
    storage
        .create(&broken(&ns))
        .assert_denied("no-requests", &["web"]);
    // Any other namespace learns nothing about this one.
    let tenant = bed.namespace(Some("enforce"));
    tenant.create(&broken(&ns)).assert_clean();

    let [first, second] = ["first", "second"].map(|name| [web.clone(), hpa(name, &web)]);
    let revisions = [
        ("pending-install", &first, &first[..], None),
        ("pending-upgrade", &second, &second[1..], Some(&first[1])),
        ("pending-rollback", &first, &first[1..], Some(&second[1])),
    ];
    for (version, (status, objects, created, deleted)) in (1..).zip(revisions) {
        let pending = secret(&ns.name, version, status, objects);
        storage.create(&pending).assert_clean();
        for object in created {
            flux.create(&of_release(&ns, object)).assert_clean();
        }
        if let Some(hpa) = deleted {
            flux.delete(hpa).assert_clean();
        }
        let deployed = json!({"metadata": {"labels": {"status": "deployed"}}});
        storage.patch(&pending, &deployed).assert_clean();
    }
}

#[test]
fn drift_detection_is_not_denied_and_is_told_of_its_own_setting() {
    let (ns, web) = (enforced(), deployment("web").without_pods());
    let (flux, pinned) = (ns.manager("helm-controller"), with_replicas(&web, 2));
    flux.create(&of_release(&ns, &pinned)).assert_clean();
    ns.given([&scaler(&web)]);
    ns.kubectl("scale deployment/web --replicas=5")
        .assert_clean();

    let advice = ["from 5 to 2", "the HelmRelease's driftDetection.ignore"];
    (flux.dry_run().apply(&of_release(&ns, &pinned))).assert_warned("replicas-overwrite", &advice);
    let correction = json!({"spec": {"replicas": 2}});
    flux.patch(&web, &correction)
        .assert_warned("replicas-overwrite", &advice);
    eventually("an Event, since nobody reads Flux's warnings", || {
        ns.events_about("driftDetection.ignore") == ["web"]
    });
}

#[test]
fn the_loser_of_a_race_for_a_revision_does_not_spoil_the_winners_plan() {
    let web = deployment("web").without_pods();
    let by_memory = hpa("winner", &web).metrics([utilization("memory")]);
    let ns = enforced();
    release(&ns, Helm::V3, &[web.clone(), hpa("old", &web)]).assert_clean();

    let upgrade = |objects: &[Value]| ns.create(&secret(&ns.name, 2, "pending-upgrade", objects));
    upgrade(&[memory_only(&web), by_memory.clone()]).assert_clean();
    assert_eq!(upgrade(&[web.clone(), hpa("old", &web)]).status, Some(409));

    let (helm, drop_cpu) = (
        ns.manager("helm"),
        json!({"spec": memory_only(&web)["spec"]}),
    );
    helm.patch(&web, &drop_cpu).assert_clean();
    helm.create(&of_release(&ns, &by_memory)).assert_clean();
}
