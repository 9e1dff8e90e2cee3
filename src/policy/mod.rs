//! What a finding leads to: modes, levels, exemptions, and new findings against old ones.
//!
//! ```text
//! Changes + View --judge_changes--> Verdict     writes: only what they introduce can be denied
//!           View --judge_at_rest--> Verdict     the audit and files: as if all were written anew
//! ```
//!
//! A [`Verdict`] holds each finding as [`Judged`]: with its level, and why it may only warn.

mod at_rest;
mod changes;
mod excuses;
mod exemptions;
mod levels;
mod options;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use changes::{Change, Changes, Templates};
pub use levels::{Levels, Mode, RuleLevel};
pub use options::Options;

use crate::model::{Meta, Name, Namespace, ObjectRef, keys};
use crate::rules::{self, Finding, Level, RuleId, Settings, Trial};
use crate::snapshot::{AffinityIndex, MAX_NEIGHBOURS, Snapshot, View, Write};
use crate::text::counted;

/// An install's configuration.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub levels: Levels,
    pub overrides_forbidden: bool,
    /// Field managers that dry-run a whole set of objects before they apply any of it.
    pub dry_run_managers: Vec<String>,
    /// Never judged, whatever their labels say.
    pub excluded_namespaces: Vec<Name>,
    /// A Helm release whose Secret is in one of these is judged wherever it writes.
    pub helm_storage_namespaces: Vec<Name>,
    pub settings: Settings,
}

/// Counts of findings.
pub type Unlisted = BTreeMap<(RuleId, Level), usize>;

#[derive(Debug)]
pub struct Verdict {
    pub mode: Mode,
    pub findings: Vec<Judged>,
    /// How many more there are than `findings` lists.
    pub unlisted: Unlisted,
    /// Each with the object whose annotation lifted it.
    pub exempted: Vec<(RuleId, Meta)>,
    /// Mistakes in hpa-guard's own labels and annotations.
    pub notices: Vec<String>,
}

impl Verdict {
    pub fn is_empty(&self) -> bool {
        self.findings.is_empty() && self.notices.is_empty()
    }

    pub fn denies(&self, judged: &Judged) -> bool {
        self.mode == Mode::Enforce && judged.level == Level::Deny
    }

    pub fn denials(&self) -> impl Iterator<Item = &Finding> {
        self.findings
            .iter()
            .filter(|judged| self.denies(judged))
            .map(|judged| &judged.finding)
    }

    /// The findings that `enforce` mode denies, whatever the mode is.
    pub fn would_deny(&self) -> impl Iterator<Item = &Finding> {
        self.findings
            .iter()
            .filter(|judged| judged.level == Level::Deny)
            .map(|judged| &judged.finding)
    }

    /// A note on each rule that has more findings than are listed.
    pub fn unlisted_notes(&self) -> impl Iterator<Item = String> {
        self.unlisted.iter().map(|((rule, level), count)| {
            let noun = if *level == Level::Deny {
                "more denial"
            } else {
                "more warning"
            };
            format!("not listed: {} of {rule}", counted(*count, noun))
        })
    }

    /// Makes every denial a warning.
    pub fn soften_all(&mut self, why: Softened) {
        for judged in &mut self.findings {
            judged.soften(why);
        }
    }

    pub fn is_denial(&self) -> bool {
        self.denials().next().is_some()
    }
}

/// A finding, with what it leads to in an `enforce` namespace.
#[derive(Clone, Debug)]
pub struct Judged {
    pub finding: Finding,
    /// `Warn` or `Deny`.
    pub level: Level,
    /// Why a rule at `deny` only warns here.
    pub softened: Option<Softened>,
    /// The changes under review introduce it.
    pub is_new: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Softened {
    /// The rule itself is not sure.
    Uncertain,
    /// It was there before the write.
    Existing,
    /// Something that it depends on could not be read.
    Unconfirmed,
    /// A controller wrote the object, and could neither see nor fix a denial.
    Owned,
    /// The same release may be about to fix the other object.
    ApplyOrder,
    /// The same set of objects may fix the other one, but a dry run stores neither.
    SetDryRun,
    /// The write returns to what has run before.
    Rollback,
    /// Helm makes a write that no release Secret has announced, so it may be a rollback's.
    UnseenRelease,
    /// What Helm sends depends on a revision that the guard did not see. The object's own write
    /// will decide.
    UnknownRevision,
    /// A mutating webhook may still change the object, so its own write will decide.
    MayBeMutated,
}

impl Policy {
    /// The default levels, which no annotation changes. It finds causes that others have silenced.
    pub fn unsparing() -> Self {
        let settings = Settings {
            exemptions_forbidden: true,
            ..Settings::default()
        };
        Self {
            overrides_forbidden: true,
            settings,
            ..Self::default()
        }
    }

