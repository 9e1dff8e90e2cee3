use enumset::enum_set;
use indoc::indoc;

use super::{Action, Certainty, Edit, Fault, Field, Fix, Level, Rule, Settings, kubectl};
use crate::model::{Health, Hpa, Keda, Kind, Metric, keys};
use crate::snapshot::{Presence, Snapshot};

pub const RULE: Rule = Rule {
    id: "duplicate-hpa",
    level: Level::Deny,
    depends_on: enum_set!(Kind::Hpa),
    summary: "Two HPAs have the same target",
    about: indoc! {"
        When two HPAs select the same pods the controller stops **both** with `AmbiguousSelector`,
        so adding a second one switches off the one that worked. It is easy to do: a chart's own HPA
        beside one from KEDA, or a renamed file whose old object was never pruned.

        Targets are compared as the controller resolves them: by group, kind and name.
        `apps/v1beta1` and `deployment` name the same target as `apps/v1` and `Deployment`. Two HPAs
        that are written at the same moment are caught too, across replicas of hpa-guard.

        A KEDA ScaledObject counts as the HPA that it will become, and as one with the HPA that it
        owns or adopts. While it is paused it has none. While it is broken and has no HPA, or is
        being deleted, it only draws a warning."},
    fix: indoc! {"
        Keep one HPA and give it all the metrics; it follows whichever asks for the most pods.

        Helm and Flux create the new object before they delete the old one. To rename an HPA
        where the guard [cannot see the release](../releases.md), annotate the new one with
        `hpa-guard.io/replaces: <old name>`. The conflict between those two is then only a warning.

        [KEDA](../keda.md) says how to move to a ScaledObject, and back."},
    broken: example!("duplicate-hpa/broken"),
    fixed: example!("duplicate-hpa/fixed"),
    check,
    shows_in_hpa_status: true,
    denies_owned_objects: true,
    needs_target_lease: true,
    ..Rule::DEFAULTS
};

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    let mut faults = Vec::new();
    // Pairing each with the first few names them all, and keeps the count linear.
    for (index, first) in snapshot.hpas.iter().enumerate() {
        for second in snapshot.view.resolvable(&snapshot.all_hpas).skip(index + 1) {
            let problem = format!(
                "{} and {} both target {}, and the controller stops both",
                describe(first),
                describe(second),
                snapshot.target
            );
            let edits = if snapshot.all_hpas.len() == 2 {
                merge(first, second)
            } else {
                None
            };
            let fix = Fix::new(
                "keep one HPA with all the metrics",
                edits.unwrap_or_default(),
            );
            let fault = conflict(first, second, problem, fix);
            faults.push(with_keda(snapshot, fault, first, second));
        }
    }
    faults.extend(refused_halfway(snapshot));
    faults
}

/// Helm creates before it deletes, and KEDA's own webhook knows nothing of what comes next.
fn refused_halfway(snapshot: &Snapshot) -> Option<Fault> {
    let view = snapshot.view;
    let is_new = |it: &&&Hpa| it.meta.id.kind == Kind::ScaledObject && view.is_written(&it.meta.id);
    let new = snapshot.hpas.iter().find(is_new)?;
    let mut deleted = view.deleted_autoscalers(snapshot.target).into_iter();
    let old = deleted
        .find(|it| it.scaled_object_id().is_none() && !it.is_overlooked() && !new.adopts(it))?;
    let problem = format!(
        "{} is created before {} is deleted, so KEDA's webhook will fail the release",
        new.meta.id, old.meta.id
    );
    let fix = match old.meta.id.kind {
        Kind::Hpa => adopt(old),
        _ => format!("first run `{}`", kubectl("delete", &old.meta, [])),
    };
    let fault = Fault::new(&new.meta, Field::TARGET, problem, fix);
    Some(fault.uncertain())
}

fn adopt(hpa: &Hpa) -> String {
    format!(
        "set advanced.horizontalPodAutoscalerConfig.name: {} and annotate the ScaledObject {}: \"true\"",
        hpa.meta.id.name,
        Keda::TRANSFER
    )
}

/// Gives one HPA the other's metrics and the higher of each bound, and deletes the other. `None`
/// where that takes more than the facts hold, such as an external metric's whole definition, or
/// a choice between two behaviors.
fn merge(first: &Hpa, second: &Hpa) -> Option<Vec<Edit>> {
    let is_plain = |hpa: &Hpa| hpa.keda.is_none() && hpa.status.health != Health::InFlight;
    let has_only_resources = |hpa: &Hpa| hpa.metrics.iter().all(|it| it.resource().is_some());
    let (kept, dropped) = match (first, second) {
        _ if !is_plain(first) || !is_plain(second) => return None,
        _ if has_only_resources(first) && second.meta.owning_tool().is_some() => (second, first),
        _ if has_only_resources(second) => (first, second),
        _ if has_only_resources(first) => (second, first),
        _ => return None,
    };
    if dropped.behavior.is_some() && dropped.behavior != kept.behavior {
        return None;
    }
    let is_new = |metric: &&Metric| {
        let is_same = |it: &Metric| {
            (&it.name, &it.container, it.measure)
                == (&metric.name, &metric.container, metric.measure)
        };
        !kept.metrics.iter().any(is_same)
    };
    let added = dropped
        .metrics
        .iter()
        .filter(is_new)
        .zip(kept.metrics.len()..);
    let mut actions = Vec::from_iter(added.map(|(metric, index)| {
        Action::AddMetric(
            Metric {
                index,
                ..metric.clone()
            }
            .into(),
        )
    }));
    if dropped.max_replicas > kept.max_replicas {
        actions.push(Action::SetMaxReplicas(dropped.max_replicas));
    }
    if dropped.min_replicas > kept.min_replicas {
        actions.push(Action::SetMinReplicas(dropped.min_replicas));
    }
    let edits = actions
        .into_iter()
        .map(|action| Edit::new(&kept.meta, action));
    Some(
        edits
            .chain([Edit::new(&dropped.meta, Action::Delete)])
            .collect(),
    )
}

/// HPAs come before ScaledObjects, so with one of each the ScaledObject is `second`.
fn with_keda(snapshot: &Snapshot, mut fault: Fault, first: &Hpa, second: &Hpa) -> Fault {
    if !fault.is_certain() {
        return fault;
    }
    if second.meta.id.kind == Kind::ScaledObject {
        fault = beside_scaled_object(snapshot, fault, first, second);
    }
    // The HPA of a deleted ScaledObject is about to go, and one that KEDA is told to overlook is
    // being handed over. The ScaledObject's author is warned, so KEDA's own write is not denied.
    let is_leaving = |hpa: &Hpa| {
        let owner = hpa.scaled_object_id();
        hpa.is_overlooked()
            || owner.is_some_and(|id| matches!(snapshot.view.object(&id), Presence::Absent))
    };
    let is_wanted = |hpa: &Hpa| hpa.is_by_keda() && !is_leaving(hpa);
    if (is_leaving(first) && is_wanted(second)) || (is_leaving(second) && is_wanted(first)) {
        fault.certainty = Certainty::Announced;
    }
    fault
}

fn beside_scaled_object(snapshot: &Snapshot, mut fault: Fault, first: &Hpa, second: &Hpa) -> Fault {
    // The second fix is a handover, and KEDA's own webhook refuses two at once whatever hpa-guard
    // is told.
    fault.fixes.remove(1);
    if first.meta.id.kind == Kind::ScaledObject {
        fault.fixes[0] = "keep one ScaledObject with all the triggers".into();
        return fault;
    }
    let (hpa, view) = (&first.meta.id, snapshot.view);
    if view.is_written(hpa) && !view.is_written(&second.meta.id) && first.meta.owner.is_none() {
        let delete = kubectl("delete", &second.meta, []);
        fault.fixes[0] = format!("to leave KEDA, run `{delete}`").into();
        return fault.or("add its metrics to the ScaledObject, as triggers");
    }
    if second.hpa_id().as_ref() == Some(hpa) {
        fault.problem = format!(
            "{} would overwrite {hpa}, which KEDA's own webhook refuses",
            second.meta.id
        );
        fault.fixes =
            vec![format!("annotate the ScaledObject {}: \"true\"", Keda::TRANSFER).into()];
        return fault.uncertain();
    }
    fault.fixes[0] = "keep one of them".into();
    if first.meta.owner.is_none() {
        fault
            .fixes
            .insert(0, format!("to move to KEDA, {}", adopt(first)).into());
    }
    fault
}

fn describe(hpa: &Hpa) -> String {
    match (&hpa.meta.owner, &hpa.status.health) {
        (_, Health::InFlight) => format!("{} (admitted a moment ago)", hpa.meta.id),
        (Some(owner), _) => format!("{} (owned by {owner})", hpa.meta.id),
        (None, _) => hpa.meta.id.to_string(),
    }
}

/// A conflict between two HPAs, which a declared handover softens.
pub(super) fn conflict(first: &Hpa, second: &Hpa, problem: String, fix: impl Into<Fix>) -> Fault {
    let fault = |fix: Fix| {
        Fault::new(&first.meta, Field::TARGET, problem, fix).with(&second.meta, Field::TARGET)
    };
    if first.in_handover_with(second) {
        let old = if first.replaces.contains(&second.meta.id.name) {
            second
        } else {
            first
        };
        let fault = fault(Fix::new(
            "finish the handover by deleting the HPA that is no longer wanted",
            [Edit::new(&old.meta, Action::Delete)],
        ));
        return Fault {
            certainty: Certainty::Announced,
            ..fault
        };
    }
    let fault = fault(fix.into()).or(format!(
        "to replace one, annotate the new HPA {}: <old name>",
        keys::REPLACES
    ));
    if first.status.health == Health::InFlight || second.status.health == Health::InFlight {
        return fault.or("if that other write failed, retry in 15 seconds");
    }
    fault
}
