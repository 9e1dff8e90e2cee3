//! Keeps the live replica count of an autoscaled workload. It never denies.

use serde_json::json;
use tokio::time::Instant;

use super::reply::warning;
use super::{Guard, Reply, Request, WriteRequest};
use crate::cluster::Reader;
use crate::model::{Hpa, Meta, keys};
use crate::policy::{Change, Policy};
use crate::rules::RuleId;
use crate::snapshot::View;

/// The rule whose findings preservation prevents, and whose exemption turns it off.
const RULE: RuleId = RuleId::ReplicasOverwrite;

impl Guard {
    pub async fn preserve(&self, request: &Request, deadline: Instant) -> Reply {
        match request {
            Request::Write(WriteRequest {
                namespace,
                change: Ok(change),
                ..
            }) if !self.policy.excludes(namespace) => Box::pin(self.keep_count(change, deadline))
                .await
                .unwrap_or_default(),
            _ => Reply::default(),
        }
    }

    async fn keep_count(&self, change: &Change, deadline: Instant) -> Option<Reply> {
        let (live, wanted) = changed_count(change)?;
        let workload = change.object.meta();
        let reader = Reader::new(&self.api, &self.index, &workload.namespace, deadline);
        let ((), (), plan) = tokio::join!(
            reader.namespace(),
            reader.hpas_of(&workload.id),
            self.read_plan(change, deadline)
        );
        if let Some(incomplete) = self.reply_to_failed_reads(&reader) {
            return Some(incomplete);
        }
        let hpa = reader.look(|view| {
            Some(
                preserving_hpa(&self.policy, workload, view)?
                    .meta
                    .id
                    .to_string(),
            )
        });
        // A release may be about to create the HPA, or to delete it.
        let hpa = match plan
            .ok()
            .flatten()
            .and_then(|plan| plan.preserves(workload))
        {
            Some(true) => hpa.unwrap_or_else(|| "this release's HPA".to_owned()),
            Some(false) => return None,
            None => hpa?,
        };

        let (namespace, object, user) = (
            &*workload.namespace,
            workload.id.to_string(),
            &*change.writer.user,
        );
        self.metrics.preserved.inc();
        tracing::info!(namespace, object, user, live, wanted, "replicas preserved");
        let text = format!(
            "kept spec.replicas of {object} at {live}, not {wanted}, because {hpa} manages it. \
             Fix: leave spec.replicas out, or use kubectl scale."
        );
        Some(Reply {
            denial: None,
            warnings: vec![warning(RULE.as_str(), &text)],
            // `add` also replaces, and works where a Rollout leaves the field out.
            patch: Some(json!([{"op": "add", "path": "/spec/replicas", "value": live}])),
        })
    }
}

/// Whether a change of this workload's count would be undone.
pub(super) fn is_preserved(policy: &Policy, workload: &Meta, view: &View) -> bool {
    preserving_hpa(policy, workload, view).is_some()
}

/// The HPA for whose sake the workload keeps its live count.
fn preserving_hpa<'a>(policy: &Policy, workload: &Meta, view: &View<'a>) -> Option<&'a Hpa> {
    if view.namespace.labels.get(keys::REPLICAS) != Some("preserve")
        || policy.exempts(workload, RULE)
    {
        return None;
    }
    view.autoscalers(&workload.id)
        .into_iter()
        .find(|hpa| !policy.exempts(&hpa.meta, RULE))
}

/// The live count and the written one, if they differ. Zero is a pause, in either direction.
pub(super) fn changed_count(change: &Change) -> Option<(i32, i32)> {
    let (live, wanted) = change.counts()?;
    (live != wanted && live > 0 && wanted > 0).then_some((live, wanted))
}
