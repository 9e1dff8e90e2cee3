//! What each metric asks for: from fresh samples where they can be read, or else from the HPA's
//! status.

use super::Situation;
use crate::model::{AdapterValue, Kind, Measure, Metric, MetricsApi, Quantity, Sample, Samples};
use crate::scaling::{self, Counts, NoValue, Proposal, count};
use crate::snapshot::Answer;

pub struct Reading<'a> {
    pub metric: &'a Metric,
    pub outcome: Result<Proposal, NoValue>,
}

pub(super) fn of_each_metric<'a>(situation: &Situation<'a>) -> Vec<Reading<'a>> {
    let metrics = situation.hpa.metrics.iter().enumerate();
    let reading = |(position, metric)| Reading {
        metric,
        outcome: propose(situation, position, metric),
    };
    metrics.map(reading).collect()
}

impl Reading<'_> {
    pub fn replicas(&self) -> Option<i32> {
        Some(self.outcome.as_ref().ok()?.replicas)
    }

    /// For a resource metric: what the containers that it counts use in one pod.
    pub(super) fn use_per_pod(&self, situation: &Situation) -> Option<Quantity> {
        match self.outcome.as_ref().ok()?.value {
            Measure::Utilization(percent) => {
                let request = situation.snapshot.request_for(self.metric)?;
                Some(Quantity::from_millis(request.times(percent).millis() / 100))
            }
            Measure::AverageValue(amount) | Measure::Value(amount) => Some(amount),
        }
    }
}

fn propose(situation: &Situation, position: usize, metric: &Metric) -> Result<Proposal, NoValue> {
    let Situation {
        hpa,
        runtime,
        controller,
        current,
        ..
    } = *situation;
    let target = match metric.measure {
        Some(target) => target,
        // The target of a trigger is known only from the HPA that KEDA makes.
        None if hpa.meta.id.kind == Kind::ScaledObject => return Err(NoValue::Unseen),
        None => return Err(other("its target has no amount")),
    };
    let samples = match metric.source.api() {
        _ if situation.own_pods.is_none() => Answer::NotAsked,
        MetricsApi::Resource => runtime.usage.as_ref().map(|usage| {
            let pods = situation.snapshot.pods().selected().iter();
            let names = pods.map(|pod| &pod.meta.id.name);
            let samples =
                names.filter_map(|pod| Some((pod.clone(), usage.get(pod)?.sample(metric)?)));
            samples.collect::<Samples>()
        }),
        MetricsApi::Custom | MetricsApi::External => {
            let values = runtime
                .adapter_values
                .get(&(hpa.meta.id.name.clone(), metric.index));
            values.map_or(Answer::NotAsked, |it| {
                it.as_ref().map(|values| samples_of(metric, values))
            })
        }
    };
    let (pods, counts) = (situation.snapshot.pods().selected(), counts(situation));
    let samples = match samples {
        Answer::Given(samples) => samples,
        Answer::Failed(why) => return Err(NoValue::Other(why)),
        Answer::Forbidden(_) | Answer::NotAsked => {
            let Some(value) = hpa.status.current_metrics.get(position).copied().flatten() else {
                return Err(
                    scaling::missing_request(&controller, metric, pods).unwrap_or(NoValue::Unseen)
                );
            };
            return Ok(scaling::recommend_from_status(
                &controller,
                hpa,
                (value, target),
                counts,
            ));
        }
    };

    let is_scaled_by_pods =
        metric.is_per_pod() || (matches!(target, Measure::Value(_)) && current > 0);
    if is_scaled_by_pods && pods.is_empty() {
        return Err(other("there is no pod to measure"));
    }
    let Some(first) = samples.values().next() else {
        return Err(other(&format!(
            "{} returns no values",
            metric.source.api().group()
        )));
    };
    if metric.is_per_pod() {
        scaling::recommend_for_pods(
            &controller,
            (hpa, metric),
            (pods, &samples),
            current,
            runtime.now,
        )
    } else {
        Ok(scaling::recommend_for_total(
            &controller,
            hpa,
            target,
            first.value,
            counts,
        ))
    }
}

/// An Object or an External metric gives one sample, which is the sum of its values.
fn samples_of(metric: &Metric, values: &[AdapterValue]) -> Samples {
    let sample = |value| Sample { value, since: None };
    if metric.is_per_pod() || values.is_empty() {
        let by_pod = values
            .iter()
            .map(|it| (it.described_object.name.clone(), sample(it.value)));
        return by_pod.collect();
    }
    let total = values.iter().map(|it| it.value).sum();
    Samples::from([(metric.name.clone(), sample(total))])
}

fn counts(situation: &Situation) -> Counts {
    let current = situation.current;
    let Some(own) = &situation.own_pods else {
        return Counts {
            current,
            existing: current,
            ready: current,
        };
    };
    let selected = situation.snapshot.pods().selected().iter();
    Counts {
        current,
        existing: count(own.len()),
        ready: count(selected.filter(|pod| pod.is_ready()).count()),
    }
}

fn other(why: &str) -> NoValue {
    NoValue::Other(why.to_owned())
}
