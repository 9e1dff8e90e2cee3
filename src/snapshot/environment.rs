//! What is installed in the cluster as a whole.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::model::{
    ApiService, CustomKind, Facts, GroupKind, Kind, Kinds, Metric, MetricsApi, MutatingWebhook,
    MutatingWebhooks, Name, Object, ObjectRef,
};
use crate::scaling::Controller;

#[derive(Clone, Debug)]
pub struct Environment {
    /// The 34 of Kubernetes 1.34. `None` is taken for a current release.
    pub minor_version: Option<u32>,
    /// The resource metrics API answers, but with no pods, though pods have long been running.
    pub scrapes_nothing: bool,
    /// The kinds of which every object is here.
    pub covers: Kinds,
    /// Kinds that discovery was asked about and did not know.
    pub not_served: BTreeSet<GroupKind>,
    /// What the custom metrics adapter lists, such as `pods/http_requests`.
    pub custom_metrics: Arc<BTreeSet<Name>>,
    /// A namespace in which a workload or a credential is, where the reader may know that.
    pub homes: BTreeMap<ObjectRef, Name>,
    pub linkerd_namespace: Name,
    pub istio_namespace: Name,
    /// By kind, then by namespace and name.
    objects: BTreeMap<Kind, BTreeMap<(Name, Name), Object>>,
}

pub enum KindStatus<'a> {
    Served(&'a CustomKind),
    NotServed,
    Unknown,
}

#[derive(Debug, PartialEq, Eq)]
pub enum MetricsStatus<'a> {
    /// Or not known to be otherwise.
    Working,
    NotRegistered,
    Unavailable(&'a ApiService),
    ScrapesNothing,
}

impl Environment {
    pub fn new(linkerd_namespace: Name, istio_namespace: Name) -> Self {
        Self {
            minor_version: None,
            scrapes_nothing: false,
            covers: Kinds::empty(),
            not_served: BTreeSet::new(),
            custom_metrics: Arc::default(),
            homes: BTreeMap::new(),
            linkerd_namespace,
            istio_namespace,
            objects: BTreeMap::new(),
        }
    }

    /// Whether the guard's mutating webhook is installed. Where that could not be read, it may be.
    pub fn may_preserve_replicas(&self) -> bool {
        let configurations = self.all::<MutatingWebhooks>(Kind::MutatingWebhooks);
        let mut webhooks = configurations.flat_map(|it| &it.webhooks);
        webhooks.any(MutatingWebhook::is_ours) || !self.covers.contains(Kind::MutatingWebhooks)
    }

    pub fn insert(&mut self, object: Object) {
        let meta = object.meta();
        let key = (meta.namespace.clone(), meta.id.name.clone());
        self.objects
            .entry(meta.id.kind)
            .or_default()
            .insert(key, object);
    }

    pub fn retain(&mut self, kind: Kind, keep: impl Fn(&Name, &Name) -> bool) {
        self.objects
            .entry(kind)
            .or_default()
            .retain(|(namespace, name), _| keep(namespace, name));
    }

    /// Stores what a read of one object found, or forgets the object if it found nothing.
    pub fn set(&mut self, namespace: &Name, id: &ObjectRef, found: Option<Object>) {
        self.objects
            .entry(id.kind)
            .or_default()
            .remove(&(namespace.clone(), id.name.clone()));
        if let Some(object) = found {
            self.insert(object);
        }
    }

    /// Takes `objects` for all that there is of `kind`.
    pub fn replace(&mut self, kind: Kind, objects: impl IntoIterator<Item = Object>) {
        self.objects.remove(&kind);
        for object in objects {
            self.insert(object);
        }
        self.covers.insert(kind);
    }

    pub fn get<T: Facts>(&self, kind: Kind, namespace: &str, name: &str) -> Option<&T> {
        self.objects
            .get(&kind)?
            .get(&(namespace.into(), name.into()))?
            .get()
    }

