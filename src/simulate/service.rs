//! From what is known of an HPA and its workload to where the simulation starts.

use std::collections::{BTreeMap, BTreeSet};

use super::broken::{self, Cause, is_failing, is_schedule, misaimed, quota_refusal, why_broken};
use super::play::{Autoscaler, Limit};
use super::signal::{Shape, Signal};
use crate::model::{Hpa, Measure, Meta, Metric, Name, ObjectRef, Pod, Quantity, Resource};
use crate::rules::RuleId;
use crate::rules::diagnoses::{Diagnosis, Reading, Situation};
use crate::scaling::room::Claim;
use crate::scaling::{self, count};
use crate::snapshot::{Runtime, Snapshot, View};

/// A pod that became ready later than this after its start has probably been ready before.
const LONGEST_STARTUP_SECONDS: i64 = 15 * 60;

/// One namespace, of a cluster or of a set of files. Only the view of a cluster has a runtime.
pub struct Scope<'a> {
    pub view: View<'a>,
    /// For each autoscaler, the chart or the kustomization that it is from.
    pub sets: BTreeMap<ObjectRef, String>,
}

/// An HPA with its workload.
pub struct Service<'a> {
    pub scope: &'a Scope<'a>,
    pub hpa: &'a Hpa,
    /// The object that a fix edits.
    pub author: Meta,
    pub scaler: Autoscaler,
    pub claim: Claim,
    /// Why it does not scale.
    pub broken: Option<Cause>,
    pub startup_source: StartupSource,
    pub is_measured: bool,
    pub is_sticky: bool,
    /// What the simulation leaves out for it.
    pub caveats: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum StartupSource {
    #[strum(serialize = "the pods' history")]
    History,
    #[strum(serialize = "the probes' initial delay")]
    Probes,
    #[strum(serialize = "--startup")]
    Flag,
    #[strum(serialize = "--set")]
    Set,
}

/// The HPAs that act, with one for each target. A ScaledObject stands in until it has its HPA.
pub fn autoscalers<'a>(view: &View<'a>, is_wanted: impl Fn(&Hpa) -> bool) -> Vec<&'a Hpa> {
    let mut hpas = view.all::<Hpa>();
    hpas.retain(|hpa| view.acting_hpa(hpa).meta.id == hpa.meta.id && is_wanted(hpa));
    hpas.sort_by_key(|hpa| &hpa.target);
    hpas.dedup_by_key(|hpa| &hpa.target);
    hpas
}

impl<'a> Service<'a> {
    pub fn new(scope: &'a Scope<'a>, hpa: &'a Hpa, default_startup: i64) -> Self {
        let (view, no_runtime) = (&scope.view, Runtime::default());
        let snapshot = Snapshot::new(view, &hpa.target, None);
        let diagnosis = Diagnosis::of(&snapshot, hpa, view.runtime.unwrap_or(&no_runtime));
        let situation = &diagnosis.situation;

        let mut claim = situation.claim();
        if view.runtime.is_none() {
            (claim.created, claim.placed) = (0, 0);
        }
        let is_running = view.runtime.is_some() && situation.current > 0;
        let (replicas, ready) = match &situation.own_pods {
            _ if !is_running => (0, 0),
            Some(own) => (
                situation.current,
                count(own.iter().filter(|it| it.is_ready()).count()),
            ),
            None => (situation.current, situation.current),
        };
        let start = if is_running {
            replicas
        } else {
            hpa.min_replicas.max(1)
        };

        let (holding, mut working): (Vec<&Reading>, Vec<&Reading>) = (situation.readings.iter())
            .partition(|it| is_failing(situation, it, is_running) || is_schedule(it.metric));
        working.retain(|it| misaimed(situation, it.metric).is_none());
        let measure = |reading: &Reading| {
            measured(situation, reading, ready).filter(|it| is_running && *it >= 0.0)
        };
        let signals = working
            .iter()
            .filter_map(|it| signal(situation, it.metric, measure(it), start));
        let mut signals = Vec::from_iter(signals);
        let follows_load = signals.iter().any(Signal::follows_load);
        let broken = why_broken(&diagnosis, follows_load);
        if !follows_load {
            signals.push(Signal::unknown(Name::default(), start));
        }
        let refusal = quota_refusal(situation);
        let stopped_by = match (&broken, &refusal) {
            (Some(_), _) => Some(Limit::Broken),
            (None, Some(_)) => Some(Limit::Quota),
            (None, None) => None,
        };
        let (startup_seconds, startup_source) =
            startup(&snapshot).unwrap_or((default_startup, StartupSource::Flag));
        let mut caveats = view
            .runtime
            .map_or(Vec::new(), |_| situation.reach.caveats.clone());
        if broken.is_none() {
            caveats.extend(broken::doubts(situation));
        }
        let is_paused = view.runtime.is_some() && stopped_by.is_some();
        Self {
            scope,
            hpa,
            author: situation.author(),
            scaler: Autoscaler {
                hpa: hpa.clone(),
                controller: situation.controller,
                signals,
                never_scales_down: !holding.is_empty(),
                stopped_by,
                replicas,
                ready,
                prestarted: if is_running || is_paused { 0 } else { start },
                startup_seconds,
                starts_in_turn: snapshot
                    .workload
                    .found()
                    .is_some_and(|it| it.starts_in_turn),
            },
            claim,
            broken: broken.or(refusal),
            startup_source,
            is_measured: working.iter().any(|it| measure(it).is_some()),
            is_sticky: situation
                .cause(&[RuleId::StickySessions, RuleId::HashedSessions])
                .is_some(),
            caveats,
        }
    }

