//! The server's audit: round after round on the elected replica, over the namespaces that opted in.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::records::{MAX_RESULTS, Records};
use crate::cluster::{
    Api, ApiError, Cluster, Election, Failures, Index, Notice, Reports, RevisionLeases,
};
use crate::metrics::{Metrics, Purpose};
use crate::model::{Name, Namespace};
use crate::policy::{Mode, Policy, Unlisted};
use crate::rules::{Level, RuleId};

const LEASE: &str = "hpa-guard-audit";
/// Before each request. They go one at a time, so there are never more than ten a second.
const PAUSE: Duration = Duration::from_millis(100);

/// Once a round has listed this many findings, each further namespace lists only a few.
const MAX_LISTED: usize = 5000;
const LISTED_PAST_THE_LIMIT: usize = 10;
/// How many namespaces have series of their own.
const MAX_GAUGED: usize = 200;

pub struct Background {
    pub client: kube::Client,
    pub index: Arc<Index>,
    pub policy: Arc<Policy>,
    pub metrics: Arc<Metrics>,
    /// The guard's own.
    pub namespace: Name,
    /// The name of this replica.
    pub instance: String,
    /// From the end of one round to the start of the next.
    pub interval: Duration,
}

/// By namespace.
type Ledger = BTreeMap<Name, Records>;

/// What went wrong in one round: for each thing and cause, in how many namespaces.
#[derive(Default)]
struct Troubles(BTreeMap<(String, String), (ApiError, usize)>);

impl Background {
    /// Stands for election once the server is `ready`. Returns when it is `leaving`, with the Lease
    /// given up.
    pub async fn run(self, ready: impl Future<Output = ()>, leaving: CancellationToken) {
        let mut election =
            Election::new(self.client.clone(), &self.namespace, LEASE, &self.instance);
        let terms = async {
            ready.await;
            loop {
                election.win().await;
                tracing::info!("this replica audits now");
                self.metrics.audit_leader.set(1);
                tokio::select! { () = election.hold() => {}, () = self.lead() => {} }
                tracing::warn!("this replica has lost the audit's Lease");
                self.step_down();
            }
        };
        leaving.run_until_cancelled(terms).await;
        self.step_down();
        election.resign().await;
    }

    fn step_down(&self) {
        self.count(&Ledger::new());
        self.metrics.audit_last_success.set(0);
        self.metrics.audit_leader.set(0);
    }

    async fn lead(&self) {
        let mut ledger = Ledger::new();
        loop {
            let troubles = self.round(&mut ledger).await;
            self.count(&ledger);
            // What RBAC withholds is the install's choice, and no failure.
            if troubles.0.values().all(|(error, _)| !error.is_transient()) {
                self.metrics
                    .audit_last_success
                    .set(jiff::Timestamp::now().as_second());
            }
            for ((what, _), (error, namespaces)) in troubles.0 {
                tracing::warn!(%error, namespaces, "the audit cannot {what}");
            }
            let next = Instant::now() + self.interval;
            self.announce(&mut ledger, next).await;
            sleep_until(next).await;
        }
    }

    async fn round(&self, ledger: &mut Ledger) -> Troubles {
        let api = Api::new(self.client.clone(), self.metrics.clone(), Purpose::Audit).paced(PAUSE);
        let mut troubles = Troubles::default();
        let revisions = RevisionLeases::new(self.client.clone(), api.clone(), &self.namespace);
        let cluster = Cluster::watched(api.clone(), self.index.clone());
        let cluster = match revisions.declared_counts().await {
            Ok(counts) => cluster.with_declared_counts(counts),
            Err(error) => {
                let is_transient = error.is_transient();
                troubles.note("list its records of Helm releases", error);
                // A passing fault must not clear the findings that rest on them.
                if is_transient {
                    return troubles;
                }
                cluster
            }
        };
        let reports = Reports {
            client: self.client.clone(),
            api,
        };
        let mut stored = reports
            .list(&self.index.environment())
            .await
            .unwrap_or_else(|error| {
                troubles.note("list its reports", error);
                None
            });

        // Those with findings too, so that one which opted out is cleared, under whichever leader
        // it did so.
        let mut names = self.index.namespace_names();
        names.extend(
            ledger
                .keys()
                .chain(stored.iter().flat_map(BTreeMap::keys))
                .cloned(),
        );
        let mut listed = 0;
        for name in names {
            let limit = if listed < MAX_LISTED {
                MAX_RESULTS
            } else {
                LISTED_PAST_THE_LIMIT
            };
            let report: Option<Value> = stored.as_mut().and_then(|stored| stored.remove(&name));
            let earlier = ledger
                .remove(&name)
                .or_else(|| report.as_ref().map(Records::from_report))
                .unwrap_or_default();
            let (records, is_fresh) = match self
                .audit(&cluster, &name, &earlier, limit, &mut troubles)
                .await
            {
                Some(records) => (records, true),
                None => (earlier, false),
            };
            if let Some(wanted) = (is_fresh && stored.is_some()).then(|| records.to_report())
                && wanted != report
            {
                sleep(PAUSE).await;
                reports
                    .put(&name, wanted)
                    .await
                    .unwrap_or_else(|error| troubles.note("store its report", error));
            }
            listed += records.listed.len();
            if !records.listed.is_empty() || !records.blocked.is_empty() {
                ledger.insert(name, records);
            }
        }
        troubles
    }

