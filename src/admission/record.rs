//! What a review leaves behind: log lines, counts and Events.

use super::{Guard, Reply};
use crate::cluster::{Notice, Reader};
use crate::metrics::{Incomplete, Label, Outcome};
use crate::model::{Meta, ObjectRef};
use crate::policy::{Mode, Softened, Verdict};
use crate::snapshot::Writer;
use crate::text::printable;

impl Guard {
    /// Logs and counts the reads that failed, and describes them. Of the broken objects only
    /// `target` counts: the writer has no say over the neighbours.
    pub(super) fn note_failed_reads(
        &self,
        reader: &Reader,
        target: Option<&ObjectRef>,
    ) -> Option<String> {
        let (namespace, failures) = reader.look_with_evidence(|view, evidence| {
            let mut failures = evidence.failures(view);
            if let Some((id, error)) =
                target.and_then(|id| evidence.broken_objects().get_key_value(id))
            {
                failures.insert(id.kind, error.clone());
            }
            (view.namespace.name().clone(), failures)
        });
        let (_, error) = failures.first_key_value()?;
        let kinds: Vec<&str> = failures.keys().map(|kind| kind.info().plural).collect();
        let cause = format!("{error} on reading {}", kinds.join(", "));
        self.record_incomplete(Incomplete::Read, &namespace, &cause);
        Some(cause)
    }

    /// The reply where nothing could be judged. `None` if no read failed.
    pub(super) fn reply_to_failed_reads(&self, reader: &Reader) -> Option<Reply> {
        Some(Reply::incomplete(&self.note_failed_reads(reader, None)?))
    }

    pub(super) fn reply_incomplete(
        &self,
        what: Incomplete,
        namespace: &str,
        cause: &str,
        mode: Mode,
    ) -> Reply {
        self.record_incomplete(what, namespace, cause);
        if mode == Mode::Audit {
            Reply::default()
        } else {
            Reply::incomplete(cause)
        }
    }

    fn record_incomplete(&self, what: Incomplete, namespace: &str, cause: &str) {
        self.metrics.incomplete.inc(what);
        tracing::warn!(namespace, cause = printable(cause), "check incomplete");
    }

    /// `written` is `None` for a release, whose findings are each filed under their subject.
    pub(super) fn record(
        &self,
        verdict: &Verdict,
        written: Option<&Meta>,
        writer: &Writer,
        dry_run: bool,
    ) {
        /// One write with a thousand containers must not fill the log.
        const MAX_LINES: usize = 20;
        let user = &*writer.user;
        for (rule, by) in &verdict.exempted {
            self.metrics
                .exemptions
                .with_label_values(&[rule.as_str()])
                .inc();
            let reason = by
                .exemption
                .as_ref()
                .and_then(|exemption| exemption.reason.as_deref());
            let written = written.unwrap_or(by);
            let (namespace, object, by) = (
                &*written.namespace,
                written.id.to_string(),
                by.id.to_string(),
            );
            tracing::info!(%rule, namespace, object, by, reason, user, dry_run, "exempted");
        }

        let mut announced = Vec::new();
        for (index, judged) in verdict.findings.iter().enumerate() {
            let rule = judged.finding.rule;
            let written = written.unwrap_or(&judged.finding.fault.subject.object);
            let namespace = &*written.namespace;
            let (outcome, action) = match verdict.mode {
                _ if verdict.denies(judged) => (Outcome::Denied, "Denied"),
                Mode::Audit => (Outcome::Audited, "Audited"),
                _ => (Outcome::Warned, "Warned"),
            };
            let outcome = outcome.as_str();
            self.metrics
                .findings
                .with_label_values(&[rule.as_str(), outcome])
                .inc();
            if index < MAX_LINES {
                let (object, finding) =
                    (written.id.to_string(), judged.finding.message_within(1024));
                let (new, softened) = (judged.is_new, judged.softened.map(tracing::field::debug));
                tracing::info!(
                    %rule, outcome, namespace, object, user, dry_run, new, softened, finding,
                    "finding"
                );
            }
            // An Event is for a denial, and for what the writer is not shown or cannot read.
            let unseen = verdict.mode == Mode::Audit
                || written.owner.is_some()
                || judged.softened == Some(Softened::UnseenRelease);
            if !dry_run
                && (verdict.denies(judged) || (judged.is_new && unseen))
                && !announced.contains(&rule)
            {
                announced.push(rule);
                self.events
                    .offer(Notice::new(written, &judged.finding, action));
            }
        }
    }
}
