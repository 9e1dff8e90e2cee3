//! The fixed sets from which labels take their values.

use std::marker::PhantomData;

use prometheus::IntCounterVec;

pub trait Label: Copy + 'static {
    const ALL: &[Self];

    fn as_str(self) -> &'static str;
}

macro_rules! labels {
    ($($(#[$doc:meta])* $name:ident { $($variant:ident = $text:literal),* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum $name { $($variant),* }

        impl Label for $name {
            const ALL: &[Self] = &[$(Self::$variant),*];

            fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text),* }
            }
        }
    )*};
}

labels! {
    /// To a whole review.
    Answer { Allowed = "allowed", Warned = "warned", Denied = "denied", Skipped = "skipped" }
    /// What a review was judged on.
    Basis { Index = "index", Live = "live" }
    /// Of one finding.
    Outcome { Denied = "denied", Warned = "warned", Audited = "audited" }
    /// What a review had to do without.
    Lack { Read = "read", Object = "object", Claim = "claim" }
    ClaimOutcome { Held = "held", Contested = "contested", Failed = "failed" }
    /// Why a connection or a request was turned away.
    Refused {
        Connections = "connections", Handshake = "handshake", Malformed = "malformed",
        TooLarge = "too_large", TooSlow = "too_slow", Busy = "busy"
    }
    /// Of a read from the API server.
    Purpose { Admission = "admission", Watch = "watch", Probe = "probe", Audit = "audit" }
}

/// One counter for each value of a label, there from the start.
pub struct Counters<L>(IntCounterVec, PhantomData<L>);

impl<L: Label> Counters<L> {
    pub(super) fn new(counters: IntCounterVec) -> Self {
        L::ALL.iter().for_each(|label| drop(counters.with_label_values(&[label.as_str()])));
        Self(counters, PhantomData)
    }

    pub fn inc(&self, label: L) {
        self.0.with_label_values(&[label.as_str()]).inc();
    }
}
