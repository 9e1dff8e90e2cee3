//! A ScaledObject is judged as the HPA that it will become. KEDA itself does not run: the tests
//! write what its operator would.

mod inactive;
mod status;
mod triggers;

use testbed::{Crd, Helm};

use crate::support::auditing::*;
use crate::support::*;

const DUPLICATE: &str = "duplicate-hpa";
const TRANSFER: &str = "scaledobject.keda.sh/transfer-hpa-ownership";
const HPA_NAME: &str = "/spec/advanced/horizontalPodAutoscalerConfig/name";

fn namespace() -> Namespace<'static> {
    bed_with_crds().namespace(Some("enforce"))
}

/// On Deployment `web`, by cpu utilization.
fn scaled_object(name: &str) -> Value {
    let trigger = json!({"type": "cpu", "metricType": "Utilization", "metadata": {"value": "60"}});
    Crd::SCALED_OBJECT.object(
        name,
        json!({"scaleTargetRef": {"name": "web"}, "minReplicaCount": 1, "triggers": [trigger]}),
    )
}

fn made_by_keda(ns: &Namespace, name: &str, owner: &str) -> Value {
    with_stored_owner(
        ns,
        &hpa(name, &deployment("web")).controlled_by("keda.sh/v1alpha1", "ScaledObject", owner),
    )
}

