//! Turns the verdicts on namespaces into one report, with its summary by namespace and by rule.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Audited;
use crate::cluster::ApiError;
use crate::model::{Kind, Name};
use crate::policy::Mode;
use crate::report::{Entry, Failure, Handover, Report, Section};
use crate::rules::Level;
use crate::text::{counted, printable};

/// `named` says that the user asked for each of these namespaces, and not for whichever there are.
/// `group_by` is a label of theirs.
pub fn report(mut namespaces: Vec<Audited>, named: bool, group_by: Option<&str>) -> Report {
    let mut report = Report::default();
    name_failures(&namespaces, named, &mut report);

    let all = namespaces.len();
    namespaces.retain(|namespace| named || !namespace.is_empty || !namespace.failures.is_empty());
    if namespaces.len() < all {
        let skipped = counted(all - namespaces.len(), "namespace");
        report.notes.push(format!(
            "skipped {skipped} with no Deployment, StatefulSet or HPA"
        ));
    }
    let hpas = namespaces.iter().map(|namespace| namespace.hpas).sum();
    report.scope = format!(
        "{} with {}",
        counted(namespaces.len(), "namespace"),
        counted(hpas, "HPA")
    );
    if let Some(label) = group_by {
        let group = |namespace: &Audited| {
            namespace
                .labels
                .get(label)
                .map_or_else(|| format!("no {label}"), |value| format!("{label}={value}"))
        };
        report.groups = namespaces
            .iter()
            .map(|namespace| (namespace.name.clone(), group(namespace)))
            .collect();
        namespaces.sort_by_cached_key(group);
    }
    let groups = &report.groups;
    report.preface = vec![
        by_group(&namespaces, groups),
        by_namespace(&namespaces),
        by_rule(&namespaces),
        exemptions(&namespaces),
        handovers(&namespaces),
        ready_line(&namespaces),
    ];
    report.preface.retain(|section| !section.rows.is_empty());
    let rows = namespaces
        .iter()
        .map(|namespace| as_json(namespace, group_by));
    report.extra.insert("namespaces".to_owned(), rows.collect());

    let exemptions: Vec<_> = namespaces
        .iter()
        .flat_map(|namespace| &namespace.exemptions)
        .collect();
    let handovers: Vec<_> = namespaces
        .iter()
        .flat_map(|namespace| &namespace.handovers)
        .collect();
    report
        .extra
        .insert("exemptions".to_owned(), json!(exemptions));
    report
        .extra
        .insert("handovers".to_owned(), json!(handovers));

    let mut bars = Vec::new();
    for namespace in namespaces {
        report.notes.extend(
            namespace
                .notices
                .iter()
                .map(|notice| format!("in {}: {notice}", namespace.name)),
        );
        report.checked.push(namespace.name.into());
        report.findings.extend(namespace.findings);
        bars.extend(namespace.bars);
        report.exempted.extend(namespace.exempted);
    }
    report.bars = super::blocked::share_room(bars);
    report
}

/// What is forbidden is a note, unless it leaves nothing to audit. What failed is an error.
fn name_failures(namespaces: &[Audited], named: bool, report: &mut Report) {
    let mut failures: BTreeMap<(Kind, String), (&ApiError, Vec<&str>)> = BTreeMap::new();
    for namespace in namespaces {
        for (kind, error) in &namespace.failures {
            failures
                .entry((*kind, error.to_string()))
                .or_insert((error, Vec::new()))
                .1
                .push(&namespace.name);
        }
    }
    for ((kind, _), (error, places)) in failures {
        let message = format!(
            "cannot read {}, needed for {}: {error}",
            kind.resource(),
            some_of(&places)
        );
        if error.is_transient() {
            report.errors.push(Failure::new(message));
        } else if kind == Kind::Hpa && (named || places.len() == namespaces.len()) {
            let help = "ask for read rights there, or name another namespace with -n".to_owned();
            report.errors.push(Failure {
                help: Some(help),
                ..Failure::new(message)
            });
        } else {
            report.notes.push(message);
        }
    }
}

fn some_of(names: &[&str]) -> String {
    match names.split_at_checked(3) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

fn count<'a>(findings: impl IntoIterator<Item = &'a Entry>, level: Level) -> usize {
    findings
        .into_iter()
        .filter(|entry| entry.level == level)
        .count()
}

