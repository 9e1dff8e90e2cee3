use enumset::enum_set;
use indoc::indoc;

use super::{Basis, Fault, Level, Rule, Settings};
use crate::model::{Defect, Hpa, Kind};
use crate::snapshot::Snapshot;

pub const RULE: Rule = Rule {
    id: "invalid-hpa",
    level: Level::Deny,
    depends_on: enum_set!(Kind::Hpa),
    summary: "The API server would refuse the HPA, or KEDA the ScaledObject",
    about: indoc! {"
        In files, this finds what the API server would refuse at deploy time: bounds that cross, a
        metric without its target, a `behavior` out of range. It warns of a field of another API
        version, such as `metrics` in `autoscaling/v1`. Without strict validation the server drops
        that field in silence, and an HPA with no metric left follows cpu at 80%. `minReplicas: 0`
        beside an Object or External metric passes, since a feature gate decides.

        A ScaledObject is stored whatever it says, so the webhook and the audit check it too: its
        name, its bounds, its `behavior`, and its cpu and memory triggers. What only KEDA's own
        webhook refuses is a warning. [invalid-trigger](invalid-trigger.md) checks the other triggers."},
    fix: indoc! {"
    Correct the field that the message names."},
    broken: example!("invalid-hpa/broken"),
    fixed: example!("invalid-hpa/fixed"),
    check,

    ..Rule::DEFAULTS
};

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    let mut faults = Vec::new();
    for hpa in &snapshot.all_hpas {
        faults.extend(hpa.defects.iter().map(|defect| fault(hpa, defect)));
    }
    faults
}

fn fault(
    hpa: &Hpa,
    Defect {
        path,
        problem,
        advice,
    }: &Defect,
) -> Fault {
    let id = &hpa.meta.id;
    let fault = match advice {
        Some(advice) => Fault::at_path(
            &hpa.meta,
            path,
            format!("{path} of {id} {problem}"),
            *advice,
        )
        .uncertain(),
        None => {
            let judge = if id.kind == Kind::Hpa {
                "the API server would refuse"
            } else {
                "KEDA can make no HPA of"
            };
            let problem = format!("{judge} {id}: {path} {problem}");
            Fault::at_path(&hpa.meta, path, problem, format!("correct {path}"))
        }
    };
    fault.based_on(Basis::OneObject)
}
