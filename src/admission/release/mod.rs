//! Follows a Helm release through the writes of its Secret.
//!
//! ```text
//! create, pending   begin.rs   judge the revision whole, and store its Plan for the writes to come
//! update, pending              keep the Plan alive, since a hook is starting
//! update, ended     end.rs     delete the Plan, and record what Helm will compare the next one with
//! ```

mod begin;
mod end;
mod mutators;
mod plan;
mod statement;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use plan::Plan;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

use super::{Guard, Reply};
use crate::cluster::{ApiError, PlanKey};
use crate::manifests::{HelmRevision, Item, ReleaseSecret, Status};
use crate::model::{Name, Release, RevisionId};
use crate::policy::{Change, Mode};
use crate::snapshot::Writer;

/// Releases are decoded one at a time, since the largest takes 40 MiB, and a core for a second.
static DECODER: Semaphore = Semaphore::const_new(1);
/// What all decoded releases may weigh together, in bytes. One that weighs more has it to itself.
const MAX_WEIGHT: usize = 32 << 20;
static WEIGHT: Semaphore = Semaphore::const_new(MAX_WEIGHT);
/// How many namespaces of one release are judged with it. The rest are judged write by write.
const MAX_NAMESPACES: usize = 8;

/// A create or an update of a release's Secret.
pub struct ReleaseRequest {
    /// The Secret's.
    pub namespace: Name,
    pub secret: Arc<ReleaseSecret>,
    pub is_create: bool,
    /// The revision is a rollback, or was one until this update.
    pub is_rollback: bool,
    pub user: String,
    pub dry_run: bool,
}

/// A revision whose Secret has been decoded.
struct Opened {
    release: Release,
    id: RevisionId,
    revision: HelmRevision,
    _weight: SemaphorePermit<'static>,
}

impl ReleaseRequest {
    fn release_in(&self, namespace: &Name) -> Release {
        Release {
            namespace: namespace.clone(),
            name: self.secret.name.clone(),
        }
    }
}

impl Guard {
    /// `None` when there is nothing to judge.
    pub(super) async fn answer_release(
        &self,
        request: &ReleaseRequest,
        deadline: Instant,
    ) -> Option<Reply> {
        if self.policy.excludes(&request.namespace) && !self.is_in_storage_namespace(request) {
            return None;
        }
        match (request.secret.status.is_pending(), request.is_create) {
            (true, true) => self.begin_revision(request, deadline).await,
            _ if request.dry_run => None,
            (true, false) => {
                self.renew_plan(request, deadline).await;
                None
            }
            (false, _) => self.end_revision(request, deadline).await,
        }
    }

    /// The plan of the release that this write is part of, if its own Helm is making it.
    pub(super) async fn read_plan(
        &self,
        change: &Change,
        deadline: Instant,
    ) -> Result<Option<Plan>, ApiError> {
        let Some(key) = self.plan_key(change) else {
            return Ok(None);
        };
        let plans = within(deadline, self.plans.read(&key)).await?;
        Ok(Plan::choose(plans.into_iter().map(Plan::from), change))
    }

    /// The plan of a large release, as this replica last saw it. It is good only for admitting a
    /// write that it has judged.
    pub(super) fn cached_plan(&self, change: &Change) -> Option<Plan> {
        let plan = Plan::from(self.plans.cached(&self.plan_key(change)?)?);
        plan.is_large().then_some(plan)
    }

    fn plan_key(&self, change: &Change) -> Option<PlanKey> {
        let release = change.object.meta().release()?;
        let is_by_helm = self.policy.is_by_helm(change);
        is_by_helm.then(|| PlanKey::new(release, &change.writer.user))
    }

    async fn renew_plan(&self, request: &ReleaseRequest, deadline: Instant) {
        let release = if self.is_in_storage_namespace(request) {
            let Ok(opened) = self.open(request, deadline).await else {
                return;
            };
            opened.release
        } else {
            request.release_in(&request.namespace)
        };
        let key = PlanKey::new(&release, &request.user);
        let renewal = self.plans.renew(&key, request.secret.revision);
        if let Err(error) = within(deadline, renewal).await {
            tracing::warn!(namespace = &*request.namespace, %error, "cannot renew a release's plan");
        }
    }

    fn is_in_storage_namespace(&self, request: &ReleaseRequest) -> bool {
        (self.policy.helm_storage_namespaces).contains(&request.namespace)
    }

    /// The error says why not, and never quotes the release.
    async fn open(&self, request: &ReleaseRequest, deadline: Instant) -> Result<Opened, String> {
        let secret = request.secret.clone();
        let decode = async {
            let decoder = DECODER.acquire().await.ok()?;
            let work = move || (secret.open(), decoder);
            let (revision, _decoder) = tokio::task::spawn_blocking(work).await.ok()?;
            // The decoder is held meanwhile, so that the releases behind this one stay compressed.
            let weight = revision.as_ref().map_or(0, HelmRevision::weight);
            let weight = WEIGHT.acquire_many(weight.min(MAX_WEIGHT).try_into().ok()?);
            Some((revision, weight.await.ok()?))
        };
        let Ok(Some((revision, weight))) = timeout_at(deadline, decode).await else {
            return Err("it took too long".to_owned());
        };
        let revision = revision.map_err(|error| error.to_string())?;
        // Anywhere else a Secret is not believed about a namespace that its writer may have no
        // rights in.
        let namespace = if self.is_in_storage_namespace(request) {
            &revision.namespace
        } else {
            &request.namespace
        };
        Ok(Opened {
            release: request.release_in(namespace),
            id: RevisionId {
                number: request.secret.revision,
                install: revision.install,
                is_rollback: request.is_rollback,
            },
            revision,
            _weight: weight,
        })
    }

    /// The release's objects, in each namespace that it is judged for. That is the Secret's own,
    /// unless the install lists it as a storage namespace: whoever may write to one namespace need
    /// not be allowed to read another, and a finding would tell them of it.
    fn judged_namespaces<'a>(
        &self,
        request: &'a ReleaseRequest,
        opened: &'a Opened,
    ) -> BTreeMap<&'a Name, Vec<&'a Item>> {
        let mut namespaces = opened.revision.manifests.by_namespace();
        namespaces.entry(&opened.release.namespace).or_default();
        if self.is_in_storage_namespace(request) {
            let is_new = |name: &Name| self.index.namespace(name).is_none();
            namespaces.retain(|name, _| self.indexed_mode(name) != Mode::Off || is_new(name));
        } else {
            namespaces.retain(|name, _| **name == request.namespace);
        }
        namespaces.into_iter().take(MAX_NAMESPACES).collect()
    }

    /// The Secret's review names no field manager, so this takes the first that Helm is known by.
    fn helm_writer(&self, request: &ReleaseRequest) -> Writer {
        let manager = self.policy.settings.helm_managers.first();
        Writer {
            user: request.user.clone(),
            manager: manager.map(|name| name.trim_end_matches('*').to_owned()),
        }
    }
}

fn is_install(request: &ReleaseRequest) -> bool {
    request.secret.status == Status::Installing || request.secret.revision == 1
}

async fn within<T>(
    deadline: Instant,
    call: impl Future<Output = Result<T, ApiError>>,
) -> Result<T, ApiError> {
    timeout_at(deadline, call)
        .await
        .unwrap_or(Err(ApiError::TimedOut))
}
