//! Reads what is happening right now: samples, Events and nodes. A failure becomes a sentence, and
//! the rest goes on.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Cluster, Evidence};
use crate::cluster::{ApiError, ReadFailure, Url};
use crate::model::{
    self, AdapterValue, Hpa, KedaEvent, Kind, Metric, MetricsApi, Name, Node, Object, ObjectRef,
    Pod, PodUsage, Rescale, Selector, Source,
};
use crate::scaling::{NodeAutoscaler, Nodes, excludes};
use crate::snapshot::{Answer, Runtime, Snapshot, TargetDetails, View};

/// With more candidate nodes than this, one list of all pods is cheaper than a list for each.
const MAX_NODES_READ_SINGLY: usize = 64;
const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";
const EVENTS_LAST: SignedDuration = SignedDuration::from_hours(1);

impl Cluster {
    /// All that bears on one HPA, for `explain`.
    pub async fn runtime_of_hpa(&self, evidence: &Evidence, hpa: &Hpa) -> Runtime {
        let (view, mut runtime) = (evidence.view(), runtime_of(evidence));
        let events = format!("involvedObject.uid={},", hpa.meta.uid);
        runtime.rescales = self.rescales(&hpa.meta.namespace, &events).await;
        runtime.scaler_errors = self.scaler_errors(&view).await;
        let workload = Snapshot::new(&view, &hpa.target, None).workload.found();
        let Some(selector) = workload.and_then(|it| view.selector_of(it)) else {
            return runtime;
        };
        runtime.usage = self.usage(&view, selector).await;
        // Asking KEDA would make it poll, and its errors quote a trigger's values.
        let is_asked = |it: &&Metric| it.source.api() != MetricsApi::Resource && !hpa.is_by_keda();
        for metric in hpa.metrics.iter().filter(is_asked) {
            let values = self.adapter_values(&view, metric, selector).await;
            runtime
                .adapter_values
                .insert((hpa.meta.id.name.clone(), metric.index), values);
        }
        runtime
            .targets
            .extend(self.target_details(&view, hpa).await);
        let with_details = View {
            runtime: Some(&runtime),
            ..view.clone()
        };
        let next = Snapshot::new(&with_details, &hpa.target, None).next_pod();
        if let Some(next) = next {
            runtime.nodes = self.read_nodes(Some(&next)).await;
        }
        runtime
    }

    /// For the audits. It makes each read only if the HPAs' statuses show that it could matter, and
    /// takes custom and external metrics from those statuses. The background audit has no right to
    /// read Events or nodes.
    pub async fn runtime_of_namespace(&self, evidence: &Evidence, wants_reach: bool) -> Runtime {
        let (view, mut runtime) = (evidence.view(), runtime_of(evidence));
        let mut hpas = view.all::<Hpa>();
        hpas.retain(|hpa| hpa.meta.id.kind == Kind::Hpa);
        let is_at_max = |hpa: &&Hpa| hpa.status.desired_replicas >= hpa.max_replicas;
        let is_off_its_minimum =
            |hpa: &&Hpa| hpa.status.desired_replicas > hpa.min_replicas || is_at_max(hpa);
        // A fix takes a missing request from the container's use.
        let lacks_a_request = |pod: &&Pod| {
            let mut requests = pod.spec.running().map(|it| it.resources.requests);
            requests.any(|it| it.cpu.is_none() || it.memory.is_none())
        };
        let wants_requests = !self.is_background && view.all::<Pod>().iter().any(lacks_a_request);
        if wants_requests || hpas.iter().any(is_off_its_minimum) {
            runtime.usage = match self.usage(&view, &Selector::default()).await {
                // One failed read must not speak against every HPA. Each status tells whether the
                // controller's reads fail too.
                Answer::Failed(_) => Answer::NotAsked,
                answer => answer,
            };
        }
        if self.is_background {
            return runtime;
        }

        runtime.scaler_errors = self.scaler_errors(&view).await;
        let has_events = |hpa: &&Hpa| {
            (hpa.status.last_scale_time)
                .is_some_and(|at| runtime.now.duration_since(at) < EVENTS_LAST)
        };
        if hpas.iter().any(has_events) {
            runtime.rescales = self.rescales(view.namespace.name(), "").await;
        }
        // The nodes bound a larger maximum, and tell what kind of node a pending pod lacks.
        let mut pods = view.all::<Pod>().into_iter();
        let has_pending_pod = pods.any(|pod| pod.status.unschedulable.is_some());
        if (hpas.iter()).any(|hpa| wants_reach || has_pending_pod || is_at_max(hpa)) {
            runtime.nodes = self
                .nodes
                .get_or_init(|| self.read_nodes(None))
                .await
                .clone();
        }
        for hpa in hpas {
            let has_pods = !Snapshot::new(&view, &hpa.target, None)
                .pods()
                .current
                .is_empty();
            let needs_template = runtime.nodes.given().is_some() && !has_pods;
            let events = runtime
                .rescales
                .given()
                .and_then(|it| it.get(&hpa.meta.uid));
            if needs_template || events.is_some_and(|it| it.iter().any(|event| event.count > 1)) {
                runtime
                    .targets
                    .extend(self.target_details(&view, hpa).await);
            }
        }
        runtime
    }

