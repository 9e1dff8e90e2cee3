//! Reads objects straight into facts.
//!
//! It asks kube for text and not for typed objects: kube logs the whole body of one that it cannot parse.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::AsyncBufRead;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::time::sleep;

use crate::metrics::{Metrics, Purpose};
use crate::model::{DecodeError, Kind, Name, Object, ObjectRef, Selector};
use crate::text::{printable, shorten};

/// A client for the server: in-cluster or from `KUBECONFIG`, and never retrying behind a deadline's back.
pub async fn connect() -> anyhow::Result<kube::Client> {
    let mut config = kube::Config::infer().await?;
    config.default_retry = false;
    config.connect_timeout = Some(Duration::from_secs(5));
    // Longer than a watch stays silent, so this ends only dead connections.
    config.read_timeout = Some(Duration::from_secs(45));
    config.headers.push((http::header::USER_AGENT, http::HeaderValue::from_static(crate::USER_AGENT)));
    Ok(config.try_into()?)
}

/// Starts at the `Retry-After` that the API server usually sends with a 429.
const WHEN_BUSY: ExponentialBuilder =
    ExponentialBuilder::new().with_max_delay(Duration::from_secs(8)).with_max_times(5).with_jitter();

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    metrics: Arc<Metrics>,
    purpose: Purpose,
    pause: Duration,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{reason} ({code})")]
    Refused { code: u16, reason: String },
    #[error("no answer in time")]
    TimedOut,
    #[error("{0}")]
    Transport(String),
    #[error("unreadable answer: {0}")]
    Decode(String),
}

impl ApiError {
    pub fn is(&self, wanted: u16) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == wanted)
    }

    pub fn refused(code: u16) -> Self {
        let reason = http::StatusCode::from_u16(code).ok().and_then(|status| status.canonical_reason());
        Self::Refused { code, reason: reason.unwrap_or("refused").to_lowercase() }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::refused(status.code),
            other => {
                let other = anyhow::Error::from(other);
                Self::Transport(shorten(&printable(&other.root_cause().to_string()), 200))
            }
        }
    }
}

impl From<DecodeError> for ApiError {
    fn from(error: DecodeError) -> Self {
        Self::Decode(error.to_string())
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        DecodeError::from(error).into()
    }
}

/// A path on the API server, built so that no name can leave its segment.
#[derive(Clone)]
pub struct Url(String);

const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

impl Url {
    pub fn root(path: &'static str) -> Self {
        Self(path.to_owned())
    }

    pub fn group_version(group: &str, version: &str) -> Self {
        if group.is_empty() { Self::root("/api") } else { Self::root("/apis").join(group) }.join(version)
    }

    /// All objects of a kind, in one namespace or in all.
    pub fn collection(kind: Kind, namespace: Option<&str>) -> Self {
        let info = kind.info();
        Self::group_version(info.group, info.version)
            .within(namespace.filter(|_| kind.is_namespaced()))
            .join(info.plural)
    }

    pub fn within(self, namespace: Option<&str>) -> Self {
        namespace.into_iter().fold(self, |url, namespace| url.join("namespaces").join(namespace))
    }

    pub fn join(self, segment: &str) -> Self {
        // Nothing can have these names, and as segments they would mean something else.
        let segment = if matches!(segment, "" | "." | "..") { "-" } else { segment };
        Self(format!("{}/{}", self.0, utf8_percent_encode(segment, UNRESERVED)))
    }

    pub fn param(self, key: &str, value: &str) -> Self {
        let separator = if self.0.contains('?') { '&' } else { '?' };
        Self(format!("{}{separator}{key}={}", self.0, utf8_percent_encode(value, UNRESERVED)))
    }
}

#[derive(Deserialize)]
struct Page<'a> {
    #[serde(default)]
    metadata: PageMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMeta {
    resource_version: String,
    r#continue: String,
}

/// Just enough of any object to say which it is.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Head<'a> {
    #[serde(borrow)]
    pub metadata: HeadMeta<'a>,
    /// Set on a Status.
    pub code: u16,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct HeadMeta<'a> {
    pub name: Name,
    pub namespace: Name,
    #[serde(borrow)]
    pub resource_version: Cow<'a, str>,
}

impl Api {
    /// A page is held whole while it is read, so this bounds the memory of a list.
    const PAGE_SIZE: &str = "250";

    pub fn new(client: kube::Client, metrics: Arc<Metrics>, purpose: Purpose) -> Self {
        Self { client, metrics, purpose, pause: Duration::ZERO }
    }

