use enumset::enum_set;
use indoc::indoc;

use super::{AUTOSCALED, Action, Edit, Fault, Field, Fix, Level, Rule, Settings};
use crate::model::{CustomKind, Hpa, Kind, ObjectRef};
use crate::snapshot::Snapshot;

pub const RULE: Rule = Rule {
    id: "managed-target",
    level: Level::Warn,
    depends_on: enum_set!(AUTOSCALED | Kind::Crd),
    summary: "The target's owner has a /scale of its own",
    about: indoc! {"
        An operator whose custom resource has `/scale` keeps the count there, and writes it into the
        workload that it owns. An HPA on that workload is reset at every reconcile. The rule is silent
        for an HPA that the same owner made."},
    fix: indoc! {"
    Point `scaleTargetRef` at the owner."},
    broken: example!("managed-target/broken"),
    fixed: example!("managed-target/fixed"),
    check,

    ..Rule::DEFAULTS
};

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    let Some(workload) = snapshot.autoscaled() else {
        return Vec::new();
    };
    let Some((owner, kind)) = scalable_owner(snapshot) else {
        return Vec::new();
    };
    let by_others = snapshot
        .hpas
        .iter()
        .filter(|hpa| hpa.meta.owner.as_deref() != Some(owner));
    let faults = by_others.map(|hpa| {
        let problem = format!(
            "{} targets {}, whose owner {owner} has its own /scale and will reset the count",
            hpa.meta.id, workload.meta.id
        );
        Fault::new(
            &hpa.meta,
            Field::TARGET,
            problem,
            target_the_owner(hpa, owner, kind),
        )
        .with(&workload.meta, Field::Name)
    });
    faults.collect()
}

pub(super) fn scalable_owner<'a>(
    snapshot: &Snapshot<'a>,
) -> Option<(&'a ObjectRef, &'a CustomKind)> {
    let owner = snapshot.workload.found()?.meta.owner.as_deref()?;
    Some((owner, snapshot.view.environment.scalable_kind(owner)?))
}

pub(super) fn target_the_owner(hpa: &Hpa, owner: &ObjectRef, kind: &CustomKind) -> Fix {
    if kind.lacks_selector {
        return format!("give its CRD a labelSelectorPath, and target {owner}").into();
    }
    let api_version = format!("{}/{}", kind.served.group, kind.version);
    Fix::new(
        format!("target {owner} in {api_version}"),
        [Edit::new(
            &hpa.meta,
            Action::SetTarget(api_version, owner.clone()),
        )],
    )
}
