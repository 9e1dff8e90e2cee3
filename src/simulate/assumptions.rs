//! What the model takes for granted. Only what bears on this fleet is said.

use std::collections::{BTreeMap, BTreeSet};

use super::service::{Service, StartupSource};
use super::signal::{Shape, Signal};
use super::{Simulation, duration};
use crate::model::{Kind, Resource};

/// A sentence names at most this many HPAs or metrics.
const MAX_NAMED: usize = 3;

impl Simulation<'_> {
    /// Whole sentences.
    pub(super) fn assumptions(&self) -> Vec<String> {
        let (request, services) = (self.request, || self.rows.iter().map(|row| &row.service));
        let those = |test: &dyn Fn(&Service) -> bool| {
            some_of(services().filter(|it| test(it)).map(Service::title))
        };
        let metrics = |test: fn(&Signal) -> bool| {
            let signals = services().flat_map(|it| &it.scaler.signals);
            some_of(
                signals
                    .filter(|it| !it.name.is_empty() && test(it))
                    .map(|it| it.name.to_string()),
            )
        };
        let is_from_files = services().all(|it| it.scope.view.runtime.is_none());
        let mut lines = Vec::new();

        if request.load.trace.is_some() {
            let length = request.load.factors.len().saturating_sub(1) as i64 * request.timing.sync;
            lines.push(format!(
                "The trace lasts {}. Its first value is the present load, and its last value stays",
                duration(length)
            ));
        }
        if is_from_files {
            lines.push(
                "Files show no use, so each HPA starts at its minimum and at its target".to_owned(),
            );
        } else if let Some(names) = those(&|it| !it.is_measured) {
            lines.push(format!(
                "No use was measured for {names}, so the pods are taken to be at their target now"
            ));
        }
        if !is_from_files {
            lines.push(
                "No HPA has scaled so recently that its policies still hold it back".to_owned(),
            );
        }
        if let Some(names) = metrics(Signal::follows_load) {
            lines.push(format!(
                "These metrics rise in proportion to the load: {names}"
            ));
        }
        if services()
            .flat_map(|it| &it.hpa.metrics)
            .any(|it| it.resource() == Some(Resource::Memory))
        {
            lines.push("Memory does not follow the load".to_owned());
        }
        if let Some(names) = metrics(|it| it.shape == Shape::Level) {
            lines.push(format!(
                "A metric whose target is a value falls as pods become ready: {names}"
            ));
        }
        if services()
            .flat_map(|it| &it.scaler.signals)
            .any(|it| it.limit.is_some())
        {
            lines.push(
                "A pod uses no more cpu than its limit, and the HPA sees only what is used"
                    .to_owned(),
            );
        }
        if let Some(names) = those(&|it| it.author.id.kind == Kind::ScaledObject) {
            lines.push(format!("Each KEDA trigger of {names} is the metric that it becomes. Waking from zero is not simulated"));
        }
        lines.push(match those(&|it| it.is_sticky) {
            Some(names) => format!("Ready pods share the load evenly. That does not hold for {names}, where sessions are sticky"),
            None => "Ready pods share the load evenly, which sticky sessions would break".to_owned(),
        });
        lines.push("A service is overloaded while a metric is above its target by more than the HPA's tolerance".to_owned());
        lines.push(format!(
            "The controller syncs every {}, and metrics have no delay of their own",
            duration(request.timing.sync)
        ));
        lines.push(startup(services()));
        lines.push(match request.timing.new_nodes {
            _ if is_from_files => {
                "Nodes have room for every pod. Only the quotas in the files count".to_owned()
            }
            Some(seconds) => format!(
                "A pod that finds no room gets a new node after {}",
                duration(seconds)
            ),
            None => "No node is added; --new-nodes changes that".to_owned(),
        });
        if request.name.is_some() {
            lines.push("Other workloads keep their present pods".to_owned());
        }
        if !request.settings.is_empty() {
            lines.push("A fix comes on top of what --set changes".to_owned());
        }
        let mut caveats: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for service in services() {
            for caveat in &service.caveats {
                caveats.entry(caveat).or_default().push(service.title());
            }
        }
        for (caveat, names) in caveats {
            lines.extend(some_of(names.into_iter()).map(|names| format!("For {names}, {caveat}")));
        }
        lines.into_iter().map(|line| line + ".").collect()
    }
}

fn startup<'a>(services: impl Iterator<Item = &'a Service<'a>>) -> String {
    let mut ranges: BTreeMap<StartupSource, (i64, i64)> = BTreeMap::new();
    for service in services {
        let seconds = service.scaler.startup_seconds;
        let range = ranges
            .entry(service.startup_source)
            .or_insert((seconds, seconds));
        *range = (range.0.min(seconds), range.1.max(seconds));
    }
    let parts = ranges
        .into_iter()
        .map(|(source, (low, high))| match low == high {
            true => format!("{}, going by {source}", duration(low)),
            false => format!("{} to {}, going by {source}", duration(low), duration(high)),
        });
    format!(
        "A new pod is ready after {}; --set startup=TIME changes that",
        Vec::from_iter(parts).join("; or ")
    )
}

/// `None` if there are none.
fn some_of(names: impl Iterator<Item = String>) -> Option<String> {
    let names = Vec::from_iter(BTreeSet::from_iter(names));
    match names.split_at_checked(MAX_NAMED) {
        Some((first, rest @ [_, ..])) => {
            Some(format!("{} and {} more", first.join(", "), rest.len()))
        }
        _ => (!names.is_empty()).then(|| names.join(", ")),
    }
}
