//! SARIF 2.1.0, for code scanning.

use std::io::{self, Write};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::{Value, json};

use super::json::{Each, merged};
use super::{Entry, Location, Place, Report, Topic};
use crate::rules::{Level, RuleId};
use crate::text::{digest, printable};

const NOT_IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_')
    .remove(b'~');

/// A fix as changes to the text of files.
#[derive(Clone, Debug)]
pub struct FileFix {
    pub text: String,
    pub is_safe: bool,
    /// Those of one file are together, and in its order.
    pub replacements: Vec<Replacement>,
}

#[derive(Clone, Debug)]
pub struct Replacement {
    pub start: Location,
    /// Just past the last character that goes.
    pub end: Location,
    pub text: String,
}

#[derive(Serialize)]
struct Log<'a> {
    version: &'static str,
    runs: [Run<'a>; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Run<'a> {
    tool: Value,
    column_kind: &'static str,
    invocations: [Value; 1],
    results: Each<'a>,
}

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let others = [
        (Topic::HpaStatus, "An HPA reports that it cannot scale"),
        (Topic::HpaStuck, "Something holds an HPA back right now"),
    ];
    let others =
        others.map(|(topic, text)| json!({"id": topic.id(), "shortDescription": {"text": text}}));
    let rules: Value = RuleId::ALL
        .iter()
        .copied()
        .map(rule)
        .chain(others)
        .collect();
    let errors = report.errors.iter().map(|error| {
        let locations: Value = error.location.iter().map(physical).collect();
        json!({"level": "error", "message": message(&error.prose()), "locations": locations})
    });
    let notes = report
        .remarks()
        .map(|note| json!({"level": "note", "message": message(&printable(&note))}));
    let run = Run {
        tool: json!({"driver": {"name": "hpa-guard", "version": env!("CARGO_PKG_VERSION"), "rules": rules}}),
        column_kind: "unicodeCodePoints",
        invocations: [json!({
            "executionSuccessful": report.errors.is_empty(),
            "toolExecutionNotifications": errors.chain(notes).collect::<Value>(),
        })],
        results: Each(&report.findings, result),
    };
    serde_json::to_writer_pretty(
        &mut *out,
        &Log {
            version: "2.1.0",
            runs: [run],
        },
    )?;
    writeln!(out)
}

fn rule(id: RuleId) -> Value {
    let rule = id.rule();
    let help = rule.help();
    json!({
        "id": rule.id,
        "shortDescription": {"text": rule.summary},
        "help": {"text": help, "markdown": help},
        "defaultConfiguration": {"level": level(rule.level), "enabled": rule.level != Level::Off},
    })
}

fn result(entry: &Entry) -> Value {
    // A viewer shows a result at its first location, so one that is in a file goes first.
    let mut places: Vec<&Place> = entry.places().collect();
    places.sort_by_key(|place| place.location.is_none());
    let mut locations = places.into_iter().map(|place| {
        let logical = json!({"name": place.object.id.name, "fullyQualifiedName": place.path(), "kind": "resource"});
        // Code scanning refuses a result with no file, so an object in the cluster stands for one.
        let location = place.location.clone().unwrap_or_else(|| Location::new(place.path().into(), 1, 1));
        merged([json!({"logicalLocations": [logical]}), physical(&location)])
    });
    let fixes = entry
        .file_fixes
        .iter()
        .filter(|it| !it.replacements.is_empty());
    let fixes = Vec::from_iter(fixes.map(fix));
    let result = json!({
        "ruleId": entry.rule_id(),
        "level": level(entry.level),
        "message": message(&entry.prose()),
        "partialFingerprints": {"hpaGuard/v1": digest(&json!(entry.fingerprint()).to_string())},
        "locations": [locations.next()],
        "relatedLocations": locations.zip(1..).map(|(at, id)| merged([at, json!({"id": id})])).collect::<Value>(),
    });
    merged([
        result,
        json!({"fixes": (!fixes.is_empty()).then_some(fixes)}),
    ])
}

fn fix(fix: &FileFix) -> Value {
    let replacement = |Replacement { start, end, text }: &Replacement| {
        json!({
            "deletedRegion": {"startLine": start.line, "startColumn": start.column, "endLine": end.line, "endColumn": end.column},
            "insertedContent": {"text": text},
        })
    };
    let files = (fix.replacements).chunk_by(|a, b| a.start.path == b.start.path);
    let changes = files.map(|file| {
        let replacements: Value = file.iter().map(replacement).collect();
        json!({"artifactLocation": artifact(&file[0].start), "replacements": replacements})
    });
    json!({
        "description": message(&printable(&fix.text)),
        "artifactChanges": changes.collect::<Value>(),
        "properties": {"safe": fix.is_safe},
    })
}

fn level(level: Level) -> &'static str {
    if level == Level::Deny {
        "error"
    } else {
        "warning"
    }
}

/// In a message, brackets would make a link and braces a placeholder.
fn message(text: &str) -> Value {
    let text = text
        .replace('\\', r"\\")
        .replace('[', r"\[")
        .replace(']', r"\]");
    json!({"text": text.replace('{', "{{").replace('}', "}}")})
}

fn artifact(location: &Location) -> Value {
    let path = location.path.replace(std::path::MAIN_SEPARATOR, "/");
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    json!({"uri": format!("{scheme}{}", utf8_percent_encode(&path, NOT_IN_A_PATH))})
}

fn physical(location: &Location) -> Value {
    json!({"physicalLocation": {
        "artifactLocation": artifact(location),
        "region": {"startLine": location.line, "startColumn": location.column},
    }})
}
