//! Pod templates and pod specs, reduced to containers, resources and injection settings.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::quality::FixedState;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::resources::WireResources;
use super::shutdown::{Lifecycle, whole_number};
use super::strings::{Lenient, Text, TextMap};
use super::wire::Metadata;
use super::{
    Kind, Labels, Meta, Name, OtherResource, Requirements, ResourceList, Shutdown, Variables,
};

/// A label or annotation whose key holds one of these may steer a sidecar injector, known or not.
pub const INJECTION_MARKERS: &[&str] = &[
    "inject",
    "sidecar",
    "proxy",
    "mesh",
    "agent",
    "linkerd.io/",
    "istio.io/",
    "dapr.io/",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    App,
    /// An init container with `restartPolicy: Always`.
    NativeSidecar,
    /// Runs once, before the others.
    Init,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Container {
    pub name: Name,
    pub role: Role,
    /// Its image is `auto`, a placeholder that Istio's injector completes.
    pub stub: bool,
    pub resources: Requirements,
    pub other_resources: Box<[OtherResource]>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodSpec {
    pub containers: Box<[Container]>,
    /// Present when `spec.resources` names any resource at all.
    pub pod_level: Option<Box<Requirements>>,
    pub host_network: bool,
    /// `None` where it is all defaults, as it is for most pods.
    pub accounting: Option<Box<Accounting>>,
}

/// What decides a pod's cost and its quotas, beside its containers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Accounting {
    /// Of its RuntimeClass.
    pub overhead: ResourceList,
    pub priority_class: Name,
    /// `activeDeadlineSeconds` is set.
    pub has_deadline: bool,
    /// Known only of a pod, and not of a template.
    pub has_cross_namespace_affinity: bool,
}

impl PodSpec {
    /// The containers that run for the life of the pod: those that an HPA counts.
    pub fn running(&self) -> impl Iterator<Item = &Container> {
        self.containers
            .iter()
            .filter(|container| container.role != Role::Init)
    }

    pub fn container(&self, name: &str) -> Option<&Container> {
        self.containers
            .iter()
            .find(|container| container.name == name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodTemplate {
    pub labels: Labels,
    /// Only those that may steer an injector.
    pub annotations: Labels,
    pub spec: PodSpec,
    /// How many seconds the probes wait before they first ask whether a container is ready.
    pub probe_delay: u16,
    /// The PersistentVolumeClaims that every replica mounts.
    pub pvcs: Box<[Name]>,
    pub variables: Variables,
    pub shutdown: Shutdown,
    /// A hash of what no rule reads, but an unknown mutator may go by: every annotation, and the
    /// ServiceAccount.
    pub mutator_inputs: u32,
}

impl PodTemplate {
    /// The running containers that are the workload's own. Istio's proxy may stand in a template,
    /// but is not.
    pub fn own_containers(&self) -> impl Iterator<Item = &Container> {
        self.spec
            .running()
            .filter(|container| container.name != "istio-proxy")
    }

    /// Whether pods made from `other` have the containers and requests that pods made from this
    /// will have.
    pub fn makes_same_pods(&self, other: &PodTemplate) -> bool {
        self.spec == other.spec
            && self.annotations == other.annotations
            && self.injection_labels().eq(other.injection_labels())
    }

    /// Whether a mutator that goes by any label, annotation or ServiceAccount sees no difference.
    pub fn looks_the_same_to_mutators(&self, other: &PodTemplate) -> bool {
        self.mutator_inputs == other.mutator_inputs
            && self.authored_labels().eq(other.authored_labels())
    }

    /// Without the one that a Deployment or a Rollout adds to each of its ReplicaSets.
    fn authored_labels(&self) -> impl Iterator<Item = (&str, &str)> {
        (self.labels.iter()).filter(|(key, _)| !key.ends_with("pod-template-hash"))
    }

    pub fn reads_the_same(&self, other: &PodTemplate) -> bool {
        let Self {
            labels,
            annotations,
            spec,
            pvcs,
            variables,
            shutdown,
            mutator_inputs: _,
            probe_delay: _,
        } = self;
        (labels, annotations, spec) == (&other.labels, &other.annotations, &other.spec)
            && (pvcs, variables, shutdown) == (&other.pvcs, &other.variables, &other.shutdown)
    }

    fn injection_labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.labels
            .iter()
            .filter(|(key, _)| INJECTION_MARKERS.iter().any(|marker| key.contains(marker)))
    }
}

/// A StatefulSet's record of a template that it has had.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Revision {
    pub meta: Meta,
    pub template: PodTemplate,
}

impl Revision {
    pub(super) fn decode<'de, D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Stored<'a> {
            #[serde(borrow)]
            metadata: Metadata<'a>,
            data: Data<'a>,
        }
        #[derive(Default, Deserialize)]
        struct Data<'a> {
            #[serde(borrow, default)]
            spec: Templated<'a>,
        }

        let Stored { metadata, data } = Stored::deserialize(json)?;
        Ok(Self {
            meta: metadata.meta(Kind::ControllerRevision),
            template: data.spec.template.facts(&[]),
        })
    }
}

#[derive(Default, Deserialize)]
pub(super) struct Templated<'a> {
    #[serde(borrow, default)]
    pub template: WireTemplate<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct WireTemplate<'a> {
    #[serde(borrow)]
    metadata: TemplateMetadata<'a>,
    spec: WireSpec<'a>,
}