    pub fn all<'a, T: Facts + 'a>(&'a self, kind: Kind) -> impl Iterator<Item = &'a T> {
        self.objects
            .get(&kind)
            .into_iter()
            .flat_map(BTreeMap::values)
            .filter_map(T::of)
    }

    pub fn controller(&self) -> Controller {
        Controller {
            minor_version: self.minor_version,
            ..Controller::default()
        }
    }

    pub fn external_metrics_api(&self) -> Option<&ApiService> {
        let mut services = self.all::<ApiService>(Kind::ApiService);
        services.find(|it| it.group == MetricsApi::External.group())
    }

    /// The version of a metrics API that answers.
    pub fn metrics_version(&self, api: MetricsApi) -> &str {
        let mut services = self.all::<ApiService>(Kind::ApiService);
        let served = services.find(|it| it.group == api.group() && it.outage.is_none());
        served.map_or("v1beta1", |service| &service.version)
    }

    /// False only when an optional kind is known not to be installed.
    pub fn may_serve(&self, kind: Kind) -> bool {
        let info = kind.info();
        !kind.is_optional()
            || !self.covers.contains(Kind::ApiService)
            || self
                .get::<ApiService>(
                    Kind::ApiService,
                    "",
                    &format!("{}.{}", info.version, info.group),
                )
                .is_some()
    }

    pub fn kind_status(&self, kind: &GroupKind) -> KindStatus<'_> {
        match self
            .all::<CustomKind>(Kind::Crd)
            .find(|custom| custom.served == *kind)
        {
            Some(custom) => KindStatus::Served(custom),
            None if self.not_served.contains(kind) => KindStatus::NotServed,
            None => KindStatus::Unknown,
        }
    }

    /// The custom kind of an owner, if that has a `/scale` of its own.
    pub fn scalable_kind(&self, id: &ObjectRef) -> Option<&CustomKind> {
        match self.kind_status(id.other.as_deref()?) {
            KindStatus::Served(custom) if custom.scalable => Some(custom),
            _ => None,
        }
    }

    /// Whether the controller can scale what this refers to, now or once its CRD is installed.
    pub fn resolves(&self, target: &ObjectRef) -> bool {
        match target
            .other
            .as_deref()
            .map(|kind| (kind, self.kind_status(kind)))
        {
            None => target.kind.is_scalable(),
            Some((_, KindStatus::Served(custom))) => {
                custom.scalable && target.spells(&custom.served.kind)
            }
            Some((kind, _)) => !kind.is_beyond_crds(),
        }
    }

    /// `None` for another kind of metric, and where the adapter lists nothing.
    pub fn lists_custom_metric(&self, metric: &Metric) -> Option<bool> {
        if metric.source.api() != MetricsApi::Custom || self.custom_metrics.is_empty() {
            return None;
        }
        Some(
            self.custom_metrics_of(metric.described_kind())
                .any(|name| name == metric.name),
        )
    }

    /// Each with its resource.
    pub fn listed_custom_metrics(&self) -> impl Iterator<Item = (&str, &str)> {
        self.custom_metrics
            .iter()
            .filter_map(|entry| entry.split_once('/'))
    }

    /// The plural of a kind starts with all of its name but, at most, the last letter.
    pub fn custom_metrics_of(&self, kind: &str) -> impl Iterator<Item = &str> {
        let mut stem = kind.to_lowercase();
        stem.pop();
        let describes = move |resource: &str| {
            let plural = resource.split('.').next().unwrap_or(resource);
            plural == "*"
                || plural
                    .strip_prefix(&stem)
                    .is_some_and(|ending| ending.len() <= 3)
        };
        self.listed_custom_metrics()
            .filter(move |(resource, _)| describes(resource))
            .map(|(_, name)| name)
    }

    pub fn metrics_status(&self, api: MetricsApi) -> MetricsStatus<'_> {
        if !self.covers.contains(Kind::ApiService) {
            return MetricsStatus::Working;
        }
        let versions = self
            .all::<ApiService>(Kind::ApiService)
            .filter(|service| service.group == api.group());
        match versions.min_by_key(|service| service.outage.is_some()) {
            None => MetricsStatus::NotRegistered,
            Some(service) if service.outage.is_some() => MetricsStatus::Unavailable(service),
            Some(_) if api == MetricsApi::Resource && self.scrapes_nothing => {
                MetricsStatus::ScrapesNothing
            }
            Some(_) => MetricsStatus::Working,
        }
    }
}
