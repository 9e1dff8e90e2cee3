//! What `check` and `audit` found, and the formats in which they say it.
//!
//! A report holds users' text as it came. Each format makes it harmless in its own way.

mod exemptions;
mod fingerprint;
mod github;
mod html;
mod json;
mod junit;
mod location;
mod markdown;
mod output;
mod overview;
mod repeats;
mod sarif;
#[cfg(test)]
mod tests;
mod text;

pub use exemptions::{ExemptionRow, Handover};
pub use fingerprint::Fingerprint;
pub use html::{STYLE, section as section_as_html};
pub use json::{fixes_as_json, owner_as_json};
pub use location::Location;
pub use output::Output;
pub use overview::{Bar, Section};
pub use sarif::{FileFix, Replacement};

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Meta, Name, Owner};
use crate::policy::{Judged, Softened};
use crate::rules::diagnoses::BlockerId;
use crate::rules::{Fix, Key, Level, RuleId, Site, any_of, kubectl};

/// What a finding is filed under: a rule, or what only the `audit` command sees in a live HPA.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Rule(RuleId),
    /// The HPA calls itself broken, and no rule says why.
    HpaStatus,
    /// A diagnosis shows that something holds it back right now.
    HpaStuck,
}

impl Topic {
    pub fn id(self) -> &'static str {
        match self {
            Self::Rule(rule) => rule.as_str(),
            Self::HpaStatus => "hpa-status",
            Self::HpaStuck => "hpa-stuck",
        }
    }
}

#[derive(Debug, Default)]
pub struct Report {
    /// What was looked at, as it ends the last line: "12 objects in 3 files".
    pub scope: String,
    /// For an audit: which cluster, and when.
    pub origin: Option<String>,
    /// The same as `scope` for `check`, whose sets add up.
    pub tally: Option<Tally>,
    /// The releases that were judged, and whether any could not be.
    pub releases: BTreeSet<String>,
    pub lacks_releases: bool,
    /// Where a loose file was passed over: the namespace and name of each object in the others.
    pub readable_objects: Option<BTreeSet<(String, String)>>,
    /// The charts, kustomizations and files that were passed over. A note says why.
    pub not_checked: Vec<String>,
    /// Which policy a command took from where: "the policy of values.yaml".
    pub policy: Option<String>,
    /// How many findings a baseline hides.
    pub baselined: usize,
    /// What `--fix` did, as it ends the last line: "Fixed 2 findings."
    pub fix_summary: Option<String>,
    /// The files or namespaces that were looked at. In JUnit a clean one is a test that passed.
    pub checked: Vec<String>,
    /// What comes before the findings, in the formats that are for people.
    pub preface: Vec<Section>,
    /// With `--group-by`, the group of each namespace.
    pub groups: BTreeMap<Name, String>,
    pub bars: Vec<Bar>,
    pub findings: Vec<Entry>,
    /// Each with the object whose annotation lifted it.
    pub exempted: Vec<(RuleId, Meta)>,
    /// What could not be checked. Any of these makes the exit code 2.
    pub errors: Vec<Failure>,
    /// Remarks on the run as a whole.
    pub notes: Vec<String>,
    /// Further keys of the JSON report.
    pub extra: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub objects: usize,
    pub workloads: usize,
    pub autoscalers: usize,
    pub releases: usize,
    pub files: usize,
    pub charts: usize,
    pub kustomizations: usize,
}

/// One finding.
#[derive(Clone, Debug)]
pub struct Entry {
    pub topic: Topic,
    /// `Warn` or `Deny`.
    pub level: Level,
    /// One sentence without its full stop.
    pub message: String,
    /// The best first.
    pub fixes: Vec<Fix>,
    /// Those that can be made in the files. Only SARIF asks for them.
    pub file_fixes: Vec<FileFix>,
    pub subject: Place,
    pub related: Vec<Place>,
    /// Set under [`Topic::HpaStuck`].
    pub blocker: Option<BlockerId>,
    /// What the HPA controller itself says.
    pub hpa_status: Option<String>,
    pub notes: Vec<String>,
    /// The chart or kustomization that it is in, or empty.
    pub set: String,
    /// Which rendering of that set it is in, or empty.
    pub release: String,
    /// The values file or the deploy tool's object behind that release.
    pub cause: Option<Location>,
    pub key: Key,
}

