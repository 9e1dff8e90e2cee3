//! Lays the files over a live cluster, and judges each object as the webhook would judge its write.

use std::collections::BTreeMap;

use super::applied::{self, Details};
use super::{Item, Manifests};
use crate::audit::load::{Cluster, Loaded};
use crate::model::{Hpa, Kind, Kinds, Labels, Namespace, PodWebhooks, keys};
use crate::policy::{Change, Judged, Mode, Policy, Softened};
use crate::report::{Failure, Report};
use crate::rules::{Identity, Level, RuleId};
use crate::snapshot::{Inventory, KindStatus, Layer, View, Writer};
use crate::webhook::JUDGED;

impl Manifests {
    /// `manager` is the field manager that will apply the files.
    pub async fn predict(&self, cluster: &Cluster, policy: &Policy, manager: &str) -> Report {
        let (mut report, mut findings) = (self.report(), Vec::new());
        for (name, items) in self.by_namespace() {
            if !items.iter().any(|item| JUDGED.contains(item.object.id().kind)) {
                continue;
            }
            let targets = items.iter().filter_map(|item| Some(item.object.get::<Hpa>()?.target.clone()));
            let loaded = cluster.with_targets(cluster.namespace(name).await, targets).await;
            let changes = self.changes(cluster, &loaded.view(), &items, manager, &mut report).await;
            findings.extend(self.verdicts(&loaded, &changes, policy, &mut report));
        }
        report.findings = self.entries(findings);
        report.notes.extend(cluster.passed_over());
        report
    }

    async fn changes(
        &self,
        cluster: &Cluster,
        live: &View<'_>,
        items: &[&Item],
        manager: &str,
        report: &mut Report,
    ) -> Vec<Change> {
        let (mut changes, mut detailed) = (Vec::new(), Vec::new());
        for item in items {
            let id = item.object.id();
            let stored = live.object(id).found();
            let mut details = None;
            match stored {
                // Only its /scale knows its selector.
                Some(_) if id.kind == Kind::Other => continue,
                Some(stored) if Details::matter(item, stored, manager) => {
                    match cluster.stored_json(live.namespace.name(), id).await {
                        Ok(json) => details = json.map(Details::of),
                        Err(error) => report.errors.push(Failure::new(format!("cannot read {id}: {error}"))),
                    }
                }
                _ => {}
            }
            let over = |stored| applied::over(item, stored, details.as_ref().unwrap_or(&Details::default()), manager);
            changes.push(Change {
                object: stored.map_or_else(|| item.object.clone(), over),
                stored: stored.cloned(),
                changes_template: false,
                writer: Writer { user: "this apply".to_owned(), manager: Some(manager.to_owned()) },
                dry_run: false,
            });
            detailed.push(details.map(|details| (*item, details)));
        }
        self.revisit(detailed.iter().map(|detailed| Some(detailed.as_ref()?.0)), |index, _, found| {
            if let (Some((_, details)), Some(template)) = (&detailed[index], found.node.get(&["spec", "template"])) {
                changes[index].changes_template = details.template_differs_from(&template.to_json());
            }
        });
        changes
    }

