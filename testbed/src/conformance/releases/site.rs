//! One namespace of a history: what is stored there, and what the HPA controller says about it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use http::Method;
use serde_json::{Value, json};

use super::helm_proxy::Route;
use super::history::{Storage, Variant};
use super::manifests::{HPA_REPLICA, MAX_REPLICAS, WORKLOAD_REPLICA, hpa};
use super::stage::Stage;
use crate::conformance::Cause;
use crate::conformance::controller::Complaint;
use crate::conformance::setup::name;
use crate::conformance::stage::poll;
use crate::{Api, REPLICA_LABEL, SCOPE_LABEL, Usage, block_on, wait_for};

/// The root of a kind's API group, and its plural.
pub(super) type Resource = (&'static str, &'static str);

pub(super) const HPAS: Resource = ("apis/autoscaling/v2", "horizontalpodautoscalers");
const DEPLOYMENTS: Resource = ("apis/apps/v1", "deployments");
const STATEFUL_SETS: Resource = ("apis/apps/v1", "statefulsets");
const ROLLOUTS: Resource = ("apis/argoproj.io/v1alpha1", "rollouts");
const PODS: Resource = ("api/v1", "pods");

/// The spec of each workload and HPA, and the number of each Helm revision.
///
/// It has no `replicas`, which the HPA controller changes in its own time.
pub(super) type Snapshot = BTreeMap<String, Value>;

/// Dropping it deletes its HPAs, which the controller would go on syncing. The rest costs less to
/// keep than to delete.
pub(super) struct Site<'a> {
    pub stage: &'a Stage,
    pub name: String,
    pub api: Api,
    pub workloads: Resource,
    /// The name of the Helm release.
    pub release: String,
    storage: Storage,
}

impl<'a> Site<'a> {
    /// A namespace that is not guarded, for workloads of this kind.
    pub fn create(stage: &'a Stage, name: String, kind: &str) -> Result<Self> {
        Ok(Self {
            api: stage.cluster.create_namespace(&name, &[])?,
            stage,
            name,
            workloads: match kind {
                "Deployment" => DEPLOYMENTS,
                "Rollout" => ROLLOUTS,
                _ => STATEFUL_SETS,
            },
            release: "web".into(),
            storage: Storage::Target,
        })
    }

    /// Has Helm keep its Secrets there from now on.
    pub fn store_releases_in(&mut self, storage: Storage) {
        self.storage = storage;
        if let Some(namespace) = storage.namespace() {
            // Histories share that namespace, so the release is named as Flux would name it.
            self.release = format!("{}-web", self.name);
            self.with_route(|route| route.storage_namespace = Some(namespace));
        }
    }

    /// Reads or changes what happens to Helm's calls on this namespace's Secrets.
    pub fn with_route<T>(&self, work: impl FnOnce(&mut Route) -> T) -> T {
        self.stage.helm_proxy.with_route(&self.name, work)
    }

