//! What a Flux Kustomization deploys, and what it shares with a HelmRelease.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::kustomize::{Build, append, inline_patches};
use super::substitute::Variables;
use super::{App, Context, Source, Unrendered, given, items, text};
use crate::manifests::deployers::{Deployer, IgnoredReplicas};
use crate::manifests::kustomization::{Kustomization, read};
use crate::manifests::source_file::SourceFile;
use crate::manifests::walk::{is_chart, walker};

pub(super) fn app(deployer: &Deployer, context: &Context) -> Result<App, Unrendered> {
    let (spec, repository) = (&deployer.spec, context.repository()?);
    let folder = folder_in_source(deployer, &spec["sourceRef"], text(&spec["path"]), context)?;
    let mut edited = match read(&folder) {
        Some((_, own @ Value::Object(_))) => own,
        Some((file, _)) => {
            return Err(Unrendered::Failed(format!(
                "{} is no kustomization",
                file.display()
            )));
        }
        None => json!({"resources": resources_in(&folder)}),
    };
    // Flux writes its settings into that same kustomization, and not into an overlay.
    for (setting, key) in [
        ("targetNamespace", "namespace"),
        ("namePrefix", "namePrefix"),
        ("nameSuffix", "nameSuffix"),
    ] {
        if let Some(value) = given(&spec[setting]) {
            edited[key] = value.into();
        }
    }
    append(&mut edited, "patches", inline_patches(&spec["patches"]));
    append(&mut edited, "images", items(&spec["images"]).to_vec());
    let components = items(&spec["components"]).iter();
    let may_be_missing = spec["ignoreMissingComponents"] == true;
    let components = components.filter(|it| !may_be_missing || folder.join(text(it)).is_dir());
    append(&mut edited, "components", components.cloned());

    let mut app = App {
        destination: destination(spec),
        doubt: doubt_about_source(deployer, &spec["sourceRef"], context),
        ignored_replicas: items(&spec["ignore"])
            .iter()
            .filter_map(ignored_replicas)
            .collect(),
        ..App::default()
    };
    let mut build = Build::edited(repository, &folder, edited)?;
    build.variables = variables(deployer, context, &mut app);
    app.sources.push(Source::Kustomization(build));
    Ok(app)
}

pub(super) fn destination(spec: &Value) -> String {
    let config = &spec["kubeConfig"];
    let name = given(&config["secretRef"]["name"]).or(given(&config["configMapRef"]["name"]));
    name.unwrap_or_default().to_owned()
}

/// The object that a `sourceRef` or a `chartRef` names.
pub(super) fn referenced(
    deployer: &Deployer,
    reference: &Value,
    context: &Context,
) -> Option<Value> {
    let namespace = given(&reference["namespace"]).unwrap_or(&deployer.namespace);
    context.object(
        text(&reference["kind"]),
        namespace,
        text(&reference["name"]),
    )
}

pub(super) fn folder_in_source(
    deployer: &Deployer,
    reference: &Value,
    path: &str,
    context: &Context,
) -> Result<PathBuf, Unrendered> {
    let source = referenced(deployer, reference, context).unwrap_or_default();
    context
        .repository()?
        .folder(given(&source["spec"]["url"]), path)
}

/// Why the folder in that source may be the wrong one.
pub(super) fn doubt_about_source(
    deployer: &Deployer,
    reference: &Value,
    context: &Context,
) -> Option<String> {
    // An artifact in a registry or a bucket has a name of its own.
    let source =
        referenced(deployer, reference, context).filter(|it| it["kind"] == "GitRepository")?;
    context
        .repository?
        .doubt_about(given(&source["spec"]["url"])?)
}

/// The data of the ConfigMap or Secret that an entry of `substituteFrom` or `valuesFrom` names.
/// `None` if it is not in the files, or is encrypted.
pub(super) fn data_of(deployer: &Deployer, entry: &Value, context: &Context) -> Option<Variables> {
    let object = context.object(
        text(&entry["kind"]),
        &deployer.namespace,
        text(&entry["name"]),
    )?;
    if !object["sops"].is_null() {
        return None;
    }
    let mut data = Variables::new();
    for field in ["data", "stringData"] {
        for (key, value) in object[field].as_object().into_iter().flatten() {
            let value = match (text(&entry["kind"]), field) {
                ("Secret", "data") => {
                    String::from_utf8(BASE64_STANDARD.decode(text(value)).ok()?).ok()?
                }
                _ => text(value).to_owned(),
            };
            data.insert(key.clone(), value);
        }
    }
    Some(data)
}

/// `None` where Flux substitutes nothing.
fn variables(deployer: &Deployer, context: &Context, app: &mut App) -> Option<Variables> {
    let post_build = &deployer.spec["postBuild"];
    let (mut variables, mut has_unseen) = (Variables::new(), false);
    for entry in items(&post_build["substituteFrom"]) {
        match data_of(deployer, entry, context) {
            Some(data) => variables.extend(data),
            None => {
                app.is_waiting = true;
                has_unseen |= entry["optional"] != true;
            }
        }
    }
    for (name, value) in post_build["substitute"].as_object().into_iter().flatten() {
        let value = value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned);
        variables.insert(name.clone(), value);
    }
    for value in variables.values_mut() {
        value.retain(|character| character != '\n');
    }
    let is_forced = post_build["substituteStrategy"] == "Always";
    (!variables.is_empty() || has_unseen || is_forced).then_some(variables)
}

/// What Flux builds in a folder with no kustomization: every manifest below it, but a folder that
/// has a kustomization as a whole.
fn resources_in(folder: &Path) -> Vec<String> {
    let mut walker = walker(folder);
    let top = folder.to_owned();
    let is_entered = move |it: &Path| it == top || (read(it).is_none() && !is_chart(it));
    walker
        .add_custom_ignore_filename(".sourceignore")
        .follow_links(false)
        .filter_entry(move |entry| entry.path().parent().is_none_or(&is_entered));
    let is_resource = |path: &PathBuf| match path.extension().and_then(|it| it.to_str()) {
        _ if path.is_dir() => Kustomization::is_in(path),
        Some("yaml" | "yml") => SourceFile::open(path).is_some_and(|it| it.looks_like_manifests()),
        _ => false,
    };
    let paths = walker.build().flatten().map(ignore::DirEntry::into_path);
    let relative = |path: PathBuf| Some(format!("./{}", path.strip_prefix(folder).ok()?.to_str()?));
    paths.filter(is_resource).filter_map(relative).collect()
}

fn ignored_replicas(rule: &Value) -> Option<IgnoredReplicas> {
    let target = &rule["target"];
    let has_selector = ["labelSelector", "annotationSelector"]
        .iter()
        .any(|key| given(&target[key]).is_some());
    let field = |key| given(&target[key]).map(str::to_owned);
    (items(&rule["paths"]).contains(&"/spec/replicas".into()) && !has_selector).then(|| {
        IgnoredReplicas {
            group: field("group"),
            kind: field("kind"),
            name: field("name"),
            namespace: field("namespace"),
            is_respected: true,
        }
    })
}
