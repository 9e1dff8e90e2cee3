//! An HPA's target, and the pod that it would make next.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Read;
use super::pod::{Condition, Container, Pod};
use crate::cluster::Url;
use crate::model::{Name, ObjectRef, PodSpec, Resource, Role, Selector};
use crate::snapshot::Snapshot;

/// What a snapshot knows of a target, in a form that outlives it.
pub struct Subject {
    pub namespace: Name,
    pub id: ObjectRef,
    /// Of the object, or for a custom kind of its `/scale`.
    pub(super) url: Url,
    /// Of the workload that lends it a template.
    pub(super) referenced: Option<Url>,
    pub selector: Option<Selector>,
    /// The newest pod of the current template.
    model: Option<Name>,
    forecast: Option<PodSpec>,
    foreign: Vec<Name>,
}

/// A workload or its `/scale`, which spell these fields alike.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Target {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub managed_fields: Vec<Manager>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Manager {
    pub manager: Name,
    pub subresource: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub replicas: i32,
    pub template: Option<Pod>,
    volume_claim_templates: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub replicas: i32,
    pub conditions: Vec<Condition>,
}

impl Subject {
    /// `None` if the target was not found.
    pub fn of(snapshot: &Snapshot) -> Option<Self> {
        let (view, workload, pods) = (snapshot.view, snapshot.workload.found()?, snapshot.pods());
        let namespace = view.namespace.name();
        let built_in = |id: &ObjectRef| Url::collection(id.kind, Some(namespace)).join(&id.name);
        let url = match view.environment.scalable_kind(snapshot.target) {
            Some(kind) => Url::scale(kind, namespace, &snapshot.target.name),
            None => built_in(snapshot.target),
        };
        let mut running = pods.current.iter().filter(|pod| !pod.finished);
        Some(Self {
            namespace: namespace.clone(),
            id: snapshot.target.clone(),
            url,
            referenced: workload.workload_ref.as_deref().map(built_in),
            selector: view.selector_of(workload).cloned(),
            model: running.next().map(|pod| pod.meta.id.name.clone()),
            forecast: pods.forecast().map(|forecast| forecast.spec.clone()),
            foreign: pods
                .foreign
                .iter()
                .map(|pod| pod.meta.id.name.clone())
                .collect(),
        })
    }

    /// The workload's own pods that hold a place, out of any in its namespace.
    pub fn own<'a>(&self, pods: &'a [Pod]) -> Vec<&'a Pod> {
        let is_selected = |pod: &Pod| {
            self.selector
                .as_ref()
                .is_some_and(|selector| selector.matches(&pod.metadata.labels))
        };
        let is_own = |pod: &&Pod| is_selected(pod) && !self.foreign.contains(&pod.metadata.name);
        pods.iter()
            .filter(is_own)
            .filter(|pod| !pod.is_terminating() && !pod.is_finished())
            .collect()
    }

    /// A running pod has its sidecars and defaults already.
    pub(super) fn model<'a>(&self, own: &[&'a Pod]) -> Option<&'a Pod> {
        own.iter()
            .copied()
            .find(|pod| Some(&pod.metadata.name) == self.model.as_ref())
    }

    /// The template, with the sidecars and the defaults that are foreseen.
    pub(super) fn forecast(&self, target: Target) -> Read<Pod> {
        let (Some(mut pod), Some(forecast)) = (target.spec.template, &self.forecast) else {
            return Err(format!(
                "{} has no pod yet, and no template that can be read",
                self.id
            ));
        };
        (pod.metadata.name, pod.metadata.namespace) = (Name::default(), self.namespace.clone());
        if !target.spec.volume_claim_templates.is_empty() {
            pod.spec.volumes.push(super::pod::Volume::CLAIM);
        }
        for foreseen in &forecast.containers {
            if pod
                .all_containers()
                .all(|container| container.name != foreseen.name)
            {
                let mut sidecar = Container::named(foreseen.name.clone());
                sidecar.restart_policy = "Always".into();
                let list = if foreseen.role == Role::App {
                    &mut pod.spec.containers
                } else {
                    &mut pod.spec.init_containers
                };
                list.push(sidecar);
            }
        }
        for container in pod
            .spec
            .containers
            .iter_mut()
            .chain(&mut pod.spec.init_containers)
        {
            let resources = &mut container.resources;
            for (name, limit) in &resources.limits {
                resources.requests.entry(name.clone()).or_insert(*limit);
            }
            let foreseen = forecast
                .container(&container.name)
                .map(|foreseen| foreseen.resources)
                .unwrap_or_default();
            for resource in Resource::BOTH {
                let entry = |amount| (Name::new_static(resource.as_str()), amount);
                resources
                    .requests
                    .extend(foreseen.requests.get(resource).map(entry));
                resources
                    .limits
                    .extend(foreseen.limits.get(resource).map(entry));
            }
        }
        Ok(pod)
    }
}
