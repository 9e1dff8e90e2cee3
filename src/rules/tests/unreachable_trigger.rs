use super::*;

#[test]
fn examples_and_edge_cases() {
    let kafka = |servers: &str| {
        triggered(&format!(
            "{{type: kafka, metadata: {{consumerGroup: a, bootstrapServers: '{servers}'}}}}"
        ))
    };
    let service = || object("v1", "Service", "", "spec: {}");
    let keda_here = object(
        "apiregistration.k8s.io/v1",
        "APIService",
        "",
        "spec: {group: external.metrics.k8s.io, service: {namespace: shop, name: keda-metrics}}",
    );
    check_rule(
        RuleId::UnreachableTrigger,
        &[
            (
                "one of a list",
                service() + &kafka("a.b:9092, other:9092"),
                &["warn"],
            ),
            (
                "behind a password",
                service() + &kafka("ssl://me:p@ss/w,rd@other/a"),
                &["warn"],
            ),
            (
                "with its namespace",
                service() + &kafka("other.shop:9092"),
                &[],
            ),
            (
                "no Service here, so perhaps one beside KEDA",
                kafka("other:9092"),
                &[],
            ),
            (
                "KEDA is in this namespace",
                service() + &kafka("other:9092") + &keda_here,
                &[],
            ),
        ],
    );
}
