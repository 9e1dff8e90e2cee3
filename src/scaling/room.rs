//! Quotas and nodes as several workloads share them, while their pods come and go.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::placement::Access;
use super::{Nodes, count};
use crate::model::{Amounts, Meta, Name, Quantity, Resource, ResourceList};

/// Workloads that grow at once take turns. Each turn takes this part of what one still lacks.
const TURNS: i32 = 16;

/// What the pods of one workload draw on.
#[derive(Clone, Default)]
pub struct Claim {
    /// The pods that exist.
    pub created: i32,
    /// Those of them that are not waiting for a node.
    pub placed: i32,
    pub requests: Amounts,
    /// Each entry of a quota, with what one pod costs there.
    pub quotas: Vec<(Account, Quantity)>,
    /// `None` where the nodes set no limit, or are not known.
    pub nodes: Option<NodeClaim>,
}

/// One entry of a quota.
#[derive(Clone)]
pub struct Account {
    /// Tells apart sets of files that go to different clusters.
    pub set: usize,
    pub quota: Meta,
    pub key: Name,
    pub hard: Quantity,
    pub used: Quantity,
}

#[derive(Clone)]
pub struct NodeClaim {
    pub nodes: Arc<Nodes>,
    /// For each node. Empty where the scheduler has said that none takes the pod.
    pub access: Vec<Access>,
    pub needs: ResourceList,
    /// The node of each placed pod.
    pub hosts: Vec<Name>,
}

/// What gives way when there is no more room.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Growth {
    None,
    Nodes,
    NodesAndQuotas,
}

/// The claims of a fleet, with their names resolved to indexes.
#[derive(Default)]
pub struct Room {
    pub accounts: Vec<Account>,
    tenants: Vec<Tenant>,
    /// In thousandths, by resource and then by node.
    free: Vec<Vec<i64>>,
}

struct Tenant {
    costs: Vec<(usize, Quantity)>,
    needs: Vec<(usize, i64)>,
    access: Option<Vec<Access>>,
    requests: Amounts,
    start: Pods,
}

/// The pods of one workload.
#[derive(Clone, Default)]
pub struct Pods {
    /// Those that the quotas have admitted.
    pub created: i32,
    /// Those that have a node.
    pub placed: i32,
    /// Those whose node had to be added.
    pub on_new_nodes: i32,
    /// Whether any ever needed a new node.
    pub has_overflowed: bool,
    hosts: Vec<usize>,
    /// The ledger's `releases` when the nodes were last found to be full.
    full_since: Option<u64>,
}

/// Pods for which the present nodes have no room, with their requests.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overflow {
    pub pods: i32,
    pub cpu: Quantity,
    pub memory: Quantity,
}

/// Who holds what of a [`Room`].
pub struct Ledger<'r> {
    room: &'r Room,
    growth: Growth,
    pods: Vec<Pods>,
    used: Vec<Quantity>,
    free: Vec<Vec<i64>>,
    /// The scheduler spreads pods, so the search for a node goes on where the last one ended.
    next_host: usize,
    releases: u64,
    /// The most that each account has held.
    pub peaks: Vec<Quantity>,
    pub peak_overflow: Overflow,
}

impl Room {
    pub fn new<'c>(claims: impl IntoIterator<Item = &'c Claim>) -> Self {
        let mut room = Self::default();
        let (mut accounts, mut resources) = (BTreeMap::new(), BTreeMap::new());
        let mut positions = BTreeMap::new();
        for claim in claims {
            let costs = claim.quotas.iter().map(|(account, cost)| {
                let Account {
                    set, quota, key, ..
                } = account;
                let id = (set, &quota.namespace, &quota.id.name, key);
                let index = accounts.entry(id).or_insert_with(|| {
                    room.accounts.push(account.clone());
                    room.accounts.len() - 1
                });
                (*index, *cost)
            });
            let mut tenant = Tenant {
                costs: costs.collect(),
                needs: Vec::new(),
                access: claim.nodes.as_ref().map(|it| it.access.clone()),
                requests: claim.requests,
                start: Pods {
                    created: claim.created,
                    placed: claim.placed,
                    ..Pods::default()
                },
            };
            if let Some(NodeClaim {
                nodes,
                needs,
                hosts,
                ..
            }) = &claim.nodes
            {
                if positions.is_empty() {
                    positions.extend(nodes.hosts.keys().zip(0_usize..));
                }
                tenant.start.hosts = hosts
                    .iter()
                    .filter_map(|it| positions.get(it).copied())
                    .collect();
                for (resource, amount) in needs {
                    let index = resources.entry(resource).or_insert_with(|| {
                        let free = nodes.hosts.values().map(|it| it.free(resource).millis());
                        room.free.push(free.collect());
                        room.free.len() - 1
                    });
                    tenant.needs.push((*index, amount.millis()));
                }
            }
            room.tenants.push(tenant);
        }
        room
    }

    /// The indexes of the accounts that a workload's pods count against.
    pub fn accounts_of(&self, workload: usize) -> impl Iterator<Item = usize> {
        self.tenants[workload].costs.iter().map(|(index, _)| *index)
    }

    pub fn ledger(&self, growth: Growth) -> Ledger<'_> {
        Ledger {
            room: self,
            growth,
            pods: self.tenants.iter().map(|it| it.start.clone()).collect(),
            used: self.accounts.iter().map(|it| it.used).collect(),
            free: self.free.clone(),
            next_host: 0,
            releases: 0,
            peaks: vec![Quantity::ZERO; self.accounts.len()],
            peak_overflow: Overflow::default(),
        }
    }
}

