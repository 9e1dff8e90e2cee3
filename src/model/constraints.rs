//! Objects that supply or bound a workload's pods: LimitRanges, quotas, PDBs, PVCs, VPAs and
//! Canaries.

use std::fmt;

use serde::{Deserialize, Deserializer};

use super::wire::{Reference, Wire};
use super::{Amounts, Kind, Meta, Name, ObjectRef, Requirements, Resource, ResourceList, Selector};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LimitRange {
    pub meta: Meta,
    /// What a container gets where it sets nothing.
    pub defaults: Requirements,
    /// The most that a container may have.
    pub max: Amounts,
}

impl LimitRange {
    pub(super) fn decode<'de, D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            limits: Vec<Item>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Item {
            r#type: Name,
            min: Amounts,
            max: Amounts,
            default: Amounts,
            default_request: Amounts,
        }

        let Wire { metadata, spec, .. } = Wire::<Spec>::deserialize(json)?;
        let items = spec.limits.iter().filter(|item| item.r#type == "Container");
        // The API server fills the fields in this order when it stores the object. Files lack that.
        let defaults = items.clone().map(|item| {
            let limits = item.default.or(item.max);
            Requirements {
                requests: item.default_request.or(limits).or(item.min),
                limits,
            }
        });
        Ok(Self {
            meta: metadata.meta(Kind::LimitRange),
            defaults: defaults.fold(Requirements::NONE, Requirements::or),
            max: items.map(|item| item.max).fold(Amounts::NONE, Amounts::or),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quota {
    pub meta: Meta,
    pub hard: ResourceList,
    /// Empty in a file.
    pub used: ResourceList,
    /// `used` was worked out from workloads, and counts no actual pod.
    pub is_use_estimated: bool,
    /// It counts the pods that are in all of these.
    pub scopes: Vec<QuotaScope>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct QuotaScope {
    pub scope_name: Name,
    pub operator: Name,
    pub values: Vec<Name>,
}

impl Quota {
    pub(super) fn decode<'de, D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            hard: ResourceList,
            scopes: Vec<Name>,
            scope_selector: ScopeSelector,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct ScopeSelector {
            match_expressions: Vec<QuotaScope>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            used: ResourceList,
        }

        let Wire {
            metadata,
            spec,
            status,
        } = Wire::<Spec, Status>::deserialize(json)?;
        let named = spec.scopes.into_iter().map(|scope_name| QuotaScope {
            scope_name,
            operator: "Exists".into(),
            values: Vec::new(),
        });
        Ok(Self {
            meta: metadata.meta(Kind::ResourceQuota),
            hard: spec.hard,
            used: status.used,
            is_use_estimated: false,
            scopes: named.chain(spec.scope_selector.match_expressions).collect(),
        })
    }
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pdb {
    pub meta: Meta,
    pub selector: Option<Selector>,
    pub disruption: Option<Disruption>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disruption {
    MinAvailable(Share),
    MaxUnavailable(Share),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub enum Share {
    Pods(u32),
    Percent(u32),
}

impl TryFrom<serde_json::Value> for Share {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> Result<Self, Self::Error> {
        let pods = value
            .as_u64()
            .and_then(|pods| pods.try_into().ok())
            .map(Share::Pods);
        let percent = || {
            value
                .as_str()?
                .strip_suffix('%')?
                .parse()
                .ok()
                .map(Share::Percent)
        };
        pods.or_else(percent).ok_or("not a count or a percentage")
    }
}

impl Disruption {
    /// How many of `replicas` healthy pods may be evicted. Percentages round up.
    pub fn allowed(self, replicas: u32) -> u64 {
        let pods = |share| match share {
            Share::Pods(pods) => u64::from(pods),
            Share::Percent(percent) => (u64::from(percent) * u64::from(replicas)).div_ceil(100),
        };
        match self {
            Disruption::MinAvailable(share) => u64::from(replicas).saturating_sub(pods(share)),
            Disruption::MaxUnavailable(share) => pods(share),
        }
    }
}

impl fmt::Display for Disruption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (field, share) = match self {
            Disruption::MinAvailable(share) => ("minAvailable", share),
            Disruption::MaxUnavailable(share) => ("maxUnavailable", share),
        };
        match share {
            Share::Pods(pods) => write!(f, "{field}: {pods}"),
            Share::Percent(percent) => write!(f, "{field}: {percent}%"),
        }
    }
}

impl Pdb {
    pub(super) fn decode<'de, D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            selector: Option<Selector>,
            min_available: Option<Share>,
            max_unavailable: Option<Share>,
        }

        let Wire { metadata, spec, .. } = Wire::<Spec>::deserialize(json)?;
        let disruption = spec
            .min_available
            .map(Disruption::MinAvailable)
            .or(spec.max_unavailable.map(Disruption::MaxUnavailable));
        Ok(Self {
            meta: metadata.meta(Kind::Pdb),
            selector: spec.selector,
            disruption,
        })
    }
}

/// A PersistentVolumeClaim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pvc {
    pub meta: Meta,
    pub access: Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub enum Access {
    #[serde(rename = "ReadWriteOncePod")]
    OnePod,
    #[serde(rename = "ReadWriteOnce")]
    OneNode,
    #[serde(other)]
    Shared,
}

impl Pvc {
    pub(super) fn decode<'de, D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            access_modes: Vec<Access>,
        }

        let Wire { metadata, spec, .. } = Wire::<Spec>::deserialize(json)?;
        let access = spec
            .access_modes
            .into_iter()
            .max()
            .unwrap_or(Access::Shared);
        Ok(Self {
            meta: metadata.meta(Kind::Pvc),
            access,
        })
    }
}

