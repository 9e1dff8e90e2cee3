//! Reads request bodies within fixed limits on size, time and total memory.

use std::ops::Deref;

use axum::body::{Body, HttpBody};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use http::{StatusCode, header};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

/// A review holds two objects of up to 3 MiB, and JSON escapes add to that.
const LARGEST: usize = 8 << 20;
/// Large reviews queue for a budget of their own, so that they cannot starve ordinary ones.
const ORDINARY: usize = 256 << 10;
const ORDINARY_BUDGET: usize = 16 << 20;
const LARGE_BUDGET: usize = 2 * LARGEST;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the body is not an AdmissionReview: {0}")]
    Malformed(String),
    #[error("the body is larger than 8 MiB")]
    TooLarge,
    #[error("the body did not arrive in time")]
    TooSlow,
    #[error("too many reviews are in progress; try again")]
    Busy,
}

impl Refusal {
    /// For the metric's label.
    pub fn reason(&self) -> &'static str {
        match self {
            Refusal::Malformed(_) => "malformed",
            Refusal::TooLarge => "too_large",
            Refusal::TooSlow => "too_slow",
            Refusal::Busy => "busy",
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = match self {
            Refusal::Malformed(_) => StatusCode::BAD_REQUEST,
            Refusal::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Refusal::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Refusal::Busy => StatusCode::SERVICE_UNAVAILABLE,
        };
        (status, [(header::CONNECTION, "close")], format!("{self}\n")).into_response()
    }
}

pub struct Bodies {
    ordinary: Semaphore,
    large: Semaphore,
}

impl Default for Bodies {
    fn default() -> Self {
        Self { ordinary: Semaphore::new(ORDINARY_BUDGET), large: Semaphore::new(LARGE_BUDGET) }
    }
}

/// A whole body, which holds its share of the budget until it is dropped.
#[derive(Default)]
pub struct Held<'a> {
    bytes: Vec<u8>,
    ordinary: Option<SemaphorePermit<'a>>,
    large: Option<SemaphorePermit<'a>>,
}

impl Deref for Held<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Bodies {
    pub async fn read(&self, body: Body, deadline: Instant) -> Result<Held<'_>, Refusal> {
        let declared = body.size_hint().exact().map(|size| usize::try_from(size).unwrap_or(usize::MAX));
        let mut chunks = body.into_data_stream();
        let mut held = Held::default();
        let refusal = loop {
            if declared.is_some_and(|size| size > LARGEST) {
                break Refusal::TooLarge;
            }
            let chunk = match timeout_at(deadline, chunks.next()).await.map_err(|_| Refusal::TooSlow)? {
                Some(chunk) => chunk.map_err(|error| Refusal::Malformed(error.to_string()))?,
                None => return Ok(held),
            };
            if let Err(refusal) = self.make_room(&mut held, chunk.len(), declared, deadline).await {
                break refusal;
            }
            held.bytes.extend_from_slice(&chunk);
        };
        // A client that is still sending would see a reset connection in place of the refusal.
        drop(held);
        timeout_at(deadline, async { while let Some(Ok(_)) = chunks.next().await {} }).await.ok();
        Err(refusal)
    }

    /// An ordinary body pays for bytes as they arrive, so that merely announcing them takes nothing.
    async fn make_room<'a>(
        &'a self,
        held: &mut Held<'a>,
        more: usize,
        declared: Option<usize>,
        deadline: Instant,
    ) -> Result<(), Refusal> {
        let size = held.bytes.len() + more;
        let permits = |bytes: usize| u32::try_from(bytes).map_err(|_| Refusal::TooLarge);
        if size > LARGEST {
            return Err(Refusal::TooLarge);
        } else if size <= ORDINARY && declared.is_none_or(|declared| declared <= ORDINARY) {
            let permit = self.ordinary.try_acquire_many(permits(more)?).map_err(|_| Refusal::Busy)?;
            match &mut held.ordinary {
                Some(paid) => paid.merge(permit),
                None => held.ordinary = Some(permit),
            }
            held.bytes.reserve(declared.unwrap_or(size).min(4 * size).saturating_sub(held.bytes.len()));
        } else if held.large.is_none() {
            let whole = declared.unwrap_or(LARGEST);
            let permit = timeout_at(deadline, self.large.acquire_many(permits(whole)?)).await;
            held.large = Some(permit.ok().and_then(Result::ok).ok_or(Refusal::Busy)?);
            held.bytes.reserve_exact(whole.saturating_sub(held.bytes.len()));
        }
        Ok(())
    }
}
