//! The findings that a repository has already, so that only new ones fail.
//!
//! The file is YAML with one finding on each line, sorted, so that a diff shows just what changed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::atomic::Staged;
use crate::manifests::YamlFile;
use crate::report::{Entry, Fingerprint, Report};
use crate::rules::Level;
use crate::text::counted;

/// Version 1 has no `release`, so each of its lines is for any release.
const VERSION: u64 = 2;
const ANY_RELEASE: &str = "*";
/// What Helm calls a release that is given no name.
const GUESSED_NAME: &str = "release-name";
const HEADING: &str = "# Findings that `hpa-guard check --baseline` passes over. `--write-baseline` rewrites this file.";
/// How many entries that are no longer needed a note names.
const MAX_NAMED: usize = 5;

#[derive(Default)]
pub struct Baseline {
    lines: BTreeSet<Known>,
    /// Those for any release, by their set and their rule.
    old_lines: BTreeMap<(String, String), Vec<Known>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Known {
    #[serde(flatten)]
    finding: Fingerprint,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    release: String,
    level: String,
}

impl Known {
    fn of(entry: &Entry, level: Level) -> Self {
        Self {
            finding: entry.fingerprint(),
            release: entry.release.clone(),
            level: level.to_string(),
        }
    }

    /// A line of version 1 was made without the release's real name and namespace.
    fn was_made_for(&self, entry: &Entry) -> bool {
        let (old, new) = (&self.finding, entry.fingerprint());
        let is_same_object = |(old, new): (&String, &String)| match old.split_once(GUESSED_NAME) {
            Some((before, _)) => new.starts_with(before),
            None => old == new,
        };
        (old.namespace == new.namespace || old.namespace == "default")
            && (old.about == new.about && old.objects.len() == new.objects.len())
            && old.objects.iter().zip(&new.objects).all(is_same_object)
    }

    /// Whether this run could not have found it.
    fn is_out_of_sight(&self, report: &Report) -> bool {
        let Fingerprint {
            set,
            namespace,
            objects,
            ..
        } = &self.finding;
        let is_unread = |readable: &BTreeSet<(String, String)>| {
            objects
                .iter()
                .any(|it| !readable.contains(&(namespace.clone(), it.clone())))
        };
        let is_of_lacking_release = report.lacks_releases
            && !self.release.is_empty()
            && !report.releases.contains(&self.release);
        report.not_checked.contains(set)
            || is_of_lacking_release
            || (set.is_empty() && report.readable_objects.as_ref().is_some_and(is_unread))
    }
}

impl Baseline {
    pub fn read(path: &Path) -> Result<Self> {
        let file = YamlFile::read(path)?;
        let version = file.root["version"].as_u64();
        match version {
            Some(1..=VERSION) => {}
            Some(other) => return Err(file.error(
                &["version"],
                format!(
                    "this baseline has version {other}, and this hpa-guard reads up to version {VERSION}"
                ),
            )),
            None => {
                return Err(file.error(
                    &["version"],
                    "this is no baseline, since it has no version; make one with --write-baseline",
                ));
            }
        }
        let entries = file.root["findings"]
            .as_array()
            .into_iter()
            .flatten()
            .enumerate();
        let known = entries.map(|(index, entry)| {
            Known::deserialize(entry)
                .map_err(|error| file.error(&["findings", &index.to_string()], error))
        });
        let mut baseline = Self::default();
        for known in known {
            let mut known: Known = known?;
            if version == Some(1) {
                known.release = ANY_RELEASE.to_owned();
            }
            if known.release == ANY_RELEASE {
                let key = (known.finding.set.clone(), known.finding.rule.clone());
                baseline
                    .old_lines
                    .entry(key)
                    .or_default()
                    .push(known.clone());
            }
            baseline.lines.insert(known);
        }
        Ok(baseline)
    }

    /// Holds the report's findings, and those of an `earlier` one in what could not be checked.
    pub fn of(report: &Report, earlier: Baseline) -> Self {
        let found = report
            .findings
            .iter()
            .map(|entry| Known::of(entry, entry.level));
        let needed = earlier.needed_by(report);
        let kept =
            (earlier.lines.iter()).filter(|it| it.is_out_of_sight(report) && !needed.contains(it));
        Self {
            lines: found.chain(kept.cloned()).collect(),
            old_lines: BTreeMap::new(),
        }
    }

    /// The file is replaced whole or not at all.
    pub fn write(&self, path: &Path) -> Result<()> {
        let mut text = format!("{HEADING}\nversion: {VERSION}\nfindings:\n");
        for known in &self.lines {
            text += &format!("  - {}\n", serde_json::to_string(known)?);
        }
        let written = Staged::new(path, text.as_bytes()).and_then(Staged::commit);
        written.with_context(|| format!("cannot write {}", path.display()))
    }

    /// The line for this finding at this level.
    fn line_for(&self, entry: &Entry, level: Level) -> Option<&Known> {
        let mut wanted = Known::of(entry, level);
        if let Some(line) = self.lines.get(&wanted) {
            return Some(line);
        }
        wanted.release = ANY_RELEASE.to_owned();
        self.lines.get(&wanted).or_else(|| {
            // Only a release has another name or namespace than it had then.
            if entry.release.is_empty() {
                return None;
            }
            let mut old = self
                .old_lines
                .get(&(wanted.finding.set, wanted.finding.rule))?
                .iter();
            old.find(|it| it.level == wanted.level && it.was_made_for(entry))
        })
    }

    fn needed_by(&self, report: &Report) -> BTreeSet<&Known> {
        let lines = |entry| [Level::Warn, Level::Deny].map(|level| self.line_for(entry, level));
        report.findings.iter().flat_map(lines).flatten().collect()
    }

    /// A known warning that became a denial is not hidden.
    pub fn hides(&self, entry: &Entry) -> bool {
        [entry.level, Level::Deny]
            .iter()
            .any(|level| self.line_for(entry, *level).is_some())
    }

    /// Takes the known findings out of a report.
    pub fn apply(&self, report: &mut Report) {
        let (needed, count) = (self.needed_by(report), report.findings.len());
        report.findings.retain(|entry| !self.hides(entry));
        report.baselined = count - report.findings.len();

        let gone = self
            .lines
            .iter()
            .filter(|it| !needed.contains(it) && !it.is_out_of_sight(report));
        let gone = gone.map(|known| &known.finding);
        let gone: Vec<String> = gone
            .map(|known| format!("{} on {}", known.rule, known.objects.join(" and ")))
            .collect();
        if !gone.is_empty() && report.errors.is_empty() {
            let more = if gone.len() > MAX_NAMED {
                ", and more"
            } else {
                ""
            };
            report.notes.push(format!(
                "no longer needed in the baseline: {} ({}{more}); --write-baseline drops them",
                counted(gone.len(), "line"),
                gone[..gone.len().min(MAX_NAMED)].join("; "),
            ));
        }
    }
}
