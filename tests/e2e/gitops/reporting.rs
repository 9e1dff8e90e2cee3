//! What is said about repositories with many environments, and about what could not be checked.

use super::*;

const NO_REQUESTS: &str = "{cpu: null, limits: null}";

#[test]
fn a_finding_points_at_its_values_file_and_one_that_all_share_is_shown_once() {
    let repository = Repository::new(Helm::V4);
    repository.app_chart();
    repository.write("charts/app/values-dev.yaml", "max: 2");
    repository.write("charts/app/values-prod.yaml", NO_REQUESTS);
    let shown = || {
        repository
            .run(BINARY)
            .args(["check", ".", "--rule", "missing-request=off"])
            .run()
            .stdout
    };
    assert!(
        shown().contains("--> charts/app/values-prod.yaml:1:1"),
        "{}",
        shown()
    );

    repository.write("charts/app/values-dev.yaml", NO_REQUESTS);
    let screen = shown();
    assert!(
        screen.matches("error[no-requests]").count() == 1
            && screen.contains("--> charts/app/templates/all.yaml:")
            && screen
                .contains("found 2 times: charts/app/values-dev.yaml; charts/app/values-prod.yaml"),
        "{screen}"
    );
    assert_eq!(repository.check(&["."]).json()["summary"]["deny"], 4);
}

#[test]
fn a_baseline_tells_releases_apart_and_an_old_one_still_hides_what_it_did() {
    let repository = Repository::new(Helm::V4);
    repository.app_chart();
    let release = |team: &str| {
        let source = json!({"repoURL": "", "path": "charts/app", "helm": {"values": NO_REQUESTS}});
        repository.put(
            &format!("teams/{team}/web.yaml"),
            &[application("web", source)],
        );
    };
    let denials = |baseline| {
        repository
            .check(&[".", "--baseline", baseline, "--rule", "missing-request=off"])
            .json()["summary"]["deny"]
            .take()
    };
    release("red");
    repository
        .check(&[".", "--write-baseline", ".new"])
        .assert_admitted();
    assert_eq!(denials(".new"), 0);
    release("blue");
    assert_eq!(denials(".new"), 1);

    let line = r#"{"set":"charts/app","namespace":"default","objects":["deployment/release-name"],"rule":"no-requests","level":"deny"}"#;
    repository.write(".old", &format!("version: 1\nfindings:\n  - {line}\n"));
    assert_eq!(denials(".old"), 0);

    // A release that no longer renders keeps its lines.
    repository.write("charts/app/templates/broken.yaml", "{{ fail \"no\" }}");
    let before = repository.read(".new");
    repository
        .check(&[".", "--write-baseline", ".new"])
        .assert_admitted();
    assert_eq!(repository.read(".new"), before);
}

#[test]
fn what_does_not_render_hides_neither_its_base_nor_its_siblings() {
    let repository = Repository::new(Helm::V4);
    repository.put("base/web.yaml", &[bare()]);
    repository.put(
        "base/kustomization.yaml",
        &[json!({"resources": ["web.yaml"]})],
    );
    repository.put("prod/own.yaml", &[bare().set("/metadata/name", "own")]);
    repository.put(
        "prod/bad/kustomization.yaml",
        &[json!({"resources": ["absent.yaml"]})],
    );
    repository.put(
        "prod/kustomization.yaml",
        &[json!({"resources": ["../base", "bad", "own.yaml"]})],
    );
    let outcome = repository.check(&["."]);
    assert_eq!(
        auditing::findings(&outcome),
        [
            "deny no-requests default/web",
            "deny no-requests default/own"
        ]
    );
    assert_eq!(outcome.json()["notChecked"], json!(["prod", "prod/bad"]));
}

#[test]
fn a_chart_at_the_root_gets_its_local_dependency_and_hides_no_folder() {
    for helm in [Helm::V3, Helm::V4] {
        let repository = Repository::new(helm);
        repository.app_chart();
        std::fs::rename(
            repository.folder.path().join("charts"),
            repository.folder.path().join("lib"),
        )
        .unwrap();
        let dependency = "{name: app, version: 1.0.0, repository: 'file://lib/app'}";
        repository.write(
            "Chart.yaml",
            &format!("{{apiVersion: v2, name: all, version: 1.0.0, dependencies: [{dependency}]}}"),
        );
        repository.put("k8s/web.yaml", &[deployment("web")]);
        let (outcome, judged) = repository.judged(&["--release-name", "shop"]);
        assert!(
            judged.contains_key("Deployment default/shop")
                && judged.contains_key("Deployment default/web"),
            "{outcome}"
        );
        assert!(!repository.folder.path().join("charts").exists());
    }
}

