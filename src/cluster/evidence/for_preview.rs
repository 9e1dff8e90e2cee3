//! Adds previews of pods to the evidence. One that fails leaves the forecast in charge, and is no
//! failed read.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::Reader;
use crate::cluster::{ApiError, Previewer, Url};
use crate::metrics::PreviewOutcome;
use crate::model::{Meta, ObjectRef, PodTemplate, Workload};
use crate::rules::{Basis, Finding};
use crate::snapshot::{Previews, Snapshot};

/// A dead webhook holds a request for as long as the API server lets it.
const PATIENCE: Duration = Duration::from_secs(5);
const AT_ONCE: usize = 16;

#[derive(Default)]
pub(super) struct PreviewEvidence {
    pub found: Previews,
    tried: BTreeSet<ObjectRef>,
    /// Those that were remembered from an earlier review.
    recalled: BTreeSet<ObjectRef>,
    pub failures: BTreeMap<ObjectRef, ApiError>,
}

/// A workload whose pods are to be previewed.
pub struct Unpreviewed {
    pub holder: Meta,
    /// As it will be.
    template: PodTemplate,
    /// As it is stored.
    stored: Option<PodTemplate>,
    /// Whoever writes the workload supplies this.
    pub manifest: Option<Value>,
}

impl Reader<'_> {
    pub fn previews_pods(&self) -> bool {
        self.previewer.is_some()
    }

    pub fn has_previewed(&self, holder: &ObjectRef) -> bool {
        self.evidence.lock().previews.found.contains_key(holder)
    }

    /// Those of `targets` that need a preview and have had none. Each comes with whether it is
    /// changing.
    pub fn unpreviewed(
        &self,
        targets: impl IntoIterator<Item = (ObjectRef, bool)>,
    ) -> Vec<Unpreviewed> {
        if !self.previews_pods() {
            return Vec::new();
        }
        let needed: Vec<(Meta, PodTemplate)> = self.look_ahead(|view| {
            let needed = targets.into_iter().filter_map(|(target, is_changing)| {
                let snapshot = Snapshot::new(view, &target, None);
                let (holder, template) = snapshot.template()?;
                (snapshot.needs_preview(is_changing)).then(|| (holder.clone(), template.clone()))
            });
            needed.collect()
        });
        let is_new = |(holder, _): &(Meta, _)| {
            self.evidence
                .lock()
                .previews
                .tried
                .insert(holder.id.clone())
        };
        let with_stored = |(holder, template): (Meta, _)| Unpreviewed {
            stored: self.look(|view| view.get::<Workload>(&holder.id).found()?.template.clone()),
            holder,
            template,
            manifest: None,
        };
        needed.into_iter().filter(is_new).map(with_stored).collect()
    }

    /// Takes at most half of the time that is left, so that a denial can still be confirmed.
    pub async fn preview(&self, workloads: Vec<Unpreviewed>) {
        let (Some(previewer), [_, ..]) = (self.previewer, &workloads[..]) else {
            return;
        };
        let now = Instant::now();
        let end = now + self.deadline.saturating_duration_since(now) / 2;
        let version = self.look(|view| view.mutators_version());
        let previews =
            stream::iter(workloads).for_each_concurrent(AT_ONCE, |workload| async move {
                let preview = Box::pin(self.preview_one(previewer, &workload, version));
                let outcome = timeout_at(end.min(Instant::now() + PATIENCE), preview).await;
                if let Err(error) = outcome.unwrap_or(Err(ApiError::TimedOut)) {
                    self.note_failed_preview(previewer, &workload.holder, error);
                }
            });
        previews.await;
    }

    /// For the targets of a namespace at rest.
    pub(super) async fn preview_stored(&self, targets: impl IntoIterator<Item = ObjectRef>) {
        let workloads = self.unpreviewed(targets.into_iter().map(|id| (id, true)));
        self.preview(workloads).await;
    }

    /// No denial rests on a remembered answer, since a mutator's own settings can change unseen.
    /// Returns whether there is anything to preview again.
    pub fn doubt_previews<'f>(&self, denials: impl Iterator<Item = &'f Finding>) -> bool {
        let Some(previewer) = self.previewer else {
            return false;
        };
        let forecasts = denials.filter(|it| it.fault.basis == Basis::Forecast);
        let (previews, mut has_doubts) = (&mut self.evidence.lock().previews, false);
        for site in forecasts.flat_map(|it| it.fault.sites()) {
            if previews.recalled.remove(&site.object.id) {
                previews.found.remove(&site.object.id);
                previews.tried.remove(&site.object.id);
                previewer.forget(&site.object);
                has_doubts = true;
            }
        }
        has_doubts
    }

    /// The stored template is previewed too, so that an old fault is not taken for a new one.
    async fn preview_one(
        &self,
        previewer: &Previewer,
        workload: &Unpreviewed,
        version: u64,
    ) -> Result<(), ApiError> {
        let (holder, id) = (&workload.holder, &workload.holder.id);
        let mut found = previewer
            .recall(holder, || version)
            .remove(id)
            .unwrap_or_default();
        let is_recalled = |template: &PodTemplate| found.iter().any(|it| it.template == *template);
        let was_recalled = is_recalled(&workload.template);
        let written = if was_recalled {
            None
        } else {
            workload.manifest.as_ref()
        };
        let needs_stored = workload.stored.as_ref().is_some_and(|stored| {
            !is_recalled(stored) && (written.is_none() || *stored != workload.template)
        });

        if needs_stored {
            let url = Url::collection(id.kind, Some(&self.name)).join(&id.name);
            let stored = self.api.json::<Value>(url).await?.unwrap_or_default();
            match previewer.preview(holder, &stored, version).await {
                Ok(preview) => found.push(preview),
                // The write may be what cures that.
                Err(_) if workload.manifest.is_some() => {}
                Err(error) => return Err(error),
            }
        }
        if let Some(manifest) = written {
            found.push(previewer.preview(holder, manifest, version).await?);
        }

        let previews = &mut self.evidence.lock().previews;
        if was_recalled {
            previews.recalled.insert(id.clone());
        }
        previewer.count(if was_recalled {
            PreviewOutcome::Remembered
        } else {
            PreviewOutcome::Made
        });
        if found.iter().any(|it| it.template == workload.template) {
            previews.found.insert(id.clone(), found);
        }
        Ok(())
    }

    fn note_failed_preview(&self, previewer: &Previewer, holder: &Meta, error: ApiError) {
        let (namespace, object) = (&*holder.namespace, holder.id.to_string());
        tracing::info!(namespace, object, %error, "no pod preview");
        previewer.count(PreviewOutcome::Failed);
        self.evidence
            .lock()
            .previews
            .failures
            .insert(holder.id.clone(), error);
    }
}
