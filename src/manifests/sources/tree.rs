//! Follows the deployers of one root, and theirs in turn, to the objects of its clusters.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use futures::{StreamExt, stream};

use super::search::Skipped;
use super::{App, Context, Output, Renderer, Repository, Source, Unrendered};
use super::{app_of, application_set};
use crate::manifests::deployers::{Deployer, DeployerKind};
use crate::manifests::walk::{real, shown};
use crate::manifests::{Manifests, Part, Strictness};
use crate::report::Location;

/// Of deployers under one root.
const MAX_DEPLOYERS: usize = 5000;
/// How often a folder may stand on the way to itself. Once is common: a root that manages itself.
const MAX_REPEATS: usize = 2;

#[derive(Default)]
pub(super) struct Tree {
    /// Each with the cluster that it goes to.
    parts: Vec<(String, Manifests)>,
    pub skipped: Vec<Skipped>,
    /// Real paths of what was rendered.
    pub used: HashSet<PathBuf>,
    /// Real folders of the charts that deployers name, whether they rendered or not.
    pub deployed_charts: HashSet<PathBuf>,
    pub releases: usize,
    seen: BTreeSet<(DeployerKind, String, String)>,
}

/// What all trees share.
pub(super) struct Forest<'a> {
    pub renderer: &'a Renderer,
    pub repositories: &'a [Repository],
    /// A deployer may refer to a source or to values that lie anywhere.
    pub loose: &'a Manifests,
    pub progress: &'a dyn Fn(),
}

impl<'a> Forest<'a> {
    pub fn repository_of(&self, path: &Path) -> Option<&'a Repository> {
        let (path, mut all) = (real(path), self.repositories.iter());
        all.find(|it| it.holds(&path)).or(self.repositories.first())
    }
}

/// A deployer that is yet to be followed.
#[derive(Clone)]
struct Pending {
    deployer: Deployer,
    /// The cluster that it is itself stored in.
    cluster: String,
    /// The folders that were rendered on the way to it.
    ancestry: Vec<PathBuf>,
    doubt: Option<String>,
}

impl Tree {
    pub fn of_root(output: Output) -> Self {
        Self {
            used: output.used.into_iter().collect(),
            parts: vec![(String::new(), output.manifests)],
            ..Self::default()
        }
    }

    /// The folders that these deployers lead to first.
    pub fn targets(&self, forest: &Forest, deployers: &[Deployer]) -> Vec<PathBuf> {
        let apps = deployers
            .iter()
            .filter_map(|it| app_of(it, &self.context(forest, it)).ok());
        let sources = apps.flat_map(|app| app.sources);
        sources.filter_map(|source| source.folder()).collect()
    }

    /// `root` names the tree in the names of its releases.
    pub async fn follow(&mut self, forest: &Forest<'_>, root: &str, deployers: Vec<Deployer>) {
        let first = deployers.into_iter().map(|deployer| Pending {
            deployer,
            cluster: String::new(),
            ancestry: Vec::new(),
            doubt: None,
        });
        let mut pending = self.admit(first.collect());
        while !pending.is_empty() {
            let (sets, others): (Vec<_>, Vec<_>) = (pending.into_iter())
                .partition(|it| it.deployer.kind == DeployerKind::ApplicationSet);
            pending = others;
            for set in sets {
                let applications = self.generate(forest, set).await;
                pending.extend(self.admit(applications));
            }
            let ready = self.take_ready(forest, &mut pending);
            let renders = ready.into_iter().map(async |(it, app)| {
                let outputs = match &app {
                    Ok(app) => render(forest, root, &it, app).await,
                    Err(_) => Vec::new(),
                };
                (it, app, outputs)
            });
            // Twice as many as may run, so that no turn is idle while output is read.
            let mut renders = stream::iter(renders).buffered(2 * forest.renderer.at_once);
            while let Some((it, app, outputs)) = renders.next().await {
                match app {
                    Ok(app) => {
                        let children = self.add(&it, &app, outputs);
                        pending.extend(self.admit(children));
                    }
                    Err(why) => self.skip(&it.deployer, why),
                }
            }
        }
    }

    /// Drops those that were seen already, as a root that lists itself is.
    fn admit(&mut self, mut new: Vec<Pending>) -> Vec<Pending> {
        new.retain(
            |Pending {
                 deployer, cluster, ..
             }| {
                // Applications of one name for several clusters often lie side by side.
                let place = format!(
                    "{cluster} {} {}",
                    deployer.namespace, deployer.spec["destination"]
                );
                self.seen
                    .insert((deployer.kind, place, deployer.name.clone()))
            },
        );
        new
    }

    fn context<'a>(&'a self, forest: &Forest<'a>, deployer: &Deployer) -> Context<'a> {
        let parts = self.parts.iter().rev().map(|(_, manifests)| manifests);
        Context {
            repository: forest.repository_of(Path::new(&*deployer.location.path)),
            known: parts.chain([forest.loose]).collect(),
            file: deployer.location.path.clone(),
        }
    }

    async fn generate(&mut self, forest: &Forest<'_>, set: Pending) -> Vec<Pending> {
        let context = self.context(forest, &set.deployer);
        let generated =
            application_set::applications(&set.deployer, &context, forest.renderer).await;
        let (applications, gaps) = generated.unwrap_or_else(|why| (Vec::new(), vec![why]));
        for why in gaps {
            self.skip(&set.deployer, why);
        }
        let pending = |deployer| Pending {
            deployer,
            ..set.clone()
        };
        applications.into_iter().map(pending).collect()
    }

