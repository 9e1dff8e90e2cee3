use enumset::enum_set;
use indoc::indoc;

use super::{Action, Basis, Edit, Fault, Field, Fix, Level, PODS, Rule, Settings};
use crate::model::{Kind, PodSpec, Quantity, Quota, Workload};
use crate::scaling::quota::{self, Entry};
use crate::snapshot::{Pods, Snapshot};

pub const RULE: Rule = Rule {
    id: "quota-below-max",
    level: Level::Warn,
    depends_on: enum_set!(PODS | Kind::Hpa | Kind::ResourceQuota),
    summary: "A ResourceQuota cannot hold maxReplicas pods",
    about: indoc! {"
        The HPA never reads quotas. It asks for more pods and looks healthy while the ReplicaSet
        fails to create them.

        Pods are counted as the quota controller counts them: by any resource, within the quota's
        scopes, and with an init container beside the sidecars that start before it. On a cluster,
        what the other workloads use now is taken off. A `maxReplicas` of 2147483647 is skipped,
        which is how Knative says that there is no maximum."},
    fix: indoc! {"
    Raise the quota, or lower `maxReplicas` to the number in the message."},
    broken: example!("quota-below-max/broken"),
    fixed: example!("quota-below-max/fixed"),
    check,
    ..Rule::DEFAULTS
};

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    let Some(workload) = snapshot.autoscaled() else {
        return Vec::new();
    };
    let mut faults = Vec::new();
    for quota in snapshot.view.ambient::<Quota>(Kind::ResourceQuota) {
        let entries = left_by_others(snapshot, workload, quota);
        let Some(tightest) = entries.iter().min_by_key(|entry| entry.room()) else {
            continue;
        };
        let fit = tightest.room();
        for hpa in &snapshot.hpas {
            let max = hpa.max_replicas;
            if fit >= max || max == i32::MAX {
                continue;
            }
            let fits_alone = entries
                .iter()
                .all(|entry| entry.hard.holds(entry.cost) >= max);
            let beside = match tightest.used {
                Quantity::ZERO => String::new(),
                used => format!(" beside the {used} that others use"),
            };
            let problem = format!(
                "{} may scale {} to {max} pods, but {} in {} fits only {fit}{beside}",
                hpa.meta.id, workload.meta.id, tightest.key, quota.meta.id
            );
            let mut fault = Fault::new(
                &hpa.meta,
                Field::MAX_REPLICAS,
                problem,
                raise(quota, &entries, max),
            )
            .with(&quota.meta, Field::Path(&["spec", "hard"]))
            .with(&workload.meta, Field::Template)
            .based_on(Basis::of(snapshot.pods()))
            // The others may be gone by the time that it scales.
            .uncertain_if(fits_alone);
            if fit >= hpa.min_replicas.max(1) {
                let edit = Edit::new(&hpa.meta, Action::SetMaxReplicas(fit));
                fault = fault.or(Fix::new(
                    format!("lower {} to {fit}", hpa.terms().max),
                    [edit],
                ));
            }
            faults.push(fault);
        }
    }
    faults
}

/// Makes room in these entries for `pods` more.
pub(super) fn raise(quota: &Quota, entries: &[Entry], pods: i32) -> Fix {
    let short: Vec<&Entry> = entries.iter().filter(|entry| entry.room() < pods).collect();
    let amounts = short
        .iter()
        .map(|it| format!("{} to {}", it.key, it.enough_for(pods)));
    let text = format!(
        "raise the quota's {}",
        Vec::from_iter(amounts).join(" and ")
    );
    let edits = short.iter().map(|entry| {
        let action = Action::SetQuota(entry.key.clone(), entry.enough_for(pods));
        Edit::new(&quota.meta, action)
    });
    Fix::new(text, edits)
}

/// The quota's entries, as if the workload had no pod yet.
fn left_by_others<'a>(
    snapshot: &Snapshot,
    workload: &Workload,
    quota: &'a Quota,
) -> Vec<Entry<'a>> {
    let (pods, unknown) = (snapshot.pods(), PodSpec::default());
    let mut entries = quota::entries(quota, pods.spec().unwrap_or(&unknown));
    // A write reads only one page of pods, and a new image none.
    let sees_all_pods = snapshot.view.has_read_pods() && pods.selected().len() < Pods::MAX_SAMPLED;
    for entry in &mut entries {
        let own = if quota.is_use_estimated {
            entry.cost.times(snapshot.view.replicas_at_rest(workload))
        } else if sees_all_pods {
            let costs = pods
                .own()
                .map(|pod| quota::cost(quota, entry.key, &pod.spec));
            costs.flatten().sum()
        } else {
            entry.cost.times(workload.replicas.unwrap_or(0))
        };
        entry.used = entry.used.minus(own);
    }
    entries
}
