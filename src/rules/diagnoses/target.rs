//! `no-target`, `paused`, `conflict` and `scale-refused`: the HPA has no hold on its target.

use super::{Blocker, BlockerId, Situation};
use crate::model::Trouble;
use crate::rules::RuleId;

/// A blocker beside which no other matters.
pub(super) fn is_out_of_play(situation: &Situation) -> Option<Blocker> {
    let no_target = situation.cause(&[RuleId::UnscalableTarget, RuleId::MissingTarget]);
    match no_target.filter(|it| it.fault.is_certain() || situation.own_pods.is_none()) {
        Some(finding) => Some(Blocker::of_finding(BlockerId::NoTarget, finding)),
        None => Some(Blocker::of_finding(
            BlockerId::Paused,
            situation.cause(&[RuleId::ScalingPaused])?,
        )),
    }
}

pub(super) fn check(situation: &Situation) -> Vec<Blocker> {
    let last_set = situation.hpa.status.desired_replicas;
    let is_overruled = last_set > 0 && last_set != situation.current;
    let rivals = [RuleId::DuplicateHpa, RuleId::OverlappingHpa];
    let writers = [RuleId::PinnedReplicas, RuleId::ManagedTarget];
    let conflict = match situation.cause(&rivals) {
        None if is_overruled => situation.cause(&writers),
        rival => rival,
    };
    Vec::from_iter(conflict.map(|finding| Blocker::of_finding(BlockerId::Conflict, finding)))
}

/// The controller's own words, where no blocker accounts for them. So an HPA that it complains of
/// is never called free to scale.
pub(super) fn unexplained_complaint(
    situation: &Situation,
    blockers: &[Blocker],
) -> Option<Blocker> {
    let complaint = situation.hpa.status.health.complaint()?;
    let see_its_events = format!("see its events: {}", situation.describe_command());
    let (id, fix) = match complaint.about {
        Trouble::Target => (BlockerId::NoTarget, see_its_events),
        Trouble::Metric if situation.has_failing_scaler() => return None,
        Trouble::Metric => (BlockerId::MetricUnavailable, see_its_events),
        Trouble::SharedPods => (
            BlockerId::Conflict,
            "keep one HPA for these pods".to_owned(),
        ),
        Trouble::ScaleRefused => (
            BlockerId::ScaleRefused,
            format!(
                "have the policy, webhook or role that it names let the HPA controller update the /scale of {}",
                situation.hpa.target
            ),
        ),
    };
    if blockers
        .iter()
        .any(|it| it.id == id || it.id == BlockerId::Paused)
    {
        return None;
    }
    let fault = situation.fault(format!("the controller says: {complaint}"), fix);
    Some(match id {
        BlockerId::ScaleRefused => Blocker::new(id, fault),
        _ => Blocker::repeating(id, fault),
    })
}