    /// Empty unless it is rendered.
    pub fn set(&self) -> &'a str {
        self.scope
            .sets
            .get(&self.hpa.meta.id)
            .map_or("", String::as_str)
    }

    /// `shop/web`, and where it is rendered from.
    pub fn title(&self) -> String {
        let Meta { id, namespace, .. } = &self.hpa.meta;
        match self.set() {
            "" => format!("{namespace}/{}", id.name),
            set => format!("{namespace}/{} ({set})", id.name),
        }
    }
}

/// Files do not say what a quota has used, so this counts the workloads that are not simulated.
pub fn charge_other_workloads(set: usize, view: &View, services: &mut [Service]) {
    let simulated = BTreeSet::from_iter(services.iter().map(|it| &it.hpa.target));
    let quotas = view.quotas_at_rest(|id| !simulated.contains(id));
    for (account, _) in services.iter_mut().flat_map(|it| &mut it.claim.quotas) {
        let quota = quotas.iter().find(|it| it.meta.id == account.quota.id);
        let used = quota.and_then(|it| it.used.get(&account.key));
        (account.set, account.used) = (set, used.copied().unwrap_or_default());
    }
}

/// A request that is not known cancels out, so any large one will do.
fn request(situation: &Situation, metric: &Metric) -> Quantity {
    let known = situation.snapshot.request_for(metric);
    known
        .filter(|it| *it > Quantity::ZERO)
        .unwrap_or(Quantity::ONE)
}

/// The sum over the ready pods, in thousandths.
fn measured(situation: &Situation, reading: &Reading, ready: i32) -> Option<f64> {
    let (metric, value) = (reading.metric, reading.outcome.as_ref().ok()?.value);
    let own = situation.own_pods.as_deref().unwrap_or_default();
    // A utilization is rounded down to a whole percent, which the load would multiply.
    let sample = |pod: &&Pod| {
        situation
            .runtime
            .usage
            .given()?
            .get(&pod.meta.id.name)?
            .sample(metric)
    };
    let samples = Vec::from_iter(own.iter().filter(|pod| pod.is_ready()).filter_map(sample));
    let each = match value {
        _ if !samples.is_empty() => {
            samples
                .iter()
                .map(|it| it.value.millis() as f64)
                .sum::<f64>()
                / samples.len() as f64
        }
        Measure::Utilization(percent) => {
            request(situation, metric).times(percent).millis() as f64 / 100.0
        }
        // The average was rounded up. This is the least total that gives it.
        Measure::AverageValue(average) if !metric.is_per_pod() => {
            let existing = situation
                .own_pods
                .as_ref()
                .map_or(situation.current, |it| count(it.len()));
            return Some(
                ((average.millis() as f64 - 1.0) * f64::from(existing.max(1)) + 1.0).max(0.0),
            );
        }
        Measure::AverageValue(amount) | Measure::Value(amount) => amount.millis() as f64,
    };
    match metric.resource() {
        Some(Resource::Memory) => Some(each),
        _ => (ready > 0).then(|| each * f64::from(ready)),
    }
}

/// With no measurement, `start` pods are at the target. Memory then has no say.
fn signal(
    situation: &Situation,
    metric: &Metric,
    measured: Option<f64>,
    start: i32,
) -> Option<Signal> {
    let Some(target) = metric.measure else {
        return Some(Signal::unknown(metric.name.clone(), start));
    };
    let shape = match (metric.resource(), target) {
        (Some(Resource::Memory), _) => measured.and(Some(Shape::Constant))?,
        _ if metric.is_per_pod() => Shape::PerPod,
        (_, Measure::Value(_)) => Shape::Level,
        _ => Shape::Total,
    };
    let mut signal = Signal {
        name: metric.name.clone(),
        target,
        shape,
        amount: 0.0,
        request: request(situation, metric),
        limit: cpu_limit(situation.snapshot, metric),
    };
    signal.amount = measured.unwrap_or(signal.per_pod() * f64::from(start));
    Some(signal)
}

fn cpu_limit(snapshot: &Snapshot, metric: &Metric) -> Option<Quantity> {
    let spec = snapshot.pods().spec()?;
    if metric.resource() != Some(Resource::Cpu) {
        return None;
    }
    if spec
        .pod_level
        .as_ref()
        .is_some_and(|it| it.limits.cpu.is_some())
        && metric.container.is_none()
    {
        return scaling::limit(spec, Resource::Cpu.as_str());
    }
    let counted = spec.running().filter(|it| metric.counts(it));
    let limit: Option<Quantity> = counted.map(|it| it.resources.limits.cpu).sum();
    limit.filter(|it| *it > Quantity::ZERO)
}

fn startup(snapshot: &Snapshot) -> Option<(i64, StartupSource)> {
    let took = |pod: &&Pod| {
        let ready = pod
            .status
            .readiness
            .filter(|it| it.is_ready == Some(true))?
            .since?;
        let seconds = ready.duration_since(pod.status.start_time?).as_secs();
        (0..=LONGEST_STARTUP_SECONDS)
            .contains(&seconds)
            .then_some(seconds)
    };
    let mut history = Vec::from_iter(snapshot.pods().current.iter().filter_map(took));
    history.sort_unstable();
    if let Some(median) = history.get(history.len() / 2) {
        return Some((*median, StartupSource::History));
    }
    let delay = snapshot.template()?.1.probe_delay;
    (delay > 0).then_some((delay.into(), StartupSource::Probes))
}
