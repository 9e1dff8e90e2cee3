use enumset::enum_set;
use indoc::indoc;

use super::{Basis, Edit, Fault, Fix, Level, Rule, Settings};
use crate::model::{Hpa, Kind, Measure, Metric, Quantity, Resource, Source, TargetType};
use crate::scaling;
use crate::snapshot::Snapshot;

pub const RULE: Rule = Rule {
    id: "metric-target-mismatch",
    level: Level::Deny,
    depends_on: enum_set!(Kind::Hpa),
    summary: "A metric's target type disagrees with the field that is filled in",
    about: indoc! {"
        The API server never compares `target.type` with the value beside it. The controller ignores
        the type and follows the field, so the HPA does something other than it says:
        `type: Utilization` with `averageValue: 70` aims at 70 cores a pod and never scales up, and
        `type: AverageValue` with `averageUtilization: 50` is a percentage, which needs requests.
        For an Object metric a mismatch never works at all."},
    fix: indoc! {"
        Use `Utilization` with `averageUtilization`, `AverageValue` with `averageValue`, or `Value`
        with `value`. Do not change only the type of `averageValue: 70`: the target would still be 70
        cores. `hpa-guard check --fix` makes it a percentage."},
    broken: example!("metric-target-mismatch/broken"),
    fixed: example!("metric-target-mismatch/fixed"),
    check,
    shows_in_hpa_status: true,
    ..Rule::DEFAULTS
};

const NEITHER: &str = "give averageUtilization a percentage, or use type: AverageValue with an amount near the request";

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    snapshot
        .metrics()
        .filter_map(|(hpa, metric)| fault(snapshot, hpa, metric))
        .collect()
}

fn fault(snapshot: &Snapshot, hpa: &Hpa, metric: &Metric) -> Option<Fault> {
    let Metric { declared, name, .. } = metric;
    let measure = metric
        .measure
        .filter(|measure| ![measure.target_type(), TargetType::Unknown].contains(declared))?;
    let effect = match (measure, metric.resource()) {
        _ if metric.source == Source::Object => "which never works".to_owned(),
        (Measure::Utilization(percent), _) => format!("which acts as {percent}% of requests"),
        (Measure::AverageValue(amount), Some(Resource::Cpu)) => {
            format!(
                "which means {} cores a pod",
                amount.millis() as f64 / 1000.0
            )
        }
        (Measure::AverageValue(amount), Some(Resource::Memory)) => {
            format!("which means {} bytes a pod", amount.millis() / 1000)
        }
        (Measure::AverageValue(amount), None) => {
            format!("which acts as an average of {amount} a pod")
        }
        (Measure::Value(amount), _) => format!("which acts as a total of {amount}"),
    };
    let problem = format!(
        "the {name} metric of {} has type: {declared} with {measure}, {effect}",
        hpa.meta.id
    );
    let to = |text: String, target| Fix::new(text, [Edit::metric_target(hpa, metric, target)]);
    // The controller goes by the field already, so this changes nothing that runs.
    let retype = to(format!("set type: {}", measure.target_type()), measure);
    let fault = |fix: Fix| Fault::in_metric(hpa, metric, problem, fix).based_on(Basis::OneObject);
    Some(match (declared, measure) {
        (TargetType::Utilization, Measure::AverageValue(amount)) if metric.resource().is_some() => {
            let percentage = as_percentage(amount).map(|percent| {
                let text = format!("use averageUtilization: {percent} for a percentage");
                to(text, Measure::Utilization(percent))
                    .safe_if(percent <= 100 && hpa.defects.is_empty())
            });
            match (is_plausible_target(snapshot, metric, amount), percentage) {
                (false, Some(percentage)) => fault(percentage),
                (false, None) => fault(NEITHER.into()),
                (true, Some(percentage)) => fault(retype).or(percentage.safe_if(false)),
                (true, None) => fault(retype).or("use averageUtilization for a percentage"),
            }
        }
        (TargetType::Value, Measure::AverageValue(amount)) if !metric.is_per_pod() => fault(retype)
            .or(to(
                "keep the type and use value".into(),
                Measure::Value(amount),
            )),
        (TargetType::AverageValue, Measure::Value(amount)) => {
            let text = "keep the type and use averageValue".into();
            fault(retype).or(to(text, Measure::AverageValue(amount)))
        }
        (TargetType::AverageValue, _) => {
            fault(retype).or("keep the type, and give averageValue an amount for each pod")
        }
        _ => fault(retype),
    })
}

/// Whether a pod could use this much. Where it could not, a new type would only hide the fault.
pub fn is_plausible_target(snapshot: &Snapshot, metric: &Metric, amount: Quantity) -> bool {
    const TIMES_THE_REQUEST: i32 = 4;
    if metric.resource() == Some(Resource::Memory) {
        return amount >= Quantity::MEBI;
    }
    let template = snapshot.template().map(|(_, it)| it);
    let request = template.and_then(|it| scaling::request(&it.spec, Resource::Cpu.as_str()));
    match request {
        Some(request) => amount <= request.times(TIMES_THE_REQUEST).max(Quantity::ONE),
        None => as_percentage(amount).is_none(),
    }
}

/// A bare number like 70.
fn as_percentage(amount: Quantity) -> Option<i32> {
    let whole = amount.holds(Quantity::ONE);
    (Quantity::ONE.times(whole) == amount && (10..=1000).contains(&whole)).then_some(whole)
}
