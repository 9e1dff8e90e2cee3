//! The Applications of an Argo CD ApplicationSet, where its generators need only files.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use serde_json::{Map, Value, json};

use super::tool::argument;
use super::{Context, Renderer, Unrendered, given, items, text};
use crate::manifests::YamlFile;
use crate::manifests::deployers::{Deployer, DeployerKind};
use crate::manifests::document::merge;
use crate::manifests::walk::walker;

/// For one ApplicationSet.
const MAX_APPLICATIONS: usize = 2000;

/// What a generator gives for one Application, nested as Go templates see it.
type Parameters = Value;

/// Also gives the reason for each generator that could not be followed.
pub(super) async fn applications(
    set: &Deployer,
    context: &Context<'_>,
    renderer: &Renderer,
) -> Result<(Vec<Deployer>, Vec<Unrendered>), Unrendered> {
    let generators = Generators {
        context,
        is_go: set.spec["goTemplate"] == true,
    };
    let (mut applications, mut gaps) = (Vec::new(), Vec::new());
    for generator in items(&set.spec["generators"]) {
        let parameters = match generators.generate(generator) {
            Ok(parameters) => parameters,
            Err(why) => {
                gaps.push(why);
                continue;
            }
        };
        limit(applications.len() + parameters.len())?;
        let mut template =
            json!({"application": set.spec["template"], "patch": set.spec["templatePatch"]});
        let own = generator
            .as_object()
            .into_iter()
            .flatten()
            .map(|(_, it)| &it["template"]);
        for own in own.filter(|it| it.is_object()) {
            merge(&mut template["application"], own.clone());
        }
        let filled = if generators.is_go {
            fill_with_helm(&template, &parameters, renderer).await?
        } else {
            parameters.iter().map(|it| fill(&template, it)).collect()
        };
        applications.extend(filled.into_iter().map(|it| application(set, it)));
    }
    Ok((applications, gaps))
}

fn application(set: &Deployer, mut filled: Value) -> Deployer {
    let mut application = filled["application"].take();
    if let Ok(patch @ Value::Object(_)) = serde_saphyr::from_str(text(&filled["patch"])) {
        merge(&mut application, patch);
    }
    Deployer {
        kind: DeployerKind::Application,
        name: text(&application["metadata"]["name"]).to_owned(),
        spec: application["spec"].clone(),
        ..set.clone()
    }
}

fn limit(count: usize) -> Result<(), Unrendered> {
    if count > MAX_APPLICATIONS {
        let why = format!("it makes more than the limit of {MAX_APPLICATIONS} Applications");
        return Err(Unrendered::Unfollowed(why));
    }
    Ok(())
}

struct Generators<'a> {
    context: &'a Context<'a>,
    is_go: bool,
}

