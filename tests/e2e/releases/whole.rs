//! A release is judged by its end state, before any of it is applied.

use testbed::{RuleExample, Scratch};

use super::*;
use crate::support::auditing::text;

#[test]
fn a_broken_install_or_upgrade_changes_nothing() {
    for helm in BOTH {
        let (ns, db) = (enforced(), statefulset("db"));
        let overlapping = RuleExample::load("overlapping-hpa").unwrap().broken.objects;
        release(&ns, helm, &overlapping).assert_denied("overlapping-hpa", &["stops both"]);
        assert_eq!(contents(&ns), "");

        release(&ns, helm, &[db.clone(), hpa("db", &db)]).assert_clean();
        let before = contents(&ns);
        let broken = [memory_only(&db), hpa("db", &db), service("db", &db)];
        release(&ns, helm, &broken).assert_denied("missing-request", &["container app", "cpu"]);
        assert_eq!(contents(&ns), before);
    }
}

#[test]
fn a_failed_upgrade_that_turned_autoscaling_on_is_rolled_back() {
    for (helm, flag) in [(Helm::V3, "--atomic"), (Helm::V4, "--rollback-on-failure")] {
        let (ns, web) = (enforced(), deployment("web"));
        release(&ns, helm, &[with_replicas(&memory_only(&web), 2)]).assert_clean();
        let upgrade = [web.image("app:bad"), hpa("web", &web), refused_ingress()];
        let outcome = ns.helm(helm, &format!("upgrade shop CHART {flag}"), &upgrade);
        assert!(
            outcome.stderr.contains("has been rolled back") && outcome.denials().is_empty(),
            "{outcome}"
        );
        assert_eq!(image(&ns, &web), "app:1");
        assert!(!exists(&ns, &upgrade[1]));
    }
}

#[test]
fn a_rollback_to_a_broken_revision_only_warns_and_warns_once() {
    for helm in BOTH {
        let (ns, web) = (enforced(), deployment("web").without_pods());
        let two = [web.clone(), hpa("first", &web), hpa("second", &web)];
        ns.set_mode("warn");
        eventually("warn mode", || ns.dry_run().create(&bare()).success);
        release(&ns, helm, &two).assert_warned("duplicate-hpa", &["first", "second"]);
        ns.set_mode("enforce");
        release(&ns, helm, &two[..2]).assert_clean();

        let outcome = ns.helm(helm, "rollback shop 1", &[]);
        assert_eq!(
            outcome
                .assert_warned("duplicate-hpa", &["first", "second"])
                .warnings
                .len(),
            1
        );
        assert!(exists(&ns, &two[2]));
    }
}

#[test]
fn the_stock_chart_turns_autoscaling_on_and_off() {
    for helm in BOTH {
        let (ns, folder) = (enforced(), Scratch::new().unwrap());
        let run = |line: &str| {
            let helm = bed().cluster.helm(helm, ["-n", &ns.name]).unwrap();
            helm.current_dir(folder.path()).args(line.split(' ')).run()
        };
        run("create web").assert_admitted();
        let upgrade =
            |values: &str| in_time(|| run(&format!("upgrade --install web ./web --set {values}")));
        upgrade("replicaCount=1").assert_denied("no-requests", &["Deployment web"]);
        upgrade("resources.requests.cpu=100m,replicaCount=3").assert_clean();

        let on = upgrade("resources.requests.cpu=100m,autoscaling.enabled=true");
        let command = format!("kubectl scale deployment/web -n {} --replicas=3", ns.name);
        assert_eq!(
            on.assert_warned("replicas-drop", &["from 3 to 1", &command])
                .warnings
                .len(),
            1
        );
        ns.kubectl("scale deployment/web --replicas=3")
            .assert_clean();

        let force = if helm == Helm::V4 {
            " --force-conflicts"
        } else {
            ""
        };
        upgrade(&format!(
            "resources.requests.memory=64Mi,replicaCount=2{force}"
        ))
        .assert_clean();
        assert_eq!(ns.replicas(&deployment("web")), 2);
    }
}

#[test]
fn a_statefulset_gets_its_hpa_with_one_warning_for_its_count() {
    for helm in BOTH {
        let (ns, db) = (enforced(), statefulset("db"));
        release(&ns, helm, &[with_replicas(&memory_only(&db), 3)]).assert_clean();
        let outcome = release(&ns, helm, &[db.clone(), scaler(&db)]);
        assert_eq!(
            outcome
                .assert_warned("replicas-drop", &["StatefulSet db falls from 3 to 1"])
                .warnings
                .len(),
            1
        );
    }
}

