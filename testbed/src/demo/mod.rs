//! The `demo` and `playground` subcommands, and what they share.

mod incidents;
pub mod play;
pub mod playground;
mod releases;
mod sandbox;
mod screen;
mod simulation;
mod stage;
