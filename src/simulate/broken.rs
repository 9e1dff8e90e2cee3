//! Which metrics have no say under load, and why an HPA does not scale at all.

use crate::model::{Kind, Measure, Metric, Quantity, Resource, Source, Trouble};
use crate::rules::diagnoses::{self, BlockerId, Diagnosis, Reading, Situation};
use crate::rules::{Fault, Field, Finding, Key, RuleId, is_plausible_target};
use crate::scaling::NoValue;

/// A fault, with the id of its rule or blocker.
pub type Cause = (&'static str, Fault);

/// These keep pods from starting or a trigger from working, which the loop does not play.
const OUTSIDE_THE_MODEL: [RuleId; 3] = [
    RuleId::SingleWriterVolume,
    RuleId::MissingCredentials,
    RuleId::UnreachableTrigger,
];

pub fn is_failing(situation: &Situation, reading: &Reading, is_running: bool) -> bool {
    let metric = reading.metric;
    match (&reading.outcome, metric.measure) {
        // The target of a KEDA trigger is not known.
        (_, None) => situation.hpa.meta.id.kind == Kind::Hpa,
        (_, Some(target)) if target.amount() <= 0 => true,
        (Err(NoValue::NoRequest { .. } | NoValue::Other(_)), _) if is_running => true,
        (Err(_), _) if is_running && situation.hpa.status.health.complains_of(Trouble::Metric) => {
            true
        }
        (Err(_), Some(Measure::Utilization(_))) => {
            situation
                .snapshot
                .request_for(metric)
                .is_none_or(|it| it == Quantity::ZERO)
                && certain(situation, &[RuleId::MissingRequest, RuleId::UnusableMetric]).is_some()
        }
        _ => false,
    }
}

/// KEDA's cron trigger goes by the clock. In KEDA's HPA it is `s0-cron-…`.
pub fn is_schedule(metric: &Metric) -> bool {
    metric.source == Source::External
        && (metric.name == "cron" || metric.name.split('-').nth(1) == Some("cron"))
}

/// The finding about a cpu target that no load will reach, such as 70 cores a pod.
pub fn misaimed(situation: &Situation, metric: &Metric) -> Option<Cause> {
    let (Some(Resource::Cpu), Some(Measure::AverageValue(amount))) =
        (metric.resource(), metric.measure)
    else {
        return None;
    };
    if is_plausible_target(situation.snapshot, metric, amount) {
        return None;
    }
    let mut findings =
        situation.causes(&[RuleId::MetricTargetMismatch, RuleId::UnreachableUtilization]);
    findings
        .find(|it| it.fault.key == Key::of_metric(metric))
        .map(cause)
}

fn cause(finding: Finding) -> Cause {
    (finding.rule.as_str(), finding.fault)
}

fn certain(situation: &Situation, rules: &[RuleId]) -> Option<Cause> {
    situation
        .causes(rules)
        .find(|it| it.fault.is_certain())
        .map(cause)
}

pub fn why_broken(diagnosis: &Diagnosis, follows_load: bool) -> Option<Cause> {
    let situation = &diagnosis.situation;
    let is_in_cluster = situation.snapshot.view.runtime.is_some();
    let is_cpu = |it: &Reading| it.outcome.is_ok() && it.metric.resource() == Some(Resource::Cpu);
    let stops_it = |id| match id {
        BlockerId::NoTarget | BlockerId::Paused | BlockerId::Conflict | BlockerId::ScaleRefused => {
            true
        }
        BlockerId::PodsFailing => !situation
            .snapshot
            .pods()
            .current
            .iter()
            .any(|it| it.is_ready()),
        BlockerId::ScalerFailing => is_in_cluster && !situation.readings.iter().any(is_cpu),
        // A pod among the files does not run, so there the rules tell why a metric fails.
        BlockerId::MetricUnavailable => !follows_load && is_in_cluster,
        _ => false,
    };
    if let Some(blocker) = diagnosis.blockers.iter().find(|it| stops_it(it.id)) {
        return Some((blocker.id.into(), blocker.fault.clone()));
    }
    let mut fatal = vec![RuleId::InvalidHpa, RuleId::InvalidTrigger];
    if situation.hpa.metrics.len() == 1 {
        fatal.push(RuleId::UnreachableUtilization);
    }
    fatal.push(RuleId::SingleWriterVolume);
    // In a cluster, KEDA's status tells.
    if !is_in_cluster {
        fatal.push(RuleId::MissingCredentials);
    }
    let invalid = certain(situation, &fatal);
    if follows_load || invalid.is_some() {
        return invalid;
    }
    let rules = [
        RuleId::MissingRequest,
        RuleId::MetricTargetMismatch,
        RuleId::UnusableMetric,
    ];
    let mut metrics = situation.hpa.metrics.iter();
    let finding = metrics.find_map(|it| misaimed(situation, it));
    finding.or_else(|| certain(situation, &rules)).or_else(|| {
        let problem = "none of its metrics follows the load, as memory and cron triggers do not";
        let fix = "add a metric that rises with the load, such as cpu";
        let fault = Fault::new(&situation.hpa.meta, Field::Name, problem.to_owned(), fix);
        Some((BlockerId::MetricUnavailable.into(), fault))
    })
}

/// Findings that would spoil the answer if they turn out to be right.
pub fn doubts(situation: &Situation) -> impl Iterator<Item = String> {
    let findings = situation.causes(&OUTSIDE_THE_MODEL);
    findings.map(|it| {
        format!(
            "this is taken to do no harm: [{}] {}",
            it.rule.as_str(),
            it.fault.problem
        )
    })
}

pub fn quota_refusal(situation: &Situation) -> Option<Cause> {
    situation.reach.ceilings.iter().find_map(|ceiling| {
        let diagnoses::Limit::QuotaDemand(fix) = &ceiling.limit else {
            return None;
        };
        let fault = Fault::new(
            &situation.hpa.meta,
            Field::Name,
            ceiling.cause.clone(),
            &**fix,
        );
        Some((BlockerId::Quota.into(), fault))
    })
}
