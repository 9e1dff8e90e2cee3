//! What no watch shows: the server's version, injectors' defaults, and whether metrics really arrive.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::time::{Instant, sleep, timeout};

use super::api::Url;
use super::{Api, ApiError, Index};
use crate::model::{InjectorConfig, Kind, MetricsApi, Name, Object, ObjectRef};
use crate::snapshot::{Environment, INJECTORS, MetricsStatus};

const METRICS_EVERY: Duration = Duration::from_secs(10);
const INSTALLS_EVERY: Duration = Duration::from_secs(60);
/// Also the longest that the first probe holds up readiness.
const DEADLINE: Duration = Duration::from_secs(4);
/// metrics-server needs two scrapes of a pod before it reports it.
const LONG_RUNNING: SignedDuration = SignedDuration::from_mins(2);

/// Calls `settled` after the first round.
pub async fn probe_forever(api: &Api, index: &Index, own_namespace: &str, settled: impl FnOnce()) {
    let mut settled = Some(settled);
    let mut installs = index.installs_changed.subscribe();
    let mut installs_due = Instant::now();
    // Whether there is a metrics API to probe comes from a watch.
    let listed = async { while !index.synced().contains(Kind::ApiService) && installs.changed().await.is_ok() {} };
    timeout(DEADLINE, listed).await.ok();
    loop {
        installs.mark_unchanged();
        let environment = index.environment();
        let metrics = async {
            let empty = timeout(DEADLINE, scrapes_nothing(api, &environment, own_namespace)).await;
            // A probe that fails proves nothing, and a warning needs proof.
            index.update_environment(|environment| environment.scrapes_nothing = matches!(empty, Ok(Ok(true))));
        };
        let installed = async {
            if installs_due <= Instant::now() && timeout(DEADLINE, refresh_installs(api, index)).await == Ok(true) {
                installs_due = Instant::now() + INSTALLS_EVERY;
            }
        };
        tokio::join!(metrics, installed);
        settled.take().into_iter().for_each(|settled| settled());
        if timeout(METRICS_EVERY, installs.changed()).await.is_ok() {
            installs_due = Instant::now();
            sleep(Duration::from_millis(250)).await;
        }
    }
}

/// Whether the server answered.
async fn refresh_installs(api: &Api, index: &Index) -> bool {
    let version = minor_version(api).await;
    if let Ok(minor) = version {
        index.update_environment(|environment| environment.minor_version = minor);
    }
    let environment = index.environment();
    for (namespace, id) in INJECTORS.iter().filter_map(|injector| injector.config_object(&environment)) {
        match injector_config(api, &namespace, &id).await {
            Ok(config) => index.update_environment(|environment| environment.set(&namespace, &id, config)),
            Err(error) => tracing::debug!(%namespace, object = %id, %error, "cannot read an injector's defaults"),
        }
    }
    version.is_ok()
}

pub(super) async fn minor_version(api: &Api) -> Result<Option<u32>, ApiError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Version {
        minor: String,
        git_version: String,
    }

    // Some builds leave `minor` empty, and some providers add a `+`.
    Ok(api.json::<Version>(Url::root("/version")).await?.and_then(|Version { minor, git_version }| {
        minor.trim_end_matches('+').parse().ok().or_else(|| git_version.split('.').nth(1)?.parse().ok())
    }))
}

pub(super) async fn injector_config(api: &Api, namespace: &Name, id: &ObjectRef) -> Result<Option<Object>, ApiError> {
    if id.kind != Kind::Deployment {
        return api.get(namespace, id).await;
    }
    let text = api.text(Url::collection(id.kind, Some(namespace)).join(&id.name)).await?;
    Ok(text.map(|text| InjectorConfig::from_consul_injector(&text)).transpose()?.map(Object::from))
}

/// Whether the resource metrics API is up, and yet has no pods though some have long been running.
pub(super) async fn scrapes_nothing(api: &Api, environment: &Environment, first_try: &str) -> Result<bool, ApiError> {
    #[derive(Deserialize)]
    struct List<T> {
        items: Option<Vec<T>>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Pod {
        metadata: Home,
        status: Started,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Home {
        namespace: Name,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Started {
        start_time: Option<Timestamp>,
    }

    let no_metrics = async |namespace: Option<&str>| {
        let url = Url::group_version(MetricsApi::Resource.group(), "v1beta1").within(namespace).join("pods");
        let list = api.json::<List<IgnoredAny>>(url.param("limit", "1")).await?;
        Ok::<_, ApiError>(list.is_some_and(|list| list.items.is_none_or(|items| items.is_empty())))
    };
    // metrics-server ignores `limit`, so small namespaces are asked before the whole cluster.
    let status = environment.metrics_status(MetricsApi::Resource);
    if matches!(status, MetricsStatus::NotRegistered | MetricsStatus::Unavailable(_))
        || !no_metrics(Some(first_try)).await?
    {
        return Ok(false);
    }
    let running = Url::collection(Kind::Pod, None).param("fieldSelector", "status.phase=Running").param("limit", "50");
    let pods = api.json::<List<Pod>>(running).await?.and_then(|list| list.items).unwrap_or_default();
    let is_old =
        |pod: &&Pod| pod.status.start_time.is_some_and(|at| Timestamp::now().duration_since(at) > LONG_RUNNING);
    let Some(pod) = pods.iter().find(is_old) else { return Ok(false) };
    Ok(no_metrics(Some(&pod.metadata.namespace)).await? && no_metrics(None).await?)
}
