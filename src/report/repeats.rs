//! Shows a finding once, though many environments have it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry as Slot;

use super::{Entry, Report};

/// How many environments a note names.
const MAX_NAMED: usize = 5;

impl Report {
    /// Findings are the same if they say the same about the same line.
    pub(super) fn merge_repeats(&mut self) {
        let mut merged: Vec<(Entry, Vec<String>)> = Vec::new();
        let mut by_finding = BTreeMap::new();
        for (index, entry) in self.findings.drain(..).enumerate() {
            let name = if entry.release.is_empty() {
                entry.set.clone()
            } else {
                entry.release.clone()
            };
            let at = entry.places().find_map(|place| place.location.as_ref());
            let line = match at {
                // A chart from elsewhere has no line here, but for that of each release.
                Some(at) if entry.cause.as_ref() == Some(at) => (entry.set.clone(), 0),
                Some(at) if !name.is_empty() => (at.path.to_string(), at.line),
                _ => (String::new(), index),
            };
            match by_finding.entry((entry.topic, entry.level, entry.message.clone(), line)) {
                Slot::Vacant(slot) => {
                    slot.insert(merged.len());
                    merged.push((entry, vec![name]));
                }
                Slot::Occupied(slot) => merged[*slot.get()].1.push(name),
            }
        }
        self.findings = merged
            .into_iter()
            .map(|(entry, names)| describe(entry, &names))
            .collect();
    }
}

fn describe(mut entry: Entry, names: &[String]) -> Entry {
    if names.len() > 1 {
        // What they share is the cause, and not the values of the first.
        entry.cause = None;
        let mut named = names[..names.len().min(MAX_NAMED)].join("; ");
        if names.len() > MAX_NAMED {
            named += &format!("; and {} more", names.len() - MAX_NAMED);
        }
        entry
            .notes
            .retain(|note| *note != format!("as {} renders it", entry.set));
        entry
            .notes
            .push(format!("found {} times: {named}", names.len()));
    } else if !entry.release.is_empty() {
        entry
            .notes
            .push(format!("as rendered for {}", entry.release));
    }
    entry
}
