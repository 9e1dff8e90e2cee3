//! A file with edits that are not written yet.
//!
//! Documents are edited as text with `\n` for every line break. The file's own line endings,
//! byte-order marks and encoding are put back at the end.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use similar::{Algorithm, DiffTag, capture_diff_slices};

use crate::manifests::source_file::{Document, SourceFile, encoding_of, read_up_to_the_limit};
use crate::manifests::walk::shown;
use crate::manifests::yaml::Span;
use crate::report::Replacement;

const BYTE_ORDER_MARK: char = '\u{feff}';

pub struct Draft {
    pub path: PathBuf,
    /// The bytes that were read.
    pub original: Vec<u8>,
    pub(super) source: SourceFile,
    /// Why it must not be replaced.
    pub(super) obstacle: Option<&'static str>,
    pub(super) edited: BTreeMap<Document, String>,
    encoding: &'static Encoding,
    line_ending: &'static str,
}

impl Draft {
    pub(super) fn read(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        let original = read_up_to_the_limit(file)?;
        let encoding = encoding_of(&original);
        let (text, is_malformed) = encoding.decode_without_bom_handling(&original);
        let obstacle = if is_malformed {
            Some("it has bytes that are not valid UTF-8 or UTF-16")
        } else if metadata.permissions().readonly() {
            Some("it is read-only")
        } else if has_hard_link(&metadata) {
            Some("it has a hard link, which would keep the old text")
        } else {
            None
        };
        let line_ending = lines(&text).next().and_then(ending).unwrap_or("\n");
        Ok(Self {
            path: path.to_owned(),
            source: SourceFile::new(&shown(path), original.clone()),
            obstacle,
            edited: BTreeMap::new(),
            encoding,
            line_ending,
            original,
        })
    }

    pub fn name(&self) -> &str {
        &self.source.path
    }

    pub(super) fn text_of(&self, document: Document) -> &str {
        (self.edited.get(&document)).map_or(self.source.text_of(document), String::as_str)
    }

    /// The original, with its own line endings and marks.
    pub fn old_text(&self) -> String {
        let (text, _) = self.encoding.decode_without_bom_handling(&self.original);
        text.into_owned()
    }

    /// A line that no edit touches is copied from the original.
    pub fn new_text(&self) -> String {
        let (original, edited) = (self.old_text(), self.source.text_with(&self.edited));
        let raw = Vec::from_iter(lines(&original));
        let old = Vec::from_iter(self.source.text().split_inclusive('\n'));
        let new = Vec::from_iter(edited.split_inclusive('\n'));
        let mut text = String::with_capacity(original.len());
        for operation in capture_diff_slices(Algorithm::Myers, &old, &new) {
            let (tag, old_lines, new_lines) = operation.as_tag_tuple();
            let replaced = raw.get(old_lines).unwrap_or_default();
            if tag == DiffTag::Equal {
                text.extend(replaced.iter().copied());
                continue;
            }
            for (index, line) in new.get(new_lines).unwrap_or_default().iter().enumerate() {
                let replaced = replaced.get(index).copied().unwrap_or_default();
                if replaced.starts_with(BYTE_ORDER_MARK) {
                    text.push(BYTE_ORDER_MARK);
                }
                text += &line.replace('\n', ending(replaced).unwrap_or(self.line_ending));
            }
        }
        // Only a mark can follow the last line.
        text.extend(raw.iter().skip(old.len()).copied());
        text
    }

    /// `None` if the bytes would not be read back as the edited documents.
    pub fn new_bytes(&self) -> Option<Vec<u8>> {
        let text = self.new_text();
        let bytes: Vec<u8> = if self.encoding == UTF_16LE {
            text.encode_utf16().flat_map(u16::to_le_bytes).collect()
        } else if self.encoding == UTF_16BE {
            text.encode_utf16().flat_map(u16::to_be_bytes).collect()
        } else {
            text.into_bytes()
        };
        let written = SourceFile::new(self.name(), bytes.clone());
        let found = (written.documents().into_iter()).map(|it| written.text_of(it));
        let expected = (self.source.documents().into_iter()).map(|it| self.text_of(it));
        found.eq(expected).then_some(bytes)
    }

    /// What turns a document of the original into `new`.
    pub(super) fn replacements(&self, document: Document, new: &str) -> Vec<Replacement> {
        let old = self.source.text_of(document);
        let [old_lines, new_lines] = [old, new].map(|it| Vec::from_iter(it.split_inclusive('\n')));
        let position = |offset: usize| {
            let before = old.get(..offset).unwrap_or_default();
            let lead = before.rsplit('\n').next().unwrap_or_default();
            let span = Span {
                line: 1 + before.matches('\n').count(),
                column: lead.chars().count(),
                ..Span::default()
            };
            self.source.position(document, span)
        };

        let (mut replacements, mut start) = (Vec::new(), 0);
        for operation in capture_diff_slices(Algorithm::Myers, &old_lines, &new_lines) {
            let removed = joined(&old_lines, operation.old_range());
            let added = joined(&new_lines, operation.new_range());
            if removed != added {
                let prefix = common_length(removed.chars(), added.chars());
                let (cut, put) = (&removed[prefix..], &added[prefix..]);
                let suffix = common_length(cut.chars().rev(), put.chars().rev());
                replacements.push(Replacement {
                    start: position(start + prefix),
                    end: position(start + removed.len() - suffix),
                    text: put[..put.len() - suffix].replace('\n', self.line_ending),
                });
            }
            start += removed.len();
        }
        replacements
    }
}

#[cfg(unix)]
fn has_hard_link(file: &Metadata) -> bool {
    std::os::unix::fs::MetadataExt::nlink(file) > 1
}

#[cfg(not(unix))]
fn has_hard_link(_: &Metadata) -> bool {
    false
}

fn joined(lines: &[&str], range: Range<usize>) -> String {
    lines.get(range).unwrap_or_default().concat()
}

/// In bytes.
fn common_length(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
    let same = a.zip(b).take_while(|(a, b)| a == b);
    same.map(|(c, _)| c.len_utf8()).sum()
}

/// Each with its ending, which may be a lone `\r`.
fn lines(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = text.find(['\r', '\n']).map_or(text.len(), |at| {
            at + if text[at..].starts_with("\r\n") { 2 } else { 1 }
        });
        let line;
        (line, text) = text.split_at(end);
        (!line.is_empty()).then_some(line)
    })
}

fn ending(line: &str) -> Option<&'static str> {
    ["\r\n", "\n", "\r"]
        .into_iter()
        .find(|ending| line.ends_with(ending))
}
