//! Finds what is already there: once for the `audit` command, and round after round in the server.

pub mod load;
