//! The objects of Flux and Argo CD in a set of manifests, and those that they refer to.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use super::objects::{self, Found};
use super::origin::Wanted;
use super::source_file::Document;
use super::{Manifests, yaml};
use crate::model::{Declared, Meta, Object};
use crate::report::Location;
use crate::rules::Field;

/// An object that has a deploy tool render and apply others.
#[derive(Clone)]
pub struct Deployer {
    pub kind: DeployerKind,
    pub namespace: String,
    pub name: String,
    pub spec: Value,
    pub location: Location,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeployerKind {
    FluxKustomization,
    HelmRelease,
    Application,
    ApplicationSet,
}

/// Where an object is that no rule reads, but a deploy tool does. It is parsed again when needed.
#[derive(Clone)]
pub(super) struct Bookmark {
    pub source: usize,
    pub document: Document,
    pub nth: usize,
    pub deployer: Option<DeployerKind>,
}

/// A kind, a namespace and a name.
pub(super) type BookmarkKey = (String, String, String);

/// Workloads whose `spec.replicas` a tool is told to ignore. A field that is `None` matches any.
pub struct IgnoredReplicas {
    pub group: Option<String>,
    pub kind: Option<String>,
    pub name: Option<String>,
    pub namespace: Option<String>,
    /// False where Argo CD only hides the difference, and still writes the count.
    pub is_respected: bool,
}

impl DeployerKind {
    fn of(found: &Found) -> Option<Self> {
        let has = |key| found.node.get(&["spec", key]).is_some();
        // Without these fields it is a patch.
        match (found.group_and_version().0, found.kind_name()) {
            ("kustomize.toolkit.fluxcd.io", "Kustomization") if has("sourceRef") => {
                Some(Self::FluxKustomization)
            }
            ("helm.toolkit.fluxcd.io", "HelmRelease") if has("chart") || has("chartRef") => {
                Some(Self::HelmRelease)
            }
            ("argoproj.io", "Application") if has("source") || has("sources") => {
                Some(Self::Application)
            }
            ("argoproj.io", "ApplicationSet") if has("generators") => Some(Self::ApplicationSet),
            _ => None,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::FluxKustomization => "Kustomization",
            Self::HelmRelease => "HelmRelease",
            Self::Application => "Application",
            Self::ApplicationSet => "ApplicationSet",
        }
    }
}

impl fmt::Display for Deployer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            DeployerKind::HelmRelease => write!(f, "HelmRelease {}/{}", self.namespace, self.name),
            DeployerKind::FluxKustomization => write!(f, "Flux Kustomization {}", self.name),
            kind => write!(f, "{} {}", kind.name(), self.name),
        }
    }
}

impl IgnoredReplicas {
    fn covers(&self, Meta { id, namespace, .. }: &Meta) -> bool {
        let fields = [
            (&self.group, id.group()),
            (&self.kind, id.kind_name()),
            (&self.name, &id.name),
            (&self.namespace, namespace),
        ];
        fields
            .iter()
            .all(|(wanted, has)| wanted.as_ref().is_none_or(|it| it == has))
    }
}

impl Manifests {
    pub(super) fn bookmark(&mut self, document: Document, nth: usize, found: &Found) {
        let deployer = DeployerKind::of(found);
        let is_referenced = matches!(
            (found.group_and_version().0, found.kind_name()),
            ("source.toolkit.fluxcd.io", _) | ("", "ConfigMap" | "Secret")
        );
        if let Some(name) = found.node.text(&["metadata", "name"])
            && (deployer.is_some() || is_referenced)
        {
            let namespace = found.namespace().unwrap_or(&self.namespace);
            let key = (
                found.kind_name().to_owned(),
                namespace.to_owned(),
                name.to_owned(),
            );
            let source = self.sources.len();
            let bookmark = Bookmark {
                source,
                document,
                nth,
                deployer,
            };
            self.bookmarks.entry(key).or_default().push(bookmark);
        }
    }

    /// A source, a ConfigMap or a Secret. Where each cluster's folder has its own, the one that is
    /// nearest to the file `near` is meant.
    pub(super) fn referenced(&self, key: &BookmarkKey, near: &str) -> Option<Value> {
        let nearness = |it: &&Bookmark| {
            let pairs = self.sources[it.source].path.split('/').zip(near.split('/'));
            pairs.take_while(|(a, b)| a == b).count()
        };
        let nearest = self.bookmarks.get(key)?.iter().max_by_key(nearness)?;
        self.read_again(nearest, |found| found.node.to_json())
    }

    pub(super) fn deployers(&self) -> Vec<Deployer> {
        let mut deployers = Vec::new();
        for ((_, namespace, name), bookmarks) in &self.bookmarks {
            for bookmark in bookmarks {
                let Some(kind) = bookmark.deployer else {
                    continue;
                };
                let source = &self.sources[bookmark.source];
                deployers.extend(self.read_again(bookmark, |found| {
                    Deployer {
                        kind,
                        namespace: namespace.clone(),
                        name: name.clone(),
                        // A null in Helm's values removes a default.
                        spec: found
                            .node
                            .get(&["spec"])
                            .map(yaml::Node::to_json_with_nulls)
                            .unwrap_or_default(),
                        location: self.parts[bookmark.source].place_of(
                            source,
                            bookmark.document,
                            found.span(),
                        ),
                    }
                }));
            }
        }
        let wanted = deployers.iter().map(|it| Wanted {
            kind: it.kind.name(),
            name: &it.name,
            field: &Field::Path(&["spec", "values"]),
        });
        let origins = self.part.kustomized_origins(&Vec::from_iter(wanted));
        for (deployer, origin) in deployers.iter_mut().zip(origins) {
            // Values may hold passwords, so no line of them is shown.
            let at = origin.as_ref().unwrap_or(&deployer.location);
            deployer.location = Location::new(at.path.clone(), at.line, at.column);
        }
        deployers
    }

    fn read_again<T>(&self, at: &Bookmark, read: impl FnOnce(&Found) -> T) -> Option<T> {
        let parsed =
            yaml::parse(self.sources[at.source].text_of(at.document), self.dialect).ok()?;
        let found = objects::find(&parsed.roots).into_iter().nth(at.nth)?;
        Some(read(&found.ok()?))
    }

    /// Applies a deploy tool's settings to the workloads here, or to those of one namespace.
    pub(super) fn ignore_replicas(&mut self, rules: &[IgnoredReplicas], namespace: Option<&str>) {
        for item in &mut self.items {
            let Object::Workload(workload) = &mut item.object else {
                continue;
            };
            let rule = rules.iter().find(|rule| rule.covers(&workload.meta));
            let is_there = namespace
                .is_none_or(|it| workload.meta.namespace == it || !item.names_its_namespace);
            if let (Some(rule), true, Some(Declared::InFile)) = (rule, is_there, &workload.declared)
            {
                item.sets_replicas = !rule.is_respected;
                Arc::make_mut(workload).declared =
                    item.sets_replicas.then_some(Declared::IgnoredInDiff);
            }
        }
    }
}
