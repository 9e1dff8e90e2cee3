//! A stand-in for text that must be recognized later, and must not be stored.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

/// 48 bits of a hash, so that the digests of the largest Helm release fit in an annotation.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct Digest(u64);

impl Digest {
    pub fn of(text: &str) -> Self {
        let hash = digest(&SHA256, text.as_bytes());
        let bytes = hash.as_ref().iter().take(6);
        Self(bytes.fold(0, |digest, byte| digest << 8 | u64::from(*byte)))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}", self.0)
    }
}

impl FromStr for Digest {
    type Err = ParseIntError;

    fn from_str(hex: &str) -> Result<Self, ParseIntError> {
        u64::from_str_radix(hex, 16).map(Self)
    }
}
