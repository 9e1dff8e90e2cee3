//! A policy as one source states it: flags, a values file, or an installed guard.

use super::{Levels, Policy, RuleLevel};
use crate::model::Name;
use crate::rules::Settings;
use crate::snapshot::Environment;

const HELM_MANAGERS: [&str; 4] = [
    "helm",
    "helm-controller",
    "terraform-provider-helm*",
    "pulumi-resource-kubernetes*",
];
const DRY_RUN_MANAGERS: [&str; 2] = ["kustomize-controller", "argocd-controller"];

/// What is `None` is left to another source, or to the default.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Of two for one rule, the later counts.
    pub rules: Vec<RuleLevel>,
    pub forbid_exemptions: Option<bool>,
    pub require_exemption_reason: Option<bool>,
    pub forbid_namespace_overrides: Option<bool>,
    pub strict_replicas: Option<bool>,
    pub helm_managers: Option<Vec<String>>,
    pub dry_run_managers: Option<Vec<String>>,
    pub linkerd_namespace: Option<Name>,
    pub istio_namespace: Option<Name>,
    pub lowest_min_replicas: Option<i32>,
    pub highest_max_replicas: Option<i32>,
    pub least_replica_spread: Option<i32>,
}

impl Options {
    /// These win, setting by setting.
    pub fn over(self, below: Options) -> Self {
        Self {
            rules: [below.rules, self.rules].concat(),
            forbid_exemptions: self.forbid_exemptions.or(below.forbid_exemptions),
            require_exemption_reason: self
                .require_exemption_reason
                .or(below.require_exemption_reason),
            forbid_namespace_overrides: self
                .forbid_namespace_overrides
                .or(below.forbid_namespace_overrides),
            strict_replicas: self.strict_replicas.or(below.strict_replicas),
            helm_managers: self.helm_managers.or(below.helm_managers),
            dry_run_managers: self.dry_run_managers.or(below.dry_run_managers),
            linkerd_namespace: self.linkerd_namespace.or(below.linkerd_namespace),
            istio_namespace: self.istio_namespace.or(below.istio_namespace),
            lowest_min_replicas: self.lowest_min_replicas.or(below.lowest_min_replicas),
            highest_max_replicas: self.highest_max_replicas.or(below.highest_max_replicas),
            least_replica_spread: self.least_replica_spread.or(below.least_replica_spread),
        }
    }

    pub fn policy(&self) -> Policy {
        let names = |given: &Option<Vec<String>>, default: &[&str]| {
            given
                .clone()
                .unwrap_or_else(|| default.iter().map(|name| (*name).to_owned()).collect())
        };
        Policy {
            levels: self
                .rules
                .iter()
                .copied()
                .fold(Levels::default(), Levels::with),
            overrides_forbidden: self.forbid_namespace_overrides.unwrap_or(false),
            dry_run_managers: names(&self.dry_run_managers, &DRY_RUN_MANAGERS),
            excluded_namespaces: Vec::new(),
            helm_storage_namespaces: Vec::new(),
            settings: Settings {
                lowest_min_replicas: self.lowest_min_replicas,
                highest_max_replicas: self.highest_max_replicas,
                least_replica_spread: self.least_replica_spread,
                exemptions_forbidden: self.forbid_exemptions.unwrap_or(false),
                reason_required: self.require_exemption_reason.unwrap_or(false),
                strict_replicas: self.strict_replicas.unwrap_or(false),
                helm_managers: names(&self.helm_managers, &HELM_MANAGERS),
            },
        }
    }

    /// An environment of which nothing is known yet.
    pub fn environment(&self) -> Environment {
        Environment::new(
            self.linkerd_namespace
                .clone()
                .unwrap_or(Name::new_static("linkerd")),
            self.istio_namespace
                .clone()
                .unwrap_or(Name::new_static("istio-system")),
        )
    }
}
