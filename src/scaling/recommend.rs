//! How many replicas one metric asks for.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{Controller, count, request};
use crate::model::{
    Direction, Hpa, Measure, Metric, Name, Phase, Pod, Quantity, Resource, Sample, Samples,
};

/// For this long after its start, a pod's cpu counts only once the pod is ready.
const CPU_INITIALIZATION: SignedDuration = SignedDuration::from_mins(5);
/// A pod that has been unready since this soon after its start has never been ready.
const INITIAL_READINESS_DELAY: SignedDuration = SignedDuration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Proposal {
    /// In the unit of the target.
    pub value: Measure,
    pub replicas: i32,
    /// The value is off its target, but by less than the tolerance.
    pub is_tolerated: bool,
    /// Pods that are unready or have no sample, and so damp the change.
    pub unmeasured: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoValue {
    #[error("container {container} of pod {pod} has no {resource} request")]
    NoRequest {
        pod: Name,
        container: Name,
        resource: Resource,
    },
    /// This says nothing about what the controller gets.
    #[error("it cannot be read here, and the HPA's status has none")]
    Unseen,
    #[error("{0}")]
    Other(String),
}

/// Of the target's pods.
#[derive(Clone, Copy, Debug)]
pub struct Counts {
    /// `spec.replicas`
    pub current: i32,
    /// `status.replicas`
    pub existing: i32,
    pub ready: i32,
}

/// What all the metrics ask for together. `None` where the controller gives up: a metric that
/// fails might have asked for more, so the others may not scale down.
pub fn highest<'a>(
    outcomes: impl Iterator<Item = &'a Result<Proposal, NoValue>> + Clone,
    current: i32,
) -> Option<i32> {
    let has_failure = outcomes.clone().any(Result::is_err);
    let asked = outcomes.flatten().map(|proposal| proposal.replicas).max()?;
    (!has_failure || asked >= current).then_some(asked)
}

/// For an Object or an External metric.
pub fn recommend_for_total(
    controller: &Controller,
    hpa: &Hpa,
    target: Measure,
    total: Quantity,
    counts: Counts,
) -> Proposal {
    let (total, aim) = (total.millis() as f64, target.amount() as f64);
    let (value, is_tolerated, replicas);
    if let Measure::AverageValue(_) = target {
        let existing = counts.existing;
        value = (total / f64::from(existing.max(1))).ceil();
        is_tolerated = tolerates(controller, hpa, total / (aim * f64::from(existing)));
        replicas = if is_tolerated {
            existing
        } else {
            scaled(total / aim, 1)
        };
    } else {
        value = total;
        is_tolerated = counts.current > 0 && tolerates(controller, hpa, total / aim);
        replicas = match counts.current {
            0 => scaled(total / aim, 1),
            current if is_tolerated => current,
            _ => scaled(total / aim, counts.ready),
        };
    }
    Proposal {
        value: target.with_amount(value as i64),
        replicas,
        is_tolerated,
        unmeasured: 0,
    }
}

/// From the value that the controller last reported, for whoever may not read the metrics APIs.
/// It is exact while all pods are ready.
pub fn recommend_from_status(
    controller: &Controller,
    hpa: &Hpa,
    (value, target): (Measure, Measure),
    counts: Counts,
) -> Proposal {
    let ratio = value.amount() as f64 / target.amount() as f64;
    let is_tolerated = tolerates(controller, hpa, ratio);
    // Pods that are not ready damp a change, and never turn it round.
    let replicas = match ratio {
        _ if is_tolerated => counts.current,
        1.0.. => scaled(ratio, counts.ready).max(counts.current),
        _ => scaled(ratio, counts.current),
    };
    Proposal {
        value,
        replicas,
        is_tolerated,
        unmeasured: 0,
    }
}

/// By pod, in thousandths.
type Values<'a> = BTreeMap<&'a Name, i64>;

/// For a metric of which each pod has a value. `pods` are all that the target's selector matches.
pub fn recommend_for_pods(
    controller: &Controller,
    (hpa, metric): (&Hpa, &Metric),
    (pods, samples): (&[&Pod], &Samples),
    current: i32,
    now: Timestamp,
) -> Result<Proposal, NoValue> {
    let target = metric.measure.ok_or(other("its target has no amount"))?;
    let (mut values, mut unready, mut missing) = (Values::new(), Vec::new(), Vec::new());
    for pod in pods {
        let name = &pod.meta.id.name;
        match samples.get(name) {
            _ if pod.terminating || pod.status.phase == Phase::Failed => {}
            _ if pod.status.phase == Phase::Pending => unready.push(name),
            None => missing.push(name),
            Some(sample)
                if metric.resource() == Some(Resource::Cpu) && is_warming_up(pod, sample, now) =>
            {
                unready.push(name)
            }
            Some(sample) => drop(values.insert(name, sample.value.millis())),
        }
    }
    if values.is_empty() {
        return Err(other("no ready pod has a value"));
    }
    let requests = requests_of(controller, metric, pods)?;
    let value = measure(&values, requests.as_ref())?;
    let ratio = value as f64 / target.amount() as f64;
    if ratio <= 1.0 {
        unready.clear();
    }
    let unmeasured = unready.len() + missing.len();

    // The other pods are taken to speak against the change: idle on the way up, and fully used on
    // the way down.
    for name in unready.into_iter().chain(missing) {
        let full = match &requests {
            Some(requests) => requests.get(name).map_or(0, |request| {
                request.saturating_mul(target.amount().max(100)) / 100
            }),
            None => target.amount(),
        };
        if ratio > 1.0 {
            values.insert(name, 0);
        } else if ratio < 1.0 {
            values.insert(name, full);
        }
    }
    let average = Average {
        value,
        damped: measure(&values, requests.as_ref())?,
        pods: count(values.len()),
        unmeasured,
    };
    Ok(propose(controller, hpa, target, &average, current))
}

