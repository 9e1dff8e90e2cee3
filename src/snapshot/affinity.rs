//! The settings that tie clients to pods, as a table. Adding a product is adding a row.

use super::{Environment, Snapshot, View};
use crate::model::{Balancer, Binding, IngressClass, Kind, Labels, Meta, Name, Route, Service};

/// One setting that binds clients on the way from a route, through a Service, to the workload.
pub struct Affinity<'a> {
    pub binding: Binding,
    /// The object that has the setting.
    pub carrier: &'a Meta,
    /// The field, label or annotation.
    pub key: Name,
    pub route: Option<&'a Route>,
    pub service: &'a Service,
    /// Advice that is better than removing the setting.
    pub remedy: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Product {
    IngressNginx,
    F5Nginx,
    Traefik,
    Haproxy,
    Alb,
    Azure,
    Gke,
    Kong,
}

/// Each product, with a part of its IngressClass's `controller` and the class name that it usually has.
const CONTROLLERS: &[(Product, &str, &str)] = &[
    (Product::IngressNginx, "ingress-nginx", ""),
    (Product::F5Nginx, "nginx.org/", ""),
    (Product::Traefik, "traefik", "traefik"),
    (Product::Haproxy, "haproxy", "haproxy"),
    (Product::Alb, "/alb", "alb"),
    (Product::Azure, "azure/application-gateway", "azure/application-gateway"),
    (Product::Gke, "ingress-gce", "gce"),
    (Product::Kong, "konghq.com/", "kong"),
];

/// One way from a client to the pods.
struct Path<'a, 'v> {
    view: &'v View<'a>,
    route: Option<&'a Route>,
    service: &'a Service,
    /// What serves the route. Where that is unknown, an annotation is taken at its word.
    product: Option<Product>,
}

type Row = for<'a, 'v> fn(&Path<'a, 'v>) -> Option<Affinity<'a>>;

/// Settings of the Service that hold whatever route leads to it.
const SERVICE_ROWS: &[Row] = &[client_ip, aws_nlb, istio_persistent_session];

/// Settings that an ingress controller or gateway acts on.
const ROUTE_ROWS: &[(&[Product], Row)] = &[
    (&[Product::IngressNginx, Product::Traefik], ingress_nginx),
    (&[Product::F5Nginx], f5_nginx),
    (&[Product::Traefik], traefik),
    (&[Product::Haproxy], haproxy),
    (&[Product::Alb], aws_alb),
    (&[Product::Azure], azure),
    (&[Product::Gke, Product::Kong], named_policy),
    (&[], gateway_api),
];

pub(super) fn of<'a>(snapshot: &Snapshot<'a>) -> Vec<Affinity<'a>> {
    let view = snapshot.view;
    let Some(labels) = snapshot.autoscaled().and_then(|_| snapshot.pod_labels()) else { return Vec::new() };
    view.selecting::<Service>(labels).into_iter().flat_map(|service| through(view, service)).collect()
}

/// Everything that binds the clients of one Service.
pub fn through<'a>(view: &View<'a>, service: &'a Service) -> Vec<Affinity<'a>> {
    let direct = Path { view, route: None, service, product: None };
    let mut found: Vec<Affinity> = SERVICE_ROWS.iter().filter_map(|row| row(&direct)).collect();
    let mut routes: Vec<Option<&Route>> = view.referrers(&service.meta.id).into_iter().map(Some).collect();
    if routes.is_empty() {
        // The Service may carry an annotation for a route that comes later.
        routes.push(None);
    }
    for route in routes {
        let plain = |route: &Route| route.settings.is_empty() && route.meta.id.kind == Kind::Ingress;
        if service.settings.is_empty() && route.is_none_or(plain) {
            continue;
        }
        let path = Path { route, product: route.and_then(|route| product_of(route, view.environment)), ..direct };
        let served = |products: &[Product]| path.product.is_none_or(|product| products.contains(&product));
        found.extend(ROUTE_ROWS.iter().filter(|(products, _)| served(products)).find_map(|(_, row)| row(&path)));
    }
    found
}

fn product_of(route: &Route, environment: &Environment) -> Option<Product> {
    if route.meta.id.kind != Kind::Ingress {
        return None;
    }
    let class = match &route.class {
        Some(name) => environment.get::<IngressClass>(Kind::IngressClass, "", name),
        None => environment.all::<IngressClass>(Kind::IngressClass).find(|class| class.is_default),
    };
    let known = CONTROLLERS.iter().find(|(_, controller, usual_name)| match class {
        Some(class) => class.controller.contains(controller),
        None => !usual_name.is_empty() && route.class.as_deref() == Some(usual_name),
    });
    known.map(|(product, ..)| *product)
}

