//! The pod that a template will give: as the API server has shown it, or else as it is predicted.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::View;
use super::injectors::{self, Sidecar};
use crate::model::{
    Amounts, Container, Kind, LimitRange, Name, ObjectRef, PodSpec, PodTemplate, Requirements, Role,
};
use crate::scaling;

/// What a dry run made of a pod of this template.
pub struct Preview {
    pub template: PodTemplate,
    pub spec: PodSpec,
}

/// By the object that holds the template. One that is being changed may have two.
pub type Previews = BTreeMap<ObjectRef, Vec<Arc<Preview>>>;

/// The pod that a template will give, after defaulting, injection and LimitRanges.
pub struct Forecast {
    pub spec: PodSpec,
    /// Those of known injectors.
    pub sidecars: Vec<Sidecar>,
    pub is_previewed: bool,
}

impl<'a> View<'a> {
    pub fn preview_of(&self, holder: &ObjectRef, template: &PodTemplate) -> Option<&'a Preview> {
        let mut previews = self.previews?.get(holder)?.iter();
        previews
            .find(|it| it.template == *template)
            .map(Arc::as_ref)
    }
}

impl Forecast {
    pub fn new(view: &View, holder: &ObjectRef, template: &PodTemplate) -> Self {
        let predicted = Self::predicted(view, template);
        let Some(Preview { spec, .. }) = view.preview_of(holder, template) else {
            return predicted;
        };
        // The API server may not have known yet of a LimitRange that was made a moment ago.
        let (mut spec, defaults) = (spec.clone(), limit_range_defaults(view));
        for container in &mut spec.containers {
            container.resources = container.resources.or(defaults);
        }
        let sidecars = predicted.sidecars.into_iter().filter_map(|mut sidecar| {
            let seen = spec.container(sidecar.injector.container)?;
            sidecar.prediction.is_native = Some(seen.role == Role::NativeSidecar);
            sidecar.doubt = None;
            Some(sidecar)
        });
        Self {
            sidecars: sidecars.collect(),
            spec,
            is_previewed: true,
        }
    }

    /// Follows the API server's order: defaults, LimitRanges, injectors, and the first two once
    /// more.
    pub fn predicted(view: &View, template: &PodTemplate) -> Self {
        let fallback = limit_range_defaults(view);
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
        Self {
            spec,
            sidecars,
            is_previewed: false,
        }
    }

    pub fn sidecar(&self, container: &str) -> Option<&Sidecar> {
        self.sidecars
            .iter()
            .find(|sidecar| sidecar.injector.container == container)
    }
}

/// Where ranges disagree the winner is arbitrary, so this takes the largest: it denies least.
fn limit_range_defaults(view: &View) -> Requirements {
    let ranges = view.ambient::<LimitRange>(Kind::LimitRange);
    let largest = |pick: fn(&Requirements) -> Amounts| {
        Amounts::from_fn(|resource| {
            let amounts = ranges
                .iter()
                .filter_map(|range| pick(&range.defaults).get(resource));
            amounts.max()
        })
    };
    Requirements {
        requests: largest(|it| it.requests),
        limits: largest(|it| it.limits),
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
