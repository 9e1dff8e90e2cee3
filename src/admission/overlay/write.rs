//! Predicts the write that one manifest leads to.

use std::sync::Arc;

use serde_json::Value;

use crate::manifests::{Applied, Applier, Item, KUBECTL, outline_of, template_of};
use crate::model::{Meta, Object, RecordedRevision, Release, Workload};
use crate::policy::{Change, Policy, Templates};
use crate::snapshot::{Writer, manager_matches};

/// How the manifests will be applied.
pub struct Apply<'a> {
    pub writer: Writer,
    /// Set where they are a revision of a Helm release.
    pub helm: Option<HelmApply<'a>>,
}

#[derive(Clone, Copy)]
pub struct HelmApply<'a> {
    pub release: &'a Release,
    pub revision: u32,
    pub is_server_side: bool,
    /// What Helm compares with, which is empty for an install. `None` where it is unknown.
    pub previous: Option<&'a RecordedRevision>,
}

pub(super) struct PredictedWrite<'a> {
    pub item: &'a Item,
    pub change: Change,
    /// The count may change as `change` says, or stay.
    pub is_count_in_doubt: bool,
    /// The pod template may lose a field, though `change` says that it stays the same.
    pub is_template_in_doubt: bool,
    /// The facts in `change` rest on a guess at Helm's previous revision.
    pub are_facts_in_doubt: bool,
}

