use super::*;

#[test]
fn examples_and_edge_cases() {
    let cron = |from: &str, to: &str| {
        let good = "{type: cron, metadata: {start: 0 8 * * *, end: 0 18 * * *, timezone: Europe/Paris, desiredReplicas: '2'}}";
        triggered(&good.replace(from, to))
    };
    let prometheus = |more: &str, threshold| {
        format!(
            "{{type: prometheus, {more} metadata: {{serverAddress: 'http://a.b', query: up, threshold: '{threshold}'}}}}"
        )
    };
    let formula = |formula: &str| {
        let cpu = "{type: cpu, name: busy, metricType: Utilization, metadata: {value: '50'}}";
        let modifiers =
            format!("advanced: {{scalingModifiers: {{target: '2', formula: '{formula}'}}}}");
        scaled_object("", &modifiers).replace(
            "{type: cron}",
            &format!("{}, {cpu}", prometheus("name: jobs,", 0)),
        )
    };
    let job = |triggers: &str| {
        object(
            "keda.sh/v1alpha1",
            "ScaledJob",
            "",
            &format!("spec: {{triggers: [{triggers}]}}"),
        )
    };
    let reading = |container| {
        healthy()
            + &cron("", "").replace(
                "{name: web}",
                &format!("{{name: web, envSourceContainerName: {container}}}"),
            )
    };
    check_rule(
        RuleId::InvalidTrigger,
        &[
            ("a good window", cron("", ""), &[]),
            (
                "names, steps and blanks",
                cron("0 8 * * *", "' 5/15 8 ? JAN mon-fri '"),
                &[],
            ),
            ("six fields", cron("0 8", "0 0 8"), &["warn"]),
            ("Sunday as 7", cron("0 8 * * *", "0 8 * * 7"), &["warn"]),
            ("an empty window", cron("0 18", "0 8"), &["warn"]),
            ("no pods in a window", cron("'2'", "'0'"), &["warn"]),
            ("a zone in lower case", cron("Europe", "europe"), &["warn"]),
            (
                "a key left out",
                cron("timezone: Europe/Paris,", ""),
                &["warn"],
            ),
            (
                "a cached schedule",
                cron("type: cron,", "type: cron, useCachedMetrics: true,"),
                &["warn"],
            ),
            ("a threshold of 0", triggered(&prometheus("", 0)), &["warn"]),
            (
                "a metricType in lower case",
                triggered(&prometheus("metricType: value,", 5)),
                &["warn"],
            ),
            (
                "one name twice",
                triggered(&[prometheus("name: a,", 5), prometheus("name: a,", 6)].join(",")),
                &["warn"],
            ),
            (
                "a slip in the type",
                triggered("{type: rabitmq}"),
                &["warn"],
            ),
            ("a scaler with no row", triggered("{type: temporal}"), &[]),
            (
                "the type of cpu in its metadata",
                triggered("{type: cpu, metadata: {type: Utilization, value: '5'}}"),
                &["warn"],
            ),
            (
                "a host with no port",
                triggered("{type: redis, metadata: {listName: a, host: b.c}}"),
                &["warn"],
            ),
            (
                "a formula needs no thresholds",
                formula("max(jobs, 1e3) / 2.5"),
                &[],
            ),
            ("a formula with cpu", formula("jobs + busy"), &["warn"]),
            ("a formula with a slip", formula("job * 2"), &["warn"]),
            (
                "a ScaledJob with a metricType",
                job(&prometheus("metricType: Value,", 5)),
                &["warn"],
            ),
            ("a container that is there", reading("app"), &[]),
            ("one that is not", reading("main"), &["warn"]),
        ],
    );
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn no_value_is_kept_or_panics(
        r#type in prop::sample::select(&["cron", "redis", "rabbitmq", "prometheus", "mysql", "other"][..]),
        keys in prop::collection::vec(prop::sample::select(&["start", "timezone", "host", "address", "password", "query", "mode", "hostFromEnv", "passwordFromEnv"][..]), 0..6),
        noise in "\\PC{0,12}",
    ) {
        let value = format!("{noise}://user:MARKER@{noise}.example/MARKER");
        let metadata = serde_json::Map::from_iter(keys.iter().map(|key| ((*key).to_owned(), value.clone().into())));
        let status = serde_json::json!({"conditions": [{"type": "Ready", "status": "False", "message": format!("error parsing {value} MARKER")}]});
        let json = serde_json::json!({"status": status, "spec": {
            "triggers": [{"type": r#type, "metadata": metadata}],
            "advanced": {"scalingModifiers": {"formula": noise, "target": "1"}},
        }});
        let facts = Object::decode(Kind::ScaledObject, &json.to_string()).unwrap();
        let kept = format!("{facts:?}");
        prop_assert!(!kept.contains("MARKER"), "{}", kept);
    }
}
