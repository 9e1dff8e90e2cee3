//! `hpa-guard doctor`: proves that an install works, or says why it does not.

use std::process::ExitCode;

use super::kube_options::KubeOptions;
use crate::doctor::{self, Scope};

#[derive(clap::Args)]
pub struct Doctor {
    /// The namespace that the guard runs in [default: wherever its webhook configuration points]
    #[arg(short, long)]
    namespace: Option<String>,

    /// The ValidatingWebhookConfiguration [default: those labelled
    /// app.kubernetes.io/name=hpa-guard]
    #[arg(long, value_name = "NAME")]
    webhook: Option<String>,

    /// Leave out the trial writes, which need the right to create HPAs and, with the pod preview, to
    /// impersonate the guard
    #[arg(long)]
    read_only: bool,

    #[command(flatten)]
    cluster: KubeOptions,
}

impl Doctor {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let client = self.cluster.client().await?;
        let scope = Scope {
            namespace: self.namespace,
            webhook: self.webhook,
            read_only: self.read_only,
        };
        let report = doctor::examine(&client, &scope).await?;
        super::print(&report.to_string())?;
        anyhow::ensure!(
            report.has_failure() || !report.is_blocked(),
            "not every check could run"
        );
        Ok(if report.has_failure() {
            ExitCode::FAILURE
        } else {
            ExitCode::SUCCESS
        })
    }
}

#[derive(clap::Args)]
pub struct AwaitPolicy {
    /// The namespace that the guard runs in
    #[arg(long, value_parser = super::audit::namespace)]
    namespace: crate::model::Name,

    #[command(flatten)]
    cluster: KubeOptions,
}

impl AwaitPolicy {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        doctor::await_policy(&self.cluster.client().await?, &self.namespace).await?;
        Ok(ExitCode::SUCCESS)
    }
}
