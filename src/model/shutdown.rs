//! What happens to a pod between its deletion and the end of its programs.

use serde::Deserialize;

use super::strings::Lenient;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shutdown {
    /// `terminationGracePeriodSeconds`, which the hooks count against.
    pub grace_seconds: u32,
    /// The greatest of its containers'.
    pub pre_stop: PreStop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PreStop {
    None,
    /// A hook that may take any time.
    Other,
    /// In seconds.
    Sleep(u32),
}

impl Default for Shutdown {
    fn default() -> Self {
        Self {
            grace_seconds: 30,
            pre_stop: PreStop::None,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Lifecycle<'a> {
    #[serde(borrow)]
    pre_stop: Option<Hook<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Hook<'a> {
    sleep: Option<Sleep>,
    #[serde(borrow)]
    exec: Exec<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sleep {
    seconds: serde_json::Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Exec<'a> {
    #[serde(borrow)]
    command: Vec<Lenient<'a>>,
}

impl Lifecycle<'_> {
    pub fn pre_stop(&self) -> PreStop {
        let Some(Hook { sleep, exec }) = &self.pre_stop else {
            return PreStop::None;
        };
        let seconds = match sleep {
            Some(Sleep { seconds }) => whole_number(seconds),
            None => exec.seconds_of_sleep(),
        };
        seconds.map_or(PreStop::Other, PreStop::Sleep)
    }
}

impl Exec<'_> {
    /// In `[sleep, "10"]` as in `[sh, -c, "sleep 10; nginx -s quit"]`.
    fn seconds_of_sleep(&self) -> Option<u32> {
        let is_gap = |c: char| c.is_whitespace() || c == ';' || c == '&';
        let words = self.command.iter().flat_map(|it| it.split(is_gap));
        let mut words = words.filter(|word| !word.is_empty());
        words.find(|word| word.rsplit('/').next() == Some("sleep"))?;
        words.next()?.trim_end_matches('s').parse().ok()
    }
}

/// A file may hold a placeholder here, which is no reason to skip the whole workload.
pub(super) fn whole_number(value: &serde_json::Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}
