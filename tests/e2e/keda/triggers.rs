//! The rules about triggers say the same in files, in the webhook and in the audit.

use testbed::Scratch;

use super::*;

fn triggered(trigger: Value) -> Value {
    scaled_object("queue").set("/spec/triggers", json!([trigger]))
}

fn findings_for(objects: &[Value]) -> Findings {
    let bed = bed_with_crds();
    Findings::of(bed, bed.cluster.kubeconfig(), objects)
}

fn rabbitmq(host: Value) -> Value {
    let mut trigger = json!({"type": "rabbitmq", "metadata": host});
    trigger["metadata"]["queueName"] = "orders".into();
    trigger
}

#[test]
fn each_fault_is_named_by_all_three_and_its_twin_by_none() {
    let web = deployment("web").without_pods();
    let with_variable = web.set(
        "/spec/template/spec/containers/0/env",
        json!([{"name": "URL"}]),
    );
    let by_reference = rabbitmq(json!({})).set("/authenticationRef/name", "login");
    let login = |parameter| {
        let spec =
            json!({"secretTargetRef": [{"parameter": parameter, "name": "login", "key": "url"}]});
        Crd::TRIGGER_AUTHENTICATION.object("login", spec)
    };
    let job = |trigger| Crd::SCALED_JOB.object("render", json!({"triggers": [trigger]}));
    let broker = service("broker", &deployment("broker"));
    let cases = [
        (
            "invalid-trigger",
            "rename Host to host",
            vec![job(rabbitmq(json!({"Host": "amqp://a.b"})))],
            vec![job(rabbitmq(json!({"host": "amqp://a.b"})))],
        ),
        (
            "missing-credentials",
            "TriggerAuthentication login does not have it",
            vec![web.clone(), login("url"), triggered(by_reference.clone())],
            vec![web.clone(), login("host"), triggered(by_reference)],
        ),
        (
            "missing-credentials",
            "hostFromEnv names no variable of container app",
            vec![
                triggered(rabbitmq(json!({"hostFromEnv": "URL"}))),
                web.clone(),
            ],
            vec![
                triggered(rabbitmq(json!({"hostFromEnv": "URL"}))),
                with_variable,
            ],
        ),
        (
            "unreachable-trigger",
            "in host, write broker.",
            vec![
                web.clone(),
                broker.clone(),
                triggered(rabbitmq(json!({"host": "amqp://broker"}))),
            ],
            vec![
                web,
                broker,
                triggered(rabbitmq(json!({"host": "amqp://broker.shop"}))),
            ],
        ),
    ];
    for (rule, text, broken, healthy) in cases {
        findings_for(&broken).assert_all_say(&format!("warn [{rule}]"), text);
        findings_for(&healthy).assert_none_says("trigger");
    }
}

#[test]
fn files_show_a_credential_that_lies_unused_in_another_namespace() {
    let trigger = rabbitmq(json!({})).set("/authenticationRef/name", "login");
    let spec = json!({"secretTargetRef": [{"parameter": "host", "name": "url", "key": "url"}]});
    let check = |objects: &[(Value, &str)]| {
        let placed = objects
            .iter()
            .map(|(it, namespace)| it.set("/metadata/namespace", *namespace));
        let mut files = Vec::from_iter(placed);
        files.extend(
            [deployment("web"), triggered(trigger.clone())]
                .map(|it| it.set("/metadata/namespace", "shop")),
        );
        let kubeconfig = bed_with_crds().cluster.kubeconfig();
        hpa_guard_with(kubeconfig, "check -", &Vec::from_iter(&files)).stdout
    };
    let login = || Crd::TRIGGER_AUTHENTICATION.object("login", spec.clone());
    let secret = || json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "url"}});
    assert!(
        check(&[(login(), "queues")])
            .contains("TriggerAuthentication login is in namespace queues")
    );
    assert!(
        check(&[(login(), "shop"), (secret(), "queues")])
            .contains("Secret url is in namespace queues")
    );
    for absent_or_in_use in [
        &[][..],
        &[(login(), "shop")],
        &[(login(), "shop"), (login(), "queues"), (secret(), "queues")],
    ] {
        assert!(check(absent_or_in_use).contains("no findings"));
    }
}

#[test]
fn a_marker_in_a_trigger_reaches_no_log_event_lease_metric_or_report() {
    const MARKER: &str = "hunter2marker";
    let options = guard_options().scope(&unique_name());
    let bed = Bed::start(&bed_with_crds().cluster, options).unwrap();
    let (ns, web) = (bed.namespace(Some("warn")), deployment("web"));
    let url = format!("amqp://me:{MARKER}@broker/{MARKER}");
    let triggers = json!([
        {"type": "rabbitmq", "metadata": {"host": url, "queuename": MARKER}},
        {"type": "redis", "metadata": {"listName": MARKER, "addressFromEnv": MARKER}},
        {"type": "cron", "metadata": {"start": MARKER, "timezone": MARKER}},
    ]);
    let queue = scaled_object("queue").set("/spec/triggers", triggers);
    let objects = [web.clone(), service("broker", &web), queue.clone()];
    let installed = ns.helm(Helm::V4, "install shop CHART", &objects);
    installed.assert_warned("invalid-trigger", &["rename queuename to queueName"]);

    // KEDA quotes the values in its status, its Events, and the names of its metrics.
    let error = format!("error connecting to {url}: user {MARKER}, dial tcp: connection refused");
    let failing = reporting(&json!({}), &[["Ready", "False", "TriggerError", &error]]);
    let patched = ns.patch(&queue, &failing);
    let metric = json!({"type": "External", "external": {
        "metric": {"name": format!("s1-redis-{MARKER}")}, "target": {"type": "AverageValue", "averageValue": "5"},
    }});
    let made = made_by_keda(&ns, "keda-hpa-queue", "queue").metrics([metric]);
    let created = ns.create(&made);
    eventually("the controller to quote the metric", || {
        ns.get(&made).json()["status"].to_string().contains(MARKER)
    });
    let silent = bed.namespace(Some("audit"));
    silent.given(&objects);
    eventually("the guard's Events", || {
        !silent.events_about("invalid-trigger").is_empty()
    });

    let mut said = vec![
        installed.stderr.clone(),
        format!("{:?}{:?}", patched.warnings, created.warnings),
    ];
    let scratch = Scratch::new().unwrap();
    let file = scratch
        .write("all.json", objects.map(|it| format!("{it:#}\n")).concat())
        .unwrap();
    let mut lines =
        Vec::from(["text", "json"].map(|it| format!("explain queue -n {} -o {it}", ns.name)));
    for format in [
        "text", "json", "sarif", "junit", "github", "markdown", "html",
    ] {
        lines.push(format!("audit -n {} -o {format}", ns.name));
        lines.push(format!("check {} -o {format}", file.display()));
    }
    for line in lines {
        let report = hpa_guard(bed.cluster.kubeconfig(), &line);
        assert!(
            report.stdout.contains("invalid-trigger"),
            "{line}: {report}"
        );
        said.extend([report.stdout, report.stderr]);
    }
    said.push(silent.kubectl("get events -o json").stdout);
    said.push(ns.get_path("/apis/coordination.k8s.io/v1/leases").stdout);
    said.push(bed.guard.process.log());
    said.push(bed.guard.admin("/metrics").stdout);
    for text in said {
        assert!(!text.contains(MARKER), "{text}");
    }
}
