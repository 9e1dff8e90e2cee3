//! Turns edits into one line for a shell. Every word in it is quoted as it needs to be.

use serde_json::{Value, json};

use super::edit::{Action, Edit, FieldChange, NewResources, Operation, PathStep};
use crate::model::{Kind, Meta, Resource, Role};
use crate::text::shell_line;

pub(super) fn of(edits: &[Edit]) -> Option<String> {
    // Neighbours that change one object are one patch, so that it is never half changed.
    let is_one_patch =
        |a: &Edit, b: &Edit| a.object.id == b.object.id && is_patch(a) && is_patch(b);
    let commands = Vec::from_iter(edits.chunk_by(is_one_patch).map(command));
    (!commands.is_empty()).then(|| commands.join(" && "))
}

fn is_patch(edit: &Edit) -> bool {
    match &edit.action {
        // `kubectl set resources` knows neither custom resources nor, before 1.30, sidecars.
        Action::SetResources(new) => {
            edit.object.id.kind.is_custom_resource() || new.container.role != Role::App
        }
        _ => true,
    }
}

fn command(edits: &[Edit]) -> String {
    let Edit { object, action } = &edits[0];
    match action {
        Action::SetResources(new) if !is_patch(&edits[0]) => set_resources(object, new),
        _ => patch(
            object,
            &Vec::from_iter(edits.iter().flat_map(changes_to_stored)),
        ),
    }
}

fn kubectl<'a>(verb: &'a str, object: &Meta, flags: impl IntoIterator<Item = &'a str>) -> String {
    let target = object.id.for_kubectl_short();
    let words = ["kubectl"].into_iter().chain(verb.split(' '));
    let words = words.chain([&*target, "-n", &object.namespace]);
    shell_line(
        words
            .map(str::to_owned)
            .chain(flags.into_iter().map(str::to_owned)),
    )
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

fn patch(object: &Meta, changes: &[FieldChange]) -> String {
    let (kind, patch) = match as_merge_patch(changes) {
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
