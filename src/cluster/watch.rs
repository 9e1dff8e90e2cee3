//! Keeps the index current: one list-and-watch loop a kind.
//!
//! kube's `watcher` hides bookmarks and reconnects, which are the only signs of life on a quiet
//! kind, and its `Store` keeps whole objects. So the loop is spelt out here, on kube's client.

use std::hash::BuildHasher;
use std::pin::pin;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::{AsyncBufReadExt, Stream, StreamExt};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout};

use super::api::Head;
use super::index::TRUSTED_FOR;
use super::{Api, ApiError, Index, ReadFailure, Url};
use crate::model::{Kind, Meta, Name, Object, ObjectRef};

/// The API server ends each watch after this long. Silence past it means a dead connection.
const WATCH_FOR: Duration = Duration::from_secs(30);
const SILENCE: Duration = Duration::from_secs(40);
/// How often to look for a CRD whose group is there already, so that no APIService announces it.
const LOOK_AGAIN: Duration = Duration::from_secs(30);
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(200))
    .with_max_delay(Duration::from_secs(6))
    .with_jitter()
    .without_max_times();

#[derive(Deserialize)]
struct Event<'a> {
    r#type: EventType,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
enum EventType {
    Added,
    Modified,
    Deleted,
    Error,
    #[serde(other)]
    Bookmark,
}

struct Watch<'a> {
    api: &'a Api,
    index: &'a Index,
    kind: Kind,
    /// `None` when a list is due.
    version: Option<String>,
}

/// Calls `settled` once the first list has succeeded, or has been refused for good.
pub async fn watch_forever(api: &Api, index: &Index, kind: Kind, settled: impl FnOnce()) {
    let mut watch = Watch {
        api,
        index,
        kind,
        version: None,
    };
    let mut settled = Some(settled);
    let mut backoff = BACKOFF.build();
    let mut installs = index.installs_changed.subscribe();
    let is_withheld =
        |error: &ApiError| error.classify() == ReadFailure::Forbidden && !kind.is_required();
    loop {
        installs.mark_unchanged();
        let outcome = if watch.version.is_some() {
            watch.follow().await
        } else {
            watch.list().await
        };
        let is_settled = outcome
            .as_ref()
            .err()
            .is_none_or(|error| kind.is_optional() || is_withheld(error));
        if is_settled && let Some(settled) = settled.take() {
            settled();
        }
        match outcome {
            Ok(()) if watch.version.is_some() => backoff = BACKOFF.build(),
            // Not installed. Its APIService appears a moment before it is served.
            Ok(()) => {
                let soon = index
                    .environment()
                    .may_serve(kind)
                    .then(|| backoff.next())
                    .flatten();
                let wait = soon
                    .filter(|wait| *wait < Duration::from_secs(5))
                    .unwrap_or(LOOK_AGAIN);
                if timeout(wait, installs.changed()).await.is_ok() {
                    backoff = BACKOFF.build();
                    sleep(Duration::from_millis(100)).await;
                }
            }
            Err(error) => {
                index.last_contact.lock().remove(&kind);
                // History was compacted, the kind is gone, or etcd was restored to an earlier
                // version.
                if error.is(410)
                    || error.is(404)
                    || error.is(504)
                    || matches!(error, ApiError::Decode(_))
                {
                    watch.version = None;
                }
                if kind.is_dispensable() && is_withheld(&error) {
                    timeout(LOOK_AGAIN, installs.changed()).await.ok();
                } else {
                    tracing::warn!(resource = kind.info().plural, %error, "watch interrupted");
                }
                sleep(backoff.next().unwrap_or(LOOK_AGAIN)).await;
            }
        }
    }
}

