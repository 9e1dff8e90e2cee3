mod capacity;
mod recommend;
mod replay;
mod room;
mod step;

use crate::model::{Hpa, Pod};
use crate::testing::objects;

/// An HPA with these fields in its spec, beside its target.
fn hpa(spec: &str) -> Hpa {
    let yaml = format!(
        "{{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {{name: web}}, \
         spec: {{scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: web}}, {spec}}}}}"
    );
    objects(&yaml)[0].get::<Hpa>().unwrap().clone()
}

/// `rest` are its fields after `metadata`.
fn pod(name: &str, rest: &str) -> Pod {
    let yaml = format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: {name}, labels: {{app: web}}}}, {rest}}}"
    );
    objects(&yaml)[0].get::<Pod>().unwrap().clone()
}
