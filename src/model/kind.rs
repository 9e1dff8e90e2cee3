//! The one table of the kinds that hpa-guard knows.
//!
//! Each row says where the API serves a kind and what hpa-guard does with it. The watches, the
//! judged writes and the audit's lists are derived from the rows, and the tests below hold the
//! chart's RBAC and webhook rules to them.

use enumset::{EnumSet, EnumSetType};

/// A set of kinds.
pub type Kinds = EnumSet<Kind>;

/// One row of the table.
#[derive(Debug)]
pub struct KindInfo {
    pub name: &'static str,
    pub group: &'static str,
    pub version: &'static str,
    pub plural: &'static str,
    scope: Scope,
    install: Install,
    reads: Reads,
    writes: Writes,
    pub scale: Scale,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Scope {
    /// It affects only its own namespace.
    Namespaced,
    /// It is stored in a namespace, and can affect pods in any.
    Shared,
    Cluster,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Install {
    BuiltIn,
    /// Not every cluster serves it.
    Optional,
    /// Not every cluster serves it, and no denial needs it ruled out. Without the right to read it,
    /// it is taken to be absent.
    Extra,
}

/// How the server reads a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reads {
    /// It is watched, and the server is not ready without it.
    Required,
    /// It is watched, unless the install's RBAC withholds it.
    Watch,
    GetAndList,
    List,
    Get,
    /// It is known only from files, or through discovery.
    Never,
}

/// Whether the webhook judges a kind's creates and updates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Writes {
    Judged,
    /// They are judged, but go through while the guard is down.
    FailOpen,
    /// The same, only where nothing owns the object, and only by the rules about any pod.
    AsPods,
    Ignored,
}

/// Whether a kind has the `/scale` subresource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scale {
    Yes,
    No,
    /// Its CRD decides.
    AskDiscovery,
}

macro_rules! kinds {
    ($($variant:ident $scope:ident $install:ident $reads:ident $writes:ident $scale:ident
        $name:literal $group:literal $version:literal $plural:literal;)*) => {
        #[derive(Debug, EnumSetType, Hash, PartialOrd, Ord)]
        pub enum Kind { $($variant,)* }

        impl Kind {
            pub const fn info(self) -> &'static KindInfo {
                match self {
                    $(Kind::$variant => &KindInfo {
                        name: $name, group: $group, version: $version, plural: $plural,
                        scope: Scope::$scope, install: Install::$install, reads: Reads::$reads,
                        writes: Writes::$writes, scale: Scale::$scale,
                    },)*
                }
            }
        }
    };
}

