//! Plays one history in both namespaces, step by step.
//!
//! A history ends at the first step that stays denied, since the namespaces differ from then on.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::agreement::Agreement;
use super::helm_proxy::Race;
use super::history::{Edit, History, Release, SecretWrite, Step, Storage, Variant};
use super::judge::{Change, Sight};
use super::manifests::hpa;
use super::record::Record;
use super::replicas::Checkpoint;
use super::site::Site;
use super::stage::Stage;
use super::tool::{delete, failed_at_hook};
use crate::Outcome;
use crate::conformance::Cause;
use crate::conformance::setup::is_hpa;

/// On an overloaded machine a review can run out of time. That is no verdict, so the history is
/// played afresh.
const ATTEMPTS: usize = 3;
/// How many fixes a kubectl user follows for one step.
const FIXES: usize = 3;

pub(super) fn play(stage: &Stage, history: &History) -> Record {
    let mut retries = 0;
    loop {
        let mut record = Record {
            retries,
            ..Record::default()
        };
        let Err(error) = Player::play(stage, history, &mut record) else {
            return record;
        };
        retries += 1;
        if !record.is_inconclusive || retries == ATTEMPTS {
            record.agreements.push(Agreement::NoVerdict);
            record.transcript.push(format!("  error: {error:#}"));
            return record;
        }
    }
}

struct Player<'a> {
    history: &'a History,
    record: &'a mut Record,
    guarded: Site<'a>,
    unguarded: Site<'a>,
    /// The release of each revision so far, the current one last.
    releases: Vec<&'a Release>,
    /// Why the controller cannot scale the unguarded namespace now.
    causes: Vec<Cause>,
    /// The write of the present step that does not reach the guard.
    lost_call: Option<SecretWrite>,
    /// Whether the guard saw all of the revision that Helm's next upgrade compares with.
    saw_deployed_revision: bool,
    /// Whether the objects may differ from the current release.
    has_drifted: bool,
}

impl<'a> Player<'a> {
    fn play(stage: &'a Stage, history: &'a History, record: &'a mut Record) -> Result<()> {
        let first = history.steps.iter().find_map(Step::release);
        let release = first.context("a history needs an install")?;
        let suffix = format!("{}-{}", history.index, record.retries);
        let mut player = Self {
            guarded: Site::create(stage, format!("guarded-{suffix}"), release.kind)?,
            unguarded: Site::create(stage, format!("unguarded-{suffix}"), release.kind)?,
            history,
            record,
            releases: Vec::new(),
            causes: Vec::new(),
            lost_call: None,
            saw_deployed_revision: true,
            has_drifted: false,
        };
        player.guarded.store_releases_in(history.storage);
        if !matches!(history.steps[0], Step::Inherit(_)) {
            player.guarded.enforce(history.variant)?;
        }
        for step in &history.steps {
            player.record.transcript.push(format!("{step:?}"));
            let Some(agreement) = player.step(step)? else {
                continue;
            };
            player.note("outcome", &format!("{agreement:?}"));
            player.record.agreements.push(agreement);
            let is_denied = matches!(
                agreement,
                Agreement::Denied | Agreement::DeniedAtObject | Agreement::Policy
            );
            if is_denied || agreement.is_disagreement() {
                break;
            }
            player.track_revision(step, agreement)?;
        }
        Ok(())
    }

    /// `None` for a step that the guard has no say in.
    fn step(&mut self, step: &'a Step) -> Result<Option<Agreement>> {
        match step {
            Step::Ship(release) | Step::Fail(release) | Step::FailAtomically(release) => {
                return self.ship(step, release).map(Some);
            }
            Step::Race { winner, loser } => return self.race(step, winner, loser).map(Some),
            Step::Rollback => return self.roll_back().map(Some),
            Step::Inherit(release) => {
                for site in [&self.unguarded, &self.guarded] {
                    self.history.tool.ship(site, None, release)?.ok()?;
                }
                self.ask_controller()?;
                self.guarded.settle()?;
                self.guarded.enforce(self.history.variant)?;
                self.releases.push(release);
                self.saw_deployed_revision = false;
            }
            Step::Edit(edit) => self.edit(*edit)?,
            Step::LoseCall(write) => {
                self.lost_call = Some(*write);
                self.guarded.with_route(|route| route.lose = Some(*write));
            }
            Step::ScaleUp if self.causes.is_empty() => {
                self.unguarded.add_load();
                self.guarded.add_load();
                self.unguarded.settle_at_maximum()?;
                self.guarded.settle_at_maximum()?;
            }
            Step::ScaleUp => self.note("skipped", "the controller cannot scale"),
        }
        Ok(None)
    }

