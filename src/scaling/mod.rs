//! The arithmetic of autoscaling, as Kubernetes does it. It is pure: no I/O, and no clock.
//!
//! ```text
//! samples --recommend--> Proposal --step--> the next count       what the HPA controller does
//! PodSpec --cost--> requests --+--quota-----> room in a quota    how many pods can then run
//!                              `--placement-> room on the nodes
//! both, for many workloads at once --room--> what each gets
//! ```

mod cost;
mod nodes;
pub mod placement;
pub mod quota;
mod recommend;
pub mod room;
mod step;
#[cfg(test)]
mod tests;

pub use cost::{limit, request, requests};
use jiff::SignedDuration;
pub use nodes::{NodeAutoscaler, Nodes, excludes};
pub use recommend::{
    Counts, NoValue, Proposal, highest, missing_request, recommend_for_equal_pods,
    recommend_for_pods, recommend_for_total, recommend_from_status,
};
pub use step::{Brake, History, State, Step, step};

use crate::model::{Direction, Hpa};

/// The HPA controller of one cluster. Its flags cannot be read, so they are taken to be defaults.
#[derive(Clone, Copy, Debug)]
pub struct Controller {
    /// The 34 of Kubernetes 1.34. `None` is taken for a current release.
    pub minor_version: Option<u32>,
    pub downscale_stabilization: SignedDuration,
}

impl Default for Controller {
    fn default() -> Self {
        Self {
            minor_version: None,
            downscale_stabilization: SignedDuration::from_mins(5),
        }
    }
}

impl Controller {
    pub fn is_at_least(&self, minor: u32) -> bool {
        self.minor_version.is_none_or(|version| version >= minor)
    }

    /// Before 1.34 it reads only the containers' requests.
    pub fn honours_pod_level_requests(&self) -> bool {
        self.is_at_least(34)
    }

    /// Whether it acts on a target at zero replicas. From 1.36 it must have set that zero itself.
    pub fn wakes_from_zero(&self, hpa: &Hpa) -> bool {
        if self.is_at_least(36) {
            hpa.status.scaled_to_zero
        } else {
            hpa.min_replicas == 0
        }
    }

    /// The stabilization window.
    pub fn window(&self, hpa: &Hpa, direction: Direction) -> SignedDuration {
        let given = hpa
            .rules(direction)
            .and_then(|it| it.stabilization_window_seconds);
        match (given, direction) {
            (Some(seconds), _) => SignedDuration::from_secs(seconds.into()),
            (None, Direction::Up) => SignedDuration::ZERO,
            (None, Direction::Down) => self.downscale_stabilization,
        }
    }
}

/// Replica counts are `i32` in the API.
pub fn count(number: impl TryInto<i32>) -> i32 {
    number.try_into().unwrap_or(i32::MAX)
}
