//! Fills an index once, for a command that does not stay to watch.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroupList, APIResourceList};
use tokio::time::timeout;

use super::api::Url;
use super::{Api, ApiError, Index, probe};
use crate::model::{ApiService, Kind, Meta, MetricsApi, Name, Object, ObjectRef};
use crate::snapshot::INJECTORS;

/// An aggregated API that hangs must not hold up the rest.
const PROBE_DEADLINE: Duration = Duration::from_secs(10);

/// Lists one kind in all namespaces, and keeps what `keep` picks.
pub async fn list_everywhere(
    api: &Api,
    index: &Index,
    kind: Kind,
    mut keep: impl FnMut(&Object) -> bool,
) -> Result<(), ApiError> {
    let store = |page: Vec<Object>| page.into_iter().filter(&mut keep).for_each(|object| index.insert(object));
    api.list_by_page(kind, None, store).await?;
    index.finish_list(kind, |_, _| true);
    Ok(())
}

/// Reads the environment, and returns the kinds that could not be read. An error means that nothing can be.
pub async fn survey_installs(api: &Api, index: &Index, namespace: &str) -> Result<BTreeMap<Kind, ApiError>, ApiError> {
    match probe::minor_version(api).await {
        Ok(minor) => index.update_environment(|environment| environment.minor_version = minor),
        Err(error) if error.is(403) => {}
        Err(error) => return Err(error),
    }
    let mut failures = BTreeMap::new();
    if let Err(error) = list_everywhere(api, index, Kind::ApiService, |_| true).await {
        match discovered_services(api).await {
            Ok(services) => index.update_environment(|environment| environment.replace(Kind::ApiService, services)),
            Err(_) => drop(failures.insert(Kind::ApiService, error)),
        }
    }
    join_all(Kind::ALL.iter().filter(|kind| kind.is_optional()).map(|kind| rule_out(api, index, *kind))).await;

    for kind in [Kind::PodWebhooks, Kind::IngressClass, Kind::Collector] {
        if !index.synced().contains(kind) {
            failures.extend(list_everywhere(api, index, kind, |_| true).await.err().map(|error| (kind, error)));
        }
    }
    let environment = index.environment();
    for (home, id) in INJECTORS.iter().filter_map(|injector| injector.config_object(&environment)) {
        match probe::injector_config(api, &home, &id).await {
            Ok(config) => index.update_environment(|environment| environment.set(&home, &id, config)),
            Err(error) => drop(failures.insert(Kind::ConfigMap, error)),
        }
    }
    // A probe that fails proves nothing, and a warning needs proof.
    let empty = timeout(PROBE_DEADLINE, probe::scrapes_nothing(api, &environment, namespace)).await;
    index.update_environment(|environment| environment.scrapes_nothing = matches!(empty, Ok(Ok(true))));
    Ok(failures)
}

/// Authorization comes before routing, so listing a kind that is not installed may well be forbidden.
async fn rule_out(api: &Api, index: &Index, kind: Kind) {
    let info = kind.info();
    let lists_it = |list: APIResourceList| list.resources.iter().any(|resource| resource.name == info.plural);
    let may_be_served = index.environment().may_serve(kind)
        && api.json(Url::group_version(info.group, info.version)).await.map_or(true, |list| list.is_some_and(lists_it));
    if !may_be_served {
        index.finish_list(kind, |_, _| false);
    }
}

/// The APIServices as discovery shows them, which every user may read.
async fn discovered_services(api: &Api) -> Result<Vec<Object>, ApiError> {
    let groups = api.json::<APIGroupList>(Url::root("/apis")).await?.ok_or(ApiError::refused(404))?.groups;
    let mut services = Vec::new();
    for group in groups {
        let serves_metrics = [MetricsApi::Resource, MetricsApi::Custom, MetricsApi::External]
            .map(MetricsApi::group)
            .contains(&&*group.name);
        for version in group.versions.into_iter().map(|version| version.version) {
            let answer = timeout(PROBE_DEADLINE, api.text(Url::group_version(&group.name, &version)));
            let is_down = serves_metrics && matches!(answer.await, Ok(Err(error)) if error.is(503));
            services.push(Object::from(ApiService {
                meta: Meta::new(ObjectRef::new(Kind::ApiService, format!("{version}.{}", group.name)), Name::default()),
                group: Name::new(&group.name),
                version: version.into(),
                outage: is_down.then(|| Name::new_static("ServiceUnavailable")),
            }));
        }
    }
    Ok(services)
}
