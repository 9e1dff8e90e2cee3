//! Turns edits into one line for a shell. Every word in it is quoted as it needs to be.

use serde_json::{Value, json};

use super::edit::{Action, Edit, NewResources};
use super::fields::{FieldChange, Operation, PathStep};
use crate::model::{Kind, Meta, Resource, Role};
use crate::text::shell_line;

pub(super) fn of(edits: &[Edit]) -> Option<String> {
    // Neighbours that change one object are one patch, so that it is never half changed.
    let is_one_patch =
        |a: &Edit, b: &Edit| a.object.id == b.object.id && is_patch(a) && is_patch(b);
    let commands = edits.chunk_by(is_one_patch).map(|edits| match edits {
        [edit] => of_one(edit),
        _ => patch(&edits[0].object, edits),
    });
    (!edits.is_empty()).then(|| Vec::from_iter(commands).join(" && "))
}

fn is_patch(edit: &Edit) -> bool {
    match &edit.action {
        // `kubectl set resources` knows neither custom resources nor, before 1.30, sidecars.
        Action::SetResources(new) => {
            edit.object.id.kind.is_custom_resource() || new.container.role != Role::App
        }
        _ => !edit.changes().is_empty(),
    }
}

pub(super) fn of_one(edit: &Edit) -> String {
    let object = &edit.object;
    match &edit.action {
        Action::SetResources(new) if !is_patch(edit) => set_resources(object, new),
        Action::Scale(count) => kubectl("scale", object, [&*format!("--replicas={count}")]),
        Action::Restart => kubectl("rollout restart", object, []),
        Action::Delete => kubectl("delete", object, []),
        Action::ForgetReplicas => forget_replicas(object),
        Action::HandOverReplicas(count) => hand_over_replicas(object, *count),
        _ => patch(object, std::slice::from_ref(edit)),
    }
}

/// `kubectl VERB KIND/NAME -n NAMESPACE FLAGS`. A manifest may leave its namespace open.
pub fn kubectl<'a>(verb: &str, object: &Meta, flags: impl IntoIterator<Item = &'a str>) -> String {
    let target = object.id.for_kubectl_short();
    let mut words = vec!["kubectl"];
    words.extend(verb.split(' '));
    words.push(&target);
    if !object.namespace.is_empty() {
        words.extend(["-n", &object.namespace]);
    }
    for flag in flags {
        words.push(flag);
    }
    shell_line(words)
}

fn forget_replicas(workload: &Meta) -> String {
    let steps = [
        &kubectl("apply view-last-applied", workload, ["-o", "json"]),
        r#"kubectl patch --local -f - --type merge -p '{"spec":{"replicas":null}}' -o json"#,
        "kubectl apply set-last-applied -f -",
    ];
    steps.join(" | ")
}

fn hand_over_replicas(Meta { id, namespace, .. }: &Meta, count: i32) -> String {
    let manifest = json!({
        "apiVersion": id.kind.api_version(),
        "kind": id.kind_name(),
        "metadata": {"name": id.name, "namespace": namespace},
        "spec": {"replicas": count},
    });
    let echo = shell_line(["echo", &manifest.to_string()]);
    format!("{echo} | kubectl apply --server-side --field-manager=hpa-handover -f -")
}

fn set_resources(object: &Meta, new: &NewResources) -> String {
    let mut flags = vec!["-c".to_owned(), new.container.name.to_string()];
    for amounts in new.amounts().chunk_by(|a, b| a.0 == b.0) {
        let pairs = amounts
            .iter()
            .map(|(_, resource, amount)| format!("{resource}={amount}"));
        flags.extend([
            format!("--{}", amounts[0].0),
            Vec::from_iter(pairs).join(","),
        ]);
    }
    kubectl("set resources", object, flags.iter().map(String::as_str))
}

/// A JSON patch does not make the maps on its way, so it sets a container's `resources` whole.
fn changes_to_stored(edit: &Edit) -> Vec<FieldChange> {
    let Action::SetResources(new) = &edit.action else {
        return edit.changes();
    };
    let mut resources = json!({});
    for (side, amounts) in [
        ("requests", new.resources.requests),
        ("limits", new.resources.limits),
    ] {
        for resource in Resource::BOTH {
            if let Some(amount) = amounts.get(resource) {
                resources[side][resource.as_str()] = amount.to_string().into();
            }
        }
    }
    for other in &new.container.other_resources {
        resources["requests"][&*other.name] = other.request.to_string().into();
        if let Some(limit) = other.limit {
            resources["limits"][&*other.name] = limit.to_string().into();
        }
    }
    let kind: Kind = edit.object.id.kind;
    let mut changes = edit.changes();
    changes.retain(|change| matches!(change.operation, Operation::Expect(_)));
    changes.push(new.container_path(kind).key("resources").set(resources));
    changes
}

fn patch(object: &Meta, edits: &[Edit]) -> String {
    let changes = Vec::from_iter(edits.iter().flat_map(changes_to_stored));
    let (kind, patch) = match as_merge_patch(&changes) {
        Some(merge) => ("merge", merge),
        None => ("json", changes.iter().map(FieldChange::to_json).collect()),
    };
    kubectl("patch", object, ["--type", kind, "-p", &patch.to_string()])
}

/// `None` if a change is inside a list, which a merge patch could only replace whole.
fn as_merge_patch(changes: &[FieldChange]) -> Option<Value> {
    let mut patch = json!({});
    for change in changes {
        let mut field = &mut patch;
        for step in &change.path {
            let PathStep::Key(key) = step else {
                return None;
            };
            field = &mut field[key];
        }
        *field = match &change.operation {
            Operation::Set(value) => value.clone(),
            Operation::Remove => Value::Null,
            Operation::Rename(_) | Operation::Expect(_) => return None,
        };
    }
    Some(patch)
}
