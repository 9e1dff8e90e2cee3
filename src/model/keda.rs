//! KEDA's ScaledObjects, each read as the HPA that KEDA 2.20 makes of it.

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::strings::TextMap;
use super::validation::defects_of_behavior;
use super::wire::{Metadata, Reference, Wire};
use super::{
    Behavior, Defect, Hpa, Kind, Labels, Measure, Metric, Name, ObjectRef, Resource, Source,
    TargetType,
};

const DEFAULT_MAX_REPLICAS: i32 = 100;

/// What an autoscaler has to do with KEDA.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Keda {
    ScaledObject {
        /// KEDA makes the HPA of this name, or overwrites it.
        hpa_name: Name,
        /// KEDA's own webhook is told that it may take that HPA over.
        may_adopt: bool,
        /// KEDA deletes the HPA meanwhile.
        is_paused: bool,
        idle_replicas: Option<i32>,
    },
    /// An HPA that KEDA made. Its ScaledObject is unknown where a backup dropped the owner.
    Made { by: Option<Name> },
    /// An HPA that KEDA's own webhook is told to overlook.
    Overlooked,
}

impl Keda {
    pub const TRANSFER: &str = "scaledobject.keda.sh/transfer-hpa-ownership";

    pub(super) fn of_hpa(metadata: &Metadata) -> Option<Self> {
        let mut owners = metadata.owner_references.iter();
        if let Some(owner) = owners.find(|owner| owner.api_version.starts_with("keda.sh/")) {
            Some(Self::Made {
                by: Some(owner.name.clone()),
            })
        } else if metadata.labels.get("app.kubernetes.io/managed-by") == Some("keda-operator") {
            Some(Self::Made { by: None })
        } else if overlooks_hpas(metadata) {
            Some(Self::Overlooked)
        } else {
            None
        }
    }

    pub(super) fn pauses_scale_out(metadata: &Metadata) -> bool {
        is_on(metadata, "autoscaling.keda.sh/paused-scale-out")
    }
}

fn overlooks_hpas(metadata: &Metadata) -> bool {
    metadata
        .annotations
        .get("validations.keda.sh/hpa-ownership")
        == Some("false")
}

/// To KEDA, any value is true that Go does not read as false.
fn is_on(metadata: &Metadata, key: &str) -> bool {
    metadata
        .annotations
        .get(key)
        .is_some_and(|value| !Labels::is_false_value(value))
}

impl Hpa {
    /// Whether KEDA scales the target to zero and back by itself.
    pub fn is_by_keda(&self) -> bool {
        matches!(
            self.keda.as_deref(),
            Some(Keda::ScaledObject { .. } | Keda::Made { .. })
        )
    }

    pub fn is_paused(&self) -> bool {
        matches!(
            self.keda.as_deref(),
            Some(Keda::ScaledObject {
                is_paused: true,
                ..
            })
        )
    }

    /// The HPA of a ScaledObject.
    pub fn hpa_id(&self) -> Option<ObjectRef> {
        match self.keda.as_deref()? {
            Keda::ScaledObject { hpa_name, .. } => {
                Some(ObjectRef::new(Kind::Hpa, hpa_name.clone()))
            }
            Keda::Made { .. } | Keda::Overlooked => None,
        }
    }

    /// The ScaledObject that owns an HPA.
    pub fn scaled_object_id(&self) -> Option<ObjectRef> {
        match self.keda.as_deref()? {
            Keda::Made { by } => Some(ObjectRef::new(Kind::ScaledObject, by.clone()?)),
            Keda::ScaledObject { .. } | Keda::Overlooked => None,
        }
    }

    /// Whether this ScaledObject takes `hpa` over with the consent of KEDA's own webhook.
    pub fn adopts(&self, hpa: &Hpa) -> bool {
        let may_adopt = matches!(
            self.keda.as_deref(),
            Some(Keda::ScaledObject {
                may_adopt: true,
                ..
            })
        );
        self.hpa_id().as_ref() == Some(&hpa.meta.id) && (may_adopt || hpa.keda.is_some())
    }

