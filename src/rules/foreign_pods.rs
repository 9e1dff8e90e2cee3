use super::{Fault, Field, Level, POD_EVIDENCE, Rule, Settings};
use crate::model::{Hpa, Kind, Meta, ObjectRef, Pod, Workload};
use crate::snapshot::Snapshot;

pub const RULE: Rule = Rule {
    id: "foreign-pods",
    level: Level::Warn,
    rests_on: POD_EVIDENCE,
    summary: "The target's selector also matches pods of something else",
    about: "
        The controller picks pods by label alone and never reads their owner. Pods of another Deployment, a Job, a CronJob
        or a bare pod that match the target's selector enter the average, and a single one without requests breaks a
        utilization metric, even after it has finished.",
    fix: "
        Take the shared label off the other pods, or create the workload again with a narrower selector. Delete finished Job
        pods, for instance with `ttlSecondsAfterFinished`.",
    broken: example!("foreign-pods/broken"),
    fixed: example!("foreign-pods/fixed"),
    check,
};

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    let Some(workload) = snapshot.autoscaled() else { return Vec::new() };
    // A custom resource may well make its pods through a Deployment, so only its stray pods are reported.
    let makers = snapshot.captured().iter().filter(|other| other.replicas != Some(0) && snapshot.template().is_some());
    let makers = makers.map(|other| other.meta.clone());
    let mut strangers: Vec<Meta> =
        makers.chain(snapshot.pods().foreign.iter().map(|pod| root(snapshot, pod))).collect();
    strangers.sort_by(|a, b| a.id.cmp(&b.id));
    strangers.dedup_by(|a, b| a.id == b.id);
    // With an HPA of its own it is an overlap, which is worse and has its own rule.
    strangers.retain(|stranger| snapshot.view.referrers::<Hpa>(&stranger.id).is_empty());

    let pairs = snapshot.hpas.iter().flat_map(|hpa| strangers.iter().map(move |stranger| (hpa, stranger)));
    let faults = pairs.map(|(hpa, stranger)| {
        let pods = if stranger.id.kind == Kind::Pod { "" } else { "the pods of " };
        let problem = format!(
            "the selector of {} also matches {pods}{}, which {} then counts",
            workload.meta.id, stranger.id, hpa.meta.id
        );
        Fault::new(&hpa.meta, Field::TARGET, problem, format!("change the pod labels of {}", stranger.id))
            .or("narrow the selector")
            .with(&workload.meta, Field::SELECTOR)
            .with(stranger, Field::Template)
    });
    faults.collect()
}

/// What a person would say the pod belongs to: the Deployment and not its ReplicaSet.
fn root(snapshot: &Snapshot, pod: &Pod) -> Meta {
    let mut meta = pod.meta.clone();
    // Bounded, since owners can form a cycle.
    for _ in 0..2 {
        let Some(owner) = meta.owner.clone() else { break };
        let known = snapshot.view.get::<Workload>(&owner).found().or_else(|| {
            // Jobs are not read, but a CronJob names its own after itself.
            let (name, _) = owner.name.rsplit_once('-').filter(|_| owner.kind == Kind::Job)?;
            snapshot.view.get(&ObjectRef::new(Kind::CronJob, name)).found()
        });
        meta = known.map_or_else(|| Meta::new((*owner).clone(), meta.namespace.clone()), |known| known.meta.clone());
    }
    meta
}
