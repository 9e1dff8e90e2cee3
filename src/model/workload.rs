//! Anything that makes pods: an HPA's possible targets, and their neighbours.

use std::num::NonZeroU64;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::decode::parse;
use super::template::{Templated, WireTemplate};
use super::wire::{Conditions, Metadata, Wire};
use super::{Kind, Meta, Name, ObjectRef, PodTemplate, Selector};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    pub meta: Meta,
    /// Its `resourceVersion`, if that is a number.
    pub version: Option<NonZeroU64>,
    /// `None` for kinds without a count.
    pub replicas: Option<i32>,
    pub selector: Option<Selector>,
    /// A custom resource whose `/scale` was read, and reports no selector.
    pub scale_lacks_selector: bool,
    /// A blue-green Rollout. Its `/scale` selects only its own active pods, however wide `selector`
    /// is.
    pub blue_green: bool,
    /// A StatefulSet without `podManagementPolicy: Parallel`.
    pub starts_in_turn: bool,
    /// `None` for a custom resource, and for a Rollout that borrows its template.
    pub template: Option<PodTemplate>,
    /// A Rollout's `workloadRef`.
    pub workload_ref: Option<Box<ObjectRef>>,
    /// The Rollout scales that workload to zero as it takes over.
    pub scales_down_referenced: bool,
    pub declared: Option<Declared>,
    pub replicas_owner: Option<ReplicasOwner>,
    /// Why the API server refuses its new pods, by the condition `ReplicaFailure`.
    pub replica_failure: Option<Box<ReplicaFailure>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReplicaFailure {
    pub message: Name,
    pub is_by_quota: bool,
}

impl ReplicaFailure {
    /// A status is parsed only if it has this condition, which few do.
    fn in_status(status: &RawValue) -> Option<Self> {
        const TYPE: &str = "ReplicaFailure";
        if !status.get().contains(TYPE) {
            return None;
        }
        let mut conditions = parse::<Conditions>(status.get())
            .ok()?
            .conditions
            .into_iter();
        let failure = conditions.find(|it| it.r#type == TYPE && it.status == "True")?;
        Some(Self {
            // Every refusal has the same reason, so only the API server's wording tells.
            is_by_quota: failure.message.contains(" quota: "),
            message: failure.message.chars().take(400).collect(),
        })
    }
}

/// The proof that the author's manifest sets `spec.replicas`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Declared {
    /// By kubectl's last-applied annotation.
    LastApplied,
    /// By server-side apply, under this field manager.
    Applied(Name),
    /// By the file that is being checked.
    InFile,
    /// By such a file, whose Argo CD Application ignores the field only when it compares.
    IgnoredInDiff,
    /// By the recorded revision of its Helm release.
    InRelease { replicas: i32, is_server_side: bool },
}

