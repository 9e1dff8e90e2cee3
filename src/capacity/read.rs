//! The reads that a reach rests on. Each failure becomes a sentence, and the rest goes on.

use futures::{StreamExt, TryStreamExt, stream};
use serde::de::DeserializeOwned;

use super::nodes::Node;
use super::{Nodes, Pod, Quota, Subject, Target};
use crate::cluster::{Api, Url};
use crate::model::{self, Kind, Selector};

/// The error says what could not be read, and why.
pub type Read<T> = Result<T, String>;

/// With more candidate nodes than this, one list of all pods is cheaper than a list for each.
const MAX_NODES_READ_SINGLY: usize = 64;
const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

#[derive(Clone, Copy)]
pub struct Reads<'a>(pub &'a Api);

impl Reads<'_> {
    /// `what` names the resource as RBAC does.
    pub async fn list<T: DeserializeOwned>(self, what: &str, url: Url) -> Read<Vec<T>> {
        let failure = |error: &dyn std::fmt::Display| format!("cannot read {what}: {error}");
        let items = self
            .0
            .list_with(url, |json| model::parse(json))
            .await
            .map_err(|error| failure(&error))?;
        items
            .into_iter()
            .collect::<Result<_, _>>()
            .map_err(|error| failure(&error))
    }

    pub async fn get<T: DeserializeOwned>(self, what: &str, url: Url) -> Read<T> {
        let failure = |error: &dyn std::fmt::Display| format!("cannot read {what}: {error}");
        let text = self.0.text(url).await.map_err(|error| failure(&error))?;
        model::parse(&text.ok_or_else(|| failure(&"not found"))?).map_err(|error| failure(&error))
    }

    pub async fn target(self, subject: &Subject) -> Read<Target> {
        self.get(&subject.id.to_string(), subject.url.clone()).await
    }

    /// The pod that the workload would make now.
    pub async fn next_pod(self, subject: &Subject, own: &[&Pod]) -> Read<Pod> {
        if let Some(model) = subject.model(own) {
            return Ok(model.clone());
        }
        let holder = subject.referenced.as_ref().unwrap_or(&subject.url);
        subject.forecast(self.get(&subject.id.to_string(), holder.clone()).await?)
    }

    pub async fn pods(self, namespace: Option<&str>, selector: &Selector) -> Read<Vec<Pod>> {
        self.list(
            "pods",
            Url::collection(Kind::Pod, namespace).param("labelSelector", &selector.to_string()),
        )
        .await
    }

    pub async fn quotas(self, namespace: &str) -> Read<Vec<Quota>> {
        self.list(
            "resourcequotas",
            Url::collection(Kind::ResourceQuota, Some(namespace)),
        )
        .await
    }

    /// The nodes, with the pods that bear on where `next` can go. With `None`, with all their pods.
    pub async fn nodes(self, next: Option<&Pod>) -> Read<Nodes> {
        let mut nodes = Nodes::new(
            self.list::<Node>("nodes", Url::root("/api/v1/nodes"))
                .await?,
        );
        let status =
            Url::collection(Kind::ConfigMap, Some("kube-system")).join("cluster-autoscaler-status");
        if !nodes.is_empty() && matches!(self.0.text(status).await, Ok(Some(_))) {
            nodes.autoscaler = Some("the Cluster Autoscaler");
        }
        let lists = stream::iter(pod_lists(&nodes, next))
            .map(|url| self.list::<Pod>("the pods of other namespaces", url));
        let lists: Vec<Vec<Pod>> = lists.buffer_unordered(8).try_collect().await?;
        for pod in lists.into_iter().flatten() {
            nodes.add(pod);
        }
        Ok(nodes)
    }
}

fn pod_lists(nodes: &Nodes, next: Option<&Pod>) -> Vec<Url> {
    let pods = |fields: &str| Url::collection(Kind::Pod, None).param("fieldSelector", fields);
    if nodes.is_empty() {
        return Vec::new();
    }
    let Some(next) = next else {
        return vec![pods(UNFINISHED)];
    };
    let candidates = nodes
        .hosts
        .iter()
        .filter(|(_, host)| host.node.excludes(next).is_none());
    let mut lists: Vec<Url> = candidates
        .map(|(name, _)| pods(&format!("spec.nodeName={name},{UNFINISHED}")))
        .collect();
    if lists.len() > MAX_NODES_READ_SINGLY {
        return vec![pods(UNFINISHED)];
    }
    // A pod that it avoids bars a whole zone, from whichever node.
    let avoided = next
        .spec
        .affinity
        .pod_anti_affinity
        .required
        .iter()
        .flat_map(|term| &term.label_selector);
    lists.extend(
        avoided.map(|selector| pods(UNFINISHED).param("labelSelector", &selector.to_string())),
    );
    lists
}
