//! What a rule sees: one workload's neighbourhood.
//!
//! ```text
//! Snapshot      one target, with its HPAs, its pods and the routes to them
//!  `- View      one namespace, and the Environment of the whole cluster
//!      `- Layer an Inventory of objects; each layer hides the ones below it
//! ```
//!
//! The layers may come from the index, from live reads or from files. A rule cannot tell which. It
//! can only learn that something was not read: see [`Presence`] and [`View::has_read_pods`].

mod affinity;
mod autoscalers;
mod environment;
mod forecast;
mod injectors;
mod inventory;
mod links;
mod mutators;
mod pods;
mod quota_use;
mod runtime;
mod triggers;
mod view;
mod write;

use std::cell::OnceCell;

use jiff::Timestamp;

pub use affinity::{Affinities, Affinity, AffinityIndex, Standing, through as affinities_through};
pub use environment::{Environment, KindStatus, MetricsStatus};
pub use forecast::{Forecast, Preview, Previews};
pub use injectors::{ConfigSource, Doubt, INJECTORS, Injector, Sidecar};
pub use inventory::Inventory;
pub use mutators::is_known_mutator;
pub use pods::Pods;
pub use runtime::{Answer, Runtime, TargetDetails};
pub use triggers::{Lack, Triggered};
pub use view::{Layer, MAX_NEIGHBOURS, Presence, View};
pub use write::{CountPurpose, Update, Write, Writer, manager_matches};

use crate::model::{
    Container, Health, Hpa, Kind, Labels, Meta, Metric, ObjectRef, PodSpec, PodTemplate, Quantity,
    Resource, Role, Vpa, Workload,
};
use crate::scaling::{self, History, State};

/// Findings pair each HPA with each container, route or neighbour. With more HPAs than this, their
/// number is the fault.
const MAX_HPAS: usize = 8;

pub struct Snapshot<'a> {
    pub view: &'a View<'a>,
    pub target: &'a ObjectRef,
    pub workload: Presence<&'a Workload>,
    /// Every HPA that names the target, by name.
    pub all_hpas: Vec<&'a Hpa>,
    /// The first few of them that the controller can resolve.
    pub hpas: Vec<&'a Hpa>,
    /// The write under review, when it is of this workload.
    pub write: Option<&'a Write<'a>>,
    /// The same, if it is an update.
    pub update: Option<&'a Update<'a>>,
    pods: OnceCell<Pods<'a>>,
    captured: OnceCell<Vec<&'a Workload>>,
    affinities: OnceCell<Affinities<'a>>,
}

impl<'a> Snapshot<'a> {
    pub fn new(view: &'a View<'a>, target: &'a ObjectRef, write: Option<&'a Write<'a>>) -> Self {
        let all_hpas = view.autoscalers(target);
        Self {
            view,
            target,
            workload: view.get(target),
            hpas: view.resolvable(&all_hpas).take(MAX_HPAS).collect(),
            all_hpas,
            update: if let Some(Write::Update(update)) = write {
                Some(update)
            } else {
                None
            },
            write,
            pods: OnceCell::new(),
            captured: OnceCell::new(),
            affinities: OnceCell::new(),
        }
    }

    pub fn is_created(&self) -> bool {
        matches!(self.write, Some(Write::Create(_)))
    }

    /// The workload's count after the controller's next sync, if the load stays as it is.
    pub fn next_count(&self) -> Option<i32> {
        let current = self.workload.found()?.replicas?;
        let next = self.hpas.iter().map(|hpa| {
            let state = State {
                controller: self.view.environment.controller(),
                hpa,
                current,
                asked: Some(current),
            };
            scaling::step(&state, &mut History::default(), Timestamp::default()).replicas
        });
        Some(next.min().unwrap_or(current))
    }

    /// The workload, when there is one and an HPA scales it.
    pub fn autoscaled(&self) -> Option<&'a Workload> {
        if self.hpas.is_empty() {
            return None;
        }
        self.workload.found()
    }

    /// What the controller last said of an autoscaler.
    pub fn health_of<'h>(&'h self, hpa: &'h Hpa) -> &'h Health {
        &self.view.acting_hpa(hpa).status.health
    }

    /// The pod template, with the object that holds it.
    pub fn template(&self) -> Option<(&'a Meta, &'a PodTemplate)> {
        self.view.template_of(self.workload.found()?)
    }

    /// From the template, or else from the newest pod.
    pub fn pod_labels(&self) -> Option<&'a Labels> {
        let declared = self.template().map(|(_, template)| &template.labels);
        declared.or_else(|| self.pods().current.first().map(|pod| &pod.labels))
    }

    /// Every metric of the first few HPAs that name the target.
    pub fn metrics(&self) -> impl Iterator<Item = (&'a Hpa, &'a Metric)> {
        self.all_hpas
            .iter()
            .take(MAX_HPAS)
            .flat_map(|hpa| hpa.metrics.iter().map(move |metric| (*hpa, metric)))
    }

    /// Whether the controller divides by the pod's requests as a whole, and not by its containers'.
    pub fn uses_pod_level(&self, spec: &PodSpec, metric: &Metric) -> bool {
        spec.pod_level.is_some()
            && metric.container.is_none()
            && self
                .view
                .environment
                .controller()
                .honours_pod_level_requests()
    }

    /// What the controller divides a resource metric's usage by, in one pod.
    pub fn request_for(&self, metric: &Metric) -> Option<Quantity> {
        let (spec, resource) = (self.pods().spec()?, metric.resource()?);
        if self.uses_pod_level(spec, metric) {
            return scaling::request(spec, resource.as_str());
        }
        let counted = spec.running().filter(|container| metric.counts(container));
        counted
            .map(|container| container.resources.requests.get(resource))
            .sum()
    }

    pub fn pods(&self) -> &Pods<'a> {
        self.pods.get_or_init(|| Pods::of(self))
    }

    /// Everything that ties clients to this workload's pods.
    pub fn affinities(&self) -> &Affinities<'a> {
        self.affinities.get_or_init(|| match self.pod_labels() {
            Some(labels) => Affinities::reaching(self.view, labels),
            None => Affinities::default(),
        })
    }

    /// The VPA that sets this container's request, if any.
    pub fn vpa_for(&self, container: &Container, resource: Resource) -> Option<&'a Vpa> {
        // A VPA leaves init containers alone, native sidecars included.
        if container.role != Role::App {
            return None;
        }
        let mut vpas = self.view.referrers::<Vpa>(self.target).into_iter();
        vpas.find(|vpa| vpa.controls(&container.name, resource))
    }

    /// The workloads whose selector matches this workload's pods, itself included.
    pub fn capturing(&self) -> Vec<&'a Workload> {
        self.pod_labels()
            .map(|labels| self.view.selecting(labels))
            .unwrap_or_default()
    }

    /// The other workloads whose pods this workload's selector matches.
    pub fn captured(&self) -> &[&'a Workload] {
        self.captured.get_or_init(|| {
            let Some(workload) = self.workload.found().filter(|own| !own.blue_green) else {
                return Vec::new();
            };
            let Some(selector) = self.view.selector_of(workload) else {
                return Vec::new();
            };
            let mut others = self.view.making_pods_for(selector);
            others.retain(|other| {
                // A ReplicaSet or Job with a controller is part of that controller.
                let part = matches!(other.meta.id.kind, Kind::ReplicaSet | Kind::Job)
                    && other.meta.controller.is_some();
                other.meta.id != *self.target
                    && workload.meta.controller.as_deref() != Some(&other.meta.id)
                    && !part
            });
            others
        })
    }
}
