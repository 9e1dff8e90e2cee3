//! A release's manifests are what Helm will send, before any mutating webhook or policy has changed
//! them.

use std::collections::BTreeSet;

use futures::future::join_all;
use serde_json::Value;

use crate::admission::Overlay;
use crate::cluster::Reader;
use crate::model::{Labels, MutatingWebhooks, ObjectRef, Workload};
use crate::policy::{Softened, Verdict};
use crate::rules::{Basis, Field, Finding};

/// Makes a warning of each denial that a mutation of a written object could still prevent.
pub(super) async fn leave_to_own_writes(
    reader: &Reader<'_>,
    overlay: &Overlay<'_>,
    verdict: &mut Verdict,
) {
    let curable: BTreeSet<&ObjectRef> = verdict.would_deny().flat_map(curable_objects).collect();
    if curable.is_empty() {
        return;
    }
    let curable = Vec::from_iter(curable.into_iter().cloned());
    join_all(MutatingWebhooks::KINDS.iter().map(|kind| reader.list(kind))).await;

    let are_unknown = !reader.failed().is_disjoint(MutatingWebhooks::KINDS);
    let mut mutated = BTreeSet::new();
    overlay.for_each_manifest(&curable, |id, manifest| {
        if are_unknown || has_a_mutator(overlay, id, &manifest) {
            mutated.insert(id.clone());
        }
    });
    for judged in &mut verdict.findings {
        if curable_objects(&judged.finding).any(|id| mutated.contains(id))
            || awaits_its_preview(reader, overlay, &judged.finding)
        {
            judged.soften(Softened::MayBeMutated);
        }
    }
}

/// The objects in which a finding lies in a setting. Nothing rewrites what an object is, or whom it
/// selects.
fn curable_objects(finding: &Finding) -> impl Iterator<Item = &ObjectRef> {
    let curable = finding.judged_sites().filter(|site| {
        !matches!(
            site.field,
            Field::Name | Field::TARGET | Field::SELECTOR | Field::POD_LABELS
        )
    });
    curable.map(|site| &site.object.id)
}

fn has_a_mutator(overlay: &Overlay, id: &ObjectRef, manifest: &Value) -> bool {
    let is_update = overlay
        .change(id)
        .is_some_and(|change| change.stored.is_some());
    let operation = if is_update { "UPDATE" } else { "CREATE" };
    let labels = labels_as_sent(manifest);
    overlay.look(|view, _| {
        let mut mutators = view.environment.mutators();
        mutators.any(|(_, it)| it.covers(operation, id.kind) && it.selects(view.namespace, &labels))
    })
}

/// The preview fails while the release has yet to create the pod's ServiceAccount, and works by the
/// time that Helm writes the workload.
fn awaits_its_preview(reader: &Reader, overlay: &Overlay, finding: &Finding) -> bool {
    let awaits = |id: &ObjectRef| {
        let workload = overlay
            .change(id)
            .and_then(|it| it.object.get::<Workload>());
        let template = workload.and_then(|it| it.template.as_ref());
        template.is_some_and(|it| {
            !reader.has_previewed(id)
                && reader.look(|view| view.may_have_unknown_mutator(&it.labels))
        })
    };
    reader.previews_pods()
        && finding.fault.basis == Basis::Forecast
        && curable_objects(finding).any(awaits)
}

/// Helm adds one label of its own.
fn labels_as_sent(manifest: &Value) -> Labels {
    const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
    let labels = manifest["metadata"]["labels"]
        .as_object()
        .into_iter()
        .flatten();
    let own = labels
        .filter(|(key, _)| *key != MANAGED_BY)
        .filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)));
    own.chain([(MANAGED_BY, "Helm")]).collect()
}
