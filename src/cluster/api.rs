//! Reads objects straight into facts.
//!
//! It asks kube for text and not for typed objects: kube logs the whole body of one that it cannot
//! parse.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::AsyncBufRead;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::time::sleep;

use super::{ApiError, Url};
use crate::metrics::{Metrics, Purpose};
use crate::model::{DecodeError, Kind, Name, Object, ObjectRef, Selector};
use crate::snapshot::Pods;
use crate::text::printable;

/// Starts at the `Retry-After` that the API server usually sends with a 429.
const WHEN_BUSY: ExponentialBuilder = ExponentialBuilder::new()
    .with_max_delay(Duration::from_secs(8))
    .with_max_times(5)
    .with_jitter();

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    metrics: Arc<Metrics>,
    purpose: Purpose,
    pause: Duration,
    page_size: usize,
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
    remaining_item_count: usize,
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
    const PAGE_SIZE: usize = Pods::MAX_SAMPLED;

    pub fn new(client: kube::Client, metrics: Arc<Metrics>, purpose: Purpose) -> Self {
        Self {
            client,
            metrics,
            purpose,
            pause: Duration::ZERO,
            page_size: Self::PAGE_SIZE,
        }
    }

    /// Waits this long before each read.
    pub fn paced(self, pause: Duration) -> Self {
        Self { pause, ..self }
    }

    pub fn with_page_size(self, page_size: usize) -> Self {
        Self { page_size, ..self }
    }

    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    pub async fn get(&self, namespace: &str, id: &ObjectRef) -> Result<Option<Object>, ApiError> {
        let text = self
            .text(Url::collection(id.kind, Some(namespace)).join(&id.name))
            .await?;
        Ok(text
            .map(|text| Object::decode(id.kind, &text))
            .transpose()?)
    }

    /// Empty where the kind is not installed.
    pub async fn list(&self, kind: Kind, namespace: Option<&str>) -> Result<Vec<Object>, ApiError> {
        let mut objects = Vec::new();
        self.list_by_page(kind, namespace, |page| objects.extend(page))
            .await?;
        Ok(objects)
    }

    /// One page of the objects that a selector matches: a sample, where they are many.
    pub async fn sample(
        &self,
        kind: Kind,
        namespace: &str,
        selector: &Selector,
    ) -> Result<Vec<Object>, ApiError> {
        self.sample_with(kind, namespace, selector, |json| self.decode(kind, json))
            .await
    }

    /// The same, with what `read` makes of each object's JSON.
    pub async fn sample_with<T>(
        &self,
        kind: Kind,
        namespace: &str,
        selector: &Selector,
        read: impl Fn(&str) -> Option<T>,
    ) -> Result<Vec<T>, ApiError> {
        if selector.validate().is_err() {
            return Ok(Vec::new());
        }
        let url =
            Url::collection(kind, Some(namespace)).param("labelSelector", &selector.to_string());
        Ok(self
            .page(url, read)
            .await?
            .map(|(objects, _)| objects)
            .unwrap_or_default())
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
            let Some((objects, meta)) = self.page(url, |json| self.decode(kind, json)).await?
            else {
                return if kind.is_optional() {
                    Ok(None)
                } else {
                    Err(ApiError::refused(404))
                };
            };
            each(objects);
            if meta.r#continue.is_empty() {
                return Ok(Some(meta.resource_version));
            }
            url = Url::collection(kind, namespace).param("continue", &meta.r#continue);
        }
    }

    /// Every page of a list, with what `read` makes of each object's JSON.
    pub async fn list_with<T>(
        &self,
        url: Url,
        read: impl Fn(&str) -> T,
    ) -> Result<Vec<T>, ApiError> {
        let (mut all, mut next) = (Vec::new(), url.clone());
        loop {
            let page = self.page(next, |json| Some(read(json))).await?;
            let (objects, meta) = page.ok_or_else(|| ApiError::refused(404))?;
            all.extend(objects);
            if meta.r#continue.is_empty() {
                return Ok(all);
            }
            next = url.clone().param("continue", &meta.r#continue);
        }
    }

    /// About how many objects of a kind a namespace has, at the cost of reading one.
    pub(super) async fn count(&self, kind: Kind, namespace: &str) -> Result<usize, ApiError> {
        let url = Url::collection(kind, Some(namespace)).param("limit", "1");
        let Some(text) = self.text(url).await? else {
            return Ok(0);
        };
        Ok(serde_json::from_str::<Page>(&text)?
            .metadata
            .remaining_item_count)
    }

    async fn page<T>(
        &self,
        url: Url,
        read: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<(Vec<T>, PageMeta)>, ApiError> {
        let url = url.param("limit", &self.page_size.to_string());
        let Some(text) = self.text(url).await? else {
            return Ok(None);
        };
        let page: Page = serde_json::from_str(&text)?;
        let objects = page
            .items
            .into_iter()
            .flatten()
            .filter_map(|item| read(item.get()));
        Ok(Some((objects.collect(), page.metadata)))
    }

    /// One object that cannot be read must not cost all the others.
    pub(super) fn decode(&self, kind: Kind, json: &str) -> Option<Object> {
        let report = |error: &DecodeError| {
            let HeadMeta {
                name, namespace, ..
            } = serde_json::from_str::<Head>(json)
                .unwrap_or_default()
                .metadata;
            self.metrics
                .undecodable
                .with_label_values(&[kind.info().plural])
                .inc();
            let (kind, error) = (kind.info().name, printable(&error.to_string()));
            tracing::warn!(
                kind,
                namespace = &*namespace,
                name = &*name,
                error,
                "skipping an object that cannot be read"
            );
        };
        Object::decode(kind, json).inspect_err(report).ok()
    }

    /// `None` for a 404.
    pub async fn json<T: DeserializeOwned>(&self, url: Url) -> Result<Option<T>, ApiError> {
        Ok(self
            .text(url)
            .await?
            .map(|text| serde_json::from_str(&text))
            .transpose()?)
    }

    /// `None` for a 404.
    pub async fn text(&self, url: Url) -> Result<Option<String>, ApiError> {
        // Nobody waits for an audit, so it asks a busy server again.
        let mut retries = (self.purpose == Purpose::Audit)
            .then(|| WHEN_BUSY.build())
            .into_iter()
            .flatten();
        let mut pause = self.pause;
        loop {
            if !pause.is_zero() {
                sleep(pause).await;
            }
            match self
                .client
                .request_text(self.request(url.clone())?)
                .await
                .map_err(ApiError::from)
            {
                Err(error) if error.is(404) => return Ok(None),
                Err(error) if error.is(429) => pause = retries.next().ok_or(error)?,
                other => return other.map(Some),
            }
        }
    }

    /// Returns the object as it would be stored.
    pub(super) async fn create_as_dry_run(
        &self,
        url: Url,
        object: &serde_json::Value,
    ) -> Result<String, ApiError> {
        let mut request = self.request(url.param("dryRun", "All"))?;
        *request.method_mut() = http::Method::POST;
        *request.body_mut() = object.to_string().into_bytes();
        let json = http::HeaderValue::from_static("application/json");
        request
            .headers_mut()
            .insert(http::header::CONTENT_TYPE, json);
        Ok(self.client.request_text(request).await?)
    }

    /// The discovery of every group in one document.
    pub(super) async fn all_resources(&self) -> Result<String, ApiError> {
        const AGGREGATED: &str =
            "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
        let mut request = self.request(Url::root("/apis"))?;
        request.headers_mut().insert(
            http::header::ACCEPT,
            http::HeaderValue::from_static(AGGREGATED),
        );
        Ok(self.client.request_text(request).await?)
    }

    pub(super) async fn stream(&self, url: Url) -> Result<impl AsyncBufRead + use<>, ApiError> {
        Ok(self.client.request_stream(self.request(url)?).await?)
    }

    fn request(&self, url: Url) -> Result<http::Request<Vec<u8>>, ApiError> {
        self.metrics.api_requests.inc(self.purpose);
        http::Request::get(url.0)
            .body(Vec::new())
            .map_err(|error| ApiError::Transport(error.to_string()))
    }
}
