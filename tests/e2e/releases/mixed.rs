//! During an upgrade of the guard, a release's calls reach both the old version and the new.

use testbed::GuardOptions;

use super::*;

/// Replica `a` is the released version. Only one of the two is sent Helm's Secrets.
fn mixed_replicas(secrets_reach_released: bool) -> Replicas {
    let program = std::env::var("HPA_GUARD_RELEASED").expect("the released program's path");
    let sent_secrets = |options: GuardOptions, sent: bool| {
        options.chart_value(&format!("helmReleases.enabled={sent}"))
    };
    let released = sent_secrets(GuardOptions::new(program), secrets_reach_released);
    let current = sent_secrets(guard_options(), !secrets_reach_released);
    Replicas::start_like(&shared().cluster, [released, current])
}

/// Each write of the upgrade and of the rollback would be denied if it were judged alone.
fn upgrade_and_roll_back(ns: &Namespace, helm: Helm, via: fn(&Value) -> Value) {
    let web = via(&deployment("web"));
    let cpu_only = web.resources(json!({"requests": {"cpu": "100m"}}));
    let before = via(&hpa("before", &web));
    let after = via(&hpa("after", &web).metrics([utilization("memory")]));

    release(ns, helm, &[cpu_only, before.clone()]).assert_admitted();
    release(ns, helm, &[memory_only(&web), after.clone()]).assert_admitted();
    assert!(exists(ns, &after) && !exists(ns, &before));
    ns.helm(helm, "rollback shop 1", &[]).assert_admitted();
    assert!(exists(ns, &before) && !exists(ns, &after));

    ns.create(&after.metrics([utilization("cpu")]))
        .assert_denied("duplicate-hpa", &["HPA after", "HPA before"]);
}

#[test]
#[ignore = "needs the released program: make real-test"]
fn a_release_and_its_rollback_go_through_beside_a_released_replica() {
    for secrets_reach_released in [true, false] {
        let replicas = mixed_replicas(secrets_reach_released);
        for helm in BOTH {
            for via in [via_a, via_b] {
                upgrade_and_roll_back(&replicas.namespace(), helm, via);
            }
        }
    }
}
