//! The counts for each variant as a Markdown table, and each disagreement with its transcript.

use std::collections::BTreeMap;
use std::fmt;

use super::agreement::Agreement;
use super::history::{History, Variant};
use super::record::Record;

/// The policy rules that only warn here, so that the history goes on.
const POLICY: [&str; 3] = ["no-requests", "metric-target-mismatch", "replicas-drop"];

#[derive(Debug, Default)]
pub struct Report {
    /// Each has the flags that play it again, its steps, and what each side said.
    pub disagreements: Vec<String>,
    /// The same for the histories that agree.
    pub agreements: Vec<String>,
    columns: BTreeMap<Variant, Column>,
}

#[derive(Debug, Default)]
struct Column {
    histories: usize,
    retries: usize,
    steps: BTreeMap<Agreement, usize>,
    /// How many histories had a warning of each policy rule.
    policy: [usize; POLICY.len()],
}

impl Column {
    fn count(&self, agreement: Agreement) -> usize {
        self.steps.get(&agreement).copied().unwrap_or(0)
    }
}

impl Report {
    pub(super) fn add(&mut self, history: &History, record: &Record) {
        let column = self.columns.entry(history.variant).or_default();
        column.histories += 1;
        column.retries += record.retries;
        for (count, rule) in column.policy.iter_mut().zip(POLICY) {
            *count += usize::from(record.warned.contains(rule));
        }
        for agreement in &record.agreements {
            *column.steps.entry(*agreement).or_default() += 1;
        }
        // A history ends at its first disagreement.
        let Some(last) = record.agreements.last() else {
            return;
        };
        let text = format!("# {last:?}: {history}\n{}\n", record.transcript.join("\n"));
        if last.is_disagreement() {
            self.disagreements.push(text);
        } else {
            self.agreements.push(text);
        }
    }

    /// The steps with this outcome, in all variants.
    pub fn count(&self, agreement: Agreement) -> usize {
        let columns = self.columns.values();
        columns.map(|column| column.count(agreement)).sum()
    }

    fn row(
        &self,
        f: &mut fmt::Formatter<'_>,
        label: &str,
        cell: impl Fn(&Column) -> usize,
    ) -> fmt::Result {
        write!(f, "| {label} |")?;
        for column in self.columns.values() {
            write!(f, " {} |", cell(column))?;
        }
        writeln!(f)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for disagreement in &self.disagreements {
            writeln!(f, "{disagreement}")?;
        }
        write!(f, "| Outcome of a step |")?;
        for variant in self.columns.keys() {
            write!(f, " {} |", variant.name())?;
        }
        writeln!(f, "\n|---|{}", "--:|".repeat(self.columns.len()))?;
        for (agreement, label) in Agreement::ALL {
            self.row(f, label, |column| column.count(agreement))?;
        }
        self.row(f, "Histories", |column| column.histories)?;
        for (index, rule) in POLICY.iter().enumerate() {
            let label = format!("Histories with a `{rule}` warning");
            self.row(f, &label, |column| column.policy[index])?;
        }
        let label = "Replays after bad timing";
        self.row(f, label, |column| column.retries)
    }
}
