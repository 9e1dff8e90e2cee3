use enumset::enum_set;
use indoc::indoc;

use super::declared_count::{ARGO_CD, preserve, stop_declaring};
use super::{Edit, Fault, Field, Fix, Level, Rule, Settings, managed_target};
use crate::model::{Declared, Hpa, Kind, Terms, Workload};
use crate::snapshot::{CountPurpose, Snapshot, Update, manager_matches};

pub const RULE: Rule = Rule {
    id: "replicas-overwrite",
    level: Level::Deny,
    depends_on: enum_set!(Kind::Hpa),
    summary: "An update overwrites the replica count that an HPA set",
    about: indoc! {"
        An HPA writes only through `/scale`. So when an update of the workload itself changes
        `spec.replicas`, it is a manifest, a chart or an operator putting its own number back, and
        under load that kills the pods just added.

        Lowering the count is denied. The rule only warns when the count goes up, or when the pod
        template changes too and the count stays at or above `minReplicas`, so that a release is not
        held up. `--strict-replicas` (the chart's `policy.strictReplicas`) denies that too. Going to
        or from zero is how people pause an HPA, and is admitted. `kubectl scale` is never
        intercepted.

        A Helm release that turns autoscaling on or off is not this rule's concern: see
        [replicas-drop](replicas-drop.md)."},
    fix: indoc! {"
        Removing `spec.replicas` from the manifest is not enough: with most tools that removal
        itself drops the workload to 1.

        | Writer | Route |
        |---|---|
        | `kubectl apply` | Remove the field, run `kubectl apply set-last-applied -f FILE` on the workload's file, then apply. A denial quotes a command that needs no file |
        | Server-side apply, Flux, Helm 4 | Remove the field. If the HPA has never changed the count, first have a second field manager named `hpa-handover` apply `spec.replicas` alone |
        | Argo CD | Add `/spec/replicas` to `ignoreDifferences`, with the sync option `RespectIgnoreDifferences=true` |
        | Flux's drift correction of a HelmRelease | Add `/spec/replicas` to the `paths` in `spec.driftDetection.ignore` |
        | `kubectl replace` | Use `kubectl apply`, or copy the live count into the file |
        | `kubectl edit` or `patch` | Change the HPA's bounds. To hold a count in an emergency, raise `minReplicas`: the HPA undoes a `kubectl scale` within minutes |
        | An operator | Have it leave the field as it found it |
        | Helm 3, and Helm 4 on a release that Helm 3 installed | Turn on replica preservation, below, for the upgrade that removes the field. Until then, keep the field at the live count |

        With any writer, [replica preservation](../policy.md#preserving-replicas) keeps the live
        count and lets the rest of the update through. An exemption is no way out: the overwrite then
        takes the pods away, at this apply and every later one."},
    broken: example!("replicas-overwrite/broken"),
    fixed: example!("replicas-overwrite/fixed"),
    check,
    denies_owned_objects: true,
    needs_a_write: true,
    ..Rule::DEFAULTS
};

fn check(snapshot: &Snapshot, settings: &Settings) -> Vec<Fault> {
    let (Some(workload), Some(update)) = (snapshot.autoscaled(), snapshot.update) else {
        return Vec::new();
    };
    let (Some(from @ 1..), Some(to @ 1..)) = (update.stored.replicas, workload.replicas) else {
        return Vec::new();
    };
    if from == to || update.purpose != CountPurpose::Unknown {
        return Vec::new();
    }
    let manager = update.writer.manager.as_deref().or(workload
        .replicas_owner
        .as_ref()
        .map(|owner| &*owner.manager));
    let user = &update.writer.user;
    let writer = manager.map_or_else(|| user.clone(), |manager| format!("{user} ({manager})"));

    let owned = workload
        .meta
        .owner
        .as_ref()
        .map(|owner| format!(" (owned by {owner})"))
        .unwrap_or_default();
    let faults = snapshot.hpas.iter().map(|hpa| {
        let verb = if to < from { "lowers" } else { "raises" };
        let problem = format!(
            "{writer} {verb} spec.replicas of {}{owned} from {from} to {to}, but {} manages it",
            workload.meta.id, hpa.meta.id
        );
        let fix = match managed_target::scalable_owner(snapshot) {
            Some((owner, kind)) => {
                let mut fix = managed_target::target_the_owner(hpa, owner, kind);
                fix.text.insert_str(0, "have the HPA ");
                fix
            }
            None => route(snapshot, (workload, hpa), (manager, update), settings),
        };
        let fault = Fault::new(&workload.meta, Field::REPLICAS, problem, fix)
            .with(&hpa.meta, Field::TARGET)
            .or(preserve(snapshot.view));
        let is_release = update.changes_template && to >= hpa.min_replicas;
        fault.uncertain_if(to > from || (is_release && !settings.strict_replicas))
    });
    faults.collect()
}

/// The way out that works for this writer.
fn route(
    snapshot: &Snapshot,
    (workload, hpa): (&Workload, &Hpa),
    (manager, update): (Option<&str>, &Update),
    settings: &Settings,
) -> Fix {
    let (live, wanted) = (
        update.stored.replicas.unwrap_or(1),
        workload.replicas.unwrap_or(1),
    );
    let let_go = |declared| stop_declaring(snapshot.view, &workload.meta, declared, live);
    let sets_it = workload
        .replicas_owner
        .as_ref()
        .is_some_and(|owner| owner.applies);
    let is_helm = manager.is_some_and(|it| manager_matches(it, &settings.helm_managers));
    let Terms { min, max, .. } = hpa.terms();
    match (manager.unwrap_or_default(), &update.stored.declared) {
        ("kubectl-client-side-apply", Some(declared @ Declared::LastApplied)) => let_go(declared),
        ("kubectl-client-side-apply", _) => "remove spec.replicas from the manifest".into(),
        ("argocd-controller" | "argocd-application-controller", _) => ARGO_CD.into(),
        // Flux corrects drift under the same name as it upgrades, but seldom in a pod template.
        ("helm-controller", _) if !update.changes_template => {
            "add /spec/replicas to the HelmRelease's driftDetection.ignore paths".into()
        }
        ("kubectl-replace", _) => {
            format!("use kubectl apply without spec.replicas, or put replicas: {live} in the file")
                .into()
        }
        ("kubectl-edit" | "kubectl-patch", _) if wanted > live => Fix::new(
            format!("to keep {wanted}, raise {min}"),
            Edit::hold(hpa, wanted),
        )
        .quoting_command(),
        ("kubectl-edit" | "kubectl-patch", _) => {
            format!("change its {min} and {max}, since it would undo this").into()
        }
        // Removed by its only owner, the field falls back to 1.
        (_, Some(declared @ Declared::Applied(_))) if workload.replicas_owner.is_none() => {
            let_go(declared)
        }
        _ if sets_it => "remove spec.replicas from the manifest".into(),
        // A chart that has dropped the field has no value to set.
        _ if is_helm && wanted == 1 && workload.declared.is_none() => {
            format!("keep spec.replicas in the chart, at {live}, since without it Helm sets 1")
                .into()
        }
        _ if is_helm => format!("set the chart's replica value to {live} for this upgrade").into(),
        _ => "have the writer leave spec.replicas as it finds it".into(),
    }
}
