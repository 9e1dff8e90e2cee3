//! Finds what is already there: once for the `audit` command, and round after round in the server.

mod background;
mod blocked;
mod exemptions;
mod records;
mod summary;
mod verdict;

pub use background::Background;
pub use summary::report;
pub use verdict::Audited;
