//! Files do not say what a quota has used, so this works it out from their workloads.

use super::{Forecast, View};
use crate::model::{Kind, ObjectRef, Quota, Workload};
use crate::scaling::quota;

impl View<'_> {
    /// The pods that a workload has before any load comes.
    pub fn replicas_at_rest(&self, workload: &Workload) -> i32 {
        let minimum = self
            .autoscalers(&workload.meta.id)
            .first()
            .map(|hpa| hpa.min_replicas);
        minimum.or(workload.replicas).unwrap_or(0).max(0)
    }

    /// Each quota, as used by the workloads that `counts` accepts.
    pub fn quotas_at_rest(&self, counts: impl Fn(&ObjectRef) -> bool) -> Vec<Quota> {
        let at_rest = |quota: &Quota| Quota {
            used: Default::default(),
            is_use_estimated: true,
            ..quota.clone()
        };
        let quotas = self.ambient::<Quota>(Kind::ResourceQuota);
        let mut estimates = Vec::from_iter(quotas.iter().map(|it| at_rest(it)));
        if quotas.is_empty() {
            return estimates;
        }
        for workload in self.all::<Workload>() {
            if workload.meta.controller.is_some() || !counts(&workload.meta.id) {
                continue;
            }
            let Some((holder, template)) = self.template_of(workload) else {
                continue;
            };
            let pod = Forecast::new(self, &holder.id, template).spec;
            for (quota, estimate) in quotas.iter().zip(&mut estimates) {
                for entry in quota::entries(quota, &pod) {
                    let sum = estimate.used.entry(entry.key.clone()).or_default();
                    *sum = sum.plus(entry.cost.times(self.replicas_at_rest(workload)));
                }
            }
        }
        estimates
    }
}