impl Apply<'_> {
    pub(super) fn is_by_helm(&self, policy: &Policy) -> bool {
        self.writer.is_one_of(&policy.settings.helm_managers)
    }

    /// From the facts alone, which do not say what fields an apply leaves in place.
    pub(super) fn estimate<'i>(
        &self,
        item: &'i Item,
        stored: Option<&Object>,
    ) -> PredictedWrite<'i> {
        let mut change = self.change(item, item.object.clone(), stored);
        let stored = change.stored.as_ref().and_then(Object::get::<Workload>);
        // Nobody who could stop setting the count has set it.
        if !item.sets_replicas
            && stored.is_some_and(|it| it.declared.is_none() && it.replicas_owner.is_none())
        {
            change.keep_count();
        }
        PredictedWrite {
            item,
            change,
            is_count_in_doubt: false,
            is_template_in_doubt: false,
            are_facts_in_doubt: false,
        }
    }

    /// From the manifest and the stored object in full. `None` if the result cannot be read.
    pub(super) fn predict<'i>(
        &self,
        policy: &Policy,
        (item, manifest): (&'i Item, &Value),
        (stored, stored_json): (&Object, &Value),
    ) -> Option<PredictedWrite<'i>> {
        let kind = stored.id().kind;
        let facts = |applied: &Applied| Object::decode(kind, &applied.object.to_string()).ok();
        let applied = self.applied(policy, stored.meta(), manifest, stored_json);
        let object = facts(&applied)?;

        let is_guess = !applied.is_exact && self.helm.is_none_or(|helm| !helm.is_server_side);
        // Helm may leave out any value of a custom resource.
        let may_send_less = is_guess && self.is_by_helm(policy) && kind.is_custom_resource();
        // Only a failed revision can have set a field that Helm will not remove.
        let may_remove_less = is_guess && self.helm.is_some_and(|helm| helm.revision > 2) && {
            let same = outline_of(kind, manifest);
            let nothing_removed = Applied::new(kind, manifest, stored_json, Applier::Helm(&same));
            facts(&nothing_removed).is_some_and(|other| !is_same_but_for_count(&object, &other))
        };

        let mut change = self.change(item, object, Some(stored));
        if applied.changes_template || changes_template_facts(&change) {
            change.templates = Some(Arc::new(Templates {
                stored: template_of(stored_json).to_string(),
                written: template_of(manifest).to_string(),
            }));
        }
        Some(PredictedWrite {
            item,
            is_count_in_doubt: may_send_less || (is_guess && !item.sets_replicas),
            is_template_in_doubt: is_guess && change.templates.is_none(),
            are_facts_in_doubt: self.helm.is_some() && (may_send_less || may_remove_less),
            change,
        })
    }

    fn applied(&self, policy: &Policy, object: &Meta, manifest: &Value, stored: &Value) -> Applied {
        let kind = object.id.kind;
        let apply_as = |applier| Applied::new(kind, manifest, stored, applier);
        if self.writer.manager.as_deref() == Some(KUBECTL) {
            return apply_as(Applier::Kubectl);
        }
        let client_side = self.helm.filter(|helm| !helm.is_server_side);
        if let Some(previous) = client_side.and_then(|helm| helm.previous) {
            match previous.outline(object) {
                Some(outline) if outline.fields.is_some() => {
                    return apply_as(Applier::Helm(outline));
                }
                Some(_) => {}
                // Helm compares an object that it adopts with its own new manifest.
                None => {
                    let same = outline_of(kind, manifest);
                    return Applied::new(kind, manifest, stored, Applier::Helm(&same));
                }
            }
        }
        let is_applier = |manager: &str| {
            let is_helm = manager_matches(manager, &policy.settings.helm_managers);
            (is_helm && self.is_by_helm(policy)) || self.writer.manager.as_deref() == Some(manager)
        };
        Applied::new(kind, manifest, stored, Applier::Managers(&is_applier))
    }

    /// The write of `object`, with what only the stored one can have.
    fn change(&self, item: &Item, mut object: Object, stored: Option<&Object>) -> Change {
        let Some(stored) = stored else {
            return Change::new(object, None, self.writer.clone());
        };
        let stored = self.with_declared_count(stored);
        let (meta, live) = (object.meta_mut(), stored.meta());
        // A manifest may leave its namespace to the command line.
        meta.namespace = live.namespace.clone();
        meta.uid = live.uid.clone();
        meta.controller = meta.controller.take().or_else(|| live.controller.clone());
        meta.owner = meta.owner.take().or_else(|| live.owner.clone());
        meta.release = live.release.clone();
        meta.gitops = live.gitops.clone();
        match (&mut object, &stored, &item.object) {
            (Object::Hpa(hpa), Object::Hpa(live), Object::Hpa(written)) => {
                let hpa = Arc::make_mut(hpa);
                hpa.status = live.status.clone();
                // A manifest that names no target is merged into the stored HPA.
                hpa.defects = if written.target.name.is_empty() {
                    Box::default()
                } else {
                    written.defects.clone()
                };
            }
            (Object::Workload(workload), Object::Workload(live), Object::Workload(written))
                if item.sets_replicas =>
            {
                let workload = Arc::make_mut(workload);
                // What `kubectl get` prints has a count, whoever set it.
                workload.declared = live.declared.clone().or(written.declared.clone());
                workload.replicas_owner = live.replicas_owner.clone();
            }
            (Object::Quota(quota), Object::Quota(live), _) => {
                Arc::make_mut(quota).used = live.used.clone();
            }
            (Object::Workload(workload), ..) => {
                let workload = Arc::make_mut(workload);
                (workload.declared, workload.replicas_owner) = (None, None);
            }
            _ => {}
        }
        Change::new(object, Some(stored), self.writer.clone())
    }

    /// Once an HPA has changed a count, only the previous revision shows that Helm had set it.
    fn with_declared_count(&self, stored: &Object) -> Object {
        let previous = self.helm.and_then(|helm| helm.previous);
        match (stored, previous.and_then(|it| it.declared(stored.meta()))) {
            (Object::Workload(workload), Some(proof)) => workload.declared_by(proof).into(),
            _ => stored.clone(),
        }
    }
}

fn is_same_but_for_count(one: &Object, other: &Object) -> bool {
    let mut change = Change::new(one.clone(), Some(other.clone()), Writer::default());
    change.keep_count();
    change.is_neutral()
}

fn changes_template_facts(change: &Change) -> bool {
    match (&change.object, &change.stored) {
        (Object::Workload(new), Some(Object::Workload(old))) => {
            match (&new.template, &old.template) {
                (Some(new), Some(old)) => !new.reads_the_same(old),
                (new, old) => new != old,
            }
        }
        _ => false,
    }
}
