//! Recognizes a write that returns to a pod template which has run before. Such a rollback is
//! never denied.

use std::collections::BTreeSet;

use futures::future::join_all;
use serde_json::Value;

use crate::cluster::Reader;
use crate::manifests::is_within;
use crate::model::{ObjectRef, PodTemplate, Workload};
use crate::policy::{Change, Verdict};

/// How many workloads' histories are read for one verdict.
const MAX_HISTORIES: usize = 32;

/// Reads the history of each workload that `verdict` denies, and sets `is_rollback` on its change.
pub(super) async fn detect_rollbacks(
    reader: &Reader<'_>,
    mut changes: Vec<&mut Change>,
    verdict: &Verdict,
) {
    let denied: BTreeSet<&ObjectRef> = verdict
        .would_deny()
        .flat_map(|finding| finding.fault.sites())
        .map(|site| &site.object.id)
        .collect();
    changes.retain(|change| change.templates.is_some() && denied.contains(change.object.id()));
    changes.truncate(MAX_HISTORIES);
    let mut reads = Vec::new();
    for change in changes {
        reads.push(detect(reader, change));
    }
    join_all(reads).await;
}

async fn detect(reader: &Reader<'_>, change: &mut Change) {
    let written = change
        .object
        .get::<Workload>()
        .and_then(|workload| workload.template.as_ref());
    let stored = change
        .stored
        .as_ref()
        .and_then(|object| object.get::<Workload>());
    let (Some(written), Some(stored), Some(templates)) = (written, stored, &change.templates)
    else {
        return;
    };
    let history = reader.history(stored).await;
    let [current, next] = [&templates.stored, &templates.written]
        .map(|text| serde_json::from_str::<Value>(text).unwrap_or_default());
    change.is_rollback = history
        .into_iter()
        .any(|(facts, earlier)| returns_to(written, (&current, &next), &facts, earlier));
}

/// A manifest lacks the defaults that the earlier template has, so it need only lie within that.
/// Their facts are compared as well, or a template that merely drops a request would pass.
fn returns_to(
    written: &PodTemplate,
    (current, next): (&Value, &Value),
    facts: &PodTemplate,
    mut earlier: Value,
) -> bool {
    // What the controller adds to its copy.
    if let Some(Value::Object(labels)) = earlier.pointer_mut("/metadata/labels") {
        labels.retain(|key, _| !key.ends_with("pod-template-hash"));
    }
    if let Some(fields) = earlier.as_object_mut() {
        fields.remove("$patch");
    }
    let is_current = is_within(&earlier, current) && is_within(current, &earlier);
    !is_current && facts.makes_same_pods(written) && is_within(next, &earlier)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{Kind, Object};

    fn template(image: &str, resources: Value) -> Value {
        json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "app", "image": image, "resources": resources}]}})
    }

    fn is_rollback(stored: Value, written: Value, mut earlier: Value) -> bool {
        let facts = |template: &Value| {
            let object = Object::decode(
                Kind::Deployment,
                &json!({"spec": {"template": template}}).to_string(),
            );
            object
                .unwrap()
                .get::<Workload>()
                .unwrap()
                .template
                .clone()
                .unwrap()
        };
        earlier["metadata"]["labels"]["pod-template-hash"] = "5d4f".into();
        returns_to(
            &facts(&written),
            (&stored, &written),
            &facts(&earlier),
            earlier,
        )
    }

    #[test]
    fn only_the_same_image_with_the_same_requests_is_a_rollback() {
        let (bare, sized) = (
            |image| template(image, json!({})),
            |image| template(image, json!({"requests": {"cpu": 1}})),
        );
        assert!(is_rollback(sized("v2"), bare("v1"), bare("v1")));
        assert!(!is_rollback(sized("v2"), bare("v3"), bare("v1")));
        assert!(!is_rollback(sized("v2"), bare("v1"), sized("v1")));
        assert!(!is_rollback(bare("v1"), bare("v1"), bare("v1")));
    }
}
