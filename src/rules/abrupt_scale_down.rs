use enumset::enum_set;
use indoc::indoc;

use super::{AUTOSCALED, Fault, Field, Key, Level, Rule, Settings};
use crate::model::{Kind, Labels, Meta, PodTemplate, PreStop, Route, Service, Shutdown};
use crate::snapshot::{Snapshot, View};

pub const RULE: Rule = Rule {
    id: "abrupt-scale-down",
    level: Level::Warn,
    depends_on: enum_set!(AUTOSCALED | Kind::Service | Kind::Ingress),
    summary: "A pod that an HPA removes drops its requests",
    about: indoc! {"
        An HPA deletes pods all day, so a careless shutdown shows as errors at each scale-down.

        - A `preStop` pause counts against `terminationGracePeriodSeconds`. If it is as long, the
          program is killed with no time to finish its requests.
        - AWS's load balancers in `ip` mode send straight to pod addresses, and go on for some
          seconds after a pod is deleted. With no `preStop` hook the program gets SIGTERM at once.
          That is never denied, since the program may pause by itself."},
    fix: indoc! {"
        Give the container a pause that outlasts the load balancer's deregistration, and the pod a
        grace period that outlasts the pause and the longest request. If the program pauses by
        itself, [exempt](../policy.md) the workload."},
    broken: example!("abrupt-scale-down/broken"),
    fixed: example!("abrupt-scale-down/fixed"),
    check,
    ..Rule::DEFAULTS
};

/// How many Services of a workload, and routes of a Service, are looked at.
const MAX_LOOKED_AT: usize = 8;

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    let mut scaling = snapshot
        .hpas
        .iter()
        .filter(|it| it.min_replicas < it.max_replicas);
    let (Some(hpa), Some((holder, template))) = (scaling.next(), snapshot.template()) else {
        return Vec::new();
    };
    let fault = match template.shutdown {
        Shutdown {
            pre_stop: PreStop::Sleep(pause @ 1..),
            grace_seconds,
        } if pause >= grace_seconds => Some(outlasts_grace(holder, pause, grace_seconds)),
        Shutdown {
            pre_stop: PreStop::None,
            ..
        } if snapshot.view.may_have_balancer_settings() => {
            without_pause(snapshot.view, holder, template)
        }
        Shutdown { .. } => None,
    };
    Vec::from_iter(fault.map(|fault| fault.with(&hpa.meta, Field::TARGET)))
}

fn outlasts_grace(holder: &Meta, pause: u32, grace: u32) -> Fault {
    let problem = format!(
        "the preStop hook of {} pauses for {pause} s, but its pods are killed after {grace} s",
        holder.id
    );
    let fix = format!(
        "set terminationGracePeriodSeconds to {}",
        pause.saturating_add(30)
    );
    Fault::new(holder, Field::Template, problem, fix).keyed(Key::Field("grace".into()))
}

fn without_pause(view: &View, holder: &Meta, template: &PodTemplate) -> Option<Fault> {
    let services = view.selecting_up_to::<Service>(MAX_LOOKED_AT, &template.labels);
    let balancer = services
        .into_iter()
        .find_map(|it| sends_to_pods(view, it))?;
    let problem = format!(
        "{} sends straight to the pods of {}, which have no preStop pause",
        balancer.id, holder.id
    );
    let fix = "set lifecycle.preStop.sleep.seconds: 20 on the container that serves";
    let fault = Fault::new(holder, Field::Template, problem, fix);
    Some(fault.with(balancer, Field::Name).uncertain())
}

/// The Service itself, or one of its routes.
fn sends_to_pods<'a>(view: &View<'a>, service: &'a Service) -> Option<&'a Meta> {
    const NLB: &str = "service.beta.kubernetes.io/aws-load-balancer-nlb-target-type";
    const ALB: &str = "alb.ingress.kubernetes.io/target-type";
    if service.settings.get(NLB) == Some("ip") {
        return Some(&service.meta);
    }
    let is_by_ip = |route: &Labels| service.settings.get(ALB).or(route.get(ALB)) == Some("ip");
    let mut routes = view
        .referrers_up_to::<Route>(MAX_LOOKED_AT, &service.meta.id)
        .into_iter();
    routes.find(|it| is_by_ip(&it.settings)).map(|it| &it.meta)
}
