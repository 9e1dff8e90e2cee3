use super::*;

#[test]
fn examples_and_edge_cases() {
    let at = |percent: i32| {
        web("{name: app, resources: {limits: {cpu: 1}}}")
            + &resource_metric("cpu", &format!("averageUtilization: {percent}"))
    };
    let limited = || web("{name: app, resources: {limits: {memory: 1Gi}}}");
    check_rule(
        RuleId::UnreachableUtilization,
        &[
            ("90% is reached within the tolerance", at(90), &[]),
            ("91% is not", at(91), &["warn"]),
            (
                "no limit",
                healthy() + &resource_metric("cpu", "averageUtilization: 500"),
                &[],
            ),
            (
                "70 cores for a pod that requests 100m",
                healthy() + &resource_metric("cpu", "type: AverageValue, averageValue: 70"),
                &["warn"],
            ),
            (
                "an amount above the limit",
                limited() + &resource_metric("memory", "type: AverageValue, averageValue: 2Gi"),
                &["warn"],
            ),
            (
                "the amount that the fix names",
                limited() + &resource_metric("memory", "type: AverageValue, averageValue: 819Mi"),
                &[],
            ),
        ],
    );
}
