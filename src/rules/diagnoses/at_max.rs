//! `at-max`: the metrics ask for more than `maxReplicas`.

use super::{Blocker, BlockerId, Limit, Situation, capacity, idle, pods};
use crate::model::{Kind, Resource};
use crate::rules::{Action, Fix};
use crate::scaling::NodeAutoscaler;

/// No fix multiplies the maximum by more than this. A metric can be wrong by any factor.
const MAX_FACTOR: i32 = 4;

pub(super) fn check(situation: &Situation) -> Vec<Blocker> {
    let max = situation.hpa.max_replicas;
    let Some(asked) = situation.decision.asked.filter(|asked| *asked > max) else {
        return Vec::new();
    };
    let field = match situation.author().id.kind {
        Kind::ScaledObject => "maxReplicaCount",
        _ => "maxReplicas",
    };
    let problem = format!("the metrics ask for {}, and {field} is {max}", pods(asked));
    let fix = match idle::asked_by_load(situation).unwrap_or(asked) {
        by_load if by_load <= max => "leave the maximum as it is: more pods would not lower the metric".into(),
        _ if is_only_memory_of_unknown_cause(situation) => format!(
            "raise {field} only if the pods are busy; memory that they hold when idle does not fall with more pods"
        )
        .into(),
        by_load => raise(situation, field, by_load),
    };
    vec![Blocker::new(
        BlockerId::AtMax,
        situation.fault(problem, fix),
    )]
}

/// Without the pods' cpu there is no telling whether load is behind their memory.
fn is_only_memory_of_unknown_cause(situation: &Situation) -> bool {
    let max = Some(situation.hpa.max_replicas);
    let mut above = situation
        .readings
        .iter()
        .filter(|reading| reading.replicas() > max);
    above.all(|reading| reading.metric.resource() == Some(Resource::Memory))
        && situation.use_of(Resource::Cpu).is_none()
}

fn raise(situation: &Situation, field: &str, asked: i32) -> Fix {
    let max = situation.hpa.max_replicas;
    let wanted = asked.min(max.saturating_mul(MAX_FACTOR));
    let mut ceilings = situation.reach.ceilings.iter().filter(|ceiling| {
        use NodeAutoscaler::{ClusterAutoscaler, Karpenter};
        !matches!(
            ceiling.limit,
            Limit::Nodes(Some(Karpenter | ClusterAutoscaler))
        )
    });
    let (new_max, why) = match ceilings.find(|ceiling| ceiling.pods < wanted) {
        Some(ceiling) if ceiling.pods <= max => {
            let room = capacity::make_room(situation, ceiling, wanted).text;
            return format!(
                "make room before you raise {field}, since {}. To do so, {room}",
                ceiling.cause
            )
            .into();
        }
        Some(ceiling) => (ceiling.pods, ", which is all that there is room for"),
        None if wanted < asked => (wanted, " as a first step, and see whether the metric falls"),
        None => (wanted, ""),
    };
    let edit = situation.edit(Action::SetMaxReplicas(new_max));
    Fix::new(format!("raise {field} to {new_max}{why}"), [edit])
}
