//! Which namespaces have opted in, and whether their labels do what they seem to.

use anyhow::Result;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use super::{Install, Line, cannot};
use crate::model::keys;
use crate::policy::Mode;

#[derive(Default)]
pub struct Census {
    guarded: Vec<(Mode, String)>,
    /// Their label is no mode, so it acts as `warn`.
    misspelt: Vec<String>,
    /// Labelled, but left out by the install.
    excluded: Vec<String>,
}

impl Census {
    pub async fn take(client: &Client, install: &Install) -> Result<Self> {
        let labelled = ListParams::default()
            .labels(keys::MODE)
            .fields("status.phase=Active");
        let namespaces = Api::<Namespace>::all(client.clone())
            .list_metadata(&labelled)
            .await;
        let mut census = Self::default();
        for namespace in namespaces.map_err(cannot("list the namespaces"))? {
            let name = namespace.name_any();
            let label = namespace
                .labels()
                .get(keys::MODE)
                .map_or("", String::as_str);
            let never_judged = name == "kube-system" || name == install.service.namespace;
            match Mode::named(label) {
                Some(Mode::Off) => {}
                _ if never_judged || install.webhook_for(namespace.labels()).is_none() => {
                    census.excluded.push(name)
                }
                Some(mode) => census.guarded.push((mode, name)),
                None => {
                    census.misspelt.push(format!("{name} ({label:?})"));
                    census.guarded.push((Mode::Warn, name));
                }
            }
        }
        Ok(census)
    }

    pub fn in_mode(&self, wanted: Mode) -> Vec<&str> {
        self.guarded
            .iter()
            .filter(|(mode, _)| *mode == wanted)
            .map(|(_, name)| name.as_str())
            .collect()
    }

    pub fn check(&self) -> Vec<Line> {
        let mut lines = Vec::new();
        for mode in [Mode::Enforce, Mode::Warn, Mode::Audit] {
            let names = self.in_mode(mode);
            lines.extend(
                (!names.is_empty())
                    .then(|| Line::passed(format!("{}: {}", mode.as_str(), some_of(&names)))),
            );
        }
        if self.guarded.is_empty() {
            let advice = format!(
                "Start with `kubectl label namespace NAME {}=audit`.",
                keys::MODE
            );
            lines.push(Line::warning(
                "none has opted in, so nothing is guarded",
                advice,
            ));
        }
        if !self.misspelt.is_empty() {
            let text = format!("an unknown mode acts as warn: {}", some_of(&self.misspelt));
            lines.push(Line::warning(text, "Use enforce, warn, audit or off."));
        }
        if !self.excluded.is_empty() {
            let advice = "kube-system, the guard's own namespace and those that the install \
                          excludes are never judged.";
            lines.push(Line::warning(
                format!("labelled to no effect: {}", some_of(&self.excluded)),
                advice,
            ));
        }
        lines
    }
}

pub(super) fn some_of(names: &[impl AsRef<str>]) -> String {
    const MOST: usize = 8;
    let shown = Vec::from_iter(names.iter().take(MOST).map(AsRef::as_ref)).join(", ");
    match names.len().saturating_sub(MOST) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
