//! Puts histories together from a seed. It decides what is shipped, never what should come of it.

use fastrand::Rng;

use super::history::{Extra, History, Metrics, Release, Requests, Step, Storage, Tool, Variant};
use super::scenarios::Scenario;
use crate::Helm;
use crate::conformance::generate::Dice;

pub(super) const BOTH: Requests = &["cpu", "memory"];

/// Variants and tools take turns. The lengths share no factor, so every pair comes up.
const VARIANTS: [Variant; 5] = [
    Variant::Default,
    Variant::TwoReplicas,
    Variant::Default,
    Variant::HookOff,
    Variant::Mutated,
];
const TOOLS: [Tool; 6] = [
    Tool::Helm(Helm::V3),
    Tool::Helm(Helm::V4),
    Tool::ClientSideApply,
    Tool::Helm(Helm::V3),
    Tool::Helm(Helm::V4),
    Tool::ServerSideApply,
];

/// The endless sequence of histories of a seed.
pub fn generate(seed: u64) -> impl Iterator<Item = History> {
    let mut root = Rng::with_seed(seed);
    (0..).map(move |index| {
        let mut dice = Dice(root.fork());
        let variant = VARIANTS[index % VARIANTS.len()];
        let mut tool = TOOLS[index % TOOLS.len()];
        // The hook makes no difference to kubectl.
        if variant == Variant::HookOff {
            tool = Tool::Helm(dice.pick(&[Helm::V3, Helm::V4]));
        }
        if tool == Tool::Helm(Helm::V4) && dice.percent(50) {
            tool = Tool::Helm4AfterHelm3;
        }
        let (storage, steps) = if tool.helm().is_some() && dice.percent(75) {
            let scenario = Scenario::pick(&mut dice, variant);
            (
                scenario.storage(&mut dice),
                scenario.steps(&mut dice, variant),
            )
        } else {
            (Storage::Target, random_steps(&mut dice, variant, tool))
        };
        History {
            seed,
            index,
            variant,
            tool,
            storage,
            steps,
        }
    })
}

fn random_steps(dice: &mut Dice, variant: Variant, tool: Tool) -> Vec<Step> {
    let is_helm = tool.helm().is_some();
    let mut current = first_release(dice, variant, is_helm);
    let mut steps = Vec::new();
    if dice.percent(15) {
        current.requests = requests(dice);
        current.sidecar = sidecar(dice);
        steps.push(Step::Inherit(current.clone()));
    } else {
        if dice.percent(30) {
            change(dice, &mut current);
        }
        steps.push(Step::Ship(current.clone()));
    }

    let mut previous = current.clone();
    let mut has_load = false;
    let mut maybe_scale_up = |dice: &mut Dice, steps: &mut Vec<Step>, release: &Release| {
        if release.autoscaling && !has_load && dice.percent(40) {
            has_load = true;
            steps.push(Step::ScaleUp);
        }
    };
    for _ in 0..dice.weighted(&[(2, 1), (1, 2)]) {
        maybe_scale_up(dice, &mut steps, &current);
        let next = upgrade(dice, &current, variant, steps.len() + 1);
        if is_helm && dice.percent(12) {
            steps.push(Step::FailAtomically(next));
            return steps;
        }
        steps.push(Step::Ship(next.clone()));
        previous = std::mem::replace(&mut current, next);
    }

    // A renamed workload has no earlier revision for `rollout undo`.
    if (is_helm || previous.name == current.name) && dice.percent(50) {
        maybe_scale_up(dice, &mut steps, &current);
        steps.push(Step::Rollback);
        if is_helm && dice.percent(15) {
            let next = upgrade(dice, &previous, variant, steps.len() + 1);
            steps.push(Step::Ship(next));
        }
    }
    steps
}

pub(super) fn first_release(dice: &mut Dice, variant: Variant, is_helm: bool) -> Release {
    let mut kinds = vec![(4, "Deployment"), (2, "StatefulSet")];
    // `kubectl rollout undo` does not know Rollouts.
    if is_helm {
        kinds.push((1, "Rollout"));
    }
    let mut release = Release {
        kind: dice.weighted(&kinds),
        name: "web".into(),
        tag: 1,
        requests: BOTH,
        sidecar: dice.weighted(&[(3, None), (1, Some(BOTH))]),
        has_probe: false,
        has_pod_annotation: false,
        env: None,
        replicas: dice.weighted(&[(3, 1), (1, 2)]),
        pinned: dice.percent(8),
        autoscaling: dice.percent(60),
        hpa: "web".into(),
        replaces: None,
        min_replicas: dice.pick(&[1, 2]),
        metrics: dice.weighted(&[(3, Metrics::Cpu), (1, Metrics::CpuAndMemory)]),
        extra: None,
    };
    // Without an HPA, nothing has asked for a cpu request yet.
    if !release.autoscaling && dice.percent(60) {
        release.requests = dice.pick::<Requests>(&[&["memory"], &[]]);
    }
    // A chart that leaves its cpu request to the mutating webhook.
    if variant == Variant::Mutated && dice.percent(50) {
        release.kind = "Deployment";
        release.requests = &["memory"];
    }
    release
}

