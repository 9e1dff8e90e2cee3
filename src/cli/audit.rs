//! `hpa-guard audit`: judges what a cluster already runs, with read rights only.

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, stream};

use super::installed_policy;
use super::kube_options::KubeOptions;
use super::progress::Progress;
use super::rule_options::RuleOptions;
use crate::audit::{self, Audited};
use crate::cluster::{Cluster, DeclaredCounts, RevisionLeases};
use crate::model::{Kind, Name, Object, Selector, is_dns_name};
use crate::report::{Failure, Output, Report};

/// How many namespaces are read at once.
pub(super) const AT_ONCE: usize = 4;

#[derive(clap::Args)]
pub struct Audit {
    /// A namespace to audit. Repeat it, or separate with commas [default: the context's]
    #[arg(long = "namespace", short, value_name = "NAMESPACE", value_delimiter = ',', value_parser = namespace)]
    namespaces: Vec<Name>,

    /// Audit every namespace but kube-system, opted in or not. As in kubectl, it wins over
    /// --namespace
    #[arg(long, short = 'A')]
    all_namespaces: bool,

    /// Audit the namespaces whose labels match, as in kubectl
    #[arg(long, short = 'l', value_name = "SELECTOR")]
    selector: Option<Selector>,

    /// Group the findings by this label of their namespace, such as team
    #[arg(long, value_name = "LABEL")]
    group_by: Option<String>,

    /// Dry-run a workload's pod, with your own rights, to see what webhooks and policies add to it
    #[arg(long)]
    pod_preview: bool,

    #[command(flatten)]
    kube: KubeOptions,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    rules: RuleOptions,
}

impl Audit {
    pub async fn run(self) -> Result<ExitCode> {
        let report = self.report().await?;
        self.output.finish(report)
    }

    async fn report(&self) -> Result<Report> {
        // Before the progress line, since a credential plugin may prompt.
        let client = self.kube.client().await?;
        let progress = Progress::start();
        progress.show(format_args!("Reading what is installed"));
        let home = Name::new(client.default_namespace());
        let (options, source) = self.rules.options_in(&client).await?;
        let cluster = Cluster::open(client.clone(), options.environment()).await?;
        let counts = declared_counts(&client, &cluster).await;
        let cluster = cluster
            .with_declared_counts(counts)
            .with_pod_preview(self.pod_preview);
        let is_named =
            !self.all_namespaces && (self.selector.is_none() || !self.namespaces.is_empty());
        let names = self.names(&cluster, home, &progress).await?;

        let policy = options.policy();
        let (mut audited, mut missing) = (Vec::new(), Vec::new());
        let mut loads = stream::iter(&names)
            .map(async |name| {
                let evidence = cluster.namespace_as_it_stands(name).await;
                let runtime = cluster
                    .runtime_of_namespace(&evidence, self.output.shows_bars())
                    .await;
                (evidence, runtime)
            })
            .buffered(AT_ONCE);
        for (done, name) in names.iter().enumerate() {
            progress.show(format_args!(
                "Auditing namespace {} of {}",
                done + 1,
                names.len()
            ));
            match loads
                .next()
                .await
                .filter(|(evidence, _)| evidence.namespace_exists())
            {
                Some((evidence, runtime)) => {
                    audited.push(Audited::judge(&evidence, &runtime, &policy))
                }
                // It was deleted meanwhile.
                None if !is_named => {}
                None => missing.push(Failure::new(format!("there is no namespace {name}"))),
            }
        }

        let mut report = audit::report(audited, is_named, self.group_by.as_deref());
        report.errors.extend(missing);
        report.policy = Some(source);
        let now = jiff::Timestamp::now().strftime("%Y-%m-%d %H:%M UTC");
        report.origin = Some(format!("{}, on {now}.", self.kube.describe().await?));
        report.notes.extend(cluster.skipped());
        Ok(report)
    }

    async fn names(
        &self,
        cluster: &Cluster,
        home: Name,
        progress: &Progress,
    ) -> Result<BTreeSet<Name>> {
        let Some(selector) = &self.selector else {
            return Ok(match &*self.namespaces {
                _ if self.all_namespaces => all_namespaces(cluster, progress).await?,
                [] => BTreeSet::from([home]),
                named => named.iter().cloned().collect(),
            });
        };
        let listed = cluster
            .api()
            .list(Kind::Namespace, None)
            .await
            .context("cannot list namespaces, so name them with -n")?;
        let matching = listed.iter().filter_map(|object| match object {
            Object::Namespace(namespace) if selector.matches(&namespace.labels) => {
                Some(namespace.name().clone())
            }
            _ => None,
        });
        let mut names: BTreeSet<Name> = matching.collect();
        if self.all_namespaces || self.namespaces.is_empty() {
            names.remove("kube-system");
        } else {
            names.retain(|name| self.namespaces.contains(name));
        }
        ensure!(!names.is_empty(), "no namespace matches {selector}");
        Ok(names)
    }
}

/// What the installed guard has recorded of Helm releases. Empty where there is none, or the user
/// may not read its Leases.
async fn declared_counts(client: &kube::Client, cluster: &Cluster) -> DeclaredCounts {
    let Ok(namespace) = installed_policy::namespace(client).await else {
        return DeclaredCounts::default();
    };
    let revisions = RevisionLeases::new(client.clone(), cluster.api().clone(), &namespace.into());
    revisions.declared_counts().await.unwrap_or_default()
}

pub(super) async fn all_namespaces(
    cluster: &Cluster,
    progress: &Progress,
) -> Result<BTreeSet<Name>> {
    let listed = cluster.list_all(|kind, count| {
        progress.show(format_args!("Listing {}: {count}", kind.info().plural))
    });
    let mut names = listed
        .await
        .context("cannot list namespaces, so name them with -n")?;
    // The webhook never judges it, and its add-ons are seldom the user's to fix.
    names.remove("kube-system");
    Ok(names)
}

pub(super) fn namespace(text: &str) -> Result<Name> {
    ensure!(
        is_dns_name(text),
        "a namespace's name has only lower-case letters, digits and dashes"
    );
    Ok(text.into())
}
