use enumset::enum_set;
use indoc::indoc;

use super::{Action, Basis, Edit, Fault, Field, Fix, Level, PODS, Rule, Settings};
use crate::model::{Health, Hpa, Kind, Measure, Metric, MetricsApi, PodSpec, Quantity, Resource};
use crate::snapshot::Snapshot;

pub const RULE: Rule = Rule {
    id: "unusable-metric",
    level: Level::Deny,
    depends_on: enum_set!(PODS | Kind::Hpa),
    summary: "A metric can never give a usable value",
    about: indoc! {"
        The API server accepts each of these:

        - a resource other than `cpu` or `memory`, such as `CPU` or `nvidia.com/gpu`. The resource
          metrics API reports no other;
        - a memory target under 1Mi, such as `500m`, which is half a byte. The HPA goes to
          `maxReplicas` and stays there;
        - a ContainerResource metric for a container that the running pods lack. With no pods yet it
          only warns, since the container may be injected;
        - a malformed metric selector, which fails at every sync."},
    fix: indoc! {"
        Correct the name, the unit or the selector. For a GPU or another resource, use a Pods or
        External metric from an adapter."},
    broken: example!("unusable-metric/broken"),
    fixed: example!("unusable-metric/fixed"),
    check,
    shows_in_hpa_status: true,
    needs_target_lease: true,
    ..Rule::DEFAULTS
};

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    let faults = snapshot.metrics().flat_map(|(hpa, metric)| {
        [
            malformed(hpa, metric),
            absent_container(snapshot, hpa, metric),
        ]
    });
    faults.flatten().collect()
}

fn malformed(hpa: &Hpa, metric: &Metric) -> Option<Fault> {
    let (id, name) = (&hpa.meta.id, &metric.name);
    let (problem, fix) = match (metric.resource(), metric.measure) {
        (None, _) if metric.source.api() == MetricsApi::Resource => (
            format!("{id} follows the resource {name:?}, but only cpu and memory are reported"),
            match Resource::named(&name.to_lowercase()) {
                Some(resource) => {
                    let rename =
                        Action::RenameMetric(metric.clone().into(), resource.as_str().into());
                    Fix::new(
                        format!("set name: {resource}"),
                        [Edit::new(&hpa.meta, rename)],
                    )
                    .safe()
                }
                None => "use cpu or memory, or a Pods or External metric".into(),
            },
        ),
        (Some(Resource::Memory), Some(Measure::AverageValue(amount)))
            if amount < Quantity::MEBI =>
        {
            (
                format!(
                    "{id} aims at {} bytes of memory a pod (averageValue: {amount}), so it stays \
                     at maxReplicas",
                    amount.millis() as f64 / 1000.0
                ),
                in_mebibytes(hpa, metric, amount),
            )
        }
        _ => {
            let error = metric.selector.as_ref()?.validate().err()?;
            (
                format!("the selector of metric {name} in {id} is malformed: {error}"),
                "correct metric.selector".into(),
            )
        }
    };
    Some(Fault::in_metric(hpa, metric, problem, fix).based_on(Basis::OneObject))
}

/// A fraction of a byte can only be a slip of `m` for `Mi`. A whole number might be anything.
fn in_mebibytes(hpa: &Hpa, metric: &Metric, amount: Quantity) -> Fix {
    let Ok(thousandths @ 1..) = i32::try_from(amount.millis()) else {
        return "give the amount in Mi or Gi".into();
    };
    if thousandths % 1000 == 0 {
        return "give the amount in Mi or Gi".into();
    }
    let meant = Quantity::MEBI.times(thousandths);
    let edit = Edit::metric_target(hpa, metric, Measure::AverageValue(meant));
    // Hardly a pod stays below 16Mi, so a smaller number had some other unit.
    Fix::new(format!("give the amount in Mi: {meant}"), [edit]).safe_if(thousandths >= 16)
}

fn absent_container<'a>(snapshot: &Snapshot<'a>, hpa: &'a Hpa, metric: &Metric) -> Option<Fault> {
    let wanted = metric.container.as_ref()?;
    let workload = snapshot.autoscaled()?;
    let pods = snapshot.pods();
    let spec = pods.spec()?;
    let has = |spec: &PodSpec| spec.running().any(|container| metric.counts(container));
    // The controller has just read the pods, which beats a forecast.
    let working = *snapshot.health_of(hpa) == Health::Working && !snapshot.view.has_read_pods();
    if working || has(spec) || pods.current.iter().any(|pod| has(&pod.spec)) {
        return None;
    }
    let observed = !pods.current.is_empty();
    let names: Vec<&str> = spec
        .running()
        .take(5)
        .map(|container| container.name.as_str())
        .collect();
    let lack = if observed {
        "lack"
    } else {
        "will lack unless it is injected"
    };
    let problem = format!(
        "{} follows container {wanted}, which the pods of {} {lack}",
        hpa.meta.id, snapshot.target
    );
    let fix = match names[..] {
        [only] => {
            let action = Action::SetMetricContainer(metric.clone().into(), only.into());
            Fix::new(
                format!("name container {only}"),
                [Edit::new(&hpa.meta, action)],
            )
        }
        _ => format!("name one of: {}", names.join(", ")).into(),
    };
    let fault = Fault::in_metric(hpa, metric, problem, fix)
        .with(&workload.meta, Field::Template)
        .based_on(Basis::of(pods));
    // From Kubernetes 1.33 the controller makes do with any selected pod that has the container.
    Some(fault.uncertain_if(!observed || snapshot.counts_foreign_pod(has)))
}
