use super::{Fault, Field, Level, Rule, Settings};
use crate::model::{Kinds, ObjectRef, Workload};
use crate::snapshot::{Origin, Presence, Snapshot};

pub const RULE: Rule = Rule {
    id: "missing-target",
    level: Level::Warn,
    rests_on: Kinds::NONE,
    summary: "The HPA's target does not exist",
    about: "
        The HPA reports `FailedGetScale` until its target appears. That is harmless for a moment, since Helm and Argo CD
        write an HPA before a StatefulSet, so this rule never denies. It is not harmless when the name is misspelt, or the
        workload has been renamed.",
    fix: "
        Correct `scaleTargetRef`. The message suggests the nearest name, or the same name of another kind.",
    broken: example!("missing-target/broken"),
    fixed: example!("missing-target/fixed"),
    check,
};

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    let target = snapshot.target;
    let absent = matches!(snapshot.workload, Presence::Absent) && snapshot.view.environment.may_serve(target.kind);
    let faults = snapshot.hpas.iter().filter(|_| absent).map(|hpa| {
        let lack = if snapshot.view.origin == Origin::Files { "is not in these files" } else { "does not exist" };
        let problem = format!("{} targets {target}, which {lack}", hpa.meta.id);
        let fix = match nearest(snapshot) {
            Some(nearest) => format!("create it, or point scaleTargetRef at {nearest}"),
            None => "create it, or correct scaleTargetRef".to_owned(),
        };
        Fault::new(&hpa.meta, Field::TARGET, problem, fix).advisory_if(true)
    });
    faults.collect()
}

fn nearest<'a>(snapshot: &Snapshot<'a>) -> Option<&'a ObjectRef> {
    /// A suggestion is not worth a scan of a huge namespace for each of its HPAs.
    const MOST_OBJECTS: usize = 5000;
    if snapshot.view.layers.iter().map(|layer| layer.inventory.len()).sum::<usize>() > MOST_OBJECTS {
        return None;
    }
    let target = snapshot.target;
    let candidates = snapshot.view.all::<Workload>().into_iter().map(|workload| &workload.meta.id);
    let distance = |id: &ObjectRef| match id.name.contains(&*target.name) || target.name.contains(&*id.name) {
        true => usize::from(id.name != target.name) * 2,
        false => strsim::osa_distance(&id.name, &target.name),
    };
    let scored = candidates.filter(|id| id.kind.is_scalable()).map(|id| (distance(id), id.kind != target.kind, id));
    scored.filter(|(distance, ..)| *distance <= 2.max(target.name.len() / 3)).min().map(|(.., id)| id)
}
