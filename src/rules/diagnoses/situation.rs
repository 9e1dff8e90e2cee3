//! All that is known of one HPA at this moment, and what the controller makes of it.

use super::decision::Decision;
use super::{Reach, Reading, reading};
use crate::model::{Amounts, Hpa, KedaStatus, Kind, Meta, Metric, Name, Pod, Quantity, Resource};
use crate::rules::{Action, Edit, Fault, Field, Finding, Fix, Level, RuleId, Settings, Trial};
use crate::scaling::{Controller, count};
use crate::snapshot::{Runtime, Snapshot};

pub struct Situation<'a> {
    pub snapshot: &'a Snapshot<'a>,
    pub hpa: &'a Hpa,
    pub runtime: &'a Runtime,
    pub controller: Controller,
    /// The target's count, or else the HPA's last word on it.
    pub current: i32,
    /// The workload's own pods that hold a place. `None` where they could not be read.
    pub own_pods: Option<Vec<&'a Pod>>,
    /// One for each metric.
    pub readings: Vec<Reading<'a>>,
    pub decision: Decision,
    pub reach: Reach,
    settings: Settings,
}

/// What one container requests, and what it uses in the measured pods.
pub struct ContainerUse {
    pub name: Name,
    pub requests: Amounts,
    pub average: Amounts,
}

impl<'a> Situation<'a> {
    pub(super) fn new(snapshot: &'a Snapshot<'a>, hpa: &'a Hpa, runtime: &'a Runtime) -> Self {
        let (view, workload) = (snapshot.view, snapshot.workload.found());
        let has_pods = view.has_read_pods()
            && !runtime.unread.contains(Kind::Pod)
            && workload.is_some_and(|workload| view.selector_of(workload).is_some());
        let own_pods = has_pods.then(|| {
            snapshot
                .pods()
                .own()
                .filter(|pod| !pod.terminating)
                .collect()
        });
        let mut situation = Self {
            snapshot,
            hpa,
            runtime,
            controller: view.environment.controller(),
            current: workload
                .and_then(|it| it.replicas)
                .unwrap_or(hpa.status.current_replicas),
            own_pods,
            readings: Vec::new(),
            decision: Decision::default(),
            reach: Reach::default(),
            settings: Settings {
                exemptions_forbidden: true,
                ..Settings::default()
            },
        };
        situation.readings = reading::of_each_metric(&situation);
        situation.decision = Decision::of(&situation);
        situation.reach = Reach::of(&situation);
        situation
    }

    /// Where the HPA is heading, step by step.
    pub fn goal(&self) -> i32 {
        let asked = self
            .decision
            .asked
            .map(|asked| self.hpa.within_bounds(asked));
        asked.unwrap_or(self.decision.desired)
    }

    /// The first finding of the first of these rules that has one. A fault that was exempted, or
    /// whose rule is off, still blocks.
    pub fn cause(&self, rules: &[RuleId]) -> Option<Finding> {
        self.causes(rules).next()
    }

    pub fn causes(&self, rules: &[RuleId]) -> impl Iterator<Item = Finding> {
        rules.iter().flat_map(move |rule| {
            let faults = (rule.rule().check)(self.snapshot, &self.settings).into_iter();
            faults.map(move |fault| {
                let mut finding = Finding { rule: *rule, fault };
                self.trial().check_finding(&mut finding);
                finding
            })
        })
    }

    pub(super) fn trial(&self) -> Trial<'_, 'a> {
        Trial {
            snapshot: self.snapshot,
            settings: &self.settings,
            enabled: &|rule| rule.rule().level != Level::Off,
        }
    }

    /// The containers that run for the life of the newest pod.
    pub fn containers(&self) -> Vec<ContainerUse> {
        let spec = self.snapshot.pods().spec().into_iter();
        let running = spec.flat_map(|spec| spec.running());
        running
            .map(|container| {
                let measured = self.snapshot.usage_of(&container.name);
                let of = |resource| measured.iter().filter_map(move |usage| usage.get(resource));
                ContainerUse {
                    name: container.name.clone(),
                    requests: container.resources.requests,
                    average: Amounts::from_fn(|resource| average(of(resource))),
                }
            })
            .collect()
    }

    /// What one pod uses on average. Without samples, a metric in the HPA's status may tell.
    pub(super) fn use_of(&self, resource: Resource) -> Option<Quantity> {
        let containers = self.containers();
        let measured: Option<Quantity> = (containers.iter())
            .map(|container| container.average.get(resource))
            .sum();
        if measured.is_some() && !containers.is_empty() {
            return measured;
        }
        // A metric of one container says nothing of the others.
        let is_of_pod = |it: &Metric| it.resource() == Some(resource) && it.container.is_none();
        let mut reported = self.readings.iter().filter(|it| is_of_pod(it.metric));
        reported.find_map(|reading| reading.use_per_pod(self))
    }

    /// The ScaledObject that it is, or that has made it.
    pub(super) fn scaled_object(&self) -> Option<&'a Hpa> {
        match self.hpa.scaled_object_id() {
            Some(id) => self.snapshot.view.get(&id).found(),
            None => self.hpa.triggers().and(Some(self.hpa)),
        }
    }

    pub fn keda_status(&self) -> Option<&'a KedaStatus> {
        self.scaled_object()?.status.keda.as_deref()
    }

    /// Whether KEDA's own error accounts for an external metric that has no value.
    pub(super) fn has_failing_scaler(&self) -> bool {
        self.scaled_object().is_some_and(Hpa::is_failing_in_keda)
    }

    /// The object that people edit: KEDA would undo a change to its HPA.
    pub fn author(&self) -> Meta {
        let Some(id) = self.hpa.scaled_object_id() else {
            return self.hpa.meta.clone();
        };
        match self.snapshot.view.object(&id).found() {
            Some(scaled_object) => scaled_object.meta().clone(),
            None => Meta::new(id, self.hpa.meta.namespace.clone()),
        }
    }

    /// The same metric in that object, where it can be read.
    pub(super) fn as_authored(&self, metric: &'a Metric) -> Option<(&'a Hpa, &'a Metric)> {
        let Some(id) = self.hpa.scaled_object_id() else {
            return Some((self.hpa, metric));
        };
        let scaled_object = self.snapshot.view.get::<Hpa>(&id).found()?;
        let mut triggers = scaled_object.metrics.iter();
        let is_it = |it: &&Metric| (&it.name, &it.container) == (&metric.name, &metric.container);
        Some((scaled_object, triggers.find(is_it)?))
    }

    pub(super) fn edit(&self, action: Action) -> Edit {
        Edit::new(&self.author(), action)
    }

    pub(super) fn fault(&self, problem: String, fix: impl Into<Fix>) -> Fault {
        Fault::new(&self.hpa.meta, Field::Name, problem, fix)
    }

    pub(super) fn describe_command(&self) -> String {
        let Meta { id, namespace, .. } = &self.hpa.meta;
        crate::text::shell_line(["kubectl", "describe", "hpa", &id.name, "-n", namespace])
    }
}

fn average(amounts: impl Iterator<Item = Quantity> + Clone) -> Option<Quantity> {
    let pods = i64::from(count(amounts.clone().count()));
    let total: Quantity = amounts.sum();
    Some(Quantity::from_millis(total.millis().checked_div(pods)?))
}
