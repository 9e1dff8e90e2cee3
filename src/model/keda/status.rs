//! What KEDA says of a ScaledObject, in its conditions and in its Events.

use std::sync::LazyLock;

use foldhash::HashSet;
use jiff::Timestamp;
use serde::Deserialize;

use super::scalers;
use crate::model::Name;
use crate::model::wire::Condition;
use crate::text::shorten;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KedaStatus {
    /// With KEDA's reason and message.
    Failing(ScalerFailure, Name),
    /// No trigger is above its activation threshold.
    Idle,
    /// The same, and it waits for `cooldownPeriod` to pass.
    CoolingDown,
    Active,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScalerFailure {
    /// KEDA did not make the HPA, or did not update it.
    NotApplied,
    /// A trigger gives no value. Only the Events say why.
    Trigger,
    /// The same, and `fallback` sets the count meanwhile.
    Fallback,
}

impl KedaStatus {
    /// `None` until KEDA has said anything definite.
    pub(super) fn of(conditions: &[Condition]) -> Option<Self> {
        let condition = |name| conditions.iter().find(|it| it.r#type == name);
        let failing = |failure, it: &Condition| {
            let words = format!("{}: {}", shorten(&it.reason, 64), redact(&it.message));
            Some(Self::Failing(failure, words.into()))
        };
        let ready = condition("Ready")?;
        if ready.status == "False" && ready.reason == "ScaledObjectCheckFailed" {
            return failing(ScalerFailure::NotApplied, ready);
        }
        // Ready stays True during a fallback.
        if let Some(fallback) = condition("Fallback").filter(|it| it.status == "True") {
            return failing(ScalerFailure::Fallback, fallback);
        }
        if ready.status == "False" || ready.reason == "PartialTriggerError" {
            return failing(ScalerFailure::Trigger, ready);
        }
        match &*condition("Active")?.reason {
            "ScalerNotActive" => Some(Self::Idle),
            "ScalerCooldown" => Some(Self::CoolingDown),
            "ScalerActive" => Some(Self::Active),
            _ => None,
        }
    }
}

/// An Event `KEDAScalerFailed`.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "WireEvent")]
pub struct KedaEvent {
    pub object_uid: Name,
    pub last: Timestamp,
    pub message: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireEvent {
    involved_object: Involved,
    message: String,
    last_timestamp: Option<Timestamp>,
    event_time: Option<Timestamp>,
    series: Series,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Involved {
    uid: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Series {
    last_observed_time: Option<Timestamp>,
}

impl From<WireEvent> for KedaEvent {
    fn from(event: WireEvent) -> Self {
        let times = [
            event.last_timestamp,
            event.event_time,
            event.series.last_observed_time,
        ];
        Self {
            object_uid: event.involved_object.uid,
            last: times.into_iter().flatten().max().unwrap_or_default(),
            message: redact(&event.message),
        }
    }
}

/// The words that errors are made of.
const VOCABULARY: &str = include_str!("vocabulary.txt");

/// KEDA's errors quote a trigger's values, old ones and Secrets too, in any form. So only words
/// that are known to be harmless pass, and each run of others becomes `…`.
pub fn redact(message: &str) -> String {
    static KNOWN: LazyLock<HashSet<String>> = LazyLock::new(|| {
        let words = VOCABULARY.split_whitespace();
        let known = words.chain(scalers::types()).chain(scalers::keys());
        known.map(str::to_lowercase).collect()
    });
    let mut kept: Vec<&str> = Vec::new();
    for word in message.split_whitespace().take(200) {
        let bare = word.trim_matches(|c| "\"'`()[]:;,.".contains(c));
        let is_http_status = bare.len() == 3
            && bare.parse::<u16>().is_ok()
            && kept.last().is_some_and(|it| it.starts_with("status"));
        if is_http_status || KNOWN.contains(&bare.to_lowercase()) {
            kept.push(word);
        } else if kept.last() != Some(&"…") {
            kept.push("…");
        }
    }
    shorten(&kept.join(" "), 400)
}
