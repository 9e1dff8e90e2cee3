//! HorizontalPodAutoscalers, in the shape of `autoscaling/v2`. A KEDA ScaledObject has this shape
//! too, as the HPA that it will become.

use serde::{Deserialize, Deserializer};

use super::hpa_status::WireStatus;
use super::meta::{keys, list};
use super::metric::{WireMetric, default_metric};
use super::wire::{Metadata, Reference, Wire};
use super::{
    Behavior, Defect, Direction, Health, HpaStatus, Keda, Kind, Measure, Meta, Metric, Name,
    ObjectRef, Resource, ScalingRules, SelectPolicy,
};

#[derive(Clone, Debug, Eq)]
pub struct Hpa {
    pub meta: Meta,
    pub target: ObjectRef,
    pub min_replicas: i32,
    pub max_replicas: i32,
    /// An HPA that names none follows cpu at 80%.
    pub metrics: Box<[Metric]>,
    /// Without one the controller does not follow the default policies, but a simpler rule.
    pub behavior: Option<Box<Behavior>>,
    /// The HPAs that this one takes over from.
    pub replaces: Box<[Name]>,
    /// Set for a ScaledObject, and for an HPA that KEDA made or is told to leave alone.
    pub keda: Option<Box<Keda>>,
    /// Why it would not be stored as it is written.
    pub defects: Box<[Defect]>,
    pub status: HpaStatus,
}

/// The same as a derived one, but for the spelling of the target.
impl PartialEq for Hpa {
    fn eq(&self, other: &Self) -> bool {
        let Self {
            meta,
            target: _,
            min_replicas,
            max_replicas,
            metrics,
            behavior,
            replaces,
            keda,
            defects,
            status,
        } = self;
        self.aims_like(other)
            && (meta, min_replicas, max_replicas)
                == (&other.meta, &other.min_replicas, &other.max_replicas)
            && (metrics, behavior, replaces) == (&other.metrics, &other.behavior, &other.replaces)
            && (keda, defects, status) == (&other.keda, &other.defects, &other.status)
    }
}

/// What its author calls an autoscaler's fields.
pub struct Terms {
    pub min: &'static str,
    pub max: &'static str,
    pub percentage: &'static str,
    pub use_an_amount: &'static str,
    pub count_one_container: &'static str,
}

impl Hpa {
    pub fn rules(&self, direction: Direction) -> Option<&ScalingRules> {
        Some(self.behavior.as_ref()?.rules(direction))
    }

    /// How far a metric may be off its target before the count changes, in thousandths.
    pub fn tolerance(&self, direction: Direction) -> i64 {
        let given = self.rules(direction).and_then(|rules| rules.tolerance);
        given.map_or(100, |tolerance| tolerance.millis())
    }

    pub fn is_disabled(&self, direction: Direction) -> bool {
        self.rules(direction)
            .is_some_and(|rules| rules.select_policy == SelectPolicy::Disabled)
    }

    /// Unlike `clamp`, this takes bounds that contradict each other.
    pub fn within_bounds(&self, count: i32) -> i32 {
        count.max(self.min_replicas).min(self.max_replicas)
    }

    /// Whether one of the two is annotated as the other's successor.
    pub fn in_handover_with(&self, other: &Hpa) -> bool {
        self.replaces.contains(&other.meta.id.name) || other.replaces.contains(&self.meta.id.name)
    }

    /// Whether both name one target in one spelling. The case of a custom kind decides whether it
    /// resolves.
    pub fn aims_like(&self, other: &Hpa) -> bool {
        self.target == other.target && self.target.kind_name() == other.target.kind_name()
    }

    /// The metrics that divide usage by requests, with their resource and their target in percent.
    pub fn utilization_metrics(&self) -> impl Iterator<Item = (&Metric, Resource, i32)> {
        self.metrics
            .iter()
            .filter_map(|metric| match metric.measure {
                Some(Measure::Utilization(percent)) => Some((metric, metric.resource()?, percent)),
                _ => None,
            })
    }

    pub fn terms(&self) -> &'static Terms {
        if self.meta.id.kind == Kind::ScaledObject {
            &Terms {
                min: "minReplicaCount",
                max: "maxReplicaCount",
                percentage: "the trigger's value",
                use_an_amount: "use metricType: AverageValue",
                count_one_container: "set the trigger's containerName to your own container",
            }
        } else {
            &Terms {
                min: "minReplicas",
                max: "maxReplicas",
                percentage: "averageUtilization",
                use_an_amount: "use an averageValue target",
                count_one_container: "use a ContainerResource metric for your own container",
            }
        }
    }

    /// An HPA of which only the name and the target are known.
    pub fn in_flight(meta: Meta, target: ObjectRef, replaces: Box<[Name]>) -> Self {
        Self {
            meta,
            target,
            min_replicas: 1,
            max_replicas: 1,
            metrics: Box::default(),
            behavior: None,
            replaces,
            keda: None,
            defects: Box::default(),
            status: HpaStatus {
                health: Health::InFlight,
                ..HpaStatus::default()
            },
        }
    }

    /// What an HPA and a ScaledObject spell alike.
    pub(super) fn new(
        kind: Kind,
        metadata: &Metadata,
        target: ObjectRef,
        behavior: Option<Behavior>,
    ) -> Self {
        let replaces = metadata
            .annotations
            .get(keys::REPLACES)
            .map(list)
            .unwrap_or_default();
        let behavior = behavior.map(|behavior| {
            let mut behavior = behavior.defaulted();
            behavior.is_scale_up_paused = Keda::pauses_scale_out(metadata);
            behavior.into()
        });
        Self {
            behavior,
            status: HpaStatus {
                is_terminating: metadata.deletion_timestamp.is_some(),
                ..HpaStatus::default()
            },
            ..Self::in_flight(metadata.meta(kind), target, replaces.into())
        }
    }

    pub(super) fn decode<'de, D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let Wire {
            metadata,
            spec,
            status,
        } = Wire::<Spec, WireStatus>::deserialize(json)?;
        let target = spec.scale_target_ref.resolve();
        let mut hpa = Self {
            min_replicas: spec.min_replicas.unwrap_or(1),
            max_replicas: spec.max_replicas,
            keda: Keda::of_hpa(&metadata).map(Box::new),
            ..Self::new(Kind::Hpa, &metadata, target, spec.behavior)
        };
        hpa.metrics = if spec.metrics.is_empty() {
            [default_metric()].into()
        } else {
            let metrics = spec.metrics.into_iter().enumerate();
            metrics.filter_map(|(index, it)| it.facts(index)).collect()
        };
        if hpa.is_by_keda() {
            hpa.metrics.iter_mut().for_each(Keda::hide_trigger_values);
        }
        hpa.status = status.facts(&hpa);
        Ok(hpa)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    scale_target_ref: Reference,
    min_replicas: Option<i32>,
    max_replicas: i32,
    metrics: Vec<WireMetric>,
    #[serde(deserialize_with = "Behavior::lenient")]
    behavior: Option<Behavior>,
}