kinds! {
    //                    scope       install   reads       writes   /scale
    Hpa                   Namespaced  BuiltIn   Required    Judged   No
        "HorizontalPodAutoscaler" "autoscaling" "v2" "horizontalpodautoscalers";
    ScaledObject          Namespaced  Extra     Watch       Judged   AskDiscovery
        "ScaledObject" "keda.sh" "v1alpha1" "scaledobjects";
    ScaledJob             Namespaced  Extra     Watch       FailOpen AskDiscovery
        "ScaledJob" "keda.sh" "v1alpha1" "scaledjobs";
    TriggerAuthentication Namespaced  Optional  Watch       Ignored  AskDiscovery
        "TriggerAuthentication" "keda.sh" "v1alpha1" "triggerauthentications";
    Deployment            Namespaced  BuiltIn   Required    Judged   Yes
        "Deployment" "apps" "v1" "deployments";
    StatefulSet           Namespaced  BuiltIn   Required    Judged   Yes
        "StatefulSet" "apps" "v1" "statefulsets";
    ReplicaSet            Namespaced  BuiltIn   GetAndList  AsPods   Yes
        "ReplicaSet" "apps" "v1" "replicasets";
    ReplicationController Namespaced  BuiltIn   GetAndList  AsPods   Yes
        "ReplicationController" "" "v1" "replicationcontrollers";
    Rollout               Namespaced  Optional  Watch       Judged   Yes
        "Rollout" "argoproj.io" "v1alpha1" "rollouts";
    DaemonSet             Namespaced  BuiltIn   Watch       AsPods   No
        "DaemonSet" "apps" "v1" "daemonsets";
    Job                   Namespaced  BuiltIn   GetAndList  AsPods   No
        "Job" "batch" "v1" "jobs";
    CronJob               Namespaced  BuiltIn   Watch       AsPods   No
        "CronJob" "batch" "v1" "cronjobs";
    Pod                   Namespaced  BuiltIn   List        AsPods   No
        "Pod" "" "v1" "pods";
    ControllerRevision    Namespaced  BuiltIn   List        Ignored  No
        "ControllerRevision" "apps" "v1" "controllerrevisions";
    Service               Namespaced  BuiltIn   Watch       FailOpen No
        "Service" "" "v1" "services";
    Ingress               Namespaced  BuiltIn   Watch       FailOpen No
        "Ingress" "networking.k8s.io" "v1" "ingresses";
    HttpRoute             Namespaced  Optional  Watch       FailOpen AskDiscovery
        "HTTPRoute" "gateway.networking.k8s.io" "v1" "httproutes";
    GrpcRoute             Namespaced  Extra     Watch       FailOpen AskDiscovery
        "GRPCRoute" "gateway.networking.k8s.io" "v1" "grpcroutes";
    OpenShiftRoute        Namespaced  Extra     Watch       FailOpen AskDiscovery
        "Route" "route.openshift.io" "v1" "routes";
    DestinationRule       Namespaced  Extra     Watch       FailOpen AskDiscovery
        "DestinationRule" "networking.istio.io" "v1" "destinationrules";
    GatewayPolicy         Namespaced  Extra     Watch       FailOpen AskDiscovery
        "XBackendTrafficPolicy" "gateway.networking.x-k8s.io" "v1alpha1" "xbackendtrafficpolicies";
    OldGatewayPolicy      Namespaced  Extra     Watch       FailOpen AskDiscovery
        "BackendLBPolicy" "gateway.networking.k8s.io" "v1alpha2" "backendlbpolicies";
    EnvoyPolicy           Namespaced  Extra     Watch       FailOpen AskDiscovery
        "BackendTrafficPolicy" "gateway.envoyproxy.io" "v1alpha1" "backendtrafficpolicies";
    BackendConfig         Namespaced  Optional  Watch       Ignored  AskDiscovery
        "BackendConfig" "cloud.google.com" "v1" "backendconfigs";
    KongUpstreamPolicy    Namespaced  Optional  Watch       Ignored  AskDiscovery
        "KongUpstreamPolicy" "configuration.konghq.com" "v1beta1" "kongupstreampolicies";
    LimitRange            Namespaced  BuiltIn   Watch       Ignored  No
        "LimitRange" "" "v1" "limitranges";
    ResourceQuota         Namespaced  BuiltIn   Watch       Ignored  No
        "ResourceQuota" "" "v1" "resourcequotas";
    Pdb                   Namespaced  BuiltIn   Watch       Ignored  No
        "PodDisruptionBudget" "policy" "v1" "poddisruptionbudgets";
    Pvc                   Namespaced  BuiltIn   Watch       Ignored  No
        "PersistentVolumeClaim" "" "v1" "persistentvolumeclaims";
    Vpa                   Namespaced  Optional  Watch       Ignored  AskDiscovery
        "VerticalPodAutoscaler" "autoscaling.k8s.io" "v1" "verticalpodautoscalers";
    Canary                Namespaced  Extra     Watch       Ignored  AskDiscovery
        "Canary" "flagger.app" "v1beta1" "canaries";
    Collector             Shared      Optional  Watch       Ignored  AskDiscovery
        "OpenTelemetryCollector" "opentelemetry.io" "v1beta1" "opentelemetrycollectors";
    ConfigMap             Shared      BuiltIn   Get         Ignored  No
        "ConfigMap" "" "v1" "configmaps";
    Namespace             Cluster     BuiltIn   Required    Ignored  No
        "Namespace" "" "v1" "namespaces";
    IngressClass          Cluster     BuiltIn   Watch       Ignored  No
        "IngressClass" "networking.k8s.io" "v1" "ingressclasses";
    ApiService            Cluster     BuiltIn   Watch       Ignored  No
        "APIService" "apiregistration.k8s.io" "v1" "apiservices";
    MutatingWebhooks      Cluster     BuiltIn   Watch       Ignored  No
        "MutatingWebhookConfiguration" "admissionregistration.k8s.io" "v1"
        "mutatingwebhookconfigurations";
    MutatingPolicy        Cluster     Optional  Watch       Ignored  No
        "MutatingAdmissionPolicy" "admissionregistration.k8s.io" "v1" "mutatingadmissionpolicies";
    BetaMutatingPolicy    Cluster     Optional  Watch       Ignored  No
        "MutatingAdmissionPolicy" "admissionregistration.k8s.io" "v1beta1"
        "mutatingadmissionpolicies";
    Crd                   Cluster     BuiltIn   Never       Ignored  No
        "CustomResourceDefinition" "apiextensions.k8s.io" "v1" "customresourcedefinitions";
    // Any other kind. Its `ObjectRef` says which.
    Other                 Namespaced  BuiltIn   Never       Ignored  AskDiscovery
        "" "" "" "custom resources";
}

