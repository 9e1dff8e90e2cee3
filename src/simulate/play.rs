//! The loop: at each sync every HPA takes its step, and then all share the room.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::signal::Signal;
use super::{Load, Timing};
use crate::model::Hpa;
use crate::scaling::room::{Ledger, Pods};
use crate::scaling::{self, Brake, Controller, Counts, History, State};

/// All that decides how one workload scales, apart from the room.
#[derive(Clone)]
pub struct Autoscaler {
    pub hpa: Hpa,
    pub controller: Controller,
    pub signals: Vec<Signal>,
    /// A metric has no value, or a schedule may hold the count.
    pub never_scales_down: bool,
    /// What keeps it from scaling at all.
    pub stopped_by: Option<Limit>,
    /// The target's `spec.replicas`.
    pub replicas: i32,
    pub ready: i32,
    /// So many pods are made, and are ready, before the load comes.
    pub prestarted: i32,
    pub startup_seconds: i64,
    /// Each pod is made only once the one before it is ready.
    pub starts_in_turn: bool,
}

/// What holds an overloaded workload back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Broken,
    Quota,
    Nodes,
    MaxReplicas,
    Behavior,
    Throttling,
    Startup,
}

/// The state from this time until the next step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Step {
    pub seconds: i64,
    pub needed: i32,
    pub desired: i32,
    pub ready: i32,
    pub overloaded: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub start: i32,
    /// At the highest load.
    pub needed: i32,
    /// The ready pods at the end or, under a trace, at their most.
    pub reached: i32,
    /// The longest overload. `None` if one lasts to the end, or ends only because the load does.
    pub catch_up_seconds: Option<i64>,
    /// All overloads together. `None` if one lasts to the end.
    pub overloaded_seconds: Option<i64>,
    /// `None` where it catches up in time.
    pub limit: Option<Limit>,
    /// Only where something changes.
    pub steps: Vec<Step>,
}

pub enum Until<'p> {
    /// Nothing changes any more. This is told each time that is reached.
    Settled(&'p dyn Fn(i64)),
    /// One workload is known to be late. No steps are kept.
    FirstMiss,
}

impl Autoscaler {
    fn following(&self) -> impl Iterator<Item = &Signal> {
        self.signals.iter().filter(|it| it.follows_load())
    }

    fn needed(&self, factor: f64) -> i32 {
        self.following()
            .map(|it| it.needed(factor))
            .fold(1, i32::max)
    }

    /// Whether the load on this many pods is beyond the target and its tolerance.
    pub fn is_overloaded(&self, factor: f64, ready: i32) -> bool {
        let counts = Counts {
            current: ready,
            existing: ready,
            ready,
        };
        let asks = |it: &Signal| it.asks((&self.controller, &self.hpa), factor, counts, None);
        ready <= 0 || self.following().any(|it| asks(it) > Some(ready))
    }

    fn asked(&self, factor: f64, counts: Counts) -> Option<i32> {
        let asks = |it: &Signal| it.asks((&self.controller, &self.hpa), factor, counts, it.limit);
        let asked = self.signals.iter().filter_map(asks).max()?;
        (!self.never_scales_down || asked >= counts.current).then_some(asked)
    }
}

/// One workload under way.
struct Run<'s> {
    scaler: &'s Autoscaler,
    history: History,
    desired: i32,
    ready: i32,
    /// When pods become ready, and how many. The newest are last.
    starting: Vec<(i64, i32)>,
    on_new_nodes: i32,
    brake: Option<Brake>,
    last: Step,
    overload: Option<Overload>,
    outcome: Outcome,
}

#[derive(Clone, Copy)]
struct Overload {
    since: i64,
    /// The latest, other than the wait for pods to start.
    limit: Limit,
    /// No waiting would end it.
    is_stuck: bool,
}

