//! What may change an object between its author and the validating webhooks.

use enumset::enum_set;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::wire::{Metadata, Wire};
use super::{Kind, Kinds, Labels, Meta, Name, Namespace, Selector};

/// A MutatingWebhookConfiguration, or a MutatingAdmissionPolicy as if it were one with a single
/// webhook.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MutatingWebhooks {
    pub meta: Meta,
    pub webhooks: Vec<MutatingWebhook>,
    /// It also counts the changes to what is not kept here, such as a policy's mutations.
    pub generation: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MutatingWebhook {
    pub name: Name,
    pub namespace_selector: Selector,
    pub object_selector: Selector,
    client_config: ClientConfig,
    #[serde(alias = "resourceRules")]
    rules: Vec<Rule>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    operations: Vec<Name>,
    api_groups: Vec<Name>,
    resources: Vec<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
struct ClientConfig {
    service: Option<ServiceRef>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(super) struct ServiceRef {
    pub namespace: Name,
    pub name: Name,
}

impl MutatingWebhook {
    /// Whether this is hpa-guard's own, which preserves replica counts.
    pub fn is_ours(&self) -> bool {
        self.name.ends_with("hpa-guard.io")
    }

    /// Whether its rules cover an operation, `CREATE` or `UPDATE`, on this kind.
    pub fn covers(&self, operation: &str, kind: Kind) -> bool {
        let has = |list: &[Name], wanted: &str| {
            list.iter()
                .any(|item| item == wanted || item == "*" || item == "*/*")
        };
        let info = kind.info();
        self.rules.iter().any(|rule| {
            has(&rule.operations, operation)
                && has(&rule.api_groups, info.group)
                && has(&rule.resources, info.plural)
        })
    }

    /// Whether its selectors match an object with these labels in this namespace.
    pub fn selects(&self, namespace: &Namespace, labels: &Labels) -> bool {
        self.namespace_selector.matches(&namespace.labels) && self.object_selector.matches(labels)
    }

    /// The namespace and name of the Service behind it.
    pub fn service(&self) -> Option<(&Name, &Name)> {
        self.client_config
            .service
            .as_ref()
            .map(|service| (&service.namespace, &service.name))
    }
}

impl MutatingWebhooks {
    pub const KINDS: Kinds =
        enum_set!(Kind::MutatingWebhooks | Kind::MutatingPolicy | Kind::BetaMutatingPolicy);

    pub(super) fn decode_policy<'de, D: Deserializer<'de>>(
        kind: Kind,
        json: D,
    ) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            match_constraints: MutatingWebhook,
        }

        let Wire { metadata, spec, .. } = Wire::<Spec>::deserialize(json)?;
        Ok(Self {
            meta: metadata.meta(kind),
            webhooks: vec![spec.match_constraints],
            generation: metadata.generation.as_ref().and_then(Value::as_u64),
        })
    }

    pub(super) fn decode<'de, D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Stored<'a> {
            #[serde(borrow)]
            metadata: Metadata<'a>,
            webhooks: Vec<MutatingWebhook>,
        }

        let Stored { metadata, webhooks } = Stored::deserialize(json)?;
        Ok(Self {
            meta: metadata.meta(Kind::MutatingWebhooks),
            webhooks,
            generation: metadata.generation.as_ref().and_then(Value::as_u64),
        })
    }
}
