//! Reads manifests as people have them, and remembers where each object came from.
//!
//! Documents are parsed one at a time and only their facts are kept. A document is parsed again to
//! place a finding.

mod applied;
mod convert;
mod deployers;
mod document;
mod edit;
mod flaw;
mod helm;
mod kustomization;
mod lines;
mod locate;
mod namespaces;
mod objects;
mod origin;
mod scalar;
mod set;
mod source_file;
mod sources;
#[cfg(test)]
mod tests;
mod walk;
mod yaml;

use std::collections::BTreeMap;
use std::collections::hash_map::Entry as Slot;
use std::sync::Arc;

use foldhash::HashMap;

pub use applied::{Applied, Applier, KUBECTL, is_within, outline_of, template_of};
pub use document::YamlFile;
pub use edit::{Draft, Drafts, FileEdit, Overlays, Resolver, Target};
pub use helm::{HelmRevision, ReleaseSecret, Status};
pub use source_file::decode;
pub use sources::{Rendered, Renderer, Settings, Skipped, Unrendered, release_name, render_all};
pub use walk::{Piped, find};

use crate::model::{Meta, Name, Object, ObjectRef, Owner, Tool};
use crate::report::Failure;
use deployers::{Bookmark, BookmarkKey};
use flaw::{Flaw, FlawKind};
use objects::Found;
use origin::{Origin, Part};
use source_file::{Document, SourceFile};
use yaml::{Dialect, Span};

/// For one file.
const MAX_ERRORS: usize = 50;

/// Which of a text's flaws are errors. The others are notes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Strictness {
    /// The user named it, so all are.
    Named,
    /// It lay in a folder, and may be a template, a patch or no manifest at all.
    InFolder,
    /// It lay in a chart's folder, where it may also be what a template reads.
    InChart,
    /// It was rendered with default values, which its owner may never use.
    Rendered,
}

impl Strictness {
    fn fails_on(self, flaw: FlawKind) -> bool {
        match self {
            Self::Named => true,
            Self::InFolder => matches!(flaw, FlawKind::MissingSeparator | FlawKind::Other),
            Self::InChart => false,
            Self::Rendered => flaw == FlawKind::MissingSeparator,
        }
    }
}

/// Everything that was read, and everything that could not be.
pub struct Manifests {
    /// For objects that name none.
    namespace: Name,
    dialect: Dialect,
    /// What new text is part of.
    part: Arc<Part>,
    sources: Vec<SourceFile>,
    /// One for each of `sources`.
    parts: Vec<Arc<Part>>,
    bookmarks: BTreeMap<BookmarkKey, Vec<Bookmark>>,
    items: Vec<Item>,
    /// Indexes into `items`.
    by_id: HashMap<(Name, ObjectRef), usize>,
    /// Objects of any kind.
    seen: usize,
    generated: usize,
    /// Objects that were skipped, as parts of others.
    patches: usize,
    has_kustomization: bool,
    /// Some release for the same cluster was not rendered.
    pub lacks_a_release: bool,
    errors: Vec<Failure>,
    notes: Vec<String>,
    /// The files or rendered sets of which some document was passed over.
    passed_over: Vec<String>,
}

/// An object that a rule may read.
pub struct Item {
    pub object: Object,
    source: usize,
    document: Document,
    /// Which of the document's objects it is.
    nth: usize,
    span: Span,
    names_its_namespace: bool,
    is_partial: bool,
    /// `spec.replicas` has a value. The facts cannot tell, since they hold the default.
    pub sets_replicas: bool,
}

impl Item {
    /// Sorts as the manifests are read, and so as kubectl applies them.
    pub fn position(&self) -> impl Ord + use<> {
        (self.source, self.document, self.nth)
    }
}

impl Manifests {
    pub fn new(namespace: Name) -> Self {
        Self::of_part(namespace, Part::default())
    }

    fn of_part(namespace: Name, part: Part) -> Self {
        let (sources, items, by_id, errors, notes) = Default::default();
        Self {
            namespace,
            dialect: Dialect::File,
            part: part.into(),
            parts: Vec::new(),
            bookmarks: BTreeMap::new(),
            sources,
            items,
            by_id,
            seen: 0,
            generated: 0,
            patches: 0,
            passed_over: Vec::new(),
            has_kustomization: false,
            lacks_a_release: false,
            errors,
            notes,
        }
    }

    /// Reads the contents of one file. A broken document costs only itself.
    pub fn add(&mut self, path: &str, bytes: Vec<u8>) {
        self.add_text(path, bytes, Strictness::Named);
    }

