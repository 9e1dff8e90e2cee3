//! What must hold for any input. The targets in `fuzz/` call these, and so do the seeded tests
//! below.

#![allow(
    clippy::unwrap_used,
    clippy::panic,
    reason = "a panic is how a fuzzer is told of a finding"
)]

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::admission::{Reply, Request, WriteRequest};
use crate::manifests::Manifests;
use crate::model::{Kind, Kinds, Object, Quantity, Selector};
use crate::policy::{Policy, Verdict};
use crate::snapshot::Environment;
use crate::testing::{World, deployment, hpa};
use crate::webhook::review::{Context, Review};

static SHOP: LazyLock<World> = LazyLock::new(|| {
    let service =
        "---\n{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}}}";
    World::new(
        &(deployment(
            "",
            "containers: [{name: app, resources: {limits: {cpu: 1}}}]",
        ) + &hpa("web", "")
            + service),
    )
});

pub fn review(bytes: &[u8]) {
    let context = Context {
        index: None,
        previews_pods: true,
    };
    let Ok(review) = Review::parse(bytes, context) else {
        return;
    };
    if let Request::Release(release) = &review.request {
        release.secret.open().map(|it| it.outlines()).ok();
    }
    if let Request::Write(WriteRequest {
        change: Ok(change), ..
    }) = review.request
    {
        let verdict = SHOP.judge(&change, Kinds::empty());
        assert!(!(change.is_neutral() && verdict.is_denial()));
        check_reply(&verdict);
    }
}

/// Any bytes give findings and errors that point into the file, in formats that hold no control
/// character.
pub fn manifests(bytes: &[u8]) {
    let mut manifests = Manifests::new("default".into());
    manifests.add("input.yaml", bytes.to_vec());
    let report = crate::check::by_themselves(
        &manifests,
        &Policy::default(),
        Environment::new("linkerd".into(), "istio-system".into()),
    );
    assert_eq!(
        report.checked.is_empty(),
        report.tally.unwrap_or_default().objects == 0
    );

    let lines = 1..=bytes
        .iter()
        .filter(|byte| matches!(byte, b'\n' | b'\r'))
        .count()
        + 2;
    let places = report
        .findings
        .iter()
        .flat_map(|entry| entry.places())
        .map(|place| place.location.as_ref().unwrap());
    let mut locations = places.chain(report.errors.iter().flat_map(|error| &error.location));
    assert!(locations.all(|location| lines.contains(&location.line)));
    assert!(!report.in_every_format().contains(|c| c < ' ' && c != '\n'));
}

pub fn quantity(text: &str) {
    if let Ok(quantity) = text.parse::<Quantity>() {
        assert_eq!(quantity.to_string().parse(), Ok(quantity));
    }
}

/// Both forms. A valid selector means the same once it is written as a query.
pub fn selector(text: &str) {
    let Some(selector) = text
        .parse::<Selector>()
        .ok()
        .or_else(|| serde_json::from_str(text).ok())
    else {
        return;
    };
    if selector.validate().is_ok() {
        let again: Selector = selector.to_string().parse().unwrap();
        let labels = selector.required().collect();
        assert_eq!(
            (again.to_string(), again.matches(&labels)),
            (selector.to_string(), selector.matches(&labels))
        );
    }
}

/// Lines of `key=value`, put on every object and template as labels and as annotations.
pub fn annotations(text: &str) {
    let pairs: Value = text
        .split('\n')
        .filter_map(|line| line.split_once('='))
        .collect();
    let metadata =
        json!({"name": "web", "namespace": "shop", "labels": pairs, "annotations": pairs});
    let template = json!({"metadata": {"labels": {"app": "web"}, "annotations": pairs}, "spec": {"containers": [{"name": "app"}]}});
    let specs = [
        (Kind::Namespace, json!({})),
        (Kind::Service, json!({"selector": {"app": "web"}})),
        (
            Kind::Ingress,
            json!({"defaultBackend": {"service": {"name": "web"}}}),
        ),
        (
            Kind::Deployment,
            json!({"selector": {"matchLabels": {"app": "web"}}, "template": template}),
        ),
    ];
    let mut world = SHOP.clone();
    for (kind, spec) in specs {
        let Ok(object) = Object::decode(
            kind,
            &json!({"metadata": metadata, "spec": spec}).to_string(),
        ) else {
            return;
        };
        check_reply(&world.judge(&world.change(object.clone()), Kinds::empty()));
        world.store(object);
    }
}

fn check_reply(verdict: &Verdict) {
    let reply = Reply::of(verdict, None);
    assert!(
        reply
            .warnings
            .iter()
            .all(|line| line.len() <= 256 && !line.contains(char::is_control))
    );
    assert!(reply.warnings.iter().map(String::len).sum::<usize>() <= 4096);
    assert!(
        reply
            .denial
            .is_none_or(|denial| denial.starts_with('[') && !denial.contains("immutable"))
    );
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;

    use crate::testing::seeded;

    fn seeds(target: &str) -> Vec<Vec<u8>> {
        let folder = std::fs::read_dir(format!(
            "{}/fuzz/seeds/{target}",
            env!("CARGO_MANIFEST_DIR")
        ))
        .unwrap();
        let mut seeds: Vec<_> = folder
            .map(|entry| std::fs::read(entry.unwrap().path()).unwrap())
            .collect();
        seeds.sort();
        seeds
    }

    /// One of a target's seeds, with a few pieces of it overwritten.
    fn mutated(target: &str) -> impl Strategy<Value = String> + use<> {
        let edits = prop::collection::vec(
            (
                any::<Index>(),
                0..4_usize,
                r#"[-0-9a-z"{}\[\],:=!() \\\n.]{0,4}|\PC|null"#,
            ),
            0..4,
        );
        (prop::sample::select(seeds(target)), edits).prop_map(|(mut bytes, edits)| {
            for (at, length, text) in edits {
                let start = at.index(bytes.len() + 1);
                bytes.splice(start..(start + length).min(bytes.len()), text.bytes());
            }
            String::from_utf8_lossy(&bytes).into_owned()
        })
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_review_gets_a_sound_reply(text in mutated("review")) {
            super::review(text.as_bytes());
        }

        #[test]
        fn any_manifests_get_a_sound_report(text in mutated("manifests")) {
            super::manifests(text.as_bytes());
        }

        #[test]
        fn any_quantity_reads_back(text in mutated("quantity")) {
            super::quantity(&text);
        }

        #[test]
        fn any_selector_keeps_its_meaning(text in mutated("selector")) {
            super::selector(&text);
        }

        #[test]
        fn any_annotations_get_a_sound_reply(text in mutated("annotations")) {
            super::annotations(&text);
        }
    }
}