    fn verdicts(&self, loaded: &Loaded, changes: &[Change], policy: &Policy, report: &mut Report) -> Vec<Judged> {
        let stored = loaded.view();
        let mut environment = stored.environment.clone();
        self.add_installs_to(&mut environment);
        let namespace = applied_namespace(stored.namespace, self.namespace_named(stored.namespace.name()));
        let live = View { namespace: &namespace, environment: &environment, ..stored };
        let written: Inventory = changes.iter().map(|change| change.object.clone()).collect();
        let view = live.under(Layer::new(&written, Kinds::NONE));
        let unread = loaded.unread(&view);

        let mut worst = BTreeMap::<Identity, Judged>::new();
        let (mut exempted, mut notices) = (BTreeMap::new(), Vec::new());
        for change in changes.iter().filter(|change| JUDGED.contains(change.object.id().kind)) {
            let verdict = policy.judge(change, &view, unread);
            // Where either of two writes is enough to bring a fault about, each would blame the other.
            let in_doubt = verdict.findings.iter().any(|judged| judged.softened == Some(Softened::Existing));
            let alone = if in_doubt { policy.judge(change, &live, unread).findings } else { Vec::new() };
            for judged in verdict.findings.into_iter().filter(|judged| !awaits_its_scale(judged, &view, &written)) {
                let identity = judged.finding.identity();
                let denied_alone =
                    alone.iter().find(|alone| alone.level > judged.level && alone.finding.identity() == identity);
                let judged = denied_alone.filter(|_| !judged.finding.fault.advisory).cloned().unwrap_or(judged);
                if worst.get(&identity).is_none_or(|known| (known.level, known.is_new) < (judged.level, judged.is_new))
                {
                    worst.insert(identity, judged);
                }
            }
            exempted.extend(verdict.exempted.into_iter().map(|(rule, by)| ((rule, by.id.clone()), (rule, by))));
            notices.extend(verdict.notices);
        }
        notices.sort();
        notices.dedup();
        report.notes.extend(notices);
        report.exempted.extend(exempted.into_values());

        let mut findings: Vec<Judged> = worst.into_values().collect();
        heed_preservation(&view, &mut findings, report);
        self.name_limits(loaded, &view, &written, report);
        let (name, mode) = (namespace.name(), policy.mode(&namespace));
        if mode != Mode::Enforce && findings.iter().any(|judged| judged.level == Level::Deny) {
            let mode = mode.as_str();
            report.notes.push(format!(
                "namespace {name} is in mode {mode}, so the webhook admits these until it is in enforce"
            ));
        }
        findings
    }

    /// Says where the prediction stands on less than the webhook would see.
    fn name_limits(&self, loaded: &Loaded, view: &View, written: &Inventory, report: &mut Report) {
        let name = view.namespace.name();
        if !loaded.exists() && self.namespace_named(name).is_none() {
            report.notes.push(format!("namespace {name} does not exist, and was taken to be empty"));
        }
        for (kind, error) in loaded.gaps(view) {
            let message = format!("cannot read {}, needed for {name}: {error}", kind.resource());
            // Without the stored object, an update would be judged as a create.
            let essential = kind == Kind::Hpa || (JUDGED.contains(kind) && written.iter().any(|o| o.id().kind == kind));
            if essential || !error.is(403) {
                report.errors.push(Failure::new(message))
            } else {
                report.notes.push(message)
            }
        }
    }
}

/// An apply leaves the labels and annotations that were set by hand.
fn applied_namespace(live: &Namespace, written: Option<&Namespace>) -> Namespace {
    let Some(written) = written else { return live.clone() };
    let union = |new: &Labels, old: &Labels| new.iter().chain(old.iter().filter(|(key, _)| !new.has(key))).collect();
    Namespace {
        labels: union(&written.labels, &live.labels),
        annotations: union(&written.annotations, &live.annotations),
        rule_levels: written.rule_levels.as_ref().or(live.rule_levels.as_ref()).cloned(),
        ..live.clone()
    }
}

/// A custom resource that is not stored yet has no `/scale`, so its lack of a selector means nothing.
fn awaits_its_scale(judged: &Judged, view: &View, written: &Inventory) -> bool {
    let fault = &judged.finding.fault;
    let target = view.get::<Hpa>(&fault.subject.object.id).found().map(|hpa| &hpa.target);
    let kind = target.filter(|target| written.get(target).is_some()).and_then(|target| target.other.as_deref());
    (judged.finding.rule == RuleId::UnscalableTarget && fault.advisory)
        && kind.is_some_and(|kind| matches!(view.environment.kind_status(kind), KindStatus::Served(_)))
}

/// With replica preservation the live count is put back before the write is judged.
fn heed_preservation(view: &View, findings: &mut Vec<Judged>, report: &mut Report) {
    let mut webhooks = view.environment.all::<PodWebhooks>(Kind::PodWebhooks).flat_map(|config| &config.webhooks);
    let installed = webhooks.any(|webhook| webhook.name.ends_with("hpa-guard.io"))
        || !view.environment.covers.contains(Kind::PodWebhooks);
    if installed && view.namespace.labels.get(keys::REPLICAS) == Some("preserve") {
        let kept = findings.extract_if(.., |judged| judged.finding.rule == RuleId::ReplicasOverwrite);
        report.notes.extend(kept.map(|judged| {
            let workload = &judged.finding.fault.subject.object;
            format!(
                "{} will keep its live replica count, as namespace {} preserves it",
                workload.id, workload.namespace
            )
        }));
    }
}
