use enumset::enum_set;
use indoc::indoc;

use super::{Fault, Level, Rule, Settings, TRIGGERED};
use crate::model::{Kind, ObjectRef, Service};
use crate::snapshot::{Snapshot, View};

pub const RULE: Rule = Rule {
    id: "unreachable-trigger",
    level: Level::Warn,
    depends_on: enum_set!(TRIGGERED | Kind::Service),
    summary: "A trigger names a Service by a name that works only in its own namespace",
    about: indoc! {"
        The pods reach `queue:6379`, but a trigger is dialled by KEDA's operator, from KEDA's
        namespace. There the bare name does not resolve. A scaler that connects while it is built,
        such as redis or kafka, then leaves the ScaledObject without an HPA.

        The rule speaks only where the namespace has a Service of that name, and does not hold KEDA
        itself. It never denies, since KEDA's namespace could have such a Service too."},
    fix: indoc! {"
    Add the namespace to the host, as in `queue.shop.svc:6379`."},
    broken: example!("unreachable-trigger/broken"),
    fixed: example!("unreachable-trigger/fixed"),
    check,
    is_about_triggers: true,
    ..Rule::DEFAULTS
};

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    let mut faults = Vec::new();
    for triggered in snapshot.triggered() {
        let (meta, view) = (triggered.meta, snapshot.view);
        for trigger in &triggered.triggers.dependent {
            let is_service = |host| {
                let id = ObjectRef::new(Kind::Service, host);
                view.get::<Service>(&id).found().is_some()
            };
            let local = trigger
                .bare_hosts
                .iter()
                .find(|(_, it)| is_service(it.clone()));
            let Some((key, host)) = local else { continue };
            if holds_keda(view) {
                continue;
            }
            let problem = format!(
                "the {} trigger of {} names Service {host} by its bare name, but KEDA dials from another namespace",
                trigger.r#type, meta.id
            );
            let fix = format!("in {key}, write {host}.{}.svc", meta.namespace);
            let path = format!("spec.triggers[{}].metadata.{key}", trigger.index);
            faults.push(Fault::at_path(meta, &path, problem, fix).uncertain());
        }
    }
    faults
}

fn holds_keda(view: &View) -> bool {
    let api = view.environment.external_metrics_api();
    let service = api
        .filter(|it| it.is_kedas() == Some(true))
        .and_then(|it| it.service.as_ref());
    view.namespace.name() == service.map_or("keda", |(namespace, _)| namespace)
}
