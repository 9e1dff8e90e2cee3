//! The facts that the watches keep current, by namespace.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::model::{
    Hpa, Kind, Kinds, Meta, Name, Namespace, Object, ObjectRef, Release, Triggers, Workload,
};
use crate::snapshot::{Environment, Inventory, Layer};

pub struct Index {
    state: RwLock<State>,
    /// Wakes those who wait for an HPA to be stored.
    pub(super) hpa_changed: Notify,
    /// How far the watch of HPAs has come.
    pub(super) hpa_version: Mutex<String>,
    /// When each watch of autoscalers last showed that it works, unless it has failed since.
    pub(super) last_contact: Mutex<BTreeMap<Kind, Instant>>,
    /// Wakes those who wait for a CRD, a metrics API or an injector.
    pub(super) installs_changed: tokio::sync::watch::Sender<()>,
}

struct State {
    namespaces: HashMap<Name, Arc<Namespace>>,
    inventories: HashMap<Name, Inventory>,
    environment: Arc<Environment>,
    /// Listed in full at least once.
    synced: Kinds,
    /// HPAs that were stored and have since been deleted or retargeted, the oldest first.
    departed: VecDeque<(Instant, Sighting)>,
}

/// One HPA, by uid, while it had one target.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Sighting {
    uid: Name,
    target: ObjectRef,
}

impl Sighting {
    fn of(hpa: &Hpa) -> Self {
        Self {
            uid: hpa.meta.uid.clone(),
            target: hpa.target.clone(),
        }
    }
}

/// Longer than a target Lease lasts.
const DEPARTED_FOR: Duration = Duration::from_secs(30);

/// Shorter than a target Lease lasts. So an HPA that a trusted watch has not brought yet is still
/// named by its Lease.
pub(super) const TRUSTED_FOR: Duration = Duration::from_secs(10);

impl Index {
    pub fn new(environment: Environment) -> Self {
        let state = State {
            namespaces: HashMap::default(),
            inventories: HashMap::default(),
            environment: Arc::new(environment),
            synced: Kinds::empty(),
            departed: VecDeque::new(),
        };
        Self {
            state: RwLock::new(state),
            hpa_changed: Notify::new(),
            hpa_version: Mutex::default(),
            last_contact: Mutex::default(),
            installs_changed: Default::default(),
        }
    }

    pub fn synced(&self) -> Kinds {
        self.state.read().synced
    }

    /// The kinds of autoscaler whose watch is down or silent.
    pub(super) fn stale(&self) -> Kinds {
        let last_contact = self.last_contact.lock();
        Kind::all_that(|kind| {
            let is_current = |at: &Instant| at.elapsed() < TRUSTED_FOR;
            kind.is_autoscaler() && !last_contact.get(&kind).is_some_and(is_current)
        })
    }

    /// Also true while the first lists are under way.
    pub(super) fn may_have_objects_of(&self, release: &Release) -> bool {
        let state = self.state.read();
        !state.synced.is_superset(Kind::all_that(Kind::is_required))
            || state.inventories.values().any(|it| it.has_release(release))
    }

    pub fn namespace(&self, name: &str) -> Option<Arc<Namespace>> {
        self.state.read().namespaces.get(name).cloned()
    }

    /// Every namespace that was listed, or that holds something that was.
    pub fn namespace_names(&self) -> BTreeSet<Name> {
        let state = self.state.read();
        state
            .namespaces
            .keys()
            .chain(state.inventories.keys())
            .cloned()
            .collect()
    }

    pub fn environment(&self) -> Arc<Environment> {
        self.state.read().environment.clone()
    }

    /// Lends out one namespace. The watches wait meanwhile, so `read` must be brief and must not
    /// call back.
    pub fn with_layer<T>(&self, namespace: &str, read: impl FnOnce(Layer) -> T) -> T {
        let state = self.state.read();
        match state.inventories.get(namespace) {
            Some(inventory) => read(Layer::new(inventory, state.synced)),
            None => read(Layer::new(&Inventory::default(), state.synced)),
        }
    }

    /// The stored workload that an update starts from, if the update changes nothing that a rule
    /// reads. The API server admits an update only with the `resourceVersion` of the stored object.
    pub fn twin_of(&self, written: &Object) -> Option<Object> {
        let (written, state) = (written.get::<Workload>()?, self.state.read());
        let indexed = state
            .inventories
            .get(&written.meta.namespace)?
            .get(&written.meta.id)?;
        let stored = indexed.get::<Workload>()?;
        let is_current = written.version.is_some() && written.version == stored.version;
        (is_current && written.reads_the_same(stored)).then(|| indexed.clone())
    }

