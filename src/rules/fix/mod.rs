//! A way out of a fault, as data. Its command, and the changes to a file, are made from its edits.

mod command;
mod edit;

pub use edit::{Action, Edit};
pub use edit::{FieldChange, Operation, PathStep};

#[derive(Clone, Debug)]
pub struct Fix {
    /// What to do, as a phrase that starts with a verb.
    pub text: String,
    /// In order. Empty where it takes a decision that only its reader can make.
    pub edits: Vec<Edit>,
    /// It does what the author must have meant, so nobody needs to look at it first.
    pub is_safe: bool,
}

impl Fix {
    pub fn new(text: impl Into<String>, edits: impl IntoIterator<Item = Edit>) -> Self {
        Self {
            text: text.into(),
            edits: edits.into_iter().collect(),
            is_safe: false,
        }
    }

    pub fn safe(self) -> Self {
        Self {
            is_safe: true,
            ..self
        }
    }

    /// One shell line that makes the edits in a cluster.
    pub fn command(&self) -> Option<String> {
        command::of(&self.edits)
    }
}

impl From<String> for Fix {
    fn from(text: String) -> Self {
        Self::new(text, [])
    }
}

impl From<&str> for Fix {
    fn from(text: &str) -> Self {
        Self::new(text, [])
    }
}

/// The texts of alternatives, as one phrase.
pub fn any_of(fixes: &[Fix]) -> String {
    Vec::from_iter(fixes.iter().map(|fix| &*fix.text)).join("; or ")
}
