//! The statements that a plan is made of, and the digest that each is stored as.

use std::collections::BTreeSet;
use std::fmt::Debug;

use crate::model::{
    Balancer, Digest, Hpa, Meta, Name, Object, Pod, PodTemplate, Route, ScaledJob, Service,
    Workload, Written,
};
use crate::rules::Finding;

pub(super) enum Statement<'a> {
    IsRollback,
    /// The objects in this namespace were judged together, with nothing left unread.
    Judged(&'a Name),
    /// The release has an object of this name.
    Has(&'a Meta),
    /// The release leaves an object with these facts.
    Leaves(&'a Object),
    /// Helm will delete the object with this [`Meta::digest`], whatever its annotations say.
    Deletes(Digest),
    /// A change of this workload's count was judged with the release.
    JudgedCount(&'a Meta),
    TurnsAutoscalingOn(&'a Meta),
    /// Replica preservation applies to this workload in the end.
    Preserves(&'a Meta),
    /// The writer has been warned of this.
    Reported(&'a Finding),
    /// The release introduces this, unless its objects turn out otherwise.
    Undecided(&'a Finding),
}

impl Statement<'_> {
    /// These texts are part of the stored format.
    pub fn digest(&self) -> Digest {
        let finding = |finding: &Finding| {
            let sites = finding.fault.sites();
            let objects = BTreeSet::from_iter(sites.map(|site| site.object.full_name()));
            serde_json::json!([
                finding.rule.as_str(),
                objects,
                finding.fault.key.stored_form()
            ])
        };
        Digest::of(&match self {
            Self::IsRollback => "rollback".to_owned(),
            Self::Judged(namespace) => format!("judged {namespace}"),
            Self::Has(meta) => format!("has {}", meta.full_name()),
            Self::Leaves(object) => {
                let facts = object.as_written().map(written_facts).unwrap_or_default();
                format!("leaves {} {facts}", object.meta().full_name())
            }
            Self::Deletes(object) => format!("deletes {object}"),
            Self::JudgedCount(meta) => format!("count {}", meta.full_name()),
            Self::TurnsAutoscalingOn(meta) => format!("turns-on {}", meta.full_name()),
            Self::Preserves(meta) => format!("preserves {}", meta.full_name()),
            Self::Reported(it) => format!("reported {}", finding(it)),
            Self::Undecided(it) => format!("undecided {}", finding(it)),
        })
    }
}

/// The facts that a manifest alone decides. No pattern here has a `..`, so the compiler asks about
/// each new field.
///
/// Another version of hpa-guard may spell them otherwise. It then takes the write for one that was
/// not planned, and only warns.
fn written_facts(written: Written) -> String {
    match written {
        Written::Hpa(Hpa {
            target,
            min_replicas,
            max_replicas,
            metrics,
            behavior,
            replaces,
            keda,
            meta: _,
            defects: _,
            status: _,
        }) => {
            let bounds = (min_replicas, max_replicas);
            format!("{:?}", (target, bounds, metrics, behavior, replaces, keda))
        }
        Written::Workload(Workload {
            selector,
            blue_green,
            template,
            workload_ref,
            scales_down_referenced,
            // The count has statements of its own, and the rest says who has set it.
            replicas: _,
            declared: _,
            replicas_owner: _,
            meta: _,
            scale_lacks_selector: _,
            starts_in_turn: _,
            version: _,
            replica_failure: _,
        }) => {
            let rollout = (blue_green, workload_ref, scales_down_referenced);
            let template = template.as_ref().map(template_facts);
            format!("{:?}", (selector, template, rollout))
        }
        Written::Service(Service {
            selector,
            by_client_ip,
            has_node_ports,
            settings,
            meta: _,
        }) => format!("{:?}", (selector, by_client_ip, has_node_ports, settings)),
        Written::Route(Route {
            backends,
            gateways,
            is_passthrough,
            settings,
            // The API server fills in the default IngressClass.
            class: _,
            meta: _,
        }) => format!("{:?}", (backends, gateways, is_passthrough, settings)),
        Written::Balancer(Balancer {
            targets,
            binding,
            meta: _,
        }) => format!("{:?}", (targets, binding)),
        Written::Pod(Pod {
            labels,
            spec,
            meta: _,
            created: _,
            terminating: _,
            defaulted_requests: _,
            placement: _,
            status: _,
        }) => format!("{:?}", (labels, spec)),
        Written::ScaledJob(ScaledJob {
            triggers,
            template,
            meta: _,
        }) => format!("{:?}", (triggers, template_facts(template))),
    }
}

fn template_facts(template: &PodTemplate) -> impl Debug {
    let PodTemplate {
        labels,
        annotations,
        spec,
        pvcs,
        // Mutating webhooks often add to these, which would make the write look unplanned.
        variables: _,
        shutdown: _,
        probe_delay: _,
        mutator_inputs: _,
    } = template;
    (labels, annotations, spec, pvcs)
}
