//! One type for the facts about an object of any kind.

use std::sync::Arc;

use serde::Deserializer;
use serde::de::{DeserializeSeed, Error};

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
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
    Hpa, Workload, Pod, Revision, Service, Route, Balancer, LimitRange, Quota, Pdb, Pvc, Vpa,
    Canary, Namespace, ApiService, IngressClass, MutatingWebhooks, InjectorConfig, Collector,
    CustomKind, ScaledJob, Authentication,
}

/// An object whose writes are judged. Code that treats these differently matches on this type, so
/// that a new one cannot be left out.
#[derive(Clone, Copy)]
pub enum Written<'a> {
    Hpa(&'a Hpa),
    Workload(&'a Workload),
    Service(&'a Service),
    Route(&'a Route),
    Balancer(&'a Balancer),
    Pod(&'a Pod),
    ScaledJob(&'a ScaledJob),
}

impl From<limits::Excess> for DecodeError {
    fn from(excess: limits::Excess) -> Self {
        Self(excess.to_string())
    }
}

/// Reads an object of this kind where it stands in a larger text, which must have passed
/// [`limits::check_text`].
pub struct ObjectOf(pub Kind);

impl<'de> DeserializeSeed<'de> for ObjectOf {
    type Value = Object;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Object, D::Error> {
        let object = Object::facts(self.0, json)?;
        limits::check_facts(&object).map_err(Error::custom)?;
        Ok(object)
    }
}

impl Object {
    pub fn id(&self) -> &ObjectRef {
        &self.meta().id
    }

    pub fn get<T: Facts>(&self) -> Option<&T> {
        T::of(self)
    }

    /// Of a ScaledObject or a ScaledJob.
    pub fn triggers(&self) -> Option<&Triggers> {
        match self {
            Object::ScaledJob(job) => Some(&job.triggers),
            other => other.get::<Hpa>()?.triggers(),
        }
    }

    /// `None` for an object that is only ever evidence.
    pub fn as_written(&self) -> Option<Written<'_>> {
        match self {
            Object::Hpa(hpa) => Some(Written::Hpa(hpa)),
            Object::Workload(workload) => Some(Written::Workload(workload)),
            Object::Service(service) => Some(Written::Service(service)),
            Object::Route(route) => Some(Written::Route(route)),
            Object::Balancer(balancer) => Some(Written::Balancer(balancer)),
            Object::Pod(pod) => Some(Written::Pod(pod)),
            Object::ScaledJob(job) => Some(Written::ScaledJob(job)),
            Object::Revision(_)
            | Object::Authentication(_)
            | Object::Canary(_)
            | Object::LimitRange(_)
            | Object::Quota(_)
            | Object::Pdb(_)
            | Object::Pvc(_)
            | Object::Vpa(_)
            | Object::Namespace(_)
            | Object::ApiService(_)
            | Object::IngressClass(_)
            | Object::MutatingWebhooks(_)
            | Object::InjectorConfig(_)
            | Object::Collector(_)
            | Object::CustomKind(_) => None,
        }
    }

    pub fn decode(kind: Kind, json: &str) -> Result<Object, DecodeError> {
        limits::check_text(json)?;
        Ok(decode::parse_with(ObjectOf(kind), json)?)
    }

    fn facts<'de, D: Deserializer<'de>>(kind: Kind, json: D) -> Result<Object, D::Error> {
        use Kind as K;
        Ok(match kind {
            K::Hpa => Hpa::decode(json)?.into(),
            K::ScaledObject => Hpa::decode_scaled_object(json)?.into(),
            K::ScaledJob => ScaledJob::decode(json)?.into(),
            K::TriggerAuthentication => Authentication::decode(json)?.into(),
            K::Canary => Canary::decode(json)?.into(),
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
            K::HttpRoute | K::GrpcRoute => Route::decode_gateway_route(kind, json)?.into(),
            K::OpenShiftRoute => Route::decode_openshift_route(json)?.into(),
            K::DestinationRule => Balancer::decode_destination_rule(json)?.into(),
            K::BackendConfig
            | K::KongUpstreamPolicy
            | K::GatewayPolicy
            | K::OldGatewayPolicy
            | K::EnvoyPolicy => Balancer::decode(kind, json)?.into(),
            K::LimitRange => LimitRange::decode(json)?.into(),
            K::ResourceQuota => Quota::decode(json)?.into(),
            K::Pdb => Pdb::decode(json)?.into(),
            K::Pvc => Pvc::decode(json)?.into(),
            K::Vpa => Vpa::decode(json)?.into(),
            K::Collector => Collector::decode(json)?.into(),
            K::ConfigMap => InjectorConfig::decode(json)?.into(),
            K::Namespace => Namespace::decode(json)?.into(),
            K::IngressClass => IngressClass::decode(json)?.into(),
            K::ApiService => ApiService::decode(json)?.into(),
            K::MutatingWebhooks => MutatingWebhooks::decode(json)?.into(),
            K::MutatingPolicy | K::BetaMutatingPolicy => {
                MutatingWebhooks::decode_policy(kind, json)?.into()
            }
            K::Crd => CustomKind::decode(json)?.into(),
            K::Other => return Err(Error::custom("not a kind that hpa-guard reads")),
        })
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
        assert_eq!(
            Object::decode(Kind::Deployment, nulls).unwrap(),
            Object::decode(Kind::Deployment, sparse).unwrap()
        );
    }

    #[test]
    fn an_error_names_the_field_and_not_its_value() {
        let error =
            Object::decode(Kind::Deployment, r#"{"spec":{"replicas":"hunter2"}}"#).unwrap_err();
        assert_eq!(
            error.to_string(),
            "spec.replicas: invalid type: string, expected i32"
        );
        let error =
            Object::decode(Kind::Hpa, r#"{"spec":{"metrics":[{},{"type":7}]}}"#).unwrap_err();
        assert!(
            error
                .to_string()
                .starts_with("spec.metrics[1].type: invalid type: integer"),
            "{error}"
        );
    }

    #[test]
    fn a_deployment_config_s_scale_has_its_selector_as_a_map() {
        for status in [
            r#"{"selector":{"app":"web"}}"#,
            r#"{"selector":null,"targetSelector":"app=web"}"#,
            r#"{"selector":"app=web"}"#,
        ] {
            let id = ObjectRef::resolve("v1", "DeploymentConfig", "web");
            let scale = Workload::from_scale(id, &format!(r#"{{"status":{status}}}"#)).unwrap();
            assert_eq!(scale.selector.unwrap().to_string(), "app=web");
        }
    }
}
