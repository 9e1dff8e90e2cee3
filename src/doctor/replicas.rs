//! Whether the Service has ready pods behind it, and if not, what holds them back.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Pod, PodSpec, Service};
use kube::api::ListParams;
use kube::core::{Selector, SelectorExt};
use kube::{Api, Client, ResourceExt};

use super::{Install, Line, cannot};

pub struct Replicas {
    service: Option<Service>,
    /// The one whose pods the Service selects.
    deployment: Option<Deployment>,
    /// Those that the Service selects, and that have neither ended nor been deleted.
    pods: Vec<Pod>,
}

impl Replicas {
    pub async fn read(client: &Client, install: &Install) -> Result<Self> {
        let namespace = &install.service.namespace;
        let service = Api::<Service>::namespaced(client.clone(), namespace)
            .get_opt(&install.service.name)
            .await;
        let service = service.map_err(cannot("read the guard's Service"))?;
        let Some(selector) = service
            .as_ref()
            .and_then(|service| service.spec.as_ref()?.selector.clone())
        else {
            return Ok(Self {
                service,
                deployment: None,
                pods: Vec::new(),
            });
        };
        let selector = Selector::from_iter(selector);

        let deployments = Api::<Deployment>::namespaced(client.clone(), namespace)
            .list(&ListParams::default())
            .await;
        let deployment = deployments
            .map_err(cannot("list the guard's Deployments"))?
            .into_iter()
            .find(|deployment| {
                template_labels(deployment).is_some_and(|labels| selector.matches(labels))
            });
        let selected = ListParams::default()
            .labels_from(&selector)
            .fields("status.phase!=Succeeded,status.phase!=Failed");
        let pods = Api::<Pod>::namespaced(client.clone(), namespace)
            .list(&selected)
            .await;
        let mut pods = pods.map_err(cannot("list the guard's pods"))?.items;
        pods.retain(|pod| pod.metadata.deletion_timestamp.is_none());
        Ok(Self {
            service,
            deployment,
            pods,
        })
    }

    pub fn pod_spec(&self) -> Option<&PodSpec> {
        self.deployment
            .as_ref()?
            .spec
            .as_ref()?
            .template
            .spec
            .as_ref()
    }

    /// The Secret that the pods keep or mount their certificate in.
    pub fn certificate_secret(&self) -> Option<String> {
        let spec = self.pod_spec()?;
        setting(spec, "--tls-secret", "HPA_GUARD_TLS_SECRET")
            .map(str::to_owned)
            .or_else(|| {
                let file = std::path::Path::new(setting(spec, "--tls-cert", "HPA_GUARD_TLS_CERT")?);
                let mut mounts = spec
                    .containers
                    .iter()
                    .flat_map(|container| container.volume_mounts.iter().flatten());
                let mount = mounts.find(|mount| file.starts_with(&mount.mount_path))?;
                let volume = spec
                    .volumes
                    .iter()
                    .flatten()
                    .find(|volume| volume.name == mount.name)?;
                volume.secret.as_ref()?.secret_name.clone()
            })
    }

    pub fn check(&self, install: &Install) -> Vec<Line> {
        let (namespace, name) = (&install.service.namespace, &install.service.name);
        let Some(service) = &self.service else {
            let cause = "an uninstall left the webhook configuration behind. Install again, or run";
            let remove = format!(
                "kubectl delete validatingwebhookconfiguration {}",
                install.name
            );
            return vec![Line::failed(
                format!("there is no Service {namespace}/{name}"),
                format!("{cause} `{remove}`."),
            )];
        };
        let port = install.service.port.unwrap_or(443);
        if !service
            .spec
            .iter()
            .flat_map(|spec| spec.ports.iter().flatten())
            .any(|offered| offered.port == port)
        {
            let cause =
                "the Service or the webhook configuration was edited. Apply the release again.";
            return vec![Line::failed(
                format!("Service {namespace}/{name} has no port {port}"),
                cause,
            )];
        }
        if self.pods.is_empty() {
            return vec![Line::failed(
                format!("Service {namespace}/{name} has no pods"),
                self.why_no_pods(install),
            )];
        }

        let (ready, waiting): (Vec<&Pod>, Vec<_>) = self.pods.iter().partition(|pod| is_ready(pod));
        let count = format!("{} of {} pods ready", ready.len(), self.pods.len());
        vec![match (ready.len(), waiting.first()) {
            (0, Some(pod)) => Line::failed(count, why_not_ready(pod, install)),
            (_, Some(pod)) => Line::warning(count, why_not_ready(pod, install)),
            (1, None) => Line::warning(
                count,
                "While a lone pod is down, writes to enforce namespaces fail. Run two.",
            ),
            (_, None) => Line::passed(count),
        }]
    }

