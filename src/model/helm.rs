//! What the guard remembers of a Helm release between its revisions.
//!
//! Helm applies the difference between two revisions, and its Secret shows only the new one. So
//! when a revision ends, the guard records an outline of it. The JSON of these types is a stored
//! format.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Declared, Digest, Meta};

/// The revision that Helm will compare the next upgrade with.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RecordedRevision {
    pub number: u32,
    /// The newest revision that the guard saw end. Any after `number` failed.
    pub last_ended: u32,
    /// Of the time of the install, which tells this release from an earlier one of its name.
    pub install: Digest,
    /// Otherwise it failed, and Helm uses it only because no revision is deployed.
    pub is_deployed: bool,
    pub is_server_side: bool,
    /// By [`Meta::digest`].
    pub objects: BTreeMap<Digest, Outline>,
}

/// What one manifest sets, without its content.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outline {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// Of the pod template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<Digest>,
    /// Of the path of each field, and for a custom resource also of each path with its value.
    /// `None` for a kind that is not judged, and in a release too large to record in full.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fields: Option<BTreeSet<Digest>>,
}

/// What a Secret says of its own revision.
#[derive(Clone, Copy, Debug)]
pub struct RevisionId {
    pub number: u32,
    pub install: Digest,
    pub is_rollback: bool,
}

impl RecordedRevision {
    pub fn outline(&self, object: &Meta) -> Option<&Outline> {
        self.objects.get(&object.digest())
    }

    /// The proof that this revision's manifest of `workload` sets `spec.replicas`.
    pub fn declared(&self, workload: &Meta) -> Option<Declared> {
        self.declared_in(self.outline(workload)?)
    }

    /// The same for every workload, by [`Meta::digest`].
    pub fn declared_counts(&self) -> impl Iterator<Item = (Digest, Declared)> {
        let objects = self.objects.iter();
        objects.filter_map(|(workload, outline)| Some((*workload, self.declared_in(outline)?)))
    }

    fn declared_in(&self, outline: &Outline) -> Option<Declared> {
        Some(Declared::InRelease {
            replicas: outline.replicas?,
            is_server_side: self.is_server_side,
        })
    }

    /// Whether Helm compares `next` with this one. It may not, if the guard has missed a revision.
    pub fn precedes(&self, next: RevisionId) -> bool {
        // An upgrade starts from the deployed revision, and a rollback from the newest.
        let starts_here = !next.is_rollback || self.number == self.last_ended;
        starts_here
            && self.install == next.install
            && self.last_ended.checked_add(1) == Some(next.number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_holds_only_for_the_very_next_revision_of_its_install() {
        let record = RecordedRevision {
            number: 2,
            last_ended: 3,
            ..RecordedRevision::default()
        };
        let next = RevisionId {
            number: 4,
            install: record.install,
            is_rollback: false,
        };
        assert!(record.precedes(next));
        for other in [
            RevisionId { number: 5, ..next },
            RevisionId { number: 3, ..next },
            RevisionId {
                install: Digest::of("another day"),
                ..next
            },
            RevisionId {
                is_rollback: true,
                ..next
            },
        ] {
            assert!(!record.precedes(other), "{other:?}");
        }
    }
}
