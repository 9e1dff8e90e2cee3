//! Whom a fix is addressed to, and names that a shell would misread.

use testbed::Helm;

use super::*;

fn never_up(web: &Value) -> Value {
    hpa("web", web).set("/spec/behavior/scaleUp/selectPolicy", "Disabled")
}

#[track_caller]
fn assert_addressed_to(ns: &Namespace, [tool, name]: [&str; 2], words: &str) {
    let finding = Patient::of(ns).finding("scale-up-disabled");
    assert_eq!(finding["owner"], json!({"tool": tool, "name": name}));
    assert_eq!(commands(&finding), [""; 0]);
    let change = r#"in HPA web, set spec.behavior.scaleUp.selectPolicy to "Max""#;
    for command in ["audit", "explain web"] {
        let shown = hpa_guard(
            bed().cluster.kubeconfig(),
            &format!("{command} -n {}", ns.name),
        );
        let screen = Vec::from_iter(shown.stdout.split_whitespace()).join(" ");
        assert!(screen.contains(&format!("{words}: {change}")), "{shown}");
    }
}

#[test]
fn what_a_tool_owns_gets_a_change_at_its_source_and_no_patch() {
    let web = deployment("web");
    let ns = bed().namespace(None);
    ns.helm(
        Helm::V4,
        "install shop CHART",
        &[web.clone(), never_up(&web)],
    )
    .assert_clean();
    let words = "Helm release shop would undo a patch, so change its chart or values";
    assert_addressed_to(&ns, ["helm", "shop"], words);

    let by_argo = never_up(&web).annotation(
        "argocd.argoproj.io/tracking-id",
        "store:autoscaling/HPA:x/web",
    );
    let by_flux = never_up(&web).set(
        "/metadata/labels",
        json!({"kustomize.toolkit.fluxcd.io/name": "apps"}),
    );
    let by_operator = never_up(&web).controlled_by("example.com/v1", "Shop", "main");
    for (hpa, owner, words) in [
        (
            by_argo,
            ["argocd", "store"],
            "Argo CD Application store would undo a patch, so change its Git source",
        ),
        (
            by_flux,
            ["flux", "apps"],
            "Flux Kustomization apps would undo a patch, so change its Git source",
        ),
        (
            by_operator,
            ["operator", "Shop main"],
            "Shop main would undo a patch, so change its spec",
        ),
    ] {
        let ns = bed().namespace(None);
        ns.given([&web, &hpa]);
        assert_addressed_to(&ns, owner, words);
    }
}

/// The API server takes almost any text for a metric's name, and for the name of a budget.
#[test]
fn an_odd_name_stays_one_word_in_a_command() {
    let (ns, web) = (bed().namespace(None), deployment("web"));
    let odd = "a'; echo pwned; $(echo pwned) `echo pwned` \"";
    let target = json!({"type": "Value", "averageValue": "5"});
    let metric =
        json!({"type": "External", "external": {"metric": {"name": odd}, "target": target}});
    let budget = json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": odd},
        "spec": {"minAvailable": 1, "selector": web["spec"]["selector"]},
    });
    ns.given([&web, &hpa("web", &web).metrics([metric]), &budget]);
    let patient = Patient::of(&ns);
    for rule in ["metric-target-mismatch", "pdb-blocks-drain"] {
        let finding = patient.finding(rule);
        let command = commands(&finding)
            .into_iter()
            .find(|it| it.contains("pwned"));
        let ran = in_a_shell(&bed().cluster, command.expect("a command with the name"));
        ran.assert_admitted();
        assert!(
            ran.stdout.lines().all(|line| line.ends_with(" patched")),
            "{ran}"
        );
        assert!(patient.findings().iter().all(|it| it["rule"] != rule));
    }
}
