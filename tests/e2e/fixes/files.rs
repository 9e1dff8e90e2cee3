//! `check --fix` on charts and overlays, rendered by the real Helm and kubectl.

use testbed::Helm;

use crate::support::{BINARY, Repository};

const DEPLOYMENT: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: app
          image: nginx
          resources: {requests: {cpu: 100m, memory: 1Gi}}
";

const HPA: &str = "\
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: web
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 5
  metrics:
    - type: Resource
      resource:
        name: memory
        target: {type: AverageValue, averageValue: 512m} # half a gigabyte
";

/// A base of these two files, and the overlay `prod` with these further lines.
fn with_overlay(deployment: &str, hpa: &str, overlay: &str) -> Repository {
    let repository = Repository::new(Helm::V3);
    repository.write("base/kustomization.yaml", "resources: [web.yaml, hpa.yaml]");
    repository.write("base/web.yaml", deployment);
    repository.write("base/hpa.yaml", hpa);
    let overlay = format!("resources: [../base]\nnamePrefix: prod-\n{overlay}");
    repository.write("prod/kustomization.yaml", &overlay);
    repository
}

impl Repository {
    #[track_caller]
    fn assert_fix_says(&self, arguments: &str, wanted: &str) {
        let fixed = self
            .run(BINARY)
            .args(["check", "--fix"])
            .args(arguments.split(' '))
            .run();
        assert!(
            fixed.stdout.contains(wanted),
            "expected {wanted:?}: {fixed}"
        );
    }
}

fn fixed(text: &str) -> String {
    text.replace("512m", "512Mi")
}

/// With one finding, whose unsafe fix writes `Max`.
fn with_select_policy(policy: &str) -> String {
    fixed(HPA) + &format!("  behavior: {{scaleUp: {{selectPolicy: {policy}}}}}\n")
}

#[test]
fn a_safe_fix_goes_into_a_base_once_for_all_its_overlays() {
    let repository = with_overlay(DEPLOYMENT, HPA, "");
    repository.write("test/kustomization.yaml", "resources: [../base]");
    repository.assert_fix_says(".", "no findings. Fixed 2 findings.");
    assert_eq!(repository.read("base/hpa.yaml"), fixed(HPA));
}

#[test]
fn a_fix_goes_into_the_patch_that_sets_the_field() {
    let base = HPA.replace("512m", "256Mi");
    let repository = with_overlay(DEPLOYMENT, &base, "patches: [{path: hpa.yaml}]");
    repository.write("prod/hpa.yaml", HPA);
    repository.assert_fix_says("prod", "no findings. Fixed 1 finding.");
    assert_eq!(repository.read("prod/hpa.yaml"), fixed(HPA));
    assert_eq!(repository.read("base/hpa.yaml"), base);
}

#[test]
fn a_field_that_the_overlay_sets_too_is_left_alone() {
    let operation = r#"[{"op": "replace", "path": "/spec/metrics/0/resource/target/averageValue", "value": "512m"}]"#;
    let target = "target: {kind: HorizontalPodAutoscaler, name: web}";
    for (patch, why) in [
        (
            "path: hpa.yaml".to_owned(),
            "prod/hpa.yaml and base/hpa.yaml each set the field",
        ),
        (
            format!("{target}, patch: '{operation}'"),
            "prod/kustomization.yaml may set spec.metrics[0]",
        ),
        (
            format!("{target}, path: operations.yaml"),
            "prod/operations.yaml may set spec.metrics[0]",
        ),
    ] {
        let repository = with_overlay(DEPLOYMENT, HPA, &format!("patches: [{{{patch}}}]"));
        repository.write("prod/hpa.yaml", HPA);
        repository.write("prod/operations.yaml", operation);
        repository.assert_fix_says("prod", why);
        assert_eq!(
            [
                repository.read("base/hpa.yaml"),
                repository.read("prod/hpa.yaml")
            ],
            [HPA; 2]
        );
    }
}

#[test]
fn an_unsafe_fix_goes_into_a_base_only_if_every_overlay_asks_for_it() {
    let repository = with_overlay(DEPLOYMENT, &with_select_policy("Disabled"), "");
    repository.write("test/kustomization.yaml", "resources: [../base]");
    repository.assert_fix_says(
        "prod --unsafe-fixes",
        "not fixed: test also uses base/hpa.yaml",
    );
    assert_eq!(
        repository.read("base/hpa.yaml"),
        with_select_policy("Disabled")
    );

    repository.assert_fix_says(". --unsafe-fixes", "no findings. Fixed 2 findings.");
    assert_eq!(repository.read("base/hpa.yaml"), with_select_policy("Max"));
}

#[test]
fn a_chart_is_told_what_its_rendered_object_needs() {
    let repository = Repository::new(Helm::V3);
    repository.write("Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");
    repository.write("templates/web.yaml", DEPLOYMENT);
    repository.write("templates/hpa.yaml", HPA);
    repository.assert_fix_says(
        ".",
        "not fixed: a chart's templates are not edited; in HPA web, set \
         spec.metrics[0].resource.target.averageValue to \"512Mi\"",
    );
    assert_eq!(repository.read("templates/hpa.yaml"), HPA);
}
