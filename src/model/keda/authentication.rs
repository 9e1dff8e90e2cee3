//! A TriggerAuthentication: which parameters it gives a trigger, and nothing of their values.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::scalers::POD_IDENTITY;
use crate::model::wire::Wire;
use crate::model::{GroupKind, Kind, Meta, Name, ObjectRef};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Authentication {
    pub meta: Meta,
    /// Each with the Secret that holds it, if one does.
    pub parameters: BTreeMap<Name, Option<ObjectRef>>,
    /// It has a source that does not list its parameters, such as a file.
    pub may_have_others: bool,
}

impl Authentication {
    /// Secrets are no [`Kind`], since they are never read.
    pub fn secret(name: &str) -> ObjectRef {
        let kind = GroupKind {
            group: Name::default(),
            kind: Name::new_static("Secret"),
        };
        ObjectRef::custom(kind, name)
    }

    pub(in crate::model) fn decode<'de, D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let Wire { metadata, spec, .. } = Wire::<BTreeMap<Name, Value>>::deserialize(json)?;
        let (mut parameters, mut may_have_others) = (BTreeMap::new(), false);
        for (source, settings) in spec.iter().filter(|(_, it)| !it.is_null()) {
            if source == POD_IDENTITY {
                if settings["provider"] != "none" {
                    parameters.insert(source.clone(), None);
                }
                continue;
            }
            // A store such as Vault has its list under `secrets`.
            let Some(items) = settings.as_array().or(settings["secrets"].as_array()) else {
                may_have_others = true;
                continue;
            };
            for item in items {
                let secret = (source == "secretTargetRef")
                    .then(|| item["name"].as_str())
                    .flatten();
                let parameter = item["parameter"].as_str().unwrap_or_default();
                parameters.insert(parameter.into(), secret.map(Self::secret));
            }
        }
        Ok(Self {
            meta: metadata.meta(Kind::TriggerAuthentication),
            parameters,
            may_have_others,
        })
    }
}
