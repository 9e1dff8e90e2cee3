use indoc::indoc;

use super::{Basis, Fault, Field, Level, Rule, Settings, TRIGGERED};
use crate::model::{Origin, Trigger, UnsetKey};
use crate::snapshot::{Lack, Snapshot, Triggered};

pub const RULE: Rule = Rule {
    id: "invalid-trigger",
    level: Level::Warn,
    depends_on: TRIGGERED,
    summary: "KEDA cannot build a trigger of a ScaledObject or a ScaledJob",
    about: indoc! {"
        KEDA's own webhook builds no scaler, so such an object is stored. One bad trigger then stops
        them all: a new ScaledObject gets no HPA, and an edited one keeps its old HPA.

        The rule finds a required key that is missing or misspelt, a target of 0, a wrong
        `metricType`, a bad cron window or zone, two triggers of one name, a formula that names no
        external trigger, and an `envSourceContainerName` that names no container. An unknown type
        and `metadata.type` are never denied, since they depend on KEDA's version.

        [KEDA](../keda.md) lists the scalers whose keys are known."},
    fix: indoc! {"
    Correct the field that the message names. No message quotes a value of the metadata."},
    broken: example!("invalid-trigger/broken"),
    fixed: example!("invalid-trigger/fixed"),
    check,
    is_about_triggers: true,
    ..Rule::DEFAULTS
};

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    let mut faults = Vec::new();
    for triggered in snapshot.triggered() {
        let meta = triggered.meta;
        for defect in &triggered.triggers.defects {
            let problem = format!("{} of {} {}", defect.path, meta.id, defect.problem);
            let fault = Fault::at_path(meta, &defect.path, problem, &*defect.fix);
            faults.push(
                fault
                    .based_on(Basis::OneObject)
                    .uncertain_if(!defect.is_certain),
            );
        }
        for (trigger, key, lack) in triggered.unmet() {
            if is_left_out(key, &lack) {
                faults.push(left_out(&triggered, trigger, key));
            }
        }
        faults.extend(absent_container(&triggered));
    }
    faults
}

/// Any other lack is one of credentials.
pub(super) fn is_left_out(key: &UnsetKey, lack: &Lack) -> bool {
    matches!(lack, Lack::NotSet) && key.origins.contains(Origin::Metadata)
}

fn left_out(Triggered { meta, .. }: &Triggered, trigger: &Trigger, key: &UnsetKey) -> Fault {
    let (name, index) = (key.name, trigger.index);
    let problem = format!(
        "the {} trigger of {} has no {name}, so KEDA cannot build it",
        trigger.r#type, meta.id
    );
    let fix = match &key.misspelt_as {
        Some(slip) => format!("in spec.triggers[{index}].metadata, rename {slip} to {name}"),
        None => format!("set spec.triggers[{index}].metadata.{name}"),
    };
    let path = format!("spec.triggers[{index}].metadata.{name}");
    Fault::at_path(meta, &path, problem, fix)
}

/// KEDA resolves it for every trigger, even for cpu.
fn absent_container(triggered: &Triggered) -> Option<Fault> {
    let wanted = triggered.triggers.env_container.as_ref()?;
    let (holder, first) = (triggered.template?.0, triggered.containers().next()?);
    if triggered.is_template_borrowed || triggered.containers().any(|it| it.name == *wanted) {
        return None;
    }
    let meta = triggered.meta;
    let problem = format!(
        "envSourceContainerName of {} is {wanted}, but {} has no such container",
        meta.id, holder.id
    );
    let path = if holder.id == meta.id {
        "spec.envSourceContainerName"
    } else {
        "spec.scaleTargetRef.envSourceContainerName"
    };
    let fix = format!("remove it, so that KEDA reads container {}", first.name);
    Some(Fault::at_path(meta, path, problem, fix).with(holder, Field::Template))
}
