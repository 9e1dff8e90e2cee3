//! Publishes Kubernetes Events off the request path, at a bounded rate.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval, timeout};

use crate::metrics::Metrics;
use crate::model::Meta;
use crate::rules::Finding;

/// At most five Events a second leave a replica, and at most this many wait.
const PACE: Duration = Duration::from_millis(200);
const QUEUE: usize = 64;
/// The API server's limit on an Event's note.
const LONGEST_NOTE: usize = 1024;

pub struct Notice {
    regarding: ObjectReference,
    event: Event,
}

impl Notice {
    /// `action` says what hpa-guard did: `Denied`, `Warned` or `Audited`.
    pub fn new(regarding: &Meta, finding: &Finding, action: &str) -> Self {
        let capitalize = |word: &str| word.split_at_checked(1).map(|(first, rest)| first.to_ascii_uppercase() + rest);
        Self {
            regarding: ObjectReference {
                api_version: Some(regarding.id.kind.api_version()),
                kind: Some(regarding.id.kind_name().to_owned()),
                name: Some(regarding.id.name.to_string()),
                namespace: Some(regarding.namespace.to_string()),
                uid: Some(regarding.uid.to_string()).filter(|uid| !uid.is_empty()),
                ..ObjectReference::default()
            },
            event: Event {
                type_: EventType::Warning,
                reason: finding.rule.as_str().split('-').filter_map(capitalize).collect(),
                note: Some(finding.message_within(LONGEST_NOTE)),
                action: action.to_owned(),
                secondary: None,
            },
        }
    }
}

#[derive(Clone)]
pub struct Events {
    queue: mpsc::Sender<Notice>,
    metrics: Arc<Metrics>,
}

impl Events {
    /// The future does the publishing.
    pub fn new(client: kube::Client, instance: String, metrics: Arc<Metrics>) -> (Self, impl Future<Output = ()>) {
        let (queue, mut notices) = mpsc::channel::<Notice>(QUEUE);
        let recorder = Recorder::new(client, Reporter { controller: "hpa-guard".to_owned(), instance: Some(instance) });
        let dropped = metrics.events_dropped.clone();
        let publish = async move {
            let mut pace = interval(PACE);
            pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
            while let Some(Notice { regarding, event }) = notices.recv().await {
                pace.tick().await;
                let outcome = timeout(Duration::from_secs(10), recorder.publish(&event, &regarding)).await;
                if let Err(error) = outcome.map_or(Err(super::ApiError::TimedOut), |sent| Ok(sent?)) {
                    dropped.inc();
                    tracing::warn!(%error, "cannot publish an Event");
                }
            }
        };
        (Self { queue, metrics }, publish)
    }

    /// Never waits: past the limit the Event is counted and dropped.
    pub fn offer(&self, notice: Notice) {
        if self.queue.try_send(notice).is_err() {
            self.metrics.events_dropped.inc();
        }
    }
}
