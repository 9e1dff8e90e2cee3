use indoc::indoc;

use super::{Fault, Field, Key, Level, Rule, Settings, TRAFFIC};
use crate::model::{Binding, Hpa, Workload};
use crate::snapshot::{Affinity, Snapshot, Standing};

pub const RULE: Rule = Rule {
    id: "sticky-sessions",
    level: Level::Warn,
    depends_on: TRAFFIC,
    summary: "Clients are pinned to the pods of an autoscaled workload",
    about: indoc! {"
        When each client is bound to one pod, a scale-up moves nobody. New pods get only new
        clients, the busy pods stay busy, and the average that the HPA follows looks better than
        they feel. The rule follows each route to its Services, their selectors, the workload and
        its HPA.

        | Product | Read in | On | Setting |
        |---|---|---|---|
        | Kubernetes | 1.34 | Service | `sessionAffinity: ClientIP`, unless it is headless |
        | Gateway API | 1.6.1 | HTTPRoute, GRPCRoute | `sessionPersistence` on a rule |
        | Gateway API | 1.6.1 | XBackendTrafficPolicy, BackendLBPolicy | `sessionPersistence` |
        | OpenShift | router of August 2026 | Route | the default, unless `disable_cookies` is true or TLS is passed through |
        | ingress-nginx | 1.15.1 | Ingress | `affinity: cookie` with `affinity-mode: persistent` |
        | F5 NGINX | 5.5.4 | Ingress | `sticky-cookie-services`, for the Services that it lists |
        | Traefik | 3.7.9 | Service | `service.sticky.cookie` or one of its sub-keys; not with `nativelb`, nor behind an HTTPRoute |
        | HAProxy | 3.2.11; community 0.16.1 | either | `cookie-persistence`, or `affinity: cookie` |
        | AWS ALB | 3.5.0 | either | `stickiness.enabled=true`, with `target-type: ip` or a Service without node ports |
        | Azure Application Gateway | 1.9.8 | Ingress | `cookie-based-affinity` |
        | Kong | 3.5.13 | Service | names a KongUpstreamPolicy with `sticky-sessions` |
        | Istio | 1.31 | Service | the label `istio.io/persistent-session` (acts only where istiod has that filter on) |

        An annotation counts only for the controller that reads it, as the IngressClass or the kind
        of route shows; until a route leads to a Service, any annotation on it counts.
        `service-upstream` cancels it. With more than four settings in front of one workload,
        one finding names three and counts the rest.

        Not read: products' own route kinds, controller-wide defaults, policies and backends in
        another namespace, and which implementation serves a Gateway. Traefik's provider for nginx
        annotations pins in any mode, but its IngressClass looks like ingress-nginx's, so that is
        reported as [hashed-sessions](hashed-sessions.md). ingress-nginx itself was retired in March
        2026; its annotations are still read, for the installs that remain and for Traefik."},
    fix: indoc! {"
        Keep session state outside the pod and remove the setting. If the pinning is intended,
        annotate the object with `hpa-guard.io/ignore: sticky-sessions`."},
    broken: example!("sticky-sessions/broken"),
    fixed: example!("sticky-sessions/fixed"),
    check,
    ..Rule::DEFAULTS
};

/// With more settings than this in front of one workload, one finding counts them.
const MAX_LISTED: usize = 4;

fn check(snapshot: &Snapshot, settings: &Settings) -> Vec<Fault> {
    faults(snapshot, settings, Binding::Pin, |carrier, key, target| {
        format!("{carrier} pins clients ({key}), so the pods that {target} get only new ones")
    })
}

/// The faults of each HPA with the settings of this class. `describe` gets the carrier, the key and
/// what scales.
pub(super) fn faults(
    snapshot: &Snapshot,
    settings: &Settings,
    binding: Binding,
    describe: fn(&str, &str, &str) -> String,
) -> Vec<Fault> {
    let Some(workload) = snapshot.autoscaled() else {
        return Vec::new();
    };
    let affinities = snapshot.affinities();
    let first = |standing| affinities.iter(binding, standing).take(MAX_LISTED);
    let mut counted = vec![Standing::Written, Standing::Stored];
    if settings.exemptions_forbidden {
        counted.push(Standing::Exempt);
    }
    let count: usize = counted
        .iter()
        .map(|standing| affinities.count(binding, *standing))
        .sum();

    // A writer always hears of its own object, and an exemption is always listed.
    let mut listed: Vec<&Affinity> = first(Standing::Written)
        .chain(first(Standing::Exempt))
        .collect();
    if count <= MAX_LISTED {
        listed.extend(first(Standing::Stored));
    }
    let mut faults = Vec::new();
    // An HPA that cannot add a pod starves none.
    for hpa in snapshot
        .hpas
        .iter()
        .filter(|hpa| hpa.max_replicas > hpa.min_replicas)
    {
        let target = format!("{} adds to {}", hpa.meta.id, workload.meta.id);
        for affinity in &listed {
            let problem = describe(&affinity.carrier.id.to_string(), &affinity.key, &target);
            faults.push(in_setting(affinity, problem, hpa, workload));
        }
        if count > MAX_LISTED {
            let named: Vec<&Affinity> = counted
                .iter()
                .flat_map(|standing| first(*standing))
                .take(3)
                .collect();
            let names =
                Vec::from_iter(named.iter().map(|affinity| affinity.carrier.id.to_string()));
            let carriers = format!(
                "each of {} and {} more",
                names.join(", "),
                count - named.len()
            );
            let key = format!("such as {}", named[0].key);
            let fault = Fault::new(
                &hpa.meta,
                Field::TARGET,
                describe(&carriers, &key, &target),
                "remove these settings and keep sessions outside the pod",
            );
            faults.push(fault.with(&workload.meta, Field::Name).keyed(Key::Several));
        }
    }
    faults
}

fn in_setting(affinity: &Affinity, problem: String, hpa: &Hpa, workload: &Workload) -> Fault {
    let field = match affinity.key.as_str() {
        "spec.sessionAffinity" => Field::Path(&["spec", "sessionAffinity"]),
        "spec.rules[].sessionPersistence" => Field::Path(&["spec", "rules"]),
        path if path.starts_with("spec.") => Field::Named(path.into()),
        _ => Field::Setting(affinity.key.clone()),
    };
    let fix = affinity
        .remedy
        .unwrap_or("remove it and keep sessions outside the pod");
    let fault = Fault::new(affinity.carrier, field, problem, fix)
        .with(&hpa.meta, Field::TARGET)
        .with(&workload.meta, Field::Name)
        .with(&affinity.service.meta, Field::SELECTOR);
    match affinity.route {
        Some(route) => fault.with(&route.meta, Field::Name),
        None => fault,
    }
}
