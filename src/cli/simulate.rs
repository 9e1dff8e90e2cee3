//! `hpa-guard simulate`: plays a load against the HPAs of a cluster or of files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, stream};

use super::audit::{self, AT_ONCE};
use super::kube_options::KubeOptions;
use super::progress::Progress;
use super::render_options::RenderOptions;
use super::rule_options::RuleOptions;
use crate::check;
use crate::cluster::Cluster;
use crate::manifests::{self, Piped};
use crate::model::{Kind, Name, Namespace};
use crate::report::Failure;
use crate::simulate::{self, Load, Request, Scope, Setting, Timing};
use crate::snapshot::Inventory;
use crate::text::printable;

const LARGEST_TRACE_MIB: u64 = 32;

#[derive(clap::Args)]
#[command(mut_args = belongs_to_one_source)]
#[command(group = clap::ArgGroup::new("loads").required(true))]
pub struct Simulate {
    /// Only this HPA, or the HPA of this workload [default: all of them together]
    #[arg(value_name = "NAME")]
    name: Option<String>,

    /// The namespace [default: the context's; with -f, default for objects that name none]
    #[arg(long, short, value_parser = audit::namespace)]
    namespace: Option<Name>,

    /// Every namespace but kube-system. As in kubectl, it wins over --namespace
    #[arg(long, short = 'A', conflicts_with = "files")]
    all_namespaces: bool,

    /// In place of a cluster: a file, folder, chart or kustomization, or - for standard input.
    /// Repeat it for more
    #[arg(long = "filename", short, value_name = "PATH")]
    files: Vec<PathBuf>,

    /// A sudden load, as a multiple of the present one, such as 4x
    #[arg(long, group = "loads", value_name = "FACTOR", value_parser = simulate::factor)]
    load: Option<f64>,

    /// A recorded load, as CSV or the JSON of a Prometheus range query. Its first value is the
    /// present load
    #[arg(long, group = "loads", value_name = "FILE")]
    trace: Option<PathBuf>,

    /// How long an HPA may take to catch up
    #[arg(long, default_value = "5m", value_name = "TIME", value_parser = simulate::seconds)]
    within: i64,

    /// How long a pod takes to become ready, where neither running pods nor probes tell
    #[arg(long, default_value = "60s", value_name = "TIME", value_parser = simulate::seconds)]
    startup: i64,

    /// Try another setting beside the present one, such as maxReplicas=30, target=60, startup=2m or
    /// behavior.scaleUp.policies=4/60s. Repeat it for more
    #[arg(long, value_name = "FIELD=VALUE")]
    set: Vec<Setting>,

    /// Add a node for any pod that finds no room, after this long [default: add none]
    #[arg(long, value_name = "TIME", value_parser = simulate::seconds, conflicts_with = "files")]
    new_nodes: Option<i64>,

    /// The controller's --horizontal-pod-autoscaler-sync-period
    #[arg(long, default_value = "15s", value_name = "TIME", value_parser = simulate::seconds)]
    sync_period: i64,

    /// How to write the answer
    #[arg(long, short, default_value = "text", value_name = "FORMAT")]
    output: Format,

    #[command(flatten)]
    kube: KubeOptions,

    #[command(flatten)]
    render: RenderOptions,

    #[command(flatten)]
    rules: RuleOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Html,
}

impl Simulate {
    /// The exit code is 1 if an HPA does not catch up in time.
    pub async fn run(self) -> Result<ExitCode> {
        ensure!(self.sync_period > 0, "--sync-period must be at least 1s");
        let load = match &self.trace {
            Some(path) => read_trace(path, self.sync_period)
                .with_context(|| format!("cannot use the trace {}", path.display()))?,
            None => Load::constant(self.load.unwrap_or(1.0)),
        };
        let request = Request {
            name: self.name.clone(),
            load,
            timing: Timing {
                sync: self.sync_period,
                within: self.within,
                new_nodes: self.new_nodes,
            },
            startup: self.startup,
            settings: self.set.clone(),
        };
        if self.files.is_empty() {
            Box::pin(self.in_the_cluster(&request)).await
        } else {
            self.in_files(&request).await
        }
    }

