//! Fits a finding into the length of a warning, and keeps its meaning.
//!
//! Later fixes go first. Then names are shortened, the repeated ones before the others. A command
//! in backticks is given whole, or not at all.

use super::Finding;
use crate::text::{printable, shorten};

const OR: &str = "; or ";
/// The lengths that a name is cut to, in turn: where it first stands, and where it is repeated.
const NAME_LENGTHS: [(usize, usize); 6] = [
    (usize::MAX, usize::MAX),
    (usize::MAX, 24),
    (usize::MAX, 14),
    (32, 14),
    (22, 14),
    (14, 14),
];

impl Finding {
    /// `[rule-id] What is wrong. Fix: what to do.` in at most `limit` bytes.
    pub fn message_within(&self, limit: usize) -> String {
        let room = limit.saturating_sub("[] . Fix: .".len() + self.rule.as_str().len());
        let problem = self.problem();
        let fixes = self.fault.fixes.iter();
        let texts = Vec::from_iter(fixes.clone().map(|fix| printable(&fix.text)));
        let phrases = Vec::from_iter(fixes.map(|fix| printable(&fix.phrase())));
        let see_the_page = format!("see `hpa-guard rules {}`", self.rule);

        // A fix whose command does not fit still comes before the next one.
        let singly = phrases
            .iter()
            .zip(&texts)
            .flat_map(|(phrase, text)| [phrase, text]);
        let (problem, fix) = all_that_fit(&problem, &phrases, room)
            .or_else(|| {
                singly
                    .chain([&see_the_page])
                    .find_map(|fix| with_short_names(&problem, fix, room))
            })
            .unwrap_or_else(|| {
                (
                    shorten(&problem, room.saturating_sub(see_the_page.len())),
                    see_the_page.clone(),
                )
            });
        format!("[{}] {problem}. Fix: {fix}.", self.rule)
    }
}

/// `None` unless the first fix fits as it is.
fn all_that_fit(problem: &str, fixes: &[String], room: usize) -> Option<(String, String)> {
    let (first, others) = fixes.split_first()?;
    let mut fix = first.clone();
    for next in others {
        if problem.len() + fix.len() + OR.len() + next.len() <= room {
            fix = format!("{fix}{OR}{next}");
        }
    }
    (problem.len() + fix.len() <= room).then(|| (problem.to_owned(), fix))
}

fn with_short_names(problem: &str, fix: &str, room: usize) -> Option<(String, String)> {
    for lengths in NAME_LENGTHS {
        let mut seen = Vec::new();
        let (problem, fix) = (
            shorten_names(problem, lengths, &mut seen),
            shorten_names(fix, lengths, &mut seen),
        );
        if problem.len() + fix.len() <= room {
            return Some((problem, fix));
        }
    }
    None
}

/// A name is the word after a kind, such as `Deployment` or `container`.
fn shorten_names<'a>(
    text: &'a str,
    (first, repeated): (usize, usize),
    seen: &mut Vec<&'a str>,
) -> String {
    let (mut words, mut follows_a_kind, mut in_command) = (Vec::new(), false, false);
    for word in text.split(' ') {
        let name = word.trim_end_matches([',', ')', ':']);
        if follows_a_kind && !in_command && !word.contains(['`', '/']) {
            let length = if seen.contains(&name) {
                repeated
            } else {
                first
            };
            seen.push(name);
            words.push(word.replacen(name, &without_middle(name, length), 1));
        } else {
            words.push(word.to_owned());
        }
        in_command ^= word.matches('`').count() % 2 == 1;
        follows_a_kind = word.starts_with(char::is_uppercase)
            || matches!(word, "container" | "metric" | "namespace");
    }
    words.join(" ")
}

/// Names that Helm makes differ at their ends.
fn without_middle(name: &str, length: usize) -> String {
    if name.len() <= length {
        return name.to_owned();
    }
    let kept = length - '…'.len_utf8();
    let (head, tail) = (
        name.floor_char_boundary(kept / 3),
        name.ceil_char_boundary(name.len() - (kept - kept / 3)),
    );
    format!("{}…{}", &name[..head], &name[tail..])
}
