//! Files as people have them give the same result as clean ones.

use crate::support::*;

const MESSAGE: &str =
    "HPA web follows cpu utilization, but container logs of Deployment web has no cpu request";

/// Returns the finding.
#[track_caller]
fn assert_same(input: impl AsRef<[u8]>) -> Value {
    let finding = check(input).assert_finds(1, &["missing-request"]).json()["findings"][0].take();
    assert_eq!(finding["message"], MESSAGE);
    finding
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn encodings_and_line_breaks_change_nothing_not_even_a_position() {
    let text = broken().replace("image: busybox", "image: busybox # für die Logs");
    let (clean, windows) = (
        assert_same(&text),
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
    );
    assert_eq!(
        (
            &clean["line"],
            &clean["column"],
            &clean["related"][0]["line"]
        ),
        (&json!(27), &json!(7), &json!(16))
    );
    for variant in [
        utf16(&windows, u16::to_le_bytes),
        utf16(&windows, u16::to_be_bytes),
        utf16(&text, u16::to_le_bytes),
        windows.into_bytes(),
        text.replace('\n', "\r").into_bytes(),
        text.replace("---\n", "---\n\u{feff}").into_bytes(),
        text.trim_end().into(),
        text.chars().map(|latin1| latin1 as u8).collect(),
    ] {
        assert_eq!(assert_same(variant), clean);
    }
}

#[test]
fn empty_documents_markers_and_other_things_are_passed_over() {
    let others = [
        "",
        "# only a comment\n",
        "null\n",
        "replicaCount: 2\nimage: {tag: 1.0}\n",
        "- a list\n",
        "apiVersion: v2\nname: chart\n",
        "apiVersion: v1\nkind: List\nitems: []\n",
        "apiVersion: v1\nkind: Node\nmetadata: {name: one}\n",
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: rules}\ndata:\n  a: |\n    ---\n    {{ \
         $labels.pod }}\n",
        "apiVersion: serving.knative.dev/v1\nkind: Service\nmetadata: {name: web}\nspec: \
         {selector: 5}\n",
    ];
    assert_same(joined(&[&others[..], &[DEPLOYMENT, HPA, ""]].concat()));
    assert_same(format!(
        "%YAML 1.1\n--- # first\n{DEPLOYMENT}...\n--- \n{HPA}...\n"
    ));
}

#[test]
fn json_and_lists_are_read_in_every_arrangement() {
    let (deployment, hpa) = (as_json(DEPLOYMENT), as_json(HPA));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [deployment, hpa]});
    let mut untyped = deployment.clone();
    untyped
        .as_object_mut()
        .unwrap()
        .retain(|key, _| key != "kind" && key != "apiVersion");
    let typed = json!({"apiVersion": "apps/v1", "kind": "DeploymentList", "items": [untyped]});
    let escapes = r#"{"annotations":{"a":"\ud83d\ude00\/"},"name""#;
    for input in [
        list.to_string(),
        list.to_string().replacen(r#"{"name""#, escapes, 1),
        format!("{list:#}").replace("  ", "\t"),
        format!("{deployment:#}\n{hpa:#}\n"),
        format!("{deployment}\n---\n{hpa}"),
        format!("{typed}\n{hpa}"),
        list["items"].to_string(),
        serde_saphyr::to_string(&list).unwrap(),
    ] {
        assert_same(input);
    }
    let one_line = format!("{deployment} {hpa}");
    let column = assert_same(&one_line)["column"].as_u64().unwrap() as usize;
    assert!(
        one_line[column - 1..].starts_with(r#"{"resource":"#),
        "column {column} of {one_line}"
    );
}

#[test]
fn anchors_and_merge_keys_are_followed() {
    let anchored = broken().replace("matchLabels: {app: web}", "matchLabels: &labels {app: web}");
    let anchored = anchored
        .replace("labels: {app: web}", "labels: *labels")
        .replace("- name: app", "- &app\n          name: app");
    assert_same(&anchored);
    check(anchored.replace("image: busybox", "<<: *app")).assert_finds(0, &[]);
    assert_same(anchored.replace("image: busybox", "<<: *app\n          resources: {}"));
}

#[test]
fn numbers_are_quantities_and_nulls_are_absent() {
    assert_same(
        broken()
            .replace("500m", "0.5")
            .replace("image: busybox", "resources:"),
    );
    check(broken().replace("image: busybox", "resources: {limits: {cpu: 1}}")).assert_finds(0, &[]);
}

#[test]
fn only_a_count_that_the_author_wrote_is_pinned() {
    let with = |replicas: &str| {
        healthy().replacen("spec:\n", &format!("spec:\n  replicas: {replicas}\n"), 1)
    };
    check(with("3")).assert_finds(0, &["pinned-replicas"]);
    check(with("null")).assert_finds(0, &[]);
    check(with("")).assert_finds(0, &[]);

    let exported = |more: &str| {
        with("3").replacen(
            "  name: web\n",
            &format!("  name: web\n  resourceVersion: '7'\n{more}"),
            1,
        )
    };
    check(exported("")).assert_finds(0, &[]);
    let applied = r#"  annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"spec":{"replicas":2}}'}"#;
    check(exported(&format!("{applied}\n"))).assert_finds(0, &["pinned-replicas"]);
}

#[test]
fn an_exported_hpas_own_status_is_shown() {
    let status = "status:\n  conditions:\n    - {type: ScalingActive, status: 'False', reason: \
                  FailedGetResourceMetric, message: missing request for cpu}\n";
    let finding = assert_same(broken() + status);
    assert!(
        finding["hpaStatus"]
            .as_str()
            .is_some_and(|status| status.contains("missing request for cpu")),
        "{finding}"
    );
}

#[test]
fn old_api_versions_are_judged_and_marked_where_they_say_it() {
    let (head, _) = HPA.split_once("  metrics:").unwrap();
    let old =
        |version: &str, rest: &str| joined(&[DEPLOYMENT, &(head.replace("/v2", version) + rest)]);
    let beta =
        "  metrics:\n    - {type: Resource, resource: {name: cpu, targetAverageUtilization: 70}}\n";
    assert_eq!(
        assert_same(old("/v1", "  targetCPUUtilizationPercentage: 70\n"))["line"],
        26
    );
    assert_eq!(assert_same(old("/v1", ""))["line"], 22);
    assert_eq!(assert_same(old("/v2beta1", beta))["line"], 27);
    assert_same(broken().replace("/v2", "/v2beta2"));

    let service =
        "apiVersion: v1\nkind: Service\nmetadata: {name: web}\nspec: {selector: {app: web}}\n";
    for version in ["extensions/v1beta1", "networking.k8s.io/v1beta1"] {
        let ingress = format!(
            "apiVersion: {version}\nkind: Ingress\nspec: {{backend: {{serviceName: \
             web}}}}\nmetadata: {{name: web, annotations: {{nginx.ingress.kubernetes.io/affinity: \
             cookie}}}}\n"
        );
        check(joined(&[&healthy(), service, &ingress])).assert_finds(0, &["hashed-sessions"]);
    }
}

#[test]
fn of_an_object_defined_twice_the_later_one_counts_and_both_are_named() {
    let repeated = check(joined(&[&healthy(), HPA]));
    assert!(!repeated.assert_finds(0, &[]).stdout.contains("and again"));
    check(joined(&[&healthy(), DEPLOYMENT]))
        .assert_finds(1, &["missing-request"])
        .assert_notes("Deployment web is defined at <stdin>:4:3 and again at <stdin>:35:3");
}

#[test]
fn objects_with_one_generate_name_are_different_objects() {
    let generated = HPA.replace("  name: web", "  generateName: web-");
    let run = check(joined(&[&healthy().replace(HPA, &generated), &generated]));
    assert!(
        run.assert_finds(1, &["duplicate-hpa"])
            .stdout
            .contains("web-<generated 2>")
    );
}

#[test]
fn a_custom_resource_is_a_target_and_its_crd_says_whether_it_scales() {
    let hpa = HPA.replace("apps/v1, kind: Deployment", "example.com/v1, kind: Widget");
    let widget = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: web}\nspec: \
                  {replicas: 2, template: 5}\n";
    let crd = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: \
               {name: widgets.example.com}\nspec: {group: example.com, names: {kind: Widget}, \
               versions: [{name: v1}]}\n";
    check(&hpa).assert_finds(0, &["missing-target"]);
    check(joined(&[&hpa, widget])).assert_finds(0, &[]);
    check(joined(&[&hpa, widget, crd])).assert_finds(1, &["unscalable-target"]);
}

