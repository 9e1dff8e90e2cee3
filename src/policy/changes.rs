//! Judges writes, one or many at once: only what they introduce can be denied.
//!
//! The rules run twice on the same evidence, after the changes and before them. A finding is new if
//! it is only in the first run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use enumset::enum_set;

use super::{Judged, Levels, Policy, Softened, Verdict};
use crate::model::{Kind, Kinds, Object, ObjectRef, Workload};
use crate::rules::{Basis, Certainty, Finding, Identity};
use crate::snapshot::{CountPurpose, Inventory, Layer, Update, View, Write, Writer};

/// The create or update of one object.
#[derive(Clone)]
pub struct Change {
    pub object: Object,
    /// `None` on create.
    pub stored: Option<Object>,
    /// Set if anything in a workload's pod template changes, the image included.
    pub templates: Option<Arc<Templates>>,
    /// With the pod preview, any annotation of a pod template may change a finding.
    pub counts_mutator_inputs: bool,
    /// The written template has run before.
    pub is_rollback: bool,
    pub count_purpose: CountPurpose,
    pub writer: Writer,
    pub dry_run: bool,
}

/// A pod template before and after a change, as JSON.
pub struct Templates {
    pub stored: String,
    pub written: String,
}

impl Change {
    pub fn new(object: Object, stored: Option<Object>, writer: Writer) -> Self {
        Self {
            object,
            stored,
            templates: None,
            counts_mutator_inputs: false,
            is_rollback: false,
            count_purpose: CountPurpose::Unknown,
            writer,
            dry_run: false,
        }
    }

    /// The stored and the written replica count of a workload that is updated.
    pub fn counts(&self) -> Option<(i32, i32)> {
        let count = |object: &Object| object.get::<Workload>()?.replicas;
        Some((count(self.stored.as_ref()?)?, count(&self.object)?))
    }

    /// The workload that is written, or that a written HPA scales.
    pub fn target(&self) -> Option<&ObjectRef> {
        match &self.object {
            Object::Hpa(hpa) => Some(&hpa.target),
            Object::Workload(workload) => Some(&workload.meta.id),
            _ => None,
        }
    }

    pub fn count_falls(&self) -> bool {
        self.counts()
            .is_some_and(|(stored, written)| written < stored)
    }

    /// Whether a workload's count falls back to 1 because its manifest no longer sets one.
    pub fn drops_count(&self) -> bool {
        let stored = self.stored.as_ref().and_then(Object::get);
        let both = self.object.get::<Workload>().zip(stored);
        both.is_some_and(|(written, stored)| written.drops_count_of(stored))
    }

    /// Leaves the count of a workload as it is stored.
    pub fn keep_count(&mut self) {
        if let (Some((stored, _)), Object::Workload(workload)) = (self.counts(), &mut self.object) {
            Arc::make_mut(workload).replicas = Some(stored);
        }
    }

    /// Whether it leaves alone everything that a rule reads, as a new image does.
    pub fn is_neutral(&self) -> bool {
        match (&self.object, &self.stored) {
            (Object::Workload(new), Some(Object::Workload(old))) => {
                new.reads_the_same(old)
                    && (!self.counts_mutator_inputs || new.template == old.template)
            }
            (new, old) => old.as_ref() == Some(new),
        }
    }

    fn as_write(&self) -> Option<Write<'_>> {
        let workload = self.object.get::<Workload>()?;
        if workload.meta.id.kind.is_judged_as_pods() {
            return None;
        }
        let Some(stored) = self.stored.as_ref().and_then(Object::get) else {
            return Some(Write::Create(&workload.meta.id));
        };
        let changes_template = self.templates.is_some();
        Some(Write::Update(Update {
            stored,
            changes_template,
            purpose: self.count_purpose,
            writer: &self.writer,
        }))
    }
}

/// Changes to one namespace that are judged together, by the state that they lead to.
#[derive(Clone, Copy)]
pub struct Changes<'a> {
    /// Sorted by object.
    pub writes: &'a [Change],
    /// The objects that go once the writes are done.
    pub deleted: &'a BTreeSet<ObjectRef>,
    /// Whether the rest of the release is known. If not, a finding may be of a state that will
    /// pass.
    pub is_release_known: bool,
}

impl<'a> Changes<'a> {
    pub fn one(change: &'a Change) -> Self {
        Self::of(std::slice::from_ref(change))
    }

    /// `writes` must be sorted by object.
    pub fn of(writes: &'a [Change]) -> Self {
        static NONE: BTreeSet<ObjectRef> = BTreeSet::new();
        Self {
            writes,
            deleted: &NONE,
            is_release_known: false,
        }
    }

    /// The writes that the webhook gets. The others are only evidence.
    fn judged(self) -> impl Iterator<Item = &'a Change> {
        self.writes
            .iter()
            .filter(|change| change.object.id().kind.is_judged())
    }

    /// The judged writes of a finding's objects.
    pub fn involved_in(self, finding: &Finding) -> impl Iterator<Item = &'a Change> {
        let ids = finding.judged_sites().map(|site| &site.object.id);
        ids.filter_map(move |id| {
            self.writes.get(
                self.writes
                    .binary_search_by_key(&id, |change| change.object.id())
                    .ok()?,
            )
        })
    }

    /// Looks at the namespace as it is after the changes.
    pub fn after<T>(self, view: &View, look: impl FnOnce(&View) -> T) -> T {
        let written = self.writes.iter().map(|change| &change.object);
        // After a new image the view has these facts already, and a layer less makes each query
        // cheaper.
        let differing = written.filter(|object| view.object(object.id()).found() != Some(object));
        with_objects(view, differing, self.deleted, look)
    }

    fn before<T>(self, view: &View, look: impl FnOnce(&View) -> T) -> T {
        let created = self.writes.iter().filter(|change| change.stored.is_none());
        let created = created.map(|change| change.object.id().clone()).collect();
        with_objects(
            view,
            self.writes
                .iter()
                .filter_map(|change| change.stored.as_ref()),
            &created,
            look,
        )
    }
}

