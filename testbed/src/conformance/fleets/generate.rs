//! Makes the fleets: a few autoscaled Deployments, the room that they share, and a load.

use serde_json::{Value, json};

use super::Dice;

#[derive(Debug)]
pub struct Fleet {
    pub namespace: String,
    pub services: Vec<Service>,
    pub nodes: Vec<Value>,
    pub quota: Option<Value>,
    /// The seconds at which the load changes, each with its new factor. The first is `(0, 1.0)`.
    pub trace: Vec<(u64, f64)>,
}

#[derive(Debug)]
pub struct Service {
    pub name: String,
    pub replicas: u64,
    pub startup_seconds: u64,
    /// In millicores.
    pub request: u64,
    pub limit: Option<u64>,
    /// What one pod at its target uses, in millicores.
    pub target: u64,
    /// What all its pods use before the load changes. For an external metric it is that value.
    pub load: u64,
    pub is_external: bool,
    pub hpa: Value,
}

#[derive(Clone, Copy, PartialEq)]
enum Room {
    Ample,
    Quota,
    Nodes,
}

/// The value of the external metric at the first load. A namespace has only one.
pub const EXTERNAL_LOAD: u64 = 600;

pub fn fleet(dice: &mut Dice, namespace: String) -> Fleet {
    let room = dice.weighted(&[(5, Room::Ample), (3, Room::Quota), (3, Room::Nodes)]);
    let peak = dice.pick(&[2.0, 2.5, 3.0, 4.0]);
    // Which pod waits for freed room hangs on retry timers, so a load falls only where there is room.
    let trace = match dice.0.u32(..if room == Room::Ample { 4 } else { 2 }) {
        0 => vec![(0, 1.0), (2, peak)],
        1 => vec![(0, 1.0), (2, 1.5), (12, peak)],
        2 => vec![(0, 1.0), (2, peak), (22, 1.5)],
        _ => vec![(0, 1.0), (2, 2.0), (14, 0.5), (26, peak)],
    };
    let falls = !trace.is_sorted_by(|a, b| a.1 <= b.1);
    let size = (room != Room::Ample && dice.percent(80)).then(|| dice.pick(&[100, 200, 500]));
    let count = dice.weighted(&[(1, 1), (3, 2), (3, 3)]);
    let services =
        Vec::from_iter((0..count).map(|index| service(dice, format!("app-{index}"), size, falls)));

    let pods: u64 = services.iter().map(|it| it.replicas).sum();
    let cpu: u64 = services.iter().map(|it| it.replicas * it.request).sum();
    let percent = dice.pick(&[130, 160, 200, 250]);
    let quota = (room == Room::Quota).then(|| {
        let hard = match dice.0.u32(..3) {
            0 => json!({"pods": (pods * percent / 100).to_string()}),
            1 => json!({"requests.memory": format!("{}Mi", pods * 64 * percent / 100)}),
            _ => json!({"requests.cpu": format!("{}m", cpu * percent / 100)}),
        };
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "compute"}, "spec": {"hard": hard}})
    });
    let hosts = dice.0.u64(1..=3);
    // The first pods must fit, however the scheduler spreads them.
    let largest = services.iter().map(|it| it.request).max().unwrap_or(0);
    let each = match room {
        Room::Nodes => (cpu * percent / 100 / hosts).max(cpu / hosts + largest),
        _ => 64_000,
    };
    let node = |index| {
        let allocatable = json!({"cpu": format!("{each}m"), "memory": "64Gi", "pods": "110"});
        json!({
            "apiVersion": "v1", "kind": "Node",
            "metadata": {"name": format!("{namespace}-{index}"), "labels": {"pool": namespace}},
            "status": {"allocatable": allocatable, "capacity": allocatable},
        })
    };
    Fleet {
        nodes: (0..hosts).map(node).collect(),
        namespace,
        services,
        quota,
        trace,
    }
}

