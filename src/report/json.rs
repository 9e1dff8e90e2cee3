//! For programs. Keys are only ever added.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::{Entry, Location, Place, Report};
use crate::model::{Meta, Owner};
use crate::rules::{Fix, Level};

#[derive(Serialize)]
struct Document<'a> {
    findings: Each<'a>,
    exempted: Vec<Value>,
    errors: Vec<Value>,
    notes: &'a [String],
    summary: Value,
    #[serde(rename = "notChecked", skip_serializing_if = "<[_]>::is_empty")]
    not_checked: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    policy: Option<&'a str>,
    #[serde(flatten)]
    extra: &'a Map<String, Value>,
}

/// An array whose items are made one at a time as they are written.
pub(super) struct Each<'a>(pub &'a [Entry], pub fn(&Entry) -> Value);

impl Serialize for Each<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(self.1))
    }
}

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let exempted = report.exempted.iter().map(|(rule, meta)| {
        let (reason, until) = meta
            .exemption
            .as_ref()
            .map(|it| (it.reason.as_deref(), it.until.as_deref()))
            .unwrap_or_default();
        merged([
            object(meta),
            json!({"rule": rule.as_str(), "reason": reason, "until": until}),
        ])
    });
    let errors = (report.errors.iter()).map(|error| {
        merged([
            json!({"message": error.message, "fix": error.help}),
            position(error.location.as_ref()),
        ])
    });
    let mut summary = json!({"deny": report.count(Level::Deny), "warn": report.count(Level::Warn)});
    if let Some(tally) = report.tally {
        summary["workloads"] = tally.workloads.into();
        summary["autoscalers"] = tally.autoscalers.into();
    }
    for (key, count) in [
        ("baselined", report.baselined),
        ("notChecked", report.not_checked.len()),
    ] {
        if count > 0 {
            summary[key] = count.into();
        }
    }
    let document = Document {
        findings: Each(&report.findings, finding),
        exempted: exempted.collect(),
        errors: errors.collect(),
        notes: &report.notes,
        summary,
        not_checked: &report.not_checked,
        policy: report.policy.as_deref(),
        extra: &report.extra,
    };
    serde_json::to_writer_pretty(&mut *out, &document)?;
    writeln!(out)
}

fn finding(entry: &Entry) -> Value {
    let facts = json!({
        "rule": entry.rule_id(),
        "level": entry.level.as_str(),
        "message": entry.message,
        "fix": entry.fix(),
        "fixes": fixes_as_json(&entry.fixes, entry.has_commands()),
        "owner": entry.owner().as_ref().map(owner_as_json),
        "blocker": entry.blocker.map(<&str>::from),
        "related": entry.related.iter().map(place).collect::<Value>(),
        "hpaStatus": entry.hpa_status,
        "notes": entry.notes,
        "set": Some(&entry.set).filter(|set| !set.is_empty()),
    });
    let release = (!entry.release.is_empty()).then(|| {
        merged([
            json!({"name": entry.release}),
            position(entry.cause.as_ref()),
        ])
    });
    merged([facts, place(&entry.subject), json!({"release": release})])
}

pub fn owner_as_json(owner: &Owner) -> Value {
    json!({"tool": <&str>::from(owner.tool), "name": owner.name})
}

pub fn fixes_as_json(fixes: &[Fix], with_commands: bool) -> Value {
    let fix = |fix: &Fix| {
        let edits = fix.edits.iter().map(|edit| {
            let patch: Value = edit
                .changes()
                .iter()
                .map(|change| change.to_json())
                .collect();
            merged([
                object(&edit.object),
                json!({"action": edit.verb(), "patch": patch}),
            ])
        });
        let command = if with_commands { fix.command() } else { None };
        merged([
            json!({"text": fix.text, "safe": fix.is_safe, "edits": edits.collect::<Value>(), "command": command}),
        ])
    };
    fixes.iter().map(fix).collect()
}

fn place(place: &Place) -> Value {
    merged([object(&place.object), position(place.location.as_ref())])
}

fn object(meta: &Meta) -> Value {
    json!({"kind": meta.id.kind_name(), "namespace": meta.namespace, "name": meta.id.name})
}

fn position(location: Option<&Location>) -> Value {
    location.map_or(
        Value::Null,
        |at| json!({"file": &*at.path, "line": at.line, "column": at.column}),
    )
}

/// The fields of all these objects, without those that are null.
pub(super) fn merged(objects: impl IntoIterator<Item = Value>) -> Value {
    let fields = objects.into_iter().flat_map(|object| {
        if let Value::Object(map) = object {
            map
        } else {
            Map::new()
        }
    });
    fields.filter(|(_, value)| !value.is_null()).collect()
}
