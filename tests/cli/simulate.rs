//! `hpa-guard simulate -f`.

use crate::support::*;

const CHECKOUT: &str = include_str!("../../deploy/examples/simulate/checkout.yaml");
const SHOP: &str = include_str!("../../deploy/examples/simulate/shop.yaml");
const ON_A_SCHEDULE: &str = "{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: day}, \
    spec: {scaleTargetRef: {name: web}, triggers: [{type: cron, metadata: \
    {timezone: UTC, start: '0 8 * * *', end: '0 18 * * *', desiredReplicas: '5'}}]}}";

fn simulate(manifests: &str, flags: &str) -> Run {
    Folder::with(&[("app.yaml", manifests)]).run(&format!("simulate -f app.yaml {flags}"))
}

/// Of the worst HPA: its start, what it needs and gets, its time, and its limit.
#[track_caller]
fn figures(manifests: &str, flags: &str) -> Value {
    let hpa = simulate(manifests, &format!("{flags} -o json")).json()["hpas"][0].take();
    let keys = [
        "startReplicas",
        "neededReplicas",
        "reachedReplicas",
        "secondsToCatchUp",
        "limitedBy",
    ];
    keys.iter().map(|key| hpa[key].clone()).collect()
}

#[test]
fn the_manual_shows_what_the_command_prints() {
    let (manual, run) = (
        include_str!("../../docs/simulate.md"),
        simulate(CHECKOUT, "--load 4x"),
    );
    let (answer, _) = run.stdout.split_once("\nAssumptions:").unwrap();
    assert!(run.code == 1 && manual.contains(answer), "{answer}");
}

#[test]
fn the_time_allowed_decides_the_exit_code() {
    // The eleventh new pod is made at 10m15s, and is ready by the second sync after that.
    assert_eq!(
        figures(CHECKOUT, "--load 4x"),
        json!([4, 16, 15, 645, "behavior"])
    );
    assert_eq!(simulate(CHECKOUT, "--load 4x --within 10m30s").code, 1);
    assert_eq!(simulate(CHECKOUT, "--load 4x --within 10m45s").code, 0);
}

#[test]
fn services_share_a_quota_with_each_other_and_with_those_that_do_not_scale() {
    let reached = |manifests: &str, name: &str| {
        let report = simulate(manifests, &format!("{name} --load 4x -o json")).json();
        let hpas = report["hpas"].as_array().unwrap().iter();
        let pods: i64 = hpas.map(|it| it["reachedReplicas"].as_i64().unwrap()).sum();
        (pods, report["capacity"]["quotas"][0]["lacking"].clone())
    };
    assert_eq!(reached(SHOP, ""), (28, json!("10")));
    assert_eq!(reached(SHOP, "deployment/web"), (16, Value::Null));
    let fixed = DEPLOYMENT
        .replace("web", "db")
        .replacen("spec:\n", "spec:\n  replicas: 6\n", 1);
    assert_eq!(reached(&joined(&[SHOP, &fixed]), ""), (22, json!("13")));
}

#[test]
fn a_broken_hpa_does_not_scale_and_shows_its_finding() {
    assert_eq!(
        figures(&broken(), "--load 3x"),
        json!([1, 3, 1, null, "broken"])
    );
    let on_memory = healthy().replace("cpu", "memory").replace("0m}", "0Mi}");
    for (manifests, finding) in [
        (broken(), "[missing-request]"),
        (
            healthy()
                .replace("requests:", "limits:")
                .replace("70}", "95}"),
            "[unreachable-utilization]",
        ),
        (
            healthy().replace("averageUtilization", "averageValue"),
            "[metric-target-mismatch]",
        ),
        (
            healthy()
                .replace("Utilization", "Value")
                .replace(": Value", ": AverageValue"),
            "[unreachable-utilization]",
        ),
        (
            joined(&[DEPLOYMENT, ON_A_SCHEDULE]),
            "as memory and cron triggers do not",
        ),
        (
            include_str!("../../deploy/examples/rules/single-writer-volume/broken.yaml").to_owned(),
            "[single-writer-volume]",
        ),
        (HPA.to_owned(), "is not in these files"),
        (on_memory, "none of its metrics follows the load"),
    ] {
        let run = simulate(&manifests, "--load 3x");
        assert!(run.code == 1 && run.stdout.contains(finding), "{run:?}");
    }
}

#[test]
fn a_doubtful_finding_that_would_spoil_the_answer_is_among_the_assumptions() {
    let manifests = include_str!("../../deploy/examples/rules/unreachable-trigger/broken.yaml");
    let run = simulate(manifests, "--load 3x");
    assert!(
        run.code == 0
            && run
                .stdout
                .contains("taken to do no harm: [unreachable-trigger]"),
        "{run:?}"
    );
}

#[test]
fn a_setting_is_tried_beside_the_present_one() {
    let report = simulate(&healthy(), "--load 8x --set maxReplicas=9 -o json");
    let hpa = &report.json()["hpas"][0];
    assert_eq!((report.code, &hpa["reachedReplicas"]), (0, &json!(8)));
    assert_eq!(hpa["present"]["limitedBy"], "maxReplicas");
    assert_eq!(figures(&healthy(), "--load 2x --set target=35%")[1], 4);
    assert_eq!(
        figures(
            CHECKOUT,
            "--load 4x --set behavior.scaleUp.policies=300%/15s"
        )[3],
        45
    );
}

