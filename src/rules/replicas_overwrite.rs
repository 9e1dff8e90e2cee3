use enumset::enum_set;
use indoc::indoc;

use super::{Fault, Field, Level, Rule, RuleId, Settings, managed_target};
use crate::model::{Declared, Hpa, Kind, Meta, Workload, keys};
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
        | `kubectl apply` | Remove the field, run `kubectl apply set-last-applied -f FILE`, then apply |
        | Server-side apply, Flux, Helm 4 | Remove the field. If the HPA has never changed the count, first have a second field manager named `hpa-handover` apply `spec.replicas` alone |
        | Argo CD | Add `/spec/replicas` to `ignoreDifferences`, with the sync option `RespectIgnoreDifferences=true` |
        | Flux's drift correction of a HelmRelease | Add `/spec/replicas` to the `paths` in `spec.driftDetection.ignore` |
        | `kubectl replace` | Use `kubectl apply`, or copy the live count into the file |
        | `kubectl edit` or `patch` | Use `kubectl scale`, or change the HPA's bounds |
        | An operator | Have it leave the field as it found it |
        | Helm 3, and Helm 4 on a release that Helm 3 installed | Turn on replica preservation, below, for the upgrade that removes the field. Until then, keep the field at the live count |

        With any writer, [replica preservation](../policy.md#preserving-replicas) keeps the live
        count and lets the rest of the update through. In a hurry, `kubectl annotate hpa NAME
        hpa-guard.io/ignore=replicas-overwrite` accepts the overwrite."},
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
    let first_fix = match managed_target::scalable_owner(snapshot) {
        Some((owner, kind)) => format!(
            "have the HPA {}",
            managed_target::target_the_owner(owner, kind)
        ),
        None => route(manager, workload, update, from, settings),
    };
    let faults = snapshot.hpas.iter().map(|hpa| {
        let verb = if to < from { "lowers" } else { "raises" };
        let problem = format!(
            "{writer} {verb} spec.replicas of {}{owned} from {from} to {to}, but {} manages it",
            workload.meta.id, hpa.meta.id
        );
        let mut fault = Fault::new(&workload.meta, Field::REPLICAS, problem, &*first_fix)
            .with(&hpa.meta, Field::TARGET)
            .or(format!(
                "label the namespace {}=preserve (with the chart value preserveReplicas.enabled)",
                keys::REPLICAS
            ));
        // An end date, perhaps past, would hold for this rule too.
        let has_end = hpa
            .meta
            .exemption
            .as_ref()
            .is_some_and(|it| it.until.is_some());
        if !settings.exemptions_forbidden && !has_end {
            fault = fault.or(format!("run `{}`", exempt_command(&hpa.meta, settings)));
        }
        let is_release = update.changes_template && to >= hpa.min_replicas;
        fault.uncertain_if(to > from || (is_release && !settings.strict_replicas))
    });
    faults.collect()
}

/// Keeps the ids that are there. Only known ones, since people paste this into a shell.
fn exempt_command(hpa: &Meta, settings: &Settings) -> String {
    let known = hpa.ignored().filter(|id| id.parse::<RuleId>().is_ok());
    let ids = Vec::from_iter(known.chain([RULE.id])).join(",");
    let overwrite = if hpa.exemption.is_some() {
        " --overwrite"
    } else {
        ""
    };
    let has_reason = hpa.exemption.as_ref().is_some_and(|it| it.reason.is_some());
    let reason = if settings.reason_required && !has_reason {
        format!(" {}=WHY", keys::IGNORE_REASON)
    } else {
        String::new()
    };
    format!(
        "kubectl annotate {} {}={ids}{reason} -n {}{overwrite}",
        Hpa::for_kubectl(hpa),
        keys::IGNORE,
        hpa.namespace
    )
}

pub(super) const CLIENT_SIDE: &str = "remove spec.replicas from the manifest, run `kubectl apply \
                                      set-last-applied -f FILE`, then apply";

pub(super) const ARGO_CD: &str = "add /spec/replicas to ignoreDifferences, with the sync option \
                                  RespectIgnoreDifferences=true";

/// The way out that works for this writer.
fn route(
    manager: Option<&str>,
    workload: &Workload,
    update: &Update,
    live: i32,
    settings: &Settings,
) -> String {
    let sets_it = workload
        .replicas_owner
        .as_ref()
        .is_some_and(|owner| owner.applies);
    let dropped_it = workload.replicas_owner.is_none()
        && matches!(update.stored.declared, Some(Declared::Applied(_)));
    let is_helm = manager.is_some_and(|it| manager_matches(it, &settings.helm_managers));
    let id = &workload.meta.id;
    match manager.unwrap_or_default() {
        "kubectl-client-side-apply" => CLIENT_SIDE.to_owned(),
        "argocd-controller" | "argocd-application-controller" => ARGO_CD.to_owned(),
        // Flux corrects drift under the same name as it upgrades, but seldom in a pod template.
        "helm-controller" if !update.changes_template => {
            "add /spec/replicas to the HelmRelease's driftDetection.ignore paths".to_owned()
        }
        "kubectl-replace" => {
            format!("use kubectl apply without spec.replicas, or put replicas: {live} in the file")
        }
        "kubectl-edit" | "kubectl-patch" => {
            "use kubectl scale, or change the HPA's minReplicas and maxReplicas".to_owned()
        }
        // Removed by its only owner, the field falls back to 1.
        _ if dropped_it => {
            let manifest = serde_json::json!({
                "apiVersion": id.kind.api_version(),
                "kind": id.kind_name(),
                "metadata": {"name": id.name, "namespace": workload.meta.namespace},
                "spec": {"replicas": live},
            });
            format!(
                "hand the field over first: `echo '{manifest}' | kubectl apply --server-side \
                 --field-manager=hpa-handover -f -`"
            )
        }
        _ if sets_it => "remove spec.replicas from the manifest".to_owned(),
        // A chart that has dropped the field has no value to set.
        _ if is_helm && workload.replicas == Some(1) && workload.declared.is_none() => {
            format!("keep spec.replicas in the chart, at {live}, since without it Helm sets 1")
        }
        _ if is_helm => {
            format!("set the chart's replica value to {live} for this upgrade")
        }
        _ => "have the writer leave spec.replicas as it finds it".to_owned(),
    }
}