    /// Whether the namespace is never judged, whatever its labels say.
    pub fn excludes(&self, namespace: &Name) -> bool {
        namespace.is_empty() || self.excluded_namespaces.contains(namespace)
    }

    pub fn mode(&self, namespace: &Namespace) -> Mode {
        if self.excludes(namespace.name()) {
            Mode::Off
        } else {
            Mode::of(namespace)
        }
    }

    /// The levels in force in a namespace, and what is wrong with its annotation.
    pub fn levels_in(&self, namespace: &Namespace) -> (Levels, Vec<String>) {
        match &namespace.rule_levels {
            Some(annotation) if !self.overrides_forbidden => self.levels.overridden_by(annotation),
            Some(_) => (
                self.levels,
                vec!["this install does not let namespaces change rule levels".to_owned()],
            ),
            None => (self.levels, Vec::new()),
        }
    }

    /// The levels in force, and a verdict that holds only what is wrong with the namespace's own
    /// settings.
    fn begin_verdict(&self, namespace: &Namespace) -> (Levels, Verdict) {
        let (levels, errors) = self.levels_in(namespace);
        let id = &namespace.meta.id;
        let mut notices = Vec::new();
        if let Some(label) = namespace.labels.get(keys::MODE)
            && Mode::named(label).is_none()
        {
            notices.push(format!(
                "{} of {id} is {label:?}, which acts as warn; use enforce, warn, audit or off",
                keys::MODE
            ));
        }
        notices.extend(
            errors
                .into_iter()
                .map(|error| format!("{} of {id}: {error}", keys::RULES)),
        );
        (
            levels,
            Verdict {
                mode: self.mode(namespace),
                findings: Vec::new(),
                unlisted: Unlisted::new(),
                exempted: Vec::new(),
                notices,
            },
        )
    }

    /// Hands the findings around each of `targets` to `take`, with a way to try the fixes of those
    /// that it will show. `writes` are sorted by workload.
    fn for_each_target<'t>(
        &self,
        view: &View,
        targets: impl ExactSizeIterator<Item = &'t ObjectRef>,
        levels: &Levels,
        writes: &[Write],
        mut take: impl FnMut(Vec<Finding>, &dyn Fn(&mut Finding)),
    ) {
        let (index, indexed);
        let view = if targets.len() > MAX_NEIGHBOURS + 1 {
            index = AffinityIndex::of(view);
            indexed = View {
                affinities: Some(&index),
                ..view.clone()
            };
            &indexed
        } else {
            view
        };
        for target in targets {
            let write = writes.binary_search_by_key(&target, Write::workload);
            let snapshot =
                Snapshot::new(view, target, write.ok().and_then(|index| writes.get(index)));
            let enabled = &|rule| levels.of(rule) != Level::Off;
            let findings = rules::evaluate(&snapshot, &self.settings, enabled);
            if findings.len() > Trial::MAX_FINDINGS {
                take(findings, &|finding| finding.fault.drop_edits());
                continue;
            }
            let trial = Trial {
                snapshot: &snapshot,
                settings: &self.settings,
                enabled,
            };
            take(findings, &|finding| trial.check_finding(finding));
        }
    }
}

impl Judged {
    /// Makes a denial a warning.
    pub fn soften(&mut self, why: Softened) {
        if self.level == Level::Deny {
            (self.level, self.softened) = (Level::Warn, Some(why));
        }
    }

    fn new(finding: Finding, levels: &Levels, is_new: bool, excuse: Option<Softened>) -> Self {
        let configured = levels.of(finding.rule);
        let softened = match configured {
            Level::Deny if !finding.fault.is_certain() => Some(Softened::Uncertain),
            Level::Deny => excuse,
            Level::Warn | Level::Off => None,
        };
        Self {
            level: if softened.is_some() {
                Level::Warn
            } else {
                configured
            },
            finding,
            softened,
            is_new,
        }
    }
}

/// Whether an owner of `object` turns this rule's denial into a warning.
fn is_shielded_by_owner(object: &Meta, rule: RuleId) -> bool {
    object.owner.is_some() && !rule.rule().denies_owned_objects
}
