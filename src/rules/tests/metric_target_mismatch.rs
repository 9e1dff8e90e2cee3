use super::*;

#[test]
fn examples_and_edge_cases() {
    check_rule(
        RuleId::MetricTargetMismatch,
        &[
            (
                "a percentage called a value",
                resource_metric("cpu", "type: AverageValue, averageUtilization: 50"),
                &["deny"],
            ),
            (
                "bytes called a percentage",
                resource_metric("memory", "type: Utilization, averageValue: 1Gi"),
                &["deny"],
            ),
            (
                "too many cores, and too small a percentage",
                healthy() + &resource_metric("cpu", "type: Utilization, averageValue: 8"),
                &["deny"],
            ),
            (
                "cores or a percentage",
                large() + &resource_metric("cpu", "type: Utilization, averageValue: 12"),
                &["deny"],
            ),
            (
                "an unknown type",
                resource_metric("cpu", "type: Percentile, averageValue: 1"),
                &[],
            ),
        ],
    );
}

fn large() -> String {
    web("{name: app, resources: {requests: {cpu: 16}}}")
}

#[test]
fn a_guess_is_no_safe_fix() {
    for (workload, name, target, is_safe) in [
        (
            healthy(),
            "cpu",
            "type: Utilization, averageValue: 70",
            true,
        ),
        (
            healthy(),
            "memory",
            "type: Utilization, averageValue: 70",
            true,
        ),
        (
            healthy(),
            "memory",
            "type: AverageValue, averageValue: 512m",
            true,
        ),
        (large(), "cpu", "type: Utilization, averageValue: 12", false),
        (
            healthy(),
            "memory",
            "type: Utilization, averageValue: 512",
            false,
        ),
        (
            healthy(),
            "memory",
            "type: AverageValue, averageValue: 1m",
            false,
        ),
    ] {
        let fixes = first_fixes(&(workload + &resource_metric(name, target)));
        assert_eq!(fixes.iter().any(|it| it.is_safe), is_safe, "{target}");
    }
}
