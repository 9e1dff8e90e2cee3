//! Judges a revision whole, when Helm creates its Secret and before it applies anything.
//!
//! ```text
//! Secret --open--> Manifests --Overlay--> Verdict --> Reply
//!      RecordedRevision ----'                `-> Plan --> Lease --> each write of the release
//! ```

use std::collections::BTreeSet;

use futures::future::join_all;
use tokio::time::Instant;

use super::{Opened, Plan, ReleaseRequest, is_install, mutators, within};
use crate::admission::turns::{Lane, Priority};
use crate::admission::{Apply, EndState, Guard, HelmApply, Overlay, Reply};
use crate::cluster::{PlanKey, Reader};
use crate::manifests::Item;
use crate::metrics::Incomplete;
use crate::model::{Kind, ObjectRef, RecordedRevision, Release};
use crate::policy::{Mode, Softened, Verdict};

/// A release with no more judged objects than this is read like that many single writes. A larger
/// one is judged on the index, and only its denials are confirmed, this many objects at a time.
const MAX_READ_IN_FULL: usize = 16;

impl Guard {
    /// `None` when the release writes to no namespace that has opted in.
    pub(super) async fn begin_revision(
        &self,
        request: &ReleaseRequest,
        deadline: Instant,
    ) -> Option<Reply> {
        // The rest of the time is for storing the plan.
        let reads_end = deadline - deadline.saturating_duration_since(Instant::now()) / 5;
        // It answers for every write that follows, so it does not queue behind single ones.
        let lane = Lane {
            namespace: request.namespace.clone(),
            priority: Priority::High,
        };
        let _turn = self.take_turn(lane, reads_end).await;

        let mut plan = Plan::new(request.is_rollback);
        let (release, mut reply) = match self.open(request, reads_end).await {
            Ok(opened) => {
                let reply = self.judge_revision(request, &opened, &mut plan, reads_end);
                let reply = reply.await?;
                (opened.release, reply)
            }
            Err(cause) => {
                let cause = format!("cannot read the Helm release: {cause}");
                let reply = self.reply_about_release(request, Incomplete::Object, &cause);
                (request.release_in(&request.namespace), reply)
            }
        };
        if reply.denial.is_none() && !request.dry_run {
            reply.append(self.store_plan(request, &release, &plan, deadline).await);
        }
        Some(reply)
    }

    async fn store_plan(
        &self,
        request: &ReleaseRequest,
        release: &Release,
        plan: &Plan,
        deadline: Instant,
    ) -> Reply {
        let key = PlanKey::new(release, &request.user);
        let write = self
            .plans
            .begin(&key, request.secret.revision, &plan.digests);
        match within(deadline, write).await {
            Ok(()) => Reply::default(),
            Err(error) => {
                let cause = format!("cannot record the Helm release: {error}");
                self.reply_about_release(request, Incomplete::Read, &cause)
            }
        }
    }

    fn reply_about_release(
        &self,
        request: &ReleaseRequest,
        what: Incomplete,
        cause: &str,
    ) -> Reply {
        let mode = self.indexed_mode(&request.namespace);
        self.reply_incomplete(what, &request.namespace, cause, mode)
    }

    async fn judge_revision(
        &self,
        request: &ReleaseRequest,
        opened: &Opened,
        plan: &mut Plan,
        deadline: Instant,
    ) -> Option<Reply> {
        let namespaces = self.judged_namespaces(request, opened);
        if namespaces.is_empty() {
            return None;
        }
        let readers: Vec<Reader> = (namespaces.keys())
            .map(|name| self.reader(name, deadline))
            .collect();
        let (previous, _) = tokio::join!(
            self.previous_revision(request, opened, deadline),
            join_all(readers.iter().map(Reader::namespace))
        );
        let helm = HelmApply {
            release: &opened.release,
            revision: opened.id.number,
            is_server_side: opened.revision.is_server_side,
            previous: previous.as_ref(),
        };

        let judgements = readers
            .iter()
            .zip(namespaces.values())
            .map(|(reader, items)| self.judge_namespace(request, opened, helm, reader, items));
        let mut whole: Option<Reply> = None;
        for (reply, part) in join_all(judgements).await.into_iter().flatten() {
            whole.get_or_insert_default().append(reply);
            plan.append(part);
        }
        // Objects in other namespaces are judged by their own writes, which need to know the rest.
        let mut elsewhere = opened.revision.manifests.by_namespace();
        elsewhere.retain(|name, _| !namespaces.contains_key(name));
        for item in elsewhere.into_values().flatten() {
            plan.add_object(&item.object);
        }
        if let Some(previous) = &previous {
            plan.add_deletions(previous, &opened.revision.manifests);
        }
        whole
    }