    /// For each target or TriggerAuthentication that its own namespace lacks, another that has it.
    pub(super) fn homes_of_missing_objects(&self) -> BTreeMap<ObjectRef, Name> {
        let state = self.state.read();
        let mut homes = BTreeMap::new();
        for inventory in state.inventories.values() {
            let targets = inventory
                .iter()
                .filter_map(Object::get::<Hpa>)
                .map(|hpa| &hpa.target);
            let triggers = inventory.iter().filter_map(Object::triggers);
            let named = targets.chain(triggers.flat_map(Triggers::authentications));
            for target in named.filter(|target| inventory.get(target).is_none()) {
                let holding = state
                    .inventories
                    .iter()
                    .filter(|(_, other)| other.get(target).is_some());
                homes.extend(
                    holding
                        .map(|(name, _)| name)
                        .min()
                        .map(|home| (target.clone(), home.clone())),
                );
            }
        }
        homes
    }

    pub(super) fn size_of(&self, namespace: &str) -> usize {
        self.state
            .read()
            .inventories
            .get(namespace)
            .map_or(0, Inventory::len)
    }

    /// Whether this very HPA is stored with this target, or has lately been.
    pub(super) fn has_seen(&self, hpa: &Meta, target: &ObjectRef) -> bool {
        let wanted = Sighting {
            uid: hpa.uid.clone(),
            target: target.clone(),
        };
        let state = self.state.read();
        state.hpa(&hpa.namespace, &hpa.id).as_ref() == Some(&wanted)
            || state
                .departed
                .iter()
                .any(|(_, departed)| *departed == wanted)
    }

    pub(super) fn update_environment(&self, update: impl FnOnce(&mut Environment)) {
        update(Arc::make_mut(&mut self.state.write().environment));
    }

    pub fn insert(&self, object: Object) {
        let kind = object.id().kind;
        let mut state = self.state.write();
        match object {
            Object::Namespace(namespace) => {
                drop(state.namespaces.insert(namespace.name().clone(), namespace))
            }
            _ if kind.is_in_environment() => Arc::make_mut(&mut state.environment).insert(object),
            _ => {
                let meta = object.meta();
                state.note_departure(&meta.namespace, &meta.id, object.get().map(Sighting::of));
                state
                    .inventories
                    .entry(meta.namespace.clone())
                    .or_default()
                    .insert(object);
            }
        }
        drop(state);
        self.announce(kind);
    }

    pub(super) fn remove(&self, namespace: &Name, id: &ObjectRef) {
        let mut state = self.state.write();
        state.note_departure(namespace, id, None);
        if id.kind == Kind::Namespace {
            state.namespaces.remove(&id.name);
        } else if id.kind.is_in_environment() {
            Arc::make_mut(&mut state.environment).set(namespace, id, None);
        } else if let Some(inventory) = state.inventories.get_mut(namespace) {
            inventory.remove(id);
            if inventory.is_empty() {
                state.inventories.remove(namespace);
            }
        }
        drop(state);
        self.announce(id.kind);
    }

    /// Ends a list: drops what it did not hold. Objects are replaced in place, so a relist needs no
    /// second copy.
    pub(super) fn finish_list(&self, kind: Kind, listed: impl Fn(&Name, &Name) -> bool) {
        let mut state = self.state.write();
        if kind == Kind::Namespace {
            state
                .namespaces
                .retain(|name, _| listed(&Name::default(), name));
        } else if kind.is_in_environment() {
            let environment = Arc::make_mut(&mut state.environment);
            environment.retain(kind, listed);
            environment.covers.insert(kind);
        } else {
            state.inventories.retain(|namespace, inventory| {
                inventory.retain(|id| id.kind != kind || listed(namespace, &id.name));
                !inventory.is_empty()
            });
        }
        state.synced.insert(kind);
        drop(state);
        self.announce(kind);
    }

    fn announce(&self, kind: Kind) {
        match kind {
            Kind::Hpa | Kind::ScaledObject => self.hpa_changed.notify_waiters(),
            Kind::ApiService | Kind::MutatingWebhooks => self.installs_changed.send_replace(()),
            _ => {}
        }
    }
}

impl State {
    fn hpa(&self, namespace: &Name, id: &ObjectRef) -> Option<Sighting> {
        self.inventories
            .get(namespace)?
            .get(id)?
            .get()
            .map(Sighting::of)
    }

    fn note_departure(&mut self, namespace: &Name, id: &ObjectRef, successor: Option<Sighting>) {
        while self
            .departed
            .pop_front_if(|(at, _)| at.elapsed() > DEPARTED_FOR)
            .is_some()
        {}
        if let Some(previous) = self
            .hpa(namespace, id)
            .filter(|previous| successor.as_ref() != Some(previous))
        {
            self.departed.push_back((Instant::now(), previous));
        }
    }
}
