//! The proof: a dry-run write through the API server, which the guard must answer.

use anyhow::{Result, anyhow, bail};
use http::header::{CONTENT_TYPE, WARNING};
use kube::Client;
use serde_json::{Value, json};

use super::namespaces::Census;
use super::{Install, Line, cannot};
use crate::model::keys;
use crate::policy::Mode;
use crate::rules::RuleId;

/// How many namespaces of a mode to try, where something else refuses the write first.
const MAX_TRIES: usize = 10;
const NAME: &str = "hpa-guard-doctor";
/// Rests on the HPA alone, so nothing in the namespace can change the verdict.
const RULE: RuleId = RuleId::MetricTargetMismatch;

/// What the API server made of the write.
struct Answer {
    /// `None` if it was admitted.
    refusal: Option<String>,
    warnings: Vec<String>,
}

/// `explained` says that an earlier check has failed, and is the better lead.
pub async fn check(
    client: &Client,
    install: &Install,
    census: &Census,
    explained: bool,
) -> Result<Vec<Line>> {
    let (mut lines, mut obstacles) = (Vec::new(), Vec::new());
    // Each has a webhook of its own, as they differ in failure policy.
    'modes: for mode in [Mode::Enforce, Mode::Warn] {
        let mut obstacle = None;
        for namespace in census.in_mode(mode).into_iter().take(MAX_TRIES) {
            let answer = send(client, namespace).await?;
            match judge(
                &answer,
                install,
                &format!("{namespace} ({})", mode.as_str()),
                mode,
                explained,
            ) {
                Ok(judged) => {
                    lines.extend(judged);
                    continue 'modes;
                }
                Err(error) => obstacle = Some(error),
            }
        }
        obstacles.extend(obstacle);
    }
    if lines.is_empty()
        && let Some(error) = obstacles.first()
    {
        bail!("{error}. Use an account that may create HPAs there, or pass --read-only");
    }
    lines.extend(
        obstacles
            .iter()
            .map(|error| Line::skipped(error.to_string())),
    );
    if lines.is_empty() {
        let text = if census.in_mode(Mode::Audit).is_empty() {
            "there is no namespace to try it in"
        } else {
            "audit mode tells the writer nothing, so a write there would prove nothing"
        };
        let advice = format!(
            "Label one namespace, even an empty one, {}=warn and run this again.",
            keys::MODE
        );
        lines.push(Line::warning(text, advice));
    }
    Ok(lines)
}

/// A broken HPA. It also exempts itself from a rule that does not exist, which draws a warning at
/// any rule levels.
fn probe() -> Value {
    let target = json!({"type": "Utilization", "averageValue": "70"});
    json!({
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": NAME, "annotations": {keys::IGNORE: NAME}},
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": NAME},
            "maxReplicas": 2,
            "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
        },
    })
}

/// By a raw request, since kube's typed calls drop the warnings.
async fn send(client: &Client, namespace: &str) -> Result<Answer> {
    let url = format!(
        "/apis/autoscaling/v2/namespaces/{namespace}/horizontalpodautoscalers?dryRun=All&\
         fieldManager={NAME}"
    );
    let request = http::Request::post(url).header(CONTENT_TYPE, "application/json");
    let response = client
        .send(request.body(probe().to_string().into_bytes().into())?)
        .await;
    let (head, body) = response.map_err(cannot("send the dry run"))?.into_parts();
    let body = body
        .collect_bytes()
        .await
        .map_err(cannot("read the answer to the dry run"))?;
    let message = || {
        serde_json::from_slice::<Value>(&body)
            .ok()?
            .get("message")?
            .as_str()
            .map(str::to_owned)
    };
    let warnings = head
        .headers
        .get_all(WARNING)
        .iter()
        .map(|line| String::from_utf8_lossy(line.as_bytes()));
    Ok(Answer {
        refusal: (!head.status.is_success())
            .then(|| message().unwrap_or_else(|| head.status.to_string())),
        warnings: warnings
            .map(|line| {
                line.trim_start_matches("299 - ")
                    .trim_matches('"')
                    .to_owned()
            })
            .collect(),
    })
}

