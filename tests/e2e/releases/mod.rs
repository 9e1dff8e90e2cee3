//! Whole releases and rollbacks, with real Helm 3 and 4 and with kubectl.

mod flux;
mod mixed;
mod record;
mod revisions;
mod traps;
mod unseen;
mod whole;

use testbed::{Helm, Outcome};

use crate::support::*;

const BOTH: [Helm; 2] = [Helm::V3, Helm::V4];

fn release(ns: &Namespace, helm: Helm, objects: &[Value]) -> Outcome {
    in_time(|| ns.helm(helm, "upgrade --install shop CHART", objects))
}

/// Every object that a chart of these tests can have, with its version. Helm's own Secrets too.
fn contents(ns: &Namespace) -> String {
    let columns = "custom-columns=:.kind,:.metadata.name,:.metadata.generation,:.spec.maxReplicas";
    let listed = ns.kubectl(&format!(
        "get secrets,services,deployments,statefulsets,hpa --no-headers -o {columns}"
    ));
    listed.assert_admitted().stdout.clone()
}

fn exists(ns: &Namespace, object: &Value) -> bool {
    ns.get(object).success
}

fn image(ns: &Namespace, workload: &Value) -> Value {
    ns.get(workload).json()["spec"]["template"]["spec"]["containers"][0]["image"].take()
}

/// Fine by itself, and broken under an HPA that follows cpu.
fn memory_only(workload: &Value) -> Value {
    workload.resources(json!({"requests": {"memory": "64Mi"}}))
}

/// Helm creates this last, and the API server refuses it.
fn refused_ingress() -> Value {
    ingress("refused", "web").set("/spec/rules/0/host", "not a host")
}
