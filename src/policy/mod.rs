//! What a finding leads to: modes, levels, exemptions, and new findings against old ones.

mod admission;
mod levels;
mod standing;
#[cfg(test)]
mod tests;

pub use admission::{Change, Verdict};
pub use levels::{Levels, Mode, RuleLevel};

use crate::model::{Meta, Name, Namespace, ObjectRef, keys};
use crate::rules::{self, Finding, Level, RuleId, Settings};
use crate::snapshot::{Snapshot, Update, View};

/// An install's configuration.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub levels: Levels,
    pub overrides_forbidden: bool,
    /// Field managers that dry-run a whole set of objects before they apply any of it.
    pub dry_run_managers: Vec<String>,
    /// Never judged, whatever their labels say.
    pub excluded_namespaces: Vec<Name>,
    pub settings: Settings,
}

/// A finding, with what it leads to in an `enforce` namespace.
#[derive(Clone, Debug)]
pub struct Judged {
    pub finding: Finding,
    /// `Warn` or `Deny`.
    pub level: Level,
    /// Why a rule at `deny` only warns here.
    pub softened: Option<Softened>,
    /// The write under review brings it about.
    pub is_new: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Softened {
    /// The rule itself is not sure.
    Advisory,
    /// It was there before the write.
    Existing,
    /// Something that it rests on could not be read.
    Unconfirmed,
    /// A controller wrote the object, and could neither see nor fix a denial.
    Owned,
    /// The same release may be about to fix the other object.
    ApplyOrder,
    /// The same set of objects may fix the other one, but a dry run stores neither.
    SetDryRun,
}

impl Policy {
    pub fn mode(&self, namespace: &Namespace) -> Mode {
        if self.excluded_namespaces.contains(namespace.name()) { Mode::Off } else { Mode::of(namespace) }
    }

    /// The levels in force in a namespace, and what is wrong with its annotation.
    pub fn levels_in(&self, namespace: &Namespace) -> (Levels, Vec<String>) {
        match &namespace.rule_levels {
            Some(annotation) if !self.overrides_forbidden => self.levels.overridden_by(annotation),
            Some(_) => (self.levels, vec!["this install does not let namespaces change rule levels".to_owned()]),
            None => (self.levels, Vec::new()),
        }
    }

    /// Whether this object's annotation lifts the rule.
    pub fn exempts(&self, object: &Meta, rule: RuleId) -> bool {
        !self.settings.exemptions_forbidden && object.ignored().any(|id| id == rule.as_str())
    }

    /// The object whose annotation lifts a finding, if any.
    pub fn exempting<'f>(&self, finding: &'f Finding) -> Option<&'f Meta> {
        finding.fault.sites().map(|site| &site.object).find(|object| self.exempts(object, finding.rule))
    }

    /// What is wrong with a namespace's mode label and its rules annotation.
    fn namespace_errors(namespace: &Namespace, annotation_errors: Vec<String>) -> Vec<String> {
        let id = &namespace.meta.id;
        let label = namespace.labels.get(keys::MODE).filter(|label| Mode::named(label).is_none());
        let mode = label.map(|label| {
            format!("{} of {id} is {label:?}, which acts as warn; use enforce, warn, audit or off", keys::MODE)
        });
        let levels = annotation_errors.into_iter().map(|error| format!("{} of {id}: {error}", keys::RULES));
        mode.into_iter().chain(levels).collect()
    }

    /// What is wrong with an object's `hpa-guard.io/ignore` annotation.
    fn exemption_errors(&self, object: &Meta) -> Vec<String> {
        let errors = match self.settings.exemptions_forbidden && object.exemption.is_some() {
            true => vec!["this install forbids exemptions".to_owned()],
            false => object.ignored().filter_map(|id| Some(id.parse::<RuleId>().err()?.to_string())).collect(),
        };
        errors.into_iter().map(|error| format!("{} of {}: {error}", keys::IGNORE, object.id)).collect()
    }

    /// The findings around `targets`, each once, in a stable order. `trim` sees those of one target at a time.
    fn findings<'t>(
        &self,
        view: &View,
        targets: impl IntoIterator<Item = &'t ObjectRef>,
        levels: &Levels,
        update: Option<&Update>,
        trim: impl Fn(&mut Vec<Finding>),
    ) -> Vec<Finding> {
        let mut findings = Vec::new();
        for target in targets {
            let snapshot = Snapshot::new(view, target, update);
            let mut found = rules::evaluate(&snapshot, &self.settings, |rule| levels.of(rule) != Level::Off);
            trim(&mut found);
            findings.append(&mut found);
        }
        // Of two that are the same, the certain one stays.
        findings.sort_by_cached_key(|finding| (finding.identity(), finding.fault.advisory));
        findings.dedup_by_key(|finding| finding.identity());
        findings
    }
}

impl Judged {
    fn new(finding: Finding, levels: &Levels, is_new: bool, excuse: Option<Softened>) -> Self {
        let configured = levels.of(finding.rule);
        let softened =
            finding.fault.advisory.then_some(Softened::Advisory).or(excuse).filter(|_| configured == Level::Deny);
        Self { level: if softened.is_some() { Level::Warn } else { configured }, finding, softened, is_new }
    }
}

/// Whether a controller's ownership of `object` turns this rule's denial into a warning.
fn is_shielded_by_owner(object: &Meta, rule: RuleId) -> bool {
    // These three damage something else that works, so they hold even against a controller.
    object.owner.is_some() && !matches!(rule, RuleId::DuplicateHpa | RuleId::OverlappingHpa | RuleId::ReplicasOverwrite)
}
