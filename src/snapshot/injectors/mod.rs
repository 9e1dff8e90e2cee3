//! The sidecar injectors whose work can be predicted before any pod exists.
//!
//! Each product has a file with its [`Injector`]: which pods ask for the sidecar, and which
//! resources it then gets. This file holds what they share, and the list of them all.

mod consul;
mod dapr;
mod istio;
mod linkerd;
mod opentelemetry;

use super::{Environment, View};
use crate::model::{
    Amounts, InjectorConfig, Kind, Labels, MutatingWebhook, MutatingWebhooks, Name, Namespace,
    ObjectRef, PodTemplate, Quantity, Requirements, Resource,
};

pub const INJECTORS: &[Injector] = &[
    linkerd::PROXY,
    linkerd::DEBUG,
    istio::PROXY,
    dapr::SIDECAR,
    consul::DATAPLANE,
    opentelemetry::COLLECTOR,
];

pub struct Injector {
    pub product: &'static str,
    pub container: &'static str,
    /// How the name of its admission webhook ends.
    webhook: &'static str,
    pub config: ConfigSource,
    /// Whether this pod, in this namespace, asks for the sidecar.
    wanted: fn(&Injection) -> bool,
    /// The sidecar of a pod that asks for one. `None` if the injector's settings skip the pod.
    predict: fn(&Injection) -> Option<Prediction>,
}

/// Where an injector's defaults are kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ConfigSource {
    /// It has none.
    Nowhere,
    LinkerdConfigMap,
    IstioConfigMap,
    /// In the flags of the Deployment behind its webhook.
    ConsulFlags,
    Collector,
}

/// All that an injector looks at.
struct Injection<'a> {
    pod: &'a PodTemplate,
    namespace: &'a Namespace,
    environment: &'a Environment,
    /// `None` if it was not read, and while only `wanted` is asked.
    config: Option<&'a InjectorConfig>,
}

pub struct Prediction {
    pub resources: Requirements,
    /// If not, `resources` assume what the product ships with.
    defaults_known: bool,
    /// Whether every version and setting of the injector would add it.
    is_sure: bool,
    /// Whether it becomes a native sidecar. `None` if that depends on what cannot be seen.
    pub is_native: Option<bool>,
    /// An annotation made the injector drop its defaults.
    pub defaults_dropped: bool,
    remedy: Remedy,
}