    /// For `simulate`, which starts from the use of every pod.
    pub async fn runtime_with_usage(&self, evidence: &Evidence) -> Runtime {
        let (view, mut runtime) = (
            evidence.view(),
            self.runtime_of_namespace(evidence, true).await,
        );
        if matches!(runtime.usage, Answer::NotAsked) && !view.all::<Hpa>().is_empty() {
            runtime.usage = match self.usage(&view, &Selector::default()).await {
                Answer::Failed(_) => Answer::NotAsked,
                answer => answer,
            };
        }
        runtime
    }

    async fn usage(&self, view: &View<'_>, pods: &Selector) -> Answer<BTreeMap<Name, PodUsage>> {
        let url = metrics_root(view, MetricsApi::Resource).join("pods");
        let url = url.param("labelSelector", &pods.to_string());
        let listed = self
            .list_as::<PodUsage>(MetricsApi::Resource.group(), url)
            .await;
        listed.map(|usages| {
            usages
                .into_iter()
                .map(|it| (it.pod().clone(), it))
                .collect()
        })
    }

    /// Asks an adapter what the controller asks it.
    async fn adapter_values(
        &self,
        view: &View<'_>,
        metric: &Metric,
        pods: &Selector,
    ) -> Answer<Vec<AdapterValue>> {
        let root = metrics_root(view, metric.source.api());
        let series = metric
            .selector
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default();
        let custom = |url: Url| url.join(&metric.name).param("metricLabelSelector", &series);
        let url = match (metric.source, metric.described.as_deref()) {
            // To the controller's client the name is a resource's, and those are in lower case.
            (Source::External, _) => root
                .join(&metric.name.to_lowercase())
                .param("labelSelector", &series),
            (Source::Pods, _) => {
                custom(root.join("pods").join("*")).param("labelSelector", &pods.to_string())
            }
            (_, Some(id)) if id.kind == Kind::Namespace => custom(root.join("metrics")),
            (_, Some(id)) if id.kind != Kind::Other => {
                custom(root.join(&id.kind.resource()).join(&id.name))
            }
            _ => {
                return Answer::Forbidden(format!(
                    "the resource name of {} is not known",
                    metric.described_kind()
                ));
            }
        };
        self.list_as(metric.source.api().group(), url).await
    }

    /// `fields` narrow the list, and end in a comma.
    async fn rescales(
        &self,
        namespace: &str,
        fields: &str,
    ) -> Answer<BTreeMap<Name, Vec<Rescale>>> {
        let url = Url::root("/api/v1").within(Some(namespace)).join("events");
        let url = url.param(
            "fieldSelector",
            &format!("{fields}reason=SuccessfulRescale"),
        );
        self.list_as::<Rescale>("events", url).await.map(|events| {
            let mut by_hpa: BTreeMap<Name, Vec<Rescale>> = BTreeMap::new();
            for event in events {
                by_hpa.entry(event.hpa_uid.clone()).or_default().push(event);
            }
            by_hpa
        })
    }

    async fn scaler_errors(&self, view: &View<'_>) -> Answer<BTreeMap<Name, String>> {
        if !view.all::<Hpa>().into_iter().any(Hpa::is_failing_in_keda) {
            return Answer::NotAsked;
        }
        let url = Url::root("/api/v1").within(Some(view.namespace.name()));
        let url = url
            .join("events")
            .param("fieldSelector", "reason=KEDAScalerFailed");
        self.list_as::<KedaEvent>("events", url)
            .await
            .map(|mut events| {
                events.sort_by_key(|event| event.last);
                let events = events.into_iter();
                events.map(|it| (it.object_uid, it.message)).collect()
            })
    }