/// An object that a finding is about.
#[derive(Clone, Debug)]
pub struct Place {
    pub object: Meta,
    /// `None` when it is in no file.
    pub location: Option<Location>,
}

/// Input that could not be read.
#[derive(Clone, Debug)]
pub struct Failure {
    pub message: String,
    pub location: Option<Location>,
    pub help: Option<String>,
}

impl Report {
    /// The notes, and which policy was used.
    fn remarks(&self) -> impl Iterator<Item = String> {
        self.notes
            .iter()
            .cloned()
            .chain(self.policy.iter().map(|policy| format!("used {policy}")))
    }

    /// The findings by team, or else by chart, file or namespace. The denials of each come first.
    fn grouped(&self) -> BTreeMap<&str, Vec<&Entry>> {
        let mut groups: BTreeMap<&str, Vec<&Entry>> = BTreeMap::new();
        for entry in &self.findings {
            let namespace = &entry.subject.object.namespace;
            let group = match (self.groups.get(namespace), entry.location()) {
                (Some(group), _) => group,
                _ if !entry.set.is_empty() => &*entry.set,
                (None, Some(location)) => &*location.path,
                (None, None) => &**namespace,
            };
            groups.entry(group).or_default().push(entry);
        }
        for entries in groups.values_mut() {
            entries.sort_by_key(|entry| std::cmp::Reverse(entry.level));
        }
        groups
    }

    fn count(&self, level: Level) -> usize {
        self.findings
            .iter()
            .filter(|entry| entry.level == level)
            .count()
    }
}

impl Entry {
    /// `locate` finds a site in the files. Without files it is `|_| None`.
    pub fn new(judged: Judged, mut locate: impl FnMut(&Site) -> Option<Location>) -> Self {
        let Judged {
            finding,
            level,
            softened,
            ..
        } = judged;
        let mut place = |site: Site| Place {
            location: locate(&site),
            object: site.object,
        };
        Self {
            topic: Topic::Rule(finding.rule),
            level,
            message: finding.fault.problem,
            fixes: finding.fault.fixes,
            file_fixes: Vec::new(),
            subject: place(finding.fault.subject),
            related: finding.fault.related.into_iter().map(place).collect(),
            blocker: None,
            hpa_status: None,
            set: String::new(),
            release: String::new(),
            cause: None,
            key: finding.fault.key,
            notes: softened
                .and_then(why_it_only_warns)
                .map(str::to_owned)
                .into_iter()
                .collect(),
        }
    }

    /// An HPA whose own status says that it is broken, though no rule does.
    pub fn unexplained(hpa: &Meta, status: &str) -> Self {
        let message = format!(
            "{} reports that it cannot scale, and no rule explains why",
            hpa.id
        );
        let fix = format!("read its events: {}", kubectl("describe", hpa, []));
        Self {
            hpa_status: Some(status.to_owned()),
            ..Self::about_hpa(Topic::HpaStatus, hpa, message, vec![fix.into()])
        }
    }

    pub fn about_hpa(topic: Topic, hpa: &Meta, message: String, fixes: Vec<Fix>) -> Self {
        Self {
            topic,
            level: Level::Warn,
            message,
            fixes,
            file_fixes: Vec::new(),
            subject: Place {
                object: hpa.clone(),
                location: None,
            },
            related: Vec::new(),
            blocker: None,
            hpa_status: None,
            set: String::new(),
            release: String::new(),
            cause: None,
            key: Key::None,
            notes: Vec::new(),
        }
    }

