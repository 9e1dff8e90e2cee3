//! The fight over `spec.replicas` between an HPA and another writer, and `/mutate`, which ends it.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use testbed::{Cluster, Fault, FaultProxy, GuardOptions, Invocation, Outcome, Usage};

use crate::support::*;

const RULE: &str = "replicas-overwrite";
const PRESERVE: &str = "hpa-guard.io/replicas";

fn count(replicas: u64) -> Value {
    json!({"spec": {"replicas": replicas}})
}

pub fn start_preserving(cluster: &Arc<Cluster>, options: GuardOptions) -> Bed {
    let options = options
        .scope(&unique_name())
        .chart_value("preserveReplicas.enabled=true");
    let bed = Bed::start(cluster, options).unwrap();
    let web = deployment("web").without_pods();
    let ns = at_rest(&bed, &web);
    eventually("the API server to call /mutate", || {
        ns.dry_run().patch(&web, &count(2)).success
    });
    drop(ns);
    bed
}

fn preserving() -> &'static Bed {
    static BED: LazyLock<Bed> =
        LazyLock::new(|| start_preserving(&shared().cluster, guard_options()));
    &BED
}

fn namespace(bed: &Bed) -> Namespace<'_> {
    bed.namespace_with(json!({"labels": {MODE: "enforce", PRESERVE: "preserve"}}))
}

/// Stored with 4 replicas, under an HPA that has no reason to write.
fn at_rest<'a>(bed: &'a Bed, workload: &Value) -> Namespace<'a> {
    let ns = namespace(bed);
    ns.given([&with_replicas(workload, 4), &scaler(workload)]);
    ns
}

/// Has the real HPA controller take a stored workload to 5.
fn scale_up(ns: &Namespace, workload: &Value) {
    shared()
        .metrics
        .set_usage(&ns.name, Usage::new("500m", "1Mi"));
    ns.given([&scaler(workload)]);
    ns.wait_for_pods(workload, 5);
}

struct Fight {
    writes: Vec<Outcome>,
    pods_killed: usize,
    /// How many of the operator's other changes were stored.
    changes_landed: usize,
}

