//! The sidecar injectors whose work can be foreseen before any pod exists. Adding one is adding a row.

use super::{Environment, View};
use crate::model::{
    Amounts, Collector, InjectorConfig, Kind, Name, Namespace, ObjectRef, PodTemplate, PodWebhook, PodWebhooks,
    Quantity, Requirements, Resource,
};

pub struct Injector {
    pub product: &'static str,
    pub container: &'static str,
    /// How the name of its admission webhook ends.
    webhook: &'static str,
    /// Whether this pod, in this namespace, asks for the sidecar.
    wanted: fn(&PodTemplate, &Namespace) -> bool,
    pub config: ConfigSource,
    /// What it ships with, assumed when its configuration cannot be seen.
    stock: Requirements,
    /// The annotations that set the cpu request, memory request, cpu limit and memory limit.
    annotations: Option<[&'static str; 4]>,
    merge: Merge,
    /// What to do where no annotation can set a request.
    otherwise: &'static str,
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

/// How annotations and defaults combine.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Merge {
    /// Key by key: the pod, then the defaults.
    PodOverDefaults,
    /// Key by key: the pod, then the namespace, then the defaults.
    PodOverNamespace,
    /// Any one annotation drops all four defaults.
    PodInsteadOfDefaults,
    /// One unreadable value drops all four annotations.
    AllOrNothing,
}

const LINKERD: Injector = Injector {
    product: "Linkerd",
    container: "linkerd-proxy",
    webhook: "linkerd-proxy-injector.linkerd.io",
    wanted: wants_linkerd,
    config: ConfigSource::LinkerdConfigMap,
    stock: Requirements::NONE,
    annotations: Some([
        "config.linkerd.io/proxy-cpu-request",
        "config.linkerd.io/proxy-memory-request",
        "config.linkerd.io/proxy-cpu-limit",
        "config.linkerd.io/proxy-memory-limit",
    ]),
    merge: Merge::PodOverNamespace,
    otherwise: "",
};

pub const INJECTORS: &[Injector] = &[
    LINKERD,
    Injector {
        container: "linkerd-debug",
        wanted: |pod, namespace| {
            pod.annotations.is_true("config.linkerd.io/enable-debug-sidecar") && wants_linkerd(pod, namespace)
        },
        config: ConfigSource::Nowhere,
        annotations: None,
        otherwise: "remove the annotation config.linkerd.io/enable-debug-sidecar",
        ..LINKERD
    },
    Injector {
        product: "Istio",
        container: "istio-proxy",
        webhook: "sidecar-injector.istio.io",
        wanted: wants_istio,
        config: ConfigSource::IstioConfigMap,
        stock: Requirements { requests: amounts(100, 128), limits: amounts(2000, 1024) },
        annotations: Some([
            "sidecar.istio.io/proxyCPU",
            "sidecar.istio.io/proxyMemory",
            "sidecar.istio.io/proxyCPULimit",
            "sidecar.istio.io/proxyMemoryLimit",
        ]),
        merge: Merge::PodInsteadOfDefaults,
        otherwise: "set the request on the istio-proxy container in the template",
    },
    Injector {
        product: "Dapr",
        container: "daprd",
        webhook: "sidecar-injector.dapr.io",
        wanted: |pod, _| {
            pod.annotations.get("dapr.io/enabled").is_some_and(|value| value.eq_ignore_ascii_case("true"))
                && pod.spec.container("daprd").is_none()
        },
        config: ConfigSource::Nowhere,
        stock: Requirements::NONE,
        annotations: Some([
            "dapr.io/sidecar-cpu-request",
            "dapr.io/sidecar-memory-request",
            "dapr.io/sidecar-cpu-limit",
            "dapr.io/sidecar-memory-limit",
        ]),
        merge: Merge::AllOrNothing,
        otherwise: "",
    },
    Injector {
        product: "Consul",
        container: "consul-dataplane",
        webhook: "connect-injector.consul.hashicorp.com",
        wanted: |pod, _| {
            pod.annotations.is_true("consul.hashicorp.com/connect-inject")
                && pod.annotations.get("consul.hashicorp.com/connect-inject-status").is_none_or(str::is_empty)
        },
        config: ConfigSource::ConsulFlags,
        stock: Requirements::NONE,
        annotations: Some([
            "consul.hashicorp.com/sidecar-proxy-cpu-request",
            "consul.hashicorp.com/sidecar-proxy-memory-request",
            "consul.hashicorp.com/sidecar-proxy-cpu-limit",
            "consul.hashicorp.com/sidecar-proxy-memory-limit",
        ]),
        merge: Merge::PodOverDefaults,
        otherwise: "",
    },
    Injector {
        product: "OpenTelemetry",
        container: "otc-container",
        webhook: "mpod.kb.io",
        wanted: |pod, namespace| {
            collector_asked_for(pod, namespace).is_some() && pod.spec.container("otc-container").is_none()
        },
        config: ConfigSource::Collector,
        stock: Requirements::NONE,
        annotations: None,
        merge: Merge::PodOverDefaults,
        otherwise: "set spec.resources.requests on the OpenTelemetryCollector",
    },
];

const fn amounts(millicores: i64, mebibytes: i64) -> Amounts {
    Amounts {
        cpu: Some(Quantity::from_millis(millicores)),
        memory: Some(Quantity::from_millis((mebibytes * 1000) << 20)),
    }
}

/// A container that an injector is expected to add.
pub struct Sidecar {
    pub injector: &'static Injector,
    pub resources: Requirements,
    /// Why the prediction may be wrong.
    pub doubt: Option<Doubt>,
    /// An annotation made the injector drop its defaults.
    pub defaults_dropped: bool,
    annotatable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    NotSeen,
    DefaultsUnknown,
}

impl Sidecar {
    pub fn fix(&self, resource: Resource) -> String {
        match self.injector.annotations.filter(|_| self.annotatable) {
            Some([cpu, memory, ..]) => {
                format!("set the pod annotation {}", if resource == Resource::Cpu { cpu } else { memory })
            }
            None => self.injector.otherwise.to_owned(),
        }
    }
}

pub(super) fn predict(view: &View, template: &PodTemplate) -> Vec<Sidecar> {
    INJECTORS.iter().filter_map(|injector| injector.predict(template, view.namespace, view.environment)).collect()
}

impl Injector {
    pub fn is_wanted(&self, template: &PodTemplate, namespace: &Namespace) -> bool {
        (self.wanted)(template, namespace)
    }

