//! Finds the Kubernetes objects in a document, and turns each into facts as the API server would
//! store it.

use std::sync::Arc;

use serde_json::{Value, json};

use super::yaml::{Node, Span};
use super::{Flaw, FlawKind, convert, locate};
use crate::model::{
    Declared, GroupKind, InjectorConfig, Kind, Kinds, Name, Object, ObjectRef, Scale, Workload,
    defects_of_hpa,
};
use crate::text::shorten;

pub struct Found<'n> {
    pub node: &'n Node<'n>,
    api_version: &'n str,
    kind: &'n str,
}

/// YAML that is no manifest gives nothing.
pub fn find<'n>(roots: &'n [Node<'n>]) -> Vec<Result<Found<'n>, Flaw>> {
    let mut found = Vec::new();
    for root in roots {
        // `jq .items` gives a bare list.
        let candidates = [root].into_iter().chain(
            root.items()
                .iter()
                .filter(|item| item.get(&["apiVersion"]).is_some()),
        );
        candidates.for_each(|node| collect(node, None, &mut found));
    }
    found
}

/// The items of a list such as a DeploymentList may leave their type to it.
fn collect<'n>(
    node: &'n Node<'n>,
    implied: Option<(&'n str, &'n str)>,
    found: &mut Vec<Result<Found<'n>, Flaw>>,
) {
    let field = |key| node.text(&[key]).filter(|text| !text.is_empty());
    let lacks = |key| {
        Err(Flaw {
            kind: FlawKind::Untyped,
            ..Flaw::new(node.span, format!("this object has no {key}"))
        })
    };
    let has_metadata = node.get(&["metadata"]).is_some();
    match (
        field("apiVersion").or(implied.map(|(version, _)| version)),
        field("kind").or(implied.map(|(_, kind)| kind)),
    ) {
        (Some(api_version), Some(kind)) => match (kind.strip_suffix("List"), node.pair("items")) {
            (Some(of), Some(items)) => {
                let implied = (!of.is_empty()).then_some((api_version, of));
                items
                    .value
                    .items()
                    .iter()
                    .for_each(|item| collect(item, implied, found));
            }
            (Some(""), None) => {}
            _ => found.push(Ok(Found {
                node,
                api_version,
                kind,
            })),
        },
        (None, Some(kind)) if has_metadata && resembled(kind).is_some() => {
            found.push(lacks("apiVersion"))
        }
        (Some(_), None) if has_metadata && node.get(&["spec"]).is_some() => {
            found.push(lacks("kind"))
        }
        _ => {}
    }
}

fn resembled(kind: &str) -> Option<Kind> {
    Kinds::all()
        .iter()
        .find(|known| known.info().name.eq_ignore_ascii_case(kind))
}

