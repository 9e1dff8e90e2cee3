//! The metrics, the alerts and the dashboard.

use testbed::{Scratch, Tools};

use super::*;

const ALERTS: &str = "charts/hpa-guard/files/alerts.yaml";
const DASHBOARD: &str = "charts/hpa-guard/files/dashboard.json";

fn promtool(args: &[&str]) -> Invocation {
    Invocation::new(Tools::default().program("promtool").unwrap())
        .current_dir(repository())
        .args(args)
}

fn words_starting(prefix: &str, text: &str) -> BTreeSet<String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words
        .filter(|word| word.starts_with(prefix))
        .map(str::to_owned)
        .collect()
}

/// By the alerts and the dashboard.
pub fn metrics_named(prefix: &str) -> BTreeSet<String> {
    words_starting(prefix, &(read(ALERTS) + &read(DASHBOARD)))
}

#[test]
fn promtool_accepts_the_live_metrics() {
    promtool(&["check", "metrics"])
        .stdin(bed().guard.metrics().unwrap().0)
        .run()
        .assert_admitted();
}

#[test]
fn every_metric_that_is_named_exists() {
    let scrape = bed().guard.metrics().unwrap().0;
    let series: String = scrape
        .split_inclusive('\n')
        .filter(|line| !line.starts_with('#'))
        .collect();
    let (mut named, live) = (
        metrics_named("hpa_guard_"),
        words_starting("hpa_guard_", &series),
    );
    // It has no series until an HPA is held back, as in the tests of the background audit.
    assert!(named.remove("hpa_guard_audit_blocked_hpas"));
    assert!(
        !named.is_empty() && named.is_subset(&live),
        "{:?}",
        &named - &live
    );

    let manual = read("docs/monitoring.md");
    for family in scrape
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next())
    {
        assert!(manual.contains(family), "docs/monitoring.md lacks {family}");
    }
}

#[test]
fn each_alert_fires_on_its_fault_and_on_nothing_less() {
    promtool(&["check", "rules", "--lint-fatal", ALERTS])
        .run()
        .assert_admitted();
    promtool(&["test", "rules", "tests/e2e/chart/alerts-test.yaml"])
        .run()
        .assert_admitted();
}

#[test]
fn the_chart_ships_both_files_unchanged_and_the_dashboards_queries_parse() {
    let render = Render::with(&[EVERY_OPTION]);
    assert_eq!(
        render.one("PrometheusRule")["spec"],
        serde_saphyr::from_str::<Value>(&read(ALERTS)).unwrap()
    );
    assert_eq!(
        render.one("ConfigMap")["data"]["hpa-guard.json"],
        read(DASHBOARD)
    );

    let dashboard = read(DASHBOARD)
        .replace("$__rate_interval", "5m")
        .replace("$__range", "6h");
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    let queries = items(&dashboard["panels"])
        .iter()
        .flat_map(|panel| items(&panel["targets"]))
        .enumerate();
    let rules = Vec::from_iter(
        queries.map(|(index, query)| json!({"record": format!("q{index}"), "expr": query["expr"]})),
    );
    assert!(!rules.is_empty());
    let scratch = Scratch::new().unwrap();
    let file = scratch.write(
        "queries.json",
        json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string(),
    );
    promtool(&["check", "rules"])
        .args([file.unwrap()])
        .run()
        .assert_admitted();
}
