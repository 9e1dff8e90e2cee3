//! `hpa-guard serve`: starts the watches and the two servers, and stops them in order.

use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use super::logging::Logging;
use super::rule_options::RuleOptions;
use super::tls_options::TlsOptions;
use crate::admission::{Guard, Turns};
use crate::audit::Background;
use crate::cluster::{
    self, Api, Events, Index, PlanLeases, Previewer, RevisionLeases, TargetLeases,
};
use crate::metrics::{Metrics, Purpose};
use crate::model::{Kind, Name};
use crate::policy::{Options, Policy};
use crate::tls::Serving;
use crate::webhook::{self, Readiness, Stop};

/// Every watch may list at once, and each holds a page of whole objects meanwhile.
const WATCH_PAGE: usize = 100;
/// No review takes longer.
const DRAIN: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Serve {
    /// Where to serve the webhook, by HTTPS
    #[arg(long, env = "HPA_GUARD_LISTEN", default_value = "0.0.0.0:10250", value_name = "ADDR", value_parser = address)]
    listen: SocketAddr,

    /// Where to serve /healthz, /readyz and /metrics, by HTTP
    #[arg(long, env = "HPA_GUARD_ADMIN_LISTEN", default_value = "0.0.0.0:8080", value_name = "ADDR", value_parser = address)]
    admin_listen: SocketAddr,

    /// The guard's own namespace. It keeps its Leases there, and never judges it
    #[arg(long, env = "HPA_GUARD_NAMESPACE")]
    namespace: Name,

    /// A further namespace that is never judged or audited. Repeat it, or separate with commas
    #[arg(
        long,
        env = "HPA_GUARD_EXCLUDE_NAMESPACE",
        value_name = "NAMESPACE",
        value_delimiter = ','
    )]
    exclude_namespace: Vec<Name>,

    /// A namespace, such as flux-system, whose Helm release Secrets are judged for every opted-in
    /// namespace that they write to. Repeat it, or separate with commas
    #[arg(
        long,
        env = "HPA_GUARD_HELM_STORAGE_NAMESPACE",
        value_name = "NAMESPACE",
        value_delimiter = ','
    )]
    helm_storage_namespace: Vec<Name>,

    /// Field managers that dry-run a whole set first. They get cross-object denials as warnings on
    /// a dry run [default: kustomize-controller,argocd-controller]
    #[arg(
        long,
        env = "HPA_GUARD_DRY_RUN_MANAGERS",
        value_name = "NAMES",
        value_delimiter = ','
    )]
    dry_run_managers: Option<Vec<String>>,

    /// Dry-run a workload's pod, to see what webhooks and policies add to it. This needs the right
    /// to create pods, which the chart confines to dry runs
    #[arg(long, env = "HPA_GUARD_POD_PREVIEW")]
    pod_preview: bool,

    /// How long to keep serving after SIGTERM, while the Service stops routing here
    #[arg(long, env = "HPA_GUARD_SHUTDOWN_DELAY", default_value = "5s", value_name = "DURATION", value_parser = duration)]
    shutdown_delay: Duration,

    /// The pause between two rounds of the background audit. 0 turns it off
    #[arg(long, env = "HPA_GUARD_AUDIT_INTERVAL", default_value = "1m", value_name = "DURATION", value_parser = duration)]
    audit_interval: Duration,

    #[command(flatten)]
    tls: TlsOptions,

    #[command(flatten)]
    rules: RuleOptions,

    #[command(flatten)]
    logging: Logging,
}

impl Serve {
    pub async fn run(self) -> Result<ExitCode> {
        let own = Options {
            dry_run_managers: self.dry_run_managers.clone(),
            ..Options::default()
        };
        let options = own.over(self.rules.options()?);
        self.logging.start();
        let terminated = termination()?;
        let metrics = Arc::new(Metrics::new()?);
        let serving = Serving::new(&metrics);
        let config = kube::Config::infer()
            .await
            .context("cannot find credentials, in-cluster or through KUBECONFIG")?;
        let client = cluster::client(config).context("cannot use the credentials")?;
        let source = self.tls.source(&client, &self.namespace).await?;
        let (listener, admin_listener) = (bind(self.listen).await?, bind(self.admin_listen).await?);

        let (readiness, stop, mut tasks) = (Readiness::default(), Stop::default(), JoinSet::new());
        let guard = self.start_guard(&options, &client, &metrics, &readiness, &mut tasks);
        let acceptor = serving.acceptor()?;
        let (bundles, trusted) = (
            self.tls.bundles(&client),
            readiness.condition("a certificate that the webhook trusts"),
        );
        let certificates =
            tasks.spawn(async move { source.reconcile_forever(bundles, &serving, trusted).await });
        let auditing = TaskTracker::new();
        if !self.audit_interval.is_zero() {
            let audit = self
                .audit(&client, &guard)
                .run(readiness.clone().reached(), stop.leaving.clone());
            tasks.spawn(auditing.track_future(audit));
        }
        auditing.close();
        tasks.spawn(webhook::serve_admin(
            admin_listener,
            readiness,
            stop.clone(),
            metrics.clone(),
        ));
        let server = tokio::spawn(webhook::serve_tls(
            listener,
            acceptor,
            webhook::routes(guard.clone()),
            stop.clone(),
            metrics,
        ));
        tracing::info!(version = env!("CARGO_PKG_VERSION"), listen = %self.listen, admin = %self.admin_listen, "listening");

        tokio::select! {
            () = terminated => {}
            // A restart is better than serving on from an index that nothing keeps current.
            ended = tasks.join_next() => bail!("a background task ended: {ended:?}"),
        }
        tracing::info!(delay = ?self.shutdown_delay, "shutting down");
        // During an uninstall this would put the Secret back.
        certificates.abort();
        stop.leaving.cancel();
        sleep(self.shutdown_delay).await;
        stop.draining.cancel();
        timeout(DRAIN, server).await.ok();
        timeout(Duration::from_secs(2), async {
            tokio::join!(guard.leases.finish(), auditing.wait())
        })
        .await
        .ok();
        Ok(ExitCode::SUCCESS)
    }

