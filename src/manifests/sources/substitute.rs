//! Flux's substitution of `${VARIABLE}` in what kustomize has built.

use std::collections::{BTreeMap, BTreeSet};

use crate::manifests::source_file::{LARGEST, SourceFile};

pub(super) type Variables = BTreeMap<String, String>;

const OPT_OUT: &str = "kustomize.toolkit.fluxcd.io/substitute: disabled";
/// Of defaults within defaults.
const MAX_DEPTH: usize = 8;

/// The new text, and a doubt if a variable has no value here.
pub(super) fn substitute(text: &str, variables: &Variables) -> (Vec<u8>, Option<String>) {
    let source = SourceFile::new("", text.into());
    let mut expansion = Expansion {
        variables,
        unknown: BTreeSet::new(),
    };
    let mut result = String::new();
    for document in source.documents() {
        let text = source.text_of(document);
        if text
            .lines()
            .any(|line| line.strip_prefix("    ") == Some(OPT_OUT))
        {
            result += text;
        } else {
            result += &expansion.expand(text, 0);
        }
        // Whoever reads the text refuses it.
        if result.len() > LARGEST {
            break;
        }
    }
    let doubt = expansion.unknown.first();
    let doubt = doubt.map(|name| format!("the value of ${{{name}}} is not in the files"));
    (result.into_bytes(), doubt)
}

struct Expansion<'a> {
    variables: &'a Variables,
    unknown: BTreeSet<String>,
}

impl Expansion<'_> {
    fn expand(&mut self, mut text: &str, depth: usize) -> String {
        let mut result = String::new();
        while let Some((before, rest)) = text.split_once('$')
            && result.len() <= LARGEST
        {
            result += before;
            let end = rest.strip_prefix('{').and_then(closing_brace);
            match end {
                Some(end) if depth < MAX_DEPTH => {
                    result += &self.value_of(&rest[1..=end], depth);
                    text = &rest[end + 2..];
                }
                // `$$` stands for a dollar sign, and `$NAME` is left alone.
                _ => {
                    result.push('$');
                    text = rest.strip_prefix('$').unwrap_or(rest);
                }
            }
        }
        result + text
    }

    fn value_of(&mut self, expression: &str, depth: usize) -> String {
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let form = expression.trim_start_matches(is_in_name);
        let name = &expression[..expression.len() - form.len()];
        let value = self.variables.get(name);
        let defaults = [":=", ":-", "=", "-"];
        if let Some(default) = defaults.iter().find_map(|it| form.strip_prefix(it)) {
            return match value.filter(|value| !value.is_empty()) {
                Some(value) => value.clone(),
                None => self.expand(default, depth + 1),
            };
        }
        let changed = value.and_then(|value| change(value, form));
        if changed.is_none() {
            self.unknown.insert(crate::text::shorten(name, 64));
        }
        changed.unwrap_or_default()
    }
}

/// `None` for the forms of bash that need patterns.
fn change(value: &str, form: &str) -> Option<String> {
    if let Some(range) = form.strip_prefix(':') {
        let (start, length) = range.split_once(':').unwrap_or((range, ""));
        let rest = value.chars().skip(start.parse().ok()?);
        return Some(rest.take(length.parse().unwrap_or(usize::MAX)).collect());
    }
    if let Some((old, new)) = form.strip_prefix("//").and_then(|it| it.split_once('/')) {
        return (!old.is_empty()).then(|| value.replace(old, new));
    }
    if let Some((old, new)) = form.strip_prefix('/').and_then(|it| it.split_once('/')) {
        return Some(value.replacen(old, new, 1));
    }
    match form {
        "" => Some(value.to_owned()),
        "^^" => Some(value.to_uppercase()),
        ",," => Some(value.to_lowercase()),
        _ => None,
    }
}

/// Where the expression that `text` starts with ends.
fn closing_brace(text: &str) -> Option<usize> {
    let mut open = 0;
    // A bound on its length keeps a text full of `${` from taking quadratic time.
    for (at, character) in text.char_indices().take(4096) {
        match character {
            '{' if text[..at].ends_with('$') => open += 1,
            '}' if open == 0 => return Some(at),
            '}' => open -= 1,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_gives_its_value_or_a_doubt() {
        let variables = Variables::from([
            ("ENV".into(), "prod-eu".into()),
            ("NONE".into(), String::new()),
        ]);
        for (form, expected, is_in_doubt) in [
            ("${ENV} $ENV $${ENV}", "prod-eu $ENV ${ENV}", false),
            (
                "${NONE:=a} ${X:-b} ${X:=${ENV}} ${ENV:=c}",
                "a b prod-eu prod-eu",
                false,
            ),
            (
                "${ENV^^} ${ENV:0:4} ${ENV/-/.}",
                "PROD-EU prod prod.eu",
                false,
            ),
            ("${X}.", ".", true),
            ("${ENV", "${ENV", false),
        ] {
            let (text, doubt) = substitute(&format!("a: {form}"), &variables);
            let expected = format!("a: {expected}");
            assert_eq!(
                (String::from_utf8(text).unwrap(), doubt.is_some()),
                (expected, is_in_doubt)
            );
        }
    }
}
