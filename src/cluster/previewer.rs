//! Asks the API server what a pod would be, by a dry-run create, and remembers the answers.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::{Api, ApiError, Url};
use crate::metrics::PreviewOutcome;
use crate::model::{Kind, Meta, Name, Object, ObjectRef, PodTemplate, Workload};
use crate::snapshot::{Preview, Previews};

/// Past this many workloads it starts afresh. Each takes about a kilobyte.
const MAX_REMEMBERED: usize = 4096;
/// Each calls every pod webhook of the cluster.
const MAX_AT_ONCE: usize = 16;

pub struct Previewer {
    api: Api,
    turns: Semaphore,
    /// By namespace and workload.
    remembered: Mutex<HashMap<(Name, ObjectRef), Remembered>>,
}

#[derive(Default)]
struct Remembered {
    mutators_version: u64,
    /// Of its last two templates, the newest first.
    previews: Vec<Arc<Preview>>,
}

impl Previewer {
    pub fn new(api: Api) -> Self {
        Self {
            api,
            turns: Semaphore::new(MAX_AT_ONCE),
            remembered: Mutex::default(),
        }
    }

    /// Those of a workload, unless its mutators have changed since.
    pub fn recall(&self, holder: &Meta, mutators_version: impl FnOnce() -> u64) -> Previews {
        let key = (holder.namespace.clone(), holder.id.clone());
        let found =
            (self.remembered.lock().get(&key)).map(|it| (it.mutators_version, it.previews.clone()));
        match found {
            Some((version, previews)) if version == mutators_version() => {
                [(key.1, previews)].into()
            }
            _ => Previews::new(),
        }
    }

    pub(super) fn forget(&self, holder: &Meta) {
        let key = (holder.namespace.clone(), holder.id.clone());
        self.remembered.lock().remove(&key);
    }

    /// `manifest` is the whole of `holder`.
    pub(super) async fn preview(
        &self,
        holder: &Meta,
        manifest: &Value,
        mutators_version: u64,
    ) -> Result<Arc<Preview>, ApiError> {
        let (template, pod) = pod_of(holder, manifest)
            .ok_or_else(|| ApiError::BrokenObject("it has no pod template".to_owned()))?;
        let _turn = self.turns.acquire().await;
        let url = Url::collection(Kind::Pod, Some(&holder.namespace));
        let created = self.api.create_as_dry_run(url, &pod).await?;
        let Object::Pod(pod) = Object::decode(Kind::Pod, &created)? else {
            return Err(ApiError::Decode("no pod".to_owned()));
        };
        let spec = pod.spec.clone();
        let preview = Arc::new(Preview { template, spec });
        self.remember(holder, &preview, mutators_version);
        Ok(preview)
    }

    pub(super) fn count(&self, outcome: PreviewOutcome) {
        self.api.metrics().pod_previews.inc(outcome);
    }

    fn remember(&self, holder: &Meta, preview: &Arc<Preview>, mutators_version: u64) {
        let mut remembered = self.remembered.lock();
        if remembered.len() >= MAX_REMEMBERED {
            remembered.clear();
        }
        let key = (holder.namespace.clone(), holder.id.clone());
        let entry = remembered.entry(key).or_default();
        let still_true = usize::from(entry.mutators_version == mutators_version);
        entry.previews.truncate(still_true);
        entry.previews.insert(0, preview.clone());
        entry.mutators_version = mutators_version;
    }
}

/// The facts of a workload's template, and the pod that its controller would send.
fn pod_of(holder: &Meta, manifest: &Value) -> Option<(PodTemplate, Value)> {
    let facts = Object::decode(holder.id.kind, &manifest.to_string()).ok()?;
    let facts = facts.get::<Workload>()?.template.clone()?;
    let template = (manifest.pointer("/spec/template"))
        .or_else(|| manifest.pointer("/spec/jobTemplate/spec/template"))?;
    let mut spec = template["spec"].as_object()?.clone();

    // The claims of a StatefulSet's next pod do not exist yet.
    let claims = manifest["spec"]["volumeClaimTemplates"]
        .as_array()
        .into_iter()
        .flatten();
    let claims = Vec::from_iter(claims.map(|claim| &claim["metadata"]["name"]));
    let volumes = template["spec"]["volumes"].as_array().into_iter().flatten();
    let shared = volumes.filter(|it| !claims.contains(&&it["name"])).cloned();
    let stand_ins = claims
        .iter()
        .map(|name| json!({"name": name, "emptyDir": {}}));
    spec.insert("volumes".to_owned(), shared.chain(stand_ins).collect());

    // Policies, ours too, treat a pod with no owner differently. A real owner would get Events.
    let owner = json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "hpa-guard-preview",
        "uid": "00000000-0000-0000-0000-000000000000", "controller": true,
    });
    let metadata = json!({
        "generateName": format!("{}-", holder.id.name),
        "labels": template["metadata"]["labels"],
        "annotations": template["metadata"]["annotations"],
        "ownerReferences": [owner],
    });
    Some((
        facts,
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}),
    ))
}
