//! Has Helm render a chart. What the chart lacks is added to a copy made of links, so nothing is
//! written beside the user's files.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::fetch::RemoteChart;
use super::tool::{argument, link_entries};
use super::{Renderer, Unrendered, given, items, kustomize, text};
use crate::manifests::document::merge;
use crate::manifests::walk::{is_chart, real};
use crate::manifests::{Origin, YamlFile};

/// Of dependencies within dependencies. A cycle of `file://` paths ends here.
const MAX_DEPTH: usize = 5;
/// What a cluster lists and `helm template` does not, though charts ask for it.
const API_VERSIONS: &str = "autoscaling/v2/HorizontalPodAutoscaler,apps/v1/Deployment,\
                            policy/v1/PodDisruptionBudget,networking.k8s.io/v1/Ingress";

#[derive(Clone)]
pub(super) struct Chart {
    pub location: ChartLocation,
    /// `None` leaves the name to Helm.
    pub release: Option<String>,
    /// Where it is not the namespace that the objects go to.
    pub namespace: Option<String>,
    /// The lowest first.
    pub values: Vec<Values>,
    /// Such as `--set=a=b`.
    pub flags: Vec<String>,
    /// Files that take the place of the chart's `values.yaml`.
    pub default_values: Vec<PathBuf>,
    /// Each has the `patches` and `images` of a kustomization.
    pub post_renderers: Vec<Value>,
    /// A deploy tool would fetch its dependencies, so it is worth checking without them.
    pub is_deployed: bool,
}

#[derive(Clone)]
pub(super) enum ChartLocation {
    Local(PathBuf),
    Remote(RemoteChart),
}

#[derive(Clone)]
pub(super) enum Values {
    File(PathBuf),
    /// A file of a chart from elsewhere, which may be absent.
    InChart(PathBuf),
    Text(String),
}

pub(super) struct ChartOutput {
    pub text: Vec<u8>,
    pub origin: Origin,
    pub used: Vec<PathBuf>,
    pub gaps: Vec<Unrendered>,
}

/// As Helm demands. It also keeps a name from being taken for a flag.
pub fn release_name(name: &str) -> Result<String, String> {
    let is_inner = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    if name.len() <= 53
        && name.starts_with(is_inner)
        && name.chars().all(|c| is_inner(c) || "-.".contains(c))
    {
        return Ok(name.to_owned());
    }
    Err(format!("{name:?} is no name for a Helm release"))
}

impl Chart {
    pub fn new(location: ChartLocation) -> Self {
        Self {
            location,
            release: None,
            namespace: None,
            values: Vec::new(),
            flags: Vec::new(),
            default_values: Vec::new(),
            post_renderers: Vec::new(),
            is_deployed: false,
        }
    }

    pub fn deployed(location: ChartLocation, release: &str) -> Result<Self, Unrendered> {
        Ok(Self {
            release: Some(release_name(release).map_err(Unrendered::Unfollowed)?),
            flags: vec![format!("--api-versions={API_VERSIONS}")],
            is_deployed: true,
            ..Self::new(location)
        })
    }

    pub fn local_folder(&self) -> Option<&Path> {
        match &self.location {
            ChartLocation::Local(folder) => Some(folder),
            ChartLocation::Remote(_) => None,
        }
    }

    pub fn values_files(&self) -> impl Iterator<Item = &PathBuf> {
        let files = self.values.iter().filter_map(|values| match values {
            Values::File(file) => Some(file),
            Values::InChart(_) | Values::Text(_) => None,
        });
        self.default_values.iter().chain(files)
    }

