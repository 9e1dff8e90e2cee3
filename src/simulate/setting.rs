//! `--set FIELD=VALUE`: another bound, target or behavior to try.

use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};

use super::seconds;
use super::service::{Service, StartupSource};
use crate::model::{
    Behavior, Direction, Hpa, Measure, PolicyType, Quantity, ScalingPolicy, ScalingRules,
    SelectPolicy,
};

const FIELDS: &str = "minReplicas, maxReplicas, target, startup, and under behavior.scaleUp or \
                      behavior.scaleDown: stabilizationWindowSeconds, selectPolicy, policies, tolerance";

#[derive(Clone, Debug)]
pub struct Setting {
    /// As it was typed.
    pub text: String,
    change: Change,
}

#[derive(Clone, Debug)]
enum Change {
    Min(i32),
    Max(i32),
    /// What it means depends on the metric.
    Target(String),
    Startup(i64),
    Window(Direction, i32),
    Select(Direction, SelectPolicy),
    Policies(Direction, Vec<ScalingPolicy>),
    Tolerance(Direction, Quantity),
}

impl FromStr for Setting {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (field, value) = text
            .split_once('=')
            .context("expected FIELD=VALUE, such as maxReplicas=30")?;
        let path = field
            .trim_start_matches("spec.")
            .trim_start_matches("behavior.");
        let change = match path.split_once('.').unwrap_or((path, "")) {
            ("minReplicas" | "minReplicaCount", "") => Change::Min(positive(value)?),
            ("maxReplicas" | "maxReplicaCount", "") => Change::Max(positive(value)?),
            ("target" | "averageUtilization" | "averageValue", "") => {
                Change::Target(value.to_owned())
            }
            ("startup", "") => Change::Startup(seconds(value)?),
            ("scaleUp", rule) => of_behavior(Direction::Up, rule, value)?,
            ("scaleDown", rule) => of_behavior(Direction::Down, rule, value)?,
            _ => bail!("{field} cannot be set; the fields are {FIELDS}"),
        };
        Ok(Self {
            text: text.to_owned(),
            change,
        })
    }
}

fn of_behavior(direction: Direction, rule: &str, value: &str) -> Result<Change> {
    Ok(match (rule, value) {
        ("stabilizationWindowSeconds", _) => {
            let window = seconds(value)?;
            ensure!(window <= 3600, "Kubernetes allows a window of at most 1h");
            Change::Window(direction, window.try_into()?)
        }
        ("selectPolicy", "Max") => Change::Select(direction, SelectPolicy::Max),
        ("selectPolicy", "Min") => Change::Select(direction, SelectPolicy::Min),
        ("selectPolicy", "Disabled") => Change::Select(direction, SelectPolicy::Disabled),
        ("selectPolicy", _) => bail!("expected Max, Min or Disabled"),
        ("policies", _) => {
            let policies: Option<_> = value.split(',').map(policy).collect();
            let expected =
                "expected pods or a percentage for each period of up to 30m, as in 4/60s,100%/15s";
            Change::Policies(direction, policies.context(expected)?)
        }
        ("tolerance", _) => {
            let tolerance = value.parse().ok().filter(|it| *it >= Quantity::ZERO);
            Change::Tolerance(
                direction,
                tolerance.context("expected a share such as 0.05")?,
            )
        }
        _ => bail!("{rule} cannot be set; the fields are {FIELDS}"),
    })
}

fn policy(text: &str) -> Option<ScalingPolicy> {
    let (amount, period) = text.trim().split_once('/')?;
    let (r#type, value) = match amount.strip_suffix('%') {
        Some(percent) => (PolicyType::Percent, percent),
        None => (PolicyType::Pods, amount),
    };
    let period = seconds(period).ok().filter(|it| (1..=1800).contains(it))?;
    Some(ScalingPolicy {
        r#type,
        value: positive(value).ok()?,
        period_seconds: period.try_into().ok()?,
    })
}

fn positive(text: &str) -> Result<i32> {
    let number = text.parse().ok().filter(|it| *it > 0);
    number.with_context(|| format!("expected a whole number above 0, and not {text:?}"))
}

pub fn apply(settings: &[Setting], service: &mut Service) -> Result<()> {
    let title = service.title();
    for setting in settings {
        let applied = setting.change.apply(service);
        applied.with_context(|| format!("cannot set {} on {title}", setting.text))?;
    }
    let hpa = &service.scaler.hpa;
    ensure!(
        hpa.min_replicas <= hpa.max_replicas || service.broken.is_some(),
        "--set leaves {title} with a minimum of {} and a maximum of {}",
        hpa.min_replicas,
        hpa.max_replicas
    );
    Ok(())
}

impl Change {
    fn apply(&self, service: &mut Service) -> Result<()> {
        let scaler = &mut service.scaler;
        match self {
            Self::Min(min) => (scaler.hpa.min_replicas, scaler.prestarted) = (*min, *min),
            Self::Max(max) => scaler.hpa.max_replicas = *max,
            Self::Startup(seconds) => {
                (scaler.startup_seconds, service.startup_source) = (*seconds, StartupSource::Set)
            }
            Self::Window(direction, seconds) => {
                rules(&mut scaler.hpa, *direction).stabilization_window_seconds = Some(*seconds)
            }
            Self::Select(direction, select) => {
                rules(&mut scaler.hpa, *direction).select_policy = *select
            }
            Self::Policies(direction, policies) => {
                rules(&mut scaler.hpa, *direction).policies = policies.clone()
            }
            Self::Tolerance(direction, tolerance) => {
                rules(&mut scaler.hpa, *direction).tolerance = Some(*tolerance)
            }
            Self::Target(_) if service.broken.is_some() => {}
            Self::Target(text) => {
                let is_known = |name| {
                    service
                        .hpa
                        .metrics
                        .iter()
                        .any(|it| it.name == name && it.measure.is_some())
                };
                let signal = scaler.signals.iter_mut().find(|it| it.follows_load());
                let signal = signal.filter(|it| is_known(it.name.clone()));
                let signal = signal.context("the target of a KEDA trigger is known only from its HPA, so --set target needs a cluster")?;
                let amount = match signal.target {
                    Measure::Utilization(_) => positive(text.trim_end_matches('%'))?.into(),
                    _ => text.parse::<Quantity>()?.millis(),
                };
                ensure!(amount > 0, "a target must be above 0");
                signal.target = signal.target.with_amount(amount);
            }
        }
        Ok(())
    }
}

fn rules(hpa: &mut Hpa, direction: Direction) -> &mut ScalingRules {
    let default = || Box::new(Behavior::default().defaulted());
    hpa.behavior
        .get_or_insert_with(default)
        .rules_mut(direction)
}