    pub fn webhooks<'e>(&self, environment: &'e Environment) -> impl Iterator<Item = &'e PodWebhook> {
        let webhooks = environment.all::<PodWebhooks>(Kind::PodWebhooks).flat_map(|config| &config.webhooks);
        webhooks.filter(|webhook| webhook.name.ends_with(self.webhook))
    }

    /// The namespace and identity of the object that holds the cluster-wide defaults.
    pub fn config_object(&self, environment: &Environment) -> Option<(Name, ObjectRef)> {
        let config_map = |namespace: &Name, name| Some((namespace.clone(), ObjectRef::new(Kind::ConfigMap, name)));
        match self.config {
            ConfigSource::LinkerdConfigMap => config_map(&environment.linkerd_namespace, InjectorConfig::LINKERD),
            ConfigSource::IstioConfigMap => config_map(&environment.istio_namespace, InjectorConfig::ISTIO),
            ConfigSource::ConsulFlags => {
                let (namespace, name) = self.webhooks(environment).find_map(PodWebhook::service)?;
                Some((namespace.clone(), ObjectRef::new(Kind::Deployment, name.clone())))
            }
            ConfigSource::Nowhere | ConfigSource::Collector => None,
        }
    }

    fn stored_config<'e>(&self, environment: &'e Environment) -> Option<&'e InjectorConfig> {
        let (namespace, id) = self.config_object(environment)?;
        environment.get(id.kind, &namespace, &id.name)
    }

    fn predict(&'static self, pod: &PodTemplate, namespace: &Namespace, environment: &Environment) -> Option<Sidecar> {
        if !self.is_wanted(pod, namespace) {
            return None;
        }
        let webhooks: Vec<&PodWebhook> = self.webhooks(environment).collect();
        let called = |hook: &&PodWebhook| {
            hook.namespace_selector.matches(&namespace.labels) && hook.object_selector.matches(&pod.labels)
        };
        if !webhooks.is_empty() && !webhooks.iter().any(called) {
            return None;
        }
        // Each Istio revision has a ConfigMap of its own, and only the default one is read.
        let config = self
            .stored_config(environment)
            .filter(|_| self.config != ConfigSource::IstioConfigMap || uses_default_revision(pod, namespace));
        if config.is_some_and(|config| istio_policy_skips(config, pod)) {
            return None;
        }

        let custom_template = self.config == ConfigSource::IstioConfigMap
            && pod.annotations.get("inject.istio.io/templates").is_some_and(|names| !names.contains("sidecar"));
        let annotated = self.annotated(pod, namespace).filter(|_| !custom_template);
        let defaults_dropped = self.merge == Merge::PodInsteadOfDefaults && annotated.is_some();
        let defaults = match self.config {
            _ if defaults_dropped => Some(Requirements::NONE),
            // Istio's gateway template sets no resources. What any other sets is unknown.
            _ if custom_template => {
                (pod.annotations.get("inject.istio.io/templates") == Some("gateway")).then_some(Requirements::NONE)
            }
            ConfigSource::Nowhere => Some(Requirements::NONE),
            ConfigSource::Collector => collector(pod, namespace, environment),
            _ => config.and_then(|config| config.defaults),
        };
        let mut same_product = INJECTORS.iter().filter(|other| other.product == self.product);
        let installed = !webhooks.is_empty()
            || (self.config == ConfigSource::Collector && defaults.is_some())
            || same_product.any(|other| other.stored_config(environment).is_some());
        Some(Sidecar {
            injector: self,
            resources: annotated.unwrap_or_default().or(defaults.unwrap_or(self.stock)),
            doubt: if installed { defaults.is_none().then_some(Doubt::DefaultsUnknown) } else { Some(Doubt::NotSeen) },
            defaults_dropped,
            annotatable: !custom_template,
        })
    }

    /// What the annotations set. `None` if there is none of them.
    fn annotated(&self, pod: &PodTemplate, namespace: &Namespace) -> Option<Requirements> {
        let inherited = |key| namespace.annotations.get(key).filter(|_| self.merge == Merge::PodOverNamespace);
        let texts = self.annotations?.map(|key| pod.annotations.get(key).or_else(|| inherited(key)));
        let texts = texts.map(|text| text.filter(|text| !text.is_empty()));
        let values = texts.map(|text| text?.parse::<Quantity>().ok());
        let unreadable = texts.iter().zip(values).any(|(text, value)| text.is_some() && value.is_none());
        if texts.iter().all(Option::is_none) || (unreadable && self.merge == Merge::AllOrNothing) {
            return None;
        }
        let [cpu, memory, cpu_limit, memory_limit] = values;
        Some(Requirements {
            requests: Amounts { cpu, memory },
            limits: Amounts { cpu: cpu_limit, memory: memory_limit },
        })
    }
}

