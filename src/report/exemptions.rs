//! What the audit says of the annotations that lift findings.

use serde::Serialize;

use crate::model::Name;

/// One rule that one object's `hpa-guard.io/ignore` names.
#[derive(Clone, Debug, Serialize)]
pub struct ExemptionRow {
    pub namespace: Name,
    pub kind: Name,
    pub name: Name,
    pub rule: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Name>,
    /// As it was written, so it may be no date.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Name>,
    /// How many findings it lifts now.
    pub lifted: usize,
    /// "lifts 2 findings", or why it lifts nothing.
    pub effect: String,
}

/// An HPA that says that it replaces another, which is still there.
#[derive(Clone, Debug, Serialize)]
pub struct Handover {
    pub namespace: Name,
    pub name: Name,
    pub replaces: Name,
}

impl Handover {
    pub fn advice(&self) -> String {
        let Self {
            namespace,
            name,
            replaces,
        } = self;
        format!(
            "HPA {name} replaces HPA {replaces}, which is still there, so neither scales. Finish \
             it: {}",
            crate::text::shell_line(["kubectl", "delete", "hpa", replaces, "-n", namespace])
        )
    }
}
