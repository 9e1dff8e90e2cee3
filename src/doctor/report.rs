//! What the checks found, and how it is printed.

use std::fmt;

use crate::text::{printable, shorten};

#[derive(Clone, Copy)]
pub enum Topic {
    Webhook,
    Replicas,
    Certificates,
    Namespaces,
    Write,
    Pods,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Passed,
    /// Left out, by choice or because it is optional.
    Skipped,
    /// It works, but deserves a look.
    Warning,
    Failed,
    /// It should have run, and could not.
    Blocked,
}

#[derive(Debug)]
pub struct Line {
    pub status: Status,
    pub text: String,
    pub advice: Option<String>,
}

impl Line {
    pub fn passed(text: impl Into<String>) -> Self {
        Self {
            status: Status::Passed,
            text: text.into(),
            advice: None,
        }
    }

    pub fn skipped(text: impl Into<String>) -> Self {
        Self {
            status: Status::Skipped,
            ..Self::passed(text)
        }
    }

    pub fn warning(text: impl Into<String>, advice: impl Into<String>) -> Self {
        Self {
            status: Status::Warning,
            text: text.into(),
            advice: Some(advice.into()),
        }
    }

    /// There is no failure without a likely cause.
    pub fn failed(text: impl Into<String>, cause: impl fmt::Display) -> Self {
        Self {
            status: Status::Failed,
            text: text.into(),
            advice: Some(format!("Likely cause: {cause}")),
        }
    }
}

#[derive(Default)]
pub struct Report(Vec<(Topic, Line)>);

impl Report {
    /// A check that could not run does not stop the others.
    pub fn add(&mut self, topic: Topic, lines: anyhow::Result<Vec<Line>>) {
        let blocked = |error| {
            vec![Line {
                status: Status::Blocked,
                text: format!("{error:#}"),
                advice: None,
            }]
        };
        self.0.extend(
            lines
                .unwrap_or_else(blocked)
                .into_iter()
                .map(|line| (topic, line)),
        );
    }

    pub fn has_failure(&self) -> bool {
        self.count(Status::Failed) > 0
    }

    pub fn is_blocked(&self) -> bool {
        self.count(Status::Blocked) > 0
    }

    fn count(&self, status: Status) -> usize {
        self.0
            .iter()
            .filter(|(_, line)| line.status == status)
            .count()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let clean = |text: &str| shorten(&printable(text), 700);
        for (topic, line) in &self.0 {
            let status = match line.status {
                Status::Passed => "ok",
                Status::Skipped => "skip",
                Status::Warning => "warn",
                Status::Failed => "FAIL",
                Status::Blocked => "ERROR",
            };
            let topic = match topic {
                Topic::Webhook => "webhook",
                Topic::Replicas => "replicas",
                Topic::Certificates => "certificates",
                Topic::Namespaces => "namespaces",
                Topic::Write => "dry run",
                Topic::Pods => "pod mutators",
            };
            writeln!(f, "{status:<6}{topic:<14}{}", clean(&line.text))?;
            line.advice
                .iter()
                .try_for_each(|advice| writeln!(f, "{:20}{}", "", clean(advice)))?;
        }

        let proved = self
            .0
            .iter()
            .any(|(topic, line)| matches!((topic, line.status), (Topic::Write, Status::Passed)));
        match self.count(Status::Failed) {
            0 if self.is_blocked() => Ok(()),
            0 if proved => writeln!(f, "\nhpa-guard works."),
            0 => writeln!(
                f,
                "\nNo check failed, but no write has proved that the API server reaches hpa-guard."
            ),
            1 => writeln!(f, "\n1 check failed."),
            failed => writeln!(
                f,
                "\n{failed} checks failed. Start with the first: the others often follow from it."
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_from_the_cluster_cannot_forge_a_line() {
        let mut report = Report::default();
        report.add(
            Topic::Replicas,
            Ok(vec![Line::failed("pod x\nok    dry run", "\u{1b}[2Ky")]),
        );
        let expected = "FAIL  replicas      pod x\\nok    dry run\n                    Likely \
                        cause: \\u{1b}[2Ky\n";
        assert_eq!(report.to_string(), format!("{expected}\n1 check failed.\n"));
    }
}
