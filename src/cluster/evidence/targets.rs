//! Reads what an HPA points to: its target, of whatever kind, and its custom metrics.

use std::sync::Arc;

use super::{Reader, discovery};
use crate::cluster::{ApiError, Url};
use crate::model::{
    CustomKind, DecodeError, GroupKind, Hpa, Kind, MetricsApi, Name, Object, ObjectRef, Workload,
};
use crate::snapshot::KindStatus;

impl Reader<'_> {
    /// Reads an HPA's target, of whatever kind, and the workload whose template it borrows.
    pub(super) async fn target(&self, id: &ObjectRef) {
        match id.other.as_deref() {
            None if id.kind.is_scalable() => self.get(id).await,
            Some(kind) if !kind.is_beyond_crds() => self.custom_target(id, kind).await,
            Some(kind)
                if !Kind::all_that(Kind::is_scalable)
                    .iter()
                    .any(|known| id.spells(known.info().name)) =>
            {
                self.namesake(kind).await
            }
            // It can never be scaled, so its state does not matter.
            None | Some(_) => {}
        }
        self.workload_ref(id).await;
    }

    /// Reads the workload whose template a Rollout borrows.
    pub(super) async fn workload_ref(&self, id: &ObjectRef) {
        let referenced =
            self.look_ahead(|view| view.get::<Workload>(id).found()?.workload_ref.clone());
        if let Some(referenced) = referenced
            && referenced.kind.is_scalable()
        {
            self.get(&referenced).await;
        }
    }

    async fn custom_target(&self, id: &ObjectRef, kind: &GroupKind) {
        if matches!(self.environment().kind_status(kind), KindStatus::Unknown) {
            self.discover(kind).await;
            if self.environment().not_served.contains(kind) {
                self.namesake(kind).await;
            }
        }
        let environment = self.environment();
        if let KindStatus::Served(served) = environment.kind_status(kind)
            && served.scalable
        {
            let outcome = self.call(self.scale(served, &id.name)).await;
            self.evidence.lock().record(id, outcome);
        }
    }

    async fn discover(&self, kind: &GroupKind) {
        let Some(served) = self
            .read(Kind::Crd, discovery::custom_kind(self.api, kind))
            .await
        else {
            return;
        };
        let mut evidence = self.evidence.lock();
        let environment = Arc::make_mut(&mut evidence.environment);
        match served {
            Some(served) => environment.insert(served.into()),
            None => drop(environment.not_served.insert(kind.clone())),
        }
    }

    async fn scale(&self, kind: &CustomKind, name: &Name) -> Result<Option<Object>, ApiError> {
        let Some(text) = self.api.text(Url::scale(kind, &self.name, name)).await? else {
            return Ok(None);
        };
        let id = ObjectRef::custom(kind.served.clone(), name.clone());
        Ok(Some(
            Workload::from_scale(id, &text)
                .map_err(DecodeError::from)?
                .into(),
        ))
    }

    /// Asks discovery whether the owner of a workload has a `/scale` of its own.
    pub(super) async fn owner_kind(&self, id: &ObjectRef) {
        let owner = self.look_ahead(|view| view.object(id).found()?.meta().owner.clone());
        if let Some(kind) = owner.as_ref().and_then(|owner| owner.other.as_deref())
            && !kind.is_beyond_crds()
            && matches!(self.environment().kind_status(kind), KindStatus::Unknown)
        {
            self.discover(kind).await;
        }
    }

    /// Looks for the group that really serves a kind. It only improves a message, so it may fail.
    async fn namesake(&self, kind: &GroupKind) {
        if let Ok(Some(namesake)) = self.call(discovery::namesake(self.api, kind)).await {
            Arc::make_mut(&mut self.evidence.lock().environment).insert(namesake.into());
        }
    }

    /// Asks the adapter again for a metric that it did not list the last time.
    pub(super) async fn custom_metrics(&self, hpa: &Hpa) {
        let environment = self.environment();
        let mut custom = hpa
            .metrics
            .iter()
            .filter(|metric| metric.source.api() == MetricsApi::Custom);
        if custom.all(|metric| environment.lists_custom_metric(metric) == Some(true)) {
            return;
        }
        if let Ok(listed) = self
            .call(discovery::custom_metrics(self.api, &environment))
            .await
        {
            Arc::make_mut(&mut self.evidence.lock().environment).custom_metrics = listed.into();
        }
    }
}
