//! `pods-failing`: the pods exist and do not serve, or are refused.

use jiff::{SignedDuration, Timestamp};

use super::{Blocker, BlockerId, Situation};
use crate::model::{Kind, Meta, Name, Phase, Pod};
use crate::scaling::count;
use crate::text::shell_line;

/// A running pod that has been unready for this long is not just starting.
const UNREADY_TOO_LONG: SignedDuration = SignedDuration::from_mins(5);

pub(super) fn check(situation: &Situation) -> Vec<Blocker> {
    failing(situation)
        .into_iter()
        .chain(refused(situation))
        .collect()
}

/// The container, if it is one, and what is wrong.
pub fn why_failing(pod: &Pod, now: Timestamp) -> Option<(Option<&Name>, &str)> {
    if let Some(waiting) = &pod.status.waiting {
        return Some((Some(&waiting.container), &waiting.reason));
    }
    let unready_for = now.duration_since(pod.status.readiness?.since?);
    let is_stuck =
        pod.status.phase == Phase::Running && !pod.is_ready() && unready_for > UNREADY_TOO_LONG;
    is_stuck.then_some((None, "not ready for over 5 minutes"))
}

fn failing(situation: &Situation) -> Option<Blocker> {
    let own = situation.own_pods.as_ref()?;
    let failing: Vec<_> = own
        .iter()
        .filter_map(|pod| Some((pod, why_failing(pod, situation.runtime.now)?)))
        .collect();
    let (pod, (container, reason)) = failing.first()?;
    let Meta { id, namespace, .. } = &pod.meta;
    let fix = match container {
        Some(container) if *reason == "CrashLoopBackOff" => format!(
            "see why it crashes: {}",
            shell_line([
                "kubectl",
                "logs",
                &id.name,
                "-c",
                container,
                "-n",
                namespace,
                "--previous"
            ])
        ),
        _ => format!(
            "see its events: {}",
            shell_line(["kubectl", "describe", "pod", &id.name, "-n", namespace])
        ),
    };
    let place = container.map(|container| format!(" in container {container}"));
    let problem = format!(
        "{} of {} pods fail: {reason}{}",
        failing.len(),
        own.len(),
        place.unwrap_or_default()
    );
    Some(Blocker::new(
        BlockerId::PodsFailing,
        situation.fault(problem, fix),
    ))
}

/// The API server refuses the pods for a reason that is not modelled, such as Pod Security.
fn refused(situation: &Situation) -> Option<Blocker> {
    let failure = situation
        .snapshot
        .workload
        .found()?
        .replica_failure
        .as_deref()?;
    let has_all_pods = count(situation.own_pods.as_ref()?.len()) >= situation.current;
    // The condition outlives a quota that has been raised, so a quota that can be read decides.
    let is_modelled =
        failure.is_by_quota && !situation.runtime.unread.contains(Kind::ResourceQuota);
    if has_all_pods || is_modelled {
        return None;
    }
    let id = if failure.is_by_quota {
        BlockerId::Quota
    } else {
        BlockerId::PodsFailing
    };
    let problem = format!("new pods are refused: {}", failure.message);
    let fix = "change the pod template, or the policy that refuses it";
    Some(Blocker::new(id, situation.fault(problem, fix)))
}
