use enumset::enum_set;
use indoc::indoc;

use super::{Fault, Level, MAY_BE_SUPPLIED, PODS, Rule, Settings, no_requests};
use crate::model::{Kind, Meta, Pod, PodTemplate, Purpose};
use crate::snapshot::{Forecast, INJECTORS, Snapshot};

pub const RULE: Rule = Rule {
    id: "pod-without-requests",
    level: Level::Warn,
    depends_on: enum_set!(PODS | Kind::DaemonSet | Kind::CronJob),
    summary: "A pod that no Deployment or StatefulSet makes has no cpu or memory request",
    about: indoc! {"
        This is [no-requests](no-requests.md) for every other way that a person makes a pod: a Pod, a
        Job, a CronJob, a DaemonSet, a ReplicaSet, a ReplicationController or an Argo Rollout that
        nothing owns. What counts as a request is the same.

        The API server never sends the guard a pod that has an owner, and admits these kinds while the
        guard is down (but for Rollouts), so no controller waits for it.

        Set to `deny`, it rejects `kubectl run` without requests. It still only warns of Helm's and Argo
        CD's hooks and of `kubectl debug`, and it is silent for `helm test`."},
    fix: indoc! {"
        Set `resources.requests` on the main container. For `kubectl run`, add `--override-type=strategic`
        and `--overrides` with the container's name and its requests. A LimitRange with a
        `defaultRequest` settles it for the whole namespace."},
    broken: example!("pod-without-requests/broken"),
    fixed: example!("pod-without-requests/fixed"),
    check,
    is_about_any_pod: true,
    beyond_files: Some(MAY_BE_SUPPLIED),
    ..Rule::DEFAULTS
};

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    let fault = match snapshot.target.kind {
        Kind::Pod => of_pod(snapshot),
        kind if kind.is_judged_as_pods() || kind == Kind::Rollout => of_workload(snapshot),
        _ => None,
    };
    Vec::from_iter(fault.and_then(by_purpose))
}

fn of_workload(snapshot: &Snapshot) -> Option<Fault> {
    // The workload that a Rollout refers to answers for their template.
    snapshot.workload.found()?.template.as_ref()?;
    no_requests::of_template(snapshot)
}

fn of_pod(snapshot: &Snapshot) -> Option<Fault> {
    let pod = snapshot.view.get::<Pod>(snapshot.target).found()?;
    if pod.is_finished() || pod.terminating {
        return None;
    }
    // The injectors have been at it by now, and their sidecars are not its own.
    let mut template = PodTemplate {
        spec: pod.spec.clone(),
        ..PodTemplate::default()
    };
    let mut containers = template.spec.containers.into_vec();
    containers.retain(|container| {
        INJECTORS
            .iter()
            .all(|injector| container.name != injector.container)
    });
    template.spec.containers = containers.into();
    if no_requests::supplies(
        &Forecast::predicted(snapshot.view, &template).spec,
        &template,
    ) {
        return None;
    }
    no_requests::fault(&pod.meta, &template)
}

fn by_purpose(fault: Fault) -> Option<Fault> {
    let Meta { owner, purpose, .. } = &fault.subject.object;
    match purpose {
        _ if owner.is_some() => None,
        Purpose::Test { .. } => None,
        // A denial would stop a release halfway, or somebody who is mending an outage.
        Purpose::Hook | Purpose::Debugging => Some(fault.uncertain()),
        Purpose::Lasting => Some(fault),
    }
}
