//! Finds the lines that a finding is about.

use std::collections::BTreeMap;

use serde_json::Value;

use super::objects::{self, Found};
use super::origin::Wanted;
use super::source_file::Document;
use super::yaml::{self, Node, Span};
use super::{Item, Manifests, Origin, Part, convert};
use crate::model::Kind;
use crate::policy::Judged;
use crate::report::{Entry, Location, Topic};
use crate::rules::{Field, Level, RuleId, Site};

impl Manifests {
    /// The findings with their places, in the order of the files.
    pub fn entries(&self, findings: Vec<Judged>) -> Vec<Entry> {
        let sites: Vec<&Site> = findings
            .iter()
            .flat_map(|judged| judged.finding.fault.sites())
            .collect();
        let mut locations = self.kustomized_origins(&sites);
        self.revisit(
            sites.iter().map(|site| self.item(&site.object)),
            |index, item, found| {
                let (source, document) = (&self.sources[item.source], item.document);
                let span = field(found.node, &sites[index].field).unwrap_or_else(|| found.span());
                let location = locations[index].get_or_insert_with(|| {
                    self.parts[item.source]
                        .origin_of(source, document, span)
                        .unwrap_or_else(|| source.location(document, span))
                });
                // A trigger's values may be passwords, and reports end up in CI logs.
                if item.object.triggers().is_some() {
                    location.hide_lines();
                }
            },
        );

        let mut locations = locations.into_iter();
        let mut entries: Vec<Entry> = findings
            .into_iter()
            .map(|judged| Entry::new(judged, |_| locations.next().flatten()))
            .collect();
        for entry in &mut entries {
            let templates = entry.places().filter_map(|place| {
                let item = self.item(&place.object)?;
                let template = self.sources[item.source].helm_template(item.document)?;
                let is_shown = place
                    .location
                    .as_ref()?
                    .path
                    .ends_with(template.split_once('/')?.1);
                (!is_shown).then(|| format!("{} comes from {template}", place.object.id))
            });
            entry.notes.extend(templates.collect::<Vec<_>>());
            let items = entry.places().filter_map(|place| self.item(&place.object));
            let parts = Vec::from_iter(items.map(|item| &*self.parts[item.source]));
            describe_parts(entry, &parts);
        }
        entries.sort_by_cached_key(|entry| {
            let item = entry.places().find_map(|place| self.item(&place.object));
            (
                item.map(|item| item.source),
                entry.location().map(|at| (at.line, at.column)),
                entry.topic,
            )
        });
        entries
    }

    fn kustomized_origins(&self, sites: &[&Site]) -> Vec<Option<Location>> {
        let mut by_source: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (index, site) in sites.iter().enumerate() {
            if let Some(item) = self.item(&site.object) {
                by_source.entry(item.source).or_default().push(index);
            }
        }
        let mut locations = vec![None; sites.len()];
        for (source, indexes) in by_source {
            let wanted = indexes.iter().map(|index| Wanted {
                kind: sites[*index].object.id.kind_name(),
                name: &sites[*index].object.id.name,
                field: &sites[*index].field,
            });
            let origins = self.parts[source].kustomized_origins(&Vec::from_iter(wanted));
            for (index, origin) in indexes.into_iter().zip(origins) {
                locations[index] = origin;
            }
        }
        locations
    }

    /// Every object that a rule may read, as it would be applied.
    pub fn to_json(&self) -> Vec<Value> {
        let mut objects = Vec::new();
        let is_read =
            |item: &&Item| !matches!(item.object.id().kind, Kind::Other | Kind::ConfigMap);
        self.for_each_json(self.items.iter().filter(is_read), |item, mut json| {
            if let (Some(metadata), true) = (
                json.get_mut("metadata"),
                item.object.id().kind.is_namespaced(),
            ) {
                metadata["namespace"] = item.object.meta().namespace.as_str().into();
            }
            objects.push(json);
        });
        objects
    }

    /// Shows `visit` each item as its author wrote it, in the current API version.
    pub fn for_each_json<'i>(
        &self,
        items: impl IntoIterator<Item = &'i Item>,
        mut visit: impl FnMut(&Item, Value),
    ) {
        self.revisit(items.into_iter().map(Some), |_, item, found| {
            if let Ok(json) = found.to_current_json(item.object.id().kind) {
                visit(item, json);
            }
        });
    }

    /// Shows `visit` each item's tree, with its index in `items`. A List of thousands is still
    /// parsed only once.
    pub(super) fn revisit<'i>(
        &self,
        items: impl IntoIterator<Item = Option<&'i Item>>,
        mut visit: impl FnMut(usize, &Item, &Found),
    ) {
        let mut items: Vec<(usize, &Item)> = (0..)
            .zip(items)
            .filter_map(|(index, item)| Some((index, item?)))
            .collect();
        let document =
            |(_, item): &(usize, &Item)| -> (usize, Document) { (item.source, item.document) };
        items.sort_by_key(document);
        for together in items.chunk_by(|a, b| document(a) == document(b)) {
            let (source, document) = document(&together[0]);
            let parsed = yaml::parse(self.sources[source].text_of(document), self.dialect)
                .unwrap_or_default();
            let found = objects::find(&parsed.roots);
            for (index, item) in together {
                if let Some(Ok(found)) = found.get(item.nth) {
                    visit(*index, item, found);
                }
            }
        }
    }
}

