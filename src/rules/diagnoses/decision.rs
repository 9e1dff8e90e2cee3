//! The controller's next step, with a guess at what it remembers.

use jiff::SignedDuration;

use super::Situation;
use crate::model::{Direction, Trouble};
use crate::rules::RuleId;
use crate::scaling::{self, Brake, History, State, Step};

#[derive(Default)]
pub struct Decision {
    /// The most that a metric asks for. `None` where the metrics do not decide.
    pub asked: Option<i32>,
    pub desired: i32,
    /// What keeps `desired` from being `asked` within the bounds.
    pub brake: Option<Brake>,
    /// Why `desired` is only an estimate: the controller remembers what the API does not show.
    pub history: Option<String>,
}

impl Decision {
    pub(super) fn of(situation: &Situation) -> Self {
        let Situation {
            hpa,
            controller,
            current,
            ..
        } = *situation;
        let has_rival = hpa.status.health.complains_of(Trouble::SharedPods)
            || situation.cause(&[RuleId::DuplicateHpa]).is_some();
        let is_measuring = !has_rival
            && current == hpa.within_bounds(current)
            && (current > 0 || controller.wakes_from_zero(hpa));
        let outcomes = situation.readings.iter().map(|reading| &reading.outcome);
        let asked = if is_measuring {
            scaling::highest(outcomes, current)
        } else {
            None
        };
        let goal = asked.map_or(current, |asked| hpa.within_bounds(asked));
        let direction = if goal > current {
            Direction::Up
        } else {
            Direction::Down
        };

        // The window is taken to hold the present count, unless the controller says that a policy
        // does.
        let is_rate_limited = hpa.status.rate_limited == Some(direction);
        let now = situation.runtime.now;
        let mut history = History::steady_at(if is_rate_limited { goal } else { current }, now);
        let state = State {
            controller,
            hpa,
            current,
            asked,
        };
        let Step { replicas, brake } = scaling::step(&state, &mut history, now);
        let mut decision = Self {
            asked,
            desired: replicas,
            brake,
            history: None,
        };
        if goal == current || brake == Some(Brake::Disabled) {
            return decision;
        }

        let window = match &hpa.behavior {
            None if hpa.status.is_stabilized => controller.window(hpa, Direction::Down),
            _ => controller.window(hpa, direction),
        };
        if window.is_positive() {
            let seconds = window.as_secs();
            decision.history = Some(format!(
                "the recommendations of the last {seconds} s count too"
            ));
        }
        if let Some(period) = period_in_progress(situation, direction)
            && brake != Some(Brake::Window)
        {
            decision.history = Some(format!(
                "its changes of the last {period} s count against its policies"
            ));
            if is_rate_limited {
                (decision.desired, decision.brake) = (current, Some(Brake::Policies));
            }
        }
        decision
    }
}

/// The longest period of the policies, in seconds, if the HPA has changed the count within it.
fn period_in_progress(situation: &Situation, direction: Direction) -> Option<i32> {
    let policies = situation.hpa.rules(direction)?.policies.iter();
    let period = policies.map(|policy| policy.period_seconds).max()?;
    let age = situation
        .runtime
        .now
        .duration_since(situation.hpa.status.last_scale_time?);
    (age < SignedDuration::from_secs(period.into())).then_some(period)
}