/// Under load, an operator puts its own count back again and again, each time with another change.
fn fight(ns: &Namespace, rounds: usize) -> Fight {
    let web = deployment("web");
    ns.given([&with_replicas(&web, 2)]);
    scale_up(ns, &web);
    let pods = || -> BTreeSet<String> {
        let pods = ns
            .get_path(&format!("/api/v1/namespaces/{}/pods", ns.name))
            .json();
        pods["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|pod| pod["metadata"]["uid"].to_string())
            .collect()
    };
    let (mut ever, mut writes, mut changes_landed) = (pods(), Vec::new(), 0);
    for round in (0..rounds).map(|round| round.to_string()) {
        let wanted = || with_replicas(&ns.get(&web).json(), 2).annotation("round", &round);
        writes.push(without_conflict(|| {
            ns.manager("shop-operator").replace(&wanted())
        }));
        eventually("five pods again", || {
            let stored = ns.get(&web).json();
            let is_current =
                stored["status"]["observedGeneration"] == stored["metadata"]["generation"];
            is_current && stored["spec"]["replicas"] == 5 && stored["status"]["readyReplicas"] == 5
        });
        changes_landed +=
            usize::from(ns.get(&web).json()["metadata"]["annotations"]["round"] == round);
        ever.extend(pods());
    }
    let pods_killed = ever.difference(&pods()).count();
    println!("{rounds} resets: {pods_killed} pods killed, {changes_landed} other changes landed");
    Fight {
        writes,
        pods_killed,
        changes_landed,
    }
}

#[test]
fn unguarded_an_operator_kills_pods_under_load() {
    let fight = fight(&preserving().namespace(None), 5);
    assert!(fight.writes.iter().all(Outcome::is_clean));
    assert!(
        fight.pods_killed >= 3,
        "{} pods were killed",
        fight.pods_killed
    );
}

#[test]
fn enforce_saves_the_pods_and_stalls_the_operator() {
    let fight = fight(&preserving().namespace(Some("enforce")), 20);
    for write in &fight.writes {
        write.assert_denied(RULE, &["from 5 to 2", "hpa-guard.io/replicas=preserve"]);
    }
    assert_eq!((fight.pods_killed, fight.changes_landed), (0, 0));
}

#[test]
fn preserve_saves_the_pods_and_lets_the_operators_other_changes_land() {
    let fight = fight(&namespace(preserving()), 20);
    for write in &fight.writes {
        write.assert_warned(
            RULE,
            &["kept spec.replicas of Deployment web at 5, not 2", "scaler"],
        );
    }
    assert_eq!((fight.pods_killed, fight.changes_landed), (0, 20));
}

#[test]
fn the_count_holds_under_every_kind_of_write_with_the_field_or_without() {
    for (first, verb) in [
        ("apply", "apply"),
        ("create", "replace"),
        (
            "apply --server-side",
            "apply --server-side --force-conflicts",
        ),
    ] {
        let (ns, web) = (namespace(preserving()), deployment("web"));
        ns.kubectl_with(first, &with_replicas(&web, 2))
            .assert_clean();
        scale_up(&ns, &web);
        for (manifest, wanted) in [
            (with_replicas(&web, 2), "2"),
            (with_replicas(&web, 9), "9"),
            (web.clone(), "1"),
        ] {
            let outcome = without_conflict(|| ns.kubectl_with(verb, &manifest.image(wanted)));
            outcome.assert_warned(RULE, &[&format!("at 5, not {wanted}")]);
            let stored = ns.get(&web).json()["spec"].take();
            assert_eq!(stored["replicas"], 5, "{verb}");
            assert_eq!(
                stored["template"]["spec"]["containers"][0]["image"], wanted,
                "{verb}"
            );
        }
    }
}

#[test]
fn statefulsets_and_rollouts_are_preserved_too() {
    let bed = start_preserving(&bed_with_crds().cluster, guard_options());
    for workload in [statefulset("web"), rollout("web")] {
        let ns = at_rest(&bed, &workload);
        for change in [count(2), json!({"spec": {"replicas": null}})] {
            ns.patch(&workload, &change)
                .assert_warned(RULE, &["kept spec.replicas", "at 4"]);
            assert_eq!(ns.replicas(&workload), 4);
        }
    }
}

#[test]
fn zero_kubectl_scale_and_workloads_with_no_hpa_are_left_alone() {
    let web = deployment("web");
    let ns = at_rest(preserving(), &web);
    ns.patch(&web, &count(0))
        .assert_warned("scaling-paused", &["web"]);
    assert_eq!(ns.replicas(&web), 0);
    ns.patch(&web, &count(3)).assert_clean();
    assert_eq!(ns.replicas(&web), 3);
    ns.kubectl("scale deployment/web --replicas=2")
        .assert_clean();
    assert_eq!(ns.replicas(&web), 2);

    let api = deployment("api").without_pods();
    ns.given([&api]);
    ns.patch(&api, &count(3)).assert_clean();
    assert_eq!(ns.replicas(&api), 3);
}

#[test]
fn an_exemption_on_either_object_lets_the_count_through_unless_exemptions_are_forbidden() {
    let strict = start_preserving(
        &shared().cluster,
        guard_options().args(["--forbid-exemptions"]),
    );
    let web = deployment("web").without_pods();
    for (bed, expected) in [(preserving(), 2), (&strict, 4)] {
        for exempted in [&web, &scaler(&web)] {
            let ns = at_rest(bed, &web);
            ns.patch(exempted, &json!({}).annotation(IGNORE, RULE))
                .assert_admitted();
            ns.patch(&web, &count(2)).assert_admitted();
            assert_eq!(ns.replicas(&web), expected);
        }
    }
}

#[test]
fn only_the_value_preserve_turns_it_on() {
    let web = deployment("web").without_pods();
    let ns = preserving().namespace_with(json!({"labels": {MODE: "enforce", PRESERVE: "off"}}));
    ns.given([&with_replicas(&web, 4), &scaler(&web)]);
    ns.patch(&web, &count(2))
        .assert_denied(RULE, &["from 4 to 2"]);
}

#[test]
fn it_fails_open() {
    let (cluster, web) = (&shared().cluster, deployment("web").without_pods());
    let proxy = FaultProxy::start(cluster).unwrap();
    let bed = start_preserving(
        cluster,
        GuardOptions {
            kubeconfig: Some(proxy.kubeconfig().into()),
            ..guard_options()
        },
    );
    // With no mode label, so that only `/mutate` is called.
    let ns = bed.namespace_with(json!({"labels": {PRESERVE: "preserve"}}));
    ns.given([&with_replicas(&web, 5), &scaler(&web)]);
    ns.patch(&web, &count(4))
        .assert_warned(RULE, &["at 5, not 4"]);

    proxy.inject(Fault::Refuse(403), |_| true);
    ns.patch(&web, &count(4))
        .assert_warned("check-incomplete", &["forbidden (403)"]);
    assert_eq!(ns.replicas(&web), 4);

    let unreadable =
        review(&ns.name, &web.set("/spec/replicas", "many")).set("/request/operation", "UPDATE");
    let request = bed.guard.webhook().send(
        http::Method::POST,
        "/mutate",
        "application/json",
        unreadable.to_string().into(),
    );
    let answer = testbed::block_on(request).json();
    assert!(
        answer["response"]["allowed"] == true && answer["response"]["patch"].is_null(),
        "{answer}"
    );
}

#[test]
fn check_predicts_that_the_count_is_kept() {
    let (bed, web) = (preserving(), deployment("web").without_pods());
    let ns = at_rest(bed, &web);
    let check = Invocation::new(BINARY).env("KUBECONFIG", bed.cluster.kubeconfig());
    let outcome = check
        .args(["check", "--cluster", "-n", &ns.name, "-"])
        .stdin(with_replicas(&web, 2).to_string())
        .run();
    assert!(
        outcome.success
            && outcome
                .stdout
                .contains("Deployment web will keep its live replica count"),
        "{outcome}"
    );
}
