//! A fixed sample of each differential test. `make conformance` runs them in full.

use testbed::conformance::{self, Agreement, explain, fleets, releases};

use crate::support::BINARY;

#[test]
fn the_guard_agrees_with_the_hpa_controller() {
    let setups: Vec<_> = conformance::generate(1).take(80).collect();
    let report = conformance::run(BINARY.as_ref(), &setups).unwrap();
    assert!(report.disagreements.is_empty(), "{report}");
    for (outcome, least) in [
        (Agreement::Admitted, 20),
        (Agreement::Denied, 20),
        (Agreement::Warned, 1),
    ] {
        assert!(
            report.count(outcome) >= least,
            "the sample is lopsided\n{report}"
        );
    }
}

#[test]
fn a_release_is_denied_only_if_it_ends_broken() {
    // These thirty have every variant and tool, most scenarios, and fixes for kubectl to follow.
    let histories: Vec<_> = releases::generate(1).skip(40).take(30).collect();
    let report = releases::run(BINARY.as_ref(), &histories).unwrap();
    assert!(report.disagreements.is_empty(), "{report}");
    for (outcome, least) in [
        (releases::Agreement::Admitted, 20),
        (releases::Agreement::RolledBack, 5),
        (releases::Agreement::Denied, 2),
        (releases::Agreement::FixWorks, 1),
        (releases::Agreement::Policy, 1),
        (releases::Agreement::Unseen, 5),
    ] {
        assert!(
            report.count(outcome) >= least,
            "the sample is lopsided\n{report}"
        );
    }
}

#[test]
fn explain_wants_what_the_hpa_controller_wants() {
    let report = explain::decisions(BINARY.as_ref(), 1, 40).unwrap();
    assert!(report.disagreements.is_empty(), "{report}");
    for outcome in [
        "Equal: it scales up",
        "Equal: it scales down",
        "Equal: it stays",
    ] {
        assert!(
            report.outcomes.contains_key(outcome),
            "the sample is lopsided\n{report}"
        );
    }
}

#[test]
fn explain_reaches_as_many_pods_as_get_placed() {
    let report = explain::placements(BINARY.as_ref(), 1, 24).unwrap();
    assert!(report.disagreements.is_empty(), "{report}");
    assert_eq!(report.outcomes.len(), 3, "the sample is lopsided\n{report}");
}

#[test]
fn simulate_ends_where_the_real_controllers_do() {
    let report = fleets::run(BINARY.as_ref(), 1, 0, 6).unwrap();
    assert!(report.disagreements.is_empty(), "{report}");
}
