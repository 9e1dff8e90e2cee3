//! `check`, the webhook and the audit share their arithmetic.

use std::sync::Arc;

use testbed::{Cluster, ClusterOptions, Fault, FaultProxy, GuardOptions};

use crate::support::*;

fn findings(objects: &[Value]) -> Findings {
    Findings::of(bed(), bed().cluster.kubeconfig(), objects)
}

#[test]
fn a_quota_is_counted_as_its_controller_counts() {
    let web = deployment("web").without_pods();
    let with_gpu = web.resources(full_requests().set("/limits", json!({"example.com/gpu": 1})));
    findings(&[
        quota(json!({"requests.example.com/gpu": "2"})),
        with_gpu,
        hpa("web", &web),
    ])
    .assert_all_say(
        "warn [quota-below-max]",
        "gpu in ResourceQuota compute fits only 2",
    );

    let init =
        |name, cpu| json!({"name": name, "image": name, "resources": {"requests": {"cpu": cpu}}});
    let starting = [
        init("proxy", "300m").set("/restartPolicy", "Always"),
        init("seed", "700m"),
    ];
    let slow_to_start = web.set("/spec/template/spec/initContainers", json!(starting));
    findings(&[
        quota(json!({"requests.cpu": "3"})),
        slow_to_start,
        hpa("web", &web),
    ])
    .assert_all_say("warn [quota-below-max]", "fits only 3");

    let for_others = quota(json!({"pods": "1"})).set("/spec/scopes", json!(["BestEffort"]));
    findings(&[for_others, web.clone(), hpa("web", &web)]).assert_none_says("quota-below-max");
}

#[test]
fn a_cpu_target_of_sixty_cores_is_out_of_reach() {
    let (web, target) = (
        deployment("web"),
        json!({"type": "AverageValue", "averageValue": "60"}),
    );
    findings(&[
        web.clone(),
        hpa("web", &web).metrics([resource_metric("cpu", target)]),
    ])
    .assert_all_say("warn [unreachable-utilization]", "aims at 60 cores a pod");
}

/// No such API server is packaged, so one of 1.34 gives a later version as its own.
#[test]
fn from_1_36_a_workload_that_starts_at_zero_is_never_woken() {
    let mut options = ClusterOptions::without_controllers();
    options
        .apiserver_args
        .push("--feature-gates=HPAScaleToZero=true".into());
    let cluster = Arc::new(Cluster::start(options).unwrap());
    let proxy = FaultProxy::start(&cluster).unwrap();
    let version = r#"{"major": "1", "minor": "36", "gitVersion": "v1.36.0"}"#;
    proxy.inject(Fault::Answer(version), |call| call.path == "/version");
    let kubeconfig = Some(proxy.kubeconfig().into());
    let bed = Bed::start(
        &cluster,
        GuardOptions {
            kubeconfig,
            ..guard_options()
        },
    )
    .unwrap();

    let web = with_replicas(&deployment("web"), 0);
    let target = json!({"type": "Value", "value": "5"});
    let queue =
        json!({"type": "External", "external": {"metric": {"name": "queue"}, "target": target}});
    let objects = [
        web.clone(),
        hpa("web", &web)
            .metrics([queue])
            .set("/spec/minReplicas", 0),
    ];
    Findings::of(&bed, proxy.kubeconfig(), &objects)
        .assert_all_say("warn [scaling-paused]", "at zero replicas");
}