/// An error means that something other than the guard refused the write, so it shows nothing.
fn judge(
    answer: &Answer,
    install: &Install,
    place: &str,
    mode: Mode,
    explained: bool,
) -> Result<Vec<Line>> {
    let refusal = answer.refusal.as_deref().unwrap_or_default();
    let ours = |before: &str, after: &str| {
        install
            .webhooks
            .iter()
            .any(|webhook| refusal.contains(&format!("{before}webhook {:?}{after}", webhook.name)))
    };
    let warning = |start: &str| {
        answer
            .warnings
            .iter()
            .find(|warning| warning.starts_with(start))
    };
    let incomplete = warning("[check-incomplete]").map(|warning| {
        let text = format!("the guard could not read all that it needs in {place}: {warning}");
        if warning.contains("(403)") {
            Line::failed(
                text,
                "its ClusterRole or the binding was changed. Apply the release again.",
            )
        } else {
            Line::warning(
                text,
                format!("The API server may be slow. See `{}`.", install.logs()),
            )
        }
    });

    let line = if ours("admission ", " denied") {
        Line::passed(format!("a broken HPA was denied in {place}"))
    } else if ours("failed calling ", "") {
        let detail = refusal
            .rsplit_once("failed to call webhook: ")
            .map_or(refusal, |(_, detail)| detail);
        Line::failed(
            format!("every guarded write fails in {place}: {detail}"),
            why_unreachable(detail, explained),
        )
    } else if mode == Mode::Warn && warning(&format!("[{RULE}]")).is_some() {
        Line::passed(format!("a broken HPA drew a warning in {place}"))
    } else if warning(&format!("[hpa-guard] {}", keys::IGNORE)).is_some() {
        Line::passed(format!(
            "the guard answered in {place}, where {RULE} is turned down or off"
        ))
    } else if answer.refusal.is_some() {
        return Err(anyhow!(
            "something else refused the write in {place}: {refusal}"
        ));
    } else if incomplete.is_some() {
        return Ok(Vec::from_iter(incomplete));
    } else {
        let cause = format!(
            "the call failed and failurePolicy Ignore hid it: {}",
            why_unreachable("", explained)
        );
        Line::failed(
            format!("a broken HPA went through unseen in {place}"),
            cause,
        )
    };
    Ok([line].into_iter().chain(incomplete).collect())
}

fn why_unreachable(detail: &str, explained: bool) -> &'static str {
    let says = |words: &[&str]| words.iter().any(|word| detail.contains(word));
    // The error lists the names in the certificate, and these are a node's.
    if says(&[
        "certificate is valid for ip-",
        "certificate is valid for fargate-",
    ]) {
        "the certificate is not the guard's. On EKS Fargate the kubelet answers on port 10250 of \
         each pod's address, so install with --set ports.webhook=9443."
    } else if says(&["x509", "tls:", "root certificates"]) {
        "the API server does not trust the certificate that the pods serve."
    } else if explained {
        "see the first failure above."
    } else if says(&["connection refused", "no endpoints"]) {
        "nothing listens behind the Service. Its targetPort may not be the port that the guard \
         listens on."
    } else {
        "the API server cannot reach the pods. Look for a NetworkPolicy, a firewall (private GKE \
         opens only ports 443 and 10250), or a pod network that the control plane is not on (EKS \
         with an overlay needs hostNetwork)."
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::admissionregistration::v1::ValidatingWebhook;

    use super::*;

    fn judged(refusal: &str) -> Result<Vec<Line>> {
        let webhooks = vec![ValidatingWebhook {
            name: "enforce.hpa-guard.io".into(),
            ..Default::default()
        }];
        let install = Install {
            name: "guard".into(),
            webhooks,
            service: Default::default(),
        };
        judge(
            &Answer {
                refusal: Some(refusal.into()),
                warnings: Vec::new(),
            },
            &install,
            "shop",
            Mode::Enforce,
            false,
        )
    }

    #[test]
    fn a_timeout_points_to_the_network() {
        let lines =
            judged(r#"failed calling webhook "enforce.hpa-guard.io": context deadline exceeded"#)
                .unwrap();
        assert!(
            lines[0].advice.as_ref().unwrap().contains("private GKE"),
            "{lines:?}"
        );
    }

    #[test]
    fn a_nodes_certificate_points_to_the_kubelets_port() {
        let advice = |valid_for: &str| {
            let lines = judged(&format!(
                "failed calling webhook \"enforce.hpa-guard.io\": failed to call webhook: Post \
                 \"https://hpa-guard.hpa-guard.svc:443/validate?timeout=5s\": tls: failed to verify \
                 certificate: x509: certificate is valid for {valid_for}, not hpa-guard.hpa-guard.svc"
            ));
            lines.unwrap().remove(0).advice.unwrap()
        };
        assert!(advice("ip-192-168-1-7.eu-west-1.compute.internal").contains("ports.webhook=9443"));
        assert!(advice("guard.example").contains("does not trust"));
    }

    #[test]
    fn another_webhook_is_not_taken_for_the_guard() {
        for refusal in [
            r#"admission webhook "opa" denied the request"#,
            r#"failed calling webhook "opa": EOF"#,
        ] {
            assert!(
                judged(refusal)
                    .unwrap_err()
                    .to_string()
                    .starts_with("something else refused")
            );
        }
    }
}
