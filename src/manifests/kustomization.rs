//! What a kustomization includes. kustomize itself does the rendering.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::YamlFile;
use super::source_file::SourceFile;
use super::walk::real;

pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The keys whose entries may be folders or Git repositories.
const LOADED: [&str; 7] = [
    "resources",
    "bases",
    "components",
    "crds",
    "generators",
    "transformers",
    "validators",
];
/// Their entries configure plugins, which may name files in turn.
const PLUGINS: [&str; 3] = ["generators", "transformers", "validators"];
/// The keys that hold only data. Under any other, a URL is taken to be one that kustomize fetches.
const DATA: [&str; 14] = [
    "annotations",
    "commonAnnotations",
    "commonLabels",
    "generatorOptions",
    "helmCharts",
    "images",
    "labels",
    "literals",
    "metadata",
    "options",
    "patch",
    "jsonOp",
    "sourceValue",
    "target",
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
    pub fn is_in(folder: &Path) -> bool {
        read(folder).is_some()
    }

    pub fn in_folder(folder: &Path) -> Option<Self> {
        Some(Self::of(folder, read(folder)?.1))
    }

    /// As if the folder's own file said `root`.
    pub fn of(folder: &Path, root: Value) -> Self {
        let file = read(folder).map_or_else(|| folder.join(FILE_NAMES[0]), |(file, _)| file);
        let mut whole = Self {
            is_component: root["kind"] == "Component",
            included: vec![file.clone()],
            file,
            has_remote_part: false,
        };
        // Each with whether its resources configure plugins.
        let mut pending = vec![(folder.to_owned(), root, false)];
        let mut seen = HashSet::from([real(folder)]);
        while let Some((folder, root, is_of_plugins)) = pending.pop() {
            let plugins = plugin_settings(&folder, &root, is_of_plugins);
            let mut loaded = LOADED.iter().flat_map(|key| texts(&root[key]));
            whole.has_remote_part |= loaded
                .any(|entry| is_git_url(entry) && !folder.join(entry).exists())
                || names_a_url(&root)
                || plugins.iter().any(names_a_url);
            let of_plugins = plugins.iter().flat_map(|it| files_in(&folder, it));
            let paths = files_in(&folder, &root)
                .into_iter()
                .chain(of_plugins)
                .map(|it| (it, false));
            for (path, is_plugin) in paths.chain(folders_in(&folder, &root)) {
                if !seen.insert(real(&path)) {
                    continue;
                }
                if let Some((file, base)) = read(&path) {
                    whole.included.push(file);
                    pending.push((path.clone(), base, is_of_plugins || is_plugin));
                }
                whole.included.push(path);
            }
        }
        whole
    }

    pub fn folder(&self) -> &Path {
        let parent = self.file.parent().filter(|it| *it != Path::new(""));
        parent.unwrap_or(Path::new("."))
    }

    /// Its folder, and all that it includes.
    pub fn real_paths(&self) -> Vec<PathBuf> {
        let included = self
            .included
            .iter()
            .map(PathBuf::as_path)
            .chain([self.folder()]);
        included
            .filter_map(|path| path.canonicalize().ok())
            .collect()
    }

    pub fn has_patches(&self) -> bool {
        let root = read(self.folder())
            .map(|(_, root)| root)
            .unwrap_or_default();
        let keys = [
            "patches",
            "patchesStrategicMerge",
            "patchesJson6902",
            "components",
        ];
        keys.iter().any(|key| root[key].is_array())
    }

    /// The files and folders that its own file lists as resources.
    pub fn resources(&self) -> Vec<PathBuf> {
        let root = read(self.folder())
            .map(|(_, root)| root)
            .unwrap_or_default();
        let entries = texts(&root["resources"])
            .into_iter()
            .chain(texts(&root["bases"]));
        entries
            .map(|entry| self.folder().join(entry))
            .filter(|path| path.exists())
            .collect()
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
pub fn read(folder: &Path) -> Option<(PathBuf, Value)> {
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

/// Files stand under many keys, some as `key=path`.
fn files_in(folder: &Path, root: &Value) -> Vec<PathBuf> {
    let entries = texts(root)
        .into_iter()
        .filter_map(|entry| entry.rsplit('=').next());
    entries
        .map(|entry| folder.join(entry))
        .filter(|path| path.is_file())
        .collect()
}

/// Each with whether it is listed as a plugin.
fn folders_in(folder: &Path, root: &Value) -> Vec<(PathBuf, bool)> {
    let mut folders = Vec::new();
    for key in LOADED {
        let paths = texts(&root[key])
            .into_iter()
            .map(|entry| folder.join(entry));
        folders.extend(
            paths
                .filter(|path| path.is_dir())
                .map(|path| (path, PLUGINS.contains(&key))),
        );
    }
    folders
}

/// The configuration of each plugin, from its file or from the text that is written in its place.
fn plugin_settings(folder: &Path, root: &Value, with_resources: bool) -> Vec<Value> {
    let keys = PLUGINS
        .into_iter()
        .chain(with_resources.then_some("resources"));
    let mut settings = Vec::new();
    for entry in keys.flat_map(|key| texts(&root[key])) {
        let file = Some(folder.join(entry)).filter(|path| path.is_file());
        let source = file.and_then(|path| SourceFile::open(&path));
        let text = source.as_ref().map_or(entry, SourceFile::text);
        settings.extend(serde_saphyr::from_multiple::<Value>(text).unwrap_or_default());
    }
    settings
}

fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(fields) => fields.values().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}

/// A text of several lines is a patch or a plugin that is written in place.
fn names_a_url(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains("://") && !text.trim_end().contains('\n'),
        Value::Array(items) => items.iter().any(names_a_url),
        Value::Object(fields) => {
            (fields.iter()).any(|(key, it)| !DATA.contains(&&**key) && names_a_url(it))
        }
        _ => false,
    }
}

/// The forms that need no scheme.
fn is_git_url(entry: &str) -> bool {
    !entry.contains('\n') && (entry.contains('@') || entry.to_lowercase().starts_with("github.com"))
}
