//! Chooses a fix for each finding of one run, and makes those in the files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::atomic::Staged;
use super::{Baseline, diff};
use crate::manifests::{Drafts, FileEdit, Manifests, Overlays, Resolver, Target};
use crate::report::{FileFix, Fingerprint, Report};

/// Each fix parses its document again, which on a large List would slow down a mere report.
const LARGEST_IN_SARIF: usize = 64 << 10;

#[derive(Default)]
pub struct Fixer {
    /// For each finding of the report, in its order, the fixes that change the checked objects.
    candidates: Vec<Vec<Candidate>>,
    /// The edits that each kustomization asks for.
    requests: BTreeMap<(PathBuf, Target), Vec<FileEdit>>,
    overlays: Overlays,
    drafts: Drafts,
}

struct Candidate {
    text: String,
    is_safe: bool,
    /// The folder of the finding's kustomization.
    overlay: Option<PathBuf>,
    edits: Result<Vec<FileEdit>, String>,
}

#[derive(Default)]
pub struct Outcome {
    pub fixed: Vec<Fingerprint>,
    /// How many more `--unsafe-fixes` would fix.
    pub unsafe_fixes: usize,
    /// For each finding whose fix was not made, its index and the reason.
    pub refused: Vec<(usize, String)>,
}

impl Fixer {
    /// Must see every set's report, in the order in which they are added up.
    pub fn add_set(&mut self, manifests: &Manifests, report: &Report, baseline: &Baseline) {
        let mut resolver = Resolver::new(manifests);
        for entry in &report.findings {
            let overlay = self.overlays.overlay_of(manifests, &entry.subject.object);
            let fixes: &[_] = if baseline.hides(entry) {
                &[]
            } else {
                &entry.fixes
            };
            let candidates = Vec::from_iter(fixes.iter().filter_map(|fix| {
                Some(Candidate {
                    edits: resolver.resolve(fix, &mut self.drafts)?,
                    text: fix.text.clone(),
                    is_safe: fix.is_safe,
                    overlay: overlay.clone(),
                })
            }));
            if let (Some(overlay), Some(first)) = (&overlay, candidates.first()) {
                for edit in first.edits.iter().flatten() {
                    let requests = self.requests.entry((overlay.clone(), edit.target));
                    requests.or_default().push(edit.clone());
                }
            }
            self.candidates.push(candidates);
        }
    }

    /// Gives each finding the replacements of all its fixes that can be made.
    pub fn describe(&mut self, report: &mut Report) {
        let candidates = std::mem::take(&mut self.candidates);
        for (entry, candidates) in report.findings.iter_mut().zip(&candidates) {
            for candidate in candidates {
                if let Ok(edits) = self.edits_of(candidate)
                    && (edits.iter()).all(|it| self.drafts.document_size(it) <= LARGEST_IN_SARIF)
                    && let Ok(preview) = self.drafts.preview(edits)
                {
                    entry.file_fixes.push(FileFix {
                        text: candidate.text.clone(),
                        is_safe: candidate.is_safe,
                        replacements: self.drafts.replacements(&preview),
                    });
                }
            }
        }
        self.candidates = candidates;
    }

    /// Makes each finding's first allowed fix in the drafts.
    pub fn apply(&mut self, report: &Report, allows_unsafe: bool) -> Outcome {
        let (mut outcome, mut made) = (Outcome::default(), BTreeMap::new());
        let candidates = std::mem::take(&mut self.candidates);
        for (index, (entry, candidates)) in report.findings.iter().zip(&candidates).enumerate() {
            if let Some(chosen) = candidates.iter().find(|it| it.is_safe || allows_unsafe) {
                match self.make(chosen, &mut made) {
                    Ok(()) => outcome.fixed.push(entry.fingerprint()),
                    Err(why) => outcome.refused.push((index, why)),
                }
            } else if let Some(first) = candidates.first()
                && let Ok(edits) = self.edits_of(first)
                && self.drafts.check_writable(edits).is_ok()
                && self.drafts.preview(edits).is_ok()
            {
                outcome.unsafe_fixes += 1;
            }
        }
        outcome
    }

    fn make(
        &mut self,
        candidate: &Candidate,
        made: &mut BTreeMap<Target, Vec<FileEdit>>,
    ) -> Result<(), String> {
        let mut edits = self.edits_of(candidate)?.to_vec();
        let earlier = |edit: &FileEdit| made.get(&edit.target).into_iter().flatten();
        // Two overlays may ask the same of their base.
        edits.retain(|edit| !earlier(edit).any(|it| it.is_same(edit)));
        if (edits.iter()).any(|edit| earlier(edit).any(|it| it.overlaps(edit))) {
            return Err("another fix changes the same field first".to_owned());
        }
        self.drafts.check_writable(&edits)?;
        let preview = self.drafts.preview(&edits)?;
        self.drafts.accept(preview);
        for edit in edits {
            made.entry(edit.target).or_default().push(edit);
        }
        Ok(())
    }

    /// A safe fix is right wherever its file is used. An unsafe one is right for one overlay's
    /// quota or HPA, so it goes into a shared base only if every overlay asks for it.
    fn edits_of<'c>(&mut self, candidate: &'c Candidate) -> Result<&'c [FileEdit], String> {
        let edits = candidate.edits.as_ref().map_err(String::clone)?;
        let (Some(overlay), false) = (&candidate.overlay, candidate.is_safe) else {
            return Ok(edits);
        };
        for edit in edits {
            let file = self.drafts.file_of(edit);
            if edit.is_reused {
                return Err(format!(
                    "several objects are made from one in {}",
                    file.name()
                ));
            }
            let agrees = |other: &PathBuf| {
                let requests = self.requests.get(&(other.clone(), edit.target));
                other == overlay || requests.into_iter().flatten().any(|it| it.is_same(edit))
            };
            let users = self.overlays.including(&file.path, overlay);
            if let Some(other) = users.into_iter().find(|it| !agrees(it)) {
                return Err(format!(
                    "{} also uses {}; make the change in a patch of this overlay",
                    relative(other).display(),
                    file.name()
                ));
            }
        }
        Ok(edits)
    }

    pub fn has_edits(&self) -> bool {
        self.drafts.edited().next().is_some()
    }

    pub fn diff(&self) -> String {
        self.drafts.edited().map(diff::unified).collect()
    }

    /// A fix may span files, so none is replaced until all are ready.
    pub fn write(&self) -> Result<()> {
        let mut staged = Vec::new();
        for draft in self.drafts.edited() {
            let stage = || {
                let bytes = (draft.new_bytes()).context("it would not be read back as edited")?;
                let is_unchanged = std::fs::read(&draft.path)? == draft.original;
                ensure!(is_unchanged, "it changed while it was checked");
                Ok(Staged::new(&draft.path, &bytes)?)
            };
            let context = format!("cannot write {}", draft.name());
            staged.push((stage().context(context.clone())?, context));
        }
        staged
            .into_iter()
            .try_for_each(|(file, context)| file.commit().context(context))
    }
}

fn relative(path: &Path) -> &Path {
    let here = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(here).unwrap_or(path)
}
