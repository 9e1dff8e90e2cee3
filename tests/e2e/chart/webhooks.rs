//! Which writes the API server sends. There is no guard and no Service here, so a write that is
//! sent fails.

use testbed::{Api, Cluster};

use super::*;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const PRESERVE: (&str, &str) = ("hpa-guard.io/replicas", "preserve");

#[test]
fn the_rules_cover_the_judged_kinds_and_nothing_else() {
    let judged = label_values("hpa_guard_reviews_total", "kind")
        .into_iter()
        .filter(|kind| kind != "other" && kind != "Secret");
    let plural = |kind: String| match kind.to_lowercase() {
        kind if kind.ends_with('s') => kind + "es",
        kind if kind.ends_with('y') => kind.trim_end_matches('y').to_owned() + "ies",
        kind => kind + "s",
    };
    let judged: BTreeSet<_> = judged.map(plural).collect();
    let without_releases = Render::with(&["--set=helmReleases.enabled=false"]);
    let without_releases = without_releases.one("ValidatingWebhookConfiguration");
    let rules = Vec::from_iter(
        items(&without_releases["webhooks"])
            .iter()
            .flat_map(|webhook| items(&webhook["rules"])),
    );
    let resources = rules
        .iter()
        .flat_map(|rule| strings(&rule["resources"]))
        .map(str::to_owned);
    assert_eq!(resources.collect::<BTreeSet<_>>(), judged);
    let writes = [json!(["CREATE", "UPDATE"]), json!(["CREATE"])];
    assert!(
        rules
            .iter()
            .all(|rule| writes.contains(&rule["operations"]))
    );
}

#[test]
fn the_only_secrets_that_are_sent_are_pending_helm_releases_and_that_fails_open() {
    let cluster = private_cluster();
    let configuration = Render::plain().one("ValidatingWebhookConfiguration");
    assert_eq!(configuration["webhooks"][2]["failurePolicy"], "Ignore");
    cluster
        .api()
        .apply(&configuration.set("/webhooks/2/failurePolicy", "Fail"))
        .assert_clean();
    let ns = cluster
        .create_namespace("enforced", &[(MODE, "enforce")])
        .unwrap()
        .dry_run();
    let metadata =
        json!({"name": "release", "labels": {"owner": "helm", "status": "pending-upgrade"}});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1", "metadata": metadata});
    eventually("the webhook", || {
        sent_to(&ns.create(&secret)) == Some("releases")
    });
    for (field, value) in [
        ("/type", "Opaque"),
        ("/metadata/labels/owner", "me"),
        ("/metadata/labels/status", "deployed"),
        ("/metadata/namespace", "default"),
    ] {
        assert_eq!(
            sent_to(&ns.create(&secret.set(field, value))),
            None,
            "{field}"
        );
    }
}

/// One test, since each part needs a cluster of its own otherwise.
#[test]
fn only_writes_that_can_change_a_verdict_are_sent() {
    let cluster = private_cluster();
    let ns = cluster
        .create_namespace("enforced", &[(MODE, "enforce")])
        .unwrap();
    let preserved = cluster.create_namespace("preserved", &[PRESERVE]).unwrap();
    let stored = store_objects(&cluster, &ns);
    preserved.create(&deployment("web")).assert_admitted();

    let render =
        Render::with(&["--set=preserveReplicas.enabled=true,webhook.excludedNamespaces={spared}"]);
    let (validating, mutating) = (
        render.one("ValidatingWebhookConfiguration"),
        render.one("MutatingWebhookConfiguration"),
    );
    let policies = [
        &validating["webhooks"][0],
        &validating["webhooks"][1],
        &mutating["webhooks"][0],
    ];
    assert_eq!(
        policies.map(|webhook| &webhook["failurePolicy"]),
        ["Fail", "Ignore", "Ignore"]
    );
    let traffic = &validating["webhooks"][4];
    assert_eq!(
        [&traffic["name"], &traffic["failurePolicy"]],
        ["traffic.hpa-guard.io", "Ignore"]
    );
    // Closed, or a call would not show.
    let closed = validating
        .set("/webhooks/1/failurePolicy", "Fail")
        .set("/webhooks/4/failurePolicy", "Fail");
    cluster.api().apply(&closed).assert_clean();
    cluster
        .api()
        .apply(&mutating.set("/webhooks/0/failurePolicy", "Fail"))
        .assert_clean();
    let (ns, preserved) = (ns.dry_run(), preserved.dry_run());
    let more = json!({"spec": {"replicas": 7}});
    eventually("the validating webhook", || {
        sent_to(&ns.create(&deployment("new"))) == Some("enforce")
    });
    eventually("the mutating webhook", || {
        sent_to(&preserved.patch(&deployment("web"), &more)) == Some("preserve")
    });

    modes_choose_the_webhook(&cluster);
    for object in &stored {
        bookkeeping_is_not_sent(&ns, object);
        what_rules_read_is_sent(&ns, object);
    }
    removals_and_crowds_raise_no_error(&ns);

    let web = deployment("web");
    assert_eq!(sent_to(&ns.patch(&web, &more)), Some("enforce"));
    assert_eq!(sent_to(&ns.patch(&rollout(), &more)), Some("enforce"));
    assert_eq!(
        sent_to(&preserved.patch(&web, &json!({"spec": {"paused": true}}))),
        None
    );
    assert_eq!(sent_to(&preserved.create(&deployment("new"))), None);
    for api in [&ns, &preserved] {
        assert_eq!(
            sent_to(&api.patch_path(&format!("{}/scale", api.path(&web)), &more)),
            None
        );
        assert_eq!(sent_to(&api.delete(&web)), None);
    }
    failed_calls_show_in_the_metrics_that_alerts_name(&cluster, validating);
}

