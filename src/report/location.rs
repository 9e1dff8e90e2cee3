//! A place in a file, with the few lines that show it.

use std::ops::Range;
use std::sync::Arc;

use crate::text::{printable, shorten};

/// Longer lines are cut, and a mark that starts further in gets no excerpt.
const WIDEST: usize = 200;
const MAX_LINES: usize = 7;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub path: Arc<str>,
    /// From 1.
    pub line: usize,
    /// From 1, in characters.
    pub column: usize,
    pub(super) excerpt: Option<Excerpt>,
}

/// Printable lines, of which the first is the location's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Excerpt {
    pub text: Box<str>,
    pub mark: Range<usize>,
}

impl Location {
    pub fn new(path: Arc<str>, line: usize, column: usize) -> Self {
        Self {
            path,
            line,
            column,
            excerpt: None,
        }
    }

    pub fn hide_lines(&mut self) {
        self.excerpt = None;
    }

    /// Adds the lines of `source` that the bytes `span` lie on, and marks the span's part of the
    /// first.
    pub fn showing(self, source: &str, span: Range<usize>) -> Self {
        Self {
            excerpt: Excerpt::new(source, span),
            ..self
        }
    }
}

impl Excerpt {
    // Every search is bounded, because a whole file of JSON may be one line.
    fn new(source: &str, span: Range<usize>) -> Option<Self> {
        let lead = source
            .get(source.floor_char_boundary(span.start.saturating_sub(WIDEST))..span.start)?;
        let before = match lead.rsplit_once(['\n', '\r']) {
            Some((_, before)) => before,
            None => (lead.len() == span.start).then_some(lead)?,
        };
        let rest =
            source.get(span.start..source.floor_char_boundary(span.start + MAX_LINES * WIDEST))?;
        let mut lines = rest.lines().take(
            rest.get(..span.len())
                .unwrap_or(rest)
                .trim_end()
                .lines()
                .count()
                .max(1),
        );
        let first = shorten(lines.next().unwrap_or_default(), WIDEST);
        let (marked, after) = first.split_at(first.floor_char_boundary(span.len()));

        let shown = |text: &str| printable(&text.replace('\t', " "));
        let mut text = shown(before);
        let start = text.len();
        text += &shown(marked);
        let mark = start..text.trim_end().len().max(start);
        text += &shown(after);
        for line in lines.take(MAX_LINES - 1) {
            text = text + "\n" + &shown(&shorten(line, WIDEST));
        }
        Some(Self {
            text: text.into(),
            mark,
        })
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}:{}", printable(&self.path), self.line, self.column)
    }
}
