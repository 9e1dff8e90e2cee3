//! `--config`, and exemptions that end.

use crate::support::*;

fn with_config(config: &str, flags: &str) -> Run {
    Folder::with(&[("app.yaml", &broken()), ("guard.yaml", config)]).run(&format!(
        "check -o json app.yaml --config guard.yaml {flags}"
    ))
}

fn exempted(more: &str) -> String {
    let annotations =
        format!("  name: web\n  annotations: {{hpa-guard.io/ignore: missing-request, {more}}}");
    broken().replacen("  name: web", &annotations, 1)
}

#[test]
fn a_values_file_is_the_policy_and_flags_win() {
    let values = "image: {repository: example}\nrules:\n  missing-request: off\n  replica-bounds: deny\nreplicaBounds: {lowestMin: 2}\n";
    with_config(values, "").assert_finds(1, &["replica-bounds"]);
    with_config(
        values,
        "--lowest-min-replicas 1 --rule missing-request=warn",
    )
    .assert_finds(0, &["missing-request"]);
    with_config("", "").assert_finds(1, &["missing-request"]);
}

#[test]
fn a_slip_in_the_policy_gets_its_line_and_the_nearest_key() {
    for (config, expected) in [
        (
            "policy:\n  forbidExemption: true\n",
            "guard.yaml:2:3: unknown key \"forbidExemption\" under policy; did you mean \
             forbidExemptions?",
        ),
        (
            "polcy: {}\n",
            "guard.yaml:1:1: unknown key \"polcy\"; did you mean policy?",
        ),
        ("rules:\n  no-request: off\n", "did you mean no-requests?"),
        (
            "rules:\n  no-requests: never\n",
            "guard.yaml:2:3: rules.no-requests must be deny, warn or off",
        ),
        (
            "replicaBounds:\n  lowestMin: two\n",
            "guard.yaml:2:3: replicaBounds.lowestMin must be a whole number",
        ),
        ("rules: 'a\n", "guard.yaml:1:"),
    ] {
        let run = with_config(config, "");
        assert!(
            run.code == 2 && run.stderr.contains(expected),
            "{expected}: {run:#?}"
        );
    }
}

#[test]
fn an_exemption_lifts_nothing_once_it_has_ended() {
    check(exempted("hpa-guard.io/ignore-until: '2999-01-31'")).assert_finds(0, &[]);
    check(exempted("hpa-guard.io/ignore-until: '2020-01-31'"))
        .assert_finds(1, &["missing-request"])
        .assert_notes("has expired (2020-01-31), so it lifts nothing");
    check(exempted("hpa-guard.io/ignore-until: soon"))
        .assert_finds(1, &["missing-request"])
        .assert_notes("is no date such as 2027-01-31 (soon)");
}

#[test]
fn a_reason_can_be_required() {
    const FLAG: &str = "--require-exemption-reason";
    check_with(
        FLAG,
        exempted("hpa-guard.io/ignore-reason: until the rewrite"),
    )
    .assert_finds(0, &[]);
    check_with(FLAG, exempted("hpa-guard.io/ignore-reason: ' '"))
        .assert_finds(1, &["missing-request"])
        .assert_notes("requires hpa-guard.io/ignore-reason");
}

#[test]
fn every_document_of_a_values_file_counts() {
    let values =
        "rules: {missing-request: deny}\n---\n# More.\n---\nrules: {missing-request: warn}\n";
    let folder = Folder::with(&[("app.yaml", &broken()), ("values", values)]);
    folder
        .run("check app.yaml -o json --config values")
        .assert_finds(0, &["missing-request"]);
}