/// A setting, and where it stands.
struct Setting<'a> {
    carrier: &'a Meta,
    key: &'a str,
    value: &'a str,
}

impl<'a> Path<'a, '_> {
    fn on_route(&self, keys: &[&str]) -> Option<Setting<'a>> {
        self.route.and_then(|route| setting(&route.meta, &route.settings, keys))
    }

    fn on_service(&self, keys: &[&str]) -> Option<Setting<'a>> {
        setting(&self.service.meta, &self.service.settings, keys)
    }

    /// The Service's setting wins.
    fn on_either(&self, keys: &[&str]) -> Option<Setting<'a>> {
        self.on_service(keys).or_else(|| self.on_route(keys))
    }

    fn binds(&self, binding: Binding, Setting { carrier, key, .. }: Setting<'a>) -> Affinity<'a> {
        Affinity { binding, carrier, key: key.into(), route: self.route, service: self.service, remedy: None }
    }
}

fn setting<'a>(carrier: &'a Meta, settings: &'a Labels, keys: &[&str]) -> Option<Setting<'a>> {
    let mut set = keys.iter().filter_map(|wanted| settings.iter().find(|(key, _)| key == wanted));
    set.find(|(_, value)| !value.is_empty()).map(|(key, value)| Setting { carrier, key, value })
}

impl Setting<'_> {
    fn is_true(&self) -> bool {
        Labels::is_true_value(self.value)
    }

    fn enables_aws_stickiness(&self) -> bool {
        let mut pairs = self.value.split(',').filter_map(|pair| pair.split_once('='));
        pairs.any(|(key, value)| key.trim() == "stickiness.enabled" && value.trim() == "true")
    }
}

fn client_ip<'a>(path: &Path<'a, '_>) -> Option<Affinity<'a>> {
    let field = Setting { carrier: &path.service.meta, key: "spec.sessionAffinity", value: "ClientIP" };
    let remedy = Some("set sessionAffinity to None, and keep sessions outside the pod");
    path.service.by_client_ip.then(|| Affinity { remedy, ..path.binds(Binding::Pin, field) })
}

/// AWS may reset the binding when targets change, so only the weaker claim is safe.
fn aws_nlb<'a>(path: &Path<'a, '_>) -> Option<Affinity<'a>> {
    let attributes = path.on_service(&["service.beta.kubernetes.io/aws-load-balancer-target-group-attributes"])?;
    attributes.enables_aws_stickiness().then(|| path.binds(Binding::Hash, attributes))
}

fn istio_persistent_session<'a>(path: &Path<'a, '_>) -> Option<Affinity<'a>> {
    let label = path.on_service(&["istio.io/persistent-session", "istio.io/persistent-session-header"])?;
    Some(path.binds(Binding::Pin, label))
}

fn ingress_nginx<'a>(path: &Path<'a, '_>) -> Option<Affinity<'a>> {
    // The cluster IP is then the only upstream.
    if path.on_route(&["nginx.ingress.kubernetes.io/service-upstream"]).is_some_and(|setting| setting.is_true()) {
        return None;
    }
    let Some(cookie) = path.on_route(&["nginx.ingress.kubernetes.io/affinity"]).filter(|s| s.value == "cookie") else {
        return Some(path.binds(Binding::Hash, path.on_route(&["nginx.ingress.kubernetes.io/upstream-hash-by"])?));
    };
    let mode = path.on_route(&["nginx.ingress.kubernetes.io/affinity-mode"]);
    Some(match mode.filter(|mode| mode.value == "persistent") {
        // Traefik reads these annotations too, and has no balanced mode.
        _ if path.product == Some(Product::Traefik) => path.binds(Binding::Pin, cookie),
        Some(mode) => {
            Affinity { remedy: Some("set it to balanced, or drop cookie affinity"), ..path.binds(Binding::Pin, mode) }
        }
        None => path.binds(Binding::Hash, cookie),
    })
}

fn f5_nginx<'a>(path: &Path<'a, '_>) -> Option<Affinity<'a>> {
    if path.on_route(&["nginx.org/use-cluster-ip"]).is_some_and(|setting| setting.is_true()) {
        return None;
    }
    let names_service = |setting: &Setting| {
        let mut services = setting.value.split(';').filter_map(|entry| entry.split_whitespace().next());
        services.any(|service| service.strip_prefix("serviceName=") == Some(&path.service.meta.id.name))
    };
    let cookie = path.on_route(&["nginx.org/sticky-cookie-services", "nginx.com/sticky-cookie-services"]);
    let hash = path.on_route(&["nginx.org/lb-method"]).filter(|s| s.value == "ip_hash" || s.value.starts_with("hash "));
    (cookie.filter(names_service).map(|cookie| path.binds(Binding::Pin, cookie)))
        .or_else(|| Some(path.binds(Binding::Hash, hash?)))
}

