//! Judges a namespace at rest, for the audit and the file check.

use super::{Judged, Policy, Softened, is_shielded_by_owner};
use crate::model::{Kinds, Meta, Object};
use crate::rules::{Finding, RuleId};
use crate::snapshot::View;

#[derive(Debug, Default)]
pub struct Standing {
    /// Each at the level that it would get if a write brought it about in an `enforce` namespace.
    pub findings: Vec<Judged>,
    /// Each with the object whose annotation lifted it.
    pub exempted: Vec<(RuleId, Meta)>,
    /// Mistakes in hpa-guard's own labels and annotations.
    pub notices: Vec<String>,
}

impl Policy {
    /// The namespace's mode plays no part. `unread` are the kinds that could not be read.
    pub fn standing(&self, view: &View, unread: Kinds) -> Standing {
        let (levels, annotation_errors) = self.levels_in(view.namespace);
        let mut standing =
            Standing { notices: Self::namespace_errors(view.namespace, annotation_errors), ..Standing::default() };
        standing
            .notices
            .extend(view.all::<Object>().into_iter().flat_map(|object| self.exemption_errors(object.meta())));
        for finding in self.findings(view, view.targets(), &levels, None, limit_pairs) {
            if let Some(object) = self.exempting(&finding) {
                standing.exempted.push((finding.rule, object.clone()));
                continue;
            }
            let unconfirmed = unread.intersects(finding.rule.rule().rests_on).then_some(Softened::Unconfirmed);
            let owned = is_shielded_by_owner(&finding.fault.subject.object, finding.rule).then_some(Softened::Owned);
            standing.findings.push(Judged::new(finding, &levels, false, unconfirmed.or(owned)));
        }
        standing
    }
}

/// Workloads that share a selector have a finding for each pair of them. A few for each name them all.
fn limit_pairs(findings: &mut Vec<Finding>) {
    const MOST: usize = 16;
    for rule in [RuleId::OverlappingHpa, RuleId::ForeignPods] {
        let mut count = 0;
        findings.retain(|finding| {
            count += usize::from(finding.rule == rule);
            finding.rule != rule || count <= MOST
        });
    }
}
