//! The webhooks and policies that may change a pod as it is created.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::{Environment, Forecast, INJECTORS, Snapshot, View};
use crate::model::{Kind, Labels, LimitRange, MutatingWebhook, MutatingWebhooks, Resource};

impl Environment {
    /// Of any kind of object. hpa-guard's own changes only replica counts, and is left out.
    pub fn mutators(&self) -> impl Iterator<Item = (&MutatingWebhooks, &MutatingWebhook)> {
        let configurations =
            (MutatingWebhooks::KINDS.iter()).flat_map(|kind| self.all::<MutatingWebhooks>(kind));
        let webhooks = configurations.flat_map(|all| all.webhooks.iter().map(move |it| (all, it)));
        webhooks.filter(|(_, webhook)| !webhook.is_ours())
    }

    pub fn pod_mutators(&self) -> impl Iterator<Item = (&MutatingWebhooks, &MutatingWebhook)> {
        self.mutators()
            .filter(|(_, it)| it.covers("CREATE", Kind::Pod))
    }
}

/// Whether it belongs to an injector whose work is predicted.
pub fn is_known_mutator(webhook: &MutatingWebhook) -> bool {
    INJECTORS.iter().any(|injector| injector.owns(webhook))
}

impl View<'_> {
    pub fn may_have_unknown_mutator(&self, pod_labels: &Labels) -> bool {
        self.may_have_mutator(pod_labels, |webhook| !is_known_mutator(webhook))
    }

    fn may_have_mutator(&self, pod_labels: &Labels, test: fn(&MutatingWebhook) -> bool) -> bool {
        let mut mutators = self.environment.pod_mutators();
        !self.environment.covers.contains(Kind::MutatingWebhooks)
            || mutators.any(|(_, it)| test(it) && it.selects(self.namespace, pod_labels))
    }

    /// It changes with anything that is known to shape this namespace's pods, beside their templates.
    pub fn mutators_version(&self) -> u64 {
        let mutators = self.environment.pod_mutators();
        let mutators = Vec::from_iter(mutators.map(|(it, _)| (&it.meta.uid, it.generation)));
        let ranges = self.ambient::<LimitRange>(Kind::LimitRange);
        let settings = format!("{:?}", (self.namespace, ranges));
        FixedState::default().hash_one((mutators, settings))
    }
}

impl Snapshot<'_> {
    /// Whether a dry run of its pod could change a finding. `is_changing` is false for a target
    /// that a write leaves as it is.
    pub fn needs_preview(&self, is_changing: bool) -> bool {
        let Some((_, template)) = self.template() else {
            return false;
        };
        let metrics = || self.hpas.iter().flat_map(|hpa| hpa.utilization_metrics());
        let mut own = template.own_containers();
        let has_requests = own.any(|it| it.resources.requests_something());
        let does_not_matter = has_requests && metrics().next().is_none();
        if does_not_matter || !self.view.may_have_mutator(&template.labels, |_| true) {
            return false;
        }
        let predicted = Forecast::predicted(self.view, template).spec;
        let lacks = |resource: Resource| {
            let mut requests = predicted.running().map(|it| it.resources.requests);
            requests.any(|it| it.get(resource).is_none())
        };
        // Without a preview, each later write of such a template would have to read its pods.
        let seems_broken = metrics().any(|(_, resource, _)| lacks(resource))
            || (!has_requests && Resource::BOTH.into_iter().all(lacks));
        seems_broken || (is_changing && !self.pods().show_the_template())
    }
}