/// Read from the Service only. A sub-key such as the cookie's name switches it on as well.
fn traefik<'a>(path: &Path<'a, '_>) -> Option<Affinity<'a>> {
    const COOKIE: &str = "traefik.ingress.kubernetes.io/service.sticky.cookie";
    let carrier = &path.service.meta;
    let setting = match path.on_service(&[COOKIE]) {
        Some(setting) => Some(setting).filter(|setting| setting.value.eq_ignore_ascii_case("true")),
        None => (path
            .service
            .settings
            .iter()
            .find(|(key, _)| key.strip_prefix(COOKIE).is_some_and(|sub| sub.starts_with('.'))))
        .map(|(key, value)| Setting { carrier, key, value }),
    };
    Some(path.binds(Binding::Pin, setting?))
}

/// HAProxy Technologies' controller and the community one.
fn haproxy<'a>(path: &Path<'a, '_>) -> Option<Affinity<'a>> {
    const PERSISTENCE: &[&str] = &[
        "haproxy.org/cookie-persistence",
        "haproxy.com/cookie-persistence",
        "ingress.kubernetes.io/cookie-persistence",
        "haproxy.org/cookie-persistence-no-dynamic",
        "haproxy.com/cookie-persistence-no-dynamic",
        "ingress.kubernetes.io/cookie-persistence-no-dynamic",
    ];
    const ALGORITHM: &[&str] = &[
        "haproxy.org/load-balance",
        "haproxy.com/load-balance",
        "ingress.kubernetes.io/load-balance",
        "haproxy-ingress.github.io/balance-algorithm",
        "ingress.kubernetes.io/balance-algorithm",
    ];
    let direct =
        path.on_either(&["haproxy-ingress.github.io/service-upstream", "ingress.kubernetes.io/service-upstream"]);
    if direct.is_some_and(|setting| setting.is_true()) {
        return None;
    }
    let affinity = path.on_either(&["haproxy-ingress.github.io/affinity", "ingress.kubernetes.io/affinity"]);
    if let Some(cookie) = path.on_either(PERSISTENCE).or(affinity.filter(|setting| setting.value == "cookie")) {
        return Some(path.binds(Binding::Pin, cookie));
    }
    let hashes =
        |s: &Setting| ["source", "uri", "url_param", "hdr(", "rdp-cookie"].iter().any(|by| s.value.starts_with(by));
    Some(path.binds(Binding::Hash, path.on_either(ALGORITHM).filter(hashes)?))
}

/// In the default `instance` mode the target is a node, not a pod.
fn aws_alb<'a>(path: &Path<'a, '_>) -> Option<Affinity<'a>> {
    path.on_either(&["alb.ingress.kubernetes.io/target-type"]).filter(|setting| setting.value == "ip")?;
    let attributes = path.on_either(&["alb.ingress.kubernetes.io/target-group-attributes"])?;
    let remedy = Some("set stickiness.enabled=false, and keep sessions outside the pod");
    attributes.enables_aws_stickiness().then(|| Affinity { remedy, ..path.binds(Binding::Pin, attributes) })
}

fn azure<'a>(path: &Path<'a, '_>) -> Option<Affinity<'a>> {
    let setting = path.on_route(&["appgw.ingress.kubernetes.io/cookie-based-affinity"]).filter(Setting::is_true)?;
    Some(path.binds(Binding::Pin, setting))
}

/// GKE's BackendConfig and Kong's KongUpstreamPolicy.
fn named_policy<'a>(path: &Path<'a, '_>) -> Option<Affinity<'a>> {
    path.service.balancers().into_iter().find_map(|(key, id)| {
        let binding = path.view.get::<Balancer>(&id).found()?.binding?;
        let remedy = Some("turn affinity off in the policy that it names");
        Some(Affinity { remedy, ..path.binds(binding, path.on_service(&[key])?) })
    })
}

fn gateway_api<'a>(path: &Path<'a, '_>) -> Option<Affinity<'a>> {
    let route = path.route?;
    route.backends.iter().find(|backend| backend.persistent && backend.service == path.service.meta.id.name)?;
    Some(path.binds(Binding::Pin, Setting { carrier: &route.meta, key: "spec.rules[].sessionPersistence", value: "" }))
}