/// Each state that one object has had since `version`, and then each to come.
pub(super) async fn replay(
    api: &Api,
    object: &Meta,
    version: &str,
) -> Result<impl Stream<Item = Result<Object, ApiError>> + use<>, ApiError> {
    let kind = object.id.kind;
    let url = Url::collection(kind, Some(&object.namespace))
        .param("watch", "true")
        .param(
            "fieldSelector",
            &format!("metadata.name={}", object.id.name),
        )
        .param("resourceVersion", version);
    Ok(api.stream(url).await?.lines().map(move |line| {
        let line = line.map_err(|error| ApiError::Transport(error.to_string()))?;
        match serde_json::from_str(&line)? {
            Event {
                r#type: EventType::Error,
                object,
            } => Err(ApiError::refused(
                serde_json::from_str::<Head>(object.get())?.code,
            )),
            Event { object, .. } => Ok(Object::decode(kind, object.get())?),
        }
    }))
}

impl Watch<'_> {
    async fn list(&mut self) -> Result<(), ApiError> {
        let hasher = foldhash::quality::RandomState::default();
        let key = |namespace: &Name, name: &Name| hasher.hash_one((namespace, name));
        let mut listed = foldhash::HashSet::default();
        let list = self.api.list_by_page(self.kind, None, |page| {
            for object in page {
                listed.insert(key(&object.meta().namespace, &object.id().name));
                self.index.insert(object);
            }
        });
        self.version = list.await?;
        self.index.finish_list(self.kind, |namespace, name| {
            listed.contains(&key(namespace, name))
        });
        self.api
            .metrics()
            .watch_lists
            .with_label_values(&[self.kind.info().plural])
            .inc();
        self.note_contact();
        Ok(())
    }

    async fn follow(&mut self) -> Result<(), ApiError> {
        // On a quiet kind, the end of each watch is the sign of life.
        let duration = if self.kind.is_autoscaler() {
            TRUSTED_FOR / 2
        } else {
            WATCH_FOR
        };
        let url = Url::collection(self.kind, None)
            .param("watch", "true")
            .param("allowWatchBookmarks", "true")
            .param("timeoutSeconds", &duration.as_secs().to_string())
            .param(
                "resourceVersion",
                self.version.as_deref().unwrap_or_default(),
            );
        // A server that ends every watch at once must not make this spin.
        let pace = sleep(Duration::from_millis(500));
        let stream = timeout(SILENCE, self.api.stream(url))
            .await
            .map_err(|_| ApiError::TimedOut)??;
        let mut lines = pin!(stream.lines());
        while let Some(line) = timeout(SILENCE, lines.next())
            .await
            .map_err(|_| ApiError::TimedOut)?
        {
            self.apply(&line.map_err(|error| ApiError::Transport(error.to_string()))?)?;
            self.note_contact();
        }
        self.note_contact();
        pace.await;
        Ok(())
    }

    fn apply(&mut self, line: &str) -> Result<(), ApiError> {
        let Event { r#type, object } = serde_json::from_str(line)?;
        let Head { metadata, code } = serde_json::from_str(object.get())?;
        let id = ObjectRef::new(self.kind, metadata.name);
        match r#type {
            EventType::Error => return Err(ApiError::refused(code)),
            EventType::Bookmark => {}
            EventType::Deleted => self.index.remove(&metadata.namespace, &id),
            EventType::Added | EventType::Modified => {
                match self.api.decode(self.kind, object.get()) {
                    Some(object) => self.index.insert(object),
                    None => self.index.remove(&metadata.namespace, &id),
                }
            }
        }
        if !metadata.resource_version.is_empty() {
            self.version = Some(metadata.resource_version.into_owned());
        }
        Ok(())
    }

    fn note_contact(&self) {
        if let (Kind::Hpa, Some(version)) = (self.kind, &self.version) {
            self.index.hpa_version.lock().clone_from(version);
        }
        if self.kind.is_autoscaler() {
            let mut last_contact = self.index.last_contact.lock();
            last_contact.insert(self.kind, Instant::now());
        }
        let gauge = self
            .api
            .metrics()
            .watch_contact
            .with_label_values(&[self.kind.info().plural]);
        gauge.set(jiff::Timestamp::now().as_second());
    }
}
