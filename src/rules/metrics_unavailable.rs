use enumset::enum_set;
use indoc::indoc;

use super::{Fault, Field, Key, Level, Rule, Settings};
use crate::model::{Hpa, Kind, Metric, MetricsApi, Source};
use crate::snapshot::{MetricsStatus, Snapshot};

pub const RULE: Rule = Rule {
    id: "metrics-unavailable",
    level: Level::Warn,
    depends_on: enum_set!(Kind::Hpa | Kind::ApiService),
    summary: "The API that a metric needs does not deliver",
    about: indoc! {"
        Resource metrics come from `metrics.k8s.io`, Pods and Object metrics from
        `custom.metrics.k8s.io`, and External metrics from `external.metrics.k8s.io`. If the one
        that an HPA needs is not registered or not Available, the metric is `<unknown>`. Only
        one adapter can serve each, so the rule also warns where a ScaledObject needs the external
        API and a Service with no `keda` in its name or namespace has it.

        metrics-server can also be Ready and Available and still return no pods, because it cannot
        scrape the kubelets. hpa-guard probes for that every 10 seconds, and reports it once some
        pod has been running for two minutes."},
    fix: indoc! {"
        Install metrics-server, or an adapter such as KEDA or prometheus-adapter, and check
        `kubectl get apiservices`.

        If metrics-server scrapes nothing, its log says why. The usual causes are kubelet serving
        certificates that the cluster's CA did not sign, and node names that do not resolve, which
        `--kubelet-preferred-address-types=InternalIP` avoids. `--kubelet-insecure-tls` is a last
        resort: it turns off the check of the kubelet's identity."},
    broken: example!("metrics-unavailable/broken"),
    fixed: example!("metrics-unavailable/fixed"),
    check,
    shows_in_hpa_status: true,
    ..Rule::DEFAULTS
};

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    let faults = snapshot.metrics().filter_map(|(hpa, metric)| {
        if let Some(fault) = served_by_another(snapshot, hpa, metric) {
            return Some(fault);
        }
        let (id, api) = (&hpa.meta.id, metric.source.api());
        let group = api.group();
        let (problem, fix) = match snapshot.view.environment.metrics_status(api) {
            MetricsStatus::Working => return None,
            MetricsStatus::NotRegistered => (
                format!("{id} needs the API {group}, which is not registered"),
                match api {
                    MetricsApi::Resource => "install metrics-server".to_owned(),
                    _ => "install an adapter that serves it, such as prometheus-adapter or KEDA"
                        .to_owned(),
                },
            ),
            MetricsStatus::Unavailable(service) => (
                format!(
                    "{id} needs the API {group}, which is not Available ({})",
                    service.outage.as_deref()?
                ),
                format!(
                    "run `{}` and repair what serves it",
                    crate::text::shell_line([
                        "kubectl",
                        "describe",
                        "apiservice",
                        &service.meta.id.name
                    ])
                ),
            ),
            MetricsStatus::ScrapesNothing => (
                format!("{id} gets no metrics: metrics-server is up but scrapes no pods"),
                "check its logs, the kubelet certificates and --kubelet-preferred-address-types; \
                 as a last resort use --kubelet-insecure-tls"
                    .to_owned(),
            ),
        };
        Some(
            Fault::new(&hpa.meta, Field::Metric(metric.index), problem, fix)
                .keyed(Key::MetricsApi(api)),
        )
    });
    faults.collect()
}

/// A cluster has one APIService for external metrics, and the adapter that was installed last has it.
fn served_by_another(snapshot: &Snapshot, hpa: &Hpa, metric: &Metric) -> Option<Fault> {
    if !hpa.is_by_keda() || metric.source != Source::External {
        return None;
    }
    let api = snapshot.view.environment.external_metrics_api()?;
    let (namespace, name) = api.service.as_ref()?;
    if api.is_kedas()? {
        return None;
    }
    let problem = format!(
        "{} needs KEDA to serve {}, but Service {namespace}/{name} does",
        hpa.meta.id, api.group
    );
    let fix = "turn off the external metrics of that adapter, and install KEDA again";
    let fault = Fault::new(&hpa.meta, Field::Metric(metric.index), problem, fix);
    Some(
        fault
            .keyed(Key::MetricsApi(MetricsApi::External))
            .uncertain(),
    )
}
