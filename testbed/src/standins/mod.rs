//! Small stand-ins for the parts of a cluster that would need a container engine.

pub mod adapter;
pub mod aggregated;
pub mod crds;
pub mod defaulter;
pub mod injector;
pub mod kubelet_metrics;
pub mod metrics_api;
pub mod node;
pub mod pods;
pub mod rollouts;

use k8s_openapi::api::core::v1::{Container, Pod};

/// The containers that run for the pod's whole life: the regular ones and native sidecars.
fn running_containers(pod: &Pod) -> impl Iterator<Item = &Container> {
    pod.spec.iter().flat_map(|spec| {
        spec.containers.iter().chain(
            spec.init_containers
                .iter()
                .flatten()
                .filter(|c| is_sidecar(c)),
        )
    })
}

fn is_sidecar(init_container: &Container) -> bool {
    init_container.restart_policy.as_deref() == Some("Always")
}

fn is_running(pod: &Pod) -> bool {
    pod.status
        .as_ref()
        .is_some_and(|status| status.phase.as_deref() == Some("Running"))
}
