//! What an Argo CD Application deploys.

use std::path::{Path, PathBuf};

use globset::{Glob, GlobBuilder};
use serde_json::{Value, json};

use super::chart::{Chart, ChartLocation, Values};
use super::fetch::RemoteChart;
use super::kustomize::{Build, append, inline_patches};
use super::repository::name_in;
use super::tool::argument;
use super::{App, Context, Repository, Source, Unrendered, given, items, text};
use crate::manifests::YamlFile;
use crate::manifests::deployers::{Deployer, IgnoredReplicas};
use crate::manifests::document::merge;
use crate::manifests::kustomization::read;
use crate::manifests::source_file::SourceFile;
use crate::manifests::walk::{is_chart, may_hold_manifests, walker};

pub(super) fn app(deployer: &Deployer, context: &Context) -> Result<App, Unrendered> {
    let (spec, destination) = (&deployer.spec, &deployer.spec["destination"]);
    let cluster = given(&destination["server"]).unwrap_or(text(&destination["name"]));
    let is_own = matches!(cluster, "https://kubernetes.default.svc" | "in-cluster");
    let mut app = App {
        namespace: given(&destination["namespace"]).map(Into::into),
        destination: if is_own { "" } else { cluster }.to_owned(),
        ignored_replicas: ignored_replicas(spec),
        ..App::default()
    };
    let application = Application { deployer, context };
    let sources = match items(&spec["sources"]) {
        [] => std::slice::from_ref(&spec["source"]),
        several => several,
    };
    for source in sources {
        // It only lends its files to the others.
        let is_reference = given(&source["ref"]).is_some() && given(&source["path"]).is_none();
        if !is_reference || given(&source["chart"]).is_some() {
            let rendered = application.source(source.clone())?;
            if rendered.folder().is_some()
                && let Some(repository) = context.repository
            {
                let doubt = repository.doubt_about(text(&source["repoURL"]));
                app.doubt = app.doubt.or(doubt);
            }
            app.sources.push(rendered);
        }
    }
    Ok(app)
}

/// The entries of `ignoreDifferences` that cover `spec.replicas`.
pub fn ignored_replicas(spec: &Value) -> Vec<IgnoredReplicas> {
    let has = |list: &Value, wanted: &str| items(list).iter().any(|it| text(it).trim() == wanted);
    let is_respected = has(
        &spec["syncPolicy"]["syncOptions"],
        "RespectIgnoreDifferences=true",
    );
    let entries = items(&spec["ignoreDifferences"]).iter().filter(|entry| {
        has(&entry["jsonPointers"], "/spec/replicas")
            || has(&entry["jqPathExpressions"], ".spec.replicas")
            || has(&entry["managedFieldsManagers"], "kube-controller-manager")
    });
    let unless_any = |value: &Value| Some(text(value).to_owned()).filter(|it| it != "*");
    let entries = entries.map(|entry| IgnoredReplicas {
        // No group means the core group.
        group: unless_any(&entry["group"]),
        kind: unless_any(&entry["kind"]),
        name: given(&entry["name"]).map(str::to_owned),
        namespace: given(&entry["namespace"]).map(str::to_owned),
        is_respected,
    });
    entries.collect()
}

struct Application<'a> {
    deployer: &'a Deployer,
    context: &'a Context<'a>,
}

