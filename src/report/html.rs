//! One page that can be handed on. It has no script, and loads nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Bar, Entry, Failure, Report, Section, Topic, text};
use crate::rules::diagnoses::BlockerId;
use crate::rules::{Level, RuleId};
use crate::text::{counted, printable};

pub const STYLE: &str = include_str!("html.css");
/// A list with more items than this starts folded.
const MAX_UNFOLDED: usize = 25;

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let errors = report.errors.iter().map(Failure::with_place);
    let caveats: BTreeSet<&String> = report.bars.iter().flat_map(|bar| &bar.caveats).collect();
    let notes = report.remarks().chain(
        caveats
            .into_iter()
            .map(|caveat| format!("for some HPAs, {caveat}")),
    );
    let limited = report.bars.iter().filter(|bar| bar.is_limited()).count();
    let stuck = stuck(report);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "hpa-guard report" }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { "hpa-guard report" }
                @if let Some(origin) = &report.origin { p.quiet { (printable(origin)) } }
                p { (text::summary(report)) }
                div.tiles {
                    @if report.origin.is_some() { div.deny { b { (stuck.len()) } "cannot scale now" } }
                    div.deny { b { (report.count(Level::Deny)) } "would be denied" }
                    div.warn { b { (report.count(Level::Warn)) } "warned about" }
                    div { b { (report.exempted.len()) } "exempted" }
                    @if !report.bars.is_empty() {
                        div { b { (limited) } "cannot reach their maximum" }
                    }
                }
                (section(&Section::lines("Errors", errors)))
                (cannot_scale(&stuck))
                @for part in &report.preface { (section(part)) }
                (findings(report))
                (bars(report))
                (section(&Section::lines("Notes", notes)))
                (rules(report))
            }
        }
    };
    writeln!(out, "{}", page.into_string())
}

pub fn section(section: &Section) -> Markup {
    let body = html! {
        @if section.head.is_empty() {
            ul { @for line in section.rows.iter().flatten() { li { (printable(line)) } } }
        } @else {
            div.scroll { table {
                tr { @for name in &section.head { th { (name) } } }
                @for row in &section.rows { tr { @for cell in row { td { (printable(cell)) } } } }
            } }
        }
    };
    html! {
        @if section.rows.len() > MAX_UNFOLDED {
            h2 { (section.title) }
            details { summary { (counted(section.rows.len(), "row")) } (body) }
        } @else if !section.rows.is_empty() {
            h2 { (section.title) }
            (body)
        }
    }
}

fn findings(report: &Report) -> Markup {
    html! {
        @if !report.findings.is_empty() { h2 { "Findings" } }
        @for (group, entries) in report.grouped() {
            details open[report.findings.len() <= MAX_UNFOLDED] {
                summary { b { (printable(group)) } " " (counted(entries.len(), "finding")) }
                @for entry in entries { (finding(entry)) }
            }
        }
    }
}

fn finding(entry: &Entry) -> Markup {
    let notes = entry.notes.iter().cloned().chain(entry.note_on_owner());
    html! {
        article class=(entry.level) {
            p.quiet {
                b { (entry.level) } " " a href={ "#" (entry.rule_id()) } { code { (entry.rule_id()) } }
                " " (printable(&entry.whereabouts()))
                @if let Some(owner) = entry.owner() { ", owned by " (printable(&owner.to_string())) }
            }
            p { (printable(&entry.message)) "." }
            @for (index, ((text, how), fix)) in entry.instructions().zip(&entry.fixes).enumerate() {
                p { (if index == 0 { "Fix: " } else { "Or: " }) (printable(&text)) "." }
                @match how {
                    Some(command) if fix.owner().is_none() => pre.command { (printable(&command)) },
                    Some(words) => p { (printable(&words)) "." },
                    None => {},
                }
            }
            @if let Some(status) = &entry.hpa_status { p { "The HPA's own status: " (printable(status)) } }
            @for note in notes { p.quiet { "Note: " (printable(&note)) "." } }
        }
    }
}

