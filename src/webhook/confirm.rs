//! Judges a write on live reads, and claims the target of an HPA that is about to be admitted.

use std::sync::Arc;

use futures::future::OptionFuture;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Guard;
use super::reply::Reply;
use crate::cluster::{Claim, Reader};
use crate::metrics::{ClaimOutcome, Lack};
use crate::model::{Hpa, Kind, Kinds, Object};
use crate::policy::{Change, Mode};
use crate::rules::{Level, RuleId};
use crate::snapshot::Origin;

impl Guard {
    /// `None` if the namespace turns out not to have opted in.
    pub(super) async fn confirm(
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
        let reply = self.conclude(change, &evidence, Origin::Cluster);
        if let (Some(Claim::Held(held)), Some(hpa), false) = (claim, claimant, reply.denial.is_some() || doomed) {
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
        let retargets = change.stored.as_ref().and_then(Object::get::<Hpa>).is_none_or(|stored| !stored.aims_like(hpa));
        let matters = reader.look(|view| {
            self.policy.levels_in(view.namespace).0.of(RuleId::DuplicateHpa) != Level::Off
                && view.environment.resolves(&hpa.target)
        });
        (retargets && matters && !change.dry_run).then_some(hpa)
    }

    async fn claim(&self, hpa: &Arc<Hpa>, deadline: Instant) -> Option<Claim> {
        let claim = self.claims.take(hpa, deadline).await;
        let outcome = match &claim {
            Ok(Claim::Held(_)) => ClaimOutcome::Held,
            Ok(Claim::Contested(_)) => ClaimOutcome::Contested,
            // Stored duplicates are still found. Only a race could slip by, and the writer can do nothing about it.
            Err(error) => {
                tracing::warn!(%error, "cannot claim an HPA's target, so a racing duplicate would go unnoticed");
                self.metrics.incomplete.inc(Lack::Claim);
                ClaimOutcome::Failed
            }
        };
        self.metrics.claims.inc(outcome);
        claim.ok()
    }
}
