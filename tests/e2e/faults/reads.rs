//! Live reads that are slow, throttled or forbidden.

use std::time::Duration;

use testbed::Fault;

use super::*;

/// The webhook fails closed, so each admission also shows that the answer came inside the API
/// server's timeout.
fn admits_what_it_cannot_confirm(fault: Fault, cause: &str) {
    let (proxy, bed) = behind_proxy(&shared().cluster);
    let (ns, web) = settled(&bed);
    // The index keeps an HPA that is gone, so trusting it would be a wrong denial.
    proxy.freeze_watches();
    proxy.inject(fault, |_| true);
    ns.delete(&hpa("first", &web)).assert_clean();
    if matches!(fault, Fault::Refuse(_)) {
        proxy.cut_watches();
        eventually("the log to name the cause", || {
            bed.guard.process.log().contains(cause)
        });
    }
    assert!(index_has_hpa(&ns, &web));

    let before = counted(&bed, "incomplete_checks_total", &[("cause", "read")]);
    ns.create(&hpa("second", &web))
        .assert_warned(INCOMPLETE, &[cause, "horizontalpodautoscalers"]);
    let unseen = bed.namespace(Some("enforce"));
    unseen
        .create(&bare())
        .assert_warned(INCOMPLETE, &[cause, "namespaces"]);
    assert_eq!(
        counted(&bed, "incomplete_checks_total", &[("cause", "read")]),
        before + 2.0
    );

    proxy.heal();
    proxy.cut_watches();
    assert_recovered(&bed);
}

#[test]
fn slow_reads_are_given_up_in_time() {
    admits_what_it_cannot_confirm(Fault::Delay(Duration::from_secs(60)), "no answer in time");
}

#[test]
fn throttled_reads_deny_nothing() {
    admits_what_it_cannot_confirm(Fault::Refuse(429), "too many requests (429)");
}

#[test]
fn forbidden_reads_deny_nothing() {
    admits_what_it_cannot_confirm(Fault::Refuse(403), "forbidden (403)");
}

#[test]
fn a_read_that_fails_softens_only_the_rules_that_rest_on_it() {
    let (proxy, bed) = behind_proxy(&shared().cluster);
    let (ns, web) = settled(&bed);
    proxy.inject(Fault::Refuse(403), |call| {
        call.path.ends_with("/limitranges")
    });

    let outcome = ns.create(&deployment("api").resources(json!({})));
    outcome
        .assert_warned(INCOMPLETE, &["limitranges"])
        .assert_warned("no-requests", &["api"]);
    ns.create(&hpa("second", &web))
        .assert_denied(DUPLICATE, &["first"]);
}

#[test]
fn a_neighbour_that_cannot_be_read_is_not_taken_for_absent() {
    let (proxy, bed) = behind_proxy(&shared().cluster);
    let (ns, web) = (
        bed.namespace(Some("enforce")),
        deployment("web").without_pods(),
    );
    let worker = web.set("/metadata/name", "worker");
    ns.given([&web, &worker, &hpa("worker", &worker)]);
    let try_hpa = || ns.dry_run().create(&hpa("web", &web));
    try_hpa().assert_denied("overlapping-hpa", &["Deployment web", "Deployment worker"]);

    proxy.inject(Fault::Refuse(500), |call| {
        call.path.ends_with("/deployments/worker")
    });
    try_hpa().assert_warned(INCOMPLETE, &["deployments", "(500)"]);

    proxy.heal();
    try_hpa().assert_denied("overlapping-hpa", &["Deployment web", "Deployment worker"]);
}