/// What [`recommend_for_pods`] gives where each ready pod uses `each` and the rest are pending, at a
/// cost that does not grow with their number.
pub fn recommend_for_equal_pods(
    controller: &Controller,
    (hpa, target): (&Hpa, Measure),
    (each, request): (Quantity, Quantity),
    counts: Counts,
) -> Option<Proposal> {
    let (dividend, divisor) = match target {
        Measure::Utilization(_) => (each.times(100), request.millis()),
        Measure::AverageValue(_) | Measure::Value(_) => (each, 1),
    };
    let total = i128::from(dividend.millis()) * i128::from(counts.ready);
    let among = |pods: i32| {
        let quotient = total.checked_div(i128::from(divisor) * i128::from(pods))?;
        i64::try_from(quotient).ok()
    };
    let value = among(counts.ready)?;
    let pods = if value > target.amount() {
        counts.existing.max(counts.ready)
    } else {
        counts.ready
    };
    let average = Average {
        value,
        damped: among(pods)?,
        pods,
        unmeasured: usize::try_from(pods - counts.ready).unwrap_or(0),
    };
    Some(propose(controller, hpa, target, &average, counts.current))
}

/// Of a metric over the pods, in the unit of its target.
struct Average {
    value: i64,
    /// With the unmeasured pods counted in.
    damped: i64,
    pods: i32,
    unmeasured: usize,
}

fn propose(
    controller: &Controller,
    hpa: &Hpa,
    target: Measure,
    average: &Average,
    current: i32,
) -> Proposal {
    let Average {
        value, unmeasured, ..
    } = *average;
    let [ratio, damped] = [value, average.damped].map(|it| it as f64 / target.amount() as f64);
    let is_tolerated = tolerates(controller, hpa, damped);
    let replicas = scaled(damped, average.pods);
    let turns_round = (damped > 1.0 && (ratio < 1.0 || replicas < current))
        || (damped < 1.0 && (ratio > 1.0 || replicas > current));
    let stays = is_tolerated || (unmeasured > 0 && turns_round);
    Proposal {
        value: target.with_amount(value),
        replicas: if stays { current } else { replicas },
        is_tolerated,
        unmeasured,
    }
}

/// The request that keeps a utilization from being worked out, whatever the samples are.
pub fn missing_request(controller: &Controller, metric: &Metric, pods: &[&Pod]) -> Option<NoValue> {
    requests_of(controller, metric, pods).err()
}

/// Of every selected pod, measured or not. `None` unless the target is a utilization.
fn requests_of<'a>(
    controller: &Controller,
    metric: &Metric,
    pods: &[&'a Pod],
) -> Result<Option<Values<'a>>, NoValue> {
    let (Some(Measure::Utilization(_)), Some(resource)) = (metric.measure, metric.resource())
    else {
        return Ok(None);
    };
    let of_pod = |pod: &Pod| {
        let uses_pod_level = controller.honours_pod_level_requests()
            && metric.container.is_none()
            && pod.spec.pod_level.is_some();
        if uses_pod_level && let Some(whole) = request(&pod.spec, resource.as_str()) {
            return Ok(whole);
        }
        let counted = pod.spec.running().filter(|it| metric.counts(it));
        counted
            .map(|container| {
                let request = container.resources.requests.get(resource);
                request.ok_or_else(|| NoValue::NoRequest {
                    pod: pod.meta.id.name.clone(),
                    container: container.name.clone(),
                    resource,
                })
            })
            .sum()
    };
    let requests = pods
        .iter()
        .map(|pod| Ok((&pod.meta.id.name, of_pod(pod)?.millis())));
    requests.collect::<Result<_, _>>().map(Some)
}

fn tolerates(controller: &Controller, hpa: &Hpa, ratio: f64) -> bool {
    // Before 1.33 the sum was done the other way round, which rounds differently at 110%.
    if !controller.is_at_least(33) {
        return (1.0 - ratio).abs() <= 0.1;
    }
    let [down, up] = [Direction::Down, Direction::Up].map(|it| hpa.tolerance(it) as f64 / 1000.0);
    (1.0 - down..=1.0 + up).contains(&ratio)
}

/// The utilization in percent or, without requests, the average. Both are rounded down.
fn measure(values: &Values, requests: Option<&Values>) -> Result<i64, NoValue> {
    let total: i128 = values.values().map(|value| i128::from(*value)).sum();
    let (dividend, divisor) = match requests {
        Some(requests) => {
            let measured = values.keys().filter_map(|pod| requests.get(pod));
            (total * 100, measured.map(|it| i128::from(*it)).sum())
        }
        None => (total, i128::from(count(values.len()))),
    };
    let quotient = dividend.checked_div(divisor);
    let quotient = quotient.ok_or(other("the pods' requests are all zero"))?;
    Ok(quotient.try_into().unwrap_or(i64::MAX))
}

fn is_warming_up(pod: &Pod, sample: &Sample, now: Timestamp) -> bool {
    let (Some(readiness), Some(start)) = (pod.status.readiness, pod.status.start_time) else {
        return true;
    };
    let (is_unready, changed) = (
        readiness.is_ready == Some(false),
        readiness.since.unwrap_or(start),
    );
    if now.duration_since(start) < CPU_INITIALIZATION {
        is_unready || sample.since.is_some_and(|since| since < changed)
    } else {
        is_unready && changed.duration_since(start) < INITIAL_READINESS_DELAY
    }
}

fn scaled(ratio: f64, pods: i32) -> i32 {
    (ratio * f64::from(pods)).ceil() as i32
}

fn other(why: &str) -> NoValue {
    NoValue::Other(why.to_owned())
}
