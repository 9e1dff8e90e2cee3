//! Judges a namespace at rest, for the audit and the file check.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::quality::FixedState;

use super::{Judged, Policy, Softened, Verdict, is_shielded_by_owner};
use crate::model::{Kinds, Object};
use crate::rules::{Finding, Level, RuleId};
use crate::snapshot::View;

impl Policy {
    /// Each finding gets the level that it would have if a write introduced it in an `enforce`
    /// namespace. `unread` are the kinds that could not be read.
    pub fn judge_at_rest(&self, view: &View, unread: Kinds) -> Verdict {
        self.judge_at_rest_listing(usize::MAX, view, unread)
    }

    /// Lists at most `limit` denials, and as many warnings and exemptions. The rest are counted.
    pub fn judge_at_rest_listing(&self, limit: usize, view: &View, unread: Kinds) -> Verdict {
        let (levels, mut verdict) = self.begin_verdict(view.namespace);
        for object in view.all::<Object>() {
            verdict.notices.extend(self.exemption_errors(object.meta()));
        }
        verdict.notices.truncate(limit);
        // A fault of two targets is found from both. Hashes, since there may be very many.
        let mut seen = HashSet::default();
        let mut in_namespace: BTreeMap<Level, usize> = BTreeMap::new();
        self.for_each_target(
            view,
            view.targets().into_iter(),
            &levels,
            &[],
            |mut found, try_fixes| {
                let mut around_target: BTreeMap<(RuleId, Level), usize> = BTreeMap::new();
                found.sort_by_key(|finding| finding.fault.certainty);
                for finding in found {
                    if !seen.insert(FixedState::default().hash_one(finding.identity())) {
                        continue;
                    }
                    if let Some(object) = self.exempting(&finding) {
                        if verdict.exempted.len() < limit {
                            verdict.exempted.push((finding.rule, object.clone()));
                        }
                        continue;
                    }
                    let excuse = excuse(&finding, unread);
                    let mut judged = Judged::new(finding, &levels, false, excuse);
                    let class = (judged.finding.rule, judged.level);
                    let (here, in_all) = (
                        around_target.entry(class).or_default(),
                        in_namespace.entry(judged.level).or_default(),
                    );
                    if *here < class.0.rule().max_per_target && *in_all < limit {
                        *here += 1;
                        *in_all += 1;
                        try_fixes(&mut judged.finding);
                        verdict.findings.push(judged);
                    } else {
                        *verdict.unlisted.entry(class).or_default() += 1;
                    }
                }
            },
        );
        verdict
            .findings
            .sort_by_cached_key(|judged| judged.finding.identity());
        verdict
    }
}

fn excuse(finding: &Finding, unread: Kinds) -> Option<Softened> {
    if !unread.is_disjoint(finding.depends_on()) {
        Some(Softened::Unconfirmed)
    } else if is_written_only_by_controllers(finding) {
        Some(Softened::Owned)
    } else {
        None
    }
}

/// The write of any judged object in a finding can be denied for it, so an owner has to shield them
/// all.
fn is_written_only_by_controllers(finding: &Finding) -> bool {
    finding
        .judged_sites()
        .all(|site| is_shielded_by_owner(&site.object, finding.rule))
}
