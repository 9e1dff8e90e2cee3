//! Leads a fix's edits to the files that hold their objects, and makes them in drafts.

mod draft;
mod kustomize;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

pub use draft::Draft;
pub use kustomize::Overlays;

use super::source_file::Document;
use super::walk::{real, shown};
use super::yaml::{self, Dialect, PatchError};
use super::{Item, Manifests, Origin, objects};
use crate::model::Kind;
use crate::report::Replacement;
use crate::rules::{Edit, FieldChange, Fix, Operation, PathStep};
use kustomize::Sources;

/// Changes to one object of one file.
#[derive(Clone)]
pub struct FileEdit {
    pub target: Target,
    changes: Vec<FieldChange>,
    /// Its kustomization makes several objects of this one.
    pub is_reused: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    /// An index into `Drafts::files`.
    file: usize,
    document: Document,
    nth: usize,
}

/// The new text of some documents, by file.
pub struct Preview(BTreeMap<(usize, Document), String>);

/// Every file that an edit was led to. A file is here once, whatever paths lead to it.
#[derive(Default)]
pub struct Drafts {
    files: Vec<Draft>,
    by_real_path: HashMap<PathBuf, usize>,
}

/// Finds the files behind one set of objects.
pub struct Resolver<'m> {
    manifests: &'m Manifests,
    /// For each rendered text. They are read when the first edit needs them.
    sources: BTreeMap<usize, Sources>,
}

impl<'m> Resolver<'m> {
    pub fn new(manifests: &'m Manifests) -> Self {
        Self {
            manifests,
            sources: BTreeMap::new(),
        }
    }

    /// `None` if the fix is not a change to these objects, and an error if no file can take it.
    pub fn resolve(
        &mut self,
        fix: &Fix,
        drafts: &mut Drafts,
    ) -> Option<Result<Vec<FileEdit>, String>> {
        let manifests = self.manifests;
        let items = fix.edits.iter().map(|edit| {
            let changes = Some(edit.changes()).filter(|changes| !changes.is_empty())?;
            Some((manifests.item(&edit.object)?, changes))
        });
        let items: Vec<_> = items.collect::<Option<_>>()?;
        if items.is_empty() {
            return None;
        }
        let edits = (items.into_iter()).map(|(item, changes)| self.find(item, changes, drafts));
        let needs = || Vec::from_iter(fix.edits.iter().map(Edit::in_words)).join("; ");
        let edits: Result<_, String> = edits.collect();
        Some(edits.map_err(|why| format!("{why}; {}", needs())))
    }

    fn find(
        &mut self,
        item: &Item,
        changes: Vec<FieldChange>,
        drafts: &mut Drafts,
    ) -> Result<FileEdit, String> {
        let source = &self.manifests.sources[item.source];
        match (&self.manifests.parts[item.source].origin, &source.file) {
            (Origin::Chart(_) | Origin::RemoteChart(_), _) => {
                Err("a chart's templates are not edited".to_owned())
            }
            (Origin::Kustomization(kustomization), _) => (self.sources.entry(item.source))
                .or_insert_with(|| Sources::read(kustomization, drafts))
                .find(self.manifests, item, &changes),
            (Origin::Files, None) => Err("piped input cannot be edited".to_owned()),
            (Origin::Files, Some(path)) => {
                let (file, document) = (drafts.open(path)?, item.document);
                if drafts.files[file].source.text_of(document) != source.text_of(document) {
                    return Err(format!("{} changed while it was checked", source.path));
                }
                let nth = item.nth;
                Ok(FileEdit {
                    target: Target {
                        file,
                        document,
                        nth,
                    },
                    changes,
                    is_reused: false,
                })
            }
        }
    }
}

impl FileEdit {
    pub fn is_same(&self, other: &Self) -> bool {
        self.target == other.target && self.changes == other.changes
    }

    /// Whether one of two edits to an object changes what the other was made for.
    pub fn overlaps(&self, other: &Self) -> bool {
        let is_nested = |a: &[PathStep], b: &[PathStep]| a.starts_with(b) || b.starts_with(a);
        self.written_paths()
            .any(|a| other.written_paths().any(|b| is_nested(a, b)))
    }

