//! Judges the files by themselves, as if they were all that the cluster holds.

use crate::manifests::Manifests;
use crate::model::{Health, Hpa, Kind, Kinds, Namespace, Quota};
use crate::policy::Policy;
use crate::report::{Report, Topic};
use crate::rules::RuleId;
use crate::snapshot::{Environment, Inventory, Layer, View};

const OUT_OF_SIGHT: &str = "files cannot show the metrics APIs, running pods, the live replica \
                            count, or HPAs, LimitRanges and injectors that are defined elsewhere; \
                            --cluster reads those";

pub fn by_themselves(
    manifests: &Manifests,
    policy: &Policy,
    mut environment: Environment,
) -> Report {
    manifests.add_installs_to(&mut environment);
    let (mut report, mut findings, mut has_autoscaling) = (manifests.report(), Vec::new(), false);
    for (name, items) in manifests.by_namespace() {
        let mut inventory: Inventory = items.iter().map(|item| item.object.clone()).collect();
        let bare = Namespace::bare(name);
        let namespace = manifests.namespace_named(name).unwrap_or(&bare);
        let estimates = view_of_files(&inventory, namespace, &environment).quotas_at_rest(|_| true);
        for estimate in estimates {
            // `kubectl get -o yaml` brings the real use along.
            let written = manifests
                .item(&estimate.meta)
                .and_then(|it| it.object.get::<Quota>());
            if written.is_some_and(|it| it.used.is_empty()) {
                inventory.insert(estimate.into());
            }
        }
        let view = view_of_files(&inventory, namespace, &environment);
        let verdict = policy.judge_at_rest(&view, Kinds::empty());
        report.notes.extend(verdict.unlisted_notes());
        findings.extend(verdict.findings);
        report.exempted.extend(verdict.exempted);
        report.notes.extend(verdict.notices);
        has_autoscaling |= inventory
            .iter()
            .any(|object| object.id().kind.is_autoscaler() || object.id().kind.is_scalable());
    }

    // The target may well come from that release, which a note names.
    findings.retain(|it| !(manifests.lacks_a_release && it.finding.rule == RuleId::MissingTarget));
    report.findings = manifests.entries(findings);
    for entry in &mut report.findings {
        if let Topic::Rule(rule) = entry.topic {
            entry
                .notes
                .extend(rule.rule().beyond_files.map(str::to_owned));
        }
        // `kubectl get -o yaml` brings the status along.
        let hpa = manifests
            .item(&entry.subject.object)
            .and_then(|item| item.object.get::<Hpa>());
        if let Some(Health::Broken(status)) = hpa.map(|hpa| &hpa.status.health) {
            entry.hpa_status = Some(status.to_string());
        }
    }
    if has_autoscaling {
        report.notes.push(OUT_OF_SIGHT.to_owned());
    }
    report
}

pub fn view_of_files<'a>(
    inventory: &'a Inventory,
    namespace: &'a Namespace,
    environment: &'a Environment,
) -> View<'a> {
    // Credentials are mostly kept apart from the files that use them.
    let layer = Layer::new(inventory, Kinds::all() - Kind::TriggerAuthentication);
    View {
        absence: "is not in these files",
        ..View::new(vec![layer], namespace, environment)
    }
}
