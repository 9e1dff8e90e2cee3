//! Everything that talks to the API server.
//!
//! ```text
//! watch --> Index ----.
//!                      >--> Evidence --> View     evidence/ decides what to read live
//! Api ---> Reader ----'
//! ```
//!
//! Beside reading, the server writes Leases (`target_lease`, `plan_lease`, `revision_lease`,
//! `election`), Events and reports. `previewer` creates pods, as dry runs only.

mod api;
mod client;
mod election;
mod error;
mod events;
mod evidence;
mod in_use;
mod index;
mod lease;
mod plan_lease;
mod previewer;
mod reports;
mod revision_lease;
mod target_lease;
mod url;
mod watch;

pub use api::Api;
pub use client::client;
pub use election::Election;
pub use error::{ApiError, ReadFailure};
pub use events::{Events, Notice, reference};
pub use evidence::{
    Cluster, Evidence, Failures, LARGE_NAMESPACE, Reader, keep_environment_current,
};
pub use in_use::InUse;
pub use index::Index;
pub use plan_lease::{Digests, PlanKey, PlanLeases};
pub use previewer::Previewer;
pub use reports::Reports;
pub use revision_lease::{DeclaredCounts, RevisionLeases};
pub use target_lease::{Attempt, Held, Pending, Side, TargetLease, TargetLeases};
pub use url::Url;
pub use watch::watch_forever;
