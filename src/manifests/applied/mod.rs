//! What the API server will hold once a manifest is applied over the stored object.
//!
//! A field that the manifest sets is written. One that it does not set goes if this applier had set
//! it, and stays otherwise. [`Applier`] names the ways to know which.

mod merge;
mod outline;
mod template;
#[cfg(test)]
mod tests;

use serde_json::{Value, json};

use self::merge::{Merge, Owners, fields_of};
pub use self::outline::outline_of;
pub use self::template::is_within;
use crate::model::{Kind, Outline, keys};

/// The field manager of a plain `kubectl apply`.
pub const KUBECTL: &str = "kubectl-client-side-apply";

#[derive(Clone, Copy)]
pub enum Applier<'a> {
    /// `kubectl apply`, which keeps the previous manifest in an annotation.
    Kubectl,
    /// Helm without server-side apply, with the outline of the previous revision's manifest.
    Helm(&'a Outline),
    /// Anything else, known in `managedFields` by the managers that pass this test.
    Managers(&'a dyn Fn(&str) -> bool),
}

pub struct Applied {
    pub object: Value,
    /// Whether anything in the pod template is known to change.
    pub changes_template: bool,
    /// False where the previous manifest had to be guessed. A client-side applier's entry in
    /// `managedFields` also holds the API server's defaults, and the fields of failed revisions.
    pub is_exact: bool,
}

impl Applied {
    pub fn new(kind: Kind, written: &Value, stored: &Value, applier: Applier) -> Self {
        let mut applied = match applier {
            Applier::Kubectl => Self::by_kubectl(kind, written, stored),
            Applier::Helm(previous) => Self::by_helm(kind, written, stored, previous),
            Applier::Managers(is_applier) => Self::by_managers(kind, written, stored, is_applier),
        };
        applied.changes_template |= !is_within(template_of(&applied.object), template_of(stored));
        applied
    }

    fn by_kubectl(kind: Kind, written: &Value, stored: &Value) -> Self {
        let annotation = stored["metadata"]["annotations"][keys::LAST_APPLIED].as_str();
        let previous: Value = annotation
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default();
        Self {
            object: Merge::client_side(kind).of(
                &as_sent(written),
                stored,
                &Owners::one(&fields_of(&previous)),
            ),
            changes_template: template::drops_a_field(template_of(&previous), template_of(written)),
            is_exact: true,
        }
    }

    fn by_helm(kind: Kind, written: &Value, stored: &Value, previous: &Outline) -> Self {
        let fields = outline::fields_in(stored, previous);
        let mut sent = as_sent(written);
        // Helm patches a custom resource from manifest to manifest, without a look at what is
        // stored. So it does not send a value that both have.
        if kind.is_custom_resource() {
            outline::keep_unchanged_values(&mut sent, stored, previous);
        }
        Self {
            object: Merge::client_side(kind).of(&sent, stored, &Owners::one(&fields)),
            changes_template: previous.template != outline::template_digest(written),
            is_exact: true,
        }
    }

    fn by_managers(
        kind: Kind,
        written: &Value,
        stored: &Value,
        is_applier: &dyn Fn(&str) -> bool,
    ) -> Self {
        let (mut owners, mut is_exact, mut changes_template) = (Owners::default(), true, false);
        let entries = stored["metadata"]["managedFields"].as_array();
        for entry in entries.into_iter().flatten() {
            let fields = &entry["fieldsV1"];
            if !entry["manager"].as_str().is_some_and(is_applier) || !entry["subresource"].is_null()
            {
                owners.others.push(fields);
                continue;
            }
            owners.applier.push(fields);
            if entry["operation"] == "Apply" {
                let owned = &fields["f:spec"]["f:template"];
                changes_template |= template::drops_an_owned_field(
                    owned,
                    template_of(written),
                    template_of(stored),
                );
            } else {
                is_exact = false;
            }
        }
        Self {
            object: Merge::server_side(kind).of(written, stored, &owners),
            changes_template,
            is_exact,
        }
    }
}

/// kubectl and Helm add annotations of their own, so they never remove that map whole.
fn as_sent(manifest: &Value) -> Value {
    let mut sent = manifest.clone();
    if let Some(metadata) = sent.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.entry("annotations").or_insert(json!({}));
    }
    sent
}

pub fn template_of(workload: &Value) -> &Value {
    &workload["spec"]["template"]
}
