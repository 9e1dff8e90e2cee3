//! Finds the one file of a kustomization that a rendered field comes from. Where there is any
//! doubt, there is no edit.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Drafts, FileEdit, Target};
use crate::manifests::kustomization::Kustomization;
use crate::manifests::walk::{may_hold_manifests, real, shown, walker};
use crate::manifests::yaml::{self, Dialect, value_at};
use crate::manifests::{Item, Manifests, Origin, objects};
use crate::model::Meta;
use crate::rules::{FieldChange, Operation, PathStep};

/// The keys of a kustomization whose entries can set a field that a fix changes.
const TRANSFORMING: [&str; 5] = [
    "patches",
    "patchesJson6902",
    "patchesStrategicMerge",
    "replacements",
    "transformers",
];
/// How many files and folders are looked at in the search for other overlays.
const MAX_ENTRIES: usize = 100_000;

#[derive(Default)]
pub(super) struct Sources {
    definitions: Vec<Definition>,
    transformers: Vec<Transformer>,
    prefixes: Vec<String>,
    suffixes: Vec<String>,
    /// Each patch file, with its `target` or null.
    patches: BTreeMap<PathBuf, Value>,
}

/// An object or a strategic merge patch, as its file has it.
struct Definition {
    file: String,
    target: Target,
    json: Value,
    is_patch: bool,
}

/// Anything else that sets fields. Only kustomize knows which, so its words stand for them.
struct Transformer {
    file: String,
    /// The only kind that it applies to.
    kind: Option<String>,
    text: String,
}

impl Sources {
    pub fn read(kustomization: &Kustomization, drafts: &mut Drafts) -> Self {
        let mut sources = Self::default();
        for (file, root) in kustomization.files() {
            sources.add_kustomization(&file, &root);
        }
        let files = kustomization.included.iter();
        for path in files.filter(|path| path.is_file() && may_hold_manifests(path)) {
            if let Ok(file) = drafts.open(path) {
                sources.add_file(drafts, file);
            }
        }
        sources
    }

    fn add_kustomization(&mut self, file: &Path, root: &Value) {
        let affix = |key| root[key].as_str().filter(|it: &&str| !it.is_empty());
        self.prefixes.extend(affix("namePrefix").map(str::to_owned));
        self.suffixes.extend(affix("nameSuffix").map(str::to_owned));
        for key in TRANSFORMING {
            for entry in root[key].as_array().into_iter().flatten() {
                let path = entry["path"].as_str().or(entry.as_str());
                let path = path.map(|path| file.with_file_name(path));
                if let Some(path) = path.filter(|path| path.is_file()) {
                    self.patches.insert(real(&path), entry["target"].clone());
                    continue;
                }
                self.transformers.push(Transformer {
                    file: shown(file),
                    kind: entry["target"]["kind"].as_str().map(str::to_owned),
                    text: format!("{key} {entry}"),
                });
            }
        }
    }

    fn add_file(&mut self, drafts: &Drafts, file: usize) {
        let draft = &drafts.files[file];
        let selector = self.patches.get(&real(&draft.path));
        for document in draft.source.documents() {
            let text = draft.source.text_of(document);
            let parsed = yaml::parse(text, Dialect::File).unwrap_or_default();
            let mut is_transformer = selector.is_some();
            for (nth, found) in objects::find(&parsed.roots).into_iter().enumerate() {
                let json = found.map(|it| it.node.to_json()).unwrap_or_default();
                // A patch with a target of its own may apply to any number of objects.
                is_transformer = json["apiVersion"] == "builtin"
                    || selector.is_some_and(|target| {
                        !target.is_null() && target["name"] != json["metadata"]["name"]
                    });
                if !is_transformer {
                    self.definitions.push(Definition {
                        file: draft.name().to_owned(),
                        target: Target {
                            file,
                            document,
                            nth,
                        },
                        json,
                        is_patch: selector.is_some(),
                    });
                }
            }
            if is_transformer {
                self.transformers.push(Transformer {
                    file: draft.name().to_owned(),
                    kind: selector.and_then(|it| it["kind"].as_str().map(str::to_owned)),
                    text: text.to_owned(),
                });
            }
        }
    }

    pub fn find(
        &self,
        manifests: &Manifests,
        item: &Item,
        changes: &[FieldChange],
    ) -> Result<FileEdit, String> {
        let (meta, mut rendered) = (item.object.meta(), Value::Null);
        manifests.revisit([Some(item)], |_, _, found| rendered = found.node.to_json());
        let (resource, patches) = (self.definitions_of(meta))
            .ok_or_else(|| format!("no one file of the kustomization defines {}", meta.id))?;
        let written = Vec::from_iter(
            (changes.iter()).filter(|change| !matches!(change.operation, Operation::Expect(_))),
        );
        for change in &written {
            if let Some(file) = self.transformer_of(meta, &change.path) {
                return Err(format!("{file} may set {}", change.field()));
            }
        }

        let mut holders = Vec::from_iter(patches.into_iter().chain([resource]).filter(|it| {
            written.iter().any(|change| {
                let path = translate(&change.path, &rendered, &it.json);
                path.is_some_and(|path| value_at(&it.json, &path).is_some())
            })
        }));
        if holders.is_empty() {
            holders.push(resource);
        }
        // Without a patch's field, the resource's would show.
        let removes_a_key = written.iter().any(|change| {
            change.operation == Operation::Remove
                && matches!(change.path.last(), Some(PathStep::Key(_)))
        });
        let mut matching = holders.iter().filter_map(|holder| {
            let changes = changes_to(&holder.json, &rendered, changes)?;
            Some((holder, changes))
        });
        match (matching.next(), matching.next()) {
            (None, _) => Err(format!(
                "the rendered value does not come from {}",
                resource.file
            )),
            (Some((holder, changes)), None) if holders.len() == 1 || !removes_a_key => {
                let mut others = manifests.items.iter().map(|item| item.object.meta());
                let is_reused = others.any(|other| {
                    other != meta
                        && self.may_define(resource, other)
                        && (self.definitions_of(other))
                            .is_none_or(|(it, _)| it.target == resource.target)
                });
                Ok(FileEdit {
                    target: holder.target,
                    changes,
                    is_reused,
                })
            }
            _ => {
                let files = Vec::from_iter(holders.iter().map(|it| &*it.file));
                Err(format!("{} each set the field", files.join(" and ")))
            }
        }
    }

