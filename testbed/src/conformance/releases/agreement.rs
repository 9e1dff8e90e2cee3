//! What can come of one step of a history.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Agreement {
    Admitted,
    FixWorks,
    RolledBack,
    RollbackFailsAlike,
    Denied,
    DeniedAtObject,
    Warned,
    AlreadyBroken,
    Unseen,
    UnseenBroken,
    Policy,
    WrongDenial,
    RollbackDenied,
    UnseenDenied,
    FixFails,
    HalfApplied,
    Differs,
    FalseAlarm,
    WrongReason,
    Miss,
    NoVerdict,
}

impl Agreement {
    /// Each with its row of the report.
    pub const ALL: [(Self, &str); 21] = [
        (Self::Admitted, "Healthy, admitted, and the same objects"),
        (
            Self::FixWorks,
            "kubectl denied on the way, and the first fix gets there",
        ),
        (Self::RolledBack, "Rolled back, to the same objects"),
        (
            Self::RollbackFailsAlike,
            "Helm's rollback fails by itself, guarded or not",
        ),
        (Self::Denied, "Broken, and Helm denied with nothing changed"),
        (
            Self::DeniedAtObject,
            "Broken, and denied at an object where the release cannot tell",
        ),
        (
            Self::Warned,
            "Broken, and warned about where the rules say so",
        ),
        (
            Self::AlreadyBroken,
            "Broken before the step too, and admitted",
        ),
        (Self::Unseen, "Secret unseen: healthy, and admitted"),
        (Self::UnseenBroken, "Secret unseen: broken, and admitted"),
        (
            Self::Policy,
            "Denied by `replicas-overwrite`, for `replicas` beside an HPA",
        ),
        (
            Self::WrongDenial,
            "**Wrong denial**: introduces no fault, but denied",
        ),
        (Self::RollbackDenied, "**Rollback denied**"),
        (
            Self::UnseenDenied,
            "**Denied unseen**: Helm denied, though the guard never saw the Secret",
        ),
        (
            Self::FixFails,
            "**Dead end**: the first fix does not get there",
        ),
        (
            Self::HalfApplied,
            "**Half applied**: Helm denied, but something changed",
        ),
        (
            Self::Differs,
            "**Different objects** from the unguarded run",
        ),
        (
            Self::FalseAlarm,
            "**False alarm**: healthy, but Helm warned that it is not",
        ),
        (
            Self::WrongReason,
            "**Wrong reason**: broken, but denied for something else",
        ),
        (
            Self::Miss,
            "**Miss**: broken, but not denied or rightly warned about",
        ),
        (
            Self::NoVerdict,
            "**No verdict**: the history could not be played",
        ),
    ];

    pub fn is_disagreement(self) -> bool {
        self >= Self::WrongDenial
    }
}
