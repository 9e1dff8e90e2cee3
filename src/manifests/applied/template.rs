//! Tells whether an apply changes a pod template, which is stored with defaults filled in.

use serde_json::{Map, Value};

use crate::model::Quantity;

/// The fields that hold quantities, which the API server stores in a spelling of its own.
const QUANTITIES: [&str; 5] = ["requests", "limits", "overhead", "sizeLimit", "divisor"];

/// Whether `stored` has all that `written` sets, allowing for defaults and for other spellings of a
/// quantity.
pub fn is_within(written: &Value, stored: &Value) -> bool {
    is_within_as(written, stored, false)
}

fn is_within_as(written: &Value, stored: &Value, is_quantity: bool) -> bool {
    let quantity = |value: &Value| serde_json::from_value::<Quantity>(value.clone()).ok();
    match (written, stored) {
        (Value::Object(fields), _) => fields.iter().all(|(key, field)| {
            let is_quantity = is_quantity || QUANTITIES.contains(&key.as_str());
            is_within_as(field, &stored[key], is_quantity)
        }),
        (Value::Array(items), Value::Array(stored)) => {
            let mut pairs = items.iter().zip(stored);
            items.len() == stored.len() && pairs.all(|(item, stored)| is_within(item, stored))
        }
        // The API server leaves out what is empty.
        (Value::Array(items), Value::Null) => items.is_empty(),
        (_, Value::Null) => written.is_null() || written == "" || written == false || written == 0,
        _ if is_quantity && quantity(written).is_some() => quantity(written) == quantity(stored),
        _ => written == stored,
    }
}

/// Whether the `previous` manifest sets a field that the `written` one does not.
pub(super) fn drops_a_field(previous: &Value, written: &Value) -> bool {
    match previous {
        Value::Object(fields) => fields
            .iter()
            .any(|(key, field)| drops_a_field(field, &written[key])),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .any(|(index, item)| drops_a_field(item, &written[index])),
        _ => written.is_null() && !previous.is_null(),
    }
}

/// The same, where only the applier's entry in `managedFields` tells of its previous manifest.
pub(super) fn drops_an_owned_field(owned: &Value, written: &Value, stored: &Value) -> bool {
    let Value::Object(owned) = owned else {
        return false;
    };
    if written.is_null() {
        return drops_a_field(stored, written);
    }
    // A list or a map that is owned as a whole. `resources: {}` looks the same, and owns nothing.
    if owned.is_empty() {
        return written != &Value::Object(Map::new()) && drops_a_field(stored, written);
    }
    owned.iter().any(|(key, below)| match key.split_once(':') {
        Some(("f", name)) => drops_an_owned_field(below, &written[name], &stored[name]),
        Some(("k", key)) => drops_an_owned_field(below, item(written, key), item(stored, key)),
        _ => false,
    })
}

/// The item of `list` that has these key fields. A manifest may leave one to its default, as it
/// does a port's protocol.
fn item<'a>(list: &'a Value, key: &str) -> &'a Value {
    let key: Map<String, Value> = serde_json::from_str(key).unwrap_or_default();
    let has_key = |item: &&Value| {
        key.iter()
            .all(|(field, value)| item[field].is_null() || item[field] == *value)
    };
    let mut items = list.as_array().into_iter().flatten();
    items.find(has_key).unwrap_or(&Value::Null)
}
