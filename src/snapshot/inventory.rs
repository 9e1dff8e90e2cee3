//! The objects of one namespace, indexed so that finding a neighbour costs the same at any size.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};

use super::links::Links;
use crate::model::{Facts, Kind, Labels, Object, ObjectRef, Release, Selector, Shape};

/// Look-ups return candidates. The caller tests each, so a hash collision costs only time.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    objects: HashSet<ById>,
    buckets: HashMap<Key, Bucket>,
    /// The shapes that it has ever held. Most namespaces have no quota, PDB or VPA to look for.
    shapes: [bool; Shape::COUNT],
    /// Whether it has ever held a Service or a route with a setting for a load balancer.
    pub(super) has_balancer_settings: bool,
}

/// An object as its own key. A second copy of each id would take a twentieth of the guard's memory.
#[derive(Clone, Debug, Eq)]
struct ById(Object);

impl Borrow<ObjectRef> for ById {
    fn borrow(&self) -> &ObjectRef {
        self.0.id()
    }
}

impl PartialEq for ById {
    fn eq(&self, other: &Self) -> bool {
        self.0.id() == other.0.id()
    }
}

impl Hash for ById {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.id().hash(state);
    }
}

/// The hash of a [`Facet`].
type Key = u64;

/// The ways in which one object is found from another. A shape keeps the search for a workload
/// from passing every Service that shares its label.
#[derive(Hash)]
enum Facet<'a> {
    /// Names this object: an HPA's or VPA's target, a route's Service, a Rollout's template.
    RefersTo(&'a ObjectRef),
    /// Is, or makes, pods with this label.
    Labelled(Option<Shape>, &'a str, &'a str),
    /// Is, or makes, pods.
    HasPods(Option<Shape>),
    /// Selects only pods with this label.
    Requires(Option<Shape>, &'a str, &'a str),
    /// Has a selector that requires no one label.
    SelectsLoosely(Option<Shape>),
    /// Applies to every pod in the namespace.
    Ambient(Kind),
    /// Is part of this Helm release.
    InRelease(&'a Release),
}

impl Facet<'_> {
    fn key(self) -> Key {
        FixedState::default().hash_one(self)
    }
}

/// Most facets belong to one object, which then needs no allocation.
type Bucket = smallvec::SmallVec<[Object; 1]>;