/// `parts` are those of the finding's objects, its subject's first.
fn describe_parts(entry: &mut Entry, parts: &[&Part]) {
    let Some(part) = parts.first() else { return };
    (entry.set, entry.release) = (part.set(), part.release.clone());
    // Other objects stand in files of their own.
    if let Origin::Chart(_) | Origin::RemoteChart(_) = part.origin {
        entry.cause = part.cause.clone();
    }
    entry.notes.extend(part.note.clone());
    if matches!(part.origin, Origin::Kustomization(_)) && part.release.is_empty() {
        entry.notes.push(format!("as {} renders it", entry.set));
    }
    if part.is_name_guessed && entry.topic == Topic::Rule(RuleId::MissingTarget) {
        entry
            .notes
            .push("the release's name was guessed; --release-name sets it".to_owned());
    }
    if let Some(doubt) = parts.iter().find_map(|part| part.doubt.as_ref())
        && entry.level == Level::Deny
    {
        entry.level = Level::Warn;
        entry.notes.push(format!("only a warning: {doubt}"));
    }
}

/// Follows keys and indexes as far as they lead.
pub fn nearest<'n, 'p>(
    object: &'n Node<'n>,
    path: impl IntoIterator<Item = &'p str>,
) -> (Span, &'n Node<'n>) {
    let mut reached = (name(object), object);
    for step in path {
        let item = step
            .parse()
            .ok()
            .and_then(|index: usize| reached.1.items().get(index));
        match reached
            .1
            .pair(step)
            .map(|pair| (pair.span, &pair.value))
            .or(item.map(|item| (item.span, item)))
        {
            Some(next) => reached = next,
            None => break,
        }
    }
    reached
}

/// The same, for a path such as `spec.metrics[0].type`.
pub fn at_path<'n>(object: &'n Node<'n>, path: &str) -> (Span, &'n Node<'n>) {
    nearest(
        object,
        path.split(['.', '[', ']']).filter(|step| !step.is_empty()),
    )
}

/// The pod template. A Pod is its own.
pub fn template<'n>(object: &'n Node<'n>) -> Option<(Span, &'n Node<'n>)> {
    if object.text(&["kind"]) == Some("Pod") {
        return Some((name(object), object));
    }
    let holder = object
        .get(&["spec", "jobTemplate", "spec"])
        .or(object.get(&["spec"]))?;
    let template = holder.pair("template")?;
    Some((template.span, &template.value))
}

pub fn name(object: &Node) -> Span {
    let name = ["name", "generateName"]
        .into_iter()
        .find_map(|key| exactly(object, &["metadata"], key));
    name.or(exactly(object, &[], "kind")).unwrap_or(object.span)
}

fn exactly(object: &Node, parents: &[&str], key: &str) -> Option<Span> {
    Some(object.get(parents)?.pair(key)?.span)
}

/// `None` for a field that is left to its default.
pub fn field<'n>(object: &'n Node<'n>, field: &Field) -> Option<Span> {
    let template = || template(object);
    let is_keda = object.text(&["kind"]) == Some(Kind::ScaledObject.info().name);
    match field {
        &Field::MIN_REPLICAS if is_keda => exactly(object, &["spec"], "minReplicaCount"),
        &Field::MAX_REPLICAS if is_keda => exactly(object, &["spec"], "maxReplicaCount"),
        Field::Metric(index) if is_keda => {
            Some(at_path(object, &format!("spec.triggers[{index}]")).0)
        }
        Field::Named(path) => Some(at_path(object, path).0),
        Field::Name => None,
        Field::Path(["spec", "template", parents @ .., key]) => {
            template().and_then(|(_, template)| exactly(template, parents, key))
        }
        Field::Path(path) => path
            .split_last()
            .and_then(|(key, parents)| exactly(object, parents, key)),
        Field::Metric(index) => metric(object, *index),
        Field::Template => template().map(|(span, _)| span),
        Field::Container(name) => template().and_then(|(_, template)| {
            let lists = ["containers", "initContainers"]
                .into_iter()
                .filter_map(|key| template.get(&["spec", key]));
            lists
                .flat_map(Node::items)
                .find(|container| container.text(&["name"]) == Some(name))
                .map(|found| found.span)
        }),
        Field::Setting(key) => ["annotations", "labels"]
            .into_iter()
            .find_map(|map| exactly(object, &["metadata", map], key)),
    }
}

fn metric(hpa: &Node, index: usize) -> Option<Span> {
    if hpa.text(&["apiVersion"]) != Some("autoscaling/v1") {
        return Some(hpa.get(&["spec", "metrics"])?.items().get(index)?.span);
    }
    let annotated =
        convert::annotated_metrics(hpa.text(&["metadata", "annotations", convert::METRICS]));
    if index < annotated.len() {
        exactly(hpa, &["metadata", "annotations"], convert::METRICS)
    } else {
        exactly(hpa, &["spec"], "targetCPUUtilizationPercentage")
    }
}
