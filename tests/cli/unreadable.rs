//! Bad input gets its file, its line and its cause, and costs nothing else.

use crate::support::*;

#[test]
fn errors_as_people_see_them() {
    let folder = Folder::with(&[
        (
            "a-syntax.yaml",
            &DEPLOYMENT.replace("  template:", "   template:"),
        ),
        (
            "b-template.yaml",
            &format!("{{{{- if .Values.autoscaling }}}}\n{HPA}---\n{{{{- end }}}}\n"),
        ),
        ("c-joined.yaml", &format!("{DEPLOYMENT}{HPA}")),
        (
            "d-type.yaml",
            &HPA.replace("maxReplicas: 5", "maxReplicas: ${MAX}"),
        ),
        (
            "e-kind.yaml",
            &DEPLOYMENT.replace("kind: Deployment", "kind: Deploymnet"),
        ),
        ("f-still-checked.yaml", &broken()),
    ]);
    let run = folder.run("check a-syntax.yaml b-template.yaml c-joined.yaml d-type.yaml e-kind.yaml f-still-checked.yaml");
    assert_eq!(run.code, 2);
    insta::assert_snapshot!(run.stdout);
}

#[test]
fn a_broken_document_leaves_the_rest_of_its_file_to_be_checked() {
    check(joined(&["a: 'unclosed\n", &broken()]))
        .assert_finds(2, &["missing-request"])
        .assert_error(1, "unclosed quote");
}

#[test]
fn a_template_is_recognised_whether_or_not_it_is_valid_yaml() {
    for (from, to, line) in [
        ("  name: web", "  name: {{ .Release.Name }}", 4),
        ("  name: web", "  name: {{ include \"name\" . }}-web", 4),
        ("  name: web", "  name: web-{{ .Release.Name }}", 4),
        (
            "  name: web",
            "  name: web\n  labels:\n    {{- include \"labels\" . | nindent 4 }}",
            6,
        ),
        ("maxReplicas: 5", "maxReplicas: \"{{ max }}\"", 7),
        ("  metrics:", "  {{- with .Values.metrics }}\n  metrics:", 8),
    ] {
        check(HPA.replace(from, to)).assert_error(line, "template that has not been rendered");
    }
}

#[test]
fn a_repeated_key_is_a_note_and_a_missing_separator_an_error() {
    let labelled = |labels: &str| {
        healthy().replacen(
            "  name: web",
            &format!("  name: web\n  labels: {labels}"),
            1,
        )
    };
    check(labelled("{team: a, team: a}")).assert_finds(0, &[]);
    check(labelled("{team: a, team: b}"))
        .assert_finds(0, &[])
        .assert_notes("<stdin>:5:21: the key \\\"team\\\" is repeated, and the last one counts");
    check(format!("{HPA}{HPA}")).assert_error(13, "duplicate key \"apiVersion\"");
}

#[test]
fn an_object_that_the_api_server_could_not_read_is_not_passed_over() {
    for (from, to, line, cause) in [
        ("apiVersion: apps/v1\n", "", 1, "has no apiVersion"),
        ("kind: Deployment\n", "", 1, "has no kind"),
        (
            "apiVersion: apps/v1\n",
            "apiVersion: v1\n",
            2,
            "write apiVersion: apps/v1 and kind: Deployment",
        ),
        (
            "  name: web\n",
            "  labels: {}\n",
            3,
            "neither name nor generateName",
        ),
        (
            "500m",
            "half",
            15,
            "containers[0].resources.requests.cpu: not a quantity",
        ),
        (
            "autoscaling/v2",
            "autoscaling/v3",
            19,
            "write autoscaling/v2",
        ),
        ("{app: web}", "*labels", 7, "unknown anchor"),
    ] {
        check(broken().replacen(from, to, 1)).assert_error(line, cause);
    }
}

#[test]
fn no_line_of_a_secret_is_shown() {
    let secret = "apiVersion: v1\nkind: Secret\nstringData:\n  password: hunter2: x\n";
    let run = Folder::with(&[("secret.yaml", secret)]).run("check .");
    assert!(
        run.code == 2 && run.stdout.contains("secret.yaml:4:") && !run.stdout.contains("hunter2"),
        "{run:#?}"
    );
}

#[test]
fn finding_no_manifest_is_an_error() {
    for input in [
        "",
        "# nothing\n---\n",
        "replicaCount: 2\n",
        "Error: chart not found\n",
    ] {
        check(input).assert_error(None, "no Kubernetes manifest was found");
    }
    Folder::with(&[])
        .run("check -o json .")
        .assert_error(None, "no Kubernetes manifest was found");
}

#[test]
fn input_past_a_limit_is_refused() {
    let laughs =
        (1..30).map(|n| format!(", &a{n} [{}]", vec![format!("*a{}", n - 1); 9].join(",")));
    check(format!("[&a0 lol{}]", laughs.collect::<String>()))
        .assert_error(1, "limit of 100 times its size");
    check("&a [*a]").assert_error(1, "alias is inside");
    for deep in [
        "[".repeat(100_000),
        "- ".repeat(100_000),
        "{\"a\":".repeat(100_000),
    ] {
        check(deep).assert_error(1, "limit of 100 levels");
    }
    let (open, close) = ("[".repeat(60), "]".repeat(60));
    check(format!("- &a {open}{close}\n- {open}*a{close}")).assert_error(2, "limit of 100 levels");
    check(vec![b' '; (64 << 20) + 1]).assert_error(None, "limit of 64 MiB");
    assert_eq!(
        check("---\n[\n".repeat(1000)).json()["errors"][50]["message"],
        "gave up on <stdin> after 50 errors"
    );
}

#[test]
fn a_broken_document_in_a_wholly_indented_file_is_an_error() {
    let indented = String::from_iter(
        HPA.replace("web}", "web")
            .lines()
            .map(|line| format!("  {line}\n")),
    );
    let run =
        Folder::with(&[("hpa.yaml", &indented), ("web.yaml", DEPLOYMENT)]).run("check . -o json");
    assert_eq!(
        (run.code, &run.json()["errors"][0]["file"]),
        (2, &json!("hpa.yaml"))
    );
}

#[test]
fn no_line_of_a_secret_is_shown_whatever_follows_its_colon() {
    let secret = "apiVersion: v1\nkind:\tSecret\nstringData: {password: hunter2\nmore: [";
    let run = Folder::with(&[("secret.yaml", secret)]).run("check secret.yaml");
    assert!(
        run.code == 2 && !run.stdout.contains("hunter2") && !run.stdout.contains("more"),
        "{run:#?}"
    );
}
