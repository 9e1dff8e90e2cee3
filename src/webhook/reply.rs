//! The answer to a review, in the form and within the limits that the API server passes on.

use axum::Json;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use super::review::Review;
use crate::policy::{Judged, Mode, Verdict};
use crate::text::{printable, shorten};

const LONGEST_WARNING: usize = 256;
/// The API server drops warnings past 4,096 characters in all.
const MOST_WARNINGS: usize = 15;
const MOST_DENIALS: usize = 50;
const LONGEST_DENIAL: usize = 2048;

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
        let (denied, warned): (Vec<&Judged>, Vec<_>) =
            verdict.findings.iter().partition(|judged| verdict.denies(judged));
        let denials = denied.iter().map(|judged| defuse(&judged.finding.message_within(LONGEST_DENIAL)));
        let findings = warned.iter().map(|judged| judged.finding.message_within(LONGEST_WARNING));
        let notices = verdict.notices.iter().map(|notice| warning("hpa-guard", notice));
        let warnings = incomplete.map(incomplete_warning).into_iter().chain(findings).chain(notices);
        Self {
            denial: (!denied.is_empty()).then(|| first(denials, MOST_DENIALS).join("\n")),
            warnings: first(warnings, MOST_WARNINGS),
            patch: None,
        }
    }

    pub fn to_response(&self, review: &Review) -> Response {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Envelope<'a> {
            api_version: &'a str,
            kind: &'a str,
            response: Answer<'a>,
        }
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Answer<'a> {
            uid: &'a str,
            allowed: bool,
            #[serde(skip_serializing_if = "Option::is_none")]
            status: Option<Status<'a>>,
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            warnings: &'a [String],
            #[serde(skip_serializing_if = "Option::is_none")]
            patch: Option<String>,
            #[serde(skip_serializing_if = "Option::is_none")]
            patch_type: Option<&'a str>,
        }
        #[derive(Serialize)]
        struct Status<'a> {
            status: &'a str,
            code: u16,
            reason: &'a str,
            message: &'a str,
        }

        let response = Answer {
            uid: &review.uid,
            allowed: self.denial.is_none(),
            // On 409 or 422, `kubectl apply --force` and Flux would delete the live object.
            status: self.denial.as_deref().map(|message| Status {
                status: "Failure",
                code: 403,
                reason: "Forbidden",
                message,
            }),
            warnings: &self.warnings,
            patch: self.patch.as_ref().map(|patch| BASE64_STANDARD.encode(patch.to_string())),
            patch_type: self.patch.as_ref().map(|_| "JSONPatch"),
        };
        Json(Envelope { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response }).into_response()
    }
}

pub fn warning(tag: &str, text: &str) -> String {
    shorten(&printable(&format!("[{tag}] {text}")), LONGEST_WARNING)
}

pub fn incomplete_warning(cause: &str) -> String {
    let cause = shorten(cause, 150);
    warning("check-incomplete", &format!("not fully checked: {cause}. Fix: apply again, or see hpa-guard's log."))
}

fn first(lines: impl Iterator<Item = String>, most: usize) -> Vec<String> {
    let mut lines = lines.fuse();
    let mut kept: Vec<String> = lines.by_ref().take(most).collect();
    let more = lines.count();
    kept.extend(
        (more > 0).then(|| format!("[hpa-guard] and {more} more. Fix: run `hpa-guard check` to see them all.")),
    );
    kept
}

/// Flux deletes and recreates an object whose denial speaks of something being immutable.
/// No message does, but a user's name for a container or a metric might.
fn defuse(message: &str) -> String {
    message.replace("immutable", "immu\u{b7}table")
}
