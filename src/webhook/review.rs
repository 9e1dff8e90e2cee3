//! The AdmissionReview envelope. It is read apart from the objects in it, so one that is unreadable still gets an answer.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::JUDGED;
use crate::model::{DecodeError, Kind, Name, Object, Text, Workload, WorkloadJson};
use crate::policy::Change;
use crate::snapshot::Writer;

pub struct Review<'a> {
    pub uid: Text<'a>,
    pub namespace: Name,
    /// `None` unless it creates or updates an object of a kind that is judged.
    pub write: Option<Write>,
}

pub struct Write {
    pub kind: Kind,
    pub change: Result<Change, Unreadable>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a, O> {
    #[serde(borrow)]
    api_version: Text<'a>,
    kind: Text<'a>,
    request: Request<'a, O>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a, O> {
    #[serde(borrow)]
    uid: Text<'a>,
    kind: Option<GroupVersionKind<'a>>,
    sub_resource: Option<Text<'a>>,
    namespace: Option<Name>,
    operation: Option<Operation>,
    user_info: Option<UserInfo<'a>>,
    object: Option<O>,
    old_object: Option<O>,
    dry_run: Option<bool>,
    options: Option<Options<'a>>,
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
struct UserInfo<'a> {
    #[serde(borrow)]
    username: Option<Text<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options<'a> {
    #[serde(borrow)]
    field_manager: Option<Text<'a>>,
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
        Self::in_one_pass(text).map_or_else(|| Self::in_two_passes(text), Ok)
    }

    /// Reads the envelope first, and then each object as its kind demands.
    fn in_two_passes(text: &'a str) -> Result<Self, String> {
        let envelope = crate::model::parse(text).map_err(|error| DecodeError::from(error).to_string())?;
        let request: Request<&RawValue> = Envelope::open(envelope)?;
        let write = request.written_kind().map(|kind| Write { kind, change: request.decode(kind) });
        Ok(request.into_review(write))
    }

    /// A shortcut for the commonest review, a workload's update that keeps its count. It saves a third of the parsing.
    fn in_one_pass(text: &'a str) -> Option<Self> {
        let head = text.get(..text.floor_char_boundary(256))?;
        (text.len() <= WorkloadJson::LARGEST && head.starts_with('{') && head.contains(r#""group":"apps""#))
            .then_some(())?;
        let mut request: Request<WorkloadJson> = Envelope::open(serde_json::from_str(text).ok()?).ok()?;
        let kind = request.written_kind().filter(|_| request.operation == Some(Operation::Update))?;
        let (object, stored) =
            (request.object.take()?.into_object(kind)?, request.old_object.take()?.into_object(kind)?);
        let change = (replicas(&object) == replicas(&stored)).then(|| request.change(object, Some(stored), false))?;
        Some(request.into_review(Some(Write { kind, change: Ok(change) })))
    }
}

impl<'a, O> Envelope<'a, O> {
    fn open(self) -> Result<Request<'a, O>, &'static str> {
        if (&*self.api_version, &*self.kind) != ("admission.k8s.io/v1", "AdmissionReview") {
            Err("apiVersion must be admission.k8s.io/v1, and kind AdmissionReview")
        } else if self.request.uid.is_empty() {
            Err("request.uid is empty")
        } else if self.request.namespace.as_ref().is_some_and(|namespace| namespace.len() > 63) {
            Err("request.namespace is longer than a namespace's name can be")
        } else {
            Ok(self.request)
        }
    }
}

impl<'a, O> Request<'a, O> {
    fn written_kind(&self) -> Option<Kind> {
        let GroupVersionKind { group, version, kind } = self.kind.as_ref()?;
        let kind = Kind::of(group, kind);
        let is_write = matches!(self.operation, Some(Operation::Create | Operation::Update));
        // With `matchPolicy: Equivalent` the API server converts an HPA. One that it did not convert would be misread.
        let readable = JUDGED.contains(kind) && (kind != Kind::Hpa || **version == *kind.info().version);
        (is_write && readable && self.sub_resource.as_deref().is_none_or(str::is_empty)).then_some(kind)
    }

    fn change(&self, mut object: Object, mut stored: Option<Object>, changes_template: bool) -> Change {
        for object in [&mut object].into_iter().chain(&mut stored) {
            object.meta_mut().namespace = self.namespace.clone().unwrap_or_default();
        }
        let manager = self.options.as_ref().and_then(|options| options.field_manager.as_deref());
        let user = self.user_info.as_ref().and_then(|user| user.username.as_deref());
        let brief = |name| crate::text::shorten(name, 256);
        let writer = Writer {
            user: user.map(brief).unwrap_or_default(),
            manager: manager.filter(|name| !name.is_empty()).map(brief),
        };
        Change { object, stored, changes_template, writer, dry_run: self.dry_run.unwrap_or(false) }
    }

    fn into_review(self, write: Option<Write>) -> Review<'a> {
        Review { uid: self.uid, namespace: self.namespace.unwrap_or_default(), write }
    }
}

impl Request<'_, &RawValue> {
    fn decode(&self, kind: Kind) -> Result<Change, Unreadable> {
        let decode = |field, raw: Option<&RawValue>| {
            Object::decode(kind, raw.ok_or(Unreadable::Missing(field))?.get())
                .map_err(|error| Unreadable::Invalid(field, error))
        };
        let object = decode("object", self.object)?;
        let stored =
            (self.operation == Some(Operation::Update)).then(|| decode("oldObject", self.old_object)).transpose()?;
        // It matters only when the count changes too.
        let changes_template = stored.as_ref().is_some_and(|stored| replicas(stored) != replicas(&object))
            && template(self.object) != template(self.old_object);
        Ok(self.change(object, stored, changes_template))
    }
}

fn replicas(object: &Object) -> Option<i32> {
    object.get::<Workload>()?.replicas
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shortcut_reads_what_the_long_way_reads() {
        let lowered =
            std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/fuzz/seeds/review/deployment.json")).unwrap();
        assert!(Review::in_one_pass(&lowered).is_none());
        let kept = lowered.replace(r#""replicas":5"#, r#""replicas":2"#);
        let [short, long] = [Review::in_one_pass(&kept), Review::in_two_passes(&kept).ok()].map(|review| {
            let Write { kind, change } = review.unwrap().write.unwrap();
            let Change { object, stored, changes_template, writer, dry_run } = change.unwrap();
            (kind, object, stored, changes_template, writer.user, writer.manager, dry_run)
        });
        assert_eq!(short, long);
    }
}
