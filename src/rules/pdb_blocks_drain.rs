use enumset::enum_set;
use indoc::indoc;

use super::{AUTOSCALED, Action, Edit, Fault, Field, Fix, Level, Rule, Settings};
use crate::model::{Disruption, Kind, Pdb};
use crate::snapshot::Snapshot;

pub const RULE: Rule = Rule {
    id: "pdb-blocks-drain",
    level: Level::Warn,
    depends_on: enum_set!(AUTOSCALED | Kind::Pdb),
    summary: "At minReplicas the PodDisruptionBudget allows no eviction",
    about: indoc! {"
        The budget does not hinder the HPA, which deletes pods directly. But when the load is low
        and the HPA rests at `minReplicas`, no pod may be evicted, and node drains and cluster
        upgrades hang. Percentages round up, so `minAvailable: 80%` of 4 pods is 4. A minimum that
        is shared with other workloads is skipped."},
    fix: indoc! {"
    Use `maxUnavailable: 1` in the budget, or raise `minReplicas`."},
    broken: example!("pdb-blocks-drain/broken"),
    fixed: example!("pdb-blocks-drain/fixed"),
    check,
    ..Rule::DEFAULTS
};

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    let (Some(workload), Some((_, template))) = (snapshot.autoscaled(), snapshot.template()) else {
        return Vec::new();
    };
    let mut faults = Vec::new();
    for pdb in snapshot.view.selecting::<Pdb>(&template.labels) {
        let (Some(disruption), Some(selector)) = (pdb.disruption, &pdb.selector) else {
            continue;
        };
        let shared = || {
            let mut covered = snapshot.view.making_pods_for(selector).into_iter();
            covered.any(|other| {
                other.meta.id != workload.meta.id
                    && other.meta.id.kind != Kind::ReplicaSet
                    && other.replicas > Some(0)
            })
        };
        for hpa in &snapshot.hpas {
            let blocks = u32::try_from(hpa.min_replicas)
                .is_ok_and(|floor| floor > 0 && disruption.allowed(floor) == 0);
            if !blocks || (matches!(disruption, Disruption::MinAvailable(_)) && shared()) {
                continue;
            }
            let problem = format!(
                "{} ({disruption}) allows no eviction while {} holds {} at {}: {}, so node drains \
                 hang",
                pdb.meta.id,
                hpa.meta.id,
                workload.meta.id,
                hpa.terms().min,
                hpa.min_replicas
            );
            let has_min_available = matches!(disruption, Disruption::MinAvailable(_));
            let edit = Edit::new(&pdb.meta, Action::AllowOneEviction { has_min_available });
            let mut fault = Fault::new(
                &hpa.meta,
                Field::MIN_REPLICAS,
                problem,
                Fix::new("use maxUnavailable: 1 in the budget", [edit]),
            )
            .with(&pdb.meta, Field::Path(&["spec"]))
            .with(&workload.meta, Field::Name);
            if has_min_available {
                fault = fault.or(format!("raise {}", hpa.terms().min));
            }
            faults.push(fault);
        }
    }
    faults
}
