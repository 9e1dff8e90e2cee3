//! What the API server's discovery documents say, which every user may read.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIGroupList, APIResourceList};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::timeout;

use crate::cluster::{Api, ApiError, Url};
use crate::model::{
    ApiService, CustomKind, GroupKind, Kind, Meta, MetricsApi, Name, Object, ObjectRef,
};
use crate::snapshot::Environment;

/// An aggregated API that hangs must not hold up the rest.
const PROBE_DEADLINE: Duration = Duration::from_secs(10);

/// Asks afresh each time, so a CRD is known the moment that it is served.
pub(super) async fn custom_kind(
    api: &Api,
    wanted: &GroupKind,
) -> Result<Option<CustomKind>, ApiError> {
    let Some(group) = api
        .json::<APIGroup>(Url::root("/apis").join(&wanted.group))
        .await?
    else {
        return Ok(None);
    };
    for version in group
        .preferred_version
        .into_iter()
        .chain(group.versions)
        .map(|version| version.version)
    {
        let list = api
            .json::<APIResourceList>(Url::group_version(&wanted.group, &version))
            .await?;
        let resources = list.map(|list| list.resources).unwrap_or_default();
        let mut kinds = resources
            .iter()
            .filter(|resource| !resource.name.contains('/'));
        if let Some(resource) =
            kinds.find(|resource| resource.kind.eq_ignore_ascii_case(&wanted.kind))
        {
            let id = ObjectRef::new(Kind::Crd, format!("{}.{}", resource.name, wanted.group));
            return Ok(Some(CustomKind {
                meta: Meta::new(id, Name::default()),
                served: GroupKind {
                    group: wanted.group.clone(),
                    kind: Name::new(&resource.kind),
                },
                version: version.into(),
                plural: Name::new(&resource.name),
                scalable: resources
                    .iter()
                    .any(|sub| sub.name.strip_suffix("/scale") == Some(&resource.name)),
                lacks_selector: false,
            }));
        }
    }
    Ok(None)
}

/// A scalable kind of the same name in any group.
pub(super) async fn namesake(
    api: &Api,
    wanted: &GroupKind,
) -> Result<Option<CustomKind>, ApiError> {
    let all: Value = serde_json::from_str(&api.all_resources().await?)?;
    for group in items(&all["items"]) {
        let name = group["metadata"]["name"].as_str().unwrap_or_default();
        let mut resources = items(&group["versions"][0]["resources"]);
        let is_it = |resource: &Value| {
            let kind = resource["responseKind"]["kind"]
                .as_str()
                .unwrap_or_default();
            kind.eq_ignore_ascii_case(&wanted.kind)
                && items(&resource["subresources"]).any(|sub| sub["subresource"] == "scale")
        };
        if name.contains('.') && resources.any(is_it) {
            return custom_kind(
                api,
                &GroupKind {
                    group: name.into(),
                    kind: wanted.kind.clone(),
                },
            )
            .await;
        }
    }
    Ok(None)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// What the custom metrics adapter lists. Empty where there is none, or the list is too long to
/// keep.
pub(super) async fn custom_metrics(
    api: &Api,
    environment: &Environment,
) -> Result<BTreeSet<Name>, ApiError> {
    const MAX_METRICS: usize = 50_000;
    #[derive(Deserialize)]
    struct List {
        resources: Option<Vec<Listed>>,
    }
    #[derive(Deserialize)]
    struct Listed {
        name: Name,
    }

    let group = MetricsApi::Custom.group();
    let mut services = environment.all::<ApiService>(Kind::ApiService);
    let Some(service) = services.find(|service| service.group == group && service.outage.is_none())
    else {
        return Ok(BTreeSet::new());
    };
    let list = api
        .json::<List>(Url::group_version(group, &service.version))
        .await?;
    let listed = list
        .and_then(|list| list.resources)
        .filter(|listed| listed.len() <= MAX_METRICS);
    Ok(listed
        .into_iter()
        .flatten()
        .map(|metric| metric.name)
        .collect())
}

pub(super) async fn serves(api: &Api, kind: Kind) -> Result<bool, ApiError> {
    let info = kind.info();
    let list = api
        .json::<APIResourceList>(Url::group_version(info.group, info.version))
        .await?;
    Ok(list.is_some_and(|list| {
        list.resources
            .iter()
            .any(|resource| resource.name == info.plural)
    }))
}

/// The APIServices as discovery shows them.
pub(super) async fn api_services(api: &Api) -> Result<Vec<Object>, ApiError> {
    let groups = api
        .json::<APIGroupList>(Url::root("/apis"))
        .await?
        .ok_or(ApiError::refused(404))?
        .groups;
    let mut services = Vec::new();
    for group in groups {
        let serves_metrics = [
            MetricsApi::Resource,
            MetricsApi::Custom,
            MetricsApi::External,
        ]
        .map(MetricsApi::group)
        .contains(&&*group.name);
        for version in group.versions.into_iter().map(|version| version.version) {
            let answer = timeout(
                PROBE_DEADLINE,
                api.text(Url::group_version(&group.name, &version)),
            );
            let is_down = serves_metrics && matches!(answer.await, Ok(Err(error)) if error.is(503));
            services.push(Object::from(ApiService {
                meta: Meta::new(
                    ObjectRef::new(Kind::ApiService, format!("{version}.{}", group.name)),
                    Name::default(),
                ),
                group: Name::new(&group.name),
                version: version.into(),
                outage: is_down.then(|| Name::new_static("ServiceUnavailable")),
                service: None,
            }));
        }
    }
    Ok(services)
}