fn service(dice: &mut Dice, name: String, size: Option<u64>, falls: bool) -> Service {
    let (replicas, percent) = (dice.0.u64(1..=3), dice.pick(&[40, 50, 60, 80]));
    let request = size.unwrap_or_else(|| dice.pick(&[100, 200, 500]));
    // The HPA must be at rest: at its minimum with any lower use, and above it only near its target.
    let (min, usage) = match dice.percent(70) {
        true => (replicas, dice.pick(&[60, 85, 100, 105])),
        false => (1, dice.pick(&[95, 100, 105])),
    };
    let is_external = dice.percent(25);
    let (target, load) = match is_external {
        true => (EXTERNAL_LOAD * 100 / usage / replicas, EXTERNAL_LOAD),
        false => (
            request * percent / 100,
            request * percent * usage * replicas / 10_000,
        ),
    };
    let resource =
        |name, target| json!({"type": "Resource", "resource": {"name": name, "target": target}});
    let average = json!({"type": "AverageValue", "averageValue": format!("{target}m")});
    let utilization = |percent| json!({"type": "Utilization", "averageUtilization": percent});
    let mut metrics = vec![match is_external {
        true => {
            json!({"type": "External", "external": {"metric": {"name": "queue"}, "target": average}})
        }
        false if dice.percent(25) => resource("cpu", average),
        false => resource("cpu", utilization(percent)),
    }];
    if dice.percent(20) {
        metrics.push(resource("memory", utilization(80)));
    }
    let mut spec = json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
        "minReplicas": min, "maxReplicas": replicas * dice.pick(&[2, 3, 6, 6, 6]), "metrics": metrics,
    });
    // The default window on the way down is five minutes, which no run waits for.
    if falls || dice.percent(65) {
        spec["behavior"] = behavior(dice);
    }
    Service {
        hpa: json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": name}, "spec": spec}),
        limit: dice.percent(25).then_some(request * 3 / 2),
        startup_seconds: dice.pick(&[1, 3, 5]),
        name,
        replicas,
        request,
        target,
        load,
        is_external,
    }
}

/// Each time is an odd number of seconds, and so ends midway between two syncs.
fn behavior(dice: &mut Dice) -> Value {
    let count = dice.weighted(&[(3, 1), (1, 2)]);
    let policies = (0..count).map(|_| {
        let (kind, value) = dice.pick(&[
            ("Pods", 1),
            ("Pods", 2),
            ("Pods", 4),
            ("Percent", 50),
            ("Percent", 100),
        ]);
        json!({"type": kind, "value": value, "periodSeconds": dice.pick(&[1, 3, 5])})
    });
    let policies = Value::from_iter(policies);
    json!({
        "scaleUp": {
            "policies": policies,
            "selectPolicy": dice.weighted(&[(12, "Max"), (6, "Min"), (1, "Disabled")]),
            "stabilizationWindowSeconds": dice.pick(&[0, 0, 3, 5]),
        },
        "scaleDown": {
            "policies": [{"type": "Percent", "value": dice.pick(&[50, 100]), "periodSeconds": 3}],
            "stabilizationWindowSeconds": dice.pick(&[0, 3, 5]),
        },
    })
}

impl Fleet {
    pub fn deployment(&self, service: &Service) -> Value {
        let mut resources =
            json!({"requests": {"cpu": format!("{}m", service.request), "memory": "64Mi"}});
        if let Some(limit) = service.limit {
            resources["limits"] = json!({"cpu": format!("{limit}m")});
        }
        let labels =
            json!({"app": service.name, super::pods::STARTUP: service.startup_seconds.to_string()});
        let spec = json!({
            "nodeSelector": {"pool": self.namespace}, "terminationGracePeriodSeconds": 0,
            "containers": [{"name": "app", "image": "app", "resources": resources}],
        });
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": service.name},
            "spec": {
                "replicas": service.replicas, "selector": {"matchLabels": {"app": service.name}},
                "template": {"metadata": {"labels": labels}, "spec": spec},
            },
        })
    }
}
