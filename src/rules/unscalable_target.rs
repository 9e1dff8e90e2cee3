use enumset::enum_set;
use indoc::indoc;

use super::{Basis, Edit, Fault, Field, Fix, Key, Level, Rule, Settings};
use crate::model::{CustomKind, GroupKind, Hpa, Kind, ObjectRef};
use crate::snapshot::{KindStatus, Snapshot};

pub const RULE: Rule = Rule {
    id: "unscalable-target",
    level: Level::Deny,
    depends_on: enum_set!(Kind::Hpa | Kind::Crd | Kind::ReplicaSet),
    summary: "The HPA's target can never be scaled",
    about: indoc! {"
        The API server does not look at `scaleTargetRef`, and the controller then reports
        `FailedGetScale` for ever. Found:

        - a kind without the `/scale` subresource, such as a DaemonSet or a Job;
        - a kind that the controller cannot resolve. It takes the exact spelling or all lower case,
          so `statefulset` works and `Statefulset` does not;
        - a group that does not serve the kind, such as `extensions`. The version is ignored:
          `apps/v1beta1` works;
        - a ReplicaSet that a Deployment owns, because the Deployment writes the count back.

        For a custom kind, discovery or its CRD in the files decides, and the message names the group
        that really serves it. One that is not installed yet, or whose `/scale` reports no selector,
        only warns. A DeploymentConfig needs no group, since OpenShift's controller accepts it
        without one."},
    fix: indoc! {"
        Point `scaleTargetRef` at a Deployment, a StatefulSet, or a custom resource whose CRD has
        the `scale` subresource with a `labelSelectorPath`."},
    broken: example!("unscalable-target/broken"),
    fixed: example!("unscalable-target/fixed"),
    check,
    shows_in_hpa_status: true,
    ..Rule::DEFAULTS
};

fn check(snapshot: &Snapshot, _: &Settings) -> Vec<Fault> {
    snapshot
        .all_hpas
        .iter()
        .filter_map(|hpa| fault(snapshot, hpa))
        .collect()
}

const SCALABLE: &str = "target a Deployment, a StatefulSet or a custom kind that has /scale";

fn fault(snapshot: &Snapshot, hpa: &Hpa) -> Option<Fault> {
    let Some(kind) = hpa.target.other.as_deref() else {
        return of_known_kind(snapshot, hpa);
    };
    match snapshot.view.environment.kind_status(kind) {
        KindStatus::Served(served) => of_custom_kind(snapshot, hpa, served),
        KindStatus::NotServed => {
            of_wrong_group(snapshot, hpa, kind).or_else(|| Some(not_installed(hpa)))
        }
        KindStatus::Unknown => of_wrong_group(snapshot, hpa, kind),
    }
}

fn of_known_kind(snapshot: &Snapshot, hpa: &Hpa) -> Option<Fault> {
    let kind = hpa.target.kind;
    if !kind.is_scalable() {
        return Some(
            because(hpa, "a kind that has no /scale", SCALABLE).based_on(Basis::OneObject),
        );
    }
    let Some(workload) = snapshot.workload.found() else {
        return if snapshot.view.environment.may_serve(kind) {
            None
        } else {
            Some(not_installed(hpa))
        };
    };
    let owner = workload.meta.controller.as_deref()?;
    if kind != Kind::ReplicaSet || !matches!(owner.kind, Kind::Deployment | Kind::Rollout) {
        return None;
    }
    Some(because(
        hpa,
        &format!("whose count {owner} writes back"),
        Fix::new(
            format!("target {owner} instead"),
            Edit::retarget(hpa, owner),
        ),
    ))
}

fn of_custom_kind(snapshot: &Snapshot, hpa: &Hpa, custom: &CustomKind) -> Option<Fault> {
    if !hpa.target.spells(&custom.served.kind) {
        let fix = format!("set kind: {}", custom.served.kind);
        return Some(because(
            hpa,
            "a spelling that the controller cannot resolve",
            fix,
        ));
    }
    if !custom.scalable {
        return Some(because(hpa, "a kind that has no /scale", SCALABLE));
    }
    if custom.lacks_selector || snapshot.workload.found()?.scale_lacks_selector {
        let fix = "set labelSelectorPath in the CRD's scale subresource, and have its operator \
                   fill that field";
        return Some(because(hpa, "whose /scale reports no selector", fix).uncertain());
    }
    None
}

/// A kind that its group does not serve, though another does or no CRD could add it.
fn of_wrong_group(snapshot: &Snapshot, hpa: &Hpa, kind: &GroupKind) -> Option<Fault> {
    let environment = snapshot.view.environment;
    let why = format!("which the API group {:?} does not serve", kind.group);
    let respell = |api_version: String, name: &str, edit: Option<Edit>| {
        let text = format!("set apiVersion: {api_version} and kind: {name}");
        because(hpa, &why, Fix::new(text, edit))
    };
    let as_built_in = |kind: Kind| {
        let edit = Edit::retarget(hpa, &ObjectRef::new(kind, hpa.target.name.clone()));
        respell(kind.api_version(), kind.info().name, edit)
    };
    let built_in = meant(&hpa.target);
    let mut namesakes = environment.all::<CustomKind>(Kind::Crd);
    let custom = namesakes
        .find(|custom| custom.scalable && custom.served.kind.eq_ignore_ascii_case(&kind.kind));
    let fault = match (built_in, custom) {
        (Some(meant), _) if kind.is_beyond_crds() || kind.group == meant.info().group => {
            as_built_in(meant)
        }
        // Where a CRD may yet add it, it is only a guess that the namesake was meant.
        (
            _,
            Some(CustomKind {
                served, version, ..
            }),
        ) => respell(format!("{}/{version}", served.group), &served.kind, None)
            .uncertain_if(!kind.is_beyond_crds()),
        (Some(meant), None)
            if environment.not_served.contains(kind) && hpa.target.spells(meant.info().name) =>
        {
            as_built_in(meant).uncertain()
        }
        _ if kind.is_beyond_crds() => because(hpa, &why, SCALABLE),
        _ => return None,
    };
    Some(fault.based_on(if kind.is_beyond_crds() {
        Basis::OneObject
    } else {
        Basis::Objects
    }))
}

fn not_installed(hpa: &Hpa) -> Fault {
    because(
        hpa,
        "a kind that is not installed",
        "install its CRD, or correct scaleTargetRef",
    )
    .uncertain()
}

fn because(hpa: &Hpa, why: &str, fix: impl Into<Fix>) -> Fault {
    let Hpa { meta, target, .. } = hpa;
    // Moving from one dead target to another is a new fault.
    let key = Key::Target {
        name: target.name.clone(),
        kind: target.kind_name().into(),
    };
    Fault::new(
        meta,
        Field::TARGET,
        format!("{} targets {target}, {why}", meta.id),
        fix,
    )
    .keyed(key)
}

/// The scalable kind that a wrong reference most resembles.
fn meant(target: &ObjectRef) -> Option<Kind> {
    let spelt = target.kind_name().to_ascii_lowercase();
    let alias = match &*spelt {
        "deploy" => Some(Kind::Deployment),
        "sts" => Some(Kind::StatefulSet),
        "rs" => Some(Kind::ReplicaSet),
        _ => None,
    };
    let near =
        |kind: &Kind| strsim::osa_distance(&spelt, &kind.info().name.to_ascii_lowercase()) <= 2;
    alias.or_else(|| Kind::all_that(Kind::is_scalable).iter().find(near))
}
