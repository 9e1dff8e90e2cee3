use super::*;

#[test]
fn examples_and_edge_cases() {
    let external = hpa("web", "{type: External, external: {metric: {name: queue}}}");
    let adapter = |status: &str| {
        let condition =
            format!("{{type: Available, status: '{status}', reason: MissingEndpoints}}");
        let rest = format!(
            "spec: {{group: external.metrics.k8s.io}}, status: {{conditions: [{condition}]}}"
        );
        object("apiregistration.k8s.io/v1", "APIService", "", &rest)
    };
    let served_by = |name: &str| {
        let service = format!("spec: {{service: {{namespace: ops, name: {name}}}, ");
        adapter("True").replace("spec: {", &service) + &scaled_object("", "")
    };
    check_rule(
        RuleId::MetricsUnavailable,
        &[
            (
                "an adapter that is down",
                adapter("False") + &external,
                &["warn"],
            ),
            ("an adapter that is up", adapter("True") + &external, &[]),
            (
                "KEDA serves a ScaledObject",
                served_by("keda-operator-metrics-apiserver"),
                &[],
            ),
            (
                "another adapter has taken the API",
                served_by("vendor-adapter"),
                &["warn"],
            ),
        ],
    );
}
