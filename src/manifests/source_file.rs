//! One file's text, and the documents in it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use serde::de::IgnoredAny;

use super::Flaw;
use super::yaml::Span;
use crate::report::{Failure, Location};

/// In bytes, for one file.
pub const LARGEST: usize = 64 << 20;

pub struct SourceFile {
    pub path: Arc<str>,
    /// The regular file that it was read from.
    pub file: Option<PathBuf>,
    text: String,
}

/// A part of a file that can be parsed by itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Document {
    start: usize,
    end: usize,
    lines_before: usize,
    columns_before: usize,
}

/// Gives text with `\n` for every line break. As in kubectl, a byte that is no character is
/// replaced.
pub fn decode(bytes: Vec<u8>) -> String {
    let mut text = match encoding_of(&bytes).decode(&bytes).0 {
        std::borrow::Cow::Borrowed(text) if text.len() == bytes.len() => {
            String::from_utf8(bytes).unwrap_or_default()
        }
        text => text.into_owned(),
    };
    // Files that were joined have a mark at the start of each.
    for (from, to) in [("\r\n", "\n"), ("\r", "\n"), ("\n\u{feff}", "\n")] {
        if text.contains(from) {
            text = text.replace(from, to);
        }
    }
    text
}

pub fn encoding_of(bytes: &[u8]) -> &'static Encoding {
    match (Encoding::for_bom(bytes), bytes) {
        (Some((marked, _)), _) => marked,
        (None, [0, 1..=255, ..]) => UTF_16BE,
        (None, [1..=255, 0, ..]) => UTF_16LE,
        _ => UTF_8,
    }
}

/// Stops one byte past the limit, which is enough to refuse the input.
pub fn read_up_to_the_limit(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(LARGEST as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl SourceFile {
    pub fn new(path: &str, bytes: Vec<u8>) -> Self {
        Self {
            path: path.into(),
            file: None,
            text: decode(bytes),
        }
    }

    /// `None` if it cannot be read.
    pub fn open(path: &Path) -> Option<Self> {
        let bytes = File::open(path).and_then(read_up_to_the_limit).ok()?;
        Some(Self::new(&super::walk::shown(path), bytes))
    }

    pub fn documents(&self) -> Vec<Document> {
        let mut next = Document::default();
        let ends = json_ends(&self.text).unwrap_or_else(|| yaml_ends(&self.text));
        let documents = ends.into_iter().map(|end| {
            let document = Document { end, ..next };
            let text = self.text_of(document);
            let (columns_before, last_line) = text
                .rsplit_once('\n')
                .map_or((next.columns_before, text), |(_, last)| (0, last));
            next = Document {
                start: end,
                end,
                lines_before: next.lines_before + text.matches('\n').count(),
                columns_before: columns_before + last_line.chars().count(),
            };
            document
        });
        let has_content = |line: &str| !line.starts_with('%') && !is_blank(line);
        documents
            .filter(|document| self.text_of(*document).lines().any(has_content))
            .collect()
    }

    /// Frees all text but that of `documents`, and moves those to their new places. They must be in
    /// order.
    pub fn keep_only<'d>(&mut self, documents: impl Iterator<Item = &'d mut Document>) {
        let (mut text, mut last) = (String::new(), None);
        for document in documents {
            let (original, start) = (*document, text.len());
            match last {
                Some((previous, moved)) if previous == original => *document = moved,
                _ => {
                    text.push_str(self.text_of(original));
                    (document.start, document.end) = (start, text.len());
                }
            }
            last = Some((original, *document));
        }
        text.shrink_to_fit();
        self.text = text;
    }

    pub fn size(&self) -> usize {
        self.text.len()
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The whole text, with some documents replaced.
    pub fn text_with(&self, edited: &BTreeMap<Document, String>) -> String {
        let (mut text, mut end) = (String::new(), 0);
        for (document, new) in edited {
            text.extend([self.text.get(end..document.start).unwrap_or_default(), new]);
            end = document.end;
        }
        text + self.text.get(end..).unwrap_or_default()
    }

    pub fn text_of(&self, document: Document) -> &str {
        self.text
            .get(document.start..document.end)
            .unwrap_or_default()
    }

    /// A location without the lines that show it.
    pub fn position(&self, document: Document, span: Span) -> Location {
        let columns_before = if span.line == 1 {
            document.columns_before
        } else {
            0
        };
        Location::new(
            self.path.clone(),
            document.lines_before + span.line,
            columns_before + span.column + 1,
        )
    }

    pub fn location(&self, document: Document, span: Span) -> Location {
        self.position(document, span).showing(
            &self.text,
            document.start + span.start..document.start + span.end,
        )
    }

    /// Whether it has the two keys that every manifest starts with. It may not parse, so only its
    /// text can tell.
    pub fn looks_like_manifests(&self) -> bool {
        // A whole file may be indented, as when it is pasted from a page.
        let indent = |line: &str| line.len() - line.trim_start().len();
        let lines = self
            .text
            .lines()
            .filter(|line| !is_blank(line) && !line.starts_with("---"));
        let margin = lines.clone().map(indent).min().unwrap_or(0);
        let lines = lines.filter_map(|line| line.get(margin..));
        let is_flow = lines.clone().any(|line| line.starts_with(['{', '[']));
        let has = |key| {
            lines.clone().any(|line| {
                line.trim_start_matches(['"', '\'']).starts_with(key)
                    || (is_flow && line.contains(key))
            })
        };
        has("apiVersion") && has("kind")
    }

    /// The template that Helm says this document came from.
    pub fn helm_template(&self, document: Document) -> Option<&str> {
        let head = self.text.get(
            document.start
                ..self
                    .text
                    .floor_char_boundary(document.end.min(document.start + 512)),
        )?;
        head.lines()
            .take(2)
            .find_map(|line| line.strip_prefix("# Source: "))
    }

    pub fn failure(&self, document: Document, flaw: Flaw) -> Failure {
        // Reports end up in CI logs, where a line of a Secret or of a trigger must not.
        let location = if may_hold_passwords(self.text_of(document)) {
            self.position(document, flaw.span)
        } else {
            self.location(document, flaw.span)
        };
        Failure {
            message: flaw.cause,
            location: Some(location),
            help: flaw.fix.map(str::to_owned),
        }
    }
}

/// It may not have parsed, so only its text can tell.
fn may_hold_passwords(document: &str) -> bool {
    let mut words = document.split(|c: char| !c.is_ascii_alphanumeric());
    words.any(|word| matches!(word, "Secret" | "ScaledObject" | "ScaledJob"))
}

pub fn is_blank(line: &str) -> bool {
    matches!(line.trim_start().chars().next(), None | Some('#'))
}

/// A marker at the start of a line ends a document wherever it stands, even inside a quoted string.
fn yaml_ends(text: &str) -> Vec<usize> {
    let markers = text.match_indices("\n---").map(|(at, _)| at + 1);
    markers
        .filter(|at| {
            text.as_bytes()
                .get(at + 3)
                .is_none_or(u8::is_ascii_whitespace)
        })
        .chain([text.len()])
        .collect()
}

/// JSON objects may follow each other with no marker between them, as jq writes them.
fn json_ends(text: &str) -> Option<Vec<usize>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    std::iter::from_fn(|| Some(values.next()?.ok().map(|_| values.byte_offset()))).collect()
}
