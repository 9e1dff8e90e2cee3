//! What the writes of an admitted release need to know of its end state.
//!
//! A [`Plan`] is a set of statements, each kept only as a digest. So it can answer "is this HPA as
//! the release leaves it?", and cannot say what is in the release.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::statement::Statement;
use crate::admission::preserve::is_preserved;
use crate::admission::{EndState, Overlay};
use crate::cluster::Digests;
use crate::manifests::Manifests;
use crate::model::{Kind, Kinds, Meta, Object, RecordedRevision};
use crate::policy::{Change, Changes, Judged, Mode, Policy, Softened, Verdict};
use crate::rules::{Field, Level, Site};
use crate::snapshot::{CountPurpose, View};

/// With more statements than this, Helm's concurrent writes would use up their time on reading.
const LARGE: usize = 200;
/// These keep the plan within the limit on a Lease's annotations.
const MAX_FINDINGS: usize = 2000;
const MAX_DELETIONS: usize = 2000;

#[derive(Default)]
pub struct Plan {
    pub(super) digests: Digests,
}

impl From<Digests> for Plan {
    fn from(digests: Digests) -> Self {
        Self { digests }
    }
}

// Making a plan.
impl Plan {
    pub(super) fn new(is_rollback: bool) -> Self {
        let mut plan = Self::default();
        if is_rollback {
            plan.add(Statement::IsRollback);
        }
        plan
    }

    /// The part for one namespace. `is_complete` says that nothing was left unread there.
    pub(super) fn of_namespace(
        policy: &Policy,
        overlay: &Overlay,
        end: &EndState,
        verdict: &Verdict,
        is_complete: bool,
    ) -> Self {
        let mut plan = Self::default();
        let mut undecided_counts = BTreeSet::new();
        for judged in verdict.findings.iter().take(MAX_FINDINGS) {
            if !is_left_to_its_write(judged) || verdict.mode != Mode::Enforce {
                plan.add(Statement::Reported(&judged.finding));
                continue;
            }
            plan.add(Statement::Undecided(&judged.finding));
            let subject = &judged.finding.fault.subject;
            if subject.field == Field::REPLICAS {
                undecided_counts.insert(&subject.object.id);
            }
        }
        overlay.look(|before, _| {
            if is_complete {
                plan.add(Statement::Judged(before.namespace.name()));
            }
            end.changes().after(before, |after| {
                for change in &end.writes {
                    plan.add_object(&change.object);
                    let meta = change.object.meta();
                    if end.kept_counts.contains(&meta.id) || is_preserved(policy, change, after) {
                        plan.add(Statement::Preserves(meta));
                    }
                    // Under an HPA, a change of the count that was not predicted is still news.
                    let is_count_judged = change.counts().is_some_and(|(stored, written)| {
                        stored != written || !after.is_autoscaled(&meta.id)
                    });
                    if change.count_purpose == CountPurpose::TurnsAutoscalingOn {
                        plan.add(Statement::TurnsAutoscalingOn(meta));
                    } else if is_count_judged && !undecided_counts.contains(&meta.id) {
                        plan.add(Statement::JudgedCount(meta));
                    }
                }
            });
        });
        plan
    }

    pub(super) fn add_object(&mut self, object: &Object) {
        self.add(Statement::Has(object.meta()));
        if object.id().kind.is_judged() {
            self.add(Statement::Leaves(object));
        }
    }

    pub(super) fn add_deletions(&mut self, previous: &RecordedRevision, manifests: &Manifests) {
        let mut dropped = BTreeSet::from_iter(previous.objects.keys().copied());
        for item in manifests.by_namespace().into_values().flatten() {
            dropped.remove(&item.object.meta().digest());
        }
        for object in dropped.into_iter().take(MAX_DELETIONS) {
            self.add(Statement::Deletes(object));
        }
    }

    pub(super) fn append(&mut self, other: Plan) {
        Arc::make_mut(&mut self.digests).extend(other.digests.iter());
    }

    fn add(&mut self, statement: Statement) {
        Arc::make_mut(&mut self.digests).insert(statement.digest());
    }
}

// Using a plan.
impl Plan {
    /// Of the plans for one revision, the one that `change` is most likely part of. There are
    /// several only where two runs of Helm have raced.
    pub(super) fn choose(plans: impl Iterator<Item = Plan>, change: &Change) -> Option<Plan> {
        let candidates = plans.filter(|plan| plan.is_rollback() || plan.has(change.object.meta()));
        // Of equals, this keeps the first, which is the newest.
        candidates.min_by_key(|plan| (!plan.is_rollback(), !plan.has_write(change)))
    }

    pub fn is_rollback(&self) -> bool {
        self.says(Statement::IsRollback)
    }

    pub fn is_large(&self) -> bool {
        self.digests.len() > LARGE
    }

