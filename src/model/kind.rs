//! The kinds that hpa-guard knows, and references to objects of any kind.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::Name;

/// Where the API serves a kind.
#[derive(Debug)]
pub struct KindInfo {
    pub name: &'static str,
    pub group: &'static str,
    pub version: &'static str,
    pub plural: &'static str,
}

macro_rules! kinds {
    ($($variant:ident $name:literal $group:literal $version:literal $plural:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Kind { $($variant,)* }

        impl Kind {
            pub const ALL: &[Kind] = &[$(Kind::$variant,)*];

            pub const fn info(self) -> &'static KindInfo {
                match self {
                    $(Kind::$variant => &KindInfo { name: $name, group: $group, version: $version, plural: $plural },)*
                }
            }
        }
    };
}

kinds! {
    Hpa "HorizontalPodAutoscaler" "autoscaling" "v2" "horizontalpodautoscalers",
    Deployment "Deployment" "apps" "v1" "deployments",
    StatefulSet "StatefulSet" "apps" "v1" "statefulsets",
    ReplicaSet "ReplicaSet" "apps" "v1" "replicasets",
    ReplicationController "ReplicationController" "" "v1" "replicationcontrollers",
    Rollout "Rollout" "argoproj.io" "v1alpha1" "rollouts",
    DaemonSet "DaemonSet" "apps" "v1" "daemonsets",
    Job "Job" "batch" "v1" "jobs",
    CronJob "CronJob" "batch" "v1" "cronjobs",
    Pod "Pod" "" "v1" "pods",
    ControllerRevision "ControllerRevision" "apps" "v1" "controllerrevisions",
    Service "Service" "" "v1" "services",
    Ingress "Ingress" "networking.k8s.io" "v1" "ingresses",
    HttpRoute "HTTPRoute" "gateway.networking.k8s.io" "v1" "httproutes",
    BackendConfig "BackendConfig" "cloud.google.com" "v1" "backendconfigs",
    KongUpstreamPolicy "KongUpstreamPolicy" "configuration.konghq.com" "v1beta1" "kongupstreampolicies",
    LimitRange "LimitRange" "" "v1" "limitranges",
    ResourceQuota "ResourceQuota" "" "v1" "resourcequotas",
    Budget "PodDisruptionBudget" "policy" "v1" "poddisruptionbudgets",
    VolumeClaim "PersistentVolumeClaim" "" "v1" "persistentvolumeclaims",
    Vpa "VerticalPodAutoscaler" "autoscaling.k8s.io" "v1" "verticalpodautoscalers",
    Collector "OpenTelemetryCollector" "opentelemetry.io" "v1beta1" "opentelemetrycollectors",
    ConfigMap "ConfigMap" "" "v1" "configmaps",
    Namespace "Namespace" "" "v1" "namespaces",
    IngressClass "IngressClass" "networking.k8s.io" "v1" "ingressclasses",
    ApiService "APIService" "apiregistration.k8s.io" "v1" "apiservices",
    PodWebhooks "MutatingWebhookConfiguration" "admissionregistration.k8s.io" "v1" "mutatingwebhookconfigurations",
    Crd "CustomResourceDefinition" "apiextensions.k8s.io" "v1" "customresourcedefinitions",
    // Any other kind. Its `ObjectRef` says which.
    Other "" "" "" "custom resources",
}

impl Kind {
    /// The kind of an object with this `kind` field in this API group.
    pub fn of(group: &str, name: &str) -> Kind {
        Self::find(|info| info.group == group && info.name == name)
    }

    fn find(wanted: impl Fn(&KindInfo) -> bool) -> Kind {
        Self::ALL.iter().copied().find(|kind| wanted(kind.info())).unwrap_or(Kind::Other)
    }

    pub fn api_version(self) -> String {
        match self.info() {
            KindInfo { group: "", version, .. } => (*version).to_owned(),
            KindInfo { group, version, .. } => format!("{group}/{version}"),
        }
    }