#[test]
fn an_hpa_is_renamed_and_its_metric_swapped_across_two_replicas() {
    let (replicas, web) = (
        Replicas::start(&shared().cluster),
        via_a(&deployment("web")),
    );
    let cpu_only = web.resources(json!({"requests": {"cpu": "100m"}}));
    let by_memory = via_b(&hpa("after", &web).metrics([utilization("memory")]));
    for helm in BOTH {
        let ns = replicas.namespace();
        release(&ns, helm, &[cpu_only.clone(), via_a(&hpa("before", &web))]).assert_clean();
        release(&ns, helm, &[memory_only(&web), by_memory.clone()]).assert_clean();
        assert!(exists(&ns, &by_memory) && !exists(&ns, &hpa("before", &web)));
    }
}

#[test]
fn preserve_keeps_the_count_as_autoscaling_goes_on_and_lets_go_as_it_goes_off() {
    let options = guard_options()
        .scope(&unique_name())
        .chart_value("preserveReplicas.enabled=true");
    let (bed, web) = (
        Bed::start(&shared().cluster, options).unwrap(),
        deployment("web").without_pods(),
    );
    for helm in BOTH {
        let ns = bed.namespace_with(
            json!({"labels": {MODE: "enforce", "hpa-guard.io/replicas": "preserve"}}),
        );
        release(&ns, helm, &[with_replicas(&web, 4)]).assert_clean();
        let on = release(&ns, helm, &[web.clone(), scaler(&web)]);
        assert_eq!(
            on.assert_warned("replicas-overwrite", &["kept spec.replicas", "at 4, not 1"])
                .warnings
                .len(),
            1
        );
        assert_eq!(ns.replicas(&web), 4);
        release(&ns, helm, &[web.image("app:2"), scaler(&web)]).assert_admitted();
        assert_eq!(ns.replicas(&web), 4);

        let force = if helm == Helm::V4 {
            " --force-conflicts"
        } else {
            ""
        };
        ns.helm(
            helm,
            &format!("upgrade shop CHART{force}"),
            &[with_replicas(&web, 2)],
        )
        .assert_clean();
        assert_eq!(ns.replicas(&web), 2);
    }
}

#[test]
fn a_release_that_pins_the_count_warns_unless_the_install_is_strict() {
    let strict = Bed::own_guard(&["--strict-replicas"]);
    let web = with_replicas(&deployment("web").without_pods(), 2);
    let upgrade = |ns: &Namespace| {
        release(ns, Helm::V3, &[web.clone(), scaler(&web)])
            .assert_warned("pinned-replicas", &["Deployment web"]);
        ns.kubectl("scale deployment/web --replicas=5")
            .assert_clean();
        release(ns, Helm::V3, &[web.image("app:2"), scaler(&web)])
    };
    assert_eq!(
        upgrade(&enforced())
            .assert_warned("replicas-overwrite", &["from 5 to 2"])
            .warnings
            .len(),
        1
    );
    let ns = strict.namespace(Some("enforce"));
    upgrade(&ns).assert_denied("replicas-overwrite", &["from 5 to 2"]);
    assert_eq!((ns.replicas(&web), image(&ns, &web)), (5, json!("app:1")));
}

#[test]
fn a_large_release_is_judged_whole_too() {
    let bed = Bed::start(&private_cluster(), guard_options()).unwrap();
    let _metrics = testbed::MetricsApi::start(&bed.cluster).unwrap();
    let ns = bed.namespace(Some("enforce"));
    let workloads = (0..60).map(|n| deployment(&format!("web-{n}")));
    let mut chart: Vec<Value> = workloads
        .flat_map(|web| [hpa(text(&web["metadata"]["name"]), &web), web])
        .collect();
    eventually("the metrics API to be seen", || {
        !ns.dry_run()
            .create(&chart[0])
            .is_warned("metrics-unavailable", &[])
    });
    let healthy = chart.clone();
    chart[119] = memory_only(&chart[119]);
    release(&ns, Helm::V3, &chart).assert_denied("missing-request", &["web-59"]);
    release(&ns, Helm::V3, &healthy).assert_clean();
    release(&ns, Helm::V3, &chart).assert_denied("missing-request", &["web-59"]);
}
