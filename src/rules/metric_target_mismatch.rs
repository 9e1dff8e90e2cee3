use super::{Fault, Field, Level, Rule, Settings};
use crate::model::{Hpa, Kinds, Measure, Metric, Resource, Source, TargetType};
use crate::snapshot::Snapshot;

pub const RULE: Rule = Rule {
    id: "metric-target-mismatch",
    level: Level::Deny,
    rests_on: Kinds::NONE,
    summary: "A metric's target type disagrees with the field that is filled in",
    about: "
        The API server never compares `target.type` with the value beside it. The controller ignores the type and follows
        the field, so the HPA does something other than it says: `type: Utilization` with `averageValue: 70` aims at 70
        cores a pod and never scales up, and `type: AverageValue` with `averageUtilization: 50` is a percentage, which needs
        requests. For an Object metric a mismatch never works at all.",
    fix: "
        Use `Utilization` with `averageUtilization`, `AverageValue` with `averageValue`, or `Value` with `value`.",
    broken: example!("metric-target-mismatch/broken"),
    fixed: example!("metric-target-mismatch/fixed"),
    check,
};

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    snapshot.metrics().filter_map(|(hpa, metric)| fault(hpa, metric)).collect()
}

fn fault(hpa: &Hpa, metric: &Metric) -> Option<Fault> {
    let Metric { declared, name, .. } = metric;
    let measure = metric.measure.filter(|measure| ![measure.target_type(), TargetType::Unknown].contains(declared))?;
    let effect = match (measure, metric.resource()) {
        _ if metric.source == Source::Object => "which never works".to_owned(),
        (Measure::Utilization(percent), _) => format!("which acts as {percent}% of requests"),
        (Measure::AverageValue(amount), Some(Resource::Cpu)) => {
            format!("which means {} cores a pod", amount.millis() as f64 / 1000.0)
        }
        (Measure::AverageValue(amount), Some(Resource::Memory)) => {
            format!("which means {} bytes a pod", amount.millis() / 1000)
        }
        (Measure::AverageValue(amount), None) => format!("which acts as an average of {amount} a pod"),
        (Measure::Value(amount), _) => format!("which acts as a total of {amount}"),
    };
    let problem = format!("the {name} metric of {} has type: {declared} with {measure}, {effect}", hpa.meta.id);
    let retype = format!("set type: {}", measure.target_type());
    let refill = match (declared, metric.source) {
        (TargetType::Utilization, Source::Resource | Source::ContainerResource) => Some("averageUtilization"),
        (TargetType::Value, Source::Object | Source::External) => Some("value"),
        (TargetType::AverageValue, _) => Some("averageValue"),
        _ => None,
    };
    let mut fault = Fault::new(&hpa.meta, Field::Metric(metric.index), problem, retype);
    fault.fixes.extend(refill.map(|field| format!("keep the type and use {field}")));
    // A bare number beside Utilization was meant as a percentage far more often than as cores.
    if refill == Some("averageUtilization") {
        fault.fixes =
            vec!["use averageUtilization for a percentage".to_owned(), format!("set type: {}", measure.target_type())];
    }
    Some(fault.about(metric.container.as_deref(), name))
}
