//! For people: findings in the shape of compiler errors.

use std::io::{self, Write};

use annotate_snippets::{
    AnnotationKind, Element, Group, Level as Severity, Origin, Renderer, Snippet,
};

use super::{Entry, Failure, Location, Place, Report};
use crate::rules::Level;
use crate::text::{counted, printable};

pub fn write(report: &Report, colour: bool, out: &mut dyn Write) -> io::Result<()> {
    let renderer = renderer(colour);
    for section in &report.preface {
        for line in section.aligned() {
            writeln!(out, "{}", printable(&line))?;
        }
        writeln!(out)?;
    }
    for entry in &report.findings {
        writeln!(out, "{}\n", renderer.render(&finding(entry)))?;
    }
    write_errors(report, colour, out)?;
    for note in report.remarks() {
        writeln!(
            out,
            "{}",
            renderer.render(&[Group::with_title(
                Severity::NOTE.secondary_title(printable(&note))
            )])
        )?;
    }
    writeln!(out, "{}", summary(report))
}

pub fn write_errors(report: &Report, colour: bool, out: &mut dyn Write) -> io::Result<()> {
    report
        .errors
        .iter()
        .try_for_each(|error| writeln!(out, "{}\n", renderer(colour).render(&[failure(error)])))
}

/// `Checked 12 objects in 3 files: 1 denial, 2 warnings.`
pub fn summary(report: &Report) -> String {
    let counts = [
        (report.count(Level::Deny), "denial"),
        (report.count(Level::Warn), "warning"),
        (report.exempted.len(), "exemption"),
        (report.errors.len(), "error"),
    ];
    let parts: Vec<String> = counts
        .iter()
        .filter(|(n, _)| *n > 0)
        .map(|(n, noun)| counted(*n, noun))
        .collect();
    let outcome = if parts.is_empty() {
        "no findings".to_owned()
    } else {
        parts.join(", ")
    };
    let mut line = format!("Checked {}: {outcome}.", printable(&report.scope));
    if report.baselined > 0 {
        line += &format!(
            " The baseline hides {}.",
            counted(report.baselined, "finding")
        );
    }
    if !report.not_checked.is_empty() {
        line += &format!(
            " Not checked: {}.",
            counted(report.not_checked.len(), "path")
        );
    }
    line.extend(report.fix_summary.iter().map(|text| format!(" {text}")));
    line
}

fn renderer(colour: bool) -> Renderer {
    if colour {
        Renderer::styled()
    } else {
        Renderer::plain()
    }
}

fn finding(entry: &Entry) -> Vec<Group<'_>> {
    let severity = if entry.level == Level::Deny {
        Severity::ERROR
    } else {
        Severity::WARNING
    };
    let title = severity
        .primary_title(printable(&entry.message))
        .id(entry.rule_id());
    let (in_files, elsewhere): (Vec<&Place>, Vec<&Place>) =
        entry.places().partition(|place| place.location.is_some());

    let sources = in_files.iter().enumerate().filter_map(|(index, place)| {
        let kind = if index == 0 {
            AnnotationKind::Primary
        } else {
            AnnotationKind::Context
        };
        Some(source(
            place.location.as_ref()?,
            kind,
            Some(printable(&place.object.id.to_string())),
        ))
    });
    let cause = entry
        .cause
        .iter()
        .filter(|it| entry.subject.location.as_ref() != Some(it));
    let cause = cause.map(|at| source(at, AnnotationKind::Primary, None));
    let mut group = title.elements(cause.chain(sources));
    if in_files.is_empty() {
        group = group.element(
            Severity::NOTE
                .with_name("namespace")
                .message(printable(&entry.subject.object.namespace)),
        );
    } else {
        let note =
            |place: &Place| format!("{} is in the cluster, not in these files", place.object.id);
        group = group.elements(
            elsewhere
                .into_iter()
                .map(|place| Severity::NOTE.message(printable(&note(place)))),
        );
    }

    let status = entry.hpa_status.iter().map(|status| {
        Severity::NOTE
            .with_name("status")
            .message(printable(status))
    });
    let notes = entry.notes.iter().cloned().chain(entry.note_on_owner());
    let notes = notes.map(|note| Severity::NOTE.message(printable(&note)));
    let fixes = entry
        .instructions()
        .enumerate()
        .map(|(index, (text, how))| {
            let mut text = printable(&text);
            text.extend(how.map(|how| format!("\n{}", printable(&how))));
            Severity::HELP
                .with_name(if index == 0 { "fix" } else { "or" })
                .message(text)
        });
    vec![group.elements(status).elements(notes).elements(fixes)]
}

fn failure(error: &Failure) -> Group<'_> {
    let place = error
        .location
        .iter()
        .map(|location| source(location, AnnotationKind::Primary, None));
    let help = error
        .help
        .iter()
        .map(|help| Severity::HELP.with_name("fix").message(printable(help)));
    Severity::ERROR
        .primary_title(printable(&error.message))
        .elements(place)
        .elements(help)
}

fn source(location: &Location, kind: AnnotationKind, label: Option<String>) -> Element<'_> {
    let path = printable(&location.path);
    let Some(excerpt) = &location.excerpt else {
        return Origin::path(path)
            .line(location.line)
            .char_column(location.column)
            .into();
    };
    let mark = kind.span(excerpt.mark.clone()).label(label);
    Snippet::source(&*excerpt.text)
        .path(path)
        .line_start(location.line)
        .fold(false)
        .annotation(mark)
        .into()
}
