//! The way from a metric to a pod that serves, one line a link.

use crate::model::{Direction, KedaStatus, Resource, Route, Service};
use crate::rules::RuleId;
use crate::rules::diagnoses::{
    BlockerId as Id, ContainerUse, Diagnosis, Reading, Situation, why_failing,
};
use crate::scaling::{Brake, NoValue};
use crate::text::counted;

pub struct Link {
    pub mark: Mark,
    pub name: &'static str,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Mark {
    Ok,
    /// It does not block, but deserves a look.
    Warn,
    Blocks,
    Unknown,
}

pub fn of(
    Diagnosis {
        situation,
        blockers,
    }: &Diagnosis,
) -> Vec<Link> {
    let link = |name, ids: &[Id], (mark, text)| {
        let blocks = blockers.iter().any(|blocker| ids.contains(&blocker.id));
        let mark = if blocks { Mark::Blocks } else { mark };
        Link { mark, name, text }
    };
    let (hpa, readings) = (situation.hpa, &situation.readings);
    let asked = situation.decision.asked;
    let winner = readings
        .iter()
        .find(|it| asked.is_some() && it.replicas() == asked);

    let mut chain = Vec::new();
    for reading in readings {
        let wins = winner.is_some_and(|winner| winner.metric == reading.metric);
        let ids: &[Id] = match reading.outcome {
            Err(_) if reading.metric.resource().is_none() => {
                &[Id::MetricUnavailable, Id::ScalerFailing]
            }
            Err(_) => &[Id::MetricUnavailable],
            Ok(_) if wins => &[Id::IdleUsage, Id::HeldUp],
            Ok(_) => &[],
        };
        chain.push(link(
            "metric",
            ids,
            metric(reading, wins && readings.len() > 1),
        ));
    }
    let bounds = format!("{} to {}", hpa.min_replicas, hpa.max_replicas);
    let of_target = [Id::NoTarget, Id::Paused, Id::Conflict, Id::ScaleRefused];
    chain.extend([
        link("tolerance", &[], tolerance(situation, winner)),
        link(
            "behavior",
            &[Id::Flapping, Id::Behavior, Id::Stabilizing],
            behavior(situation),
        ),
        link("bounds", &[Id::AtMax], (Mark::Ok, bounds)),
        link("target", &of_target, target(situation)),
        link("pods", &[Id::PodsFailing], own_pods(situation)),
        link(
            "capacity",
            &[Id::Quota, Id::Unschedulable],
            capacity(situation),
        ),
        link("routes", &[], routes(situation)),
    ]);
    chain
}

/// `app: cpu uses 12m, requests 5m; memory uses 32Mi, no request`
/// The lines that the screen shows above the chain. In JSON, containers have a key of their own.
pub fn containers(situation: &Situation) -> Vec<Link> {
    let link = |container| Link {
        mark: Mark::Ok,
        name: "container",
        text: usage(&container),
    };
    situation.containers().into_iter().map(link).collect()
}

fn usage(container: &ContainerUse) -> String {
    let of = |resource: Resource| {
        let used = container
            .average
            .get(resource)
            .map(|it| format!(" uses {},", resource.round_up(it)));
        let request = container
            .requests
            .get(resource)
            .map(|it| format!("requests {it}"));
        format!(
            "{resource}{} {}",
            used.unwrap_or_default(),
            request.as_deref().unwrap_or("has no request")
        )
    };
    format!("{}: {}", container.name, Resource::BOTH.map(of).join("; "))
}

fn metric(Reading { metric, outcome }: &Reading, wins: bool) -> (Mark, String) {
    let name = metric.full_name();
    let target = metric
        .measure
        .map(|target| metric.show(target))
        .unwrap_or_default();
    let proposal = match outcome {
        Ok(proposal) => proposal,
        Err(NoValue::Unseen) => {
            return (
                Mark::Unknown,
                format!("{name} is not known, target {target}"),
            );
        }
        Err(_) => {
            return (
                Mark::Unknown,
                format!("{name} has no value, target {target}"),
            );
        }
    };
    let (value, replicas) = (metric.show(proposal.value), proposal.replicas);
    let mut text = format!("{name} is {value}, target {target}: asks for {replicas}");
    if proposal.unmeasured > 0 {
        text += &format!(", damped by {} unready or unmeasured", proposal.unmeasured);
    }
    (Mark::Ok, if wins { text + ", and wins" } else { text })
}

fn tolerance(situation: &Situation, winner: Option<&Reading>) -> (Mark, String) {
    let [down, up] =
        [Direction::Down, Direction::Up].map(|it| situation.hpa.tolerance(it) as f64 / 10.0);
    let band = format!("-{down}% to +{up}% of the target");
    let text = match winner.and_then(|reading| reading.outcome.as_ref().ok()) {
        Some(proposal) if proposal.is_tolerated => format!("within {band}, so nothing changes"),
        Some(_) => format!("outside {band}"),
        None => band,
    };
    (Mark::Ok, text)
}