fn wants_linkerd(pod: &PodTemplate, namespace: &Namespace) -> bool {
    const KEY: &str = "linkerd.io/inject";
    let settings =
        [pod.annotations.get(KEY), namespace.annotations.get(KEY)].map(|value| value.filter(|v| !v.is_empty()));
    let mut settings = settings.into_iter().flatten();
    settings.clone().all(|value| matches!(value, "enabled" | "ingress" | "disabled"))
        && settings.next().is_some_and(|value| value != "disabled")
        && !pod.spec.host_network
        && namespace.labels.get("config.linkerd.io/admission-webhooks") != Some("disabled")
        && !matches!(&**namespace.name(), "kube-system" | "cert-manager")
        && !["linkerd.io/control-plane-component", "linkerd.io/cni-resource"].iter().any(|key| pod.labels.has(key))
        && ["linkerd-proxy", "linkerd-init", "istio-proxy", "istio-init"]
            .iter()
            .all(|name| pod.spec.container(name).is_none())
}

const ISTIO_INJECT: &str = "sidecar.istio.io/inject";
const ISTIO_REVISION: &str = "istio.io/rev";

fn istio_opt_in(pod: &PodTemplate) -> Option<bool> {
    let value = pod.labels.get(ISTIO_INJECT).or(pod.annotations.get(ISTIO_INJECT)).filter(|value| !value.is_empty())?;
    Some(matches!(&*value.to_ascii_lowercase(), "true" | "yes" | "y" | "on"))
}