    /// Opts in, and waits until each replica of the guard enforces here.
    pub fn enforce(&self, variant: Variant) -> Result<()> {
        let labels = [
            ("hpa-guard.io/mode", "enforce"),
            (SCOPE_LABEL, variant.name()),
        ];
        self.stage.cluster.create_namespace(&self.name, &labels)?;
        let target = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "probe"});
        let mut probe = hpa(
            "probe",
            &json!({"scaleTargetRef": target, "maxReplicas": 2}),
        );
        for replica in [WORKLOAD_REPLICA, HPA_REPLICA] {
            probe["metadata"]["labels"][REPLICA_LABEL] = replica.into();
            wait_for("the guard to enforce", || {
                let outcome = self.api.dry_run().create(&probe);
                Ok(outcome.denials().first().map(drop))
            })?;
        }
        Ok(())
    }

    /// Waits until the only pods are the ready ones of each workload's current template.
    pub fn settle(&self) -> Result<()> {
        self.settle_with(0)
    }

    pub fn add_load(&self) {
        let usage = Usage::new("1", "1Gi");
        self.stage.metrics.set_usage(&self.name, usage);
    }

    pub fn settle_at_maximum(&self) -> Result<()> {
        self.settle_with(MAX_REPLICAS.into())
    }

    fn settle_with(&self, least_pods: u64) -> Result<()> {
        poll(&format!("the pods in {} to settle", self.name), || {
            let mut pods = 0;
            for workload in self.list(self.workloads)? {
                let (wanted, status) = (&workload["spec"]["replicas"], &workload["status"]);
                let counts = ["replicas", "updatedReplicas", "readyReplicas"];
                if status["observedGeneration"] != workload["metadata"]["generation"]
                    || counts.iter().any(|count| status[count] != *wanted)
                {
                    return Ok(None);
                }
                pods += wanted.as_u64().unwrap_or_default();
            }
            if pods < least_pods || self.list(PODS)?.len() as u64 != pods {
                return Ok(None);
            }
            Ok(Some(()))
        })
    }

    /// Why the controller cannot scale what has settled here: nothing, if every metric of every
    /// HPA works.
    pub fn complaints(&self) -> Result<Vec<Complaint>> {
        // A sync that began before the status was wiped cannot store its answer, so the next
        // status is about the present pods.
        let hpas = self.list(HPAS)?;
        let wipe = json!({"status": {"conditions": null, "currentMetrics": null}});
        let path = |hpa: &Value| format!("{}/{}/status", self.path(HPAS), name(hpa));
        for hpa in &hpas {
            self.api.patch_path(&path(hpa), &wipe).ok()?;
        }
        let mut complaints = Vec::new();
        for hpa in &hpas {
            let mut stored = Value::Null;
            let said = poll("the HPA's status", || {
                stored = self.api.get_path(&path(hpa)).json();
                Ok(complaints_in(&stored))
            });
            complaints.extend(said.with_context(|| format!("it is {}", stored["status"]))?);
        }
        Ok(complaints)
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        let mut snapshot = Snapshot::new();
        for resource in [self.workloads, HPAS] {
            for mut object in self.list(resource)? {
                let mut spec = object["spec"].take();
                if let Some(fields) = spec.as_object_mut() {
                    fields.remove("replicas");
                }
                snapshot.insert(format!("{}/{}", resource.1, name(&object)), spec);
            }
        }
        let namespace = self.storage.namespace().unwrap_or(&self.name);
        let secrets = format!(
            "/api/v1/namespaces/{namespace}/secrets?labelSelector=name%3D{}",
            self.release
        );
        for secret in self.list_path(&secrets)?.0 {
            let version = &secret["metadata"]["labels"]["version"];
            snapshot.insert(format!("revision {version}"), Value::Null);
        }
        Ok(snapshot)
    }

    /// Each state that a workload has been in since then, in order. It takes a second.
    pub fn workloads_written_since(&self, resource_version: &str) -> Result<Vec<Value>> {
        let outcome = self.api.get_path(&format!(
            "{}?watch=true&timeoutSeconds=1&resourceVersion={resource_version}",
            self.path(self.workloads)
        ));
        outcome.ok()?;
        let mut states = Vec::new();
        for line in outcome.stdout.lines() {
            let mut event: Value = serde_json::from_str(line)?;
            ensure!(event["type"] != "ERROR", "the watch failed: {line}");
            states.push(event["object"].take());
        }
        Ok(states)
    }

    pub fn list(&self, resource: Resource) -> Result<Vec<Value>> {
        Ok(self.list_with_version(resource)?.0)
    }

    /// The objects, and the list's resource version.
    pub fn list_with_version(&self, resource: Resource) -> Result<(Vec<Value>, String)> {
        self.list_path(&self.path(resource))
    }

    fn list_path(&self, path: &str) -> Result<(Vec<Value>, String)> {
        let outcome = self.api.get_path(path);
        outcome.ok()?;
        let mut list = outcome.json();
        let version = serde_json::from_value(list["metadata"]["resourceVersion"].take())?;
        Ok((serde_json::from_value(list["items"].take())?, version))
    }

    fn path(&self, (root, plural): Resource) -> String {
        format!("/{root}/namespaces/{}/{plural}", self.name)
    }
}

impl Drop for Site<'_> {
    fn drop(&mut self) {
        let path = self.path(HPAS);
        let _ = block_on(
            self.api
                .send(Method::DELETE, &path, "application/json", Vec::new()),
        );
    }
}

/// `None` until the controller has made up its mind.
fn complaints_in(hpa: &Value) -> Option<Vec<Complaint>> {
    let conditions = hpa["status"]["conditions"].as_array()?;
    let active = conditions
        .iter()
        .find(|condition| condition["type"] == "ScalingActive")?;
    if active["status"] == "False" {
        return Some(vec![Complaint::from(active)?]);
    }
    // With one broken metric of two the conditions look healthy. The Event that says why may be
    // from an earlier step, but both metrics have samples, which leaves only a missing request.
    let mut complaints = Vec::new();
    for (index, metric) in hpa["status"]["currentMetrics"]
        .as_array()?
        .iter()
        .enumerate()
    {
        if metric["type"].as_str().is_none_or(str::is_empty) {
            complaints.push(Complaint {
                cause: Cause::NoRequest,
                message: format!("metrics[{index}] has no value"),
            });
        }
    }
    Some(complaints)
}
