//! From the body of a call to what the guard is asked to judge.

mod envelope;
mod texts;

use memchr::memmem;

use self::envelope::{Envelope, GroupVersionKind, Operation, Request, Sent};
use self::texts::Texts;
use crate::admission::{self, ReleaseRequest, Unreadable, WriteRequest};
use crate::cluster::{Attempt, Index};
use crate::manifests::{ReleaseSecret, Status};
use crate::model::{Kind, Object, Workload};
use crate::policy::Change;
use crate::snapshot::Writer;
use crate::text::shorten;

pub struct Review {
    pub uid: String,
    pub request: admission::Request,
}

/// What the guard brings to the reading of a review.
#[derive(Clone, Copy, Default)]
pub struct Context<'a> {
    pub index: Option<&'a Index>,
    pub previews_pods: bool,
}

impl Review {
    /// The error is for the client.
    pub fn parse(body: &[u8], context: Context) -> Result<Self, String> {
        let text = std::str::from_utf8(body).map_err(|error| error.to_string())?;
        // Half of a review is the stored object. For a new image, the index has its facts.
        if let Some(half) = without_old_object(text)
            && let Ok(review) = Self::of_text(&half, context)
            && matches!(&review.request, admission::Request::Write(it) if it.change.is_ok())
        {
            return Ok(review);
        }
        let index = None;
        Self::of_text(text, Context { index, ..context })
    }

    fn of_text(text: &str, context: Context) -> Result<Self, String> {
        let Envelope {
            api_version,
            kind,
            mut request,
        } = Envelope::parse(text).map_err(|error| error.to_string())?;
        if (&*api_version, &*kind) != ("admission.k8s.io/v1", "AdmissionReview") {
            return Err("apiVersion must be admission.k8s.io/v1, and kind AdmissionReview".into());
        }
        if request.uid.is_empty() {
            return Err("request.uid is missing or empty".into());
        }
        if request.namespace.len() > 63 {
            return Err("request.namespace is longer than a namespace's name can be".into());
        }
        let judged = match request.judged_kind() {
            Some(kind) => admission::Request::Write(request.take_write(kind, text, context)),
            None => request
                .release()
                .map_or(admission::Request::Other, admission::Request::Release),
        };
        Ok(Self {
            uid: String::from(&*request.uid),
            request: judged,
        })
    }
}

