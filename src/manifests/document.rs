//! A YAML file that is no manifest: a values file, a baseline, a kustomization.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use super::source_file::{SourceFile, read_up_to_the_limit};
use super::walk::shown;
use super::yaml::{self, Dialect};
use super::{Flaw, locate};
use crate::report::Location;

/// Its documents are merged, as Helm 4 merges those of a values file.
pub struct YamlFile {
    source: SourceFile,
    /// Null for an empty file.
    pub root: Value,
}

impl YamlFile {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = File::open(path)
            .and_then(read_up_to_the_limit)
            .with_context(|| format!("cannot read {}", shown(path)))?;
        let source = SourceFile::new(&shown(path), bytes);
        let mut root = Value::Null;
        for document in source.documents() {
            let describe =
                |Flaw { span, cause, .. }| anyhow!("{}: {cause}", source.position(document, span));
            let parsed =
                yaml::parse(source.text_of(document), Dialect::Settings).map_err(describe)?;
            let roots = parsed.roots.iter().map(yaml::Node::to_json);
            roots
                .filter(|it| !it.is_null())
                .for_each(|it| merge(&mut root, it));
        }
        Ok(Self { source, root })
    }

    /// An error that names the file and the line of the field at `path`.
    pub fn error(&self, path: &[&str], cause: impl std::fmt::Display) -> anyhow::Error {
        let start = || Location::new(self.source.path.clone(), 1, 1);
        anyhow!("{}: {cause}", self.locate(path).unwrap_or_else(start))
    }

    /// In the last document that has the field.
    fn locate(&self, path: &[&str]) -> Option<Location> {
        let mut found = None;
        for document in self.source.documents() {
            let parsed = yaml::parse(self.source.text_of(document), Dialect::Settings).ok()?;
            if let Some(root) = parsed.roots.first()
                && (found.is_none() || root.get(path).is_some())
            {
                let (span, _) = locate::nearest(root, path.iter().copied());
                found = Some(self.source.position(document, span));
            }
        }
        found
    }
}

/// As Helm merges values: maps key by key, and anything else is replaced.
pub(super) fn merge(base: &mut Value, overrides: Value) {
    match (base, overrides) {
        (Value::Object(base), Value::Object(overrides)) => {
            for (key, value) in overrides {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, overrides) => *base = overrides,
    }
}
