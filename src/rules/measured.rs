//! Requests that come from what a container is measured to use. No fix invents one.

use super::{Action, Edit, Fix};
use crate::model::{Quantity, Resource};
use crate::snapshot::Snapshot;

/// A container that uses no more cpu than this is taken to serve no load.
pub(super) const IDLE_CPU: Quantity = Quantity::from_millis(20);

/// Sets these requests of a container. `None` unless its use of each was measured.
pub(super) fn requests(
    snapshot: &Snapshot,
    container: &str,
    resources: &[Resource],
) -> Option<Fix> {
    let (mut requests, mut amounts, mut used) = (Vec::new(), Vec::new(), Vec::new());
    for resource in resources.iter().copied() {
        let request = request(snapshot, container, resource)?;
        requests.push((resource, request));
        amounts.push(format!("{request} of {resource}"));
        used.push(snapshot.highest_use(container, resource)?.to_string());
    }
    let (holder, _) = snapshot.template()?;
    let sidecar = snapshot.pods().forecast()?.sidecar(container);
    let edits = match sidecar {
        None => vec![Edit::requests(snapshot, container, &requests)?],
        Some(sidecar) => {
            let annotate = |(resource, request): &(Resource, Quantity)| {
                let key = sidecar.prediction.annotation(*resource)?;
                Some(Edit::new(
                    holder,
                    Action::SetPodAnnotation(key, request.to_string()),
                ))
            };
            requests.iter().map(annotate).collect::<Option<_>>()?
        }
    };
    let text = format!(
        "request {} for container {container}, going by the {} that it uses now",
        amounts.join(" and "),
        used.join(" and ")
    );
    Some(Fix::new(text, edits))
}

/// The request that puts the present use at the HPA's target, so that the fix itself moves no pod.
fn request(snapshot: &Snapshot, container: &str, resource: Resource) -> Option<Quantity> {
    let used = snapshot.highest_use(container, resource)?;
    let metrics = snapshot
        .hpas
        .iter()
        .flat_map(|hpa| hpa.utilization_metrics());
    let targets = metrics.filter(|(_, of, _)| *of == resource);
    let percent = targets.map(|(.., percent)| percent).min().unwrap_or(100);
    let (used, least) = match resource {
        // Idle use does not spread over more pods, so at the target its noise would add them.
        Resource::Cpu if used <= IDLE_CPU => (used.times(2), Quantity::from_millis(10)),
        Resource::Cpu => (used, IDLE_CPU),
        Resource::Memory => (used, Quantity::MEBI),
    };
    let percent = i64::from(percent.max(1));
    let millis = used.times(100).millis().saturating_add(percent - 1) / percent;
    Some(resource.round_up(Quantity::from_millis(millis)).max(least))
}
