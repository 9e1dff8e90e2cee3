//! A proxy between Helm and the API server, for what the command line cannot do to a release's
//! Secret: store it in another namespace, hide one write from the guard, or race for it.
//!
//! Helm's requests keep their bodies, so the API server and the guard see what Helm wrote.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use axum::Router;
use axum::body::{Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::response::Response;
use http::{Method, StatusCode};

use super::history::SecretWrite;
use crate::net::serve_https;
use crate::proxy::{failure, forward, kubeconfig_through};
use crate::wait::Task;
use crate::{Api, Cluster, Identity};

/// The field manager of a write that the guard must not see. A match condition keeps the API server
/// from calling the webhook for it, which leaves the guard as a failed call would.
pub(super) const LOST_CALL_MANAGER: &str = "lost-call";

/// What happens to Helm's calls on Secrets for one namespace.
#[derive(Default)]
pub(super) struct Route {
    /// They go to this namespace instead. Helm names none in the Secret itself.
    pub storage_namespace: Option<&'static str>,
    /// The next write of this kind does not reach the guard.
    pub lose: Option<SecretWrite>,
    pub race: Race,
}

/// Two upgrades that reach the same revision, in a fixed order.
#[derive(Default)]
pub(super) enum Race {
    #[default]
    Off,
    /// The next create is the loser's. It is held, and that Helm is told that it lost.
    AwaitingLoser,
    /// The next create is the winner's. Once it is stored, and before the winner hears so, the
    /// loser's is sent.
    AwaitingWinner(Box<http::Request<Bytes>>),
    /// How the API server answered the loser.
    Over(StatusCode),
}

struct Shared {
    /// It has no credentials of its own: Helm's are passed on.
    upstream: kube::Client,
    routes: Mutex<HashMap<String, Route>>,
}

impl Shared {
    fn with_route<T>(&self, namespace: &str, work: impl FnOnce(&mut Route) -> T) -> T {
        let mut routes = self.routes.lock().unwrap_or_else(PoisonError::into_inner);
        work(routes.entry(namespace.into()).or_default())
    }
}

pub(super) struct HelmProxy {
    pub kubeconfig: PathBuf,
    shared: Arc<Shared>,
    _server: Task,
}

impl HelmProxy {
    pub fn start(cluster: &Cluster) -> Result<Self> {
        let shared = Arc::new(Shared {
            upstream: Api::connect(cluster.url(), cluster.ca(), None)?.client(),
            routes: Mutex::default(),
        });
        let identity = Identity::new(&[])?;
        let router = Router::new().fallback(answer).with_state(shared.clone());
        let (address, server) = serve_https(&identity, router)?;
        Ok(Self {
            kubeconfig: kubeconfig_through(cluster, address, &identity)?,
            shared,
            _server: server,
        })
    }

    pub fn with_route<T>(&self, namespace: &str, work: impl FnOnce(&mut Route) -> T) -> T {
        self.shared.with_route(namespace, work)
    }

    /// Whether Helm has to go through the proxy for this namespace. Going direct costs less.
    pub fn is_needed(&self, namespace: &str) -> bool {
        self.with_route(namespace, |route| {
            route.storage_namespace.is_some()
                || route.lose.is_some()
                || !matches!(route.race, Race::Off)
        })
    }
}

async fn answer(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let response = match secrets_namespace(request.uri().path()) {
        Some(namespace) => forward_secret_call(&shared, &namespace, request).await,
        None => forward(&shared.upstream, request).await,
    };
    response.unwrap_or_else(|_| failure(StatusCode::BAD_GATEWAY))
}

fn secrets_namespace(path: &str) -> Option<String> {
    let (namespace, resource) = path.strip_prefix("/api/v1/namespaces/")?.split_once('/')?;
    resource.starts_with("secrets").then(|| namespace.into())
}

async fn forward_secret_call(
    shared: &Shared,
    namespace: &str,
    request: Request,
) -> Result<Response> {
    let (head, body) = request.into_parts();
    let mut request = http::Request::from_parts(head, to_bytes(body, usize::MAX).await?);
    shared.with_route(namespace, |route| rewrite(route, namespace, &mut request))?;
    let send = |request: http::Request<Bytes>| forward(&shared.upstream, request.map(Into::into));
    if request.method() != Method::POST {
        return send(request).await;
    }

    let set_race = |race| shared.with_route(namespace, |route| route.race = race);
    match shared.with_route(namespace, |route| std::mem::take(&mut route.race)) {
        Race::Off | Race::Over(_) => send(request).await,
        Race::AwaitingLoser => {
            set_race(Race::AwaitingWinner(Box::new(request)));
            Ok(failure(StatusCode::CONFLICT))
        }
        Race::AwaitingWinner(loser) => {
            let response = send(request).await?;
            // If the winner was denied, there is no revision to race for.
            if response.status().is_success() {
                set_race(Race::Over(send(*loser).await?.status()));
            }
            Ok(response)
        }
    }
}

fn rewrite(route: &mut Route, namespace: &str, request: &mut http::Request<Bytes>) -> Result<()> {
    let mut uri = request.uri().to_string();
    if let Some(storage) = route.storage_namespace {
        uri = uri.replacen(namespace, storage, 1);
    }
    if route.lose.is_some() && route.lose == secret_write(request) {
        route.lose = None;
        let separator = if uri.contains('?') { '&' } else { '?' };
        uri = format!("{uri}{separator}fieldManager={LOST_CALL_MANAGER}");
    }
    *request.uri_mut() = uri.parse()?;
    Ok(())
}

fn secret_write(request: &http::Request<Bytes>) -> Option<SecretWrite> {
    if request.method() == Method::POST {
        return Some(SecretWrite::Create);
    }
    // The `status` label is plain text in protobuf as in JSON. Helm also updates a pending Secret
    // before each hook, and marks the revision before as superseded.
    let body = String::from_utf8_lossy(request.body());
    let is_final = !body.contains("pending-") && !body.contains("superseded");
    (request.method() == Method::PUT && is_final).then_some(SecretWrite::FinalUpdate)
}
