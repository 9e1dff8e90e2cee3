//! Holds what the guard did with one step against what the controller said of it.

use super::agreement::Agreement;
use super::history::{Release, Variant};
use crate::conformance::judge::{BREAKING, denying_rules};
use crate::conformance::{Admission, Cause};
use crate::rule_of;

/// The rules whose findings a mutating webhook can undo, by changing the pod template.
const TEMPLATE_RULES: [&str; 2] = ["missing-request", "unusable-metric"];

/// How much of a step the guard was shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sight {
    /// kubectl stores no release, and is judged write by write.
    SingleWrites,
    /// Helm's writes, without the Secret of their revision. They must never be denied.
    Unseen,
    /// The Secret, but not the end of the revision that Helm compares it with. The guard may be
    /// uncertain.
    SecretOnly,
    /// The Secret, and the revision that Helm compares it with.
    Whole,
}

/// An install or an upgrade, with the controller's word on the unguarded namespace around it.
pub(super) struct Change<'a> {
    pub variant: Variant,
    pub sight: Sight,
    pub from: Option<&'a Release>,
    pub to: &'a Release,
    pub before: &'a [Cause],
    pub after: &'a [Cause],
    /// Whether the objects may differ from `from`, after an edit by hand or a rollback that failed.
    pub has_drifted: bool,
    /// Whether Helm, unguarded, lowered the count under an HPA with the same pod template or to
    /// below `minReplicas`. It is looked up only for a step that `replicas-overwrite` denied.
    pub overwrites_replicas: bool,
}

impl Change<'_> {
    /// For a step that went through, and left the same objects as the unguarded run.
    pub fn admitted(&self, guard: &Admission) -> Agreement {
        if self.sight == Sight::Unseen && self.after.is_empty() {
            return Agreement::Unseen;
        }
        if self.sight == Sight::Unseen {
            return Agreement::UnseenBroken;
        }
        if self.after.is_empty() {
            if self.is_false_alarm(guard) {
                return Agreement::FalseAlarm;
            }
            return Agreement::Admitted;
        }
        // Shared pods hide every other complaint, so only they are certain to be new.
        let shares = |causes: &[Cause]| causes.contains(&Cause::SharedPods);
        let starts_sharing = shares(self.after) && !shares(self.before);
        if !self.before.is_empty() && !starts_sharing {
            return Agreement::AlreadyBroken;
        }
        // A new template has no pods yet to look for the container in.
        if self.after.iter().all(|cause| *cause == Cause::NoSamples)
            && guard.warns("unusable-metric", "unless it is injected")
        {
            return Agreement::Warned;
        }
        let mut rules = self.after.iter().flat_map(|cause| denying_rules(*cause));
        if self.sight == Sight::SecretOnly && rules.any(|rule| guard.warns(rule, "")) {
            return Agreement::Warned;
        }
        Agreement::Miss
    }

    /// For a step that was denied. `unchanged` is whether the namespace is as it was.
    pub fn denied(&self, guard: &Admission, unchanged: bool) -> Agreement {
        if self.sight == Sight::Unseen {
            return Agreement::UnseenDenied;
        }
        let is_policy = guard.denials.iter().all(|denial| self.is_policy(denial));
        if !is_policy && (self.after.is_empty() || self.changes_only_the_image()) {
            return Agreement::WrongDenial;
        }
        if !is_policy && !self.is_denied_for_its_fault(guard) {
            return Agreement::WrongReason;
        }
        let is_helm = self.sight != Sight::SingleWrites;
        if is_helm && !unchanged && !self.may_deny_at_object(guard) {
            return Agreement::HalfApplied;
        }
        if is_policy {
            return Agreement::Policy;
        }
        if is_helm && unchanged {
            return Agreement::Denied;
        }
        Agreement::DeniedAtObject
    }

    pub fn is_denied_for_its_fault(&self, guard: &Admission) -> bool {
        // The controller names only its first complaint. That can be a fault that was there before,
        // or shared pods, which single writes may not get as far as.
        let is_old = !self.before.is_empty() && !self.after.is_empty();
        if is_old || (self.after.contains(&Cause::SharedPods) && self.sight != Sight::Whole) {
            return BREAKING.iter().any(|rule| guard.denies(rule));
        }
        let mut rules = self.after.iter().flat_map(|cause| denying_rules(*cause));
        rules.any(|rule| guard.denies(rule))
    }

    /// Whether a denial is one that `replicas-overwrite` is meant to give.
    pub fn is_policy(&self, denial: &str) -> bool {
        if rule_of(denial) != Some("replicas-overwrite") {
            return false;
        }
        if self.sight != Sight::SingleWrites {
            return self.overwrites_replicas;
        }
        // For kubectl it is enough that `replicas` is pinned or un-pinned while an HPA stays.
        let Some(from) = self.from else {
            return false;
        };
        (from.autoscaling && self.to.autoscaling) && (from.pinned || self.to.pinned)
    }

    /// Whether the guard could not be certain at the Secret.
    fn may_deny_at_object(&self, guard: &Admission) -> bool {
        if self.is_mutated() && TEMPLATE_RULES.iter().any(|rule| guard.denies(rule)) {
            return true;
        }
        let mut rules = guard.denials.iter().filter_map(|denial| rule_of(denial));
        // A mutating webhook could set the count too.
        let is_in_doubt = self.sight == Sight::SecretOnly || self.is_mutated();
        is_in_doubt && rules.any(|rule| guard.warns(rule, ""))
    }

    /// Only a release that is seen whole is free of the warnings about states on its way.
    fn is_false_alarm(&self, guard: &Admission) -> bool {
        let mut rules = Vec::from(BREAKING);
        rules.push("missing-target");
        if self.is_mutated() {
            rules.retain(|rule| !TEMPLATE_RULES.contains(rule));
        }
        self.sight == Sight::Whole && rules.iter().any(|rule| guard.warns(rule, ""))
    }

    fn is_mutated(&self) -> bool {
        self.variant == Variant::Mutated && self.to.kind == "Deployment"
    }

    fn changes_only_the_image(&self) -> bool {
        let Some(from) = self.from else {
            return false;
        };
        let mut retagged = from.clone();
        retagged.tag = self.to.tag;
        retagged == *self.to && !self.has_drifted
    }
}

