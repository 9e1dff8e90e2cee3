//! Turns a [`Source`] into objects, and follows the deploy tools from one source to the next.
//!
//! ```text
//! walk --> roots --render--> objects --+--> Deployer --(one file a tool)--> App --> Sources --.
//!                    ^                 `--> sets, one for each cluster                       |
//!                    `-----------------------------------------------------------------------'
//! ```
//!
//! `search` decides what to start from, and `tree` follows one root to its end.

mod application_set;
mod argocd;
mod chart;
mod fetch;
mod flux;
mod helm_release;
mod kustomize;
mod repository;
mod root;
mod search;
mod substitute;
mod tool;
mod tree;

use std::path::PathBuf;

use serde_json::Value;

pub use argocd::ignored_replicas;
pub use chart::release_name;
pub use repository::Repository;
pub use search::{Rendered, Skipped, render_all};
pub use tool::{Renderer, Settings};

use super::deployers::{Deployer, IgnoredReplicas};
use super::{Manifests, Origin, Part, Strictness};
use crate::model::Name;
use chart::Chart;
use kustomize::Build;

#[derive(Clone)]
enum Source {
    /// Plain manifests.
    Files(Vec<PathBuf>),
    Chart(Chart),
    Kustomization(Build),
}

/// What one object of a deploy tool deploys.
#[derive(Default)]
struct App {
    sources: Vec<Source>,
    /// For objects that name none.
    namespace: Option<Name>,
    /// The cluster. Empty for the one that the tool itself runs in.
    destination: String,
    ignored_replicas: Vec<IgnoredReplicas>,
    /// Something that it needs is not in the files, so what it renders may differ.
    doubt: Option<String>,
    /// It names an object that another deployer may yet bring.
    is_waiting: bool,
}

/// What a tool's object may refer to.
struct Context<'a> {
    repository: Option<&'a Repository>,
    /// The objects of the same cluster that are known so far, the likeliest first.
    known: Vec<&'a Manifests>,
    /// Where the object that refers is written.
    file: std::sync::Arc<str>,
}

#[derive(Debug, thiserror::Error)]
pub enum Unrendered {
    #[error("`{0}` is not installed")]
    NoTool(String),
    #[error("it is a library chart, which renders nothing")]
    Library,
    #[error(
        "it has a remote part, which is not fetched; pipe `kubectl kustomize` to `hpa-guard check \
         -`"
    )]
    Remote,
    #[error(
        "it lacks the dependency {0}; run `helm dependency build` first, or give --fetch or \
         --chart {0}=FOLDER"
    )]
    Dependency(String),
    #[error("its chart is not in this repository; give {}--chart {name}=FOLDER", if *.can_fetch { "--fetch or " } else { "" })]
    ChartElsewhere { name: String, can_fetch: bool },
    #[error("it does not render: {0}")]
    Failed(String),
    /// A reason, with what to do about it.
    #[error("{0}")]
    Unfollowed(String),
}

impl From<std::io::Error> for Unrendered {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

/// What came of one source.
struct Output {
    manifests: Manifests,
    /// The real paths of the files and folders that went into it.
    used: Vec<PathBuf>,
    /// What was left out of it.
    gaps: Vec<Unrendered>,
}

impl Context<'_> {
    fn object(&self, kind: &str, namespace: &str, name: &str) -> Option<Value> {
        let key = (kind.to_owned(), namespace.to_owned(), name.to_owned());
        let mut known = self.known.iter();
        known.find_map(|manifests| manifests.referenced(&key, &self.file))
    }

    fn repository(&self) -> Result<&Repository, Unrendered> {
        self.repository.ok_or_else(|| {
            let why = "its paths start at a repository's root; check that folder";
            Unrendered::Unfollowed(why.to_owned())
        })
    }
}

impl Source {
    /// The real folder in the repository that it is made from.
    fn folder(&self) -> Option<PathBuf> {
        let folder = match self {
            Source::Files(files) => files.first()?.parent()?,
            Source::Chart(chart) => chart.local_folder()?,
            Source::Kustomization(build) => build.kustomization.folder(),
        };
        Some(super::walk::real(folder))
    }

    /// `part` says for whom, and gets its origin here.
    async fn render(
        &self,
        renderer: &Renderer,
        namespace: &Name,
        mut part: Part,
        strictness: Strictness,
    ) -> Result<Output, Unrendered> {
        let (text, used, gaps) = match self {
            Source::Files(files) => {
                let mut manifests = Manifests::of_part(namespace.clone(), part);
                for file in files {
                    manifests.read_file(file, Strictness::InFolder, &mut Default::default());
                }
                let used = files.iter().map(|file| super::walk::real(file)).collect();
                let gaps = Vec::new();
                return Ok(Output {
                    manifests,
                    used,
                    gaps,
                });
            }
            Source::Chart(chart) => {
                let output = chart.render(renderer, namespace).await?;
                part.origin = output.origin;
                part.is_name_guessed = chart.release.is_none();
                (output.text, output.used, output.gaps)
            }
            Source::Kustomization(build) => {
                let (text, doubt) = build.render(renderer).await?;
                part.origin = Origin::Kustomization(build.kustomization.clone());
                part.doubt = part.doubt.or(doubt);
                (text, build.kustomization.real_paths(), Vec::new())
            }
        };
        let name = part.name();
        let mut manifests = Manifests::of_part(namespace.clone(), part);
        manifests.add_text(&name, text, strictness);
        Ok(Output {
            manifests,
            used,
            gaps,
        })
    }
}

/// A field that may be absent, as text.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// `None` for an empty text too, as in Go.
fn given(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn app_of(deployer: &Deployer, context: &Context) -> Result<App, Unrendered> {
    use super::deployers::DeployerKind::*;
    match deployer.kind {
        FluxKustomization => flux::app(deployer, context),
        HelmRelease => helm_release::app(deployer, context),
        Application => argocd::app(deployer, context),
        // It has no sources of its own. `tree` turns it into Applications.
        ApplicationSet => Ok(App::default()),
    }
}
