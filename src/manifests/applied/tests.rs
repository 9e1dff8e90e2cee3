use serde_json::json;

use super::*;

fn workload(containers: Value) -> Value {
    json!({"spec": {"template": {"spec": {"containers": containers}}}})
}

fn app(requests: Value) -> Value {
    json!({"name": "app", "resources": {"requests": requests}})
}

fn with_replicas(mut workload: Value, replicas: i32) -> Value {
    workload["spec"]["replicas"] = replicas.into();
    workload
}

fn by_helm(kind: Kind, previous: &Value, written: &Value, stored: &Value) -> Applied {
    Applied::new(
        kind,
        written,
        stored,
        Applier::Helm(&outline_of(kind, previous)),
    )
}

#[test]
fn every_applier_tells_a_changed_template_from_defaults_and_spellings() {
    let container = json!({
        "name": "app", "image": "app:1", "resources": {"requests": {"cpu": 0.5}},
        "env": [{"name": "VERSION", "value": "1.1"}], "readinessProbe": {"tcpSocket": {"port": 80}},
    });
    let previous = workload(json!([container]));
    let mut stored = previous.clone();
    let live = &mut stored["spec"]["template"]["spec"]["containers"][0];
    live["resources"]["requests"]["cpu"] = "500m".into();
    live["imagePullPolicy"] = "Always".into();
    stored["metadata"] = json!({
        "annotations": {keys::LAST_APPLIED: previous.to_string()},
        "managedFields": [{"manager": "flux", "operation": "Apply", "fieldsV1": fields_of(&previous)}],
    });
    let outline = outline_of(Kind::Deployment, &previous);
    let is_flux = |manager: &str| manager == "flux";
    for applier in [
        Applier::Kubectl,
        Applier::Helm(&outline),
        Applier::Managers(&is_flux),
    ] {
        let changes = |edit: &dyn Fn(&mut Value)| {
            let mut container = container.clone();
            edit(&mut container);
            let written = workload(json!([container]));
            Applied::new(Kind::Deployment, &written, &stored, applier).changes_template
        };
        assert!(!changes(&|_| ()));
        assert!(changes(&|it| it["image"] = "app:2".into()));
        assert!(changes(&|it| it["env"][0]["value"] = "1.10".into()));
        assert!(changes(&|it| {
            it.as_object_mut().unwrap().remove("readinessProbe");
        }));
    }
}

#[test]
fn a_field_that_is_no_longer_written_goes_only_if_the_applier_alone_had_set_it() {
    let entry = |manager, containers| json!({"manager": manager, "fieldsV1": fields_of(&workload(containers))});
    let mut stored = workload(
        json!([app(json!({"own": 1, "shared": 1, "by-hand": 1, "mutated": 1})), {"name": "old"}, {"name": "added"}]),
    );
    stored["metadata"]["managedFields"] = json!([
        entry(
            "helm",
            json!([app(json!({"own": 1, "shared": 1})), {"name": "old"}])
        ),
        entry(
            "kubectl-set",
            json!([app(json!({"shared": 1, "by-hand": 1})), {"name": "added"}])
        ),
    ]);
    let written = workload(json!([{"name": "app"}]));
    let helm = Applier::Managers(&|manager| manager == "helm");
    let applied = Applied::new(Kind::Deployment, &written, &stored, helm);
    let expected =
        workload(json!([app(json!({"shared": 1, "by-hand": 1, "mutated": 1})), {"name": "added"}]));
    assert_eq!(applied.object["spec"], expected["spec"]);
    assert!(!applied.is_exact);
}

#[test]
fn helm_removes_what_the_previous_revision_set_and_nothing_else() {
    let previous = with_replicas(workload(json!([app(json!({"cpu": 1, "memory": 1}))])), 2);
    let stored = workload(json!([app(json!({"cpu": 9, "memory": 1, "gpu": 1}))]));
    let written = workload(json!([app(json!({"memory": 1}))]));
    let applied = by_helm(
        Kind::Deployment,
        &previous,
        &written,
        &with_replicas(stored, 8),
    );
    let expected = workload(json!([app(json!({"memory": 1, "gpu": 1}))]));
    assert_eq!(applied.object, expected);
}

#[test]
fn helm_sends_a_custom_resource_only_what_differs_between_its_manifests() {
    let manifest = |image| with_replicas(workload(json!([{"name": "app", "image": image}])), 1);
    let stored = with_replicas(workload(json!([app(json!({"cpu": 1}))])), 5);
    let upgrade = |kind, image| by_helm(kind, &manifest("v1"), &manifest(image), &stored).object;
    assert_eq!(upgrade(Kind::Rollout, "v1"), stored);
    assert_eq!(
        upgrade(Kind::Rollout, "v2"),
        with_replicas(manifest("v2"), 5)
    );
    assert_eq!(upgrade(Kind::Deployment, "v2")["spec"]["replicas"], 1);
}
