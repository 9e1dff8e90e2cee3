use super::*;

#[test]
fn examples_and_edge_cases() {
    let quota = |spec: &str| {
        healthy() + &scaler() + &object("v1", "ResourceQuota", "", &format!("spec: {{{spec}}}"))
    };
    let limited = |pod: &str, hard: &str| {
        let quota = object(
            "v1",
            "ResourceQuota",
            "",
            &format!("spec: {{hard: {{{hard}}}}}"),
        );
        deployment("", pod) + &scaler() + &quota
    };
    let gpu =
        "containers: [{name: app, resources: {requests: {cpu: 1}, limits: {example.com/gpu: 1}}}]";
    let with_init = format!(
        "{APP}, initContainers: [{{name: tunnel, restartPolicy: Always, resources: {{requests: {{cpu: 500m}}}}}}, \
         {{name: migrate, resources: {{requests: {{cpu: 1}}}}}}]"
    );
    check_rule(
        RuleId::QuotaBelowMax,
        &[
            ("exactly enough", quota("hard: {requests.cpu: 500m}"), &[]),
            ("one pod short", quota("hard: {pods: 4}"), &["warn"]),
            ("room for none", quota("hard: {memory: 1Mi}"), &["warn"]),
            (
                "a scope that may leave the pods out",
                quota("hard: {pods: 4}, scopes: [Terminating]"),
                &[],
            ),
            (
                "two GPUs",
                limited(gpu, "requests.example.com/gpu: 2"),
                &["warn"],
            ),
            (
                "an init container beside a sidecar",
                limited(&with_init, "requests.cpu: 4"),
                &["warn"],
            ),
            (
                "neighbours take the room",
                quota("hard: {pods: 6}}, status: {used: {pods: 4}"),
                &["warn"],
            ),
        ],
    );
}
