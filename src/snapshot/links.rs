//! How one object leads to others. An inventory is indexed by these links.

use std::borrow::Cow;

use crate::model::{Labels, Object, ObjectRef, Route, Selector};

#[derive(Clone, Copy, Default)]
pub(super) struct Links<'a> {
    /// An HPA's or a VPA's target, or the workload whose template a Rollout borrows.
    target: Option<&'a ObjectRef>,
    /// The Services, routes or Gateways that a policy attaches to.
    attached_to: &'a [ObjectRef],
    /// It names Services and Gateways.
    route: Option<&'a Route>,
    /// The labels of the pod that it is, or of the pods that it makes.
    pub pod_labels: Option<&'a Labels>,
    pub selector: Option<&'a Selector>,
    /// It applies to every pod in its namespace.
    pub is_ambient: bool,
}

impl<'a> Links<'a> {
    pub fn of(object: &'a Object) -> Self {
        let none = Self::default();
        match object {
            Object::Hpa(hpa) => Self {
                target: Some(&hpa.target),
                ..none
            },
            Object::Vpa(vpa) => Self {
                target: Some(&vpa.target),
                ..none
            },
            Object::Canary(canary) => Self {
                target: Some(&canary.target),
                ..none
            },
            Object::Balancer(balancer) => Self {
                attached_to: &balancer.targets,
                ..none
            },
            Object::Workload(workload) => Self {
                target: workload.workload_ref.as_deref(),
                pod_labels: workload.template.as_ref().map(|template| &template.labels),
                selector: workload.selector.as_ref(),
                ..none
            },
            Object::Pod(pod) => Self {
                pod_labels: Some(&pod.labels),
                ..none
            },
            Object::Service(service) => Self {
                selector: service.selector.as_ref(),
                ..none
            },
            Object::Pdb(pdb) => Self {
                selector: pdb.selector.as_ref(),
                ..none
            },
            Object::Route(route) => Self {
                route: Some(route),
                ..none
            },
            Object::LimitRange(_) | Object::Quota(_) => Self {
                is_ambient: true,
                ..none
            },
            // These are found by name.
            Object::Revision(_)
            | Object::Pvc(_)
            | Object::ScaledJob(_)
            | Object::Authentication(_) => none,
            // These are in no inventory.
            Object::Namespace(_)
            | Object::ApiService(_)
            | Object::IngressClass(_)
            | Object::MutatingWebhooks(_)
            | Object::InjectorConfig(_)
            | Object::Collector(_)
            | Object::CustomKind(_) => none,
        }
    }

    /// The objects that it names.
    pub fn references(self) -> impl Iterator<Item = Cow<'a, ObjectRef>> {
        let services = self.route.into_iter().flat_map(Route::services);
        let gateways = self.route.into_iter().flat_map(|route| &route.gateways);
        self.target
            .into_iter()
            .chain(self.attached_to)
            .chain(gateways)
            .map(Cow::Borrowed)
            .chain(services.map(Cow::Owned))
    }
}
