//! What a Flux HelmRelease deploys.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::chart::{Chart, ChartLocation, Values};
use super::fetch::RemoteChart;
use super::flux::{data_of, destination, doubt_about_source, folder_in_source, referenced};
use super::{App, Context, Source, Unrendered, given, items, text};
use crate::manifests::deployers::Deployer;
use crate::manifests::walk::is_chart;
use crate::text::digest;

pub(super) fn app(deployer: &Deployer, context: &Context) -> Result<App, Unrendered> {
    let spec = &deployer.spec;
    let namespace = given(&spec["targetNamespace"]).unwrap_or(&deployer.namespace);
    let mut app = App {
        namespace: Some(namespace.into()),
        destination: destination(spec),
        ..App::default()
    };
    let by_reference = referenced(deployer, &spec["chartRef"], context).unwrap_or_default();
    let (location, template) = match text(&spec["chartRef"]["kind"]) {
        "" => (
            in_source(deployer, &spec["chart"]["spec"], context),
            &spec["chart"]["spec"],
        ),
        "HelmChart" => (
            in_source(deployer, &by_reference["spec"], context),
            &by_reference["spec"],
        ),
        _ => (
            in_registry(&spec["chartRef"], &by_reference["spec"]),
            &Value::Null,
        ),
    };
    app.is_waiting = matches!(&location, ChartLocation::Remote(it) if it.repository.is_empty());

    if let ChartLocation::Local(_) = location {
        app.doubt = doubt_about_source(deployer, &template["sourceRef"], context);
    }

    let mut chart = Chart::deployed(location, &release_name(deployer))?;
    chart.default_values = values_files(template, &chart.location, context)?;
    for entry in items(&spec["valuesFrom"]) {
        chart
            .values
            .extend(values_from(deployer, entry, context, &mut app).map(Values::Text));
    }
    if spec["values"].is_object() {
        chart.values.push(Values::Text(spec["values"].to_string()));
    }
    let post_renderers = items(&spec["postRenderers"]).iter();
    chart.post_renderers = post_renderers.map(|it| it["kustomize"].clone()).collect();
    app.sources.push(Source::Chart(chart));
    Ok(app)
}

fn release_name(Deployer { spec, name, .. }: &Deployer) -> String {
    let name = match (given(&spec["releaseName"]), given(&spec["targetNamespace"])) {
        (Some(name), _) => name.to_owned(),
        (None, Some(namespace)) => format!("{namespace}-{name}"),
        (None, None) => name.clone(),
    };
    match name.get(..40) {
        Some(start) if name.len() > 53 => format!("{start}-{}", &digest(&name)[..12]),
        _ => name,
    }
}

fn in_source(deployer: &Deployer, template: &Value, context: &Context) -> ChartLocation {
    let (chart, reference) = (text(&template["chart"]), &template["sourceRef"]);
    if reference["kind"] != "HelmRepository" {
        return match folder_in_source(deployer, reference, chart, context) {
            Ok(folder) if is_chart(&folder) => ChartLocation::Local(folder),
            _ => ChartLocation::Remote(RemoteChart::in_git(text(&reference["name"]), chart)),
        };
    }
    let source = referenced(deployer, reference, context).unwrap_or_default();
    ChartLocation::Remote(RemoteChart {
        name: chart.to_owned(),
        repository: text(&source["spec"]["url"]).to_owned(),
        version: text(&template["version"]).to_owned(),
        is_plain_http: source["spec"]["insecure"] == true,
        in_git: None,
    })
}

/// `source` is the spec of an OCIRepository, or null where that is not in the files.
fn in_registry(reference: &Value, source: &Value) -> ChartLocation {
    let (repository, name) = text(&source["url"])
        .rsplit_once('/')
        .unwrap_or(("", text(&reference["name"])));
    let version = given(&source["ref"]["semver"]).or(given(&source["ref"]["tag"]));
    ChartLocation::Remote(RemoteChart {
        name: name.to_owned(),
        repository: repository.to_owned(),
        version: version.unwrap_or_default().to_owned(),
        is_plain_http: source["insecure"] == true,
        in_git: None,
    })
}

/// Their paths start at the root of a Git source, and at the chart if it is packaged.
fn values_files(
    template: &Value,
    location: &ChartLocation,
    context: &Context,
) -> Result<Vec<PathBuf>, Unrendered> {
    let mut files = Vec::new();
    for path in items(&template["valuesFiles"]).iter().map(text) {
        match location {
            ChartLocation::Local(_) => {
                let repository = context.repository()?;
                let file = repository.path(repository.root(), path)?;
                if file.is_file() || template["ignoreMissingValuesFiles"] != true {
                    files.push(file);
                }
            }
            ChartLocation::Remote(remote) => files.push(remote.file(path)?),
        }
    }
    Ok(files)
}

fn values_from(
    deployer: &Deployer,
    entry: &Value,
    context: &Context,
    app: &mut App,
) -> Option<String> {
    let key = given(&entry["valuesKey"]).unwrap_or("values.yaml");
    let Some(value) = data_of(deployer, entry, context).and_then(|mut data| data.remove(key))
    else {
        app.is_waiting = true;
        if entry["optional"] != true {
            let (kind, name) = (text(&entry["kind"]), text(&entry["name"]));
            app.doubt = Some(format!(
                "the values in {kind} {name} cannot be read from the files"
            ));
        }
        return None;
    };
    let Some(path) = given(&entry["targetPath"]) else {
        return Some(value);
    };
    if path.contains(['[', '\\']) {
        app.doubt = Some(format!("the value for {path} was left out"));
        return None;
    }
    // As with `--set`, only whole numbers and booleans are not text.
    let typed = serde_json::from_str::<Value>(&value).ok();
    let typed = typed.filter(|it| (it.is_i64() || it.is_boolean()) && entry["literal"] != true);
    let leaf = typed.unwrap_or(value.into());
    Some(
        path.rsplit('.')
            .take(100)
            .fold(leaf, |value, key| json!({key: value}))
            .to_string(),
    )
}
