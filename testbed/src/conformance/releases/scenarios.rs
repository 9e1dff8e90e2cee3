//! Helm histories that need several things to meet, which random upgrades seldom bring together.
//!
//! A scenario fixes only those things. Like the rest of the generator, it never says what should
//! come of them.

use super::generate::{BOTH, change, first_release};
use super::history::{Edit, Extra, Metrics, Release, SecretWrite, Step, Storage, Variant};
use crate::conformance::generate::Dice;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scenario {
    Removal,
    NumberLikeString,
    PinnedRollout,
    FailedRevision,
    EditByHand,
    Race,
    StoredElsewhere,
    LostCall,
}

impl Scenario {
    pub fn pick(dice: &mut Dice, variant: Variant) -> Self {
        let mut choices = vec![
            (4, Self::Removal),
            (3, Self::NumberLikeString),
            (3, Self::PinnedRollout),
            (4, Self::FailedRevision),
            (5, Self::EditByHand),
        ];
        // These differ only in what the webhook on Secrets sees.
        if variant != Variant::HookOff {
            choices.extend([
                (2, Self::Race),
                (3, Self::StoredElsewhere),
                (4, Self::LostCall),
            ]);
        }
        dice.weighted(&choices)
    }

    pub fn storage(self, dice: &mut Dice) -> Storage {
        if self == Self::StoredElsewhere {
            return dice.pick(&[Storage::Listed, Storage::Unlisted]);
        }
        dice.weighted(&[(9, Storage::Target), (1, Storage::Listed)])
    }

    pub fn steps(self, dice: &mut Dice, variant: Variant) -> Vec<Step> {
        // A healthy start, so that the history gets as far as its subject.
        let first = Release {
            requests: BOTH,
            autoscaling: true,
            pinned: false,
            ..first_release(dice, variant, true)
        };
        let mut script = Script {
            dice,
            steps: Vec::new(),
            release: first,
        };
        match self {
            Self::Removal => script.removal(),
            Self::NumberLikeString => script.number_like_string(),
            Self::PinnedRollout => script.pinned_rollout(),
            Self::FailedRevision => script.failed_revision(),
            Self::EditByHand => script.edit_by_hand(),
            Self::Race => script.race(),
            Self::StoredElsewhere => script.stored_elsewhere(),
            Self::LostCall => script.lost_call(),
        }
        script.steps
    }
}

struct Script<'a> {
    dice: &'a mut Dice,
    steps: Vec<Step>,
    /// The values that the next revision is rendered from.
    release: Release,
}

