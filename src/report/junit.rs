//! JUnit XML, for a CI system's test tab: a suite for each file or namespace, and a case for each
//! finding.

use std::collections::BTreeMap;
use std::io::{self, Write};

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::output::FailOn;
use super::{Entry, Failure, Report};
use crate::text::printable;

const NAME: &str = "hpa-guard";

pub fn write(report: &Report, fail_on: FailOn, out: &mut dyn Write) -> io::Result<()> {
    let mut suites: BTreeMap<&str, Vec<TestCase>> = report
        .checked
        .iter()
        .map(|name| (&**name, Vec::new()))
        .collect();
    for entry in &report.findings {
        let suite = entry
            .location()
            .map_or(&*entry.subject.object.namespace, |location| &location.path);
        suites
            .entry(suite)
            .or_default()
            .push(finding(entry, fail_on));
    }
    for error in &report.errors {
        suites
            .entry(
                error
                    .location
                    .as_ref()
                    .map_or(NAME, |location| &location.path),
            )
            .or_default()
            .push(failure(error));
    }

    for path in &report.not_checked {
        let case = TestCase::new("not checked in full", TestCaseStatus::skipped());
        suites.entry(path).or_default().push(case);
    }

    let mut xml = quick_junit::Report::new(NAME);
    for (name, mut cases) in suites {
        if cases.is_empty() {
            cases.push(TestCase::new("no findings", TestCaseStatus::success()));
        }
        let mut suite = TestSuite::new(printable(name));
        for mut case in cases {
            case.set_classname(printable(name));
            suite.add_test_case(case);
        }
        xml.add_test_suite(suite);
    }
    out.write_all(xml.to_string().map_err(io::Error::other)?.as_bytes())
}

/// A finding below `--fail-on` is skipped: it shows, and agrees with the exit code.
fn finding(entry: &Entry, fail_on: FailOn) -> TestCase {
    let mut status = if fail_on.is_met_by(entry.level) {
        TestCaseStatus::non_success(NonSuccessKind::Failure)
    } else {
        TestCaseStatus::skipped()
    };
    let places = entry
        .places()
        .filter_map(|place| Some(format!("\n{}", place.location.as_ref()?)));
    status
        .set_message(printable(&entry.message))
        .set_description(entry.prose() + &places.collect::<String>());
    TestCase::new(
        printable(&format!("[{}] {}", entry.rule_id(), entry.subject.path())),
        status,
    )
}

fn failure(error: &Failure) -> TestCase {
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
    status
        .set_message(printable(&error.message))
        .set_description(error.prose());
    TestCase::new(
        error
            .location
            .as_ref()
            .map_or_else(|| printable(&error.message), ToString::to_string),
        status,
    )
}
