//! The chart as it runs: its own pods and service account, reached through its Service and webhook
//! configuration.

mod certificates;
mod doctor;
mod lifecycle;
mod operation;
mod outage;
mod pod_preview;
mod policy;
pub mod release;
mod rotation;
