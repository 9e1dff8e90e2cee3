use enumset::enum_set;
use indoc::indoc;

use super::no_requests::unless_mutated;
use super::{
    Basis, Edit, Fault, Field, Fix, Key, Level, MAY_BE_SUPPLIED, PODS, Rule, Settings, measured,
};
use crate::model::{Container, Health, Hpa, Kind, Metric, PodSpec, Quantity, Resource, Vpa};
use crate::scaling;
use crate::snapshot::{Doubt, Sidecar, Snapshot};

pub const RULE: Rule = Rule {
    id: "missing-request",
    level: Level::Deny,
    depends_on: enum_set!(PODS | Kind::Hpa),
    summary: "A utilization metric counts a container that has no request",
    about: indoc! {"
        Utilization is usage divided by requests. If one counted container has no request for the
        resource, the metric is `<unknown>` and the HPA reports `missing request for cpu`. With
        other metrics that work, it scales up and never down.

        - Containers and native sidecars count; other init containers do not. A ContainerResource
          metric counts only its container. An HPA without metrics follows cpu at 80%. An
          `averageValue` target needs no request.
        - A request can also come from a limit, a LimitRange or a VPA. From Kubernetes 1.34, any
          pod-level request or limit lifts the per-container rule for Resource metrics, as long as
          something supplies the resource.
        - One request of zero works. All of them zero does not.
        - With `minReplicas` equal to `maxReplicas` the metric decides nothing, and the rule only
          warns.

        **Injected sidecars** are not in the template. Running pods of the current template are the
        best evidence, for any injector and in both directions. Before there are any, the
        [pod preview](../pod-preview.md) asks the API server. Without it, hpa-guard predicts these:

        | Injector | Read in | Container | Defaults are read from | Note |
        |---|---|---|---|---|
        | Linkerd | edge-26.8.3 | `linkerd-proxy` | ConfigMap `linkerd-config` | has no requests as installed; annotations on the namespace count |
        | Linkerd | | `linkerd-debug` | none | only a LimitRange can give it a request |
        | Istio | 1.31 | `istio-proxy` | ConfigMap `istio-sidecar-injector` | one resource annotation drops all four defaults; ambient mode adds nothing |
        | Dapr | 1.15 to 1.18 | `daprd` | none | one unreadable annotation drops all four |
        | Consul | 2.0.3 | `consul-dataplane` | the flags of its injector | only pods that opt in by annotation are predicted |
        | OpenTelemetry | 0.158 | `otc-container` | the OpenTelemetryCollector | |

        A prediction denies only when the injector is seen to be installed and its defaults are
        known. It warns where an Istio revision or template was not read, and where versions differ:
        `dapr.io/enabled: yes`, or a VPA beside a sidecar that may be native, which a VPA skips.

        The rule only warns where running pods have requests that nothing known has given them,
        since a mutating webhook may give the next pod its own too. It also warns where only the next
        pod would lack a request, as after a LimitRange is deleted.

        Where the HPA's own status reports a missing request, an update of its workload is told so."},
    fix: indoc! {"
        Set the request on the container, or on a sidecar through its injector's annotation, which
        the message names. To leave sidecars out of the average, use a `ContainerResource` metric
        for your own container. If the template is already right and only the running pods are old,
        restart them.

        Where the pods are measured, `audit` and `explain` give a request: the one that puts the
        container's present use at the HPA's target."},
    broken: example!("missing-request/broken"),
    fixed: example!("missing-request/fixed"),
    check,
    shows_in_hpa_status: true,
    beyond_files: Some(MAY_BE_SUPPLIED),
    needs_target_lease: true,
    ..Rule::DEFAULTS
};

/// Why the controller cannot divide by requests.
#[derive(Clone, Copy)]
enum Gap<'a> {
    In(&'a Container),
    /// The pod has pod-level resources, and nothing in it names the resource.
    Nowhere,
    AllZero,
}

/// One utilization metric of one HPA.
struct Utilization<'a, 'v> {
    snapshot: &'a Snapshot<'v>,
    hpa: &'a Hpa,
    metric: &'a Metric,
    resource: Resource,
}

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    let mut faults = Vec::new();
    for hpa in &snapshot.hpas {
        let (mut seen, before) = (Vec::new(), faults.len());
        for (metric, resource, _) in hpa.utilization_metrics() {
            // A repeated metric would repeat the findings for every container.
            if !seen.contains(&(resource, &metric.container)) {
                seen.push((resource, &metric.container));
                faults.extend(
                    Utilization {
                        snapshot,
                        hpa,
                        metric,
                        resource,
                    }
                    .faults(),
                );
            }
        }
        if faults.len() == before {
            faults.extend(as_reported(snapshot, hpa));
        }
    }
    faults
}

/// What only the HPA's status shows: a container that no template has, such as an unknown
/// injector's.
fn as_reported<'a>(snapshot: &Snapshot<'a>, hpa: &'a Hpa) -> Option<Fault> {
    let (name, resource) = snapshot.health_of(hpa).complaint()?.missing_request()?;
    let (holder, template) = snapshot.template()?;
    // Pods of this template are better evidence, once they have been looked for.
    if snapshot.view.has_read_pods() {
        let stored = snapshot.update?.stored.template.as_ref()?;
        let is_foreseen = snapshot.pods().forecast()?.spec.container(name).is_some();
        let may_be_cured =
            stored.spec.container(name).is_some() || stored.annotations != template.annotations;
        if is_foreseen || may_be_cured || !snapshot.pods().current.is_empty() {
            return None;
        }
    }
    let problem = format!(
        "{} reports that container {name} in the pods of {} has no {resource} request",
        hpa.meta.id, snapshot.target
    );
    let fault = Fault::new(
        &hpa.meta,
        Field::TARGET,
        problem,
        "give it one through its injector or a LimitRange",
    );
    let key = Key::Request {
        container: Some(name.into()),
        resource,
    };
    Some(
        fault
            .with(holder, Field::Template)
            .keyed(key)
            .based_on(Basis::Forecast)
            .uncertain(),
    )
}