impl WireTemplate<'_> {
    fn mutator_inputs(&self) -> u32 {
        // These change only to restart the pods.
        let is_volatile = |key: &str| key.contains("checksum") || key.ends_with("/restartedAt");
        let mut hasher = FixedState::default().build_hasher();
        for entry in self
            .metadata
            .annotations
            .iter()
            .filter(|(key, _)| !is_volatile(key))
        {
            entry.hash(&mut hasher);
        }
        self.spec.service_account_name.hash(&mut hasher);
        hasher.finish() as u32
    }

    /// A StatefulSet's claim templates, named in `per_replica`, replace the volumes of the same
    /// name.
    pub fn facts(self, per_replica: &[Name]) -> PodTemplate {
        let shared = self
            .spec
            .volumes
            .iter()
            .filter(|volume| !per_replica.contains(&volume.name));
        PodTemplate {
            mutator_inputs: self.mutator_inputs(),
            labels: self.metadata.labels,
            annotations: self.metadata.annotations.keep(INJECTION_MARKERS),
            probe_delay: (self.spec.containers.iter())
                .flat_map(|it| [&it.startup_probe, &it.readiness_probe])
                .filter_map(|probe| probe.initial_delay_seconds.as_u64()?.try_into().ok())
                .max()
                .unwrap_or_default(),
            pvcs: shared
                .filter_map(|volume| volume.persistent_volume_claim.claim_name.clone())
                .collect(),
            variables: (self.spec.containers.iter())
                .flat_map(WireContainer::variables)
                .collect(),
            shutdown: self.spec.shutdown(),
            spec: self.spec.facts(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TemplateMetadata<'a> {
    labels: Labels,
    #[serde(borrow)]
    annotations: TextMap<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WireSpec<'a> {
    #[serde(borrow)]
    pub containers: Vec<WireContainer<'a>>,
    pub init_containers: Vec<WireContainer<'a>>,
    resources: WireResources,
    pub host_network: bool,
    pub volumes: Vec<Volume>,
    overhead: ResourceList,
    priority_class_name: Name,
    active_deadline_seconds: Option<i64>,
    termination_grace_period_seconds: Value,
    service_account_name: Lenient<'a>,
    // Only a pod's `Placement` reads the rest. A template leaves it unparsed, and out of the index.
    pub node_name: Text<'a>,
    pub scheduler_name: Text<'a>,
    pub node_selector: Option<&'a RawValue>,
    pub affinity: Option<&'a RawValue>,
    pub tolerations: Option<&'a RawValue>,
    pub topology_spread_constraints: Option<&'a RawValue>,
    pub resource_claims: Option<&'a RawValue>,
    pub scheduling_gates: Option<&'a RawValue>,
}

impl WireSpec<'_> {
    fn shutdown(&self) -> Shutdown {
        let (default, grace) = (Shutdown::default(), &self.termination_grace_period_seconds);
        let hooks = self.containers.iter().map(|it| it.lifecycle.pre_stop());
        Shutdown {
            grace_seconds: whole_number(grace).unwrap_or(default.grace_seconds),
            pre_stop: hooks.max().unwrap_or(default.pre_stop),
        }
    }

    pub fn facts(self) -> PodSpec {
        let app = self
            .containers
            .into_iter()
            .map(|container| container.facts(Role::App));
        let init = self.init_containers.into_iter().map(|container| {
            let role = if container.is_sidecar() {
                Role::NativeSidecar
            } else {
                Role::Init
            };
            container.facts(role)
        });
        let accounting = Accounting {
            overhead: self.overhead,
            priority_class: self.priority_class_name,
            has_deadline: self.active_deadline_seconds.is_some(),
            has_cross_namespace_affinity: false,
        };
        PodSpec {
            containers: app.chain(init).collect(),
            // Huge pages alone also switch the controller to pod-level accounting.
            pod_level: (!self.resources.is_empty()).then(|| self.resources.requirements().into()),
            host_network: self.host_network,
            accounting: (accounting != Accounting::default()).then(|| accounting.into()),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WireContainer<'a> {
    name: Name,
    #[serde(borrow)]
    image: Text<'a>,
    startup_probe: Probe,
    readiness_probe: Probe,
    restart_policy: Text<'a>,
    resources: WireResources,
    pub ports: Option<&'a RawValue>,
    env: Vec<Variable<'a>>,
    env_from: Vec<IgnoredAny>,
    lifecycle: Lifecycle<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Variable<'a> {
    #[serde(borrow)]
    name: Lenient<'a>,
}

impl WireContainer<'_> {
    fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        let unlisted = (!self.env_from.is_empty()).then_some(Variables::UNLISTED);
        let names = self.env.iter().map(|it| &*it.name).chain(unlisted);
        names.map(|name| (&*self.name, name))
    }

    /// For an init container.
    pub fn is_sidecar(&self) -> bool {
        &*self.restart_policy == "Always"
    }

    fn facts(self, role: Role) -> Container {
        Container {
            name: self.name,
            role,
            stub: &*self.image == "auto",
            resources: self.resources.requirements(),
            other_resources: self.resources.others(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Probe {
    /// A file may hold a placeholder here.
    initial_delay_seconds: serde_json::Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Volume {
    name: Name,
    persistent_volume_claim: ClaimSource,
    ephemeral: Option<IgnoredAny>,
}

impl Volume {
    pub fn is_claim(&self) -> bool {
        self.persistent_volume_claim.claim_name.is_some() || self.ephemeral.is_some()
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimSource {
    claim_name: Option<Name>,
}
