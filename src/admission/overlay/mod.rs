//! Lays a set of manifests over a live namespace, and judges the state that they lead to.
//!
//! `check --cluster` does this with files, and the webhook with a Helm release.

mod surroundings;
mod write;

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use serde_json::Value;

use self::write::PredictedWrite;
pub use self::write::{Apply, HelmApply};
use super::preserve::is_preserved;
use super::rollback::detect_rollbacks;
use crate::cluster::Reader;
use crate::manifests::{Item, Manifests};
use crate::model::{Hpa, Kind, Kinds, Labels, Meta, Namespace, Object, ObjectRef};
use crate::policy::{Change, Changes, Policy, Softened, Verdict};
use crate::rules::{Field, Finding, Site};
use crate::snapshot::{CountPurpose, View};

/// How many stored objects are read at once.
const AT_ONCE: usize = 8;

pub struct Overlay<'a> {
    policy: &'a Policy,
    reader: &'a Reader<'a>,
    manifests: &'a Manifests,
    apply: Apply<'a>,
    writes: BTreeMap<ObjectRef, PredictedWrite<'a>>,
}

/// What the manifests lead to, on the evidence so far.
pub struct EndState {
    /// Sorted by object.
    pub writes: Vec<Change>,
    pub deleted: BTreeSet<ObjectRef>,
    /// The workloads whose live count replica preservation will put back.
    pub kept_counts: BTreeSet<ObjectRef>,
    is_by_helm: bool,
}

impl EndState {
    pub fn changes(&self) -> Changes<'_> {
        Changes {
            writes: &self.writes,
            deleted: &self.deleted,
            is_release_known: self.is_by_helm,
        }
    }
}

