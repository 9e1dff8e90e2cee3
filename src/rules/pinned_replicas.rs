use indoc::indoc;

use super::declared_count::stop_declaring;
use super::{AUTOSCALED, Fault, Field, Level, Rule, Settings};
use crate::model::Declared;
use crate::snapshot::Snapshot;

pub const RULE: Rule = Rule {
    id: "pinned-replicas",
    level: Level::Warn,
    depends_on: AUTOSCALED,
    summary: "The manifest of an autoscaled workload sets its replica count",
    about: indoc! {"
        The next apply will put the manifest's number back over the HPA's, and
        [replicas-overwrite](replicas-overwrite.md) may then deny it. This rule says so earlier, and
        only with proof that the manifest declares `spec.replicas`: kubectl's last-applied
        annotation, a server-side apply entry in `managedFields`, the checked file itself, or the
        guard's [record of a Helm release](../releases.md#what-the-guard-remembers)."},
    fix: indoc! {"
        Remove `spec.replicas` from the manifest by the route that
        [replicas-overwrite](replicas-overwrite.md) gives for your tool, and set the floor with the
        HPA's `minReplicas`. Removing the field alone takes a running workload to 1, which is why
        `hpa-guard check --fix` leaves it."},
    broken: example!("pinned-replicas/broken"),
    fixed: example!("pinned-replicas/fixed"),
    check,
    ..Rule::DEFAULTS
};

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    // A declared zero is a pause, but under KEDA it puts a busy workload to sleep at each apply.
    let is_by_keda = snapshot.hpas.iter().any(|hpa| hpa.is_by_keda());
    let Some(workload) = snapshot
        .autoscaled()
        .filter(|workload| workload.replicas != Some(0) || is_by_keda)
    else {
        return Vec::new();
    };
    // When the count is being changed right now, replicas-overwrite says all this and more.
    let overwrites = snapshot
        .update
        .is_some_and(|update| update.stored.replicas != workload.replicas);
    if overwrites {
        return Vec::new();
    }
    let Some(declared) = &workload.declared else {
        return Vec::new();
    };
    let pinned = match *declared {
        // Helm's client-side patch of a custom resource leaves out a count that has not changed.
        Declared::InRelease {
            is_server_side: false,
            ..
        } if workload.meta.id.kind.is_custom_resource() => return Vec::new(),
        Declared::InRelease { replicas, .. } => Some(replicas),
        _ => workload.replicas,
    };
    let fights = snapshot
        .hpas
        .iter()
        .filter(|hpa| hpa.min_replicas != hpa.max_replicas || pinned != Some(hpa.min_replicas));
    let by = match declared {
        _ if workload.meta.is_by_argo_cd() => " (Argo CD)".to_owned(),
        Declared::Applied(manager) => format!(" ({manager})"),
        Declared::InRelease { .. } => {
            let release = workload.meta.release().map_or("", |release| &release.name);
            format!(" (Helm release {release})")
        }
        Declared::LastApplied | Declared::InFile | Declared::IgnoredInDiff => String::new(),
    };
    let live = workload.replicas.unwrap_or(1);
    let faults = fights.map(|hpa| {
        let fix = stop_declaring(snapshot.view, &workload.meta, declared, live);
        let problem = format!(
            "the manifest of {}{by} sets spec.replicas, so the next apply will fight {}",
            workload.meta.id, hpa.meta.id
        );
        Fault::new(&workload.meta, Field::REPLICAS, problem, fix).with(&hpa.meta, Field::TARGET)
    });
    faults.collect()
}
