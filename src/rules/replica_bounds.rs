use super::{Fault, Field, Level, Rule, Settings};
use crate::model::Kinds;
use crate::snapshot::Snapshot;

pub const RULE: Rule = Rule {
    id: "replica-bounds",
    level: Level::Off,
    rests_on: Kinds::NONE,
    summary: "The HPA's bounds are outside this install's own limits",
    about: "
        A house rule, with no limits until you set them. Switch it on with `--rule replica-bounds=deny` and any of:

        | Flag | Helm value | Finds |
        |---|---|---|
        | `--lowest-min-replicas` | `replicaBounds.lowestMin` | a `minReplicas` below it |
        | `--highest-max-replicas` | `replicaBounds.highestMax` | a `maxReplicas` above it |
        | `--least-replica-spread` | `replicaBounds.leastSpread` | a smaller gap between the two |",
    fix: "
        Move `minReplicas` or `maxReplicas` within the limit that the message names.",
    broken: example!("replica-bounds/broken"),
    fixed: example!("replica-bounds/fixed"),
    check,
};

fn check(snapshot: &Snapshot, settings: &Settings) -> Vec<Fault> {
    let mut faults = Vec::new();
    for hpa in &snapshot.claimants {
        let (min, max) = (hpa.min_replicas, hpa.max_replicas);
        let mut report = |bound: &str, field, problem: String, fix: String| {
            faults.push(Fault::new(&hpa.meta, field, format!("{} has {problem}", hpa.meta.id), fix).about(None, bound));
        };
        if let Some(lowest) = settings.lowest_min_replicas.filter(|lowest| min < *lowest) {
            let problem = format!("minReplicas: {min}, below this cluster's lowest of {lowest}");
            report("min", Field::MIN_REPLICAS, problem, format!("raise minReplicas to {lowest}"));
        }
        if let Some(highest) = settings.highest_max_replicas.filter(|highest| max > *highest) {
            let problem = format!("maxReplicas: {max}, above this cluster's highest of {highest}");
            report("max", Field::MAX_REPLICAS, problem, format!("lower maxReplicas to {highest}"));
        }
        if let Some(least) = settings.least_replica_spread.filter(|least| max.saturating_sub(min) < *least) {
            let problem = format!(
                "minReplicas: {min} and maxReplicas: {max}, closer than this cluster's least spread of {least}"
            );
            report(
                "spread",
                Field::MAX_REPLICAS,
                problem,
                format!("raise maxReplicas to {}", min.saturating_add(least)),
            );
        }
    }
    faults
}
