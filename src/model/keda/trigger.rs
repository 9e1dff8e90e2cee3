//! What the triggers of a ScaledObject or a ScaledJob need from other objects.

use std::cmp::Reverse;

use enumset::EnumSet;
use serde::{Deserialize, Deserializer};

use super::scalers::{Key, Origin, Scaler};
use super::validation::{self, ScalingModifiers, TriggerDefect};
use crate::model::strings::TextMap;
use crate::model::template::Templated;
use crate::model::wire::Wire;
use crate::model::{Kind, Meta, Name, ObjectRef, PodTemplate, Resource, is_dns_name};

/// No real object comes near this, and findings about more would only repeat each other.
const MAX_JUDGED: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Triggers {
    /// Only those that depend on another object.
    pub dependent: Box<[Trigger]>,
    /// What is wrong, whatever the other objects are.
    pub defects: Box<[TriggerDefect]>,
    /// `envSourceContainerName`. Without it, KEDA reads the variables of the first container.
    pub env_container: Option<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trigger {
    pub index: usize,
    pub r#type: Name,
    /// A TriggerAuthentication.
    pub authentication: Option<ObjectRef>,
    /// It names a ClusterTriggerAuthentication, which is not read.
    pub has_cluster_authentication: bool,
    /// What its metadata alone does not meet.
    pub needs: Box<[Need]>,
    /// The hosts that it names without a dot, each with its key.
    pub bare_hosts: Vec<(&'static str, Name)>,
}

/// Ways to meet one need, the most complete first. Each is the keys that the metadata does not set.
pub type Need = Box<[Box<[UnsetKey]>]>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnsetKey {
    pub name: &'static str,
    pub origins: EnumSet<Origin>,
    /// What `<name>FromEnv` names. Empty where that looks more like a value than like a name.
    pub variable: Option<Name>,
    /// A key of the metadata that was probably meant to be this one.
    pub misspelt_as: Option<Name>,
}

/// It starts Jobs by itself, and has no HPA.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScaledJob {
    pub meta: Meta,
    pub triggers: Triggers,
    pub template: PodTemplate,
}

#[derive(Clone, Copy)]
pub(super) enum Holder<'a> {
    ScaledObject(&'a ScalingModifiers),
    ScaledJob,
}

impl Holder<'_> {
    /// A formula has one target for all the triggers, and a ScaledJob has no HPA to refuse one.
    pub fn gives_targets_to_an_hpa(self) -> bool {
        matches!(self, Holder::ScaledObject(modifiers) if modifiers.formula.is_empty())
    }
}

impl ScaledJob {
    pub(in crate::model) fn decode<'de, D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec<'a> {
            #[serde(borrow)]
            job_target_ref: Templated<'a>,
            env_source_container_name: Name,
            triggers: Vec<WireTrigger<'a>>,
        }

        let Wire { metadata, spec, .. } = Wire::<Spec>::deserialize(json)?;
        let container = &spec.env_source_container_name;
        Ok(Self {
            meta: metadata.meta(Kind::ScaledJob),
            triggers: Triggers::of(&spec.triggers, Holder::ScaledJob, container),
            template: spec.job_target_ref.template.facts(&[]),
        })
    }
}

impl Triggers {
    pub(super) fn of(triggers: &[WireTrigger], holder: Holder, env_container: &Name) -> Self {
        let judged = triggers.iter().take(MAX_JUDGED).enumerate();
        let defects = judged
            .clone()
            .flat_map(|(index, _)| validation::of_trigger(triggers, index, holder));
        let facts = judged.map(|(index, trigger)| trigger.facts(index, holder));
        Self {
            dependent: facts
                .filter(|it| !it.needs.is_empty() || !it.bare_hosts.is_empty())
                .collect(),
            defects: defects
                .chain(validation::of_modifiers(triggers, holder))
                .collect(),
            env_container: (!env_container.is_empty()).then(|| env_container.clone()),
        }
    }

    pub fn authentications(&self) -> impl Iterator<Item = &ObjectRef> {
        self.dependent.iter().flat_map(|it| &it.authentication)
    }