    /// `None` if the plan does not know.
    pub fn preserves(&self, workload: &Meta) -> Option<bool> {
        let is_known = self.says(Statement::Judged(&workload.namespace)) && self.has(workload);
        is_known.then(|| self.says(Statement::Preserves(workload)))
    }

    /// Whether this very write was judged with the release.
    pub fn has_judged(&self, change: &Change) -> bool {
        self.says(Statement::Judged(&change.object.meta().namespace)) && self.has_write(change)
    }

    /// The verdict on one of the release's writes: only what holds in the end state, and is news.
    pub fn judge(&self, policy: &Policy, change: &Change, view: &View, unread: Kinds) -> Verdict {
        let written = change.object.meta();
        let change = &Change {
            count_purpose: self.count_purpose(written),
            ..change.clone()
        };
        let changes = Changes {
            is_release_known: true,
            ..Changes::one(change)
        };
        let mut verdict = policy.judge_changes(changes, view, unread);
        let (is_planned, was_judged) = (self.has_write(change), self.has_judged(change));
        if was_judged {
            verdict.notices.clear();
            verdict.exempted.clear();
        }
        verdict.findings.retain_mut(|judged| {
            let sites = || judged.finding.fault.sites();
            let is_passing = |site: &Site| {
                site.object.id != written.id && self.is_yet_to_change(&site.object, written, view)
            };
            if sites().any(is_passing) {
                return false;
            }
            if self.says(Statement::Undecided(&judged.finding)) {
                return decide(judged, change);
            }
            // A drop of the count cannot always be predicted.
            let is_settled =
                was_judged && sites().all(|site| self.has(&site.object)) && !change.count_falls();
            // The plan may be left over from an earlier revision, and this write a rollback's.
            if !is_planned {
                judged.soften(Softened::UnseenRelease);
            }
            !is_settled && !self.says(Statement::Reported(&judged.finding))
        });
        verdict
    }

    fn says(&self, statement: Statement) -> bool {
        self.digests.contains(&statement.digest())
    }

    fn has(&self, object: &Meta) -> bool {
        self.says(Statement::Has(object))
    }

    /// Whether the release's manifests lead to this very write.
    fn has_write(&self, change: &Change) -> bool {
        let keeps_count = change
            .counts()
            .is_none_or(|(stored, written)| stored == written);
        self.says(Statement::Leaves(&change.object))
            && (keeps_count || self.count_purpose(change.object.meta()) != CountPurpose::Unknown)
    }

    fn count_purpose(&self, workload: &Meta) -> CountPurpose {
        if self.says(Statement::TurnsAutoscalingOn(workload)) {
            CountPurpose::TurnsAutoscalingOn
        } else if self.says(Statement::JudgedCount(workload)) {
            CountPurpose::Judged
        } else {
            CountPurpose::Unknown
        }
    }

    /// Whether the release will still rewrite or delete `other`.
    fn is_yet_to_change(&self, other: &Meta, written: &Meta, view: &View) -> bool {
        if !self.has(other) {
            let is_dropped =
                other.is_in_release_of(written) || self.says(Statement::Deletes(other.digest()));
            return is_dropped && !other.is_kept_by_helm();
        }
        // What Helm has written already is final, even if a mutating webhook has changed it.
        let is_written_later = helm_order(other.id.kind) >= helm_order(written.id.kind);
        let is_final = || {
            view.object(&other.id)
                .found()
                .is_some_and(|it| self.says(Statement::Leaves(it)))
        };
        other.id.kind.is_judged() && is_written_later && !is_final()
    }
}

/// Whether it would be denied, but for something that its object's own write will show.
fn is_left_to_its_write(judged: &Judged) -> bool {
    matches!(
        judged.softened,
        Some(Softened::MayBeMutated | Softened::Unconfirmed | Softened::UnknownRevision)
    )
}

/// Decides a finding that the release's verdict left open, and returns whether it is denied. The
/// writer has had the warning already.
fn decide(judged: &mut Judged, change: &Change) -> bool {
    // It may look old by now, since an earlier write of this release introduced it.
    if judged.softened == Some(Softened::Existing) && !change.is_neutral() {
        (judged.level, judged.softened, judged.is_new) = (Level::Deny, None, true);
    }
    judged.level == Level::Deny
}

/// Helm writes kinds in a fixed order, and custom kinds last.
fn helm_order(kind: Kind) -> usize {
    let order = [
        Kind::Service,
        Kind::DaemonSet,
        Kind::Pod,
        Kind::ReplicationController,
        Kind::ReplicaSet,
        Kind::Deployment,
        Kind::Hpa,
        Kind::StatefulSet,
        Kind::Job,
        Kind::CronJob,
        Kind::Ingress,
    ];
    order
        .iter()
        .position(|known| *known == kind)
        .unwrap_or(order.len())
}
