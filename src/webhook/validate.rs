//! Answers `/validate`: from the index where a write can bring nothing about, and else on live reads.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::Guard;
use super::reply::{Reply, incomplete_warning};
use super::review::{Review, Write};
use crate::cluster::{Evidence, Reader};
use crate::metrics::{Answer, Basis, Label, Lack};
use crate::model::{Name, Namespace};
use crate::policy::{Change, Mode};
use crate::snapshot::Origin;

/// Each may hold the lists of a whole namespace, so this bounds their memory.
static LIVE_REVIEWS: Semaphore = Semaphore::const_new(16);

impl Guard {
    pub(super) async fn validate(&self, review: &Review<'_>, deadline: Instant) -> Reply {
        let started = Instant::now();
        let excluded = review.namespace.is_empty() || self.policy.excluded_namespaces.contains(&review.namespace);
        let outcome = match review.write.as_ref().filter(|_| !excluded) {
            Some(write) => self.judge(&review.namespace, write, deadline).await,
            None => None,
        };
        let answer = match &outcome {
            None => Answer::Skipped,
            Some((reply, _)) if reply.denial.is_some() => Answer::Denied,
            Some((reply, _)) if !reply.warnings.is_empty() => Answer::Warned,
            Some(_) => Answer::Allowed,
        };
        let kind = review.write.as_ref().map_or("other", |write| write.kind.info().name);
        self.metrics.reviews.with_label_values(&[kind, answer.as_str()]).inc();
        let Some((reply, basis)) = outcome else { return Reply::default() };
        self.metrics.review_seconds.with_label_values(&[basis.as_str()]).observe(started.elapsed().as_secs_f64());
        reply
    }

    /// `None` when the namespace has not opted in.
    async fn judge(&self, name: &Name, write: &Write, deadline: Instant) -> Option<(Reply, Basis)> {
        let cached = self.index.namespace(name).filter(|namespace| self.policy.mode(namespace) != Mode::Off);
        match (cached, &write.change) {
            // The hot path. Nothing new can be found, so nothing can be denied and nothing needs confirming.
            (Some(namespace), Ok(change)) if change.is_neutral() => {
                let evidence = Evidence::new(namespace, self.index.environment());
                Some((self.conclude(change, &evidence, Origin::Index), Basis::Index))
            }
            // Boxed, so that the hot path does not carry the space for it.
            (cached, _) => Some((Box::pin(self.judge_live(name, cached, write, deadline)).await?, Basis::Live)),
        }
    }

    async fn judge_live(
        &self,
        name: &Name,
        cached: Option<Arc<Namespace>>,
        write: &Write,
        deadline: Instant,
    ) -> Option<Reply> {
        // Past the deadline it goes on without a turn, and every read fails at once.
        let _turn = timeout_at(deadline, LIVE_REVIEWS.acquire()).await;
        let is_cached = cached.is_some();
        let namespace = cached.unwrap_or_else(|| Arc::new(Namespace::bare(name)));
        let reader = Reader::new(&self.api, &self.index, namespace, deadline);
        if !is_cached {
            // The API server called, so it may know of a label that the watch has not brought yet.
            reader.namespace().await;
        }
        let mode = reader.look(|view| self.policy.mode(view.namespace));
        match &write.change {
            _ if mode == Mode::Off => self.unjudged(&reader.finish()),
            Ok(change) if change.is_neutral() => Some(self.conclude(change, &reader.finish(), Origin::Index)),
            Ok(change) => self.confirm(change, reader, is_cached, deadline).await,
            Err(error) => {
                let cause = format!("cannot read the {}: {error}", write.kind.info().name);
                Some(self.incomplete(Lack::Object, name, &cause, mode))
            }
        }
    }

    pub(super) fn conclude(&self, change: &Change, evidence: &Evidence, origin: Origin) -> Reply {
        let namespace = evidence.namespace.name();
        let unread = evidence.unread();
        let verdict =
            self.index.with_layer(namespace, |index| self.policy.judge(change, &evidence.view(index, origin), unread));
        self.record(change, &verdict);
        let cause = describe_failures(evidence);
        cause.iter().for_each(|cause| self.record_incomplete(Lack::Read, namespace, cause));
        Reply::of(&verdict, cause.as_deref())
    }

    /// The namespace has not opted in, or else could not be read.
    pub(super) fn unjudged(&self, evidence: &Evidence) -> Option<Reply> {
        let cause = describe_failures(evidence)?;
        Some(self.incomplete(Lack::Read, evidence.namespace.name(), &cause, Mode::Warn))
    }

    fn incomplete(&self, lack: Lack, namespace: &str, cause: &str, mode: Mode) -> Reply {
        self.record_incomplete(lack, namespace, cause);
        Reply { warnings: Vec::from_iter((mode != Mode::Audit).then(|| incomplete_warning(cause))), ..Reply::default() }
    }
}

fn describe_failures(evidence: &Evidence) -> Option<String> {
    let (_, error) = evidence.failures.first_key_value()?;
    let kinds: Vec<&str> = evidence.failures.keys().map(|kind| kind.info().plural).collect();
    Some(format!("{error} on reading {}", kinds.join(", ")))
}
