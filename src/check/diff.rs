//! A draft's edits as a unified diff, which `patch -p0` can apply.

use similar::TextDiff;

use crate::manifests::Draft;
use crate::text::printable;

pub fn unified(draft: &Draft) -> String {
    let (old, new) = (draft.old_text(), draft.new_text());
    let [old, new] = [&old, &new].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let mut name = printable(draft.name());
    if name.contains(' ') {
        // Without it, `patch` ends the name at the space.
        name.push('\t');
    }
    let mut diff = format!("--- {name}\n+++ {name}\n");
    for hunk in TextDiff::from_slices(&old, &new)
        .unified_diff()
        .iter_hunks()
    {
        diff += &format!("{}\n", hunk.header());
        for change in hunk.iter_changes() {
            diff += &format!("{}{}", change.tag(), printable_line(change.value()));
        }
    }
    diff
}

/// Tabs and line endings stay, since a terminal takes no harm from them and `patch` needs them.
fn printable_line(line: &str) -> String {
    let (text, ending) = ["\r\n", "\n"]
        .into_iter()
        .find_map(|ending| Some((line.strip_suffix(ending)?, ending)))
        .unwrap_or((line, "\n\\ No newline at end of file\n"));
    Vec::from_iter(text.split('\t').map(printable)).join("\t") + ending
}
