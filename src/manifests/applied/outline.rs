//! Reduces a manifest to digests, and later asks them what the manifest had.
//!
//! The texts that are hashed here are part of a stored format.

use std::collections::BTreeSet;

use serde_json::Value;

use super::merge::{field_key, item_key};
use super::template_of;
use crate::model::{Digest, Kind, Outline};

pub fn outline_of(kind: Kind, manifest: &Value) -> Outline {
    let mut fields = BTreeSet::new();
    collect("", manifest, kind.is_custom_resource(), &mut fields);
    let replicas = manifest["spec"]["replicas"].as_i64();
    Outline {
        replicas: replicas.and_then(|count| count.try_into().ok()),
        template: template_digest(manifest),
        fields: Some(fields),
    }
}

pub(super) fn template_digest(manifest: &Value) -> Option<Digest> {
    let template = template_of(manifest);
    (!template.is_null()).then(|| Digest::of(&template.to_string()))
}

/// The fields of a map, or the items of a list that rules look into, by their keys in
/// `managedFields`. Any other list counts as one value, which keeps an outline small.
fn children<'a>(path: &str, value: &'a Value) -> Vec<(String, &'a Value)> {
    let has_named_items = ["/f:containers", "/f:initContainers", "/f:volumes"]
        .iter()
        .any(|list| path.ends_with(list));
    match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(name, field)| (field_key(name), field))
            .collect(),
        Value::Array(items) if has_named_items => {
            items.iter().map(|item| (item_key(item), item)).collect()
        }
        _ => Vec::new(),
    }
}

fn collect(path: &str, value: &Value, is_custom: bool, digests: &mut BTreeSet<Digest>) {
    // A merge patch, which is what a custom resource gets, treats every list as one value.
    if is_custom && !value.is_object() {
        digests.insert(value_digest(path, value));
        return;
    }
    for (key, child) in children(path, value) {
        let path = format!("{path}/{key}");
        digests.insert(Digest::of(&path));
        collect(&path, child, is_custom, digests);
    }
}

fn value_digest(path: &str, value: &Value) -> Digest {
    Digest::of(&format!("{path}={value}"))
}

fn has(outline: &Outline, digest: Digest) -> bool {
    (outline.fields.as_ref()).is_some_and(|fields| fields.contains(&digest))
}

/// Those fields of `stored` that the outlined manifest set, in the format of `managedFields`.
pub(super) fn fields_in(stored: &Value, outline: &Outline) -> Value {
    fn below(path: &str, value: &Value, outline: &Outline) -> Value {
        let fields = children(path, value).into_iter();
        let set = fields.filter_map(|(key, child)| {
            let path = format!("{path}/{key}");
            has(outline, Digest::of(&path)).then(|| (key, below(&path, child, outline)))
        });
        set.collect()
    }
    below("", stored, outline)
}

/// Puts the stored value in place of each that the outlined manifest had too.
pub(super) fn keep_unchanged_values(written: &mut Value, stored: &Value, outline: &Outline) {
    fn below(path: &str, written: &mut Value, stored: &Value, outline: &Outline) {
        if let Value::Object(fields) = written {
            for (name, field) in fields {
                let path = format!("{path}/{}", field_key(name));
                below(&path, field, &stored[name], outline);
            }
        } else if has(outline, value_digest(path, written)) {
            written.clone_from(stored);
        }
    }
    below("", written, stored, outline);
}
