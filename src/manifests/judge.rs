//! Judges the files by themselves, as if they were all that the cluster holds.

use std::collections::{BTreeMap, BTreeSet};

use super::{Item, Manifests};
use crate::model::{Health, Hpa, Kind, Kinds, Meta, Name, Namespace, ObjectRef};
use crate::policy::Policy;
use crate::report::Report;
use crate::rules::RuleId;
use crate::snapshot::{Environment, Inventory, Layer, Origin, View};

const OUT_OF_SIGHT: &str = "files cannot show the metrics APIs, running pods, the live replica count, or HPAs, \
    LimitRanges and injectors that are defined elsewhere; --cluster reads those";
const MAY_BE_SUPPLIED: &str = "a LimitRange, a VPA or an injector's defaults outside these files could change this";

impl Manifests {
    pub fn judge(&self, policy: &Policy, mut environment: Environment) -> Report {
        self.add_installs_to(&mut environment);
        let (mut report, mut findings) = (self.report(), Vec::new());
        for (name, items) in self.by_namespace() {
            let (bare, inventory) =
                (Namespace::bare(name), items.iter().map(|item| item.object.clone()).collect::<Inventory>());
            let view = View {
                layers: vec![Layer::new(&inventory, Kinds::ALL)],
                namespace: self.namespace_named(name).unwrap_or(&bare),
                environment: &environment,
                origin: Origin::Files,
            };
            let standing = policy.standing(&view, Kinds::NONE);
            findings.extend(standing.findings);
            report.exempted.extend(standing.exempted);
            report.notes.extend(standing.notices);
        }

        report.findings = self.entries(findings);
        for entry in &mut report.findings {
            if matches!(entry.rule, Some(RuleId::MissingRequest | RuleId::NoRequests)) {
                entry.notes.push(MAY_BE_SUPPLIED.to_owned());
            }
            // `kubectl get -o yaml` brings the status along.
            let hpa = self.item(&entry.subject.object).and_then(|item| item.object.get());
            if let Some(Hpa { health: Health::Broken(status), .. }) = hpa {
                entry.hpa_status = Some(status.to_string());
            }
        }
        if self.items.iter().any(|item| item.object.id().kind == Kind::Hpa || item.object.id().kind.is_scalable()) {
            report.notes.push(OUT_OF_SIGHT.to_owned());
        }
        report
    }

    pub(super) fn add_installs_to(&self, environment: &mut Environment) {
        let installs = self.items.iter().filter(|item| Environment::KINDS.contains(item.object.id().kind));
        installs.for_each(|item| environment.insert(item.object.clone()));
    }

    pub(super) fn namespace_named(&self, name: &str) -> Option<&Namespace> {
        self.item(&Meta::new(ObjectRef::new(Kind::Namespace, name), Name::default()))?.object.get()
    }

    /// What belongs in each namespace's inventory. A custom resource does only when an HPA targets it.
    pub(super) fn by_namespace(&self) -> BTreeMap<&Name, Vec<&Item>> {
        let hpas = self.items.iter().filter_map(|item| item.object.get::<Hpa>());
        let targets: BTreeSet<(&Name, &ObjectRef)> = hpas.map(|hpa| (&hpa.meta.namespace, &hpa.target)).collect();
        let mut namespaces = BTreeMap::<&Name, Vec<&Item>>::new();
        for item in &self.items {
            let Meta { id, namespace, .. } = item.object.meta();
            match id.kind {
                Kind::Namespace => drop(namespaces.entry(&id.name).or_default()),
                Kind::Other if !targets.contains(&(namespace, id)) => {}
                kind if Environment::KINDS.contains(kind) => {}
                _ => namespaces.entry(namespace).or_default().push(item),
            }
        }
        namespaces
    }
}