    /// The Services of their own namespace that they may mean.
    pub fn services(&self) -> impl Iterator<Item = ObjectRef> {
        let hosts = self.dependent.iter().flat_map(|it| &it.bare_hosts);
        hosts.map(|(_, host)| ObjectRef::new(Kind::Service, host.clone()))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WireTrigger<'a> {
    pub r#type: Name,
    pub name: Name,
    pub metric_type: Name,
    pub use_cached_metrics: bool,
    authentication_ref: AuthenticationRef,
    #[serde(borrow)]
    metadata: TextMap<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AuthenticationRef {
    name: Name,
    kind: Name,
}

impl WireTrigger<'_> {
    pub fn is_resource(&self) -> bool {
        Resource::named(&self.r#type).is_some()
    }

    /// KEDA trims each value, and takes a blank one for none.
    pub fn value(&self, key: &str) -> Option<&str> {
        Some(self.metadata.get(key)?.trim()).filter(|value| !value.is_empty())
    }

    fn facts(&self, index: usize, holder: Holder) -> Trigger {
        let scaler = Scaler::of_type(&self.r#type);
        let AuthenticationRef { name, kind } = &self.authentication_ref;
        let is_namespaced = matches!(&**kind, "" | "TriggerAuthentication");
        let hosts = scaler.addresses.iter().flat_map(|key| {
            let hosts = bare_hosts(self.value(key).unwrap_or_default());
            hosts.take(MAX_JUDGED).map(|host| (*key, Name::new(host)))
        });
        Trigger {
            index,
            r#type: self.r#type.clone(),
            authentication: (is_namespaced && !name.is_empty())
                .then(|| ObjectRef::new(Kind::TriggerAuthentication, name.clone())),
            has_cluster_authentication: !is_namespaced,
            needs: self.needs(scaler, holder).into(),
            bare_hosts: hosts.collect(),
        }
    }

    fn needs(&self, scaler: &'static Scaler, holder: Holder) -> Vec<Need> {
        let need = |ways: &[&[Key]]| -> Need {
            let unset = |way: &[Key]| {
                Box::<[_]>::from_iter(way.iter().filter_map(|key| self.unset(scaler, key)))
            };
            let mut ways = ways.to_vec();
            ways.sort_by_cached_key(|way| Reverse(way.len() - unset(way).len()));
            ways.into_iter().map(unset).collect()
        };
        let mut needs = Vec::from_iter(scaler.required.iter().map(|key| need(&[&[*key]])));
        needs.extend(scaler.choices.iter().map(|ways| need(ways)));
        for (key, word, ways) in scaler.conditions {
            let is_word = |item: &str| word.is_empty() || item.trim() == *word;
            if self.value(key).is_some_and(|it| it.split(',').any(is_word)) {
                needs.push(need(ways));
            }
        }
        if scaler.needs_target && holder.gives_targets_to_an_hpa() {
            let ways = scaler
                .targets
                .iter()
                .map(|name| Box::from_iter(self.unset(scaler, &(name, Origin::Metadata.into()))));
            needs.push(ways.collect());
        }
        needs.retain(|ways| !ways.iter().any(|way| way.is_empty()));
        needs
    }

    /// `None` if the metadata sets it.
    fn unset(&self, scaler: &Scaler, &(name, origins): &Key) -> Option<UnsetKey> {
        if origins.contains(Origin::Metadata) && self.value(name).is_some() {
            return None;
        }
        let from_env = self.value(&format!("{name}FromEnv"));
        let variable = match from_env {
            Some(text) if origins.contains(Origin::Variable) => {
                Some(Name::new(if is_variable_name(text) { text } else { "" }))
            }
            _ => None,
        };
        let is_slip = |key: &&str| {
            key.len() < 64
                && strsim::osa_distance(&key.to_lowercase(), &name.to_lowercase()) <= name.len() / 4
                && scaler.keys().all(|known| known != *key)
        };
        Some(UnsetKey {
            name,
            origins,
            variable,
            misspelt_as: self
                .metadata
                .iter()
                .map(|(key, _)| key)
                .find(is_slip)
                .map(Name::new),
        })
    }
}

fn is_variable_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    text.len() < 128 && text.chars().all(is_plain)
}

/// Of a URL, or of a list of `host:port`.
fn bare_hosts(address: &str) -> impl Iterator<Item = &str> {
    // Whatever stands before an `@` may be a password.
    let hosts = address.rsplit('@').next().unwrap_or_default();
    let hosts = hosts.split_once("://").map_or(hosts, |(_, rest)| rest);
    let hosts = hosts.split(['/', '?']).next().unwrap_or_default();
    hosts
        .split(',')
        .filter_map(|host| host.trim().split(':').next())
        .filter(|host| is_dns_name(host) && !host.contains('.') && *host != "localhost")
}
