use super::*;

#[test]
fn examples_and_edge_cases() {
    let declared = format!(
        r#"{{name: web, annotations: {{{}: '{{"spec": {{"replicas": 12}}}}'}}}}"#,
        crate::model::keys::LAST_APPLIED
    );
    let applied = with_replicas(&healthy(), 12).replace("{name: web}", &declared);
    let wanting = |count: i32| {
        scaler().replace(
            "spec:",
            &format!("status: {{desiredReplicas: {count}}}, spec:"),
        )
    };
    let twenty = || with_replicas(&healthy(), 20) + &hpa_with("maxReplicas: 30");
    let service = |app: &str| {
        object(
            "v1",
            "Service",
            "",
            &format!("spec: {{selector: {{app: {app}}}}}"),
        )
    };
    let beside = |count| {
        twenty() + &service("web") + &with_replicas(&healthy(), count).replace("web", "next")
    };
    check_rule(
        RuleId::ReplicasDrop,
        &[
            (
                "an apply that drops the field",
                applied + THEN + &healthy(),
                &["warn"],
            ),
            (
                "a count that is lowered on purpose",
                with_replicas(&healthy(), 12) + THEN + &healthy(),
                &[],
            ),
            (
                "created again under a busy HPA",
                wanting(5) + THEN + &healthy(),
                &["warn"],
            ),
            (
                "created after an HPA that has never run",
                wanting(0) + THEN + &healthy(),
                &[],
            ),
            (
                "a maximum far below the count",
                twenty() + THEN + &hpa_with("maxReplicas: 3"),
                &["warn"],
            ),
            (
                "a maximum a little below it",
                twenty() + THEN + &hpa_with("maxReplicas: 15"),
                &[],
            ),
            (
                "a Service that moves to a small workload",
                beside(2) + THEN + &service("next"),
                &["warn"],
            ),
            (
                "one that moves to a large one",
                beside(18) + THEN + &service("next"),
                &[],
            ),
        ],
    );
}
