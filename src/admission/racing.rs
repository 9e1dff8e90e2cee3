//! Which writes could break autoscaling together with another that is under review at once.

use std::collections::BTreeSet;

use crate::cluster::{Attempt, Pending, Side};
use crate::model::{Hpa, Kind, Object, ObjectRef, PodTemplate, Resource, Workload};
use crate::policy::{Change, Policy};
use crate::rules::{Level, RuleId};
use crate::snapshot::{INJECTORS, MAX_NEIGHBOURS, Snapshot, View};

/// A Lease that another write may hold.
pub(super) struct Rival {
    pub side: Side,
    pub target: ObjectRef,
}

/// The write as its Lease describes it. `None` if it needs no Lease.
pub(super) fn pending_write(
    policy: &Policy,
    change: &Change,
    attempt: &Attempt,
    view: &View,
) -> Option<Pending> {
    let (levels, _) = policy.levels_in(view.namespace);
    let can_race = |rule: &RuleId| rule.rule().needs_target_lease && levels.of(*rule) != Level::Off;
    if change.dry_run
        || change.object.id().kind.is_judged_as_pods()
        || !RuleId::ALL.iter().any(can_race)
    {
        return None;
    }
    let stored = change.stored.as_ref();
    let (target, replaces) = match &change.object {
        Object::Hpa(hpa) if changes_target_or_metrics(hpa, stored.and_then(Object::get)) => {
            (&hpa.target, hpa.replaces.to_vec())
        }
        Object::Workload(workload)
            if may_break_an_hpa(workload, stored.and_then(Object::get), view) =>
        {
            (&workload.meta.id, Vec::new())
        }
        _ => return None,
    };
    view.environment.resolves(target).then(|| Pending {
        meta: change.object.meta().clone(),
        target: target.clone(),
        replaces,
        attempt: attempt.clone(),
    })
}

/// Whether the HPA asks something of a target that it did not ask before.
fn changes_target_or_metrics(hpa: &Hpa, stored: Option<&Hpa>) -> bool {
    hpa.pause().is_none()
        && stored.is_none_or(|stored| {
            stored.pause().is_some() || !stored.aims_like(hpa) || stored.metrics != hpa.metrics
        })
}

fn may_break_an_hpa(workload: &Workload, stored: Option<&Workload>, view: &View) -> bool {
    let Some(template) = &workload.template else {
        return false;
    };
    match stored.and_then(|stored| stored.template.as_ref()) {
        Some(stored) => !stored.makes_same_pods(template),
        // Creates come in bursts, and nearly any HPA is fine with pods that request everything.
        None => may_lack_a_request(template, view),
    }
}

fn may_lack_a_request(template: &PodTemplate, view: &View) -> bool {
    let has_gap = template.spec.running().any(|container| {
        let requests = container.resources.defaulted().requests;
        requests.get(Resource::Cpu).is_none() || requests.get(Resource::Memory).is_none()
    });
    has_gap
        || INJECTORS
            .iter()
            .any(|injector| injector.is_wanted(template, view))
}

/// The writes on the other side of this one's target, or of a workload that shares its template.
pub(super) fn rivals(change: &Change, view: &View, holds_lease: bool) -> Vec<Rival> {
    let (side, target, sharing): (_, _, Vec<&ObjectRef>) = match &change.object {
        // It has not learnt of the target's latest HPA by taking the Lease over.
        Object::Hpa(hpa) if !holds_lease => (Side::Hpa, &hpa.target, Vec::new()),
        Object::Hpa(hpa) => {
            let target = view.get::<Workload>(&hpa.target).found();
            let referenced = target.and_then(|target| target.workload_ref.as_deref());
            (Side::Workload, &hpa.target, Vec::from_iter(referenced))
        }
        Object::Workload(workload) => {
            let rollouts = view.referrers::<Workload>(&workload.meta.id).into_iter();
            (
                Side::Hpa,
                &workload.meta.id,
                rollouts.map(|rollout| &rollout.meta.id).collect(),
            )
        }
        _ => return Vec::new(),
    };
    as_rivals(side, [target].into_iter().chain(sharing))
}

/// The HPAs of the workloads that share pods with this HPA's target.
pub(super) fn overlapping_rivals(change: &Change, view: &View) -> Vec<Rival> {
    let Some(hpa) = change.object.get::<Hpa>() else {
        return Vec::new();
    };
    let snapshot = Snapshot::new(view, &hpa.target, None);
    let mut others = snapshot.capturing();
    others.extend(snapshot.captured());
    let ids = others.into_iter().map(|other| &other.meta.id);
    as_rivals(
        Side::Hpa,
        ids.filter(|id| **id != hpa.target && id.kind != Kind::ReplicaSet),
    )
}

fn as_rivals<'a>(side: Side, targets: impl Iterator<Item = &'a ObjectRef>) -> Vec<Rival> {
    let targets = BTreeSet::from_iter(targets)
        .into_iter()
        .take(MAX_NEIGHBOURS);
    targets
        .map(|target| Rival {
            side,
            target: target.clone(),
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::RuleLevel;
    use crate::testing::{World, deployment, hpa};

    const APP: &str = "containers: [{name: app, resources: {requests: {cpu: 1, memory: 1Gi}}}]";

    fn locks(world: &World, change: &Change) -> bool {
        pending_write(&world.policy, change, &Attempt::default(), &world.view()).is_some()
    }

    #[test]
    fn an_hpa_takes_the_lease_when_it_asks_something_new_of_a_scalable_target() {
        let mut world = World::new(&(deployment("", APP) + &hpa("first", "")));
        let first_with = |from, to| world.write(&hpa("first", "").replace(from, to));
        let second = world.write(&hpa("second", ""));
        assert!(locks(&world, &second));
        assert!(locks(&world, &first_with("name: web", "name: api")));
        let memory = "{type: Resource, resource: {name: memory, target: {averageValue: 1Gi}}}";
        assert!(locks(&world, &world.write(&hpa("first", memory))));

        assert!(!locks(
            &world,
            &first_with("maxReplicas: 5", "maxReplicas: 9")
        ));
        assert!(!locks(&world, &first_with("Deployment", "DaemonSet")));
        assert!(!locks(
            &world,
            &Change {
                dry_run: true,
                ..second.clone()
            }
        ));
        for rule in RuleId::ALL {
            world.policy.levels = world.policy.levels.with(RuleLevel(*rule, Level::Off));
        }
        assert!(!locks(&world, &second));
    }

    #[test]
    fn a_workload_takes_the_lease_when_its_pods_change_or_start_with_a_gap() {
        let (sized, cpu_only) = (
            deployment("", APP),
            deployment("", APP).replace(", memory: 1Gi", ""),
        );
        let (empty, stored) = (World::new(&hpa("web", "")), World::new(&sized));
        assert!(!locks(&empty, &empty.write(&sized)));
        assert!(locks(&empty, &empty.write(&cpu_only)));
        assert!(!locks(&stored, &stored.write(&sized)));
        assert!(locks(&stored, &stored.write(&cpu_only)));
    }
}
