//! A chart, a kustomization or a folder of deployers that is rendered in its own right.

use std::path::{Path, PathBuf};

use super::kustomize::Build;
use super::tree::{Forest, Tree};
use super::{Output, Source, Unrendered};
use crate::manifests::deployers::{Deployer, DeployerKind};
use crate::manifests::kustomization::Kustomization;
use crate::manifests::walk::{real, shown};
use crate::manifests::{Part, Strictness};
use crate::report::Location;

/// A place to start from.
pub(super) struct Root {
    /// `None` for the deployers in one folder of loose files.
    pub source: Option<Source>,
    pub folder: PathBuf,
    /// The `values-*.yaml` that a chart is rendered with.
    pub environment: Option<PathBuf>,
    pub is_named: bool,
    /// The real paths that another tree must use to stand for this one.
    pub paths: Vec<PathBuf>,
    /// What includes it and does not render.
    pub hidden_by: Option<String>,
    /// That would have patched it.
    pub is_unpatched: bool,
}

impl Root {
    pub fn of_kustomization(kustomization: Kustomization) -> Self {
        let folder = kustomization.folder().to_owned();
        Self {
            source: Some(Source::Kustomization(Build::plain(kustomization))),
            paths: vec![real(&folder)],
            folder,
            environment: None,
            is_named: false,
            hidden_by: None,
            is_unpatched: false,
        }
    }

    pub fn of_files(folder: PathBuf, deployers: &[Deployer]) -> Self {
        let files = deployers
            .iter()
            .map(|it| real(Path::new(&*it.location.path)));
        Self {
            source: None,
            folder,
            environment: None,
            is_named: false,
            paths: files.collect(),
            hidden_by: None,
            is_unpatched: false,
        }
    }

    pub fn parts_of(&self, kustomization: &Kustomization) -> Vec<Self> {
        let (files, folders): (Vec<_>, Vec<_>) = kustomization
            .resources()
            .into_iter()
            .partition(|it| it.is_file());
        let bases = folders
            .iter()
            .filter_map(|folder| Kustomization::in_folder(folder));
        let own_files = (!files.is_empty()).then(|| Self {
            paths: files.iter().map(|file| real(file)).collect(),
            source: Some(Source::Files(files)),
            ..Self::of_files(kustomization.folder().to_owned(), &[])
        });
        let parts = bases.map(Self::of_kustomization).chain(own_files);
        let hidden_by = Some(shown(kustomization.folder()));
        parts
            .map(|root| Self {
                hidden_by: hidden_by.clone(),
                is_unpatched: self.is_unpatched || kustomization.has_patches(),
                ..root
            })
            .collect()
    }

    /// What the command line names is left out only for a release of it.
    pub fn is_covered_by(&self, tree: &Tree) -> bool {
        let is_in = |path| tree.used.contains(path) || tree.deployed_charts.contains(path);
        self.paths.iter().all(is_in) && (!self.is_named || tree.releases > 0)
    }

    fn name(&self) -> String {
        shown(self.environment.as_ref().unwrap_or(&self.folder))
    }

    pub async fn start(&self, forest: &Forest<'_>) -> Result<(Tree, Vec<Deployer>), Unrendered> {
        let (Some(source), settings) = (&self.source, &forest.renderer.settings) else {
            return Ok(Default::default());
        };
        // A baseline tells the releases of one chart apart by this.
        let release = match source {
            Source::Chart(chart) => chart
                .release
                .iter()
                .cloned()
                .chain(chart.values_files().map(|it| shown(it)))
                .collect(),
            Source::Files(_) | Source::Kustomization(_) => Vec::new(),
        };
        let part = Part {
            release: release.join(" with "),
            cause: (self.environment.as_ref()).map(|file| Location::new(shown(file).into(), 1, 1)),
            note: (self.hidden_by.as_ref())
                .map(|it| format!("checked by itself, since {it} does not render")),
            doubt: (self.is_unpatched).then(|| "its overlay's patches were not applied".to_owned()),
            ..Part::default()
        };
        let strictness = if self.is_named {
            Strictness::Named
        } else {
            Strictness::Rendered
        };
        let output: Output = source
            .render(forest.renderer, &settings.namespace, part, strictness)
            .await?;
        (forest.progress)();
        let deployers = output.manifests.deployers();
        Ok((Tree::of_root(output), deployers))
    }

    pub async fn finish(
        &self,
        forest: &Forest<'_>,
        mut tree: Tree,
        deployers: Vec<Deployer>,
    ) -> Tree {
        // Where Flux manages the root itself, its own build of it counts, with its variables.
        let (name, folder) = (self.name(), real(&self.folder));
        for deployer in deployers
            .iter()
            .filter(|it| it.kind == DeployerKind::FluxKustomization)
        {
            let targets = tree.targets(forest, std::slice::from_ref(deployer));
            if let Some(target) = targets.iter().find(|target| folder.starts_with(target)) {
                let depth = folder.components().count() - target.components().count();
                let name = shown(&(0..depth).fold(self.folder.clone(), |path, _| path.join("..")));
                let mut whole = Tree::default();
                whole.follow(forest, &name, vec![deployer.clone()]).await;
                if self.paths.iter().all(|path| whole.used.contains(path)) {
                    return whole;
                }
            }
        }
        tree.follow(forest, &name, deployers).await;
        tree
    }
}
