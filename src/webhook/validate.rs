//! Answers `/validate`: gathers the evidence for a write, has it judged, and records the outcome.

use std::sync::Arc;

use futures::future::OptionFuture;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::Guard;
use super::reply::{Reply, incomplete_warning};
use super::review::Review;
use crate::cluster::{Claim, Evidence, Notice, Reader};
use crate::model::{Hpa, Kind, Kinds, Namespace, Object};
use crate::policy::{Change, Mode, Verdict};
use crate::rules::{Level, RuleId};
use crate::snapshot::Origin;
use crate::text::printable;

/// Each may hold the lists of a whole namespace, so this bounds their memory.
static LIVE_REVIEWS: Semaphore = Semaphore::const_new(16);

impl Guard {
    pub(super) async fn validate(&self, review: &Review<'_>, deadline: Instant) -> Reply {
        let started = Instant::now();
        let kind = review.write.as_ref().map(|(kind, _)| *kind);
        let excluded = review.namespace.is_empty() || self.policy.excluded_namespaces.contains(&review.namespace);
        let outcome = if excluded { None } else { self.review(review, deadline).await };
        let verdict = match &outcome {
            None => "skipped",
            Some((reply, _)) if reply.denial.is_some() => "denied",
            Some((reply, _)) if !reply.warnings.is_empty() => "warned",
            Some(_) => "allowed",
        };
        self.metrics.reviews.with_label_values(&[kind.map_or("other", |kind| kind.info().name), verdict]).inc();
        let Some((reply, origin)) = outcome else { return Reply::default() };
        let evidence = if origin == Origin::Index { "index" } else { "live" };
        self.metrics.review_seconds.with_label_values(&[evidence]).observe(started.elapsed().as_secs_f64());
        reply
    }

    /// `None` when the namespace has not opted in.
    async fn review(&self, review: &Review<'_>, deadline: Instant) -> Option<(Reply, Origin)> {
        let (kind, change) = review.write.as_ref()?;
        let cached =
            self.index.namespace(&review.namespace).filter(|namespace| self.policy.mode(namespace) != Mode::Off);

        // The hot path. Nothing new can be found, so nothing can be denied and nothing needs confirming.
        if let (Some(namespace), Ok(change)) = (&cached, change)
            && change.is_neutral()
        {
            let evidence = Evidence::new(namespace.clone(), self.index.environment());
            return Some((self.conclude(change, &evidence, Origin::Index).0, Origin::Index));
        }

        let is_cached = cached.is_some();
        let namespace = cached.unwrap_or_else(|| Arc::new(Namespace::bare(&review.namespace)));
        let live = async {
            // Past the deadline it goes on without a turn, and every read fails at once.
            let _turn = timeout_at(deadline, LIVE_REVIEWS.acquire()).await;
            let reader = Reader::new(&self.api, &self.index, namespace, deadline);
            if !is_cached {
                // The API server called, so it may know of a label that the watch has not brought yet.
                reader.namespace().await;
            }
            let mode = reader.look(|view| self.policy.mode(view.namespace));
            match change {
                _ if mode == Mode::Off => self.unjudged(&reader.finish()),
                Ok(change) if change.is_neutral() => Some(self.conclude(change, &reader.finish(), Origin::Index).0),
                Ok(change) => self.confirm(change, reader, is_cached, deadline).await,
                Err(error) => {
                    let cause = format!("cannot read the {}: {error}", kind.info().name);
                    Some(self.incomplete("object", &review.namespace, &cause, mode))
                }
            }
        };
        Box::pin(live).await.map(|reply| (reply, Origin::Cluster))
    }

    /// Judges a write on live reads.
    async fn confirm(
        &self,
        change: &Change,
        reader: Reader<'_>,
        reread_namespace: bool,
        deadline: Instant,
    ) -> Option<Reply> {
        let claimant = self.claimant(change, &reader);
        let claim = Mutex::new(None);
        let take_claim = async |hpa| {
            let taken = self.claim(hpa, deadline).await;
            *claim.lock() = taken;
        };
        let namespace = async {
            if reread_namespace {
                reader.namespace().await;
            }
        };
        // A write that is heading for a denial claims nothing: it would only hold up others, and cost two writes.
        let hopeful = claimant.filter(|_| self.denial_rests_on(change, &reader).is_none());
        let claim_first = async {
            OptionFuture::from(hopeful.map(&take_claim)).await;
        };
        tokio::join!(namespace, reader.gather(&change.object, claim_first));
        if let Some(kinds) = self.denial_rests_on(change, &reader) {
            reader.recheck_uninstalled(kinds).await;
        }
        let is_admissible = || self.denial_rests_on(change, &reader).is_none();
        if let Some(hpa) = claimant.filter(|_| hopeful.is_none() && is_admissible()) {
            take_claim(hpa).await;
            reader.list(Kind::Hpa).await;
        }

        let claim = claim.into_inner();
        let stored =
            |hpa: &Hpa| reader.look(|view| view.get::<Hpa>(&hpa.meta.id).found().map(|hpa| hpa.target.clone()));
        // The API server will refuse to create an HPA that exists, so it would never be seen.
        let doomed = change.stored.is_none() && claimant.is_some_and(|hpa| stored(hpa).is_some());
        // Where a stored HPA is in the way, the holder is being denied for it too, and is not worth naming.
        if let Some(Claim::Contested(holder)) = &claim
            && stored(holder).as_ref() != Some(&holder.target)
            && is_admissible()
        {
            reader.assume(Hpa::clone(holder).into());
        }

        let evidence = reader.finish();
        if self.policy.mode(&evidence.namespace) == Mode::Off {
            return None;
        }
        let (reply, denied) = self.conclude(change, &evidence, Origin::Cluster);
        if let (Some(Claim::Held(held)), Some(hpa), false) = (claim, claimant, denied || doomed) {
            held.release_once_seen(hpa.clone());
        }
        Some(reply)
    }

