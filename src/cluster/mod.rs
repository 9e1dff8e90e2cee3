//! Everything that talks to the API server: watches, the index, live reads, claims and Events.

mod api;
mod claims;
mod events;
mod evidence;
mod gather;
mod index;
mod probe;
mod survey;
mod watch;

pub use api::{Api, ApiError, Purpose, connect};
pub use claims::{Claim, Claims};
pub use events::{Events, Notice};
pub use evidence::{Evidence, Reader};
pub use gather::requests_something;
pub use index::Index;
pub use probe::probe_forever;
pub use survey::{list_everywhere, survey_installs};
pub use watch::{WATCHED, watch_forever};
