//! Changes fields in a document's text, and proves that nothing else changed.

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::splice::splice;
use super::{Content, Dialect, Node, Span, parse};
use crate::rules::{FieldChange, Operation, PathStep};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatchError {
    #[error("the field is not where the fix expects it")]
    Missing,
    #[error("the field is shared through an anchor, an alias or a merge key")]
    Shared,
    #[error("a comment would be lost")]
    Comment,
    #[error("the field is written in a way that cannot be edited exactly")]
    Layout,
}

/// Each path starts with the index of a root, as [`path_to`] gives it.
pub fn patch(text: &str, changes: &[FieldChange]) -> Result<String, PatchError> {
    let mut expected = with_nulls(&tree(text)?);
    let mut edited = text.to_owned();
    for FieldChange { path, operation } in changes {
        if !apply(&mut expected, path, operation).ok_or(PatchError::Missing)? {
            continue;
        }
        if let (Operation::Rename(key), [parent @ .., _]) = (operation, &path[..]) {
            let taken = [parent, &[PathStep::Key((*key).to_owned())]].concat();
            edited = splice(&edited, &tree(&edited)?, &taken, &Operation::Remove)?;
        }
        edited = splice(&edited, &tree(&edited)?, path, operation)?;
    }

    // The whole document is compared, so an anchor cannot carry the edit to a second place.
    let is_json = |text: &str| serde_json::from_str::<IgnoredAny>(text).is_ok();
    let is_exact = tree(&edited).is_ok_and(|tree| with_nulls(&tree) == expected);
    if is_exact && (is_json(&edited) || !is_json(text)) {
        Ok(edited)
    } else if text.contains('&') && text.contains('*') {
        Err(PatchError::Shared)
    } else {
        Err(PatchError::Layout)
    }
}

/// The way from a document's roots to one of its objects, which may be an item of a List.
pub fn path_to(nodes: &[Node], object: &Node) -> Option<Vec<PathStep>> {
    nodes.iter().enumerate().find_map(|(index, node)| {
        let mut path = vec![PathStep::Index(index)];
        if std::ptr::eq(node, object) {
            return Some(path);
        }
        let items = node.get(&["items"]);
        path.extend(items.map(|_| PathStep::Key("items".to_owned())));
        path.extend(path_to(items.unwrap_or(node).items(), object)?);
        Some(path)
    })
}

/// The roots as one list.
fn tree(text: &str) -> Result<Node<'_>, PatchError> {
    let parsed = parse(text, Dialect::File).map_err(|_| PatchError::Layout)?;
    Ok(Node {
        span: Span::default(),
        content: Content::List(parsed.roots.into()),
    })
}

/// A key that an edit left without a value must not pass for an absent one.
fn with_nulls(node: &Node) -> Value {
    match &node.content {
        Content::List(items) => items.iter().map(with_nulls).collect(),
        Content::Map(pairs) => pairs
            .iter()
            .map(|pair| (&*pair.key, with_nulls(&pair.value)))
            .collect(),
        _ => node.to_json(),
    }
}

pub fn value_at<'v>(root: &'v Value, path: &[PathStep]) -> Option<&'v Value> {
    path.iter().try_fold(root, |value, step| match step {
        PathStep::Key(key) => value.get(key),
        PathStep::Index(index) => value.get(index),
    })
}

/// Whether the value changed, or `None` if the operation does not fit it.
fn apply(root: &mut Value, path: &[PathStep], operation: &Operation) -> Option<bool> {
    let (last, parents) = path.split_last()?;
    match (operation, value_at(root, path)) {
        (Operation::Expect(wanted), found) => return (found == Some(wanted)).then_some(false),
        (Operation::Set(wanted), Some(found)) if found == wanted => return Some(false),
        (Operation::Remove, None) => return Some(false),
        (Operation::Set(wanted), _) => *make_path(root, path)? = wanted.clone(),
        (Operation::Remove, Some(_)) => drop(take(make_path(root, parents)?, last)),
        (Operation::Rename(key), _) => {
            let parent = make_path(root, parents)?;
            let value = take(parent, last)?;
            parent.as_object_mut()?.insert((*key).to_owned(), value);
        }
    }
    Some(true)
}

fn make_path<'v>(root: &'v mut Value, path: &[PathStep]) -> Option<&'v mut Value> {
    path.iter().try_fold(root, |value, step| match step {
        PathStep::Key(key) => {
            if value.is_null() {
                *value = json!({});
            }
            Some(value.as_object_mut()?.entry(key).or_insert(Value::Null))
        }
        PathStep::Index(index) => value.get_mut(index),
    })
}

fn take(parent: &mut Value, step: &PathStep) -> Option<Value> {
    match (parent, step) {
        (Value::Object(fields), PathStep::Key(key)) => fields.remove(key),
        (Value::Array(items), PathStep::Index(index)) if *index < items.len() => {
            Some(items.remove(*index))
        }
        _ => None,
    }
}