/// `ledger` has the claims of the same workloads, in the same order.
pub fn play(
    scalers: &[Autoscaler],
    ledger: &mut Ledger,
    load: &Load,
    timing: &Timing,
    until: &Until,
) -> Vec<Outcome> {
    let mut wanted = Vec::from_iter(scalers.iter().map(|it| it.replicas.max(it.prestarted)));
    ledger.resize(&wanted);
    let runs = scalers.iter().enumerate();
    let mut runs = Vec::from_iter(runs.map(|(index, it)| Run::new(it, ledger.pods(index))));

    let last_sync = load.last_sync(timing);
    for sync in 0..=last_sync {
        // A change of load comes just after a sync, which is the worst time for it.
        let (now, factor) = (sync as i64 * timing.sync, load.at(sync));
        let (mut is_settled, mut has_miss) = (sync >= load.factors.len(), false);
        // Each run takes its next step in the same pass, since a large fleet outgrows the CPU's cache.
        for (index, run) in runs.iter_mut().enumerate() {
            let pods = ledger.pods(index);
            run.follow(pods, now, timing);
            let has_changed = run.observe(pods, (now, factor), timing);
            if has_changed && matches!(until, Until::Settled(_)) {
                run.outcome.steps.push(run.last);
            }
            is_settled &= !has_changed && run.starting.is_empty() && !run.is_waiting();
            has_miss |= run.outcome.limit.is_some()
                || run
                    .overload
                    .is_some_and(|it| now + timing.sync - it.since > timing.within);
            if sync < last_sync {
                wanted[index] = run.sync(pods, (now + timing.sync, factor), timing);
            }
        }
        match until {
            _ if is_settled => break,
            Until::FirstMiss if has_miss => break,
            Until::FirstMiss => {}
            Until::Settled(progress) => progress(now),
        }
        ledger.resize(&wanted);
    }
    runs.into_iter().map(|run| run.finish(load)).collect()
}

fn at(seconds: i64) -> Timestamp {
    let time = Timestamp::UNIX_EPOCH.checked_add(SignedDuration::from_secs(seconds));
    time.unwrap_or_default()
}

impl<'s> Run<'s> {
    fn new(scaler: &'s Autoscaler, pods: &Pods) -> Self {
        let desired = scaler.replicas.max(scaler.prestarted);
        Self {
            scaler,
            history: History::steady_at(desired, at(0)),
            desired,
            ready: scaler.ready.max(scaler.prestarted).min(pods.placed),
            starting: Vec::new(),
            on_new_nodes: pods.on_new_nodes,
            brake: None,
            last: Step::default(),
            overload: None,
            outcome: Outcome {
                start: desired,
                catch_up_seconds: Some(0),
                overloaded_seconds: Some(0),
                ..Outcome::default()
            },
        }
    }

    fn sync(&mut self, pods: &Pods, (now, factor): (i64, f64), timing: &Timing) -> i32 {
        self.become_ready(now - 1);
        // Pods that came since the last sync may have ended an overload before the load rises again.
        if let Some(overload) = self.overload
            && self.ready > self.last.ready
            && !self.scaler.is_overloaded(factor, self.ready)
        {
            self.overload = None;
            self.end(overload, now - overload.since, false, timing);
        }
        if self.scaler.stopped_by.is_some() {
            return self.desired;
        }
        let existing = match self.scaler.starts_in_turn {
            true => pods.created.min(self.ready.saturating_add(1)),
            false => pods.created,
        };
        let counts = Counts {
            current: self.desired,
            existing,
            ready: self.ready,
        };
        let state = State {
            controller: self.scaler.controller,
            hpa: &self.scaler.hpa,
            current: self.desired,
            asked: self.scaler.asked(factor, counts),
        };
        let step = scaling::step(&state, &mut self.history, at(now));
        (self.desired, self.brake) = (step.replicas, step.brake);
        self.desired
    }

    fn is_waiting(&self) -> bool {
        self.brake.is_some_and(|it| it != Brake::Disabled)
    }

    fn become_ready(&mut self, by: i64) {
        let done = self.starting.extract_if(.., |(at, _)| *at <= by);
        self.ready += done.map(|(_, pods)| pods).sum::<i32>();
    }

