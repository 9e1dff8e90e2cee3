//! Shares the capacity for live reads between namespaces.
//!
//! A review queues in its namespace's lane first, and only then for one of the common turns. So
//! however long one lane grows, it has only a few places in the common queue.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

use crate::cluster::InUse;
use crate::model::Name;
use crate::policy::Mode;

/// Each may hold the lists of a small namespace, so this bounds their memory.
const TURNS: usize = 32;
const TURNS_OF_ONE_LANE: usize = 16;
/// For all the namespaces that are not in `enforce` together.
const ADVISORY_TURNS: usize = 12;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Lane {
    pub namespace: Name,
    pub priority: Priority,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Priority {
    Normal,
    /// A write that is likely to be denied waits in a separate lane, so a flood of valid writes
    /// cannot delay it. So does a Helm release.
    High,
}

pub struct Turns {
    lanes: InUse<Lane, Semaphore>,
    advisory: Semaphore,
    common: Semaphore,
}

/// Dropping it lets the next review in.
pub struct Turn<'a> {
    _lane: OwnedSemaphorePermit,
    _advisory: Option<SemaphorePermit<'a>>,
    _common: SemaphorePermit<'a>,
}

impl Default for Turns {
    fn default() -> Self {
        Self {
            lanes: InUse::default(),
            advisory: Semaphore::new(ADVISORY_TURNS),
            common: Semaphore::new(TURNS),
        }
    }
}

impl Turns {
    /// `None` at the deadline. The review then goes on, and its reads fail at once.
    pub async fn take(&self, lane: Lane, mode: Mode, deadline: Instant) -> Option<Turn<'_>> {
        let lane = self.lane(lane);
        let queue = async {
            Some(Turn {
                _lane: lane.acquire_owned().await.ok()?,
                _advisory: match mode {
                    // The API server called, so the index may be behind on the label.
                    Mode::Enforce | Mode::Off => None,
                    Mode::Warn | Mode::Audit => self.advisory.acquire().await.ok(),
                },
                _common: self.common.acquire().await.ok()?,
            })
        };
        timeout_at(deadline, queue).await.ok().flatten()
    }

    /// Whether a review of an `enforce` namespace would have to wait.
    pub fn is_full(&self, lane: &Lane) -> bool {
        self.common.available_permits() == 0 || self.lane(lane.clone()).available_permits() == 0
    }

    fn lane(&self, lane: Lane) -> Arc<Semaphore> {
        self.lanes
            .get_or(lane, || Semaphore::new(TURNS_OF_ONE_LANE))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes turns until the next would have to wait.
    async fn take_all<'a>(
        turns: &'a Turns,
        namespace: &str,
        priority: Priority,
        mode: Mode,
    ) -> Vec<Turn<'a>> {
        let lane = Lane {
            namespace: namespace.into(),
            priority,
        };
        let mut taken = Vec::new();
        while let Some(turn) = turns.take(lane.clone(), mode, Instant::now()).await {
            taken.push(turn);
        }
        taken
    }

    #[tokio::test]
    async fn a_busy_namespace_leaves_turns_for_others_and_for_its_own_likely_denials() {
        let turns = Turns::default();
        let busy = take_all(&turns, "busy", Priority::Normal, Mode::Enforce).await;
        assert_eq!(busy.len(), 16);
        assert_eq!(
            take_all(&turns, "quiet", Priority::Normal, Mode::Enforce)
                .await
                .len(),
            16
        );
        assert_eq!(
            take_all(&turns, "busy", Priority::High, Mode::Enforce)
                .await
                .len(),
            16
        );
    }

    #[tokio::test]
    async fn namespaces_that_only_warn_cannot_take_every_turn() {
        let turns = Turns::default();
        let first = take_all(&turns, "first", Priority::Normal, Mode::Warn).await;
        let second = take_all(&turns, "second", Priority::Normal, Mode::Audit).await;
        assert_eq!((first.len(), second.len()), (12, 0));
        assert_eq!(
            take_all(&turns, "production", Priority::Normal, Mode::Enforce)
                .await
                .len(),
            16
        );
    }
}