impl<'a> Overlay<'a> {
    /// Starts from the facts that `reader` has already. `items` are those of its namespace.
    pub fn new(
        policy: &'a Policy,
        reader: &'a Reader<'a>,
        manifests: &'a Manifests,
        items: &[&'a Item],
        apply: Apply<'a>,
    ) -> Self {
        let mut writes = BTreeMap::new();
        reader.look(|view| {
            for item in items {
                let (id, stored) = (item.object.id(), view.object(item.object.id()).found());
                // Only the /scale of a stored custom resource knows its selector.
                if stored.is_none() || id.kind != Kind::Other {
                    writes.insert(id.clone(), apply.estimate(item, stored));
                }
            }
        });
        for write in writes.values_mut() {
            write.change.counts_mutator_inputs = reader.previews_pods();
            reader.plan(write.change.object.clone());
        }
        Self {
            policy,
            reader,
            manifests,
            apply,
            writes,
        }
    }

    /// The judged objects whose write passes a test.
    pub fn judged(&self, test: impl Fn(&Change) -> bool) -> Vec<ObjectRef> {
        let judged = self
            .writes
            .iter()
            .filter(|(id, write)| id.kind.is_judged() && test(&write.change));
        judged.map(|(id, _)| id.clone()).collect()
    }

    pub fn change(&self, id: &ObjectRef) -> Option<&Change> {
        self.writes.get(id).map(|write| &write.change)
    }

    /// Shows `visit` each of these objects as its author wrote it.
    pub fn for_each_manifest(&self, ids: &[ObjectRef], mut visit: impl FnMut(&ObjectRef, Value)) {
        let items = ids.iter().filter_map(|id| Some(self.writes.get(id)?.item));
        self.manifests
            .for_each_json(items, |item, manifest| visit(item.object.id(), manifest));
    }

    /// Reads these objects in full. Their facts do not say which of their fields an apply leaves in
    /// place.
    pub async fn read_stored(&mut self, ids: &[ObjectRef]) {
        let reader = self.reader;
        // In batches and as text, so that few parsed objects are in memory at a time.
        for batch in ids.chunks(32 * AT_ONCE) {
            let mut manifests = BTreeMap::new();
            self.for_each_manifest(batch, |id, manifest| {
                manifests.insert(id.clone(), manifest.to_string());
            });
            let reads = stream::iter(batch.to_vec())
                .map(|id| async move { (reader.get_text(&id).await, id) });
            let mut reads = reads.buffered(AT_ONCE);
            while let Some((stored, id)) = reads.next().await {
                self.predict(&id, manifests.remove(&id), stored);
            }
        }
    }

    fn predict(&mut self, id: &ObjectRef, manifest: Option<String>, stored_text: Option<String>) {
        let Some(write) = self.writes.get_mut(id) else {
            return;
        };
        let stored = self.reader.look(|view| view.object(id).found().cloned());
        let [manifest, stored_json] =
            [manifest, stored_text].map(|text| serde_json::from_str::<Value>(&text?).ok());
        let predicted = match (&manifest, &stored, &stored_json) {
            (Some(manifest), Some(stored), Some(json)) => {
                (self.apply).predict(self.policy, (write.item, manifest), (stored, json))
            }
            _ => None,
        };
        *write = predicted.unwrap_or_else(|| self.apply.estimate(write.item, stored.as_ref()));
        write.change.counts_mutator_inputs = self.reader.previews_pods();
        self.reader.plan(write.change.object.clone());
    }

    pub async fn preview_pods(&self) {
        // A dry run would show the pods as they are without those changes.
        if !self.reader.previews_pods() || self.changes_pod_surroundings() {
            return;
        }
        let mut targets: BTreeMap<ObjectRef, bool> = BTreeMap::new();
        for PredictedWrite { change, .. } in self.writes.values() {
            if let Some(target) = change.target() {
                *targets.entry(target.clone()).or_default() |= !change.is_neutral();
            }
        }
        let workloads = self.reader.unpreviewed(targets).into_iter();
        let mut workloads = BTreeMap::from_iter(workloads.map(|it| (it.holder.id.clone(), it)));
        let ids = Vec::from_iter(workloads.keys().cloned());
        self.for_each_manifest(&ids, |id, manifest| {
            workloads
                .entry(id.clone())
                .and_modify(|it| it.manifest = Some(manifest));
        });
        self.reader.preview(workloads.into_values().collect()).await;
    }

    /// Finds out which of the writes that `verdict` denies return to an earlier pod template.
    pub async fn detect_rollbacks(&mut self, verdict: &Verdict) {
        let changes = self.writes.values_mut().map(|write| &mut write.change);
        detect_rollbacks(self.reader, changes.collect(), verdict).await;
    }

    pub fn judge(&self) -> (EndState, Verdict) {
        let (end, mut verdict) = self.look(|view, unread| {
            let end = self.end_state(view);
            let unread = end.changes().after(view, unread);
            let verdict = self.policy.judge_changes(end.changes(), view, unread);
            (end, verdict)
        });
        for judged in &mut verdict.findings {
            if let Some(doubt) = self.doubt_about(&judged.finding) {
                judged.soften(doubt);
            }
        }
        (end, verdict)
    }

    /// Why a finding may not come true, where Helm's previous revision is unknown.
    fn doubt_about(&self, finding: &Finding) -> Option<Softened> {
        let may_delete_anything = self.apply.helm.is_some_and(|helm| helm.previous.is_none());
        // An object that was made again by hand has lost Helm's annotations.
        let may_be_deleted = |Site { object, .. }: &Site| {
            !self.writes.contains_key(&object.id)
                && object.release.is_none()
                && object.owner.is_none()
                && object.id.kind.is_autoscaler()
        };
        let is_guessed = |site: &Site| match self.writes.get(&site.object.id) {
            Some(write) if site.field == Field::REPLICAS => write.is_template_in_doubt,
            Some(write) => write.are_facts_in_doubt,
            None => false,
        };
        if may_delete_anything && finding.fault.sites().any(may_be_deleted) {
            Some(Softened::ApplyOrder)
        } else if finding.fault.sites().any(is_guessed) {
            Some(Softened::UnknownRevision)
        } else {
            None
        }
    }

    /// Looks at the stored objects, in the namespace and the environment that the manifests leave.
    /// `look` also gets a way to tell which kinds that matter could not be read.
    pub fn look<T>(&self, look: impl FnOnce(&View, &dyn Fn(&View) -> Kinds) -> T) -> T {
        self.reader.look_with_evidence(|stored, evidence| {
            let mut environment = stored.environment.clone();
            self.manifests.add_installs_to(&mut environment);
            let namespace = applied_namespace(
                stored.namespace,
                self.manifests.namespace_named(stored.namespace.name()),
            );
            let view = View {
                namespace: &namespace,
                environment: &environment,
                ..stored.clone()
            };
            look(&view, &|view| evidence.unread(view))
        })
    }

    fn end_state(&self, before: &View) -> EndState {
        let mut end = EndState {
            writes: self
                .writes
                .values()
                .map(|write| write.change.clone())
                .collect(),
            deleted: self.dropped(before),
            kept_counts: BTreeSet::new(),
            is_by_helm: self.apply.is_by_helm(self.policy),
        };
        let can_preserve = before.environment.may_preserve_replicas();
        let outlooks: Vec<(bool, bool)> = end.changes().after(before, |after| {
            let outlook = |change: &Change| {
                let meta = change.object.meta();
                let turns_on = after.is_autoscaled(&meta.id) && !before.is_autoscaled(&meta.id);
                // Only a Helm release tells the webhook of an HPA that is yet to be written.
                let is_hpa_late =
                    turns_on && !end.is_by_helm && self.precedes_its_hpas(meta, after);
                let at_its_write = if is_hpa_late { before } else { after };
                (
                    turns_on,
                    can_preserve && is_preserved(self.policy, change, at_its_write),
                )
            };
            end.writes.iter().map(outlook).collect()
        });
        for ((change, planned), (turns_on, is_preserved)) in end
            .writes
            .iter_mut()
            .zip(self.writes.values())
            .zip(outlooks)
        {
            if turns_on {
                change.count_purpose = CountPurpose::TurnsAutoscalingOn;
            } else if planned.is_count_in_doubt {
                change.keep_count();
            }
            if is_preserved && super::preserve::changed_count(change).is_some() {
                change.keep_count();
                end.kept_counts.insert(change.object.id().clone());
            }
        }
        end
    }

    /// In the manifests, which kubectl applies in their order.
    fn precedes_its_hpas(&self, workload: &Meta, view: &View) -> bool {
        let position = |id| self.writes.get(id).map(|it| it.item.position());
        let hpas = view.autoscalers(&workload.id);
        hpas.iter()
            .all(|hpa| position(&workload.id) <= position(&hpa.meta.id))
    }

    /// The stored objects that Helm deletes: those of the previous revision that this one lacks.
    fn dropped(&self, view: &View) -> BTreeSet<ObjectRef> {
        let Some(helm) = self.apply.helm else {
            return BTreeSet::new();
        };
        let is_dropped = |meta: &&Meta| {
            let was_in_release = match helm.previous {
                Some(previous) => previous.outline(meta).is_some(),
                // A ReplicaSet inherits its Deployment's annotations.
                None => meta.release() == Some(helm.release) && meta.controller.is_none(),
            };
            was_in_release && !meta.is_kept_by_helm()
        };
        // Autoscalers are looked at whatever their annotations, since one that was made again by
        // hand would otherwise get its successor denied.
        let annotated = view.in_release(helm.release).into_iter().map(Object::meta);
        let autoscalers = self.writes.values().flat_map(|write| {
            let object = &write.change.object;
            view.referrers::<Hpa>(object.get::<Hpa>().map_or(object.id(), |hpa| &hpa.target))
        });
        let mut dropped: BTreeSet<ObjectRef> = annotated
            .chain(autoscalers.map(|hpa| &hpa.meta))
            .filter(|meta| !self.writes.contains_key(&meta.id))
            .filter(is_dropped)
            .map(|meta| meta.id.clone())
            .collect();
        // A ScaledObject takes its HPA with it.
        let scaled_objects = dropped.iter().filter_map(|id| view.get::<Hpa>(id).found());
        let hpas: Vec<ObjectRef> = scaled_objects
            .filter_map(Hpa::hpa_id)
            .filter(|id| !self.writes.contains_key(id))
            .collect();
        dropped.extend(hpas);
        dropped
    }
}

/// An apply leaves the labels and annotations that were set by hand.
fn applied_namespace(live: &Namespace, written: Option<&Namespace>) -> Namespace {
    let Some(written) = written else {
        return live.clone();
    };
    let union = |new: &Labels, old: &Labels| {
        new.iter()
            .chain(old.iter().filter(|(key, _)| !new.has(key)))
            .collect()
    };
    Namespace {
        labels: union(&written.labels, &live.labels),
        annotations: union(&written.annotations, &live.annotations),
        rule_levels: written
            .rule_levels
            .as_ref()
            .or(live.rule_levels.as_ref())
            .cloned(),
        ..live.clone()
    }
}
