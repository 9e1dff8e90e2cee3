//! Judges one write: only what it brings about can be denied.

use std::collections::BTreeSet;

use super::{Judged, Levels, Mode, Policy, Softened, is_shielded_by_owner};
use crate::model::{Kind, Kinds, Meta, Object, ObjectRef, Workload};
use crate::rules::{Field, Finding, Identity, Level, RuleId};
use crate::snapshot::{Inventory, Layer, Update, View, Writer};

/// Field managers that write an HPA before a StatefulSet or a custom resource of the same release.
const HPA_FIRST_MANAGERS: [&str; 3] = ["helm", "helm-controller", "argocd-controller"];

pub struct Change {
    pub object: Object,
    /// `None` on create.
    pub stored: Option<Object>,
    /// Whether anything in a workload's pod template changes, the image included.
    pub changes_template: bool,
    pub writer: Writer,
    pub dry_run: bool,
}

impl Change {
    /// Whether it leaves alone everything that a rule reads, as a new image does.
    pub fn is_neutral(&self) -> bool {
        match (&self.object, &self.stored) {
            (Object::Workload(new), Some(Object::Workload(old))) => new.reads_the_same(old),
            (new, old) => old.as_ref() == Some(new),
        }
    }

    fn is_by(&self, managers: &[impl AsRef<str>]) -> bool {
        self.writer.manager.as_ref().is_some_and(|manager| managers.iter().any(|known| known.as_ref() == manager))
    }
}

#[derive(Debug)]
pub struct Verdict {
    pub mode: Mode,
    pub findings: Vec<Judged>,
    /// Each with the object whose annotation lifted it.
    pub exempted: Vec<(RuleId, Meta)>,
    /// Mistakes in hpa-guard's own labels and annotations.
    pub notices: Vec<String>,
}

impl Verdict {
    pub fn denies(&self, judged: &Judged) -> bool {
        self.mode == Mode::Enforce && judged.level == Level::Deny
    }

    #[cfg(any(test, fuzzing))]
    pub fn is_denial(&self) -> bool {
        self.findings.iter().any(|judged| self.denies(judged))
    }
}

impl Policy {
    /// `view` is the namespace without the write. `unread` are the kinds for which it may be out of date.
    pub fn judge(&self, change: &Change, view: &View, unread: Kinds) -> Verdict {
        let (levels, annotation_errors) = self.levels_in(view.namespace);
        let mut verdict = Verdict {
            mode: self.mode(view.namespace),
            findings: Vec::new(),
            exempted: Vec::new(),
            notices: Self::namespace_errors(view.namespace, annotation_errors),
        };
        verdict.notices.extend(self.exemption_errors(change.object.meta()));
        let stored = change.stored.as_ref().and_then(Object::get::<Workload>);
        let update =
            stored.map(|stored| Update { stored, changes_template: change.changes_template, writer: &change.writer });
        let (near, findings) = with_object(view, &change.object, |view| {
            let near = view.targets_near(&change.object);
            let findings = self.involving(&change.object, view, &near, &levels, update.as_ref());
            (near, findings)
        });
        if findings.is_empty() {
            return verdict;
        }

        let earlier = (!change.is_neutral()).then(|| self.earlier(change, view, near, &levels));
        for finding in findings {
            if let Some(object) = self.exempting(&finding) {
                verdict.exempted.push((finding.rule, object.clone()));
                continue;
            }
            let runs_already = finding.fault.observed && matches!(change.object, Object::Workload(_));
            let is_new = !runs_already && earlier.as_ref().is_some_and(|earlier| !finding.identity().is_in(earlier));
            let excuse = if is_new { self.excuse(change, &finding, unread) } else { Some(Softened::Existing) };
            verdict.findings.push(Judged::new(finding, &levels, is_new, excuse));
        }
        verdict
    }

    fn involving(
        &self,
        object: &Object,
        view: &View,
        targets: &[ObjectRef],
        levels: &Levels,
        update: Option<&Update>,
    ) -> Vec<Finding> {
        self.findings(view, targets, levels, update, |found| found.retain(|it| it.fault.involves(object.id())))
    }

    /// The findings that the stored object has on the same evidence, around its own targets and around `targets`.
    fn earlier(
        &self,
        change: &Change,
        view: &View,
        mut targets: Vec<ObjectRef>,
        levels: &Levels,
    ) -> BTreeSet<Identity> {
        let Some(stored) = &change.stored else { return BTreeSet::new() };
        with_object(view, stored, |view| {
            targets.extend(view.targets_near(stored));
            targets.sort();
            targets.dedup();
            let mut findings = self.involving(stored, view, &targets, levels, None);
            // A changed template has no pods yet, so the old one must be seen without its pods as well.
            if matches!(stored, Object::Workload(_)) {
                let nothing = Inventory::default();
                let podless = view.under(Layer::new(&nothing, Kinds::of(&[Kind::Pod])));
                findings.extend(self.involving(stored, &podless, &targets, levels, None));
            }
            findings.iter().map(Finding::identity).collect()
        })
    }

    /// Why a new finding must not be denied all the same.
    fn excuse(&self, change: &Change, finding: &Finding, unread: Kinds) -> Option<Softened> {
        let written = change.object.meta();
        let fault = &finding.fault;
        let in_later_template = fault.related.iter().any(|site| {
            matches!(site.object.id.kind, Kind::StatefulSet | Kind::Rollout | Kind::Other)
                && (matches!(site.field, Field::Template | Field::Container(_) | Field::POD_LABELS))
        });
        // The namespace could lift any rule.
        let rests_on = finding.rule.rule().rests_on.union(Kinds::of(&[Kind::Namespace]));

        if unread.intersects(rests_on) {
            Some(Softened::Unconfirmed)
        } else if is_shielded_by_owner(written, finding.rule) {
            Some(Softened::Owned)
        } else if written.id.kind == Kind::Hpa && in_later_template && change.is_by(&HPA_FIRST_MANAGERS) {
            Some(Softened::ApplyOrder)
        } else if change.dry_run && !fault.related.is_empty() && change.is_by(&self.dry_run_managers) {
            Some(Softened::SetDryRun)
        } else {
            None
        }
    }
}

/// Looks at the namespace as it is with `object` in it.
fn with_object<T>(view: &View, object: &Object, look: impl FnOnce(&View) -> T) -> T {
    // After a new image the view has these facts already, and a layer less makes each query cheaper.
    if view.object(object.id()).found() == Some(object) {
        return look(view);
    }
    look(&view.under(Layer::new(&Inventory::from_iter([object.clone()]), Kinds::NONE)))
}
