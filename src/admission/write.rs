//! Answers one write, by the route that `route.rs` chooses for it.

use tokio::time::Instant;

use super::live::LiveReview;
use super::release::Plan;
use super::route::WriteRoute;
use super::turns::{Lane, Turn};
use super::{Guard, Reply, WriteRequest};
use crate::cluster::Reader;
use crate::metrics::{AnsweredFrom, Incomplete};
use crate::model::{Kinds, Name, Purpose};
use crate::policy::{Change, Changes, Mode, Softened, Verdict};
use crate::snapshot::{Previews, View};

impl Guard {
    /// `None` when the namespace has not opted in.
    pub(super) async fn answer_write(
        &self,
        request: &WriteRequest,
        deadline: Instant,
    ) -> Option<(Reply, AnsweredFrom)> {
        let namespace = &request.namespace;
        // The slow routes are boxed, so that the hot path does not carry the space for them.
        let reply = match self.choose_route(request, deadline).await {
            WriteRoute::Index(change, verdict) => {
                return Some((self.conclude(change, &verdict, None), AnsweredFrom::Index));
            }
            WriteRoute::Rollback => Reply::default(),
            WriteRoute::Unchecked(what, cause) => {
                Box::pin(self.admit_unchecked(namespace, what, &cause, deadline)).await?
            }
            WriteRoute::Live(change, plan, lane) => {
                let review = async {
                    let _turn = self.take_turn(lane, deadline).await;
                    let review = LiveReview {
                        guard: self,
                        change: change.clone(),
                        request,
                        plan: plan.as_ref(),
                        reader: &self.reader(namespace, deadline),
                        deadline,
                    };
                    review.answer().await
                };
                Box::pin(review).await?
            }
        };
        Some((reply, AnsweredFrom::Live))
    }

    async fn admit_unchecked(
        &self,
        namespace: &Name,
        what: Incomplete,
        cause: &str,
        deadline: Instant,
    ) -> Option<Reply> {
        let reader = self.reader(namespace, deadline);
        match self.confirmed_mode(&reader).await {
            Mode::Off => self.reply_to_failed_reads(&reader),
            mode => Some(self.reply_incomplete(what, namespace, cause, mode)),
        }
    }

    pub(super) fn reader(&self, namespace: &Name, deadline: Instant) -> Reader<'_> {
        Reader::new(&self.api, &self.index, namespace, deadline)
            .with_previewer(self.previewer.as_ref())
    }

    pub(super) async fn take_turn(&self, lane: Lane, deadline: Instant) -> Option<Turn<'_>> {
        let mode = self.indexed_mode(&lane.namespace);
        self.turns.take(lane, mode, deadline).await
    }

    pub(super) fn indexed_mode(&self, namespace: &str) -> Mode {
        let namespace = self.index.namespace(namespace);
        namespace.map_or(Mode::Off, |namespace| self.policy.mode(&namespace))
    }

    pub(super) fn mode(&self, reader: &Reader) -> Mode {
        reader.look(|view| self.policy.mode(view.namespace))
    }

    /// Reads the namespace before it says `Off`. The API server has called, so it may know of a
    /// label that the watch has not brought yet.
    pub(super) async fn confirmed_mode(&self, reader: &Reader<'_>) -> Mode {
        if self.mode(reader) == Mode::Off {
            reader.namespace().await;
        }
        self.mode(reader)
    }

    /// `None` unless the index shows that the namespace has opted in.
    pub(super) fn judge_on_index(&self, change: &Change, plan: Option<&Plan>) -> Option<Verdict> {
        let namespace = self.index.namespace(&change.object.meta().namespace)?;
        if self.policy.mode(&namespace) == Mode::Off {
            return None;
        }
        let environment = self.index.environment();
        self.index.with_layer(namespace.name(), |index| {
            let view = View::new(vec![index], &namespace, &environment);
            let previews = self.remembered_previews(change, &view);
            let view = View {
                previews: previews.as_ref(),
                ..view
            };
            Some(self.judge_write(change, plan, &view, Kinds::empty()))
        })
    }

    fn remembered_previews(&self, change: &Change, view: &View) -> Option<Previews> {
        let previewer = self.previewer.as_ref()?;
        let (holder, _) = view.template_of(view.get(change.target()?).found()?)?;
        Some(previewer.recall(holder, || view.mutators_version()))
    }

    /// Every route's verdict comes from here.
    pub(super) fn judge_write(
        &self,
        change: &Change,
        plan: Option<&Plan>,
        view: &View,
        unread: Kinds,
    ) -> Verdict {
        if let Some(plan) = plan {
            return plan.judge(&self.policy, change, view, unread);
        }
        let mut verdict = self
            .policy
            .judge_changes(Changes::one(change), view, unread);
        // Only its Secret tells a rollback from an upgrade. So without a plan, no write of a Helm
        // release is denied.
        let meta = change.object.meta();
        let is_of_a_release = meta.release.is_some() || meta.purpose == Purpose::Hook;
        if is_of_a_release && self.policy.is_by_helm(change) {
            verdict.soften_all(Softened::UnseenRelease);
        }
        verdict
    }

    pub(super) fn conclude(
        &self,
        change: &Change,
        verdict: &Verdict,
        incomplete: Option<&str>,
    ) -> Reply {
        let written = Some(change.object.meta());
        self.record(verdict, written, &change.writer, change.dry_run);
        Reply::of(verdict, incomplete)
    }
}
