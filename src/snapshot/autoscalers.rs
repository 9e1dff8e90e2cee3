//! Which autoscalers a target has. A ScaledObject and the HPA that it owns or adopts are one.

use super::View;
use crate::model::{Hpa, KedaStatus, Kind, ObjectRef, ScalerFailure};

impl<'a> View<'a> {
    /// Each HPA that the target has, or that KEDA will give it.
    pub fn autoscalers(&self, target: &ObjectRef) -> Vec<&'a Hpa> {
        let mut named: Vec<&Hpa> = self.referrers(target);
        if named.iter().all(|hpa| hpa.keda.is_none()) {
            return named;
        }
        let mut hidden = Vec::new();
        for hpa in named.iter().filter(|hpa| hpa.meta.id.kind == Kind::Hpa) {
            let owner = hpa
                .scaled_object_id()
                .and_then(|id| self.get::<Hpa>(&id).found());
            let Some(scaled_object) =
                owner.or_else(|| named.iter().copied().find(|other| other.adopts(hpa)))
            else {
                continue;
            };
            let spare = if self.prefers_hpa(hpa, scaled_object) {
                scaled_object
            } else {
                hpa
            };
            hidden.push(&spare.meta.id);
        }
        named.retain(|hpa| hpa.pause().is_none() && !hidden.contains(&&hpa.meta.id));
        named
    }

    /// People write the ScaledObject, so findings name that, unless the HPA itself is under review
    /// or has an exemption of its own.
    fn prefers_hpa(&self, hpa: &Hpa, scaled_object: &Hpa) -> bool {
        let is_exempt_alone =
            hpa.meta.exemption.is_some() && scaled_object.meta.exemption.is_none();
        !self.is_written(&scaled_object.meta.id)
            && (self.is_written(&hpa.meta.id) || is_exempt_alone)
    }

    /// The HPA that has the status: a ScaledObject's own, once that exists.
    pub fn acting_hpa(&self, autoscaler: &'a Hpa) -> &'a Hpa {
        autoscaler
            .hpa_id()
            .and_then(|id| self.get(&id).found())
            .unwrap_or(autoscaler)
    }

    /// Why an autoscaler does not act, or soon will not. It goes on from its name.
    pub fn why_inactive(&self, autoscaler: &Hpa) -> Option<&'static str> {
        let owner = autoscaler.scaled_object_id();
        let owner = owner.and_then(|id| self.get::<Hpa>(&id).found());
        if autoscaler.status.is_terminating || owner.is_some_and(|it| it.status.is_terminating) {
            return Some("is being deleted");
        }
        let has_failed = matches!(
            autoscaler.status.keda.as_deref(),
            Some(KedaStatus::Failing(ScalerFailure::NotApplied, _))
        );
        // The write under review may be the one that cures it.
        let is_broken = has_failed
            && self.object(&autoscaler.hpa_id()?).found().is_none()
            && !self.is_written(&autoscaler.meta.id);
        is_broken.then_some("is broken, so KEDA has made no HPA of it")
    }

    /// The autoscalers of a target that the changes under review delete.
    pub fn deleted_autoscalers(&self, target: &ObjectRef) -> Vec<&'a Hpa> {
        let Some(written) = self.layers.iter().find(|layer| layer.is_written) else {
            return Vec::new();
        };
        if written.absent.is_empty() {
            return Vec::new();
        }
        let stored = self.layers.iter().copied().filter(|it| !it.is_written);
        let stored = View {
            layers: stored.collect(),
            ..*self
        };
        let mut autoscalers = stored.referrers::<Hpa>(target);
        autoscalers.retain(|hpa| written.absent.contains(&hpa.meta.id));
        autoscalers
    }

    pub fn is_autoscaled(&self, id: &ObjectRef) -> bool {
        !self.autoscalers(id).is_empty()
    }

    /// Those of `hpas` whose target the controller can resolve.
    pub fn resolvable(&self, hpas: &[&'a Hpa]) -> impl Iterator<Item = &'a Hpa> {
        hpas.iter()
            .copied()
            .filter(|hpa| self.environment.resolves(&hpa.target))
    }
}