fn by_group(namespaces: &[Audited], groups: &BTreeMap<Name, String>) -> Section {
    let mut members: BTreeMap<&str, Vec<&Audited>> = BTreeMap::new();
    for namespace in namespaces {
        if let Some(group) = groups.get(&namespace.name) {
            members.entry(group).or_default().push(namespace);
        }
    }
    let rows = members.into_iter().map(|(group, members)| {
        let count =
            |level| count(members.iter().flat_map(|member| &member.findings), level).to_string();
        let hpas: usize = members.iter().map(|member| member.hpas).sum();
        let names = Vec::from_iter(members.iter().map(|member| &*member.name));
        [
            group.to_owned(),
            hpas.to_string(),
            count(Level::Deny),
            count(Level::Warn),
            some_of(&names),
        ]
    });
    Section::table(
        "Groups",
        ["Group", "HPAs", "Deny", "Warn", "Namespaces"],
        rows,
    )
}

fn by_namespace(namespaces: &[Audited]) -> Section {
    let row = |namespace: &Audited| {
        [
            namespace.name.to_string(),
            namespace.mode.map_or("unknown", Mode::as_str).to_owned(),
            namespace.hpas.to_string(),
            count(&namespace.findings, Level::Deny).to_string(),
            count(&namespace.findings, Level::Warn).to_string(),
            namespace
                .ready
                .map_or("unknown", |ready| if ready { "yes" } else { "no" })
                .to_owned(),
        ]
    };
    Section::table(
        "Readiness for enforce",
        [
            "Namespace",
            "Mode",
            "HPAs",
            "Deny",
            "Warn",
            "Ready for enforce",
        ],
        namespaces.iter().map(row),
    )
}

fn by_rule(namespaces: &[Audited]) -> Section {
    let mut rules: BTreeMap<_, Vec<&Entry>> = BTreeMap::new();
    for entry in namespaces.iter().flat_map(|namespace| &namespace.findings) {
        rules.entry(entry.topic).or_default().push(entry);
    }
    let rows = rules.into_iter().map(|(topic, entries)| {
        let places: BTreeSet<&str> = entries
            .iter()
            .map(|entry| &*entry.subject.object.namespace)
            .collect();
        let count = |level| count(entries.iter().copied(), level).to_string();
        [
            topic.id().to_owned(),
            count(Level::Deny),
            count(Level::Warn),
            some_of(&Vec::from_iter(places)),
        ]
    });
    Section::table("Rules", ["Rule", "Deny", "Warn", "Namespaces"], rows)
}

fn exemptions(namespaces: &[Audited]) -> Section {
    let or_dash = |text: &Option<Name>| text.as_deref().map_or("-".to_owned(), printable);
    let rows = namespaces
        .iter()
        .flat_map(|namespace| &namespace.exemptions)
        .map(|row| {
            [
                format!("{}/{}/{}", row.namespace, row.kind, row.name),
                printable(&row.rule),
                or_dash(&row.until),
                printable(&row.effect),
                or_dash(&row.reason),
            ]
        });
    Section::table(
        "Exemptions",
        ["Exemption on", "Rule", "Until", "Effect", "Reason"],
        rows,
    )
}

fn handovers(namespaces: &[Audited]) -> Section {
    let unfinished = namespaces.iter().flat_map(|namespace| &namespace.handovers);
    Section::lines("Unfinished handovers", unfinished.map(Handover::advice))
}

fn ready_line(namespaces: &[Audited]) -> Section {
    let next = namespaces
        .iter()
        .filter(|namespace| namespace.ready == Some(true) && namespace.mode != Some(Mode::Enforce));
    // The webhook is never called for it, whatever its label.
    let next: Vec<&str> = next
        .map(|namespace| &*namespace.name)
        .filter(|name| *name != "kube-system")
        .collect();
    let label = format!("{}=enforce", crate::model::keys::MODE);
    let words = [
        &["kubectl", "label", "namespace"],
        &next[..],
        &[&label, "--overwrite"],
    ];
    let command = crate::text::shell_line(words.concat());
    Section::lines(
        "Next step",
        (!next.is_empty()).then(|| format!("To enforce where it is ready: {command}")),
    )
}

fn as_json(namespace: &Audited, group_by: Option<&str>) -> Value {
    let mut row = json!({
        "name": namespace.name,
        "mode": namespace.mode.map(Mode::as_str),
        "hpas": namespace.hpas,
        "deny": count(&namespace.findings, Level::Deny),
        "warn": count(&namespace.findings, Level::Warn),
        "readyForEnforce": namespace.ready,
        "unread": namespace.failures.keys().map(|kind| kind.resource()).collect::<Value>(),
    });
    if let Some(label) = group_by {
        row["group"] = namespace.labels.get(label).into();
    }
    row
}
