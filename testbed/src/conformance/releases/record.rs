//! The outcomes and the transcript of one history.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::agreement::Agreement;
use crate::conformance::Admission;
use crate::{Outcome, rule_of};

/// What came of a history.
#[derive(Default)]
pub(super) struct Record {
    /// One for each step that was judged.
    pub agreements: Vec<Agreement>,
    /// The rules that the guard warned by.
    pub warned: BTreeSet<String>,
    /// The steps, and what each side said.
    pub transcript: Vec<String>,
    /// How many attempts were given up.
    pub retries: usize,
    /// Whether the attempt failed by bad timing, as when a review ran out of time.
    pub is_inconclusive: bool,
}

impl Record {
    /// What the guard said in a run. An error if it ran out of time.
    pub fn hear(&mut self, outcome: &Outcome) -> Result<Admission> {
        let mut guard = Admission::default();
        for warning in &outcome.warnings {
            let Some(rule) = rule_of(warning) else {
                continue;
            };
            self.note("warning", warning);
            self.warned.insert(rule.into());
            guard.warnings.push(warning.clone());
        }
        for denial in outcome.denials() {
            // What follows the line is the tool's own text.
            let denial = denial.lines().next().unwrap_or_default();
            // Helm 4 logs its error in quotes before it prints it.
            let denial = denial.trim_end_matches('"').to_owned();
            if !guard.denials.contains(&denial) {
                self.note("denial", &denial);
                guard.denials.push(denial);
            }
        }
        self.is_inconclusive = guard.warns("check-incomplete", "");
        ensure!(!self.is_inconclusive, "a review was incomplete");
        Ok(guard)
    }

    pub fn note(&mut self, who: &str, text: &str) {
        self.transcript.push(format!("  {who}: {text}"));
    }
}