    pub(super) fn decode_scaled_object<'de, D: Deserializer<'de>>(
        json: D,
    ) -> Result<Self, D::Error> {
        let Wire { metadata, spec, .. } = Wire::<Spec>::deserialize(json)?;
        let Reference {
            api_version,
            kind,
            name,
            ..
        } = &spec.scale_target_ref;
        let target = ObjectRef::resolve(
            or(api_version, "apps/v1"),
            or(kind, "Deployment"),
            name.clone(),
        );
        let config = &spec.advanced.horizontal_pod_autoscaler_config;
        let keda = Keda::ScaledObject {
            hpa_name: or(&config.name, &format!("keda-hpa-{}", metadata.name)).into(),
            may_adopt: metadata.annotations.get(Keda::TRANSFER) == Some("true")
                || overlooks_hpas(&metadata),
            is_paused: metadata
                .annotations
                .get("autoscaling.keda.sh/paused-replicas")
                .is_some()
                || is_on(&metadata, "autoscaling.keda.sh/paused"),
            idle_replicas: spec.idle_replica_count,
        };
        let behavior = Behavior::of(&config.behavior);
        Ok(Self {
            min_replicas: spec.min_replicas(),
            max_replicas: spec.max_replicas(),
            metrics: spec
                .triggers
                .iter()
                .enumerate()
                .filter_map(|(index, trigger)| trigger.metric(index))
                .collect(),
            keda: Some(keda.into()),
            defects: spec.defects().into(),
            ..Self::new(Kind::ScaledObject, &metadata, target, behavior)
        })
    }
}

fn or<'a>(text: &'a str, default: &'a str) -> &'a str {
    if text.is_empty() { default } else { text }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<'a> {
    scale_target_ref: Reference,
    min_replica_count: Option<i32>,
    max_replica_count: Option<i32>,
    idle_replica_count: Option<i32>,
    advanced: Advanced,
    #[serde(borrow)]
    triggers: Vec<Trigger<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Advanced {
    horizontal_pod_autoscaler_config: HpaConfig,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HpaConfig {
    name: Name,
    behavior: Value,
}

/// Its metadata may hold credentials, so only the settings of cpu and memory are kept.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Trigger<'a> {
    r#type: Name,
    metric_type: Name,
    #[serde(borrow)]
    metadata: TextMap<'a>,
}

impl Spec<'_> {
    /// KEDA itself goes below one.
    fn min_replicas(&self) -> i32 {
        self.min_replica_count.unwrap_or(1).max(1)
    }

    fn max_replicas(&self) -> i32 {
        self.max_replica_count.unwrap_or(DEFAULT_MAX_REPLICAS)
    }

    /// What makes KEDA's operator give up, or only its webhook refuse.
    fn defects(&self) -> Vec<Defect> {
        let behavior = &self.advanced.horizontal_pod_autoscaler_config.behavior;
        let mut defects = defects_of_behavior(
            "spec.advanced.horizontalPodAutoscalerConfig.behavior",
            behavior,
        );
        if self.min_replicas() > self.max_replicas() {
            defects.push(Defect::refused(
                "spec.maxReplicaCount",
                format!("must be at least {}", self.min_replicas()),
            ));
        }
        let floor = self.min_replica_count.map_or(0, |count| count.max(1));
        if self.idle_replica_count.is_some_and(|idle| idle >= floor) {
            defects.push(Defect::refused(
                "spec.idleReplicaCount",
                "must be below minReplicaCount",
            ));
        }
        if self.triggers.is_empty() {
            defects.push(Defect::refused("spec.triggers", "must have a trigger"));
        } else if self.min_replica_count == Some(0)
            && self.triggers.iter().all(Trigger::is_resource)
        {
            defects.push(Defect::doubtful(
                "spec.minReplicaCount",
                "is 0, but cpu and memory triggers cannot scale to zero",
                "set it to 1, or add another kind of trigger",
            ));
        }
        for (index, trigger) in self.triggers.iter().enumerate() {
            if trigger.metric(index).is_none() {
                let problem = "needs metricType: Utilization with a whole number as its value, or AverageValue with a quantity";
                defects.push(Defect::refused(format!("spec.triggers[{index}]"), problem));
            }
        }
        defects
    }
}

impl Trigger<'_> {
    fn is_resource(&self) -> bool {
        Resource::named(&self.r#type).is_some()
    }

    /// `None` for a cpu or memory trigger that KEDA cannot read.
    fn metric(&self, index: usize) -> Option<Metric> {
        let external = Metric {
            index,
            source: Source::External,
            name: self.r#type.clone(),
            container: None,
            selector: None,
            described: None,
            declared: TargetType::Unknown,
            measure: None,
        };
        if !self.is_resource() {
            return Some(external);
        }
        let value = self.metadata.get("value")?;
        // Before KEDA 2.18 the type could stand in the metadata.
        let measure = match or(
            &self.metric_type,
            self.metadata.get("type").unwrap_or_default(),
        ) {
            "Utilization" => Measure::Utilization(value.parse().ok()?),
            "AverageValue" => Measure::AverageValue(value.parse().ok()?),
            _ => return None,
        };
        let container = self
            .metadata
            .get("containerName")
            .filter(|name| !name.is_empty());
        Some(Metric {
            source: if container.is_some() {
                Source::ContainerResource
            } else {
                Source::Resource
            },
            container: container.map(Name::new),
            declared: measure.target_type(),
            measure: Some(measure),
            ..external
        })
    }
}
