//! The metrics that an HPA follows.

use std::fmt;

use serde::Deserialize;

use super::wire::Reference;
use super::{Container, Name, ObjectRef, Quantity, Resource, Selector};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Metric {
    /// The position in `spec.metrics`.
    pub index: usize,
    pub source: Source,
    /// The resource, or the metric's own name.
    pub name: Name,
    /// The container of a ContainerResource metric.
    pub container: Option<Name>,
    pub selector: Option<Box<Selector>>,
    /// The object of an Object metric.
    pub described: Option<Box<ObjectRef>>,
    pub declared: TargetType,
    /// What the controller goes by. It follows the field that is filled in, not the declared type.
    pub measure: Option<Measure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Resource,
    ContainerResource,
    Pods,
    Object,
    External,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, strum::Display)]
pub enum TargetType {
    Utilization,
    AverageValue,
    Value,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Utilization(i32),
    AverageValue(Quantity),
    Value(Quantity),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MetricsApi {
    Resource,
    Custom,
    External,
}

pub(super) fn default_metric() -> Metric {
    Metric {
        index: 0,
        source: Source::Resource,
        name: Name::new_static("cpu"),
        container: None,
        selector: None,
        described: None,
        declared: TargetType::Utilization,
        measure: Some(Measure::Utilization(80)),
    }
}

impl Metric {
    /// Whether this resource metric takes in the usage of a running container.
    pub fn counts(&self, container: &Container) -> bool {
        self.container
            .as_ref()
            .is_none_or(|name| *name == container.name)
    }

    /// The kind that a Pods or Object metric describes.
    pub fn described_kind(&self) -> &str {
        self.described
            .as_deref()
            .map_or("Pod", ObjectRef::kind_name)
    }

    /// Whether each pod has a value of its own. Otherwise there is one in all.
    pub fn is_per_pod(&self) -> bool {
        !matches!(self.source, Source::Object | Source::External)
    }

    /// `cpu`, or `cpu of container app`.
    pub fn full_name(&self) -> String {
        match &self.container {
            Some(container) => format!("{} of container {container}", self.name),
            None => self.name.to_string(),
        }
    }

    /// `70%`, `250m` or `128Mi`.
    pub fn show(&self, measure: Measure) -> String {
        match (measure, self.resource()) {
            (Measure::Utilization(percent), _) => format!("{percent}%"),
            (Measure::AverageValue(amount), Some(resource)) => {
                resource.round_up(amount).to_string()
            }
            (Measure::AverageValue(amount) | Measure::Value(amount), _) => amount.to_string(),
        }
    }

    pub fn resource(&self) -> Option<Resource> {
        match self.source.api() {
            MetricsApi::Resource => Resource::named(&self.name),
            MetricsApi::Custom | MetricsApi::External => None,
        }
    }
}

impl Source {
    pub fn api(self) -> MetricsApi {
        match self {
            Source::Resource | Source::ContainerResource => MetricsApi::Resource,
            Source::Pods | Source::Object => MetricsApi::Custom,
            Source::External => MetricsApi::External,
        }
    }
}

impl MetricsApi {
    pub fn group(self) -> &'static str {
        match self {
            MetricsApi::Resource => "metrics.k8s.io",
            MetricsApi::Custom => "custom.metrics.k8s.io",
            MetricsApi::External => "external.metrics.k8s.io",
        }
    }
}

impl Measure {
    /// Its field in a metric's `target`.
    pub fn field(self) -> &'static str {
        match self {
            Measure::Utilization(_) => "averageUtilization",
            Measure::AverageValue(_) => "averageValue",
            Measure::Value(_) => "value",
        }
    }

    /// In percent, or in thousandths.
    pub fn amount(self) -> i64 {
        match self {
            Measure::Utilization(percent) => percent.into(),
            Measure::AverageValue(amount) | Measure::Value(amount) => amount.millis(),
        }
    }

    /// Another amount in the same unit.
    pub fn with_amount(self, amount: i64) -> Self {
        match self {
            Measure::Utilization(_) => Measure::Utilization(amount.try_into().unwrap_or(i32::MAX)),
            Measure::AverageValue(_) => Measure::AverageValue(Quantity::from_millis(amount)),
            Measure::Value(_) => Measure::Value(Quantity::from_millis(amount)),
        }
    }

    pub fn target_type(self) -> TargetType {
        match self {
            Measure::Utilization(_) => TargetType::Utilization,
            Measure::AverageValue(_) => TargetType::AverageValue,
            Measure::Value(_) => TargetType::Value,
        }
    }
}

/// As the field stands in a manifest: `averageValue: 70`.
impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Measure::Utilization(percent) => write!(f, "{}: {percent}", self.field()),
            Measure::AverageValue(amount) | Measure::Value(amount) => {
                write!(f, "{}: {amount}", self.field())
            }
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WireMetric {
    r#type: Name,
    resource: Option<Box<WireSource>>,
    container_resource: Option<Box<WireSource>>,
    pods: Option<Box<WireSource>>,
    object: Option<Box<WireSource>>,
    external: Option<Box<WireSource>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireSource {
    name: Name,
    container: Option<Name>,
    metric: Identifier,
    #[serde(rename = "describedObject")]
    described: Option<Reference>,
    target: Target,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Identifier {
    name: Name,
    selector: Option<Box<Selector>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Target {
    r#type: TargetType,
    average_utilization: Option<i32>,
    average_value: Option<Quantity>,
    value: Option<Quantity>,
}

impl WireMetric {
    pub fn facts(self, index: usize) -> Option<Metric> {
        let (source, fields) = match &*self.r#type {
            "Resource" => (Source::Resource, self.resource?),
            "ContainerResource" => (Source::ContainerResource, self.container_resource?),
            "Pods" => (Source::Pods, self.pods?),
            "Object" => (Source::Object, self.object?),
            "External" => (Source::External, self.external?),
            _ => return None,
        };
        let WireSource {
            name,
            container,
            metric,
            described,
            target,
        } = *fields;
        let (average, value) = (
            target.average_value.map(Measure::AverageValue),
            target.value.map(Measure::Value),
        );
        let measure = match source {
            Source::Resource | Source::ContainerResource => {
                average.or(target.average_utilization.map(Measure::Utilization))
            }
            Source::Pods => average,
            // Only here may both fields be set, and then the type picks.
            Source::Object if target.r#type == TargetType::Value => value.or(average),
            Source::Object | Source::External => average.or(value),
        };
        Some(Metric {
            index,
            source,
            name: if source.api() == MetricsApi::Resource {
                name
            } else {
                metric.name
            },
            container: if source == Source::ContainerResource {
                container
            } else {
                None
            },
            selector: metric.selector,
            described: described.map(|object| object.resolve().into()),
            declared: target.r#type,
            measure,
        })
    }
}
