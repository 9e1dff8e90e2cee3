//! A container's requests and limits.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use strum::{Display, EnumString, IntoStaticStr};

use super::{Name, Quantity, Text};

/// The resources that the metrics API reports.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, EnumString, IntoStaticStr,
)]
#[strum(serialize_all = "lowercase")]
pub enum Resource {
    Cpu,
    Memory,
}

impl Resource {
    pub const BOTH: [Resource; 2] = [Resource::Cpu, Resource::Memory];

    pub fn named(name: &str) -> Option<Self> {
        name.parse().ok()
    }

    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// Rounds memory up to mebibytes, as people write it.
    pub fn round_up(self, amount: Quantity) -> Quantity {
        let mebi = Quantity::MEBI.millis();
        if self == Resource::Cpu || amount < Quantity::MEBI {
            return amount;
        }
        Quantity::from_millis(amount.millis().saturating_add(mebi - 1) / mebi * mebi)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Amounts {
    pub cpu: Option<Quantity>,
    pub memory: Option<Quantity>,
}

impl Amounts {
    pub const NONE: Amounts = Amounts {
        cpu: None,
        memory: None,
    };

    pub fn from_fn(mut amount: impl FnMut(Resource) -> Option<Quantity>) -> Self {
        Self {
            cpu: amount(Resource::Cpu),
            memory: amount(Resource::Memory),
        }
    }

    pub fn get(self, resource: Resource) -> Option<Quantity> {
        match resource {
            Resource::Cpu => self.cpu,
            Resource::Memory => self.memory,
        }
    }

    pub fn with(self, resource: Resource, amount: Quantity) -> Self {
        Self::from_fn(|it| {
            if it == resource {
                Some(amount)
            } else {
                self.get(it)
            }
        })
    }

    /// Fills each gap from `fallback`.
    pub fn or(self, fallback: Amounts) -> Self {
        Self::from_fn(|resource| self.get(resource).or(fallback.get(resource)))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Requirements {
    pub requests: Amounts,
    pub limits: Amounts,
}

impl Requirements {
    pub const NONE: Requirements = Requirements {
        requests: Amounts::NONE,
        limits: Amounts::NONE,
    };

    /// Fills each gap from `fallback`.
    pub fn or(self, fallback: Requirements) -> Self {
        Self {
            requests: self.requests.or(fallback.requests),
            limits: self.limits.or(fallback.limits),
        }
    }

    /// Whether a pod would have a cpu or a memory request from this.
    pub fn requests_something(self) -> bool {
        self != Self::NONE
    }

    /// On a pod, though never on a template, a limit stands in for a missing request.
    pub fn defaulted(self) -> Self {
        Self {
            requests: self.requests.or(self.limits),
            ..self
        }
    }
}

/// Amounts of any resources, by name.
pub type ResourceList = BTreeMap<Name, Quantity>;

/// A container's share of a resource that is neither cpu nor memory, such as a GPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OtherResource {
    pub name: Name,
    /// The limit, if only that is set.
    pub request: Quantity,
    pub limit: Option<Quantity>,
}

/// The field `resources`, of a container or of a pod.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct WireResources {
    requests: WireAmounts,
    limits: WireAmounts,
}

impl WireResources {
    pub fn requirements(&self) -> Requirements {
        Requirements {
            requests: self.requests.known,
            limits: self.limits.known,
        }
    }

    pub fn others(self) -> Box<[OtherResource]> {
        let (limits, mut requests) = (self.limits.others, self.requests.others);
        for (name, limit) in &limits {
            requests.entry(name.clone()).or_insert(*limit);
        }
        let other = |(name, request)| OtherResource {
            limit: limits.get(&name).copied(),
            name,
            request,
        };
        requests.into_iter().map(other).collect()
    }

    pub fn is_empty(&self) -> bool {
        !self.requirements().requests_something()
            && self.requests.others.is_empty()
            && self.limits.others.is_empty()
    }
}

/// Nearly every container names only cpu and memory, which then takes no allocation.
#[derive(Default)]
struct WireAmounts {
    known: Amounts,
    others: ResourceList,
}

impl<'de> Deserialize<'de> for WireAmounts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for WireAmounts {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of resources")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, amount)) = map.next_entry::<Text, Option<Quantity>>()? {
            match Resource::named(&name) {
                Some(Resource::Cpu) => self.known.cpu = amount,
                Some(Resource::Memory) => self.known.memory = amount,
                None => self.others.extend(amount.map(|it| (Name::new(&*name), it))),
            }
        }
        Ok(self)
    }
}
