//! A namespace that is too large to list: verdicts stay right, and the cost stays flat.

use http::Method;
use testbed::stress::{Burst, Race, Sender, back_to_back};
use testbed::{Fault, Helm, MetricsApi, fleet};

use super::*;

/// Each application is four objects, and the guard lists up to 200.
fn large(bed: &Bed) -> Namespace<'_> {
    let ns = bed.namespace(Some("enforce"));

    fleet::fill_in(&ns, 60).unwrap();

    ns
}

#[test]
fn an_application_costs_no_list_but_that_of_its_pods() {
    let (proxy, bed) = behind_proxy(&private_cluster());
    let ns = large(&bed);
    proxy.forget();
    ns.given(&fleet::application("new"));
    let is_read = |call: &Call| call.method == Method::GET && call.path.contains(&ns.name);
    let is_by_name = |call: &Call| call.path.ends_with("/new") || call.path.contains("/app-");
    let lists = proxy.count(|call| is_read(call) && !is_by_name(call));
    let of_pods = proxy.count(|call| is_read(call) && call.path.ends_with("/pods"));
    assert_eq!((lists, of_pods), (1, 1));
}

#[test]
fn verdicts_are_right_while_the_watches_hang() {
    let cluster = private_cluster();
    let _metrics = MetricsApi::start(&cluster).unwrap();
    let proxy = FaultProxy::start(&cluster).unwrap();
    let replicas = Replicas::start_with(&cluster, [proxy.kubeconfig(); 2]);
    let ns = large(&replicas.b);
    let (web, api) = (via_a(&canary("web")), via_b(&canary("api")));
    ns.given([&web, &api, &hpa("web", &web), &hpa("api", &api)]);
    eventually("both indexes", || {
        index_has_hpa(&ns, &web) && index_has_hpa(&ns, &api)
    });
    proxy.freeze_watches();

    back_to_back(&ns, "next", 2).unwrap();
    // What the index still has is read again before a denial, and so is what it lacks.
    ns.delete(&hpa("web", &web)).assert_clean();
    ns.create(&via_a(&hpa("successor", &web))).assert_admitted();
    let needs_defaults = via_a(&deployment("bare").resources(json!({})));
    ns.create(&needs_defaults)
        .assert_denied("no-requests", &["bare"]);
    ns.given([&limit_range(json!({"defaultRequest": {"cpu": "1"}}))]);
    ns.create(&needs_defaults).assert_clean();
}

#[test]
fn no_duplicate_passes_in_silence_while_the_watch_is_down() {
    let (proxy, bed) = behind_proxy(&private_cluster());
    let ns = large(&bed);
    let claims = "delete leases -n hpa-guard -l hpa-guard.io/claim";
    let refuse_watches = || {
        proxy.inject(Fault::Refuse(500), |call| call.is_watch);
        proxy.cut_watches();
    };
    // A watch that hangs is distrusted before a claim expires, so there the test waits for that.
    let outages: [(&str, &dyn Fn(), bool); 2] = [
        ("silent", &|| proxy.freeze_watches(), false),
        ("refused", &refuse_watches, true),
    ];
    for (name, take_watches_away, skips_the_wait) in outages {
        let web = canary(name);
        ns.given([&web]);
        take_watches_away();
        ns.given([&hpa(name, &web)]);
        let second = || ns.dry_run().create(&hpa("second", &web));
        if skips_the_wait {
            bed.cluster.kubectl(claims.split(' ')).run().assert_clean();
        }
        eventually("the claim to expire", || {
            second().assert_denied(DUPLICATE, &[name]);
            let held = claims.replace("delete", "get -o name");
            bed.cluster.kubectl(held.split(' ')).run().stdout.is_empty()
        });
        assert!(!index_has_hpa(&ns, &web), "the index must be out of date");
        second().assert_denied(DUPLICATE, &[name]);
    }

    proxy.inject(Fault::Refuse(500), is_about_hpas);
    ns.create(&hpa("second", &canary("refused")))
        .assert_warned(INCOMPLETE, &["horizontalpodautoscalers"]);
}

#[test]
fn of_each_kind_of_racing_pair_one_write_lands() {
    let replicas = Replicas::start(&private_cluster());
    let large = large(&replicas.b);
    for race in Race::ALL {
        let prefix = format!("{race:?}").to_lowercase();
        for ns in [&replicas.namespace(), &large] {
            assert_eq!(race.run(ns, &prefix, 10).unwrap(), 0, "{race:?}");
        }
    }
}

#[test]
fn a_burst_stores_every_healthy_application_and_no_broken_one() {
    let bed = Bed::start(
        &private_cluster(),
        GuardOptions {
            timeout_seconds: 30,
            ..guard_options()
        },
    )
    .unwrap();
    let (ns, bystander) = (
        bed.namespace(Some("enforce")),
        bed.namespace(Some("enforce")),
    );
    fleet::fill_in(&bystander, 1).unwrap();
    for (prefix, sender) in [
        ("clients", Sender::Clients(25)),
        ("helm", Sender::Helm(Helm::V4)),
    ] {
        let burst = Burst {
            cluster: &bed.cluster,
            guard: &bed.guard,
            namespace: &ns.name,
            bystander: &bystander.name,
            prefix,
            healthy: 60,
            broken: 6,
            sender,
        };
        let tally = burst.run().unwrap();
        let wrong = [
            tally.broken_stored,
            tally.healthy_missing,
            tally.failures.len(),
            tally.probes_missed.len(),
        ];
        assert_eq!(
            (wrong, tally.incomplete),
            ([0; 4], 0.0),
            "{sender:?}: {tally:?}"
        );
    }
}

#[test]
fn a_namespace_whose_reads_hang_holds_up_neither_another_nor_a_fault_of_one_object() {
    let (proxy, bed) = behind_proxy(&private_cluster());
    let ((busy, _), (quiet, web)) = (settled(&bed), settled(&bed));
    let name = busy.name.clone();
    proxy.inject(
        Fault::Delay(std::time::Duration::from_secs(60)),
        move |call| call.path.ends_with(&format!("/namespaces/{name}")),
    );
    proxy.forget();
    let send = |object: &Value| {
        let body = review(&busy.name, object).to_string().into();
        bed.guard.webhook().send(
            Method::POST,
            "/validate?timeout=30s",
            "application/json",
            body,
        )
    };
    // Each of these is heading for a denial, as the last write is, and so is in the same queue.
    let stuck = (0..24).map(|n| send(&bare().set("/metadata/name", format!("bare-{n}"))));
    let stuck = futures::future::join_all(stuck);
    std::thread::scope(|scope| {
        scope.spawn(|| testbed::block_on(stuck));
        let waiting = || proxy.count(|call| call.path.ends_with(&busy.name));
        eventually("the namespace's turns to be taken", || waiting() >= 16);

        quiet
            .create(&hpa("second", &web))
            .assert_denied(DUPLICATE, &["first"]);
        busy.create(&hpa("odd", &deployment("api")).metrics([mismatched_metric()]))
            .assert_denied("metric-target-mismatch", &["odd"]);
        assert_eq!(waiting(), 16);
    });
}
