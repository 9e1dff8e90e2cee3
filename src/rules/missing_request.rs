use super::{Fault, Field, Level, POD_EVIDENCE, Rule, Settings};
use crate::model::{Container, Health, Hpa, Kind, Kinds, Metric, PodSpec, Quantity, Resource};
use crate::snapshot::{Doubt, Origin, Snapshot};

pub const RULE: Rule = Rule {
    id: "missing-request",
    level: Level::Deny,
    rests_on: POD_EVIDENCE.union(Kinds::of(&[Kind::Hpa])),
    summary: "A utilization metric counts a container that has no request",
    about: "
        Utilization is usage divided by requests. If one counted container has no request for the resource, the metric is
        `<unknown>` and the HPA reports `missing request for cpu`. With other metrics that work, it scales up and never down.

        - Containers and native sidecars count; other init containers do not. A ContainerResource metric counts only its
          container. An HPA without metrics follows cpu at 80%. An `averageValue` target needs no request.
        - A request can also come from a limit, a LimitRange or a VPA. From Kubernetes 1.34, any pod-level request or limit
          lifts the per-container rule for Resource metrics, as long as something supplies the resource.
        - One request of zero works. All of them zero does not.
        - With `minReplicas` equal to `maxReplicas` the metric decides nothing, and the rule only warns.

        **Injected sidecars** are not in the template. Running pods of the current template are the best evidence, for any
        injector and in both directions. Before there are any, hpa-guard predicts these:

        | Injector | Container | Defaults are read from | Note |
        |---|---|---|---|
        | Linkerd | `linkerd-proxy` | ConfigMap `linkerd-config` | has no requests as installed; annotations on the namespace count |
        | Linkerd | `linkerd-debug` | none | only a LimitRange can give it a request |
        | Istio | `istio-proxy` | ConfigMap `istio-sidecar-injector` | one resource annotation drops all four defaults; ambient mode adds nothing |
        | Dapr | `daprd` | none | one unreadable annotation drops all four |
        | Consul | `consul-dataplane` | the flags of its injector | only pods that opt in by annotation are predicted |
        | OpenTelemetry | `otc-container` | the OpenTelemetryCollector | |

        A prediction denies only when the injector is seen to be installed and its defaults are known. Otherwise it warns.",
    fix: "
        Set the request on the container, or on a sidecar through its injector's annotation, which the message names. To
        leave sidecars out of the average, use a `ContainerResource` metric for your own container. If the template is
        already right and only the running pods are old, restart them.",
    broken: example!("missing-request/broken"),
    fixed: example!("missing-request/fixed"),
    check,
};

/// Why the controller cannot divide by requests.
#[derive(Clone, Copy)]
enum Gap<'a> {
    In(&'a Container),
    /// The pod has pod-level resources, and nothing in it names the resource.
    Nowhere,
    AllZero,
}

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    let mut faults = Vec::new();
    for hpa in &snapshot.hpas {
        // The index has no pods, but the controller has just read them.
        if snapshot.view.origin == Origin::Index && hpa.health == Health::Working {
            continue;
        }
        let mut judged = Vec::new();
        for (metric, resource, _) in hpa.utilization_metrics() {
            // A repeated metric would repeat the findings for every container.
            if judged.contains(&(resource, &metric.container)) {
                continue;
            }
            judged.push((resource, &metric.container));
            let pods = snapshot.pods();
            let Some(spec) = pods.spec() else { continue };
            // One bad pod breaks the metric. If the newest is good, the bad ones are on their way out.
            let specs = [spec].into_iter().chain(pods.current.iter().skip(1).map(|pod| &pod.spec));
            let found =
                specs.map(|spec| gaps(snapshot, spec, metric, resource)).enumerate().find(|(_, gaps)| !gaps.is_empty());
            let Some((age, gaps)) = found else { continue };
            let soft = age > 0 || hpa.min_replicas == hpa.max_replicas;
            faults.extend(
                gaps.into_iter().filter_map(|gap| Some(fault(snapshot, hpa, metric, resource, gap)?.advisory_if(soft))),
            );
        }
    }
    faults
}