impl Script<'_> {
    fn removal(&mut self) {
        (self.release.has_probe, self.release.has_pod_annotation) = (true, true);
        self.install_and_maybe_outgrow_a_pinned_count();
        if self.dice.percent(50) {
            self.release.has_probe = false;
        } else {
            self.release.has_pod_annotation = false;
        }
        self.ship();
        self.maybe_ship_unchanged_or_roll_back();
    }

    fn number_like_string(&mut self) {
        let pairs = [
            ("1.1", "1.10"),
            ("1.1", "1.10"),
            ("1000", "1k"),
            ("07", "7"),
        ];
        let (old, new) = self.dice.pick(&pairs);
        self.release.env = Some(old);
        self.install_and_maybe_outgrow_a_pinned_count();
        self.release.env = Some(new);
        self.ship();
        self.maybe_ship_unchanged_or_roll_back();
    }

    fn pinned_rollout(&mut self) {
        (self.release.kind, self.release.pinned) = ("Rollout", true);
        self.release.replicas = self.dice.weighted(&[(3, 1), (1, 2)]);
        self.ship();
        self.steps.push(Step::ScaleUp);
        self.new_image();
        self.ship();
        if self.dice.percent(50) {
            self.new_image();
            match self.dice.pick(&[0, 1, 2]) {
                0 => self.release.pinned = false,
                1 => self.release.replicas = 3 - self.release.replicas,
                _ => self.random_change(),
            }
            self.ship();
        }
        self.maybe_roll_back(30);
    }

    /// Helm's next upgrade compares with the revision before the failed one.
    fn failed_revision(&mut self) {
        self.release.autoscaling = self.dice.percent(35);
        self.ship();
        let deployed = self.release.clone();

        self.new_image();
        self.release.autoscaling = true;
        self.rename_hpa();
        self.steps.push(Step::Fail(self.release.clone()));
        if self.dice.percent(20) {
            self.steps.push(Step::Rollback);
        }

        self.new_image();
        match self.dice.pick(&[0, 0, 1, 1, 2, 3, 4]) {
            0 => self.rename_hpa(),
            1 => (self.release.autoscaling, self.release.requests) = (false, &["memory"]),
            2 => {
                let tag = self.release.tag;
                self.release = Release { tag, ..deployed };
            }
            3 => self.random_change(),
            _ => {}
        }
        self.ship();
        self.maybe_roll_back(50);
    }

    fn edit_by_hand(&mut self) {
        let edits = [Edit::RecreateHpa, Edit::SetCpuRequest, Edit::Scale];
        let edit = self.dice.pick(&edits);
        if edit != Edit::RecreateHpa {
            self.release.autoscaling = self.dice.percent(40);
        }
        if edit == Edit::SetCpuRequest && !self.release.autoscaling {
            self.release.requests = &["memory"];
        }
        self.release.pinned = edit == Edit::Scale && self.dice.percent(50);
        self.ship();
        self.steps.push(Step::Edit(edit));

        self.new_image();
        self.release.autoscaling = true;
        match edit {
            Edit::RecreateHpa => self.rename_hpa(),
            // Whether the request stays depends on the tool, the kind, and who set it first.
            Edit::SetCpuRequest => self.release.requests = &["memory"],
            Edit::Scale => {}
        }
        self.ship();
        self.maybe_roll_back(40);
    }

    fn race(&mut self) {
        self.ship();
        self.new_image();
        let mut loser = self.release.clone();
        loser.tag += 100;
        if self.dice.percent(30) {
            change(self.dice, &mut loser);
        }
        self.change_in_several_writes();
        let winner = self.release.clone();
        self.steps.push(Step::Race { winner, loser });
        self.maybe_upgrade(40);
        self.maybe_roll_back(40);
    }

    fn stored_elsewhere(&mut self) {
        self.ship();
        self.new_image();
        self.change_in_several_writes();
        self.ship();
        self.maybe_roll_back(70);
        self.maybe_upgrade(60);
    }

    fn lost_call(&mut self) {
        self.maybe_lose_a_call(20);
        self.ship();
        self.new_image();
        self.change_in_several_writes();
        let rolls_back = self.dice.percent(60);
        self.maybe_lose_a_call(if rolls_back { 30 } else { 100 });
        if self.dice.percent(15) {
            self.steps.push(Step::Fail(self.release.clone()));
        } else {
            self.ship();
        }
        if rolls_back {
            self.maybe_lose_a_call(100);
            self.steps.push(Step::Rollback);
        }
        self.maybe_upgrade(70);
    }

    fn install_and_maybe_outgrow_a_pinned_count(&mut self) {
        self.release.pinned = self.dice.percent(80);
        self.release.replicas = self.dice.weighted(&[(4, 2), (1, 1)]);
        self.ship();
        if self.dice.percent(90) {
            self.steps.push(Step::ScaleUp);
        }
    }

    /// A release that changes nothing still sends its pinned count.
    fn maybe_ship_unchanged_or_roll_back(&mut self) {
        if self.dice.percent(30) {
            self.ship();
        } else {
            self.maybe_roll_back(40);
        }
    }

    /// A change whose single writes say something else than the whole release.
    fn change_in_several_writes(&mut self) {
        match self.dice.pick(&[0, 0, 0, 0, 1, 2]) {
            0 => self.rename_hpa(),
            1 => (self.release.requests, self.release.metrics) = (&["memory"], Metrics::Memory),
            _ => (self.release.requests, self.release.autoscaling) = (&["memory"], false),
        }
    }

    fn maybe_upgrade(&mut self, chance: u32) {
        if !self.dice.percent(chance) {
            return;
        }
        self.new_image();
        match self.dice.pick(&[0, 1, 2, 3]) {
            0 => self.rename_hpa(),
            1 => self.release.requests = &[],
            2 => self.release.extra = Some(Extra::SecondHpa),
            _ => self.random_change(),
        }
        self.ship();
    }

    /// The workload keeps its name. An HPA that Helm left behind would lose its target otherwise,
    /// and the guard does not review deletes.
    fn random_change(&mut self) {
        let name = self.release.name.clone();
        change(self.dice, &mut self.release);
        self.release.name = name;
    }

    fn maybe_lose_a_call(&mut self, chance: u32) {
        if self.dice.percent(chance) {
            let writes = [(3, SecretWrite::Create), (2, SecretWrite::FinalUpdate)];
            self.steps.push(Step::LoseCall(self.dice.weighted(&writes)));
        }
    }

    fn maybe_roll_back(&mut self, chance: u32) {
        if self.dice.percent(chance) {
            self.steps.push(Step::Rollback);
        }
    }

    fn new_image(&mut self) {
        self.release.tag += 1;
    }

    fn rename_hpa(&mut self) {
        self.release.hpa = format!("scaler-{}", self.release.tag);
    }

    fn ship(&mut self) {
        self.steps.push(Step::Ship(self.release.clone()));
    }
}