impl Utilization<'_, '_> {
    fn faults(&self) -> Vec<Fault> {
        if self.has_controller_seen_requests() {
            return self.of_next_pod();
        }
        let pods = self.snapshot.pods();
        let older = pods.current.iter().skip(1).map(|pod| &pod.spec);
        for (age, spec) in pods.spec().into_iter().chain(older).enumerate() {
            let gaps = self.gaps(spec);
            if gaps.is_empty() {
                continue;
            }
            // One bad pod breaks the metric. If the newest is good, the bad ones are on their way
            // out.
            let is_harmless = age > 0 || self.hpa.min_replicas == self.hpa.max_replicas;
            let faults = gaps
                .into_iter()
                .filter_map(|gap| self.fault(gap, Basis::of(pods)));
            return faults
                .map(|fault| unless_mutated(pods, fault))
                .map(|fault| fault.uncertain_if(is_harmless))
                .collect();
        }
        if pods.current.is_empty() {
            return Vec::new();
        }
        self.of_next_pod()
    }

    /// Where no pods were read, the controller's word on the same template stands in for them.
    fn has_controller_seen_requests(&self) -> bool {
        let snapshot = self.snapshot;
        let stored = snapshot.update.and_then(|it| it.stored.template.as_ref());
        let both = stored.zip(snapshot.template());
        *snapshot.health_of(self.hpa) == Health::Working
            && !snapshot.view.has_read_pods()
            && both.is_none_or(|(stored, (_, written))| stored.makes_same_pods(written))
    }

