//! A way out of a fault, as data. Everything that is shown of it is made from its edits.
//!
//! ```text
//!                   ,--facts.rs---> the namespace afterwards --trial.rs--> offered, or not
//! Fix --> Edits ----+--fields.rs--> changes to a manifest: for files, patches and owners
//!                   `--command.rs-> one line for a shell
//! ```

mod command;
mod edit;
mod facts;
mod fields;
mod trial;

pub use command::kubectl;
pub use edit::{Action, Edit};
pub use fields::{FieldChange, Operation, PathStep};
pub use trial::Trial;

use crate::model::Owner;

#[derive(Clone, Debug)]
pub struct Fix {
    /// What to do, as a phrase that starts with a verb.
    pub text: String,
    /// In order. Empty where it takes a decision that only its reader can make.
    pub edits: Vec<Edit>,
    /// It does what the author must have meant, so nobody needs to look at it first.
    pub is_safe: bool,
    /// It cannot be made in the manifest that is being written, so its phrase quotes its command.
    quotes_command: bool,
}

impl Fix {
    pub fn new(text: impl Into<String>, edits: impl IntoIterator<Item = Edit>) -> Self {
        Self {
            text: text.into(),
            edits: edits.into_iter().collect(),
            is_safe: false,
            quotes_command: false,
        }
    }

    pub fn safe(self) -> Self {
        self.safe_if(true)
    }

    pub fn safe_if(self, is_safe: bool) -> Self {
        Self { is_safe, ..self }
    }

    pub fn quoting_command(self) -> Self {
        Self {
            quotes_command: true,
            ..self
        }
    }

    /// For the writer of a manifest, who gets a single line.
    pub fn phrase(&self) -> String {
        match self.command() {
            Some(command) if self.quotes_command => format!("{}: `{command}`", self.text),
            _ => self.text.clone(),
        }
    }

    /// One shell line that makes the edits in a cluster. `None` where an owner would undo them.
    pub fn command(&self) -> Option<String> {
        match self.owner() {
            Some(_) => None,
            None => command::of(&self.edits),
        }
    }

    /// The command, or else what to change at the owner's source.
    pub fn instruction(&self) -> Option<String> {
        let Some(owner) = self.owner() else {
            return self.command();
        };
        let steps = Vec::from_iter(self.edits.iter().map(Edit::in_words)).join("; ");
        let source = owner.source();
        Some(format!(
            "{owner} would undo a patch, so change {source}: {steps}"
        ))
    }

    /// The tool that would undo one of the edits.
    pub fn owner(&self) -> Option<Owner> {
        let mut lasting = self.edits.iter().filter(|edit| edit.belongs_in_source());
        lasting.find_map(|edit| edit.object.owning_tool())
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

/// Alternatives, as one phrase.
pub fn any_of(fixes: &[Fix]) -> String {
    Vec::from_iter(fixes.iter().map(Fix::phrase)).join("; or ")
}