impl Application<'_> {
    fn source(&self, mut source: Value) -> Result<Source, Unrendered> {
        let (url, path) = (text(&source["repoURL"]), text(&source["path"]));
        if let Some(remote) = remote_chart(&source) {
            return self.chart(ChartLocation::Remote(remote), &source);
        }
        let repository = self.context.repository()?;
        let folder = match repository.folder(Some(url), path) {
            Err(_) if source["helm"].is_object() => {
                let remote = RemoteChart::in_git(&name_in(url), path);
                return self.chart(ChartLocation::Remote(remote), &source);
            }
            outcome => outcome?,
        };
        for name in [String::new(), format!("-{}", self.deployer.name)] {
            let overrides = YamlFile::read(&folder.join(format!(".argocd-source{name}.yaml")));
            if let Ok(overrides @ Value::Object(_)) = overrides.map(|file| file.root) {
                merge(&mut source, overrides);
            }
        }
        if !source["plugin"].is_null() {
            let why = "a plugin renders it; pipe `argocd app manifests` to `hpa-guard check -`";
            return Err(Unrendered::Unfollowed(why.to_owned()));
        }
        let is_plain = !source["directory"].is_null();
        match read(&folder) {
            _ if is_chart(&folder) && !is_plain && source["kustomize"].is_null() => {
                self.chart(ChartLocation::Local(folder), &source)
            }
            Some((_, own)) if !is_plain => {
                kustomization(repository, &folder, own, &source["kustomize"])
            }
            _ => plain_files(repository, &folder, &source["directory"]),
        }
    }

    fn chart(&self, location: ChartLocation, source: &Value) -> Result<Source, Unrendered> {
        let helm = &source["helm"];
        let release = given(&helm["releaseName"]).unwrap_or(&self.deployer.name);
        let mut chart = Chart::deployed(location, &self.expand(release))?;
        chart.namespace = given(&helm["namespace"]).map(str::to_owned);
        for path in items(&helm["valueFiles"]) {
            let may_be_missing = helm["ignoreMissingValueFiles"] == true;
            let files = self
                .values_files(&chart.location, &self.expand(text(path)))?
                .into_iter();
            let is_there =
                |values: &Values| !matches!(values, Values::File(file) if !file.is_file());
            chart
                .values
                .extend(files.filter(|it| is_there(it) || !may_be_missing));
        }
        // The object takes the place of the text. They are not merged.
        let inline = helm["valuesObject"]
            .is_object()
            .then(|| helm["valuesObject"].to_string());
        chart.values.extend(
            inline
                .or(given(&helm["values"]).map(str::to_owned))
                .map(Values::Text),
        );

        // Helm applies all of one flag before the next, as it does for Argo CD.
        for parameter in items(&helm["parameters"]) {
            let flag = if parameter["forceString"] == true {
                "set-string"
            } else {
                "set"
            };
            let value = escape_commas(&self.expand(text(&parameter["value"])));
            chart
                .flags
                .push(format!("--{flag}={}={value}", text(&parameter["name"])));
        }
        for parameter in items(&helm["fileParameters"]) {
            let (name, path) = (text(&parameter["name"]), text(&parameter["path"]));
            // After a comma, Helm would read one more file.
            if let [Values::File(file)] = &self.values_files(&chart.location, path)?[..]
                && !(name.to_owned() + path).contains([',', '=', '{', '\\'])
            {
                chart
                    .flags
                    .push(format!("--set-file={name}={}", argument(file).display()));
            }
        }
        let versions = items(&helm["apiVersions"]).iter();
        chart
            .flags
            .extend(versions.map(|it| format!("--api-versions={}", text(it))));
        chart
            .flags
            .extend(given(&helm["kubeVersion"]).map(|it| format!("--kube-version={it}")));
        Ok(Source::Chart(chart))
    }

    /// `path` may be a pattern.
    fn values_files(
        &self,
        location: &ChartLocation,
        path: &str,
    ) -> Result<Vec<Values>, Unrendered> {
        if path.contains("://") {
            let why = "one of its values files is a URL, which is not fetched";
            return Err(Unrendered::Unfollowed(why.to_owned()));
        }
        let file = match (
            path.strip_prefix('$').and_then(|it| it.split_once('/')),
            location,
        ) {
            (Some((name, path)), _) => {
                let mut sources = items(&self.deployer.spec["sources"]).iter();
                let url = sources
                    .find(|it| it["ref"] == name)
                    .map(|it| text(&it["repoURL"]));
                let repository = self.context.repository()?;
                let file = repository.path(repository.root(), path)?;
                if !file.is_file() {
                    repository.folder(url, ".")?;
                }
                file
            }
            (None, ChartLocation::Local(folder)) => {
                self.context.repository()?.path(folder, path)?
            }
            (None, ChartLocation::Remote(remote)) => {
                return Ok(vec![Values::InChart(remote.file(path)?)]);
            }
        };
        if !path.contains(['*', '?', '[']) {
            return Ok(vec![Values::File(file)]);
        }
        let repository = self.context.repository()?;
        let pattern = GlobBuilder::new(&file.to_string_lossy())
            .literal_separator(true)
            .build();
        let pattern = pattern
            .map_err(|error| Unrendered::Failed(error.to_string()))?
            .compile_matcher();
        let top = file
            .ancestors()
            .find(|it| it.is_dir())
            .unwrap_or(repository.root());
        repository.confine(top)?;
        let files = files_below(top, None).map(path_clean::clean);
        Ok(files
            .filter(|it| pattern.is_match(it))
            .map(Values::File)
            .collect())
    }

    /// Fills in the variables of Argo CD's build environment that files can tell.
    fn expand(&self, text: &str) -> String {
        let namespace = super::text(&self.deployer.spec["destination"]["namespace"]);
        let mut text = text.to_owned();
        for (name, value) in [
            ("ARGOCD_APP_NAMESPACE", namespace),
            ("ARGOCD_APP_NAME", &self.deployer.name),
        ] {
            text = text
                .replace(&format!("${{{name}}}"), value)
                .replace(&format!("${name}"), value);
        }
        text
    }
}

