//! What the diagnoses say of each HPA of a namespace, in the forms that the audits need.

use std::collections::BTreeMap;

use crate::model::{Hpa, Kind};
use crate::report::{Bar, Entry, Topic};
use crate::rules::diagnoses::{BlockerId, Diagnosis};
use crate::scaling::room::{Claim, Growth, Room};
use crate::snapshot::{Snapshot, View};

/// How many HPAs have each root cause.
pub type Blocked = BTreeMap<BlockerId, usize>;

/// It shows nothing where the view has no run-time evidence.
pub(super) fn for_each_diagnosis(view: &View, mut visit: impl FnMut(&Diagnosis)) {
    let Some(runtime) = view.runtime else { return };
    for hpa in view.all::<Hpa>() {
        // A ScaledObject of which KEDA says nothing may just be new.
        let is_stopped = hpa.pause().is_some() || hpa.is_failing_in_keda();
        let has_no_hpa = view.acting_hpa(hpa).meta.id.kind == Kind::ScaledObject;
        if hpa.meta.id.kind == Kind::Hpa || (is_stopped && has_no_hpa) {
            visit(&Diagnosis::of(
                &Snapshot::new(view, &hpa.target, None),
                hpa,
                runtime,
            ));
        }
    }
}

pub(super) fn count(view: &View) -> Blocked {
    let mut blocked = Blocked::new();
    for_each_diagnosis(view, |diagnosis| {
        if let Some(cause) = diagnosis.lasting_cause() {
            *blocked.entry(cause.id).or_default() += 1;
        }
    });
    blocked
}

/// The first cause that the report has in no other form. An HPA's own `behavior` is no fault.
pub(super) fn entry(diagnosis: &Diagnosis) -> Option<Entry> {
    let mut blockers = diagnosis.blockers.iter();
    let blocker = blockers.find(|it| !it.is_repeat && it.id < BlockerId::Behavior)?;
    let hpa = &diagnosis.situation.hpa.meta;
    let message = format!(
        "{} is held back by {}: {}",
        diagnosis.situation.author().id,
        blocker.id,
        blocker.fault.problem
    );
    let explain =
        crate::text::shell_line(["hpa-guard", "explain", &hpa.id.name, "-n", &hpa.namespace]);
    Some(Entry {
        blocker: Some(blocker.id),
        notes: vec![format!("for the whole picture: {explain}")],
        ..Entry::about_hpa(Topic::HpaStuck, hpa, message, blocker.fault.fixes.clone())
    })
}

/// `None` where the target is not there.
pub(super) fn bar(Diagnosis { situation, .. }: &Diagnosis) -> Option<(Bar, Claim)> {
    situation.snapshot.workload.found()?;
    let (hpa, reach) = (situation.hpa, &situation.reach);
    let bar = Bar {
        namespace: hpa.meta.namespace.clone(),
        name: hpa.meta.id.name.clone(),
        min: hpa.min_replicas,
        current: situation.current,
        reachable: reach.replicas(),
        max: hpa.max_replicas,
        cause: reach.limit().map(|ceiling| ceiling.cause.clone()),
        together: reach.replicas(),
        caveats: reach.caveats.clone(),
    };
    Some((bar, situation.claim()))
}

/// Each HPA's reach counts all the free room as its own, so here they divide it.
pub(super) fn share_room(bars: Vec<(Bar, Claim)>) -> Vec<Bar> {
    let (mut bars, claims): (Vec<Bar>, Vec<Claim>) = bars.into_iter().unzip();
    let room = Room::new(&claims);
    let mut ledger = room.ledger(Growth::None);
    ledger.resize(&Vec::from_iter(bars.iter().map(|bar| bar.reachable)));
    for (index, bar) in bars.iter_mut().enumerate() {
        bar.together = ledger.pods(index).placed;
    }
    bars
}