    /// `None` where it is unknown, whether the guard has missed it or cannot read its record.
    async fn previous_revision(
        &self,
        request: &ReleaseRequest,
        opened: &Opened,
        deadline: Instant,
    ) -> Option<RecordedRevision> {
        if is_install(request) {
            return Some(RecordedRevision::default());
        }
        let record = within(deadline, self.revisions.read(&opened.release)).await;
        record.ok()?.filter(|record| record.precedes(opened.id))
    }

    /// The answer for one namespace, and its part of the plan. `None` if it has not opted in.
    async fn judge_namespace(
        &self,
        request: &ReleaseRequest,
        opened: &Opened,
        helm: HelmApply<'_>,
        reader: &Reader<'_>,
        items: &[&Item],
    ) -> Option<(Reply, Plan)> {
        if self.mode(reader) == Mode::Off {
            return Some((self.reply_to_failed_reads(reader)?, Plan::default()));
        }
        let writer = self.helm_writer(request);
        let apply = Apply {
            writer: writer.clone(),
            helm: Some(helm),
        };
        let manifests = &opened.revision.manifests;
        let mut overlay = Overlay::new(&self.policy, reader, manifests, items, apply);
        let (end, mut verdict) = read_and_judge(reader, &mut overlay).await;
        if request.is_rollback {
            verdict.soften_all(Softened::Rollback);
        }
        mutators::leave_to_own_writes(reader, &overlay, &mut verdict).await;

        let cause = self.note_failed_reads(reader, None);
        let plan = Plan::of_namespace(&self.policy, &overlay, &end, &verdict, cause.is_none());
        self.record(&verdict, None, &writer, request.dry_run);
        Some((Reply::of(&verdict, cause.as_deref()), plan))
    }
}

/// Reads until one denial is confirmed, or none is left.
async fn read_and_judge(reader: &Reader<'_>, overlay: &mut Overlay<'_>) -> (EndState, Verdict) {
    let mut unread = BTreeSet::from_iter(overlay.judged(|_| true));
    let mut next = Vec::new();
    if unread.len() <= MAX_READ_IN_FULL {
        next.extend(unread.iter().cloned());
    } else {
        let updated = overlay.judged(|change| change.stored.is_some() && !change.is_neutral());
        tokio::join!(reader.list(Kind::LimitRange), overlay.read_stored(&updated));
    }
    loop {
        read_like_writes(reader, overlay, &next).await;
        unread.retain(|id| !next.contains(id));
        overlay.preview_pods().await;
        let (mut end, mut verdict) = overlay.judge();
        if reader.doubt_previews(verdict.would_deny()) {
            overlay.preview_pods().await;
            (end, verdict) = overlay.judge();
        }
        if verdict.would_deny().next().is_some() {
            tokio::join!(
                reader.confirm(verdict.would_deny().collect()),
                overlay.detect_rollbacks(&verdict)
            );
            (end, verdict) = overlay.judge();
        }
        match to_read_next(&verdict, &unread) {
            Some(ids) => next = ids,
            None => return (end, verdict),
        }
    }
}

/// The first few objects of denials that have not been read live. `None` once the verdict stands.
fn to_read_next(verdict: &Verdict, unread: &BTreeSet<ObjectRef>) -> Option<Vec<ObjectRef>> {
    let mut next = Vec::new();
    for finding in verdict.would_deny() {
        let mut ids = finding
            .fault
            .sites()
            .map(|site| &site.object.id)
            .filter(|id| unread.contains(id))
            .peekable();
        ids.peek()?;
        if next.len() < MAX_READ_IN_FULL {
            next.extend(ids.cloned());
        }
    }
    if next.is_empty() { None } else { Some(next) }
}

async fn read_like_writes(reader: &Reader<'_>, overlay: &mut Overlay<'_>, ids: &[ObjectRef]) {
    tokio::join!(reader.list_autoscalers(), overlay.read_stored(ids));
    let mut reads = Vec::new();
    for change in ids.iter().filter_map(|id| overlay.change(id)) {
        reads.push(reader.for_change(&change.object, change.is_neutral()));
    }
    join_all(reads).await;
}
