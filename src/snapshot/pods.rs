//! What a workload's pods look like: as they run now, or else as they will be made.

use std::cell::OnceCell;

use super::{Forecast, Snapshot, View};
use crate::model::{
    Amounts, Container, Kind, Meta, ObjectRef, Pod, PodSpec, PodTemplate, Quantity, Resource,
    Revision, Workload,
};

pub struct Pods<'a> {
    /// Live pods of the current template, the newest first. For an unknown template, all that it
    /// selects.
    pub current: Vec<&'a Pod>,
    /// Live pods that the selector matches but that belong to something else.
    pub foreign: Vec<&'a Pod>,
    selected: Vec<&'a Pod>,
    view: &'a View<'a>,
    /// With the object that holds it.
    template: Option<(&'a Meta, &'a PodTemplate)>,
    forecast: OnceCell<Forecast>,
}

impl<'a> Pods<'a> {
    /// How many of one workload's pods a review reads.
    pub const MAX_SAMPLED: usize = 250;

    pub(super) fn of(snapshot: &Snapshot<'a>) -> Self {
        let view = snapshot.view;
        let template = snapshot.template();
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
        let (holder, template) = self.template?;
        Some(
            self.forecast
                .get_or_init(|| Forecast::new(self.view, &holder.id, template)),
        )
    }

    /// Whether a pod runs that any mutator would have treated like the next one.
    pub fn show_the_template(&self) -> bool {
        let Some((_, template)) = self.template else {
            return false;
        };
        let mut made_from = self
            .current
            .iter()
            .filter_map(|pod| template_of(self.view, pod));
        made_from.any(|it| it.looks_the_same_to_mutators(template))
    }

    /// Whether the next pod may get a request that the forecast lacks, since a running one has a
    /// request that nothing known has given it.
    pub fn may_get_requests(&self) -> bool {
        self.show_a_mutator(has_unexplained_request)
    }

    /// The same where the forecast's requests are all zero. A sidecar's request cures that too.
    pub fn may_get_more_than_zero(&self, resource: Resource) -> bool {
        let is_positive =
            |it: &Container| it.resources.requests.get(resource) > Some(Quantity::ZERO);
        self.show_a_mutator(|pod, predicted| {
            let mut requesting = pod.spec.running().filter(|it| is_positive(it));
            requesting.any(|it| !predicted.container(&it.name).is_some_and(is_positive))
        })
    }

    /// Whether a running pod `differs` from what its own template predicts, with no preview to go by.
    fn show_a_mutator(&self, differs: impl Fn(&Pod, &PodSpec) -> bool) -> bool {
        // The pods of one ReplicaSet or revision are alike.
        let mut pods = Vec::from_iter(self.own());
        pods.dedup_by_key(|pod| {
            (
                &pod.meta.controller,
                pod.labels.get("controller-revision-hash"),
            )
        });
        self.forecast().is_some_and(|it| !it.is_previewed)
            && pods.iter().any(|pod| {
                template_of(self.view, pod)
                    .is_some_and(|it| differs(pod, &Forecast::predicted(self.view, it).spec))
            })
    }

    /// The next pod, where it is known well enough to speak against the pods that run.
    pub fn next(&self) -> Option<&Forecast> {
        let labels = &self.template?.1.labels;
        let has_mutator = || self.view.may_have_unknown_mutator(labels);
        if has_mutator() && self.may_get_requests() {
            return None;
        }
        self.forecast()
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
            || templates.any(|(holder, template)| {
                test(&Forecast::new(self.view, &holder.id, template).spec)
            })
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

/// From its ReplicaSet or its revision.
fn template_of<'a>(view: &View<'a>, pod: &Pod) -> Option<&'a PodTemplate> {
    let owner = pod.meta.controller.as_deref()?;
    match pod.labels.get("controller-revision-hash") {
        Some(revision) => {
            let id = ObjectRef::new(Kind::ControllerRevision, revision);
            Some(&view.get::<Revision>(&id).found()?.template)
        }
        None => view.get::<Workload>(owner).found()?.template.as_ref(),
    }
}

fn has_unexplained_request(pod: &Pod, predicted: &PodSpec) -> bool {
    let mut resources = Resource::BOTH
        .into_iter()
        .filter(|it| !pod.defaulted_requests.contains(it));
    resources.any(|resource| {
        let mut lacking = predicted
            .running()
            .filter(|it| it.resources.requests.get(resource).is_none());
        lacking.any(|it| {
            let seen = pod.spec.container(&it.name);
            seen.is_some_and(|seen| seen.resources.requests.get(resource).is_some())
        })
    })
}

fn is_made_from(view: &View, pod: &Pod, (holder, template): (&Meta, &PodTemplate)) -> bool {
    // A preview knows better than a pod that had other labels or annotations.
    let is_alike = |made_from: &PodTemplate| {
        made_from.makes_same_pods(template)
            && (made_from.looks_the_same_to_mutators(template)
                || view.preview_of(&holder.id, template).is_none())
    };
    // A bare ReplicaSet's template can change under its pods, so look at the pod as well.
    template_of(view, pod).is_some_and(is_alike)
        && template.spec.containers.iter().all(|wanted| {
            let has = |pod: Amounts| pod.or(wanted.resources.defaulted().requests) == pod;
            pod.spec
                .container(&wanted.name)
                .is_some_and(|container| has(container.resources.requests))
        })
}
