//! What a review leaves behind: log lines, counts and Events.

use super::Guard;
use crate::cluster::Notice;
use crate::metrics::{Label, Lack, Outcome};
use crate::policy::{Change, Mode, Verdict};
use crate::text::printable;

impl Guard {
    pub(super) fn record_incomplete(&self, lack: Lack, namespace: &str, cause: &str) {
        self.metrics.incomplete.inc(lack);
        tracing::warn!(namespace, cause = printable(cause), "check incomplete");
    }

    pub(super) fn record(&self, change: &Change, verdict: &Verdict) {
        /// One write with a thousand containers must not fill the log.
        const MOST_LINES: usize = 20;
        let written = change.object.meta();
        let (namespace, user, dry_run) = (&*written.namespace, &*change.writer.user, change.dry_run);
        for (rule, by) in &verdict.exempted {
            self.metrics.exemptions.with_label_values(&[rule.as_str()]).inc();
            let reason = by.exemption.as_ref().and_then(|exemption| exemption.reason.as_deref());
            tracing::info!(%rule, namespace, object = written.id.to_string(), by = by.id.to_string(), reason, user, dry_run, "exempted");
        }

        let mut announced = Vec::new();
        for (index, judged) in verdict.findings.iter().enumerate() {
            let rule = judged.finding.rule;
            let (outcome, action) = match verdict.mode {
                _ if verdict.denies(judged) => (Outcome::Denied, "Denied"),
                Mode::Audit => (Outcome::Audited, "Audited"),
                _ => (Outcome::Warned, "Warned"),
            };
            let outcome = outcome.as_str();
            self.metrics.findings.with_label_values(&[rule.as_str(), outcome]).inc();
            if index < MOST_LINES {
                let (object, finding) = (written.id.to_string(), judged.finding.message_within(1024));
                tracing::info!(%rule, outcome, namespace, object, user, dry_run, new = judged.is_new, softened = judged.softened.map(tracing::field::debug), finding, "finding");
            }
            // An Event is for a denial, and for what the writer is not shown or cannot read.
            let unseen = verdict.mode == Mode::Audit || written.owner.is_some();
            if !dry_run && (verdict.denies(judged) || (judged.is_new && unseen)) && !announced.contains(&rule) {
                announced.push(rule);
                self.events.offer(Notice::new(written, &judged.finding, action));
            }
        }
    }
}
