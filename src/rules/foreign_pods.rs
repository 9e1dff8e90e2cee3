use enumset::enum_set;
use indoc::indoc;

use super::{Fault, Field, Level, PODS, Rule, Settings};
use crate::model::{Kind, Meta, ObjectRef, Pod, Purpose, Selector, Workload};
use crate::snapshot::Snapshot;

pub const RULE: Rule = Rule {
    id: "foreign-pods",
    level: Level::Warn,
    depends_on: enum_set!(PODS | Kind::Hpa),
    summary: "The target's selector also matches pods of something else",
    about: indoc! {"
        The controller picks pods by label alone and never reads their owner. Pods of another
        Deployment, a Job, a CronJob or a bare pod that match the target's selector enter the
        average, and a single one without requests breaks a utilization metric, even after it has
        finished. A Helm test pod is passed over only if `hook-succeeded` deletes it. An Argo
        Rollout and its `workloadRef` share labels by design."},
    fix: indoc! {"
        Take the shared label off the other pods. If their own selector needs it, one of the two
        workloads has to be created anew, since a stored selector cannot be edited.
        Delete finished Job pods, for instance with `ttlSecondsAfterFinished`."},
    broken: example!("foreign-pods/broken"),
    fixed: example!("foreign-pods/fixed"),
    check,
    shows_in_hpa_status: true,
    max_per_target: 16,
    is_about_any_pod: true,
    ..Rule::DEFAULTS
};

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    let Some(workload) = snapshot.autoscaled() else {
        return Vec::new();
    };
    let mut faults = Vec::new();
    for stranger in strangers(snapshot) {
        let pods = if stranger.id.kind == Kind::Pod {
            ""
        } else {
            "the pods of "
        };
        for hpa in &snapshot.hpas {
            let problem = format!(
                "the selector of {} also matches {pods}{}, which {} then counts",
                workload.meta.id, stranger.id, hpa.meta.id
            );
            let fault = Fault::new(
                &hpa.meta,
                Field::TARGET,
                problem,
                fix(snapshot, workload, &stranger),
            )
            .with(&workload.meta, Field::SELECTOR)
            .with(&stranger, Field::Template);
            faults.push(fault);
        }
    }
    faults
}

fn fix(snapshot: &Snapshot, workload: &Workload, stranger: &Meta) -> String {
    let (view, id) = (snapshot.view, &stranger.id);
    if matches!(stranger.purpose, Purpose::Test { .. }) {
        return "give it the annotation helm.sh/hook-delete-policy: hook-succeeded".to_owned();
    }
    let theirs = view
        .get::<Workload>(id)
        .found()
        .and_then(|other| view.selector_of(other));
    let is_free = |key: &str| {
        theirs.is_none_or(|selector| selector.required().all(|(needed, _)| needed != key))
    };
    let shared = view
        .selector_of(workload)
        .into_iter()
        .flat_map(Selector::required);
    match shared.map(|(key, _)| key).find(|key| is_free(key)) {
        Some(key) if id.kind != Kind::Job => format!("change the pod labels of {id}: drop {key}"),
        _ => format!("create {id} anew with other pod labels"),
    }
}

/// The owners of the other pods that the target's selector matches, now or later.
fn strangers(snapshot: &Snapshot) -> Vec<Meta> {
    let mut strangers = Vec::new();
    // A custom resource may well make its pods through a Deployment, so only its stray pods are
    // reported.
    if snapshot.template().is_some() {
        let running = snapshot
            .captured()
            .iter()
            .filter(|other| other.replicas != Some(0));
        strangers.extend(running.map(|other| other.meta.clone()));
    }
    strangers.extend(
        snapshot
            .pods()
            .foreign
            .iter()
            .map(|pod| root(snapshot, pod)),
    );
    strangers.sort_by(|a, b| a.id.cmp(&b.id));
    strangers.dedup_by(|a, b| a.id == b.id);
    // A Rollout shares its labels with its `workloadRef` by design.
    let referenced = snapshot
        .workload
        .found()
        .and_then(|own| own.workload_ref.as_deref());
    let rollouts = snapshot.view.referrers::<Workload>(snapshot.target);
    strangers.retain(|stranger| {
        Some(&stranger.id) != referenced
            && rollouts
                .iter()
                .all(|rollout| rollout.meta.id != stranger.id)
    });
    strangers.retain(|stranger| {
        stranger.purpose
            != Purpose::Test {
                is_deleted_on_success: true,
            }
    });
    // With an HPA of its own it is an overlap, which is worse and has its own rule.
    strangers.retain(|stranger| !snapshot.view.is_autoscaled(&stranger.id));
    strangers
}

/// What a person would say the pod belongs to: the Deployment and not its ReplicaSet.
fn root(snapshot: &Snapshot, pod: &Pod) -> Meta {
    let mut meta = pod.meta.clone();
    // Bounded, since owners can form a cycle.
    for _ in 0..2 {
        let Some(owner) = meta.controller.clone() else {
            break;
        };
        meta = match snapshot
            .view
            .get::<Workload>(&owner)
            .found()
            .or_else(|| parent_by_name(snapshot, &owner))
        {
            Some(known) => known.meta.clone(),
            None => Meta::new(ObjectRef::clone(&owner), meta.namespace),
        };
    }
    meta
}

/// Jobs are not read, and other workloads' ReplicaSets may not be. But each is named after its
/// parent.
fn parent_by_name<'a>(snapshot: &Snapshot<'a>, child: &ObjectRef) -> Option<&'a Workload> {
    let kinds: &[Kind] = match child.kind {
        Kind::Job => &[Kind::CronJob],
        Kind::ReplicaSet => &[Kind::Deployment, Kind::Rollout],
        _ => return None,
    };
    let (name, _) = child.name.rsplit_once('-')?;
    kinds
        .iter()
        .find_map(|kind| snapshot.view.get(&ObjectRef::new(*kind, name)).found())
}
