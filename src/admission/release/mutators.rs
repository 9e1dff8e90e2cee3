//! A release's manifests are what Helm will send, before any mutating webhook or policy has changed
//! them.

use std::collections::BTreeSet;

use enumset::enum_set;
use futures::future::join_all;
use serde_json::Value;

use crate::admission::Overlay;
use crate::cluster::Reader;
use crate::model::{Kind, Kinds, Labels, MutatingWebhooks, ObjectRef};
use crate::policy::{Softened, Verdict};
use crate::rules::{Field, Finding};

const MUTATORS: Kinds =
    enum_set!(Kind::MutatingWebhooks | Kind::MutatingPolicy | Kind::BetaMutatingPolicy);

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
    join_all(MUTATORS.iter().map(|kind| reader.list(kind))).await;

    let are_unknown = !reader.failed().is_disjoint(MUTATORS);
    let mut mutated = BTreeSet::new();
    overlay.for_each_manifest(&curable, |id, manifest| {
        if are_unknown || has_a_mutator(overlay, id, &manifest) {
            mutated.insert(id.clone());
        }
    });
    for judged in &mut verdict.findings {
        if curable_objects(&judged.finding).any(|id| mutated.contains(id)) {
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
        let configurations = MUTATORS
            .iter()
            .flat_map(|kind| view.environment.all::<MutatingWebhooks>(kind));
        let mut webhooks = configurations.flat_map(|configuration| &configuration.webhooks);
        webhooks.any(|it| {
            !it.is_ours() && it.covers(operation, id.kind) && it.selects(view.namespace, &labels)
        })
    })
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