/// With the conditions that KEDA 2.20 writes, each as its type, status, reason and message.
fn reporting(scaled_object: &Value, conditions: &[[&str; 4]]) -> Value {
    let conditions = conditions.iter().map(|[r#type, status, reason, message]| {
        json!({"type": r#type, "status": status, "reason": reason, "message": message})
    });
    scaled_object.set("/status/conditions", Value::from_iter(conditions))
}

#[test]
fn beside_an_hpa_it_is_denied_in_either_order_and_the_first_fix_leads_to_one_autoscaler() {
    let (web, plain) = (deployment("web"), hpa("plain", &deployment("web")));
    let other_order = namespace();
    other_order.given([&web, &scaled_object("queue")]);
    other_order
        .create(&plain)
        .assert_denied(DUPLICATE, &["ScaledObject queue"]);
    other_order
        .create(&scaled_object("second"))
        .assert_denied(DUPLICATE, &["keep one ScaledObject"]);

    let ns = namespace();
    ns.given([&web, &plain]);
    ns.kubectl_with("apply", &scaled_object("queue"))
        .assert_denied(
            DUPLICATE,
            &["horizontalPodAutoscalerConfig.name: plain", TRANSFER],
        );
    let named = scaled_object("queue").set(HPA_NAME, "plain");
    ns.dry_run()
        .create(&named)
        .assert_warned(DUPLICATE, &[TRANSFER]);
    ns.kubectl_with("apply", &named.annotation(TRANSFER, "true"))
        .assert_clean();
    ns.replace(&made_by_keda(&ns, "plain", "queue").set("/spec/maxReplicas", 100))
        .assert_clean();
}

#[test]
fn its_author_is_told_of_a_missing_request_in_keda_s_own_terms() {
    let ns = namespace();
    ns.given([&deployment("web").with_bare_container().without_pods()]);
    ns.kubectl_with("apply", &scaled_object("queue"))
        .assert_denied(
            "missing-request",
            &["ScaledObject queue", "logs", "metricType: AverageValue"],
        );
    let of_app = scaled_object("queue").set("/spec/triggers/0/metadata/containerName", "app");
    ns.kubectl_with("apply", &of_app).assert_clean();
    ns.create(
        &made_by_keda(&ns, "keda-hpa-queue", "queue")
            .metrics([container_utilization("app", "cpu")]),
    )
    .assert_clean();
    let stripped = deployment("web")
        .resources(json!({"requests": {"memory": "64Mi"}}))
        .without_pods();
    ns.replace(&stripped)
        .assert_denied("missing-request", &["ScaledObject queue", "container app"]);
}

#[test]
fn while_it_is_paused_it_has_no_hpa_and_resuming_is_judged() {
    let ns = namespace();
    let paused = |value| scaled_object("queue").annotation("autoscaling.keda.sh/paused", value);
    ns.given([&deployment("web")]);
    ns.kubectl_with("apply", &paused("true")).assert_clean();
    ns.create(&hpa("stopgap", &deployment("web")))
        .assert_clean();
    ns.kubectl_with("apply", &paused("false"))
        .assert_denied(DUPLICATE, &["stopgap"]);
}

#[test]
fn what_keda_would_give_up_on_is_denied() {
    let ns = namespace();
    ns.given([&deployment("web")]);
    let crossed = scaled_object("queue").set("/spec/minReplicaCount", 101);
    ns.create(&crossed).assert_denied(
        "invalid-hpa",
        &["spec.maxReplicaCount must be at least 101"],
    );
    let idle = scaled_object("queue")
        .set("/spec/minReplicaCount", 3)
        .set("/spec/idleReplicaCount", 1);
    ns.dry_run()
        .create(&idle)
        .assert_warned("idle-replicas", &["between 1 and 3 pods. Fix: remove it"]);
    ns.create(&scaled_object("queue")).assert_clean();
}

#[test]
fn the_audit_reports_a_scaled_object_and_its_hpa_once() {
    let bed = bed_with_crds();
    let ns = bed.namespace(None);
    ns.given([
        &deployment("web").with_bare_container(),
        &scaled_object("queue"),
    ]);
    let made = made_by_keda(&ns, "keda-hpa-queue", "queue");
    ns.given([&made]);
    eventually("the controller to complain", || {
        ns.get(&made).stdout.contains("missing request")
    });
    let report = hpa_guard(
        bed.cluster.kubeconfig(),
        &format!("audit -o json -n {}", ns.name),
    );
    assert_eq!(
        findings(&report),
        [format!("deny missing-request {}/queue", ns.name)]
    );
    assert_eq!(report.json()["namespaces"][0]["hpas"], 1);
    assert!(text(&report.json()["findings"][0]["hpaStatus"]).contains("missing request"));
}

#[test]
fn of_an_hpa_and_a_scaled_object_at_once_exactly_one_lands() {
    for _ in 0..10 {
        let ns = namespace();
        ns.given([&deployment("web").without_pods()]);
        let (plain, keda) = (hpa("plain", &deployment("web")), scaled_object("queue"));
        let outcomes = testbed::block_on(futures::future::join(
            ns.create_async(&plain),
            ns.create_async(&keda),
        ));
        let loser = if outcomes.0.success {
            &outcomes.1
        } else {
            &outcomes.0
        };
        loser.assert_denied(DUPLICATE, &["plain", "queue"]);
        assert!(outcomes.0.success || outcomes.1.success);
    }
}

#[test]
fn a_release_that_kedas_webhook_would_fail_halfway_is_warned_first_and_its_fix_ends_that() {
    let upgrade = |ns: &Namespace, autoscaler: Value| {
        ns.helm(
            Helm::V4,
            "upgrade -i shop CHART",
            &[deployment("web"), autoscaler],
        )
    };
    let plain = || hpa("plain", &deployment("web"));
    let (swapping, adopting) = (namespace(), namespace());
    upgrade(&swapping, plain()).assert_clean();
    upgrade(&swapping, scaled_object("old")).assert_warned(
        DUPLICATE,
        &[
            "before HPA plain is deleted",
            "horizontalPodAutoscalerConfig.name: plain",
        ],
    );
    upgrade(&adopting, plain()).assert_clean();
    let successor = scaled_object("old")
        .set(HPA_NAME, "plain")
        .annotation(TRANSFER, "true");
    upgrade(&adopting, successor).assert_clean();

    let ns = swapping;
    ns.given([&made_by_keda(&ns, "keda-hpa-old", "old")]);
    upgrade(&ns, scaled_object("new"))
        .assert_warned(DUPLICATE, &["kubectl delete scaledobject/old"]);
    ns.kubectl("delete scaledobject/new hpa/keda-hpa-old --ignore-not-found")
        .assert_admitted();
    upgrade(&ns, scaled_object("newer")).assert_clean();
    // Leaving KEDA takes one release.
    upgrade(&ns, plain()).assert_clean();
}

#[test]
fn whoever_leaves_keda_by_hand_is_told_how() {
    let (ns, web) = (namespace(), deployment("web"));
    ns.given([&web, &scaled_object("queue")]);
    let command = format!("kubectl delete scaledobject/queue -n {}", ns.name);
    ns.create(&hpa("plain", &web))
        .assert_denied(DUPLICATE, &["to leave KEDA", &command]);
    in_a_shell(&bed_with_crds().cluster, &command).assert_admitted();
    ns.create(&hpa("plain", &web)).assert_clean();
}

#[test]
fn a_kind_that_is_installed_late_or_forbidden_makes_no_noise() {
    let cluster = private_cluster();
    let user = User::new(&cluster, "guard", None);
    let groups = [
        "apps",
        "autoscaling",
        "batch",
        "policy",
        "networking.k8s.io",
        "coordination.k8s.io",
        "events.k8s.io",
        "apiregistration.k8s.io",
        "admissionregistration.k8s.io",
    ];
    user.may(&["*"], &["*"], &groups);
    let mut options = guard_options().args(["--rule", "metrics-unavailable=off"]);
    options.kubeconfig = Some(user.kubeconfig.clone());
    let bed = Bed::start(&cluster, options).unwrap();
    for crd in [
        Crd::SCALED_OBJECT,
        Crd::plain("networking.istio.io", "v1", "DestinationRule"),
    ] {
        crd.install(&cluster).unwrap();
    }
    let (ns, web) = (bed.namespace(Some("enforce")), deployment("web"));
    for object in [&web, &service("web", &web), &hpa("plain", &web)] {
        ns.create(object).assert_clean();
    }
    ns.create(&hpa("second", &web))
        .assert_denied(DUPLICATE, &["plain"]);
    let audit = hpa_guard(&user.kubeconfig, &format!("audit -n {}", ns.name));
    for said in [bed.guard.process.log(), audit.stdout] {
        assert!(
            !said.contains("scaledobjects") && !said.contains("destinationrules"),
            "{said}"
        );
    }
}
