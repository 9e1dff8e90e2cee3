//! The `audit` command's verdict on one namespace: the rules' findings beside what its HPAs say themselves.

use std::cell::LazyCell;

use super::load::{Gaps, Loaded};
use crate::model::{Health, Hpa, Kind, Kinds, Meta, Name};
use crate::policy::{Judged, Levels, Mode, Policy};
use crate::report::Entry;
use crate::rules::{Finding, Level, RuleId, Settings};
use crate::snapshot::View;

pub struct Audited {
    pub name: Name,
    /// `None` when the Namespace could not be read.
    pub mode: Option<Mode>,
    pub hpas: usize,
    /// It has no Deployment, StatefulSet or HPA, as far as could be read.
    pub is_empty: bool,
    /// Whether `enforce` would deny nothing here, if it were all written again. `None` when that cannot be told.
    pub ready: Option<bool>,
    pub findings: Vec<Entry>,
    pub exempted: Vec<(RuleId, Meta)>,
    pub notices: Vec<String>,
    pub gaps: Gaps,
}

impl Audited {
    pub fn judge(loaded: &Loaded, policy: &Policy) -> Self {
        let view = loaded.view();
        let (gaps, unread) = (loaded.gaps(&view), loaded.unread(&view));
        let standing = policy.standing(&view, unread);
        let unexplained = unexplained(&view, &standing.findings);
        let entry = |judged: Judged| {
            let hpa_status = suspected(&view, &judged.finding).find_map(complaint).map(str::to_owned);
            Entry { hpa_status, ..Entry::new(judged, |_| None) }
        };
        let findings: Vec<Entry> = standing.findings.into_iter().map(entry).chain(unexplained).collect();

        let denied = findings.iter().any(|entry| entry.level == Level::Deny);
        let may_hide_denials = unread.intersects(denials_rest_on(&policy.levels_in(view.namespace).0));
        Self {
            name: view.namespace.name().clone(),
            mode: (!unread.contains(Kind::Namespace)).then(|| policy.mode(view.namespace)),
            hpas: view.all::<Hpa>().len(),
            is_empty: view.targets().is_empty(),
            ready: (denied || !may_hide_denials).then_some(!denied),
            findings,
            exempted: standing.exempted,
            notices: standing.notices,
            gaps,
        }
    }
}

fn denials_rest_on(levels: &Levels) -> Kinds {
    let denying = RuleId::ALL.iter().filter(|rule| levels.of(**rule) == Level::Deny);
    // The Namespace can raise any rule, and any HPA's target can be of another kind.
    let always = Kinds::of(&[Kind::Namespace, Kind::Hpa, Kind::ReplicationController, Kind::Other]);
    denying.fold(always, |kinds, rule| kinds.union(rule.rule().rests_on))
}

fn complaint(hpa: &Hpa) -> Option<&str> {
    if let Health::Broken(complaint) = &hpa.health { Some(complaint) } else { None }
}

/// The HPAs whose controller this finding can make complain. Sticky sessions, say, harm an HPA in silence.
fn suspected<'a>(view: &View<'a>, finding: &Finding) -> impl Iterator<Item = &'a Hpa> {
    use RuleId::*;
    let shows_in_status = matches!(
        finding.rule,
        DuplicateHpa
            | OverlappingHpa
            | UnscalableTarget
            | MissingRequest
            | MetricTargetMismatch
            | UnusableMetric
            | MetricsUnavailable
            | MissingTarget
            | ForeignPods
    );
    finding.fault.sites().filter(move |_| shows_in_status).filter_map(|site| view.get(&site.object.id).found())
}

/// The broken HPAs for which no rule has a cause. A cause that was exempted or turned off is still one.
fn unexplained(view: &View, reported: &[Judged]) -> Vec<Entry> {
    let explained_by = |findings: &[Judged]| -> foldhash::HashSet<Name> {
        let hpas = findings.iter().flat_map(|judged| suspected(view, &judged.finding));
        hpas.map(|hpa| hpa.meta.id.name.clone()).collect()
    };
    let explained = explained_by(reported);
    let silenced = LazyCell::new(|| {
        let settings = Settings { exemptions_forbidden: true, ..Settings::default() };
        let unsparing = Policy { overrides_forbidden: true, settings, ..Policy::default() };
        explained_by(&unsparing.standing(view, Kinds::NONE).findings)
    });
    let broken = view.all::<Hpa>().into_iter().filter_map(|hpa| Some((&hpa.meta, complaint(hpa)?)));
    broken
        .filter(|(hpa, _)| !explained.contains(&hpa.id.name) && !silenced.contains(&hpa.id.name))
        .map(|(hpa, complaint)| Entry::unexplained(hpa, complaint))
        .collect()
}
