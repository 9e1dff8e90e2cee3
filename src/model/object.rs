//! One type for the facts about an object of any kind.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::*;

/// The facts of one kind of object, as they are held inside an [`Object`].
pub trait Facts: Sized {
    /// `None` for [`Object`] itself.
    const SHAPE: Option<Shape> = None;

    fn of(object: &Object) -> Option<&Self>;
}

impl Facts for Object {
    fn of(object: &Object) -> Option<&Self> {
        Some(object)
    }
}

macro_rules! objects {
    ($($facts:ident,)*) => {
        /// Cheap to clone.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum Object { $($facts(Arc<$facts>),)* }

        /// Which facts an [`Object`] holds. Several kinds may share one shape.
        #[derive(Clone, Copy)]
        pub enum Shape { $($facts,)* }

        impl Shape {
            pub const COUNT: usize = [$(Shape::$facts,)*].len();
        }

        impl Object {
            pub fn shape(&self) -> Shape {
                match self { $(Object::$facts(_) => Shape::$facts,)* }
            }

            pub fn meta(&self) -> &Meta {
                match self { $(Object::$facts(facts) => &facts.meta,)* }
            }

            pub fn meta_mut(&mut self) -> &mut Meta {
                match self { $(Object::$facts(facts) => &mut Arc::make_mut(facts).meta,)* }
            }
        }

        $(
            impl From<$facts> for Object {
                fn from(facts: $facts) -> Self {
                    Object::$facts(Arc::new(facts))
                }
            }

            impl Facts for $facts {
                const SHAPE: Option<Shape> = Some(Shape::$facts);

                fn of(object: &Object) -> Option<&Self> {
                    if let Object::$facts(facts) = object { Some(facts) } else { None }
                }
            }
        )*
    };
}

objects! {
    Hpa, Workload, Pod, Revision, Service, Route, Balancer, LimitRange, Quota, Budget, VolumeClaim, Vpa,
    Namespace, ApiService, IngressClass, PodWebhooks, InjectorConfig, Collector, CustomKind,
}

/// Names the field at fault, and never quotes the object.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct DecodeError(String);

impl From<serde_json::Error> for DecodeError {
    fn from(error: serde_json::Error) -> Self {
        let text = error.to_string();
        let text = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
        // serde quotes the value that it did not expect.
        match (text.split_once('"'), text.rsplit_once('"')) {
            (Some((before, _)), Some((_, after))) => Self(format!("{}{after}", before.trim_end())),
            _ => Self(text.to_owned()),
        }
    }
}

impl From<limits::Excess> for DecodeError {
    fn from(excess: limits::Excess) -> Self {
        Self(excess.to_string())
    }
}

impl Object {
    pub fn id(&self) -> &ObjectRef {
        &self.meta().id
    }

    pub fn get<T: Facts>(&self) -> Option<&T> {
        T::of(self)
    }

    pub fn decode(kind: Kind, json: &str) -> Result<Object, DecodeError> {
        limits::check_text(json)?;
        let object = Self::decode_exactly(kind, json).or_else(|error| {
            // To Kubernetes a null is an absent field. The API server seldom sends one, so try that second.
            let mut value: Value = serde_json::from_str(json).map_err(|_| error)?;
            drop_nulls(&mut value);
            Self::decode_exactly(kind, &value.to_string())
        })?;
        limits::check_facts(&object)?;
        Ok(object)
    }

    fn decode_exactly(kind: Kind, json: &str) -> serde_json::Result<Object> {
        use Kind as K;
        Ok(match kind {
            K::Hpa => Hpa::decode(json)?.into(),
            K::Deployment
            | K::StatefulSet
            | K::ReplicaSet
            | K::ReplicationController
            | K::Rollout
            | K::DaemonSet
            | K::Job
            | K::CronJob => Workload::decode(kind, json)?.into(),
            K::Pod => Pod::decode(json)?.into(),
            K::ControllerRevision => Revision::decode(json)?.into(),
            K::Service => Service::decode(json)?.into(),
            K::Ingress => Route::decode_ingress(json)?.into(),
            K::HttpRoute => Route::decode_http_route(json)?.into(),
            K::BackendConfig | K::KongUpstreamPolicy => Balancer::decode(kind, json)?.into(),
            K::LimitRange => LimitRange::decode(json)?.into(),
            K::ResourceQuota => Quota::decode(json)?.into(),
            K::Budget => Budget::decode(json)?.into(),
            K::VolumeClaim => VolumeClaim::decode(json)?.into(),
            K::Vpa => Vpa::decode(json)?.into(),
            K::Collector => Collector::decode(json)?.into(),
            K::ConfigMap => InjectorConfig::decode(json)?.into(),
            K::Namespace => Namespace::decode(json)?.into(),
            K::IngressClass => IngressClass::decode(json)?.into(),
            K::ApiService => ApiService::decode(json)?.into(),
            K::PodWebhooks => PodWebhooks::decode(json)?.into(),
            K::Crd => CustomKind::decode(json)?.into(),
            K::Other => return Err(serde::de::Error::custom("not a kind that hpa-guard reads")),
        })
    }
}

/// Parses an object, and on failure parses it again, more slowly, to name the field.
pub fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> serde_json::Result<T> {
    // serde would also read a struct from an array.
    if !json.trim_start().starts_with('{') {
        return Err(serde::de::Error::custom("not a JSON object"));
    }
    serde_json::from_str(json).map_err(|error| {
        match serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(json)) {
            Err(located) if error.is_data() && located.path().iter().next().is_some() => {
                serde::de::Error::custom(format_args!("{}: {error}", located.path()))
            }
            _ => error,
        }
    })
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_null_is_an_absent_field() {
        let sparse = r#"{"metadata":{"name":"web"},"spec":{"template":{"spec":{"containers":[{"name":"app"}]}}}}"#;
        let nulls = r#"{"metadata":{"name":"web","annotations":null},"status":null,
            "spec":{"template":{"metadata":null,"spec":{"containers":[{"name":"app","resources":null}]}}}}"#;
        assert_eq!(Object::decode(Kind::Deployment, nulls).unwrap(), Object::decode(Kind::Deployment, sparse).unwrap());
    }

    #[test]
    fn an_error_names_the_field_and_not_its_value() {
        let error = Object::decode(Kind::Deployment, r#"{"spec":{"replicas":"hunter2"}}"#).unwrap_err();
        assert_eq!(error.to_string(), "spec.replicas: invalid type: string, expected i32");
    }
}
