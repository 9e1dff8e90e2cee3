use enumset::enum_set;
use indoc::indoc;

use super::{Action, Edit, Fault, Fix, Level, Rule, Settings};
use crate::model::{Hpa, Kind, Metric, MetricsApi};
use crate::snapshot::{Environment, MetricsStatus, Snapshot};
use crate::text::nearest;

pub const RULE: Rule = Rule {
    id: "unknown-metric",
    level: Level::Warn,
    depends_on: enum_set!(Kind::Hpa | Kind::ApiService),
    summary: "The custom metrics adapter does not serve the metric as it is asked for",
    about: indoc! {"
        The adapter lists each metric with the resource that it describes. A Pods or Object metric that
        is not in that list stays `<unknown>`. The usual cause is the adapter's renaming, from
        `http_requests_total` to `http_requests`. An adapter that lists nothing proves nothing, and one
        may list a metric only once a pod has reported it, so this rule never denies. External metrics
        are not checked, since their adapters seldom list them.

        It also finds an Object metric that describes another Namespace. The controller ignores that
        name, and asks for the HPA's own namespace."},
    fix: indoc! {"
        Use the name that the message suggests, or add a rule for the metric to the adapter.
        `kubectl get --raw /apis/custom.metrics.k8s.io/v1beta1` shows the list. For a figure of another
        namespace, use an External metric."},
    broken: example!("unknown-metric/broken"),
    fixed: example!("unknown-metric/fixed"),
    check,
    shows_in_hpa_status: true,
    ..Rule::DEFAULTS
};

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    let environment = snapshot.view.environment;
    let faults = snapshot.metrics().filter_map(|(hpa, metric)| {
        of_other_namespace(hpa, metric).or_else(|| unlisted(environment, hpa, metric))
    });
    faults.collect()
}

fn of_other_namespace(hpa: &Hpa, metric: &Metric) -> Option<Fault> {
    let (described, own) = (metric.described.as_deref()?, &hpa.meta.namespace);
    if described.kind != Kind::Namespace || described.name == *own {
        return None;
    }
    let problem = format!(
        "{} asks for metric {} of {described}, but the controller reads that of namespace {own}",
        hpa.meta.id, metric.name
    );
    Some(
        Fault::in_metric(hpa, metric, problem, "use an External metric")
            .or("name the HPA's own namespace"),
    )
}

fn unlisted(environment: &Environment, hpa: &Hpa, metric: &Metric) -> Option<Fault> {
    if environment.lists_custom_metric(metric) != Some(false)
        || environment.metrics_status(MetricsApi::Custom) != MetricsStatus::Working
    {
        return None;
    }
    let (kind, name) = (metric.described_kind(), &*metric.name);
    let problem = format!(
        "{} follows metric {name}, which the adapter does not list for a {kind}",
        hpa.meta.id
    );
    let mut listed = environment.listed_custom_metrics();
    let fix = if let Some((resource, _)) = listed.find(|(_, listed)| *listed == name) {
        format!("it is listed for {resource}: use a metric that describes one of those").into()
    } else if let Some(meant) = nearest(name, environment.custom_metrics_of(kind)) {
        let rename = Action::RenameMetric(metric.clone().into(), meant.into());
        Fix::new(
            format!("use metric {meant}"),
            [Edit::new(&hpa.meta, rename)],
        )
    } else {
        "add a rule for it to the adapter".into()
    };
    Some(Fault::in_metric(hpa, metric, problem, fix).uncertain())
}
