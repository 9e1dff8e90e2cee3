//! Anything that makes pods: an HPA's possible targets, and their neighbours.

use serde::Deserialize;

use super::object::parse;
use super::pod::{Templated, WireTemplate};
use super::wire::{Metadata, Reference, Wire};
use super::{Kind, Meta, Name, Object, ObjectRef, PodTemplate, Selector, limits};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    pub meta: Meta,
    /// `None` for kinds without a count.
    pub replicas: Option<i32>,
    pub selector: Option<Selector>,
    /// `None` for a custom resource, and for a Rollout that borrows its template.
    pub template: Option<PodTemplate>,
    /// A Rollout's `workloadRef`.
    pub template_from: Option<Box<ObjectRef>>,
    pub declared: Option<Declared>,
    pub replicas_owner: Option<ReplicasOwner>,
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
}

/// The field manager that last wrote `spec.replicas` on the object itself, not through `/scale`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReplicasOwner {
    pub manager: Name,
    pub applies: bool,
}

/// A workload that is parsed in passing, as part of a larger document.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct WorkloadJson<'a>(#[serde(borrow)] Wire<'a, Spec<'a>>);

impl WorkloadJson<'_> {
    /// The longest text that is safe to parse this way, unchecked.
    pub const LARGEST: usize = limits::MOST_VALUES;

    /// `None` for anything odd. [`Object::decode`] can then say what is wrong.
    pub fn into_object(self, kind: Kind) -> Option<Object> {
        let object = Object::from(Workload::from_wire(kind, self.0));
        (!object.id().name.is_empty() && limits::check_facts(&object).is_ok()).then_some(object)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<'a> {
    replicas: Option<i32>,
    selector: Option<Selector>,
    #[serde(borrow)]
    template: Option<WireTemplate<'a>>,
    volume_claim_templates: Vec<Wire<'a, serde::de::IgnoredAny>>,
    workload_ref: Option<Reference>,
    job_template: Option<Wire<'a, Templated<'a>>>,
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
#[serde(default)]
struct Selected {
    selector: Name,
}

impl Selected {
    fn parsed(&self) -> Option<Selector> {
        self.selector.parse().ok().filter(|selector: &Selector| !selector.is_empty())
    }
}

impl Workload {
    /// A custom resource, as far as its `/scale` subresource shows it.
    pub fn from_scale(id: ObjectRef, json: &str) -> serde_json::Result<Self> {
        let Wire { metadata, spec, status } = parse::<Wire<Count, Selected>>(json)?;
        // A Scale omits a count of zero.
        Ok(Self::opaque(Meta { id, ..metadata.meta(Kind::Other) }, Some(spec.replicas.unwrap_or(0)), status.parsed()))
    }

    /// A workload whose template is unknown.
    pub fn opaque(meta: Meta, replicas: Option<i32>, selector: Option<Selector>) -> Self {
        Self { meta, replicas, selector, template: None, template_from: None, declared: None, replicas_owner: None }
    }

    /// Whether every rule would say the same about both. Who owns the count only shapes advice.
    pub fn reads_the_same(&self, other: &Workload) -> bool {
        let Self { meta, replicas, selector, template, template_from, declared, replicas_owner: _ } = self;
        (meta, replicas, selector, template, template_from, declared)
            == (&other.meta, &other.replicas, &other.selector, &other.template, &other.template_from, &other.declared)
    }

    pub(super) fn decode(kind: Kind, json: &str) -> serde_json::Result<Self> {
        if kind == Kind::ReplicationController {
            let Wire { metadata, spec, .. } = parse::<Wire<ControllerSpec>>(json)?;
            let template = spec.template.facts(&[]);
            let selector = spec.selector.or_else(|| Some(template.labels.clone().into()));
            return Ok(Self { selector, template: Some(template), ..Self::counted(kind, &metadata, spec.replicas) });
        }
        Ok(Self::from_wire(kind, parse(json)?))
    }

    fn from_wire(kind: Kind, Wire { metadata, spec, .. }: Wire<Spec>) -> Self {
        let per_replica: Vec<Name> = spec.volume_claim_templates.into_iter().map(|claim| claim.metadata.name).collect();
        let template = spec.template.or(spec.job_template.map(|job| job.spec.template));
        Self {
            selector: spec.selector.filter(|selector| !selector.is_empty()),
            template: template.filter(|_| spec.workload_ref.is_none()).map(|template| template.facts(&per_replica)),
            template_from: spec.workload_ref.map(|source| Box::new(source.resolve())),
            ..Self::counted(kind, &metadata, spec.replicas)
        }
    }

    fn counted(kind: Kind, metadata: &Metadata, replicas: Option<i32>) -> Self {
        let mut owners =
            metadata.managed_fields.iter().filter(|entry| entry.owns_replicas() && entry.subresource.is_empty());
        // A manager that exists only to hold the field while the author lets go of it declares nothing.
        let applied = owners.clone().find(|entry| entry.operation == "Apply" && !entry.manager.contains("handover"));
        let declared = match applied {
            Some(entry) => Some(Declared::Applied(entry.manager.clone())),
            None => last_applied_has_replicas(metadata).then_some(Declared::LastApplied),
        };
        let replicas_owner = owners
            .next()
            .map(|entry| ReplicasOwner { manager: entry.manager.clone(), applies: entry.operation == "Apply" });
        let replicas = kind.is_scalable().then(|| replicas.unwrap_or(1));
        Self { declared, replicas_owner, ..Self::opaque(metadata.meta(kind), replicas, None) }
    }
}

fn last_applied_has_replicas(metadata: &Metadata) -> bool {
    #[derive(Deserialize)]
    struct Applied {
        spec: Count,
    }

    // The annotation is as large as the object, so most of them are never unescaped.
    metadata.annotations.raw(LAST_APPLIED).is_some_and(|raw| raw.contains(r#"\"replicas\""#))
        && (metadata.annotations.get(LAST_APPLIED))
            .and_then(|text| serde_json::from_str::<Applied>(&text).ok())
            .is_some_and(|applied| applied.spec.replicas.is_some())
}
