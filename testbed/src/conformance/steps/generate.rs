//! Makes the runs: an HPA, the count that it starts from, and the load at each sync.

use serde_json::{Value, json};

use super::targets::{API_VERSION, KIND, NAME};
use super::{Dice, SYNCS_PER_RUN};

#[derive(Clone)]
pub struct Run {
    pub namespace: String,
    pub hpa: Value,
    pub start_replicas: u32,
    /// How many syncs `status.replicas` is behind `spec.replicas`.
    pub status_lag: usize,
    /// The HPA's `averageValue`.
    target: u32,
    loads: Vec<Load>,
}

#[derive(Clone, Copy)]
enum Load {
    /// Enough for this many pods.
    Pods(u32),
    /// This percentage of the target on each pod that exists.
    PercentOfTarget(u32),
}

impl Run {
    /// The metric's value at a sync. After the last load it stays as it is.
    pub fn metric(&self, sync: usize, status_replicas: u32) -> u32 {
        match self.loads[sync.min(self.loads.len() - 1)] {
            // A third of a pod less, so that the controller has to round up.
            Load::Pods(pods) => (pods * self.target).saturating_sub(self.target / 3),
            Load::PercentOfTarget(percent) => status_replicas * self.target * percent / 100,
        }
    }
}

pub fn run(dice: &mut Dice, namespace: String) -> Run {
    let min = dice.pick(&[1, 1, 2, 3, 5]);
    let max = min + dice.pick(&[6, 15, 40, 100]);
    let start_replicas = if dice.percent(8) {
        max + dice.0.u32(1..=10)
    } else if min > 1 && dice.percent(15) {
        dice.0.u32(1..min)
    } else {
        dice.0.u32(min..=max)
    };

    let target = dice.pick(&[30, 100, 700]);
    let metric = json!({"type": "External", "external": {
        "metric": {"name": "queue"},
        "target": {"type": "AverageValue", "averageValue": target.to_string()},
    }});
    let mut spec = json!({
        "scaleTargetRef": {"apiVersion": API_VERSION, "kind": KIND, "name": NAME},
        "minReplicas": min, "maxReplicas": max, "metrics": [metric],
    });
    if dice.percent(88) {
        spec["behavior"] = json!({
            "scaleUp": scaling_rules(dice, &[10, 30, 50, 100, 250]),
            "scaleDown": scaling_rules(dice, &[10, 25, 30, 70, 100]),
        });
    }

    let mut loads = Vec::new();
    while loads.len() < SYNCS_PER_RUN {
        loads.extend(phase(dice, max));
    }
    Run {
        namespace,
        hpa: json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": NAME}, "spec": spec}),
        start_replicas,
        status_lag: dice.weighted(&[(6, 0), (3, 1), (1, 2)]),
        target,
        loads,
    }
}

/// What is left out here gets the default of the API server or of the controller.
fn scaling_rules(dice: &mut Dice, percentages: &[u32]) -> Value {
    let mut rules = json!({});
    if dice.percent(94) {
        rules["stabilizationWindowSeconds"] = dice
            .weighted(&[(1, 0), (6, 3), (5, 5), (3, 7), (1, 11)])
            .into();
    }
    if dice.percent(94) {
        let count = dice.weighted(&[(4, 1), (4, 2), (2, 3)]);
        rules["policies"] = (0..count).map(|_| policy(dice, percentages)).collect();
        rules["selectPolicy"] = dice
            .weighted(&[(12, "Max"), (10, "Min"), (1, "Disabled")])
            .into();
    }
    rules
}

fn policy(dice: &mut Dice, percentages: &[u32]) -> Value {
    let period = dice.pick(&[3, 5, 7, 9, 13, 19]);
    if dice.percent(50) {
        json!({"type": "Pods", "value": dice.pick(&[1, 2, 4, 9]), "periodSeconds": period})
    } else {
        json!({"type": "Percent", "value": dice.pick(percentages), "periodSeconds": period})
    }
}

/// The loads of a few syncs in a row. They reach beyond both of the HPA's bounds.
fn phase(dice: &mut Dice, max_replicas: u32) -> Vec<Load> {
    let syncs = dice.0.u32(4..=9);
    let low = dice.0.u32(0..=max_replicas / 3);
    let high = dice.0.u32(max_replicas / 2..=max_replicas * 3 / 2);
    let swing = dice.0.u32(1..=4);
    let shape = dice.pick(&[
        Shape::High,
        Shape::Low,
        Shape::Rising,
        Shape::Falling,
        Shape::Oscillating,
        Shape::Noisy,
        Shape::NearTarget,
    ]);
    let load = |sync: u32| match shape {
        Shape::High => Load::Pods(high),
        Shape::Low => Load::Pods(low),
        Shape::Rising => Load::Pods(low + (high - low) * sync / syncs),
        Shape::Falling => Load::Pods(high - (high - low) * sync / syncs),
        Shape::Oscillating if (sync / swing).is_multiple_of(2) => Load::Pods(high),
        Shape::Oscillating => Load::Pods(low),
        Shape::Noisy => Load::Pods(dice.0.u32(low..=high)),
        Shape::NearTarget => Load::PercentOfTarget(dice.pick(&[88, 90, 95, 100, 107, 110, 112])),
    };
    (0..syncs).map(load).collect()
}

#[derive(Clone, Copy)]
enum Shape {
    High,
    Low,
    Rising,
    Falling,
    Oscillating,
    Noisy,
    /// Within the tolerance, on its edges and just beyond them.
    NearTarget,
}
