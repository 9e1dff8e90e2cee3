//! Which cluster a command talks to, chosen as kubectl chooses it.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct KubeOptions {
    /// The kubeconfig to use [default: $KUBECONFIG, then ~/.kube/config, then the pod's service
    /// account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context to use [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl KubeOptions {
    /// It has made no request yet. Its `default_namespace` is the context's, or the pod's.
    pub async fn client(&self) -> Result<Client> {
        crate::cluster::client(self.config().await?)
            .context("cannot use the kubeconfig's credentials")
    }

    /// The context and its server, for the head of a report.
    pub async fn describe(&self) -> Result<String> {
        let url = self.config().await?.cluster_url;
        // The address may hold a password.
        let port = url
            .port()
            .map(|port| format!(":{port}"))
            .unwrap_or_default();
        let server = format!("{}{port}", url.host().unwrap_or_default());
        let current = || self.read().ok()?.current_context;
        Ok(match self.context.clone().or_else(current) {
            Some(context) => format!("Context {context}, at {server}"),
            None => format!("The cluster at {server}"),
        })
    }

    fn read(&self) -> Result<Kubeconfig, KubeconfigError> {
        (self.kubeconfig.as_ref()).map_or_else(Kubeconfig::read, Kubeconfig::read_from)
    }

    async fn config(&self) -> Result<Config> {
        let kubeconfig = match self.read() {
            Ok(kubeconfig) => kubeconfig,
            // A kubeconfig that was asked for and is not there must not turn into another cluster.
            Err(error @ (KubeconfigError::FindPath | KubeconfigError::ReadConfig(..)))
                if !self.names_one() =>
            {
                return Config::incluster()
                    .map_err(|_| anyhow!("{error}, and this is not a pod; pass --kubeconfig"));
            }
            Err(error) => return Err(explain(error)),
        };
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        Config::from_custom_kubeconfig(kubeconfig, &options)
            .await
            .map_err(explain)
    }

    fn names_one(&self) -> bool {
        let in_environment = std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
        self.kubeconfig.is_some() || self.context.is_some() || in_environment
    }
}

fn explain(error: KubeconfigError) -> anyhow::Error {
    match error {
        // The parser's message quotes the lines around the fault, which may hold a token.
        KubeconfigError::Parse(error) => {
            let line = error
                .location()
                .map(|at| format!(" at line {}", at.line()))
                .unwrap_or_default();
            anyhow!("the kubeconfig is not valid{line}")
        }
        KubeconfigError::LoadContext(name) => anyhow!("the kubeconfig has no context {name:?}"),
        KubeconfigError::CurrentContextNotSet => {
            anyhow!("the kubeconfig has no current context; pass --context")
        }
        // Its text already includes its source.
        other => anyhow!("{other}"),
    }
}
