//! Judges one write on live evidence, in four steps:
//!
//! 1. **lock**: a write that could race with another takes a Lease, and waits for earlier ones.
//! 2. **read** live what the verdict depends on.
//! 3. **judge** the write on that evidence.
//! 4. **settle**: keep the Lease until the admitted write is stored, or give it up.

use futures::future::join_all;
use tokio::time::Instant;

use super::racing::{Rival, overlapping_rivals, pending_write, rivals};
use super::release::Plan;
use super::rollback::detect_rollbacks;
use super::{Guard, Reply, WriteRequest};
use crate::cluster::{ApiError, Held, Pending, Reader, Side, TargetLease};
use crate::metrics::{Incomplete, LeaseOutcome};
use crate::model::{Hpa, Kind, ObjectRef};
use crate::policy::{Change, Mode, Verdict};

pub(super) struct LiveReview<'a> {
    pub guard: &'a Guard,
    pub change: Change,
    pub request: &'a WriteRequest,
    pub plan: Option<&'a Plan>,
    pub reader: &'a Reader<'a>,
    pub deadline: Instant,
}

impl LiveReview<'_> {
    /// `None` when the namespace has not opted in.
    pub async fn answer(mut self) -> Option<Reply> {
        let (guard, reader) = (self.guard, self.reader);
        if guard.confirmed_mode(reader).await == Mode::Off {
            return guard.reply_to_failed_reads(reader);
        }
        let ((), lease) = tokio::join!(self.read_namespace(), Box::pin(self.lock_and_read()));
        if guard.mode(reader) == Mode::Off {
            return None;
        }
        let verdict = self.verdict().await;
        self.settle(lease, &verdict);
        let target = self.change.object.get::<Hpa>().map(|hpa| &hpa.target);
        let cause = guard.note_failed_reads(reader, target);
        Some(guard.conclude(&self.change, &verdict, cause.as_deref()))
    }

    /// Where a large namespace enforces already, its labels are read only to confirm a denial.
    async fn read_namespace(&self) {
        if self.reader.lists(Kind::Deployment) || self.guard.mode(self.reader) != Mode::Enforce {
            self.reader.namespace().await;
        }
    }

    async fn lock_and_read(&self) -> Option<Held> {
        let pending = self.reader.look(|view| {
            pending_write(
                &self.guard.policy,
                &self.change,
                &self.request.attempt,
                view,
            )
        });
        let Some(pending) = pending else {
            // The Leases name the HPAs that a list would have found.
            if !self.reader.lists(Kind::Hpa) && !self.change.is_neutral() {
                self.wait_for(
                    self.reader.look(|view| rivals(&self.change, view, false)),
                    None,
                )
                .await;
            }
            self.read().await;
            return None;
        };
        // A write that is heading for a denial takes no Lease: it would only hold up others.
        if self.judge().is_denial() {
            self.read().await;
            if self.judge().is_denial() {
                return None;
            }
            self.reader.start_over();
        }

        let (held, contester) = match self.lock(&pending).await {
            Some(TargetLease::Held(held)) => (Some(*held), None),
            Some(TargetLease::Contested(holder)) => (None, Some(holder)),
            None => (None, None),
        };
        if let Some(held) = &held {
            self.wait_for(
                self.reader.look(|view| rivals(&self.change, view, true)),
                Some(held),
            )
            .await;
            self.read_recent(held.earlier_holder()).await;
        }
        self.read().await;
        // Which targets overlap is known only now.
        let overlapping = self
            .reader
            .look(|view| overlapping_rivals(&self.change, view));
        if held.is_some() && !overlapping.is_empty() {
            self.wait_for(overlapping, held.as_ref()).await;
            tokio::join!(
                self.reader.list_again(Kind::Hpa),
                self.reader.list_again(Kind::ScaledObject)
            );
            self.confirm().await;
        }
        if let Some(holder) = contester {
            self.count_holder(holder.as_hpa());
        }
        held
    }

    async fn verdict(&mut self) -> Verdict {
        let verdict = self.judge();
        detect_rollbacks(self.reader, vec![&mut self.change], &verdict).await;
        if self.change.is_rollback {
            self.judge()
        } else {
            verdict
        }
    }

    /// Dropping the Lease gives it up.
    fn settle(&self, held: Option<Held>, verdict: &Verdict) {
        // The API server will refuse to create an object that exists.
        let already_exists = self.change.stored.is_none()
            && self
                .reader
                .look(|view| view.object(self.change.object.id()).found().is_some());
        if let Some(held) = held
            && !verdict.is_denial()
            && !already_exists
        {
            held.release_once_stored();
        }
    }

    async fn lock(&self, write: &Pending) -> Option<TargetLease> {
        let lease = self.guard.leases.take(write, self.deadline).await;
        if write.side() == Side::Hpa {
            self.guard.metrics.claims.inc(match &lease {
                Ok(TargetLease::Held(_)) => LeaseOutcome::Held,
                Ok(TargetLease::Contested(_)) => LeaseOutcome::Contested,
                Err(_) => LeaseOutcome::Failed,
            });
        }
        lease.inspect_err(|error| self.note_unordered(error)).ok()
    }

    async fn wait_for(&self, rivals: Vec<Rival>, ours: Option<&Held>) {
        let namespace = &self.change.object.meta().namespace;
        let waits = rivals.iter().map(async |Rival { side, target }| {
            let holder =
                self.guard
                    .leases
                    .wait_for_earlier(*side, namespace, target, ours, self.deadline);
            self.read_recent(holder.await?).await;
            Ok(())
        });
        if let Some(error) = join_all(waits).await.into_iter().find_map(Result::err) {
            self.note_unordered(&error);
        }
    }

    /// Stored objects are still found. Only a race could slip by, and the writer can do nothing
    /// about it.
    fn note_unordered(&self, error: &ApiError) {
        tracing::warn!(%error, "cannot claim an HPA's target, so a racing write would go unnoticed");
        self.guard.metrics.incomplete.inc(Incomplete::Claim);
    }

    /// Reads an HPA that was written a moment ago, where no list will.
    async fn read_recent(&self, holder: Option<ObjectRef>) {
        if let Some(id) = holder
            && id.kind.is_autoscaler()
            && !self.reader.lists(id.kind)
        {
            self.reader.get_again(&id).await;
        }
    }

    async fn read(&self) {
        self.reader
            .for_change(&self.change.object, self.change.is_neutral())
            .await;
        if self.reader.previews_pods() {
            Box::pin(self.preview_pods()).await;
            if self.reader.doubt_previews(self.judge().would_deny()) {
                Box::pin(self.preview_pods()).await;
            }
        }
        self.confirm().await;
    }

    async fn preview_pods(&self) {
        let mut workloads = self.reader.unpreviewed(
            self.change
                .target()
                .map(|id| (id.clone(), !self.change.is_neutral())),
        );
        for workload in workloads
            .iter_mut()
            .filter(|it| it.holder.id == *self.change.object.id())
        {
            let manifest = self.request.manifest.as_deref();
            workload.manifest = manifest.and_then(|text| serde_json::from_str(text).ok());
        }
        self.reader.preview(workloads).await;
    }

    /// Clearing one denial may bring out the next.
    async fn confirm(&self) {
        while self.reader.confirm(self.judge().denials().collect()).await {}
    }

    /// Lays the HPA that holds the Lease over the evidence, as if it were stored.
    fn count_holder(&self, holder: Hpa) {
        let is_stored = self.reader.look(|view| {
            view.get::<Hpa>(&holder.meta.id)
                .found()
                .is_some_and(|stored| stored.target == holder.target)
        });
        // Where a stored HPA is in the way, the holder is being denied for it too, and is not worth
        // naming.
        if !is_stored && !self.judge().is_denial() {
            self.reader.assume(holder.into());
        }
    }

    fn judge(&self) -> Verdict {
        let unread = self.reader.failed();
        self.reader.look(|view| {
            self.guard
                .judge_write(&self.change, self.plan, view, unread)
        })
    }
}
