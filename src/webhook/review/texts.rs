//! What is no fact about an object, and is needed only for a write that can be denied. A new image
//! is spared this second look at the review.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::cluster::Attempt;
use crate::model::parse;
use crate::policy::Templates;

/// The two objects of a review.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Texts<'a> {
    #[serde(borrow)]
    pub object: Option<&'a RawValue>,
    old_object: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    resource_version: String,
    generate_name: String,
}

impl<'a> Texts<'a> {
    pub fn of(review: &'a str) -> Self {
        #[derive(Deserialize)]
        struct Envelope<'a> {
            #[serde(borrow)]
            request: Texts<'a>,
        }

        parse::<Envelope>(review).map_or_else(|_| Self::default(), |envelope| envelope.request)
    }

    pub fn attempt(&self, is_update: bool) -> Attempt {
        if is_update {
            Attempt {
                stored_version: metadata(self.old_object)
                    .unwrap_or_default()
                    .resource_version,
                ..Attempt::default()
            }
        } else {
            Attempt {
                generate_name: metadata(self.object).unwrap_or_default().generate_name,
                ..Attempt::default()
            }
        }
    }

    /// Both whole pod templates, if they differ.
    pub fn changed_templates(&self) -> Option<Templates> {
        let (stored, written) = (template(self.old_object)?, template(self.object)?);
        (stored != written).then(|| Templates {
            stored: stored.to_string(),
            written: written.to_string(),
        })
    }
}

fn metadata(object: Option<&RawValue>) -> Option<Metadata> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Metadata,
    }

    Some(parse::<Object>(object?.get()).ok()?.metadata)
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

    Some(
        serde_json::from_str::<Object>(object?.get())
            .ok()?
            .spec
            .template,
    )
}
