//! The pod preview, and what is said without it, under a webhook and real MutatingAdmissionPolicies.

mod generated;
mod without;

use std::sync::{Arc, LazyLock};

use testbed::{Cluster, ClusterOptions, Helm, Injector, MetricsApi, Node, SIDECAR_RESOURCES};

use crate::support::auditing::*;
use crate::support::*;

const MISSING: &str = "missing-request";
/// The pod annotation for which a policy gives requests to every container.
const DEFAULTS: &str = "testbed.example/defaults";
/// The one for which another adds the native sidecar `native`, with that request for cpu.
const NATIVE: &str = "testbed.example/native";

/// No guard has these namespaces, unless a test starts one for them.
fn cluster() -> &'static Arc<Cluster> {
    static SITE: LazyLock<(Arc<Cluster>, Node, MetricsApi, Injector)> = LazyLock::new(|| {
        let options = ClusterOptions {
            apiserver_args: vec![
                "--feature-gates=MutatingAdmissionPolicy=true".into(),
                "--runtime-config=admissionregistration.k8s.io/v1beta1=true".into(),
            ],
            ..ClusterOptions::default()
        };
        let cluster = Arc::new(Cluster::start(options).unwrap());
        install_policies(&cluster);
        let (node, metrics) = (Node::start(&cluster), MetricsApi::start(&cluster).unwrap());
        let injector = Injector::generic(&cluster).unwrap();
        (cluster, node, metrics, injector)
    });
    &SITE.0
}

fn install_policies(cluster: &Cluster) {
    let defaults = "Object{spec: Object.spec{containers: object.spec.containers.map(it, \
        Object.spec.containers{name: it.name, resources: Object.spec.containers.resources{\
        requests: {'cpu': '50m', 'memory': '32Mi'}}})}}";
    let native = format!(
        "Object{{spec: Object.spec{{initContainers: [Object.spec.initContainers{{name: 'native', \
         image: 'native', restartPolicy: 'Always', resources: Object.spec.initContainers.resources{{\
         requests: {{object.metadata.annotations['{NATIVE}']: '10m'}}}}}}]}}}}"
    );
    let logger = "Object{spec: Object.spec{containers: [Object.spec.containers{name: 'logger', \
        image: 'logger'}]}}";
    for (name, field, key, expression) in [
        ("logger", "labels", "logging", logger),
        ("defaults", "annotations", DEFAULTS, defaults),
        ("native", "annotations", NATIVE, &native),
    ] {
        let object = |kind, spec| json!({"apiVersion": "admissionregistration.k8s.io/v1beta1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        let pods = json!({"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]});
        let policy = json!({
            "matchConstraints": {"resourceRules": [pods]},
            "matchConditions": [{"name": "asked", "expression": format!("'{key}' in object.metadata.?{field}.orValue({{}})")}],
            "reinvocationPolicy": "IfNeeded",
            "mutations": [{"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": expression}}],
        });
        for object in [
            object("MutatingAdmissionPolicy", policy),
            object(
                "MutatingAdmissionPolicyBinding",
                json!({"policyName": name}),
            ),
        ] {
            cluster
                .kubectl(["apply", "-f", "-"])
                .stdin(object.to_string())
                .run()
                .assert_admitted();
        }
    }
    let probe = json!({
        "apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "app", "image": "app"}]},
        "metadata": {"name": "probe", "annotations": {DEFAULTS: "", NATIVE: "cpu"}},
    });
    eventually("both policies", || {
        let spec = &cluster
            .api()
            .namespace("default")
            .dry_run()
            .create(&probe)
            .json()["spec"];
        spec["initContainers"].is_array()
            && spec["containers"][0]["resources"]["requests"].is_object()
    });
}

fn guard(args: &[&str]) -> Bed {
    let options = guard_options()
        .args(args.iter().copied())
        .scope(&unique_name());
    Bed::start(cluster(), options).unwrap()
}

fn previewing() -> Bed {
    guard(&["--pod-preview", "--rule=pod-without-requests=deny"])
}

