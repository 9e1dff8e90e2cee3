//! Definitions of custom kinds, with no schema and no controller behind them.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{Cluster, wait_for};

#[derive(Clone, Copy, Debug)]
pub struct Crd {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    /// Whether it has `/scale`, which reports `status.selector` as the selector.
    pub scalable: bool,
}

impl Crd {
    pub const VPA: Self = Self {
        group: "autoscaling.k8s.io",
        version: "v1",
        kind: "VerticalPodAutoscaler",
        scalable: false,
    };
    pub const ROLLOUT: Self = Self {
        group: "argoproj.io",
        version: "v1alpha1",
        kind: "Rollout",
        scalable: true,
    };
    pub const HTTP_ROUTE: Self = Self {
        group: "gateway.networking.k8s.io",
        version: "v1",
        kind: "HTTPRoute",
        scalable: false,
    };
    /// A scalable kind that hpa-guard also reads as an injector's settings.
    pub const COLLECTOR: Self = Self {
        group: "opentelemetry.io",
        version: "v1beta1",
        kind: "OpenTelemetryCollector",
        scalable: true,
    };
    /// A scalable kind of which hpa-guard knows nothing.
    pub const WIDGET: Self = Self {
        group: "testbed.example",
        version: "v1",
        kind: "Widget",
        scalable: true,
    };

    pub const SCALED_OBJECT: Self = Self::plain("keda.sh", "v1alpha1", "ScaledObject");
    pub const SCALED_JOB: Self = Self::plain("keda.sh", "v1alpha1", "ScaledJob");
    pub const TRIGGER_AUTHENTICATION: Self =
        Self::plain("keda.sh", "v1alpha1", "TriggerAuthentication");

    /// A kind with no `/scale`.
    pub const fn plain(group: &'static str, version: &'static str, kind: &'static str) -> Self {
        Self {
            group,
            version,
            kind,
            scalable: false,
        }
    }

    /// Returns once the kind is served and in discovery.
    pub fn install(&self, cluster: &Cluster) -> Result<()> {
        cluster.api().apply(&self.definition()).ok()?;
        wait_for(&format!("{} to be served", self.kind), || {
            Ok(self.presence(cluster).iter().all(|&is| is).then_some(()))
        })
    }

    /// Returns once the kind and its objects are gone.
    pub fn remove(&self, cluster: &Cluster) -> Result<()> {
        cluster.api().delete(&self.definition()).ok()?;
        wait_for(&format!("{} to go", self.kind), || {
            Ok((!self.presence(cluster).contains(&true)).then_some(()))
        })
    }

    /// An object of this kind. There is no `/status`, so its status can be written with it.
    pub fn object(&self, name: &str, spec: Value) -> Value {
        let api_version = format!("{}/{}", self.group, self.version);
        json!({"apiVersion": api_version, "kind": self.kind, "metadata": {"name": name}, "spec": spec})
    }

    pub fn definition(&self) -> Value {
        let scale = json!({"scale": {
            "specReplicasPath": ".spec.replicas",
            "statusReplicasPath": ".status.replicas",
            "labelSelectorPath": ".status.selector",
        }});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {
                "name": format!("{}.{}", self.plural(), self.group),
                // Groups under k8s.io are refused without it.
                "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in for tests"},
            },
            "spec": {
                "group": self.group,
                "scope": "Namespaced",
                "names": {"kind": self.kind, "plural": self.plural()},
                "versions": [{
                    "name": self.version, "served": true, "storage": true,
                    "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
                    "subresources": if self.scalable { scale } else { json!({}) },
                }],
            },
        })
    }

    fn plural(&self) -> String {
        let kind = self.kind.to_lowercase();
        kind.strip_suffix('y')
            .map_or_else(|| format!("{kind}s"), |stem| format!("{stem}ies"))
    }

    /// Whether it can be listed, and whether discovery has it. The two change a moment apart.
    fn presence(&self, cluster: &Cluster) -> [bool; 2] {
        let (api, root) = (
            cluster.api(),
            format!("/apis/{}/{}", self.group, self.version),
        );
        let discovered = api
            .get_path(&root)
            .stdout
            .contains(&format!("\"{}\"", self.kind));
        [
            api.get_path(&format!("{root}/{}", self.plural())).success,
            discovered,
        ]
    }
}