fn remote_chart(source: &Value) -> Option<RemoteChart> {
    let url = text(&source["repoURL"]);
    let (repository, name) = match given(&source["chart"]) {
        Some(name) if url.contains("://") => (url.to_owned(), name),
        Some(name) => (format!("oci://{url}"), name),
        None => {
            let (registry, name) = url.strip_prefix("oci://")?.rsplit_once('/')?;
            (format!("oci://{registry}"), name)
        }
    };
    Some(RemoteChart {
        name: name.to_owned(),
        repository,
        version: text(&source["targetRevision"]).to_owned(),
        ..RemoteChart::default()
    })
}

/// Argo CD takes a comma for text, unless the value is a list in braces.
fn escape_commas(value: &str) -> String {
    if value.starts_with('{') && value.ends_with('}') {
        return value.to_owned();
    }
    value.replace("\\,", ",").replace(',', "\\,")
}

/// Argo CD runs `kustomize edit` on the folder's own kustomization.
fn kustomization(
    repository: &Repository,
    folder: &Path,
    own: Value,
    settings: &Value,
) -> Result<Source, Unrendered> {
    if !own.is_object() {
        return Err(Unrendered::Failed(
            "its kustomization cannot be read".to_owned(),
        ));
    }
    let mut edited = own;
    for key in ["namePrefix", "nameSuffix", "namespace"] {
        if let Some(value) = given(&settings[key]) {
            edited[key] = value.into();
        }
    }
    for key in ["commonLabels", "commonAnnotations"] {
        match &settings[key] {
            Value::Null => {}
            pairs if key == "commonLabels" && settings["labelWithoutSelector"] == true => {
                let labels = json!({"pairs": pairs, "includeTemplates": settings["labelIncludeTemplates"] == true});
                append(&mut edited, "labels", [labels]);
            }
            pairs => merge(&mut edited[key], pairs.clone()),
        }
    }
    let counts = items(&settings["replicas"]).iter().map(|entry| {
        let count = entry["count"]
            .as_i64()
            .or(text(&entry["count"]).parse().ok());
        json!({"name": entry["name"], "count": count})
    });
    append(&mut edited, "replicas", counts);
    append(
        &mut edited,
        "images",
        items(&settings["images"]).iter().map(|it| image(text(it))),
    );
    append(&mut edited, "patches", inline_patches(&settings["patches"]));
    let by_path = items(&settings["patches"])
        .iter()
        .filter(|it| given(&it["path"]).is_some());
    append(&mut edited, "patches", by_path.cloned());
    append(
        &mut edited,
        "components",
        items(&settings["components"]).to_vec(),
    );
    Ok(Source::Kustomization(Build::edited(
        repository, folder, edited,
    )?))
}

/// From `[name=]image[:tag]`. No rule reads a digest.
fn image(setting: &str) -> Value {
    let (name, image) = setting.split_once('=').unzip();
    let image = image
        .unwrap_or(setting)
        .split('@')
        .next()
        .unwrap_or_default();
    let tagged = image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let (new_name, tag) = tagged.unwrap_or((image, ""));
    json!({"name": name.unwrap_or(new_name), "newName": new_name, "newTag": tag})
}

fn plain_files(
    repository: &Repository,
    folder: &Path,
    settings: &Value,
) -> Result<Source, Unrendered> {
    let pattern = |key| {
        given(&settings[key])
            .map(|it| Glob::new(it).map(|it| it.compile_matcher()))
            .transpose()
    };
    let failed = |error: globset::Error| Unrendered::Failed(error.to_string());
    let (include, exclude) = (
        pattern("include").map_err(failed)?,
        pattern("exclude").map_err(failed)?,
    );
    let mut files = Vec::new();
    for file in files_below(folder, (settings["recurse"] != true).then_some(1)) {
        let relative = file.strip_prefix(folder).unwrap_or(&file);
        let is_chosen = include.as_ref().is_none_or(|it| it.is_match(relative))
            && !exclude.as_ref().is_some_and(|it| it.is_match(relative));
        if is_chosen && file.extension().is_some_and(|it| it == "jsonnet") {
            let why = "it has Jsonnet; pipe `argocd app manifests` to `hpa-guard check -`";
            return Err(Unrendered::Unfollowed(why.to_owned()));
        }
        let is_skipped = |it: SourceFile| it.text().contains("+argocd:skip-file-rendering");
        if is_chosen
            && may_hold_manifests(&file)
            && !SourceFile::open(&file).is_some_and(is_skipped)
        {
            repository.confine(&file)?;
            files.push(file);
        }
    }
    Ok(Source::Files(files))
}

fn files_below(folder: &Path, depth: Option<usize>) -> impl Iterator<Item = PathBuf> {
    let entries = walker(folder)
        .max_depth(depth)
        .follow_links(false)
        .build()
        .flatten();
    entries
        .map(ignore::DirEntry::into_path)
        .filter(|path| path.is_file())
}