#[test]
fn a_helmfile_and_unused_values_are_named_with_their_command() {
    let repository = Repository::new(Helm::V4);
    repository.app_chart();
    repository.write("charts/app/values-eu.yaml", "max: 2");
    repository.put(
        "web.yaml",
        &[application(
            "web",
            json!({"repoURL": "", "path": "charts/app"}),
        )],
    );
    repository.write("my env/helmfile.yaml.gotmpl", "releases: []");
    let outcome = repository.check(&["."]);
    assert_notes(
        &outcome,
        "run `helmfile --file 'my env/helmfile.yaml.gotmpl' template | hpa-guard check -` yourself",
    );
    assert_notes(
        &outcome,
        "values file charts/app/values-eu.yaml: no release that rendered uses it",
    );
    assert_eq!(
        outcome.json()["summary"],
        json!({"deny": 0, "warn": 0, "workloads": 1, "autoscalers": 1, "notChecked": 2})
    );
}

#[test]
fn the_caret_is_on_the_container_and_a_guessed_release_name_is_owned_up_to() {
    let repository = Repository::new(Helm::V4);
    let template = include_str!("app.tpl")
        .replace(
            "      containers:",
            "      initContainers:\n        - name: wait\n          image: wait\n      containers:",
        )
        .replace("- name: app", "- name: {{ .Chart.Name }}")
        .replace(
            "Deployment, name: {{ .Release.Name }} }",
            "Deployment, name: web}",
        );
    repository.chart("app", "", &template);
    repository.write("charts/app/values.yaml", "max: 5");
    let screen = repository.run(BINARY).args(["check", "."]).run().stdout;
    assert!(
        screen.contains("- name: {{ .Chart.Name }}")
            && screen.contains("name was guessed; --release-name"),
        "{screen}"
    );
    assert!(
        !repository
            .check(&[".", "--release-name", "web"])
            .stdout
            .contains("missing-target")
    );
}

#[test]
fn a_chart_is_checked_with_its_defaults_and_each_environment_and_other_values_are_named() {
    let repository = Repository::new(Helm::V4);
    repository.app_chart();
    repository.write("charts/app/values.yaml", "{max: 5, note: default}");
    repository.write("charts/app/values-prod.yaml", "cpu: 100m");
    for unfollowed in ["values.eu.yaml", "us-values.yaml", "envs/asia.yaml"] {
        repository.write(&format!("charts/app/{unfollowed}"), "max: 2");
    }
    let report = repository.check(&["charts/app"]).json();
    assert_eq!(
        (
            &report["summary"]["workloads"],
            &report["summary"]["deny"],
            &report["summary"]["notChecked"]
        ),
        (&json!(2), &json!(2), &json!(3)),
        "{report}"
    );

    repository.write("charts/app/templates/all.yaml", "{{ fail \"no\" }}");
    let errors = repository.check(&["charts/app"]).json()["errors"].take();
    assert!(
        text(&errors[0]["message"]).contains("cannot check chart charts/app"),
        "{errors}"
    );
}

#[test]
fn a_path_of_another_repository_that_exists_here_too_only_warns() {
    let repository = Repository::new(Helm::V4);
    repository.app_chart();
    repository.write(
        ".git/config",
        "[remote \"origin\"]\n\turl = https://git.example/us/fleet.git\n",
    );
    let summary = |url: &str| {
        let source = json!({"repoURL": url, "path": "charts/app", "helm": {"values": NO_REQUESTS}});
        repository.put("apps/web.yaml", &[application("web", source)]);
        let summary = repository.check(&["."]).json()["summary"].take();
        json!([summary["deny"], summary["warn"]])
    };
    assert_eq!(summary("git@mirror.example:us/fleet"), json!([2, 0]));
    assert_eq!(
        summary("https://git.example/them/billing.git"),
        json!([0, 2])
    );
}
