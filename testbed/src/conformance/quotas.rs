//! Generated set-ups in which a ResourceQuota may stop a Deployment short of its HPA's maximum.

use fastrand::Rng;
use serde_json::{Value, json};

use super::generate::Dice;
use super::setup::{MAIN, NEIGHBOUR, Setup};

const GPU: &str = "nvidia.com/gpu";

/// The endless sequence of a seed. Each quota comes after the workloads, so each of them gets its
/// first pod.
pub fn generate_with_quotas(seed: u64) -> impl Iterator<Item = Setup> {
    let mut root = Rng::with_seed(seed);
    (0..).map(move |index| {
        let dice = &mut Dice(root.fork());
        let mut writes = vec![deployment(dice, MAIN)];
        if dice.percent(50) {
            writes.push(deployment(dice, NEIGHBOUR));
        }
        writes.push(quota(dice, "compute"));
        if dice.percent(25) {
            writes.push(quota(dice, "team"));
        }
        writes.push(hpa(dice));
        Setup {
            seed,
            index,
            needs_pods: true,
            annotations: json!({}),
            writes,
        }
    })
}

fn deployment(dice: &mut Dice, name: &str) -> Value {
    let mut app = container("app", dice.pick(&["100m", "200m"]));
    if dice.percent(60) {
        app["resources"]["limits"][GPU] = json!("1");
    }
    let mut sidecar = container("proxy", "50m");
    sidecar["restartPolicy"] = json!("Always");
    let migration = container("migrate", dice.pick(&["50m", "300m"]));
    // The order matters: an init container runs beside the sidecars that come before it.
    let init_containers = dice.pick(&[
        json!([]),
        json!([migration]),
        json!([sidecar, migration]),
        json!([migration, sidecar]),
    ]);
    let labels = json!({"app": name});
    let template = json!({
        "metadata": {"labels": labels},
        "spec": {"initContainers": init_containers, "containers": [app]},
    });
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    })
}

fn container(name: &str, cpu: &str) -> Value {
    let resources =
        json!({"requests": {"cpu": cpu, "memory": "64Mi"}, "limits": {"memory": "128Mi"}});
    json!({"name": name, "image": name, "resources": resources})
}

fn quota(dice: &mut Dice, name: &str) -> Value {
    let hard = match dice.weighted(&[(4, GPU), (4, "cpu"), (2, "memory"), (2, "pods")]) {
        GPU => json!({format!("requests.{GPU}"): dice.pick(&["2", "4"])}),
        "cpu" => json!({"requests.cpu": dice.pick(&["700m", "1", "4"])}),
        "memory" => json!({"limits.memory": dice.pick(&["512Mi", "1Gi"])}),
        _ => json!({"pods": dice.pick(&["3", "5"])}),
    };
    let mut spec = json!({"hard": hard});
    let priority_class = |operator| json!({"matchExpressions": [{"scopeName": "PriorityClass", "operator": operator}]});
    // No pod has a deadline or a priority class, so two of these scopes leave every pod out.
    match dice.0.u32(..10) {
        0 => spec["scopes"] = json!(["NotBestEffort"]),
        1 => spec["scopes"] = json!(["NotTerminating"]),
        2 => spec["scopes"] = json!(["Terminating"]),
        3 => spec["scopeSelector"] = priority_class("DoesNotExist"),
        4 => spec["scopeSelector"] = priority_class("Exists"),
        _ => {}
    }
    json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": name}, "spec": spec})
}

fn hpa(dice: &mut Dice) -> Value {
    let target = json!({"type": "Utilization", "averageUtilization": 50});
    json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": MAIN},
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": MAIN},
            "minReplicas": dice.pick(&[1, 1, 3]),
            "maxReplicas": dice.pick(&[4, 5]),
            "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
        },
    })
}