/// How to give the sidecar a request.
enum Remedy {
    Annotate(Annotations),
    Other(&'static str),
}

/// The annotations that set the cpu request, memory request, cpu limit and memory limit.
#[derive(Clone, Copy)]
struct Annotations([&'static str; 4]);

/// A container that an injector is expected to add.
pub struct Sidecar {
    pub injector: &'static Injector,
    pub prediction: Prediction,
    /// Why the prediction may be wrong.
    pub doubt: Option<Doubt>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    MayNotInject,
    DefaultsUnknown,
}

pub(super) fn predict(view: &View, template: &PodTemplate) -> Vec<Sidecar> {
    INJECTORS
        .iter()
        .filter_map(|injector| injector.sidecar(template, view))
        .collect()
}

impl Injector {
    pub fn is_wanted(&self, pod: &PodTemplate, view: &View) -> bool {
        (self.wanted)(&Injection {
            pod,
            namespace: view.namespace,
            environment: view.environment,
            config: None,
        })
    }

    pub fn webhooks<'e>(
        &self,
        environment: &'e Environment,
    ) -> impl Iterator<Item = &'e MutatingWebhook> {
        let webhooks = environment
            .all::<MutatingWebhooks>(Kind::MutatingWebhooks)
            .flat_map(|config| &config.webhooks);
        webhooks.filter(|webhook| self.owns(webhook))
    }

    pub(super) fn owns(&self, webhook: &MutatingWebhook) -> bool {
        webhook.name.ends_with(self.webhook)
    }

    /// The namespace and identity of the object that holds the cluster-wide defaults.
    pub fn config_object(&self, environment: &Environment) -> Option<(Name, ObjectRef)> {
        let config_map = |namespace: &Name, name| {
            Some((namespace.clone(), ObjectRef::new(Kind::ConfigMap, name)))
        };
        match self.config {
            ConfigSource::LinkerdConfigMap => {
                config_map(&environment.linkerd_namespace, InjectorConfig::LINKERD)
            }
            ConfigSource::IstioConfigMap => {
                config_map(&environment.istio_namespace, InjectorConfig::ISTIO)
            }
            ConfigSource::ConsulFlags => {
                let (namespace, name) = self
                    .webhooks(environment)
                    .find_map(MutatingWebhook::service)?;
                Some((
                    namespace.clone(),
                    ObjectRef::new(Kind::Deployment, name.clone()),
                ))
            }
            ConfigSource::Nowhere | ConfigSource::Collector => None,
        }
    }

    fn sidecar(&'static self, pod: &PodTemplate, view: &View) -> Option<Sidecar> {
        let View {
            namespace,
            environment,
            ..
        } = *view;
        if !self.is_wanted(pod, view) {
            return None;
        }
        let webhooks: Vec<&MutatingWebhook> = self.webhooks(environment).collect();
        if !webhooks.is_empty()
            && !webhooks
                .iter()
                .any(|webhook| webhook.selects(namespace, &pod.labels))
        {
            return None;
        }
        let config = self
            .config_object(environment)
            .and_then(|(home, id)| environment.get(id.kind, &home, &id.name));
        let prediction = (self.predict)(&Injection {
            pod,
            namespace,
            environment,
            config,
        })?;

        let has_collector = self.config == ConfigSource::Collector && prediction.defaults_known;
        let is_unseen = webhooks.is_empty() && config.is_none() && !has_collector;
        let doubt = if is_unseen || !prediction.is_sure {
            Some(Doubt::MayNotInject)
        } else if prediction.defaults_known {
            None
        } else {
            Some(Doubt::DefaultsUnknown)
        };
        Some(Sidecar {
            injector: self,
            prediction,
            doubt,
        })
    }
}

impl Injection<'_> {
    fn defaults(&self) -> Option<Requirements> {
        self.config?.defaults
    }
}

impl Prediction {
    /// What the annotations set wins over the defaults, key by key.
    fn new(annotated: Requirements, defaults: Option<Requirements>, remedy: Remedy) -> Self {
        let resources = annotated.or(defaults.unwrap_or_default());
        Self {
            resources,
            defaults_known: defaults.is_some(),
            defaults_dropped: false,
            is_sure: true,
            is_native: Some(false),
            remedy,
        }
    }

    /// The pod annotation that sets the sidecar's request.
    pub fn annotation(&self, resource: Resource) -> Option<&'static str> {
        match (&self.remedy, resource) {
            (Remedy::Annotate(Annotations([key, ..])), Resource::Cpu)
            | (Remedy::Annotate(Annotations([_, key, ..])), Resource::Memory) => Some(key),
            (Remedy::Other(_), _) => None,
        }
    }

    pub fn fix(&self, resource: Resource) -> String {
        match self.remedy {
            Remedy::Other(fix) => fix.to_owned(),
            Remedy::Annotate(_) => {
                format!(
                    "set the pod annotation {}",
                    self.annotation(resource).unwrap_or_default()
                )
            }
        }
    }
}

impl Annotations {
    /// Each annotation's value, from the first of `sources` that has the key.
    fn values<'a>(self, sources: &[&'a Labels]) -> [Option<&'a str>; 4] {
        self.0.map(|key| {
            sources
                .iter()
                .find_map(|source| source.get(key))
                .filter(|text| !text.is_empty())
        })
    }

    /// What they set. A value that is no quantity sets nothing.
    fn read(self, sources: &[&Labels]) -> Requirements {
        let [cpu, memory, cpu_limit, memory_limit] = self
            .values(sources)
            .map(|text| text?.parse::<Quantity>().ok());
        Requirements {
            requests: Amounts { cpu, memory },
            limits: Amounts {
                cpu: cpu_limit,
                memory: memory_limit,
            },
        }
    }
}
