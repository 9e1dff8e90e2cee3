//! One change to one object.

use crate::model::{
    Amounts, Container, Direction, Hpa, Kind, LimitRange, Measure, Meta, Metric, Name, ObjectRef,
    Quantity, Requirements, Resource, Role, ScalingPolicy,
};
use crate::snapshot::Snapshot;

#[derive(Clone, Debug)]
pub struct Edit {
    pub object: Meta,
    pub action: Action,
}

/// Those for an HPA also apply to a ScaledObject, in its own fields.
#[derive(Clone, Debug)]
pub enum Action {
    SetMinReplicas(i32),
    SetMaxReplicas(i32),
    /// The `apiVersion`, and the target.
    SetTarget(String, ObjectRef),
    /// A resource metric, at its `index`.
    AddMetric(Box<Metric>),
    /// The metric as it is, and the target that it gets.
    SetMetricTarget(Box<Metric>, Measure),
    RenameMetric(Box<Metric>, Name),
    SetMetricContainer(Box<Metric>, Name),
    RemoveMetric(Box<Metric>),
    /// In seconds.
    SetWindow(Direction, i32),
    /// Sets `selectPolicy: Max`, and these policies unless there are none.
    SetPolicies(Direction, Vec<ScalingPolicy>),
    RemoveIdleReplicas,
    /// Removes the annotations that pause a ScaledObject.
    Resume(Vec<&'static str>),
    SetResources(Box<NewResources>),
    SetPodAnnotation(&'static str, String),
    /// Sets an entry of a quota's `hard`.
    SetQuota(Name, Quantity),
    /// Gives a PodDisruptionBudget `maxUnavailable: 1`.
    AllowOneEviction {
        has_min_available: bool,
    },
    /// Leaves a VPA only its recommendations.
    TurnVpaOff,

    // These have no counterpart in a manifest.
    Scale(i32),
    Restart,
    Delete,
    /// Takes `spec.replicas` out of kubectl's last-applied annotation, so that an apply without the
    /// field leaves the count alone.
    ForgetReplicas,
    /// The same for server-side apply: a second field manager applies the live count.
    HandOverReplicas(i32),
}

#[derive(Clone, Debug)]
pub struct NewResources {
    /// As it is.
    pub container: Container,
    /// Among the template's `containers`, or among its `initContainers`.
    pub index: usize,
    pub resources: Requirements,
}

impl Edit {
    pub fn new(object: &Meta, action: Action) -> Self {
        Self {
            object: object.clone(),
            action,
        }
    }

    pub fn metric_target(hpa: &Hpa, metric: &Metric, target: Measure) -> Self {
        let action = Action::SetMetricTarget(metric.clone().into(), target);
        Self::new(&hpa.meta, action)
    }

    /// `None` for a custom kind, whose version only its CRD knows.
    pub fn retarget(hpa: &Hpa, target: &ObjectRef) -> Option<Self> {
        let api_version = (target.kind != Kind::Other).then(|| target.kind.api_version())?;
        Some(Self::new(
            &hpa.meta,
            Action::SetTarget(api_version, target.clone()),
        ))
    }

    /// Keeps an HPA from going below `count`. It would undo a `kubectl scale` within minutes.
    pub fn hold(hpa: &Hpa, count: i32) -> Vec<Self> {
        let room = (hpa.max_replicas < count).then_some(Action::SetMaxReplicas(count));
        let actions = room.into_iter().chain([Action::SetMinReplicas(count)]);
        actions.map(|action| Self::new(&hpa.meta, action)).collect()
    }

    /// `None` for the kinds that `kubectl rollout restart` does not know.
    pub fn restart(workload: &Meta) -> Option<Self> {
        use Kind::{DaemonSet, Deployment, StatefulSet};
        matches!(workload.id.kind, Deployment | StatefulSet | DaemonSet)
            .then(|| Self::new(workload, Action::Restart))
    }

    /// Sets requests of one of the template's containers. A limit below its request is raised to it,
    /// even a LimitRange's default. `None` if a LimitRange would refuse the pod.
    pub fn requests(
        snapshot: &Snapshot,
        name: &str,
        requests: &[(Resource, Quantity)],
    ) -> Option<Self> {
        let (holder, template) = snapshot.template()?;
        let ranges = snapshot.view.ambient::<LimitRange>(Kind::LimitRange);
        let container = template.spec.container(name)?;
        let is_app = |it: &Container| it.role == Role::App;
        let mut its_list =
            (template.spec.containers.iter()).filter(|it| is_app(it) == is_app(container));
        let mut resources = container.resources;
        for (resource, request) in requests.iter().copied() {
            let is_below = |it: Amounts| it.get(resource).is_some_and(|it| it < request);
            if ranges.iter().any(|range| is_below(range.max)) {
                return None;
            }
            resources.requests = resources.requests.with(resource, request);
            let limits = |range: &&LimitRange| resources.limits.or(range.defaults.limits);
            if is_below(resources.limits) || ranges.iter().map(limits).any(is_below) {
                resources.limits = resources.limits.with(resource, request);
            }
        }
        let new = NewResources {
            container: container.clone(),
            index: its_list.position(|it| it.name == name)?,
            resources,
        };
        Some(Self::new(holder, Action::SetResources(new.into())))
    }

    /// What kind of thing it does, for programs.
    pub fn verb(&self) -> &'static str {
        match self.action {
            Action::Scale(_) => "scale",
            Action::Restart => "restart",
            Action::Delete => "delete",
            Action::ForgetReplicas | Action::HandOverReplicas(_) => "release-replicas",
            _ => "patch",
        }
    }

    /// Whether a tool that owns the object would undo it.
    pub(super) fn belongs_in_source(&self) -> bool {
        matches!(self.action, Action::Delete) || !self.changes().is_empty()
    }

    /// `in HPA web, set spec.maxReplicas to 5`
    pub fn in_words(&self) -> String {
        let changes = Vec::from_iter(self.changes().iter().filter_map(|it| it.in_words()));
        match self.action {
            Action::Delete => format!("remove {}", self.object.id),
            _ if changes.is_empty() => format!("then run {}", super::command::of_one(self)),
            _ => format!("in {}, {}", self.object.id, changes.join(" and ")),
        }
    }
}