    /// Notes what the guard has been shown, after a step that went through.
    fn track_revision(&mut self, step: &Step, agreement: Agreement) -> Result<()> {
        let is_pending = self.guarded.with_route(|route| route.lose.is_some());
        ensure!(!is_pending, "Helm never made the write that was to be lost");
        if self.lost_call.take().is_some() || agreement == Agreement::RollbackFailsAlike {
            self.saw_deployed_revision = false;
        } else if !matches!(step, Step::Fail(_)) {
            self.saw_deployed_revision = true;
        }
        Ok(())
    }

    fn sight(&self) -> Sight {
        let history = self.history;
        if history.tool.helm().is_none() {
            return Sight::SingleWrites;
        }
        if history.variant == Variant::HookOff
            || history.storage == Storage::Unlisted
            || self.lost_call == Some(SecretWrite::Create)
        {
            return Sight::Unseen;
        }
        if !self.saw_deployed_revision {
            return Sight::SecretOnly;
        }
        Sight::Whole
    }

    fn edit(&mut self, edit: Edit) -> Result<()> {
        let release = self.releases.last().context("nothing to edit")?;
        edit.apply(&self.unguarded, release)?;
        edit.apply(&self.guarded, release)?;
        self.has_drifted = true;
        // The HPAs answer the edit in both namespaces before the next step.
        self.ask_controller()?;
        self.guarded.complaints()?;
        self.guarded.settle()
    }

    /// The loser changes nothing, so it runs only in the guarded namespace.
    fn race(&mut self, step: &Step, winner: &'a Release, loser: &Release) -> Result<Agreement> {
        self.guarded
            .with_route(|route| route.race = Race::AwaitingLoser);
        let from = self.releases.last().copied();
        let lost = self.history.tool.ship(&self.guarded, from, loser)?;
        let is_held = self
            .guarded
            .with_route(|route| matches!(route.race, Race::AwaitingWinner(_)));
        ensure!(is_held, "the loser sent no Secret: {lost}");

        let agreement = self.ship(step, winner)?;
        let race = self
            .guarded
            .with_route(|route| std::mem::take(&mut route.race));
        if let Race::Over(status) = race {
            self.note("loser", &status.to_string());
        }
        Ok(agreement)
    }

    /// Runs an install or an upgrade in both namespaces, and returns the guarded run.
    ///
    /// Where the guarded upgrade rolls back by itself, the unguarded one succeeds and is rolled
    /// back later, so that the controller can judge the release first.
    fn run_in_both(&self, step: &Step, release: &Release) -> Result<Outcome> {
        let (tool, from) = (self.history.tool, self.releases.last().copied());
        if let Step::Fail(_) = step {
            let unguarded = tool.fail(&self.unguarded, release)?;
            ensure!(failed_at_hook(&unguarded), "{unguarded}");
            return tool.fail(&self.guarded, release);
        }
        tool.ship(&self.unguarded, from, release)?.ok()?;
        if let Step::FailAtomically(_) = step {
            return tool.fail_atomically(&self.guarded, release);
        }
        tool.ship(&self.guarded, from, release)
    }

    fn ship(&mut self, step: &Step, release: &'a Release) -> Result<Agreement> {
        let (tool, from) = (self.history.tool, self.releases.last().copied());
        let (before, stored) = (self.causes.clone(), self.guarded.snapshot()?);
        let checkpoint = Checkpoint::take(&self.unguarded)?;
        let guarded_counts = Checkpoint::take(&self.guarded)?.counts();
        let mut outcome = self.run_in_both(step, release)?;
        let mut guard = self.record.hear(&outcome)?;

        let mut overwrites_replicas = false;
        if tool.helm().is_some() && guard.denies("replicas-overwrite") {
            self.record.is_inconclusive = guarded_counts != checkpoint.counts();
            ensure!(
                !self.record.is_inconclusive,
                "the HPAs had set different counts"
            );
            overwrites_replicas = checkpoint.was_overwritten(&self.unguarded)?;
            self.note(
                "unguarded",
                &format!("overwrites the count: {overwrites_replicas}"),
            );
        }
        self.ask_controller()?;
        self.releases.push(release);
        let after = self.causes.clone();
        let change = Change {
            variant: self.history.variant,
            sight: self.sight(),
            from,
            to: release,
            before: &before,
            after: &after,
            has_drifted: self.has_drifted,
            overwrites_replicas,
        };
        self.note("sight", &format!("{:?}", change.sight));

        let mut followed = 0;
        while tool.helm().is_none() && !change.is_denied_for_its_fault(&guard) {
            let mut denials = guard.denials.iter();
            let Some(denial) = denials.find(|denial| !change.is_policy(denial)) else {
                break;
            };
            if followed == FIXES || !self.follow_first_fix(denial, &change)? {
                return Ok(Agreement::FixFails);
            }
            followed += 1;
            self.guarded.settle()?;
            outcome = tool.ship(&self.guarded, from, release)?;
            let mut heard = self.record.hear(&outcome)?;
            heard.warnings.append(&mut guard.warnings);
            guard = heard;
        }

        if !guard.denials.is_empty() {
            if outcome.stderr.contains("while rolling back") {
                return Ok(Agreement::RollbackDenied);
            }
            return Ok(change.denied(&guard, self.guarded.snapshot()? == stored));
        }
        ensure!(outcome.success || failed_at_hook(&outcome), "{outcome}");
        let rolls_back = matches!(step, Step::FailAtomically(_));
        if rolls_back {
            ensure!(outcome.stderr.contains("has been rolled back"), "{outcome}");
            tool.roll_back(&self.unguarded, release)?.ok()?;
        }
        if !self.has_same_objects()? {
            return Ok(Agreement::Differs);
        }
        Ok(match change.admitted(&guard) {
            Agreement::Admitted if followed > 0 => Agreement::FixWorks,
            // The warning is about the broken release that Helm went back to.
            Agreement::FalseAlarm if rolls_back && !before.is_empty() => Agreement::RolledBack,
            agreement if rolls_back && !agreement.is_disagreement() => Agreement::RolledBack,
            agreement => agreement,
        })
    }

