//! How many pods of a workload can really run, and what sets that.

use super::{Situation, pods};
use crate::model::{Kind, ObjectRef, Pod, PodSpec, Quota};
use crate::scaling::{NodeAutoscaler, count, placement, quota};
use crate::snapshot::Answer;

#[derive(Default)]
pub struct Reach {
    max_replicas: i32,
    /// The lowest first. They may hold more than `maxReplicas`.
    pub ceilings: Vec<Ceiling>,
    /// What could not be read, or is not modelled.
    pub caveats: Vec<String>,
    /// The quotas or the nodes were not counted.
    pub is_partial: bool,
}

/// Something that holds only so many of the workload's pods.
pub struct Ceiling {
    pub pods: i32,
    /// One sentence without its full stop.
    pub cause: String,
    pub limit: Limit,
}

pub enum Limit {
    FullQuota(ObjectRef),
    /// A quota refuses every pod, until this is done.
    QuotaDemand(String),
    Nodes(Option<NodeAutoscaler>),
    /// Fargate makes a node for each pod that it takes, and has not taken one.
    Fargate,
}

impl Reach {
    pub(super) fn of(situation: &Situation) -> Self {
        let mut reach = Self {
            max_replicas: situation.hpa.max_replicas,
            ..Self::default()
        };
        let (snapshot, target) = (situation.snapshot, &situation.hpa.target);
        let (Some(own), Some(spec)) = (&situation.own_pods, snapshot.pods().spec()) else {
            reach.skip(format!(
                "quotas and nodes are not counted: no pod and no template of {target} can be read"
            ));
            return reach;
        };
        if snapshot.pods().current.is_empty() {
            let caveat = "no pod of the current template runs, so its size is a forecast";
            reach.caveats.push(caveat.to_owned());
        }
        let next = snapshot.next_pod();
        reach.add_quotas(situation, spec, next.as_ref(), count(own.len()));
        reach.add_nodes(situation, next.as_ref(), own);
        reach.ceilings.sort_by_key(|ceiling| ceiling.pods);
        reach
    }

    /// The lowest ceiling, if that is below `maxReplicas`.
    pub fn limit(&self) -> Option<&Ceiling> {
        (self.ceilings.first()).filter(|ceiling| ceiling.pods < self.max_replicas)
    }

    pub fn replicas(&self) -> i32 {
        self.limit()
            .map_or(self.max_replicas, |ceiling| ceiling.pods)
    }

    fn skip(&mut self, why: String) {
        self.is_partial = true;
        self.caveats.push(why);
    }

    fn add_quotas(
        &mut self,
        situation: &Situation,
        spec: &PodSpec,
        next: Option<&Pod>,
        existing: i32,
    ) {
        if situation.runtime.unread.contains(Kind::ResourceQuota) {
            return self.skip("quotas are not counted, as they cannot be read".to_owned());
        }
        for quota in situation
            .snapshot
            .view
            .ambient::<Quota>(Kind::ResourceQuota)
        {
            self.ceilings.extend(quota_ceiling(quota, spec, existing));
            if quota::limits_storage(quota) && next.is_some_and(|it| it.placement.has_volume_claims)
            {
                let caveat = format!("not modelled: the limits of {} on storage", quota.meta.id);
                self.caveats.push(caveat);
            }
        }
    }

    fn add_nodes(&mut self, situation: &Situation, next: Option<&Pod>, own: &[&Pod]) {
        let placed = count(
            own.iter()
                .filter(|pod| !pod.placement.node_name.is_empty())
                .count(),
        );
        let nodes = situation.runtime.nodes.given();
        // The scheduler's own verdict covers what is not modelled here.
        let verdict = own.iter().find_map(|pod| pod.status.unschedulable.as_ref());
        let mut room = None;
        match (&situation.runtime.nodes, next) {
            (Answer::Failed(why) | Answer::Forbidden(why), _) => {
                self.skip(format!("nodes are not counted: {why}"))
            }
            (Answer::NotAsked, _) | (_, None) => self.skip("nodes are not counted".to_owned()),
            (Answer::Given(nodes), Some(next)) if placement::gets_its_own_node(next, nodes) => {
                self.ceilings.extend(verdict.map(|why| Ceiling {
                    pods: placed,
                    cause: format!("Fargate has made nodes for only {}: {why}", pods(placed)),
                    limit: Limit::Fargate,
                }));
                let caveat = "on Fargate each pod gets a node of its own";
                return self.caveats.push(caveat.to_owned());
            }
            (Answer::Given(nodes), _) if nodes.iter().len() == 0 => {
                self.skip("nodes are not counted: the cluster lists none".to_owned());
            }
            (Answer::Given(nodes), Some(next)) => {
                let found = placement::room(&situation.controller, next, nodes);
                room = Some((found.pods, format!("beyond that, {}", found.stops)));
                let unmodelled = placement::unmodelled(&situation.controller, next, nodes);
                if !unmodelled.is_empty() {
                    let features = unmodelled.join(", ");
                    self.caveats
                        .push(format!("not modelled, though the pods use it: {features}"));
                }
            }
        }
        let Some((more, why)) = verdict.map(|verdict| (0, verdict.to_string())).or(room) else {
            return;
        };
        let (fit, autoscaler) = (
            placed.saturating_add(more),
            nodes.and_then(|it| it.autoscaler),
        );
        if let Some(autoscaler) = autoscaler
            && fit < self.max_replicas
        {
            self.caveats.push(format!("{autoscaler} may add nodes"));
        }
        self.ceilings.push(Ceiling {
            pods: fit,
            cause: format!("the nodes have room for {}: {why}", pods(fit)),
            limit: Limit::Nodes(autoscaler),
        });
    }
}

/// The `existing` pods are part of what the quota has used already.
fn quota_ceiling(quota: &Quota, spec: &PodSpec, existing: i32) -> Option<Ceiling> {
    let id = &quota.meta.id;
    if let Some((container, field)) = quota::unmet_demand(quota, spec) {
        return Some(Ceiling {
            pods: existing,
            cause: format!(
                "{id} refuses the pods, since container {container} does not set {field}"
            ),
            limit: Limit::QuotaDemand(format!("set {field} on container {container}")),
        });
    }
    let tightest = quota::entries(quota, spec)
        .into_iter()
        .min_by_key(|entry| entry.room())?;
    let quota::Entry {
        key,
        hard,
        used,
        cost,
    } = tightest;
    let fit = existing.saturating_add(tightest.room());
    Some(Ceiling {
        pods: fit,
        cause: format!(
            "{id} has room for {}: {key} is at {used} of {hard}, and each takes {cost}",
            pods(fit)
        ),
        limit: Limit::FullQuota(id.clone()),
    })
}
