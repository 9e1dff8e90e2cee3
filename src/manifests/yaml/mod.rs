//! A document as a tree that knows its positions, read as kubectl reads it.

mod build;
mod patch;
mod splice;
mod style;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::rc::Rc;

pub use build::parse;
pub use patch::{PatchError, patch, path_to, value_at};
use serde_json::{Number, Value};

/// Whose YAML it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    File,
    /// What Helm has accepted already, so a repeated key is worth no word. It may be read inside
    /// the server, and has a lower limit.
    Release,
    /// A file that is no manifest, in which a repeated key is no sign of a missing `---`.
    Settings,
}

impl Dialect {
    fn max_values(self) -> usize {
        match self {
            Dialect::File | Dialect::Settings => 4_000_000,
            Dialect::Release => 150_000,
        }
    }
}

/// Bytes of a document, and the line (from 1) and column (from 0) at which they start.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub start: usize,
    pub end: usize,
    pub line: usize,
    pub column: usize,
}

/// Cheap to clone, so an alias costs nothing until the tree becomes JSON.
#[derive(Clone, Debug)]
pub struct Node<'a> {
    pub span: Span,
    content: Content<'a>,
}

#[derive(Clone, Debug)]
pub(super) enum Content<'a> {
    Null,
    Bool(bool),
    Number(Number),
    Text(Cow<'a, str>),
    List(Rc<[Node<'a>]>),
    Map(Rc<[Pair<'a>]>),
}

#[derive(Clone, Debug)]
pub struct Pair<'a> {
    key: Cow<'a, str>,
    /// From the key to the end of the value.
    pub span: Span,
    pub value: Node<'a>,
}

impl<'a> Node<'a> {
    /// To Kubernetes a null is an absent field.
    pub fn pair(&self, key: &str) -> Option<&Pair<'a>> {
        self.pairs().find(|pair| pair.key == key)
    }

    fn pairs(&self) -> impl Iterator<Item = &Pair<'a>> {
        let pairs = if let Content::Map(pairs) = &self.content {
            &**pairs
        } else {
            &[]
        };
        pairs
            .iter()
            .filter(|pair| !matches!(pair.value.content, Content::Null))
    }

    pub fn get(&self, path: &[&str]) -> Option<&Node<'a>> {
        path.iter()
            .try_fold(self, |node, key| Some(&node.pair(key)?.value))
    }

    pub fn text(&self, path: &[&str]) -> Option<&str> {
        if let Content::Text(text) = &self.get(path)?.content {
            Some(text)
        } else {
            None
        }
    }

    pub fn items(&self) -> &[Node<'a>] {
        if let Content::List(items) = &self.content {
            items
        } else {
            &[]
        }
    }

    pub fn to_json_with_nulls(&self) -> Value {
        match &self.content {
            Content::List(items) => items.iter().map(Node::to_json_with_nulls).collect(),
            Content::Map(pairs) => (pairs.iter())
                .map(|pair| (&*pair.key, pair.value.to_json_with_nulls()))
                .collect(),
            _ => self.to_json(),
        }
    }

    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Null => Value::Null,
            Content::Bool(value) => (*value).into(),
            Content::Number(number) => number.clone().into(),
            Content::Text(text) => (**text).into(),
            Content::List(items) => items.iter().map(Node::to_json).collect(),
            Content::Map(_) => self
                .pairs()
                .map(|pair| (&*pair.key, pair.value.to_json()))
                .collect(),
        }
    }
}