fn upgrade(dice: &mut Dice, current: &Release, variant: Variant, tag: usize) -> Release {
    let mut next = Release {
        tag,
        ..current.clone()
    };
    if dice.percent(if current.autoscaling { 25 } else { 80 }) {
        next.autoscaling = !current.autoscaling;
        if next.autoscaling && dice.percent(75) {
            next.requests = BOTH;
        }
    }
    for _ in 0..dice.weighted(&[(2, 0), (5, 1), (3, 2)]) {
        change(dice, &mut next);
    }
    // Requests and metrics that change together pass through states that neither release has.
    if dice.percent(20) {
        (next.requests, next.metrics) = dice.pick::<(Requests, _)>(&[
            (&["memory"], Metrics::Memory),
            (&["memory"], Metrics::CpuValue),
            (&["cpu"], Metrics::Cpu),
            (BOTH, Metrics::CpuAndMemory),
        ]);
    }
    if variant == Variant::HookOff && next.hpa != current.hpa {
        next.replaces = Some(current.hpa.clone());
    }
    next
}

pub(super) fn change(dice: &mut Dice, release: &mut Release) {
    match dice.pick(&[0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 5, 6]) {
        0 => release.requests = requests(dice),
        1 => release.sidecar = sidecar(dice),
        2 => release.metrics = metrics(dice),
        3 => release.hpa = format!("scaler-{}", release.tag),
        4 => release.name = format!("web-{}", release.tag),
        5 => release.pinned = !release.pinned,
        _ if release.extra.is_some() => release.extra = None,
        _ => release.extra = Some(dice.pick(&[Extra::SecondHpa, Extra::Canary])),
    }
}

fn requests(dice: &mut Dice) -> Requests {
    dice.weighted(&[(2, BOTH), (2, &["cpu"]), (2, &["memory"]), (1, &[])])
}

fn sidecar(dice: &mut Dice) -> Option<Requests> {
    if dice.percent(30) {
        return None;
    }
    Some(requests(dice))
}

fn metrics(dice: &mut Dice) -> Metrics {
    dice.weighted(&[
        (2, Metrics::Cpu),
        (3, Metrics::Memory),
        (3, Metrics::CpuAndMemory),
        (2, Metrics::CpuValue),
        (1, Metrics::MismatchedCpu),
        (2, Metrics::ContainerCpu("app")),
        (2, Metrics::ContainerCpu("sidecar")),
    ])
}

#[cfg(test)]
mod tests {
    use super::super::history::{Edit, SecretWrite};
    use super::*;

    /// Histories with the hook off do not count, since no Secret of theirs is judged.
    #[track_caller]
    fn assert_often(has: impl Fn(&History) -> bool) {
        let histories = generate(1)
            .take(500)
            .filter(|history| history.variant != Variant::HookOff);
        let count = histories.filter(has).count();
        assert!(count >= 7, "only {count} of 500 histories");
    }

    /// Whether one release follows another that differs from it only by `edit`.
    fn only_changes(history: &History, edit: impl Fn(&mut Release)) -> bool {
        let releases: Vec<_> = history.steps.iter().filter_map(Step::release).collect();
        releases.windows(2).any(|pair| {
            let mut edited = pair[0].clone();
            edit(&mut edited);
            pair[0] != pair[1] && edited == *pair[1]
        })
    }

    fn has_step(history: &History, is_it: impl Fn(&Step) -> bool) -> bool {
        history.steps.iter().any(is_it)
    }

    fn first(history: &History) -> &Release {
        history.steps.iter().find_map(Step::release).unwrap()
    }

    fn outgrows_a_pinned_count(history: &History) -> bool {
        first(history).pinned && has_step(history, |step| matches!(step, Step::ScaleUp))
    }

    #[test]
    fn small_changes_under_a_pinned_count_come_up_often() {
        let edits: [fn(&mut Release); 3] = [
            |release| release.has_probe = false,
            |release| release.has_pod_annotation = false,
            |release| release.env = Some("1.10"),
        ];
        for edit in edits {
            assert_often(|history| outgrows_a_pinned_count(history) && only_changes(history, edit));
        }
    }

    #[test]
    fn rollouts_come_up_often_with_each_helm() {
        for tool in [
            Tool::Helm(Helm::V3),
            Tool::Helm(Helm::V4),
            Tool::Helm4AfterHelm3,
        ] {
            assert_often(|history| history.tool == tool && first(history).kind == "Rollout");
        }
    }

    #[test]
    fn failed_revisions_edits_and_races_come_up_often() {
        assert_often(|history| {
            let mut pairs = history.steps.windows(2);
            pairs.any(|pair| matches!(pair, [Step::Fail(_), Step::Ship(_)]))
        });
        for edit in [Edit::RecreateHpa, Edit::SetCpuRequest, Edit::Scale] {
            assert_often(|history| {
                has_step(
                    history,
                    |step| matches!(step, Step::Edit(it) if *it == edit),
                )
            });
        }
        assert_often(|history| has_step(history, |step| matches!(step, Step::Race { .. })));
    }

    #[test]
    fn secrets_elsewhere_and_lost_calls_come_up_often() {
        for storage in [Storage::Listed, Storage::Unlisted] {
            assert_often(|history| history.storage == storage);
        }
        for write in [SecretWrite::Create, SecretWrite::FinalUpdate] {
            assert_often(|history| {
                has_step(
                    history,
                    |step| matches!(step, Step::LoseCall(it) if *it == write),
                )
            });
        }
        assert_often(|history| {
            let mut pairs = history.steps.windows(2);
            pairs.any(|pair| matches!(pair, [Step::LoseCall(SecretWrite::Create), Step::Rollback]))
        });
    }
}
