//! Does the kubelet's paperwork, and runs nothing.

use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Container, Pod};
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::{is_running, is_sidecar};
use crate::Cluster;
use crate::wait::Task;

/// The HPA controller discounts the cpu of pods younger than five minutes.
const AGE: SignedDuration = SignedDuration::from_hours(1);

/// Makes every pending pod Running and Ready, and lets deleted pods go.
pub struct Node {
    _task: Task,
}

impl Node {
    pub fn start(cluster: &Cluster) -> Self {
        let client = cluster.client();
        let task = Task::spawn(async move {
            let pods = watcher(Api::<Pod>::all(client.clone()), watcher::Config::default());
            let pods = pods.default_backoff().applied_objects().filter_map(async |pod| pod.ok());
            pods.for_each_concurrent(8, |pod| tend(client.clone(), pod)).await;
        });
        Self { _task: task }
    }
}

/// Errors are dropped: they mean that the pod has gone or the cluster is stopping.
async fn tend(client: Client, pod: Pod) {
    let pods = Api::<Pod>::namespaced(client, &pod.namespace().unwrap_or_default());
    let finished = pod.status.as_ref().is_some_and(|s| matches!(s.phase.as_deref(), Some("Succeeded" | "Failed")));
    if pod.metadata.deletion_timestamp.is_some() {
        let _ = pods.delete(&pod.name_any(), &DeleteParams::default().grace_period(0)).await;
    } else if !is_running(&pod) && !finished {
        let _ = pods.patch_status(&pod.name_any(), &PatchParams::default(), &Patch::Merge(running(&pod))).await;
    }
}

fn running(pod: &Pod) -> Value {
    let since = Timestamp::now() - AGE;
    let status = |container: &Container, runs: bool| {
        let state = match runs {
            true => json!({"running": {"startedAt": since}}),
            false => json!({"terminated": {"exitCode": 0, "reason": "Completed"}}),
        };
        json!({
            "name": container.name, "image": container.image, "imageID": "",
            "ready": true, "started": runs, "restartCount": 0, "state": state,
        })
    };
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let init_containers = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten());
    let conditions = ["PodScheduled", "Initialized", "ContainersReady", "Ready"]
        .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": since}));
    json!({"status": {
        "phase": "Running",
        "startTime": since,
        "conditions": conditions,
        "containerStatuses": containers.map(|c| status(c, true)).collect::<Value>(),
        "initContainerStatuses": init_containers.map(|c| status(c, is_sidecar(c))).collect::<Value>(),
    }})
}