#[test]
fn what_surrounds_a_workload_counts_when_it_is_in_the_files_and_is_named_when_it_is_not() {
    assert!(
        assert_same(broken())["notes"][0]
            .as_str()
            .unwrap()
            .contains("a LimitRange")
    );
    let range = "apiVersion: v1\nkind: LimitRange\nmetadata: {name: all}\nspec: {limits: [{type: \
                 Container, max: {cpu: 1}}]}\n";
    check(joined(&[&broken(), range])).assert_finds(0, &[]);

    let meshed = "apiVersion: v1\nkind: Namespace\nmetadata: {name: default, annotations: \
                  {linkerd.io/inject: enabled}}\n";
    let run = check(joined(&[&healthy(), meshed]));
    assert!(
        run.assert_finds(0, &["missing-request"])
            .stdout
            .contains("if Linkerd injects it")
    );
}

#[test]
fn a_patch_is_never_taken_for_the_object_that_it_changes() {
    let patch = |container| {
        format!(
            "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {{template: \
             {{spec: {{containers: [{container}]}}}}}}}}\n"
        )
    };
    let bounds = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {maxReplicas: 9}}\n";
    for part in [
        patch("{name: app, args: [-v]}"),
        patch("{name: app, image: app:2}"),
        bounds.to_owned(),
    ] {
        for documents in [[&*healthy(), &part], [&part, &healthy()]] {
            check(joined(&documents))
                .assert_finds(0, &[])
                .assert_notes("skipped 1 partial object");
        }
    }
    check(patch("{name: app, args: [-v]}")).assert_finds(0, &[]);
}

#[test]
fn a_target_in_another_namespace_of_the_files_is_named() {
    let run = check(healthy().replacen("name: web\n", "name: web\n  namespace: shop\n", 1));
    run.assert_finds(0, &["missing-target"]);
    assert_eq!(
        run.json()["findings"][0]["fix"],
        "put HPA web in namespace shop"
    );
}

#[test]
fn a_quota_in_files_is_shared_with_the_other_workloads() {
    let quota = "{apiVersion: v1, kind: ResourceQuota, metadata: {name: compute}, spec: {hard: {pods: '6'}}}\n";
    let neighbour =
        DEPLOYMENT
            .replace("web", "db")
            .replacen("spec:\n", "spec:\n  replicas: 3\n", 1);
    check(joined(&[quota, &healthy()])).assert_finds(0, &[]);
    let crowded = check(joined(&[quota, &healthy(), &neighbour]));
    crowded.assert_finds(0, &["quota-below-max"]);
    assert!(
        crowded
            .stdout
            .contains("fits only 3 beside the 3 that others use"),
        "{crowded:?}"
    );
}