fn gaps<'a>(snapshot: &Snapshot, spec: &'a PodSpec, metric: &Metric, resource: Resource) -> Vec<Gap<'a>> {
    let counted = || spec.running().filter(|container| metric.counts(container));
    let resized = |container: &Container| snapshot.vpa_for(container, resource).is_some();
    let request = |container: &Container| container.resources.requests.get(resource);

    let gap = if snapshot.uses_pod_level(spec, metric) {
        match spec.total(|resources| resources.requests.get(resource)) {
            None => Some(Gap::Nowhere),
            Some(total) => (total == Quantity::ZERO).then_some(Gap::AllZero),
        }
    } else if counted().any(|container| request(container).is_none()) {
        return counted()
            .filter(|container| request(container).is_none() && !resized(container))
            .map(Gap::In)
            .collect();
    } else {
        // A container that is not there at all is another rule's finding.
        (counted().filter_map(request).max() == Some(Quantity::ZERO)).then_some(Gap::AllZero)
    };
    // The sum is over every pod that the selector matches, whoever owns it.
    let adds_to_sum = |other: &PodSpec| match snapshot.uses_pod_level(other, metric) {
        true => other.total(|resources| resources.requests.get(resource)) > Some(Quantity::ZERO),
        false => other.running().any(|container| metric.counts(container) && request(container) > Some(Quantity::ZERO)),
    };
    let made_up_for = |gap: &Gap| matches!(gap, Gap::AllZero) && snapshot.counts_foreign_pod(adds_to_sum);
    gap.filter(|gap| !counted().any(resized) && !made_up_for(gap)).into_iter().collect()
}

fn fault(snapshot: &Snapshot, hpa: &Hpa, metric: &Metric, resource: Resource, gap: Gap) -> Option<Fault> {
    let workload = snapshot.workload.found()?;
    let (target, pods, template) = (snapshot.target, snapshot.pods(), snapshot.template());
    let observed = !pods.current.is_empty();
    let container = if let Gap::In(container) = gap { Some(&container.name) } else { None };
    let forecast = pods.forecast.as_ref();
    let sidecar = forecast.zip(container).and_then(|(forecast, name)| forecast.sidecar(name));
    let declared = template.zip(container).is_some_and(|((_, template), name)| template.spec.container(name).is_some());
    let mut doubt = sidecar.and_then(|sidecar| sidecar.doubt).filter(|_| !observed);

    let (what, mut fix) = match (gap, sidecar) {
        (Gap::In(Container { name, .. }), Some(sidecar)) => {
            let product = sidecar.injector.product;
            let what = match doubt {
                Some(Doubt::NotSeen) => {
                    format!("{name} in {target} will have no {resource} request if {product} injects it")
                }
                Some(Doubt::DefaultsUnknown) => {
                    format!("{name} in {target} may have no {resource} request ({product}'s defaults are unknown)")
                }
                None if sidecar.defaults_dropped => {
                    format!(
                        "{name} in {target} has no {resource} request, as one annotation drops all {product} defaults"
                    )
                }
                None => format!("{name}, which {product} injects into {target}, has no {resource} request"),
            };
            (what, sidecar.fix(resource))
        }
        (Gap::In(Container { name, .. }), None) if declared || template.is_none() => (
            format!("container {name} of {target} has no {resource} request"),
            format!("set resources.requests.{resource} on container {name}"),
        ),
        (Gap::In(Container { name, .. }), None) => (
            format!("container {name}, injected into the pods of {target}, has no {resource} request"),
            "give it one through its injector or a LimitRange, and restart the pods".to_owned(),
        ),
        (Gap::Nowhere, _) => (
            format!("nothing in the pods of {target} has a {resource} request"),
            format!("set resources.requests.{resource} on the pod or a container"),
        ),
        (Gap::AllZero, _) => (
            format!("the {resource} requests that it counts in {target} add up to zero"),
            format!("set resources.requests.{resource} above zero"),
        ),
    };
    if container.is_none() && !observed {
        doubt = forecast.and_then(|forecast| forecast.sidecars.iter().find_map(|sidecar| sidecar.doubt));
    }
    // The index has no pods to check a prediction against, so only the controller's own complaint can confirm one.
    let predicted = sidecar.is_some() || doubt.is_some();
    if predicted && snapshot.view.origin == Origin::Index && !matches!(hpa.health, Health::Broken(_)) {
        return None;
    }
    // A LimitRange or an injector's setting came after the pods did.
    if observed
        && forecast.is_some_and(|f| {
            container.is_none_or(|name| f.spec.container(name).is_some())
                && gaps(snapshot, &f.spec, metric, resource).is_empty()
        })
    {
        fix = format!(
            "new pods should have one, so run `kubectl rollout restart {} -n {}`",
            target.for_kubectl(),
            hpa.meta.namespace
        );
    }

    let problem = format!("{} follows {resource} utilization, but {what}", hpa.meta.id);
    let field = container.filter(|_| declared).map_or(Field::Template, |name| Field::Container(name.clone()));
    let other_way = match container.is_some() && (sidecar.is_some() || !declared) && metric.container.is_none() {
        true => "use a ContainerResource metric for your own container",
        false => "use an averageValue target",
    };
    let fault = Fault::new(&hpa.meta, Field::Metric(metric.index), problem, fix)
        .or(other_way)
        .with(template.map_or(&workload.meta, |(holder, _)| holder), field)
        .with(&workload.meta, Field::Name)
        .about(container.map(|name| name.as_str()), resource.as_str())
        .advisory_if(doubt.is_some());
    Some(Fault { observed, ..fault })
}
