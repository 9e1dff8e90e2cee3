use enumset::enum_set;
use indoc::indoc;

use super::{Action, Edit, Fault, Field, Fix, Level, PODS, Rule, Settings};
use crate::model::{Kind, Vpa};
use crate::snapshot::Snapshot;

pub const RULE: Rule = Rule {
    id: "vpa-conflict",
    level: Level::Warn,
    depends_on: enum_set!(PODS | Kind::Hpa),
    summary: "A VPA resizes the request by which the HPA measures utilization",
    about: indoc! {"
        A VerticalPodAutoscaler moves requests toward usage, and an HPA divides usage by requests.
        On one resource each undoes the other: under load the VPA raises the request, utilization
        falls, and the HPA removes pods. Neither reports an error. A VPA without `updateMode` is
        on."},
    fix: indoc! {"
        Let the VPA control only the other resource with `controlledResources`, set its `updateMode`
        to `\"Off\"` to keep just the recommendations, or give the HPA an `averageValue` target."},
    broken: example!("vpa-conflict/broken"),
    fixed: example!("vpa-conflict/fixed"),
    check,
    ..Rule::DEFAULTS
};

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    let vpas = snapshot.view.referrers::<Vpa>(snapshot.target);
    if vpas.is_empty() {
        return Vec::new();
    }
    let metrics = snapshot
        .hpas
        .iter()
        .flat_map(|hpa| hpa.utilization_metrics().map(move |metric| (hpa, metric)));
    let faults = metrics.filter_map(|(hpa, (metric, resource, _))| {
        let vpa = match snapshot.pods().spec() {
            Some(spec) => spec
                .running()
                .filter(|c| metric.counts(c))
                .find_map(|c| snapshot.vpa_for(c, resource))?,
            None => vpas
                .iter()
                .find(|vpa| vpa.controls(metric.container.as_deref().unwrap_or("*"), resource))?,
        };
        let problem = format!(
            "{} resizes the {resource} requests of {}, by which {} measures utilization",
            vpa.meta.id, snapshot.target, hpa.meta.id
        );
        let fix = format!("leave {resource} out of the VPA's controlledResources");
        let mut fault = Fault::in_metric(hpa, metric, problem, fix)
            .or(Fix::new(
                "set its updateMode to \"Off\"",
                [Edit::new(&vpa.meta, Action::TurnVpaOff)],
            ))
            .with(&vpa.meta, Field::Path(&["spec", "targetRef"]));
        if let Some(workload) = snapshot.workload.found() {
            fault = fault.with(&workload.meta, Field::Name);
        }
        Some(fault)
    });
    faults.collect()
}
