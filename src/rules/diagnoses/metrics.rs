//! `metric-unavailable`: a metric has no value.

use super::{Blocker, BlockerId, Reading, Situation};
use crate::model::{Metric, Source};
use crate::rules::{Fix, RuleId};
use crate::scaling::NoValue;

pub(super) fn check(situation: &Situation) -> Vec<Blocker> {
    // At zero replicas, KEDA or Flagger is in charge.
    if situation.current == 0 && !situation.controller.wakes_from_zero(situation.hpa) {
        return Vec::new();
    }
    let readings = situation.readings.iter();
    readings
        .filter_map(|reading| unavailable(situation, reading))
        .collect()
}

fn unavailable(situation: &Situation, reading: &Reading) -> Option<Blocker> {
    let failure = reading.outcome.as_ref().err()?;
    if reading.metric.source == Source::External && situation.has_failing_scaler() {
        return None;
    }
    let mut problem = format!(
        "metric {} has no value: {failure}",
        reading.metric.full_name()
    );
    let fixes_of = |rules| Some(situation.cause(rules)?.fault.fixes);
    let fixes = match failure {
        NoValue::Unseen => return None,
        NoValue::NoRequest {
            container,
            resource,
            ..
        } => {
            let highest = situation.snapshot.highest_use(container, *resource);
            problem.extend(highest.map(|used| format!(". It now uses up to {used}")));
            fixes_of(&[RuleId::MissingRequest, RuleId::ForeignPods])
        }
        NoValue::Other(_) => fixes_of(&[
            RuleId::MetricsUnavailable,
            RuleId::UnknownMetric,
            RuleId::UnusableMetric,
            RuleId::MissingRequest,
        ]),
    };
    let look_further = format!(
        "check what serves {}; the controller's own error is in: {}",
        reading.metric.source.api().group(),
        situation.describe_command()
    );
    let mut fault = situation.fault(problem, look_further);
    fault.fixes = fixes.unwrap_or_else(|| {
        let renamed = in_lower_case(reading.metric).into_iter();
        renamed.chain(fault.fixes).collect()
    });
    Some(Blocker::repeating(BlockerId::MetricUnavailable, fault))
}

/// An adapter that has the metric just as the HPA spells it is never asked for it.
fn in_lower_case(metric: &Metric) -> Option<Fix> {
    let asked = metric.name.to_lowercase();
    let fix =
        format!("have the adapter serve it as {asked}, since the controller asks in lower case");
    (metric.source == Source::External && asked != *metric.name).then(|| fix.into())
}
