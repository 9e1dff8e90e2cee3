//! Finds what lies behind the paths of a command line: charts, kustomizations and loose files.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use ignore::{DirEntry, WalkBuilder};
use parking_lot::Mutex;

use super::kustomization::Kustomization;
use super::source::{self, read_up_to_the_limit};
use super::{Manifests, Strictness};
use crate::model::Name;
use crate::report::Failure;
use crate::text::counted;

/// Each of these is judged as a set of its own.
pub struct Found {
    pub loose: Manifests,
    pub renderables: Vec<Renderable>,
}

pub struct Renderable {
    pub folder: PathBuf,
    /// `None` for a chart.
    pub(super) kustomization: Option<Kustomization>,
    /// The command line names this very folder.
    pub is_named: bool,
}

/// What standard input and other pipes held, for a run that reads its paths more than once.
pub type Piped = HashMap<PathBuf, Vec<u8>>;

/// Each path is a file, a folder, or `-` for standard input. `excludes` are patterns as in a
/// `.gitignore`. `namespace` is for objects that name none.
pub fn find(
    paths: &[PathBuf],
    excludes: &[String],
    namespace: Name,
    mut piped: Option<&mut Piped>,
) -> Result<Found> {
    let mut walk = Walk {
        excludes: patterns(excludes)?,
        visited: Arc::default(),
        files: Vec::new(),
        renderables: Vec::new(),
        errors: Vec::new(),
    };
    for path in paths {
        if path.is_dir() {
            walk.folder(path);
        } else if path == Path::new("-") || is_new(&walk.visited, path) {
            walk.files.push((path.clone(), Strictness::Named));
        }
    }
    let mut loose = Manifests::new(namespace);
    loose.errors = std::mem::take(&mut walk.errors);
    loose.notes.extend(walk.leave_files_to_kustomizations());
    for (path, strictness) in &walk.files {
        if let Err(error) = loose.read_file(path, *strictness, piped.as_deref_mut()) {
            loose.errors.push(unreadable(path, &error));
        }
    }
    Ok(Found {
        loose,
        renderables: walk.renderables,
    })
}

struct Walk {
    excludes: Gitignore,
    visited: Arc<Mutex<HashSet<PathBuf>>>,
    files: Vec<(PathBuf, Strictness)>,
    renderables: Vec<Renderable>,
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
            // What a chart holds is Helm's to read.
            !path.parent().is_some_and(is_chart)
                && !spellings
                    .iter()
                    .any(|path| excludes.matched(path, is_folder(entry)).is_ignore())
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
        } else if entry.file_type().is_some_and(|it| it.is_file()) && may_hold_manifests(path) {
            // Anything else could be a pipe, and opening that would wait for ever.
            self.files.push((path.to_owned(), Strictness::InFolder));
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
    fn read_file(
        &mut self,
        path: &Path,
        strictness: Strictness,
        piped: Option<&mut Piped>,
    ) -> io::Result<()> {
        let is_stdin = path == Path::new("-");
        let is_file = !is_stdin && path.is_file();
        let bytes = match piped.as_ref().and_then(|piped| piped.get(path)) {
            Some(bytes) => bytes.clone(),
            None if is_stdin => read_up_to_the_limit(io::stdin().lock())?,
            None => read_up_to_the_limit(File::open(path)?)?,
        };
        if let (Some(piped), false) = (piped, is_file) {
            piped.insert(path.to_owned(), bytes.clone());
        }
        if is_stdin {
            self.add(STDIN, bytes);
            return Ok(());
        }
        // Many a tool's settings are called JSON and are not.
        if strictness == Strictness::Named
            || !has_extension(path, "json")
            || source::decode(bytes.clone()).contains("apiVersion")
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
