use indoc::indoc;

use super::{AUTOSCALED, Action, Edit, Fault, Field, Fix, Level, Rule, Settings};
use crate::model::{Hpa, Kind, ObjectRef, Workload};
use crate::snapshot::{Presence, Snapshot};
use crate::text::likeness;

pub const RULE: Rule = Rule {
    id: "missing-target",
    level: Level::Warn,
    depends_on: AUTOSCALED,
    summary: "The HPA's target does not exist",
    about: indoc! {"
        The HPA reports `FailedGetScale` until its target appears. That is harmless for a moment,
        since Helm and Argo CD write an HPA before a StatefulSet, so this rule never denies. It is
        not harmless when the name is misspelt, or the workload has been renamed."},
    fix: indoc! {"
        Correct `scaleTargetRef`. The message says if a DaemonSet has the name. Otherwise it
        suggests, of the workloads that have no HPA, the nearest or the only one. `check` and
        `audit -A` also name another namespace that has the target. The webhook does not, since
        the writer may have no right to know."},
    broken: example!("missing-target/broken"),
    fixed: example!("missing-target/fixed"),
    check,
    shows_in_hpa_status: true,
    ..Rule::DEFAULTS
};

/// A suggestion is not worth a scan of a huge namespace for each of its HPAs.
const MAX_OBJECTS: usize = 1000;

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    let Snapshot { target, view, .. } = snapshot;
    if !matches!(snapshot.workload, Presence::Absent) || !view.environment.may_serve(target.kind) {
        return Vec::new();
    }
    let faults = snapshot.hpas.iter().map(|hpa| {
        let (evidence, fixes) = explain(snapshot, hpa);
        let problem = format!(
            "{} targets {target}, which {}{evidence}",
            hpa.meta.id, view.absence
        );
        Fault {
            fixes,
            ..Fault::new(&hpa.meta, Field::TARGET, problem, "").uncertain()
        }
    });
    faults.collect()
}

/// What else is known of the name, and the fixes.
fn explain(snapshot: &Snapshot, hpa: &Hpa) -> (String, Vec<Fix>) {
    let Snapshot { target, view, .. } = snapshot;
    let daemon_set = ObjectRef::new(Kind::DaemonSet, target.name.clone());
    if view.get::<Workload>(&daemon_set).found().is_some() {
        return (
            format!(", and {daemon_set} cannot be autoscaled"),
            vec![Fix::new(
                format!("delete {}", hpa.meta.id),
                [Edit::new(&hpa.meta, Action::Delete)],
            )],
        );
    }
    if let Some(home) = view.environment.homes.get(target)
        && home != view.namespace.name()
    {
        let evidence = format!(
            " for namespace {}, only for namespace {home}",
            view.namespace.name()
        );
        return (
            evidence,
            vec![format!("put {} in namespace {home}", hpa.meta.id).into()],
        );
    }
    let Some(other) = likeliest(snapshot) else {
        return (
            String::new(),
            vec!["create it, or correct scaleTargetRef".into()],
        );
    };
    let mut text = format!("point scaleTargetRef at {other}");
    if other.kind_name() == target.kind_name() && other.group() != target.group() {
        text += &format!(" in the group {}", other.group());
    }
    (
        String::new(),
        vec![
            "create it".into(),
            Fix::new(text, Edit::retarget(hpa, other)),
        ],
    )
}

/// Of the workloads that have no HPA, the one with the nearest name, or else the only one.
fn likeliest<'a>(snapshot: &Snapshot<'a>) -> Option<&'a ObjectRef> {
    let Snapshot { target, view, .. } = snapshot;
    let size: usize = view.layers.iter().map(|layer| layer.inventory.len()).sum();
    if size > MAX_OBJECTS {
        return None;
    }
    let mut free = Vec::new();
    for Workload { meta, .. } in view.all::<Workload>() {
        let is_a_part = meta.id.kind == Kind::ReplicaSet && meta.controller.is_some();
        if meta.id.kind.is_scalable() && !is_a_part && !view.is_autoscaled(&meta.id) {
            free.push(&meta.id);
        }
    }
    let scored = free.iter().filter_map(|id| {
        Some((
            likeness(&target.name, &id.name)?,
            id.kind != target.kind,
            *id,
        ))
    });
    match (scored.min(), &free[..]) {
        (Some((.., id)), _) | (None, &[id]) => Some(id),
        _ => None,
    }
}
