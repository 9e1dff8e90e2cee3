//! Two HPAs for one target, written at the same moment and judged by different replicas.

use futures::{StreamExt, stream};
use testbed::{Helm, Metrics, block_on};

use crate::support::*;

const RULE: &str = "duplicate-hpa";

fn stored_hpas(ns: &Namespace) -> Vec<String> {
    let list = ns
        .get_path(&format!(
            "/apis/autoscaling/v2/namespaces/{}/horizontalpodautoscalers",
            ns.name
        ))
        .json();
    list["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|hpa| hpa["metadata"]["name"].as_str().unwrap().into())
        .collect()
}

/// Returns the name of the one that landed.
async fn race(ns: &Namespace<'_>, hpas: &[Value]) -> String {
    let outcomes = futures::future::join_all(hpas.iter().map(|hpa| ns.create_async(hpa))).await;
    let (won, lost): (Vec<_>, Vec<_>) = outcomes.iter().partition(|outcome| outcome.success);
    assert_eq!(won.len(), 1, "{outcomes:#?}");
    let winner = won[0].json()["metadata"]["name"]
        .as_str()
        .unwrap()
        .to_owned();
    for outcome in lost {
        outcome.assert_denied(RULE, &[&winner]);
    }
    winner
}

#[test]
fn of_a_thousand_racing_pairs_exactly_one_hpa_lands_in_each() {
    const NAMESPACES: usize = 25;
    const PAIRS_EACH: usize = 40;
    const PAIRS: f64 = (NAMESPACES * PAIRS_EACH) as f64;
    // With no controller to poll a thousand HPAs.
    let cluster = private_cluster();
    let replicas = Replicas::start(&cluster);
    let mut won_by_a = 0;
    for _ in 0..NAMESPACES {
        let ns = replicas.namespace();
        let targets: Vec<_> = (0..PAIRS_EACH)
            .map(|n| deployment(&format!("web-{n}")))
            .collect();
        ns.given(&targets);
        let races = stream::iter(targets.iter().enumerate()).map(async |(n, target)| {
            let mut pair = [
                via_a(&hpa(&format!("a-{n}"), target)),
                via_b(&hpa(&format!("b-{n}"), target)),
            ];
            pair.rotate_left(n % 2);
            race(&ns, &pair).await
        });
        let mut winners: Vec<_> = block_on(races.buffer_unordered(4).collect());
        winners.sort();
        assert_eq!(stored_hpas(&ns), winners);
        won_by_a += winners.iter().filter(|name| name.starts_with('a')).count();
    }

    for replica in [&replicas.a, &replicas.b] {
        assert_eq!(
            replica.reviews(&[("kind", "HorizontalPodAutoscaler")]),
            PAIRS
        );
    }
    let refused = [("resource", "leases"), ("verb", "POST"), ("code", "409")];
    let collisions =
        Metrics(cluster.api().get_path("/metrics").stdout).sum("apiserver_request_total", &refused);
    println!("{PAIRS} pairs: {collisions} met at the claim, and replica a won {won_by_a}");
    assert!(
        collisions > PAIRS / 10.0,
        "only {collisions} pairs really raced"
    );
    eventually("every claim to be released", || {
        replicas.claims().is_empty()
    });
}

#[test]
fn of_a_crowd_with_generated_names_exactly_one_lands() {
    let replicas = Replicas::start(&shared().cluster);
    let ns = replicas.namespace();
    for n in 0..10 {
        let web = deployment(&format!("web-{n}")).without_pods();
        ns.given([&web]);
        let unnamed = hpa("", &web).set("/metadata/generateName", "scaler-");
        let spellings = [
            unnamed.set("/spec/scaleTargetRef/kind", "deployment"),
            unnamed,
        ];
        let crowd = spellings
            .iter()
            .cycle()
            .take(4)
            .flat_map(|hpa| [via_a(hpa), via_b(hpa)]);
        block_on(race(&ns, &crowd.collect::<Vec<_>>()));
    }
    assert_eq!(stored_hpas(&ns).len(), 10);
}

#[test]
fn an_unseen_chart_with_two_hpas_on_one_target_is_warned_of_in_twenty_of_twenty_installs() {
    let (replicas, web) = (
        Replicas::without_release_webhook(&shared().cluster),
        deployment("web").without_pods(),
    );
    let chart = [
        via_a(&hpa("by-cpu", &web)),
        via_b(&hpa("by-memory", &web)),
        web,
    ];
    for version in [Helm::V3, Helm::V4] {
        for _ in 0..20 {
            let ns = replicas.namespace();
            ns.helm(version, "install shop CHART", &chart)
                .assert_warned(RULE, &["by-cpu", "by-memory"]);
            assert_eq!(stored_hpas(&ns).len(), 2);
        }
    }
}

#[test]
fn helm_renames_an_hpa_and_rolls_back_with_the_handover_annotation() {
    let (replicas, web) = (
        Replicas::without_release_webhook(&shared().cluster),
        deployment("web").without_pods(),
    );
    let (old, new) = (via_a(&hpa("before", &web)), via_b(&hpa("after", &web)));
    for version in [Helm::V3, Helm::V4] {
        let ns = replicas.namespace();
        let release = |hpa: &Value| {
            ns.helm(
                version,
                "upgrade --install shop CHART",
                &[web.clone(), hpa.clone()],
            )
        };
        release(&old).assert_clean();
        release(&new.annotation("hpa-guard.io/replaces", "before"))
            .assert_warned(RULE, &["handover"]);
        assert_eq!(stored_hpas(&ns), ["after"]);
        ns.helm(version, "rollback shop 1", &[])
            .assert_warned(RULE, &["handover"]);
        assert_eq!(stored_hpas(&ns), ["before"]);
    }
}
