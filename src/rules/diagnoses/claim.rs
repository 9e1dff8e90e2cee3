//! What a workload's pods draw on, for dividing the room among several.

use super::Situation;
use crate::model::{Amounts, Kind, Pod, Quota};
use crate::scaling::room::{Account, Claim, NodeClaim};
use crate::scaling::{self, count, placement, quota};

impl Situation<'_> {
    /// It has no limits where [`super::Reach`] counts none.
    pub fn claim(&self) -> Claim {
        let (Some(own), Some(spec)) = (&self.own_pods, self.snapshot.pods().spec()) else {
            let existing = self.current.max(0);
            return Claim {
                created: existing,
                placed: existing,
                ..Claim::default()
            };
        };
        let mut quotas = Vec::new();
        for quota in self.snapshot.view.ambient::<Quota>(Kind::ResourceQuota) {
            quotas.extend(quota::entries(quota, spec).into_iter().map(|entry| {
                let account = Account {
                    set: 0,
                    quota: quota.meta.clone(),
                    key: entry.key.clone(),
                    hard: entry.hard,
                    used: entry.used,
                };
                (account, entry.cost)
            }));
        }
        let nodes = self.node_claim(own);
        Claim {
            created: count(own.len()),
            placed: count(nodes.as_ref().map_or(own.len(), |it| it.hosts.len())),
            requests: Amounts::from_fn(|resource| scaling::request(spec, resource.as_str())),
            quotas,
            nodes,
        }
    }

    fn node_claim(&self, own: &[&Pod]) -> Option<NodeClaim> {
        let hosts = own.iter().map(|pod| pod.placement.node_name.clone());
        let hosts = hosts.filter(|name| !name.is_empty()).collect();
        // The scheduler's own verdict covers what is not modelled.
        let is_refused = own.iter().any(|pod| pod.status.unschedulable.is_some());
        let known = self.runtime.nodes.given().filter(|it| it.iter().len() > 0);
        match known.and_then(|nodes| Some((nodes, self.snapshot.next_pod()?))) {
            Some((nodes, next)) if is_refused || !placement::gets_its_own_node(&next, nodes) => {
                let room = placement::room(&self.controller, &next, nodes);
                let is_unexplained = is_refused && room.pods > 0;
                Some(NodeClaim {
                    nodes: nodes.clone(),
                    access: if is_unexplained {
                        Vec::new()
                    } else {
                        room.access
                    },
                    needs: room.needs,
                    hosts,
                })
            }
            _ => is_refused.then(|| NodeClaim {
                nodes: Default::default(),
                access: Vec::new(),
                needs: Default::default(),
                hosts,
            }),
        }
    }
}
