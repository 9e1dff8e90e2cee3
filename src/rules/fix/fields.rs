//! The fields of a manifest that an edit sets.

use serde_json::{Value, json};

use super::edit::{Action, Edit, NewResources};
use crate::model::{Direction, Kind, Measure, Metric, Quantity, Resource, Role, Source};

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
    /// Empty for an edit that has no counterpart in a manifest.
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
            Action::SetMinReplicas(min) if is_keda => vec![at("spec.minReplicaCount").set(*min)],
            Action::SetMinReplicas(min) => vec![at("spec.minReplicas").set(*min)],
            Action::SetTarget(api_version, target) => vec![
                at("spec.scaleTargetRef.apiVersion").set(&**api_version),
                at("spec.scaleTargetRef.kind").set(target.kind_name()),
                at("spec.scaleTargetRef.name").set(&*target.name),
            ],
            Action::AddMetric(metric) => {
                vec![metric_item(metric, false).set(resource_metric(metric))]
            }
            Action::RenameMetric(metric, name) => vec![
                expect_metric(metric, is_keda),
                metric_name(metric, is_keda).set(&**name),
            ],
            Action::SetMetricContainer(metric, name) => {
                let field = if is_keda {
                    metric_item(metric, true)
                        .key("metadata")
                        .key("containerName")
                } else {
                    metric_source(metric).key("container")
                };
                vec![expect_metric(metric, is_keda), field.set(&**name)]
            }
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
            Action::RemoveIdleReplicas => {
                vec![at("spec.idleReplicaCount").change(Operation::Remove)]
            }
            Action::Resume(annotations) => {
                let remove = |key: &&str| {
                    at("metadata.annotations")
                        .key(key)
                        .change(Operation::Remove)
                };
                annotations.iter().map(remove).collect()
            }
            Action::SetPodAnnotation(key, value) => {
                vec![
                    template(kind)
                        .key("metadata")
                        .key("annotations")
                        .key(key)
                        .set(&**value),
                ]
            }
            Action::AllowOneEviction { has_min_available } => {
                let old =
                    has_min_available.then(|| at("spec.minAvailable").change(Operation::Remove));
                old.into_iter()
                    .chain([at("spec.maxUnavailable").set(1)])
                    .collect()
            }
            Action::TurnVpaOff => vec![at("spec.updatePolicy.updateMode").set("Off")],
            Action::Scale(_)
            | Action::Restart
            | Action::Delete
            | Action::ForgetReplicas
            | Action::HandOverReplicas(_) => Vec::new(),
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

fn metric_name(metric: &Metric, is_keda: bool) -> Path {
    match metric.source {
        _ if is_keda => metric_item(metric, true).key("type"),
        Source::Resource | Source::ContainerResource => metric_source(metric).key("name"),
        _ => metric_source(metric).key("metric").key("name"),
    }
}

fn expect_metric(metric: &Metric, is_keda: bool) -> FieldChange {
    metric_name(metric, is_keda).change(Operation::Expect(metric.name.as_str().into()))
}

fn resource_metric(metric: &Metric) -> Value {
    let target = metric
        .measure
        .map(|it| json!({"type": it.target_type().to_string(), it.field(): amount(it)}));
    match &metric.container {
        None => json!({"type": "Resource", "resource": {"name": metric.name, "target": target}}),
        Some(container) => json!({
            "type": "ContainerResource",
            "containerResource": {"name": metric.name, "container": container, "target": target},
        }),
    }
}

fn amount(measure: Measure) -> Value {
    match measure {
        Measure::Utilization(percent) => percent.into(),
        Measure::AverageValue(amount) | Measure::Value(amount) => amount.to_string().into(),
    }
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
        changes.push(field(new.field()).set(amount(new)));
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

    /// `spec.metrics[0].type`
    pub fn field(&self) -> String {
        let steps = self.path.iter().map(|step| match step {
            PathStep::Key(key) if key.contains('.') => format!("[{key:?}]"),
            PathStep::Key(key) => format!(".{key}"),
            PathStep::Index(index) => format!("[{index}]"),
        });
        String::from_iter(steps).trim_start_matches('.').to_owned()
    }

    /// `None` if it changes nothing.
    pub fn in_words(&self) -> Option<String> {
        let path = self.field();
        match &self.operation {
            Operation::Set(value) => Some(format!("set {path} to {value}")),
            Operation::Remove => Some(format!("remove {path}")),
            Operation::Rename(key) => Some(format!("rename {path} to {key}")),
            Operation::Expect(_) => None,
        }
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