    pub async fn render(
        &self,
        renderer: &Renderer,
        namespace: &str,
    ) -> Result<ChartOutput, Unrendered> {
        let (folder, origin) = match &self.location {
            ChartLocation::Local(folder) => (folder.clone(), Origin::Chart(folder.clone())),
            ChartLocation::Remote(remote) => (
                remote.folder(renderer).await?,
                Origin::RemoteChart(remote.name.clone()),
            ),
        };
        if YamlFile::read(&folder.join("Chart.yaml")).is_ok_and(|it| it.root["type"] == "library") {
            return Err(Unrendered::Library);
        }
        let scratch = tempfile::tempdir()?;
        let mut copy = Copy {
            renderer,
            used: Vec::from_iter(self.values_files().map(|file| real(file))),
            gaps: Vec::new(),
        };
        let defaults = self.replaced_defaults(&folder)?;
        let complete = copy
            .complete(&folder, &scratch.path().join("chart"), defaults, 0)
            .await?;
        let Copy { used, mut gaps, .. } = copy;
        if !self.is_deployed && !gaps.is_empty() {
            return Err(gaps.swap_remove(0));
        }

        let mut arguments = Vec::from_iter(self.release.iter().map(OsString::from));
        let namespace = self.namespace.as_deref().unwrap_or(namespace);
        arguments.extend([
            argument(&complete),
            format!("--namespace={namespace}").into(),
        ]);
        arguments.extend(self.values_arguments(&folder, scratch.path())?);
        arguments.extend(self.flags.iter().map(OsString::from));
        let mut text = match template(renderer, arguments).await {
            // A template of the missing dependency is the likely cause.
            Err(Unrendered::Failed(_)) if !gaps.is_empty() => return Err(gaps.swap_remove(0)),
            outcome => outcome?,
        };
        for post_renderer in &self.post_renderers {
            text = kustomize::post_render(renderer, text, post_renderer).await?;
        }
        Ok(ChartOutput {
            text,
            origin,
            used,
            gaps,
        })
    }

    fn replaced_defaults(&self, folder: &Path) -> Result<Option<Value>, Unrendered> {
        let mut defaults = None;
        for file in &self.default_values {
            let file = match self.location {
                ChartLocation::Local(_) => file.clone(),
                ChartLocation::Remote(_) => folder.join(file),
            };
            let values =
                YamlFile::read(&file).map_err(|error| Unrendered::Failed(format!("{error:#}")))?;
            merge(defaults.get_or_insert(json!({})), values.root);
        }
        Ok(defaults)
    }

    fn values_arguments(&self, folder: &Path, scratch: &Path) -> Result<Vec<OsString>, Unrendered> {
        let mut arguments = Vec::new();
        for (index, values) in self.values.iter().enumerate() {
            let file = match values {
                Values::File(file) => file.clone(),
                Values::InChart(file) if !folder.join(file).is_file() => continue,
                Values::InChart(file) => folder.join(file),
                Values::Text(text) => {
                    let file = scratch.join(format!("values-{index}.yaml"));
                    std::fs::write(&file, text)?;
                    file
                }
            };
            arguments.extend(["--values".into(), csv_field(argument(&file))]);
        }
        Ok(arguments)
    }
}

/// A schema may refer to a URL, which Helm would fetch.
async fn template(
    renderer: &Renderer,
    mut arguments: Vec<OsString>,
) -> Result<Vec<u8>, Unrendered> {
    const FLAG: &str = "--skip-schema-validation";
    arguments.push(FLAG.into());
    match renderer.helm_template(&arguments).await {
        // It came with Helm 3.16.
        Err(Unrendered::Failed(cause))
            if cause.starts_with("unknown flag") && cause.contains(FLAG) =>
        {
            arguments.pop();
            renderer.helm_template(&arguments).await
        }
        outcome => outcome,
    }
}

/// Helm splits this flag's value at commas.
fn csv_field(path: OsString) -> OsString {
    match path.to_str() {
        Some(text) if text.contains([',', '"']) => {
            format!("\"{}\"", text.replace('"', "\"\"")).into()
        }
        _ => path,
    }
}

/// Does what `helm dependency build` would.
struct Copy<'a> {
    renderer: &'a Renderer,
    used: Vec<PathBuf>,
    gaps: Vec<Unrendered>,
}

