//! `hpa-guard explain`: why one HPA is not scaling, and how far it can go.

use std::process::ExitCode;

use anyhow::Result;

use super::kube_options::KubeOptions;
use super::rule_options::RuleOptions;
use crate::cluster::Cluster;
use crate::explain::{self, Explanation};
use crate::model::Name;

#[derive(clap::Args)]
pub struct Explain {
    /// An HPA, or its workload as in deployment/NAME
    #[arg(value_name = "NAME")]
    name: String,

    /// Its namespace [default: the context's]
    #[arg(long, short, value_parser = super::audit::namespace)]
    namespace: Option<Name>,

    /// How to write the answer
    #[arg(long, short, default_value = "text", value_name = "FORMAT")]
    output: Format,

    /// Dry-run a workload's pod, with your own rights, to see what webhooks and policies add to it
    #[arg(long)]
    pod_preview: bool,

    #[command(flatten)]
    kube: KubeOptions,

    #[command(flatten)]
    rules: RuleOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Explain {
    /// The exit code is 1 if something holds the HPA back.
    pub async fn run(self) -> Result<ExitCode> {
        let client = self.kube.client().await?;
        let namespace = self
            .namespace
            .unwrap_or_else(|| client.default_namespace().into());
        let (options, _) = self.rules.options_in(&client).await?;
        let cluster = Cluster::open(client, options.environment()).await?;
        let cluster = cluster.with_pod_preview(self.pod_preview);
        let found = explain::find(cluster.api(), &namespace, &self.name).await?;
        let print = |explanation: &Explanation| {
            super::print(&match self.output {
                Format::Text => explanation.text(),
                Format::Json => format!("{:#}\n", explanation.json()),
            })?;
            Ok(ExitCode::from(u8::from(explanation.is_blocked())))
        };
        Box::pin(explain::explain(&cluster, &found, &options.policy(), print)).await
    }
}
