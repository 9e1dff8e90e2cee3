//! Finds a metrics-server that is Available and yet delivers nothing.

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::cluster::{Api, ApiError, Url};
use crate::model::{Kind, MetricsApi, Name};
use crate::snapshot::{Environment, MetricsStatus};

/// metrics-server needs two scrapes of a pod before it reports it.
const LONG_RUNNING: SignedDuration = SignedDuration::from_mins(2);

/// Whether the resource metrics API is up, and yet has no pods though some have long been running.
pub(super) async fn scrapes_nothing(
    api: &Api,
    environment: &Environment,
    first_try: &str,
) -> Result<bool, ApiError> {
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
        let version = environment.metrics_version(MetricsApi::Resource);
        let url = Url::group_version(MetricsApi::Resource.group(), version)
            .within(namespace)
            .join("pods");
        let list = api
            .json::<List<IgnoredAny>>(url.param("limit", "1"))
            .await?;
        Ok::<_, ApiError>(list.is_some_and(|list| list.items.is_none_or(|items| items.is_empty())))
    };
    // metrics-server ignores `limit`, so small namespaces are asked before the whole cluster.
    let status = environment.metrics_status(MetricsApi::Resource);
    if matches!(
        status,
        MetricsStatus::NotRegistered | MetricsStatus::Unavailable(_)
    ) || !no_metrics(Some(first_try)).await?
    {
        return Ok(false);
    }
    let running = Url::collection(Kind::Pod, None)
        .param("fieldSelector", "status.phase=Running")
        .param("limit", "50");
    let pods = api
        .json::<List<Pod>>(running)
        .await?
        .and_then(|list| list.items)
        .unwrap_or_default();
    let is_old = |pod: &&Pod| {
        pod.status
            .start_time
            .is_some_and(|at| Timestamp::now().duration_since(at) > LONG_RUNNING)
    };
    let Some(pod) = pods.iter().find(is_old) else {
        return Ok(false);
    };
    Ok(no_metrics(Some(&pod.metadata.namespace)).await? && no_metrics(None).await?)
}
