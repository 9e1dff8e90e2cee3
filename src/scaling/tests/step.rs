//! Windows and policies. The tables follow the examples in Kubernetes' documentation of `behavior`.

use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;

use super::hpa;
use crate::model::Hpa;
use crate::scaling::{Controller, History, State, step};

/// The count after each sync, with one sync a minute.
fn counts(hpa: &Hpa, mut current: i32, asked: &[i32]) -> Vec<i32> {
    let (mut history, mut now) = (History::default(), Timestamp::default());
    let mut counts = Vec::new();
    for asked in asked {
        let state = State {
            controller: Controller::default(),
            hpa,
            current,
            asked: Some(*asked),
        };
        current = step(&state, &mut history, now).replicas;
        counts.push(current);
        now += SignedDuration::from_secs(61);
    }
    counts
}

#[test]
fn each_brake_gives_its_sequence_of_counts() {
    let down = "stabilizationWindowSeconds: 0, policies: [{type: Pods, value: 4, periodSeconds: 60}, \
                {type: Percent, value: 10, periodSeconds: 60}]";
    // A title, the behavior, the first count, what the metrics ask for, and the counts.
    type Case = (&'static str, String, i32, &'static [i32], &'static [i32]);
    let cases: [Case; 8] = [
        (
            "no behavior doubles",
            String::new(),
            1,
            &[50; 5],
            &[4, 8, 16, 32, 50],
        ),
        (
            "the default window",
            String::new(),
            8,
            &[2; 6],
            &[8, 8, 8, 8, 8, 2],
        ),
        ("outside the bounds", String::new(), 150, &[150], &[100]),
        ("zero is a pause", String::new(), 0, &[9], &[0]),
        (
            "the larger step down",
            format!("scaleDown: {{{down}}}"),
            80,
            &[10; 3],
            &[72, 64, 57],
        ),
        (
            "the smaller step down",
            format!("scaleDown: {{selectPolicy: Min, {down}}}"),
            80,
            &[10; 2],
            &[76, 72],
        ),
        (
            "never down",
            "scaleDown: {selectPolicy: Disabled, stabilizationWindowSeconds: 0}".into(),
            8,
            &[2, 9],
            &[8, 9],
        ),
        (
            "a window on the way up",
            "scaleUp: {stabilizationWindowSeconds: 100}".into(),
            2,
            &[6, 5, 6, 6],
            &[2, 2, 5, 6],
        ),
    ];
    for (title, behavior, start, asked, expected) in cases {
        let hpa = match &*behavior {
            "" => hpa("maxReplicas: 100"),
            _ => hpa(&format!("maxReplicas: 100, behavior: {{{behavior}}}")),
        };
        assert_eq!(counts(&hpa, start, asked), expected, "{title}");
    }
}

fn rules() -> impl Strategy<Value = String> {
    let kind = prop::sample::select(vec!["Pods", "Percent"]);
    (0..400, kind, 1..200, 1..200).prop_map(|(window, kind, value, period)| {
        format!(
            "{{stabilizationWindowSeconds: {window}, \
             policies: [{{type: {kind}, value: {value}, periodSeconds: {period}}}]}}"
        )
    })
}

fn any_hpa() -> impl Strategy<Value = Hpa> {
    let behavior = prop::option::of((rules(), rules()));
    (1..5, 0..20, behavior).prop_map(|(min, spread, behavior)| {
        let behavior =
            behavior.map(|(up, down)| format!("behavior: {{scaleUp: {up}, scaleDown: {down}}}"));
        let (max, behavior) = (min + spread, behavior.unwrap_or_default());
        hpa(&format!(
            "minReplicas: {min}, maxReplicas: {max}, {behavior}"
        ))
    })
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn the_count_stays_within_the_bounds(hpa in any_hpa(), start in 1..i32::MAX, asked in prop::collection::vec(0..i32::MAX, 1..20)) {
        for count in counts(&hpa, start, &asked) {
            prop_assert!((hpa.min_replicas..=hpa.max_replicas).contains(&count));
        }
    }

    #[test]
    fn a_steady_load_is_met_without_a_step_back(hpa in any_hpa(), start in 1..30, asked in 0..30) {
        let counts = counts(&hpa, hpa.within_bounds(start), &[asked; 120]);
        prop_assert!(counts.is_sorted() || counts.iter().rev().is_sorted(), "{counts:?}");
        prop_assert_eq!(counts.last(), Some(&hpa.within_bounds(asked)));
    }
}
