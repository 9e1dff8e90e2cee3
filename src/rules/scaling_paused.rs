use enumset::enum_set;
use indoc::indoc;

use super::{AUTOSCALED, Action, Edit, Fault, Field, Fix, Level, Rule, Settings};
use crate::model::{Canary, Hpa, Kind, ObjectRef, Pause, Workload};
use crate::snapshot::Snapshot;

pub const RULE: Rule = Rule {
    id: "scaling-paused",
    level: Level::Warn,
    depends_on: enum_set!(AUTOSCALED | Kind::Canary),
    summary: "The target is at zero replicas, so its HPA is off",
    about: indoc! {"
        An HPA never scales a workload up from zero: it reports `ScalingDisabled` and waits. That is
        a good way to pause, and a bad surprise later. The rule is silent where zero is normal: for
        KEDA, for a Flagger canary, and for an HPA that wakes its target. It does report a
        ScaledObject with `paused-replicas: \"0\"`, which no trigger wakes.

        Up to Kubernetes 1.35, any HPA with `minReplicas: 0` does. From 1.36 it wakes only a target
        that it took to zero itself, as its `ScaledToZero` condition shows, so a manifest's
        `replicas: 0` stops the service for good. That was read in Kubernetes' source, and not run.
        Where the version is unknown, as in a file, it is taken to be a current one."},
    fix: indoc! {"
        When the pause is over, scale the workload to 1 or more with `kubectl scale`. The HPA takes
        over from there. For a ScaledObject, remove the annotation instead."},
    broken: example!("scaling-paused/broken"),
    fixed: example!("scaling-paused/fixed"),
    check,
    ..Rule::DEFAULTS
};

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    let Some(workload) = snapshot.autoscaled() else {
        return Vec::from_iter(paused_at_zero(snapshot));
    };
    if workload.replicas != Some(0) || is_a_canary(snapshot) {
        return Vec::new();
    }
    let faults = snapshot
        .hpas
        .iter()
        .filter(|hpa| !wakes_it(snapshot, hpa))
        .map(|hpa| {
            let (id, count) = (&workload.meta.id, hpa.min_replicas.max(1));
            let problem = format!("{id} is at zero replicas, so {} is off", hpa.meta.id);
            let edit = Edit::new(&workload.meta, Action::Scale(count));
            let fix = Fix::new(format!("to resume, scale it to {count}"), [edit]).quoting_command();
            Fault::new(&hpa.meta, Field::TARGET, problem, fix).with(&workload.meta, Field::REPLICAS)
        });
    faults.collect()
}

/// KEDA deletes the HPA, and no trigger wakes the target.
fn paused_at_zero(snapshot: &Snapshot) -> Option<Fault> {
    let mut autoscalers = snapshot.view.referrers::<Hpa>(snapshot.target).into_iter();
    let paused = autoscalers.find(|it| it.pause().is_some_and(|it| it.replicas == Some(0)))?;
    let (meta, target) = (&paused.meta, snapshot.target);
    let problem = format!("{} holds {target} at zero, by paused-replicas", meta.id);
    let fault = Fault::new(
        meta,
        Field::Setting(Pause::REPLICAS.into()),
        problem,
        resume(paused)?,
    );
    Some(match snapshot.workload.found() {
        Some(workload) => fault.with(&workload.meta, Field::Name),
        None => fault,
    })
}

pub(super) fn resume(paused: &Hpa) -> Option<Fix> {
    let edit = Edit::new(
        &paused.meta,
        Action::Resume(paused.pause()?.annotations.clone()),
    );
    Some(Fix::new("to resume, remove the annotation", [edit]).quoting_command())
}

fn wakes_it(snapshot: &Snapshot, hpa: &Hpa) -> bool {
    hpa.is_by_keda() || snapshot.view.environment.controller().wakes_from_zero(hpa)
}

/// Where Canaries cannot be read, the copy that Flagger makes of the target tells.
fn is_a_canary(Snapshot { view, target, .. }: &Snapshot) -> bool {
    let primary = ObjectRef::new(target.kind, format!("{}-primary", target.name));
    let owner = view
        .get::<Workload>(&primary)
        .found()
        .and_then(|primary| primary.meta.owner.as_deref());
    owner.is_some_and(|owner| owner.group() == Kind::Canary.info().group)
        || !view.referrers::<Canary>(target).is_empty()
}
