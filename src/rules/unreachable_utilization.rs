use enumset::enum_set;
use indoc::indoc;

use super::{Basis, Edit, Fault, Field, Fix, Level, PODS, Rule, Settings};
use crate::model::{
    Direction, Hpa, Kind, Measure, Metric, PodSpec, Quantity, Resource, TargetType,
};
use crate::snapshot::Snapshot;

pub const RULE: Rule = Rule {
    id: "unreachable-utilization",
    level: Level::Warn,
    depends_on: enum_set!(PODS | Kind::Hpa),
    summary: "Limits keep usage below the point at which the HPA scales up",
    about: indoc! {"
        The controller adds pods only when utilization is more than 10% above the target (or the
        HPA's own `behavior.scaleUp.tolerance`). If every counted container has a limit, utilization
        cannot pass limits divided by requests. With limits equal to requests, a target of 91% or
        more never scales up: the pods are throttled or killed instead. A tolerance changed by a
        flag of the controller cannot be seen.

        The same holds for an `averageValue` at or above the limits. For cpu, `60` means 60 cores.
        Without a limit, a cpu target is reported if it is at least ten cores and ten times the
        request."},
    fix: indoc! {"
    Lower the target, raise the limits, or remove the cpu limit."},
    broken: example!("unreachable-utilization/broken"),
    fixed: example!("unreachable-utilization/fixed"),
    check,
    ..Rule::DEFAULTS
};

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    let Some(workload) = snapshot.autoscaled() else {
        return Vec::new();
    };
    let mut faults = Vec::new();
    for hpa in snapshot
        .hpas
        .iter()
        .filter(|hpa| hpa.max_replicas > hpa.min_replicas)
    {
        for metric in &hpa.metrics {
            let fault = fault(snapshot, hpa, metric);
            faults.extend(fault.map(|fault| {
                fault
                    .with(&workload.meta, Field::Template)
                    .based_on(Basis::of(snapshot.pods()))
            }));
        }
    }
    faults
}

fn fault(snapshot: &Snapshot, hpa: &Hpa, metric: &Metric) -> Option<Fault> {
    let (resource, spec) = (metric.resource()?, snapshot.pods().spec()?);
    let Some(limit) = limit(snapshot, spec, metric, resource) else {
        return far_above_the_request(snapshot, hpa, metric);
    };
    let (id, target, terms) = (&hpa.meta.id, snapshot.target, hpa.terms());
    let with_tolerance = |aim: i128| aim * (1000 + i128::from(hpa.tolerance(Direction::Up)));
    let (problem, text, lower) = match metric.measure? {
        Measure::Utilization(percent) => {
            let request = snapshot.request_for(metric)?;
            let ceiling =
                (100 * i128::from(limit.millis())).checked_div(request.millis().into())?;
            let threshold = with_tolerance(percent.into());
            if ceiling * 1000 > threshold {
                return None;
            }
            let lower = i32::try_from(ceiling * 4 / 5).ok()?.max(1);
            (
                format!(
                    "{id} scales up above {}% {resource} utilization, but the limits of {target} \
                     cap it at {ceiling}%",
                    threshold / 1000
                ),
                format!("lower {} to {lower}", terms.percentage),
                Measure::Utilization(lower),
            )
        }
        // Beside another type, it is metric-target-mismatch's finding.
        Measure::AverageValue(amount) if metric.declared == TargetType::AverageValue => {
            if i128::from(limit.millis()) * 1000 > with_tolerance(amount.millis().into()) {
                return None;
            }
            let unit = if resource == Resource::Cpu && amount.millis() % 1000 == 0 {
                " cores"
            } else {
                ""
            };
            (
                format!(
                    "{id} aims at {amount}{unit} of {resource} a pod, but the limits of {target} \
                     allow only {limit}"
                ),
                format!("lower it to {}", well_below(limit, resource)),
                Measure::AverageValue(well_below(limit, resource)),
            )
        }
        Measure::AverageValue(_) | Measure::Value(_) => return None,
    };
    let fix = Fix::new(text, [Edit::metric_target(hpa, metric, lower)]);
    Some(Fault::in_metric(hpa, metric, problem, fix).or(format!("raise the {resource} limits")))
}

/// With no limit nothing is certain, but a number of cores like this was meant as a percentage.
fn far_above_the_request(snapshot: &Snapshot, hpa: &Hpa, metric: &Metric) -> Option<Fault> {
    const FACTOR: i32 = 10;
    let (Some(Resource::Cpu), Some(Measure::AverageValue(amount)), TargetType::AverageValue) =
        (metric.resource(), metric.measure, metric.declared)
    else {
        return None;
    };
    let request = snapshot.request_for(metric)?;
    if amount < request.max(Quantity::ONE).times(FACTOR) {
        return None;
    }
    let cores = amount.millis() as f64 / 1000.0;
    let problem = format!(
        "{} aims at {cores} cores a pod, but the pods of {} request only {request}",
        hpa.meta.id, snapshot.target
    );
    let percent = amount.holds(Quantity::ONE);
    let fix = format!("if you meant {percent}%, make it a Utilization target");
    let edit = Edit::metric_target(hpa, metric, Measure::Utilization(percent));
    let fault = Fault::in_metric(hpa, metric, problem, Fix::new(fix, [edit]));
    Some(
        fault
            .or("give the amount in millicores, as in 70m")
            .uncertain(),
    )
}

/// Four fifths of a limit, in round figures.
fn well_below(limit: Quantity, resource: Resource) -> Quantity {
    let step = if resource == Resource::Memory {
        Quantity::MEBI.millis()
    } else {
        1
    };
    Quantity::from_millis((limit.millis() / 5 * 4 / step).max(1) * step)
}

/// The most that the counted containers can use, if their limits bound it for good.
fn limit(
    snapshot: &Snapshot,
    spec: &PodSpec,
    metric: &Metric,
    resource: Resource,
) -> Option<Quantity> {
    let counted = || spec.running().filter(|container| metric.counts(container));
    // A limit of zero is no limit.
    let bounding = |limit: Option<Quantity>| limit.filter(|limit| *limit > Quantity::ZERO);
    let mut limit = bounding(
        counted()
            .map(|container| bounding(container.resources.limits.get(resource)))
            .sum(),
    );
    if snapshot.uses_pod_level(spec, metric) {
        limit = limit
            .into_iter()
            .chain(bounding(spec.pod_level.as_ref()?.limits.get(resource)))
            .min();
    }
    if limit.is_none() || counted().any(|container| snapshot.vpa_for(container, resource).is_some())
    {
        return None;
    }
    limit
}
