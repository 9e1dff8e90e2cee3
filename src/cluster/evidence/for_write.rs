//! Decides what to read live for one write, so that its verdict does not depend on how far the
//! watches lag.
//!
//! In a large namespace the lists here are left to the index, so that a write's cost stays flat.
//! [`Reader::confirm`] then reads what a denial rests on.

use std::collections::BTreeSet;

use enumset::enum_set;
use futures::future::join_all;
use tokio::join;

use super::Reader;
use crate::model::{
    Hpa, Kind, Kinds, Object, ObjectRef, Pod, Service, Triggers, Workload, Written,
};
use crate::rules::Finding;
use crate::snapshot::{ConfigSource, INJECTORS, MAX_NEIGHBOURS, Snapshot, affinities_through};

/// With no more HPAs than this, the targets of all are read live. With more, the index picks which.
const MAX_TARGETS_READ_BLINDLY: usize = 8;
/// With more Services than this, one list is cheaper than reading each.
const MAX_SERVICES_READ_SINGLY: usize = 8;
/// How many workloads' pods one write reads.
const MAX_POD_LISTS: usize = 8;

const ROUTES: Kinds =
    enum_set!(Kind::Ingress | Kind::HttpRoute | Kind::GrpcRoute | Kind::OpenShiftRoute);
/// The policies that name their Service or route.
const POLICIES: Kinds = enum_set!(
    Kind::DestinationRule | Kind::GatewayPolicy | Kind::OldGatewayPolicy | Kind::EnvoyPolicy
);

