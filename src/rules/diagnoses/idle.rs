//! `idle-usage` and `held-up`: a metric follows what a pod uses with no load at all, and so does
//! not fall as pods are added.
//!
//! Nothing reports that a pod is idle. It is inferred from its cpu, and each message says so.

use super::{Blocker, BlockerId, Reading, Situation, pods};
use crate::model::{Measure, Metric, Quantity, Resource};
use crate::rules::measured::IDLE_CPU;
use crate::rules::{Action, Edit, Fault, Fix, Key, RuleId};
use crate::scaling;

/// A pod whose cpu request is this many times what it uses is also taken to serve no load.
const IDLE_REQUEST_FACTOR: i32 = 10;
/// A fix puts idle usage at half of the target. Any higher, and two pods would never become one.
const HEADROOM: i32 = 2;

pub(super) fn check(situation: &Situation) -> Vec<Blocker> {
    let (current, hpa) = (situation.current, situation.hpa);
    let Some(by_load) = asked_by_load(situation) else {
        return Vec::new();
    };
    let mut blockers = Vec::new();
    for reading in situation
        .readings
        .iter()
        .filter(|it| is_idle(situation, it))
    {
        let (Some(asked), Some(value)) = (reading.replicas(), value_and_target(reading)) else {
            continue;
        };
        let (name, why) = (reading.metric.full_name(), evidence(situation, reading));
        if asked > current.max(by_load) {
            let fault = impossible_target(situation, reading.metric).unwrap_or_else(|| {
                let problem = format!("{name} is {value}, though the pods look idle: {why}. More pods will not lower it");
                fault(situation, reading, problem)
            });
            blockers.push(Blocker::new(BlockerId::IdleUsage, fault));
        } else if situation.decision.asked == Some(current)
            && asked == current
            && hpa.within_bounds(by_load) < current
        {
            let problem = format!(
                "{name} is {value}, which keeps {} above the minimum of {}, though they look idle: {why}",
                pods(current),
                hpa.min_replicas
            );
            blockers.push(Blocker::new(
                BlockerId::HeldUp,
                fault(situation, reading, problem),
            ));
        }
    }
    blockers
}

/// What the metrics that follow the load ask for. `None` unless some other metric is idle usage.
pub(super) fn asked_by_load(situation: &Situation) -> Option<i32> {
    situation.decision.asked?;
    let (idle, by_load): (Vec<&Reading>, Vec<&Reading>) = situation
        .readings
        .iter()
        .partition(|it| is_idle(situation, it));
    let asked = by_load.into_iter().filter_map(Reading::replicas).max();
    (!idle.is_empty()).then(|| asked.unwrap_or(0))
}

fn is_idle(situation: &Situation, reading: &Reading) -> bool {
    match reading.metric.resource() {
        _ if reading.outcome.is_err() => false,
        Some(Resource::Cpu) => reading
            .use_per_pod(situation)
            .is_some_and(|cpu| cpu <= IDLE_CPU),
        Some(Resource::Memory) => {
            is_below_any_process(reading.metric)
                || situation.use_of(Resource::Cpu).is_some_and(|cpu| {
                    cpu <= IDLE_CPU
                        || Some(cpu.times(IDLE_REQUEST_FACTOR)) <= cpu_request(situation)
                })
        }
        None => false,
    }
}

/// As `512m` is, which is half a byte.
fn is_below_any_process(metric: &Metric) -> bool {
    matches!(metric.measure, Some(Measure::AverageValue(amount)) if amount < Quantity::MEBI)
}

/// A rule knows best what such a target was meant to be.
fn impossible_target(situation: &Situation, metric: &Metric) -> Option<Fault> {
    let key = Key::of_metric(metric);
    let mut findings = situation.causes(&[RuleId::MetricTargetMismatch, RuleId::UnusableMetric]);
    let finding = findings.find(|it| it.fault.key == key && is_below_any_process(metric))?;
    Some(finding.fault)
}

fn cpu_request(situation: &Situation) -> Option<Quantity> {
    scaling::request(situation.snapshot.pods().spec()?, Resource::Cpu.as_str())
}

