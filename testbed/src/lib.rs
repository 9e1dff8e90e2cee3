//! A local Kubernetes control plane for hpa-guard's tests, demo and benchmark.
//!
//! [`Cluster`] runs the real etcd, kube-apiserver and kube-controller-manager. There is no kubelet
//! and no container engine, so [`Node`], [`MetricsApi`] and [`Injector`] stand in for what pods
//! would do. [`Guard`] runs the webhook. Or [`Node::running`] runs it from the pods of a real
//! install, behind that install's Service.
//!
//! ```no_run
//! use testbed::{Cluster, ClusterOptions, Guard, GuardOptions, MetricsApi, Node};
//!
//! let cluster = Cluster::start(ClusterOptions::default())?;
//! let _node = Node::start(&cluster);
//! let _metrics = MetricsApi::start(&cluster)?;
//! let _guard = Guard::start(&cluster, GuardOptions::new("target/debug/hpa-guard"))?;
//!
//! cluster.create_namespace("shop", &[("hpa-guard.io/mode", "enforce")])?;
//! let outcome = cluster.kubectl(["apply", "-n", "shop", "-f", "second-hpa.yaml"]).run();
//! outcome.assert_denied("duplicate-hpa", &["Deployment"]);
//! # anyhow::Ok(())
//! ```
//!
//! Every call blocks, so make none from async code, except to the methods that are `async`.
//! Background work runs on one [`runtime`] that outlives any single test, which lets tests share a
//! cluster.
//!
//! Everything listens on loopback and stops when dropped. Processes and folders also go when this
//! process ends without dropping them: by Ctrl-C, by SIGKILL, or with a cluster in a static.

mod api;
mod chart;
mod cluster;
mod command;
pub mod conformance;
mod examples;
pub mod fleet;
mod guard;
mod metrics;
mod net;
mod outcome;
mod pki;
mod process;
mod proxy;
mod standins;
pub mod stress;
mod tools;
mod usage;
mod wait;

pub use api::Api;
pub use cluster::{Cluster, ClusterOptions};
pub use command::Invocation;
pub use examples::{Manifest, RuleExample};
pub use guard::{Guard, GuardOptions, REPLICA_LABEL, SCOPE_LABEL};
pub use metrics::Metrics;
pub use net::{Network, free_address, handshake, serve_https};
pub use outcome::{Outcome, rule_of};
pub use pki::Identity;
pub use process::{Process, Scratch};
pub use proxy::{Call, Fault, FaultProxy};
pub use standins::adapter::Adapter;
pub use standins::crds::Crd;
pub use standins::defaulter::RequestDefaulter;
pub use standins::injector::{Injector, SIDECAR_NAME, SIDECAR_RESOURCES};
pub use standins::kubelet_metrics::KubeletMetrics;
pub use standins::metrics_api::{MetricsApi, Usage};
pub use standins::node::Node;
pub use standins::pods::LocalPod;
pub use standins::rollouts::RolloutController;
pub use tools::{Helm, Tools, repository};
pub use wait::{Progress, block_on, runtime, wait_for, wait_for_progress};
