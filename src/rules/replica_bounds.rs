use enumset::enum_set;
use indoc::indoc;

use super::{Action, Basis, Bound, Edit, Fault, Field, Fix, Key, Level, Rule, Settings};
use crate::model::Kind;
use crate::snapshot::Snapshot;

pub const RULE: Rule = Rule {
    id: "replica-bounds",
    level: Level::Off,
    depends_on: enum_set!(Kind::Hpa),
    summary: "The HPA's bounds are outside this install's own limits",
    about: indoc! {"
        A house rule, with no limits until you set them. Switch it on with
        `--rule replica-bounds=deny` and any of:

        | Flag | Helm value | Finds |
        |---|---|---|
        | `--lowest-min-replicas` | `replicaBounds.lowestMin` | a `minReplicas` below it |
        | `--highest-max-replicas` | `replicaBounds.highestMax` | a `maxReplicas` above it |
        | `--least-replica-spread` | `replicaBounds.leastSpread` | a smaller gap between the two |"},
    fix: indoc! {"
    Move `minReplicas` or `maxReplicas` within the limit that the message names."},
    broken: example!("replica-bounds/broken"),
    fixed: example!("replica-bounds/fixed"),
    check,
    ..Rule::DEFAULTS
};

fn check(snapshot: &Snapshot, settings: &Settings) -> Vec<Fault> {
    let mut faults = Vec::new();
    for hpa in &snapshot.all_hpas {
        let (min, max) = (hpa.min_replicas, hpa.max_replicas);
        let (min_field, max_field) = (hpa.terms().min, hpa.terms().max);
        let set_max = |max| vec![Edit::new(&hpa.meta, Action::SetMaxReplicas(max))];
        let mut report = |bound: Bound, field, problem: String, text: String, edits: Vec<Edit>| {
            let fault = Fault::new(
                &hpa.meta,
                field,
                format!("{} has {problem}", hpa.meta.id),
                Fix::new(text, edits),
            );
            faults.push(fault.keyed(Key::Bound(bound)).based_on(Basis::OneObject));
        };
        if let Some(lowest) = settings.lowest_min_replicas.filter(|lowest| min < *lowest) {
            let problem = format!("{min_field}: {min}, below this cluster's lowest of {lowest}");
            report(
                Bound::Min,
                Field::MIN_REPLICAS,
                problem,
                format!("raise {min_field} to {lowest}"),
                Edit::hold(hpa, lowest),
            );
        }
        if let Some(highest) = settings
            .highest_max_replicas
            .filter(|highest| max > *highest)
        {
            let problem = format!("{max_field}: {max}, above this cluster's highest of {highest}");
            report(
                Bound::Max,
                Field::MAX_REPLICAS,
                problem,
                format!("lower {max_field} to {highest}"),
                // Bounds that cross would be refused.
                if highest >= min {
                    set_max(highest)
                } else {
                    Vec::new()
                },
            );
        }
        if let Some(least) = settings
            .least_replica_spread
            .filter(|least| max.saturating_sub(min) < *least)
        {
            let problem = format!(
                "{min_field}: {min} and {max_field}: {max}, closer than this cluster's least \
                 spread of {least}"
            );
            report(
                Bound::Spread,
                Field::MAX_REPLICAS,
                problem,
                format!("raise {max_field} to {}", min.saturating_add(least)),
                set_max(min.saturating_add(least)),
            );
        }
    }
    faults
}
