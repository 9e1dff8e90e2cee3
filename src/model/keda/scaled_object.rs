//! A ScaledObject, as the HPA that KEDA makes of it.

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::trigger::{Holder, WireTrigger};
use super::validation::ScalingModifiers;
use super::{Keda, KedaStatus, Pause, Triggers, overlooks_hpas};
use crate::model::validation::defects_of_behavior;
use crate::model::wire::{Conditions, Wire};
use crate::model::{
    Behavior, Defect, Hpa, Kind, Measure, Metric, Name, ObjectRef, Source, TargetType,
};

const DEFAULT_MAX_REPLICAS: i32 = 100;
/// KEDA puts the name of a ScaledObject in a label.
const MAX_LABEL_LENGTH: usize = 63;

impl Hpa {
    pub(in crate::model) fn decode_scaled_object<'de, D: Deserializer<'de>>(
        json: D,
    ) -> Result<Self, D::Error> {
        let Wire {
            metadata,
            spec,
            status,
        } = Wire::<Spec, Conditions>::deserialize(json)?;
        let reference = &spec.scale_target_ref;
        let target = ObjectRef::resolve(
            or(&reference.api_version, "apps/v1"),
            or(&reference.kind, "Deployment"),
            reference.name.clone(),
        );
        let config = &spec.advanced.horizontal_pod_autoscaler_config;
        let hpa_name: Name = or(&config.name, &format!("keda-hpa-{}", metadata.name)).into();
        let defects = spec.defects(&metadata.name, &hpa_name);
        let keda = Keda::ScaledObject {
            hpa_name,
            may_adopt: metadata.annotations.get(Keda::TRANSFER) == Some("true")
                || overlooks_hpas(&metadata),
            pause: Pause::of(&metadata),
            idle_replicas: spec.idle_replica_count,
            triggers: Triggers::of(
                &spec.triggers,
                Holder::ScaledObject(&spec.advanced.scaling_modifiers),
                &reference.env_source_container_name,
            ),
        };
        let triggers = spec.triggers.iter().enumerate();
        let mut hpa = Self {
            min_replicas: spec.min_replicas(),
            max_replicas: spec.max_replicas(),
            metrics: triggers
                .filter_map(|(index, trigger)| metric(index, trigger))
                .collect(),
            keda: Some(keda.into()),
            defects: defects.into(),
            ..Self::new(
                Kind::ScaledObject,
                &metadata,
                target,
                Behavior::of(&config.behavior),
            )
        };
        hpa.status.keda = KedaStatus::of(&status.conditions).map(Box::new);
        Ok(hpa)
    }
}

fn or<'a>(text: &'a str, default: &'a str) -> &'a str {
    if text.is_empty() { default } else { text }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<'a> {
    scale_target_ref: TargetRef,
    min_replica_count: Option<i32>,
    max_replica_count: Option<i32>,
    idle_replica_count: Option<i32>,
    fallback: Option<IgnoredAny>,
    advanced: Advanced,
    #[serde(borrow)]
    triggers: Vec<WireTrigger<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TargetRef {
    api_version: Name,
    kind: Name,
    name: Name,
    env_source_container_name: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Advanced {
    horizontal_pod_autoscaler_config: HpaConfig,
    scaling_modifiers: ScalingModifiers,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HpaConfig {
    name: Name,
    behavior: Value,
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
    fn defects(&self, name: &str, hpa_name: &str) -> Vec<Defect> {
        let behavior = &self.advanced.horizontal_pod_autoscaler_config.behavior;
        let mut defects = defects_of_behavior(
            "spec.advanced.horizontalPodAutoscalerConfig.behavior",
            behavior,
        );
        if name.len() > MAX_LABEL_LENGTH {
            let problem = format!("must have at most {MAX_LABEL_LENGTH} characters");
            defects.push(Defect::refused("metadata.name", problem));
        } else if hpa_name.len() > MAX_LABEL_LENGTH {
            defects.push(Defect::doubtful(
                "metadata.name",
                "gives its HPA a name of over 63 characters, which KEDA's webhook refuses from 2.20",
                "set a shorter advanced.horizontalPodAutoscalerConfig.name",
            ));
        }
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
        } else if self.triggers.iter().all(WireTrigger::is_resource) {
            defects.extend(self.defects_without_external_triggers());
        }
        for (index, trigger) in self.triggers.iter().enumerate() {
            if metric(index, trigger).is_none() {
                let problem = "needs metricType: Utilization with a whole number above 0 as its value, or AverageValue with a quantity";
                defects.push(Defect::refused(format!("spec.triggers[{index}]"), problem));
            }
        }
        defects
    }

    fn defects_without_external_triggers(&self) -> impl Iterator<Item = Defect> {
        let to_zero = (self.min_replica_count == Some(0)).then(|| {
            Defect::doubtful(
                "spec.minReplicaCount",
                "is 0, but cpu and memory triggers cannot scale to zero",
                "set it to 1, or add another kind of trigger",
            )
        });
        let fallback = self.fallback.map(|IgnoredAny| {
            Defect::doubtful(
                "spec.fallback",
                "never covers cpu or memory triggers, so KEDA's webhook refuses it from 2.17",
                "remove it",
            )
        });
        to_zero.into_iter().chain(fallback)
    }
}

/// `None` for a cpu or memory trigger of which KEDA can make no metric.
fn metric(index: usize, trigger: &WireTrigger) -> Option<Metric> {
    let external = Metric {
        index,
        source: Source::External,
        name: trigger.r#type.clone(),
        container: None,
        selector: None,
        described: None,
        declared: TargetType::Unknown,
        measure: None,
    };
    if !trigger.is_resource() {
        return Some(external);
    }
    let value = trigger.value("value")?;
    // Before KEDA 2.18 the type could stand in the metadata.
    let in_metadata = trigger.value("type").unwrap_or_default();
    let measure = match or(&trigger.metric_type, in_metadata) {
        "Utilization" => Measure::Utilization(value.parse().ok()?),
        "AverageValue" => Measure::AverageValue(value.parse().ok()?),
        _ => return None,
    };
    let container = trigger.value("containerName");
    (measure.amount() > 0).then(|| Metric {
        source: match container {
            Some(_) => Source::ContainerResource,
            None => Source::Resource,
        },
        container: container.map(Name::new),
        declared: measure.target_type(),
        measure: Some(measure),
        ..external
    })
}
