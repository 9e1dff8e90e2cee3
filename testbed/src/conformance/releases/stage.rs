//! One control plane for all histories, and the guard's install for each variant.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::helm_proxy::{HelmProxy, LOST_CALL_MANAGER};
use super::history::{LISTED_NAMESPACE, UNLISTED_NAMESPACE, Variant};
use super::manifests::{HPA_REPLICA, WORKLOAD_REPLICA};
use crate::conformance::Stage as SetupStage;
use crate::{
    Cluster, ClusterOptions, Guard, GuardOptions, Invocation, MetricsApi, Node, RequestDefaulter,
    RolloutController, SCOPE_LABEL,
};

/// The garbage collector removes the pods of a workload that a release drops.
const CONTROLLERS: &str = "deployment-controller,garbage-collector-controller,\
                           horizontal-pod-autoscaler-controller,replicaset-controller,\
                           serviceaccount-controller,statefulset-controller";

/// The test is bound by the processor. These have Go programs collect less garbage, and keep their
/// idle threads from spinning.
pub(super) const THRIFTY_GO: [(&str, &str); 2] = [("GOGC", "400"), ("GOMAXPROCS", "1")];

/// The chart renders the objects in its values, so that every tool gets the same manifests.
const CHART: &str = "apiVersion: v2\nname: web\nversion: 1.0.0\n";
const TEMPLATE: &str = "{{- range .Values.objects }}\n---\n{{ toYaml . }}\n{{- end }}\n";

const STORAGE_FLAG: &str = "--helm-storage-namespace";

pub(super) struct Stage {
    pub chart: PathBuf,
    guard: PathBuf,
    // Fields drop in this order, so the cluster goes last.
    pub metrics: MetricsApi,
    pub helm_proxy: HelmProxy,
    _rollouts: RolloutController,
    _node: Node,
    pub cluster: Cluster,
}

/// The processes of one variant. They guard the namespaces that have its name as their scope.
pub(super) struct Install {
    _guards: Vec<Guard>,
    _defaulter: Option<RequestDefaulter>,
}

impl Stage {
    pub fn start(guard: &Path) -> Result<Self> {
        let guard = guard
            .canonicalize()
            .with_context(|| format!("no hpa-guard binary at {}", guard.display()))?;
        let cluster = Cluster::start(ClusterOptions {
            controller_args: vec![
                format!("--controllers={CONTROLLERS}"),
                "--use-service-account-credentials=false".into(),
            ],
            env: THRIFTY_GO.into(),
            apiserver_args: vec![
                "--disable-admission-plugins=ServiceAccount".into(),
                "--enable-priority-and-fairness=false".into(),
            ],
            ..ClusterOptions::default()
        })?;
        let chart = cluster.scratch().path().join("chart");
        fs::create_dir_all(chart.join("templates"))?;
        fs::write(chart.join("Chart.yaml"), CHART)?;
        fs::write(chart.join("templates/objects.yaml"), TEMPLATE)?;
        Ok(Self {
            chart,
            guard,
            metrics: MetricsApi::start(&cluster)?,
            helm_proxy: HelmProxy::start(&cluster)?,
            _rollouts: RolloutController::start(&cluster)?,
            _node: Node::start(&cluster),
            cluster,
        })
    }

    pub fn install(&self, variant: Variant) -> Result<Install> {
        let mut options = GuardOptions {
            namespace: format!("guard-{}", variant.name()),
            // The webhook on Secrets fails open, so a timeout from load would look like a miss.
            timeout_seconds: 30,
            ..GuardOptions::new(&self.guard)
                .scope(variant.name())
                .args(SetupStage::RULE_FLAGS)
        };
        options = options
            .chart_value("webhook.matchConditions[0].name=is-not-lost")
            .chart_value(&format!(
                "webhook.matchConditions[0].expression=\
                 request.?options.?fieldManager.orValue('') != '{LOST_CALL_MANAGER}'"
            ));
        // Neither is opted in. With the scope on both, only the chart's selector tells them apart.
        for namespace in [LISTED_NAMESPACE, UNLISTED_NAMESPACE] {
            let labels = [(SCOPE_LABEL, variant.name())];
            self.cluster.create_namespace(namespace, &labels)?;
        }
        if variant != Variant::HookOff && self.knows_storage_namespaces() {
            options = options
                .args([format!("{STORAGE_FLAG}={LISTED_NAMESPACE}")])
                .chart_value(&format!(
                    "helmReleases.storageNamespaces={{{LISTED_NAMESPACE}}}"
                ));
        }
        let mut replicas = vec![None];
        let mut defaulter = None;
        match variant {
            Variant::Default => {}
            Variant::TwoReplicas => replicas = vec![Some(WORKLOAD_REPLICA), Some(HPA_REPLICA)],
            Variant::HookOff => options = options.chart_value("helmReleases.enabled=false"),
            Variant::Mutated => defaulter = Some(RequestDefaulter::start(&self.cluster)?),
        }
        let mut guards = Vec::new();
        for replica in replicas {
            options.replica = replica.map(String::from);
            guards.push(Guard::start(&self.cluster, options.clone())?);
        }
        Ok(Install {
            _guards: guards,
            _defaulter: defaulter,
        })
    }

    /// An earlier release of the guard does not, and can still be put through the histories.
    fn knows_storage_namespaces(&self) -> bool {
        let help = Invocation::new(&self.guard).args(["serve", "--help"]).run();
        help.stdout.contains(STORAGE_FLAG)
    }
}
