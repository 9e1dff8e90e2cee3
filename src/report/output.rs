//! The options that choose a report's format and the exit code.

use std::io::{self, BufWriter, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Context;

use super::{Report, github, html, json, junit, markdown, sarif, text};
use crate::rules::Level;

#[derive(clap::Args)]
#[command(next_help_heading = "Report")]
pub struct Output {
    /// How to write the report
    #[arg(long, short, default_value = "text", value_name = "FORMAT")]
    output: Format,

    /// The lowest level of finding that makes the exit code 1
    #[arg(long, default_value = "deny", value_name = "LEVEL")]
    fail_on: FailOn,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Format {
    Text,
    Json,
    Sarif,
    Junit,
    Github,
    Markdown,
    Html,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum FailOn {
    Deny,
    Warn,
    Never,
}

impl FailOn {
    pub(super) fn is_met_by(self, level: Level) -> bool {
        match self {
            FailOn::Deny => level >= Level::Deny,
            FailOn::Warn => level >= Level::Warn,
            FailOn::Never => false,
        }
    }
}

impl Output {
    /// Only this format shows how far each HPA can go, which takes more reads.
    pub fn shows_bars(&self) -> bool {
        self.output == Format::Html
    }

    /// Only this format holds the fixes as replacements of text.
    pub fn shows_replacements(&self) -> bool {
        self.output == Format::Sarif
    }

    /// Writes the report to standard output. The exit code is 2 with errors, else 1 with a finding
    /// that fails.
    pub fn finish(&self, mut report: Report) -> anyhow::Result<ExitCode> {
        // Programs get a finding for each environment.
        if !matches!(self.output, Format::Json | Format::Junit | Format::Sarif) {
            report.merge_repeats();
        }
        let report = &report;
        // Follows NO_COLOR, CLICOLOR_FORCE and TERM.
        let colour = anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
        let mut out = BufWriter::new(io::stdout().lock());
        match self
            .output
            .write(report, self.fail_on, colour, &mut out)
            .and_then(|()| out.flush())
        {
            // The reader was `head`.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
            written => written.context("cannot write the report")?,
        }
        if !matches!(self.output, Format::Text | Format::Github) {
            // These go to a file, and someone still has to see why the run failed.
            text::write_errors(report, false, &mut io::stderr().lock()).ok();
        }
        let fails = report
            .findings
            .iter()
            .any(|entry| self.fail_on.is_met_by(entry.level));
        Ok(ExitCode::from(if report.errors.is_empty() {
            u8::from(fails)
        } else {
            crate::COULD_NOT_RUN
        }))
    }
}

#[cfg(any(test, fuzzing))]
impl Report {
    pub fn in_every_format(&self) -> String {
        let mut out = Vec::new();
        for format in <Format as clap::ValueEnum>::value_variants() {
            format.write(self, FailOn::Deny, false, &mut out).ok();
        }
        String::from_utf8_lossy(&out).into_owned()
    }
}

impl Format {
    pub(super) fn write(
        self,
        report: &Report,
        fail_on: FailOn,
        colour: bool,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        match self {
            Format::Text => text::write(report, colour, out),
            Format::Json => json::write(report, out),
            Format::Sarif => sarif::write(report, out),
            Format::Junit => junit::write(report, fail_on, out),
            Format::Github => github::write(report, out),
            Format::Markdown => markdown::write(report, out),
            Format::Html => html::write(report, out),
        }
    }
}
