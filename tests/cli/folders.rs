//! Which files are read.

use crate::support::*;

#[test]
fn a_folder_is_one_set_without_its_hidden_and_foreign_files() {
    let folder = Folder::with(&[
        ("apps/web/deployment.YML", DEPLOYMENT),
        ("scaling/hpa.json", &as_json(HPA).to_string()),
        ("values.yaml", "replicaCount: 2\n"),
        (
            "tsconfig.json",
            "{ // not JSON\n \"a\": [1,], /* nor: YAML: */ }",
        ),
        ("README.md", "{{ not: [yaml"),
        (".cache/old.yaml", "{{ not: [yaml"),
    ]);
    let finding = folder
        .run("check -o json .")
        .assert_finds(1, &["missing-request"])
        .json()["findings"][0]
        .take();
    assert_eq!(finding["file"], "scaling/hpa.json");
    assert_eq!(finding["related"][0]["file"], "apps/web/deployment.YML");
}

#[test]
fn a_file_that_is_named_is_read_whatever_it_is_called_and_only_once() {
    let folder = Folder::with(&[("rendered.txt", DEPLOYMENT), ("hpa.yaml", HPA)]);
    let run = folder.run("check rendered.txt hpa.yaml . ./hpa.yaml");
    assert!(
        run.stdout
            .ends_with("Checked 2 objects (1 workload, 1 autoscaler) in 2 files: 1 denial.\n"),
        "{run:#?}"
    );
}

#[test]
fn a_missing_file_is_an_error_and_the_others_are_checked() {
    let run = Folder::with(&[("app.yaml", &broken())]).run("check -o json gone.yaml app.yaml");
    run.assert_finds(2, &["missing-request"])
        .assert_error(None, "cannot read gone.yaml: ");
    assert!(
        run.stderr.contains("cannot read gone.yaml"),
        "a report that goes to a file must not hide it: {run:#?}"
    );
}

#[test]
fn without_its_tool_a_chart_or_a_kustomization_is_counted_and_the_rest_is_checked() {
    let folder = Folder::with(&[
        ("loose.yaml", &broken()),
        ("overlay/app.yaml", &broken()),
        ("overlay/kustomization.yaml", "resources: [app.yaml]\n"),
        ("charts/a/Chart.yaml", "name: a\n"),
        ("charts/a/templates/hpa.yaml", "{{ .Values.hpa }}\n"),
        ("charts/b/Chart.yaml", "name: b\n"),
    ]);
    let run = |line: &str| Run::of(folder.command(line.split(' ')).env("PATH", folder.path()));
    let all = run("check -o json .");
    all.assert_finds(1, &["missing-request"])
        .assert_notes(
            "not checked: chart charts/a, chart charts/b, since `helm template` is not installed",
        )
        .assert_notes(
            "not checked: kustomization overlay, since `kubectl kustomize` is not installed",
        );
    assert_eq!(
        all.json()["notChecked"],
        json!(["charts/a", "charts/b", "overlay"])
    );
    run("check -o json overlay")
        .assert_finds(0, &[])
        .assert_notes("kubectl kustomize");
    run("check -o json charts/a").assert_error(
        None,
        "cannot check chart charts/a: `helm template` is not installed",
    );
}

#[test]
fn yaml_that_is_no_manifest_never_fails_a_folder() {
    let template = HPA.replace("maxReplicas: 5", "maxReplicas: ${MAX}");
    let folder = Folder::with(&[
        ("app.yaml", &healthy()),
        ("values.yaml", "image: a\nimage: b\n"),
        ("playbook.yaml", "- hosts: {{ hosts }\n"),
        (
            "patch.yaml",
            "kind: Deployment\nmetadata: {name: web}\nspec: {replicas: 2}\n",
        ),
        ("template.yaml", &template),
    ]);
    folder
        .run("check -o json .")
        .assert_finds(0, &[])
        .assert_notes("not checked: template.yaml:7:3: cannot read");
    folder
        .run("check -o json template.yaml")
        .assert_error(7, "maxReplicas");
}

#[test]
fn a_walk_honours_gitignore_and_exclude_but_a_named_file_is_read() {
    let folder = Folder::with(&[
        (".gitignore", "build/\n"),
        ("app.yaml", &healthy().replace("web", "app")),
        ("build/out.yaml", &broken()),
        ("tests/fixtures/bad.yaml", &broken()),
    ]);
    folder
        .run("check -o json .")
        .assert_finds(1, &["missing-request"]);
    for pattern in [
        "tests",
        "tests/**",
        "./tests/fixtures/",
        "bad.*",
        "**/fixtures/*.yaml",
    ] {
        folder
            .run(&format!("check -o json . --exclude {pattern}"))
            .assert_finds(0, &[]);
    }
    folder
        .run("check -o json build/out.yaml --exclude build")
        .assert_finds(1, &["missing-request"]);
}

#[cfg(unix)]
#[test]
fn links_are_followed_a_loop_ends_and_a_dead_link_is_an_error() {
    let folder = Folder::with(&[
        ("app/deployment.yaml", DEPLOYMENT),
        ("shared/hpa.yaml", HPA),
    ]);
    let link = |target: &str, name: &str| {
        std::os::unix::fs::symlink(target, folder.path().join(name)).unwrap()
    };
    link("../shared", "app/shared");
    link("..", "app/up");
    link(".", "app/here");
    link("itself", "app/itself");
    let run = folder.run("check app");
    assert!(
        run.stdout
            .ends_with("Checked 2 objects (1 workload, 1 autoscaler) in 2 files: 1 denial.\n"),
        "{run:#?}"
    );

    link("loop.yaml", "app/loop.yaml");
    folder
        .run("check -o json app")
        .assert_finds(2, &["missing-request"])
        .assert_error(None, "cannot read app/loop.yaml");
}

#[test]
fn what_was_not_checked_shows_in_junit_and_can_fail_the_run() {
    let folder = Folder::with(&[("app.yaml", &healthy()), ("helmfile.yaml", "releases: []")]);
    let junit = folder.run("check . -o junit");
    assert!(
        junit.code == 0
            && junit
                .stdout
                .contains(r#"name="not checked in full" classname="helmfile.yaml""#),
        "{junit:?}"
    );
    (folder.run("check . -o json --fail-on-unchecked"))
        .assert_error(None, "not checked in full: helmfile.yaml");
    (folder.run("check . -o json --fail-on-unchecked --exclude helmfile.yaml"))
        .assert_finds(0, &[]);
}
