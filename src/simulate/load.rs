//! The load at each sync, as a multiple of the present one, and the times that the user gives.

use anyhow::{Context, Result, ensure};
use jiff::SignedDuration;

pub const LARGEST_FACTOR: f64 = 1000.0;
pub const LONGEST_SECONDS: i64 = 7 * 24 * 3600;
/// The last load stays for at least this long, unless everything settles sooner.
const HOLD_SECONDS: i64 = 3600;

/// In seconds.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub sync: i64,
    /// An overload may last this long.
    pub within: i64,
    /// How long a new node takes, if any are added.
    pub new_nodes: Option<i64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Load {
    /// One for each sync. The last one stays.
    pub factors: Vec<f64>,
    /// The name of its file.
    pub trace: Option<String>,
}

impl Load {
    pub fn constant(factor: f64) -> Self {
        Self {
            factors: vec![factor],
            trace: None,
        }
    }

    pub fn at(&self, sync: usize) -> f64 {
        *self
            .factors
            .get(sync)
            .or(self.factors.last())
            .unwrap_or(&1.0)
    }

    pub fn peak(&self) -> f64 {
        self.factors.iter().copied().fold(0.0, f64::max)
    }

    pub fn last_sync(&self, timing: &Timing) -> usize {
        let held = HOLD_SECONDS.max(timing.within) / timing.sync;
        self.factors.len() + usize::try_from(held).unwrap_or(0)
    }
}

/// `4x`, `2.5x` or `4`.
pub fn factor(text: &str) -> Result<f64> {
    let number = text.trim_end_matches(['x', 'X', '×']).parse::<f64>().ok();
    let number = number.context("expected a multiple of the present load, such as 4x or 2.5x")?;
    ensure!(
        number > 0.0 && number <= LARGEST_FACTOR,
        "it must be above 0 and at most {LARGEST_FACTOR}x"
    );
    Ok(number)
}

/// `90s`, `5m`, `1h30m`, or a bare number of seconds.
pub fn seconds(text: &str) -> Result<i64> {
    let duration = text
        .parse()
        .map(SignedDuration::from_secs)
        .or_else(|_| text.parse());
    let duration = duration.ok().context("expected a time such as 90s or 5m")?;
    ensure!(
        (0..=LONGEST_SECONDS).contains(&duration.as_secs()) && duration.subsec_nanos() == 0,
        "it must be whole seconds, from 0s to 168h"
    );
    Ok(duration.as_secs())
}

/// `5m15s`, which the flags take too.
pub fn duration(seconds: i64) -> String {
    format!("{:#}", SignedDuration::from_secs(seconds)).replace(' ', "")
}

/// `4x`, `2.35x`.
pub fn times(factor: f64) -> String {
    format!("{}x", (factor * 100.0).round() / 100.0)
}
