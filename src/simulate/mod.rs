//! Plays a load against HPAs that share quotas and nodes. It only reads.
//!
//! ```text
//! View --service--> Autoscaler + Claim --play--> Outcome --remedy--> Fix --> text, JSON, HTML
//! ```
//!
//! `play` is a loop over `scaling::step`. All else here prepares it, repeats it or prints it.

mod assumptions;
mod broken;
mod html;
mod json;
mod load;
mod play;
mod plot;
mod remedy;
mod service;
mod setting;
mod signal;
#[cfg(test)]
mod tests;
mod text;
pub mod trace;
mod wording;

use std::cmp::Reverse;
use std::fmt::Arguments;

use anyhow::{Result, bail, ensure};
pub use load::{Load, Timing, factor, seconds};
use load::{duration, times};
use play::{Autoscaler, Limit, Outcome, Until, play};
use remedy::Remedy;
pub use service::Scope;
use service::Service;
pub use setting::Setting;

use crate::model::{Hpa, Quantity};
use crate::rules::{Action, Edit, Fault, Field, Fix, Level, Settings, Trial};
use crate::scaling::room::{Account, Growth, Ledger, Overflow, Room};
use crate::snapshot::Snapshot;
use crate::text::nearest;

/// HPAs times syncs. Each may be kept as a step, so this bounds the memory.
const MAX_SYNCS: usize = 20_000_000;
/// The search for the largest load ends here, in tenths.
const HIGHEST_TENTHS: u32 = 1000;

pub struct Request {
    /// Only this HPA gets the load.
    pub name: Option<String>,
    pub load: Load,
    pub timing: Timing,
    /// In seconds, where neither pods nor probes tell.
    pub startup: i64,
    pub settings: Vec<Setting>,
}

pub struct Simulation<'a> {
    request: &'a Request,
    /// The worst first.
    rows: Vec<Row<'a>>,
    capacity: Capacity,
    /// What could not be read.
    pub notes: Vec<String>,
}

struct Row<'a> {
    service: Service<'a>,
    outcome: Outcome,
    /// What happens without `--set`, if that is given.
    present: Option<Outcome>,
    /// Empty where it catches up in time.
    fixes: Vec<Fix>,
}

/// What is lacking for every HPA that can scale to catch up in time, once each has its fix.
#[derive(Default)]
struct Capacity {
    /// Each entry that is too small, with the `hard` that is enough.
    quotas: Vec<(Account, Quantity)>,
    nodes: Overflow,
    /// The largest sudden load with which all catch up in time. It may be 0.
    largest_factor: f64,
}

pub fn run<'a>(
    scopes: &'a [Scope<'a>],
    request: &'a Request,
    progress: &dyn Fn(Arguments),
) -> Result<Simulation<'a>> {
    let Request { load, timing, .. } = request;
    let mut services = services(scopes, request, progress)?;
    let room = Room::new(services.iter().map(|it| &it.claim));
    let growth = timing.new_nodes.map_or(Growth::None, |_| Growth::Nodes);
    let scalers_of =
        |services: &[Service]| Vec::from_iter(services.iter().map(|it| it.scaler.clone()));
    let show = |now| progress(format_args!("Simulated {}", duration(now)));
    let play_all = |scalers: &[Autoscaler]| {
        play(
            scalers,
            &mut room.ledger(growth),
            load,
            timing,
            &Until::Settled(&show),
        )
    };

    let mut present = Vec::new().into_iter();
    if !request.settings.is_empty() {
        let before = scalers_of(&services);
        for service in &mut services {
            setting::apply(&request.settings, service)?;
        }
        present = play_all(&before).into_iter();
    }
    let scalers = scalers_of(&services);
    let outcomes = play_all(&scalers);
    let (fixes, mut capacity) = fix_all(&services, &outcomes, &room, request, progress);
    capacity.largest_factor = largest_factor(|factor| {
        progress(format_args!("Trying {} the load", times(factor)));
        let outcomes = play(
            &scalers,
            &mut room.ledger(growth),
            &Load::constant(factor),
            timing,
            &Until::FirstMiss,
        );
        outcomes.iter().all(|it| it.limit.is_none())
    });

    let rows = services.into_iter().zip(outcomes).zip(fixes);
    let mut rows = Vec::from_iter(rows.map(|((service, outcome), fixes)| Row {
        service,
        outcome,
        present: present.next(),
        fixes,
    }));
    rows.sort_by_key(|Row { outcome, .. }| {
        let share = i64::from(outcome.reached) * 1000 / i64::from(outcome.needed.max(1));
        (Reverse(outcome.catch_up_seconds.unwrap_or(i64::MAX)), share)
    });
    Ok(Simulation {
        request,
        rows,
        capacity,
        notes: Vec::new(),
    })
}

