//! How one metric answers to the load, and what the controller then makes of it.

use crate::model::{Hpa, Measure, Name, Quantity};
use crate::scaling::{self, Controller, Counts};

#[derive(Clone, Debug)]
pub struct Signal {
    pub name: Name,
    pub target: Measure,
    pub shape: Shape,
    /// At the present load, in thousandths of the metric's unit. It is the sum over the ready pods,
    /// unless the shape is `Constant`.
    pub amount: f64,
    /// What a utilization is a share of, in one pod.
    pub request: Quantity,
    /// A pod cannot use more cpu than this, so the metric hides any load beyond it.
    pub limit: Option<Quantity>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// The ready pods share the load, and each reports its part.
    PerPod,
    /// One value for the whole workload, with an `averageValue` as its target.
    Total,
    /// One value with a `value` as its target. It falls as pods become ready, as a latency does.
    Level,
    /// Each pod has the same amount, whatever the load.
    Constant,
}

impl Signal {
    /// For a metric of which nothing is known: a total that keeps `pods` at their target.
    pub fn unknown(name: Name, pods: i32) -> Self {
        let each = Quantity::ONE;
        Self {
            name,
            target: Measure::AverageValue(each),
            shape: Shape::Total,
            amount: each.times(pods).millis() as f64,
            request: Quantity::ZERO,
            limit: None,
        }
    }

    pub fn follows_load(&self) -> bool {
        self.shape != Shape::Constant
    }

    /// What one pod at its target carries.
    pub fn per_pod(&self) -> f64 {
        match self.target {
            Measure::Utilization(percent) => self.request.times(percent).millis() as f64 / 100.0,
            Measure::AverageValue(amount) | Measure::Value(amount) => amount.millis() as f64,
        }
    }

    /// How many pods bring it to its target.
    pub fn needed(&self, factor: f64) -> i32 {
        // 1.1 times 10 is a little more than 11 in floating point.
        (self.amount * factor / self.per_pod() - 1e-9).ceil() as i32
    }

    pub fn is_saturated(&self, factor: f64, ready: i32) -> bool {
        self.limit.is_some_and(|it| self.share(factor, ready) > it)
    }

    /// What the controller asks for. With `limit` it sees only what the pods manage to use.
    pub fn asks(
        &self,
        (controller, hpa): (&Controller, &Hpa),
        factor: f64,
        counts: Counts,
        limit: Option<Quantity>,
    ) -> Option<i32> {
        let of_pods = |each: Quantity| {
            let each = limit.map_or(each, |limit| each.min(limit));
            scaling::recommend_for_equal_pods(
                controller,
                (hpa, self.target),
                (each, self.request),
                counts,
            )
        };
        let of_total =
            |total| scaling::recommend_for_total(controller, hpa, self.target, total, counts);
        let proposal = match self.shape {
            Shape::PerPod => of_pods(self.share(factor, counts.ready))?,
            Shape::Constant => of_pods(self.share(1.0, 1))?,
            Shape::Total => of_total(self.share(factor, 1)),
            Shape::Level => of_total(self.share(factor, counts.ready)),
        };
        Some(proposal.replicas)
    }

    fn share(&self, factor: f64, pods: i32) -> Quantity {
        Quantity::from_millis((self.amount * factor / f64::from(pods.max(1)) + 1e-6) as i64)
    }
}