/// The webhook that the API server tried to call. Any other failure, such as one of CEL, fails the
/// test.
#[track_caller]
fn sent_to(outcome: &Outcome) -> Option<&str> {
    let called = outcome
        .stderr
        .split_once("failed calling webhook \"")
        .and_then(|(_, rest)| rest.split_once('.'));
    assert!(
        outcome.success || outcome.stderr.contains("service \"hpa-guard\" not found"),
        "{outcome}"
    );
    called.map(|(webhook, _)| webhook)
}

/// It has no spec, no labels and no annotations.
fn rollout() -> Value {
    json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "metadata": {"name": "web"}})
}

/// Long keys cost the most to search.
fn crowd(keys: usize, value: &str) -> Value {
    let prefix = ["d".repeat(62).as_str(); 4].join(".");
    (0..keys)
        .map(|index| (format!("{prefix}/{index:063}"), value))
        .collect()
}

fn store_objects(cluster: &Cluster, ns: &Api) -> Vec<Value> {
    testbed::Crd::ROLLOUT.install(cluster).unwrap();
    eventually("Rollouts to be served", || {
        ns.dry_run().create(&rollout()).success
    });

    let web = deployment("web");
    let annotated = deployment("annotated")
        .annotation(IGNORE, "no-requests")
        .annotation(LAST_APPLIED, "{}");
    let crowded = |name, keys| {
        deployment(name)
            .set("/metadata/labels", crowd(keys, "a"))
            .set("/metadata/annotations", crowd(keys, "a"))
    };
    let objects = vec![
        statefulset("db"),
        hpa("web", &web),
        service("web", &web),
        ingress("web", "web"),
        rollout(),
        annotated,
        web,
    ];
    for object in objects
        .iter()
        .chain(&[crowded("crowded", 128), crowded("overcrowded", 700)])
    {
        ns.create(object).assert_admitted();
    }
    objects
}

fn modes_choose_the_webhook(cluster: &Cluster) {
    for (name, mode, webhook) in [
        ("warned", Some("warn"), Some("advise")),
        ("audited", Some("audit"), Some("advise")),
        ("misspelt", Some("Enforce"), Some("advise")),
        ("empty", Some(""), Some("advise")),
        ("off", Some("off"), None),
        ("unlabelled", None, None),
        ("kube-system", Some("enforce"), None),
        ("guard-home", Some("enforce"), None),
        ("spared", Some("enforce"), None),
    ] {
        let ns = cluster
            .create_namespace(name, &Vec::from_iter(mode.map(|mode| (MODE, mode))))
            .unwrap();
        assert_eq!(
            sent_to(&ns.dry_run().create(&deployment("web"))),
            webhook,
            "{name}"
        );
    }
}