/// A VerticalPodAutoscaler.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vpa {
    pub meta: Meta,
    pub target: ObjectRef,
    pub off: bool,
    policies: Vec<ContainerPolicy>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerPolicy {
    container_name: Name,
    mode: Mode,
    controlled_resources: Option<Vec<Name>>,
}

/// An unquoted `Off` in a YAML 1.1 file reads as `false`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "serde_json::Value")]
struct Mode {
    off: bool,
}

impl From<serde_json::Value> for Mode {
    fn from(value: serde_json::Value) -> Self {
        Self {
            off: value == "Off" || value == false,
        }
    }
}

impl Vpa {
    /// Whether this VPA sets the container's request. A container's own policy replaces the `*`
    /// one.
    pub fn controls(&self, container: &str, resource: Resource) -> bool {
        let policy_for = |name| {
            self.policies
                .iter()
                .find(|policy| policy.container_name == name)
        };
        !self.off
            && policy_for(container)
                .or_else(|| policy_for("*"))
                .is_none_or(|policy| {
                    let listed =
                        |names: &Vec<Name>| names.iter().any(|name| name == resource.as_str());
                    !policy.mode.off && policy.controlled_resources.as_ref().is_none_or(listed)
                })
    }

    pub(super) fn decode<'de, D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            target_ref: Reference,
            update_policy: UpdatePolicy,
            resource_policy: ResourcePolicy,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct UpdatePolicy {
            update_mode: Mode,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct ResourcePolicy {
            container_policies: Vec<ContainerPolicy>,
        }

        let Wire { metadata, spec, .. } = Wire::<Spec>::deserialize(json)?;
        Ok(Self {
            meta: metadata.meta(Kind::Vpa),
            target: spec.target_ref.resolve(),
            off: spec.update_policy.update_mode.off,
            policies: spec.resource_policy.container_policies,
        })
    }
}

/// A Flagger Canary, which rests its target at zero between releases.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Canary {
    pub meta: Meta,
    pub target: ObjectRef,
}

impl Canary {
    pub(super) fn decode<'de, D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            target_ref: Reference,
        }

        let Wire { metadata, spec, .. } = Wire::<Spec>::deserialize(json)?;
        Ok(Self {
            meta: metadata.meta(Kind::Canary),
            target: spec.target_ref.resolve(),
        })
    }
}
