//! Finds the smallest change with which a workload catches up in time, by playing each candidate.

use super::play::{Autoscaler, Limit, Until, play};
use super::{Load, Timing, duration};
use crate::model::{Behavior, Direction, PolicyType, ScalingPolicy, SelectPolicy};
use crate::rules::Action;
use crate::scaling::room::{Claim, Growth, Room};
use crate::text::counted;

/// Changes to one HPA, each with its words.
#[derive(Clone)]
pub struct Remedy {
    pub scaler: Autoscaler,
    pub changes: Vec<(String, Action)>,
}

/// Plays one workload by itself, with all the room that it wants.
struct Solo<'a> {
    room: Room,
    load: &'a Load,
    timing: &'a Timing,
}

/// It changes nothing where only the room is lacking. `needed` is the count at the highest load.
pub fn find(
    scaler: &Autoscaler,
    claim: &Claim,
    needed: i32,
    load: &Load,
    timing: &Timing,
) -> Remedy {
    let solo = Solo::new(claim, load, timing);
    let mut remedy = Remedy {
        scaler: scaler.clone(),
        changes: Vec::new(),
    };
    if scaler.is_overloaded(load.peak(), scaler.hpa.max_replicas) {
        remedy = remedy.with_maximum(needed);
    }
    if solo.passes(&remedy) {
        return remedy;
    }
    // Pods that wait for the load cost money all day, so they are the last resort.
    let faster = solo.faster_behavior(&remedy, needed);
    let highest = needed.min(remedy.scaler.hpa.max_replicas);
    let earlier = || {
        solo.least(scaler.hpa.min_replicas.saturating_add(1), highest, |it| {
            remedy.with_minimum(it)
        })
    };
    faster.or_else(earlier).unwrap_or(remedy)
}

/// A change to the workload that is enough by itself, in words.
pub fn in_workload(
    scaler: &Autoscaler,
    claim: &Claim,
    limit: Limit,
    load: &Load,
    timing: &Timing,
) -> Option<&'static str> {
    let mut scaler = scaler.clone();
    let words = match limit {
        Limit::Throttling => {
            scaler.signals.iter_mut().for_each(|it| it.limit = None);
            "remove the cpu limits"
        }
        Limit::Startup if scaler.starts_in_turn => {
            scaler.starts_in_turn = false;
            "make the StatefulSet again with podManagementPolicy: Parallel"
        }
        _ => return None,
    };
    let changes = Vec::new();
    Solo::new(claim, load, timing)
        .passes(&Remedy { scaler, changes })
        .then_some(words)
}

impl<'a> Solo<'a> {
    fn new(claim: &Claim, load: &'a Load, timing: &'a Timing) -> Self {
        let unlimited = Claim {
            created: claim.created,
            placed: claim.created,
            ..Claim::default()
        };
        let room = Room::new([&unlimited]);
        Self { room, load, timing }
    }

    fn passes(&self, remedy: &Remedy) -> bool {
        let (scalers, mut ledger) = (
            std::slice::from_ref(&remedy.scaler),
            self.room.ledger(Growth::None),
        );
        let outcomes = play(
            scalers,
            &mut ledger,
            self.load,
            self.timing,
            &Until::FirstMiss,
        );
        outcomes.iter().all(|it| it.limit.is_none())
    }

    /// Bisects. What it returns has passed, even where a larger number is not always better.
    fn least(
        &self,
        mut low: i32,
        mut high: i32,
        candidate: impl Fn(i32) -> Remedy,
    ) -> Option<Remedy> {
        if low > high {
            return None;
        }
        let mut best = Some(candidate(high)).filter(|it| self.passes(it))?;
        while low < high {
            let middle = low.midpoint(high).min(high - 1);
            match Some(candidate(middle)).filter(|it| self.passes(it)) {
                Some(better) => (best, high) = (better, middle),
                None => low = middle + 1,
            }
        }
        Some(best)
    }

    /// Tries one setting at a time before it changes two.
    fn faster_behavior(&self, base: &Remedy, needed: i32) -> Option<Remedy> {
        let rules = base.scaler.hpa.rules(Direction::Up);
        let period = rules
            .and_then(|it| it.policies.first())
            .map_or(15, |it| it.period_seconds);
        let window = rules
            .and_then(|it| it.stabilization_window_seconds)
            .unwrap_or(0);
        let larger_steps = |base: &Remedy| {
            let with_period = |period| self.least(1, needed, |pods| base.with_policy(pods, period));
            match with_period(period) {
                None if period > 15 => with_period(15),
                found => found,
            }
        };
        let enabled = base
            .scaler
            .hpa
            .is_disabled(Direction::Up)
            .then(|| base.with_scale_up());
        (enabled.filter(|it| self.passes(it)))
            .or_else(|| self.least(1, window, |cut| base.with_window(window - cut)))
            .or_else(|| larger_steps(base))
            .or_else(|| larger_steps(&(window > 0).then(|| base.with_window(0))?))
    }
}

impl Remedy {
    fn with(&self, words: String, action: Action) -> Self {
        let mut next = self.clone();
        let hpa = &mut next.scaler.hpa;
        *hpa = action.applied_to(hpa.clone());
        next.changes.push((words, action));
        next
    }

    fn with_maximum(&self, max: i32) -> Self {
        let field = if self.is_keda() {
            "maxReplicaCount"
        } else {
            "maxReplicas"
        };
        self.with(
            format!("raise {field} to {max}"),
            Action::SetMaxReplicas(max),
        )
    }

    fn with_minimum(&self, min: i32) -> Self {
        let field = if self.is_keda() {
            "minReplicaCount"
        } else {
            "minReplicas"
        };
        let words = format!("raise {field} to {min} before the load comes");
        let mut next = self.with(words, Action::SetMinReplicas(min));
        next.scaler.prestarted = next.scaler.prestarted.max(min);
        next
    }

    fn is_keda(&self) -> bool {
        let hpa = &self.scaler.hpa;
        hpa.hpa_id().is_some() || hpa.scaled_object_id().is_some()
    }

    fn with_scale_up(&self) -> Self {
        self.with(
            "enable scaling up".to_owned(),
            Action::SetPolicies(Direction::Up, Vec::new()),
        )
    }

    fn with_window(&self, seconds: i32) -> Self {
        let words = format!(
            "shorten the scale-up window to {}",
            duration(seconds.into())
        );
        self.with(words, Action::SetWindow(Direction::Up, seconds))
    }

    /// The other policies stay where the fastest one wins, so that no load is met more slowly.
    fn with_policy(&self, pods: i32, period_seconds: i32) -> Self {
        let defaults = Behavior::default().defaulted();
        let rules = self.scaler.hpa.rules(Direction::Up);
        let rules = rules.unwrap_or(defaults.rules(Direction::Up));
        let mut policies = rules.policies.clone();
        policies.retain(|it| {
            let is_replaced = it.r#type == PolicyType::Pods
                && it.period_seconds >= period_seconds
                && it.value <= pods;
            rules.select_policy == SelectPolicy::Max && !is_replaced
        });
        policies.push(ScalingPolicy {
            r#type: PolicyType::Pods,
            value: pods,
            period_seconds,
        });
        let words = format!(
            "let it add {} every {}",
            counted(pods.try_into().unwrap_or(0), "pod"),
            duration(period_seconds.into())
        );
        self.with(words, Action::SetPolicies(Direction::Up, policies))
    }
}
