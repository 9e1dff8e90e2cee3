//! Services, and which annotations of a Service or a route are worth keeping.

use serde::{Deserialize, Deserializer};

use super::wire::{Metadata, Wire};
use super::{Kind, Labels, Meta, Name, ObjectRef, Selector};

/// A label or annotation whose key holds one of these may bind clients to pods, or undo that.
const AFFINITY_MARKERS: &[&str] = &[
    "affinity",
    "sticky",
    "persisten",
    "hash-by",
    "lb-method",
    "balance-algorithm",
    "/load-balance",
    "target-group-attributes",
    "target-type",
    "service-upstream",
    "use-cluster-ip",
    "backend-config",
    "upstream-policy",
    "traefik.ingress.kubernetes.io/service.",
    "disable_cookies",
    "openshift.io/balance",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    pub meta: Meta,
    pub selector: Option<Selector>,
    /// `sessionAffinity: ClientIP` on a Service whose traffic passes its cluster IP.
    pub by_client_ip: bool,
    /// It is of type NodePort or LoadBalancer.
    pub has_node_ports: bool,
    /// The labels and annotations that affect affinity.
    pub settings: Labels,
}

impl Service {
    pub(super) fn decode<'de, D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            #[serde(deserialize_with = "Selector::from_map")]
            selector: Option<Selector>,
            session_affinity: Name,
            #[serde(rename = "clusterIP")]
            cluster_ip: Name,
            r#type: Name,
        }

        let Wire { metadata, spec, .. } = Wire::<Spec>::deserialize(json)?;
        let (labels, annotations) = (
            metadata.labels.keep(&["istio.io/persistent-session"]),
            settings(&metadata),
        );
        Ok(Self {
            meta: metadata.meta(Kind::Service),
            selector: if spec.r#type == "ExternalName" {
                None
            } else {
                spec.selector
            },
            by_client_ip: spec.session_affinity == "ClientIP" && spec.cluster_ip != "None",
            has_node_ports: matches!(&*spec.r#type, "NodePort" | "LoadBalancer"),
            settings: labels
                .iter()
                .chain(
                    annotations
                        .iter()
                        .filter(|(key, _)| !key.starts_with("istio.io/")),
                )
                .collect(),
        })
    }

    /// The policies that this Service names, each with the annotation that names it.
    pub fn balancers(&self) -> Vec<(&'static str, ObjectRef)> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct BackendConfigs {
            default: Option<Name>,
            ports: std::collections::BTreeMap<Name, Name>,
        }
        const KONG: &str = "konghq.com/upstream-policy";

        let mut named = Vec::new();
        named.extend(
            self.settings
                .get(KONG)
                .map(|name| (KONG, ObjectRef::new(Kind::KongUpstreamPolicy, name))),
        );
        for key in [
            "cloud.google.com/backend-config",
            "beta.cloud.google.com/backend-config",
        ] {
            let configs = self
                .settings
                .get(key)
                .and_then(|text| serde_json::from_str::<BackendConfigs>(text).ok());
            let names = configs
                .into_iter()
                .flat_map(|configs| configs.ports.into_values().chain(configs.default));
            named.extend(names.map(|name| (key, ObjectRef::new(Kind::BackendConfig, name))));
        }
        named
    }
}

pub(super) fn settings(metadata: &Metadata) -> Labels {
    metadata.annotations.keep(AFFINITY_MARKERS)
}

#[cfg(test)]
mod tests {
    use super::AFFINITY_MARKERS;
    use crate::testing::rendered_chart;

    #[test]
    fn the_chart_sends_a_change_of_any_annotation_that_affects_affinity() {
        let configuration = rendered_chart("ValidatingWebhookConfiguration");
        let condition = configuration["webhooks"][0]["matchConditions"][1]["expression"]
            .as_str()
            .unwrap();
        let keys = Vec::from_iter(condition.split(['\'', '|']));
        for marker in AFFINITY_MARKERS {
            assert!(
                keys.contains(marker),
                "the chart's matchConditions lack {marker}"
            );
        }
    }
}