fn behavior(
    Situation {
        controller,
        hpa,
        decision,
        ..
    }: &Situation,
) -> (Mark, String) {
    let [up, down] =
        [Direction::Up, Direction::Down].map(|it| controller.window(hpa, it).as_secs());
    let windows = format!("waits {up} s to go up and {down} s to go down");
    let text = match decision.brake {
        Some(Brake::Doubling) => format!("one step goes up to {}; {windows}", decision.desired),
        Some(Brake::Policies) => {
            format!("its policies allow {} for now; {windows}", decision.desired)
        }
        Some(Brake::Disabled) => "this direction is disabled".to_owned(),
        Some(Brake::Window) | None => windows,
    };
    (Mark::Ok, text)
}

fn target(situation: &Situation) -> (Mark, String) {
    let Situation {
        snapshot,
        hpa,
        current,
        ..
    } = situation;
    let target = &hpa.target;
    match snapshot.workload.found() {
        None => (Mark::Unknown, format!("{target} cannot be read")),
        Some(_) => match (*current, situation.keda_status()) {
            (0, Some(KedaStatus::Idle)) if hpa.pause().is_none() => (
                Mark::Ok,
                format!(
                    "{target} is idle at zero, as no trigger is above its activation threshold"
                ),
            ),
            (0, _) if hpa.is_by_keda() => (
                Mark::Warn,
                format!("{target} is at zero, until KEDA wakes it"),
            ),
            (_, Some(KedaStatus::CoolingDown)) => (
                Mark::Ok,
                format!(
                    "{target} is set to {current}; no trigger is active, and KEDA waits out cooldownPeriod"
                ),
            ),
            _ => (Mark::Ok, format!("{target} is set to {current}")),
        },
    }
}

fn own_pods(situation: &Situation) -> (Mark, String) {
    let Some(own) = &situation.own_pods else {
        return (Mark::Unknown, "they cannot be read".to_owned());
    };
    let [mut ready, mut failing, mut unschedulable, mut starting] = [0; 4];
    for pod in own {
        if pod.is_ready() {
            ready += 1;
        } else if why_failing(pod, situation.runtime.now).is_some() {
            failing += 1;
        } else if pod.status.unschedulable.is_some() {
            unschedulable += 1;
        } else {
            starting += 1;
        }
    }
    let uncreated = situation
        .current
        .saturating_sub(ready + failing + unschedulable + starting);
    let others = [
        (starting, "starting"),
        (unschedulable, "pending with no node"),
        (failing, "failing"),
        (uncreated, "not created"),
    ];
    let mut text = format!("{ready} ready");
    for (count, state) in others.into_iter().filter(|(count, _)| *count > 0) {
        text += &format!(", {count} {state}");
    }
    (
        if ready >= situation.current {
            Mark::Ok
        } else {
            Mark::Warn
        },
        text,
    )
}

fn capacity(Situation { reach, .. }: &Situation) -> (Mark, String) {
    let pods = counted(reach.replicas().try_into().unwrap_or(0), "pod");
    match reach.limit() {
        Some(ceiling) => (Mark::Warn, ceiling.cause.clone()),
        None if reach.is_partial => (
            Mark::Unknown,
            format!("room for {pods}, as far as is known"),
        ),
        None => (Mark::Ok, format!("quotas and nodes have room for {pods}")),
    }
}

fn routes(situation: &Situation) -> (Mark, String) {
    let (view, labels) = (situation.snapshot.view, situation.snapshot.pod_labels());
    let describe = |service: &Service| {
        let (id, routes) = (&service.meta.id, view.referrers::<Route>(&service.meta.id));
        let names = Vec::from_iter(routes.iter().map(|route| route.meta.id.to_string()));
        match &names[..] {
            [] => id.to_string(),
            [first, rest @ ..] if rest.len() > 2 => {
                format!("{first} and {} more -> {id}", rest.len())
            }
            _ => format!("{} -> {id}", names.join(", ")),
        }
    };
    let services = labels
        .into_iter()
        .flat_map(|labels| view.selecting::<Service>(labels));
    let routes = Vec::from_iter(services.map(describe));
    let text = match routes.split_at_checked(3) {
        _ if routes.is_empty() => "no Service was found for the pods".to_owned(),
        Some((first, rest @ [_, ..])) => format!("{}; and {} more", first.join("; "), rest.len()),
        _ => routes.join("; "),
    };
    match situation.cause(&[RuleId::StickySessions, RuleId::HashedSessions]) {
        Some(_) => (Mark::Warn, format!("{text}: clients are tied to pods")),
        None => (Mark::Ok, text),
    }
}
