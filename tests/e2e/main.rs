//! hpa-guard as users meet it: the real binary behind a real kube-apiserver. `make tools` fetches
//! what it needs.
//!
//! This is one binary so that the tests can share one cluster, each in namespaces of its own.

mod affinity;
mod agreement;
mod audit;
mod back_to_back;
mod background_audit;
mod bad_input;
mod chart;
mod check_cluster;
mod claims;
mod conformance;
mod duplicate_hpa;
mod examples;
mod examples_agree;
mod exemptions;
mod explain;
mod faults;
mod fixes;
mod gateways;
mod gitops;
mod injectors;
mod install;
mod invalid_hpa;
mod judging_changes;
mod keda;
mod limits;
mod metric_rules;
mod modes;
mod never_scales;
mod one_model;
mod owners;
mod pods;
mod preserve;
mod preview;
mod races;
mod readiness;
mod released;
mod releases;
mod replicas;
mod repositories;
mod requests;
mod simulate;
mod support;
mod target_kinds;
mod writers;
