//! `explain` and the audit pass on what KEDA says, and tell idling from a fault.

use super::*;

const READY: [&str; 4] = ["Ready", "True", "ScaledObjectReady", ""];
const IDLE: [&str; 4] = ["Active", "False", "ScalerNotActive", ""];

struct Case {
    ns: Namespace<'static>,
    scaled_object: Value,
}

impl Case {
    /// Deployment `web` is at zero.
    fn new(scaled_object: Value, has_hpa: bool) -> Self {
        let ns = bed_with_crds().namespace(None);
        ns.given([&with_replicas(&deployment("web"), 0), &scaled_object]);
        if has_hpa {
            ns.given([&made_by_keda(&ns, "keda-hpa-queue", "queue")]);
        }
        Self { ns, scaled_object }
    }

    fn run(&self, line: &str) -> testbed::Outcome {
        let line = format!("{line} -n {}", self.ns.name);
        hpa_guard(bed_with_crds().cluster.kubeconfig(), &line)
    }

    #[track_caller]
    fn assert_held_back(&self, blocker: &str, words: &str) {
        let explained = self.run("explain deployment/web");
        let headline = format!("ScaledObject queue is held back: {blocker}.");
        assert!(
            explained.stdout.starts_with(&headline) && explained.stdout.contains(words),
            "{explained}"
        );
        assert!(
            !explained.success && !explained.stdout.contains("autoscale "),
            "{explained}"
        );
        let audit = self.run("audit -o json").json();
        let [finding] = &audit["findings"].as_array().unwrap()[..] else {
            panic!("{audit:#}");
        };
        assert!(text(&finding["message"]).contains(words), "{finding:#}");
    }
}

fn with_status(conditions: &[[&str; 4]], has_hpa: bool) -> Case {
    Case::new(reporting(&scaled_object("queue"), conditions), has_hpa)
}

#[test]
fn healthy_idling_is_no_fault() {
    let case = with_status(&[READY, IDLE], true);
    let explained = case.run("explain queue");
    assert!(
        explained.success && explained.stdout.contains("activation threshold"),
        "{explained}"
    );
    assert_eq!(findings(&case.run("audit -o json")), [""; 0]);
}

#[test]
fn a_scaler_that_fails_at_zero_is_named_in_the_words_of_its_event() {
    let case = with_status(
        &[
            [
                "Ready",
                "False",
                "TriggerError",
                "Triggers defined in ScaledObject are not working correctly",
            ],
            IDLE,
        ],
        true,
    );
    let stored = case.ns.get(&case.scaled_object).json();
    case.ns.given([&json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"name": "failed"},
        "involvedObject": {"kind": "ScaledObject", "namespace": case.ns.name, "uid": stored["metadata"]["uid"]},
        "reason": "KEDAScalerFailed", "message": "dial tcp 10.0.0.7:6379: connect: connection refused",
    })]);
    case.assert_held_back(
        "scaler-failing",
        "nothing wakes the target. KEDA says: dial tcp … connect: connection refused",
    );
}

#[test]
fn a_fallback_an_edit_that_was_refused_and_a_missing_hpa() {
    let fallback = [
        "Fallback",
        "True",
        "FallbackExists",
        "At least one trigger is falling back on this scaled object",
    ];
    with_status(&[READY, fallback], true)
        .assert_held_back("scaler-failing", "fallback.replicas sets the count");
    let failed = [
        "Ready",
        "False",
        "ScaledObjectCheckFailed",
        "missing required parameter \"host\" in [triggerMetadata]",
    ];
    with_status(&[failed], true).assert_held_back("scaler-failing", "goes by the earlier triggers");
    with_status(&[failed], false)
        .assert_held_back("scaler-failing", "missing required parameter \"host\"");
}

#[test]
fn a_pause_is_named_and_the_offered_command_ends_it() {
    for (key, value) in [("paused", "true"), ("paused-replicas", "0")] {
        let annotation = format!("autoscaling.keda.sh/{key}");
        let case = Case::new(scaled_object("queue").annotation(&annotation, value), false);
        case.assert_held_back("paused", key);
        let explained = case.run("explain queue -o json").json();
        in_a_shell(
            &bed_with_crds().cluster,
            commands(&explained["blockers"][0])[0],
        )
        .assert_admitted();
        assert!(
            !case
                .ns
                .get(&case.scaled_object)
                .stdout
                .contains(&format!("\"{annotation}"))
        );
    }
}
