//! Why a write is not denied for a finding that it introduces, and what to do if it is.

use super::{Change, Changes, Policy, Softened, is_shielded_by_owner};
use crate::model::{Kind, Kinds, Object, Workload};
use crate::rules::{Action, Fault, Field, Finding, Fix, kubectl};

const ARGO_CD: &[&str] = &["argocd-*"];
/// These write a set of manifests one by one, and delete what was dropped last.
const APPLIERS: &[&str] = &[
    "kubectl",
    "kubectl-client-side-apply",
    "kubectl-replace",
    "kustomize-controller",
    "argocd-*",
];

impl Policy {
    pub fn is_by_helm(&self, change: &Change) -> bool {
        change.writer.is_one_of(&self.settings.helm_managers)
    }

    /// Why none of the writes that introduce a finding may be denied for it.
    pub(super) fn shared_excuse(
        &self,
        changes: Changes,
        causes: &[&Change],
        finding: &Finding,
        unread: Kinds,
    ) -> Option<Softened> {
        // The Namespace could lift any rule.
        if !unread.is_disjoint(finding.depends_on() | Kind::Namespace) {
            return Some(Softened::Unconfirmed);
        }
        if causes.iter().any(|change| change.is_rollback) {
            return Some(Softened::Rollback);
        }
        let excuses: Option<Vec<Softened>> = causes
            .iter()
            .map(|change| self.excuse(changes, change, finding))
            .collect();
        excuses?.first().copied()
    }

    fn excuse(&self, changes: Changes, change: &Change, finding: &Finding) -> Option<Softened> {
        let spans_objects = !finding.fault.related.is_empty();
        if is_shielded_by_owner(change.object.meta(), finding.rule) {
            Some(Softened::Owned)
        } else if self.may_be_fixed_next(changes, change, finding) {
            Some(Softened::ApplyOrder)
        } else if change.dry_run && spans_objects && change.writer.is_one_of(&self.dry_run_managers)
        {
            Some(Softened::SetDryRun)
        } else {
            None
        }
    }

    /// Whether the same release may be about to fix or delete another object of the finding.
    fn may_be_fixed_next(&self, changes: Changes, change: &Change, finding: &Finding) -> bool {
        let by_helm = self.is_by_helm(change);
        let mut sites = finding.fault.sites();
        match &change.object {
            // These tools write an HPA before a StatefulSet or a custom resource. What pods a
            // custom resource will make is unknown even in a known release.
            Object::Hpa(_) if by_helm || change.writer.is_one_of(ARGO_CD) => sites.any(|site| {
                let kind = site.object.id.kind;
                let is_unseen = kind == Kind::Other
                    || (!changes.is_release_known
                        && matches!(kind, Kind::StatefulSet | Kind::Rollout));
                is_unseen
                    && matches!(
                        site.field,
                        Field::Template | Field::Container(_) | Field::POD_LABELS
                    )
            }),
            _ => false,
        }
    }

    pub(super) fn adapt_fixes_to_denial(
        &self,
        changes: Changes,
        causes: &[&Change],
        fault: &mut Fault,
    ) {
        // A denied write takes no pods, so there are none to put back.
        let scales_back = |fix: &Fix| {
            fix.edits
                .iter()
                .any(|it| matches!(it.action, Action::Scale(_)))
        };
        if fault.subject.field == Field::REPLICAS && !fault.fixes.iter().all(scales_back) {
            fault.fixes.retain(|fix| !scales_back(fix));
        }
        if let [change] = causes
            && !changes.is_release_known
        {
            self.offer_deleting_the_hpa(change, fault);
        }
    }

    /// A workload's update may be right for the HPA that the same apply brings, or for none at all.
    fn offer_deleting_the_hpa(&self, change: &Change, fault: &mut Fault) {
        // Whoever drops the count from a manifest is not about to do without the HPA.
        if !matches!(change.stored, Some(Object::Workload(_))) || change.drops_count() {
            return;
        }
        let hpas: Vec<_> = fault
            .sites()
            .filter(|site| site.object.id.kind.is_autoscaler())
            .collect();
        let [hpa] = hpas[..] else { return };
        if !change.writer.is_one_of(APPLIERS) {
            return;
        }
        let or_changing = if matches!(hpa.field, Field::Metric(_)) {
            " (likewise to change its metrics)"
        } else {
            ""
        };
        let command = kubectl("delete", &hpa.object, []);
        let kind = if hpa.object.id.kind == Kind::Hpa {
            "HPA"
        } else {
            "ScaledObject"
        };
        let fix =
            format!("if you are removing the {kind}, delete it first{or_changing}: `{command}`");
        // A manifest that has set a count all along is more likely applied again than rid of its
        // HPA, and deleting that would let it take the pods.
        let stored = change.stored.as_ref().and_then(Object::get::<Workload>);
        let was_pinned = stored.is_some_and(|workload| workload.declared.is_some());
        let is_unlikely = was_pinned && fault.subject.field == Field::REPLICAS;
        let place = if is_unlikely { fault.fixes.len() } else { 0 };
        fault.fixes.insert(place, fix.into());
    }
}
