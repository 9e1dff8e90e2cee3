use super::*;

#[test]
fn examples_and_edge_cases() {
    let with =
        |trigger: &str| scaled_object("", "minReplicaCount: 0").replace("{type: cron}", trigger);
    check_rule(
        RuleId::InvalidHpa,
        &[
            (
                "KEDA's default maximum",
                scaled_object("", "minReplicaCount: 200"),
                &["deny"],
            ),
            (
                "an idle count at the minimum",
                scaled_object("", "minReplicaCount: 1, idleReplicaCount: 1"),
                &["deny"],
            ),
            (
                "a percent sign",
                with("{type: cron}, {type: cpu, metricType: Utilization, metadata: {value: 60%}}"),
                &["deny"],
            ),
            (
                "to zero by cpu alone",
                with("{type: cpu, metadata: {type: Utilization, value: 60}}"),
                &["warn"],
            ),
            (
                "KEDA trims each value",
                with(
                    "{type: cron}, {type: cpu, metricType: Utilization, metadata: {value: \"70 \\n\"}}",
                ),
                &[],
            ),
            (
                "a target of 0",
                with("{type: cron}, {type: cpu, metricType: Utilization, metadata: {value: '0'}}"),
                &["deny"],
            ),
            (
                "a name of 64 characters",
                with("{type: cron}").replace("other", &"a".repeat(64)),
                &["deny"],
            ),
            (
                "one that makes its HPA's so long",
                with("{type: cron}").replace("other", &"a".repeat(55)),
                &["warn"],
            ),
            (
                "a fallback for cpu",
                scaled_object("", "fallback: {replicas: 2}").replace(
                    "{type: cron}",
                    "{type: cpu, metricType: Utilization, metadata: {value: '60'}}",
                ),
                &["warn"],
            ),
            ("to zero by a schedule", with("{type: cron}"), &[]),
        ],
    );
}
