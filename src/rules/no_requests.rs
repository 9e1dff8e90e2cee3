use indoc::indoc;

use super::{
    Basis, Edit, Fault, Field, Fix, Level, MAY_BE_SUPPLIED, PODS, Rule, Settings, measured,
};
use crate::model::{Kind, Meta, PodSpec, PodTemplate, Resource};
use crate::snapshot::{Pods, Snapshot};

pub const RULE: Rule = Rule {
    id: "no-requests",
    level: Level::Deny,
    depends_on: PODS,
    summary: "None of a workload's own containers has a cpu or memory request",
    about: indoc! {"
        Pods without requests are scheduled as if they cost nothing, are the first to be evicted,
        give the cluster autoscaler no reason to add a node, and cannot be autoscaled on
        utilization. The rule looks at Deployments and StatefulSets, with or without an HPA.
        [pod-without-requests](pod-without-requests.md) covers the other ways to make a pod.

        One request on one container or native sidecar is enough. It may come from a limit, a
        LimitRange, a VPA, pod-level resources, or a mutating webhook whose work shows on the
        running pods. Injected sidecars and an `istio-proxy` stub are not the workload's own."},
    fix: indoc! {"
        Set `resources.requests` on the main container, or give the namespace a LimitRange with a
        `defaultRequest`. That changes only new pods, so the rule warns until the old ones are
        restarted. Where the pods are measured, `audit` gives requests from their use.

        If a mutating webhook or policy adds requests to your pods, turn on the
        [pod preview](../pod-preview.md), so that a first install is not denied."},
    broken: example!("no-requests/broken"),
    fixed: example!("no-requests/fixed"),
    check,
    beyond_files: Some(MAY_BE_SUPPLIED),
    ..Rule::DEFAULTS
};

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    if !matches!(snapshot.target.kind, Kind::Deployment | Kind::StatefulSet) {
        return Vec::new();
    }
    Vec::from_iter(of_template(snapshot))
}

pub(super) fn of_template(snapshot: &Snapshot) -> Option<Fault> {
    let (workload, template) = snapshot.template()?;
    if supplies(&template.spec, template) {
        return None;
    }
    let is_resized = |container| {
        Resource::BOTH
            .into_iter()
            .any(|resource| snapshot.vpa_for(container, resource).is_some())
    };
    if template.own_containers().any(is_resized) {
        return None;
    }
    let pods = snapshot.pods();
    if supplies(&pods.forecast()?.spec, template) {
        let mut running = pods.current.iter().filter(|pod| !pod.is_finished());
        return running
            .any(|pod| !supplies(&pod.spec, template))
            .then(|| of_old_pods(workload));
    }
    let mut fault = fault(workload, template)?;
    // The running pods have theirs from a mutating webhook, or from something that has gone.
    if supplies(pods.spec()?, template) {
        pods.next()?;
        fault.problem += ", from its next pod on";
        fault = fault.uncertain();
    } else if pods.current.is_empty() {
        fault = unless_mutated(pods, fault);
    }
    // The other kinds' templates cannot be changed, or not for the pods that run.
    if Edit::restart(workload).is_some() || workload.id.kind == Kind::Rollout {
        let first = &template.own_containers().next()?.name;
        if let Some(fix) = measured::requests(snapshot, first, &Resource::BOTH) {
            fault.fixes[0] = fix;
        }
    }
    Some(fault)
}

/// Only warns of a forecast that the running pods speak against.
pub(super) fn unless_mutated(pods: &Pods, mut fault: Fault) -> Fault {
    if fault.basis != Basis::Forecast || !pods.may_get_requests() {
        return fault;
    }
    fault.problem += ", unless it gets one as the running pods did";
    fault.uncertain()
}

/// A LimitRange gives nothing to the pods that came before it.
fn of_old_pods(workload: &Meta) -> Fault {
    let problem = format!(
        "pods of {} run with no cpu or memory request, though new ones will have one",
        workload.id
    );
    let fix = Fix::new("restart them", Edit::restart(workload)).quoting_command();
    Fault::new(workload, Field::Template, problem, fix)
        .based_on(Basis::RunningPods)
        .uncertain()
}

/// Whether `spec` has a request for the pod, or for one of the template's own containers.
pub(super) fn supplies(spec: &PodSpec, template: &PodTemplate) -> bool {
    let mut own = template
        .own_containers()
        .filter_map(|own| spec.container(&own.name));
    spec.pod_level
        .as_ref()
        .is_some_and(|level| level.requests_something())
        || own.any(|container| container.resources.requests_something())
}

pub(super) fn fault(holder: &Meta, template: &PodTemplate) -> Option<Fault> {
    let first = template.own_containers().next()?;
    let problem = format!("no container of {} has a cpu or memory request", holder.id);
    let fix = format!("set resources.requests on container {}", first.name);
    let fault = Fault::new(holder, Field::Container(first.name.clone()), problem, fix);
    Some(
        fault
            .or("give the namespace a LimitRange with defaultRequest, then restart any pods")
            .based_on(Basis::Forecast),
    )
}
