use super::*;

#[test]
fn examples_and_edge_cases() {
    let rabbit = |metadata: &str, more: &str| {
        triggered(&format!(
            "{{type: rabbitmq, metadata: {{queueName: a, {metadata}}}, {more}}}"
        ))
    };
    let by_reference = || rabbit("", "authenticationRef: {name: other}");
    let by_variable = || rabbit("hostFromEnv: URL", "");
    let authentication = |spec: &str| {
        object(
            "keda.sh/v1alpha1",
            "TriggerAuthentication",
            "",
            &format!("spec: {{{spec}}}"),
        )
    };
    let bus = || {
        triggered(
            "{type: azure-servicebus, metadata: {queueName: a, namespace: b}, authenticationRef: {name: other}}",
        )
    };
    check_rule(
        RuleId::MissingCredentials,
        &[
            ("no such object", by_reference(), &["warn"]),
            (
                "one that is not needed",
                rabbit("host: 'amqp://a.b'", "authenticationRef: {name: other}"),
                &[],
            ),
            (
                "one of the cluster",
                rabbit(
                    "",
                    "authenticationRef: {name: other, kind: ClusterTriggerAuthentication}",
                ),
                &[],
            ),
            (
                "a Secret that cannot be seen",
                by_reference() + &authentication("secretTargetRef: [{parameter: host, name: a}]"),
                &[],
            ),
            (
                "Vault",
                by_reference() + &authentication("hashiCorpVault: {secrets: [{parameter: host}]}"),
                &[],
            ),
            (
                "a file",
                by_reference() + &authentication("filePath: a.json"),
                &[],
            ),
            (
                "another parameter",
                by_reference() + &authentication("secretTargetRef: [{parameter: url, name: a}]"),
                &["warn"],
            ),
            (
                "a pod identity",
                bus() + &authentication("podIdentity: {provider: azure-workload}"),
                &[],
            ),
            (
                "none",
                bus() + &authentication("podIdentity: {provider: none}"),
                &["warn"],
            ),
            (
                "a token with no source",
                triggered(
                    "{type: prometheus, metadata: {serverAddress: a.b, query: a, threshold: '1', authModes: bearer}}",
                ),
                &["warn"],
            ),
            (
                "a variable",
                web("{name: app, env: [{name: URL}]}") + &by_variable(),
                &[],
            ),
            (
                "variables from a Secret",
                web("{name: app, envFrom: [{secretRef: {name: a}}]}") + &by_variable(),
                &[],
            ),
            (
                "in the second container",
                web("{name: proxy}, {name: app, env: [{name: URL}]}") + &by_variable(),
                &["warn"],
            ),
            ("a target that is not there", by_variable(), &[]),
        ],
    );
}
