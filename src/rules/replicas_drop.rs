use enumset::enum_set;
use indoc::indoc;

use super::{AUTOSCALED, Action, Edit, Fault, Field, Fix, Key, Level, Rule, Settings};
use super::{Bound, declared_count};
use crate::model::{Hpa, Kind, Selector, Service, Workload};
use crate::snapshot::{CountPurpose, Snapshot, View};

pub const RULE: Rule = Rule {
    id: "replicas-drop",
    level: Level::Warn,
    depends_on: enum_set!(AUTOSCALED | Kind::Service),
    summary: "Pods are lost as a side effect",
    about: indoc! {"
        Nobody asked for fewer pods, but they go, and the HPA takes minutes to bring them back, if it
        can. Found:

        - A release turns autoscaling on, and so stops setting `spec.replicas`. The count falls back
          to 1. With kubectl the HPA may not be there yet, so any apply that takes the count to 1 by
          dropping the field is reported.
        - An Argo Rollout with a `workloadRef` starts with fewer replicas than the Deployment that
          its `scaleDown` then empties.

        The chart's `values-recommended.yaml` denies those two. The others may be meant, and only
        ever warn:

        - An HPA's `maxReplicas`, or its new target, cuts the running count sharply: to half or
          less, and by three pods or more. The controller does that at once, whatever the load.
        - A Service's new selector takes its traffic to sharply fewer pods.
        - A workload is created with fewer replicas than its HPA last asked for, as when it is
          deleted and applied again."},
    fix: indoc! {"
        After a warning, put the count back with the `kubectl scale` command in the message. After a
        denial, run the command in the message and apply again. For Helm, that turns on
        [replica preservation](../policy.md#preserving-replicas).

        Lower a maximum in steps, or when the load is low. Give a Service's new workload its pods
        before you switch. Keep a Rollout's `scaleDown` at `never` until it has as many pods as the
        Deployment."},
    broken: example!("replicas-drop/broken"),
    fixed: example!("replicas-drop/fixed"),
    check,
    needs_a_write: true,
    ..Rule::DEFAULTS
};

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    let Some(workload) = snapshot.workload.found() else {
        return Vec::new();
    };
    let view = snapshot.view;
    let mut faults =
        Vec::from_iter(by_update(snapshot, workload).or_else(|| by_create(snapshot, workload)));
    faults.extend((snapshot.hpas.iter()).filter_map(|hpa| by_maximum(snapshot, workload, hpa)));
    faults.extend(by_services(snapshot, workload));

    let referenced = workload.workload_ref.as_ref();
    if let Some(referenced) = referenced.and_then(|id| view.get(id).found()) {
        faults.extend(by_migration(workload, referenced));
    }
    let rollouts = view.referrers::<Workload>(snapshot.target).into_iter();
    faults.extend(rollouts.filter_map(|rollout| by_migration(rollout, workload)));
    faults
}

fn by_update(snapshot: &Snapshot, workload: &Workload) -> Option<Fault> {
    let (update, view, id) = (snapshot.update?, snapshot.view, &workload.meta.id);
    let (from, to) = (update.stored.replicas?, workload.replicas?);
    // Zero is a pause.
    if to >= from || to == 0 {
        return None;
    }
    // Under an HPA it is an overwrite, but that rule lets a release through.
    let is_left_to_overwrite =
        (snapshot.hpas.iter()).any(|hpa| !update.changes_template || to < hpa.min_replicas);
    let problem = match update.purpose {
        CountPurpose::TurnsAutoscalingOn => {
            format!("{id} falls from {from} to {to} replicas as autoscaling is turned on")
        }
        CountPurpose::Unknown
            if workload.drops_count_of(update.stored) && !is_left_to_overwrite =>
        {
            format!(
                "{id} falls from {from} replicas to 1, as its manifest no longer sets spec.replicas"
            )
        }
        CountPurpose::Unknown | CountPurpose::Judged => return None,
    };
    let mut fault = Fault::new(
        &workload.meta,
        Field::REPLICAS,
        problem,
        scale(workload, from),
    );
    // A chart has dropped the field already, and cannot be applied in two steps.
    if let Some(declared) = &update.stored.declared
        && workload.meta.release.is_none()
    {
        fault = fault.or(declared_count::stop_declaring(
            view,
            &workload.meta,
            declared,
            from,
        ));
    }
    Some(fault.or(declared_count::preserve(view)))
}

/// It only warns. The old object is gone by now, so a denial would leave no pods at all.
fn by_create(snapshot: &Snapshot, workload: &Workload) -> Option<Fault> {
    let count = workload.replicas?;
    if !snapshot.is_created() || count == 0 {
        return None;
    }
    let mut hpas = snapshot
        .hpas
        .iter()
        .map(|hpa| (hpa, snapshot.view.acting_hpa(hpa).status.desired_replicas));
    let (hpa, wanted) = hpas.find(|(_, wanted)| *wanted > count)?;
    let problem = format!(
        "{} starts at {}, though {} last asked for {wanted}",
        workload.meta.id,
        replicas(count),
        hpa.meta.id,
    );
    let fault = Fault::new(
        &workload.meta,
        Field::REPLICAS,
        problem,
        scale(workload, wanted),
    );
    Some(fault.with(&hpa.meta, Field::TARGET).uncertain())
}

fn by_maximum(snapshot: &Snapshot, workload: &Workload, hpa: &Hpa) -> Option<Fault> {
    let (max, field) = (hpa.max_replicas, hpa.terms().max);
    let stored = snapshot.update.and_then(|update| update.stored.replicas);
    let running = workload.replicas?.min(stored.unwrap_or(i32::MAX));
    if !is_sharp(running, max) || snapshot.is_created() || !snapshot.view.is_written(&hpa.meta.id) {
        return None;
    }
    let problem = format!(
        "{} has {field}: {max}, which takes {} from {running} pods to {max} at once, whatever the load",
        hpa.meta.id, workload.meta.id
    );
    let fix = Fix::new(
        format!("unless you mean that, set {field} to {running} or more"),
        [Edit::new(&hpa.meta, Action::SetMaxReplicas(running))],
    );
    let fault = Fault::new(&hpa.meta, Field::MAX_REPLICAS, problem, fix);
    Some(
        fault
            .with(&workload.meta, Field::Name)
            .keyed(Key::Bound(Bound::Max))
            .uncertain(),
    )
}

fn by_services(snapshot: &Snapshot, workload: &Workload) -> Vec<Fault> {
    let Some((_, template)) = snapshot.template() else {
        return Vec::new();
    };
    let services = snapshot.view.written_selecting::<Service>(&template.labels);
    let faults = services
        .into_iter()
        .map(|it| by_service(snapshot, workload, it));
    faults.flatten().collect()
}

fn by_service(snapshot: &Snapshot, workload: &Workload, service: &Service) -> Option<Fault> {
    let view = snapshot.view;
    let from = pods_behind(view, view.replaced_selector(service)?);
    let to = pods_behind(view, service.selector.as_ref()?);
    if !is_sharp(from, to) {
        return None;
    }
    let id = &workload.meta.id;
    let problem = format!(
        "{} moves its traffic from {from} pods to {to}, in {id}",
        service.meta.id
    );
    let needed = snapshot.next_count()?.saturating_add(from - to);
    let fix = match snapshot.hpas.first() {
        Some(hpa) => {
            let text = format!("hold {id} at {needed} pods for the switch");
            Fix::new(text, Edit::hold(hpa, needed)).quoting_command()
        }
        None => scale(workload, needed),
    };
    let fault = Fault::new(&service.meta, Field::SELECTOR, problem, fix);
    Some(fault.with(&workload.meta, Field::Name).uncertain())
}

fn pods_behind(view: &View, selector: &Selector) -> i32 {
    let makers = view.making_pods_for(selector).into_iter();
    // A ReplicaSet's pods are counted with its Deployment's.
    let whole =
        makers.filter(|it| it.meta.id.kind != Kind::ReplicaSet || it.meta.controller.is_none());
    let counts = whole.filter_map(|it| Snapshot::new(view, &it.meta.id, None).next_count());
    counts.fold(0, i32::saturating_add)
}

fn is_sharp(from: i32, to: i32) -> bool {
    to <= from / 2 && from.saturating_sub(to) >= 3
}

fn by_migration(rollout: &Workload, referenced: &Workload) -> Option<Fault> {
    let (starts_at, runs) = (rollout.replicas?, referenced.replicas?);
    if !rollout.scales_down_referenced || starts_at >= runs {
        return None;
    }
    let problem = format!(
        "{} has {} and will empty {}, which has {runs}",
        rollout.meta.id,
        replicas(starts_at),
        referenced.meta.id
    );
    let fix = "keep workloadRef.scaleDown at never until the Rollout has as many";
    let fault = Fault::new(
        &rollout.meta,
        Field::Path(&["spec", "workloadRef"]),
        problem,
        fix,
    );
    Some(
        fault
            .or(scale(rollout, runs))
            .with(&referenced.meta, Field::REPLICAS),
    )
}

fn replicas(count: i32) -> String {
    crate::text::counted(count.unsigned_abs() as usize, "replica")
}

fn scale(workload: &Workload, count: i32) -> Fix {
    let edit = Edit::new(&workload.meta, Action::Scale(count));
    Fix::new(format!("scale it to {count}"), [edit]).quoting_command()
}
