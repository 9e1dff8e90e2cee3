//! Answers `/mutate`: keeps the live replica count of an autoscaled workload. It never denies.

use std::sync::Arc;

use serde_json::json;
use tokio::time::Instant;

use super::Guard;
use super::reply::{Reply, warning};
use super::review::Review;
use crate::cluster::Reader;
use crate::model::{Hpa, Kind, Namespace, Workload, keys};
use crate::rules::RuleId;

impl Guard {
    pub(super) async fn preserve(&self, review: &Review<'_>, deadline: Instant) -> Reply {
        Box::pin(self.try_preserve(review, deadline)).await.unwrap_or_default()
    }

    async fn try_preserve(&self, review: &Review<'_>, deadline: Instant) -> Option<Reply> {
        let change = review.write.as_ref()?.change.as_ref().ok()?;
        let (written, stored) = (change.object.get::<Workload>()?, change.stored.as_ref()?.get::<Workload>()?);
        // Zero is a pause, in either direction.
        let (Some(live @ 1..), Some(wanted @ 1..)) = (stored.replicas, written.replicas) else { return None };
        if live == wanted || self.policy.excluded_namespaces.contains(&written.meta.namespace) {
            return None;
        }

        let reader = Reader::new(&self.api, &self.index, Arc::new(Namespace::bare(&review.namespace)), deadline);
        tokio::join!(reader.namespace(), reader.list(Kind::Hpa));
        let evidence = reader.finish();
        if let Some(incomplete) = self.unjudged(&evidence) {
            return Some(incomplete);
        }
        evidence.namespace.labels.get(keys::REPLICAS).filter(|label| *label == "preserve")?;
        let exempt = |object| self.policy.exempts(object, RuleId::ReplicasOverwrite);
        let hpas = evidence.inventory.iter().filter_map(|object| object.get::<Hpa>());
        let hpa =
            hpas.filter(|hpa| hpa.target == written.meta.id && !exempt(&hpa.meta)).min_by_key(|hpa| &hpa.meta.id)?;
        if exempt(&written.meta) {
            return None;
        }

        let (id, user) = (&written.meta.id, &*change.writer.user);
        self.metrics.preserved.inc();
        tracing::info!(
            namespace = &*review.namespace,
            object = id.to_string(),
            user,
            live,
            wanted,
            "replicas preserved"
        );
        let text = format!(
            "kept spec.replicas of {id} at {live}, not {wanted}, because {} manages it. \
             Fix: leave spec.replicas out, or use kubectl scale.",
            hpa.meta.id
        );
        Some(Reply {
            denial: None,
            warnings: vec![warning(RuleId::ReplicasOverwrite.as_str(), &text)],
            // `add` also replaces, and works where a Rollout leaves the field out.
            patch: Some(json!([{"op": "add", "path": "/spec/replicas", "value": live}])),
        })
    }
}
