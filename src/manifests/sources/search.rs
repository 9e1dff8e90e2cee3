//! Decides what is rendered in its own right: whatever nothing else deploys or includes.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use futures::{StreamExt, stream};
use serde_json::Value;

use super::chart::{Chart, ChartLocation, Values};
use super::kustomize::Build;
use super::root::Root;
use super::tree::{Forest, Tree};
use super::{Renderer, Source, Unrendered};
use crate::manifests::Manifests;
use crate::manifests::deployers::Deployer;
use crate::manifests::kustomization::{Kustomization, read};
use crate::manifests::source_file::SourceFile;
use crate::manifests::walk::{Input, Piped, Renderable, may_hold_manifests, real, shown, walker};
use crate::report::Tally;
use crate::text::shell_line;

/// A file may be a template, so only its text can tell whether it holds a deployer.
const FLUX: [&str; 2] = ["kustomize.toolkit.fluxcd.io/v", "helm.toolkit.fluxcd.io/v"];
const ANY_TOOL: [&str; 3] = [FLUX[0], FLUX[1], "argoproj.io/v"];

pub struct Rendered {
    /// The files that nothing else covers.
    pub loose: Manifests,
    /// Each is judged by itself.
    pub sets: Vec<Manifests>,
    pub skipped: Vec<Skipped>,
    /// How many charts, kustomizations and releases were rendered.
    pub tally: Tally,
}

/// Something that holds objects, and was not checked.
pub struct Skipped {
    pub path: String,
    /// `chart charts/web`
    pub what: String,
    pub why: Unrendered,
    /// The command line names it, and promises the means to render it.
    pub is_error: bool,
    pub is_release: bool,
}

impl Skipped {
    fn new(path: &Path, what: &str, why: Unrendered) -> Self {
        Self {
            path: shown(path),
            what: format!("{what} {}", shown(path)),
            why,
            is_error: false,
            is_release: false,
        }
    }

    pub(super) fn deployer(deployer: &Deployer, why: Unrendered) -> Self {
        Self {
            path: deployer.location.path.to_string(),
            what: deployer.to_string(),
            why,
            is_error: false,
            is_release: true,
        }
    }
}

/// `progress` is called after each rendering.
pub async fn render_all(
    input: &Input,
    piped: &mut Piped,
    renderer: &Renderer,
    progress: &dyn Fn(),
) -> Rendered {
    let namespace = &renderer.settings.namespace;
    let loose = input.read_loose(namespace, piped, &HashSet::new());
    let forest = Forest {
        renderer,
        repositories: &input.repositories,
        loose: &loose,
        progress,
    };
    let mut search = Search {
        forest,
        trees: Vec::new(),
        skipped: Vec::new(),
    };

    let (deploying, plain): (Vec<_>, Vec<_>) =
        input.renderables.iter().partition(|it| may_deploy(it));
    let roots = deploying
        .iter()
        .flat_map(|found| search.roots_of(found))
        .collect();
    search.grow_in_order(roots).await;
    let roots = plain
        .iter()
        .flat_map(|found| search.roots_of(found))
        .collect();
    search.grow(roots).await;
    search.drop_covered();
    search.name_unused_values(&plain);
    search.fail_unrendered_charts(&input.renderables);

    let Search {
        trees, mut skipped, ..
    } = search;
    skipped.extend(input.helmfiles.iter().map(|file| helmfile(file)));
    let (mut sets, mut tally, mut used) = (Vec::new(), Tally::default(), HashSet::new());
    for (root, mut tree) in trees {
        match root.source {
            Some(Source::Chart(_)) if root.environment.is_none() => tally.charts += 1,
            Some(Source::Chart(_)) => tally.releases += 1,
            Some(Source::Kustomization(_)) => tally.kustomizations += 1,
            Some(Source::Files(_)) | None => {}
        }
        tally.releases += tree.releases;
        used.extend(std::mem::take(&mut tree.used));
        sets.extend(tree.take_sets());
        skipped.append(&mut tree.skipped);
    }
    let loose = if input.has_any_of(&used) {
        input.read_loose(namespace, piped, &used)
    } else {
        loose
    };
    Rendered {
        loose,
        sets,
        skipped,
        tally,
    }
}

struct Search<'a> {
    forest: Forest<'a>,
    trees: Vec<(Root, Tree)>,
    skipped: Vec<Skipped>,
}