impl Simulation<'_> {
    /// How many HPAs do not catch up in time.
    pub fn short(&self) -> usize {
        self.rows
            .iter()
            .filter(|it| it.outcome.limit.is_some())
            .count()
    }
}

impl Row<'_> {
    /// A command would patch a cluster, which is not where files are changed.
    fn has_commands(&self) -> bool {
        self.service.scope.view.runtime.is_some()
    }
}

fn services<'a>(
    scopes: &'a [Scope<'a>],
    request: &Request,
    progress: &dyn Fn(Arguments),
) -> Result<Vec<Service<'a>>> {
    let name = request.name.as_deref().and_then(|it| it.rsplit('/').next());
    let is_wanted = |hpa: &Hpa| {
        let ids = [
            Some(hpa.meta.id.clone()),
            Some(hpa.target.clone()),
            hpa.scaled_object_id(),
        ];
        name.is_none_or(|name| ids.iter().flatten().any(|id| id.name == name))
    };
    let hpas = Vec::from_iter(
        scopes
            .iter()
            .map(|it| service::autoscalers(&it.view, is_wanted)),
    );
    let (count, syncs) = (
        hpas.iter().map(Vec::len).sum::<usize>(),
        request.load.last_sync(&request.timing),
    );
    if count == 0 {
        let Some(name) = name else {
            bail!("there is no HPA or ScaledObject to simulate");
        };
        let all = scopes.iter().flat_map(|it| it.view.all::<Hpa>());
        let hint = nearest(name, all.map(|it| &*it.meta.id.name))
            .map(|it| format!("; did you mean {it}?"));
        bail!("there is no HPA for {name}{}", hint.unwrap_or_default());
    }
    ensure!(
        count.saturating_mul(syncs) <= MAX_SYNCS,
        "{count} HPAs for {syncs} syncs each are past the limit of {MAX_SYNCS} syncs; take fewer HPAs or a shorter time"
    );

    let mut services = Vec::with_capacity(count);
    for (index, (scope, hpas)) in scopes.iter().zip(hpas).enumerate() {
        let first = services.len();
        for hpa in hpas {
            progress(format_args!(
                "Preparing HPA {} of {count}",
                services.len() + 1
            ));
            services.push(Service::new(scope, hpa, request.startup));
        }
        if scope.view.runtime.is_none() {
            service::charge_other_workloads(index, &scope.view, &mut services[first..]);
        }
    }
    Ok(services)
}