    /// Waits this long before each read.
    pub fn paced(self, pause: Duration) -> Self {
        Self { pause, ..self }
    }

    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    pub async fn get(&self, namespace: &str, id: &ObjectRef) -> Result<Option<Object>, ApiError> {
        let text = self.text(Url::collection(id.kind, Some(namespace)).join(&id.name)).await?;
        Ok(text.map(|text| Object::decode(id.kind, &text)).transpose()?)
    }

    /// Empty where the kind is not installed.
    pub async fn list(&self, kind: Kind, namespace: Option<&str>) -> Result<Vec<Object>, ApiError> {
        let mut objects = Vec::new();
        self.list_by_page(kind, namespace, |page| objects.extend(page)).await?;
        Ok(objects)
    }

    /// One page of the objects that a selector matches: a sample, where they are many.
    pub async fn sample(&self, kind: Kind, namespace: &str, selector: &Selector) -> Result<Vec<Object>, ApiError> {
        if selector.validate().is_err() {
            return Ok(Vec::new());
        }
        let url = Url::collection(kind, Some(namespace)).param("labelSelector", &selector.to_string());
        Ok(self.page(kind, url).await?.map(|(objects, _)| objects).unwrap_or_default())
    }

    /// Returns the version from which to watch, or `None` where the kind is not installed.
    pub async fn list_by_page(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        mut each: impl FnMut(Vec<Object>),
    ) -> Result<Option<String>, ApiError> {
        let mut url = Url::collection(kind, namespace);
        loop {
            let Some((objects, meta)) = self.page(kind, url).await? else {
                return if kind.is_optional() { Ok(None) } else { Err(ApiError::refused(404)) };
            };
            each(objects);
            if meta.r#continue.is_empty() {
                return Ok(Some(meta.resource_version));
            }
            url = Url::collection(kind, namespace).param("continue", &meta.r#continue);
        }
    }

    async fn page(&self, kind: Kind, url: Url) -> Result<Option<(Vec<Object>, PageMeta)>, ApiError> {
        let Some(text) = self.text(url.param("limit", Self::PAGE_SIZE)).await? else { return Ok(None) };
        let page: Page = serde_json::from_str(&text)?;
        let objects = page.items.into_iter().flatten().filter_map(|item| self.decode(kind, item.get()));
        Ok(Some((objects.collect(), page.metadata)))
    }

    /// One object that cannot be read must not cost all the others.
    pub(super) fn decode(&self, kind: Kind, json: &str) -> Option<Object> {
        let report = |error: &DecodeError| {
            let HeadMeta { name, namespace, .. } = serde_json::from_str::<Head>(json).unwrap_or_default().metadata;
            self.metrics.undecodable.with_label_values(&[kind.info().plural]).inc();
            let (kind, error) = (kind.info().name, printable(&error.to_string()));
            tracing::warn!(
                kind,
                namespace = &*namespace,
                name = &*name,
                error,
                "passing over an object that cannot be read"
            );
        };
        Object::decode(kind, json).inspect_err(report).ok()
    }

    /// `None` for a 404.
    pub async fn json<T: DeserializeOwned>(&self, url: Url) -> Result<Option<T>, ApiError> {
        Ok(self.text(url).await?.map(|text| serde_json::from_str(&text)).transpose()?)
    }

    /// `None` for a 404.
    pub async fn text(&self, url: Url) -> Result<Option<String>, ApiError> {
        // Nobody waits for an audit, so it asks a busy server again.
        let mut retries = (self.purpose == Purpose::Audit).then(|| WHEN_BUSY.build()).into_iter().flatten();
        let mut pause = self.pause;
        loop {
            if !pause.is_zero() {
                sleep(pause).await;
            }
            match self.client.request_text(self.request(url.clone())?).await.map_err(ApiError::from) {
                Err(error) if error.is(404) => return Ok(None),
                Err(error) if error.is(429) => pause = retries.next().ok_or(error)?,
                other => return other.map(Some),
            }
        }
    }

    pub(super) async fn stream(&self, url: Url) -> Result<impl AsyncBufRead + use<>, ApiError> {
        Ok(self.client.request_stream(self.request(url)?).await?)
    }

    fn request(&self, url: Url) -> Result<http::Request<Vec<u8>>, ApiError> {
        self.metrics.api_requests.inc(self.purpose);
        http::Request::get(url.0).body(Vec::new()).map_err(|error| ApiError::Transport(error.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_inside_their_segment() {
        let url =
            Url::collection(Kind::Deployment, Some("..")).join("web/../x?watch=1#").param("labelSelector", "a=b&c");
        assert_eq!(url.0, "/apis/apps/v1/namespaces/-/deployments/web%2F..%2Fx%3Fwatch%3D1%23?labelSelector=a%3Db%26c");
    }
}
