//! Keeps the live replica count of an autoscaled workload. It never denies.

use serde_json::json;
use tokio::time::Instant;

use super::reply::warning;
use super::{Guard, Reply, Request, WriteRequest};
use crate::cluster::Reader;
use crate::model::keys;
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
        // A release may be about to create the HPA, or to delete it.
        let planned = plan.ok().flatten().and_then(|it| it.preserves(workload));
        let (is_kept, hpa) = reader.look(|view| {
            let hpa = view
                .autoscalers(&workload.id)
                .first()
                .map(|it| it.meta.id.clone());
            (is_preserved(&self.policy, change, view), hpa)
        });
        if !planned.unwrap_or(is_kept) {
            return None;
        }

        let (namespace, object, user) = (
            &*workload.namespace,
            workload.id.to_string(),
            &*change.writer.user,
        );
        self.metrics.preserved.inc();
        tracing::info!(namespace, object, user, live, wanted, "replicas preserved");
        let why = match hpa {
            Some(hpa) => format!(
                "{hpa} manages it. Fix: leave spec.replicas out, and change the bounds of {hpa} for another count"
            ),
            None => "its manifest leaves the count to an HPA. Fix: if none is to come, use kubectl scale".to_owned(),
        };
        let text =
            format!("kept spec.replicas of {object} at {live}, not {wanted}, because {why}.");
        Some(Reply {
            denial: None,
            warnings: vec![warning(RULE.as_str(), &text)],
            // `add` also replaces, and works where a Rollout leaves the field out.
            patch: Some(json!([{"op": "add", "path": "/spec/replicas", "value": live}])),
        })
    }
}

/// Whether a change of this workload's count would be undone.
pub(super) fn is_preserved(policy: &Policy, change: &Change, view: &View) -> bool {
    let workload = change.object.meta();
    if view.namespace.labels.get(keys::REPLICAS) != Some("preserve")
        || policy.exempts(workload, RULE)
    {
        return false;
    }
    match &view.autoscalers(&workload.id)[..] {
        // kubectl applies a workload before the HPA that follows it in the file.
        [] => change.drops_count(),
        hpas => (hpas.iter())
            .any(|hpa| view.why_inactive(hpa).is_none() && !policy.exempts(&hpa.meta, RULE)),
    }
}

/// The live count and the written one, if they differ. Zero is a pause, in either direction.
pub(super) fn changed_count(change: &Change) -> Option<(i32, i32)> {
    let (live, wanted) = change.counts()?;
    (live != wanted && live > 0 && wanted > 0).then_some((live, wanted))
}
