//! `check .` on repositories of charts and overlays, rendered by the real Helm and kubectl.

use testbed::{Helm, Outcome};

use crate::support::auditing::text;
use crate::support::*;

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
          resources: {requests: {cpu: 100m}}
";

const HPA: &str = "\
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: web
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 5
";

const SIDECAR_PATCH: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  template:
    spec:
      containers:
        - name: logs
          image: busybox
";

/// These fields of each finding in a set. Loose files and piped text have the set `""`.
fn found(outcome: &Outcome, set: &str, fields: &[&str]) -> Vec<String> {
    let report = outcome.json();
    let findings = report["findings"].as_array().unwrap().iter();
    let of_set = findings.filter(|finding| finding["set"].as_str().unwrap_or_default() == set);
    of_set
        .map(|finding| {
            fields
                .iter()
                .map(|field| text(&finding[field]))
                .collect::<Vec<_>>()
                .join(" ")
        })
        .collect()
}

const WHOLE: [&str; 6] = ["level", "rule", "kind", "name", "message", "fix"];

#[test]
fn each_chart_is_a_set_of_its_own_with_the_findings_of_its_rendering() {
    for helm in [Helm::V3, Helm::V4] {
        let repository = Repository::new(helm);
        repository.write("loose/app.yaml", &[DEPLOYMENT, HPA].join("---\n"));
        repository.chart(
            "twin",
            "",
            &[DEPLOYMENT, &HPA.replace("  name: web", "  name: twin")].join("---\n"),
        );
        repository.chart(
            "pair",
            "",
            &[
                DEPLOYMENT,
                HPA,
                &HPA.replace("  name: web", "  name: {{ .Chart.Name }}"),
            ]
            .join("---\n"),
        );
        repository.stock_chart("charts/shop");
        repository.write("prod, eu.yaml", "autoscaling: {enabled: true}\n");

        let all = repository.check(&[".", "--values", "prod, eu.yaml"]);
        assert_eq!(all.json()["errors"], json!([]));
        for chart in ["charts/twin", "charts/pair", "charts/shop"] {
            let piped = repository.piped(
                &repository.helm,
                &["template", chart, "--set", "autoscaling.enabled=true"],
            );
            assert_eq!(found(&all, chart, &WHOLE), found(&piped, "", &WHOLE));
            assert_eq!(found(&all, chart, &["file"]), found(&piped, "", &["file"]));
        }
        assert_eq!(found(&all, "", &["rule"]), [""; 0]);
        assert_eq!(found(&all, "charts/twin", &["rule"]), [""; 0]);
        assert_eq!(
            found(&all, "charts/pair", &["rule", "file"]),
            ["duplicate-hpa charts/pair/templates/all.yaml"]
        );
        assert!(
            found(&all, "charts/shop", &["rule", "file"])
                .contains(&"missing-request charts/shop/templates/hpa.yaml".to_owned()),
            "{all}"
        );
    }
}

#[test]
fn a_chart_that_cannot_render_is_a_note_unless_it_is_named() {
    for helm in [Helm::V3, Helm::V4] {
        let repository = Repository::new(helm);
        repository.chart(
            "fine",
            "",
            &DEPLOYMENT.replace(
                "  name: web",
                "  name: web\n  labels: {a: b}\n  labels: {c: d}",
            ),
        );
        repository.chart("common", "type: library\n", "");
        repository.chart("needy", "", "{{ required \"set host\" .Values.host }}\n");
        repository.chart(
            "umbrella",
            "dependencies: [{name: db, version: 1.0.0, repository: 'http://127.0.0.1:1'}]\n",
            "",
        );

        let all = repository.check(&["."]);
        let report = all.assert_admitted().json();
        assert_eq!(
            report["notChecked"],
            json!(["charts/common", "charts/needy", "charts/umbrella"])
        );
        for note in [
            "it is a library chart",
            "set host",
            "run `helm dependency build` first",
            "is repeated",
        ] {
            assert_eq!(
                report["notes"].to_string().matches(note).count(),
                1,
                "{note}: {all}"
            );
        }
        let named = repository.check(&["charts/needy"]);
        assert_eq!(named.code, Some(2));
        assert!(
            text(&named.json()["errors"][0]["message"])
                .starts_with("cannot check chart charts/needy: it does not render")
        );
    }
}

#[test]
fn each_overlay_is_a_set_of_its_own_and_its_base_is_not() {
    let repository = Repository::new(Helm::V4);
    repository.write("base/deployment.yaml", DEPLOYMENT);
    repository.write("base/kustomization.yaml", "resources: [deployment.yaml]\n");
    for (overlay, more) in [
        ("dev", ""),
        ("staging", "namespace: staging\n"),
        (
            "prod",
            "namePrefix: prod-\npatches: [{path: sidecar.yaml}]\n",
        ),
    ] {
        repository.write(
            &format!("overlays/{overlay}/hpa.yaml"),
            &HPA.replace("  name: web", &format!("  name: {overlay}")),
        );
        repository.write(
            &format!("overlays/{overlay}/kustomization.yaml"),
            &format!("resources: [../../base, hpa.yaml]\n{more}"),
        );
    }
    repository.write("overlays/prod/sidecar.yaml", SIDECAR_PATCH);

    let all = repository.check(&["."]);
    for overlay in ["overlays/dev", "overlays/staging", "overlays/prod"] {
        let piped = repository.piped(&repository.kubectl, &["kustomize", overlay]);
        assert_eq!(found(&all, overlay, &WHOLE), found(&piped, "", &WHOLE));
        assert_eq!(
            found(&repository.check(&[overlay]), overlay, &WHOLE),
            found(&piped, "", &WHOLE)
        );
    }
    let report = all.json();
    assert_eq!(report["findings"].as_array().unwrap().len(), 1, "{all}");
    assert_eq!(
        found(&all, "overlays/prod", &["rule", "file"]),
        ["missing-request overlays/prod/hpa.yaml"]
    );
    assert_eq!(
        report["findings"][0]["related"][0]["file"],
        "overlays/prod/sidecar.yaml"
    );
}

#[test]
fn a_folder_s_name_reaches_the_tools_as_one_argument_and_nothing_is_fetched() {
    let repository = Repository::new(Helm::V4);
    let folder = "--set a=$(touch ran); b";
    repository.write(
        &format!("{folder}/Chart.yaml"),
        "apiVersion: v2\nname: odd\nversion: 1.0.0\n",
    );
    repository.write(&format!("{folder}/templates/hpa.yaml"), HPA);
    repository.write(
        "remote/kustomization.yaml",
        "resources: ['http://127.0.0.1:1/base.yaml']\n",
    );
    let all = repository.check(&["."]);
    assert_eq!(found(&all, folder, &["rule"]), ["missing-target"]);
    assert!(
        all.json()["notes"]
            .to_string()
            .contains("kustomization remote: it has a remote part, which is not fetched")
    );
    assert!(!repository.folder.path().join("ran").exists());
}
