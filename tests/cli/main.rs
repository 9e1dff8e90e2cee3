//! The commands that need no cluster, run as a user runs them.

mod baseline;
mod crowds;
mod examples;
mod fix;
mod fix_property;
mod folders;
mod formats;
mod input;
mod options;
mod policy;
mod released;
mod simulate;
mod support;
mod unreadable;