/// The field manager that last wrote `spec.replicas` on the object itself, not through `/scale`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReplicasOwner {
    pub manager: Name,
    pub applies: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<'a> {
    replicas: Option<i32>,
    selector: Option<Selector>,
    #[serde(borrow)]
    template: Option<WireTemplate<'a>>,
    volume_claim_templates: Vec<Wire<'a, IgnoredAny>>,
    workload_ref: Option<Box<WorkloadRef>>,
    strategy: Strategy,
    pod_management_policy: Name,
    job_template: Option<Box<Wire<'a, Templated<'a>>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WorkloadRef {
    api_version: Name,
    kind: Name,
    name: Name,
    scale_down: Name,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Strategy {
    blue_green: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ControllerSpec<'a> {
    replicas: Option<i32>,
    #[serde(deserialize_with = "Selector::from_map")]
    selector: Option<Selector>,
    #[serde(borrow)]
    template: WireTemplate<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Count {
    replicas: Option<i32>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Selected {
    /// Text, but a map in the `extensions/v1beta1` Scale of a DeploymentConfig.
    selector: Value,
    /// That Scale's selector as text.
    target_selector: Name,
}

impl Selected {
    fn parsed(&self) -> Option<Selector> {
        let selector: Option<Selector> = match &self.selector {
            Value::String(text) => text.parse().ok(),
            _ if !self.target_selector.is_empty() => self.target_selector.parse().ok(),
            map => Selector::from_map(map).ok().flatten(),
        };
        selector.filter(|selector| !selector.is_empty())
    }
}

impl Workload {
    /// A custom resource, as far as its `/scale` subresource shows it.
    pub fn from_scale(id: ObjectRef, json: &str) -> serde_json::Result<Self> {
        let Wire {
            metadata,
            spec,
            status,
        } = parse::<Wire<Count, Selected>>(json)?;
        // A Scale omits a count of zero.
        let replicas = Some(spec.replicas.unwrap_or(0));
        let workload = Self::opaque(
            Meta {
                id,
                ..metadata.meta(Kind::Other)
            },
            replicas,
            status.parsed(),
        );
        Ok(Self {
            scale_lacks_selector: workload.selector.is_none(),
            ..workload
        })
    }

    /// A workload whose template is unknown.
    pub fn opaque(meta: Meta, replicas: Option<i32>, selector: Option<Selector>) -> Self {
        Self {
            meta,
            version: None,
            replicas,
            selector,
            scale_lacks_selector: false,
            blue_green: false,
            starts_in_turn: false,
            template: None,
            workload_ref: None,
            scales_down_referenced: false,
            declared: None,
            replicas_owner: None,
            replica_failure: None,
        }
    }

    /// The same workload with this proof, unless it carries one itself.
    pub fn declared_by(&self, proof: Declared) -> Self {
        Self {
            declared: self.declared.clone().or(Some(proof)),
            ..self.clone()
        }
    }

    /// Whether its count has fallen back to 1 because its manifest no longer sets one.
    pub fn drops_count_of(&self, stored: &Workload) -> bool {
        // Whoever writes a 1 on purpose takes the field over, and the proof goes as well.
        let is_written_as_one = match (&stored.declared, &self.replicas_owner) {
            (Some(Declared::Applied(_)), Some(_)) => true,
            (_, Some(owner)) => owner.manager == "kubectl-replace",
            (_, None) => false,
        };
        stored.declared.is_some()
            && self.declared.is_none()
            && self.replicas == Some(1)
            && !is_written_as_one
    }

    /// Whether its own template has a request. If not, something else may still supply one.
    pub fn template_requests_something(&self) -> bool {
        let Some(template) = &self.template else {
            return true;
        };
        template
            .own_containers()
            .any(|container| container.resources.requests_something())
    }

    /// Whether every rule would say the same about both. Who owns the count only shapes advice.
    pub fn reads_the_same(&self, other: &Workload) -> bool {
        let Self {
            meta,
            replicas,
            selector,
            blue_green,
            template,
            workload_ref,
            scales_down_referenced,
            declared,
            scale_lacks_selector: _,
            starts_in_turn: _,
            version: _,
            replicas_owner: _,
            replica_failure: _,
        } = self;
        (meta, replicas, declared) == (&other.meta, &other.replicas, &other.declared)
            && (selector, blue_green, scales_down_referenced)
                == (
                    &other.selector,
                    &other.blue_green,
                    &other.scales_down_referenced,
                )
            && *workload_ref == other.workload_ref
            && match (template, &other.template) {
                (Some(own), Some(other)) => own.reads_the_same(other),
                (own, other) => own == other,
            }
    }

    pub(super) fn decode<'de, D: Deserializer<'de>>(kind: Kind, json: D) -> Result<Self, D::Error> {
        if kind == Kind::ReplicationController {
            let Wire { metadata, spec, .. } = Wire::<ControllerSpec>::deserialize(json)?;
            let template = spec.template.facts(&[]);
            let selector = spec
                .selector
                .or_else(|| Some(template.labels.clone().into()));
            return Ok(Self {
                selector,
                template: Some(template),
                ..Self::counted(kind, &metadata, spec.replicas)
            });
        }
        Ok(Self::from_wire(kind, Wire::deserialize(json)?))
    }

    fn from_wire(kind: Kind, wire: Wire<Spec, Option<&RawValue>>) -> Self {
        let Wire {
            metadata,
            spec,
            status,
        } = wire;
        let per_replica: Vec<Name> = spec
            .volume_claim_templates
            .into_iter()
            .map(|claim| claim.metadata.name)
            .collect();
        let template = match spec.workload_ref {
            Some(_) => None,
            None => spec
                .template
                .or_else(|| spec.job_template.map(|job| job.spec.template)),
        };
        Self {
            selector: spec.selector.filter(|selector| !selector.is_empty()),
            replica_failure: status.and_then(ReplicaFailure::in_status).map(Box::new),
            blue_green: kind == Kind::Rollout && spec.strategy.blue_green.is_some(),
            starts_in_turn: kind == Kind::StatefulSet && spec.pod_management_policy != "Parallel",
            template: template.map(|template| template.facts(&per_replica)),
            scales_down_referenced: (spec.workload_ref.as_ref())
                .is_some_and(|it| matches!(&*it.scale_down, "onsuccess" | "progressively")),
            workload_ref: spec
                .workload_ref
                .map(|it| Box::new(ObjectRef::resolve(&it.api_version, &it.kind, it.name))),
            ..Self::counted(kind, &metadata, spec.replicas)
        }
    }

    fn counted(kind: Kind, metadata: &Metadata, replicas: Option<i32>) -> Self {
        let mut owners = metadata
            .managed_fields
            .iter()
            .filter(|entry| entry.owns_replicas());
        // A manager that exists only to hold the field while the author lets go of it declares
        // nothing.
        let applied = owners
            .clone()
            .find(|entry| entry.applies() && !entry.manager.contains("handover"));
        let declared = match applied {
            Some(entry) => Some(Declared::Applied(Name::new(&*entry.manager))),
            None => last_applied_has_replicas(metadata).then_some(Declared::LastApplied),
        };
        let replicas_owner = owners.next().map(|entry| ReplicasOwner {
            manager: Name::new(&*entry.manager),
            applies: entry.applies(),
        });
        let replicas = kind.is_scalable().then(|| replicas.unwrap_or(1));
        Self {
            version: metadata.resource_version.parse().ok(),
            declared,
            replicas_owner,
            ..Self::opaque(metadata.meta(kind), replicas, None)
        }
    }
}

fn last_applied_has_replicas(metadata: &Metadata) -> bool {
    #[derive(Deserialize)]
    struct Applied {
        spec: Count,
    }

    let raw = metadata
        .annotations
        .last_applied
        .map(RawValue::get)
        .filter(|raw| raw.contains("replicas"));
    let manifest = raw.and_then(|raw| serde_json::from_str::<String>(raw).ok());
    let applied = manifest.and_then(|manifest| serde_json::from_str::<Applied>(&manifest).ok());
    applied.is_some_and(|applied| applied.spec.replicas.is_some())
}