impl Search<'_> {
    /// A chart is a root with its defaults, and with each environment's values.
    fn roots_of(&self, found: &Renderable) -> Vec<Root> {
        if let Some(kustomization) = &found.kustomization {
            return vec![Root {
                source: Some(Source::Kustomization(self.build_of(kustomization))),
                is_named: found.is_named,
                ..Root::of_kustomization(kustomization.clone())
            }];
        }
        if self.is_deployed_chart(&found.folder) {
            return Vec::new();
        }
        let settings = &self.forest.renderer.settings;
        let environments = if settings.values.is_empty() {
            environments_of(&found.folder)
        } else {
            Vec::new()
        };
        let root = |environment: Option<PathBuf>| {
            let files = settings.values.iter().chain(&environment).cloned();
            let chart = Chart {
                release: settings.release_name.clone(),
                values: files.map(Values::File).collect(),
                ..Chart::new(ChartLocation::Local(found.folder.clone()))
            };
            Root {
                source: Some(Source::Chart(chart)),
                folder: found.folder.clone(),
                // Its defaults need not render if no environment goes by them.
                is_named: found.is_named && environments.is_empty(),
                paths: vec![real(environment.as_ref().unwrap_or(&found.folder))],
                environment,
                hidden_by: None,
                is_unpatched: false,
            }
        };
        [None]
            .into_iter()
            .chain(environments.iter().cloned().map(Some))
            .map(root)
            .collect()
    }

    /// Flux lets a kustomization load any file of the repository, and one that holds Flux's own
    /// objects is built by it.
    fn build_of(&self, kustomization: &Kustomization) -> Build {
        let (folder, mut files) = (kustomization.folder(), kustomization.included.iter());
        if files.any(|path| may_hold_manifests(path) && mentions(path, &FLUX))
            && let Some(repository) = self.forest.repository_of(folder)
            && let Some((_, own @ Value::Object(_))) = read(folder)
            && let Ok(build) = Build::edited(repository, folder, own)
        {
            return build;
        }
        Build::plain(kustomization.clone())
    }

    fn is_deployed_chart(&self, folder: &Path) -> bool {
        let folder = real(folder);
        self.trees
            .iter()
            .any(|(_, tree)| tree.deployed_charts.contains(&folder))
    }

    /// Those that lead to the most other roots go first, and spare them the work.
    async fn grow_in_order(&mut self, roots: Vec<Root>) {
        let mut by_folder: BTreeMap<PathBuf, Vec<Deployer>> = BTreeMap::new();
        for deployer in self.forest.loose.deployers() {
            let folder = Path::new(&*deployer.location.path)
                .parent()
                .unwrap_or(Path::new(""));
            by_folder
                .entry(folder.to_owned())
                .or_default()
                .push(deployer);
        }
        let mut started = Vec::from_iter(by_folder.into_iter().map(|(folder, deployers)| {
            (
                Root::of_files(folder, &deployers),
                Ok((Tree::default(), deployers)),
            )
        }));
        let forest = &self.forest;
        let starts = roots.into_iter().map(async |root| {
            let start = root.start(forest).await;
            (root, start)
        });
        started.extend(
            stream::iter(starts)
                .buffered(forest.renderer.at_once)
                .collect::<Vec<_>>()
                .await,
        );

        let folders = Vec::from_iter(started.iter().map(|(root, _)| real(&root.folder)));
        started.sort_by_cached_key(|(_, start)| {
            let targets = start
                .iter()
                .flat_map(|(tree, deployers)| tree.targets(forest, deployers));
            let below =
                |target: PathBuf| folders.iter().filter(|it| it.starts_with(&target)).count();
            (start.is_err(), std::cmp::Reverse(targets.map(below).max()))
        });
        let mut hidden = Vec::new();
        for (root, start) in started {
            if self.trees.iter().any(|(_, tree)| root.is_covered_by(tree)) {
                continue;
            }
            match start {
                Ok((tree, deployers)) => {
                    let tree = root.finish(&self.forest, tree, deployers).await;
                    self.trees.push((root, tree));
                }
                Err(why) => hidden.extend(self.give_up(root, why)),
            }
        }
        self.grow(hidden).await;
    }

    async fn grow(&mut self, mut roots: Vec<Root>) {
        let mut tried = HashSet::new();
        while !roots.is_empty() {
            roots.retain(|root| {
                !self.trees.iter().any(|(_, tree)| root.is_covered_by(tree))
                    && tried.insert(root.paths.clone())
            });
            let forest = &self.forest;
            let growing = roots.drain(..).map(async |root| {
                let tree = match root.start(forest).await {
                    Ok((tree, deployers)) => Ok(root.finish(forest, tree, deployers).await),
                    Err(why) => Err(why),
                };
                (root, tree)
            });
            let grown: Vec<_> = stream::iter(growing)
                .buffered(2 * forest.renderer.at_once)
                .collect()
                .await;
            for (root, tree) in grown {
                match tree {
                    Ok(tree) => self.trees.push((root, tree)),
                    Err(why) => roots.extend(self.give_up(root, why)),
                }
            }
        }
    }

    /// Returns the parts of a kustomization, which may render by themselves.
    fn give_up(&mut self, root: Root, why: Unrendered) -> Vec<Root> {
        let (what, mut parts) = match &root.source {
            Some(Source::Kustomization(build)) => {
                ("kustomization", root.parts_of(&build.kustomization))
            }
            _ if root.environment.is_some() => ("values file", Vec::new()),
            _ => ("chart", Vec::new()),
        };
        if let Unrendered::NoTool(_) = why {
            parts.clear();
        }
        if let Some(repository) = self.forest.repository_of(&root.folder) {
            parts.retain(|part| part.paths.iter().all(|path| repository.holds(path)));
        }
        // A repository's root is often a kustomization, so naming one does not promise the means to
        // render it.
        let is_error = root.is_named && (what == "chart" || matches!(why, Unrendered::Failed(_)));
        let path = root.environment.as_ref().unwrap_or(&root.folder);
        self.skipped.push(Skipped {
            is_error,
            is_release: root.environment.is_some(),
            ..Skipped::new(path, what, why)
        });
        parts
    }

    /// Of two that cover each other, the earlier stays.
    fn drop_covered(&mut self) {
        for index in (0..self.trees.len()).rev() {
            let root = &self.trees[index].0;
            let mut others = self
                .trees
                .iter()
                .enumerate()
                .filter(|(other, _)| *other != index);
            // An environment does not stand for its chart's defaults.
            let is_sibling =
                |other: &Root| other.environment.is_some() && other.folder == root.folder;
            if others.any(|(_, (other, tree))| !is_sibling(other) && root.is_covered_by(tree)) {
                self.trees.remove(index);
            }
        }
    }

    fn name_unused_values(&mut self, found: &[&Renderable]) {
        let charts = found.iter().filter(|it| it.kustomization.is_none());
        let has_given_values = !self.forest.renderer.settings.values.is_empty();
        for chart in charts.map(|found| &found.folder) {
            let mut files = other_values_of(chart);
            if self.is_deployed_chart(chart) {
                files.extend(environments_of(chart));
            } else if has_given_values {
                continue;
            }
            for file in files {
                let is_used = |tree: &Tree| tree.used.contains(&real(&file));
                if !self.trees.iter().any(|(_, tree)| is_used(tree)) {
                    let command =
                        shell_line(["hpa-guard", "check", &shown(chart), "--values", "FILE"]);
                    let why = Unrendered::Unfollowed(format!(
                        "no release that rendered uses it; run `{command}`"
                    ));
                    self.skipped.push(Skipped::new(&file, "values file", why));
                }
            }
        }
    }

    /// A chart that the command line names must render in one way at least.
    fn fail_unrendered_charts(&mut self, found: &[Renderable]) {
        let named = found
            .iter()
            .filter(|it| it.is_named && it.kustomization.is_none());
        for chart in named.map(|found| &found.folder) {
            if !(self.trees.iter()).any(|(_, tree)| tree.used.contains(&real(chart))) {
                let skipped = self.skipped.iter_mut().filter(|it| it.path == shown(chart));
                skipped.for_each(|it| it.is_error = true);
            }
        }
    }
}

