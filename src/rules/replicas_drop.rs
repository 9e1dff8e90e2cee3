use indoc::indoc;

use super::{AUTOSCALED, Fault, Field, Level, Rule, Settings};
use crate::model::{Workload, keys};
use crate::snapshot::{CountPurpose, Snapshot};

pub const RULE: Rule = Rule {
    id: "replicas-drop",
    level: Level::Warn,
    depends_on: AUTOSCALED,
    summary: "The replica count falls as a side effect",
    about: indoc! {"
        Nobody asked for fewer pods, but they go, and the HPA takes minutes to bring them back.
        Found:

        - A release turns autoscaling on, and so stops setting `spec.replicas`. The count falls back
          to 1. With kubectl the HPA may not be there yet, so any apply that takes the count to 1 by
          dropping the field is reported.
        - A workload is created with fewer replicas than its HPA last asked for, as when it is
          deleted and applied again.
        - An Argo Rollout with a `workloadRef` starts with fewer replicas than the Deployment that
          its `scaleDown` then empties."},
    fix: indoc! {"
        Put the count back with the `kubectl scale` command in the message. To avoid the drop, turn
        on [replica preservation](../policy.md#preserving-replicas) before the Helm release, or
        create the HPA first and remove the field as [replicas-overwrite](replicas-overwrite.md)
        says. Keep a Rollout's `scaleDown` at `never` until it has as many pods as the Deployment."},
    broken: example!("replicas-drop/broken"),
    fixed: example!("replicas-drop/fixed"),
    check,
    needs_a_write: true,
    ..Rule::DEFAULTS
};

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    let Some(workload) = snapshot.workload.found() else {
        return Vec::new();
    };
    let view = snapshot.view;
    let mut faults =
        Vec::from_iter(by_update(snapshot, workload).or_else(|| by_create(snapshot, workload)));
    if let Some(referenced) = workload
        .workload_ref
        .as_ref()
        .and_then(|id| view.get(id).found())
    {
        faults.extend(by_migration(workload, referenced));
    }
    let rollouts = view.referrers::<Workload>(snapshot.target);
    faults.extend(
        rollouts
            .into_iter()
            .filter_map(|rollout| by_migration(rollout, workload)),
    );
    faults
}

fn by_update(snapshot: &Snapshot, workload: &Workload) -> Option<Fault> {
    let update = snapshot.update?;
    let (from, to) = (update.stored.replicas?, workload.replicas?);
    // Zero is a pause.
    if to >= from || to == 0 {
        return None;
    }
    let id = &workload.meta.id;
    let stops_declaring = update.stored.declared.is_some() && workload.declared.is_none();
    let fault = |problem| {
        Fault::new(
            &workload.meta,
            Field::REPLICAS,
            problem,
            scale_command(workload, from),
        )
    };
    match update.purpose {
        CountPurpose::TurnsAutoscalingOn => {
            let fault = fault(format!(
                "{id} falls from {from} to {to} replicas as autoscaling is turned on"
            ));
            Some(fault.or(format!(
                "first label the namespace {}=preserve",
                keys::REPLICAS
            )))
        }
        // Under an HPA it is an overwrite, which has its own rule.
        CountPurpose::Unknown if stops_declaring && to == 1 && snapshot.hpas.is_empty() => {
            Some(fault(format!(
                "{id} falls from {from} replicas to 1, as its manifest no longer sets \
                 spec.replicas"
            )))
        }
        CountPurpose::Unknown | CountPurpose::Judged => None,
    }
}

fn by_create(snapshot: &Snapshot, workload: &Workload) -> Option<Fault> {
    let count = workload.replicas?;
    if !snapshot.is_created || count == 0 {
        return None;
    }
    let mut hpas = snapshot
        .hpas
        .iter()
        .map(|hpa| (hpa, snapshot.view.acting_hpa(hpa).status.desired_replicas));
    let (hpa, wanted) = hpas.find(|(_, wanted)| *wanted > count)?;
    let problem = format!(
        "{} starts at {}, though {} last asked for {}",
        workload.meta.id,
        replicas(count),
        hpa.meta.id,
        wanted
    );
    let fault = Fault::new(
        &workload.meta,
        Field::REPLICAS,
        problem,
        scale_command(workload, wanted),
    );
    Some(fault.with(&hpa.meta, Field::TARGET))
}

fn by_migration(rollout: &Workload, referenced: &Workload) -> Option<Fault> {
    let (starts_at, runs) = (rollout.replicas?, referenced.replicas?);
    if !rollout.scales_down_referenced || starts_at >= runs {
        return None;
    }
    let problem = format!(
        "{} has {} and will empty {}, which has {runs}",
        rollout.meta.id,
        replicas(starts_at),
        referenced.meta.id
    );
    let fix = "keep workloadRef.scaleDown at never until the Rollout has as many";
    let fault = Fault::new(
        &rollout.meta,
        Field::Path(&["spec", "workloadRef"]),
        problem,
        fix,
    );
    Some(
        fault
            .or(scale_command(rollout, runs))
            .with(&referenced.meta, Field::REPLICAS),
    )
}

fn replicas(count: i32) -> String {
    crate::text::counted(count.unsigned_abs() as usize, "replica")
}

fn scale_command(Workload { meta, .. }: &Workload, count: i32) -> String {
    format!(
        "run `kubectl scale {} --replicas={count} -n {}`",
        meta.id.for_kubectl(),
        meta.namespace
    )
}
