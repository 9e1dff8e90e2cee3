//! What the background audit remembers of one namespace, and how that reads as an OpenReports
//! report.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ObjectReference;
use serde_json::{Value, json};

use super::blocked::{self, Blocked};
use crate::cluster::{Evidence, Notice, reference};
use crate::model::{Kind, Kinds, ObjectRef};
use crate::policy::{Judged, Policy, Softened, Unlisted};
use crate::rules::{Finding, Level, RuleId};
use crate::snapshot::{Presence, Runtime, View};

/// With these, a report stays under etcd's limit on an object.
pub const MAX_RESULTS: usize = 500;
const MAX_OBJECTS: usize = 3;

/// A namespace's findings, the denials first.
#[derive(Clone, Default)]
pub struct Records {
    pub listed: Vec<Record>,
    pub unlisted: Unlisted,
    /// It is not stored in a report, as it changes from one minute to the next.
    pub blocked: Blocked,
}

#[derive(Clone)]
pub struct Record {
    /// The same on every replica, for as long as the finding and its subject last.
    pub id: String,
    pub rule: RuleId,
    pub level: Level,
    pub message: String,
    pub subject: ObjectReference,
    related: Vec<ObjectReference>,
    /// When it was first found, in seconds.
    since: i64,
    /// What was withheld when it was last found.
    unread: Kinds,
    /// Its Event is stored.
    pub announced: bool,
}

impl Records {
    /// The findings now, and those of the earlier ones that a withheld read may be hiding. Past
    /// `limit` they are only counted.
    pub fn after(
        &self,
        evidence: &Evidence,
        runtime: &Runtime,
        policy: &Policy,
        limit: usize,
    ) -> Self {
        let view = evidence.view_with(runtime);
        let unread = evidence.unread(&view);
        let mut earlier: BTreeMap<&str, &Record> = self
            .listed
            .iter()
            .map(|record| (&*record.id, record))
            .collect();
        let mut records = Vec::new();
        let verdict = policy.judge_at_rest_listing(limit, &view, unread);
        for judged in verdict.findings {
            let mut record = Record::new(&judged, unread);
            if let Some(earlier) = earlier.remove(&*record.id) {
                (record.since, record.announced) = (earlier.since, earlier.announced);
                if judged.softened == Some(Softened::Unconfirmed) {
                    record.level = earlier.level;
                }
            }
            records.push(record);
        }
        let (levels, _) = policy.levels_in(view.namespace);
        let hidden = |record: &&Record| {
            levels.of(record.rule) != Level::Off && record.may_be_hidden(&view, unread)
        };
        records.extend(earlier.into_values().filter(hidden).cloned());
        records.sort_by(|a, b| {
            (b.level, a.rule, &a.subject.name, &a.id).cmp(&(
                a.level,
                b.rule,
                &b.subject.name,
                &b.id,
            ))
        });
        let mut unlisted = verdict.unlisted;
        for record in records.split_off(limit.min(records.len())) {
            *unlisted.entry((record.rule, record.level)).or_default() += 1;
        }
        Self {
            listed: records,
            unlisted,
            blocked: blocked::count(&view),
        }
    }

    /// Of all findings, listed or not.
    pub fn counts(&self) -> Unlisted {
        let mut counts = self.unlisted.clone();
        for record in &self.listed {
            *counts.entry((record.rule, record.level)).or_default() += 1;
        }
        counts
    }

    pub fn total(&self, level: Level) -> usize {
        let counts = self.counts().into_iter();
        counts
            .filter(|((_, of), _)| *of == level)
            .map(|(_, count)| count)
            .sum()
    }

