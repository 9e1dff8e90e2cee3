//! Finds an install from its webhook configuration, which is also how the API server finds it.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use k8s_openapi::api::admissionregistration::v1::{
    ServiceReference, ValidatingWebhook, ValidatingWebhookConfiguration,
};
use kube::api::ListParams;
use kube::core::{Selector, SelectorExt};
use kube::{Api, Client, ResourceExt};

use super::{Line, Scope, cannot, is_name};

pub const LABEL: &str = "app.kubernetes.io/name=hpa-guard";

pub struct Install {
    /// Of the ValidatingWebhookConfiguration.
    pub name: String,
    pub webhooks: Vec<ValidatingWebhook>,
    pub service: ServiceReference,
}

impl Install {
    pub async fn find(client: &Client, scope: &Scope) -> Result<Vec<Self>> {
        let api = Api::<ValidatingWebhookConfiguration>::all(client.clone());
        let found = match &scope.webhook {
            Some(name) => {
                ensure!(
                    is_name(name),
                    "--webhook {name:?} is not the name of an object"
                );
                api.get_opt(name).await.map(Vec::from_iter)
            }
            None => api
                .list(&ListParams::default().labels(LABEL))
                .await
                .map(|list| list.items),
        };
        let installs = found
            .map_err(cannot("read the webhook configuration"))?
            .into_iter()
            .filter_map(Self::of);
        let wanted = |install: &Self| {
            scope
                .namespace
                .as_ref()
                .is_none_or(|name| *name == install.service.namespace)
        };
        Ok(installs.filter(wanted).collect())
    }

    fn of(configuration: ValidatingWebhookConfiguration) -> Option<Self> {
        let name = configuration.name_any();
        let webhooks = configuration.webhooks?;
        let mut services = webhooks
            .iter()
            .filter_map(|webhook| webhook.client_config.service.clone());
        let service =
            services.find(|service| is_name(&service.namespace) && is_name(&service.name))?;
        Some(Self {
            name,
            webhooks,
            service,
        })
    }

    pub fn describe(&self) -> Line {
        let ServiceReference {
            namespace, name, ..
        } = &self.service;
        Line::passed(format!(
            "{} sends writes to Service {namespace}/{name}",
            self.name
        ))
    }

    /// The name that the API server expects in the certificate.
    pub fn host(&self) -> String {
        format!("{}.{}.svc", self.service.name, self.service.namespace)
    }

    /// The webhook that gets the writes of a namespace with these labels.
    pub fn webhook_for(&self, labels: &BTreeMap<String, String>) -> Option<&ValidatingWebhook> {
        // The one for Helm's storage namespaces gets only Secrets.
        let mut webhooks = self
            .webhooks
            .iter()
            .filter(|it| !it.name.starts_with("stored-releases."));
        webhooks.find(|webhook| {
            let selector =
                Selector::try_from(webhook.namespace_selector.clone().unwrap_or_default());
            selector.is_ok_and(|selector| selector.matches(labels))
        })
    }

    /// The command that shows the guard's log.
    pub fn logs(&self) -> String {
        format!("kubectl logs -n {} -l {LABEL}", self.service.namespace)
    }
}

pub fn missing(scope: &Scope) -> Line {
    let which = scope.webhook.as_ref().map_or_else(
        || format!("labelled {LABEL}"),
        |name| format!("named {name}"),
    );
    let place = scope
        .namespace
        .as_ref()
        .map(|name| format!(" in namespace {name}"))
        .unwrap_or_default();
    Line::failed(
        format!("no ValidatingWebhookConfiguration {which} points to a Service{place}"),
        "hpa-guard is not installed there, or its configuration was deleted in an emergency. \
         `helm upgrade` or `kubectl apply` puts it back.",
    )
}
