//! Sorts the objects of the files into namespaces and the environment.

use std::collections::{BTreeMap, BTreeSet};

use super::{Item, Manifests};
use crate::model::{Authentication, Hpa, Kind, Meta, Name, Namespace, ObjectRef, Triggers};
use crate::snapshot::Environment;

impl Manifests {
    pub fn add_installs_to(&self, environment: &mut Environment) {
        for item in self
            .items
            .iter()
            .filter(|item| item.object.id().kind.is_in_environment())
        {
            environment.insert(item.object.clone());
        }
        for Meta { id, namespace, .. } in self.items.iter().map(|item| item.object.meta()) {
            if id.kind.is_scalable() {
                environment.homes.insert(id.clone(), namespace.clone());
            }
        }
        environment.homes.extend(self.unused_credentials());
    }

    /// The TriggerAuthentications and Secrets that no namespace both has and uses, each with its
    /// namespace. They may have been meant for another.
    fn unused_credentials(&self) -> Vec<(ObjectRef, Name)> {
        // Each with its namespace, or with `None` where that is left to the command line.
        let (mut defined, mut used) = (BTreeSet::new(), BTreeSet::new());
        for item in &self.items {
            let (object, meta) = (&item.object, item.object.meta());
            let namespace = item.names_its_namespace.then_some(&*meta.namespace);
            let authentications = object
                .triggers()
                .into_iter()
                .flat_map(Triggers::authentications);
            used.extend(authentications.map(|id| (id.clone(), namespace)));
            if let Some(authentication) = object.get::<Authentication>() {
                defined.insert((meta.id.clone(), namespace));
                let secrets = authentication.parameters.values().flatten();
                used.extend(secrets.map(|id| (id.clone(), namespace)));
            }
        }
        for (_, namespace, name) in self.bookmarks.keys().filter(|(kind, ..)| kind == "Secret") {
            let named = (*namespace != self.namespace).then_some(&**namespace);
            defined.insert((Authentication::secret(name), named));
        }
        let may_be_anywhere = defined
            .union(&used)
            .filter(|(_, namespace)| namespace.is_none());
        let at_home = defined.intersection(&used).chain(may_be_anywhere);
        let at_home = BTreeSet::from_iter(at_home.map(|(id, _)| id));
        let unused = defined.iter().filter(|(id, _)| !at_home.contains(id));
        unused
            .filter_map(|(id, namespace)| Some((id.clone(), (*namespace)?.into())))
            .collect()
    }

    pub fn namespace_named(&self, name: &str) -> Option<&Namespace> {
        self.item(&Meta::new(
            ObjectRef::new(Kind::Namespace, name),
            Name::default(),
        ))?
        .object
        .get()
    }

    /// What belongs in each namespace's inventory. A custom resource does only when an HPA targets
    /// it.
    pub fn by_namespace(&self) -> BTreeMap<&Name, Vec<&Item>> {
        let hpas = self
            .items
            .iter()
            .filter_map(|item| item.object.get::<Hpa>());
        let targets: BTreeSet<(&Name, &ObjectRef)> =
            hpas.map(|hpa| (&hpa.meta.namespace, &hpa.target)).collect();
        let mut namespaces = BTreeMap::<&Name, Vec<&Item>>::new();
        for item in &self.items {
            let Meta { id, namespace, .. } = item.object.meta();
            match id.kind {
                Kind::Namespace => drop(namespaces.entry(&id.name).or_default()),
                Kind::Other if !targets.contains(&(namespace, id)) => {}
                kind if kind.is_in_environment() => {}
                _ => namespaces.entry(namespace).or_default().push(item),
            }
        }
        namespaces
    }
}