    /// As kubectl and RBAC errors name it: `deployments.apps`.
    pub fn resource(self) -> String {
        match self.info() {
            _ if self == Kind::Other => "the /scale of custom resources".to_owned(),
            KindInfo { group: "", plural, .. } => (*plural).to_owned(),
            KindInfo { group, plural, .. } => format!("{plural}.{group}"),
        }
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(self, Kind::Namespace | Kind::IngressClass | Kind::ApiService | Kind::PodWebhooks | Kind::Crd)
    }

    /// Served only where someone installed its CRD.
    pub fn is_optional(self) -> bool {
        use Kind::*;
        matches!(self, Rollout | HttpRoute | BackendConfig | KongUpstreamPolicy | Vpa | Collector)
    }

    /// Known to have the `/scale` subresource.
    pub fn is_scalable(self) -> bool {
        use Kind::*;
        matches!(self, Deployment | StatefulSet | ReplicaSet | ReplicationController | Rollout)
    }
}

/// A set of kinds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Kinds(u32);

impl Kinds {
    pub const NONE: Kinds = Kinds(0);
    pub const ALL: Kinds = Kinds::of(Kind::ALL);

    pub const fn of(mut kinds: &[Kind]) -> Kinds {
        let mut bits = 0;
        while let [first, rest @ ..] = kinds {
            bits |= 1 << *first as u32;
            kinds = rest;
        }
        Kinds(bits)
    }

    pub const fn union(self, other: Kinds) -> Kinds {
        Kinds(self.0 | other.0)
    }

    pub fn insert(&mut self, kind: Kind) {
        *self = self.union(Kinds::of(&[kind]));
    }

    pub fn contains(self, kind: Kind) -> bool {
        self.intersects(Kinds::of(&[kind]))
    }

    pub fn intersects(self, other: Kinds) -> bool {
        self.0 & other.0 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Kind> {
        Kind::ALL.iter().copied().filter(move |kind| self.contains(*kind))
    }
}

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
        Self { kind, name: name.into(), other: None }
    }

    /// Resolves a reference as the HPA controller does: by group and kind, whatever the version.
    pub fn resolve(api_version: &str, kind: &str, name: impl Into<Name>) -> Self {
        let group = match api_version.rsplit_once('/').map_or("", |(group, _)| group) {
            // OpenShift patches its controller to accept the name that this kind had before API groups.
            "" if kind == "DeploymentConfig" => "apps.openshift.io",
            group => group,
        };
        let known = Kind::find(|info| info.group == group && resolves_to(kind, info.name));
        let other = (known == Kind::Other).then(|| Arc::new(GroupKind { group: group.into(), kind: kind.into() }));
        Self { kind: known, name: name.into(), other }
    }

    pub fn kind_name(&self) -> &str {
        self.other.as_ref().map_or(self.kind.info().name, |other| &other.kind)
    }

    pub fn group(&self) -> &str {
        self.other.as_ref().map_or(self.kind.info().group, |other| &other.group)
    }

    /// Whether the controller would take this spelling for the kind that the API calls `served`.
    pub fn spells(&self, served: &str) -> bool {
        resolves_to(self.kind_name(), served)
    }

    /// As an argument of kubectl: `deployment/web`.
    pub fn for_kubectl(&self) -> String {
        format!("{}/{}", self.kind_name().to_ascii_lowercase(), self.name)
    }
}

/// Discovery registers each kind twice: as spelt, and in all lower case.
fn resolves_to(spelling: &str, kind: &str) -> bool {
    spelling == kind || spelling.bytes().eq(kind.bytes().map(|byte| byte.to_ascii_lowercase()))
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
        ] {
            assert_eq!(ObjectRef::resolve(api_version, kind, "web").kind, resolved, "{api_version} {kind}");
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
        assert_eq!(widget, ObjectRef::resolve("example.com/v2", "widget", "web"));
        assert_ne!(widget, ObjectRef::resolve("example.org/v1", "Widget", "web"));
    }
}
