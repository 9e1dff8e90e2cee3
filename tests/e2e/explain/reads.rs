//! How `explain` finds its HPA, what it reads, and what it does without the right to.

use testbed::{FaultProxy, Scratch, fleet};

use super::*;
use crate::support::auditing::User;

#[test]
fn it_finds_an_hpa_by_its_name_or_its_workload_s_and_says_what_is_not_there() {
    let (ns, web) = (under_load("1m"), statefulset("web"));
    ns.given([&web, &hpa("checkout", &web), &deployment("lonely")]);
    for name in [
        "checkout",
        "hpa/checkout",
        "web",
        "sts/web",
        "statefulsets.apps/web",
    ] {
        assert_eq!(
            run(&ns, &format!("explain {name} -o json")).json()["name"],
            "checkout"
        );
    }
    for (name, said) in [
        ("chekout", "did you mean checkout?"),
        ("deployment/web", "has no HPA for deployment/web"),
        ("lonely", "Deployment lonely has no HPA"),
        ("../../x?y", "has no HPA for"),
    ] {
        let outcome = run(&ns, &format!("explain {name}"));
        assert!(
            outcome.code == Some(2) && outcome.stderr.contains(said),
            "{outcome}"
        );
    }
    let folder = Scratch::new().unwrap();
    std::os::unix::fs::symlink(BINARY, folder.path().join("kubectl-hpa_guard")).unwrap();
    let plugin = bed()
        .cluster
        .kubectl(["hpa-guard", "explain", "checkout", "-n", &ns.name]);
    assert!(
        plugin
            .env("PATH", folder.path())
            .run()
            .stdout
            .starts_with("HPA checkout is")
    );
}

#[test]
fn a_forbidden_read_is_named_and_the_rest_goes_on() {
    let (ns, web) = (under_load("200m"), deployment("web"));
    ns.given([&web, &hpa("web", &web).set("/spec/maxReplicas", 2)]);
    ns.wait_for_pods(&web, 2);
    let user = User::new(&bed().cluster, &ns.name, Some(&ns.name));
    let explain = || {
        hpa_guard(
            &user.kubeconfig,
            &format!("explain web -o json -n {}", ns.name),
        )
    };

    user.may(&["get", "list"], &["pods"], &["apps", "autoscaling"]);
    blocker(explain, "at-max", "the metrics ask for");
    let notes = explain().json()["notes"].to_string();
    for note in [
        "cannot read nodes: forbidden",
        "cannot read resourcequotas: forbidden",
        "cannot read metrics.k8s.io: forbidden (403), so values are from the HPA's status",
    ] {
        assert!(notes.contains(note), "{note}: {notes}");
    }
    user.may(&["get", "list"], &["services"], &["autoscaling"]);
    blocker(explain, "at-max", "the metrics ask for 8 pods");
    assert!(
        explain().json()["notes"]
            .to_string()
            .contains("cannot read deployments.apps: forbidden")
    );
}

#[test]
fn among_2000_workloads_it_lists_no_crowded_kind() {
    let cluster = private_cluster();
    fleet::fill_in(&cluster.create_namespace("large", &[]).unwrap(), 2000).unwrap();
    let proxy = FaultProxy::start(&cluster).unwrap();
    let name = fleet::name(1234);
    let outcome = hpa_guard(
        proxy.kubeconfig(),
        &format!("explain deployment/{name} -n large"),
    );
    assert!(
        outcome
            .stdout
            .contains(&format!("Ingress {name} -> Service {name}")),
        "{outcome}"
    );
    assert!(
        outcome
            .stdout
            .contains("too many horizontalpodautoscalers, services, ingresses to list"),
        "{outcome}"
    );
    // The one request for a crowded kind asks for one object, to learn their number. A list of
    // 2,000 takes eight.
    for (kind, requests) in [
        ("deployments", 0),
        ("horizontalpodautoscalers", 1),
        ("services", 1),
        ("ingresses", 1),
    ] {
        assert_eq!(
            proxy.count(|call| call.path.ends_with(&format!("/large/{kind}"))),
            requests,
            "{kind}"
        );
    }
    assert_eq!(proxy.count(|call| call.method != http::Method::GET), 0);
    assert!(proxy.count(|_| true) < 50, "{}", proxy.count(|_| true));
}
