//! What the HPA controller last said of an HPA, in its status and in its Events.

use std::fmt;

use jiff::Timestamp;
use serde::Deserialize;

use super::keda::redact;
use super::wire::Condition;
use super::{Direction, Hpa, KedaStatus, Measure, Metric, Name, Quantity, Resource};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HpaStatus {
    pub health: Health,
    pub current_replicas: i32,
    /// The count that the controller last asked for, or 0.
    pub desired_replicas: i32,
    pub last_scale_time: Option<Timestamp>,
    /// For each of the HPA's metrics, in the unit of its target. Empty before the first sync.
    pub current_metrics: Box<[Option<Measure>]>,
    /// The controller itself took the target to zero.
    pub scaled_to_zero: bool,
    /// An earlier recommendation, still in the stabilization window, has overruled the last one.
    pub is_stabilized: bool,
    /// A policy, or the controller's own cap on one step, has cut a step in this direction short.
    pub rate_limited: Option<Direction>,
    /// It is deleted, and a finalizer holds it.
    pub is_terminating: bool,
    /// Of a ScaledObject, which has nothing else here.
    pub keda: Option<Box<KedaStatus>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Health {
    #[default]
    Unknown,
    /// Admitted by hpa-guard a moment ago, and not seen in storage yet.
    InFlight,
    Working,
    Broken(Box<Complaint>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Complaint {
    pub about: Trouble,
    /// The controller's reason and message.
    text: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// It cannot read the target's `/scale`, or finds no selector there.
    Target,
    /// Its write to `/scale` fails.
    ScaleRefused,
    /// Another HPA selects the same pods.
    SharedPods,
    Metric,
}

impl Health {
    pub fn complaint(&self) -> Option<&Complaint> {
        match self {
            Health::Broken(complaint) => Some(complaint),
            Health::Unknown | Health::InFlight | Health::Working => None,
        }
    }

    pub fn complains_of(&self, trouble: Trouble) -> bool {
        self.complaint().is_some_and(|it| it.about == trouble)
    }
}

impl Complaint {
    /// The container and the resource, where it is about a missing request. The status has no
    /// field for them.
    pub fn missing_request(&self) -> Option<(&str, Resource)> {
        let (_, missing) = self.text.split_once("missing request for ")?;
        let words: Vec<&str> = missing.split(' ').collect();
        let [resource, "in", "container", name, ..] = words[..] else {
            return None;
        };
        Some((name, Resource::named(resource)?))
    }
}

impl fmt::Display for Complaint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WireStatus {
    current_replicas: i32,
    desired_replicas: i32,
    last_scale_time: Option<Timestamp>,
    conditions: Vec<Condition>,
    current_metrics: Vec<CurrentMetric>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CurrentMetric {
    r#type: Name,
    #[serde(
        alias = "containerResource",
        alias = "pods",
        alias = "object",
        alias = "external"
    )]
    resource: CurrentSource,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CurrentSource {
    /// Of the resource. Empty for any other metric.
    name: Name,
    current: Current,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Current {
    average_utilization: Option<i32>,
    average_value: Option<Quantity>,
    value: Option<Quantity>,
}

impl WireStatus {
    pub fn facts(&self, hpa: &Hpa) -> HpaStatus {
        let is_true = |it: &&Condition| it.status == "True";
        let has_reason = |reason| {
            self.conditions
                .iter()
                .filter(is_true)
                .any(|it| it.reason == reason)
        };
        let measured = if self.current_metrics.is_empty() {
            &[]
        } else {
            &*hpa.metrics
        };
        HpaStatus {
            is_terminating: hpa.status.is_terminating,
            keda: None,
            health: self.health(hpa),
            current_replicas: self.current_replicas,
            desired_replicas: self.desired_replicas,
            last_scale_time: self.last_scale_time,
            current_metrics: measured
                .iter()
                .map(|metric| self.value_of(metric))
                .collect(),
            scaled_to_zero: (self.conditions.iter().filter(is_true))
                .any(|it| it.r#type == "ScaledToZero"),
            is_stabilized: has_reason("ScaleDownStabilized") || has_reason("ScaleUpStabilized"),
            rate_limited: if has_reason("ScaleUpLimit") {
                Some(Direction::Up)
            } else {
                has_reason("ScaleDownLimit").then_some(Direction::Down)
            },
        }
    }

    fn value_of(&self, metric: &Metric) -> Option<Measure> {
        let CurrentSource { name, current } = &self.current_metrics.get(metric.index)?.resource;
        // The metrics may have been edited since the last sync.
        if !name.is_empty() && *name != metric.name {
            return None;
        }
        match metric.measure? {
            Measure::Utilization(_) => current.average_utilization.map(Measure::Utilization),
            Measure::AverageValue(_) => current.average_value.map(Measure::AverageValue),
            Measure::Value(_) => current.value.map(Measure::Value),
        }
    }

    fn health(&self, hpa: &Hpa) -> Health {
        let broken = |about, text: String| {
            let text = text.chars().take(400).collect();
            Health::Broken(Complaint { about, text }.into())
        };
        let is_vital = |it: &&Condition| matches!(&*it.r#type, "AbleToScale" | "ScalingActive");
        let mut vital = self.conditions.iter().filter(is_vital);
        // At zero replicas the controller is paused, not broken.
        let has_failed = |it: &&Condition| it.status == "False" && it.reason != "ScalingDisabled";
        if let Some(failed) = vital.clone().find(has_failed) {
            let about = match &*failed.reason {
                "FailedGetScale" | "InvalidSelector" => Trouble::Target,
                "FailedUpdateScale" => Trouble::ScaleRefused,
                "AmbiguousSelector" => Trouble::SharedPods,
                _ => Trouble::Metric,
            };
            // The controller passes on the errors of KEDA's scalers.
            let message = if hpa.is_by_keda() && failed.reason == "FailedGetExternalMetric" {
                redact(&failed.message)
            } else {
                failed.message.to_string()
            };
            return broken(about, format!("{}: {message}", failed.reason));
        }
        if !vital.any(|it| it.r#type == "ScalingActive" && it.status == "True") {
            return Health::Unknown;
        }
        // With one broken metric among several the conditions look healthy, and only a gap here
        // tells.
        match self
            .current_metrics
            .iter()
            .position(|it| it.r#type.is_empty())
        {
            Some(index) => broken(
                Trouble::Metric,
                format!("spec.metrics[{index}] has no value, so it never scales down"),
            ),
            None => Health::Working,
        }
    }
}

/// The controller's Event about a change of the count. Equal ones are stored as one, with a count.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "WireEvent")]
pub struct Rescale {
    pub hpa_uid: Name,
    /// `None` where the Event stands for many different steps, as it does after ten in a row.
    pub direction: Option<Direction>,
    pub count: u32,
    pub first: Timestamp,
    pub last: Timestamp,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireEvent {
    involved_object: Involved,
    message: String,
    count: u32,
    first_timestamp: Option<Timestamp>,
    last_timestamp: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Involved {
    uid: Name,
}

impl From<WireEvent> for Rescale {
    fn from(event: WireEvent) -> Self {
        // The Event has no field for its direction, but the controller has only these two reasons
        // to scale down.
        const DOWN: [&str; 2] = ["All metrics below target", "above Spec.MaxReplicas"];
        let direction = if !event.message.starts_with("New size") {
            None
        } else if DOWN.iter().any(|reason| event.message.ends_with(reason)) {
            Some(Direction::Down)
        } else {
            Some(Direction::Up)
        };
        Self {
            hpa_uid: event.involved_object.uid,
            direction,
            count: event.count.max(1),
            first: event.first_timestamp.unwrap_or_default(),
            last: event.last_timestamp.unwrap_or_default(),
        }
    }
}
