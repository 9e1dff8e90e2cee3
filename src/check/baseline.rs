//! The findings that a repository has already, so that only new ones fail.
//!
//! The file is YAML with one finding on each line, sorted, so that a diff shows just what changed.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::atomic::Staged;
use crate::manifests::YamlFile;
use crate::report::{Entry, Fingerprint, Report};
use crate::rules::Level;
use crate::text::counted;

const VERSION: u64 = 1;
const HEADING: &str = "# Findings that `hpa-guard check --baseline` passes over. `--write-baseline` rewrites this file.";
/// How many entries that are no longer needed a note names.
const MAX_NAMED: usize = 5;

#[derive(Default)]
pub struct Baseline(BTreeSet<Known>);

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Known {
    #[serde(flatten)]
    finding: Fingerprint,
    level: String,
}

impl Known {
    fn of(entry: &Entry, level: Level) -> Self {
        Self {
            finding: entry.fingerprint(),
            level: level.to_string(),
        }
    }
}

impl Baseline {
    pub fn read(path: &Path) -> Result<Self> {
        let file = YamlFile::read(path)?;
        match file.root["version"].as_u64() {
            Some(VERSION) => {}
            Some(other) => return Err(file.error(
                &["version"],
                format!(
                    "this baseline has version {other}, and this hpa-guard reads version {VERSION}"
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
        Ok(Self(known.collect::<Result<_>>()?))
    }

    /// Holds the report's findings, and those of an `earlier` one in what could not be checked.
    pub fn of(report: &Report, earlier: Baseline) -> Self {
        let kept = earlier
            .0
            .into_iter()
            .filter(|known| report.not_checked.contains(&known.finding.set));
        Self(
            report
                .findings
                .iter()
                .map(|entry| Known::of(entry, entry.level))
                .chain(kept)
                .collect(),
        )
    }

    /// The file is replaced whole or not at all.
    pub fn write(&self, path: &Path) -> Result<()> {
        let mut text = format!("{HEADING}\nversion: {VERSION}\nfindings:\n");
        for known in &self.0 {
            text += &format!("  - {}\n", serde_json::to_string(known)?);
        }
        let written = Staged::new(path, text.as_bytes()).and_then(Staged::commit);
        written.with_context(|| format!("cannot write {}", path.display()))
    }

    /// A known warning that became a denial is not hidden.
    pub fn hides(&self, entry: &Entry) -> bool {
        [entry.level, Level::Deny]
            .iter()
            .any(|level| self.0.contains(&Known::of(entry, *level)))
    }

    /// Takes the known findings out of a report.
    pub fn apply(&self, report: &mut Report) {
        let found: BTreeSet<Fingerprint> = report.findings.iter().map(Entry::fingerprint).collect();
        let count = report.findings.len();
        report.findings.retain(|entry| !self.hides(entry));
        report.baselined = count - report.findings.len();

        let gone = self
            .0
            .iter()
            .map(|known| &known.finding)
            .filter(|known| !found.contains(known) && !report.not_checked.contains(&known.set));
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