    /// The running pods have their requests, but what gave them may have gone.
    fn of_next_pod(&self) -> Vec<Fault> {
        let Some(next) = self.snapshot.pods().next() else {
            return Vec::new();
        };
        let faults = self.gaps(&next.spec).into_iter();
        let faults = faults.filter_map(|gap| self.fault(gap, Basis::Forecast));
        let warning = |fault: Fault| {
            let problem = format!("{}, from its next pod on", fault.problem);
            Fault { problem, ..fault }.uncertain()
        };
        faults.filter(Fault::is_certain).map(warning).collect()
    }

    fn counted<'s>(&self, spec: &'s PodSpec) -> impl Iterator<Item = &'s Container> {
        spec.running()
            .filter(|container| self.metric.counts(container))
    }

    fn request(&self, container: &Container) -> Option<Quantity> {
        container.resources.requests.get(self.resource)
    }

    fn is_resized(&self, container: &Container) -> bool {
        self.snapshot.vpa_for(container, self.resource).is_some()
    }

    /// What one pod adds to the sum that the controller divides by. `None` if it has no such
    /// request at all.
    fn total(&self, spec: &PodSpec) -> Option<Quantity> {
        if self.snapshot.uses_pod_level(spec, self.metric) {
            return scaling::request(spec, self.resource.as_str());
        }
        self.counted(spec)
            .filter_map(|container| self.request(container))
            .reduce(|a, b| [a, b].into_iter().sum())
    }

    fn gaps<'s>(&self, spec: &'s PodSpec) -> Vec<Gap<'s>> {
        let uses_pod_level = self.snapshot.uses_pod_level(spec, self.metric);
        let mut without_request = self
            .counted(spec)
            .filter(|container| self.request(container).is_none())
            .peekable();
        if !uses_pod_level && without_request.peek().is_some() {
            return without_request
                .filter(|container| !self.is_resized(container))
                .map(Gap::In)
                .collect();
        }
        // The sum is over every pod that the selector matches, whoever owns it.
        let others_add_to_it = || {
            self.snapshot
                .counts_foreign_pod(|other| self.total(other) > Some(Quantity::ZERO))
        };
        let gap = match self.total(spec) {
            None if uses_pod_level => Gap::Nowhere,
            Some(Quantity::ZERO) if !others_add_to_it() => Gap::AllZero,
            // A container that is not there at all is another rule's finding.
            _ => return Vec::new(),
        };
        if self
            .counted(spec)
            .any(|container| self.is_resized(container))
        {
            Vec::new()
        } else {
            vec![gap]
        }
    }

    fn fault(&self, gap: Gap, basis: Basis) -> Option<Fault> {
        let Self {
            snapshot,
            hpa,
            metric,
            resource,
        } = *self;
        let (workload, pods, template) = (
            snapshot.workload.found()?,
            snapshot.pods(),
            snapshot.template(),
        );
        let container = if let Gap::In(container) = gap {
            Some(&container.name)
        } else {
            None
        };
        let is_declared = template
            .zip(container)
            .is_some_and(|((_, pod), name)| pod.spec.container(name).is_some());
        let sidecar = pods
            .forecast()
            .zip(container)
            .and_then(|(forecast, name)| forecast.sidecar(name));
        let doubt = match (pods.forecast(), container) {
            _ if basis == Basis::RunningPods => None,
            (Some(forecast), None) => forecast.sidecars.iter().find_map(|sidecar| sidecar.doubt),
            _ => sidecar.and_then(|sidecar| sidecar.doubt),
        };

        let (what, advice) = match sidecar {
            Some(sidecar) => (
                self.describe_sidecar(sidecar, doubt),
                sidecar.prediction.fix(resource),
            ),
            None => self.describe(gap, is_declared || template.is_none(), basis),
        };
        let fix = if basis == Basis::RunningPods && self.is_cured_in_new_pods(gap) {
            let text = "new pods should have one, so restart them";
            Fix::new(text, Edit::restart(&workload.meta)).quoting_command()
        } else {
            let measured =
                container.and_then(|name| measured::requests(snapshot, name, &[resource]));
            measured.unwrap_or(advice.into())
        };
        let is_injected = container.is_some() && (sidecar.is_some() || !is_declared);
        let other_way = if is_injected && metric.container.is_none() {
            hpa.terms().count_one_container
        } else {
            hpa.terms().use_an_amount
        };
        let field = match container {
            Some(name) if is_declared => Field::Container(name.clone()),
            _ => Field::Template,
        };
        let problem = format!("{} follows {resource} utilization, but {what}", hpa.meta.id);
        let fault = Fault::in_metric(hpa, metric, problem, fix)
            .or(other_way)
            .with(template.map_or(&workload.meta, |(holder, _)| holder), field)
            .with(&workload.meta, Field::Name)
            .keyed(Key::Request {
                container: container.cloned(),
                resource,
            })
            .based_on(basis);
        // A VPA gives the sidecar a request, unless that is native.
        let may_be_resized = basis == Basis::Forecast
            && sidecar.is_some_and(|sidecar| sidecar.prediction.is_native.is_none())
            && container.is_some_and(|name| {
                snapshot
                    .view
                    .referrers::<Vpa>(snapshot.target)
                    .iter()
                    .any(|vpa| vpa.controls(name, resource))
            });
        let may_not_stay_zero = basis == Basis::Forecast
            && matches!(gap, Gap::AllZero)
            && pods.may_get_more_than_zero(resource);
        Some(fault.uncertain_if(doubt.is_some() || may_be_resized || may_not_stay_zero))
    }

    /// Whether a LimitRange or an injector's setting came after the running pods did.
    fn is_cured_in_new_pods(&self, gap: Gap) -> bool {
        let Some(forecast) = self.snapshot.pods().forecast() else {
            return false;
        };
        if let Gap::In(container) = gap
            && forecast.spec.container(&container.name).is_none()
        {
            return false;
        }
        self.gaps(&forecast.spec).is_empty()
    }

    /// What is wrong, and the fix.
    fn describe(&self, gap: Gap, is_own_container: bool, basis: Basis) -> (String, String) {
        let (target, resource) = (self.snapshot.target, self.resource);
        match gap {
            Gap::In(Container { name, .. }) if is_own_container => (
                format!("container {name} of {target} has no {resource} request"),
                format!("set resources.requests.{resource} on container {name}"),
            ),
            Gap::In(Container { name, .. }) => (
                format!(
                    "container {name}, injected into the pods of {target}, has no {resource} \
                     request"
                ),
                match basis {
                    Basis::RunningPods => {
                        "give it one through its injector or a LimitRange, and restart the pods"
                    }
                    _ => "give it one through its injector or a LimitRange",
                }
                .to_owned(),
            ),
            Gap::Nowhere => (
                format!("nothing in the pods of {target} has a {resource} request"),
                format!("set resources.requests.{resource} on the pod or a container"),
            ),
            Gap::AllZero => (
                format!("the {resource} requests that it counts in {target} add up to zero"),
                format!("set resources.requests.{resource} above zero"),
            ),
        }
    }

    fn describe_sidecar(&self, sidecar: &Sidecar, doubt: Option<Doubt>) -> String {
        let (target, resource) = (self.snapshot.target, self.resource);
        let (name, product) = (sidecar.injector.container, sidecar.injector.product);
        match doubt {
            Some(Doubt::MayNotInject) => format!(
                "{name} in {target} will have no {resource} request if {product} injects it"
            ),
            Some(Doubt::DefaultsUnknown) => {
                format!(
                    "{name} in {target} may have no {resource} request ({product}'s defaults are \
                     unknown)"
                )
            }
            None if sidecar.prediction.defaults_dropped => {
                format!(
                    "{name} in {target} has no {resource} request, as one annotation drops all \
                     {product} defaults"
                )
            }
            None => {
                format!("{name}, which {product} injects into {target}, has no {resource} request")
            }
        }
    }
}
