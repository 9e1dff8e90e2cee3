//! Keeps users' text harmless on a terminal, in a header and in a log line.

/// Escapes control characters, and those that would break a line or reorder it.
pub fn printable(text: &str) -> String {
    let unsafe_char = |c: char| {
        c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if unsafe_char(c) {
            safe.extend(c.escape_default())
        } else {
            safe.push(c)
        }
    }
    safe
}

/// Words as one line for a POSIX shell. Only those that need it are quoted.
pub fn shell_line(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./=,:@".contains(c);
    let quote = |word: &str| {
        if !word.is_empty() && word.chars().all(is_plain) {
            return word.to_owned();
        }
        format!("'{}'", printable(word).replace('\'', r"'\''"))
    };
    Vec::from_iter(words.into_iter().map(|word| quote(word.as_ref()))).join(" ")
}

/// Cuts text to at most `limit` bytes, and marks the cut.
pub fn shorten(text: &str, limit: usize) -> String {
    const MARK: &str = "…";
    if text.len() <= limit {
        return text.to_owned();
    }
    let kept = text
        .get(..text.floor_char_boundary(limit.saturating_sub(MARK.len())))
        .unwrap_or_default();
    if limit < MARK.len() {
        String::new()
    } else {
        format!("{kept}{MARK}")
    }
}

/// The candidate that `given` was most likely meant to be, if any is near enough.
pub fn nearest<'a>(given: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let scored = candidates
        .into_iter()
        .filter_map(|candidate| Some((likeness(given, candidate)?, candidate)));
    scored.min().map(|(_, candidate)| candidate)
}

/// How many edits apart two names are. `None` if one is no slip for the other.
pub fn likeness(given: &str, candidate: &str) -> Option<usize> {
    let is_part = given.len().min(candidate.len()) > 2
        && (candidate.contains(given) || given.contains(candidate));
    let distance = strsim::osa_distance(given, candidate);
    let distance = if is_part { distance.min(2) } else { distance };
    (distance <= 2.max(given.len() / 3)).then_some(distance)
}

/// `1 file`, `2 files`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Stands for any text in the name of an object: 32 hex digits.
pub fn digest(text: &str) -> String {
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, text.as_bytes());
    digest
        .as_ref()
        .iter()
        .take(16)
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_text_becomes_one_short_line(text in any::<Vec<char>>(), limit in 0..64_usize) {
            let line = shorten(&printable(&String::from_iter(text)), limit);
            prop_assert!(line.len() <= limit && !line.contains(char::is_control));
        }
    }
}
