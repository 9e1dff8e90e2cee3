//! Writes new values in the style of the text around them.

use serde_json::Value;

use super::Content;
use crate::manifests::scalar::resolve;

#[derive(Clone, Copy)]
pub struct Style {
    /// Every string has double quotes.
    pub is_json: bool,
    /// How far a nested block is indented.
    pub indent: usize,
}

impl Style {
    /// On one line.
    pub fn flow(self, value: &Value) -> String {
        match value {
            Value::String(text) => self.string(text),
            Value::Array(items) => {
                let items = Vec::from_iter(items.iter().map(|item| self.flow(item)));
                format!("[{}]", items.join(", "))
            }
            Value::Object(fields) => {
                let pairs = Vec::from_iter(fields.iter().map(|(key, it)| self.pair(key, it)));
                format!("{{{}}}", pairs.join(", "))
            }
            other => other.to_string(),
        }
    }

    pub fn pair(self, key: &str, value: &Value) -> String {
        format!("{}: {}", self.string(key), self.flow(value))
    }

    /// What follows a colon. Each entry of a collection starts a line, at `column`.
    pub fn block(self, value: &Value, column: usize) -> String {
        let margin = " ".repeat(column);
        match value {
            Value::Object(fields) if !fields.is_empty() => {
                let pairs = fields.iter().map(|(key, value)| {
                    let value = self.block(value, column + self.indent);
                    format!("\n{margin}{}:{value}", self.string(key))
                });
                pairs.collect()
            }
            Value::Array(items) if !items.is_empty() => items
                .iter()
                .map(|item| format!("\n{margin}- {}", self.block(item, column + 2).trim_start()))
                .collect(),
            other => format!(" {}", self.flow(other)),
        }
    }

    /// A string keeps the quotes of the text that it replaces.
    pub fn replacing(self, old: &str, value: &Value) -> String {
        match value {
            Value::String(text) if old.starts_with('\'') && is_word(text) => format!("'{text}'"),
            Value::String(text) if old.starts_with('"') => double_quoted(text),
            // Text without quotes shows that this is no JSON, whatever the keys look like.
            _ if is_word(old) && matches!(resolve(old.into()), Content::Text(_)) => Self {
                is_json: false,
                ..self
            }
            .flow(value),
            _ => self.flow(value),
        }
    }

    fn string(self, text: &str) -> String {
        if !self.is_json && is_word(text) && matches!(resolve(text.into()), Content::Text(_)) {
            text.to_owned()
        } else {
            double_quoted(text)
        }
    }
}

/// None of its characters means anything to YAML.
fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && (text.chars()).all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
}

/// Valid in both JSON and YAML. JSON alone would leave characters that YAML takes for line breaks.
fn double_quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '\u{7f}'..='\u{ffff}' => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    Value::from(text).to_string().chars().map(escape).collect()
}