    async fn in_the_cluster(&self, request: &Request) -> Result<ExitCode> {
        // Before the progress line, since a credential plugin may prompt.
        let client = self.kube.client().await?;
        let progress = Progress::start();
        let home = self
            .namespace
            .clone()
            .unwrap_or_else(|| client.default_namespace().into());
        let (options, _) = self.rules.options_in(&client).await?;
        let cluster = Cluster::open(client, options.environment()).await?;
        let names = match self.all_namespaces {
            true => audit::all_namespaces(&cluster, &progress).await?,
            false => BTreeSet::from([home.clone()]),
        };
        let reads = stream::iter(&names).map(async |name| {
            progress.show(format_args!("Reading namespace {name}"));
            let evidence = cluster.namespace_as_it_stands(name).await;
            let runtime = cluster.runtime_with_usage(&evidence).await;
            (evidence, runtime)
        });
        let read: Vec<_> = reads.buffered(AT_ONCE).collect().await;
        drop(progress);

        let (mut scopes, mut notes) = (Vec::new(), Vec::from_iter(cluster.skipped()));
        for (evidence, runtime) in &read {
            ensure!(
                self.all_namespaces || evidence.namespace_exists(),
                "there is no namespace {home}"
            );
            let view = evidence.view_with(runtime);
            for (kind, error) in evidence.failures(&view) {
                let failure = format!(
                    "cannot read {} in namespace {}: {error}",
                    kind.resource(),
                    view.namespace.name()
                );
                // Without them, "all catch up" would be a claim about HPAs that were never seen.
                if error.is_transient() || kind == Kind::Hpa {
                    bail!(failure);
                }
                notes.push(failure);
            }
            notes.extend(evidence.notes());
            scopes.push(Scope {
                view,
                sets: BTreeMap::new(),
            });
        }
        self.answer(&scopes, request, notes)
            .with_context(|| match self.all_namespaces {
                true => "in the cluster".to_owned(),
                false => format!("in namespace {home}"),
            })
    }

    async fn in_files(&self, request: &Request) -> Result<ExitCode> {
        let namespace = self.namespace.clone().unwrap_or_else(|| "default".into());
        let rendered = self
            .render
            .render(&self.files, namespace, &mut Piped::new())
            .await?;
        let report = check::judge_sets(&rendered, async |set| set.report()).await;
        for error in report.errors.iter().map(Failure::with_place) {
            eprintln!("error: {}", printable(&error));
        }
        if !report.errors.is_empty() {
            return Ok(crate::COULD_NOT_RUN.into());
        }

        let (options, mut sets) = (self.rules.options()?, Vec::new());
        for set in [&rendered.loose].into_iter().chain(&rendered.sets) {
            let mut environment = options.environment();
            set.add_installs_to(&mut environment);
            let namespaces = set.by_namespace().into_iter().map(|(name, items)| {
                let namespace = set.namespace_named(name).cloned();
                let inventory = Inventory::from_iter(items.iter().map(|it| it.object.clone()));
                (
                    namespace.unwrap_or_else(|| Namespace::bare(name)),
                    inventory,
                )
            });
            sets.push((set, environment, Vec::from_iter(namespaces)));
        }
        let scopes = sets.iter().flat_map(|(set, environment, namespaces)| {
            namespaces.iter().map(|(namespace, inventory)| Scope {
                view: check::view_of_files(inventory, namespace, environment),
                sets: (inventory.iter().filter(|it| it.id().kind.is_autoscaler()))
                    .map(|it| (it.id().clone(), set.rendering_of(it.meta())))
                    .collect(),
            })
        });
        self.answer(&Vec::from_iter(scopes), request, report.notes)
    }

    fn answer(&self, scopes: &[Scope], request: &Request, notes: Vec<String>) -> Result<ExitCode> {
        let progress = Progress::start();
        let outcome = simulate::run(scopes, request, &|line| progress.show(line));
        drop(progress);
        // What was not read may be why there is nothing to simulate.
        let mut simulation = outcome.inspect_err(|_| {
            for note in &notes {
                eprintln!("note: {}", printable(note));
            }
        })?;
        simulation.notes = notes;
        super::print(&match self.output {
            Format::Text => simulation.text(),
            Format::Json => simulation.json()?,
            Format::Html => simulation.html()?,
        })?;
        Ok(ExitCode::from(u8::from(simulation.short() > 0)))
    }
}

fn read_trace(path: &Path, sync: i64) -> Result<Load> {
    let (mut bytes, largest) = (Vec::new(), LARGEST_TRACE_MIB << 20);
    File::open(path)?
        .take(largest + 1)
        .read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= largest,
        "it is larger than the limit of {LARGEST_TRACE_MIB} MiB"
    );
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    simulate::trace::read(&name, &manifests::decode(bytes), sync)
}

/// Whoever names a cluster must not believe that it was consulted when it was not, and the same
/// goes for values.
fn belongs_to_one_source(arg: clap::Arg) -> clap::Arg {
    match arg.get_id().as_str() {
        "kubeconfig" | "context" => arg.conflicts_with("files"),
        "values" | "release_name" | "chart" | "fetch" | "exclude" => arg.requires("files"),
        _ => arg,
    }
}