impl Kind {
    /// The kind of an object with this `kind` field in this API group.
    pub fn of(group: &str, name: &str) -> Kind {
        let is_it = |kind: &Kind| kind.info().name == name && kind.info().group == group;
        Kinds::all().iter().find(is_it).unwrap_or(Kind::Other)
    }

    /// The kinds that pass a test, such as [`Kind::is_watched`].
    pub fn all_that(test: impl Fn(Kind) -> bool) -> Kinds {
        Kinds::all().iter().filter(|kind| test(*kind)).collect()
    }

    pub fn api_version(self) -> String {
        match self.info() {
            KindInfo {
                group: "", version, ..
            } => (*version).to_owned(),
            KindInfo { group, version, .. } => format!("{group}/{version}"),
        }
    }

    /// The resource as kubectl and RBAC errors name it: `deployments.apps`.
    pub fn resource(self) -> String {
        match self.info() {
            _ if self == Kind::Other => "the /scale of custom resources".to_owned(),
            KindInfo {
                group: "", plural, ..
            } => (*plural).to_owned(),
            KindInfo { group, plural, .. } => format!("{plural}.{group}"),
        }
    }

    pub fn is_namespaced(self) -> bool {
        self.info().scope != Scope::Cluster
    }

    /// Whether its objects are kept in the `Environment`, and not in a namespace's `Inventory`.
    pub fn is_in_environment(self) -> bool {
        self.info().scope != Scope::Namespaced && self != Kind::Namespace
    }

    pub fn is_in_inventory(self) -> bool {
        self.info().scope == Scope::Namespaced
    }

    pub fn is_optional(self) -> bool {
        self.info().install != Install::BuiltIn
    }

    /// Whether a CRD defines it, as far as the kinds that people write go.
    pub fn is_custom_resource(self) -> bool {
        self == Kind::Other || self.is_optional()
    }

    /// Whether a refusal to read it is worth no mention.
    pub fn is_dispensable(self) -> bool {
        self.info().install == Install::Extra
    }

    /// An HPA, or what becomes one.
    pub fn is_autoscaler(self) -> bool {
        matches!(self, Kind::Hpa | Kind::ScaledObject)
    }

    pub fn is_watched(self) -> bool {
        matches!(self.info().reads, Reads::Required | Reads::Watch)
    }

    /// Whether no verdict means much without this kind.
    pub fn is_required(self) -> bool {
        self.info().reads == Reads::Required
    }

    pub fn is_judged(self) -> bool {
        self.info().writes != Writes::Ignored
    }