/// For an update as the API server writes it. No string can hold either marker, and a cut at a
/// key inside an object leaves no valid JSON.
fn without_old_object(review: &str) -> Option<String> {
    const LARGEST: usize = 256 << 10;
    let review = Some(review).filter(|it| it.len() <= LARGEST)?;
    let start = memmem::find(review.as_bytes(), br#","oldObject":{"#)?;
    let (head, rest) = review.split_at_checked(start)?;
    let end = memmem::rfind(rest.as_bytes(), br#"},"dryRun":"#)?;
    Some([head, rest.get(end + 1..)?].concat())
}

impl Request<'_> {
    /// Whether it creates or updates an object itself, and not one of its subresources.
    fn is_write(&self) -> bool {
        matches!(self.operation, Some(Operation::Create | Operation::Update))
            && self.sub_resource.is_empty()
    }

    fn is_update(&self) -> bool {
        self.operation == Some(Operation::Update)
    }

    fn release(&self) -> Option<ReleaseRequest> {
        let GroupVersionKind { group, kind, .. } = self.kind.as_ref()?;
        if !self.is_write() || (&**group, &**kind) != ("", "Secret") {
            return None;
        }
        let decode = |sent: &Option<Sent>| match sent {
            Some(Sent::Text(secret)) => ReleaseSecret::decode(secret.get()),
            _ => None,
        };
        let secret = decode(&self.object)?;
        let is_rollback = |secret: &ReleaseSecret| secret.status == Status::RollingBack;
        Some(ReleaseRequest {
            namespace: self.namespace.clone(),
            is_rollback: is_rollback(&secret)
                || decode(&self.old_object).is_some_and(|old| is_rollback(&old)),
            secret: secret.into(),
            is_create: !self.is_update(),
            user: self.writer().user,
            dry_run: self.dry_run,
        })
    }

    fn judged_kind(&self) -> Option<Kind> {
        let GroupVersionKind {
            group,
            version,
            kind,
        } = self.kind.as_ref()?;
        let kind = Kind::of(group, kind);

        // With `matchPolicy: Equivalent` the API server converts an HPA. One that it did not
        // convert would be misread.
        let is_unconverted = kind == Kind::Hpa && **version != *kind.info().version;
        (kind.is_judged() && self.is_write() && !is_unconverted).then_some(kind)
    }

    fn take_write(&mut self, kind: Kind, review: &str, context: Context) -> WriteRequest {
        let Context {
            index,
            previews_pods,
        } = context;
        let (mut change, mut attempt) = (self.take_change(kind, index), Attempt::default());
        let mut manifest = None;
        if let Ok(change) = &mut change {
            change.counts_mutator_inputs = previews_pods;
        }
        if let Ok(change) = &mut change
            && !change.is_neutral()
        {
            let texts = Texts::of(review);
            if previews_pods && change.object.get::<Workload>().is_some() {
                manifest = texts.object.map(|text| text.get().to_owned());
            }
            attempt = texts.attempt(self.is_update());
            if change.counts().is_some() {
                change.templates = texts.changed_templates().map(Into::into);
            }
        }
        WriteRequest {
            namespace: self.namespace.clone(),
            kind,
            change,
            attempt,
            manifest,
        }
    }

    fn take_change(&mut self, kind: Kind, index: Option<&Index>) -> Result<Change, Unreadable> {
        let (object, old_object) = (self.object.take(), self.old_object.take());
        let object = self.facts(kind, "object", object)?;
        let stored = match (old_object, index) {
            _ if !self.is_update() => None,
            (None, Some(index)) => Some(
                index
                    .twin_of(&object)
                    .ok_or(Unreadable::Missing("oldObject"))?,
            ),
            (old_object, _) => Some(self.facts(kind, "oldObject", old_object)?),
        };
        Ok(Change {
            dry_run: self.dry_run,
            ..Change::new(object, stored, self.writer())
        })
    }

    fn facts(
        &self,
        kind: Kind,
        field: &'static str,
        sent: Option<Sent>,
    ) -> Result<Object, Unreadable> {
        let decoded = match sent.ok_or(Unreadable::Missing(field))? {
            Sent::Decoded(decoded) => decoded,
            Sent::Text(json) => Object::decode(kind, json.get()),
        };
        let mut object = decoded.map_err(|error| Unreadable::Invalid(field, error))?;
        object.meta_mut().namespace = self.namespace.clone();
        Ok(object)
    }

    fn writer(&self) -> Writer {
        let manager = &self.options.field_manager;
        Writer {
            user: shorten(&self.user_info.username, 256),
            manager: (!manager.is_empty()).then(|| shorten(manager, 256)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::Environment;

    const KIND: &str = r#""kind": {"group": "apps", "version": "v1", "kind": "Deployment"}"#;

    /// The object's facts or the cause of their absence, when the kind comes before the object and
    /// when it comes after. The fields that follow the object must be read either way.
    fn read_in_both_orders(object: &str) -> [Result<Object, String>; 2] {
        let object = format!(r#""object": {object}"#);
        [format!("{KIND}, {object}"), format!("{object}, {KIND}")].map(|fields| {
            let body = format!(
                r#"{{"request": {{{fields}, "operation": "CREATE", "namespace": "shop", "uid": "7"}},
                    "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}}"#
            );
            let review = Review::parse(body.as_bytes(), Context::default()).unwrap();
            let admission::Request::Write(write) = review.request else {
                panic!("no write: {body}");
            };
            assert_eq!((&*review.uid, &*write.namespace), ("7", "shop"));
            let object = write.change.map(|change| change.object);
            object.map_err(|error| error.to_string())
        })
    }

    #[test]
    fn the_order_of_the_fields_changes_nothing() {
        let [first, second] =
            read_in_both_orders(r#"{"metadata": {"name": "web"}, "spec": {"replicas": 3}}"#);
        assert_eq!(first, second);
        assert_eq!(first.unwrap().id().name, "web");
    }

    #[test]
    fn only_the_stored_object_is_cut_out_of_a_review() {
        let review = |object: &str, old: &str| {
            format!(
                r#"{{"request":{{"object":{object}{old},"dryRun":true,"options":{{"kind":"UpdateOptions","dryRun":["All"]}}}}}}"#
            )
        };
        let quoted = r#"{"a":",\"oldObject\":{},\"dryRun\":"}"#;
        let old = r#","oldObject":{"spec":{},"dryRun":1}"#;
        assert_eq!(
            without_old_object(&review(quoted, old)),
            Some(review(quoted, ""))
        );
        assert_eq!(
            without_old_object(&review("{}", r#","oldObject":null"#)),
            None
        );

        let nested = without_old_object(&review(r#"{"a":1,"oldObject":{}}"#, old));
        assert!(nested.is_some_and(|it| Envelope::parse(&it).is_err()));
    }

    #[test]
    fn the_index_stands_in_only_for_the_version_that_it_has() {
        let deployment = |version: u32, replicas: i32| {
            format!(
                r#"{{"metadata":{{"name":"web","namespace":"shop","resourceVersion":"{version}"}},"spec":{{"replicas":{replicas}}}}}"#
            )
        };
        let index = Index::new(Environment::new("linkerd".into(), "istio-system".into()));
        index.insert(Object::decode(Kind::Deployment, &deployment(7, 2)).unwrap());
        let counts = |version, written| {
            let body = format!(
                r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{{"uid":"1",{KIND},"operation":"UPDATE","namespace":"shop","object":{},"oldObject":{},"dryRun":false}}}}"#,
                deployment(version, written),
                deployment(version, 9),
            );
            let context = Context {
                index: Some(&index),
                previews_pods: false,
            };
            match Review::parse(body.as_bytes(), context).unwrap().request {
                admission::Request::Write(write) => write.change.unwrap().counts(),
                _ => None,
            }
        };
        assert_eq!(counts(7, 2), Some((2, 2)));
        assert_eq!(counts(8, 2), Some((9, 2)), "the watch is behind");
        assert_eq!(counts(7, 3), Some((9, 3)), "the write changes a fact");
    }

    #[test]
    fn the_review_is_read_on_past_an_object_that_fails() {
        for (object, cause) in [
            (
                r#"{"spec": {"selector": {"matchExpressions": [{"operator": [7], "key": "a"}]}}}"#,
                "operator: invalid type",
            ),
            (
                r#"{"spec": {"replicas": "x", "more": [{"a": "}"}]}, "status": {}}"#,
                "spec.replicas: invalid type",
            ),
            (
                r#"{"spec": {"replicas": {"a": [1]}}}"#,
                "spec.replicas: invalid type",
            ),
            (
                r#"{"spec": {"replicas": [[1], {}]}}"#,
                "spec.replicas: invalid type",
            ),
            (
                r#"{"spec": {"replicas": 1, "replicas": {"a": 1}, "b": 2}}"#,
                "spec: duplicate field",
            ),
            (
                r#"{"spec": {"template": {"spec": {"containers": [{}, 7, {"name": "c"}]}}}}"#,
                "containers[1]: invalid type",
            ),
        ] {
            let [first, second] = read_in_both_orders(object);
            assert_eq!(first, second);
            assert!(
                first.as_ref().is_err_and(|error| error.contains(cause)),
                "{first:?}"
            );
        }
    }
}