/// The findings that keep an HPA from scaling at this moment, by the HPA.
fn stuck(report: &Report) -> BTreeMap<String, Vec<&Entry>> {
    let mut stuck: BTreeMap<String, Vec<&Entry>> = BTreeMap::new();
    for entry in report.findings.iter().filter(|entry| entry.has_commands()) {
        let stops_it = match entry.topic {
            Topic::Rule(RuleId::ScalingPaused | RuleId::ScaleUpDisabled) => true,
            // The controller may not have looked at it yet.
            Topic::Rule(rule) => rule.rule().shows_in_hpa_status && entry.level == Level::Deny,
            Topic::HpaStatus => true,
            // One that is held up still scales up.
            Topic::HpaStuck => entry.blocker != Some(BlockerId::HeldUp),
        };
        if stops_it || entry.hpa_status.is_some() {
            stuck.entry(entry.subject.path()).or_default().push(entry);
        }
    }
    stuck
}

fn cannot_scale(stuck: &BTreeMap<String, Vec<&Entry>>) -> Markup {
    html! {
        @if !stuck.is_empty() { h2 { "Cannot scale now" } }
        @for (hpa, entries) in stuck {
            details open[stuck.len() <= MAX_UNFOLDED] {
                summary { b { (printable(hpa)) } }
                @for entry in entries { (finding(entry)) }
            }
        }
    }
}

/// What the links of the findings lead to. The page must do without a network.
fn rules(report: &Report) -> Markup {
    let topics = BTreeSet::from_iter(report.findings.iter().map(|entry| entry.topic));
    html! {
        @if !topics.is_empty() { h2 { "Rules" } }
        @for topic in topics {
            @let (summary, more) = match topic {
                Topic::Rule(rule) => (rule.rule().summary, format!("hpa-guard rules {rule}")),
                Topic::HpaStatus => ("The HPA calls itself broken, and no rule says why", "hpa-guard explain --help".to_owned()),
                Topic::HpaStuck => ("Something holds the HPA back right now", "hpa-guard explain --help".to_owned()),
            };
            div.rule id=(topic.id()) {
                p { code { (topic.id()) } " " (summary) "." }
                @if let Topic::Rule(rule) = topic {
                    p.quiet { (rule.rule().about.split("\n\n").next().unwrap_or_default().replace('`', "")) }
                }
                pre.command { (more) }
            }
        }
    }
}

fn bars(report: &Report) -> Markup {
    let mut groups: BTreeMap<&str, Vec<&Bar>> = BTreeMap::new();
    for bar in &report.bars {
        let group = report
            .groups
            .get(&bar.namespace)
            .map_or(&*bar.namespace, String::as_str);
        groups.entry(group).or_default().push(bar);
    }
    for bars in groups.values_mut() {
        bars.sort_by_key(|bar| (!bar.is_limited(), bar.current < bar.max));
    }
    html! {
        @if !groups.is_empty() {
            h2 { "How far each HPA can go" }
            p.legend {
                span { i.min {} "minimum" } span { i.current {} "current" }
                span { i.reachable {} "reachable" } span { i.track {} "out of reach, up to the maximum" }
            }
        }
        @for (group, bars) in groups {
            @let limited = bars.iter().filter(|bar| bar.is_limited()).count();
            details open[report.bars.len() <= MAX_UNFOLDED] {
                summary {
                    b { (printable(group)) } " " (counted(bars.len(), "HPA"))
                    @if limited > 0 { ", " (limited) " limited" }
                }
                @for one in bars { (bar(one)) }
            }
        }
    }
}

fn bar(bar: &Bar) -> Markup {
    let share =
        |count: i32| (100.0 * f64::from(count) / f64::from(bar.max.max(1))).clamp(0.0, 100.0);
    html! {
        div.hpa {
            span { (printable(&bar.namespace)) "/" (printable(&bar.name)) }
            div.track {
                i.reachable style={ "width:" (format!("{:.1}%", share(bar.reachable))) } {}
                i.current style={ "width:" (format!("{:.1}%", share(bar.current))) } {}
                i.min style={ "left:" (format!("{:.1}%", share(bar.min))) } {}
            }
            span.quiet { "min " (bar.min) ", current " (bar.current) ", reachable " (bar.reachable) ", max " (bar.max) }
            @if let Some(cause) = &bar.cause { p { (printable(cause)) } }
            @if bar.together < bar.reachable {
                p { "it shares that room, and gets about " (bar.together) " when all HPAs scale up at once" }
            }
        }
    }
}