    fn audit(&self, client: &kube::Client, guard: &Guard) -> Background {
        Background {
            client: client.clone(),
            index: guard.index.clone(),
            policy: Arc::new(guard.policy.clone()),
            metrics: guard.metrics.clone(),
            namespace: self.namespace.clone(),
            instance: instance(),
            interval: self.audit_interval,
        }
    }

    fn start_guard(
        &self,
        options: &Options,
        client: &kube::Client,
        metrics: &Arc<Metrics>,
        readiness: &Readiness,
        tasks: &mut JoinSet<()>,
    ) -> Arc<Guard> {
        let api = |purpose| Api::new(client.clone(), metrics.clone(), purpose);
        let index = Arc::new(Index::new(options.environment()));
        for kind in Kind::all_that(Kind::is_watched) {
            let (api, index, settled) = (
                api(Purpose::Watch).with_page_size(WATCH_PAGE),
                index.clone(),
                readiness.hold(kind.info().plural),
            );
            tasks.spawn(async move { cluster::watch_forever(&api, &index, kind, settled).await });
        }

        let (probe_api, probed, namespace) =
            (api(Purpose::Probe), index.clone(), self.namespace.clone());
        let settled = readiness.hold("the first metrics probe");
        tasks.spawn(async move {
            cluster::keep_environment_current(&probe_api, &probed, &namespace, settled).await
        });

        let leases = TargetLeases::new(
            client.clone(),
            api(Purpose::Admission),
            &self.namespace,
            index.clone(),
        );
        let sweeper = leases.clone();
        tasks.spawn(async move { sweeper.sweep_forever().await });

        let plans = PlanLeases::new(client.clone(), api(Purpose::Admission), &self.namespace);
        let sweeper = plans.clone();
        tasks.spawn(async move { sweeper.sweep_forever().await });

        let revisions =
            RevisionLeases::new(client.clone(), api(Purpose::Admission), &self.namespace);
        let (sweeper, swept_by) = (revisions.clone(), index.clone());
        tasks.spawn(async move { sweeper.sweep_forever(swept_by).await });

        let (events, publish) = Events::new(client.clone(), instance(), metrics.clone());
        tasks.spawn(publish);

        let mut excluded_namespaces = vec![Name::new_static("kube-system"), self.namespace.clone()];
        excluded_namespaces.extend(self.exclude_namespace.iter().cloned());
        let policy = Policy {
            excluded_namespaces,
            helm_storage_namespaces: self.helm_storage_namespace.clone(),
            ..options.policy()
        };
        Arc::new(Guard {
            policy,
            api: api(Purpose::Admission),
            index,
            leases,
            plans,
            revisions,
            previewer: self
                .pod_preview
                .then(|| Previewer::new(api(Purpose::Admission))),
            turns: Turns::default(),
            events,
            metrics: metrics.clone(),
        })
    }
}

/// The pod's name.
fn instance() -> String {
    std::env::var("HOSTNAME").unwrap_or_else(|_| "hpa-guard".to_owned())
}

async fn bind(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}"))
}

/// Also takes a host name, and the unbracketed IPv6 address that `$(POD_IP):10250` gives.
fn address(text: &str) -> Result<SocketAddr> {
    let (host, port) = text.rsplit_once(':').context("write HOST:PORT")?;
    let host = if host.is_empty() {
        "0.0.0.0"
    } else {
        host.trim_matches(['[', ']'])
    };
    let mut addresses = std::net::ToSocketAddrs::to_socket_addrs(&(
        host,
        port.parse().context("the port is not a number")?,
    ))?;
    addresses.next().context("the host has no address")
}

pub(super) fn duration(text: &str) -> Result<Duration> {
    let signed = if text == "0" {
        Ok(jiff::SignedDuration::ZERO)
    } else {
        text.parse()
    };
    let duration = signed
        .ok()
        .and_then(|signed| Duration::try_from(signed).ok());
    duration
        .filter(|duration| duration.as_secs() < u32::MAX.into())
        .context("write a duration such as 30s, 10m or 24h")
}

/// Listens from now on, so that a signal during start-up is not lost.
#[cfg(unix)]
fn termination() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    })
}

#[cfg(not(unix))]
fn termination() -> Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