impl Ledger<'_> {
    pub fn pods(&self, workload: usize) -> &Pods {
        &self.pods[workload]
    }

    /// Brings each workload as near to its count as the room allows.
    pub fn resize(&mut self, wanted: &[i32]) {
        let mut growing = Vec::new();
        for (workload, wanted) in wanted.iter().map(|it| 0.max(*it)).enumerate() {
            if self.pods[workload].created > wanted {
                self.shrink(workload, wanted);
            }
            if self.pods[workload].placed < wanted {
                growing.push((workload, wanted));
            }
        }
        if growing.is_empty() {
            return;
        }
        while !growing.is_empty() {
            growing.retain(|(workload, wanted)| self.take_turn(*workload, *wanted));
        }
        if self.growth != Growth::None {
            self.note_overflow();
        }
    }

    /// A ReplicaSet deletes the pods that have no node first, and then the newest.
    fn shrink(&mut self, workload: usize, wanted: i32) {
        let (tenant, pods) = (&self.room.tenants[workload], &mut self.pods[workload]);
        for (account, cost) in &tenant.costs {
            self.used[*account] = self.used[*account].minus(cost.times(pods.created - wanted));
        }
        let placed = pods.placed.min(wanted);
        pods.on_new_nodes = (pods.on_new_nodes - (pods.placed - placed)).max(0);
        (pods.created, pods.placed) = (wanted, placed);
        while count(pods.hosts.len()) > placed
            && let Some(host) = pods.hosts.pop()
        {
            for (resource, amount) in &tenant.needs {
                let free = &mut self.free[*resource][host];
                *free = free.saturating_add(*amount);
            }
            self.releases += 1;
        }
    }

    /// Whether the workload got anything.
    fn take_turn(&mut self, workload: usize, wanted: i32) -> bool {
        let (
            room,
            Pods {
                created, placed, ..
            },
        ) = (self.room, &self.pods[workload]);
        let (tenant, turn) = (&room.tenants[workload], |lacking: i32| {
            lacking.min(1 + lacking / TURNS)
        });
        let (mut admitted, waiting) = (turn(wanted - created), created - placed);
        if self.growth != Growth::NodesAndQuotas {
            for (account, cost) in &tenant.costs {
                let left = room.accounts[*account].hard.minus(self.used[*account]);
                admitted = admitted.min(left.holds(*cost));
            }
        }
        if admitted > 0 {
            for (account, cost) in &tenant.costs {
                self.used[*account] = self.used[*account].plus(cost.times(admitted));
                self.peaks[*account] = self.peaks[*account].max(self.used[*account]);
            }
        }

        let placing = admitted + turn(waiting);
        let mut placed = placing;
        if let Some(access) = &tenant.access {
            placed = count(
                (0..placing)
                    .map_while(|_| self.place(workload, access))
                    .count(),
            );
        }
        let pods = &mut self.pods[workload];
        if self.growth != Growth::None {
            pods.on_new_nodes += placing - placed;
            pods.has_overflowed |= placed < placing;
            placed = placing;
        }
        pods.created += admitted;
        pods.placed += placed;
        admitted > 0 || placed > 0
    }

    /// Gives one pod a node, and returns that.
    fn place(&mut self, workload: usize, access: &[Access]) -> Option<usize> {
        let (needs, pods) = (&self.room.tenants[workload].needs, &mut self.pods[workload]);
        if pods.full_since == Some(self.releases) {
            return None;
        }
        let mut hosts = (0..access.len()).map(|it| (it + self.next_host) % access.len());
        let Some(host) = hosts.find(|host| {
            let is_open = match access[*host] {
                Access::None => false,
                Access::One => !pods.hosts.contains(host),
                Access::Any => true,
            };
            is_open
                && (needs.iter()).all(|(resource, amount)| self.free[*resource][*host] >= *amount)
        }) else {
            pods.full_since = Some(self.releases);
            return None;
        };
        for (resource, amount) in needs {
            self.free[*resource][host] -= amount;
        }
        pods.hosts.push(host);
        self.next_host = host + 1;
        Some(host)
    }

    fn note_overflow(&mut self) {
        let all = || self.room.tenants.iter().zip(&self.pods);
        let [cpu, memory] = Resource::BOTH.map(|resource| {
            let amounts = all()
                .filter_map(|(it, pods)| Some(it.requests.get(resource)?.times(pods.on_new_nodes)));
            amounts.sum::<Quantity>()
        });
        let pods = all().fold(0_i32, |sum, (_, it)| sum.saturating_add(it.on_new_nodes));
        let peak = self.peak_overflow;
        self.peak_overflow = Overflow {
            pods: peak.pods.max(pods),
            cpu: peak.cpu.max(cpu),
            memory: peak.memory.max(memory),
        };
    }
}
