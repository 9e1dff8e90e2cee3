//! Decides what to read live for one write, so that its verdict does not depend on how far the watches lag.

use std::collections::BTreeSet;

use futures::future::join_all;
use tokio::join;

use super::Reader;
use crate::model::{Hpa, Kind, Object, ObjectRef, Pod, Service, Workload};
use crate::snapshot::{ConfigSource, INJECTORS, MOST_NEIGHBOURS, Snapshot, affinities_through};

/// With no more autoscaled neighbours than this, all are read live. With more, the index picks which.
const FEW: usize = 8;
/// The most objects that are fetched one by one for any one purpose.
const MOST: usize = MOST_NEIGHBOURS;

impl Reader<'_> {
    /// `before_hpas` runs first where HPAs are listed for an HPA's write: its claim must come before that list.
    pub async fn gather(&self, written: &Object, before_hpas: impl Future<Output = ()>) {
        let read_around = async |id: &ObjectRef| {
            join!(self.pods(id), self.injectors(id), self.volumes(id), self.routes_to(id));
        };
        match written {
            Object::Hpa(hpa) => {
                let hpas = async {
                    before_hpas.await;
                    self.list(Kind::Hpa).await;
                };
                let target = async {
                    join!(self.target(&hpa.target), self.surroundings());
                    read_around(&hpa.target).await;
                };
                join!(hpas, target);
                self.neighbours(&hpa.target, true).await;
            }
            Object::Workload(workload) => {
                let id = &workload.meta.id;
                let lender = async {
                    join_all(workload.template_from.iter().filter(|id| id.kind.is_scalable()).map(|id| self.get(id)))
                        .await;
                };
                self.assume(written.clone());
                join!(self.list(Kind::Hpa), lender);
                self.neighbours(id, self.is_autoscaled(id)).await;
                let borrowers = self
                    .look(|view| view.referrers::<Workload>(id).iter().map(|w| w.meta.id.clone()).collect::<Vec<_>>());
                let scaled: Vec<&ObjectRef> =
                    [id].into_iter().chain(&borrowers).filter(|id| self.is_autoscaled(id)).collect();
                if !scaled.is_empty() {
                    self.surroundings().await;
                    join_all(scaled.into_iter().take(FEW).map(&read_around)).await;
                } else if !requests_something(workload) {
                    join!(self.list(Kind::LimitRange), self.list(Kind::Vpa), self.pods(id));
                }
            }
            Object::Service(_) | Object::Route(_) => self.traffic(written).await,
            _ => {}
        }
    }

    fn is_autoscaled(&self, id: &ObjectRef) -> bool {
        self.look(|view| !view.referrers::<Hpa>(id).is_empty())
    }

    fn around<T>(&self, id: &ObjectRef, look: impl FnOnce(&Snapshot) -> T) -> T {
        self.look(|view| look(&Snapshot::new(view, id, None)))
    }

    /// What applies to a workload without being named by it.
    async fn surroundings(&self) {
        let kinds = [Kind::Service, Kind::LimitRange, Kind::Vpa, Kind::ResourceQuota, Kind::Budget];
        join_all(kinds.map(|kind| self.list(kind))).await;
    }

    /// A workload's pods, and the templates that they were made from.
    pub(super) async fn pods(&self, id: &ObjectRef) {
        let selector = self.look(|view| view.selector_of(view.get(id).found()?).cloned());
        let Some(selector) = selector else { return };
        self.sample(Kind::Pod, &selector).await;
        if self.look(|view| !view.selected::<Pod>(&selector).is_empty()) {
            match id.kind {
                Kind::StatefulSet => self.sample(Kind::ControllerRevision, &selector).await,
                Kind::Deployment | Kind::Rollout => self.sample(Kind::ReplicaSet, &selector).await,
                _ => {}
            }
        }
    }

    async fn injectors(&self, id: &ObjectRef) {
        let wanted: Vec<_> = self.around(id, |snapshot| {
            let template = snapshot.template().map(|(_, template)| template);
            INJECTORS
                .iter()
                .filter(|injector| template.is_some_and(|pod| injector.is_wanted(pod, snapshot.view.namespace)))
                .collect()
        });
        if wanted.is_empty() {
            return;
        }
        self.list(Kind::PodWebhooks).await;
        let configs = wanted.into_iter().map(async |injector| match injector.config {
            ConfigSource::Collector => self.list(Kind::Collector).await,
            _ => self.injector_config(injector).await,
        });
        join_all(configs).await;
    }

    async fn volumes(&self, id: &ObjectRef) {
        let claims = self.around(id, |snapshot| snapshot.template().map(|(_, template)| template.claims.clone()));
        self.get_each(claims.into_iter().flatten().map(|name| ObjectRef::new(Kind::VolumeClaim, name)).collect()).await;
    }

    async fn routes_to(&self, id: &ObjectRef) {
        // A custom resource's labels are not known until its pods are, so assume that a Service may match.
        let services = self.around(id, |snapshot| match snapshot.template() {
            Some((_, template)) => snapshot.view.selecting::<Service>(&template.labels).into_iter().cloned().collect(),
            None if snapshot.workload.found().is_some() => {
                snapshot.view.all::<Service>().into_iter().cloned().collect()
            }
            None => Vec::new(),
        });
        if !services.is_empty() {
            join!(self.list(Kind::Ingress), self.list(Kind::HttpRoute), self.balancers(&services));
        }
    }

    async fn balancers(&self, services: &[Service]) {
        self.get_each(services.iter().flat_map(Service::balancers).map(|(_, id)| id).collect()).await;
    }

    /// Most Services and routes bind no client, and then neither HPAs nor workloads are read.
    async fn traffic(&self, written: &Object) {
        let ids: Vec<ObjectRef> = match written {
            Object::Route(route) => route.services().collect(),
            _ => vec![written.id().clone()],
        };
        match written {
            Object::Route(_) if ids.len() <= FEW => self.get_each(ids.iter().cloned().collect()).await,
            Object::Route(_) => self.list(Kind::Service).await,
            _ => drop(join!(self.list(Kind::Ingress), self.list(Kind::HttpRoute))),
        }
        self.assume(written.clone());
        let services: Vec<Service> =
            self.look(|view| ids.iter().filter_map(|id| view.get(id).found().cloned()).collect());
        self.balancers(&services).await;
        if self.look(|view| services.iter().all(|service| affinities_through(view, service).is_empty())) {
            return;
        }
        join!(self.list(Kind::Hpa), self.list(Kind::IngressClass));
        let near = self.look(|view| view.targets_near(written).into_iter().collect());
        let read = self.refresh_targets(None, near, true).await;
        join_all(read.iter().filter(|id| id.kind == Kind::Other).map(|id| self.pods(id))).await;
    }

    /// The other workloads whose selector or pod labels may meet this one's.
    async fn neighbours(&self, id: &ObjectRef, thorough: bool) {
        let near = self.around(id, |snapshot| {
            let selecting = snapshot.pod_labels().map(|labels| snapshot.view.selecting::<Workload>(labels));
            let captured = if thorough { snapshot.captured() } else { &[] };
            selecting.iter().flatten().chain(captured).map(|other| other.meta.id.clone()).collect()
        });
        self.refresh_targets(Some(id), near, thorough).await;
    }

    /// Reads `near`, and the HPAs' targets that the index may be wrong about. Returns what it read.
    async fn refresh_targets(
        &self,
        except: Option<&ObjectRef>,
        near: BTreeSet<ObjectRef>,
        thorough: bool,
    ) -> Vec<ObjectRef> {
        let wanted: Vec<ObjectRef> = self.look(|view| {
            let hpas = view.all::<Hpa>();
            let all = thorough && hpas.len() <= FEW;
            let doubtful = hpas.iter().map(|hpa| &hpa.target).filter(|id| all || view.object(id).found().is_none());
            let doubtful: BTreeSet<&ObjectRef> = doubtful.filter(|id| !near.contains(id)).collect();
            // ReplicaSets that came with the pods are fresh already.
            let near = near.iter().filter(|id| id.kind != Kind::ReplicaSet);
            near.chain(doubtful).filter(|id| Some(*id) != except).take(MOST).cloned().collect()
        });
        let reads = wanted.iter().map(async |id| match id.kind {
            Kind::DaemonSet | Kind::CronJob if near.contains(id) => self.get(id).await,
            _ => self.neighbour(id).await,
        });
        join_all(reads).await;
        wanted
    }

    async fn get_each(&self, ids: BTreeSet<ObjectRef>) {
        join_all(ids.iter().take(MOST).map(|id| self.get(id))).await;
    }
}

/// If not, something else may still supply a request, and that has to be read.
pub fn requests_something(workload: &Workload) -> bool {
    workload
        .template
        .as_ref()
        .is_none_or(|template| template.own_containers().any(|c| c.resources.requests_something()))
}
