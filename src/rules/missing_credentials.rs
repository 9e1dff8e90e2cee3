use indoc::indoc;

use super::invalid_trigger::is_left_out;
use super::{Fault, Field, Level, Rule, Settings, TRIGGERED};
use crate::model::{Origin, Trigger, UnsetKey};
use crate::snapshot::{Lack, Snapshot, Triggered};

pub const RULE: Rule = Rule {
    id: "missing-credentials",
    level: Level::Warn,
    depends_on: TRIGGERED,
    summary: "KEDA will not find a key that a trigger takes from another object",
    about: indoc! {"
        KEDA only logs a missing TriggerAuthentication, Secret or variable. If the scaler needs the
        key, it then makes no HPA, and its status names the key and not the object.

        - A TriggerAuthentication and its Secrets must be in the namespace of the ScaledObject.
        - A key such as `hostFromEnv` is read from the first container of the target, or from the one
          that `envSourceContainerName` names. KEDA does not follow a Rollout's `workloadRef`.

        hpa-guard reads no Secret and no ClusterTriggerAuthentication, and says nothing of what they
        or `envFrom` might hold. So only `check` can find a Secret in the wrong namespace. In files,
        an absent object counts only if one of its name lies unused in another namespace. The rule
        never denies, since the other object may be applied next."},
    fix: indoc! {"
    Put the object where KEDA looks for it, or point the trigger at where it is."},
    broken: example!("missing-credentials/broken"),
    fixed: example!("missing-credentials/fixed"),
    check,
    is_about_triggers: true,
    ..Rule::DEFAULTS
};

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    let mut faults = Vec::new();
    for triggered in snapshot.triggered() {
        for (trigger, key, lack) in triggered.unmet() {
            if !is_left_out(key, &lack) {
                faults.push(fault(&triggered, trigger, key, &lack));
            }
        }
    }
    faults
}

fn fault(triggered: &Triggered, trigger: &Trigger, key: &UnsetKey, lack: &Lack) -> Fault {
    let (meta, name) = (triggered.meta, key.name);
    let (cause, fix) = describe(triggered, key, lack);
    let problem = format!(
        "the {} trigger of {} gets no {name}: {cause}",
        trigger.r#type, meta.id
    );
    let path = format!("spec.triggers[{}].metadata.{name}", trigger.index);
    let fault = Fault::at_path(meta, &path, problem, fix).uncertain();
    match (lack, triggered.template) {
        (Lack::NoVariable(_) | Lack::VariableElsewhere(..), Some((holder, _))) => {
            fault.with(holder, Field::Template)
        }
        _ => fault,
    }
}

/// The cause, and the fix.
fn describe(triggered: &Triggered, key: &UnsetKey, lack: &Lack) -> (String, String) {
    let (name, namespace) = (key.name, &triggered.meta.namespace);
    let by_authentication =
        format!("name a TriggerAuthentication with {name} in authenticationRef");
    match lack {
        Lack::NotSet if key.origins.contains(Origin::Variable) => (
            "KEDA does not take it from the metadata".to_owned(),
            format!("set {name}FromEnv, or {by_authentication}"),
        ),
        Lack::NotSet => ("it has no authenticationRef".to_owned(), by_authentication),
        Lack::NoAuthentication(id, None) => (
            format!("its namespace has no {id}"),
            "create it, or for a ClusterTriggerAuthentication set authenticationRef.kind"
                .to_owned(),
        ),
        Lack::NoAuthentication(id, Some(home)) => (
            format!("{id} is in namespace {home}"),
            format!("put it and its Secrets in namespace {namespace}"),
        ),
        Lack::NoParameter(authentication) => (
            format!("{} does not have it", authentication.meta.id),
            format!("add {name} there"),
        ),
        Lack::SecretElsewhere(authentication, secret, home) => (
            format!("{secret} is in namespace {home}"),
            format!(
                "put it in namespace {namespace}, beside {}",
                authentication.meta.id
            ),
        ),
        Lack::VariableElsewhere(variable, _) if triggered.is_template_borrowed => (
            format!("KEDA does not follow workloadRef to {variable}"),
            by_authentication,
        ),
        Lack::NoVariable(_) if triggered.is_template_borrowed => (
            "KEDA does not follow workloadRef".to_owned(),
            by_authentication,
        ),
        Lack::VariableElsewhere(variable, container) => (
            format!("{variable} is in container {container}, which KEDA does not read"),
            format!("set envSourceContainerName: {container}"),
        ),
        // What is no variable of any container may be the secret itself.
        Lack::NoVariable(container) => (
            format!("{name}FromEnv names no variable of container {container}"),
            "name one that it sets".to_owned(),
        ),
    }
}
