use super::*;

#[test]
fn examples_and_edge_cases() {
    let paused = || with_replicas(&healthy(), 0);
    check_rule(
        RuleId::ScalingPaused,
        &[
            (
                "an HPA that may go to zero, and did not",
                paused() + &hpa_with("minReplicas: 0, maxReplicas: 5"),
                &["warn"],
            ),
            (
                "KEDA's HPA",
                paused()
                    + &hpa(
                        "web, labels: {app.kubernetes.io/managed-by: keda-operator}",
                        "",
                    ),
                &[],
            ),
            (
                "a ScaledObject that is paused at zero",
                healthy()
                    + &scaled_object(
                        "annotations: {autoscaling.keda.sh/paused-replicas: '0'}",
                        "",
                    ),
                &["warn"],
            ),
            (
                "one that is paused at two",
                healthy()
                    + &scaled_object(
                        "annotations: {autoscaling.keda.sh/paused-replicas: '2'}",
                        "",
                    ),
                &[],
            ),
            (
                "a minimum of 3",
                paused() + &hpa_with("minReplicas: 3, maxReplicas: 5"),
                &["warn"],
            ),
        ],
    );
}

#[test]
fn from_1_36_an_hpa_wakes_only_a_target_that_it_took_to_zero() {
    let findings = |minor, status: &str| {
        let scaler = hpa_with("minReplicas: 0, maxReplicas: 5")
            .replace("spec:", &format!("status: {{{status}}}, spec:"));
        let mut world = World::new(&(with_replicas(&healthy(), 0) + &scaler));
        world.environment.minor_version = Some(minor);
        brief(&world.findings())
    };
    assert_eq!(findings(35, ""), [""; 0]);
    assert_eq!(findings(36, ""), ["warn scaling-paused"]);
    assert_eq!(
        findings(36, "conditions: [{type: ScaledToZero, status: 'True'}]"),
        [""; 0]
    );
}