#[test]
fn pods_that_start_too_slowly_are_started_ahead() {
    let flags = "--load 4x --startup 10m";
    let hpa = simulate(&healthy(), &format!("{flags} -o json")).json()["hpas"][0].take();
    assert!(
        hpa["fixes"][0]["text"]
            .to_string()
            .contains("raise minReplicas to 4"),
        "{hpa}"
    );
    assert_eq!(
        simulate(&healthy(), &format!("{flags} --set minReplicas=4")).code,
        0
    );
    assert_eq!(
        simulate(&healthy(), &format!("{flags} --set minReplicas=3")).code,
        1
    );
}

#[test]
fn a_cpu_limit_hides_the_load_and_slows_the_hpa() {
    let free = CHECKOUT
        .replace("value: 1,", "value: 50,")
        .replace("periodSeconds: 60", "periodSeconds: 15");
    let limited = free.replace("requests: {cpu: 500m,", "limits: {cpu: 500m,");
    let time = |manifests| figures(manifests, "--load 4x")[3].as_i64().unwrap();
    assert!(time(&limited) >= 3 * time(&free));
    let run = simulate(&limited, "--load 4x --within 1m");
    assert!(run.stdout.contains("Or: remove the cpu limits"), "{run:?}");
    assert_eq!(simulate(&free, "--load 4x --within 1m").code, 0);
}

#[test]
fn a_statefulset_starts_one_pod_at_a_time_unless_it_is_parallel() {
    let in_turn = healthy()
        .replace("kind: Deployment", "kind: StatefulSet")
        .replace("maxReplicas: 5", "maxReplicas: 9");
    let parallel = in_turn.replacen("spec:\n", "spec:\n  podManagementPolicy: Parallel\n", 1);
    // The first sync comes after 15s, and then seven pods take a minute each.
    assert_eq!(figures(&in_turn, "--load 8x"), json!([1, 8, 8, 435, null]));
    let run = simulate(&in_turn, "--load 8x");
    assert!(
        run.stdout.contains("its pods start one after the other")
            && run.stdout.contains("podManagementPolicy: Parallel"),
        "{run:?}"
    );
    assert_eq!(simulate(&parallel, "--load 8x").code, 0);
}

#[test]
fn a_keda_trigger_is_a_metric_that_starts_at_its_target() {
    let scaled_object = "{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: queue}, \
        spec: {scaleTargetRef: {name: web}, minReplicaCount: 2, maxReplicaCount: 5, triggers: [{type: \
        prometheus, metadata: {serverAddress: 'http://prometheus.monitoring:9090', query: up, threshold: '10'}}]}}";
    let manifests = joined(&[DEPLOYMENT, scaled_object]);
    assert_eq!(
        figures(&manifests, "--load 4x"),
        json!([2, 8, 5, null, "maxReplicas"])
    );
    let text = simulate(&manifests, "--load 4x").stdout;
    assert!(
        text.contains("in ScaledObject queue, set spec.maxReplicaCount to 8"),
        "{text}"
    );
}

#[test]
fn a_peak_that_passes_before_the_pods_come_is_not_caught_up_with() {
    let folder = Folder::with(&[("app.yaml", &healthy())]);
    let trace = "\u{feff}time,rps\r\n0,10\r\n60,90\r\n240,10\r\n".encode_utf16();
    folder.write("peak.csv", Vec::from_iter(trace.flat_map(u16::to_le_bytes)));
    let run = folder.run("simulate -f app.yaml --trace peak.csv -o json");
    let hpa = &run.json()["hpas"][0];
    assert_eq!((run.code, &hpa["secondsToCatchUp"]), (1, &Value::Null));
    assert_eq!(
        (&hpa["secondsOverloaded"], &hpa["limitedBy"]),
        (&json!(180), &json!("maxReplicas"))
    );
}

#[test]
fn extreme_bounds_and_loads_end() {
    let huge = CHECKOUT
        .replace("minReplicas: 4", "minReplicas: 2000000000")
        .replace("maxReplicas: 20", "maxReplicas: 2147483647");
    for format in ["text", "json", "html"] {
        assert_eq!(
            simulate(&huge, &format!("--load 1000x -o {format}")).code,
            1
        );
    }
}

#[test]
fn what_cannot_be_run_exits_with_2_and_names_the_cause() {
    for (manifests, flags, cause) in [
        (CHECKOUT, "", "--load"),
        (CHECKOUT, "--load 400%", "such as 4x"),
        (CHECKOUT, "--load 0x", "above 0"),
        (CHECKOUT, "--load 4x --within soon", "such as 90s"),
        (CHECKOUT, "--load 4x --sync-period 0", "at least 1s"),
        (
            CHECKOUT,
            "--load 4x --set max=3",
            "the fields are minReplicas",
        ),
        (
            CHECKOUT,
            "--load 4x --set maxReplicas=3",
            "a minimum of 4 and a maximum of 3",
        ),
        (CHECKOUT, "--load 4x --context prod", "cannot be used with"),
        (CHECKOUT, "--load 4x chekout", "did you mean checkout?"),
        (
            CHECKOUT,
            "--trace gone.csv",
            "cannot use the trace gone.csv",
        ),
        (DEPLOYMENT, "--load 4x", "no HPA"),
        ("kind: [", "--load 4x", "app.yaml:"),
    ] {
        let run = simulate(manifests, flags);
        assert!(
            run.code == 2 && run.stdout.is_empty() && run.stderr.contains(cause),
            "{flags}: {run:?}"
        );
    }
}
