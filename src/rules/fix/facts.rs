//! Makes edits to the facts of a namespace, so that the rules can judge the result.

use std::collections::BTreeSet;

use super::{Action, Edit};
use crate::model::{Behavior, Disruption, Hpa, Keda, Kinds, Metric, Object, ObjectRef, Pdb, Pod};
use crate::model::{Quota, SelectPolicy, Share, Vpa, Workload};
use crate::snapshot::{Inventory, Layer, Snapshot, View};

/// The objects that some edits change or delete.
#[derive(Default)]
pub(super) struct Edited {
    pub objects: Inventory,
    deleted: BTreeSet<ObjectRef>,
}

impl Edited {
    /// An edit of an object that was not read changes nothing.
    pub fn new(view: &View, edits: &[Edit]) -> Self {
        let mut edited = Self::default();
        for Edit { object, action } in edits {
            let so_far = edited.over(view);
            let changed: Vec<Object> = match action {
                Action::Restart => restarted_pods(&Snapshot::new(&so_far, &object.id, None)),
                Action::Delete => Vec::new(),
                _ => Vec::from_iter(so_far.object(&object.id).found().map(|it| edit(it, action))),
            };
            edited.objects.extend(changed);
            if let Action::Delete = action {
                edited.objects.remove(&object.id);
                edited.deleted.insert(object.id.clone());
            }
        }
        edited
    }

    pub fn over<'a>(&'a self, view: &View<'a>) -> View<'a> {
        let layer = Layer {
            absent: &self.deleted,
            ..Layer::new(&self.objects, Kinds::empty())
        };
        // No edit touches a Service or a route.
        View {
            affinities: view.affinities,
            ..view.with_layer(layer)
        }
    }
}

fn restarted_pods(snapshot: &Snapshot) -> Vec<Object> {
    let Some(forecast) = snapshot.pods().forecast() else {
        return Vec::new();
    };
    let anew = |pod: &&Pod| Pod {
        spec: forecast.spec.clone(),
        ..Pod::clone(pod)
    };
    snapshot
        .pods()
        .current
        .iter()
        .map(anew)
        .map(Object::from)
        .collect()
}

fn edit(object: &Object, action: &Action) -> Object {
    match (object, action) {
        (Object::Hpa(hpa), _) => edit_hpa(Hpa::clone(hpa), action).into(),
        (Object::Workload(workload), _) => edit_workload(Workload::clone(workload), action).into(),
        (Object::Quota(quota), Action::SetQuota(key, amount)) => {
            let mut quota = Quota::clone(quota);
            quota.hard.insert(key.clone(), *amount);
            quota.into()
        }
        (Object::Pdb(pdb), Action::AllowOneEviction { .. }) => Object::from(Pdb {
            disruption: Some(Disruption::MaxUnavailable(Share::Pods(1))),
            ..Pdb::clone(pdb)
        }),
        (Object::Vpa(vpa), Action::TurnVpaOff) => {
            let mut vpa = Vpa::clone(vpa);
            vpa.off = true;
            vpa.into()
        }
        _ => object.clone(),
    }
}

impl Action {
    pub fn applied_to(&self, hpa: Hpa) -> Hpa {
        edit_hpa(hpa, self)
    }
}

fn edit_hpa(mut hpa: Hpa, action: &Action) -> Hpa {
    let mut metrics = hpa.metrics.to_vec();
    let mut change = |old: &Metric, change: &dyn Fn(&mut Metric)| {
        let same = metrics.iter_mut().filter(|it| it.index == old.index);
        same.for_each(change);
    };
    let default_behavior = || Box::new(Behavior::default().defaulted());
    match action {
        Action::SetMinReplicas(min) => hpa.min_replicas = *min,
        Action::SetMaxReplicas(max) => hpa.max_replicas = *max,
        Action::SetTarget(_, target) => hpa.target = target.clone(),
        Action::AddMetric(metric) => metrics.push(Metric::clone(metric)),
        Action::SetMetricTarget(old, target) => change(old, &|metric| {
            (metric.declared, metric.measure) = (target.target_type(), Some(*target));
        }),
        Action::RenameMetric(old, name) => change(old, &|metric| metric.name = name.clone()),
        Action::SetMetricContainer(old, name) => {
            change(old, &|metric| metric.container = Some(name.clone()));
        }
        Action::RemoveMetric(old) => metrics.retain(|metric| metric.index != old.index),
        Action::SetWindow(direction, seconds) => {
            let behavior = hpa.behavior.get_or_insert_with(default_behavior);
            behavior.rules_mut(*direction).stabilization_window_seconds = Some(*seconds);
        }
        Action::SetPolicies(direction, policies) => {
            let behavior = hpa.behavior.get_or_insert_with(default_behavior);
            let rules = behavior.rules_mut(*direction);
            rules.select_policy = SelectPolicy::Max;
            if !policies.is_empty() {
                rules.policies = policies.clone();
            }
        }
        Action::RemoveIdleReplicas => {
            if let Some(Keda::ScaledObject { idle_replicas, .. }) = hpa.keda.as_deref_mut() {
                *idle_replicas = None;
            }
        }
        Action::Resume(_) => {
            if let Some(Keda::ScaledObject { pause, .. }) = hpa.keda.as_deref_mut() {
                *pause = None;
            }
        }
        _ => {}
    }
    hpa.metrics = metrics.into();
    hpa
}

fn edit_workload(mut workload: Workload, action: &Action) -> Workload {
    match (action, &mut workload.template) {
        (Action::Scale(count), _) => workload.replicas = Some(*count),
        // Each is offered together with taking the field out of the manifest.
        (Action::ForgetReplicas | Action::HandOverReplicas(_), _) => workload.declared = None,
        (Action::SetResources(new), Some(template)) => {
            let mut containers = template.spec.containers.iter_mut();
            if let Some(container) = containers.find(|it| it.name == new.container.name) {
                container.resources = new.resources;
            }
        }
        (Action::SetPodAnnotation(key, value), Some(template)) => {
            let others = template.annotations.iter().filter(|(it, _)| it != key);
            template.annotations = others.chain([(*key, &**value)]).collect();
        }
        _ => {}
    }
    workload
}
