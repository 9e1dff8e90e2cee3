//! Chooses how one write is answered. `docs/architecture.md` draws the same decision.

use tokio::time::Instant;

use super::release::Plan;
use super::turns::{Lane, Priority};
use super::{Guard, WriteRequest};
use crate::metrics::Incomplete;
use crate::policy::{Change, Verdict};
use crate::rules::Basis;

pub(super) enum WriteRoute<'a> {
    /// No read could add a denial to this verdict from the index, or take one away.
    Index(&'a Change, Verdict),
    /// It is part of a Helm rollback, whose warnings were given for the release.
    Rollback,
    /// It is admitted with `[check-incomplete]`, for this cause.
    Unchecked(Incomplete, String),
    /// It waits in this lane, and is then judged on live reads.
    Live(&'a Change, Option<Plan>, Lane),
}

impl Guard {
    pub(super) async fn choose_route<'a>(
        &self,
        request: &'a WriteRequest,
        deadline: Instant,
    ) -> WriteRoute<'a> {
        let change = match &request.change {
            Ok(change) => change,
            Err(error) => {
                let cause = format!("cannot read the {}: {error}", request.kind.info().name);
                return WriteRoute::Unchecked(Incomplete::Object, cause);
            }
        };
        if let Some(verdict) = self.if_harmless(change) {
            return WriteRoute::Index(change, verdict);
        }
        // Helm sends a large release all at once, which leaves the API server no time for reads.
        if let Some(verdict) = self.if_planned(change, self.cached_plan(change).as_ref()) {
            return WriteRoute::Index(change, verdict);
        }

        // Boxed, so that the hot path above does not carry the space for it.
        let plan = match Box::pin(self.read_plan(change, deadline)).await {
            Ok(Some(plan)) if plan.is_rollback() => return WriteRoute::Rollback,
            Ok(plan) => plan,
            // Fail open: without the release's Lease this may be a rollback, and rollbacks are
            // never denied.
            Err(error) => {
                let cause = format!("{error} on reading the record of the Helm release");
                return WriteRoute::Unchecked(Incomplete::Read, cause);
            }
        };
        if let Some(verdict) = self.if_planned(change, plan.as_ref()) {
            return WriteRoute::Index(change, verdict);
        }

        let likely_denial = self
            .judge_on_index(change, plan.as_ref())
            .filter(Verdict::is_denial);
        let lane = Lane {
            namespace: request.namespace.clone(),
            priority: match likely_denial {
                Some(_) => Priority::High,
                None => Priority::Normal,
            },
        };
        match likely_denial.and_then(faults_of_the_object_alone) {
            Some(verdict) if self.turns.is_full(&lane) => WriteRoute::Index(change, verdict),
            _ => WriteRoute::Live(change, plan, lane),
        }
    }

    /// The verdict on a write that can introduce nothing, such as a new image.
    fn if_harmless(&self, change: &Change) -> Option<Verdict> {
        // Pods can come in thousands, and no read would add a denial to an empty verdict.
        let is_neutral = change.is_neutral();
        if !is_neutral && !change.object.id().kind.is_judged_as_pods() {
            return None;
        }
        let verdict = self.judge_on_index(change, None)?;
        // Helm has been given the warnings of its release already, as only its plan can tell.
        let may_warn = is_neutral && !needs_pods(&verdict) && !self.policy.is_by_helm(change);
        (verdict.is_empty() || may_warn).then_some(verdict)
    }

    /// The verdict on a write that was judged with its release, where reading again would cost too
    /// much or could change nothing.
    fn if_planned(&self, change: &Change, plan: Option<&Plan>) -> Option<Verdict> {
        let plan = plan?;
        if !(plan.is_large() || change.is_neutral()) || !plan.has_judged(change) {
            return None;
        }
        self.judge_on_index(change, Some(plan))
            .filter(|verdict| !verdict.is_denial())
    }
}

/// No read could clear these, so they are not worth waiting for a turn. `None` if none is denied.
fn faults_of_the_object_alone(mut verdict: Verdict) -> Option<Verdict> {
    verdict
        .findings
        .retain(|judged| judged.finding.fault.basis == Basis::OneObject);
    verdict.is_denial().then_some(verdict)
}

/// Whether running pods, which the index lacks, could prove a finding wrong.
fn needs_pods(verdict: &Verdict) -> bool {
    verdict
        .findings
        .iter()
        .any(|judged| judged.finding.fault.basis == Basis::Forecast)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Kinds;
    use crate::testing::{World, deployment, hpa};

    const APP: &str = "containers: [{name: app, resources: {requests: {cpu: 1}}}]";

    #[test]
    fn the_index_answers_unless_running_pods_could_prove_it_wrong() {
        let needs = |yaml: String| {
            let world = World::new(&(yaml.clone() + &hpa("web", "")));
            needs_pods(&world.judge(&world.write(&yaml), Kinds::empty()))
        };
        assert!(!needs(deployment("", APP)));
        assert!(!needs(
            deployment("", APP).replace("spec: {selector", "spec: {replicas: 0, selector")
        ));
        assert!(needs(deployment("", "containers: [{name: app}]")));
    }
}
