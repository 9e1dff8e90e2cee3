use enumset::enum_set;
use indoc::indoc;

use super::{Action, Basis, Edit, Fault, Field, Fix, Level, Rule, Settings};
use crate::model::{Hpa, Keda, Kind};
use crate::snapshot::Snapshot;

pub const RULE: Rule = Rule {
    id: "idle-replicas",
    level: Level::Warn,
    depends_on: enum_set!(Kind::Hpa),
    summary: "A ScaledObject's idleReplicaCount is above zero",
    about: indoc! {"
        While no trigger is active, KEDA scales the target to `idleReplicaCount`. Its own HPA lets that
        stand only at zero. At any other count the HPA restores `minReplicaCount`, and the two take
        turns for ever."},
    fix: indoc! {"
    Remove `idleReplicaCount`, so that `minReplicaCount` holds. Or set it to 0, to have no pods when idle."},
    broken: example!("idle-replicas/broken"),
    fixed: example!("idle-replicas/fixed"),
    check,

    ..Rule::DEFAULTS
};

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    snapshot
        .all_hpas
        .iter()
        .filter_map(|hpa| fault(hpa))
        .collect()
}

fn fault(hpa: &Hpa) -> Option<Fault> {
    let Keda::ScaledObject {
        idle_replicas: Some(idle @ 1..),
        ..
    } = hpa.keda.as_deref()?
    else {
        return None;
    };
    let problem = format!(
        "{} has idleReplicaCount: {idle}, so KEDA and its HPA take turns between {idle} and {} \
         pods",
        hpa.meta.id, hpa.min_replicas
    );
    let fault = Fault::new(
        &hpa.meta,
        Field::Path(&["spec", "idleReplicaCount"]),
        problem,
        Fix::new(
            "remove it",
            [Edit::new(&hpa.meta, Action::RemoveIdleReplicas)],
        ),
    );
    Some(
        fault
            .or("set it to 0, to have no pods when idle")
            .based_on(Basis::OneObject),
    )
}
