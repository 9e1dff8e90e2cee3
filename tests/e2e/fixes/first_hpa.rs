//! Turning autoscaling on for a workload of 12 pods, under `values-recommended.yaml`.

use std::sync::LazyLock;

use testbed::Helm;

use super::*;
use crate::preserve::start_preserving;

/// The guard gets the rule levels and the webhooks that the chart makes of that file.
fn recommended() -> &'static Bed {
    static BED: LazyLock<Bed> = LazyLock::new(|| {
        let file = include_str!("../../../charts/hpa-guard/values-recommended.yaml");
        let values: Value = serde_saphyr::from_str(file).unwrap();
        let mut options = guard_options().chart_value(&format!(
            "preserveReplicas.enabled={}",
            values["preserveReplicas"]["enabled"]
        ));
        for (rule, level) in values["rules"].as_object().unwrap() {
            options = options.args(["--rule".to_owned(), format!("{rule}={}", text(level))]);
        }
        start_preserving(&shared().cluster, options)
    });
    &BED
}

/// The workload comes first, as it does in most files and in Helm's order.
fn autoscaled() -> [Value; 2] {
    let web = deployment("web").without_pods();
    let hpa = scaler(&web).set("/spec/maxReplicas", 20);
    [web, hpa]
}

fn assert_keeps_twelve(ns: &Namespace, deploy: impl Fn(&[Value]) -> Outcome) {
    let [web, _] = &autoscaled();
    deploy(&[with_replicas(web, 12)]).assert_clean();
    let denied = deploy(&autoscaled());
    denied.assert_denied("replicas-drop", &["from 12"]);
    assert_eq!(ns.replicas(web), 12);

    paste(quoted_command(&denied));
    // The API server learns of a namespace's new label a moment later.
    eventually("the same deploy to pass", || deploy(&autoscaled()).success);
    assert_eq!(ns.replicas(web), 12);
    deploy(&autoscaled().map(|it| it.annotation("next", "release"))).assert_admitted();
    assert_eq!(ns.replicas(web), 12);
}

fn list(objects: &[Value]) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": objects})
}

#[test]
fn helm_is_denied_and_the_first_fix_keeps_the_pods() {
    for version in [Helm::V3, Helm::V4] {
        let ns = recommended().namespace(Some("enforce"));
        assert_keeps_twelve(&ns, |objects| {
            ns.helm(version, "upgrade --install shop CHART", objects)
        });
    }
}

#[test]
fn kubectl_is_denied_and_the_first_fix_keeps_the_pods() {
    for verb in ["apply", "apply --server-side"] {
        let ns = recommended().namespace(Some("enforce"));
        assert_keeps_twelve(&ns, |objects| ns.kubectl_with(verb, &list(objects)));
    }
}

#[test]
fn preservation_keeps_the_count_whichever_comes_first_as_check_predicts() {
    let [web, hpa] = &autoscaled();
    for objects in [[web, hpa], [hpa, web]] {
        let labels = json!({MODE: "enforce", "hpa-guard.io/replicas": "preserve"});
        let ns = recommended().namespace_with(json!({"labels": labels}));
        ns.kubectl_with("apply", &with_replicas(web, 12))
            .assert_clean();
        let line = format!("check --cluster - -n {}", ns.name);
        let predicted = auditing::hpa_guard_with(bed().cluster.kubeconfig(), &line, &objects);
        assert!(
            predicted
                .stdout
                .contains("will keep its live replica count"),
            "{predicted}"
        );
        ns.kubectl_with("apply", &list(&objects.map(Value::clone)))
            .assert_admitted();
        assert_eq!(ns.replicas(web), 12);
    }
}

#[test]
fn a_new_image_in_the_same_apply_does_not_let_the_count_fall() {
    for verb in ["apply", "apply --server-side"] {
        let (ns, [web, hpa]) = (recommended().namespace(Some("enforce")), autoscaled());
        ns.kubectl_with(verb, &with_replicas(&web, 12))
            .assert_clean();
        let release = list(&[hpa.set("/spec/minReplicas", 1), web.image("app:2")]);
        let denied = ns.kubectl_with(verb, &release);
        denied.assert_denied("replicas-drop", &["from 12"]);
        paste(quoted_command(&denied));
        eventually("the same apply to pass", || {
            ns.kubectl_with(verb, &release).success
        });
        assert_eq!(ns.replicas(&web), 12);
    }
}

#[test]
fn a_count_of_one_that_is_meant_is_neither_denied_nor_undone() {
    let [web, _] = &autoscaled();
    let labels = json!({MODE: "enforce", "hpa-guard.io/replicas": "preserve"});
    for labels in [json!({MODE: "enforce"}), labels] {
        let ns = recommended().namespace_with(json!({"labels": labels}));
        ns.kubectl_with("apply --server-side", &with_replicas(web, 3))
            .assert_clean();
        ns.kubectl(r#"patch deployment/web -p {"spec":{"replicas":1}}"#)
            .assert_clean();
        assert_eq!(ns.replicas(web), 1);

        ns.kubectl_with("apply", &with_replicas(web, 3))
            .assert_admitted();
        ns.kubectl_with("replace", &with_replicas(web, 1))
            .assert_clean();
        assert_eq!(ns.replicas(web), 1);
    }
}
