//! Judges each set of objects by itself, and makes one report of them all.

use std::collections::{BTreeMap, HashSet};

use crate::manifests::{Manifests, Rendered, Skipped, Unrendered};
use crate::report::{Failure, Report, Tally};
use crate::text::counted;

/// How many things a note names that were passed over for one reason. `notChecked` has all paths.
const MAX_NAMED: usize = 8;

pub async fn judge_sets(rendered: &Rendered, judge: impl AsyncFn(&Manifests) -> Report) -> Report {
    let mut report = Report {
        tally: Some(rendered.tally),
        ..Report::default()
    };
    for set in [&rendered.loose].into_iter().chain(&rendered.sets) {
        add(&mut report, judge(set).await);
    }
    name_skipped(&mut report, &rendered.skipped);

    let tally = report.tally.unwrap_or_default();
    let has_found_nothing = tally.objects == 0 && rendered.sets.is_empty();
    if has_found_nothing && report.errors.is_empty() && report.not_checked.is_empty() {
        let help =
            "give files or folders of YAML or JSON whose objects have an apiVersion and a kind";
        report.errors.push(Failure {
            help: Some(help.into()),
            ..Failure::new("no Kubernetes manifest was found")
        });
    }
    for list in [
        &mut report.notes,
        &mut report.not_checked,
        &mut report.checked,
    ] {
        let mut seen = HashSet::new();
        list.retain(|it| seen.insert(it.clone()));
    }
    report.scope = scope(tally);
    report
}

fn add(report: &mut Report, part: Report) {
    if let (Some(sum), Some(tally)) = (&mut report.tally, part.tally) {
        sum.objects += tally.objects;
        sum.workloads += tally.workloads;
        sum.autoscalers += tally.autoscalers;
        sum.files += tally.files;
    }
    report.checked.extend(part.checked);
    report.not_checked.extend(part.not_checked);
    report.releases.extend(part.releases);
    report.readable_objects = report.readable_objects.take().or(part.readable_objects);
    report.findings.extend(part.findings);
    report.exempted.extend(part.exempted);
    report.errors.extend(part.errors);
    report.notes.extend(part.notes);
}

/// One note for each reason.
fn name_skipped(report: &mut Report, skipped: &[Skipped]) {
    let mut by_reason: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for Skipped {
        path,
        what,
        why,
        is_error,
        is_release,
    } in skipped
    {
        if *is_error {
            report
                .errors
                .push(Failure::new(format!("cannot check {what}: {why}")));
            continue;
        }
        report.not_checked.push(path.clone());
        report.lacks_releases |= is_release;
        let reason = match why {
            Unrendered::NoTool(_) => format!(", since {why}"),
            _ => format!(": {why}"),
        };
        let names = by_reason.entry(reason).or_default();
        if !names.contains(&&**what) {
            names.push(what);
        }
    }
    for (reason, names) in by_reason {
        let mut named = names[..names.len().min(MAX_NAMED)].join(", ");
        if names.len() > MAX_NAMED {
            named += &format!(" and {} more", names.len() - MAX_NAMED);
        }
        report.notes.push(format!("not checked: {named}{reason}"));
    }
}

/// `12 objects (2 workloads, 1 autoscaler) in 3 files and 1 chart`
fn scope(tally: Tally) -> String {
    let counts = [
        (tally.files, "file"),
        (tally.charts, "chart"),
        (tally.kustomizations, "kustomization"),
        (tally.releases, "release"),
    ];
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    let mut parts = Vec::from_iter(counts.map(|(count, noun)| counted(*count, noun)));
    let last = parts.pop().unwrap_or_else(|| counted(0, "file"));
    let places = if parts.is_empty() {
        last
    } else {
        format!("{} and {last}", parts.join(", "))
    };
    format!(
        "{} ({}, {}) in {places}",
        counted(tally.objects, "object"),
        counted(tally.workloads, "workload"),
        counted(tally.autoscalers, "autoscaler")
    )
}
