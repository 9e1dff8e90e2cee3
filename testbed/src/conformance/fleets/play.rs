//! Sets a fleet up, asks `simulate`, and then puts the same load to the real controllers.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::SYNC_SECONDS;
use super::generate::{EXTERNAL_LOAD, Fleet, Service};
use super::pods::Pods;
use crate::{Adapter, Api, Cluster, ClusterOptions, Invocation, wait_for};

/// Longer than any window, period or start-up of the fleets, with a sync on top.
const QUIET: Duration = Duration::from_secs(12);

pub struct Stage<'a> {
    guard: &'a Path,
    pods: Pods,
    adapter: Adapter,
    cluster: Cluster,
}

/// What became of one service under the real controllers.
#[derive(Debug, Default)]
pub struct Observed {
    pub desired: u64,
    pub ready: u64,
    pub most_ready: u64,
    pub longest_overload: f64,
    overloaded_since: Option<Instant>,
}

impl<'a> Stage<'a> {
    pub fn start(guard: &'a Path) -> Result<Self> {
        let cluster = Cluster::start(ClusterOptions {
            scheduler: true,
            controller_args: vec![
                format!("--horizontal-pod-autoscaler-sync-period={SYNC_SECONDS}s"),
                "--concurrent-horizontal-pod-autoscaler-syncs=25".to_owned(),
            ],
            ..ClusterOptions::default()
        })?;
        Ok(Self {
            guard,
            pods: Pods::start(&cluster)?,
            adapter: Adapter::start(&cluster)?,
            cluster,
        })
    }

    /// The report of `simulate`, and what then happened to each service.
    pub fn play(&self, fleet: &Fleet) -> Result<(Value, Vec<Observed>)> {
        let api = self.set_up(fleet)?;
        let report = self.simulate(fleet)?;
        let mut observed = self.put_load(fleet);
        for (service, observed) in fleet.services.iter().zip(&mut observed) {
            let stored = api.get(&fleet.deployment(service)).json();
            observed.desired = stored["spec"]["replicas"].as_u64().context("a count")?;
            api.delete(&service.hpa).ok()?;
            api.delete(&stored).ok()?;
        }
        Ok((report, observed))
    }

    fn set_up(&self, fleet: &Fleet) -> Result<Api> {
        let api = self.cluster.create_namespace(&fleet.namespace, &[])?;
        let account = format!(
            "/api/v1/namespaces/{}/serviceaccounts/default",
            fleet.namespace
        );
        wait_for("the service account", || {
            Ok(api.get_path(&account).ok().ok())
        })?;
        for node in &fleet.nodes {
            self.cluster.api().create(node).ok()?;
        }
        if let Some(quota) = &fleet.quota {
            api.create(quota).ok()?;
            wait_for("the quota's status", || {
                Ok(api.get(quota).json()["status"]["used"].as_object().cloned())
            })?;
        }
        self.set_load(fleet, 1.0);
        for service in &fleet.services {
            api.create(&fleet.deployment(service)).ok()?;
        }
        for service in &fleet.services {
            wait_for("the first pods", || {
                let ready = self.pods.ready(&fleet.namespace, &service.name);
                Ok((ready == service.replicas).then_some(ready))
            })?;
            api.create(&service.hpa).ok()?;
        }
        for service in &fleet.services {
            wait_for("the first sync", || {
                let stored = api.get(&service.hpa).json();
                Ok(stored["status"]["currentMetrics"][0]["type"]
                    .as_str()
                    .filter(|it| !it.is_empty())
                    .map(drop))
            })?;
        }
        Ok(api)
    }

    fn simulate(&self, fleet: &Fleet) -> Result<Value> {
        let rows = fleet
            .trace
            .iter()
            .map(|(at, factor)| format!("{at},{factor}\n"));
        let trace = self
            .cluster
            .scratch()
            .write(&format!("{}.csv", fleet.namespace), String::from_iter(rows))?;
        let outcome = Invocation::new(self.guard)
            .env("KUBECONFIG", self.cluster.kubeconfig())
            .args(["simulate", "-o", "json", "-n", &fleet.namespace])
            .args([
                format!("--sync-period={SYNC_SECONDS}s"),
                format!("--trace={}", trace.display()),
            ])
            .run();
        ensure!(matches!(outcome.code, Some(0 | 1)), "{outcome}");
        Ok(outcome.json())
    }

    fn set_load(&self, fleet: &Fleet, factor: f64) {
        let scaled = |load: u64| (load as f64 * factor) as u64;
        self.adapter
            .set_value(&fleet.namespace, &format!("{}m", scaled(EXTERNAL_LOAD)));
        for Service {
            name, load, limit, ..
        } in &fleet.services
        {
            self.pods
                .set_load(&fleet.namespace, name, scaled(*load), *limit);
        }
    }

    /// Goes on until the trace is over, and no count has changed for a while.
    fn put_load(&self, fleet: &Fleet) -> Vec<Observed> {
        let mut observed = Vec::from_iter(fleet.services.iter().map(|_| Observed::default()));
        let (start, mut changes) = (Instant::now(), fleet.trace.iter().peekable());
        let (mut factor, mut changed) = (1.0, start);
        while changes.peek().is_some() || changed.elapsed() < QUIET {
            let now = Instant::now();
            if let Some((_, next)) = changes.next_if(|(at, _)| start.elapsed().as_secs() >= *at) {
                (factor, changed) = (*next, now);
                self.set_load(fleet, factor);
            }
            for (service, it) in fleet.services.iter().zip(&mut observed) {
                let ready = self.pods.ready(&fleet.namespace, &service.name);
                if ready != it.ready {
                    (it.ready, it.most_ready, changed) = (ready, ready.max(it.most_ready), now);
                }
                if service.is_overloaded(factor, ready) {
                    let since = it.overloaded_since.get_or_insert(now);
                    it.longest_overload = it.longest_overload.max((now - *since).as_secs_f64());
                } else {
                    it.overloaded_since = None;
                }
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        observed
    }
}

impl Service {
    /// More than a tenth above its target, in the whole percents or millicores that the HPA shows.
    pub fn is_overloaded(&self, factor: f64, ready: u64) -> bool {
        let load = (self.load as f64 * factor) as u64;
        let each = load / ready.max(1);
        match self.hpa["spec"]["metrics"][0]["resource"]["target"]["averageUtilization"].as_u64() {
            _ if self.is_external => load * 10 > self.target * ready * 11,
            Some(percent) => each * 100 / self.request * 10 > percent * 11,
            None => each * 10 > self.target * 11,
        }
    }
}