    fn roll_back(&mut self) -> Result<Agreement> {
        let tool = self.history.tool;
        let [.., previous, current] = self.releases[..] else {
            bail!("nothing to roll back to");
        };
        self.releases.push(previous);
        let unguarded = tool.roll_back(&self.unguarded, current)?;
        let outcome = tool.roll_back(&self.guarded, current)?;
        let guard = self.record.hear(&outcome)?;
        self.ask_controller()?;
        if !guard.denials.is_empty() {
            return Ok(Agreement::RollbackDenied);
        }
        ensure!(
            outcome.success == unguarded.success,
            "{unguarded}\n{outcome}"
        );
        if !self.has_same_objects()? {
            return Ok(Agreement::Differs);
        }
        // Helm refuses to go back to an object that a failed revision left behind.
        if !unguarded.success {
            ensure!(unguarded.stderr.contains("with the name"), "{unguarded}");
            self.note("unguarded", unguarded.stderr.trim_end());
            self.has_drifted = true;
            return Ok(Agreement::RollbackFailsAlike);
        }
        Ok(Agreement::RolledBack)
    }

    /// Does what the denial's first fix says, short of applying again. False if the fix is none
    /// that leads to the manifests as they are.
    fn follow_first_fix(&mut self, denial: &str, change: &Change) -> Result<bool> {
        let (_, fix) = denial.split_once("Fix: ").context("a denial has no fix")?;
        let mut hpas = Vec::new();
        // Whoever is removing the HPA takes the fix that says so, wherever it stands.
        let dropped = change.from.map(|from| from.dropped_by(change.to));
        let is_removing = dropped.iter().flatten().any(is_hpa);
        let removal = "if you are removing the HPA, delete it first";
        if (fix.starts_with(removal) || (is_removing && fix.contains(removal)))
            && let Some((_, command)) = fix.split_once("`kubectl delete hpa/")
            && let Some((names, _)) = command.split_once(" -n ")
        {
            hpas.extend(names.split(' ').map(|name| hpa(name, &Value::Null)));
        } else if fix.starts_with("keep one HPA with all the metrics") {
            hpas = dropped.unwrap_or_default();
            hpas.retain(is_hpa);
        } else if !fix.starts_with("set ") {
            return Ok(false);
        }
        for hpa in &hpas {
            self.note("fix", &format!("delete HPA {}", hpa["metadata"]["name"]));
            delete(&self.guarded, hpa)?;
        }
        self.note("fix", "apply again");
        Ok(true)
    }

    fn ask_controller(&mut self) -> Result<()> {
        self.unguarded.settle()?;
        self.causes.clear();
        for complaint in self.unguarded.complaints()? {
            self.note("controller", &complaint.message);
            self.causes.push(complaint.cause);
        }
        if self.causes.is_empty() {
            self.note("controller", "no complaint");
        }
        Ok(())
    }

    /// Also waits for the guarded pods, which the guard reads as evidence in the next step.
    fn has_same_objects(&mut self) -> Result<bool> {
        self.guarded.settle()?;
        let (guarded, unguarded) = (self.guarded.snapshot()?, self.unguarded.snapshot()?);
        let names: BTreeSet<_> = guarded.keys().chain(unguarded.keys()).collect();
        for name in names {
            if guarded.get(name) == unguarded.get(name) {
                continue;
            }
            for (side, objects) in [("guarded", &guarded), ("unguarded", &unguarded)] {
                let spec = objects.get(name).map_or("absent".into(), Value::to_string);
                self.note(side, &format!("{name}: {spec}"));
            }
        }
        Ok(guarded == unguarded)
    }

    fn note(&mut self, who: &str, text: &str) {
        self.record.note(who, text);
    }
}