/// In `enforce`, once a pod can be made there.
fn namespace(bed: &Bed) -> Namespace<'_> {
    let ns = bed.namespace(Some("enforce"));
    eventually("its ServiceAccount", || {
        ns.kubectl("get serviceaccount default").success
    });
    ns
}

fn with_bare_sidecar(workload: &Value) -> Value {
    workload.pod_annotation(SIDECAR_RESOURCES, "{}")
}

/// Its pods get their requests from a policy.
fn defaulted() -> Value {
    bare().pod_annotation(DEFAULTS, "")
}

fn count(bed: &Bed, metric: &str, labels: &[(&str, &str)]) -> f64 {
    bed.guard.metrics().unwrap().sum(metric, labels)
}

#[test]
fn it_names_the_added_container_and_the_fix_is_seen_at_once() {
    let bed = previewing();
    let claims = json!([{"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}]);
    let stateful = statefulset("web")
        .set("/spec/replicas", 0)
        .set("/spec/volumeClaimTemplates", claims)
        .set(
            "/spec/template/spec/containers/0/volumeMounts",
            json!([{"name": "data", "mountPath": "/data"}]),
        );
    for web in [deployment("web").without_pods(), stateful] {
        let ns = namespace(&bed);
        ns.given([&with_bare_sidecar(&web)]);
        ns.create(&scaler(&web))
            .assert_denied(MISSING, &["container sidecar, injected into"]);
        let cured = web.pod_annotation(SIDECAR_RESOURCES, r#"{"requests": {"cpu": "5m"}}"#);
        ns.replace(&cured).assert_clean();
        ns.create(&scaler(&web)).assert_admitted();
    }
}

#[test]
fn an_annotation_of_any_name_is_judged_under_running_pods_and_an_old_fault_only_warns() {
    let (bed, web) = (previewing(), deployment("web"));
    let ns = namespace(&bed);
    ns.given([&web, &scaler(&web)]);
    ns.wait_for_pods(&web, 1);
    let broken = web.pod_annotation(NATIVE, "memory");
    ns.apply(&broken)
        .assert_denied(MISSING, &["container native"]);

    let ns = namespace(&bed);
    ns.given_broken([&broken.without_pods(), &scaler(&web)]);
    let resized = broken
        .without_pods()
        .resources(json!({"requests": {"cpu": "7m"}}));
    ns.apply(&resized)
        .assert_warned(MISSING, &["container native"]);
}

#[test]
fn a_label_is_judged_under_running_pods_in_both_directions() {
    let (bed, web) = (previewing(), deployment("web"));
    let labelled = web.set("/spec/template/metadata/labels/logging", "on");
    let ns = namespace(&bed);
    ns.given([&web, &scaler(&web)]);
    ns.wait_for_pods(&web, 1);
    ns.apply(&labelled)
        .assert_denied(MISSING, &["container logger"]);

    let ns = namespace(&bed);
    ns.helm(Helm::V4, "install shop CHART", &[labelled])
        .assert_clean();
    ns.wait_for_pods(&web, 1);
    ns.helm(Helm::V4, "upgrade shop CHART", &[web.clone(), scaler(&web)])
        .assert_admitted();
}

#[test]
fn the_answer_is_remembered_so_a_new_image_makes_no_call() {
    let (bed, web) = (previewing(), defaulted());
    let ns = namespace(&bed);
    ns.create(&web).assert_clean();
    ns.create(&scaler(&web)).assert_clean();
    assert_eq!(
        count(&bed, "hpa_guard_pod_previews_total", &[("outcome", "made")]),
        1.0
    );
    ns.wait_for_pods(&web, 1);

    let calls = || {
        count(
            &bed,
            "hpa_guard_api_requests_total",
            &[("purpose", "admission")],
        )
    };
    let before = calls();
    ns.kubectl("set image deployment/web app=app:2")
        .assert_clean();
    assert_eq!(calls(), before);

    // Another LimitRange may give another pod.
    ns.given([&limit_range(json!({"defaultRequest": {"memory": "1Mi"}}))]);
    eventually("a new preview", || {
        ns.dry_run()
            .apply(&scaler(&web).set("/spec/maxReplicas", 9))
            .assert_admitted();
        count(&bed, "hpa_guard_pod_previews_total", &[("outcome", "made")]) > 1.0
    });
}

#[test]
fn a_refused_preview_leaves_the_forecast_in_charge() {
    let (bed, web) = (previewing(), deployment("web").without_pods());
    let ns = namespace(&bed);
    let unborn =
        |workload: &Value| workload.set("/spec/template/spec/serviceAccountName", "absent");
    ns.create(&unborn(&with_bare_sidecar(&web))).assert_clean();
    ns.create(&scaler(&web)).assert_clean();
    ns.replace(&unborn(&web.with_bare_container()))
        .assert_denied(MISSING, &["container logs"]);
    assert!(
        count(
            &bed,
            "hpa_guard_pod_previews_total",
            &[("outcome", "failed")]
        ) >= 2.0
    );
    let audit = hpa_guard(
        cluster().kubeconfig(),
        &format!("audit --pod-preview -n {}", ns.name),
    );
    assert!(
        audit.stdout.contains("its preview failed: forbidden (403)"),
        "{audit}"
    );
}

#[test]
fn a_webhook_that_hangs_fails_no_write() {
    let (bed, web) = (previewing(), deployment("web").without_pods());
    let (ns, silent) = (
        namespace(&bed),
        std::net::TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let hanging = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": ns.name},
        "webhooks": [{
            "name": "hangs.testbed.example", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": format!("https://{}/", silent.local_addr().unwrap())},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}},
            "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
        }],
    });
    cluster().api().create(&hanging).assert_admitted();
    ns.given([&web]);
    create_in_time(&ns, &scaler(&web)).assert_clean();
    assert!(ns.log().contains("no answer in time"), "{}", ns.log());
    cluster().api().delete(&hanging).assert_admitted();
}

#[test]
fn a_helm_release_is_judged_on_its_previews_before_anything_is_applied() {
    let (bed, web) = (previewing(), deployment("web"));
    for helm in [Helm::V3, Helm::V4] {
        let ns = namespace(&bed);
        ns.helm(
            helm,
            "install shop CHART",
            &[with_bare_sidecar(&web), scaler(&web)],
        )
        .assert_denied(MISSING, &["container sidecar"]);
        assert!(!ns.get(&web).success);
        ns.helm(helm, "install shop CHART", &[defaulted(), scaler(&web)])
            .assert_clean();
    }

    // Its pod cannot be previewed until Helm has made its ServiceAccount.
    let account =
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "own"}});
    let release = |web: Value| {
        [
            account.clone(),
            scaler(&web),
            web.set("/spec/template/spec/serviceAccountName", "own"),
        ]
    };
    namespace(&bed)
        .helm(Helm::V4, "install shop CHART", &release(defaulted()))
        .assert_admitted();
    namespace(&bed)
        .helm(Helm::V4, "install shop CHART", &release(bare()))
        .assert_denied("no-requests", &["web"]);
}

#[test]
fn the_commands_preview_when_they_are_told_to() {
    let (bed, web) = (
        guard(&[]),
        with_bare_sidecar(&deployment("web").without_pods()),
    );
    let ns = namespace(&bed);
    let run = |line: &str, files: &[&Value]| {
        hpa_guard_with(
            cluster().kubeconfig(),
            &format!("{line} -n {} -o json", ns.name),
            files,
        )
    };
    let healthy = [&defaulted(), &scaler(&web)];
    assert!(!run("check --cluster -", &healthy).success);
    assert_eq!(
        findings(&run("check --cluster --pod-preview -", &healthy)),
        [""; 0]
    );

    ns.given([&web, &scaler(&web)]);
    for command in ["audit", "explain web"] {
        let names_it = |flag| {
            run(&format!("{command}{flag}"), &[])
                .stdout
                .contains("container sidecar")
        };
        assert!(names_it(" --pod-preview") && !names_it(""), "{command}");
    }
    assert_eq!(ns.kubectl("get pods -o name").stdout, "");
}
