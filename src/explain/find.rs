//! From what the user typed to an HPA, or to a ScaledObject that has none.

use anyhow::{Context, Result, bail};

use crate::cluster::Api;
use crate::model::{Hpa, Kind, Object, ObjectRef, Workload};
use crate::rules::kubectl;
use crate::text::nearest;

/// `given` is `NAME`, `hpa/NAME`, or a workload as `KIND/NAME`.
pub async fn find(api: &Api, namespace: &str, given: &str) -> Result<Hpa> {
    let (kind, name) = match given.split_once('/') {
        Some((kind, name)) => (Some(full_name(kind)), name),
        None => (None, given),
    };
    let kind = kind.as_deref();
    let is_named_so =
        |id: &ObjectRef| id.name == name && kind.is_none_or(|kind| is_kind(id.kind_name(), kind));
    let stands_for = |hpa: &Hpa| {
        is_named_so(&hpa.meta.id)
            || is_named_so(&hpa.target)
            || hpa.scaled_object_id().is_some_and(|id| is_named_so(&id))
    };

    // Nearly every HPA has one of these names, so the list is seldom needed.
    for guess in [name.to_owned(), format!("keda-hpa-{name}")] {
        if let Some(hpa) = get(api, namespace, &guess).await?
            && stands_for(&hpa)
        {
            return Ok(hpa);
        }
    }
    let listed = api
        .list(Kind::Hpa, Some(namespace))
        .await
        .with_context(|| cannot_read(namespace))?;
    let hpas: Vec<&Hpa> = listed.iter().filter_map(Object::get).collect();
    if let Some(hpa) = hpas.iter().find(|hpa| stands_for(hpa)) {
        return Ok(Hpa::clone(hpa));
    }

    // One that is paused or broken has no HPA. Not every cluster serves them.
    let scaled_objects = api
        .list(Kind::ScaledObject, Some(namespace))
        .await
        .unwrap_or_default();
    let mut scaled_objects = scaled_objects.iter().filter_map(Object::get::<Hpa>);
    if let Some(found) = scaled_objects.find(|it| stands_for(it)) {
        let its_hpa = hpas
            .iter()
            .find(|hpa| Some(&hpa.meta.id) == found.hpa_id().as_ref());
        return Ok(Hpa::clone(its_hpa.unwrap_or(&found)));
    }

    let without_hpa = Kind::all_that(Kind::is_scalable) | Kind::DaemonSet;
    for id in without_hpa
        .iter()
        .map(|kind| ObjectRef::new(kind, name))
        .filter(is_named_so)
    {
        match api.get(namespace, &id).await {
            Ok(Some(_)) if id.kind == Kind::DaemonSet => {
                bail!("{id} has no HPA, and cannot have one")
            }
            Ok(Some(found)) => {
                // An HPA at once takes the count to within its bounds.
                let running = found.get::<Workload>().and_then(|it| it.replicas);
                let max = running.unwrap_or(0).saturating_mul(2).max(10).to_string();
                let command = kubectl("autoscale", found.meta(), ["--min", "2", "--max", &max]);
                bail!("{id} has no HPA. To give it one: {command}")
            }
            Ok(None) | Err(_) => {}
        }
    }
    let hint = nearest(name, hpas.iter().map(|hpa| &*hpa.meta.id.name))
        .map(|meant| format!("; did you mean {meant}?"));
    bail!(
        "namespace {namespace} has no HPA for {given}{}",
        hint.unwrap_or_default()
    )
}

async fn get(api: &Api, namespace: &str, name: &str) -> Result<Option<Hpa>> {
    let found = api.get(namespace, &ObjectRef::new(Kind::Hpa, name)).await;
    let found = found.with_context(|| cannot_read(namespace))?;
    Ok(found.as_ref().and_then(Object::get).cloned())
}

fn cannot_read(namespace: &str) -> String {
    format!(
        "cannot read {} in namespace {namespace}",
        Kind::Hpa.resource()
    )
}

/// In lower case, without its group, and with kubectl's short names spelt out.
fn full_name(kind: &str) -> String {
    let kind = kind.split('.').next().unwrap_or_default().to_lowercase();
    let full = match &*kind {
        "hpa" => "horizontalpodautoscaler",
        "deploy" => "deployment",
        "sts" => "statefulset",
        "rs" => "replicaset",
        "rc" => "replicationcontroller",
        "ds" => "daemonset",
        "ro" => "rollout",
        "so" => "scaledobject",
        other => other,
    };
    full.to_owned()
}

fn is_kind(name: &str, given: &str) -> bool {
    name.eq_ignore_ascii_case(given)
        || given
            .strip_suffix('s')
            .is_some_and(|singular| name.eq_ignore_ascii_case(singular))
}