fn value_and_target(reading: &Reading) -> Option<String> {
    let (metric, value) = (reading.metric, reading.outcome.as_ref().ok()?.value);
    Some(format!(
        "at {} against a target of {}",
        metric.show(value),
        metric.show(metric.measure?)
    ))
}

fn evidence(situation: &Situation, reading: &Reading) -> String {
    let (used, request) = match reading.metric.resource() {
        Some(Resource::Cpu) => (
            reading.use_per_pod(situation),
            situation.snapshot.request_for(reading.metric),
        ),
        _ => (situation.use_of(Resource::Cpu), cpu_request(situation)),
    };
    let request = request.map(|request| format!(", and requests {request}"));
    format!(
        "each uses {} of cpu{}",
        used.unwrap_or_default(),
        request.unwrap_or_default()
    )
}

fn fault<'a>(situation: &Situation<'a>, reading: &Reading<'a>, problem: String) -> Fault {
    let mut fixes = Vec::from_iter(without_the_metric(situation, reading.metric));
    fixes.extend(match reading.metric.measure {
        Some(Measure::Utilization(percent)) => larger_requests(situation, reading, percent),
        _ => higher_target(situation, reading),
    });
    if fixes.is_empty() {
        fixes.push("raise the request or the target to twice what an idle pod uses".into());
    }
    Fault {
        fixes,
        ..situation.fault(problem, "")
    }
}

/// Memory seldom follows the load, so another metric is better left to decide alone.
fn without_the_metric<'a>(situation: &Situation<'a>, metric: &'a Metric) -> Option<Fix> {
    let is_memory = |metric: &Metric| metric.resource() == Some(Resource::Memory);
    if !is_memory(metric) || situation.hpa.metrics.iter().all(is_memory) {
        return None;
    }
    let (author, metric) = situation.as_authored(metric)?;
    let edit = Edit::new(&author.meta, Action::RemoveMetric(metric.clone().into()));
    Some(Fix::new(
        "remove the memory metric, and scale by the rest",
        [edit],
    ))
}

fn larger_requests(situation: &Situation, reading: &Reading, percent: i32) -> Option<Fix> {
    let (metric, resource) = (reading.metric, reading.metric.resource()?);
    let (template, containers) = (situation.snapshot.template()?, situation.containers());
    let mut counted = containers.iter().filter(|it| {
        metric
            .container
            .as_ref()
            .is_none_or(|name| *name == it.name)
    });
    // The heaviest of the template's own containers takes all that the pod lacks.
    let own = counted
        .clone()
        .filter(|it| template.1.spec.container(&it.name).is_some());
    let heaviest = own.max_by_key(|it| (it.average.get(resource), it.requests.get(resource)))?;
    let used = reading.use_per_pod(situation)?;
    // A utilization is rounded down, so a pod may use a little more than it tells.
    let measured: Option<Quantity> = counted.by_ref().map(|it| it.average.get(resource)).sum();
    let used = measured.unwrap_or(used);
    let enough =
        Quantity::from_millis(used.times(100 * HEADROOM).millis() / i64::from(percent.max(1)));
    let lacking = enough.minus(situation.snapshot.request_for(metric)?);
    let request = resource.round_up(heaviest.requests.get(resource)?.plus(lacking));
    let text = format!(
        "raise the {resource} request of container {} to {request}, going by the {} that a pod uses now",
        heaviest.name,
        resource.round_up(used)
    );
    Some(Fix::new(
        text,
        [Edit::requests(
            situation.snapshot,
            &heaviest.name,
            &[(resource, request)],
        )?],
    ))
}

fn higher_target<'a>(situation: &Situation<'a>, reading: &Reading<'a>) -> Option<Fix> {
    let (resource, used) = (reading.metric.resource()?, reading.use_per_pod(situation)?);
    let (author, metric) = situation.as_authored(reading.metric)?;
    let target = resource.round_up(used.times(HEADROOM));
    let text = format!(
        "raise the target to {target}, going by the {} that a pod uses now",
        resource.round_up(used)
    );
    Some(Fix::new(
        text,
        [Edit::metric_target(
            author,
            metric,
            Measure::AverageValue(target),
        )],
    ))
}
