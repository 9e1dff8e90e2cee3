//! One change to one object, and the fields of its manifest that this sets.

use serde_json::{Value, json};

use crate::model::{
    Container, Direction, Hpa, Kind, Measure, Meta, Metric, Name, PodTemplate, Quantity,
    Requirements, Resource, Role, ScalingPolicy, Source,
};

#[derive(Clone, Debug)]
pub struct Edit {
    pub object: Meta,
    pub action: Action,
}

/// Those for an HPA also apply to a ScaledObject, in its own fields.
#[derive(Clone, Debug)]
pub enum Action {
    SetMaxReplicas(i32),
    /// The metric as it is, and the target that it gets.
    SetMetricTarget(Box<Metric>, Measure),
    RemoveMetric(Box<Metric>),
    /// In seconds.
    SetWindow(Direction, i32),
    /// Sets `selectPolicy: Max`, and these policies unless there are none.
    SetPolicies(Direction, Vec<ScalingPolicy>),
    SetResources(Box<NewResources>),
    /// Sets an entry of a quota's `hard`.
    SetQuota(Name, Quantity),
}

#[derive(Clone, Debug)]
pub struct NewResources {
    /// As it is.
    pub container: Container,
    /// Among the template's `containers`, or among its `initContainers`.
    pub index: usize,
    pub resources: Requirements,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FieldChange {
    pub path: Vec<PathStep>,
    pub operation: Operation,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PathStep {
    Key(String),
    Index(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    /// Also makes the maps on the way to it.
    Set(Value),
    Remove,
    /// Gives a field another key, and leaves its value.
    Rename(&'static str),
    /// Changes nothing. An index leads to the right item only while this field has this value.
    Expect(Value),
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

    /// Sets requests of one of a template's containers. A limit below its request is raised to it.
    pub fn requests(
        (holder, template): (&Meta, &PodTemplate),
        name: &str,
        requests: &[(Resource, Quantity)],
    ) -> Option<Self> {
        let container = template.spec.container(name)?;
        let is_app = |it: &Container| it.role == Role::App;
        let mut its_list =
            (template.spec.containers.iter()).filter(|it| is_app(it) == is_app(container));
        let mut resources = container.resources;
        for (resource, request) in requests.iter().copied() {
            resources.requests = resources.requests.with(resource, request);
            if resources
                .limits
                .get(resource)
                .is_some_and(|limit| limit < request)
            {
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

    pub fn changes(&self) -> Vec<FieldChange> {
        let kind = self.object.id.kind;
        let is_keda = kind == Kind::ScaledObject;
        let behavior = |direction: &Direction| {
            let holder = if is_keda {
                at("spec.advanced.horizontalPodAutoscalerConfig")
            } else {
                at("spec")
            };
            holder.key("behavior").key(direction.into())
        };
        match &self.action {
            Action::SetMaxReplicas(max) if is_keda => vec![at("spec.maxReplicaCount").set(*max)],
            Action::SetMaxReplicas(max) => vec![at("spec.maxReplicas").set(*max)],
            Action::SetMetricTarget(metric, target) if is_keda => trigger_target(metric, *target),
            Action::SetMetricTarget(metric, target) => metric_target(metric, *target),
            Action::RemoveMetric(metric) => {
                let item = metric_item(metric, is_keda);
                vec![
                    expect_metric(metric, is_keda),
                    item.change(Operation::Remove),
                ]
            }
            Action::SetWindow(direction, seconds) => {
                vec![
                    behavior(direction)
                        .key("stabilizationWindowSeconds")
                        .set(*seconds),
                ]
            }
            Action::SetPolicies(direction, policies) => {
                let mut changes = vec![behavior(direction).key("selectPolicy").set("Max")];
                if !policies.is_empty() {
                    changes.push(behavior(direction).key("policies").set(json!(policies)));
                }
                changes
            }
            Action::SetResources(new) => new.changes(kind),
            Action::SetQuota(key, amount) => vec![at("spec.hard").key(key).set(amount.to_string())],
        }
    }
}

impl NewResources {
    /// Each amount that changes, as in `("requests", Cpu, 100m)`.
    pub(super) fn amounts(&self) -> Vec<(&'static str, Resource, Quantity)> {
        let (old, new) = (self.container.resources, self.resources);
        let mut amounts = Vec::new();
        for (side, old, new) in [
            ("requests", old.requests, new.requests),
            ("limits", old.limits, new.limits),
        ] {
            for resource in Resource::BOTH {
                let changed = new
                    .get(resource)
                    .filter(|amount| old.get(resource) != Some(*amount));
                amounts.extend(changed.map(|amount| (side, resource, amount)));
            }
        }
        amounts
    }

    pub(super) fn container_path(&self, kind: Kind) -> Path {
        let list = if self.container.role == Role::App {
            "containers"
        } else {
            "initContainers"
        };
        template(kind).key("spec").key(list).index(self.index)
    }

    fn changes(&self, kind: Kind) -> Vec<FieldChange> {
        let container = || self.container_path(kind);
        let name = Operation::Expect(self.container.name.as_str().into());
        let amounts = self.amounts().into_iter().map(|(side, resource, amount)| {
            let field = container()
                .key("resources")
                .key(side)
                .key(resource.as_str());
            field.set(amount.to_string())
        });
        [container().key("name").change(name)]
            .into_iter()
            .chain(amounts)
            .collect()
    }
}

fn template(kind: Kind) -> Path {
    match kind {
        Kind::CronJob => at("spec.jobTemplate.spec.template"),
        _ => at("spec.template"),
    }
}

fn metric_item(metric: &Metric, is_keda: bool) -> Path {
    at(if is_keda {
        "spec.triggers"
    } else {
        "spec.metrics"
    })
    .index(metric.index)
}

fn metric_source(metric: &Metric) -> Path {
    metric_item(metric, false).key(match metric.source {
        Source::Resource => "resource",
        Source::ContainerResource => "containerResource",
        Source::Pods => "pods",
        Source::Object => "object",
        Source::External => "external",
    })
}

fn expect_metric(metric: &Metric, is_keda: bool) -> FieldChange {
    let name = match metric.source {
        _ if is_keda => metric_item(metric, true).key("type"),
        Source::Resource | Source::ContainerResource => metric_source(metric).key("name"),
        _ => metric_source(metric).key("metric").key("name"),
    };
    name.change(Operation::Expect(metric.name.as_str().into()))
}

fn metric_target(metric: &Metric, new: Measure) -> Vec<FieldChange> {
    let field = |key| metric_source(metric).key("target").key(key);
    let mut changes = vec![expect_metric(metric, false)];
    if metric.declared != new.target_type() {
        changes.push(field("type").set(new.target_type().to_string()));
    }
    if let Some(old) = metric.measure
        && old.field() != new.field()
    {
        changes.push(field(old.field()).change(Operation::Rename(new.field())));
    }
    if metric.measure != Some(new) {
        changes.push(match new {
            Measure::Utilization(percent) => field(new.field()).set(percent),
            Measure::AverageValue(amount) | Measure::Value(amount) => {
                field(new.field()).set(amount.to_string())
            }
        });
    }
    changes
}

fn trigger_target(metric: &Metric, new: Measure) -> Vec<FieldChange> {
    let trigger = || metric_item(metric, true);
    let value = match new {
        Measure::Utilization(percent) => percent.to_string(),
        Measure::AverageValue(amount) | Measure::Value(amount) => amount.to_string(),
    };
    vec![
        expect_metric(metric, true),
        trigger()
            .key("metricType")
            .set(new.target_type().to_string()),
        trigger().key("metadata").key("value").set(value),
    ]
}

pub(super) struct Path(Vec<PathStep>);

/// From keys with dots between them.
fn at(keys: &'static str) -> Path {
    keys.split('.').fold(Path(Vec::new()), Path::key)
}

impl Path {
    pub fn key(mut self, key: &str) -> Self {
        self.0.push(PathStep::Key(key.to_owned()));
        self
    }

    fn index(mut self, index: usize) -> Self {
        self.0.push(PathStep::Index(index));
        self
    }

    pub fn set(self, value: impl Into<Value>) -> FieldChange {
        self.change(Operation::Set(value.into()))
    }

    fn change(self, operation: Operation) -> FieldChange {
        FieldChange {
            path: self.0,
            operation,
        }
    }
}

impl FieldChange {
    /// The path as a JSON pointer.
    pub fn pointer(&self) -> String {
        let steps = self.path.iter().map(|step| match step {
            PathStep::Key(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
            PathStep::Index(index) => format!("/{index}"),
        });
        steps.collect()
    }

    /// As an operation of a JSON patch.
    pub fn to_json(&self) -> Value {
        let path = self.pointer();
        match &self.operation {
            Operation::Set(value) => json!({"op": "add", "path": path, "value": value}),
            Operation::Remove => json!({"op": "remove", "path": path}),
            Operation::Expect(value) => json!({"op": "test", "path": path, "value": value}),
            Operation::Rename(key) => {
                let (parent, _) = path.rsplit_once('/').unwrap_or_default();
                json!({"op": "move", "from": path, "path": format!("{parent}/{key}")})
            }
        }
    }
}