    /// `None` when a read failed: a passing fault must neither clear a finding nor invent one.
    async fn audit(
        &self,
        cluster: &Cluster,
        name: &str,
        earlier: &Records,
        limit: usize,
        troubles: &mut Troubles,
    ) -> Option<Records> {
        // A namespace that is being deleted refuses Events and reports, and its faults go with it.
        let is_out = |namespace: Arc<Namespace>| {
            namespace.terminating || self.policy.mode(&namespace) == Mode::Off
        };
        if self.index.namespace(name).is_none_or(is_out) {
            return Some(Records::default());
        }
        let evidence = cluster.namespace_as_it_stands(name).await;
        let runtime = cluster.runtime_of_namespace(&evidence, false).await;
        let (earlier, policy) = (earlier.clone(), self.policy.clone());
        // A large namespace would keep a thread from answering reviews.
        let judge = move || {
            (
                evidence.failures(&evidence.view()),
                earlier.after(&evidence, &runtime, &policy, limit),
            )
        };
        let (failures, records): (Failures, Records) =
            tokio::task::spawn_blocking(judge).await.ok()?;
        let failed = failures.values().any(ApiError::is_transient);
        for (kind, error) in failures {
            troubles.note(&format!("read {}", kind.resource()), error);
        }
        (!failed).then_some(records)
    }

    fn count_by_namespace(&self, ledger: &Ledger) {
        let mut totals: Vec<([usize; 2], &Name)> = ledger
            .iter()
            .filter(|(_, records)| !records.listed.is_empty())
            .map(|(name, records)| {
                (
                    [Level::Deny, Level::Warn].map(|level| records.total(level)),
                    name,
                )
            })
            .collect();
        totals.sort_by_key(|(counts, _)| std::cmp::Reverse(*counts));
        let gauges = &self.metrics.audit_namespace_findings;
        gauges.reset();
        for (rank, (counts, name)) in totals.into_iter().enumerate() {
            let name = if rank < MAX_GAUGED { name } else { "(other)" };
            for (level, count) in [Level::Deny, Level::Warn].into_iter().zip(counts) {
                gauges
                    .with_label_values(&[name, level.as_str()])
                    .add(count.try_into().unwrap_or(i64::MAX));
            }
        }
    }

    fn count_blocked(&self, ledger: &Ledger) {
        let gauges = &self.metrics.audit_blocked_hpas;
        gauges.reset();
        let mut namespaces = Vec::from_iter(ledger.iter().map(|(name, it)| (name, &it.blocked)));
        namespaces.sort_by_key(|(_, blocked)| std::cmp::Reverse(blocked.values().sum::<usize>()));
        for (rank, (name, blocked)) in namespaces.into_iter().enumerate() {
            let name = if rank < MAX_GAUGED { name } else { "(other)" };
            for (reason, count) in blocked {
                let gauge = gauges.with_label_values(&[name, reason.into()]);
                gauge.add((*count).try_into().unwrap_or(i64::MAX));
            }
        }
    }

    fn count(&self, ledger: &Ledger) {
        self.count_blocked(ledger);
        self.count_by_namespace(ledger);
        let mut counts = Unlisted::new();
        for (class, count) in ledger.values().flat_map(Records::counts) {
            *counts.entry(class).or_default() += count;
        }
        for (rule, level) in RuleId::ALL
            .iter()
            .flat_map(|rule| [(*rule, Level::Deny), (*rule, Level::Warn)])
        {
            let gauge = self
                .metrics
                .audit_findings
                .with_label_values(&[rule.as_str(), level.as_str()]);
            let count = counts.get(&(rule, level)).copied().unwrap_or(0);
            gauge.set(count.try_into().unwrap_or(i64::MAX));
        }
    }

    /// Publishes Events between rounds, the denials first. They pass the webhook's queue by, so
    /// they neither crowd it nor get dropped from it: what is left over waits for the next gap.
    async fn announce(&self, ledger: &mut Ledger, until: Instant) {
        let records = ledger.iter_mut().flat_map(|(name, records)| {
            records.listed.iter_mut().map(move |record| (name, record))
        });
        let mut due: Vec<_> = records.filter(|(_, record)| !record.announced).collect();
        due.sort_by_key(|(_, record)| std::cmp::Reverse(record.level));
        let mut refusing = None;
        for (namespace, record) in due {
            if refusing == Some(namespace) {
                continue;
            }
            sleep(PAUSE).await;
            let notice = Notice::about(
                record.subject.clone(),
                record.rule,
                record.message.clone(),
                "Found",
            );
            match notice
                .publish_once(&self.client, &self.instance, namespace, &record.id)
                .await
            {
                Ok(()) => {
                    record.announced = true;
                    let (rule, rule_level, finding) = (
                        record.rule.as_str(),
                        record.level.as_str(),
                        &*record.message,
                    );
                    tracing::info!(
                        rule,
                        rule_level,
                        namespace = &**namespace,
                        finding,
                        "audit finding"
                    );
                }
                Err(error) => {
                    refusing = Some(namespace);
                    tracing::warn!(%error, namespace = &**namespace, "the audit cannot publish an Event, and will try again");
                }
            }
            if Instant::now() >= until {
                return;
            }
        }
    }
}

impl Troubles {
    fn note(&mut self, what: &str, error: ApiError) {
        self.0
            .entry((what.to_owned(), error.to_string()))
            .or_insert((error, 0))
            .1 += 1;
    }
}