    /// Starts the pods that have got a node, and drops those that were deleted.
    fn follow(&mut self, pods: &Pods, now: i64, timing: &Timing) {
        let starting: i32 = self.starting.iter().map(|(_, pods)| pods).sum();
        let mut added = pods.placed - self.ready - starting;
        if added > 0 && self.scaler.starts_in_turn && self.scaler.startup_seconds > 0 {
            // Those that start after the next sync are added then.
            let mut last = self.starting.last().map_or(now, |(at, _)| now.max(*at));
            for _ in 0..added {
                if last > now + timing.sync {
                    break;
                }
                last += self.scaler.startup_seconds;
                self.starting.push((last, 1));
            }
        } else if added > 0 {
            let late = (pods.on_new_nodes - self.on_new_nodes).clamp(0, added);
            let ready_at = now + self.scaler.startup_seconds;
            let batches = [
                (ready_at, added - late),
                (ready_at + timing.new_nodes.unwrap_or(0), late),
            ];
            self.starting
                .extend(batches.into_iter().filter(|(_, pods)| *pods > 0));
        }
        while added < 0
            && let Some((at, pods)) = self.starting.pop()
        {
            added += pods;
            if added > 0 {
                self.starting.push((at, added));
            }
        }
        self.ready = self.ready.min(pods.placed);
        self.on_new_nodes = pods.on_new_nodes;
        self.become_ready(now);
    }

    /// Returns whether anything has changed since the last sync.
    fn observe(&mut self, pods: &Pods, (now, factor): (i64, f64), timing: &Timing) -> bool {
        let needed = self.scaler.needed(factor);
        let step = Step {
            seconds: self.last.seconds,
            needed,
            desired: self.desired,
            ready: self.ready,
            overloaded: self.ready < needed && self.scaler.is_overloaded(factor, self.ready),
        };
        self.outcome.needed = self.outcome.needed.max(needed);
        self.outcome.reached = self.outcome.reached.max(self.ready);
        if step.overloaded {
            self.note_overload(pods, (now, factor), timing);
        } else if let Some(overload) = self.overload.take() {
            let has_load_gone = overload.is_stuck && self.ready <= self.last.ready;
            self.end(overload, now - overload.since, has_load_gone, timing);
        }
        let has_changed = step != self.last;
        if has_changed {
            self.last = Step {
                seconds: now,
                ..step
            };
        }
        has_changed
    }

    fn note_overload(&mut self, pods: &Pods, (now, factor): (i64, f64), timing: &Timing) {
        let scaler = self.scaler;
        let hard_limit = if scaler.stopped_by.is_some() {
            scaler.stopped_by
        } else if pods.placed < pods.created {
            Some(Limit::Nodes)
        } else if pods.created < self.desired {
            Some(Limit::Quota)
        } else {
            (self.desired >= scaler.hpa.max_replicas).then_some(Limit::MaxReplicas)
        };
        // A limit does no harm where the pods that are starting will be enough.
        let is_short = scaler.is_overloaded(factor, pods.placed);
        let spare = timing.within - timing.sync - scaler.startup_seconds;
        let limit = match hard_limit {
            Some(limit) if is_short => Some(limit),
            _ if spare < 0 => None,
            _ if pods.on_new_nodes > 0 && timing.new_nodes > Some(spare) => Some(Limit::Nodes),
            _ if !is_short || (scaler.starts_in_turn && pods.placed - self.ready > 1) => None,
            _ if self.brake.is_some() => Some(Limit::Behavior),
            _ => (scaler
                .following()
                .any(|it| it.is_saturated(factor, self.ready)))
            .then_some(Limit::Throttling),
        };
        let earlier = self.overload;
        self.overload = Some(Overload {
            since: earlier.map_or(now, |it| it.since),
            limit: limit
                .or(earlier.map(|it| it.limit))
                .unwrap_or(Limit::Startup),
            is_stuck: is_short && (hard_limit.is_some() || self.brake == Some(Brake::Disabled)),
        });
    }

    fn end(&mut self, overload: Overload, seconds: i64, has_load_gone: bool, timing: &Timing) {
        let outcome = &mut self.outcome;
        outcome.overloaded_seconds = outcome.overloaded_seconds.map(|it| it + seconds);
        if has_load_gone {
            (outcome.catch_up_seconds, outcome.limit) = (None, Some(overload.limit));
        } else if outcome.catch_up_seconds.is_some_and(|it| it < seconds) {
            outcome.catch_up_seconds = Some(seconds);
            outcome.limit = (seconds > timing.within).then_some(overload.limit);
        }
    }

    fn finish(mut self, load: &Load) -> Outcome {
        if let Some(overload) = self.overload {
            self.outcome.limit = Some(overload.limit);
            (
                self.outcome.catch_up_seconds,
                self.outcome.overloaded_seconds,
            ) = (None, None);
        }
        if load.trace.is_none() {
            self.outcome.reached = self.ready;
        }
        self.outcome
    }
}
