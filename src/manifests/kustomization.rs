//! What a kustomization includes. kustomize itself does the rendering.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::YamlFile;
use super::walk::real;

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The keys whose entries kustomize loads, from a disk or from the network.
const LOADED: [&str; 6] = [
    "resources",
    "bases",
    "components",
    "generators",
    "transformers",
    "crds",
];

#[derive(Clone, PartialEq, Eq)]
pub struct Kustomization {
    pub file: PathBuf,
    /// It means nothing until another includes it.
    pub is_component: bool,
    /// Every file and folder that it draws on, at any depth, its own before its bases'.
    pub included: Vec<PathBuf>,
    /// Rendering it would fetch something.
    pub has_remote_part: bool,
}

impl Kustomization {
    pub fn in_folder(folder: &Path) -> Option<Self> {
        let (file, root) = read(folder)?;
        let mut whole = Self {
            is_component: root["kind"] == "Component",
            included: vec![file.clone()],
            file,
            has_remote_part: false,
        };
        let (mut pending, mut seen) = (
            vec![(folder.to_owned(), root)],
            HashSet::from([real(folder)]),
        );
        while let Some((folder, root)) = pending.pop() {
            whole.has_remote_part |= LOADED
                .iter()
                .flat_map(|key| texts(&root[key]))
                .any(|entry| is_remote(entry) && !folder.join(entry).exists());
            for path in paths_in(&folder, &root) {
                if !seen.insert(real(&path)) {
                    continue;
                }
                if let Some((file, base)) = read(&path) {
                    whole.included.push(file);
                    pending.push((path.clone(), base));
                }
                whole.included.push(path);
            }
        }
        Some(whole)
    }

    /// Its own file and those of its bases and components, each with what it says.
    pub fn files(&self) -> impl Iterator<Item = (PathBuf, Value)> {
        let folders = self.included.iter().map(PathBuf::as_path);
        self.file
            .parent()
            .into_iter()
            .chain(folders)
            .filter_map(read)
    }
}

/// One that does not parse is left for kustomize to complain of. Flux's kind of the same name is a
/// manifest.
fn read(folder: &Path) -> Option<(PathBuf, Value)> {
    let file = FILE_NAMES
        .iter()
        .map(|name| folder.join(name))
        .find(|file| file.is_file())?;
    let root = YamlFile::read(&file)
        .map(|file| file.root)
        .unwrap_or_default();
    let is_flux = root["apiVersion"]
        .as_str()
        .is_some_and(|version| version.contains("fluxcd.io"));
    (!is_flux).then_some((file, root))
}

/// Folders stand only among what is loaded. Files stand under many keys, some as `key=path`.
fn paths_in(folder: &Path, root: &Value) -> Vec<PathBuf> {
    let folders = LOADED
        .iter()
        .flat_map(|key| texts(&root[key]))
        .map(|entry| folder.join(entry));
    let files = texts(root)
        .into_iter()
        .filter_map(|entry| entry.rsplit('=').next())
        .map(|entry| folder.join(entry));
    files
        .filter(|path| path.is_file())
        .chain(folders.filter(|path| path.is_dir()))
        .collect()
}

fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(fields) => fields.values().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}

/// A generator may also be written in place, over several lines.
fn is_remote(entry: &str) -> bool {
    !entry.contains('\n')
        && (entry.contains("://") || entry.contains('@') || entry.starts_with("github.com"))
}
