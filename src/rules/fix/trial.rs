//! Tries a fix before it is offered. It must end its finding, bring no new one, and take no pods
//! away. Where a further edit would see to that, the fix gets it.

use std::collections::{BTreeMap, BTreeSet};

use super::facts::Edited;
use super::{Action, Edit, Fix};
use crate::model::{Hpa, Object};
use crate::rules::{Fault, Finding, Identity, RuleId, Settings, evaluate};
use crate::snapshot::Snapshot;

/// How many further fixes one fix may take in.
const MAX_ADDITIONS: usize = 3;

pub struct Trial<'t, 'a> {
    pub snapshot: &'t Snapshot<'a>,
    pub settings: &'t Settings,
    pub enabled: &'t dyn Fn(RuleId) -> bool,
}

/// Why some edits will not do.
enum Objection {
    FindingRemains,
    LosesPods {
        from: i32,
        to: i32,
        /// Whose maximum takes them.
        by: Option<Box<Hpa>>,
    },
    Brings(Box<Finding>),
}

impl Trial<'_, '_> {
    /// Each trial runs all the rules again, so a target with more findings than this gets none.
    pub const MAX_FINDINGS: usize = 32;

    pub fn check_finding(&self, finding: &mut Finding) {
        // A write that is not made leaves no trace in the facts, so no edit can be seen to end its
        // finding.
        let identity = (!finding.rule.rule().needs_a_write).then(|| finding.identity());
        self.check(&mut finding.fault, identity.as_ref());
    }

    /// Leaves edits only in the fixes that pass. If none does, their words stay, with the catch.
    pub fn check(&self, fault: &mut Fault, to_end: Option<&Identity>) {
        if fault.fixes.iter().all(|fix| fix.edits.is_empty()) {
            return;
        }
        let tried = Vec::from_iter(fault.fixes.drain(..).map(|fix| self.complete(fix, to_end)));
        let has_passed = tried.iter().flatten().any(|fix| !fix.edits.is_empty());
        for outcome in tried {
            match outcome {
                Ok(fix) => fault.fixes.push(fix),
                Err(_) if has_passed => {}
                Err(words) => fault.fixes.push(words.into()),
            }
        }
    }

    /// The fix with all the edits that it needs, or else what can still be said of it.
    fn complete(&self, mut fix: Fix, to_end: Option<&Identity>) -> Result<Fix, String> {
        if fix.edits.is_empty() {
            return Ok(fix);
        }
        for _ in 0..=MAX_ADDITIONS {
            let addition = match self.objection(&fix.edits, to_end) {
                None => return Ok(fix),
                Some(Objection::FindingRemains) => return Err(fix.text),
                Some(Objection::LosesPods { from, to, by }) => match by {
                    Some(hpa) if !fix.edits.iter().any(sets_maximum) => make_room(&hpa, from),
                    _ => {
                        return Err(format!(
                            "{}, though that takes {from} pods to {to}",
                            fix.text
                        ));
                    }
                },
                Some(Objection::Brings(finding)) => match finding.fault.fixes.into_iter().next() {
                    Some(cure) if !cure.edits.is_empty() => cure,
                    _ => {
                        return Err(format!(
                            "{}, though that leads to {}",
                            fix.text, finding.rule
                        ));
                    }
                },
            };
            fix.text = format!("{}, and {}", fix.text, addition.text);
            fix.is_safe &= addition.is_safe;
            fix.edits.extend(addition.edits);
        }
        Err(fix.text)
    }

    fn objection(&self, edits: &[Edit], to_end: Option<&Identity>) -> Option<Objection> {
        let before = self.snapshot.view;
        let edited = Edited::new(before, edits);
        let after = edited.over(before);
        let hpas = edited.objects.iter().filter_map(Object::get::<Hpa>);
        let mut targets = BTreeSet::from_iter(hpas.map(|hpa| &hpa.target));
        targets.insert(self.snapshot.target);

        let (mut earlier, mut later) = (BTreeMap::new(), Vec::new());
        for target in targets {
            let write = self.snapshot.write.filter(|it| it.workload() == target);
            let (old, new) = (
                Snapshot::new(before, target, write),
                Snapshot::new(&after, target, write),
            );
            if let Some(loss) = loss_of_pods(&old, &new) {
                return Some(loss);
            }
            for finding in evaluate(&old, self.settings, self.enabled) {
                earlier.insert(finding.identity(), finding.fault.certainty);
            }
            later.extend(evaluate(&new, self.settings, self.enabled));
        }
        if later.iter().any(|it| Some(&it.identity()) == to_end) {
            return Some(Objection::FindingRemains);
        }
        let new = later.into_iter().find(|it| !it.is_among(&earlier))?;
        Some(Objection::Brings(new.into()))
    }
}

/// A count that falls because the load has is no loss: that is what an HPA is for.
fn loss_of_pods(old: &Snapshot, new: &Snapshot) -> Option<Objection> {
    let from = old.workload.found()?.replicas?.min(old.next_count()?);
    let to = new.next_count()?;
    let by = new.hpas.iter().find(|hpa| hpa.max_replicas < from);
    (to < from).then(|| Objection::LosesPods {
        from,
        to,
        by: by.map(|hpa| Hpa::clone(hpa).into()),
    })
}

fn sets_maximum(edit: &Edit) -> bool {
    matches!(edit.action, Action::SetMaxReplicas(_))
}

fn make_room(hpa: &Hpa, running: i32) -> Fix {
    let text = format!("raise {} to the {running} pods that run", hpa.terms().max);
    Fix::new(
        text,
        [Edit::new(&hpa.meta, Action::SetMaxReplicas(running))],
    )
}
