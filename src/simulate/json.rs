//! A simulation for programs. Keys are only ever added.

use serde::Serialize;
use serde_json::{Value, json};

use super::play::{Limit, Outcome, Step};
use super::{Row, Simulation};
use crate::report::fixes_as_json;

#[derive(Serialize)]
struct Document<'a> {
    hpas: Vec<Entry<'a>>,
    capacity: Value,
    assumptions: Vec<String>,
    notes: &'a [String],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry<'a> {
    namespace: &'a str,
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    set: &'a str,
    message: String,
    startup_seconds: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    finding: Option<Value>,
    fixes: Value,
    #[serde(flatten)]
    figures: Figures<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    present: Option<Figures<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Figures<'a> {
    start_replicas: i32,
    needed_replicas: i32,
    reached_replicas: i32,
    seconds_to_catch_up: Option<i64>,
    seconds_overloaded: Option<i64>,
    in_time: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    limited_by: Option<&'static str>,
    steps: &'a [Step],
}

impl Simulation<'_> {
    pub fn json(&self) -> serde_json::Result<String> {
        let capacity = &self.capacity;
        let quotas = capacity.quotas.iter().map(|(it, enough)| {
            json!({
                "namespace": it.quota.namespace, "name": it.quota.id.name, "resource": it.key,
                "hard": it.hard.to_string(), "needed": enough.to_string(),
                "lacking": enough.minus(it.hard).to_string(),
            })
        });
        let nodes = capacity.nodes;
        let document = Document {
            hpas: self.rows.iter().map(entry).collect(),
            capacity: json!({
                "largestLoadFactor": capacity.largest_factor,
                "quotas": Value::from_iter(quotas),
                "nodes": {"pods": nodes.pods, "cpu": nodes.cpu.to_string(), "memory": nodes.memory.to_string()},
            }),
            assumptions: self.assumptions(),
            notes: &self.notes,
        };
        Ok(serde_json::to_string_pretty(&document)? + "\n")
    }
}

fn entry<'a>(row: &'a Row) -> Entry<'a> {
    let service = &row.service;
    Entry {
        namespace: &service.hpa.meta.namespace,
        name: &service.hpa.meta.id.name,
        set: service.set(),
        message: format!("{} {}", service.hpa.meta.id, row.verdict()),
        startup_seconds: service.scaler.startup_seconds,
        finding: (service.broken.as_ref())
            .map(|(id, fault)| json!({"id": id, "message": fault.problem})),
        fixes: fixes_as_json(&row.fixes, row.has_commands()),
        figures: figures(&row.outcome),
        present: row.present.as_ref().map(figures),
    }
}

fn figures(outcome: &Outcome) -> Figures<'_> {
    // These two are properties of the pods, and no limit on their number.
    let limit = outcome
        .limit
        .filter(|it| !matches!(it, Limit::Throttling | Limit::Startup));
    Figures {
        start_replicas: outcome.start,
        needed_replicas: outcome.needed,
        reached_replicas: outcome.reached,
        seconds_to_catch_up: outcome.catch_up_seconds,
        seconds_overloaded: outcome.overloaded_seconds,
        in_time: outcome.limit.is_none(),
        limited_by: limit.map(Limit::name),
        steps: &outcome.steps,
    }
}