/// Mends each HPA by itself, and then plays them all with quotas and nodes that give way. What they
/// take there is what is lacking.
fn fix_all(
    services: &[Service],
    outcomes: &[Outcome],
    room: &Room,
    Request { load, timing, .. }: &Request,
    progress: &dyn Fn(Arguments),
) -> (Vec<Vec<Fix>>, Capacity) {
    if timing.new_nodes.is_none() && outcomes.iter().all(|it| it.limit.is_none()) {
        return (vec![Vec::new(); services.len()], Capacity::default());
    }
    let timing = Timing {
        new_nodes: None,
        ..*timing
    };
    let remedies = services.iter().zip(outcomes).map(|(service, outcome)| {
        progress(format_args!(
            "Looking for a fix for {}",
            service.hpa.meta.id.name
        ));
        if outcome.limit.is_none() || service.broken.is_some() {
            return (service.scaler.clone(), Vec::new());
        }
        let Remedy { scaler, changes } = remedy::find(
            &service.scaler,
            &service.claim,
            outcome.needed,
            load,
            &timing,
        );
        (scaler, changes)
    });
    let (scalers, changes): (Vec<_>, Vec<_>) = remedies.unzip();
    let mut ledger = room.ledger(Growth::NodesAndQuotas);
    let show = |now| progress(format_args!("Simulated {} with the fixes", duration(now)));
    let mended = play(&scalers, &mut ledger, load, &timing, &Until::Settled(&show));

    let fixes = changes.into_iter().enumerate().map(|(index, changes)| {
        let service = &services[index];
        match &service.broken {
            _ if outcomes[index].limit.is_none() => Vec::new(),
            Some((_, fault)) => fault.fixes.clone(),
            None if mended[index].limit.is_some() => {
                vec!["look at its metrics, since no bound or behavior was enough".into()]
            }
            None => {
                let accounts = room.accounts_of(index);
                let quotas = Vec::from_iter(accounts.filter_map(|it| lacking(room, &ledger, it)));
                let limit = outcomes[index].limit;
                let needs_nodes = ledger.pods(index).has_overflowed
                    || (limit == Some(Limit::Nodes) && ledger.peak_overflow.pods > 0);
                let has_room = quotas.is_empty() && !needs_nodes;
                let nodes = needs_nodes.then_some(ledger.peak_overflow);
                let mut fixes = as_fixes(service, changes, quotas, nodes);
                if has_room && let Some(limit) = limit {
                    let other_way =
                        remedy::in_workload(&service.scaler, &service.claim, limit, load, &timing);
                    fixes.extend(other_way.map(Fix::from));
                }
                fixes
            }
        }
    });
    let capacity = Capacity {
        quotas: (0..room.accounts.len())
            .filter_map(|it| lacking(room, &ledger, it))
            .collect(),
        nodes: ledger.peak_overflow,
        largest_factor: 0.0,
    };
    (fixes.collect(), capacity)
}

fn lacking(room: &Room, ledger: &Ledger, index: usize) -> Option<(Account, Quantity)> {
    let (account, peak) = (&room.accounts[index], ledger.peaks[index]);
    (peak > account.hard).then(|| (account.clone(), peak))
}

/// The rules try it too, and may add to it, as they do for any fix.
fn as_fixes(
    service: &Service,
    changes: Vec<(String, Action)>,
    quotas: Vec<(Account, Quantity)>,
    nodes: Option<Overflow>,
) -> Vec<Fix> {
    let of_hpa = changes.into_iter().map(|(mut words, action)| {
        if let (Action::SetMinReplicas(min), None) = (&action, service.scope.view.runtime) {
            words += &format!(" (check that with --set minReplicas={min}, since in files the minimum also sets the present load)");
        }
        (words, Edit::new(&service.author, action))
    });
    let of_quotas = quotas
        .into_iter()
        .map(|(Account { quota, key, .. }, hard)| {
            let words = format!("raise {key} in {} to {hard}", quota.id);
            (words, Edit::new(&quota, Action::SetQuota(key, hard)))
        });
    let (mut words, edits): (Vec<String>, Vec<Edit>) = of_hpa.chain(of_quotas).unzip();
    words.extend(nodes.map(|it| format!("add nodes with room for {}", wording::overflow(it))));
    if words.is_empty() {
        return Vec::new();
    }
    let mut fault = Fault::new(
        &service.author,
        Field::Name,
        String::new(),
        Fix::new(words.join(", and "), edits),
    );
    let trial = Trial {
        snapshot: &Snapshot::new(&service.scope.view, &service.hpa.target, None),
        settings: &Settings::default(),
        enabled: &|rule| rule.rule().level != Level::Off,
    };
    trial.check(&mut fault, None);
    fault.fixes
}

/// Bisects, in steps of a tenth.
fn largest_factor(passes: impl Fn(f64) -> bool) -> f64 {
    let (mut low, mut high) = (0, HIGHEST_TENTHS);
    while low < high {
        let middle = (low + high).div_ceil(2);
        if passes(f64::from(middle) / 10.0) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    f64::from(low) / 10.0
}
