//! One sync of the HPA controller: from what the metrics ask for to the count that it sets.

use jiff::{SignedDuration, Timestamp};

use super::Controller;
use crate::model::{Direction, Hpa, PolicyType, ScalingPolicy, ScalingRules, SelectPolicy};

pub struct State<'a> {
    pub controller: Controller,
    pub hpa: &'a Hpa,
    /// The target's `spec.replicas`.
    pub current: i32,
    /// What the metrics ask for. `None` where they give no answer.
    pub asked: Option<i32>,
}

/// What the controller remembers of one HPA. The API shows none of it.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// Empty until the first sync, which starts it with the count that it finds.
    recommendations: Vec<(Timestamp, i32)>,
    scale_ups: Vec<ScaleEvent>,
    scale_downs: Vec<ScaleEvent>,
}

#[derive(Clone, Copy, Debug)]
struct ScaleEvent {
    at: Timestamp,
    pods: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub replicas: i32,
    /// What keeps `replicas` from being what is asked, within the bounds.
    pub brake: Option<Brake>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Brake {
    Window,
    /// `selectPolicy: Disabled`
    Disabled,
    Policies,
    /// Without `behavior`, one step at most doubles the count.
    Doubling,
}

pub fn step(state: &State, history: &mut History, now: Timestamp) -> Step {
    let State { hpa, current, .. } = *state;
    if history.recommendations.is_empty() {
        history.recommendations.push((now, current));
    }
    let at_once = |replicas| Step {
        replicas,
        brake: None,
    };
    let step = match state.asked {
        _ if current == 0 && !state.controller.wakes_from_zero(hpa) => at_once(0),
        // Neither metrics nor behavior have a say outside the bounds.
        _ if current != hpa.within_bounds(current) => at_once(hpa.within_bounds(current)),
        None => at_once(current),
        Some(asked) => toward(asked, state, history, now),
    };
    history.note_change(hpa, step.replicas.saturating_sub(current), now);
    step
}

fn toward(asked: i32, state: &State, history: &mut History, now: Timestamp) -> Step {
    let State { hpa, current, .. } = *state;
    let stabilized = hpa.within_bounds(history.stabilize(asked, state, now));
    let direction = if stabilized > current {
        Direction::Up
    } else {
        Direction::Down
    };
    let replicas = match (hpa.rules(direction), direction) {
        (None, Direction::Up) => stabilized.min(current.saturating_mul(2).max(4)),
        (None, Direction::Down) => stabilized,
        (Some(rules), Direction::Up) => stabilized.min(
            history
                .furthest(rules, direction, current, now)
                .max(current),
        ),
        (Some(rules), Direction::Down) => stabilized.max(
            history
                .furthest(rules, direction, current, now)
                .min(current),
        ),
    };

    let goal = hpa.within_bounds(asked);
    let heading = if goal > current {
        Direction::Up
    } else {
        Direction::Down
    };
    let brake = match &hpa.behavior {
        _ if replicas == goal => None,
        _ if hpa.is_disabled(heading) => Some(Brake::Disabled),
        _ if replicas == stabilized => Some(Brake::Window),
        Some(_) => Some(Brake::Policies),
        None => Some(Brake::Doubling),
    };
    Step { replicas, brake }
}

impl History {
    /// As if the metrics had asked for `asked` for longer than any window.
    pub fn steady_at(asked: i32, now: Timestamp) -> Self {
        Self {
            recommendations: vec![(now, asked)],
            ..Self::default()
        }
    }

    /// Notes `asked`, and returns what the windows make of it.
    fn stabilize(&mut self, asked: i32, state: &State, now: Timestamp) -> i32 {
        let [up, down] =
            [Direction::Up, Direction::Down].map(|it| state.controller.window(state.hpa, it));
        // An equal recommendation adds nothing to the new one, which outlasts it.
        self.recommendations
            .retain(|(at, count)| *count != asked && now.duration_since(*at) < up.max(down));
        let within = |window| {
            let recent = self
                .recommendations
                .iter()
                .filter(move |(at, _)| now.duration_since(*at) < window);
            recent.map(|(_, count)| *count)
        };
        let (lowest, highest) = (
            within(up).fold(asked, i32::min),
            within(down).fold(asked, i32::max),
        );
        self.recommendations.push((now, asked));
        match state.hpa.behavior {
            Some(_) => state.current.max(lowest).min(highest),
            // The highest of the window then wins on the way up too.
            None => highest,
        }
    }

    /// The furthest count that the policies allow now.
    fn furthest(
        &self,
        rules: &ScalingRules,
        direction: Direction,
        current: i32,
        now: Timestamp,
    ) -> i32 {
        let allowed_by = |policy: &ScalingPolicy| {
            let [added, removed] = [&self.scale_ups, &self.scale_downs].map(|events| {
                let recent = events
                    .iter()
                    .filter(|it| now.duration_since(it.at) < period(policy));
                recent.fold(0_i32, |pods, it| pods.saturating_add(it.pods))
            });
            let start = current.saturating_sub(added).saturating_add(removed);
            let share = f64::from(policy.value) / 100.0;
            match (policy.r#type, direction) {
                (PolicyType::Pods, Direction::Up) => start.saturating_add(policy.value),
                (PolicyType::Pods, Direction::Down) => start.saturating_sub(policy.value),
                (PolicyType::Percent, Direction::Up) => {
                    (f64::from(start) * (1.0 + share)).ceil() as i32
                }
                (PolicyType::Percent, Direction::Down) => (f64::from(start) * (1.0 - share)) as i32,
            }
        };
        let allowed = rules.policies.iter().map(allowed_by);
        let chosen = match (rules.select_policy, direction) {
            (SelectPolicy::Disabled, _) => None,
            (SelectPolicy::Max, Direction::Up) | (SelectPolicy::Min, Direction::Down) => {
                allowed.max()
            }
            (SelectPolicy::Max, Direction::Down) | (SelectPolicy::Min, Direction::Up) => {
                allowed.min()
            }
        };
        chosen.unwrap_or(current)
    }

    fn note_change(&mut self, hpa: &Hpa, change: i32, now: Timestamp) {
        let (events, direction) = match change {
            0 => return,
            1.. => (&mut self.scale_ups, Direction::Up),
            _ => (&mut self.scale_downs, Direction::Down),
        };
        let Some(rules) = hpa.rules(direction) else {
            return;
        };
        let event = ScaleEvent {
            at: now,
            pods: change.saturating_abs(),
        };
        // The controller overwrites an event that its own direction no longer needs, even if a
        // policy of the other direction has a longer period.
        let longest = rules.policies.iter().map(period).max().unwrap_or_default();
        match events
            .iter_mut()
            .rfind(|it| now.duration_since(it.at) > longest)
        {
            Some(outdated) => *outdated = event,
            None => events.push(event),
        }
    }
}

fn period(policy: &ScalingPolicy) -> SignedDuration {
    SignedDuration::from_secs(policy.period_seconds.into())
}
