//! Generated set-ups, judged before any pod exists, against what the HPA controller makes of their
//! twins. `make conformance` sets `HPA_GUARD_PREVIEWS` for a longer run.

use super::*;

fn requests(random: &mut fastrand::Rng) -> Value {
    let choices = [
        json!({}),
        json!({"requests": {"cpu": "10m"}}),
        json!({"limits": {"memory": "64Mi"}}),
        full_requests(),
        full_requests(),
    ];
    random.choice(choices).unwrap()
}

fn generate(random: &mut fastrand::Rng, name: &str) -> [Value; 2] {
    let mut web = deployment(name).resources(requests(random));
    if random.u8(..3) == 0 {
        web = web.container("logs", requests(random));
    }
    if random.bool() {
        web = web.pod_annotation(SIDECAR_RESOURCES, &requests(random).to_string());
    }
    if random.u8(..3) == 0 {
        web = web.pod_annotation(NATIVE, random.choice(["cpu", "memory"]).unwrap());
    }
    if random.u8(..3) == 0 {
        web = web.pod_annotation(DEFAULTS, "");
    }
    let resource = random.choice(["cpu", "cpu", "memory"]).unwrap();
    let metric = match random.u8(..5) {
        0 => container_utilization("app", resource),
        _ => utilization(resource),
    };
    let hpa = hpa(name, &web)
        .metrics([metric])
        .set("/spec/maxReplicas", 2);
    [web, hpa]
}

/// Whether the controller misses a request, and whether the pod's own containers have none.
fn truth(ns: &Namespace, [web, hpa]: &[Value; 2]) -> (bool, bool) {
    let mut status = String::new();
    eventually("the controller's word", || {
        status = ns.get(hpa).json()["status"].to_string();
        status.contains("missing request") || status.contains("ValidMetricFound")
    });
    let name = text(&web["metadata"]["name"]);
    let pods = ns
        .get_path(&format!(
            "/api/v1/namespaces/{}/pods?labelSelector=app%3D{name}",
            ns.name
        ))
        .json();
    let mut containers = pods["items"][0]["spec"]["containers"]
        .as_array()
        .unwrap()
        .iter();
    let has_requests =
        containers.any(|it| it["name"] != "sidecar" && it["resources"]["requests"].is_object());
    (status.contains("missing request"), !has_requests)
}

#[test]
fn with_the_preview_there_is_no_wrong_denial_and_no_miss() {
    let total: usize = std::env::var("HPA_GUARD_PREVIEWS").map_or(30, |it| it.parse().unwrap());
    let (bed, mut random) = (previewing(), fastrand::Rng::with_seed(1));
    let (mut broken, mut wrong) = (0, Vec::new());
    for batch in 0..total / 30 {
        let (guarded, twin) = (namespace(&bed), bed.namespace(None));
        if batch % 4 == 3 {
            for ns in [&guarded, &twin] {
                ns.given([&limit_range(json!({"defaultRequest": {"cpu": "10m"}}))]);
            }
        }
        let setups = Vec::from_iter((0..30).map(|n| generate(&mut random, &format!("web-{n}"))));
        twin.given(setups.iter().flatten());
        for setup in &setups {
            let (misses_a_request, has_none) = truth(&twin, setup);
            let (web, hpa) = (setup[0].without_pods(), &setup[1]);
            let order = if random.bool() {
                [&web, hpa]
            } else {
                [hpa, &web]
            };
            let outcomes = order.map(|object| create_in_time(&guarded, object));
            let is_denied = |rule| outcomes.iter().any(|it| it.is_denied(rule, &[]));
            // An HPA that comes after a denied workload has nothing to be denied for.
            let is_hpa_judged = order[0] == hpa || !has_none;
            if is_denied("no-requests") != has_none
                || (is_hpa_judged && is_denied(MISSING) != misses_a_request)
            {
                wrong.push(format!("{web}\n{hpa}\n{}\n{}", outcomes[0], outcomes[1]));
            }
            broken += usize::from(misses_a_request || has_none);
        }
        assert_eq!(guarded.kubectl("get pods -o name").stdout, "");
    }
    println!(
        "{total} set-ups, {broken} broken, {} judged wrongly",
        wrong.len()
    );
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
    assert!(broken > total / 4 && broken < total * 3 / 4);
}
