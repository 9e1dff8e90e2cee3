//! Shared by the unit tests.

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run, so a failure in CI is one that anyone can repeat.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(0x0068_7061), failure_persistence: None, ..Config::default() }
}