impl Inventory {
    pub fn len(&self) -> usize {
        self.objects.len()
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    pub fn get(&self, id: &ObjectRef) -> Option<&Object> {
        self.objects.get(id).map(|it| &it.0)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter().map(|it| &it.0)
    }

    pub fn insert(&mut self, object: Object) {
        if self.get(object.id()) == Some(&object) {
            return;
        }
        self.remove(object.id());
        // One required label is enough to find a selector by. The rarest keeps look-ups short.
        let rarest = selector_keys(&object)
            .into_iter()
            .min_by_key(|key| self.bucket(*key).len());
        for key in plain_keys(&object).into_iter().chain(rarest) {
            self.buckets.entry(key).or_default().push(object.clone());
        }
        self.shapes[object.shape() as usize] = true;
        self.has_balancer_settings |= match &object {
            Object::Service(service) => service.settings.iter().next().is_some(),
            Object::Route(route) => route.settings.iter().next().is_some(),
            _ => false,
        };
        self.objects.insert(ById(object));
    }

    pub fn remove(&mut self, id: &ObjectRef) {
        let Some(ById(object)) = self.objects.take(id) else {
            return;
        };
        for key in plain_keys(&object)
            .into_iter()
            .chain(selector_keys(&object))
        {
            let Some(bucket) = self.buckets.get_mut(&key) else {
                continue;
            };
            bucket.retain(|candidate| !std::ptr::eq(candidate.meta(), object.meta()));
            if bucket.is_empty() {
                self.buckets.remove(&key);
            }
        }
    }

    pub fn retain(&mut self, keep: impl Fn(&ObjectRef) -> bool) {
        let dropped: Vec<ObjectRef> = self
            .iter()
            .map(Object::id)
            .filter(|id| !keep(id))
            .cloned()
            .collect();
        for id in &dropped {
            self.remove(id);
        }
    }

    pub(super) fn may_hold<T: Facts>(&self) -> bool {
        T::SHAPE.is_none_or(|shape| self.shapes[shape as usize])
    }

    pub(super) fn referring_to(&self, id: &ObjectRef) -> &[Object] {
        self.bucket(Facet::RefersTo(id).key())
    }

    pub fn has_release(&self, release: &Release) -> bool {
        !self.in_release(release).is_empty()
    }

    pub(super) fn in_release(&self, release: &Release) -> &[Object] {
        self.bucket(Facet::InRelease(release).key())
    }

    pub(super) fn ambient(&self, kind: Kind) -> &[Object] {
        self.bucket(Facet::Ambient(kind).key())
    }

    pub(super) fn selecting<T: Facts>(&self, labels: &Labels) -> impl Iterator<Item = &Object> {
        let facets = labels
            .iter()
            .map(|(key, value)| Facet::Requires(T::SHAPE, key, value))
            .chain([Facet::SelectsLoosely(T::SHAPE)]);
        facets.flat_map(|facet| self.bucket(facet.key()))
    }

    pub(super) fn labelled_for<T: Facts>(&self, selector: &Selector) -> &[Object] {
        let buckets = selector
            .required()
            .map(|(key, value)| self.bucket(Facet::Labelled(T::SHAPE, key, value).key()));
        buckets
            .min_by_key(|bucket| bucket.len())
            .unwrap_or_else(|| self.bucket(Facet::HasPods(T::SHAPE).key()))
    }

    fn bucket(&self, key: Key) -> &[Object] {
        self.buckets.get(&key).map_or(&[], |bucket| bucket)
    }
}

impl FromIterator<Object> for Inventory {
    fn from_iter<I: IntoIterator<Item = Object>>(objects: I) -> Self {
        let mut inventory = Self::default();
        inventory.extend(objects);
        inventory
    }
}

impl Extend<Object> for Inventory {
    fn extend<I: IntoIterator<Item = Object>>(&mut self, objects: I) {
        for object in objects {
            self.insert(object);
        }
    }
}

fn plain_keys(object: &Object) -> Vec<Key> {
    let (links, shape) = (Links::of(object), Some(object.shape()));
    let labels = links.pod_labels.into_iter().flat_map(Labels::iter);
    let mut keys: Vec<Key> = labels
        .map(|(key, value)| Facet::Labelled(shape, key, value).key())
        .collect();
    if links.pod_labels.is_some() {
        keys.push(Facet::HasPods(shape).key());
    }
    keys.extend(links.references().map(|id| Facet::RefersTo(&id).key()));
    keys.extend(
        object
            .meta()
            .release()
            .map(|release| Facet::InRelease(release).key()),
    );
    if links.is_ambient {
        keys.push(Facet::Ambient(object.id().kind).key());
    }
    keys
}

/// The keys of which one holds this object's selector.
fn selector_keys(object: &Object) -> Vec<Key> {
    let Some(selector) = Links::of(object).selector else {
        return Vec::new();
    };
    let shape = Some(object.shape());
    let keys: Vec<Key> = selector
        .required()
        .map(|(key, value)| Facet::Requires(shape, key, value).key())
        .collect();
    if keys.is_empty() {
        vec![Facet::SelectsLoosely(shape).key()]
    } else {
        keys
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::model::Workload;

    fn selector(object: &Object) -> Option<&Selector> {
        Links::of(object).selector
    }

    fn pod_labels(object: &Object) -> Option<&Labels> {
        Links::of(object).pod_labels
    }

    fn deployment(name: u8, labels: &std::collections::BTreeMap<String, String>) -> Object {
        let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
        Object::decode(
            Kind::Deployment,
            &json!({"metadata": {"name": name.to_string()}, "spec": spec}).to_string(),
        )
        .unwrap()
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn look_ups_find_what_a_scan_finds_and_removal_leaves_nothing(
            steps in prop::collection::vec((0..6_u8, prop::option::of(prop::collection::btree_map("[abc]", "[xy]", 1..3))), 1..30),
        ) {
            let mut inventory = Inventory::default();
            for (name, labels) in &steps {
                match labels {
                    Some(labels) => inventory.insert(deployment(*name, labels)),
                    None => inventory.remove(&ObjectRef::new(Kind::Deployment, name.to_string())),
                }
            }
            for a in inventory.iter() {
                for b in inventory.iter().filter(|b| selector(a).unwrap().matches(pod_labels(b).unwrap())) {
                    prop_assert_eq!(inventory.labelled_for::<Workload>(selector(a).unwrap()).iter().filter(|found| *found == b).count(), 1);
                    prop_assert_eq!(inventory.selecting::<Workload>(pod_labels(b).unwrap()).filter(|found| *found == a).count(), 1);
                }
            }
            inventory.retain(|_| false);
            prop_assert!(inventory.buckets.is_empty());
        }
    }
}
