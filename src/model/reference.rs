//! References to objects of any kind, resolved as the HPA controller resolves them.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{Kind, Kinds, Name, Scale};

/// A kind outside [`Kind`], as someone spelt it. Spellings that differ only in case are equal.
#[derive(Clone, Debug)]
pub struct GroupKind {
    pub group: Name,
    pub kind: Name,
}

impl GroupKind {
    /// Whether no CRD could ever define it: a CRD's group is a domain name, with a dot.
    pub fn is_beyond_crds(&self) -> bool {
        !(self.group.contains('.') && super::is_dns_name(&self.group))
    }

    fn key(&self) -> (&str, String) {
        (&self.group, self.kind.to_ascii_lowercase())
    }
}

impl PartialEq for GroupKind {
    fn eq(&self, other: &Self) -> bool {
        self.group == other.group && self.kind.eq_ignore_ascii_case(&other.kind)
    }
}

impl Eq for GroupKind {}

impl Hash for GroupKind {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl Ord for GroupKind {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.key().cmp(&other.key())
    }
}

impl PartialOrd for GroupKind {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

/// The identity of an object within its namespace. The API version plays no part.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectRef {
    pub kind: Kind,
    pub name: Name,
    /// Set exactly when `kind` is [`Kind::Other`].
    pub other: Option<Arc<GroupKind>>,
}

impl ObjectRef {
    pub fn new(kind: Kind, name: impl Into<Name>) -> Self {
        Self {
            kind,
            name: name.into(),
            other: None,
        }
    }

    /// Resolves a reference as the HPA controller does: by group and kind, whatever the version.
    ///
    /// A kind whose CRD decides about `/scale` resolves to [`Kind::Other`], like any custom kind.
    pub fn resolve(api_version: &str, kind: &str, name: impl Into<Name>) -> Self {
        let group = match api_version.rsplit_once('/').map_or("", |(group, _)| group) {
            // OpenShift patches its controller to accept the name that this kind had before API
            // groups.
            "" if kind == "DeploymentConfig" => "apps.openshift.io",
            group => group,
        };
        let known = Kinds::all().iter().find(|known| {
            let info = known.info();
            info.scale != Scale::AskDiscovery && info.group == group && resolves_to(kind, info.name)
        });
        match known {
            Some(known) => Self::new(known, name),
            None => Self::custom(
                GroupKind {
                    group: group.into(),
                    kind: kind.into(),
                },
                name,
            ),
        }
    }

    pub fn custom(kind: GroupKind, name: impl Into<Name>) -> Self {
        Self {
            kind: Kind::Other,
            name: name.into(),
            other: Some(Arc::new(kind)),
        }
    }

    pub fn kind_name(&self) -> &str {
        self.other
            .as_ref()
            .map_or(self.kind.info().name, |other| &other.kind)
    }

    pub fn group(&self) -> &str {
        self.other
            .as_ref()
            .map_or(self.kind.info().group, |other| &other.group)
    }

    /// Whether the controller would take this spelling for the kind that the API calls `served`.
    pub fn spells(&self, served: &str) -> bool {
        resolves_to(self.kind_name(), served)
    }

    /// As an argument of kubectl: `deployment/web` or `hpa/web`.
    pub fn for_kubectl_short(&self) -> String {
        let kind = match self.kind {
            Kind::Hpa => "hpa",
            Kind::ResourceQuota => "quota",
            Kind::Pdb => "pdb",
            _ => return self.for_kubectl(),
        };
        format!("{kind}/{}", self.name)
    }

    /// The same, with the kind's name in full. This text is part of stored formats.
    pub fn for_kubectl(&self) -> String {
        format!("{}/{}", self.kind_name().to_ascii_lowercase(), self.name)
    }
}

/// Discovery registers each kind twice: as spelt, and in all lower case.
fn resolves_to(spelling: &str, kind: &str) -> bool {
    spelling == kind
        || spelling
            .bytes()
            .eq(kind.bytes().map(|byte| byte.to_ascii_lowercase()))
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            Kind::Hpa => "HPA",
            Kind::Vpa => "VPA",
            _ => self.kind_name(),
        };
        write!(f, "{kind} {}", self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_resolve_as_in_the_controller() {
        for (api_version, kind, resolved) in [
            ("apps/v1", "Deployment", Kind::Deployment),
            ("apps/v1beta1", "deployment", Kind::Deployment),
            ("apps/", "statefulset", Kind::StatefulSet),
            ("", "ReplicationController", Kind::ReplicationController),
            ("apps/v1", "Statefulset", Kind::Other),
            ("apps", "Deployment", Kind::Other),
            ("extensions/v1beta1", "Deployment", Kind::Other),
            (
                "opentelemetry.io/v1beta1",
                "OpenTelemetryCollector",
                Kind::Other,
            ),
        ] {
            assert_eq!(
                ObjectRef::resolve(api_version, kind, "web").kind,
                resolved,
                "{api_version} {kind}"
            );
        }
    }

    #[test]
    fn a_deployment_config_needs_no_group() {
        let named = |api_version| ObjectRef::resolve(api_version, "DeploymentConfig", "web");
        assert_eq!(named("v1"), named("apps.openshift.io/v1"));
    }

    #[test]
    fn custom_kinds_are_one_target_in_any_version_or_case() {
        let widget = ObjectRef::resolve("example.com/v1", "Widget", "web");
        assert_eq!(
            widget,
            ObjectRef::resolve("example.com/v2", "widget", "web")
        );
        assert_ne!(
            widget,
            ObjectRef::resolve("example.org/v1", "Widget", "web")
        );
    }
}
