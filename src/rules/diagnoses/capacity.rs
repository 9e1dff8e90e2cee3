//! `quota` and `unschedulable`: there is no room for the pods that the HPA wants.

use super::{Blocker, BlockerId, Ceiling, Limit, Situation, idle};
use crate::model::Quota;
use crate::rules::{Fix, quota_below_max};
use crate::scaling::{count, quota};

pub(super) fn check(situation: &Situation) -> Vec<Blocker> {
    // Pods that only idle usage asks for are not worth making room for.
    let goal = match idle::asked_by_load(situation) {
        Some(by_load) => situation.hpa.within_bounds(by_load),
        None => situation.goal().max(situation.decision.desired),
    };
    let too_low = situation.reach.ceilings.iter().filter(|it| it.pods < goal);
    too_low.map(|ceiling| blocker(situation, ceiling)).collect()
}

fn blocker(situation: &Situation, ceiling: &Ceiling) -> Blocker {
    let id = match ceiling.limit {
        Limit::FullQuota(_) | Limit::QuotaDemand(_) => BlockerId::Quota,
        Limit::Nodes(_) | Limit::Fargate => BlockerId::Unschedulable,
    };
    let fix = make_room(situation, ceiling, situation.hpa.max_replicas);
    Blocker::new(id, situation.fault(ceiling.cause.clone(), fix))
}

/// What lets this ceiling hold `goal` pods.
pub(super) fn make_room(situation: &Situation, ceiling: &Ceiling, goal: i32) -> Fix {
    let snapshot = situation.snapshot;
    match &ceiling.limit {
        Limit::FullQuota(id) => match (snapshot.view.get::<Quota>(id).found(), snapshot.pods().spec()) {
            (Some(quota), Some(spec)) => {
                let existing = count(situation.own_pods.as_ref().map_or(0, Vec::len));
                quota_below_max::raise(quota, &quota::entries(quota, spec), goal.saturating_sub(existing))
            }
            _ => format!("raise {id}").into(),
        },
        Limit::QuotaDemand(fix) => fix.clone().into(),
        Limit::Fargate => {
            "see that a Fargate profile selects the pods, and then delete those that are pending".into()
        }
        Limit::Nodes(_) => format!(
            "add nodes that can take {} more; or lower the pods' requests, or loosen where they may run",
            goal.saturating_sub(ceiling.pods)
        )
        .into(),
    }
}
