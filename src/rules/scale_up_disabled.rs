use enumset::enum_set;
use indoc::indoc;

use super::{Action, Basis, Edit, Fault, Field, Fix, Level, Rule, Settings};
use crate::model::{Direction, Kind};
use crate::snapshot::Snapshot;

pub const RULE: Rule = Rule {
    id: "scale-up-disabled",
    level: Level::Warn,
    depends_on: enum_set!(Kind::Hpa),
    summary: "The HPA's behavior never lets it add a pod",
    about: indoc! {"
        With `behavior.scaleUp.selectPolicy: Disabled` the HPA looks healthy, and never adds a pod,
        whatever `maxReplicas` says. It is often left over from an incident, or was meant for
        `scaleDown`. A pause through KEDA's `paused-scale-out` annotation is not reported."},
    fix: indoc! {"
    Set `selectPolicy` of `scaleUp` to `Max`, or remove it. To slow scale-ups, use `policies`."},
    broken: example!("scale-up-disabled/broken"),
    fixed: example!("scale-up-disabled/fixed"),
    check,

    ..Rule::DEFAULTS
};

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    let stuck = snapshot
        .all_hpas
        .iter()
        .filter(|hpa| {
            !hpa.behavior
                .as_ref()
                .is_some_and(|it| it.is_scale_up_paused)
        })
        .filter(|hpa| hpa.is_disabled(Direction::Up) && hpa.max_replicas > hpa.min_replicas);
    let faults = stuck.map(|hpa| {
        let problem = format!(
            "{} never adds a pod, though {} is {}: its scaleUp has selectPolicy: Disabled",
            hpa.meta.id,
            hpa.terms().max,
            hpa.max_replicas
        );
        let field = Field::Path(&["spec", "behavior", "scaleUp", "selectPolicy"]);
        Fault::new(
            &hpa.meta,
            field,
            problem,
            Fix::new(
                "set behavior.scaleUp.selectPolicy to Max",
                [Edit::new(
                    &hpa.meta,
                    Action::SetPolicies(Direction::Up, Vec::new()),
                )],
            ),
        )
        .based_on(Basis::OneObject)
    });
    faults.collect()
}
