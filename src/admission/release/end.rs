//! When a revision ends: deletes its plan, and records what Helm will compare the next one with.

use futures::future::join_all;
use tokio::time::Instant;

use super::{Opened, ReleaseRequest, is_install, within};
use crate::admission::{Guard, Reply};
use crate::cluster::{ApiError, PlanKey, Reader};
use crate::manifests::Status;
use crate::model::{Name, Object, ObjectRef, RecordedRevision, RevisionId};
use crate::policy::{Change, Changes, Softened};
use crate::snapshot::{MAX_NEIGHBOURS, View};

impl Guard {
    /// It never denies. `None` unless there is something to warn of.
    pub(super) async fn end_revision(
        &self,
        request: &ReleaseRequest,
        deadline: Instant,
    ) -> Option<Reply> {
        let opened = self.open(request, deadline).await.ok();
        let release = match &opened {
            Some(opened) if self.judged_namespaces(request, opened).is_empty() => return None,
            Some(opened) => opened.release.clone(),
            None => request.release_in(&request.namespace),
        };
        let key = PlanKey::new(&release, &request.user);
        let (plan, record) = tokio::join!(
            within(deadline, self.plans.end(&key, request.secret.revision)),
            within(deadline, self.revisions.read(&release))
        );
        let earlier = record.as_ref().ok().and_then(Option::as_ref);
        // The API server may call twice for one update.
        let previous = earlier.filter(|record| {
            let is_repeat = record.last_ended == request.secret.revision;
            (opened.as_ref()).is_some_and(|opened| is_repeat || record.precedes(opened.id))
        });

        let next = opened
            .as_ref()
            .and_then(|it| next_record(request, it, previous));
        let stored = match (next, request.secret.status) {
            (_, Status::Other) => Ok(()),
            (Some(next), _) => within(deadline, self.revisions.store(&release, next)).await,
            (None, _) => within(deadline, self.revisions.delete(&release)).await,
        };
        if let Err::<(), ApiError>(error) = plan.and(stored) {
            tracing::warn!(namespace = &*request.namespace, %error, "cannot update a release's record");
        }

        let has_guessed = previous.is_none() && !is_install(request);
        if !has_guessed || request.secret.status != Status::Deployed {
            return None;
        }
        self.warn_of_leftovers(request, &opened?, deadline).await
    }

    /// Without the previous revision, Helm was taken to delete every HPA of the release that this
    /// one lacks. But it leaves those that only a failed revision had, as can be seen by now.
    async fn warn_of_leftovers(
        &self,
        request: &ReleaseRequest,
        opened: &Opened,
        deadline: Instant,
    ) -> Option<Reply> {
        let mut whole = Reply::default();
        for namespace in self.judged_namespaces(request, opened).into_keys() {
            let reply = self.judge_leftovers(request, opened, namespace, deadline);
            whole.append(reply.await.unwrap_or_default());
        }
        (!whole.warnings.is_empty()).then_some(whole)
    }

    async fn judge_leftovers(
        &self,
        request: &ReleaseRequest,
        opened: &Opened,
        namespace: &Name,
        deadline: Instant,
    ) -> Option<Reply> {
        let reader = Reader::new(&self.api, &self.index, namespace, deadline);
        let writer = self.helm_writer(request);
        // The index may still have those that Helm has just deleted.
        let indexed = reader.look(|view| leftovers(view, opened));
        let ids: Vec<&ObjectRef> = indexed.iter().map(Object::id).collect();
        join_all(ids.into_iter().map(|id| reader.get_again(id))).await;
        let hpas = reader.look(|view| leftovers(view, opened));
        if hpas.is_empty() {
            return None;
        }
        join_all(hpas.iter().map(|hpa| reader.for_change(hpa, false))).await;

        let as_if_created = |hpa: &Object| Change::new(hpa.clone(), None, writer.clone());
        let writes: Vec<Change> = hpas.iter().map(as_if_created).collect();
        let unread = reader.failed();
        let mut verdict = reader.look(|view| {
            self.policy
                .judge_changes(Changes::of(&writes), view, unread)
        });
        verdict.soften_all(Softened::Existing);
        for hpa in hpas.iter().map(Object::meta) {
            let mut faults = verdict.findings.iter().map(|it| &it.finding.fault);
            if faults.any(|fault| fault.involves(&hpa.id)) {
                verdict.notices.push(format!(
                    "Helm has left {} in place, though the release no longer has it. Fix: \
                     `{}`",
                    hpa.id,
                    crate::rules::kubectl("delete", hpa, [])
                ));
            }
        }
        self.record(&verdict, None, &writer, false);
        Some(Reply::of(&verdict, None))
    }
}

/// The autoscalers that are annotated as the release's, and are not in this revision. Sorted.
fn leftovers(view: &View, opened: &Opened) -> Vec<Object> {
    let mut objects = view.in_release(&opened.release);
    objects.retain(|object| {
        let meta = object.meta();
        meta.id.kind.is_autoscaler()
            && meta.owner.is_none()
            && !meta.is_kept_by_helm()
            && opened.revision.manifests.item(meta).is_none()
    });
    objects.sort_by_key(|object| object.id());
    objects.into_iter().take(MAX_NEIGHBOURS).cloned().collect()
}

/// What Helm will compare the next upgrade with: the deployed revision, or else the newest. `None`
/// if that is unknown, or the release is gone.
fn next_record(
    request: &ReleaseRequest,
    opened: &Opened,
    previous: Option<&RecordedRevision>,
) -> Option<RecordedRevision> {
    let RevisionId {
        number,
        install,
        is_rollback,
    } = opened.id;
    let this_revision = |is_deployed| RecordedRevision {
        number,
        last_ended: number,
        install,
        is_deployed,
        is_server_side: opened.revision.is_server_side,
        objects: opened.revision.outlines(),
    };
    match (request.secret.status, previous) {
        (Status::Deployed, _) => Some(this_revision(true)),
        // Depending on where it failed, it may have superseded the deployed revision.
        (Status::Failed, _) if is_rollback => None,
        (Status::Failed, _) if is_install(request) => Some(this_revision(false)),
        (Status::Failed, Some(previous)) if previous.is_deployed => Some(RecordedRevision {
            last_ended: number,
            ..previous.clone()
        }),
        (Status::Failed, Some(_)) => Some(this_revision(false)),
        _ => None,
    }
}
