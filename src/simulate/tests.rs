//! Traces as people save them, and what holds for any fleet. The real controllers judge the
//! figures: see `testbed/src/conformance/fleets`.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Load, Request, Scope, Timing, run, trace};
use crate::testing::World;

fn factors(text: &str) -> Result<Vec<f64>, String> {
    let load = trace::read("trace", text, 30).map_err(|error| format!("{error:#}"))?;
    Ok(load.factors)
}

#[test]
fn every_form_of_a_trace_gives_the_same_load() {
    for text in [
        "0,10\n60,25\n120,5",
        "minute,requests per minute\n0,10\n1,25\n2,5\n",
        "Sale; first day\n\n\"Time\",\"rps\"\n\"2026-11-27 09:00:00\",10\n2026-11-27 09:01,25\n\n2026-11-27T09:02:00,5\n",
        "sep=;\nTime;rps\n09:00;1\n09:01;2,5\n09:02:00;0,5\n;\n",
        "rps\ttime\n10\t1795770000000\n25\t1795770060000\n5\t1795770120000",
        "time,host,rps\n2026-11-27T10:02:00+01:00,a,5\n2026-11-27T09:01:00Z,a,25\n2026-11-27T09:00:00Z,a,1e1",
        "# from the last sale\n0s, 10\n1m, 25\n2m, 5",
        r#"{"status": "success", "data": {"resultType": "matrix", "result": [{"metric": {}, "values": [[100.5, "10"], [160.5, "25"], [220.5, "5"]]}]}}"#,
        r#"[{"values": [[100, "10"], [160, "25"], [220, "5"]]}]"#,
    ] {
        assert_eq!(factors(text), Ok(vec![1.0, 1.0, 2.5, 2.5, 0.5]), "{text}");
    }
    assert_eq!(
        factors("0,1\n10,9\n20,1\n60,2"),
        Ok(vec![1.0, 9.0, 2.0]),
        "a peak between two syncs"
    );
}

