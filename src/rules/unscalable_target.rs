use super::{Fault, Field, Level, Rule, Settings};
use crate::model::{Hpa, Kind, Kinds, ObjectRef};
use crate::snapshot::{KindStatus, Origin, Snapshot};

pub const RULE: Rule = Rule {
    id: "unscalable-target",
    level: Level::Deny,
    rests_on: Kinds::of(&[Kind::Crd, Kind::ReplicaSet]),
    summary: "The HPA's target can never be scaled",
    about: "
        The API server does not look at `scaleTargetRef`, and the controller then reports `FailedGetScale` for ever. Found:

        - a kind without the `/scale` subresource, such as a DaemonSet or a Job;
        - a kind that the controller cannot resolve. It takes the exact spelling or all lower case, so `statefulset` works
          and `Statefulset` does not;
        - a group that does not serve the kind, such as `extensions`. The version is ignored: `apps/v1beta1` works;
        - a ReplicaSet that a Deployment owns, because the Deployment writes the count back.

        A custom kind that is not installed yet, or whose `/scale` reports no selector, only warns. A
        DeploymentConfig needs no group, since OpenShift's controller accepts it without one.",
    fix: "
        Point `scaleTargetRef` at a Deployment, a StatefulSet, or a custom resource whose CRD has the `scale` subresource
        with a `labelSelectorPath`.",
    broken: example!("unscalable-target/broken"),
    fixed: example!("unscalable-target/fixed"),
    check,
};

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    snapshot.claimants.iter().filter_map(|hpa| fault(snapshot, hpa)).collect()
}

fn fault(snapshot: &Snapshot, hpa: &Hpa) -> Option<Fault> {
    const SCALABLE: &str = "target a Deployment, a StatefulSet or a custom kind that has /scale";
    let target = &hpa.target;
    let environment = snapshot.view.environment;
    let fault = |why: &str, fix: String| {
        let problem = format!("{} targets {target}, {why}", hpa.meta.id);
        // Moving from one dead target to another is a new fault.
        Fault::new(&hpa.meta, Field::TARGET, problem, fix).about(Some(&target.name), target.kind_name())
    };
    let not_installed = || fault("a kind that is not installed", "install its CRD, or correct scaleTargetRef".into());
    let workload = snapshot.workload.found();

    Some(match target.other.as_deref().map(|kind| (kind, environment.kind_status(kind))) {
        None if !target.kind.is_scalable() => fault("a kind that has no /scale", SCALABLE.into()),
        None if workload.is_none() && !environment.may_serve(target.kind) => not_installed().advisory_if(true),
        None => {
            let owner = workload?.meta.owner.as_deref().filter(|_| target.kind == Kind::ReplicaSet)?;
            matches!(owner.kind, Kind::Deployment | Kind::Rollout).then_some(())?;
            fault(&format!("whose count {owner} writes back"), format!("target {owner} instead"))
        }
        Some((_, KindStatus::Served(custom))) if !target.spells(&custom.served.kind) => {
            fault("a spelling that the controller cannot resolve", format!("set kind: {}", custom.served.kind))
        }
        Some((_, KindStatus::Served(custom))) if !custom.scalable => {
            fault("a kind that has no /scale", SCALABLE.into())
        }
        Some((_, KindStatus::Served(_))) => {
            workload.filter(|workload| workload.selector.is_none() && snapshot.view.origin != Origin::Files)?;
            let fix = "set labelSelectorPath in the CRD's scale subresource, and have its operator fill that field";
            fault("whose /scale reports no selector", fix.into()).advisory_if(true)
        }
        Some((kind, status)) => match meant(target) {
            Some(meant) if kind.is_beyond_crds() || kind.group == meant.info().group => {
                let fix = format!("set apiVersion: {} and kind: {}", meant.api_version(), meant.info().name);
                fault(&format!("which the API group {:?} does not serve", kind.group), fix)
            }
            _ if kind.is_beyond_crds() => {
                fault(&format!("which the API group {:?} does not serve", kind.group), SCALABLE.into())
            }
            _ if matches!(status, KindStatus::NotServed) => not_installed().advisory_if(true),
            _ => return None,
        },
    })
}

/// The scalable kind that a wrong reference most resembles.
fn meant(target: &ObjectRef) -> Option<Kind> {
    let spelt = target.kind_name().to_ascii_lowercase();
    let alias = match &*spelt {
        "deploy" => Some(Kind::Deployment),
        "sts" => Some(Kind::StatefulSet),
        "rs" => Some(Kind::ReplicaSet),
        _ => None,
    };
    let near = |kind: &Kind| strsim::osa_distance(&spelt, &kind.info().name.to_ascii_lowercase()) <= 2;
    alias.or_else(|| Kind::ALL.iter().copied().filter(|kind| kind.is_scalable()).find(near))
}
