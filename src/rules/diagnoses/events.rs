//! `flapping`, and the `conflict` with whatever resets the count. Both show only in the HPA's
//! Events.

use jiff::SignedDuration;

use super::{Blocker, BlockerId, Situation};
use crate::model::{Direction, Rescale};
use crate::rules::{Action, Fix};
use crate::scaling::count;

/// The API server keeps an Event for an hour after it last happened.
const EVENTS_ARE_COMPLETE: SignedDuration = SignedDuration::from_mins(55);
/// This many steps in each direction, within that time, are flapping.
const FLAPS: f64 = 3.0;
const LONGEST_WINDOW: i64 = 3600;

pub(super) fn check(situation: &Situation) -> Vec<Blocker> {
    let rescales = situation.runtime.rescales.given();
    match rescales.and_then(|by_hpa| by_hpa.get(&situation.hpa.meta.uid)) {
        Some(events) => {
            Vec::from_iter(reset(situation, events).or_else(|| flapping(situation, events)))
        }
        None => Vec::new(),
    }
}

/// The HPA takes the same step up again without ever having gone down.
fn reset(situation: &Situation, events: &[Rescale]) -> Option<Blocker> {
    // An Event that stands for many steps may hide one down.
    if situation.hpa.is_by_keda() || events.iter().any(|it| it.direction != Some(Direction::Up)) {
        return None;
    }
    let is_recent =
        |event: &Rescale| situation.runtime.now.duration_since(event.first) < EVENTS_ARE_COMPLETE;
    let repeated = events
        .iter()
        .find(|event| event.count > 1 && is_recent(event))?;
    let target = &situation.hpa.target;
    let writers = situation.runtime.targets.get(target);
    let writers = writers.map(|it| format!(" ({})", it.writers.join(", ")));
    let problem = format!(
        "something else resets the replicas of {target}: the HPA took the same step up {} times, and none down",
        repeated.count
    );
    let fix = format!(
        "remove spec.replicas from what writes {target}{}",
        writers.unwrap_or_default()
    );
    Some(Blocker::new(
        BlockerId::Conflict,
        situation.fault(problem, fix),
    ))
}

fn flapping(situation: &Situation, events: &[Rescale]) -> Option<Blocker> {
    let (ups, downs) = (
        times_repeated(events, Direction::Up),
        times_repeated(events, Direction::Down),
    );
    let cycles = ups.min(downs);
    if cycles < FLAPS {
        return None;
    }
    let last = events.iter().map(|event| event.last).max()?;
    let span = last.duration_since(events.iter().map(|event| event.first).min()?);
    let span = span
        .min(EVENTS_ARE_COMPLETE)
        .max(SignedDuration::from_secs(1));
    let cycle = span.div_f64(cycles);
    // The Events outlive the flapping, whether the load has ended it or a longer window.
    let has_stopped =
        situation.runtime.now.duration_since(last) > (cycle * 3).max(SignedDuration::from_mins(10));
    let window = situation.controller.window(situation.hpa, Direction::Down);
    if has_stopped || window >= cycle * 2 || window.as_secs() >= LONGEST_WINDOW {
        return None;
    }

    let problem = format!(
        "its Events show it going up and down {cycles:.0} times in {:#}",
        SignedDuration::from_secs(span.as_secs())
    );
    let minutes = ((cycle * 3).as_secs() / 60 + 1).max(5);
    let seconds = count((minutes * 60).min(LONGEST_WINDOW));
    let longer = Fix::new(
        format!("make it wait {seconds} s before it scales down"),
        [situation.edit(Action::SetWindow(Direction::Down, seconds))],
    );
    let fault = situation.fault(problem, longer);
    let fault = fault
        .or("if the pods burn cpu as they start, have their readiness probe wait for that to end");
    Some(Blocker::new(BlockerId::Flapping, fault))
}

/// How often it took its commonest step in this direction, in about the last hour. A long ramp has
/// many steps too, but each only once.
fn times_repeated(events: &[Rescale], direction: Direction) -> f64 {
    let events = events
        .iter()
        .filter(|event| event.direction == Some(direction));
    let in_the_last_hour = events.map(|event| {
        let span = event
            .last
            .duration_since(event.first)
            .max(EVENTS_ARE_COMPLETE);
        f64::from(event.count) * EVENTS_ARE_COMPLETE.div_duration_f64(span)
    });
    in_the_last_hour.fold(0.0, f64::max)
}
