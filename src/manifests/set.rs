//! Joins the parts that go to one cluster, and sums up what was read.

use super::{Item, Manifests, Origin};
use crate::model::{Kind, Meta};
use crate::report::{Report, Tally};
use crate::text::counted;

impl Manifests {
    /// Whether both have one workload or autoscaler, and differ about it.
    pub(super) fn clashes_with(&self, other: &Manifests) -> bool {
        let mut scaling = other
            .items
            .iter()
            .filter(|it| it.is_workload() || it.is_autoscaler());
        scaling.any(|it| {
            self.item(it.object.meta())
                .is_some_and(|own| own.object != it.object)
        })
    }

    pub(super) fn absorb(&mut self, other: Manifests) {
        for mut item in other.items {
            item.source += self.sources.len();
            // Its own part has settled that.
            item.names_its_namespace = true;
            let meta = item.object.meta();
            let index = *(self.by_id)
                .entry((meta.namespace.clone(), meta.id.clone()))
                .or_insert(self.items.len());
            match self.items.get_mut(index) {
                Some(earlier) => *earlier = item,
                None => self.items.push(item),
            }
        }
        self.sources.extend(other.sources);
        self.parts.extend(other.parts);
        self.seen += other.seen;
        self.patches += other.patches;
        self.errors.extend(other.errors);
        self.notes.extend(other.notes);
        self.passed_over.extend(other.passed_over);
    }

    /// The chart or the kustomization of an object, with its release. Empty for plain files.
    pub fn rendering_of(&self, object: &Meta) -> String {
        let part = self
            .item(object)
            .map_or(&self.part, |it| &self.parts[it.source]);
        let (set, release) = (part.set(), &part.release);
        if release.starts_with(&set) {
            return release.clone();
        }
        format!("{set} {release}").trim_end().to_owned()
    }

    /// A report of all but the findings.
    pub fn report(&self) -> Report {
        let mut notes = self.notes.clone();
        if self.patches > 0 {
            notes.push(format!(
                "skipped {} that can only be a patch",
                counted(self.patches, "partial object")
            ));
        }
        if self.has_kustomization {
            notes.push("a kustomization was not applied; to check its result: kubectl kustomize DIR | hpa-guard check -".into());
        }
        notes.extend(self.note_on_namespaces());
        let count = |test: fn(&Item) -> bool| self.items.iter().filter(|item| test(item)).count();
        // What a broken file holds is unknown, so a baseline asks what the others do.
        let seen = self.items.iter().map(|item| item.object.meta());
        let seen = seen.map(|meta| (meta.namespace.to_string(), meta.id.for_kubectl()));
        let is_partly_read = !self.passed_over.is_empty() && self.part.origin == Origin::Files;
        Report {
            tally: Some(Tally {
                objects: self.seen,
                workloads: count(Item::is_workload),
                autoscalers: count(Item::is_autoscaler),
                files: self
                    .parts
                    .iter()
                    .filter(|it| it.origin == Origin::Files)
                    .count(),
                ..Tally::default()
            }),
            not_checked: self.passed_over.clone(),
            checked: self
                .sources
                .iter()
                .map(|source| source.path.to_string())
                .collect(),
            releases: self.parts.iter().map(|part| part.release.clone()).collect(),
            readable_objects: is_partly_read.then(|| seen.collect()),
            errors: self.errors.clone(),
            notes,
            ..Report::default()
        }
    }

    fn note_on_namespaces(&self) -> Option<String> {
        let placed = self.items.iter().filter(|item| {
            let kind = item.object.id().kind;
            kind.is_namespaced() && !matches!(kind, Kind::Other | Kind::ConfigMap)
        });
        // A deploy tool has said where its objects go.
        if self.part.cause.is_some() || placed.clone().all(|item| item.names_its_namespace) {
            return None;
        }
        let mut namespaces = placed.map(|item| &item.object.meta().namespace);
        let other = namespaces.find(|it| **it != self.namespace)?;
        Some(format!(
            "objects that name no namespace were taken to be in {}, apart from those in {other}; \
             --namespace changes that",
            self.namespace
        ))
    }
}

impl Item {
    /// Something that keeps pods running.
    fn is_workload(&self) -> bool {
        let kind = self.object.id().kind;
        kind != Kind::Other && (kind.is_scalable() || kind == Kind::DaemonSet)
    }

    fn is_autoscaler(&self) -> bool {
        self.object.id().kind.is_autoscaler()
    }
}