impl Found<'_> {
    pub fn span(&self) -> Span {
        locate::name(self.node)
    }

    pub fn kind_name(&self) -> &str {
        self.kind
    }

    pub fn namespace(&self) -> Option<&str> {
        self.node
            .text(&["metadata", "namespace"])
            .filter(|namespace| !namespace.is_empty())
    }

    pub fn sets_replicas(&self) -> bool {
        self.node.get(&["spec", "replicas"]).is_some()
    }

    /// Whether it lacks what every stored object of its kind has, as a kustomize patch does.
    pub fn is_partial(&self) -> bool {
        let has = |key| self.node.get(&["spec", key]).is_some();
        match Kind::of(self.group_and_version().0, self.kind) {
            Kind::Hpa | Kind::ScaledObject => !has("scaleTargetRef"),
            Kind::Deployment
            | Kind::StatefulSet
            | Kind::ReplicaSet
            | Kind::DaemonSet
            | Kind::Rollout => {
                !has("selector") && !has("workloadRef") && self.group_and_version().1 != "v1beta1"
            }
            Kind::Job | Kind::CronJob | Kind::Pod => !self.has_an_image(),
            _ => false,
        }
    }

    /// A partial workload with no image is a patch, whatever else the files hold.
    pub fn is_patch(&self) -> bool {
        self.is_partial()
            && !self.has_an_image()
            && !Kind::of(self.group_and_version().0, self.kind).is_autoscaler()
    }

    fn has_an_image(&self) -> bool {
        let pod_spec = locate::template(self.node).map_or(self.node, |(_, template)| template);
        let containers = pod_spec
            .get(&["spec", "containers"])
            .map_or(&[][..], Node::items);
        containers
            .iter()
            .any(|container| container.get(&["image"]).is_some())
    }

    /// Adds what the API server would have against an HPA.
    pub fn validate(&self, object: &mut Object) {
        if let Object::Hpa(hpa) = object
            && hpa.meta.id.kind == Kind::Hpa
        {
            Arc::make_mut(hpa).defects =
                defects_of_hpa(self.group_and_version().1, &self.node.to_json()).into();
        }
    }

    pub fn is_kustomization(&self) -> bool {
        self.group_and_version().0 == "kustomize.config.k8s.io"
    }

    /// The object's facts, if a rule could read them. `generated` counts the names made up so far.
    pub fn decode(&self, namespace: &str, generated: &mut usize) -> Result<Vec<Object>, Flaw> {
        self.refuse_templates()?;
        let kind = self.known_kind()?;
        let name = self
            .node
            .text(&["metadata", "name"])
            .filter(|name| !name.is_empty());
        let mut objects = Vec::new();
        // A custom resource of a known kind is also a possible target, like any other.
        if kind.info().scale == Scale::AskDiscovery {
            objects.extend(name.and_then(|name| self.as_target(name, namespace)));
        }
        let is_plain_config =
            kind == Kind::ConfigMap && !name.is_some_and(InjectorConfig::is_named);
        if kind != Kind::Other && !is_plain_config {
            objects.push(self.facts(kind, namespace, generated)?);
        }
        Ok(objects)
    }

    pub fn to_current_json(&self, kind: Kind) -> Result<Value, Flaw> {
        let mut json = self.node.to_json();
        convert::to_current(kind, self.group_and_version().1, &mut json)
            .map_err(|cause| self.flaw(cause))?;
        Ok(json)
    }

    fn facts(&self, kind: Kind, namespace: &str, generated: &mut usize) -> Result<Object, Flaw> {
        let mut json = self.to_current_json(kind)?;
        let Some(metadata) = json.get_mut("metadata").and_then(Value::as_object_mut) else {
            return Err(self.nameless());
        };
        if metadata.get("name").is_none_or(|name| name == "") {
            let prefix = self
                .node
                .text(&["metadata", "generateName"])
                .ok_or_else(|| self.nameless())?;
            *generated += 1;
            metadata.insert(
                "name".into(),
                format!("{prefix}<generated {generated}>").into(),
            );
        }
        if !kind.is_namespaced() {
            metadata.remove("namespace");
        } else if metadata
            .get("namespace")
            .is_none_or(|namespace| namespace == "")
        {
            metadata.insert("namespace".into(), namespace.into());
        }
        // What the API server handed out always has a count, whoever set it.
        let exported = metadata.contains_key("uid") || metadata.contains_key("resourceVersion");

        let mut object = Object::decode(kind, &json.to_string())
            .map_err(|error| self.flaw(&error.to_string()))?;
        if let (Object::Workload(workload), false) = (&mut object, exported) {
            Arc::make_mut(workload).declared =
                (kind.is_scalable() && self.sets_replicas()).then_some(Declared::InFile);
        }
        Ok(object)
    }

    pub fn group_and_version(&self) -> (&str, &str) {
        self.api_version
            .rsplit_once('/')
            .unwrap_or(("", self.api_version))
    }

    fn known_kind(&self) -> Result<Kind, Flaw> {
        let (group, _) = self.group_and_version();
        let misspelt = || {
            let kinds = Kinds::all()
                .iter()
                .filter(|kind| *kind != Kind::Other && kind.info().group == group);
            let distance =
                |kind: &Kind| strsim::osa_distance(kind.info().name, &shorten(self.kind, 64));
            // Node is two edits from Pod. These two groups have no kinds but the known ones.
            kinds
                .min_by_key(distance)
                .filter(|kind| distance(kind) < 2 || matches!(group, "apps" | "autoscaling"))
        };
        let kind = Kind::of(group, self.kind);
        match (
            kind,
            (kind == Kind::Other)
                .then(|| resembled(self.kind).or_else(misspelt))
                .flatten(),
        ) {
            (
                Kind::Other,
                Some(old @ (Kind::Ingress | Kind::Deployment | Kind::ReplicaSet | Kind::DaemonSet)),
            ) if group == "extensions" => Ok(old),
            // No CRD could define it, so skipping it would hide a typo.
            (Kind::Other, Some(meant)) if !group.contains('.') => {
                let (api_version, kind) = (meant.api_version(), meant.info().name);
                Err(self.flaw(&format!(
                    "kind: no such kind; write apiVersion: {api_version} and kind: {kind}"
                )))
            }
            (kind, _) => Ok(kind),
        }
    }

    /// In quotes or inside a word, an action is valid YAML. Elsewhere than in a name, it may be
    /// meant.
    fn refuse_templates(&self) -> Result<(), Flaw> {
        let names: [&[&str]; 4] = [
            &["apiVersion"],
            &["metadata", "name"],
            &["metadata", "namespace"],
            &["spec", "scaleTargetRef", "name"],
        ];
        let action = names
            .into_iter()
            .find(|path| self.node.text(path).is_some_and(|name| name.contains("{{")));
        action.map_or(Ok(()), |path| {
            Err(Flaw::template(
                locate::nearest(self.node, path.iter().copied()).0,
            ))
        })
    }

    /// A custom resource as an HPA's target. Its shape is its own business.
    fn as_target(&self, name: &str, namespace: &str) -> Option<Object> {
        let kind = GroupKind {
            group: self.group_and_version().0.into(),
            kind: self.kind.into(),
        };
        if kind.is_beyond_crds() {
            return None;
        }
        let id = ObjectRef::custom(kind, name);
        let metadata = json!({"metadata": self.node.get(&["metadata"])?.to_json()});
        let mut meta = Workload::from_scale(id, &metadata.to_string()).ok()?.meta;
        meta.namespace = Name::new(self.namespace().unwrap_or(namespace));
        let replicas = self
            .node
            .get(&["spec", "replicas"])
            .and_then(|count| count.to_json().as_i64()?.try_into().ok());
        Some(Workload::opaque(meta, replicas, None).into())
    }

    fn nameless(&self) -> Flaw {
        self.flaw("metadata: it has neither name nor generateName")
    }

    /// `cause` starts with the path of the field at fault: `spec.metrics[0].type: ...`.
    fn flaw(&self, cause: &str) -> Flaw {
        let path = cause.split_once(": ").map_or("", |(path, _)| path);
        let (span, value) = locate::at_path(self.node, path);
        let text = value.text(&[]).unwrap_or_default();
        if text.starts_with("{{") {
            return Flaw::template(span);
        }
        let name = self
            .node
            .text(&["metadata", "name"])
            .map(|name| format!(" {}", shorten(name, 253)));
        let flaw = Flaw::new(
            span,
            format!(
                "cannot read {}{}: {cause}",
                shorten(self.kind, 64),
                name.unwrap_or_default()
            ),
        );
        // A placeholder for envsubst.
        if text.starts_with('$') {
            Flaw {
                kind: FlawKind::Unrendered,
                ..flaw
            }
        } else {
            flaw
        }
    }
}
