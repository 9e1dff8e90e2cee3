//! Makes one change to a document's text, by replacing as few characters as it can.
//!
//! It knows the usual layouts. On any other it may give wrong text, which `patch` then refuses.

use std::ops::Range;

use serde_json::{Value, json};

use super::patch::PatchError;
use super::style::Style;
use super::{Content, Node, Pair, Span};
use crate::manifests::source_file::is_blank;
use crate::rules::{Operation, PathStep};

pub fn splice(
    text: &str,
    root: &Node,
    path: &[PathStep],
    operation: &Operation,
) -> Result<String, PatchError> {
    let style = Style {
        is_json: false,
        indent: 2,
    };
    let mut editor = Editor { text, style };
    let (mut parent, mut node, mut pair, mut rest) = (root, root, None, path);
    while let [step, later @ ..] = rest
        && let Some((child, its_pair)) = child(node, step)
    {
        let is_inherited = its_pair.is_some_and(|it| it.span.start < node.span.start);
        if is_inherited || editor.after(child.span.start).starts_with('*') {
            return Err(PatchError::Shared);
        }
        (parent, node, pair, rest) = (node, child, its_pair, later);
        editor.adopt_style(node, pair);
    }

    let edited = match (operation, rest) {
        (Operation::Expect(_), _) | (Operation::Remove, [_, ..]) => Some(text.to_owned()),
        (Operation::Remove, []) if !editor.is_flow(parent) && entries(parent).len() == 1 => {
            // A block cannot be empty.
            let empty = pair.map_or(json!([]), |_| json!({}));
            let path = path.split_last().map_or(path, |(_, parents)| parents);
            return splice(text, root, path, &Operation::Set(empty));
        }
        (Operation::Remove, []) => editor.remove(parent, pair.map_or(node.span, |it| it.span)),
        (Operation::Rename(key), []) => pair.and_then(|pair| editor.rename(pair, key)),
        (Operation::Rename(_), _) => None,
        (Operation::Set(value), _) => {
            let value = nested(rest, value).ok_or(PatchError::Missing)?;
            let is_collection = matches!(node.content, Content::Map(_) | Content::List(_));
            if !rest.is_empty() && is_collection {
                editor.insert(node, &value)
            } else if is_collection && editor.has_comment(node, pair) {
                return Err(PatchError::Comment);
            } else {
                editor.set(parent, node, pair, &value)
            }
        }
    };
    edited.ok_or(PatchError::Layout)
}

/// Unlike `Node::pair`, this finds a key whose value is null.
fn child<'n, 'a>(
    node: &'n Node<'a>,
    step: &PathStep,
) -> Option<(&'n Node<'a>, Option<&'n Pair<'a>>)> {
    match (&node.content, step) {
        (Content::Map(pairs), PathStep::Key(key)) => {
            let pair = pairs.iter().find(|pair| pair.key == **key)?;
            Some((&pair.value, Some(pair)))
        }
        (Content::List(items), PathStep::Index(index)) => Some((items.get(*index)?, None)),
        _ => None,
    }
}

/// The pairs or items that are written inside a collection.
fn entries(node: &Node) -> Vec<Span> {
    let mut spans = match &node.content {
        Content::Map(pairs) => Vec::from_iter(pairs.iter().map(|pair| pair.span)),
        _ => Vec::from_iter(node.items().iter().map(|item| item.span)),
    };
    spans.retain(|span| span.start >= node.span.start);
    spans
}

/// The value inside the maps that lead to it.
fn nested(path: &[PathStep], value: &Value) -> Option<Value> {
    path.iter()
        .try_rfold(value.clone(), |inner, step| match step {
            PathStep::Key(key) => Some(json!({key: inner})),
            PathStep::Index(_) => None,
        })
}

struct Editor<'t> {
    text: &'t str,
    style: Style,
}