/// Ambient mode adds no container, so its label plays no part.
fn wants_istio(pod: &PodTemplate, namespace: &Namespace) -> bool {
    let selected = match namespace.labels.get("istio-injection") {
        Some(value) => value == "enabled",
        None => {
            namespace.labels.has(ISTIO_REVISION)
                || pod.labels.has(ISTIO_REVISION)
                || pod.labels.get(ISTIO_INJECT) == Some("true")
                // A stub cannot run by itself, so its author counts on injection.
                || pod.spec.container("istio-proxy").is_some_and(|container| container.stub)
        }
    };
    selected
        && istio_opt_in(pod) != Some(false)
        && !pod.spec.host_network
        && !matches!(&**namespace.name(), "kube-system" | "kube-public" | "kube-node-lease" | "local-path-storage")
}

fn uses_default_revision(pod: &PodTemplate, namespace: &Namespace) -> bool {
    let revision = namespace.labels.get(ISTIO_REVISION).or(pod.labels.get(ISTIO_REVISION));
    namespace.labels.has("istio-injection") || revision.is_none_or(|revision| revision == "default")
}

fn istio_policy_skips(config: &InjectorConfig, pod: &PodTemplate) -> bool {
    istio_opt_in(pod).is_none()
        && (config.opt_in_only || config.never.iter().any(|never| !never.is_empty() && never.matches(&pod.labels)))
}

/// `true`, a collector's name, or its namespace and name.
fn collector_asked_for<'a>(pod: &'a PodTemplate, namespace: &'a Namespace) -> Option<&'a str> {
    let [own, inherited] = [&pod.annotations, &namespace.annotations]
        .map(|annotations| annotations.get("sidecar.opentelemetry.io/inject").filter(|value| !value.is_empty()));
    let enabled = |value: &&str| !value.eq_ignore_ascii_case("false");
    match own {
        Some(own) if own.eq_ignore_ascii_case("true") => inherited.filter(enabled).or(Some(own)),
        _ => own.or(inherited).filter(enabled),
    }
}

fn collector(pod: &PodTemplate, namespace: &Namespace, environment: &Environment) -> Option<Requirements> {
    let asked = collector_asked_for(pod, namespace)?;
    if asked.eq_ignore_ascii_case("true") {
        let local = environment.all::<Collector>(Kind::Collector).filter(|c| c.meta.namespace == *namespace.name());
        let mut sidecars = local.filter_map(|collector| collector.sidecar);
        return sidecars.next().filter(|_| sidecars.next().is_none());
    }
    let (home, name) = asked.split_once('/').unwrap_or((namespace.name(), asked));
    environment.get::<Collector>(Kind::Collector, home, name)?.sidecar
}