impl Policy {
    /// `unread` are the kinds for which `view` may be out of date.
    pub fn judge_changes(&self, changes: Changes, view: &View, unread: Kinds) -> Verdict {
        let (levels, mut verdict) = self.begin_verdict(view.namespace);
        for change in changes.judged() {
            verdict
                .notices
                .extend(self.exemption_errors(change.object.meta()));
        }
        let writes: Vec<Write> = changes.writes.iter().filter_map(Change::as_write).collect();
        let (targets, findings) = changes.after(view, |after| {
            let targets = targets_near(
                after,
                changes.judged().map(|change| &change.object),
                Vec::new(),
            );
            let mut findings = self.involving(changes, after, &targets, &levels, &writes);
            // The pods of a deleted workload are still there, and name it.
            findings.retain(|finding| {
                !finding
                    .fault
                    .sites()
                    .any(|site| changes.deleted.contains(&site.object.id))
            });
            (targets, findings)
        });
        if findings.is_empty() {
            return verdict;
        }

        let earlier = self.earlier(changes, view, targets, &levels);
        for finding in findings {
            if let Some(object) = self.exempting(&finding) {
                verdict.exempted.push((finding.rule, object.clone()));
                continue;
            }
            let causes = causes(changes, &finding);
            let is_new =
                !causes.is_empty() && !finding.is_among(&earlier) && !self.was_exempt(&finding);
            let excuse = if is_new {
                self.shared_excuse(changes, &causes, &finding, unread)
            } else {
                Some(Softened::Existing)
            };
            let mut judged = Judged::new(finding, &levels, is_new, excuse);
            if verdict.denies(&judged) {
                self.adapt_fixes_to_denial(changes, &causes, &mut judged.finding.fault);
            }
            verdict.findings.push(judged);
        }
        verdict
    }

    /// The findings around `targets` that name a changed object.
    fn involving(
        &self,
        changes: Changes,
        view: &View,
        targets: &[ObjectRef],
        levels: &Levels,
        writes: &[Write],
    ) -> Vec<Finding> {
        let mut findings = Vec::new();
        self.for_each_target(
            view,
            targets.iter(),
            levels,
            writes,
            |mut found, try_fixes| {
                found.retain(|finding| changes.involved_in(finding).next().is_some());
                found.iter_mut().for_each(try_fixes);
                findings.append(&mut found);
            },
        );
        // Of two that are the same, the certain one stays.
        findings.sort_by_cached_key(|finding| (finding.identity(), finding.fault.certainty));
        findings.dedup_by_key(|finding| finding.identity());
        findings
    }

    /// The findings that the stored objects have, around their own targets and around `targets`.
    fn earlier(
        &self,
        changes: Changes,
        view: &View,
        targets: Vec<ObjectRef>,
        levels: &Levels,
    ) -> BTreeMap<Identity, Certainty> {
        let mut earlier = BTreeMap::new();
        let updates = changes.judged().filter(|change| !change.is_neutral());
        let stored: Vec<&Object> = updates
            .filter_map(|change| change.stored.as_ref())
            .collect();
        if stored.is_empty() {
            return earlier;
        }
        changes.before(view, |before| {
            let targets = targets_near(before, stored.iter().copied(), targets);
            let mut note = |view: &View| {
                self.for_each_target(view, targets.iter(), levels, &[], |found, _| {
                    for finding in found {
                        let certainty = finding.fault.certainty;
                        let least = earlier.entry(finding.identity()).or_insert(certainty);
                        *least = certainty.min(*least);
                    }
                });
            };
            note(before);
            // A changed template has no pods yet, so the old one must be seen without its pods as
            // well.
            if stored
                .iter()
                .any(|object| matches!(object, Object::Workload(_)))
            {
                let nothing = Inventory::default();
                note(&before.with_layer(Layer::new(&nothing, enum_set!(Kind::Pod))));
            }
        });
        earlier
    }
}

/// The writes that could have introduced a finding.
fn causes<'a>(changes: Changes<'a>, finding: &Finding) -> Vec<&'a Change> {
    let is_in_running_pods = finding.fault.basis == Basis::RunningPods;
    let could_cause = |change: &&Change| {
        !(change.is_neutral() || is_in_running_pods && matches!(change.object, Object::Workload(_)))
    };
    changes.involved_in(finding).filter(could_cause).collect()
}

/// `targets` and those near `objects`, sorted and each once.
fn targets_near<'a>(
    view: &View<'a>,
    objects: impl Iterator<Item = &'a Object>,
    mut targets: Vec<ObjectRef>,
) -> Vec<ObjectRef> {
    for object in objects {
        targets.append(&mut view.targets_near(object));
    }
    targets.sort_unstable();
    targets.dedup();
    targets
}

/// Looks at the namespace with `objects` in it, and without `absent`.
fn with_objects<'a, T>(
    view: &View,
    objects: impl Iterator<Item = &'a Object>,
    absent: &BTreeSet<ObjectRef>,
    look: impl FnOnce(&View) -> T,
) -> T {
    let objects: Inventory = objects.cloned().collect();
    if objects.is_empty() && absent.is_empty() {
        return look(view);
    }
    look(&view.with_layer(Layer {
        absent,
        is_written: true,
        ..Layer::new(&objects, Kinds::empty())
    }))
}