/// Whether its text names a kind of a deploy tool, so that it may lead to other roots.
fn may_deploy(found: &Renderable) -> bool {
    match &found.kustomization {
        Some(kustomization) => kustomization
            .included
            .iter()
            .any(|path| may_hold_manifests(path) && mentions(path, &ANY_TOOL)),
        None => {
            let mut templates = walker(&found.folder.join("templates")).build().flatten();
            templates.any(|entry| mentions(entry.path(), &ANY_TOOL))
        }
    }
}

fn mentions(file: &Path, marks: &[&str]) -> bool {
    let has_one = |it: SourceFile| marks.iter().any(|mark| it.text().contains(mark));
    file.is_file() && SourceFile::open(file).is_some_and(has_one)
}

/// The `values-*.yaml` beside a chart's own.
fn environments_of(chart: &Path) -> Vec<PathBuf> {
    let files = yaml_files(chart, 1);
    files.filter(|it| stem(it).starts_with("values-")).collect()
}

/// What else looks like an environment's values. These may be layers of one, so they are only named.
fn other_values_of(chart: &Path) -> Vec<PathBuf> {
    let beside = yaml_files(chart, 1).filter(|file| {
        let stem = stem(file);
        stem.contains("values") && stem != "values" && !stem.starts_with("values-")
    });
    let folders = ["env", "envs", "environments", "values"].map(|name| chart.join(name));
    let below = folders.iter().flat_map(|folder| yaml_files(folder, 2));
    beside.chain(below).collect()
}

fn yaml_files(folder: &Path, depth: usize) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = walker(folder).max_depth(Some(depth)).build().flatten();
    let is_yaml = |path: &PathBuf| {
        path.extension()
            .is_some_and(|it| it == "yaml" || it == "yml")
    };
    entries.map(ignore::DirEntry::into_path).filter(is_yaml)
}

fn stem(file: &Path) -> Cow<'_, str> {
    file.file_stem().unwrap_or_default().to_string_lossy()
}

/// Its hooks run commands, so it is never run from here.
fn helmfile(file: &Path) -> Skipped {
    let command = shell_line(["helmfile", "--file", &shown(file), "template"]);
    let why = format!("its hooks may run commands; run `{command} | hpa-guard check -` yourself");
    Skipped::new(file, "helmfile", Unrendered::Unfollowed(why))
}
