//! An HPA's `behavior`, with the defaults that the API server fills in.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::Quantity;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::IntoStaticStr)]
pub enum Direction {
    #[strum(serialize = "scaleUp")]
    Up,
    #[strum(serialize = "scaleDown")]
    Down,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Behavior {
    scale_up: ScalingRules,
    scale_down: ScalingRules,
    /// KEDA has disabled `scaleUp` for as long as an annotation says so.
    #[serde(skip)]
    pub is_scale_up_paused: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ScalingRules {
    /// `None` on the way down leaves it to a flag of the controller.
    pub stabilization_window_seconds: Option<i32>,
    pub select_policy: SelectPolicy,
    pub policies: Vec<ScalingPolicy>,
    pub tolerance: Option<Quantity>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum SelectPolicy {
    Min,
    Disabled,
    #[default]
    #[serde(other)]
    Max,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ScalingPolicy {
    pub r#type: PolicyType,
    pub value: i32,
    pub period_seconds: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub enum PolicyType {
    Percent,
    #[default]
    #[serde(other)]
    Pods,
}

impl ScalingPolicy {
    /// With the period of the default policies.
    pub fn new(r#type: PolicyType, value: i32) -> Self {
        Self {
            r#type,
            value,
            period_seconds: 15,
        }
    }
}

impl Behavior {
    pub fn rules(&self, direction: Direction) -> &ScalingRules {
        match direction {
            Direction::Up => &self.scale_up,
            Direction::Down => &self.scale_down,
        }
    }

    pub fn rules_mut(&mut self, direction: Direction) -> &mut ScalingRules {
        match direction {
            Direction::Up => &mut self.scale_up,
            Direction::Down => &mut self.scale_down,
        }
    }

    /// A value that cannot be read is a defect of its own, and must not hide the HPA's others.
    pub(super) fn lenient<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Self>, D::Error> {
        Ok(Self::of(&Value::deserialize(json)?))
    }

    pub(super) fn of(json: &Value) -> Option<Self> {
        super::parse(&json.to_string()).ok()
    }

    /// So that a manifest has the same facts as the object that it is stored as.
    pub fn defaulted(mut self) -> Self {
        let doubling = ScalingPolicy::new(PolicyType::Percent, 100);
        self.scale_up.stabilization_window_seconds.get_or_insert(0);
        if self.scale_up.policies.is_empty() {
            self.scale_up.policies = vec![ScalingPolicy::new(PolicyType::Pods, 4), doubling];
        }
        if self.scale_down.policies.is_empty() {
            self.scale_down.policies = vec![doubling];
        }
        self
    }
}
