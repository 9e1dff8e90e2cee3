//! The `audit` command's verdict on one namespace: the rules' findings beside what its HPAs say
//! themselves.

use std::cell::LazyCell;

use enumset::enum_set;

use super::blocked;
use super::exemptions::{exemptions, handovers};
use crate::cluster::{Evidence, Failures};
use crate::model::{Hpa, Kind, Kinds, Labels, Meta, Name, Trouble};
use crate::policy::{Judged, Levels, Mode, Policy};
use crate::report::{Bar, Entry, ExemptionRow, Handover};
use crate::rules::{Finding, Level, RuleId};
use crate::scaling::room::Claim;
use crate::snapshot::{Runtime, View};

pub struct Audited {
    pub name: Name,
    /// `None` when the Namespace could not be read.
    pub mode: Option<Mode>,
    pub labels: Labels,
    pub hpas: usize,
    /// It has no Deployment, StatefulSet or HPA, as far as could be read.
    pub is_empty: bool,
    /// Whether `enforce` would deny nothing here, if it were all written again. `None` when that
    /// cannot be told.
    pub ready: Option<bool>,
    pub findings: Vec<Entry>,
    pub bars: Vec<(Bar, Claim)>,
    pub exempted: Vec<(RuleId, Meta)>,
    pub exemptions: Vec<ExemptionRow>,
    pub handovers: Vec<Handover>,
    pub notices: Vec<String>,
    pub failures: Failures,
}

impl Audited {
    pub fn judge(evidence: &Evidence, runtime: &Runtime, policy: &Policy) -> Self {
        let view = evidence.view_with(runtime);
        let (failures, unread) = (evidence.failures(&view), evidence.unread(&view));
        let verdict = policy.judge_at_rest(&view, unread);
        let unlisted: Vec<String> = verdict.unlisted_notes().collect();
        let exemptions = exemptions(&view, policy, &verdict);
        let unexplained = unexplained(&view, &verdict.findings);
        let (mut stuck, mut bars) = (Vec::new(), Vec::new());
        blocked::for_each_diagnosis(&view, |diagnosis| {
            stuck.extend(blocked::entry(diagnosis));
            bars.extend(blocked::bar(diagnosis));
        });
        let entry = |judged: Judged| {
            let hpa_status = suspected(&view, &judged.finding).find_map(complaint);
            Entry {
                hpa_status,
                ..Entry::new(judged, |_| None)
            }
        };
        let findings: Vec<Entry> = verdict
            .findings
            .into_iter()
            .map(entry)
            .chain(unexplained)
            .chain(stuck)
            .collect();

        let denied = findings.iter().any(|entry| entry.level == Level::Deny);
        let may_hide_denials =
            !unread.is_disjoint(denials_depend_on(&policy.levels_in(view.namespace).0));
        Self {
            name: view.namespace.name().clone(),
            labels: view.namespace.labels.clone(),
            mode: (!unread.contains(Kind::Namespace)).then(|| policy.mode(view.namespace)),
            hpas: view
                .all::<Hpa>()
                .into_iter()
                .filter(|hpa| view.acting_hpa(hpa).meta.id == hpa.meta.id)
                .count(),
            is_empty: view.targets().is_empty(),
            ready: (denied || !may_hide_denials).then_some(!denied),
            findings,
            bars,
            exempted: verdict.exempted,
            exemptions,
            handovers: handovers(&view),
            notices: verdict
                .notices
                .into_iter()
                .chain(unlisted)
                .chain(evidence.notes())
                .collect(),
            failures,
        }
    }
}

fn denials_depend_on(levels: &Levels) -> Kinds {
    let denying = RuleId::ALL
        .iter()
        .filter(|rule| levels.of(**rule) == Level::Deny);
    // The Namespace can raise any rule, and any HPA's target can be of another kind.
    let always = enum_set!(Kind::Namespace | Kind::Hpa | Kind::ReplicationController | Kind::Other);
    denying.fold(always, |kinds, rule| kinds.union(rule.rule().depends_on))
}

/// A refused `/scale` has an entry of its own, and no rule's finding causes it.
fn complaint(hpa: &Hpa) -> Option<String> {
    let complaint = hpa.status.health.complaint()?;
    (complaint.about != Trouble::ScaleRefused).then(|| complaint.to_string())
}

/// The HPAs whose controller this finding can make complain.
fn suspected<'a>(view: &View<'a>, finding: &Finding) -> impl Iterator<Item = &'a Hpa> {
    let sites = if finding.rule.rule().shows_in_hpa_status {
        Some(finding.fault.sites())
    } else {
        None
    };
    sites
        .into_iter()
        .flatten()
        .filter_map(|site| view.get(&site.object.id).found())
        .map(|hpa| view.acting_hpa(hpa))
}

/// The broken HPAs for which no rule has a cause. A cause that was exempted or turned off is still
/// one.
fn unexplained(view: &View, reported: &[Judged]) -> Vec<Entry> {
    let explained_by = |findings: &[Judged]| -> foldhash::HashSet<Name> {
        let hpas = findings
            .iter()
            .flat_map(|judged| suspected(view, &judged.finding));
        hpas.map(|hpa| hpa.meta.id.name.clone()).collect()
    };
    let explained = explained_by(reported);
    let silenced = LazyCell::new(|| {
        explained_by(
            &Policy::unsparing()
                .judge_at_rest(view, Kinds::empty())
                .findings,
        )
    });
    // KEDA's own error has an entry, and says more.
    let has_failing_scaler = |hpa: &Hpa| {
        let owner = hpa.scaled_object_id().and_then(|id| view.get(&id).found());
        owner.is_some_and(Hpa::is_failing_in_keda)
    };
    let broken = view
        .all::<Hpa>()
        .into_iter()
        .filter(|hpa| !has_failing_scaler(hpa))
        .filter_map(|hpa| Some((&hpa.meta, complaint(hpa)?)));
    broken
        .filter(|(hpa, _)| !explained.contains(&hpa.id.name) && !silenced.contains(&hpa.id.name))
        .map(|(hpa, complaint)| Entry::unexplained(hpa, &complaint))
        .collect()
}
