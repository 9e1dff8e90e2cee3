//! What a workload's pods look like: as they run now, or else as they will be made.

use std::cell::OnceCell;

use super::injectors::{self, Sidecar};
use super::{Snapshot, View};
use crate::model::{
    Amounts, Container, Kind, LimitRange, Name, ObjectRef, Pod, PodSpec, PodTemplate, Requirements,
    Revision, Role, Workload,
};
use crate::scaling;

pub struct Pods<'a> {
    /// Live pods of the current template, the newest first. For an unknown template, all that it
    /// selects.
    pub current: Vec<&'a Pod>,
    /// Live pods that the selector matches but that belong to something else.
    pub foreign: Vec<&'a Pod>,
    selected: Vec<&'a Pod>,
    view: &'a View<'a>,
    template: Option<&'a PodTemplate>,
    forecast: OnceCell<Forecast>,
}

/// The pod that a template will give, after defaulting, injection and LimitRanges.
pub struct Forecast {
    pub spec: PodSpec,
    pub sidecars: Vec<Sidecar>,
}

impl<'a> Pods<'a> {
    /// How many of one workload's pods a review reads.
    pub const MAX_SAMPLED: usize = 250;

    pub(super) fn of(snapshot: &Snapshot<'a>) -> Self {
        let view = snapshot.view;
        let template = snapshot.template().map(|(_, template)| template);
        let mut pods = Self {
            current: Vec::new(),
            foreign: Vec::new(),
            selected: Vec::new(),
            view,
            template,
            forecast: OnceCell::new(),
        };
        let Some(workload) = snapshot.workload.found() else {
            return pods;
        };

        pods.selected = view
            .selector_of(workload)
            .map(|selector| view.selected::<Pod>(selector))
            .unwrap_or_default();
        for pod in pods.selected.iter().copied().filter(|pod| !pod.terminating) {
            match template {
                None if belongs_elsewhere(pod, workload) => pods.foreign.push(pod),
                None => pods.current.push(pod),
                Some(_) if !belongs_to(view, pod, workload) => pods.foreign.push(pod),
                Some(template) if is_made_from(view, pod, template) => pods.current.push(pod),
                // From an earlier template, and about to go.
                Some(_) => {}
            }
        }
        if workload.blue_green {
            pods.foreign.clear();
        }
        // Timestamps count whole seconds. Among equals, trust the pod that leads to no denial.
        pods.current
            .sort_by_key(|pod| std::cmp::Reverse((&pod.created, -gaps(&pod.spec))));
        pods
    }

    /// Every pod that the selector matches, as the controller counts them.
    pub fn selected(&self) -> &[&'a Pod] {
        &self.selected
    }

    /// The workload's own pods that have not finished, of whatever template.
    pub fn own(&self) -> impl Iterator<Item = &'a Pod> {
        let is_foreign = |pod: &Pod| self.foreign.iter().any(|it| it.meta.id == pod.meta.id);
        let pods = self.selected.iter().copied();
        pods.filter(move |pod| !pod.is_finished() && !is_foreign(pod))
    }

    /// `None` if the template is unknown.
    pub fn forecast(&self) -> Option<&Forecast> {
        let template = self.template?;
        Some(
            self.forecast
                .get_or_init(|| Forecast::new(self.view, template)),
        )
    }

    /// The best evidence: the newest current pod, or else the forecast.
    pub fn spec(&self) -> Option<&PodSpec> {
        self.current
            .first()
            .map(|pod| &pod.spec)
            .or_else(|| Some(&self.forecast()?.spec))
    }
}

impl Snapshot<'_> {
    /// Whether the controller also counts someone else's pod, live or to come, that passes `test`.
    pub fn counts_foreign_pod(&self, test: impl Fn(&PodSpec) -> bool) -> bool {
        let makers = self
            .captured()
            .iter()
            .filter(|other| other.replicas != Some(0));
        let mut templates = makers.filter_map(|other| self.view.template_of(other));
        self.pods().foreign.iter().any(|pod| test(&pod.spec))
            || templates.any(|(_, template)| test(&Forecast::new(self.view, template).spec))
    }
}

fn gaps(spec: &PodSpec) -> isize {
    let requests = spec.running().map(|container| container.resources.requests);
    requests
        .map(|requests| {
            isize::from(requests.cpu.is_none()) + isize::from(requests.memory.is_none())
        })
        .sum()
}