    /// If the write would be denied on what is known so far, the kinds that this rests on.
    fn denial_rests_on(&self, change: &Change, reader: &Reader) -> Option<Kinds> {
        let unread = reader.unread();
        let verdict = reader.look(|view| self.policy.judge(change, view, unread));
        let denials = verdict.findings.iter().filter(|judged| verdict.denies(judged));
        denials.map(|judged| judged.finding.rule.rule().rests_on).reduce(Kinds::union)
    }

    /// The HPA, if this write would give its target a new one.
    fn claimant<'c>(&self, change: &'c Change, reader: &Reader) -> Option<&'c Arc<Hpa>> {
        let Object::Hpa(hpa) = &change.object else { return None };
        let retargets =
            change.stored.as_ref().and_then(Object::get::<Hpa>).is_none_or(|stored| stored.target != hpa.target);
        let matters = reader.look(|view| {
            self.policy.levels_in(view.namespace).0.of(RuleId::DuplicateHpa) != Level::Off
                && view.environment.resolves(&hpa.target)
        });
        (retargets && matters && !change.dry_run).then_some(hpa)
    }

    async fn claim(&self, hpa: &Arc<Hpa>, deadline: Instant) -> Option<Claim> {
        let claim = self.claims.take(hpa, deadline).await;
        let outcome = match &claim {
            Ok(Claim::Held(_)) => "held",
            Ok(Claim::Contested(_)) => "contested",
            // Stored duplicates are still found. Only a race could slip by, and the writer can do nothing about it.
            Err(error) => {
                tracing::warn!(%error, "cannot claim an HPA's target, so a racing duplicate would go unnoticed");
                self.metrics.incomplete.with_label_values(&["claim"]).inc();
                "failed"
            }
        };
        self.metrics.claims.with_label_values(&[outcome]).inc();
        claim.ok()
    }

    /// Returns the reply, and whether it is a denial.
    fn conclude(&self, change: &Change, evidence: &Evidence, origin: Origin) -> (Reply, bool) {
        let namespace = evidence.namespace.name();
        let unread = evidence.unread();
        let verdict =
            self.index.with_layer(namespace, |index| self.policy.judge(change, &evidence.view(index, origin), unread));
        self.record(change, &verdict);
        let cause = describe_failures(evidence);
        cause.iter().for_each(|cause| self.count_incomplete("read", namespace, cause));
        (Reply::of(&verdict, cause.as_deref()), verdict.is_denial())
    }

    /// The namespace has not opted in, or else could not be read.
    pub(super) fn unjudged(&self, evidence: &Evidence) -> Option<Reply> {
        describe_failures(evidence).map(|cause| self.incomplete("read", evidence.namespace.name(), &cause, Mode::Warn))
    }

    fn incomplete(&self, label: &str, namespace: &str, cause: &str, mode: Mode) -> Reply {
        self.count_incomplete(label, namespace, cause);
        Reply { warnings: Vec::from_iter((mode != Mode::Audit).then(|| incomplete_warning(cause))), ..Reply::default() }
    }

    fn count_incomplete(&self, label: &str, namespace: &str, cause: &str) {
        self.metrics.incomplete.with_label_values(&[label]).inc();
        tracing::warn!(namespace, cause = printable(cause), "check incomplete");
    }

    fn record(&self, change: &Change, verdict: &Verdict) {
        /// One write with a thousand containers must not fill the log.
        const MOST_LINES: usize = 20;
        let written = change.object.meta();
        let (namespace, user, dry_run) = (&*written.namespace, &*change.writer.user, change.dry_run);
        for (rule, by) in &verdict.exempted {
            self.metrics.exemptions.with_label_values(&[rule.as_str()]).inc();
            let reason = by.exemption.as_ref().and_then(|exemption| exemption.reason.as_deref());
            tracing::info!(%rule, namespace, object = written.id.to_string(), by = by.id.to_string(), reason, user, dry_run, "exempted");
        }

        let mut announced = Vec::new();
        for (index, judged) in verdict.findings.iter().enumerate() {
            let rule = judged.finding.rule;
            let (outcome, action) = match verdict.mode {
                _ if verdict.denies(judged) => ("denied", "Denied"),
                Mode::Audit => ("audited", "Audited"),
                _ => ("warned", "Warned"),
            };
            self.metrics.findings.with_label_values(&[rule.as_str(), outcome]).inc();
            if index < MOST_LINES {
                let (object, finding) = (written.id.to_string(), judged.finding.message_within(1024));
                tracing::info!(%rule, outcome, namespace, object, user, dry_run, new = judged.is_new, softened = judged.softened.map(tracing::field::debug), finding, "finding");
            }
            // An Event is for a denial, and for what the writer is not shown or cannot read.
            let unseen = verdict.mode == Mode::Audit || written.owner.is_some();
            if !dry_run && (verdict.denies(judged) || (judged.is_new && unseen)) && !announced.contains(&rule) {
                announced.push(rule);
                self.events.offer(Notice::new(written, &judged.finding, action));
            }
        }
    }
}

fn describe_failures(evidence: &Evidence) -> Option<String> {
    let (_, error) = evidence.failures.first_key_value()?;
    let kinds: Vec<&str> = evidence.failures.keys().map(|kind| kind.info().plural).collect();
    Some(format!("{error} on reading {}", kinds.join(", ")))
}