impl Generators<'_> {
    fn generate(&self, generator: &Value) -> Result<Vec<Parameters>, Unrendered> {
        let mut fields = generator.as_object().into_iter().flatten();
        let (kind, settings) = fields.find(|(key, _)| *key != "selector").unzip();
        let settings = settings.unwrap_or(&Value::Null);
        let mut all = match kind.map_or("", String::as_str) {
            "list" if settings["elementsYaml"].is_null() => items(&settings["elements"]).to_vec(),
            "git" => self.git(settings)?,
            "matrix" => self.matrix(items(&settings["generators"]))?,
            "merge" => self.merged(settings)?,
            other => {
                return Err(Unrendered::Unfollowed(format!(
                    "its {other} generator needs more than files; pipe `argocd appset generate -o yaml` to \
                     `hpa-guard check -`"
                )));
            }
        };
        let labels = generator["selector"]["matchLabels"]
            .as_object()
            .into_iter()
            .flatten();
        for (key, wanted) in labels {
            all.retain(|parameters| flat(parameters, key).as_deref() == wanted.as_str());
        }
        all.retain(Value::is_object);
        limit(all.len())?;
        Ok(all)
    }

    /// The second generator may use the parameters of the first.
    fn matrix(&self, generators: &[Value]) -> Result<Vec<Parameters>, Unrendered> {
        let [first, second] = generators else {
            return Err(Unrendered::Failed("a matrix has two generators".to_owned()));
        };
        let mut all = Vec::new();
        for outer in self.generate(first)? {
            for mut inner in self.generate(&fill(second, &outer))? {
                merge(&mut inner, outer.clone());
                all.push(inner);
            }
            limit(all.len())?;
        }
        Ok(all)
    }

    fn merged(&self, settings: &Value) -> Result<Vec<Parameters>, Unrendered> {
        let key_of = |it: &Parameters| {
            Vec::from_iter(
                items(&settings["mergeKeys"])
                    .iter()
                    .map(|key| flat(it, text(key))),
            )
        };
        let Some((first, others)) = items(&settings["generators"]).split_first() else {
            return Ok(Vec::new());
        };
        let mut all = self.generate(first)?;
        let keys = Vec::from_iter(all.iter().map(key_of));
        for generator in others {
            for overrides in self.generate(generator)? {
                let key = key_of(&overrides);
                if let Some(index) = keys.iter().position(|it| *it == key) {
                    merge(&mut all[index], overrides);
                }
            }
        }
        Ok(all)
    }

    fn git(&self, settings: &Value) -> Result<Vec<Parameters>, Unrendered> {
        let repository = self.context.repository()?;
        let root = repository.root();
        let entries = walker(root).follow_links(false).build().flatten().skip(1);
        let paths = Vec::from_iter(
            entries.filter_map(|it| Some(it.path().strip_prefix(root).ok()?.to_owned())),
        );
        let mut all = Vec::new();
        for folder in matching(&paths, &settings["directories"], true)? {
            if root.join(folder).is_dir() {
                all.push(self.with_path(json!({}), folder, None, settings));
            }
        }
        for file in matching(&paths, &settings["files"], false)? {
            let path = repository.path(root, &file.to_string_lossy())?;
            let Ok(content) = YamlFile::read(&path).map(|it| it.root) else {
                continue;
            };
            let (folder, name) = (file.parent().unwrap_or(file), file.file_name());
            let each = content.as_array().cloned().unwrap_or_else(|| vec![content]);
            all.extend(
                each.into_iter().map(|it| {
                    self.with_path(it, folder, name.and_then(|it| it.to_str()), settings)
                }),
            );
        }
        if all.is_empty() {
            repository.folder(given(&settings["repoURL"]), ".")?;
        }
        Ok(all)
    }

    fn with_path(
        &self,
        own: Value,
        folder: &Path,
        file_name: Option<&str>,
        settings: &Value,
    ) -> Parameters {
        let path = folder.to_string_lossy();
        let basename = path.rsplit('/').next().unwrap_or_default();
        let mut facts = json!({
            "path": path, "basename": basename, "basenameNormalized": normalized(basename),
            "segments": Vec::from_iter(path.split('/')),
        });
        if let Some(name) = file_name {
            merge(
                &mut facts,
                json!({"filename": name, "filenameNormalized": normalized(name)}),
            );
        }
        let mut parameters = json!({});
        merge(&mut parameters, own);
        let facts = match given(&settings["pathParamPrefix"]) {
            Some(prefix) => json!({prefix: {"path": facts}}),
            None => json!({"path": facts}),
        };
        merge(&mut parameters, facts);
        let values = fill(&settings["values"], &parameters);
        merge(&mut parameters, json!({"values": values}));
        parameters
    }
}