    fn written_paths(&self) -> impl Iterator<Item = &[PathStep]> {
        let changes = self.changes.iter();
        changes.filter_map(|change| match (&change.operation, &change.path[..]) {
            (Operation::Expect(_), _) => None,
            // The later items move up.
            (Operation::Remove, [list @ .., PathStep::Index(_)]) => Some(list),
            (_, path) => Some(path),
        })
    }

    fn apply_to(&self, text: &str) -> Result<String, String> {
        let parsed = yaml::parse(text, Dialect::File).unwrap_or_default();
        let missing = || PatchError::Missing.to_string();
        let found = objects::find(&parsed.roots);
        let Some(Ok(found)) = found.get(self.target.nth) else {
            return Err(missing());
        };
        // A fix names the fields of autoscaling/v2.
        let version = found.group_and_version().1;
        let is_old =
            found.kind_name() == Kind::Hpa.info().name && ["v1", "v2beta1"].contains(&version);
        let is_converted = |change: &FieldChange| {
            let pointer = change.pointer();
            pointer.starts_with("/spec/metrics") || pointer.starts_with("/spec/behavior")
        };
        if is_old && self.changes.iter().any(is_converted) {
            return Err(format!(
                "autoscaling/{version} has other fields; move the HPA to autoscaling/v2 first"
            ));
        }
        let object = yaml::path_to(&parsed.roots, found.node).ok_or_else(missing)?;
        let changes = self.changes.iter().map(|change| FieldChange {
            path: [&object[..], &change.path].concat(),
            operation: change.operation.clone(),
        });
        yaml::patch(text, &Vec::from_iter(changes)).map_err(|error| error.to_string())
    }
}

impl Drafts {
    fn open(&mut self, path: &Path) -> Result<usize, String> {
        let real_path = real(path);
        if let Some(index) = self.by_real_path.get(&real_path) {
            return Ok(*index);
        }
        let draft =
            Draft::read(path).map_err(|error| format!("cannot read {}: {error}", shown(path)))?;
        self.by_real_path.insert(real_path, self.files.len());
        self.files.push(draft);
        Ok(self.files.len() - 1)
    }

    pub fn file_of(&self, edit: &FileEdit) -> &Draft {
        &self.files[edit.target.file]
    }

    /// In bytes.
    pub fn document_size(&self, edit: &FileEdit) -> usize {
        self.file_of(edit).text_of(edit.target.document).len()
    }

    /// Tries all the edits of a fix, on top of those that were accepted.
    pub fn preview(&self, edits: &[FileEdit]) -> Result<Preview, String> {
        let mut texts = BTreeMap::new();
        for edit in edits {
            let (draft, Target { file, document, .. }) = (self.file_of(edit), edit.target);
            let text = (texts.entry((file, document)))
                .or_insert_with(|| draft.text_of(document).to_owned());
            *text = (edit.apply_to(text)).map_err(|why| format!("in {}, {why}", draft.name()))?;
        }
        Ok(Preview(texts))
    }

    pub fn check_writable(&self, edits: &[FileEdit]) -> Result<(), String> {
        for draft in edits.iter().map(|edit| self.file_of(edit)) {
            if let Some(why) = draft.obstacle {
                return Err(format!("{} is left alone, since {why}", draft.name()));
            }
        }
        Ok(())
    }

    pub fn accept(&mut self, preview: Preview) {
        for ((file, document), text) in preview.0 {
            let draft = &mut self.files[file];
            if text != draft.text_of(document) {
                draft.edited.insert(document, text);
            }
        }
    }

    pub fn replacements(&self, preview: &Preview) -> Vec<Replacement> {
        let texts = preview.0.iter();
        texts
            .flat_map(|((file, document), text)| self.files[*file].replacements(*document, text))
            .collect()
    }

    pub fn edited(&self) -> impl Iterator<Item = &Draft> {
        self.files.iter().filter(|draft| !draft.edited.is_empty())
    }
}
