//! A namespace as a stack of inventories: the written object over live reads over the index.

use std::collections::BTreeSet;

use super::inventory::Inventory;
use super::links::Links;
use super::{AffinityIndex, Environment, Previews, Runtime};
use crate::model::{
    Facts, Kind, Kinds, Labels, Meta, Namespace, Object, ObjectRef, PodTemplate, Release, Route,
    Selector, Service, Shape, Workload, Written,
};

/// Each neighbour has neighbours of its own, so without a limit one write's cost could grow with
/// their square.
pub const MAX_NEIGHBOURS: usize = 32;
/// How many workloads or PDBs of one layer a selector leads to. Where thousands share one label,
/// pairing them all would take hours and tell nothing more.
const MAX_MATCHES: usize = 128;

#[derive(Clone, Copy)]
pub struct Layer<'a> {
    pub inventory: &'a Inventory,
    /// The kinds of which this layer holds every object that matters, and so hides those below.
    pub covers: Kinds,
    /// Objects known not to exist.
    pub absent: &'a BTreeSet<ObjectRef>,
    /// Objects that exist but cannot be read.
    pub unreadable: &'a BTreeSet<ObjectRef>,
    /// Whether pods were looked for, though only those of the workloads that matter.
    pub samples_pods: bool,
    /// Whether its objects are those under review.
    pub is_written: bool,
}

impl<'a> Layer<'a> {
    pub fn new(inventory: &'a Inventory, covers: Kinds) -> Self {
        static NONE: BTreeSet<ObjectRef> = BTreeSet::new();
        Self {
            inventory,
            covers,
            absent: &NONE,
            unreadable: &NONE,
            samples_pods: false,
            is_written: false,
        }
    }

    fn rules_out(&self, id: &ObjectRef) -> bool {
        self.covers.contains(id.kind) || self.absent.contains(id)
    }
}

pub enum Presence<T> {
    Found(T),
    Absent,
    /// It was not read, or could not be.
    Unknown,
}

impl<T: Copy> Presence<T> {
    pub fn found(&self) -> Option<T> {
        if let Presence::Found(found) = self {
            Some(*found)
        } else {
            None
        }
    }
}

/// Every query answers in order of kind and name, so findings have a stable order.
#[derive(Clone)]
pub struct View<'a> {
    /// The top one first.
    pub layers: Vec<Layer<'a>>,
    pub namespace: &'a Namespace,
    pub environment: &'a Environment,
    /// What a message says of an object that is absent.
    pub absence: &'static str,
    /// Worked out once, where many targets are judged.
    pub affinities: Option<&'a AffinityIndex<'a>>,
    /// Only the audit and `explain` read this.
    pub runtime: Option<&'a Runtime>,
    pub previews: Option<&'a Previews>,
}

impl<'a> View<'a> {
    pub fn new(
        layers: Vec<Layer<'a>>,
        namespace: &'a Namespace,
        environment: &'a Environment,
    ) -> Self {
        Self {
            layers,
            namespace,
            environment,
            absence: "does not exist",
            affinities: None,
            runtime: None,
            previews: None,
        }
    }

    /// Whether finding no pod means that there is none.
    pub fn has_read_pods(&self) -> bool {
        self.layers
            .iter()
            .any(|layer| layer.samples_pods || layer.covers.contains(Kind::Pod))
    }

    /// False in most namespaces, which saves a look at their Services and routes.
    pub fn may_have_balancer_settings(&self) -> bool {
        self.layers
            .iter()
            .any(|it| it.inventory.has_balancer_settings)
    }

    pub fn is_written(&self, id: &ObjectRef) -> bool {
        self.layers
            .iter()
            .any(|layer| layer.is_written && layer.inventory.get(id).is_some())
    }

