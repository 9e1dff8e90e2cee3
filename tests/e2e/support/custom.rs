//! A second cluster, which has CRDs, and objects of their kinds.

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};
use testbed::{Api, Cluster, ClusterOptions, Crd, Manifest, MetricsApi, Node};

use super::bed::started;
use super::{Bed, Edit, deployment, guard_options, reference};

/// The guard with default settings, on a cluster with controllers, a node, a metrics API and the
/// stand-in CRDs.
///
/// A test may install more CRDs, in an API group of its own.
pub fn bed_with_crds() -> &'static Bed {
    static BED: LazyLock<anyhow::Result<(Bed, Node, MetricsApi)>> = LazyLock::new(|| {
        let cluster = Arc::new(Cluster::start(ClusterOptions::default())?);
        let (node, metrics) = (Node::start(&cluster), MetricsApi::start(&cluster)?);
        for crd in [
            Crd::VPA,
            Crd::ROLLOUT,
            Crd::HTTP_ROUTE,
            Crd::WIDGET,
            Crd::SCALED_OBJECT,
            Crd::SCALED_JOB,
            Crd::TRIGGER_AUTHENTICATION,
        ] {
            crd.install(&cluster)?;
        }
        Ok((Bed::start(&cluster, guard_options())?, node, metrics))
    });
    &started(&BED).0
}

/// With the template of [`deployment`].
pub fn rollout(name: &str) -> Value {
    Crd::ROLLOUT.object(name, deployment(name)["spec"].take())
}

/// It controls both resources of every container.
pub fn vpa(target: &Value) -> Value {
    Crd::VPA.object("sizer", json!({"targetRef": reference(target)}))
}

/// A Widget with no `spec.replicas`, for which the API server answers `/scale` with 500.
pub fn uncounted_widget() -> Value {
    Crd::WIDGET.object("uncounted", json!({}))
}

/// The flags that an example needs. No adapter runs beside the examples, since one is about that.
pub fn example_flags(manifest: &Manifest) -> Vec<String> {
    let folder = manifest.path.parent().unwrap();
    let mut flags = manifest.flags.clone();
    let needs_an_adapter = [
        "idle-replicas",
        "unknown-metric",
        "invalid-trigger",
        "missing-credentials",
        "unreachable-trigger",
    ];
    if needs_an_adapter.iter().any(|rule| folder.ends_with(rule)) {
        flags.extend(["--rule".into(), "metrics-unavailable=off".into()]);
    }
    flags
}

/// Installs the CRDs that an example starts from, and returns its other objects.
pub fn without_crds<'a>(cluster: &Cluster, objects: &'a [Value]) -> Vec<&'a Value> {
    let (crds, others): (Vec<_>, Vec<_>) = objects
        .iter()
        .partition(|object| object["kind"] == "CustomResourceDefinition");
    for crd in crds {
        cluster.api().apply(crd).assert_admitted();
        let spec = &crd["spec"];
        let [group, version, kind] = [
            &spec["group"],
            &spec["versions"][0]["name"],
            &spec["names"]["kind"],
        ]
        .map(|text| text.as_str().unwrap());
        super::eventually("the CRD to be served", || {
            cluster
                .api()
                .get_path(&format!("/apis/{group}/{version}"))
                .stdout
                .contains(kind)
        });
    }
    others
}

/// With the uid that its owner really has, so that the garbage collector leaves it alone.
pub fn with_stored_owner(api: &Api, object: &Value) -> Value {
    let Some(owner) = object.pointer("/metadata/ownerReferences/0") else {
        return object.clone();
    };
    let stored = api
        .get(&owner.set("/metadata/name", owner["name"].clone()))
        .json();
    object.set(
        "/metadata/ownerReferences/0/uid",
        stored["metadata"]["uid"].clone(),
    )
}
