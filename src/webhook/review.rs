//! The AdmissionReview envelope. The objects in it stay raw, so one that cannot be read still gets an answer.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::model::{DecodeError, Kind, Name, Object, Text, Workload};
use crate::policy::Change;
use crate::snapshot::Writer;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    #[serde(borrow)]
    api_version: Text<'a>,
    kind: Text<'a>,
    request: Review<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Review<'a> {
    #[serde(borrow)]
    pub uid: Text<'a>,
    kind: Option<GroupVersionKind<'a>>,
    sub_resource: Option<Text<'a>>,
    namespace: Option<Name>,
    operation: Option<Operation>,
    user_info: Option<UserInfo>,
    object: Option<&'a RawValue>,
    old_object: Option<&'a RawValue>,
    dry_run: Option<bool>,
    options: Option<Options>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupVersionKind<'a> {
    #[serde(borrow)]
    group: Text<'a>,
    version: Text<'a>,
    kind: Text<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Operation {
    Create,
    Update,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct UserInfo {
    username: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    field_manager: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("the review has no {0}")]
    Missing(&'static str),
    #[error("{0}: {1}")]
    Invalid(&'static str, DecodeError),
}

impl<'a> Review<'a> {
    /// The error is for the client.
    pub fn parse(body: &'a [u8]) -> Result<Self, String> {
        let text = std::str::from_utf8(body).map_err(|error| error.to_string())?;
        let envelope: Envelope = crate::model::parse(text).map_err(|error| DecodeError::from(error).to_string())?;
        if (&*envelope.api_version, &*envelope.kind) != ("admission.k8s.io/v1", "AdmissionReview") {
            return Err("apiVersion must be admission.k8s.io/v1, and kind AdmissionReview".to_owned());
        }
        if envelope.request.uid.is_empty() {
            return Err("request.uid is empty".to_owned());
        }
        Ok(envelope.request)
    }

    /// The kind, when this creates or updates the object itself in a shape that the model reads.
    pub fn written_kind(&self) -> Option<Kind> {
        let GroupVersionKind { group, version, kind } = self.kind.as_ref()?;
        let kind = Kind::of(group, kind);
        let is_write = matches!(self.operation, Some(Operation::Create | Operation::Update));
        // With `matchPolicy: Equivalent` the API server converts an HPA. One that it did not convert would be misread.
        let readable = kind != Kind::Hpa || **version == *kind.info().version;
        (is_write && readable && self.sub_resource.as_deref().is_none_or(str::is_empty)).then_some(kind)
    }

    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or_default()
    }

    pub fn change(&self, kind: Kind) -> Result<Change, Unreadable> {
        let decode = |field, raw: Option<&RawValue>| {
            let mut object = Object::decode(kind, raw.ok_or(Unreadable::Missing(field))?.get())
                .map_err(|error| Unreadable::Invalid(field, error))?;
            object.meta_mut().namespace = self.namespace().into();
            Ok(object)
        };
        let object = decode("object", self.object)?;
        let stored =
            (self.operation == Some(Operation::Update)).then(|| decode("oldObject", self.old_object)).transpose()?;
        let replicas = |object: &Object| object.get::<Workload>().and_then(|workload| workload.replicas);
        // It matters only when the count changes too, so the hot path never pays for it.
        let changes_template = stored.as_ref().is_some_and(|stored| replicas(stored) != replicas(&object))
            && template(self.object) != template(self.old_object);
        let writer = Writer {
            user: self.user_info.as_ref().and_then(|user| user.username.clone()).unwrap_or_default(),
            manager: self
                .options
                .as_ref()
                .and_then(|options| options.field_manager.clone())
                .filter(|name| !name.is_empty()),
        };
        Ok(Change { object, stored, changes_template, writer, dry_run: self.dry_run.unwrap_or(false) })
    }
}

/// The API server writes equal templates as equal text, but other clients need not.
fn template(object: Option<&RawValue>) -> Option<Value> {
    #[derive(Deserialize)]
    struct Object {
        spec: Spec,
    }
    #[derive(Deserialize)]
    struct Spec {
        template: Value,
    }

    serde_json::from_str::<Object>(object?.get()).ok().map(|object| object.spec.template)
}
