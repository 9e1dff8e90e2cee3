//! Finds what lies behind the paths of a command line: charts, kustomizations and loose files.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use ignore::{DirEntry, WalkBuilder};
use parking_lot::Mutex;

use super::deployers::Deployer;
use super::kustomization::Kustomization;
use super::source_file::{self, SourceFile, read_up_to_the_limit};
use super::sources::{Repository, ignored_replicas};
use super::{Manifests, Strictness};
use crate::model::Name;
use crate::report::Failure;
use crate::text::counted;

/// What the paths of a command line hold.
pub struct Input {
    files: Vec<(PathBuf, Strictness)>,
    pub(super) renderables: Vec<Renderable>,
    pub(super) helmfiles: Vec<PathBuf>,
    pub(super) repositories: Vec<Repository>,
    errors: Vec<Failure>,
    note: Option<String>,
}

pub(super) struct Renderable {
    pub folder: PathBuf,
    /// `None` for a chart.
    pub kustomization: Option<Kustomization>,
    /// The command line names this very folder.
    pub is_named: bool,
}

/// What standard input and other pipes held, for a run that reads its paths more than once.
pub type Piped = HashMap<PathBuf, Vec<u8>>;

/// Each path is a file, a folder, or `-` for standard input. `excludes` are patterns as in a
/// `.gitignore`.
pub fn find(paths: &[PathBuf], excludes: &[String]) -> Result<Input> {
    let mut walk = Walk {
        excludes: patterns(excludes)?,
        visited: Arc::default(),
        files: Vec::new(),
        renderables: Vec::new(),
        helmfiles: Vec::new(),
        errors: Vec::new(),
    };
    for path in paths {
        if path.is_dir() {
            walk.folder(path);
        } else if path == Path::new("-") || is_new(&walk.visited, path) {
            walk.files.push((path.clone(), Strictness::Named));
        }
    }
    // pre-commit and shell patterns name many files of one folder.
    let mut folders = HashSet::new();
    let starts = paths
        .iter()
        .filter(|path| path.is_dir() || folders.insert(path.parent()));
    Ok(Input {
        repositories: starts.filter_map(|path| Repository::around(path)).collect(),
        note: walk.leave_files_to_kustomizations(),
        files: walk.files,
        renderables: walk.renderables,
        helmfiles: walk.helmfiles,
        errors: walk.errors,
    })
}

impl Input {
    /// The files that belong to no chart or kustomization, but for those whose real paths are in
    /// `deployed`. `namespace` is for objects that name none.
    pub(super) fn read_loose(
        &self,
        namespace: &Name,
        piped: &mut Piped,
        deployed: &HashSet<PathBuf>,
    ) -> Manifests {
        let mut loose = Manifests::new(namespace.clone());
        loose.errors = self.errors.clone();
        loose.notes.extend(self.note.clone());
        for (path, strictness) in &self.files {
            if deployed.is_empty() || !deployed.contains(&real(path)) {
                loose.read_file(path, *strictness, piped);
            }
        }
        // An Application that lies beside its workloads speaks for them, even if it cannot be
        // followed.
        for Deployer { spec, .. } in loose.deployers() {
            loose.ignore_replicas(
                &ignored_replicas(&spec),
                spec["destination"]["namespace"].as_str(),
            );
        }
        loose
    }

    pub(super) fn has_any_of(&self, real_paths: &HashSet<PathBuf>) -> bool {
        !real_paths.is_empty()
            && self
                .files
                .iter()
                .any(|(path, _)| real_paths.contains(&real(path)))
    }
}

struct Walk {
    excludes: Gitignore,
    visited: Arc<Mutex<HashSet<PathBuf>>>,
    files: Vec<(PathBuf, Strictness)>,
    renderables: Vec<Renderable>,
    helmfiles: Vec<PathBuf>,
    errors: Vec<Failure>,
}

impl Walk {
    fn folder(&mut self, root: &Path) {
        if !is_new(&self.visited, root) {
            for found in &mut self.renderables {
                found.is_named |= real(&found.folder) == real(root);
            }
            return;
        }
        let (excludes, visited, top) =
            (self.excludes.clone(), self.visited.clone(), root.to_owned());
        let is_wanted = move |entry: &DirEntry| {
            let path = entry.path();
            let spellings = [
                Path::new(&shown(path)).to_owned(),
                path.strip_prefix(&top).unwrap_or(path).to_owned(),
            ];
            let is_for_helm = ["templates", "charts", "crds", "Chart.yaml", "values.yaml"]
                .map(OsStr::new)
                .contains(&entry.file_name());
            let is_excluded =
                (spellings.iter()).any(|path| excludes.matched(path, is_folder(entry)).is_ignore());
            !(is_excluded || is_for_helm && path.parent().is_some_and(is_chart))
                && is_new(&visited, path)
        };
        for entry in walker(root).filter_entry(is_wanted).build() {
            match entry {
                Ok(entry) => self.visit(&entry),
                Err(error) => self.errors.extend(failure_of(&error)),
            }
        }
    }

    fn visit(&mut self, entry: &DirEntry) {
        let path = entry.path();
        if is_folder(entry) {
            let kustomization = if is_chart(path) {
                None
            } else {
                Kustomization::in_folder(path)
            };
            if is_chart(path) || kustomization.is_some() {
                self.renderables.push(Renderable {
                    folder: path.to_owned(),
                    kustomization,
                    is_named: entry.depth() == 0,
                });
            }
        } else if !entry.file_type().is_some_and(|it| it.is_file()) {
            // It could be a pipe, and opening that would wait for ever.
        } else if is_helmfile(path) {
            self.helmfiles.push(path.to_owned());
        } else if may_hold_manifests(path) {
            let is_in_chart = path.ancestors().skip(1).take(entry.depth()).any(is_chart);
            let strictness = if is_in_chart {
                Strictness::InChart
            } else {
                Strictness::InFolder
            };
            self.files.push((path.to_owned(), strictness));
        }
    }

