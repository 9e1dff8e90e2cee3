//! Namespaces, and the objects that show what is installed in a cluster.

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::mutators::ServiceRef;
use super::template::INJECTION_MARKERS;
use super::wire::{Conditions, Wire};
use super::{GroupKind, Kind, Labels, Meta, Name, ObjectRef, Requirements, keys};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Namespace {
    pub meta: Meta,
    pub labels: Labels,
    /// Only those that may steer an injector.
    pub annotations: Labels,
    /// The `hpa-guard.io/rules` annotation.
    pub rule_levels: Option<Name>,
    pub terminating: bool,
}

impl Namespace {
    const NAME_LABEL: &str = "kubernetes.io/metadata.name";

    /// A namespace of which only the name is known.
    pub fn bare(name: &str) -> Self {
        Self {
            meta: Meta::new(ObjectRef::new(Kind::Namespace, name), Name::default()),
            labels: Labels::from_iter([(Self::NAME_LABEL, name)]),
            annotations: Labels::default(),
            rule_levels: None,
            terminating: false,
        }
    }

    pub fn name(&self) -> &Name {
        &self.meta.id.name
    }

    pub(super) fn decode<'de, D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let Wire { metadata, .. } = Wire::<IgnoredAny>::deserialize(json)?;
        let labels = metadata.labels.to_labels();
        let others = labels.iter().filter(|(key, _)| *key != Self::NAME_LABEL);
        Ok(Self {
            meta: metadata.meta(Kind::Namespace),
            labels: others
                .chain([(Self::NAME_LABEL, &*metadata.name)])
                .collect(),
            annotations: metadata.annotations.keep(INJECTION_MARKERS),
            rule_levels: metadata.annotations.get(keys::RULES).map(Name::new),
            terminating: metadata.deletion_timestamp.is_some(),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiService {
    pub meta: Meta,
    pub group: Name,
    pub version: Name,
    /// Why it is not Available.
    pub outage: Option<Name>,
    /// The namespace and the name of the Service behind it.
    pub service: Option<(Name, Name)>,
}

impl ApiService {
    /// `None` where its Service is unknown.
    pub fn is_kedas(&self) -> Option<bool> {
        let (namespace, name) = self.service.as_ref()?;
        Some(namespace.contains("keda") || name.contains("keda"))
    }

    pub(super) fn decode<'de, D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            group: Name,
            version: Name,
            service: Option<ServiceRef>,
        }

        let Wire {
            metadata,
            spec,
            status,
        } = Wire::<Spec, Conditions>::deserialize(json)?;
        let outage = status
            .conditions
            .into_iter()
            .find(|c| c.r#type == "Available" && c.status != "True");
        let outage = outage.map(|condition| condition.reason);
        Ok(Self {
            meta: metadata.meta(Kind::ApiService),
            group: spec.group,
            version: spec.version,
            outage,
            service: spec.service.map(|it| (it.namespace, it.name)),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IngressClass {
    pub meta: Meta,
    pub controller: Name,
    pub is_default: bool,
}

impl IngressClass {
    pub(super) fn decode<'de, D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            controller: Name,
        }

        let Wire { metadata, spec, .. } = Wire::<Spec>::deserialize(json)?;
        let is_default = metadata
            .annotations
            .get("ingressclass.kubernetes.io/is-default-class")
            == Some("true");
        Ok(Self {
            meta: metadata.meta(Kind::IngressClass),
            controller: spec.controller,
            is_default,
        })
    }
}

/// An OpenTelemetryCollector.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Collector {
    pub meta: Meta,
    /// Its resources, if it runs as a sidecar.
    pub sidecar: Option<Requirements>,
}

impl Collector {
    pub(super) fn decode<'de, D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            mode: Name,
            resources: Requirements,
        }

        let Wire { metadata, spec, .. } = Wire::<Spec>::deserialize(json)?;
        Ok(Self {
            meta: metadata.meta(Kind::Collector),
            sidecar: (spec.mode == "sidecar").then_some(spec.resources),
        })
    }
}

/// A kind outside [`Kind`] that the cluster serves, from discovery or from its CRD.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CustomKind {
    pub meta: Meta,
    /// As the API spells it.
    pub served: GroupKind,
    pub version: Name,
    pub plural: Name,
    pub scalable: bool,
    /// Its CRD is known, and gives `/scale` no `labelSelectorPath`.
    pub lacks_selector: bool,
}

impl CustomKind {
    pub(super) fn decode<'de, D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let Wire { metadata, spec, .. } = Wire::<Value>::deserialize(json)?;
        let text = |value: &Value| Name::new(value.as_str().unwrap_or_default());
        let versions = spec["versions"]
            .as_array()
            .into_iter()
            .flatten()
            .chain([&spec]);
        let scales: Vec<&Value> = versions
            .filter_map(|version| version["subresources"].get("scale"))
            .collect();
        Ok(Self {
            meta: metadata.meta(Kind::Crd),
            served: GroupKind {
                group: text(&spec["group"]),
                kind: text(&spec["names"]["kind"]),
            },
            version: text(&spec["versions"][0]["name"]),
            plural: text(&spec["names"]["plural"]),
            scalable: !scales.is_empty(),
            lacks_selector: scales
                .iter()
                .all(|scale| scale["labelSelectorPath"].is_null()),
        })
    }
}
