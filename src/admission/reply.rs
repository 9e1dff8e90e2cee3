//! The answer to a review, within the limits that the API server passes on.

use crate::metrics::Answer;
use crate::policy::{Judged, Mode, Verdict};
use crate::text::{printable, shorten};

const MAX_WARNING_LENGTH: usize = 256;
/// The API server drops warnings past 4,096 characters in all.
const MAX_WARNINGS: usize = 15;
const MAX_DENIALS: usize = 50;
const MAX_DENIAL_LENGTH: usize = 2048;

#[derive(Default)]
pub struct Reply {
    pub denial: Option<String>,
    pub warnings: Vec<String>,
    /// A JSON patch.
    pub patch: Option<serde_json::Value>,
}

impl Reply {
    pub fn of(verdict: &Verdict, incomplete: Option<&str>) -> Self {
        if verdict.mode == Mode::Audit {
            return Self::default();
        }
        let (denied, warned): (Vec<&Judged>, Vec<_>) = verdict
            .findings
            .iter()
            .partition(|judged| verdict.denies(judged));
        let denials = denied
            .iter()
            .map(|judged| defuse(&judged.finding.message_within(MAX_DENIAL_LENGTH)));
        let findings = warned
            .iter()
            .map(|judged| judged.finding.message_within(MAX_WARNING_LENGTH));
        let notices = verdict
            .notices
            .iter()
            .map(|notice| warning("hpa-guard", notice));
        let warnings = incomplete
            .map(incomplete_warning)
            .into_iter()
            .chain(findings)
            .chain(notices);
        Self {
            denial: (!denied.is_empty()).then(|| first(denials, MAX_DENIALS).join("\n")),
            warnings: first(warnings, MAX_WARNINGS),
            patch: None,
        }
    }

    pub(super) fn incomplete(cause: &str) -> Self {
        Self {
            warnings: vec![incomplete_warning(cause)],
            ..Self::default()
        }
    }

    /// Adds the answer for another part of the same review.
    pub(super) fn append(&mut self, other: Reply) {
        let denials = Vec::from_iter(self.denial.take().into_iter().chain(other.denial));
        self.denial = (!denials.is_empty()).then(|| denials.join("\n"));
        self.warnings.extend(other.warnings);
    }

    pub(super) fn answer(&self) -> Answer {
        if self.denial.is_some() {
            Answer::Denied
        } else if self.warnings.is_empty() {
            Answer::Allowed
        } else {
            Answer::Warned
        }
    }
}

pub fn warning(tag: &str, text: &str) -> String {
    shorten(&printable(&format!("[{tag}] {text}")), MAX_WARNING_LENGTH)
}

fn incomplete_warning(cause: &str) -> String {
    let cause = shorten(cause, 150);
    warning(
        "check-incomplete",
        &format!("not fully checked: {cause}. Fix: apply again, or see hpa-guard's log."),
    )
}

fn first(lines: impl Iterator<Item = String>, most: usize) -> Vec<String> {
    let mut lines = lines.fuse();
    let mut kept: Vec<String> = lines.by_ref().take(most).collect();
    let more = lines.count();
    if more > 0 {
        kept.push(format!(
            "[hpa-guard] and {more} more. Fix: run `hpa-guard check` to see them all."
        ));
    }
    kept
}

/// Flux deletes and recreates an object whose denial speaks of something being immutable.
/// No message does, but a user's name for a container or a metric might.
fn defuse(message: &str) -> String {
    message.replace("immutable", "immu\u{b7}table")
}