#[cfg(test)]
mod tests {
    use super::super::generate;
    use super::super::history::Step;
    use super::*;

    fn stock_release() -> Release {
        let history = generate(1).next().unwrap();
        let mut release = history
            .steps
            .iter()
            .find_map(Step::release)
            .unwrap()
            .clone();
        (release.autoscaling, release.pinned) = (true, false);
        release
    }

    fn upgrade<'a>(from: &'a Release, to: &'a Release, after: &'a [Cause]) -> Change<'a> {
        Change {
            variant: Variant::Default,
            sight: Sight::Whole,
            from: Some(from),
            to,
            before: &[],
            after,
            has_drifted: false,
            overwrites_replicas: false,
        }
    }

    fn says(rule: &str) -> Admission {
        let findings = vec![format!("[{rule}] text")];
        Admission {
            denials: findings.clone(),
            warnings: findings,
        }
    }

    #[test]
    fn every_way_to_disagree_is_told_apart() {
        let from = stock_release();
        let mut to = from.clone();
        to.hpa = "renamed".into();
        let (fault, other) = (says("missing-request"), says("duplicate-hpa"));

        let healthy = upgrade(&from, &to, &[]);
        assert_eq!(healthy.admitted(&says("no-requests")), Agreement::Admitted);
        assert_eq!(healthy.admitted(&fault), Agreement::FalseAlarm);
        assert_eq!(healthy.denied(&fault, true), Agreement::WrongDenial);

        let mut broken = upgrade(&from, &to, &[Cause::NoRequest]);
        assert_eq!(broken.denied(&fault, true), Agreement::Denied);
        assert_eq!(broken.denied(&fault, false), Agreement::HalfApplied);
        assert_eq!(broken.denied(&other, true), Agreement::WrongReason);
        assert_eq!(broken.admitted(&fault), Agreement::Miss);

        broken.sight = Sight::SecretOnly;
        assert_eq!(broken.denied(&fault, false), Agreement::DeniedAtObject);
        assert_eq!(broken.admitted(&fault), Agreement::Warned);
        assert_eq!(broken.admitted(&other), Agreement::Miss);
        let unannounced = Admission {
            warnings: Vec::new(),
            ..fault.clone()
        };
        assert_eq!(broken.denied(&unannounced, false), Agreement::HalfApplied);

        broken.sight = Sight::Unseen;
        assert_eq!(broken.denied(&fault, false), Agreement::UnseenDenied);
        assert_eq!(broken.admitted(&fault), Agreement::UnseenBroken);
    }

    #[test]
    fn helm_may_be_denied_for_its_count_only_if_it_really_overwrites_it() {
        let (from, denial) = (stock_release(), says("replicas-overwrite"));
        let mut to = from.clone();
        to.pinned = true;
        let mut change = upgrade(&from, &to, &[]);
        assert_eq!(change.denied(&denial, true), Agreement::WrongDenial);
        change.overwrites_replicas = true;
        assert_eq!(change.denied(&denial, true), Agreement::Policy);
    }
}
