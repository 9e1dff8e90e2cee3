//! The sentences and the table that the text and the page share.

use super::play::{Limit, Outcome};
use super::{HIGHEST_TENTHS, Row, Simulation, duration, times};
use crate::model::{Quantity, Resource};
use crate::report::Section;
use crate::rules::{Edit, Fix};
use crate::scaling::room::Overflow;
use crate::text::counted;

impl Simulation<'_> {
    pub(super) fn headline(&self) -> String {
        let (request, all) = (self.request, self.rows.len());
        let mut load = match &request.load.trace {
            Some(name) => format!("Under {name} (up to {})", times(request.load.peak())),
            None => format!("At {} the load", times(request.load.peak())),
        };
        if !request.settings.is_empty() {
            let settings = Vec::from_iter(request.settings.iter().map(|it| &*it.text));
            load += &format!(" and with {}", settings.join(", "));
        }
        let verdict = match (self.short(), all) {
            (0, 1) => "the HPA catches up".to_owned(),
            (0, _) => format!("all {all} HPAs catch up"),
            (_, 1) => "the HPA does not catch up".to_owned(),
            (1, _) => format!("1 of {all} HPAs does not catch up"),
            (short, _) => format!("{short} of {all} HPAs do not catch up"),
        };
        format!(
            "{load}, {verdict} within {}.",
            duration(request.timing.within)
        )
    }

    pub(super) fn table(&self) -> Section {
        let line = |name: String, outcome: &Outcome| {
            [
                name,
                outcome.start.to_string(),
                outcome.needed.to_string(),
                outcome.reached.to_string(),
                match outcome.catch_up_seconds {
                    None => "never".to_owned(),
                    Some(0) => "at once".to_owned(),
                    Some(seconds) => format!("in {}", duration(seconds)),
                },
                outcome
                    .overloaded_seconds
                    .map_or("to the end".to_owned(), duration),
                outcome.limit.map_or("-", Limit::name).to_owned(),
            ]
        };
        let lines = self.rows.iter().flat_map(|row| {
            let present = row
                .present
                .iter()
                .map(|it| line("  without --set".to_owned(), it));
            [line(row.service.title(), &row.outcome)]
                .into_iter()
                .chain(present)
        });
        let head = [
            "HPA",
            "Start",
            "Needs",
            "Gets",
            "Catches up",
            "Overloaded",
            "Limited by",
        ];
        Section::table("Pods", head, lines)
    }

    pub(super) fn capacity_lines(&self) -> Section {
        let capacity = &self.capacity;
        let within = duration(self.request.timing.within);
        let largest = match capacity.largest_factor {
            0.0 => format!("There is no load with which all catch up within {within}"),
            factor if factor * 10.0 >= f64::from(HIGHEST_TENTHS) => {
                format!(
                    "All catch up within {within} even with a sudden {}",
                    times(factor)
                )
            }
            factor => format!(
                "The largest sudden load with which all catch up within {within} is {}",
                times(factor)
            ),
        };
        let quotas = capacity.quotas.iter().map(|(it, enough)| {
            format!(
                "{} in {} lacks {} of {}: it has {}, and needs {enough}",
                it.quota.id,
                it.quota.namespace,
                enough.minus(it.hard),
                it.key,
                it.hard
            )
        });
        let nodes = (capacity.nodes.pods > 0).then(|| {
            format!(
                "The present nodes lack room for {}",
                overflow(capacity.nodes)
            )
        });
        let lines = [largest].into_iter().chain(quotas).chain(nodes);
        Section::lines("Capacity", lines.map(|line| line + "."))
    }
}

impl Row<'_> {
    /// It goes on from the name of the HPA, and has no full stop.
    pub(super) fn verdict(&self) -> String {
        let Outcome {
            needed, reached, ..
        } = self.outcome;
        let (scaler, needs) = (&self.service.scaler, pods(needed));
        let result = match self.outcome.catch_up_seconds {
            None => format!("needs {needs} and gets {reached}"),
            Some(0) => format!("needs {needs}, and is never overloaded"),
            Some(seconds) => format!("needs {needs}, and takes {} to catch up", duration(seconds)),
        };
        let why = match (self.outcome.limit, &self.service.broken) {
            (_, Some((id, fault))) => {
                return format!("{result}. It does not scale: [{id}] {}", fault.problem);
            }
            (None, _) => return result,
            (Some(Limit::Broken), _) => "it is broken".to_owned(),
            (Some(Limit::Quota), _) => "a quota runs out".to_owned(),
            (Some(Limit::Nodes), _) => "the nodes run out of room".to_owned(),
            (Some(Limit::MaxReplicas), _) => format!("its maximum is {}", scaler.hpa.max_replicas),
            (Some(Limit::Behavior), _) if scaler.hpa.behavior.is_none() => {
                "each sync at most doubles its pods".to_owned()
            }
            (Some(Limit::Behavior), _) => "behavior.scaleUp holds it back".to_owned(),
            (Some(Limit::Throttling), _) => {
                "pods at their cpu limit hide how high the load is".to_owned()
            }
            (Some(Limit::Startup), _) if scaler.starts_in_turn => format!(
                "its pods start one after the other, and each takes {}",
                duration(scaler.startup_seconds)
            ),
            (Some(Limit::Startup), _) => {
                format!("a pod takes {} to start", duration(scaler.startup_seconds))
            }
        };
        format!("{result}, because {why}")
    }

    /// A command, or what to change in the source.
    pub(super) fn instruction(&self, fix: &Fix) -> Option<String> {
        if self.has_commands() {
            return fix.instruction();
        }
        let steps = Vec::from_iter(fix.edits.iter().map(Edit::in_words));
        (!steps.is_empty()).then(|| steps.join("; "))
    }
}

impl Limit {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Broken => "broken",
            Self::Quota => "quota",
            Self::Nodes => "nodes",
            Self::MaxReplicas => "maxReplicas",
            Self::Behavior => "behavior",
            Self::Throttling => "cpu limit",
            Self::Startup => "start-up",
        }
    }
}

pub(super) fn overflow(
    Overflow {
        pods: count,
        cpu,
        memory,
    }: Overflow,
) -> String {
    let amounts = [(cpu, Resource::Cpu), (memory, Resource::Memory)].into_iter();
    let amounts = amounts.filter(|(amount, _)| *amount > Quantity::ZERO);
    let amounts =
        Vec::from_iter(amounts.map(|(amount, it)| format!("{} of {it}", it.round_up(amount))));
    match &amounts[..] {
        [] => pods(count),
        _ => format!(
            "{} that together request {}",
            pods(count),
            amounts.join(" and ")
        ),
    }
}

fn pods(count: i32) -> String {
    counted(count.try_into().unwrap_or(0), "pod")
}
