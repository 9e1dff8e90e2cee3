//! The fixed sets from which labels take their values.

use std::marker::PhantomData;

use prometheus::IntCounterVec;
use strum::{IntoStaticStr, VariantArray};

pub trait Label: Copy + VariantArray + Into<&'static str> {
    fn as_str(self) -> &'static str {
        self.into()
    }
}

impl<L: Copy + VariantArray + Into<&'static str>> Label for L {}

/// The answer to a whole review.
#[derive(Clone, Copy, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Answer {
    Allowed,
    Warned,
    Denied,
    Skipped,
}

/// What a review was judged on.
#[derive(Clone, Copy, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum AnsweredFrom {
    Index,
    Live,
}

/// The outcome of one finding.
#[derive(Clone, Copy, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Denied,
    Warned,
    Audited,
}

/// What a review had to do without.
#[derive(Clone, Copy, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Incomplete {
    Read,
    Object,
    Claim,
}

/// The outcome of trying to take a target's Lease.
#[derive(Clone, Copy, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum LeaseOutcome {
    Held,
    Contested,
    Failed,
}

#[derive(Clone, Copy, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum PreviewOutcome {
    Made,
    Remembered,
    Failed,
}

/// Why a connection or a request was turned away.
#[derive(Clone, Copy, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Refused {
    Connections,
    Handshake,
    Malformed,
    TooLarge,
    TooSlow,
    Busy,
}

/// The purpose of a read from the API server.
#[derive(Clone, Copy, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Purpose {
    Admission,
    Watch,
    Probe,
    Audit,
}

/// One counter for each value of a label, there from the start.
pub struct Counters<L>(IntCounterVec, PhantomData<L>);

impl<L: Label> Counters<L> {
    pub(super) fn new(counters: IntCounterVec) -> Self {
        for label in L::VARIANTS {
            counters.with_label_values(&[label.as_str()]);
        }
        Self(counters, PhantomData)
    }

    pub fn inc(&self, label: L) {
        self.0.with_label_values(&[label.as_str()]).inc();
    }
}