fn bookkeeping_is_not_sent(ns: &Api, object: &Value) {
    for metadata in [
        json!({}),
        json!({"finalizers": ["example.com/hold"]}),
        json!({"ownerReferences": [{"apiVersion": "v1", "kind": "Owner", "name": "x", "uid": "x", "controller": true}]}),
        json!({"labels": {"team": "shop"}}),
        json!({"annotations": {"deployment.kubernetes.io/revision": "2", "cloud.google.com/neg-status": "{}"}}),
        json!({"annotations": {LAST_APPLIED: r#"{"spec":{}}"#}}),
    ] {
        assert_eq!(
            sent_to(&ns.patch(object, &json!({"metadata": metadata}))),
            None,
            "{}: {metadata}",
            object["kind"]
        );
    }
}

/// The parts of annotation keys that the chart's expression searches for.
fn annotation_patterns() -> Vec<&'static str> {
    let webhook = &Render::plain().one("ValidatingWebhookConfiguration")["webhooks"][0];
    let expression = webhook["matchConditions"][1]["expression"]
        .as_str()
        .unwrap();
    let (_, annotations) = expression
        .split_once("object.metadata.?annotations")
        .expect("a search of annotations");
    let (_, pattern) = annotations
        .split_once("key.matches('")
        .expect("a pattern for keys");
    let patterns: Vec<&str> = pattern.split_once("')").unwrap().0.split('|').collect();
    assert!(
        patterns.contains(&"affinity"),
        "not the pattern for annotations: {patterns:?}"
    );
    patterns
}

/// A valid annotation key that contains `pattern`.
fn key_with(pattern: &str) -> String {
    match pattern.split_once('/') {
        None => format!("example.com/{pattern}"),
        Some(("", name)) => format!("example.com/{name}"),
        Some((prefix, "")) => format!("{prefix}/example"),
        Some(_) if pattern.ends_with('.') => format!("{pattern}example"),
        Some(_) => pattern.to_owned(),
    }
}

fn what_rules_read_is_sent(ns: &Api, object: &Value) {
    let markers = annotation_patterns().into_iter().map(key_with);
    let others = [
        IGNORE,
        "hpa-guard.io/replaces",
        "kubernetes.io/ingress.class",
        "alb.ingress.kubernetes.io/actions.web",
    ];
    let annotations = markers
        .chain(others.map(String::from))
        .map(|key| json!({"annotations": {key: "x"}}));
    for metadata in annotations.chain([
        json!({"annotations": {LAST_APPLIED: r#"{"spec":{"replicas":1}}"#}}),
        json!({"labels": {"istio.io/persistent-session": "x"}}),
        json!({"labels": {"app.kubernetes.io/managed-by": "keda-operator"}}),
    ]) {
        let outcome = ns.patch(object, &json!({"metadata": metadata}));
        let is_traffic = object["kind"] == "Service" || object["kind"] == "Ingress";
        assert_eq!(
            sent_to(&outcome),
            Some(if is_traffic { "traffic" } else { "enforce" }),
            "{}: {metadata}",
            object["kind"]
        );
    }
}

fn removals_and_crowds_raise_no_error(ns: &Api) {
    let rewritten = |keys| json!({"labels": crowd(keys, "b"), "annotations": crowd(keys, "b")});
    for (name, metadata, webhook) in [
        ("annotated", json!({"annotations": null}), Some("enforce")),
        (
            "annotated",
            json!({"annotations": {LAST_APPLIED: null}}),
            None,
        ),
        ("crowded", rewritten(128), None),
        ("overcrowded", rewritten(700), Some("enforce")),
        (
            "overcrowded",
            json!({"finalizers": ["example.com/hold"]}),
            None,
        ),
    ] {
        assert_eq!(
            sent_to(&ns.patch(&deployment(name), &json!({"metadata": metadata}))),
            webhook,
            "{name}"
        );
    }
}

fn failed_calls_show_in_the_metrics_that_alerts_name(cluster: &Cluster, as_rendered: &Value) {
    cluster.api().apply(as_rendered).assert_clean();
    let warned = cluster.api().namespace("warned").dry_run();
    eventually("warn mode to fail open", || {
        warned.create(&deployment("web")).success
    });
    let scrape = testbed::Metrics(cluster.api().get_path("/metrics").stdout);
    let named = monitoring::metrics_named("apiserver_");
    let [open, closed] = Vec::from_iter(&named)[..] else {
        panic!("{named:?}")
    };
    assert!(
        scrape.sum(open, &[("name", "advise.hpa-guard.io")]) > 0.0,
        "{open}"
    );
    let labels = [
        ("name", "enforce.hpa-guard.io"),
        ("error_type", "calling_webhook_error"),
    ];
    assert!(scrape.sum(closed, &labels) > 0.0, "{closed}");
}