    pub fn rule_id(&self) -> &'static str {
        self.topic.id()
    }

    pub fn places(&self) -> impl Iterator<Item = &Place> {
        [&self.subject].into_iter().chain(&self.related)
    }

    /// Where to pin the finding: on its release, or else on the first of its objects that is in a
    /// file.
    pub fn location(&self) -> Option<&Location> {
        let own = self.places().find_map(|place| place.location.as_ref());
        self.cause.as_ref().or(own)
    }

    pub fn fix(&self) -> String {
        any_of(&self.fixes)
    }

    /// The tool at whose source the change has to be made. A file is its own source.
    fn owner(&self) -> Option<Owner> {
        let edited = self.fixes.iter().find_map(|fix| fix.edits.first());
        let object = edited.map_or(&self.subject.object, |edit| &edit.object);
        self.has_commands().then(|| object.owning_tool())?
    }

    /// Names the owner, unless a fix does.
    fn note_on_owner(&self) -> Option<String> {
        let owner = self.owner()?;
        let is_named = self.fixes.iter().any(|fix| fix.owner().is_some());
        (!is_named).then(|| {
            format!(
                "this comes from {owner}, so a lasting change belongs in {}",
                owner.source()
            )
        })
    }

    /// Each fix, with its command or what to change at its owner's source.
    fn instructions(&self) -> impl Iterator<Item = (String, Option<String>)> {
        self.fixes.iter().map(|fix| {
            if self.has_commands() {
                (fix.text.clone(), fix.instruction())
            } else {
                (fix.phrase(), None)
            }
        })
    }

    /// A command changes the cluster, so a finding in a file gets none.
    fn has_commands(&self) -> bool {
        self.location().is_none()
    }

    /// Its line in a file, or else its object.
    fn whereabouts(&self) -> String {
        self.location().map_or_else(
            || self.subject.path(),
            |at| format!("{}:{}", at.path, at.line),
        )
    }

    /// The whole finding in printable lines, for the formats that have one field for it.
    fn prose(&self) -> String {
        let lines = [
            format!("{}.", self.message),
            format!("Fix: {}.", self.fix()),
        ]
        .into_iter();
        let status = self
            .hpa_status
            .iter()
            .map(|status| format!("The HPA's own status: {status}"));
        let instructions = self
            .instructions()
            .filter_map(|(_, how)| Some(format!("That is: {}", how?)));
        let notes = self.notes.iter().cloned().chain(self.note_on_owner());
        let notes = notes.map(|note| format!("Note: {note}."));
        lines
            .chain(instructions.take(1))
            .chain(status)
            .chain(notes)
            .map(|line| crate::text::printable(&line))
            .collect::<Vec<_>>()
            .join("\n")
    }
}

impl Place {
    /// `shop/HorizontalPodAutoscaler/web`
    fn path(&self) -> String {
        format!(
            "{}/{}/{}",
            self.object.namespace,
            self.object.id.kind_name(),
            self.object.id.name
        )
    }
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            location: None,
            help: None,
        }
    }

    pub fn with_place(&self) -> String {
        match &self.location {
            Some(at) => format!("{at}: {}", self.prose()),
            None => self.prose(),
        }
    }

    fn prose(&self) -> String {
        let help = self.help.as_ref().map(|help| format!(". Fix: {help}."));
        crate::text::printable(&format!("{}{}", self.message, help.unwrap_or_default()))
    }
}

fn why_it_only_warns(softened: Softened) -> Option<&'static str> {
    match softened {
        // The message itself says what is in doubt.
        Softened::Uncertain => None,
        Softened::Existing => Some("only a warning: the cluster has this fault already"),
        Softened::Unconfirmed => {
            Some("only a warning: something that it depends on could not be read")
        }
        Softened::Rollback => Some("only a warning: this pod template has run before"),
        Softened::UnseenRelease => Some("only a warning: it may be part of a rollback"),
        Softened::UnknownRevision => {
            Some("only a warning: it depends on what the previous manifest set")
        }
        Softened::MayBeMutated => Some("only a warning: a mutating webhook may change the object"),
        Softened::Owned => Some("only a warning: a controller owns the object"),
        Softened::ApplyOrder | Softened::SetDryRun => {
            Some("only a warning: the same release may fix the other object")
        }
    }
}
