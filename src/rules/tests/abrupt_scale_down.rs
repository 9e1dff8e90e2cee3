use super::*;

#[test]
fn examples_and_edge_cases() {
    const BY_IP: &str = "alb.ingress.kubernetes.io/target-type: ip";
    let hook = |hook: &str| format!("{{name: app, lifecycle: {{preStop: {hook}}},");
    let with_hook = |yaml: String, it: &str| yaml.replace("{name: app,", &hook(it));
    let in_a_shell = "{exec: {command: [sh, -c, 'touch /a && /bin/sleep 30s; nginx -s quit']}}";
    check_rule(
        RuleId::AbruptScaleDown,
        &[
            (
                "a pause in a shell",
                with_hook(healthy() + &scaler(), in_a_shell),
                &["warn"],
            ),
            (
                "a short pause",
                with_hook(healthy() + &scaler(), "{sleep: {seconds: 10}}"),
                &[],
            ),
            ("no HPA", with_hook(healthy(), in_a_shell), &[]),
            ("an ALB in ip mode", routed("alb", BY_IP, ""), &["warn"]),
            (
                "the same, with a hook of any kind",
                with_hook(routed("alb", BY_IP, ""), "{httpGet: {port: 80}}"),
                &[],
            ),
            (
                "the Service overrules it",
                routed(
                    "alb",
                    BY_IP,
                    "alb.ingress.kubernetes.io/target-type: instance",
                ),
                &[],
            ),
            (
                "an NLB in ip mode",
                routed(
                    "nginx",
                    "",
                    "service.beta.kubernetes.io/aws-load-balancer-nlb-target-type: ip",
                ),
                &["warn"],
            ),
            ("another ingress", routed("nginx", "", ""), &[]),
        ],
    );
}
