//! Closes the race between two HPAs that are written for one target at once, across replicas.
//!
//! Before an HPA is admitted its target is claimed with a Lease, whose creation is atomic, and duplicates are
//! looked for only after that. The claim lasts until the HPA shows up in the watch, when a plain list would
//! find it. Admitted does not mean stored, so a claim also expires.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams, ObjectMeta, PostParams, Preconditions};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::task::TaskTracker;

use super::{ApiError, Index};
use crate::model::{Exemption, Hpa, Kind, Meta, Name, ObjectRef, keys, list};

/// Longer than the API server waits for any other webhook by default.
const LIFETIME: Duration = Duration::from_secs(15);
/// How long to wait for another's write to land or fail, so as to judge on facts.
const PATIENCE: Duration = Duration::from_secs(1);
const SWEEP_EVERY: Duration = Duration::from_secs(20);

/// Marks a Lease as a claim. Its value is the format's version.
const LABEL: &str = "hpa-guard.io/claim";
const UID: &str = "hpa-guard.io/uid";
const TARGET: &str = "hpa-guard.io/target";

#[derive(Clone)]
pub struct Claims {
    leases: kube::Api<Lease>,
    index: Arc<Index>,
    releases: TaskTracker,
}

pub enum Claim {
    Held(Box<Lease>),
    /// By this HPA, which is neither stored nor given up yet.
    Contested(Box<Hpa>),
}

impl Claims {
    pub fn new(client: kube::Client, own_namespace: &str, index: Arc<Index>) -> Self {
        Self { leases: kube::Api::namespaced(client, own_namespace), index, releases: TaskTracker::new() }
    }

    pub async fn take(&self, hpa: &Hpa, deadline: Instant) -> Result<Claim, ApiError> {
        // Half of the time is left for the list of HPAs that follows.
        let budget = deadline.saturating_duration_since(Instant::now()) / 2;
        let patient_until = Instant::now() + PATIENCE.min(budget / 2);
        timeout(budget, self.contend(hpa, patient_until)).await.unwrap_or(Err(ApiError::TimedOut))
    }

    async fn contend(&self, hpa: &Hpa, patient_until: Instant) -> Result<Claim, ApiError> {
        let params = PostParams::default();
        let mut pause = Duration::from_millis(10);
        let mut attempt = self.leases.create(&params, &lease_for(hpa)).await;
        loop {
            match attempt.map_err(ApiError::from) {
                Ok(lease) => return Ok(Claim::Held(lease.into())),
                Err(error) if error.is(409) => {}
                Err(error) => return Err(error),
            }
            attempt = loop {
                let mut ours = lease_for(hpa);
                let name = ours.name_any();
                let Some(theirs) = self.leases.get_opt(&name).await? else {
                    break self.leases.create(&params, &ours).await;
                };
                let holder = holder_of(&theirs, hpa);
                // A retry has a new uid but the same name. A holder that was seen is for the list to find, or is gone.
                if holder.meta.id == hpa.meta.id || is_expired(&theirs) || self.index.has_seen(&holder) {
                    ours.metadata.resource_version = theirs.resource_version();
                    break self.leases.replace(&name, &params, &ours).await;
                }
                if Instant::now() >= patient_until {
                    return Ok(Claim::Contested(holder.into()));
                }
                timeout_at(patient_until.min(Instant::now() + pause), self.until_seen(&holder)).await.ok();
                pause *= 2;
            };
        }
    }

    /// Gives a claim up, off the request path: at once, or when the HPA that was admitted has been seen.
    pub fn release(&self, lease: Box<Lease>, once_seen: Option<Arc<Hpa>>) {
        let claims = self.clone();
        self.releases.spawn(async move {
            if let Some(hpa) = once_seen {
                timeout(LIFETIME, claims.until_seen(&hpa)).await.ok();
            }
            claims.delete(&lease).await;
        });
    }

    /// Waits for the releases under way, so that a replica which stops leaves no claim behind.
    pub async fn finish(&self) {
        self.releases.close();
        self.releases.wait().await;
    }

    /// Removes the claims of replicas that died while they held them.
    pub async fn sweep_forever(&self) {
        loop {
            sleep(SWEEP_EVERY).await;
            let Ok(claims) = self.leases.list(&ListParams::default().labels(LABEL)).await else { continue };
            for lease in claims.iter().filter(|lease| is_expired(lease)) {
                self.delete(lease).await;
            }
        }
    }

    async fn until_seen(&self, hpa: &Hpa) {
        loop {
            let changed = self.index.hpa_changed.notified();
            if self.index.has_seen(hpa) {
                return;
            }
            changed.await;
        }
    }

    /// Deletes this very claim, and not one that has taken its place.
    async fn delete(&self, lease: &Lease) {
        let unchanged = Preconditions { resource_version: lease.resource_version(), uid: lease.uid() };
        let outcome = self.leases.delete(&lease.name_any(), &DeleteParams::default().preconditions(unchanged)).await;
        if let Some(error) = outcome.err().map(ApiError::from).filter(|error| !error.is(404) && !error.is(409)) {
            tracing::warn!(lease = lease.name_any(), %error, "cannot release a claim; it will expire");
        }
    }
}

fn lease_for(hpa: &Hpa) -> Lease {
    let Hpa { meta, target, .. } = hpa;
    let target = format!("{}/{}/{}", meta.namespace, target.group(), target.for_kubectl());
    let digest = crate::text::digest(&target);
    // The holder's own annotations travel with the claim, since they count for whoever comes second.
    let annotations = [
        (TARGET, target),
        (UID, meta.uid.to_string()),
        (keys::REPLACES, hpa.replaces.join(",")),
        (keys::IGNORE, meta.ignored().collect::<Vec<_>>().join(",")),
    ];
    let annotations = annotations.into_iter().filter(|(_, value)| !value.is_empty());
    Lease {
        metadata: ObjectMeta {
            name: Some(format!("hpa-guard-claim-{digest}")),
            labels: Some(BTreeMap::from([(LABEL.to_owned(), "v1".to_owned())])),
            annotations: Some(annotations.map(|(key, value)| (key.to_owned(), value)).collect()),
            ..ObjectMeta::default()
        },
        spec: Some(LeaseSpec {
            holder_identity: Some(meta.id.name.to_string()),
            lease_duration_seconds: LIFETIME.as_secs().try_into().ok(),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        }),
    }
}

fn holder_of(lease: &Lease, rival: &Hpa) -> Hpa {
    let annotation = |key| lease.annotations().get(key).map_or("", String::as_str);
    let name = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default();
    let meta = Meta {
        uid: Name::new(annotation(UID)),
        exemption: Some(Exemption::new(annotation(keys::IGNORE), None).into()),
        ..Meta::new(ObjectRef::new(Kind::Hpa, name), rival.meta.namespace.clone())
    };
    Hpa::in_flight(meta, rival.target.clone(), list(annotation(keys::REPLACES)).into())
}

/// A time far ahead counts as expired too, so that a wrong clock cannot block a target for long.
fn is_expired(lease: &Lease) -> bool {
    let renewed = lease.spec.as_ref().and_then(|spec| spec.renew_time.as_ref());
    renewed.is_none_or(|MicroTime(at)| Timestamp::now().duration_since(*at).unsigned_abs() > LIFETIME)
}
