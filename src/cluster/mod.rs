//! Everything that talks to the API server: watches, the index, live reads, claims and Events.

mod api;
mod claims;
mod election;
mod events;
mod evidence;
mod gather;
mod index;
mod probe;
mod reports;
mod survey;
mod watch;

pub use api::{Api, ApiError, Url, connect};
pub use claims::{Claim, Claims};
pub use election::Election;
pub use events::{Events, Notice, reference};
pub use evidence::{Evidence, Reader};
pub use gather::requests_something;
pub use index::Index;
pub use probe::probe_forever;
pub use reports::Reports;
pub use survey::{list_everywhere, survey_installs};
pub use watch::{WATCHED, watch_forever};
