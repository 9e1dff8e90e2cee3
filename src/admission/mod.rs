//! Decides what the API server is told about a write. There is no HTTP here.
//!
//! ```text
//! Request::Write   --validate--> Reply    route.rs chooses how, and write.rs answers
//! Request::Write   --preserve--> Reply    preserve.rs: keeps the live replica count
//! Request::Release --validate--> Reply    release/: a Helm release, laid over the namespace by overlay/
//! ```

mod live;
mod overlay;
mod preserve;
mod racing;
mod record;
mod release;
mod reply;
mod rollback;
mod route;
mod turns;
mod write;

use std::sync::Arc;

pub use overlay::{Apply, EndState, HelmApply, Overlay};
pub use release::ReleaseRequest;
pub use reply::Reply;
use tokio::time::Instant;
pub use turns::Turns;

use crate::cluster::{
    Api, Attempt, Events, Index, PlanLeases, Previewer, RevisionLeases, TargetLeases,
};
use crate::metrics::{Answer, AnsweredFrom, Label, Metrics};
use crate::model::{DecodeError, Kind, Name};
use crate::policy::{Change, Policy};

/// Everything that answering a review takes.
pub struct Guard {
    pub policy: Policy,
    pub api: Api,
    pub index: Arc<Index>,
    pub leases: TargetLeases,
    pub plans: PlanLeases,
    pub revisions: RevisionLeases,
    pub previewer: Option<Previewer>,
    pub turns: Turns,
    pub events: Events,
    pub metrics: Arc<Metrics>,
}

pub enum Request {
    Write(WriteRequest),
    Release(ReleaseRequest),
    /// Anything that is not judged.
    Other,
}

impl Guard {
    pub async fn validate(&self, request: &Request, deadline: Instant) -> Reply {
        let started = Instant::now();
        let (kind, outcome) = match request {
            Request::Write(write) if self.policy.excludes(&write.namespace) => {
                (write.kind.info().name, None)
            }
            Request::Write(write) => (
                write.kind.info().name,
                self.answer_write(write, deadline).await,
            ),
            Request::Release(release) => {
                // Boxed, so that the hot path does not carry the space for it.
                let reply = Box::pin(self.answer_release(release, deadline)).await;
                (
                    Metrics::RELEASE_KIND,
                    reply.map(|reply| (reply, AnsweredFrom::Live)),
                )
            }
            Request::Other => ("other", None),
        };
        let answer = outcome
            .as_ref()
            .map_or(Answer::Skipped, |(reply, _)| reply.answer());
        self.metrics
            .reviews
            .with_label_values(&[kind, answer.as_str()])
            .inc();
        let Some((reply, source)) = outcome else {
            return Reply::default();
        };
        self.metrics
            .review_seconds
            .with_label_values(&[source.as_str()])
            .observe(started.elapsed().as_secs_f64());
        reply
    }
}

/// The create or update of an object of a kind that is judged.
pub struct WriteRequest {
    pub namespace: Name,
    pub kind: Kind,
    pub change: Result<Change, Unreadable>,
    pub attempt: Attempt,
    /// The whole of a changed workload, where its pod may be previewed.
    pub manifest: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("the review has no {0}")]
    Missing(&'static str),
    #[error("{0}: {1}")]
    Invalid(&'static str, DecodeError),
}