    /// Those of [`View::selecting`] that are under review.
    pub fn written_selecting<T: Facts>(&self, labels: &Labels) -> Vec<&'a T> {
        let written = self.layers.iter().copied().filter(|layer| layer.is_written);
        let only_written = View {
            layers: written.collect(),
            ..*self
        };
        only_written.selecting(labels)
    }

    /// The stored selector of a Service, if the write under review gives it another.
    pub fn replaced_selector(&self, service: &Service) -> Option<&'a Selector> {
        let mut stored = self.layers.iter().filter(|layer| !layer.is_written);
        let stored = stored.find_map(|layer| layer.inventory.get(&service.meta.id))?;
        let selector = stored.get::<Service>()?.selector.as_ref();
        selector.filter(|old| Some(*old) != service.selector.as_ref())
    }

    /// This view, with another layer on top.
    pub fn with_layer(&self, top: Layer<'a>) -> View<'a> {
        View {
            layers: [top]
                .into_iter()
                .chain(self.layers.iter().copied())
                .collect(),
            affinities: None,
            ..*self
        }
    }

    pub fn object(&self, id: &ObjectRef) -> Presence<&'a Object> {
        for layer in &self.layers {
            match layer.inventory.get(id) {
                Some(object) => return Presence::Found(object),
                None if layer.unreadable.contains(id) => return Presence::Unknown,
                None if layer.rules_out(id) => return Presence::Absent,
                None => {}
            }
        }
        Presence::Unknown
    }

    pub fn get<T: Facts>(&self, id: &ObjectRef) -> Presence<&'a T> {
        #[cfg(test)]
        crate::testing::note_query(T::SHAPE);
        match self.object(id) {
            Presence::Found(object) => object.get().map_or(Presence::Unknown, Presence::Found),
            Presence::Absent => Presence::Absent,
            Presence::Unknown => Presence::Unknown,
        }
    }

    /// A scan of the whole namespace: not for the hot path.
    pub fn all<T: Facts>(&self) -> Vec<&'a T> {
        self.query(Inventory::iter, |_| true)
    }

    /// The LimitRanges or the ResourceQuotas.
    pub fn ambient<T: Facts>(&self, kind: Kind) -> Vec<&'a T> {
        self.query(|inventory| inventory.ambient(kind), |_| true)
    }

    pub fn in_release(&self, release: &Release) -> Vec<&'a Object> {
        self.query(
            |inventory| inventory.in_release(release),
            |object| object.meta().release() == Some(release),
        )
    }

    pub fn referrers<T: Facts>(&self, id: &ObjectRef) -> Vec<&'a T> {
        self.referrers_up_to(usize::MAX, id)
    }

    pub fn referrers_up_to<T: Facts>(&self, limit: usize, id: &ObjectRef) -> Vec<&'a T> {
        self.query_up_to(
            limit,
            |inventory| inventory.referring_to(id),
            |object| Links::of(object).references().any(|to| *to == *id),
        )
    }

    /// The Services, PDBs or workloads whose selector matches these pod labels.
    pub fn selecting<T: Facts>(&self, labels: &Labels) -> Vec<&'a T> {
        self.selecting_up_to(max_matches::<T>(), labels)
    }

    pub fn selecting_up_to<T: Facts>(&self, limit: usize, labels: &Labels) -> Vec<&'a T> {
        let selects = |object: &Object| {
            Links::of(object)
                .selector
                .is_some_and(|selector| selector.matches(labels))
        };
        self.query_up_to(limit, |inventory| inventory.selecting::<T>(labels), selects)
    }

    /// The pods that a selector matches, or the workloads whose own template it matches.
    pub fn selected<T: Facts>(&self, selector: &Selector) -> Vec<&'a T> {
        let matches = |object: &Object| {
            Links::of(object)
                .pod_labels
                .is_some_and(|labels| selector.matches(labels))
        };
        self.query_up_to(
            max_matches::<T>(),
            |inventory| inventory.labelled_for::<T>(selector),
            matches,
        )
    }

    /// The workloads that make pods which a selector matches, from their own template or a borrowed
    /// one.
    pub fn making_pods_for(&self, selector: &Selector) -> Vec<&'a Workload> {
        let mut makers: Vec<&Workload> = self.selected(selector);
        let rollouts: Vec<&Workload> = makers
            .iter()
            .flat_map(|referenced| self.referrers(&referenced.meta.id))
            .collect();
        makers.extend(rollouts);
        makers
    }

    pub fn template_of(&self, workload: &'a Workload) -> Option<(&'a Meta, &'a PodTemplate)> {
        let holder = match &workload.workload_ref {
            Some(referenced) => self.get::<Workload>(referenced).found()?,
            None => workload,
        };
        Some((&holder.meta, holder.template.as_ref()?))
    }

    /// A Rollout with no selector of its own takes that of the workload whose template it borrows.
    pub fn selector_of(&self, workload: &'a Workload) -> Option<&'a Selector> {
        let borrowed = || {
            self.get::<Workload>(workload.workload_ref.as_ref()?)
                .found()?
                .selector
                .as_ref()
        };
        workload.selector.as_ref().or_else(borrowed)
    }

    /// The targets in whose neighbourhood `object` lies: its own, and the first few others.
    pub fn targets_near(&self, object: &'a Object) -> Vec<ObjectRef> {
        let Some(written) = object.as_written() else {
            return Vec::new();
        };
        let mut others: Vec<&Workload> = match written {
            Written::Hpa(hpa) => return vec![hpa.target.clone()],
            Written::ScaledJob(job) => return vec![job.meta.id.clone()],
            Written::Workload(workload) => {
                let selecting = workload
                    .template
                    .iter()
                    .flat_map(|template| self.selecting(&template.labels));
                selecting.chain(self.referrers(&workload.meta.id)).collect()
            }
            Written::Pod(pod) => self.selecting(&pod.labels),
            Written::Service(service) => self.behind(service),
            Written::Route(_) | Written::Balancer(_) => {
                let services = self.services_of(written);
                let services = services.iter().filter_map(|id| self.get(id).found());
                services.flat_map(|service| self.behind(service)).collect()
            }
        };
        others.retain(|other| other.meta.id != *object.id());
        others.sort_unstable_by_key(|other| &other.meta.id);
        others.dedup_by_key(|other| &other.meta.id);
        // A Service that moves can lose pods with no HPA in play.
        let moves = matches!(written, Written::Service(it) if self.replaced_selector(it).is_some());
        let autoscaled = others
            .into_iter()
            .filter(|other| {
                (moves && other.meta.controller.is_none()) || self.is_autoscaled(&other.meta.id)
            })
            .map(|other| &other.meta.id);
        let mut targets: Vec<ObjectRef> = autoscaled.take(MAX_NEIGHBOURS).cloned().collect();
        if matches!(written, Written::Workload(_) | Written::Pod(_)) {
            targets.push(object.id().clone());
        }
        targets
    }

    /// The Services whose traffic an object shapes.
    pub fn services_of(&self, written: Written) -> BTreeSet<ObjectRef> {
        match written {
            Written::Service(service) => [service.meta.id.clone()].into(),
            Written::Route(route) => route.services().collect(),
            Written::Balancer(balancer) => {
                let mut services = BTreeSet::new();
                for id in &balancer.targets {
                    if id.kind == Kind::Service {
                        services.insert(id.clone());
                        continue;
                    }
                    // It is a route, or a Gateway that routes name.
                    let routes = self
                        .referrers::<Route>(id)
                        .into_iter()
                        .chain(self.get(id).found());
                    services.extend(routes.flat_map(Route::services));
                }
                services
            }
            Written::Hpa(_) | Written::Workload(_) | Written::Pod(_) | Written::ScaledJob(_) => {
                BTreeSet::new()
            }
        }
    }

    /// The workloads to whose pods a Service sends traffic.
    fn behind(&self, service: &Service) -> Vec<&'a Workload> {
        service
            .selector
            .as_ref()
            .map(|selector| self.making_pods_for(selector))
            .unwrap_or_default()
    }

    /// Every target that a rule could have something to say about.
    pub fn targets(&self) -> BTreeSet<&'a ObjectRef> {
        let mut targets = BTreeSet::new();
        for object in self.all::<Object>() {
            let Meta { id, owner, .. } = object.meta();
            match object {
                Object::Hpa(hpa) => targets.insert(&hpa.target),
                Object::ScaledJob(_) => targets.insert(id),
                _ if id.kind.is_judged_as_pods() && owner.is_some() => continue,
                Object::Workload(_) | Object::Pod(_) if id.kind.is_judged() => targets.insert(id),
                _ => continue,
            };
        }
        targets
    }

    fn query<T: Facts, I: IntoIterator<Item = &'a Object>>(
        &self,
        candidates: impl Fn(&'a Inventory) -> I,
        wanted: impl Fn(&Object) -> bool,
    ) -> Vec<&'a T> {
        self.query_up_to(usize::MAX, candidates, wanted)
    }

    /// `limit` applies to each layer before any is hidden, so that a write on top does not change
    /// which of the others are found.
    fn query_up_to<T: Facts, I: IntoIterator<Item = &'a Object>>(
        &self,
        limit: usize,
        candidates: impl Fn(&'a Inventory) -> I,
        wanted: impl Fn(&Object) -> bool,
    ) -> Vec<&'a T> {
        #[cfg(test)]
        crate::testing::note_query(T::SHAPE);
        let mut found = Vec::new();
        for (depth, layer) in self.layers.iter().enumerate() {
            if !layer.inventory.may_hold::<T>() {
                continue;
            }
            let hidden = |id: &ObjectRef| {
                self.layers
                    .iter()
                    .take(depth)
                    .any(|above| above.rules_out(id) || above.inventory.get(id).is_some())
            };
            let matches = candidates(layer.inventory)
                .into_iter()
                .filter(|object| T::of(object).is_some() && wanted(object));
            found.extend(matches.take(limit).filter(|object| !hidden(object.id())));
        }
        found.sort_unstable_by_key(|object| object.id());
        found.into_iter().filter_map(T::of).collect()
    }
}

fn max_matches<T: Facts>() -> usize {
    if matches!(T::SHAPE, Some(Shape::Workload | Shape::Pdb)) {
        MAX_MATCHES
    } else {
        usize::MAX
    }
}
