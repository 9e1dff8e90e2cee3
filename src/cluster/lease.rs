//! What the guard's kinds of Lease have in common.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams, ObjectMeta, PostParams, Preconditions};

use super::ApiError;

/// A Lease that is renewed now. The value of its one `label` is the version of its format.
pub(super) fn new(
    name: String,
    (label, version): (&str, &str),
    annotations: BTreeMap<String, String>,
    holder: &str,
    lifetime: Option<Duration>,
) -> Lease {
    Lease {
        metadata: ObjectMeta {
            name: Some(name),
            labels: Some(BTreeMap::from([(label.to_owned(), version.to_owned())])),
            annotations: Some(annotations),
            ..ObjectMeta::default()
        },
        spec: Some(LeaseSpec {
            holder_identity: Some(holder.to_owned()),
            lease_duration_seconds: lifetime.and_then(|it| it.as_secs().try_into().ok()),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        }),
    }
}

pub(super) fn has_label(lease: &Lease, (label, version): (&str, &str)) -> bool {
    lease.labels().get(label).is_some_and(|it| it == version)
}

pub(super) fn renew_time(lease: &Lease) -> Option<&MicroTime> {
    lease.spec.as_ref()?.renew_time.as_ref()
}

/// Creates a Lease or replaces it. `lease_over` makes it from the stored one, if there is any.
pub(super) async fn put(
    leases: &kube::Api<Lease>,
    lease_over: impl Fn(Option<&Lease>) -> Lease,
) -> Result<(), ApiError> {
    const ATTEMPTS: usize = 4;
    let (params, mut stored) = (PostParams::default(), None);
    for _ in 0..ATTEMPTS {
        let mut lease = lease_over(stored.as_ref());
        let name = lease.name_any();
        let outcome = match &stored {
            Some(stored) => {
                lease.metadata.resource_version = stored.resource_version();
                leases.replace(&name, &params, &lease).await
            }
            None => leases.create(&params, &lease).await,
        };
        match outcome.map_err(ApiError::from) {
            // It exists already, or another replica has just changed it.
            Err(error) if error.is(404) || error.is(409) => stored = leases.get_opt(&name).await?,
            outcome => return outcome.map(drop),
        }
    }
    Err(ApiError::refused(409))
}

/// Deletes this very Lease, and not one that has taken its place.
pub(super) async fn delete_unchanged(
    leases: &kube::Api<Lease>,
    lease: &Lease,
) -> Result<(), ApiError> {
    let unchanged = Preconditions {
        resource_version: lease.resource_version(),
        uid: lease.uid(),
    };
    let params = DeleteParams::default().preconditions(unchanged);
    match leases
        .delete(&lease.name_any(), &params)
        .await
        .map_err(ApiError::from)
    {
        Err(error) if !error.is(404) && !error.is(409) => Err(error),
        _ => Ok(()),
    }
}

/// Deletes the expired Leases that have this label.
pub(super) async fn sweep(
    leases: &kube::Api<Lease>,
    label: &str,
    is_expired: impl Fn(&Lease) -> bool,
) -> Result<(), ApiError> {
    // Small pages, since a release's record may be large.
    let mut params = ListParams::default().labels(label).limit(50);
    loop {
        let page = leases.list(&params).await?;
        for lease in page.iter().filter(|lease| is_expired(lease)) {
            delete_unchanged(leases, lease).await?;
        }
        match page.metadata.continue_ {
            Some(token) if !token.is_empty() => params = params.continue_token(&token),
            _ => return Ok(()),
        }
    }
}

/// A time far ahead counts as old too, so that a wrong clock cannot keep a Lease for long.
pub(super) fn is_older_than(time: Option<&MicroTime>, age: Duration) -> bool {
    time.is_none_or(|MicroTime(at)| Timestamp::now().duration_since(*at).unsigned_abs() > age)
}