impl Editor<'_> {
    fn adopt_style(&mut self, node: &Node, pair: Option<&Pair>) {
        let Content::Map(pairs) = &node.content else {
            return;
        };
        let Some(first) = pairs.first() else {
            return;
        };
        if self.is_flow(node) {
            self.style.is_json = self.after(first.span.start).starts_with('"');
        } else if let Some(pair) = pair {
            self.style.indent = first.span.column.saturating_sub(pair.span.column).max(1);
        }
    }

    fn rename(&self, pair: &Pair, key: &str) -> Option<String> {
        let start = pair.span.start + self.quote_at(pair.span.start);
        self.replace(start..start + pair.key.len(), key)
    }

    fn set(&self, parent: &Node, old: &Node, pair: Option<&Pair>, value: &Value) -> Option<String> {
        let colon = pair.and_then(|pair| self.colon_end(pair));
        let is_null = matches!(old.content, Content::Null);
        let is_unwritten = is_null && !self.written(old.span).starts_with(['~', 'n', 'N']);
        let is_block = !self.is_flow(old) && !entries(old).is_empty();
        if !is_block && !is_null {
            let new = self.style.replacing(self.written(old.span), value);
            return self.replace(old.span.start..old.span.end, &new);
        }

        let start = colon?;
        let end = if is_unwritten {
            start
        } else {
            self.end(old.span)
        };
        if self.is_flow(parent) {
            return self.replace(start..end, &format!(" {}", self.style.flow(value)));
        }
        let new = (self.style).block(value, pair?.span.column + self.style.indent);
        if !new.starts_with('\n') {
            return self.replace(start..end, &new);
        }
        let comment = self.rest_of_line(end);
        self.replace(start..end + comment.len(), &format!("{comment}{new}"))
    }

    /// Adds the one field of `fields` at the end of a map.
    fn insert(&self, map: &Node, fields: &Value) -> Option<String> {
        let (key, value) = fields.as_object()?.iter().next()?;
        let new = self.style.pair(key, value);
        let Some(&last) = entries(map).last() else {
            let inside = map.span.start + 1;
            return self.replace(inside..inside, &new);
        };
        if !self.is_flow(map) {
            let end = self.line_end(self.end(map.span));
            return self.replace(end..end, &self.style.block(fields, last.column));
        }

        let end = self.end(last);
        let (margin, rest) = (self.lead(last.start), self.rest_of_line(end));
        let (comma, comment) = rest.strip_prefix(',').map_or(("", rest), |it| (",", it));
        if margin.trim().is_empty() && is_blank(comment) {
            let lines = format!(",{comment}\n{margin}{new}{comma}");
            return self.replace(end..end + rest.len(), &lines);
        }
        self.replace(end..end, &format!(", {new}"))
    }

    fn remove(&self, parent: &Node, entry: Span) -> Option<String> {
        if self.is_flow(parent) {
            return self.remove_from_flow(parent, entry);
        }
        let start = match parent.content {
            Content::List(_) => self.before(entry.start).trim_end().strip_suffix('-')?.len(),
            _ => entry.start,
        };
        let end = self.line_end(self.end(entry));
        if self.lead(start).trim().is_empty() {
            return self.remove_lines(start..end);
        }
        // The first key of a list's item leaves its dash to the next one.
        let next = self.after(end).trim_start();
        if next.starts_with('#') {
            return self.replace(self.before(start).trim_end().len()..end, "");
        }
        self.replace(start..self.text.len() - next.len(), "")
    }

    fn remove_from_flow(&self, parent: &Node, entry: Span) -> Option<String> {
        let own_comma = self.comma_after(entry);
        let end = own_comma.map_or(self.end(entry), |comma| comma + 1);
        let (lead, rest) = (self.lead(entry.start), self.rest_of_line(end));
        let mut edited = if lead.trim().is_empty() && is_blank(rest) {
            self.remove_lines(entry.start..end + rest.len())?
        } else if lead.trim().is_empty() || (own_comma.is_some() && !is_blank(rest)) {
            self.replace(entry.start..end + rest.len() - rest.trim_start().len(), "")?
        } else {
            self.replace(self.before(entry.start).trim_end().len()..end, "")?
        };
        // JSON allows no comma after the last entry.
        let previous = (entries(parent).into_iter()).rfind(|it| it.start < entry.start);
        if own_comma.is_none()
            && let Some(comma) = previous.and_then(|it| self.comma_after(it))
            && edited.get(comma..=comma) == Some(",")
        {
            edited.remove(comma);
        }
        Some(edited)
    }

    /// Takes the line break before them, so that the text ends as it did.
    fn remove_lines(&self, range: Range<usize>) -> Option<String> {
        match self.before(range.start).rfind('\n') {
            Some(start) => self.replace(start..range.end, ""),
            None => self.replace(0..range.end + 1, ""),
        }
    }

    fn replace(&self, range: Range<usize>, new: &str) -> Option<String> {
        let (before, after) = (self.text.get(..range.start)?, self.text.get(range.end..)?);
        Some([before, new, after].concat())
    }

    fn is_flow(&self, node: &Node) -> bool {
        match node.content {
            Content::Map(_) => self.written(node.span).starts_with('{'),
            Content::List(_) => self.written(node.span).starts_with('['),
            _ => false,
        }
    }

    fn has_comment(&self, node: &Node, pair: Option<&Pair>) -> bool {
        self.written(pair.map_or(node.span, |it| it.span))
            .contains('#')
    }

    /// The length of the quote that starts here.
    fn quote_at(&self, at: usize) -> usize {
        usize::from(self.after(at).starts_with(['"', '\'']))
    }

    fn colon_end(&self, pair: &Pair) -> Option<usize> {
        let key_end = pair.span.start + pair.key.len() + 2 * self.quote_at(pair.span.start);
        let rest = self.after(key_end).trim_start().strip_prefix(':')?;
        Some(self.text.len() - rest.len())
    }

    fn comma_after(&self, entry: Span) -> Option<usize> {
        let rest = self.after(self.end(entry)).trim_start();
        rest.starts_with(',').then(|| self.text.len() - rest.len())
    }

    /// The span of a block scalar runs on into the next line.
    fn end(&self, span: Span) -> usize {
        self.before(span.end).trim_end().len()
    }

    fn written(&self, span: Span) -> &str {
        self.text.get(span.start..span.end).unwrap_or_default()
    }

    fn before(&self, at: usize) -> &str {
        self.text.get(..at).unwrap_or_default()
    }

    fn after(&self, at: usize) -> &str {
        self.text.get(at..).unwrap_or_default()
    }

    /// The part of its line that comes before `at`.
    fn lead(&self, at: usize) -> &str {
        self.before(at).rsplit('\n').next().unwrap_or_default()
    }

    fn rest_of_line(&self, at: usize) -> &str {
        self.after(at).split('\n').next().unwrap_or_default()
    }

    fn line_end(&self, at: usize) -> usize {
        at + self.rest_of_line(at).len()
    }
}
