//! Borrowed views of the JSON that all kinds share. Whatever is not named here is skipped unparsed.

use std::borrow::{Borrow, Cow};
use std::collections::BTreeMap;
use std::ops::Deref;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::meta::{Exemption, keys};
use super::{Kind, Labels, Meta, Name, ObjectRef};

/// A JSON string, borrowed unless it holds an escape.
#[derive(Debug, Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(transparent)]
pub struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Text<'_> {
    fn borrow(&self) -> &str {
        self
    }
}

/// Labels or annotations whose values are decoded only on request: annotations can be huge.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct LazyMap<'a>(#[serde(borrow)] BTreeMap<Text<'a>, &'a RawValue>);

impl<'a> LazyMap<'a> {
    pub fn get(&self, key: &str) -> Option<Text<'a>> {
        self.0.get(key).map(|raw| text_of(raw))
    }

    /// The value as it stands in the JSON, quoted and escaped.
    pub fn raw(&self, key: &str) -> Option<&'a str> {
        self.0.get(key).map(|raw| raw.get())
    }

    /// The entries whose key holds one of `markers`.
    pub fn keep(&self, markers: &[&str]) -> Labels {
        /// Longer values are embedded files, not settings.
        const LONGEST: usize = 2048;
        self.0
            .iter()
            .filter(|(key, raw)| raw.get().len() <= LONGEST && markers.iter().any(|marker| key.contains(marker)))
            .map(|(key, raw)| (Name::new(&**key), Name::new(&*text_of(raw))))
            .collect()
    }
}

/// A file may hold an unquoted `true` or `100` where the API wants a string.
fn text_of(raw: &RawValue) -> Text<'_> {
    serde_json::from_str(raw.get()).unwrap_or(Text(Cow::Borrowed(raw.get())))
}

/// An object of any kind, with its own shape of `spec` and `status`.
#[derive(Deserialize)]
pub struct Wire<'a, Spec, Status = IgnoredAny> {
    #[serde(borrow, default)]
    pub metadata: Metadata<'a>,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata<'a> {
    pub name: Name,
    pub namespace: Name,
    pub uid: Name,
    pub creation_timestamp: Option<Name>,
    pub deletion_timestamp: Option<IgnoredAny>,
    #[serde(borrow)]
    pub labels: LazyMap<'a>,
    #[serde(borrow)]
    pub annotations: LazyMap<'a>,
    pub owner_references: Vec<Reference>,
    pub managed_fields: Vec<ManagedFields>,
}

impl Metadata<'_> {
    pub fn meta(&self, kind: Kind) -> Meta {
        Meta {
            id: ObjectRef::new(kind, self.name.clone()),
            namespace: self.namespace.clone(),
            uid: self.uid.clone(),
            owner: self.owner_references.iter().find(|owner| owner.controller).map(|owner| owner.resolve().into()),
            exemption: self
                .annotations
                .get(keys::IGNORE)
                .map(|rules| Exemption::new(&rules, self.annotations.get(keys::IGNORE_REASON).as_deref()).into()),
        }
    }

    pub fn all_labels(&self) -> Labels {
        self.labels.keep(&[""])
    }
}

/// An owner reference, a `scaleTargetRef`, or any of their look-alikes.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    pub api_version: Name,
    pub kind: Name,
    pub name: Name,
    pub controller: bool,
}

impl Reference {
    pub fn resolve(&self) -> ObjectRef {
        ObjectRef::resolve(&self.api_version, &self.kind, self.name.clone())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ManagedFields {
    pub manager: Name,
    pub operation: Name,
    pub subresource: Name,
    fields_v1: OwnedFields,
}

impl ManagedFields {
    pub fn owns_replicas(&self) -> bool {
        self.fields_v1.spec.replicas.is_some()
    }
}

#[derive(Default, Deserialize)]
struct OwnedFields {
    #[serde(default, rename = "f:spec")]
    spec: OwnedSpec,
}

#[derive(Default, Deserialize)]
struct OwnedSpec {
    #[serde(rename = "f:replicas")]
    replicas: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Conditions {
    pub conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    pub r#type: Name,
    pub status: Name,
    pub reason: Name,
    pub message: Name,
}
