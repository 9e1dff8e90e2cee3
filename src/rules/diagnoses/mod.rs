//! Why an HPA is not scaling right now: rules that need run-time evidence.
//!
//! ```text
//! Snapshot + Runtime --> Situation: readings, decision, reach --> one file a kind of cause --> Blockers
//! ```
//!
//! `explain`, the `audit` command and the background audit's metrics all call [`Diagnosis::of`].

mod at_max;
mod brakes;
mod capacity;
mod claim;
mod decision;
mod events;
mod idle;
mod keda;
mod metrics;
mod pods;
mod reach;
mod reading;
mod situation;
mod target;
#[cfg(test)]
mod tests;

pub use pods::why_failing;
pub use reach::{Ceiling, Limit, Reach};
pub use reading::Reading;
pub use situation::{ContainerUse, Situation};

use super::{Fault, Finding};
use crate::model::Hpa;
use crate::snapshot::{Runtime, Snapshot};

pub struct Diagnosis<'a> {
    pub situation: Situation<'a>,
    /// The root cause first.
    pub blockers: Vec<Blocker>,
}

#[derive(Clone, Debug)]
pub struct Blocker {
    pub id: BlockerId,
    pub fault: Fault,
    /// It repeats a rule's finding or the HPA's own complaint, which a report has anyway.
    pub is_repeat: bool,
}

/// In order from cause to symptom.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::IntoStaticStr,
)]
#[strum(serialize_all = "kebab-case")]
pub enum BlockerId {
    NoTarget,
    Paused,
    Conflict,
    ScaleRefused,
    ScalerFailing,
    IdleUsage,
    Quota,
    Unschedulable,
    PodsFailing,
    MetricUnavailable,
    AtMax,
    HeldUp,
    Flapping,
    Behavior,
    Stabilizing,
}

const CHECKS: [fn(&Situation) -> Vec<Blocker>; 9] = [
    target::check,
    keda::check,
    events::check,
    idle::check,
    capacity::check,
    pods::check,
    metrics::check,
    at_max::check,
    brakes::check,
];

impl<'a> Diagnosis<'a> {
    /// `hpa` is the stored HPA itself, even where a ScaledObject has made it. It is a ScaledObject
    /// only where that has none.
    pub fn of(snapshot: &'a Snapshot<'a>, hpa: &'a Hpa, runtime: &'a Runtime) -> Self {
        let situation = Situation::new(snapshot, hpa, runtime);
        let mut blockers =
            match target::is_out_of_play(&situation).or_else(|| keda::has_no_hpa(&situation)) {
                Some(only) => vec![only],
                None => CHECKS.iter().flat_map(|check| check(&situation)).collect(),
            };
        blockers.extend(target::unexplained_complaint(&situation, &blockers));
        blockers.sort_by_key(|blocker| blocker.id);
        // A repeat has the fixes of its finding, which were tried as that.
        for blocker in blockers.iter_mut().filter(|it| !it.is_repeat) {
            situation.trial().check(&mut blocker.fault, None);
        }
        Self {
            situation,
            blockers,
        }
    }

    /// The root cause, unless the HPA is only on its way down, as slowly as it was told to go.
    pub fn lasting_cause(&self) -> Option<&Blocker> {
        let is_going_down = self.situation.goal() < self.situation.current;
        self.blockers.iter().find(|blocker| match blocker.id {
            BlockerId::Stabilizing => false,
            BlockerId::Behavior => !is_going_down,
            _ => true,
        })
    }
}

impl Blocker {
    fn new(id: BlockerId, fault: Fault) -> Self {
        Self {
            id,
            fault,
            is_repeat: false,
        }
    }

    fn repeating(id: BlockerId, fault: Fault) -> Self {
        Self {
            is_repeat: true,
            ..Self::new(id, fault)
        }
    }

    fn of_finding(id: BlockerId, finding: Finding) -> Self {
        Self::repeating(id, finding.fault)
    }
}

fn pods(count: i32) -> String {
    crate::text::counted(count.try_into().unwrap_or(0), "pod")
}
