//! Finds the line of a chart's template that a rendered line comes from. A template is no YAML, so
//! this goes by keys and by order.

use std::path::Path;

use foldhash::HashMap;

use super::source_file::SourceFile;
use crate::report::Location;

pub(super) struct Template {
    source: SourceFile,
    /// Where each line's text starts and ends.
    lines: Vec<(usize, usize)>,
    /// Indexes into `lines`, by a line's whole text and by its key.
    by_text: HashMap<String, Vec<usize>>,
}

impl Template {
    pub fn open(path: &Path) -> Option<Self> {
        let source = SourceFile::open(path)?;
        let (mut lines, mut by_text, mut end) = (Vec::new(), HashMap::<_, Vec<_>>::default(), 0);
        for (index, line) in source.text().split_inclusive('\n').enumerate() {
            end += line.len();
            lines.push((end - line.trim_start().len(), end));
            for text in [content(line), key(line)] {
                by_text.entry(text.to_owned()).or_default().push(index);
            }
        }
        Some(Self {
            source,
            lines,
            by_text,
        })
    }

    /// `offset` is a place in the rendered `document`.
    pub fn line_behind(&self, document: &str, offset: usize) -> Location {
        let start = document
            .get(..offset)
            .and_then(|it| it.rfind('\n'))
            .map_or(0, |at| at + 1);
        let (before, rest) = document.split_at_checked(start).unwrap_or_default();
        let line = rest.lines().next().unwrap_or_default();

        // A template may hold many objects, so the search starts at this one's.
        let own_line = |prefix| document.lines().find(|line| line.starts_with(prefix));
        let name = own_line("  name:").and_then(|it| self.next(content(it), 0));
        let kind = own_line("kind:").map(content).and_then(|kind| {
            let lines = self.by_text.get(kind)?;
            let before_name = lines.partition_point(|it| Some(*it) < name);
            lines.get(before_name.saturating_sub(1)).copied()
        });
        let mut found = kind;
        for parent in parents(before, line) {
            found = self.next(key(parent), found.unwrap_or(0)).or(found);
        }
        let from = found.unwrap_or(0);
        let Some(index) = self
            .next(content(line), from)
            .or(self.next(key(line), from))
            .or(found)
        else {
            return Location::new(self.source.path.clone(), 1, 1);
        };
        let (start, end) = self.lines[index];
        let line_start = index.checked_sub(1).map_or(0, |above| self.lines[above].1);
        Location::new(self.source.path.clone(), index + 1, start - line_start + 1)
            .showing(self.source.text(), start..end)
    }

    fn next(&self, text: &str, from: usize) -> Option<usize> {
        let lines = self.by_text.get(text)?;
        lines.get(lines.partition_point(|it| *it < from)).copied()
    }
}

/// The lines whose keys lead to `line`, the outermost first.
fn parents<'a>(before: &'a str, line: &str) -> Vec<&'a str> {
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '-']).len();
    let (mut parents, mut depth) = (Vec::new(), indent(line));
    for above in before.lines().rev() {
        if indent(above) < depth && above.trim_end().ends_with(':') {
            depth = indent(above);
            parents.push(above);
        }
    }
    parents.reverse();
    parents
}

fn content(line: &str) -> &str {
    line.trim_start_matches([' ', '-']).trim()
}

fn key(line: &str) -> &str {
    let text = content(line);
    text.split_inclusive(':').next().unwrap_or(text)
}
