use super::*;

#[test]
fn examples_and_edge_cases() {
    let applied = |replicas: i32| {
        let manifest = format!(r#"{{"spec": {{"replicas": {replicas}}}}}"#);
        let metadata = format!(
            "{{name: web, annotations: {{{}: '{manifest}'}}}}",
            crate::model::keys::LAST_APPLIED
        );
        with_replicas(&healthy(), replicas).replace("{name: web}", &metadata)
    };
    let by_argo = "name: web, annotations: {argocd.argoproj.io/tracking-id: x, kubectl.kubernetes.io/last-applied-configuration: '{\"spec\":{\"replicas\":2}}'}";
    check_rule(
        RuleId::PinnedReplicas,
        &[
            ("a declared zero", applied(0) + &scaler(), &[]),
            (
                "the same under KEDA",
                applied(0) + &scaled_object("", ""),
                &["warn"],
            ),
            (
                "the count of a fixed-size HPA",
                applied(1) + &hpa_with("maxReplicas: 1"),
                &[],
            ),
            (
                "another count under that HPA",
                applied(2) + &hpa_with("maxReplicas: 1"),
                &["warn"],
            ),
            (
                "no proof of a manifest",
                with_replicas(&healthy(), 2) + &scaler(),
                &[],
            ),
            (
                "Argo CD",
                healthy().replace("name: web", by_argo) + &scaler(),
                &["warn"],
            ),
        ],
    );
}
