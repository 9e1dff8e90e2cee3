//! As much of the Argo Rollouts controller as an HPA needs: pods, and a status with their selector.
//!
//! There are no canary steps. A new template replaces all the pods at once.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use k8s_openapi::api::apps::v1::ReplicaSet;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::runtime::controller::Action;
use kube::runtime::{Controller, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use crate::wait::Task;
use crate::{Cluster, Crd, wait_for};

const MANAGER: &str = "rollouts-controller";
const HASH_LABEL: &str = "rollouts-pod-template-hash";

/// Keeps a ReplicaSet for each template of each Rollout, and scales the earlier ones to zero.
pub struct RolloutController {
    _task: Task,
}

impl RolloutController {
    /// Installs the kind too.
    pub fn start(cluster: &Cluster) -> Result<Self> {
        // With `/status`, as in Argo's definition, a new status is not a new generation.
        let mut definition = Crd::ROLLOUT.definition();
        definition["spec"]["versions"][0]["subresources"]["status"] = json!({});
        cluster.api().apply(&definition).ok()?;
        wait_for("Rollouts to be served", || {
            let discovery = cluster.api().get_path("/apis/argoproj.io/v1alpha1");
            Ok(discovery.stdout.contains("rollouts/status").then_some(()))
        })?;

        let client = cluster.client();
        let task = Task::spawn(async move {
            let rollouts = Api::all_with(client.clone(), &resource());
            let replica_sets = Api::<ReplicaSet>::all(client.clone());
            let retry = |_, _: &kube::Error, _| Action::requeue(Duration::from_millis(500));
            Controller::new_with(rollouts, watcher::Config::default(), resource())
                .owns(replica_sets, watcher::Config::default().labels(HASH_LABEL))
                .run(reconcile, retry, Arc::new(client))
                .for_each(|_| std::future::ready(()))
                .await;
        });
        Ok(Self { _task: task })
    }
}

fn resource() -> ApiResource {
    let crd = Crd::ROLLOUT;
    ApiResource::from_gvk(&GroupVersionKind::gvk(crd.group, crd.version, crd.kind))
}

async fn reconcile(rollout: Arc<DynamicObject>, client: Arc<Client>) -> kube::Result<Action> {
    let (name, namespace) = (rollout.name_any(), rollout.namespace().unwrap_or_default());
    let client = Client::clone(&client);
    let rollouts = Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, &resource());
    let replica_sets = Api::<ReplicaSet>::namespaced(client, &namespace);
    let merge = PatchParams {
        field_manager: Some(MANAGER.into()),
        ..PatchParams::default()
    };

    // `/scale` needs the field, and Argo's controller fills it in too.
    let spec = &rollout.data["spec"];
    if spec["replicas"].is_null() {
        let version = rollout.resource_version();
        let patch = json!({"metadata": {"resourceVersion": version}, "spec": {"replicas": 1}});
        rollouts.patch(&name, &merge, &Patch::Merge(patch)).await?;
        return Ok(Action::await_change());
    }

    let wanted = replica_set(&rollout);
    let current = wanted["metadata"]["name"].as_str().unwrap_or_default();
    let apply = PatchParams::apply(MANAGER).force();
    replica_sets
        .patch(current, &apply, &Patch::Apply(&wanted))
        .await?;

    let (mut replicas, mut ready, mut updated) = (0, 0, 0);
    for stored in replica_sets.list(&ListParams::default()).await? {
        let owners = stored.owner_references();
        if !owners.iter().any(|owner| owner.name == name) {
            continue;
        }
        let status = stored.status.clone().unwrap_or_default();
        replicas += status.replicas;
        ready += status.ready_replicas.unwrap_or(0);
        if stored.name_any() == current {
            updated = status.replicas;
        } else if stored.spec.as_ref().and_then(|spec| spec.replicas) != Some(0) {
            let patch = Patch::Merge(json!({"spec": {"replicas": 0}}));
            replica_sets
                .patch(&stored.name_any(), &merge, &patch)
                .await?;
        }
    }
    let status = json!({"status": {
        "observedGeneration": rollout.metadata.generation,
        "replicas": replicas, "readyReplicas": ready, "updatedReplicas": updated,
        "selector": selector_text(&spec["selector"]["matchLabels"]),
    }});
    rollouts
        .patch_status(&name, &merge, &Patch::Merge(status))
        .await?;
    Ok(Action::await_change())
}

/// The ReplicaSet of the Rollout's present template.
fn replica_set(rollout: &DynamicObject) -> Value {
    let spec = &rollout.data["spec"];
    let mut hasher = DefaultHasher::new();
    spec["template"].to_string().hash(&mut hasher);
    let hash = format!("{:08x}", hasher.finish() as u32);

    let (mut selector, mut template) = (spec["selector"].clone(), spec["template"].clone());
    selector["matchLabels"][HASH_LABEL] = json!(hash);
    template["metadata"]["labels"][HASH_LABEL] = json!(hash);
    json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet",
        "metadata": {
            "name": format!("{}-{hash}", rollout.name_any()),
            "labels": template["metadata"]["labels"],
            "ownerReferences": [rollout.controller_owner_ref(&resource())],
        },
        "spec": {"replicas": spec["replicas"], "selector": selector, "template": template},
    })
}

fn selector_text(labels: &Value) -> String {
    let mut terms = Vec::new();
    for (key, value) in labels.as_object().into_iter().flatten() {
        terms.push(format!("{key}={}", value.as_str().unwrap_or_default()));
    }
    terms.join(",")
}
