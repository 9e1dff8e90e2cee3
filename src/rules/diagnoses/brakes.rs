//! `behavior` and `stabilizing`: the HPA's own settings hold its step back.

use super::{Blocker, BlockerId, Situation};
use crate::model::{Direction, PolicyType, ScalingPolicy};
use crate::rules::{Action, Fix};
use crate::scaling::Brake;

pub(super) fn check(situation: &Situation) -> Vec<Blocker> {
    let (goal, current, held) = (
        situation.goal(),
        situation.current,
        situation.decision.desired,
    );
    let direction = if goal > current {
        Direction::Up
    } else {
        Direction::Down
    };
    let (id, problem, text, action) = match situation.decision.brake {
        None | Some(Brake::Doubling) => return Vec::new(),
        Some(Brake::Disabled) => (
            BlockerId::Behavior,
            format!(
                "behavior.{direction} is disabled, so it stays at {held} and does not go to {goal}"
            ),
            "enable it",
            Action::SetPolicies(direction, Vec::new()),
        ),
        Some(Brake::Policies) => {
            // The others stay, since a percentage may allow more once there are more pods.
            let behavior = situation.hpa.behavior.as_ref();
            let mut policies =
                behavior.map_or(Vec::new(), |it| it.rules(direction).policies.clone());
            let step = goal.saturating_sub(current).saturating_abs();
            policies.push(ScalingPolicy::new(PolicyType::Pods, step));
            (
                BlockerId::Behavior,
                format!(
                    "the policies of behavior.{direction} allow only {held} for now, on the way to {goal}"
                ),
                "wait, or let it take the whole step",
                Action::SetPolicies(direction, policies),
            )
        }
        Some(Brake::Window) => {
            let window = situation
                .controller
                .window(situation.hpa, direction)
                .as_secs();
            (
                BlockerId::Stabilizing,
                format!(
                    "it goes to {goal} only once the metrics have asked for that for {window} s"
                ),
                "wait, or turn the window off, which can make it flap",
                Action::SetWindow(direction, 0),
            )
        }
    };
    let fix = Fix::new(text, [situation.edit(action)]);
    vec![Blocker::new(id, situation.fault(problem, fix))]
}