/// A custom resource may make its pods through any chain of owners, but hardly through a Job.
fn belongs_elsewhere(pod: &Pod, workload: &Workload) -> bool {
    workload.meta.id.kind == Kind::Other
        && pod
            .meta
            .controller
            .as_ref()
            .is_some_and(|owner| owner.kind == Kind::Job)
}

fn belongs_to(view: &View, pod: &Pod, workload: &Workload) -> bool {
    let id = &workload.meta.id;
    let Some(owner) = pod.meta.controller.as_deref() else {
        return false;
    };
    match view.get::<Workload>(owner).found() {
        _ if owner == id => true,
        Some(parent) => parent.meta.controller.as_deref() == Some(id),
        // The ReplicaSet is newer than our list of them. Its name still tells whose it is.
        None => {
            owner.kind == Kind::ReplicaSet
                && owner
                    .name
                    .rsplit_once('-')
                    .is_some_and(|(name, _)| name == id.name)
        }
    }
}

fn is_made_from(view: &View, pod: &Pod, template: &PodTemplate) -> bool {
    let Some(owner) = pod.meta.controller.as_deref() else {
        return false;
    };
    let made_from = match pod.labels.get("controller-revision-hash") {
        Some(revision) => {
            let revision = view
                .get::<Revision>(&ObjectRef::new(Kind::ControllerRevision, revision))
                .found();
            revision.map(|revision| &revision.template)
        }
        None => view
            .get::<Workload>(owner)
            .found()
            .and_then(|parent| parent.template.as_ref()),
    };
    // A bare ReplicaSet's template can change under its pods, so look at the pod as well.
    made_from.is_some_and(|made_from| made_from.makes_same_pods(template))
        && template.spec.containers.iter().all(|wanted| {
            let has = |pod: Amounts| pod.or(wanted.resources.defaulted().requests) == pod;
            pod.spec
                .container(&wanted.name)
                .is_some_and(|container| has(container.resources.requests))
        })
}

impl Forecast {
    /// Follows the API server's order: defaults, LimitRanges, injectors, and the first two once
    /// more.
    pub fn new(view: &View, template: &PodTemplate) -> Self {
        let ranges = view.ambient::<LimitRange>(Kind::LimitRange);
        // Where ranges disagree the winner is arbitrary, so assume the largest: it denies least.
        let largest = |pick: fn(&Requirements) -> Amounts| {
            Amounts::from_fn(|resource| {
                ranges
                    .iter()
                    .filter_map(|range| pick(&range.defaults).get(resource))
                    .max()
            })
        };
        let fallback = Requirements {
            requests: largest(|d| d.requests),
            limits: largest(|d| d.limits),
        };

        let mut spec = template.spec.clone();
        for container in &mut spec.containers {
            container.resources = container.resources.defaulted();
        }
        // From 1.37 the defaults and the sidecars below count towards the pod's own requests.
        let fills_pod_level_last = view.environment.controller().is_at_least(37);
        if !fills_pod_level_last {
            fill_pod_level(&mut spec);
        }

        let mut containers = spec.containers.into_vec();
        for container in &mut containers {
            container.resources = container.resources.or(fallback);
        }
        let sidecars = injectors::predict(view, template);
        for sidecar in &sidecars {
            let resources = sidecar.prediction.resources.defaulted().or(fallback);
            match containers
                .iter_mut()
                .find(|container| container.name == sidecar.injector.container)
            {
                Some(stub) => stub.resources = stub.resources.or(resources),
                None => {
                    let name = Name::new_static(sidecar.injector.container);
                    containers.push(Container {
                        name,
                        role: if sidecar.prediction.is_native == Some(false) {
                            Role::App
                        } else {
                            Role::NativeSidecar
                        },
                        stub: false,
                        resources,
                        other_resources: Box::default(),
                    });
                }
            }
        }
        spec.containers = containers.into();
        if fills_pod_level_last {
            fill_pod_level(&mut spec);
        }
        Self { spec, sidecars }
    }

    pub fn sidecar(&self, container: &str) -> Option<&Sidecar> {
        self.sidecars
            .iter()
            .find(|sidecar| sidecar.injector.container == container)
    }
}

/// A pod with a limit of its own gets the requests that it lacks, from its containers or that limit.
fn fill_pod_level(spec: &mut PodSpec) {
    let supplied = Amounts::from_fn(|resource| scaling::request(spec, resource.as_str()));
    if let Some(level) = &mut spec.pod_level
        && level.limits != Amounts::NONE
    {
        level.requests = supplied.or(level.limits);
    }
}