#[test]
fn a_trace_that_cannot_be_used_says_why() {
    for (text, cause) in [
        ("", "at least two rows"),
        (
            "t,v\n0,1\n\n\n60,many",
            "line 5: cannot read the load \"many\"",
        ),
        ("0,1\n60,-2", "0 or more"),
        (
            "0,0\n60,2",
            "line 1: the first value stands for the present load",
        ),
        (
            "0,1\n60,2\n60,3",
            "line 3: its time is not after that of line 2",
        ),
        ("0,1,2\n60,2,3", "line 1 has 3 columns"),
        ("0;900\n60;1.234", "thousands or decimals"),
        ("0,900\n60,\"1,234\"", "thousands or decimals"),
        (
            "01/02/2026 09:00,1\n01/02/2026 09:05,2",
            "line 1: \"01/02/2026 09:00\" is no time",
        ),
        ("46353.375,1\n46353.5,2", "shorter than one sync"),
        ("0,1\n9999999,2", "limit of 7 days"),
        ("0,1\n60,5000", "the limit is 1000x"),
        (
            r#"{"status": "error", "error": "parse error"}"#,
            "the query failed: parse error",
        ),
        (r#"{"data": {"result": []}}"#, "matched no series"),
        (r#"{"data": {"result": [{}, {}]}}"#, "2 series; put sum()"),
        (
            r#"{"data": {"result": [{"value": [1, "2"]}]}}"#,
            "query_range",
        ),
        (r#"[{"values": [[1, "2"], [60, "NaN"]]}]"#, "sample 2"),
    ] {
        let error = factors(text).expect_err(text);
        assert!(error.contains(cause), "{text}: {error}");
    }
}

/// Two Deployments with the same HPA, in one quota.
fn fleet(spec: &Value, cpu_limit: Option<u32>, hard: u32) -> Vec<Value> {
    let mut objects = vec![json!({
        "apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "compute"},
        "spec": {"hard": {"pods": hard.to_string()}},
    })];
    for name in ["cart", "web"] {
        let mut container = json!({"name": "app", "resources": {"requests": {"cpu": "100m"}}});
        if let Some(limit) = cpu_limit {
            container["resources"]["limits"] = json!({"cpu": format!("{limit}m")});
        }
        let template =
            json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
        let mut spec = spec.clone();
        spec["scaleTargetRef"] =
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
        objects.extend([
            json!({
                "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
                "spec": {"selector": {"matchLabels": {"app": name}}, "template": template},
            }),
            json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": name}, "spec": spec}),
        ]);
    }
    objects
}

fn simulate(objects: &[Value], load: &Load, startup: i64) -> Value {
    let world = World::new(&String::from_iter(
        objects.iter().map(|it| format!("---\n{it}\n")),
    ));
    let scopes = [Scope {
        view: world.view(),
        sets: Default::default(),
    }];
    let request = Request {
        name: None,
        load: load.clone(),
        timing: Timing {
            sync: 15,
            within: 300,
            new_nodes: None,
        },
        startup,
        settings: Vec::new(),
    };
    let simulation = run(&scopes, &request, &|_| {}).unwrap();
    assert!(simulation.text().contains("shop/web") && simulation.html().unwrap().contains("<svg"));
    serde_json::from_str(&simulation.json().unwrap()).unwrap()
}

/// Makes the edits of every fix, but for those of `minReplicas`: in files that also moves the start.
fn follow(report: &Value, objects: &mut [Value]) -> bool {
    let hpas = report["hpas"].as_array().unwrap().iter();
    let edits = hpas
        .filter_map(|it| it["fixes"][0]["edits"].as_array())
        .flatten();
    for edit in edits {
        let is_it =
            |it: &&mut Value| it["kind"] == edit["kind"] && it["metadata"]["name"] == edit["name"];
        let object = objects.iter_mut().find(is_it).unwrap();
        for change in edit["patch"].as_array().unwrap() {
            if change["path"] == "/spec/minReplicas" {
                return false;
            }
            let keys = change["path"].as_str().unwrap().split('/').skip(1);
            *keys.fold(&mut *object, |field, key| &mut field[key]) = change["value"].clone();
        }
    }
    true
}

fn hpa_spec() -> impl Strategy<Value = Value> {
    let policy = (
        prop::sample::select(vec!["Pods", "Percent"]),
        1..60,
        15..400,
    );
    let select = prop::sample::select(vec!["Max", "Max", "Min", "Disabled"]);
    let up = (
        prop::collection::vec(policy, 1..3),
        select,
        prop::sample::select(vec![0, 0, 60, 600]),
    );
    (1..6, 0..30, prop::option::of(up)).prop_map(|(min, more, up)| {
        let mut spec = json!({"minReplicas": min, "maxReplicas": min + 1 + more});
        if let Some((policies, select, window)) = up {
            let policies = policies.iter().map(|(kind, value, period)| json!({"type": kind, "value": value, "periodSeconds": period}));
            let policies = Value::from_iter(policies);
            spec["behavior"] = json!({"scaleUp": {"policies": policies, "selectPolicy": select, "stabilizationWindowSeconds": window}});
        }
        spec
    })
}

fn all_in_time(report: &Value) -> bool {
    report["hpas"]
        .as_array()
        .unwrap()
        .iter()
        .all(|it| it["inTime"] == true)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::testing::seeded() })]

    #[test]
    fn whatever_falls_short_gets_a_fix_that_is_enough(
        spec in hpa_spec(), limit in prop::option::of(100..400_u32), hard in 12..80_u32,
        factors in prop::collection::vec(0.5..8.0, 1..4), startup in 0..120_i64,
    ) {
        let load = Load {
            factors: factors.iter().flat_map(|it| [*it; 30]).collect(),
            trace: Some("trace".to_owned()),
        };
        let mut objects = fleet(&spec, limit, hard);
        let report = simulate(&objects, &load, startup);
        for hpa in report["hpas"].as_array().unwrap() {
            prop_assert_eq!(hpa["inTime"] == true, hpa["fixes"][0]["edits"][0].is_null(), "{}", hpa);
            for step in hpa["steps"].as_array().unwrap() {
                prop_assert!(step["ready"].as_i64() <= step["desired"].as_i64());
                prop_assert!(step["desired"].as_i64() <= spec["maxReplicas"].as_i64());
            }
        }
        if follow(&report, &mut objects) {
            let after = simulate(&objects, &load, startup);
            prop_assert!(all_in_time(&after), "{}\n{}", report, after);
        }
    }

    #[test]
    fn the_largest_load_is_survived_and_a_tenth_more_is_not(spec in hpa_spec(), hard in 12..80_u32) {
        let objects = fleet(&spec, None, hard);
        let at = |tenths: f64| simulate(&objects, &Load::constant(tenths.round() / 10.0), 30);
        let largest = at(40.0)["capacity"]["largestLoadFactor"].as_f64().unwrap() * 10.0;
        prop_assert!(all_in_time(&at(largest)) && !all_in_time(&at(largest + 1.0)));
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn any_text_is_a_usable_trace_or_an_error(text in "([0-9e.:-]{1,4}[,;\t][0-9e.,\"é]{1,3}\n{1,2}){0,4}") {
        if let Ok(factors) = factors(&text) {
            prop_assert!(factors[0] >= 1.0 && factors.iter().all(|it| (0.0..=1000.0).contains(it)));
        }
    }
}