    /// Whether its writes are held only to the rules about any pod.
    pub fn is_judged_as_pods(self) -> bool {
        self.info().writes == Writes::AsPods
    }

    /// The kind in which this one keeps the pod templates that it has had.
    pub fn history(self) -> Option<Kind> {
        [
            (Kind::Deployment, Kind::ReplicaSet),
            (Kind::Rollout, Kind::ReplicaSet),
            (Kind::StatefulSet, Kind::ControllerRevision),
        ]
        .into_iter()
        .find_map(|(owner, history)| (owner == self).then_some(history))
    }

    /// Whether it is known to have `/scale`, without asking discovery.
    pub fn is_scalable(self) -> bool {
        self.info().scale == Scale::Yes
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::Value;

    use super::*;
    use crate::model::Object;
    use crate::testing::rendered_chart;

    /// Each `(group, resource, verb or version)` that a list of RBAC or webhook rules names.
    fn triples(rules: &Value, third: &str) -> BTreeSet<[String; 3]> {
        let list =
            |value: &Value| -> Vec<String> { serde_json::from_value(value.clone()).unwrap() };
        let mut triples = BTreeSet::new();
        for rule in rules.as_array().unwrap() {
            for group in list(&rule["apiGroups"]) {
                for resource in list(&rule["resources"]) {
                    for third in list(&rule[third]) {
                        triples.insert([group.clone(), resource.clone(), third]);
                    }
                }
            }
        }
        triples
    }

    #[test]
    fn the_chart_grants_exactly_the_reads_of_the_table() {
        let granted = triples(&rendered_chart("ClusterRole")["rules"], "verbs");
        for kind in Kinds::all() {
            let KindInfo {
                group,
                plural,
                reads,
                ..
            } = kind.info();
            let needed: &[&str] = match reads {
                Reads::Required | Reads::Watch => &["get", "list", "watch"],
                Reads::GetAndList => &["get", "list"],
                Reads::List => &["list"],
                Reads::Get => &["get"],
                Reads::Never => &[],
            };
            let on_kind = granted
                .iter()
                .filter(|[g, resource, _]| g == group && resource == plural);
            assert_eq!(
                Vec::from_iter(on_kind.map(|[.., verb]| verb)),
                needed,
                "{kind:?}"
            );
        }
        let watched = granted.iter().filter(|[.., verb]| verb == "watch");
        let resources = Kind::all_that(Kind::is_watched).iter().map(Kind::resource);
        assert_eq!(watched.count(), BTreeSet::from_iter(resources).len());
    }

    #[test]
    fn the_chart_sends_exactly_the_judged_kinds() {
        let webhooks = rendered_chart("ValidatingWebhookConfiguration")["webhooks"].take();
        for (name, writes, failure_policy) in [
            ("enforce.hpa-guard.io", Writes::Judged, "Fail"),
            ("advise.hpa-guard.io", Writes::Judged, "Ignore"),
            ("pods.hpa-guard.io", Writes::AsPods, "Ignore"),
            ("traffic.hpa-guard.io", Writes::FailOpen, "Ignore"),
        ] {
            let kinds = Kinds::all()
                .iter()
                .map(Kind::info)
                .filter(|info| info.writes == writes);
            let kinds =
                kinds.map(|info| [info.group, info.plural, info.version].map(str::to_owned));
            let webhook = webhooks
                .as_array()
                .unwrap()
                .iter()
                .find(|it| it["name"] == name)
                .unwrap();
            assert_eq!(
                triples(&webhook["rules"], "apiVersions"),
                kinds.collect(),
                "{name}"
            );
            assert_eq!(webhook["failurePolicy"], failure_policy, "{name}");
        }
    }

    #[test]
    fn every_judged_kind_has_a_place_in_a_workloads_neighbourhood() {
        for kind in Kind::all_that(Kind::is_judged) {
            let object = Object::decode(kind, "{}").unwrap();
            assert!(
                object.as_written().is_some() && (kind.is_watched() || kind.is_judged_as_pods()),
                "{kind:?}"
            );
        }
    }
}
