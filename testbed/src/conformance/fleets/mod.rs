//! The differential test of `hpa-guard simulate`. Generated fleets get the same changing load in the
//! simulation and under the real HPA, Deployment and quota controllers and the real scheduler.

mod generate;
mod play;
mod pods;

use std::path::Path;

use anyhow::{Context, Result};
use fastrand::Rng;
use serde_json::Value;

use super::explain::Report;
use super::generate::Dice;
use super::on_threads;
use generate::Fleet;
use play::{Observed, Stage};

const SYNC_SECONDS: u64 = 2;
/// More would delay the controllers, and so the times that are measured.
const AT_ONCE: usize = 12;
/// The real side runs on the clock, so a busy machine can move a sync past a change of load. A fault
/// in the model shows every time.
const ATTEMPTS: usize = 3;

/// Plays `count` of a seed's fleets, from number `first` on.
pub fn run(guard: &Path, seed: u64, first: usize, count: usize) -> Result<Report> {
    let stage = Stage::start(guard)?;
    let mut root = Rng::with_seed(seed);
    let seeds = Vec::from_iter(
        (0..first + count)
            .map(|index| (index, root.fork()))
            .skip(first),
    );
    let compared = on_threads(AT_ONCE, "fleets", &seeds, |(index, rng)| {
        let mut differences: Vec<Difference> = Vec::new();
        for attempt in 0..ATTEMPTS {
            let fleet = generate::fleet(
                &mut Dice(rng.clone()),
                format!("seed-{seed}-fleet-{index}-{attempt}"),
            );
            let (report, observed) = stage
                .play(&fleet)
                .with_context(|| fleet.namespace.clone())?;
            match (compare(&fleet, &report, &observed), differences.first()) {
                (Ok(outcome), None) => return Ok(Ok(outcome.to_owned())),
                (Ok(_), Some(first)) => {
                    return Ok(Ok(format!(
                        "Equal when played again. At first, {}",
                        first.kind
                    )));
                }
                (Err(difference), _) => differences.push(difference),
            }
        }
        let details = differences
            .iter()
            .take(1)
            .map(|it| format!("{}: {}", it.kind, it.details));
        Ok(Err(String::from_iter(details)))
    });
    Ok(compared?.into_iter().collect())
}

struct Difference {
    kind: &'static str,
    details: String,
}

fn compare(
    fleet: &Fleet,
    report: &Value,
    observed: &[Observed],
) -> Result<&'static str, Difference> {
    let entries = report["hpas"].as_array().map_or(&[][..], Vec::as_slice);
    let entry = |name: &str| {
        entries
            .iter()
            .find(|it| it["name"] == name)
            .unwrap_or(&Value::Null)
    };
    let last = |name: &str| {
        let steps = entry(name)["steps"].as_array();
        steps
            .and_then(|it| it.last()?["ready"].as_u64())
            .unwrap_or(u64::MAX)
    };
    let differs = |kind| Difference {
        kind,
        details: format!(
            "{}\n{observed:?}\n{}\n{fleet:?}",
            fleet.namespace, report["hpas"]
        ),
    };
    let pairs = || fleet.services.iter().zip(observed);
    let lacks_room = observed.iter().any(|it| it.ready < it.desired);

    if lacks_room && fleet.services.len() > 1 {
        let total = |weight: fn(&generate::Service) -> u64| {
            let simulated = pairs().map(|(it, _)| last(&it.name).saturating_mul(weight(it)));
            let real = pairs().map(|(it, real)| real.ready * weight(it));
            simulated.fold(0, u64::saturating_add).abs_diff(real.sum())
        };
        let sizes = || fleet.services.iter().map(|it| it.request);
        // Whoever comes first decides how many pods fit, and what is left over on each node.
        let slack = sizes().max().unwrap_or(0) * fleet.nodes.len() as u64;
        return match total(|_| 1) {
            0 => Ok("Room is contested: the total is equal"),
            _ if sizes().min() != sizes().max() && total(|it| it.request) < slack => Ok(
                "Room is contested by pods of different sizes: the total differs, and their cpu by less than a pod on each node",
            ),
            _ => Err(differs("the total differed")),
        };
    }
    let peak = fleet.trace.iter().map(|it| it.1).fold(0.0, f64::max);
    for (service, real) in pairs() {
        if last(&service.name) != real.ready {
            return Err(differs("a final count differed"));
        }
        let is_near = match entry(&service.name)["secondsToCatchUp"].as_f64() {
            Some(seconds) => (seconds - real.longest_overload).abs() <= 2.0 * SYNC_SECONDS as f64,
            None => service.is_overloaded(peak, real.most_ready),
        };
        if !is_near {
            return Err(differs("a time was off by more than two syncs"));
        }
    }
    Ok(match lacks_room {
        true => "One service runs out of room: its count is equal",
        false => "No room is contested: each count is equal, and each time within two syncs",
    })
}
