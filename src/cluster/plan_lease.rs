//! Keeps the plan of each Helm release that is being applied, so that every replica knows its
//! writes.
//!
//! The plan is in a Lease in the guard's namespace, named after the release and the user who
//! applies it. It holds only digests. It is deleted when Helm ends the revision, and expires in
//! case Helm never does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::ResourceExt;
use kube::api::PostParams;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::lease::{self, delete_unchanged, is_older_than, renew_time};
use super::{Api, ApiError, InUse, Url};
use crate::model::{Digest, Name, Release};

/// Three times as long as Helm waits for one hook by default. Each hook starts the time anew.
const LIFETIME: Duration = Duration::from_mins(15);
const SWEEP_EVERY: Duration = Duration::from_mins(1);

/// How long, and for how many releases, a replica caches a plan that it has seen.
const CACHED_FOR: Duration = Duration::from_mins(2);
const MAX_CACHED: usize = 8;

/// Marks a Lease as a release's plan. Its value is the format's version.
const LABEL: (&str, &str) = ("hpa-guard.io/release", "v1");
/// The newest plan.
const DIGESTS: &str = "hpa-guard.io/digests";
/// Earlier plans for the same revision, one a line. Of two runs of Helm that race for a revision
/// both are admitted, and only then does the API server refuse one.
const RIVALS: &str = "hpa-guard.io/rival-digests";
/// An object's annotations may take 256 KiB in all.
const MAX_ANNOTATIONS: usize = 250 << 10;

/// A release, as one user applies it.
pub struct PlanKey(String);

impl PlanKey {
    pub fn new(release: &Release, user: &str) -> Self {
        let digest = crate::text::digest(&format!("{}/{}/{user}", release.namespace, release.name));
        Self(format!("hpa-guard-release-{digest}"))
    }
}

/// One plan.
pub type Digests = Arc<BTreeSet<Digest>>;

struct LastRead {
    began: Instant,
    plans: Vec<Digests>,
}

struct Cached {
    key: String,
    seen: Instant,
    plan: Digests,
}

#[derive(Clone)]
pub struct PlanLeases {
    leases: kube::Api<Lease>,
    api: Api,
    namespace: Name,
    reads: Arc<InUse<String, Mutex<Option<LastRead>>>>,
    /// The newest first.
    cache: Arc<parking_lot::Mutex<Vec<Cached>>>,
}

impl PlanLeases {
    pub fn new(client: kube::Client, api: Api, own_namespace: &Name) -> Self {
        Self {
            leases: kube::Api::namespaced(client, own_namespace),
            api,
            namespace: own_namespace.clone(),
            reads: Arc::default(),
            cache: Arc::default(),
        }
    }

    /// The newest plan that this replica has seen. It may be of a revision that has ended.
    pub fn cached(&self, key: &PlanKey) -> Option<Digests> {
        let cache = self.cache.lock();
        let cached = cache
            .iter()
            .find(|cached| cached.key == key.0 && cached.seen.elapsed() < CACHED_FOR)?;
        Some(cached.plan.clone())
    }

    fn set_cached(&self, key: &PlanKey, plan: Option<&Digests>) {
        let mut cache = self.cache.lock();
        cache.retain(|cached| cached.key != key.0);
        if let Some(plan) = plan {
            let cached = Cached {
                key: key.0.clone(),
                seen: Instant::now(),
                plan: plan.clone(),
            };
            cache.insert(0, cached);
            cache.truncate(MAX_CACHED);
        }
    }

    /// The plans for the revision that this user is applying now, the newest first.
    ///
    /// Helm sends hundreds of writes at once. They share any read that began after they asked.
    pub async fn read(&self, key: &PlanKey) -> Result<Vec<Digests>, ApiError> {
        let asked = Instant::now();
        let shared = self.reads.get_or(key.0.clone(), Mutex::default);
        let mut last = shared.lock().await;
        if let Some(read) = &*last
            && read.began > asked
        {
            return Ok(read.plans.clone());
        }
        let began = Instant::now();
        let lease = self.get(key).await?;
        let plans: Vec<Digests> = lease.iter().flat_map(plans_in).map(parse).collect();
        self.set_cached(key, plans.first());
        *last = Some(LastRead {
            began,
            plans: plans.clone(),
        });
        Ok(plans)
    }

