//! What is happening in a namespace right now, beyond its objects: samples, Events and nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::Snapshot;
use crate::model::{
    AdapterValue, Amounts, Kinds, Name, ObjectRef, Pod, PodUsage, Quantity, Rescale, Resource,
};
use crate::scaling::Nodes;

#[derive(Default)]
pub struct Runtime {
    pub now: Timestamp,
    /// The kinds of object that could not be read.
    pub unread: Kinds,
    /// From metrics-server, by pod.
    pub usage: Answer<BTreeMap<Name, PodUsage>>,
    /// From the adapters, by the name of the HPA and the index of its metric.
    pub adapter_values: BTreeMap<(Name, usize), Answer<Vec<AdapterValue>>>,
    /// By the uid of the HPA.
    pub rescales: Answer<BTreeMap<Name, Vec<Rescale>>>,
    /// KEDA's latest error about a scaler, by the uid of the ScaledObject.
    pub scaler_errors: Answer<BTreeMap<Name, String>>,
    pub nodes: Answer<Arc<Nodes>>,
    pub targets: BTreeMap<ObjectRef, TargetDetails>,
}

/// What came of a read. Each text is a sentence without its full stop.
#[derive(Clone, Default)]
pub enum Answer<T> {
    Given(T),
    /// It fails for anyone, and so for the controller too.
    Failed(String),
    /// This reader may not make it.
    Forbidden(String),
    #[default]
    NotAsked,
}

impl<T> Answer<T> {
    pub fn given(&self) -> Option<&T> {
        match self {
            Answer::Given(answer) => Some(answer),
            Answer::Failed(_) | Answer::Forbidden(_) | Answer::NotAsked => None,
        }
    }

    pub fn error(&self) -> Option<&str> {
        match self {
            Answer::Failed(why) | Answer::Forbidden(why) => Some(why),
            Answer::Given(_) | Answer::NotAsked => None,
        }
    }

    pub fn as_ref(&self) -> Answer<&T> {
        match self {
            Answer::Given(answer) => Answer::Given(answer),
            Answer::Failed(why) => Answer::Failed(why.clone()),
            Answer::Forbidden(why) => Answer::Forbidden(why.clone()),
            Answer::NotAsked => Answer::NotAsked,
        }
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Answer<U> {
        match self {
            Answer::Given(answer) => Answer::Given(change(answer)),
            Answer::Failed(why) => Answer::Failed(why),
            Answer::Forbidden(why) => Answer::Forbidden(why),
            Answer::NotAsked => Answer::NotAsked,
        }
    }
}

/// What a workload's facts leave out, to keep the index small.
pub struct TargetDetails {
    /// Its template, read as a pod for where that may be placed.
    pub template: Option<Pod>,
    /// The field managers that write the object itself, and not only its `/scale` or its status.
    pub writers: Vec<Name>,
}

impl Snapshot<'_> {
    /// What a container uses, in each of the workload's pods that was measured.
    pub fn usage_of(&self, container: &str) -> Vec<Amounts> {
        let Some(usage) = self.view.runtime.and_then(|runtime| runtime.usage.given()) else {
            return Vec::new();
        };
        let pods = self.pods().own().filter(|pod| !pod.terminating);
        pods.filter_map(|pod| usage.get(&pod.meta.id.name)?.of_container(container))
            .collect()
    }

    pub fn highest_use(&self, container: &str, resource: Resource) -> Option<Quantity> {
        let measured = self.usage_of(container).into_iter();
        Some(resource.round_up(measured.filter_map(|it| it.get(resource)).max()?))
    }

    /// The pod that the workload would make now: a copy of its newest, which has its sidecars and
    /// defaults already, or else its template with the forecast.
    pub fn next_pod(&self) -> Option<Pod> {
        if let Some(newest_pod) = self.pods().current.iter().find(|pod| !pod.is_finished()) {
            return Some(Pod::clone(newest_pod));
        }
        let template = self
            .view
            .runtime?
            .targets
            .get(self.target)?
            .template
            .clone()?;
        Some(Pod {
            spec: self.pods().forecast()?.spec.clone(),
            ..template
        })
    }
}