impl Copy<'_> {
    /// Gives the chart itself if it lacks nothing, and else a copy at `place`.
    async fn complete(
        &mut self,
        chart: &Path,
        place: &Path,
        defaults: Option<Value>,
        depth: usize,
    ) -> Result<PathBuf, Unrendered> {
        self.used.push(real(chart));
        // Charts of apiVersion v1 list their dependencies apart.
        let old_style = chart.join("requirements.yaml").is_file();
        let list_name = if old_style {
            "requirements.yaml"
        } else {
            "Chart.yaml"
        };
        let mut list = YamlFile::read(&chart.join(list_name))
            .map(|it| it.root)
            .unwrap_or_default();
        let is_lacking = |dependency: &Value| !is_vendored(chart, text(&dependency["name"]));
        if defaults.is_none() && !items(&list["dependencies"]).iter().any(is_lacking) {
            return Ok(chart.to_owned());
        }
        if depth == MAX_DEPTH {
            return Err(Unrendered::Failed(
                "its dependencies form a cycle".to_owned(),
            ));
        }

        let replaced = ["charts", list_name, "values.yaml"].map(OsStr::new);
        link_entries(
            chart,
            place,
            &replaced[..if defaults.is_some() { 3 } else { 2 }],
        )?;
        std::fs::create_dir(place.join("charts"))?;
        if chart.join("charts").is_dir() {
            link_entries(&chart.join("charts"), &place.join("charts"), &[])?;
        }
        if let Some(defaults) = defaults {
            std::fs::write(place.join("values.yaml"), defaults.to_string())?;
        }
        let mut kept = Vec::new();
        for mut dependency in items(&list["dependencies"]).iter().cloned() {
            if is_lacking(&dependency) {
                if !self.add(chart, place, &dependency, depth).await? {
                    continue;
                }
                // A folder that stands in may have another version.
                dependency["version"] = ">=0.0.0-0".into();
            }
            kept.push(dependency);
        }
        if let Some(list) = list.as_object_mut() {
            list.insert("dependencies".to_owned(), kept.into());
        }
        std::fs::write(place.join(list_name), list.to_string())?;
        Ok(place.to_owned())
    }

    /// False if it cannot be had.
    async fn add(
        &mut self,
        chart: &Path,
        place: &Path,
        dependency: &Value,
        depth: usize,
    ) -> Result<bool, Unrendered> {
        let name = text(&dependency["name"]);
        // One chart may be listed under several aliases.
        let target = place
            .join("charts")
            .join(format!("c{}", crate::text::digest(name)));
        if target.exists() {
            return Ok(true);
        }
        let repository = text(&dependency["repository"]);
        let remote = RemoteChart {
            name: name.to_owned(),
            repository: repository.to_owned(),
            version: given(&dependency["version"]).unwrap_or_default().to_owned(),
            ..RemoteChart::default()
        };
        let found = match repository.strip_prefix("file://") {
            Some(path) if is_chart(&chart.join(path)) => Ok(chart.join(path)),
            _ => remote.folder(self.renderer).await,
        };
        let folder = match found {
            Ok(folder) => folder,
            Err(why) => {
                self.gaps.push(match why {
                    Unrendered::ChartElsewhere { name, .. } => Unrendered::Dependency(name),
                    other => other,
                });
                return Ok(false);
            }
        };
        if Box::pin(self.complete(&folder, &target, None, depth + 1)).await? != target {
            std::os::unix::fs::symlink(real(&folder), target)?;
        }
        Ok(true)
    }
}

/// Whether `charts/` has it, as a folder of any name or as an archive.
fn is_vendored(chart: &Path, name: &str) -> bool {
    let mut entries = chart
        .join("charts")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten();
    entries.any(|entry| {
        let file = entry.file_name().to_string_lossy().into_owned();
        let is_archive = file.starts_with(name) && file.ends_with(".tgz");
        is_archive
            || YamlFile::read(&entry.path().join("Chart.yaml"))
                .is_ok_and(|it| it.root["name"] == name)
    })
}
