//! `--fix`, `--diff` and SARIF's fixes, on plain files.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

const WORKLOAD: &str = "\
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
          resources:
            requests: {cpu: 500m, memory: 1Gi}
";

/// With [`WORKLOAD`], one finding, whose safe fix writes `512Mi`.
const MILLIBYTES: &str = "\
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

fn fixable() -> String {
    joined(&[WORKLOAD, MILLIBYTES])
}

fn fixed(text: &str) -> String {
    text.replace("512m", "512Mi")
}

/// Adds a finding whose unsafe fix writes `Max`.
fn never_up(text: &str) -> String {
    let behavior = "  behavior:\n    scaleUp: {selectPolicy: Disabled}\n  maxReplicas";
    text.replacen("  maxReplicas", behavior, 1)
}

fn read(folder: &Folder, name: &str) -> String {
    fs::read_to_string(folder.path().join(name)).unwrap()
}

#[track_caller]
fn assert_says(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "expected {wanted:?} in:\n{text}");
}

#[test]
fn only_safe_fixes_are_made_unless_unsafe_ones_are_asked_for() {
    let folder = Folder::with(&[("web.yaml", &never_up(&fixable()))]);
    assert!(!folder.run("check .").stdout.contains("Fixed"));
    assert_eq!(read(&folder, "web.yaml"), never_up(&fixable()));

    let run = folder.run("check . --fix --fail-on warn");
    assert_says(
        &run.stdout,
        "1 warning. Fixed 1 finding. 1 more can be fixed with --unsafe-fixes.\n",
    );
    assert_eq!(
        (run.code, read(&folder, "web.yaml")),
        (1, never_up(&fixed(&fixable())))
    );

    let run = folder.run("check . --fix --unsafe-fixes --fail-on warn");
    assert_says(&run.stdout, "no findings. Fixed 1 finding.\n");
    assert_eq!(
        (run.code, read(&folder, "web.yaml")),
        (0, never_up(&fixed(&fixable())).replace("Disabled", "Max"))
    );
}

#[test]
fn what_is_left_is_reported_at_its_new_line() {
    let orphan = HPA.replace("web", "other");
    let budget = "apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: web}\nspec:\n  \
                  minAvailable:\n    1\n  selector: {matchLabels: {app: web}}\n";
    let folder = Folder::with(&[("web.yaml", &joined(&[&fixable(), budget, &orphan]))]);
    let run = folder.run("check . --fix --unsafe-fixes -o json");
    run.assert_finds(0, &["missing-target"]);
    assert_eq!(run.json()["fixed"], 2);
    assert_eq!(
        run.json()["findings"],
        folder.run("check . -o json").json()["findings"]
    );
}

#[test]
fn a_diff_writes_nothing_and_exits_with_1_if_there_is_one() {
    let text = fixable().trim_end().to_owned();
    let folder = Folder::with(&[("web.yaml", &text)]);
    let run = folder.run("check . --diff --fix");
    let diff = "\
--- web.yaml
+++ web.yaml
@@ -26,4 +26,4 @@
     - type: Resource
       resource:
         name: memory
-        target: {type: AverageValue, averageValue: 512m} # half a gigabyte
\\ No newline at end of file
+        target: {type: AverageValue, averageValue: 512Mi} # half a gigabyte
\\ No newline at end of file
";
    assert_eq!(
        (run.code, &*run.stdout, read(&folder, "web.yaml")),
        (1, diff, text)
    );
    assert_says(&run.stderr, "Would fix 1 finding.\n");

    folder.write("web.yaml", broken());
    let run = folder.run("check . --diff");
    assert_eq!((run.code, &*run.stdout), (0, ""));
    assert_eq!(folder.run("check . absent.yaml --diff").code, 2);
}

#[test]
fn a_diff_sends_no_control_character_to_a_terminal() {
    let text = fixable().replace("half a", "\u{202e}\u{85}");
    let folder = Folder::with(&[("a\u{1b}[2J\n+++ b.yaml", &text), ("c.yaml", "kind: [")]);
    let run = folder.run("check . --diff");
    assert_says(&run.stdout, "--- a\\u{1b}[2J\\n+++ b.yaml\t\n");
    let is_harmful = |c: char| !c.is_ascii() || (c.is_control() && !"\n\t".contains(c));
    assert!(!(run.stdout + &run.stderr).contains(is_harmful));
}

#[test]
fn an_odd_name_is_left_as_it_is() {
    let text = fixable().replace("name: web", r#"name: "web; echo \"a\": #b\n""#);
    let folder = Folder::with(&[("$(a) b.yaml", &text)]);
    assert_eq!(folder.run("check . --fix -o json").json()["fixed"], 1);
    assert_eq!(read(&folder, "$(a) b.yaml"), fixed(&text));
}

#[test]
fn links_permissions_and_mixed_line_endings_stay() {
    let text = format!(
        "\u{feff}{}\u{feff}---\n{}\u{feff}",
        WORKLOAD.replace('\n', "\r"),
        MILLIBYTES.replacen('\n', "\r\n", 3)
    );
    let folder = Folder::with(&[]);
    let file = folder.write("real/web.txt", &text);
    fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
    symlink("real/web.txt", folder.path().join("web.yaml")).unwrap();
    assert_eq!(folder.run("check web.yaml --fix").code, 0);
    assert_eq!(read(&folder, "real/web.txt"), fixed(&text));
    assert!(folder.path().join("web.yaml").is_symlink());
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fs::read_dir(folder.path().join("real")).unwrap().count(), 1);
}

