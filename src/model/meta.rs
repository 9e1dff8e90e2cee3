//! What every object has: an identity, perhaps a controller, perhaps an exemption.

use std::sync::Arc;

use super::{Digest, Exemption, Name, ObjectRef, Owner};

/// The labels and annotations that steer hpa-guard.
pub mod keys {
    pub const MODE: &str = "hpa-guard.io/mode";
    pub const REPLICAS: &str = "hpa-guard.io/replicas";
    pub const RULES: &str = "hpa-guard.io/rules";
    pub const IGNORE: &str = "hpa-guard.io/ignore";
    pub const IGNORE_REASON: &str = "hpa-guard.io/ignore-reason";
    pub const IGNORE_UNTIL: &str = "hpa-guard.io/ignore-until";
    pub const REPLACES: &str = "hpa-guard.io/replaces";
    pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
    pub const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
    pub const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
    pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Meta {
    pub id: ObjectRef,
    pub namespace: Name,
    pub uid: Name,
    pub controller: Option<Arc<ObjectRef>>,
    /// The controller, or else any owner: Strimzi and OLM mark none as the controller.
    pub owner: Option<Arc<ObjectRef>>,
    pub purpose: Purpose,
    pub exemption: Option<Arc<Exemption>>,
    pub release: Option<Arc<Membership>>,
    /// Argo CD or Flux.
    pub gitops: Option<Arc<Owner>>,
}

/// What an object is made for, as its annotations or its field manager say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Lasting,
    /// A hook of Helm or Argo CD, which a release waits for.
    Hook,
    /// It is made by `kubectl debug`.
    Debugging,
    /// It is made by `helm test`.
    Test {
        is_deleted_on_success: bool,
    },
}

/// A Helm release's identity.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Release {
    pub namespace: Name,
    pub name: Name,
}

/// What Helm's annotations say of an object.
#[derive(Debug, PartialEq, Eq)]
pub struct Membership {
    pub of: Release,
    /// Helm leaves it in place when the release drops it.
    pub is_kept: bool,
}

impl Meta {
    pub fn new(id: ObjectRef, namespace: Name) -> Self {
        Self {
            id,
            namespace,
            uid: Name::default(),
            controller: None,
            owner: None,
            purpose: Purpose::Lasting,
            exemption: None,
            release: None,
            gitops: None,
        }
    }

    /// Tells it from every other object of the cluster. This text is part of stored formats.
    pub fn full_name(&self) -> String {
        let (namespace, id) = (&self.namespace, &self.id);
        format!("{namespace}/{}/{}", id.group(), id.for_kubectl())
    }

    pub fn digest(&self) -> Digest {
        Digest::of(&self.full_name())
    }

    pub fn release(&self) -> Option<&Release> {
        self.release.as_ref().map(|membership| &membership.of)
    }

    pub fn is_kept_by_helm(&self) -> bool {
        self.release
            .as_ref()
            .is_some_and(|membership| membership.is_kept)
    }

    pub fn is_in_release_of(&self, other: &Meta) -> bool {
        self.release().is_some() && self.release() == other.release()
    }

    /// The ids in the `hpa-guard.io/ignore` annotation, as written.
    pub fn ignored(&self) -> impl Iterator<Item = &str> {
        self.exemption
            .iter()
            .flat_map(|exemption| &exemption.rules)
            .map(Name::as_str)
    }
}

/// The items of an annotation that lists names, with commas or white space between them.
pub fn list(text: &str) -> Vec<Name> {
    const MAX_ITEMS: usize = 64;
    let items = text
        .split(|c: char| c == ',' || c.is_whitespace())
        .filter(|item| !item.is_empty());
    items
        .take(MAX_ITEMS)
        .map(|item| item.chars().take(253).collect())
        .collect()
}