    /// A deployer waits for the objects that it names, as long as another may bring them.
    fn take_ready(
        &self,
        forest: &Forest,
        pending: &mut Vec<Pending>,
    ) -> Vec<(Pending, Result<App, Unrendered>)> {
        let all = Vec::from_iter(pending.drain(..).map(|it| {
            let app = app_of(&it.deployer, &self.context(forest, &it.deployer));
            let app = app.and_then(|app| self.within_limits(&it, app));
            (it, app)
        }));
        let rank = |(it, app): &(Pending, Result<App, Unrendered>)| match app {
            Ok(app) if app.is_waiting && it.deployer.kind == DeployerKind::HelmRelease => 2,
            Ok(app) if app.is_waiting => 1,
            _ => 0,
        };
        let lowest = all.iter().map(rank).min();
        let (ready, waiting): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|it| Some(rank(it)) == lowest);
        pending.extend(waiting.into_iter().map(|(it, _)| it));
        ready
    }

    fn within_limits(&self, pending: &Pending, app: App) -> Result<App, Unrendered> {
        let repeats = |folder: PathBuf| pending.ancestry.iter().filter(|it| **it == folder).count();
        let folders = app.sources.iter().filter_map(Source::folder);
        if folders.map(repeats).any(|count| count >= MAX_REPEATS) || pending.ancestry.len() > 16 {
            return Err(Unrendered::Unfollowed(
                "it is part of a cycle of references".to_owned(),
            ));
        }
        if self.seen.len() > MAX_DEPLOYERS {
            let why = format!("its cluster has more than the limit of {MAX_DEPLOYERS} releases");
            return Err(Unrendered::Unfollowed(why));
        }
        Ok(app)
    }

    /// Returns the deployers in the outputs.
    fn add(
        &mut self,
        parent: &Pending,
        app: &App,
        outputs: Vec<Result<Output, Unrendered>>,
    ) -> Vec<Pending> {
        let cluster = if app.destination.is_empty() {
            &parent.cluster
        } else {
            &app.destination
        };
        let mut children = Vec::new();
        self.releases += usize::from(outputs.iter().any(Result::is_ok));
        for (source, output) in app.sources.iter().zip(outputs) {
            if let Source::Chart(_) = source {
                self.deployed_charts.extend(source.folder());
            }
            let Output {
                mut manifests,
                used,
                gaps,
            } = match output {
                Ok(output) => output,
                Err(why) => {
                    self.skip(&parent.deployer, why);
                    continue;
                }
            };
            for why in gaps {
                self.skipped.push(Skipped {
                    what: format!("a part of {}", parent.deployer),
                    ..Skipped::deployer(&parent.deployer, why)
                });
            }
            manifests.ignore_replicas(&app.ignored_replicas, None);
            children.extend(manifests.deployers().into_iter().map(|deployer| {
                Pending {
                    deployer,
                    cluster: cluster.clone(),
                    ancestry: parent
                        .ancestry
                        .iter()
                        .cloned()
                        .chain([source.folder().unwrap_or_default()])
                        .collect(),
                    doubt: manifests.part.doubt.clone(),
                }
            }));
            self.used.extend(used);
            self.parts.push((cluster.clone(), manifests));
        }
        children
    }

    fn skip(&mut self, deployer: &Deployer, why: Unrendered) {
        self.skipped.push(Skipped::deployer(deployer, why));
    }

    /// One set for each cluster. Two parts with the same workload cannot both be stored, so they
    /// are taken to be for clusters that the files do not tell apart.
    pub fn take_sets(&mut self) -> Vec<Manifests> {
        let mut sets: Vec<(String, Manifests)> = Vec::new();
        for (cluster, mut part) in self.parts.drain(..) {
            part.lacks_a_release = !self.skipped.is_empty();
            let mut fitting = sets.iter_mut().filter(|(it, _)| *it == cluster);
            match fitting.find(|(_, set)| !set.clashes_with(&part)) {
                Some((_, set)) => set.absorb(part),
                None => sets.push((cluster, part)),
            }
        }
        sets.into_iter().map(|(_, set)| set).collect()
    }
}

async fn render(
    forest: &Forest<'_>,
    root: &str,
    pending: &Pending,
    app: &App,
) -> Vec<Result<Output, Unrendered>> {
    let (deployer, mut outputs) = (&pending.deployer, Vec::new());
    let namespace = app
        .namespace
        .as_ref()
        .unwrap_or(&forest.renderer.settings.namespace);
    for source in &app.sources {
        let values_file = match source {
            Source::Chart(chart) => chart.values_files().filter(|it| it.is_file()).last(),
            Source::Files(_) | Source::Kustomization(_) => None,
        };
        let values_file = values_file.map(|file| Location::new(shown(file).into(), 1, 1));
        let cluster = Some(&app.destination).filter(|it| !it.is_empty());
        let cluster = cluster.map(|it| format!(" for {it}")).unwrap_or_default();
        let part = Part {
            release: format!("{deployer}{cluster} in {root}"),
            cause: Some(values_file.unwrap_or_else(|| deployer.location.clone())),
            is_by_argo_cd: deployer.kind == DeployerKind::Application,
            doubt: app.doubt.clone().or(pending.doubt.clone()),
            ..Part::default()
        };
        outputs.push(
            source
                .render(forest.renderer, namespace, part, Strictness::Rendered)
                .await,
        );
    }
    (forest.progress)();
    outputs
}
