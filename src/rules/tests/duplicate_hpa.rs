use super::*;

#[test]
fn examples_and_edge_cases() {
    let by_keda = |owner| {
        hpa(
            &format!(
                "made, ownerReferences: [{{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, name: \
                 {owner}}}]"
            ),
            "",
        )
    };
    let overlooked = |name| {
        hpa(
            &format!("{name}, annotations: {{validations.keda.sh/hpa-ownership: 'false'}}"),
            "",
        )
    };
    let keda = || scaled_object("", "");
    let failed =
        "status: {conditions: [{type: Ready, status: 'False', reason: ScaledObjectCheckFailed}]}";
    let broken = keda().replace("spec:", &format!("{failed}, spec:"));
    check_rule(
        RuleId::DuplicateHpa,
        &[
            (
                "three HPAs give each pair",
                healthy() + &hpa("a", "") + &hpa("b", "") + &hpa("c", ""),
                &["deny"; 3],
            ),
            (
                "another spelling is the same target",
                hpa("a", "") + &hpa("b", "").replace("Deployment", "deployment"),
                &["deny"],
            ),
            (
                "a handover",
                hpa("a", "") + &hpa("b, annotations: {hpa-guard.io/replaces: a}", ""),
                &["warn"],
            ),
            (
                "a target that does not resolve stops neither",
                (hpa("a", "") + &hpa("b", "")).replace("Deployment", "Job"),
                &[],
            ),
            (
                "a ScaledObject and its own HPA",
                keda() + &by_keda("other"),
                &[],
            ),
            (
                "a ScaledObject and the HPA of a deleted one",
                keda() + &by_keda("gone"),
                &["warn"],
            ),
            (
                "an HPA that KEDA overlooks",
                keda() + &overlooked("web"),
                &["warn"],
            ),
            (
                "the same, which KEDA takes over",
                keda() + &overlooked("keda-hpa-other"),
                &[],
            ),
            (
                "KEDA makes its HPA beside one that works",
                keda() + &scaler() + THEN + &by_keda("other"),
                &["deny"],
            ),
            (
                "KEDA makes its HPA beside one that it overlooks",
                keda() + &overlooked("web") + THEN + &by_keda("other"),
                &["warn"],
            ),
            (
                "a stopgap beside a broken ScaledObject",
                broken + THEN + &scaler(),
                &["warn"],
            ),
            (
                "an HPA beside a ScaledObject that is being deleted",
                scaled_object("deletionTimestamp: '2026-01-01T00:00:00Z'", "")
                    + &by_keda("other")
                    + THEN
                    + &scaler(),
                &["warn"],
            ),
            ("leaving KEDA", keda() + THEN + &scaler(), &["deny"]),
        ],
    );
}

#[test]
fn a_merge_discards_no_behavior() {
    let careful = hpa_with("maxReplicas: 5, behavior: {scaleDown: {selectPolicy: Disabled}}");
    let merges = |yaml: String| !first_fixes(&(healthy() + &yaml))[0].edits.is_empty();
    assert!(merges(careful.clone() + &hpa("x", "")));
    assert!(!merges(careful + &hpa("a", "")));
}
