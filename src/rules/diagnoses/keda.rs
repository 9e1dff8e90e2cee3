//! `scaler-failing`, and a ScaledObject that is `paused`: what KEDA itself reports.

use super::{Blocker, BlockerId, Situation};
use crate::model::{Hpa, KedaStatus, Kind, ScalerFailure};
use crate::rules::{Fault, Field, RuleId, kubectl, scaling_paused};

pub(super) fn check(situation: &Situation) -> Vec<Blocker> {
    Vec::from_iter(failing(situation))
}

/// The only blocker of a ScaledObject that has no HPA.
pub(super) fn has_no_hpa(situation: &Situation) -> Option<Blocker> {
    let Hpa { meta, .. } = situation.hpa;
    if meta.id.kind != Kind::ScaledObject {
        return None;
    }
    if let (Some(pause), Some(resume)) =
        (situation.hpa.pause(), scaling_paused::resume(situation.hpa))
    {
        let problem = format!("it is paused by {}", pause.annotations.join(" and "));
        return Some(Blocker::new(
            BlockerId::Paused,
            situation.fault(problem, resume),
        ));
    }
    failing(situation).or_else(|| {
        let problem = "KEDA has made no HPA of it, and reports no error".to_owned();
        let fault = situation.fault(
            problem,
            "see that KEDA's operator runs, and watches this namespace",
        );
        Some(Blocker::new(BlockerId::ScalerFailing, fault))
    })
}

fn failing(situation: &Situation) -> Option<Blocker> {
    let KedaStatus::Failing(failure, words) = situation.keda_status()? else {
        return None;
    };
    let scaled_object = &situation.scaled_object()?.meta;
    let effect = match failure {
        ScalerFailure::NotApplied if situation.hpa.meta.id == scaled_object.id => {
            "KEDA has made no HPA of it"
        }
        ScalerFailure::NotApplied => {
            "KEDA could not apply it, so its HPA goes by the earlier triggers"
        }
        ScalerFailure::Trigger if situation.current == 0 => {
            "a trigger fails, so nothing wakes the target"
        }
        ScalerFailure::Trigger => "a trigger fails",
        ScalerFailure::Fallback => "a trigger fails, so fallback.replicas sets the count",
    };
    let events = situation.runtime.scaler_errors.given();
    // The condition has the cause of a failed build, and an Event may be of an earlier one.
    let words = match events.and_then(|it| it.get(&scaled_object.uid)) {
        Some(error) if *failure != ScalerFailure::NotApplied => error,
        _ => words.as_str(),
    };
    let look_further = format!(
        "read the whole error: {}",
        kubectl("describe", scaled_object, [])
    );
    let problem = format!("{effect}. KEDA says: {words}");
    let mut fault = Fault::new(scaled_object, Field::Name, problem, look_further);
    let causes = [
        RuleId::InvalidHpa,
        RuleId::InvalidTrigger,
        RuleId::MissingCredentials,
        RuleId::UnreachableTrigger,
    ];
    if let Some(cause) = situation.cause(&causes) {
        fault.fixes.splice(..0, cause.fault.fixes);
    }
    Some(Blocker::new(BlockerId::ScalerFailing, fault))
}
