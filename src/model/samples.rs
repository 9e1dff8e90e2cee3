//! What the metrics APIs answer.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::{Amounts, Metric, Name, Quantity};

/// One pod's value of one metric.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub value: Quantity,
    /// The start of the time over which it was measured.
    pub since: Option<Timestamp>,
}

/// By pod.
pub type Samples = BTreeMap<Name, Sample>;

/// What metrics-server has measured of one pod.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodUsage {
    metadata: Named,
    containers: Vec<ContainerUsage>,
    timestamp: Option<Timestamp>,
    window: Name,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerUsage {
    name: Name,
    usage: Amounts,
}

/// One value from an adapter, of a custom or an external metric.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AdapterValue {
    pub described_object: Named,
    pub value: Quantity,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Named {
    pub name: Name,
}

impl PodUsage {
    pub fn pod(&self) -> &Name {
        &self.metadata.name
    }

    pub fn of_container(&self, name: &str) -> Option<Amounts> {
        let container = self.containers.iter().find(|it| it.name == name)?;
        Some(container.usage)
    }

    /// For a resource metric. `None` unless each container that counts has a value.
    pub fn sample(&self, metric: &Metric) -> Option<Sample> {
        let resource = metric.resource()?;
        let is_counted = |it: &&ContainerUsage| {
            metric
                .container
                .as_ref()
                .is_none_or(|name| *name == it.name)
        };
        let mut counted = self.containers.iter().filter(is_counted).peekable();
        counted.peek()?;
        Some(Sample {
            value: counted
                .map(|it| it.usage.get(resource))
                .sum::<Option<_>>()?,
            since: self.since(),
        })
    }

    fn since(&self) -> Option<Timestamp> {
        let window: SignedDuration = self.window.parse().ok()?;
        self.timestamp?.checked_sub(window).ok()
    }
}
