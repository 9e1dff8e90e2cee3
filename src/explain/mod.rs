//! Says why an HPA is not scaling, and how far it can go. It reads, and prints a [`Diagnosis`].

mod chain;
mod find;
mod output;

pub use find::find;

use self::chain::Link;
use crate::cluster::{Cluster, Evidence};
use crate::model::{Hpa, Kinds};
use crate::policy::{Judged, Policy};
use crate::rules::diagnoses::Diagnosis;
use crate::snapshot::{Answer, Runtime, Snapshot};

pub struct Explanation<'a> {
    diagnosis: Diagnosis<'a>,
    chain: Vec<Link>,
    /// The rules' findings about the HPA and its target.
    findings: Vec<Judged>,
    /// What could not be read.
    gaps: Vec<String>,
}

/// Reads what there is to know of `hpa`, and shows its explanation to `print`.
pub async fn explain<T>(
    cluster: &Cluster,
    hpa: &Hpa,
    policy: &Policy,
    print: impl FnOnce(&Explanation) -> T,
) -> T {
    let (evidence, crowded) = cluster.around_hpa(hpa).await;
    let runtime = cluster.runtime_of_hpa(&evidence, hpa).await;
    let view = evidence.view_with(&runtime);
    let snapshot = Snapshot::new(&view, &hpa.target, None);
    let diagnosis = Diagnosis::of(&snapshot, hpa, &runtime);

    let mut findings = policy.judge_at_rest(&view, runtime.unread).findings;
    let ids = [
        Some(hpa.meta.id.clone()),
        Some(hpa.target.clone()),
        hpa.scaled_object_id(),
    ];
    findings.retain(|judged| {
        ids.iter()
            .flatten()
            .any(|id| judged.finding.fault.involves(id))
    });
    print(&Explanation {
        chain: chain::of(&diagnosis),
        diagnosis,
        findings,
        gaps: gaps(&evidence, &runtime, crowded),
    })
}

impl Explanation<'_> {
    pub fn is_blocked(&self) -> bool {
        !self.diagnosis.blockers.is_empty()
    }
}

fn gaps(evidence: &Evidence, runtime: &Runtime, crowded: Kinds) -> Vec<String> {
    let failures = evidence.failures(&evidence.view());
    let mut gaps: Vec<String> = failures
        .iter()
        .map(|(kind, error)| format!("cannot read {}: {error}", kind.resource()))
        .collect();
    gaps.extend(evidence.notes());
    if !crowded.is_empty() {
        let kinds: Vec<&str> = crowded.iter().map(|kind| kind.info().plural).collect();
        gaps.push(format!(
            "the namespace has too many {} to list, so only those named like the target were read; \
             `audit` reads them all",
            kinds.join(", ")
        ));
    }
    gaps.extend(
        runtime
            .rescales
            .error()
            .or(runtime.scaler_errors.error())
            .map(str::to_owned),
    );
    let adapters = runtime
        .adapter_values
        .values()
        .map(|it| it.as_ref().map(drop));
    for answer in [runtime.usage.as_ref().map(drop)]
        .into_iter()
        .chain(adapters)
    {
        if let Answer::Forbidden(why) = answer {
            gaps.push(format!("{why}, so values are from the HPA's status"));
        }
    }
    gaps.dedup();
    gaps
}