    async fn target_details(
        &self,
        view: &View<'_>,
        hpa: &Hpa,
    ) -> Option<(ObjectRef, TargetDetails)> {
        let (holder, _) = Snapshot::new(view, &hpa.target, None).template()?;
        let url = Url::collection(holder.id.kind, Some(&holder.namespace)).join(&holder.id.name);
        let mut stored: Value = self.api().json(url).await.ok()??;
        let entries = stored["metadata"]["managedFields"]
            .as_array()
            .into_iter()
            .flatten();
        let own_writes = entries.filter(|entry| entry["subresource"].is_null());
        let writers = own_writes
            .filter_map(|entry| Some(entry["manager"].as_str()?.into()))
            .collect();

        let has_claims = stored["spec"]["volumeClaimTemplates"].is_array();
        let template = stored.pointer_mut("/spec/template")?.take();
        let template = as_pod(&template.to_string()).map(|pod| {
            let mut pod = Arc::unwrap_or_clone(pod);
            pod.meta.namespace = holder.namespace.clone();
            pod.placement.has_volume_claims |= has_claims;
            pod
        });
        Some((hpa.target.clone(), TargetDetails { template, writers }))
    }

    /// The nodes, with the pods that bear on where `next` can go. With `None`, with all their pods.
    async fn read_nodes(&self, next: Option<&Pod>) -> Answer<Arc<Nodes>> {
        let listed = self
            .api()
            .list_with(Url::root("/api/v1/nodes"), model::parse_owned::<Node>)
            .await;
        let mut nodes = match listed {
            Ok(listed) => Nodes::new(listed.into_iter().flatten().collect()),
            Err(error) => return failure("nodes", &error),
        };
        if nodes.iter().len() == 0 {
            return Answer::Given(nodes.into());
        }
        let status =
            Url::collection(Kind::ConfigMap, Some("kube-system")).join("cluster-autoscaler-status");
        if matches!(self.api().text(status).await, Ok(Some(_))) {
            nodes.autoscaler = Some(NodeAutoscaler::ClusterAutoscaler);
        }
        let lists =
            stream::iter(pod_lists(&nodes, next)).map(|url| self.api().list_with(url, as_pod));
        match lists.buffer_unordered(8).try_collect::<Vec<_>>().await {
            Ok(lists) => {
                for pod in lists.into_iter().flatten().flatten() {
                    nodes.add(pod);
                }
                Answer::Given(nodes.into())
            }
            Err(error) => failure("the pods of other namespaces", &error),
        }
    }

    /// `what` names the resource or its API, as RBAC does.
    async fn list_as<T: DeserializeOwned>(&self, what: &str, url: Url) -> Answer<Vec<T>> {
        match self.api().list_with(url, model::parse_owned).await {
            Ok(items) => Answer::Given(items.into_iter().flatten().collect()),
            Err(error) => failure(what, &error),
        }
    }
}

fn runtime_of(evidence: &Evidence) -> Runtime {
    Runtime {
        now: Timestamp::now(),
        unread: evidence.unread(&evidence.view()),
        ..Runtime::default()
    }
}

fn failure<T>(what: &str, error: &ApiError) -> Answer<T> {
    match error.classify() {
        ReadFailure::Forbidden => Answer::Forbidden(format!("cannot read {what}: {error}")),
        _ => Answer::Failed(format!("cannot read {what}: {error}")),
    }
}

fn metrics_root(view: &View, api: MetricsApi) -> Url {
    Url::group_version(api.group(), view.environment.metrics_version(api))
        .within(Some(view.namespace.name()))
}

fn as_pod(json: &str) -> Option<Arc<Pod>> {
    match Object::decode(Kind::Pod, json).ok()? {
        Object::Pod(pod) => Some(pod),
        _ => None,
    }
}

fn pod_lists(nodes: &Nodes, next: Option<&Pod>) -> Vec<Url> {
    let pods = |fields: &str| Url::collection(Kind::Pod, None).param("fieldSelector", fields);
    let Some(next) = next else {
        return vec![pods(UNFINISHED)];
    };
    let candidates = nodes
        .iter()
        .filter(|node| excludes(node, &next.placement).is_none());
    let mut lists: Vec<Url> = candidates
        .map(|node| {
            pods(&format!(
                "spec.nodeName={},{UNFINISHED}",
                node.metadata.name
            ))
        })
        .collect();
    if lists.len() > MAX_NODES_READ_SINGLY {
        return vec![pods(UNFINISHED)];
    }
    // A pod that it avoids bars a whole zone, from whichever node.
    let terms = next.placement.affinity.pod_anti_affinity.required.iter();
    let avoided = terms.flat_map(|term| &term.label_selector);
    lists.extend(avoided.map(|it| pods(UNFINISHED).param("labelSelector", &it.to_string())));
    lists
}
