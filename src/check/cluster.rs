//! Lays the files over a live cluster, and judges them as the webhook would judge their writes.

use crate::admission::{Apply, EndState, Overlay};
use crate::cluster::{Cluster, Reader};
use crate::manifests::Manifests;
use crate::model::{Hpa, Kind, Name};
use crate::policy::{Mode, Policy};
use crate::report::{Failure, Report};

use crate::snapshot::Writer;

/// `manager` is the field manager that will apply the files.
pub async fn against_cluster(
    manifests: &Manifests,
    cluster: &Cluster,
    policy: &Policy,
    manager: &str,
) -> Report {
    let (mut report, mut findings) = (manifests.report(), Vec::new());
    for (name, items) in manifests.by_namespace() {
        let matters =
            |kind: Kind| kind.is_judged() || matches!(kind, Kind::LimitRange | Kind::ResourceQuota);
        let has_namespace = manifests.namespace_named(name).is_some();
        if !has_namespace && !items.iter().any(|item| matters(item.object.id().kind)) {
            continue;
        }
        let targets = items
            .iter()
            .filter_map(|item| Some(item.object.get::<Hpa>()?.target.clone()));
        let reader = cluster.namespace(name, targets.collect()).await;
        let writer = Writer {
            user: "this apply".to_owned(),
            manager: Some(manager.to_owned()),
        };
        let apply = Apply { writer, helm: None };
        let mut overlay = Overlay::new(policy, &reader, manifests, &items, apply);
        overlay
            .read_stored(&overlay.judged(|change| change.stored.is_some() && !change.is_neutral()))
            .await;
        overlay.preview_pods().await;
        overlay.detect_rollbacks(&overlay.judge().1).await;
        let (end, verdict) = overlay.judge();

        let has_denials = verdict.would_deny().next().is_some();
        report.notes.extend(verdict.notices);
        report.exempted.extend(verdict.exempted);
        for id in &end.kept_counts {
            report.notes.push(format!(
                "{id} will keep its live replica count, as namespace {name} preserves it"
            ));
        }
        name_limits(manifests, &reader, name, &end, &mut report);
        if verdict.mode != Mode::Enforce && has_denials {
            let mode = verdict.mode.as_str();
            report.notes.push(format!(
                "namespace {name} is in mode {mode}, so the webhook admits these until it is in \
                 enforce"
            ));
        }
        findings.extend(verdict.findings);
        findings.extend(overlay.side_effects(&end));
    }
    report.findings = manifests.entries(findings);
    report.notes.extend(cluster.skipped());
    report
}

/// Says where the prediction stands on less than the webhook would see.
fn name_limits(
    manifests: &Manifests,
    reader: &Reader,
    name: &Name,
    end: &EndState,
    report: &mut Report,
) {
    let failures = reader.look_with_evidence(|view, evidence| {
        if !evidence.namespace_exists() && manifests.namespace_named(name).is_none() {
            report.notes.push(format!(
                "namespace {name} does not exist, and was taken to be empty"
            ));
        }
        report
            .notes
            .extend(evidence.notes().map(|note| format!("in {name}: {note}")));
        end.changes().after(view, |after| evidence.failures(after))
    });
    for (kind, error) in failures {
        let message = format!(
            "cannot read {}, needed for {name}: {error}",
            kind.resource()
        );
        // Without the stored object, an update would be judged as a create.
        let is_written = kind.is_judged()
            && end
                .writes
                .iter()
                .any(|change| change.object.id().kind == kind);
        if kind == Kind::Hpa || is_written || error.is_transient() {
            report.errors.push(Failure::new(message));
        } else {
            report.notes.push(message);
        }
    }
}