    /// Drops the files and the kustomizations that a kustomization includes. The note counts the
    /// files that only lie beside one, which may be meant for any environment.
    fn leave_files_to_kustomizations(&mut self) -> Option<String> {
        let (mut included, mut homes) = (HashSet::new(), HashSet::new());
        for found in &self.renderables {
            if let Some(kustomization) = &found.kustomization {
                included.extend(kustomization.included.iter().map(|path| real(path)));
                homes.insert(real(&found.folder));
            }
        }
        self.renderables.retain(|found| {
            let is_part = found
                .kustomization
                .as_ref()
                .is_some_and(|it| it.is_component || included.contains(&real(&found.folder)));
            found.is_named || !is_part
        });
        self.files.retain(|(path, strictness)| {
            *strictness == Strictness::Named || !included.contains(&real(path))
        });
        let count = self.files.len();
        self.files.retain(|(path, strictness)| {
            *strictness == Strictness::Named
                || !real(path).parent().is_some_and(|home| homes.contains(home))
        });
        let strays = count - self.files.len();
        (strays > 0).then(|| {
            format!(
                "skipped {} beside a kustomization that does not list them",
                counted(strays, "file")
            )
        })
    }
}

impl Manifests {
    pub(super) fn read_file(&mut self, path: &Path, strictness: Strictness, piped: &mut Piped) {
        if let Err(error) = self.try_to_read(path, strictness, piped) {
            self.errors.push(unreadable(path, &error));
        }
    }

    fn try_to_read(
        &mut self,
        path: &Path,
        strictness: Strictness,
        piped: &mut Piped,
    ) -> io::Result<()> {
        let is_stdin = path == Path::new("-");
        let is_file = !is_stdin && path.is_file();
        let bytes = match piped.get(path) {
            Some(bytes) => bytes.clone(),
            None if is_stdin => read_up_to_the_limit(io::stdin().lock())?,
            None => read_up_to_the_limit(File::open(path)?)?,
        };
        if !is_file {
            piped.insert(path.to_owned(), bytes.clone());
        }
        if is_stdin {
            self.add(STDIN, bytes);
            return Ok(());
        }
        // Many a tool's settings are called JSON and are not.
        if strictness == Strictness::Named
            || !has_extension(path, "json")
            || source_file::decode(bytes.clone()).contains("apiVersion")
        {
            let index = self.sources.len();
            self.add_text(&shown(path), bytes, strictness);
            if let Some(source) = self.sources.get_mut(index) {
                source.file = is_file.then(|| path.to_owned());
            }
        }
        Ok(())
    }
}

pub(super) const STDIN: &str = "<stdin>";

/// Skips hidden names and what git ignores. A `.gitignore` above `root` counts only within a
/// repository.
pub(super) fn walker(root: &Path) -> WalkBuilder {
    let in_repository = real(root)
        .ancestors()
        .any(|folder| folder.join(".git").exists());
    let mut builder = WalkBuilder::new(root);
    builder
        .follow_links(true)
        .ignore(false)
        .git_global(false)
        .require_git(in_repository)
        .parents(in_repository)
        .sort_by_file_name(Ord::cmp);
    builder
}

fn patterns(excludes: &[String]) -> Result<Gitignore> {
    let mut builder = GitignoreBuilder::new(".");
    for pattern in excludes {
        builder
            .add_line(None, pattern.strip_prefix("./").unwrap_or(pattern))
            .context("cannot use --exclude")?;
    }
    Ok(builder.build()?)
}

/// A loop of links, or a dead link that could hold no manifest, is no error.
fn failure_of(error: &ignore::Error) -> Option<Failure> {
    match error {
        ignore::Error::WithDepth { err, .. } => failure_of(err),
        ignore::Error::WithPath { path, err } => {
            let cause = err.io_error()?;
            (may_hold_manifests(path) || cause.kind() == io::ErrorKind::PermissionDenied)
                .then(|| unreadable(path, &cause.kind().into()))
        }
        _ => None,
    }
}

fn unreadable(path: &Path, error: &io::Error) -> Failure {
    Failure::new(format!("cannot read {}: {error}", shown(path)))
}

/// Links are followed, but nothing is visited twice.
fn is_new(visited: &Mutex<HashSet<PathBuf>>, path: &Path) -> bool {
    visited.lock().insert(real(path))
}

pub(super) fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// By its name, or else by its list of releases.
fn is_helmfile(path: &Path) -> bool {
    let is_named_so = path
        .iter()
        .rev()
        .take(2)
        .any(|name| name.to_string_lossy().starts_with("helmfile."));
    let has_releases = |it: SourceFile| {
        it.text().lines().any(|line| line.trim_end() == "releases:")
            && it.text().contains(" chart: ")
    };
    let is_yaml =
        has_extension(path, "gotmpl") || has_extension(path, "yaml") || has_extension(path, "yml");
    let is_small = path.metadata().is_ok_and(|it| it.len() < 1 << 20);
    is_yaml && (is_named_so || (is_small && SourceFile::open(path).is_some_and(has_releases)))
}

pub(super) fn is_chart(folder: &Path) -> bool {
    folder.join("Chart.yaml").is_file()
}

fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|it| it.is_dir())
}

pub(super) fn may_hold_manifests(path: &Path) -> bool {
    ["yaml", "yml", "json"]
        .iter()
        .any(|extension| has_extension(path, extension))
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

/// With no `./` and no `dir/..`, which code hosts do not match to a file.
pub(super) fn shown(path: &Path) -> String {
    path_clean::clean(path).to_string_lossy().into_owned()
}