    /// The resource that a rendered object is made from, and its patches.
    fn definitions_of(&self, object: &Meta) -> Option<(&Definition, Vec<&Definition>)> {
        let mut all = Vec::from_iter(
            (self.definitions.iter()).filter(|definition| self.may_define(definition, object)),
        );
        if all.iter().filter(|it| !it.is_patch).count() > 1 {
            all.retain(|it| it.json["metadata"]["namespace"] == *object.namespace);
        }
        let (patches, resources): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| it.is_patch);
        match resources[..] {
            [resource] => Some((resource, patches)),
            _ => None,
        }
    }

    fn may_define(&self, definition: &Definition, object: &Meta) -> bool {
        let name = definition.json["metadata"]["name"].as_str();
        let (Some(name), rendered) = (name, object.id.name.as_str()) else {
            return false;
        };
        definition.json["kind"] == *object.id.kind_name()
            && rendered.match_indices(name).any(|(at, _)| {
                is_made_of(&rendered[..at], &self.prefixes)
                    && is_made_of(&rendered[at + name.len()..], &self.suffixes)
            })
    }

    fn transformer_of(&self, object: &Meta, path: &[PathStep]) -> Option<&str> {
        let key = path.iter().rev().find_map(|step| match step {
            PathStep::Key(key) => Some(key),
            PathStep::Index(_) => None,
        })?;
        let kind = object.id.kind_name();
        let found = self.transformers.iter().find(|transformer| {
            transformer.kind.as_ref().is_none_or(|it| *it == *kind)
                && transformer.text.contains(key)
        });
        found.map(|transformer| &*transformer.file)
    }
}

fn is_made_of(mut text: &str, parts: &[String]) -> bool {
    let longest = |text| {
        let rests = parts
            .iter()
            .filter_map(|it| str::strip_prefix(text, it.as_str()));
        rests.min_by_key(|rest| rest.len())
    };
    while let Some(rest) = longest(text) {
        text = rest;
    }
    text.is_empty()
}

/// The changes as they apply to `source`, if it has each of their fields just as it was rendered.
fn changes_to(
    source: &Value,
    rendered: &Value,
    changes: &[FieldChange],
) -> Option<Vec<FieldChange>> {
    let changes = changes.iter().map(|change| {
        let path = translate(&change.path, rendered, source)?;
        (value_at(source, &path) == value_at(rendered, &change.path)).then(|| FieldChange {
            path,
            operation: change.operation.clone(),
        })
    });
    changes.collect()
}

/// kustomize merges containers by name, so one may have another index in its source.
fn translate(path: &[PathStep], rendered: &Value, source: &Value) -> Option<Vec<PathStep>> {
    let mut translated = Vec::new();
    for (depth, step) in path.iter().enumerate() {
        let name = value_at(rendered, &path[..=depth]).and_then(|item| item.get("name"));
        let step = match (step, name) {
            (PathStep::Index(_), Some(name)) => {
                let items = value_at(source, &translated)?.as_array()?;
                PathStep::Index(items.iter().position(|item| item["name"] == *name)?)
            }
            _ => step.clone(),
        };
        translated.push(step);
    }
    Some(translated)
}

/// Which kustomizations draw on which files.
#[derive(Default)]
pub struct Overlays {
    /// By real folder, the real paths of all that it includes.
    included: BTreeMap<PathBuf, BTreeSet<PathBuf>>,
    searched: BTreeSet<PathBuf>,
}

impl Overlays {
    /// Gives the real folder of the kustomization that made an object, if one did.
    pub fn overlay_of(&mut self, manifests: &Manifests, object: &Meta) -> Option<PathBuf> {
        let part = &manifests.parts[manifests.item(object)?.source];
        let Origin::Kustomization(kustomization) = &part.origin else {
            return None;
        };
        let folder = real(kustomization.folder());
        if self.included.contains_key(&folder) {
            Some(folder)
        } else {
            self.add(kustomization)
        }
    }

    fn add(&mut self, kustomization: &Kustomization) -> Option<PathBuf> {
        let folder = real(kustomization.file.parent()?);
        let included = kustomization.included.iter().map(|path| real(path));
        self.included.insert(folder.clone(), included.collect());
        Some(folder)
    }

    /// The outermost kustomizations that include a file of `overlay`. Those that are not being
    /// checked are looked for in the nearest folder that holds both.
    pub fn including(&mut self, file: &Path, overlay: &Path) -> Vec<&PathBuf> {
        let file = real(file);
        if let Some(top) = overlay.ancestors().find(|it| file.starts_with(it))
            && self.searched.insert(top.to_owned())
        {
            let entries = walker(top).follow_links(false).build().flatten();
            for entry in entries.take(MAX_ENTRIES) {
                let found = Kustomization::in_folder(entry.path());
                if let Some(kustomization) = found.filter(|it| !it.is_component) {
                    self.add(&kustomization);
                }
            }
        }
        let users = || self.included.iter().filter(|(_, it)| it.contains(&file));
        users()
            .map(|(folder, _)| folder)
            .filter(|folder| !users().any(|(_, included)| included.contains(*folder)))
            .collect()
    }
}
