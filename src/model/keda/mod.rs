//! KEDA's objects, as KEDA 2.20 reads them. A ScaledObject is the HPA that it will become.
//!
//! A trigger's values may be passwords. They are judged while they are decoded, and none is kept,
//! but for a cpu or memory target, the name of a host and the name of a variable.

mod authentication;
mod scaled_object;
mod scalers;
mod status;
mod trigger;
mod validation;

pub use authentication::Authentication;
pub use scalers::Origin;
pub use status::{KedaEvent, KedaStatus, ScalerFailure, redact};
pub use trigger::{Need, ScaledJob, Trigger, Triggers, UnsetKey};

use super::wire::Metadata;
use super::{Hpa, Kind, Labels, Metric, Name, ObjectRef, Source};

/// What an autoscaler has to do with KEDA.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Keda {
    ScaledObject {
        /// KEDA makes the HPA of this name, or overwrites it.
        hpa_name: Name,
        /// KEDA's own webhook is told that it may take that HPA over.
        may_adopt: bool,
        /// KEDA deletes the HPA meanwhile.
        pause: Option<Pause>,
        idle_replicas: Option<i32>,
        triggers: Triggers,
    },
    /// An HPA that KEDA made. Its ScaledObject is unknown where a backup dropped the owner.
    Made { by: Option<Name> },
    /// An HPA that KEDA's own webhook is told to overlook.
    Overlooked,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pause {
    /// Those that pause it.
    pub annotations: Vec<&'static str>,
    /// The count that KEDA sets meanwhile.
    pub replicas: Option<i32>,
}

impl Pause {
    pub const REPLICAS: &str = "autoscaling.keda.sh/paused-replicas";
    const IN_PLACE: &str = "autoscaling.keda.sh/paused";

    fn of(metadata: &Metadata) -> Option<Self> {
        let replicas = metadata.annotations.get(Self::REPLICAS);
        let in_place = is_on(metadata, Self::IN_PLACE).then_some(Self::IN_PLACE);
        let annotations = Vec::from_iter(
            replicas
                .and(Some(Self::REPLICAS))
                .into_iter()
                .chain(in_place),
        );
        (!annotations.is_empty()).then(|| Self {
            annotations,
            replicas: replicas.and_then(|count| count.parse().ok()),
        })
    }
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

    /// KEDA names a metric `s0-TYPE-VALUES`, with values from the metadata of its trigger.
    pub(super) fn hide_trigger_values(metric: &mut Metric) {
        let prefix = metric.name.split_once('-').map(|(prefix, _)| prefix);
        let index = prefix.and_then(|it| it.strip_prefix('s')?.parse::<usize>().ok());
        if let (Source::External, Some(index)) = (metric.source, index) {
            metric.name = format!("triggers[{index}]").into();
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

    pub fn pause(&self) -> Option<&Pause> {
        match self.keda.as_deref()? {
            Keda::ScaledObject { pause, .. } => pause.as_ref(),
            Keda::Made { .. } | Keda::Overlooked => None,
        }
    }

    pub fn triggers(&self) -> Option<&Triggers> {
        match self.keda.as_deref()? {
            Keda::ScaledObject { triggers, .. } => Some(triggers),
            Keda::Made { .. } | Keda::Overlooked => None,
        }
    }

    /// For a ScaledObject.
    pub fn is_failing_in_keda(&self) -> bool {
        matches!(self.status.keda.as_deref(), Some(KedaStatus::Failing(..)))
    }

    /// Whether KEDA's own webhook is told to overlook this HPA.
    pub fn is_overlooked(&self) -> bool {
        self.keda.as_deref() == Some(&Keda::Overlooked)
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
}
