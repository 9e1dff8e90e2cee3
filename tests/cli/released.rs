//! What was written against a release keeps working. Each file in `released/` lists what one
//! release added, as its own binary and chart showed it.

use crate::support::*;

const INTERFACE: &str = concat!(
    include_str!("released/0.1.0.txt"),
    include_str!("released/0.2.0.txt")
);

/// The lines that start with this word, without it.
fn released(topic: &str) -> Vec<&'static str> {
    let lines = Vec::from_iter(
        INTERFACE
            .lines()
            .filter_map(|line| line.strip_prefix(topic)?.strip_prefix(' ')),
    );
    assert!(!lines.is_empty(), "{topic}");
    lines
}

#[test]
fn every_flag_and_variable_is_still_there() {
    let folder = Folder::with(&[]);
    for line in released("option") {
        let (command, option) = line.split_once(' ').unwrap();
        let help = folder.run(&format!("{command} --help")).stdout;
        let mut words = help.split(|c: char| !(c.is_alphanumeric() || c == '-' || c == '_'));
        assert!(words.any(|word| word == option), "{line}");
    }
}

#[test]
fn every_rule_has_its_id_and_its_level() {
    let rules = Folder::with(&[]).run("rules").stdout;
    let now = Vec::from_iter(
        rules
            .lines()
            .map(|line| Vec::from_iter(line.split_whitespace().take(2)).join(" ")),
    );
    for rule in released("rule") {
        assert!(now.iter().any(|line| line == rule), "{rule}");
    }
}

#[test]
fn every_chart_value_is_still_there() {
    let values = as_json(include_str!("../../charts/hpa-guard/values.yaml"));
    for path in released("value") {
        assert!(values.pointer(path).is_some(), "{path}");
    }
}

#[test]
fn the_json_report_has_every_key_and_the_exit_codes_stay() {
    let exempt = DEPLOYMENT.replace("name: web", "name: other\n  annotations: {hpa-guard.io/ignore: no-requests, hpa-guard.io/ignore-reason: a}");
    let exempt = exempt
        .replace("{cpu: 500m}", "{}")
        .replace("app: web", "app: other");
    let run = check(joined(&[&broken(), &exempt, &HPA.repeat(2)]));
    for path in released("json") {
        assert!(run.json().pointer(path).is_some(), "{path}: {}", run.stdout);
    }
    assert_eq!(
        [check(healthy()).code, check(broken()).code, run.code],
        [0, 1, 2]
    );
}