/// The paths that some entry's pattern includes, and none excludes.
fn matching<'p>(
    paths: &'p [PathBuf],
    entries: &Value,
    stops_at_slash: bool,
) -> Result<Vec<&'p PathBuf>, Unrendered> {
    let (mut included, mut excluded) = (Vec::new(), Vec::new());
    for entry in items(entries) {
        let pattern = text(&entry["path"]);
        let glob = GlobBuilder::new(pattern)
            .literal_separator(stops_at_slash)
            .build();
        let glob = glob.map_err(|error| Unrendered::Failed(error.to_string()))?;
        let list = if entry["exclude"] == true {
            &mut excluded
        } else {
            &mut included
        };
        list.push(glob.compile_matcher());
    }
    let is_chosen = |path: &&PathBuf| {
        included.iter().any(|it| it.is_match(path)) && !excluded.iter().any(|it| it.is_match(path))
    };
    Ok(paths.iter().filter(is_chosen).collect())
}

fn normalized(name: &str) -> String {
    let name = name
        .to_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
    name.trim_matches(['-', '.']).to_owned()
}

/// A parameter by its flat name, such as `path.basename` or `path[0]`.
fn flat(parameters: &Parameters, name: &str) -> Option<String> {
    let name = name.trim().trim_start_matches('.');
    let pointer = format!(
        "/{}",
        name.replace('.', "/")
            .replace('[', "/segments/")
            .replace(']', "")
    );
    let value = parameters.get(name).or(parameters.pointer(&pointer))?;
    match value.get("path").unwrap_or(value) {
        Value::String(text) => Some(text.clone()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
        scalar => Some(scalar.to_string()),
    }
}

/// Replaces each `{{name}}`. An unknown name stays as it is.
fn fill(template: &Value, parameters: &Parameters) -> Value {
    map_texts(template, &mut |mut text| {
        let mut filled = String::new();
        while let Some((before, rest)) = text.split_once("{{")
            && let Some((name, after)) = rest.split_once("}}")
        {
            filled += before;
            filled += &flat(parameters, name).unwrap_or_else(|| format!("{{{{{name}}}}}"));
            text = after;
        }
        filled + text
    })
}

fn map_texts(value: &Value, change: &mut dyn FnMut(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(text).into(),
        Value::Array(items) => items.iter().map(|it| map_texts(it, change)).collect(),
        Value::Object(fields) => {
            let field = |(key, value): (&String, &Value)| (change(key), map_texts(value, change));
            Map::from_iter(fields.iter().map(field)).into()
        }
        other => other.clone(),
    }
}

/// Helm has the same Go templates and Sprig functions as Argo CD, so a chart made for the purpose
/// fills in each text.
async fn fill_with_helm(
    template: &Value,
    all: &[Parameters],
    renderer: &Renderer,
) -> Result<Vec<Value>, Unrendered> {
    let mut texts = Vec::new();
    map_texts(template, &mut |text| {
        texts.push(text.to_owned());
        String::new()
    });
    let definitions = texts
        .iter()
        .enumerate()
        .map(|(n, text)| format!("{{{{ define \"t{n}\" }}}}{text}{{{{ end }}}}\n"));
    let includes = (0..texts.len()).map(|n| format!("(include \"t{n}\" .)"));
    let includes = Vec::from_iter(includes).join(" ");
    let output = format!(
        "filled: [{{{{ range .Values.all }}}}{{{{ list {includes} | toJson }}}},{{{{ end }}}}]\n"
    );

    let chart = tempfile::tempdir()?;
    std::fs::create_dir(chart.path().join("templates"))?;
    for (name, content) in [
        (
            "Chart.yaml",
            "{apiVersion: v2, name: template, version: 1.0.0}".to_owned(),
        ),
        ("values.yaml", json!({"all": all}).to_string()),
        ("templates/_texts.tpl", definitions.collect()),
        ("templates/filled.yaml", output),
    ] {
        std::fs::write(chart.path().join(name), content)?;
    }
    let output = renderer.helm_template(&[argument(chart.path())]).await?;
    let output: Value =
        serde_saphyr::from_str(&String::from_utf8_lossy(&output)).unwrap_or_default();
    let filled = items(&output["filled"]).iter().map(|texts| {
        let mut texts = items(texts).iter();
        map_texts(template, &mut |_| {
            texts.next().map(text).unwrap_or_default().to_owned()
        })
    });
    Ok(filled.collect())
}
