//! Borrowed views of the JSON that all kinds share. Whatever is not named here is skipped unparsed.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::meta::{Membership, Purpose, Release, keys, list};
use super::strings::{Lenient, Text, TextMap};
use super::{Exemption, Kind, Meta, Name, ObjectRef, Owner};

/// An object of any kind, with its own shape of `spec` and `status`.
#[derive(Deserialize)]
pub struct Wire<'a, Spec, Status = IgnoredAny> {
    #[serde(borrow, default)]
    pub metadata: Metadata<'a>,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata<'a> {
    pub name: Name,
    pub namespace: Name,
    pub uid: Name,
    pub resource_version: Lenient<'a>,
    pub generation: Option<serde_json::Value>,
    pub creation_timestamp: Option<Text<'a>>,
    pub deletion_timestamp: Option<IgnoredAny>,
    #[serde(borrow)]
    pub labels: TextMap<'a>,
    #[serde(borrow)]
    pub annotations: TextMap<'a>,
    pub owner_references: Vec<Reference>,
    pub managed_fields: Vec<ManagedFields<'a>>,
}

impl Metadata<'_> {
    pub fn meta(&self, kind: Kind) -> Meta {
        let controller = self.owner_references.iter().find(|owner| owner.controller);
        let owner = controller
            .or(self.owner_references.first())
            .map(|owner| Arc::new(owner.resolve()));
        Meta {
            id: ObjectRef::new(kind, self.name.clone()),
            namespace: self.namespace.clone(),
            uid: self.uid.clone(),
            controller: controller.and(owner.clone()),
            owner,
            purpose: self.purpose(kind),
            exemption: Exemption::read(|key| self.annotations.get(key)).map(Into::into),
            release: self.membership().map(Into::into),
            gitops: Owner::of_gitops(self).map(Into::into),
        }
    }

    fn purpose(&self, kind: Kind) -> Purpose {
        if !kind.is_judged_as_pods() {
            return match self.annotations.get("helm.sh/hook") {
                Some(_) => Purpose::Hook,
                None => Purpose::Lasting,
            };
        }
        let items = |key| list(self.annotations.get(key).unwrap_or_default());
        let hooks = items("helm.sh/hook");
        if !hooks.is_empty() && hooks.iter().all(|hook| hook.starts_with("test")) {
            let is_deleted_on_success =
                items("helm.sh/hook-delete-policy").contains(&"hook-succeeded".into());
            Purpose::Test {
                is_deleted_on_success,
            }
        } else if !hooks.is_empty() || self.annotations.get("argocd.argoproj.io/hook").is_some() {
            Purpose::Hook
        } else if self.labels.get("app.kubernetes.io/managed-by") == Some("kubectl-debug")
            || self.is_managed_by("kubectl-debug")
            || self
                .managed_fields
                .iter()
                .any(ManagedFields::is_by_kubectl_debug)
        {
            Purpose::Debugging
        } else {
            Purpose::Lasting
        }
    }

    /// Whether the name of one of its field managers starts so.
    pub fn is_managed_by(&self, prefix: &str) -> bool {
        self.managed_fields
            .iter()
            .any(|entry| entry.manager.starts_with(prefix))
    }

    fn membership(&self) -> Option<Membership> {
        let name = self.annotations.get(keys::RELEASE_NAME)?.into();
        let namespace = self.annotations.get(keys::RELEASE_NAMESPACE)?.into();
        let is_kept = self.annotations.get(keys::RESOURCE_POLICY) == Some("keep");
        Some(Membership {
            of: Release { namespace, name },
            is_kept,
        })
    }
}

/// An owner reference, a `scaleTargetRef`, or any of their look-alikes.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    pub api_version: Name,
    pub kind: Name,
    pub name: Name,
    pub controller: bool,
}

impl Reference {
    pub fn resolve(&self) -> ObjectRef {
        ObjectRef::resolve(&self.api_version, &self.kind, self.name.clone())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ManagedFields<'a> {
    #[serde(borrow)]
    pub manager: Text<'a>,
    operation: Text<'a>,
    subresource: Text<'a>,
    fields_v1: OwnedFields,
}

impl ManagedFields<'_> {
    /// Up to 1.34 at least, `kubectl debug` alone makes a pod under kubectl's bare name.
    fn is_by_kubectl_debug(&self) -> bool {
        &*self.manager == "kubectl" && &*self.operation == "Update" && self.subresource.is_empty()
    }

    /// By a write of the object itself, and not through `/scale`.
    pub fn owns_replicas(&self) -> bool {
        self.fields_v1.spec.replicas.is_some() && self.subresource.is_empty()
    }

    pub fn applies(&self) -> bool {
        &*self.operation == "Apply"
    }
}

#[derive(Default, Deserialize)]
struct OwnedFields {
    #[serde(default, rename = "f:spec")]
    spec: OwnedSpec,
}

#[derive(Default, Deserialize)]
struct OwnedSpec {
    #[serde(rename = "f:replicas")]
    replicas: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Conditions {
    pub conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub last_transition_time: Option<jiff::Timestamp>,
    pub r#type: Name,
    pub status: Name,
    pub reason: Name,
    pub message: Name,
}
