//! The options that say how files, charts and kustomizations become objects.

use std::cell::Cell;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::progress::Progress;
use crate::manifests::{self, Piped, Rendered, Renderer, Settings};
use crate::model::Name;

#[derive(clap::Args)]
#[command(next_help_heading = "Rendering")]
pub struct RenderOptions {
    /// A values file for every chart that no deploy tool names. Repeat it for more
    #[arg(long, value_name = "FILE")]
    values: Vec<PathBuf>,

    /// The release name of those charts
    #[arg(long, value_name = "NAME", value_parser = manifests::release_name)]
    release_name: Option<String>,

    /// A folder that holds the chart of this name, or a clone of this Git source. Repeat it for more
    #[arg(long, value_name = "NAME=FOLDER", value_parser = mapping)]
    chart: Vec<(String, PathBuf)>,

    /// Let Helm pull charts from elsewhere into a cache. Nothing else reaches the network
    #[arg(long)]
    fetch: bool,

    /// What to skip in a folder, as a line of a .gitignore. Repeat it for more
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,

    /// What renders a chart. The folder and the flags are added to it
    #[arg(
        long,
        env = "HPA_GUARD_HELM_COMMAND",
        default_value = "helm template",
        value_name = "COMMAND"
    )]
    helm_command: String,

    /// What renders a kustomization. The folder is added to it
    #[arg(
        long,
        env = "HPA_GUARD_KUSTOMIZE_COMMAND",
        default_value = "kubectl kustomize",
        value_name = "COMMAND"
    )]
    kustomize_command: String,
}

impl RenderOptions {
    /// `namespace` is for objects that name none.
    pub async fn render(
        &self,
        paths: &[PathBuf],
        namespace: Name,
        piped: &mut Piped,
    ) -> Result<Rendered> {
        for file in &self.values {
            File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
        }
        let renderer = Renderer::new(Settings {
            helm: words(&self.helm_command)?,
            kustomize: words(&self.kustomize_command)?,
            values: self.values.clone(),
            release_name: self.release_name.clone(),
            namespace,
            charts: self.chart.iter().cloned().collect(),
            cache: self.fetch.then(cache).transpose()?,
        });
        let input = manifests::find(paths, &self.exclude)?;
        let (progress, done) = (Progress::start(), Cell::new(0));
        let show = || {
            done.set(done.get() + 1);
            progress.show(format_args!("Rendered {}", done.get()));
        };
        Ok(manifests::render_all(&input, piped, &renderer, &show).await)
    }
}

fn mapping(text: &str) -> Result<(String, PathBuf), String> {
    let (name, folder) = text.split_once('=').ok_or("expected NAME=FOLDER")?;
    if !Path::new(folder).is_dir() {
        return Err(format!("{folder} is no folder"));
    }
    Ok((name.to_owned(), folder.into()))
}

fn cache() -> Result<PathBuf> {
    let set = std::env::var_os("XDG_CACHE_HOME").filter(|it| !it.is_empty());
    let home = set
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".cache")));
    Ok(home
        .context("--fetch needs a cache; set XDG_CACHE_HOME")?
        .join("hpa-guard/charts"))
}

/// Quotes keep a word together. Nothing else of a shell applies.
fn words(command: &str) -> Result<Vec<String>> {
    shlex::split(command)
        .with_context(|| format!("the command {command:?} has a quote that is not closed"))
}
