//! A control plane with the stand-ins and the guard.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use testbed::{Cluster, ClusterOptions, Guard, GuardOptions, Injector, MetricsApi, Node};

use super::screen::{Style, print};

pub struct Sandbox {
    pub binary: PathBuf,
    // Fields drop in this order, so the cluster goes last.
    pub guard: Guard,
    pub metrics: MetricsApi,
    _injector: Injector,
    _node: Node,
    pub cluster: Cluster,
}

impl Sandbox {
    pub fn start(guard: &Path) -> Result<Self> {
        let binary = guard
            .canonicalize()
            .with_context(|| format!("no hpa-guard binary at {}", guard.display()))?;

        print(
            Style::Aside,
            "Starting etcd, kube-apiserver and kube-controller-manager...",
        )?;
        let cluster = Cluster::start(ClusterOptions::default())?;

        print(
            Style::Aside,
            "Starting stand-ins for a node, metrics-server and Linkerd's injector...",
        )?;
        let node = Node::start(&cluster);
        let metrics = MetricsApi::start(&cluster)?;
        let injector = Injector::linkerd(&cluster)?;

        print(Style::Aside, "Starting hpa-guard...")?;
        let guard = Guard::start(
            &cluster,
            GuardOptions::new(&binary).args(["--rule", "pod-without-requests=deny"]),
        )?;
        Ok(Self {
            binary,
            guard,
            metrics,
            _injector: injector,
            _node: node,
            cluster,
        })
    }

    /// Opts a namespace in, creating it if need be, and returns once the guard is called for it.
    pub fn enforce(&self, namespace: &str) -> Result<()> {
        let probes = self
            .cluster
            .create_namespace(namespace, &[("hpa-guard.io/mode", "enforce")])?
            .dry_run();
        // The API server picks webhooks from a cache of namespaces, which can lag behind the label.
        let probe = serde_json::json!({
            "apiVersion": "v1", "kind": "Service", "metadata": {"name": "probe"}, "spec": {"clusterIP": "None"},
        });
        let reviews = || anyhow::Ok(self.guard.metrics()?.sum("hpa_guard_reviews_total", &[]));
        let before = reviews()?;
        testbed::wait_for("the API server to call hpa-guard", || {
            probes.create(&probe).ok()?;
            Ok((reviews()? > before).then_some(()))
        })
    }

    pub fn stop(self) -> Result<()> {
        drop(self);
        Ok(print(
            Style::Aside,
            "Stopped the cluster and removed its files.",
        )?)
    }
}