    /// The fields of a Report. `None` with no findings.
    pub fn to_report(&self) -> Option<Value> {
        let (counts, count) = (self.counts(), |level| self.total(level));
        let results: Value = self.listed.iter().map(Record::to_result).collect();
        (!counts.is_empty()).then(|| {
            json!({
                "source": "hpa-guard",
                "configuration": {"limits": {"maxResults": MAX_RESULTS, "statusFilter": ["fail", "warn"]}},
                "summary": {"pass": 0, "fail": count(Level::Deny), "warn": count(Level::Warn), "error": 0, "skip": 0},
                "results": results,
            })
        })
    }

    /// What an earlier leader found.
    pub fn from_report(report: &Value) -> Self {
        let results = report["results"].as_array().into_iter().flatten();
        Self {
            listed: results.filter_map(Record::from_result).collect(),
            ..Self::default()
        }
    }
}

impl Record {
    fn new(Judged { finding, level, .. }: &Judged, unread: Kinds) -> Self {
        Self {
            id: id_of(finding),
            rule: finding.rule,
            level: *level,
            message: finding.message_within(Notice::LONGEST_NOTE),
            subject: reference(&finding.fault.subject.object),
            related: finding
                .fault
                .related
                .iter()
                .take(MAX_OBJECTS - 1)
                .map(|site| reference(&site.object))
                .collect(),
            since: jiff::Timestamp::now().as_second(),
            unread,
            announced: false,
        }
    }

    /// Whether less can be read than when it was last found, and its subject is still there.
    fn may_be_hidden(&self, view: &View, unread: Kinds) -> bool {
        let [version, kind, name] = [
            &self.subject.api_version,
            &self.subject.kind,
            &self.subject.name,
        ]
        .map(|field| field.as_deref().unwrap_or_default());
        let group = version.rsplit_once('/').map_or("", |(group, _)| group);
        let subject = ObjectRef::new(Kind::of(group, kind), name);
        !unread.is_subset(self.unread) && !matches!(view.object(&subject), Presence::Absent)
    }

    fn to_result(&self) -> Value {
        let (result, severity) = if self.level == Level::Deny {
            ("fail", "high")
        } else {
            ("warn", "medium")
        };
        let mut properties = json!({"id": self.id});
        if self.unread != Kinds::empty() {
            properties["unread"] = Vec::from_iter(self.unread.iter().map(Kind::resource))
                .join(",")
                .into();
        }
        json!({
            "source": "hpa-guard",
            "policy": self.rule.as_str(),
            "category": "Autoscaling",
            "result": result,
            "severity": severity,
            "scored": self.level == Level::Deny,
            "timestamp": {"seconds": self.since, "nanos": 0},
            "message": self.message,
            "resources": Vec::from_iter([&self.subject].into_iter().chain(&self.related)),
            "properties": properties,
        })
    }

    fn from_result(result: &Value) -> Option<Self> {
        let objects: Vec<ObjectReference> =
            serde_json::from_value(result["resources"].clone()).ok()?;
        let (subject, related) = objects.split_first()?;
        let unread = result["properties"]["unread"].as_str().unwrap_or_default();
        let unread = Kinds::all()
            .iter()
            .filter(|kind| unread.split(',').any(|name| name == kind.resource()));
        Some(Self {
            id: result["properties"]["id"].as_str()?.to_owned(),
            rule: result["policy"].as_str()?.parse().ok()?,
            level: if result["result"] == "fail" {
                Level::Deny
            } else {
                Level::Warn
            },
            message: result["message"].as_str()?.to_owned(),
            subject: subject.clone(),
            related: related.to_vec(),
            since: result["timestamp"]["seconds"].as_i64()?,
            unread: unread.collect(),
            announced: false,
        })
    }
}

fn id_of(Finding { rule, fault }: &Finding) -> String {
    let mut objects: Vec<String> = fault
        .sites()
        .map(|site| site.object.id.for_kubectl())
        .collect();
    objects.sort();
    let [first, second] = fault.key.stored_form();
    let parts = json!([
        rule.as_str(),
        fault.subject.object.uid,
        objects,
        first,
        second
    ]);
    crate::text::digest(&parts.to_string())
}
