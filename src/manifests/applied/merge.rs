//! Merges a manifest into the stored object, given who has set each field.

use serde_json::{Map, Value, json};

use crate::model::Kind;

/// The lists that a built-in kind merges by their items' names. Any other is replaced whole.
pub(super) const NAMED_LISTS: [&str; 4] = ["containers", "initContainers", "volumes", "env"];

/// Who has set one field, each as its entry in the format of `managedFields`.
#[derive(Default)]
pub(super) struct Owners<'a> {
    pub applier: Vec<&'a Value>,
    pub others: Vec<&'a Value>,
}

impl<'a> Owners<'a> {
    pub fn one(applier: &'a Value) -> Self {
        Self {
            applier: vec![applier],
            others: Vec::new(),
        }
    }

    fn of(&self, key: &str) -> Self {
        let descend =
            |entries: &[&'a Value]| entries.iter().filter_map(|entry| entry.get(key)).collect();
        Self {
            applier: descend(&self.applier),
            others: descend(&self.others),
        }
    }

    fn is_only_the_applier(&self) -> bool {
        !self.applier.is_empty() && self.others.is_empty()
    }
}

pub(super) struct Merge {
    /// A client-side patch removes a map whole, with whatever others have added to it.
    removes_whole_maps: bool,
    merges_named_lists: bool,
}

impl Merge {
    pub fn client_side(kind: Kind) -> Self {
        Self {
            removes_whole_maps: true,
            ..Self::server_side(kind)
        }
    }

    pub fn server_side(kind: Kind) -> Self {
        Self {
            removes_whole_maps: false,
            merges_named_lists: !kind.is_custom_resource(),
        }
    }

    pub fn of(&self, written: &Value, stored: &Value, owners: &Owners) -> Value {
        self.field("", written, stored, owners)
    }

    /// A null stands for an absent field, in the result too.
    fn field(&self, name: &str, written: &Value, stored: &Value, owners: &Owners) -> Value {
        let is_named_list = self.merges_named_lists && NAMED_LISTS.contains(&name);
        match (written, stored) {
            (Value::Object(_), _) if name == "selector" => written.clone(),
            (Value::Null, _) if self.removes_whole_maps && owners.is_only_the_applier() => {
                Value::Null
            }
            (Value::Object(_) | Value::Null, Value::Object(stored)) => {
                self.map(written, stored, owners)
            }
            (Value::Array(_) | Value::Null, Value::Array(stored)) if is_named_list => {
                let written = written.as_array().map_or(&[][..], Vec::as_slice);
                self.named_list(written, stored, owners)
            }
            (Value::Null, _) if owners.is_only_the_applier() => Value::Null,
            (Value::Null, _) => stored.clone(),
            _ => written.clone(),
        }
    }

    fn map(&self, written: &Value, stored: &Map<String, Value>, owners: &Owners) -> Value {
        let mut merged = written.as_object().cloned().unwrap_or_default();
        for (key, stored) in stored {
            let owners = owners.of(&field_key(key));
            merged.insert(key.clone(), self.field(key, &written[key], stored, &owners));
        }
        merged.retain(|_, value| !value.is_null());
        if merged.is_empty() && written.is_null() && !stored.is_empty() {
            Value::Null
        } else {
            merged.into()
        }
    }

    fn named_list(&self, written: &[Value], stored: &[Value], owners: &Owners) -> Value {
        let by_name: foldhash::HashMap<String, &Value> =
            stored.iter().map(|item| (item_key(item), item)).collect();
        let written_names: foldhash::HashSet<String> = written.iter().map(item_key).collect();
        let mut merged = Vec::new();
        for item in written {
            let key = item_key(item);
            let stored = by_name.get(&key).copied().unwrap_or(&Value::Null);
            merged.push(self.of(item, stored, &owners.of(&key)));
        }
        for item in stored {
            let key = item_key(item);
            if !written_names.contains(&key) && owners.of(&key).applier.is_empty() {
                merged.push(item.clone());
            }
        }
        if merged.is_empty() {
            Value::Null
        } else {
            merged.into()
        }
    }
}

pub(super) fn field_key(name: &str) -> String {
    format!("f:{name}")
}

pub(super) fn item_key(item: &Value) -> String {
    format!("k:{}", json!({"name": item["name"]}))
}

/// A manifest's fields, in the format of `managedFields`.
pub(super) fn fields_of(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| (field_key(key), fields_of(field)))
            .collect(),
        Value::Array(items) => items
            .iter()
            .map(|item| (item_key(item), fields_of(item)))
            .collect(),
        _ => json!({}),
    }
}