    /// Replaces the plans of any earlier revision.
    pub async fn begin(
        &self,
        key: &PlanKey,
        revision: u32,
        plan: &Digests,
    ) -> Result<(), ApiError> {
        self.set_cached(key, Some(plan));
        let digests = Vec::from_iter(plan.iter().map(Digest::to_string)).join(" ");
        let holder = revision.to_string();
        let lease_over = |earlier: Option<&Lease>| {
            let mut annotations = BTreeMap::from([(DIGESTS.to_owned(), digests.clone())]);
            if let Some(earlier) = earlier
                && is_of_revision(earlier, revision)
            {
                annotations.insert(RIVALS.to_owned(), rivals_of(&digests, earlier));
            }
            lease::new(key.0.clone(), LABEL, annotations, &holder, Some(LIFETIME))
        };
        lease::put(&self.leases, lease_over).await
    }

    pub async fn renew(&self, key: &PlanKey, revision: u32) -> Result<(), ApiError> {
        if let Some(mut lease) = self.of_revision(key, revision).await? {
            lease.spec.get_or_insert_default().renew_time = Some(MicroTime(Timestamp::now()));
            self.leases
                .replace(&key.0, &PostParams::default(), &lease)
                .await?;
        }
        Ok(())
    }

    pub async fn end(&self, key: &PlanKey, revision: u32) -> Result<(), ApiError> {
        match self.of_revision(key, revision).await? {
            Some(lease) => {
                self.set_cached(key, None);
                delete_unchanged(&self.leases, &lease).await
            }
            None => Ok(()),
        }
    }

    /// Removes the plans of releases whose Helm was killed.
    pub async fn sweep_forever(&self) {
        loop {
            sleep(SWEEP_EVERY).await;
            lease::sweep(&self.leases, LABEL.0, is_expired).await.ok();
        }
    }

    async fn of_revision(&self, key: &PlanKey, revision: u32) -> Result<Option<Lease>, ApiError> {
        let lease = self.get(key).await?;
        Ok(lease.filter(|lease| is_of_revision(lease, revision)))
    }

    async fn get(&self, key: &PlanKey) -> Result<Option<Lease>, ApiError> {
        let url = Url::leases(&self.namespace).join(&key.0);
        self.api.json(url).await
    }
}

/// Each as its text, the newest first.
fn plans_in(lease: &Lease) -> Vec<&str> {
    if is_expired(lease) || !lease::has_label(lease, LABEL) {
        return Vec::new();
    }
    let annotation = |key| lease.annotations().get(key).map_or("", String::as_str);
    let rivals = annotation(RIVALS).lines();
    [annotation(DIGESTS)].into_iter().chain(rivals).collect()
}

fn parse(plan: &str) -> Digests {
    Arc::new(plan.split(' ').filter_map(|hex| hex.parse().ok()).collect())
}

/// The plans in `earlier` that fit beside `newest`. The writes of one that is left out only warn.
fn rivals_of(newest: &str, earlier: &Lease) -> String {
    let mut rivals = String::new();
    for plan in plans_in(earlier) {
        if plan != newest && newest.len() + rivals.len() + plan.len() < MAX_ANNOTATIONS {
            rivals.extend([plan, "\n"]);
        }
    }
    rivals
}

fn is_of_revision(lease: &Lease, revision: u32) -> bool {
    let holder = lease
        .spec
        .as_ref()
        .and_then(|it| it.holder_identity.as_ref());
    holder == Some(&revision.to_string())
}

fn is_expired(lease: &Lease) -> bool {
    is_older_than(renew_time(lease), LIFETIME)
}
