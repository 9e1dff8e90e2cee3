//! The HTTPS side: routes, the review envelope, and the servers.

mod admin;
mod body;
mod response;
pub mod review;
mod server;

use std::sync::Arc;
use std::time::Duration;

pub use admin::{Readiness, serve_admin};
use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
pub use server::{Stop, serve_tls};
use tokio::time::Instant;

use self::body::{Bodies, Refusal};
use self::review::{Context, Review};
use crate::admission::Guard;

#[derive(Clone, Copy)]
enum Endpoint {
    Validate,
    Mutate,
}

pub fn routes(guard: Arc<Guard>) -> Router {
    Router::new()
        .route(
            "/validate",
            post(|State(state), request| answer(state, request, Endpoint::Validate)),
        )
        .route(
            "/mutate",
            post(|State(state), request| answer(state, request, Endpoint::Mutate)),
        )
        .with_state((guard, Arc::new(Bodies::default())))
}

async fn answer(
    (guard, bodies): (Arc<Guard>, Arc<Bodies>),
    request: Request,
    endpoint: Endpoint,
) -> Response {
    let deadline = Instant::now() + budget(request.uri().query());
    let reply = async {
        let body = bodies.read(request.into_body(), deadline).await?;
        let context = Context {
            index: Some(&guard.index),
            previews_pods: guard.previewer.is_some(),
        };
        let review = Review::parse(&body, context).map_err(Refusal::Malformed)?;
        let reply = match endpoint {
            Endpoint::Validate => guard.validate(&review.request, deadline).await,
            Endpoint::Mutate => guard.preserve(&review.request, deadline).await,
        };
        Ok(response::respond(&review.uid, &reply))
    };
    reply.await.unwrap_or_else(|refusal: Refusal| {
        guard.metrics.refusals.inc(refusal.reason());
        refusal.into_response()
    })
}

/// How long to work on a review: well inside the `timeout` that the API server sends.
fn budget(query: Option<&str>) -> Duration {
    const DEFAULT: Duration = Duration::from_secs(5);
    const LONGEST: Duration = Duration::from_secs(10);
    let timeout = query
        .into_iter()
        .flat_map(|query| query.split('&'))
        .find_map(|pair| pair.strip_prefix("timeout="));
    let timeout =
        timeout.and_then(|text| text.parse::<jiff::SignedDuration>().ok()?.try_into().ok());
    timeout
        .filter(|timeout: &Duration| !timeout.is_zero())
        .unwrap_or(DEFAULT)
        .min(LONGEST)
        * 7
        / 10
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_stays_inside_the_timeout() {
        for (query, millis) in [
            (Some("timeout=1s"), 700),
            (Some("x=1&timeout=500ms"), 350),
            (Some("timeout=1m0s"), 7000),
            (Some("timeout=-1s"), 3500),
            (Some("timeout=soon"), 3500),
            (None, 3500),
        ] {
            assert_eq!(budget(query), Duration::from_millis(millis), "{query:?}");
        }
    }
}
