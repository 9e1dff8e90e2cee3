//! What one metric asks for.

use jiff::Timestamp;
use proptest::prelude::*;

use super::{hpa, pod};
use crate::model::{Measure, Quantity, Sample, Samples};
use crate::scaling::{
    Controller, Counts, recommend_for_equal_pods, recommend_for_pods, recommend_for_total,
};

const READY: &str = "spec: {containers: [{name: app, resources: {requests: {cpu: 100m}}}]}, \
    status: {phase: Running, startTime: '2020-01-01T00:00:00Z', \
    conditions: [{type: Ready, status: 'True', lastTransitionTime: '2020-01-01T00:00:05Z'}]}";

/// One pod for each of `millicores`, against a target of 50m. `None` is a pod with no sample.
fn asked_by(millicores: &[Option<i64>]) -> i32 {
    let hpa = hpa(
        "maxReplicas: 9, metrics: [{type: Resource, resource: {name: cpu, target: \
                   {type: Utilization, averageUtilization: 50}}}]",
    );
    let now: Timestamp = "2020-01-02T00:00:00Z".parse().unwrap();
    let pods = Vec::from_iter((0..millicores.len()).map(|n| pod(&format!("web-{n}"), READY)));
    let mut samples = Samples::new();
    for (pod, used) in pods.iter().zip(millicores) {
        if let Some(used) = used {
            let (value, since) = (Quantity::from_millis(*used), Some(now));
            samples.insert(pod.meta.id.name.clone(), Sample { value, since });
        }
    }
    let (pods, current) = (Vec::from_iter(&pods), pods.len().try_into().unwrap());
    let metric = (&hpa, &hpa.metrics[0]);
    let proposal = recommend_for_pods(
        &Controller::default(),
        metric,
        (&pods, &samples),
        current,
        now,
    );
    proposal.unwrap().replicas
}

#[test]
fn utilization_is_averaged_and_a_pod_without_a_sample_damps_the_change() {
    let cases: [(&str, &[Option<i64>], i32); 7] = [
        ("twice the target", &[Some(100); 2], 4),
        ("uneven pods", &[Some(10), Some(190)], 4),
        ("within the tolerance", &[Some(54); 4], 4),
        ("just outside it", &[Some(56); 4], 5),
        ("half the target", &[Some(25); 4], 2),
        ("going up, it counts as idle", &[Some(100), None], 2),
        (
            "going down, it counts as full",
            &[Some(5), Some(5), Some(5), None],
            3,
        ),
    ];
    for (title, millicores, expected) in cases {
        assert_eq!(asked_by(millicores), expected, "{title}");
    }
}

#[test]
fn a_total_is_divided_among_the_pods_or_compared_whole() {
    let amount = |whole| Quantity::ONE.times(whole);
    let cases = [
        (Measure::AverageValue(amount(10)), 95, 2, 10),
        (Measure::AverageValue(amount(10)), 21, 2, 2),
        (Measure::Value(amount(10)), 30, 2, 6),
        (Measure::Value(amount(10)), 30, 0, 3),
    ];
    for (target, total, current, expected) in cases {
        let counts = Counts {
            current,
            existing: current,
            ready: current,
        };
        let (controller, hpa) = (Controller::default(), hpa("maxReplicas: 9"));
        let proposal = recommend_for_total(&controller, &hpa, target, amount(total), counts);
        assert_eq!(proposal.replicas, expected, "{total} against {target}");
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn more_use_never_asks_for_fewer_pods(used in prop::collection::vec(0..400_i64, 1..6), more in 0..100_i64) {
        let with = |more| Vec::from_iter(used.iter().map(|it| Some(it + more)));
        prop_assert!(asked_by(&with(more)) >= asked_by(&with(0)));
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn the_short_way_for_equal_pods_gives_what_the_pods_one_by_one_give(
        each in 0..400_i64, ready in 0..6_i32, pending in 0..6_i32, current in 1..15_i32,
        target in prop::sample::select(vec!["averageUtilization: 70", "averageValue: 45m"]),
    ) {
        let hpa = hpa(&format!("maxReplicas: 9, metrics: [{{type: Resource, resource: {{name: cpu, target: {{{target}}}}}}}]"));
        let (metric, controller) = (&hpa.metrics[0], Controller::default());
        let now: Timestamp = "2020-01-02T00:00:00Z".parse().unwrap();
        let starting = READY.replace("Running", "Pending");
        let pods = (0..ready + pending).map(|n| pod(&format!("web-{n}"), if n < ready { READY } else { &starting }));
        let (pods, value) = (Vec::from_iter(pods), Quantity::from_millis(each));
        let samples = Samples::from_iter(pods.iter().map(|it| (it.meta.id.name.clone(), Sample { value, since: None })));

        let one_by_one = recommend_for_pods(&controller, (&hpa, metric), (&Vec::from_iter(&pods), &samples), current, now);
        let counts = Counts { current, existing: ready + pending, ready };
        let short = recommend_for_equal_pods(&controller, (&hpa, metric.measure.unwrap()), (value, Quantity::from_millis(100)), counts);
        prop_assert_eq!(short, one_by_one.ok());
    }
}