    fn add_text(&mut self, path: &str, bytes: Vec<u8>, strictness: Strictness) {
        if bytes.len() > source_file::LARGEST {
            let message = format!(
                "{path} is larger than the limit of {} MiB",
                source_file::LARGEST >> 20
            );
            return self.errors.push(Failure {
                help: Some("split it into files".into()),
                ..Failure::new(message)
            });
        }
        let (source, seen) = (SourceFile::new(path, bytes), self.seen);
        let mut flaws = Vec::new();
        for document in source.documents() {
            flaws.extend(
                self.add_document(&source, document)
                    .into_iter()
                    .map(|flaw| (document, flaw)),
            );
            let is_full = self.dialect == Dialect::Release && self.items.len() > helm::MAX_OBJECTS;
            // The rest of a template would only repeat the error.
            let is_template = flaws
                .last()
                .is_some_and(|(_, flaw)| flaw.kind == FlawKind::Unrendered);
            if is_full || is_template || flaws.len() > MAX_ERRORS {
                break;
            }
        }
        let may_be_anything = matches!(strictness, Strictness::InFolder | Strictness::InChart);
        if !may_be_anything || source.looks_like_manifests() {
            self.report_flaws(&source, flaws, strictness);
        }
        if self.seen > seen {
            self.sources.push(source);
            self.parts.push(self.part.clone());
        }
    }

    fn add_document(&mut self, source: &SourceFile, document: Document) -> Vec<Flaw> {
        let parsed = match yaml::parse(source.text_of(document), self.dialect) {
            Ok(parsed) => parsed,
            Err(flaw) => return vec![flaw],
        };
        let (mut flaws, seen) = (Vec::new(), self.seen);
        for (nth, found) in objects::find(&parsed.roots).into_iter().enumerate() {
            flaws.extend(
                found
                    .and_then(|found| self.add_object(source, document, nth, &found))
                    .err(),
            );
        }
        if self.seen > seen {
            for (key, span) in parsed.repeated {
                let place = self.part.place_of(source, document, span);
                self.notes.push(format!(
                    "{place}: the key {key:?} is repeated, and the last one counts"
                ));
            }
        }
        flaws
    }

    fn report_flaws(
        &mut self,
        source: &SourceFile,
        flaws: Vec<(Document, Flaw)>,
        strictness: Strictness,
    ) {
        let (errors, others): (Vec<_>, Vec<_>) = flaws
            .into_iter()
            .partition(|(_, flaw)| strictness.fails_on(flaw.kind));
        if let Some((document, flaw)) = others.first() {
            let place = self.part.place_of(source, *document, flaw.span);
            self.notes
                .push(format!("not checked: {place}: {}", flaw.cause));
            self.passed_over.push(source.path.to_string());
        }
        let gave_up = errors.len() > MAX_ERRORS;
        for (document, flaw) in errors.into_iter().take(MAX_ERRORS) {
            let place = self.part.place_of(source, document, flaw.span);
            let mut failure = source.failure(document, flaw);
            if place.path != source.path {
                failure.location = Some(place);
            }
            self.errors.push(failure);
        }
        if gave_up {
            self.errors.push(Failure::new(format!(
                "gave up on {} after {MAX_ERRORS} errors",
                source.path
            )));
        }
    }

    fn add_object(
        &mut self,
        source: &SourceFile,
        document: Document,
        nth: usize,
        found: &Found,
    ) -> Result<(), Flaw> {
        self.has_kustomization |= found.is_kustomization();
        let objects = found.decode(&self.namespace, &mut self.generated)?;
        self.seen += 1;
        if self.dialect == Dialect::File {
            self.bookmark(document, nth, found);
        }
        if found.is_patch() {
            self.patches += 1;
            return Ok(());
        }
        for mut object in objects {
            if self.dialect == Dialect::File {
                found.validate(&mut object);
            }
            if self.part.is_by_argo_cd {
                object.meta_mut().gitops = Some(Arc::new(Owner {
                    tool: Tool::ArgoCd,
                    name: Name::default(),
                }));
            }
            self.add_item(
                source,
                Item {
                    object,
                    source: self.sources.len(),
                    document,
                    nth,
                    span: found.span(),
                    names_its_namespace: found.namespace().is_some(),
                    sets_replicas: found.sets_replicas(),
                    is_partial: found.is_partial(),
                },
            );
        }
        Ok(())
    }

    fn add_item(&mut self, source: &SourceFile, item: Item) {
        let meta = item.object.meta();
        match self.by_id.entry((meta.namespace.clone(), meta.id.clone())) {
            Slot::Vacant(slot) => {
                slot.insert(self.items.len());
                self.items.push(item);
            }
            Slot::Occupied(slot) => {
                let earlier = &mut self.items[*slot.get()];
                if earlier.is_partial != item.is_partial {
                    self.patches += 1;
                    if item.is_partial {
                        return;
                    }
                } else if earlier.object != item.object {
                    let first = self
                        .sources
                        .get(earlier.source)
                        .unwrap_or(source)
                        .position(earlier.document, earlier.span);
                    let (id, second) = (&meta.id, source.position(item.document, item.span));
                    self.notes.push(format!(
                        "{id} is defined at {first} and again at {second}; only the later one \
                         would be stored, and only it was checked"
                    ));
                }
                *earlier = item;
            }
        }
    }

    pub fn item(&self, object: &Meta) -> Option<&Item> {
        self.items.get(
            *self
                .by_id
                .get(&(object.namespace.clone(), object.id.clone()))?,
        )
    }
}