    fn why_no_pods(&self, install: &Install) -> String {
        let Some(deployment) = &self.deployment else {
            return "the Deployment was deleted, or the Service's selector no longer matches it."
                .to_owned();
        };
        let (namespace, name) = (&install.service.namespace, deployment.name_any());
        if deployment
            .spec
            .as_ref()
            .is_some_and(|spec| spec.replicas == Some(0))
        {
            return format!(
                "it is scaled to zero. Run `kubectl scale -n {namespace} deployment/{name} \
                 --replicas=2`."
            );
        }
        let mut conditions = deployment
            .status
            .iter()
            .flat_map(|status| status.conditions.iter().flatten());
        match conditions
            .find(|condition| condition.type_ == "ReplicaFailure")
            .and_then(|c| c.message.as_ref())
        {
            Some(message) => format!("its pods are refused: {message}"),
            None => format!(
                "they are not made yet. See `kubectl describe -n {namespace} deployment/{name}`."
            ),
        }
    }
}

fn template_labels(deployment: &Deployment) -> Option<&BTreeMap<String, String>> {
    deployment
        .spec
        .as_ref()?
        .template
        .metadata
        .as_ref()?
        .labels
        .as_ref()
}

/// A setting of `serve`, as `--flag=value`, `--flag value` or a variable.
fn setting<'a>(spec: &'a PodSpec, flag: &str, variable: &str) -> Option<&'a str> {
    spec.containers.iter().find_map(|container| {
        let args = container.args.as_deref().unwrap_or_default();
        let joined = args
            .iter()
            .find_map(|arg| arg.strip_prefix(flag)?.strip_prefix('='));
        let apart = || {
            args.iter()
                .skip_while(|arg| *arg != flag)
                .nth(1)
                .map(String::as_str)
        };
        let in_env = || {
            container
                .env
                .iter()
                .flatten()
                .find(|env| env.name == variable)?
                .value
                .as_deref()
        };
        joined.or_else(apart).or_else(in_env)
    })
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

fn why_not_ready(pod: &Pod, install: &Install) -> String {
    let (namespace, name) = (&install.service.namespace, pod.name_any());
    let status = pod.status.clone().unwrap_or_default();
    if let Some(unplaced) = status
        .conditions
        .iter()
        .flatten()
        .find(|c| c.type_ == "PodScheduled" && c.status == "False")
    {
        return format!(
            "no node takes pod {name}: {}",
            unplaced.message.as_deref().unwrap_or("no reason given")
        );
    }
    let container = status
        .container_statuses
        .into_iter()
        .flatten()
        .find(|container| !container.ready)
        .unwrap_or_default();
    let state = container.state.unwrap_or_default();
    let ended = match state.running {
        Some(_) => None,
        None => state
            .terminated
            .or_else(|| container.last_state?.terminated),
    };
    match (
        state.waiting.and_then(|waiting| waiting.reason).as_deref(),
        ended,
    ) {
        (
            Some("ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName"),
            _,
        ) => format!(
            "the image {} cannot be pulled. Build and push it, then set image.repository and \
             image.tag.",
            container.image
        ),
        (_, Some(ended)) if ended.reason.as_deref() == Some("OOMKilled") => {
            format!("pod {name} runs out of memory. Raise resources.limits.memory.")
        }
        (_, Some(ended)) => format!(
            "pod {name} keeps exiting, with code {}. See `kubectl logs -n {namespace} {name} \
             --previous`.",
            ended.exit_code
        ),
        _ if state.running.is_some() => format!(
            "pod {name} runs, but has no certificate or has not read the cluster yet. If that \
             lasts, its service account lacks rights or cannot reach the API server. See `kubectl \
             logs -n {namespace} {name}`."
        ),
        _ => format!(
            "pod {name} has not started. If that lasts, a Secret that it mounts is missing. See \
             `kubectl describe -n {namespace} pod/{name}`."
        ),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The states that only a real kubelet and scheduler produce. The end-to-end tests have the
    /// others.
    #[test]
    fn a_pod_s_status_gives_the_cause() {
        let install = Install {
            name: "guard".into(),
            webhooks: Vec::new(),
            service: Default::default(),
        };
        let container = |state, last| json!({"containerStatuses": [{"image": "g:1", "state": state, "lastState": last}]});
        let killed = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}});
        for (status, cause) in [
            (
                json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": "taints"}]}),
                ": taints",
            ),
            (
                container(
                    json!({"waiting": {"reason": "ImagePullBackOff"}}),
                    json!({}),
                ),
                "image g:1 cannot be pulled",
            ),
            (
                container(
                    json!({"waiting": {"reason": "CrashLoopBackOff"}}),
                    killed.clone(),
                ),
                "out of memory",
            ),
            (container(json!({"running": {}}), killed), "runs, but"),
        ] {
            let said = why_not_ready(
                &serde_json::from_value(json!({"status": status})).unwrap(),
                &install,
            );
            assert!(said.contains(cause), "{said}");
        }
    }
}