impl Reader<'_> {
    /// Reads what the verdict on a write depends on. A neutral one leaves the object's facts as
    /// they are.
    pub async fn for_change(&self, object: &Object, is_neutral: bool) {
        self.plan(object.clone());
        if is_neutral {
            self.for_neutral_write(object).await
        } else {
            Box::pin(self.for_write(object)).await
        }
    }

    /// Reads what else could clear these findings, before they are denied. Returns whether it read
    /// anything that was left to the index.
    pub async fn confirm(&self, denials: Vec<&Finding>) -> bool {
        let kinds: Kinds = denials.iter().map(|finding| finding.depends_on()).collect();
        self.recheck_uninstalled(kinds).await;
        if denials.is_empty() {
            return false;
        }
        let environment = self.environment();
        let unlisted =
            (kinds & self.left_to_index()) - Kind::Hpa - Kind::ScaledObject - self.tried();
        let lists: Kinds = unlisted
            .iter()
            .filter(|kind| environment.may_serve(*kind))
            .collect();
        let sites = denials.iter().flat_map(|finding| finding.fault.sites());
        let hpas: BTreeSet<ObjectRef> = sites
            .map(|site| site.object.id.clone())
            .filter(|id| id.kind.is_autoscaler() && !self.lists(id.kind))
            .filter(|id| !self.is_read_or_planned(id))
            .collect();
        let reads_anything = !lists.is_empty() || !hpas.is_empty();
        join!(
            self.namespace(),
            join_all(lists.iter().map(|kind| self.list_in_full(kind))),
            self.get_each(hpas)
        );
        reads_anything
    }

    /// Reads the HPAs that scale a workload.
    pub async fn hpas_of(&self, id: &ObjectRef) {
        let unlisted = self.look(|view| {
            let hpas = view.referrers::<Hpa>(id).into_iter();
            let ids = hpas.map(|hpa| hpa.meta.id.clone());
            ids.filter(|id| !self.lists(id.kind)).collect()
        });
        join!(self.list_autoscalers(), self.get_each(unlisted));
    }

    async fn for_write(&self, object: &Object) {
        match object.as_written() {
            Some(Written::Hpa(hpa)) => self.for_hpa(hpa).await,
            Some(Written::Workload(workload)) => self.for_workload(workload).await,
            Some(Written::ScaledJob(job)) => self.for_triggers(&job.triggers).await,
            Some(Written::Pod(_)) => self.list(Kind::LimitRange).await,
            Some(written @ (Written::Service(_) | Written::Route(_) | Written::Balancer(_))) => {
                self.for_traffic(object, written).await
            }
            None => {}
        }
    }

    /// Reads only the pods around an object whose facts stay as they are.
    async fn for_neutral_write(&self, object: &Object) {
        let targets = self.look_ahead(|view| view.targets_near(object));
        // The object's own pods come last in the list, and matter most.
        join_all(
            targets
                .iter()
                .rev()
                .take(MAX_POD_LISTS)
                .map(|id| self.pods(id)),
        )
        .await;
    }

    async fn for_hpa(&self, hpa: &Hpa) {
        let target = async {
            join!(self.target(&hpa.target), self.surroundings());
            join!(self.around(&hpa.target), self.owner_kind(&hpa.target));
        };
        join!(self.list_autoscalers(), target, self.custom_metrics(hpa));
        self.neighbours(&hpa.target).await;
        if let Some(triggers) = hpa.triggers() {
            self.for_triggers(triggers).await;
        }
    }

    pub(super) async fn for_triggers(&self, triggers: &Triggers) {
        let authentications = triggers.authentications().cloned();
        self.get_each(authentications.chain(triggers.services()).collect())
            .await;
    }

    async fn for_workload(&self, workload: &Workload) {
        let id = &workload.meta.id;
        join!(self.list_autoscalers(), self.workload_ref(id));
        self.neighbours(id).await;
        let autoscaled: Vec<ObjectRef> = self.look_ahead(|view| {
            let rollouts = view
                .referrers::<Workload>(id)
                .into_iter()
                .map(|rollout| &rollout.meta.id);
            let sharing_the_template = [id].into_iter().chain(rollouts);
            sharing_the_template
                .filter(|id| view.is_autoscaled(id))
                .take(MAX_POD_LISTS)
                .cloned()
                .collect()
        });
        if !autoscaled.is_empty() {
            join!(self.surroundings(), self.owner_kind(id));
            join_all(autoscaled.iter().map(|id| self.around(id))).await;
        } else if !workload.template_requests_something() {
            join!(
                self.list(Kind::LimitRange),
                self.list(Kind::Vpa),
                self.pods(id)
            );
        }
    }

    async fn list_each(&self, kinds: Kinds) {
        join_all(kinds.iter().map(|kind| self.list(kind))).await;
    }

    /// Most Services and routes bind no client, and then neither HPAs nor workloads are read.
    async fn for_traffic(&self, object: &Object, written: Written<'_>) {
        let routes = if matches!(written, Written::Route(_)) {
            Kinds::empty()
        } else {
            ROUTES
        };
        self.list_each(routes | POLICIES).await;
        let services = self.look_ahead(|view| view.services_of(written));
        if services.len() > MAX_SERVICES_READ_SINGLY {
            self.list(Kind::Service).await;
        } else if !matches!(written, Written::Service(_)) {
            self.get_each(services.clone()).await;
        }
        let services: Vec<Service> = self.look_ahead(|view| {
            services
                .iter()
                .filter_map(|id| view.get(id).found().cloned())
                .collect()
        });
        self.balancers(&services).await;
        if self.look_ahead(|view| {
            services
                .iter()
                .all(|service| affinities_through(view, service).is_empty())
        }) {
            return;
        }
        join!(self.list_autoscalers(), self.list(Kind::IngressClass));
        let mut targets: Vec<ObjectRef> = self.look_ahead(|view| view.targets_near(object));
        targets.extend(self.targets_in_doubt(true));
        let targets = self.workloads(targets).await;
        // A custom resource shows its labels only on its pods.
        join_all(
            targets
                .iter()
                .filter(|id| id.kind == Kind::Other)
                .map(|id| self.pods(id)),
        )
        .await;
    }

    fn snapshot<T>(&self, id: &ObjectRef, look: impl FnOnce(&Snapshot) -> T) -> T {
        self.look_ahead(|view| look(&Snapshot::new(view, id, None)))
    }

    /// What applies to a workload without being named by it.
    async fn surroundings(&self) {
        self.list_each(
            Kind::Service
                | Kind::LimitRange
                | Kind::Vpa
                | Kind::ResourceQuota
                | Kind::Pdb
                | Kind::Canary,
        )
        .await;
    }

    /// What a workload's selector and template lead to.
    async fn around(&self, id: &ObjectRef) {
        join!(
            self.pods(id),
            self.injectors(id),
            self.volumes(id),
            self.routes_to(id)
        );
    }

    /// A workload's pods, and the templates that they were made from.
    async fn pods(&self, id: &ObjectRef) {
        let selector = self.look_ahead(|view| view.selector_of(view.get(id).found()?).cloned());
        let Some(selector) = selector else { return };
        self.sample(Kind::Pod, &selector).await;
        if let Some(history) = id.kind.history()
            && self.look_ahead(|view| !view.selected::<Pod>(&selector).is_empty())
        {
            self.sample(history, &selector).await;
        }
    }

    async fn injectors(&self, id: &ObjectRef) {
        let wanted: Vec<_> = self.snapshot(id, |snapshot| {
            let Some((_, template)) = snapshot.template() else {
                return Vec::new();
            };
            INJECTORS
                .iter()
                .filter(|injector| injector.is_wanted(template, snapshot.view))
                .collect()
        });
        if wanted.is_empty() {
            return;
        }
        self.list(Kind::MutatingWebhooks).await;
        let configs = wanted.into_iter().map(async |injector| {
            if injector.config == ConfigSource::Collector {
                self.list(Kind::Collector).await;
            } else {
                self.injector_config(injector).await;
            }
        });
        join_all(configs).await;
    }

    async fn volumes(&self, id: &ObjectRef) {
        let names = self.snapshot(id, |snapshot| {
            snapshot
                .template()
                .map(|(_, template)| template.pvcs.clone())
        });
        self.get_each(
            names
                .into_iter()
                .flatten()
                .map(|name| ObjectRef::new(Kind::Pvc, name))
                .collect(),
        )
        .await;
    }

    async fn routes_to(&self, id: &ObjectRef) {
        let services: Vec<Service> = self.snapshot(id, |snapshot| match snapshot.template() {
            Some((_, template)) => snapshot
                .view
                .selecting::<Service>(&template.labels)
                .into_iter()
                .cloned()
                .collect(),
            // A custom resource's labels are not known until its pods are, so any Service may
            // match.
            None if snapshot.workload.found().is_some() && self.lists(Kind::Service) => snapshot
                .view
                .all::<Service>()
                .into_iter()
                .cloned()
                .collect(),
            None => Vec::new(),
        });
        if !services.is_empty() {
            join!(self.list_each(ROUTES | POLICIES), self.balancers(&services));
        }
    }

    async fn balancers(&self, services: &[Service]) {
        self.get_each(
            services
                .iter()
                .flat_map(Service::balancers)
                .map(|(_, id)| id)
                .collect(),
        )
        .await;
    }

    /// The other workloads whose selector or pod labels may meet this one's.
    async fn neighbours(&self, id: &ObjectRef) {
        let (mut others, is_autoscaled) = self.snapshot(id, |snapshot| {
            let is_autoscaled = !snapshot.all_hpas.is_empty();
            let mut others = snapshot.capturing();
            if is_autoscaled {
                others.extend(snapshot.captured());
            }
            // ReplicaSets came with the pods, and are fresh already.
            others.retain(|other| other.meta.id.kind != Kind::ReplicaSet);
            (
                Vec::from_iter(others.into_iter().map(|other| other.meta.id.clone())),
                is_autoscaled,
            )
        });
        others.extend(self.targets_in_doubt(is_autoscaled));
        others.retain(|other| other != id);
        self.workloads(others).await;
    }

    /// The HPAs' targets that the index lacks. If `thorough`, and if they are few, all of them.
    fn targets_in_doubt(&self, thorough: bool) -> Vec<ObjectRef> {
        if !self.lists(Kind::Deployment) {
            return Vec::new();
        }
        self.look_ahead(|view| {
            let hpas = view.all::<Hpa>();
            let all = thorough && hpas.len() <= MAX_TARGETS_READ_BLINDLY;
            let targets = hpas
                .into_iter()
                .map(|hpa| &hpa.target)
                .filter(|id| view.environment.resolves(id));
            targets
                .filter(|id| all || view.object(id).found().is_none())
                .cloned()
                .collect()
        })
    }

    /// Reads the first few of these workloads, and returns which.
    async fn workloads(&self, mut ids: Vec<ObjectRef>) -> Vec<ObjectRef> {
        let mut seen = BTreeSet::new();
        ids.retain(|id| seen.len() < MAX_NEIGHBOURS && seen.insert(id.clone()));
        let reads = ids.iter().map(async |id| {
            if id.kind.is_watched() && !id.kind.is_scalable() {
                self.get(id).await
            } else {
                self.target(id).await
            }
        });
        join_all(reads).await;
        ids
    }

    async fn get_each(&self, ids: BTreeSet<ObjectRef>) {
        join_all(ids.iter().take(MAX_NEIGHBOURS).map(|id| self.get(id))).await;
    }
}