#[test]
fn a_file_that_cannot_be_replaced_faithfully_is_left_alone() {
    let folder = Folder::with(&[("locked.yaml", &fixable()), ("linked.yaml", &fixable())]);
    let path = |name| folder.path().join(name);
    fs::set_permissions(path("locked.yaml"), Permissions::from_mode(0o444)).unwrap();
    fs::hard_link(path("linked.yaml"), path("twin")).unwrap();
    folder.write("latin.yaml", [b"# \xe9\n", fixable().as_bytes()].concat());
    let old = fixable()
        .replace("autoscaling/v2", "autoscaling/v2beta1")
        .replace(
            "target: {type: AverageValue, averageValue: 512m}",
            "targetAverageValue: 512m",
        );
    folder.write("old.yaml", old);
    for (name, why) in [
        ("locked.yaml", "it is read-only"),
        ("linked.yaml", "it has a hard link"),
        ("latin.yaml", "not valid UTF-8"),
        ("old.yaml", "move the HPA to autoscaling/v2"),
    ] {
        let before = fs::read(path(name)).unwrap();
        assert_says(&folder.run(&format!("check {name} --fix")).stdout, why);
        assert_eq!(fs::read(path(name)).unwrap(), before);
    }
}

#[test]
fn exempted_and_baselined_findings_are_left_alone() {
    let annotations = "metadata:\n  annotations: {hpa-guard.io/ignore: unusable-metric, hpa-guard.io/ignore-reason: a}\n";
    let exempt = joined(&[WORKLOAD, &MILLIBYTES.replace("metadata:\n", annotations)])
        .replace("web", "exempt");
    let folder = Folder::with(&[("known.yaml", &fixable()), ("exempt.yaml", &exempt)]);
    folder.run("check . --write-baseline .baseline");
    let new = fixable().replace("web", "new");
    folder.write("new.yaml", &new);
    let run = folder.run("check . --fix --baseline .baseline");
    assert_says(
        &run.stdout,
        "The baseline hides 1 finding. Fixed 1 finding.",
    );
    let files = ["known.yaml", "exempt.yaml", "new.yaml"].map(|name| read(&folder, name));
    assert_eq!(files, [fixable(), exempt, fixed(&new)]);
}

#[test]
fn standard_input_is_told_what_it_needs_while_the_files_beside_it_are_fixed() {
    let other = fixable().replace("web", "other");
    let folder = Folder::with(&[("other.yaml", &other)]);
    let stdin = File::open(folder.write("input", fixable())).unwrap();
    let run = Run::of(
        folder
            .command(["check", "--fix", "-", "other.yaml"])
            .stdin(stdin),
    );
    assert_says(
        &run.stdout,
        "not fixed: piped input cannot be edited; in HPA web, set \
         spec.metrics[0].resource.target.averageValue to \"512Mi\"",
    );
    assert_eq!(read(&folder, "other.yaml"), fixed(&other));
}

#[test]
fn flags_that_would_be_ignored_are_refused() {
    let folder = Folder::with(&[("web.yaml", &fixable())]);
    for flags in [
        "--unsafe-fixes",
        "--diff -o json",
        "--fix --write-baseline b",
    ] {
        assert_eq!(folder.run(&format!("check . {flags}")).code, 2, "{flags}");
    }
}

#[test]
fn the_replacements_in_sarif_give_what_fix_gives() {
    let text = never_up(&fixable())
        .replace("target: {", "target: {é: é, ")
        .replace('\n', "\r\n");
    let folder = Folder::with(&[("my web.yaml", &text)]);
    let log = folder.run("check . -o sarif").json();
    serde_json::from_value::<serde_sarif::sarif::Sarif>(log.clone()).unwrap();

    let mut characters = Vec::from_iter(text.chars());
    let offset = |line: &Value, column: &Value| {
        let lines = text
            .split_inclusive('\n')
            .take(line.as_u64().unwrap() as usize - 1);
        lines.flat_map(str::chars).count() + column.as_u64().unwrap() as usize - 1
    };
    let mut safety = Vec::new();
    for result in log["runs"][0]["results"].as_array().unwrap().iter().rev() {
        let change = &result["fixes"][0]["artifactChanges"][0];
        assert_eq!(change["artifactLocation"]["uri"], "my%20web.yaml");
        safety.push(result["fixes"][0]["properties"]["safe"].clone());
        for replacement in change["replacements"].as_array().unwrap().iter().rev() {
            let at = &replacement["deletedRegion"];
            let range = offset(&at["startLine"], &at["startColumn"])
                ..offset(&at["endLine"], &at["endColumn"]);
            characters.splice(
                range,
                replacement["insertedContent"]["text"]
                    .as_str()
                    .unwrap()
                    .chars(),
            );
        }
    }
    assert_eq!(safety, [true, false]);
    folder.run("check . --fix --unsafe-fixes");
    assert_eq!(String::from_iter(characters), read(&folder, "my web.yaml"));
}
