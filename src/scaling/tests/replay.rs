//! `step` against recordings of the real HPA controller, which `testbed steps` makes.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;

use crate::model::{Direction, Hpa, Kind, Object, Quantity};
use crate::scaling::{Controller, Counts, History, State, Step, recommend_for_total, step};

/// Names a recording to replay in place of [`COMMITTED`].
const RECORDING_VARIABLE: &str = "HPA_GUARD_STEPS";
const COMMITTED: &str = include_str!("steps.jsonl");

/// The first line of a recording. Each further line is a run.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    /// Such as `v1.34.3`.
    kubernetes: String,
    downscale_stabilization_seconds: i64,
}

#[derive(Deserialize)]
struct Run {
    hpa: Value,
    syncs: Vec<HpaSync>,
}

/// Recorded as an array, so the order of the fields matters.
#[derive(Deserialize)]
struct HpaSync {
    /// The controller read its clock at some time between these two.
    start_ms: i64,
    end_ms: i64,
    spec_replicas: i32,
    status_replicas: i32,
    metric: i64,
    new_replicas: i32,
}

/// A run, put to the model.
struct Replay<'a> {
    controller: Controller,
    hpa: &'a Hpa,
    syncs: &'a [HpaSync],
}

impl Header {
    fn controller(&self) -> Controller {
        let minor = self.kubernetes.split('.').nth(1).unwrap();
        Controller {
            minor_version: Some(minor.parse().unwrap()),
            downscale_stabilization: SignedDuration::from_secs(
                self.downscale_stabilization_seconds,
            ),
        }
    }
}

impl Replay<'_> {
    /// Each sync starts from the model's own last count, so an error is never corrected.
    /// `is_late` says by its index whether a sync is put at its end or at its start.
    fn steps(&self, is_late: impl Fn(usize) -> bool) -> Vec<Step> {
        let (controller, hpa) = (self.controller, self.hpa);
        let target = hpa.metrics[0].measure.unwrap();
        let mut history = History::default();
        let mut current = self.syncs[0].spec_replicas;
        let mut steps = Vec::new();
        for (index, sync) in self.syncs.iter().enumerate() {
            let counts = Counts {
                current,
                existing: sync.status_replicas,
                ready: sync.status_replicas,
            };
            let total = Quantity::from_millis(sync.metric * 1000);
            let proposal = recommend_for_total(&controller, hpa, target, total, counts);
            let state = State {
                controller,
                hpa,
                current,
                asked: Some(proposal.replicas),
            };
            let millis = if is_late(index) {
                sync.end_ms
            } else {
                sync.start_ms
            };
            let now = Timestamp::from_millisecond(millis).unwrap();
            let next = step(&state, &mut history, now);
            current = next.replicas;
            steps.push(next);
        }
        steps
    }

    /// For how many syncs the model's counts stay the same when the times are moved.
    ///
    /// Only the time between two syncs matters. It is longest with all syncs before some point
    /// early and the rest late, and shortest the other way round.
    fn syncs_independent_of_timing(&self, expected: &[i32]) -> usize {
        let mut independent = expected.len();
        for point in 0..self.syncs.len() {
            let longest = self.steps(|index| index >= point);
            let shortest = self.steps(|index| index < point);
            for moved in [longest, shortest] {
                let pairs = moved.iter().zip(expected);
                let same = pairs.take_while(|(step, count)| step.replicas == **count);
                independent = independent.min(same.count());
            }
        }
        independent
    }
}

/// What a run puts to the test, so that the table shows that the sample is not lopsided.
fn traits(replay: &Replay, steps: &[Step]) -> Vec<String> {
    let Replay { hpa, syncs, .. } = *replay;
    let mut traits = Vec::new();
    let has_window = |direction| replay.controller.window(hpa, direction).is_positive();
    if hpa.behavior.is_none() {
        traits.push("No `behavior`".to_owned());
    } else if has_window(Direction::Up) && has_window(Direction::Down) {
        traits.push("Windows above zero and policies in both directions".to_owned());
    }
    if hpa.within_bounds(syncs[0].spec_replicas) != syncs[0].spec_replicas {
        traits.push("Starts outside its bounds".to_owned());
    }
    let goes_up = syncs.iter().any(|it| it.new_replicas > it.spec_replicas);
    let goes_down = syncs.iter().any(|it| it.new_replicas < it.spec_replicas);
    if goes_up && goes_down {
        traits.push("Scales both up and down".to_owned());
    }
    for brake in steps.iter().filter_map(|step| step.brake) {
        traits.push(format!("Held back: {brake:?}"));
    }
    traits.sort();
    traits.dedup();
    traits
}

#[test]
fn step_gives_the_counts_of_the_real_controller() {
    let recording = match std::env::var_os(RECORDING_VARIABLE) {
        Some(path) => std::fs::read_to_string(path).unwrap(),
        None => COMMITTED.to_owned(),
    };
    let mut lines = recording.lines();
    let header: Header = serde_json::from_str(lines.next().unwrap()).unwrap();

    let (mut equal, mut depend_on_timing) = (0, 0);
    let mut disagreements = Vec::new();
    let mut runs_by_trait = BTreeMap::<String, usize>::new();
    for line in lines {
        let run: Run = serde_json::from_str(line).unwrap();
        let object = Object::decode(Kind::Hpa, &run.hpa.to_string()).unwrap();
        let replay = Replay {
            controller: header.controller(),
            hpa: object.get().unwrap(),
            syncs: &run.syncs,
        };
        let steps = replay.steps(|_| false);
        let modelled = Vec::from_iter(steps.iter().map(|step| step.replicas));
        let real = Vec::from_iter(run.syncs.iter().map(|sync| sync.new_replicas));

        // A run that depends on timing must still agree up to the sync that does.
        let certain = replay.syncs_independent_of_timing(&modelled);
        if modelled[..certain] != real[..certain] {
            disagreements.push(format!(
                "controller: {real:?}\nmodel:      {modelled:?}\n{line}"
            ));
        } else if certain < real.len() {
            depend_on_timing += 1;
        } else {
            equal += 1;
        }
        for name in traits(&replay, &steps) {
            *runs_by_trait.entry(name).or_default() += 1;
        }
    }

    let runs = equal + depend_on_timing + disagreements.len();
    println!("| Runs on Kubernetes {} | {runs} |", header.kubernetes);
    println!("| The same count at every sync | {equal} |");
    println!("| Depend on the timing of a sync | {depend_on_timing} |");
    println!("| **Disagreements** | {} |", disagreements.len());
    for (name, count) in runs_by_trait {
        println!("| {name} | {count} |");
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n\n"));
    assert!(
        depend_on_timing * 10 < runs,
        "{depend_on_timing} of {runs} runs depend on timing: record them on a quieter machine"
    );
}
