//! What a change to a LimitRange, a quota or a Namespace does to the objects that are there already.

use std::collections::BTreeMap;

use super::{EndState, Overlay, applied_namespace};
use crate::model::{Kind, Kinds, Meta};
use crate::policy::{Judged, Softened};
use crate::rules::{Field, Site};
use crate::snapshot::View;

impl Overlay<'_> {
    /// The webhook is not sent those writes, so these findings only warn.
    pub fn side_effects(&self, end: &EndState) -> Vec<Judged> {
        let causes = self.changed_surroundings(Kind::LimitRange | Kind::ResourceQuota);
        if causes.is_empty() {
            return Vec::new();
        }
        let before = self
            .reader
            .look(|view| self.policy.judge_at_rest(view, Kinds::empty()));
        let before = before
            .findings
            .iter()
            .map(|it| (it.finding.identity(), it.finding.fault.certainty));
        let before = BTreeMap::from_iter(before);
        let judge = |after: &View| self.policy.judge_at_rest(after, Kinds::empty()).findings;
        let mut findings = self.look(|view, _| end.changes().after(view, judge));
        findings.retain(|it| {
            !it.finding.is_among(&before) && end.changes().involved_in(&it.finding).next().is_none()
        });
        for judged in &mut findings {
            judged.soften(Softened::Uncertain);
            let fault = &mut judged.finding.fault;
            // A report shows a finding in a file, and only its cause is in one.
            if !causes.iter().any(|it| fault.involves(&it.id)) {
                let site = |object: &Meta| Site {
                    object: object.clone(),
                    field: Field::Name,
                };
                let mut causes = causes.iter().filter(|it| it.id.kind != Kind::ResourceQuota);
                fault.related.extend(causes.next().map(site));
            }
        }
        findings
    }

    pub(super) fn changes_pod_surroundings(&self) -> bool {
        !self
            .changed_surroundings(Kind::LimitRange.into())
            .is_empty()
    }

    /// The changed objects of these kinds, and the Namespace if its labels or annotations change.
    fn changed_surroundings(&self, kinds: Kinds) -> Vec<Meta> {
        let changes = self.writes.values().map(|write| &write.change);
        let changed = changes.filter(|it| kinds.contains(it.object.id().kind) && !it.is_neutral());
        let namespace = self.reader.look(|view| {
            let written = self.manifests.namespace_named(view.namespace.name())?;
            let is_changed = applied_namespace(view.namespace, Some(written)) != *view.namespace;
            is_changed.then(|| written.meta.clone())
        });
        changed
            .map(|it| it.object.meta().clone())
            .chain(namespace)
            .collect()
    }
}
