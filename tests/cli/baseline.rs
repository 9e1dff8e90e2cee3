//! `--write-baseline` and `--baseline`: only new findings fail.

use std::fs;

use crate::support::*;

const CHECK: &str = "check -o json k8s --baseline known.yaml";

fn with_a_baseline() -> Folder {
    let folder = Folder::with(&[("k8s/app.yaml", &broken())]);
    folder
        .run("check -o json k8s --write-baseline known.yaml")
        .assert_finds(0, &[]);
    folder
}

#[test]
fn the_file_has_a_version_and_one_line_a_finding() {
    let text = fs::read_to_string(with_a_baseline().path().join("known.yaml")).unwrap();
    insta::assert_snapshot!(text);
}

#[test]
fn a_known_finding_may_move_and_a_new_one_fails() {
    let folder = with_a_baseline();
    fs::remove_file(folder.path().join("k8s/app.yaml")).unwrap();
    folder.write(
        "k8s/moved.yaml",
        format!("# A comment.\n\n{}", joined(&[HPA, DEPLOYMENT])),
    );
    let run = folder.run(CHECK);
    assert_eq!(run.assert_finds(0, &[]).json()["summary"]["baselined"], 1);

    folder.write(
        "k8s/moved.yaml",
        joined(&[
            HPA,
            &format!("{DEPLOYMENT}        - {{name: proxy, image: envoy}}\n"),
        ]),
    );
    let run = folder.run(CHECK);
    run.assert_finds(1, &["missing-request"]);
    assert!(
        run.json()["findings"][0]["message"]
            .to_string()
            .contains("container proxy")
    );
}

#[test]
fn a_known_warning_that_becomes_a_denial_fails() {
    let folder = Folder::with(&[("k8s/app.yaml", &broken())]);
    folder.run("check k8s --write-baseline known.yaml --rule missing-request=warn");
    folder.run(CHECK).assert_finds(1, &["missing-request"]);
}

#[test]
fn it_tells_when_a_line_is_no_longer_needed() {
    let folder = with_a_baseline();
    folder.write("k8s/app.yaml", healthy());
    folder
        .run(CHECK)
        .assert_finds(0, &[])
        .assert_notes("no longer needed in the baseline: 1 line (missing-request on");
    folder.run("check k8s --write-baseline known.yaml");
    assert!(
        !folder
            .run(CHECK)
            .assert_finds(0, &[])
            .stdout
            .contains("no longer needed")
    );
}

#[test]
fn it_is_read_as_an_editor_on_windows_saves_it() {
    let folder = with_a_baseline();
    let text = fs::read_to_string(folder.path().join("known.yaml")).unwrap();
    let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    folder.write("known.yaml", &saved);
    folder.run(CHECK).assert_finds(0, &[]);
    folder.write(
        "known.yaml",
        saved
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    folder.run(CHECK).assert_finds(0, &[]);
}

#[test]
fn a_file_that_is_no_baseline_is_refused_and_never_overwritten() {
    let folder = with_a_baseline();
    for (text, cause) in [
        (
            "version: 3\nfindings: []\n",
            "known.yaml:1:1: this baseline has version 3",
        ),
        (
            "version: 1\nfindings:\n  - {rule: a}\n",
            "known.yaml:3:5: missing field",
        ),
        (HPA, "this is no baseline"),
    ] {
        folder.write("known.yaml", text);
        for flag in ["--baseline", "--write-baseline"] {
            let run = folder.run(&format!("check k8s {flag} known.yaml"));
            assert!(run.code == 2 && run.stderr.contains(cause), "{run:#?}");
        }
        assert_eq!(
            fs::read_to_string(folder.path().join("known.yaml")).unwrap(),
            text
        );
    }
}

#[test]
fn sarif_fingerprints_survive_moved_lines() {
    let fingerprints = |text: &str| {
        let log = Folder::with(&[("app.yaml", text)])
            .run("check -o sarif .")
            .json();
        let result = &log["runs"][0]["results"][0];
        assert_eq!(
            result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
            "app.yaml"
        );
        result["partialFingerprints"].as_object().unwrap().clone()
    };
    assert_eq!(
        fingerprints(&broken()),
        fingerprints(&joined(&["# Moved.\n", HPA, DEPLOYMENT]))
    );
    assert_ne!(
        fingerprints(&broken()),
        fingerprints(&broken().replace("name: logs", "name: proxy"))
    );
}

#[test]
fn the_lines_of_a_file_that_could_not_be_checked_stay() {
    let folder = with_a_baseline();
    let read = || fs::read_to_string(folder.path().join("known.yaml")).unwrap();
    let before = read();
    folder.write(
        "k8s/app.yaml",
        broken().replace("name: web", "name: {{ .Name }}"),
    );
    assert_eq!(folder.run("check k8s --write-baseline known.yaml").code, 0);
    assert_eq!(read(), before);
}

#[test]
fn writing_it_keeps_a_link_and_touches_no_other_file() {
    let folder = Folder::with(&[("k8s/app.yaml", &broken()), ("known.yaml.new", "mine")]);
    std::os::unix::fs::symlink("real.yaml", folder.path().join("known.yaml")).unwrap();
    for _ in ["made", "replaced"] {
        folder.run("check k8s --write-baseline known.yaml");
        assert!(folder.path().join("known.yaml").is_symlink());
        folder.run(CHECK).assert_finds(0, &[]);
    }
    assert_eq!(
        fs::read(folder.path().join("known.yaml.new")).unwrap(),
        b"mine"
    );
}

#[test]
fn a_baseline_of_many_thousand_lines_is_read() {
    let folder = with_a_baseline();
    let text = fs::read_to_string(folder.path().join("known.yaml")).unwrap();
    let line = text.lines().last().unwrap();
    let more = (0..15_000).map(|n| line.replace("web", &format!("web-{n}")) + "\n");
    folder.write("known.yaml", text.clone() + &String::from_iter(more));
    folder
        .run(CHECK)
        .assert_finds(0, &[])
        .assert_notes("15000 lines");
}
