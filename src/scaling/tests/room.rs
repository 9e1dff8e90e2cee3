//! Several workloads in one quota and on the same nodes.

use std::sync::Arc;

use proptest::prelude::*;

use super::pod;
use crate::model::{Kind, Meta, ObjectRef, Quantity};
use crate::scaling::room::{Account, Claim, Growth, NodeClaim, Room};
use crate::scaling::{Controller, Nodes, placement};

fn nodes(millicores: &[i64]) -> Arc<Nodes> {
    let node = |(index, cpu)| {
        let json = format!(
            r#"{{"metadata": {{"name": "n{index}"}}, "status": {{"allocatable": {{"cpu": "{cpu}m", "pods": "110"}}}}}}"#
        );
        serde_json::from_str(&json).unwrap()
    };
    Arc::new(Nodes::new(
        millicores.iter().enumerate().map(node).collect(),
    ))
}

/// Also how many of its pods fit on the nodes by themselves.
fn claim(cpu: i64, hard: i64, nodes: &Arc<Nodes>, more: &str) -> (Claim, i32) {
    let next = pod(
        "web",
        &format!(
            "spec: {{containers: [{{name: app, resources: {{requests: {{cpu: {cpu}m}}}}, {more}}}]}}"
        ),
    );
    let room = placement::room(&Controller::default(), &next, nodes);
    let account = Account {
        set: 0,
        quota: Meta::new(
            ObjectRef::new(Kind::ResourceQuota, "compute"),
            "shop".into(),
        ),
        key: "cpu".into(),
        hard: Quantity::from_millis(hard),
        used: Quantity::ZERO,
    };
    let claim = Claim {
        quotas: vec![(account, Quantity::from_millis(cpu))],
        nodes: Some(NodeClaim {
            nodes: nodes.clone(),
            access: room.access,
            needs: room.needs,
            hosts: Vec::new(),
        }),
        ..Claim::default()
    };
    (claim, room.pods)
}

#[test]
fn a_host_port_leaves_one_pod_on_each_node() {
    let (claim, _) = claim(
        100,
        9000,
        &nodes(&[1000, 1000, 50]),
        "ports: [{hostPort: 80}]",
    );
    let room = Room::new([&claim]);
    let mut ledger = room.ledger(Growth::None);
    ledger.resize(&[5]);
    assert_eq!((ledger.pods(0).created, ledger.pods(0).placed), (5, 2));
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn equal_pods_fill_the_room_once_whoever_takes_it_and_whatever_came_before(
        cpu in 50..400_i64, hard in 0..6000_i64,
        sizes in prop::collection::vec(0..2000_i64, 1..4),
        rounds in prop::collection::vec([0..25_i32, 0..25_i32, 0..25_i32], 1..6),
    ) {
        let (claim, fit) = claim(cpu, hard, &nodes(&sizes), "");
        let room = Room::new([&claim; 3]);
        let (mut ledger, mut roomy) = (room.ledger(Growth::None), room.ledger(Growth::NodesAndQuotas));
        for wanted in &rounds {
            ledger.resize(wanted);
            roomy.resize(wanted);
            let admitted = wanted.iter().sum::<i32>().min((hard / cpu) as i32);
            prop_assert_eq!((0..3).map(|it| ledger.pods(it).created).sum::<i32>(), admitted);
            prop_assert_eq!((0..3).map(|it| ledger.pods(it).placed).sum::<i32>(), admitted.min(fit));
        }
        let most = rounds.iter().map(|it| it.iter().sum::<i32>()).max().unwrap();
        prop_assert_eq!(roomy.peaks[0], Quantity::from_millis(cpu).times(most));
        prop_assert_eq!(roomy.peak_overflow.pods, (most - fit).max(0));
    }
}
