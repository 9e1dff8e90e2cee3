//! Prometheus metrics. Every label takes its values from a fixed set, never from a user's text.

mod labels;

use labels::Counters;
pub use labels::{
    Answer, AnsweredFrom, Incomplete, Label, LeaseOutcome, Outcome, PreviewOutcome, Purpose,
    Refused,
};
use prometheus::core::Collector;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
    TextEncoder,
};
use strum::VariantArray;

use crate::model::Kind;
use crate::rules::{Level, RuleId};

pub struct Metrics {
    registry: Registry,
    pub reviews: IntCounterVec,
    pub review_seconds: HistogramVec,
    pub findings: IntCounterVec,
    pub exemptions: IntCounterVec,
    pub incomplete: Counters<Incomplete>,
    pub pod_previews: Counters<PreviewOutcome>,
    pub refusals: Counters<Refused>,
    pub claims: Counters<LeaseOutcome>,
    pub preserved: IntCounter,
    pub api_requests: Counters<Purpose>,
    pub undecodable: IntCounterVec,
    pub watch_lists: IntCounterVec,
    pub watch_contact: IntGaugeVec,
    pub certificate_expiry: IntGaugeVec,
    pub events_dropped: IntCounter,
    pub audit_findings: IntGaugeVec,
    pub audit_namespace_findings: IntGaugeVec,
    pub audit_blocked_hpas: IntGaugeVec,
    pub audit_leader: IntGauge,
    pub audit_last_success: IntGauge,
}

impl Metrics {
    /// The `kind` under which Helm releases are counted.
    pub const RELEASE_KIND: &str = "Secret";

    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("hpa_guard".to_owned()), None)?;
        let counters = |name, help, labels| {
            register(&registry, IntCounterVec::new(Opts::new(name, help), labels))
        };
        let gauges = |name, help, labels| {
            register(&registry, IntGaugeVec::new(Opts::new(name, help), labels))
        };
        let counter = |name, help| register(&registry, IntCounter::new(name, help));
        let gauge = |name, help| register(&registry, IntGauge::new(name, help));
        let latency = HistogramOpts::new(
            "review_duration_seconds",
            "Time to answer a review, by the evidence used.",
        )
        .buckets(vec![
            0.0001, 0.0005, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0,
        ]);

        let metrics = Self {
            reviews: counters(
                "reviews_total",
                "Admission reviews answered.",
                &["kind", "verdict"],
            )?,
            review_seconds: register(&registry, HistogramVec::new(latency, &["evidence"]))?,
            findings: counters(
                "findings_total",
                "Findings in admission reviews.",
                &["rule", "outcome"],
            )?,
            exemptions: counters(
                "exemptions_total",
                "Findings lifted by an annotation.",
                &["rule"],
            )?,
            incomplete: Counters::new(counters(
                "incomplete_checks_total",
                "Reviews that lacked some evidence.",
                &["cause"],
            )?),
            pod_previews: Counters::new(counters(
                "pod_previews_total",
                "Previews of a workload's pod, by a dry run.",
                &["outcome"],
            )?),
            refusals: Counters::new(counters(
                "refused_requests_total",
                "Connections and requests turned away.",
                &["reason"],
            )?),
            claims: Counters::new(counters(
                "claims_total",
                "Attempts to claim an HPA's target.",
                &["outcome"],
            )?),
            preserved: counter(
                "replicas_preserved_total",
                "Updates whose replica count was kept.",
            )?,
            api_requests: Counters::new(counters(
                "api_requests_total",
                "Reads sent to the API server.",
                &["purpose"],
            )?),
            undecodable: counters(
                "undecodable_objects_total",
                "Stored objects that were skipped.",
                &["resource"],
            )?,
            watch_lists: counters(
                "watch_lists_total",
                "Full lists made to start or restart a watch.",
                &["resource"],
            )?,
            watch_contact: gauges(
                "watch_last_contact_timestamp_seconds",
                "When each watch last heard from the API server.",
                &["resource"],
            )?,
            certificate_expiry: gauges(
                "certificate_expiry_timestamp_seconds",
                "When the certificates in use expire.",
                &["certificate"],
            )?,
            events_dropped: counter(
                "events_dropped_total",
                "Events lost to the rate limit or to an error.",
            )?,
            audit_findings: gauges(
                "audit_findings",
                "Findings in the last audit. Zero unless this replica audits.",
                &["rule", "level"],
            )?,
            audit_namespace_findings: gauges(
                "audit_namespace_findings",
                "The same by namespace, for the 200 with the most. The rest are summed under \
                 (other).",
                &["namespace", "level"],
            )?,
            audit_blocked_hpas: gauges(
                "audit_blocked_hpas",
                "HPAs that something holds back, by its root cause, in the last audit.",
                &["namespace", "reason"],
            )?,
            audit_leader: gauge("audit_leader", "Whether this replica audits.")?,
            audit_last_success: gauge(
                "audit_last_success_timestamp_seconds",
                "When an audit last ended with no failure. Zero unless this replica audits.",
            )?,
            registry,
        };
        metrics.start_at_zero();
        Ok(metrics)
    }

    /// `increase()` misses the first step of a series that did not exist before it.
    fn start_at_zero(&self) {
        for rule in RuleId::ALL.iter().map(|rule| rule.as_str()) {
            self.exemptions.with_label_values(&[rule]);
            for level in [Level::Deny, Level::Warn] {
                self.audit_findings
                    .with_label_values(&[rule, level.as_str()]);
            }
            for outcome in Outcome::VARIANTS {
                self.findings.with_label_values(&[rule, outcome.as_str()]);
            }
        }
        let judged = Kind::all_that(Kind::is_judged)
            .iter()
            .map(|kind| kind.info().name);
        for kind in judged.chain([Self::RELEASE_KIND]) {
            for answer in Answer::VARIANTS {
                self.reviews.with_label_values(&[kind, answer.as_str()]);
            }
        }
        for basis in AnsweredFrom::VARIANTS {
            self.review_seconds.with_label_values(&[basis.as_str()]);
        }
    }

    pub fn render(&self) -> prometheus::Result<String> {
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}

fn register<C: Collector + Clone + 'static>(
    registry: &Registry,
    collector: prometheus::Result<C>,
) -> prometheus::Result<C> {
    let collector = collector?;
    registry.register(Box::new(collector.clone()))?;
    Ok(collector)
}
