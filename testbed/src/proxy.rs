//! A proxy in front of the API server that fails on demand, and counts what passes.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use futures::{StreamExt, stream};
use http::{Method, StatusCode, header};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::net::serve_https;
use crate::wait::Task;
use crate::{Api, Cluster, Identity};

/// One request, as it arrived.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    pub path: String,
    pub is_watch: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Passes the request on at once, and holds its answer back this long.
    Delay(Duration),
    /// Answers with this status itself.
    Refuse(u16),
    /// Answers a watch as the API server does when its history is gone: 200, then an error event
    /// with code 410.
    Compacted,
    /// Answers with this JSON itself.
    Answer(&'static str),
}

type Matcher = Box<dyn Fn(&Call) -> bool + Send>;

#[derive(Default)]
struct Ledger {
    faults: Vec<(Matcher, Fault)>,
    calls: Vec<Call>,
    in_flight: usize,
    most_in_flight: usize,
}

struct Shared {
    /// It has no credentials of its own: the caller's are passed on.
    upstream: kube::Client,
    ledger: Mutex<Ledger>,
    freeze: watch::Sender<()>,
    cut: watch::Sender<()>,
}

impl Shared {
    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct FaultProxy {
    shared: Arc<Shared>,
    kubeconfig: PathBuf,
    _server: Task,
}

impl FaultProxy {
    pub fn start(cluster: &Cluster) -> Result<Self> {
        let shared = Arc::new(Shared {
            upstream: Api::connect(cluster.url(), cluster.ca(), None)?.client(),
            ledger: Mutex::default(),
            freeze: watch::Sender::default(),
            cut: watch::Sender::default(),
        });
        let identity = Identity::new(&[])?;
        let (address, server) = serve_https(
            &identity,
            Router::new().fallback(answer).with_state(shared.clone()),
        )?;
        Ok(Self {
            shared,
            kubeconfig: kubeconfig_through(cluster, address, &identity)?,
            _server: server,
        })
    }

    /// The administrator's, by way of this proxy.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Applies to later calls that match, until [`heal`](Self::heal). The first fault that matches
    /// wins.
    pub fn inject(&self, fault: Fault, matches: impl Fn(&Call) -> bool + Send + 'static) {
        self.shared.ledger().faults.push((Box::new(matches), fault));
    }

    pub fn heal(&self) {
        self.shared.ledger().faults.clear();
    }

    /// The watches that are open now stay open and say nothing more, as when a firewall forgets a
    /// connection.
    pub fn freeze_watches(&self) {
        self.shared.freeze.send_replace(());
    }

    /// Ends the watches that are open now, frozen or not.
    pub fn cut_watches(&self) {
        self.shared.cut.send_replace(());
    }

    /// How many of the calls so far match.
    pub fn count(&self, matches: impl Fn(&Call) -> bool) -> usize {
        self.shared
            .ledger()
            .calls
            .iter()
            .filter(|call| matches(call))
            .count()
    }

    /// The most calls that have awaited an answer at once.
    pub fn most_in_flight(&self) -> usize {
        self.shared.ledger().most_in_flight
    }

    /// Starts both counts afresh.
    pub fn forget(&self) {
        let mut ledger = self.shared.ledger();
        ledger.calls.clear();
        ledger.most_in_flight = 0;
    }
}

/// Counts a call as in flight until it is answered or given up.
struct InFlight<'a>(&'a Shared);

impl<'a> InFlight<'a> {
    fn begin(shared: &'a Shared, call: &Call) -> Self {
        let mut ledger = shared.ledger();
        ledger.calls.push(call.clone());
        ledger.in_flight += 1;
        ledger.most_in_flight = ledger.most_in_flight.max(ledger.in_flight);
        Self(shared)
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.ledger().in_flight -= 1;
    }
}

async fn answer(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let is_watch = request
        .uri()
        .query()
        .is_some_and(|query| query.contains("watch=true"));
    let call = Call {
        method: request.method().clone(),
        path: request.uri().path().into(),
        is_watch,
    };
    let fault = shared
        .ledger()
        .faults
        .iter()
        .find(|(matches, _)| matches(&call))
        .map(|(_, fault)| *fault);
    let _in_flight = InFlight::begin(&shared, &call);
    if let Some(Fault::Refuse(code)) = fault {
        return failure(StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR));
    }
    if let Some(Fault::Answer(json)) = fault {
        return json.into_response();
    }
    if let Some(Fault::Compacted) = fault {
        let status = json!({"apiVersion": "v1", "kind": "Status", "metadata": {}, "reason": "Expired", "code": 410});
        return format!("{}\n", json!({"type": "ERROR", "object": status})).into_response();
    }

    let (mut frozen, mut cut) = (shared.freeze.subscribe(), shared.cut.subscribe());
    let Ok(response) = forward(&shared.upstream, request).await else {
        return failure(StatusCode::BAD_GATEWAY);
    };
    if let Some(Fault::Delay(delay)) = fault {
        tokio::time::sleep(delay).await;
    }
    if !is_watch {
        return response;
    }
    let has_frozen = frozen.clone();
    let silence = stream::once(async move { has_frozen.has_changed().unwrap_or(false) })
        .flat_map(|has_frozen| stream::pending().take(has_frozen.into()));
    response.map(|body| {
        let events = body
            .into_data_stream()
            .take_until(async move { frozen.changed().await });
        Body::from_stream(
            events
                .chain(silence)
                .take_until(async move { cut.changed().await }),
        )
    })
}

/// Writes the administrator's kubeconfig, with the proxy at `address` as its server.
pub(crate) fn kubeconfig_through(
    cluster: &Cluster,
    address: SocketAddr,
    identity: &Identity,
) -> Result<PathBuf> {
    let mut config: Value = serde_json::from_slice(&std::fs::read(cluster.kubeconfig())?)?;
    config["clusters"][0]["cluster"] = json!({"server": format!("https://{address}"), "certificate-authority-data": identity.ca_bundle()});
    let name = format!("kubeconfig-{}", address.port());
    cluster.scratch().write(&name, config.to_string())
}

pub(crate) async fn forward(upstream: &kube::Client, request: Request) -> Result<Response> {
    let (mut head, body) = request.into_parts();
    head.headers.remove(header::HOST);
    let body = to_bytes(body, usize::MAX).await?.to_vec();
    Ok(upstream
        .send(http::Request::from_parts(head, body.into()))
        .await?
        .map(Body::new))
}

pub(crate) fn failure(code: StatusCode) -> Response {
    let status = json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code.as_u16(),
        "reason": code.canonical_reason().unwrap_or_default().replace(' ', ""), "message": "injected by the testbed",
    });
    (code, [(header::RETRY_AFTER, "1")], Json(status)).into_response()
}
