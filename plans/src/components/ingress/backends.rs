//! Which Services an Ingress may lead to.
//!
//! Traefik names a backend by joining words with hyphens, and of two alike it keeps one:
//!
//! - `<namespace>-<ingress>-<service>-<port>`,
//! - for a canary, `<namespace>-<service>-<port>`,
//! - for error pages, `default-backend-<namespace>-<service>`, and the same with an Ingress's name.
//!
//! Routers, middlewares and transports start with `<namespace>-<ingress>`, which the policy on
//! hosts keeps apart.

use eks_broker_catalog::ClusterSpec;
use itertools::Itertools;
use k8s_openapi::api::networking::v1::{Ingress, IngressServiceBackend};
use kube::ResourceExt;

use super::annotations::NGINX;
use super::host_policies::on_ingresses;
use super::traefik::watched_namespaces;
use crate::components::kube::admission::Policy;
use crate::components::kube::namespaces::API_SERVICE;

const ERROR_PAGES: &str = "default-backend";

/// The namespaces hold only letters, digits and hyphens: safe within quotes.
pub(crate) fn policy(spec: &ClusterSpec) -> Policy {
    let namespaces = watched_namespaces(spec).map(|name| format!("'{name}'")).format(", ");
    // CEL has no flatten here, and no name holds a comma.
    let of_each_backend = |text: &str| {
        format!(
            "variables.rules.map(r, r.?http.?paths.orValue([]).filter(p, has(p.backend.service))\
             .map(p, p.backend.service).map(s, {text}).join(',')).join(',').split(',')\
             .filter(s, s != '')"
        )
    };
    let with_port = "s.name + '-' + (has(s.port.name) ? s.port.name : string(s.port.number))";
    on_ingresses("ingress-backends")
        .variable(
            "fallback",
            format!(
                "[variables.annotations[?'{NGINX}{ERROR_PAGES}'].orValue('')].filter(s, s != '')"
            ),
        )
        .variable(
            "start",
            format!(
                "variables.annotations[?'{NGINX}canary'].orValue('').lowerAscii() == 'true' \
                 ? '' : object.metadata.name + '-'"
            ),
        )
        .variable(
            "keys",
            format!(
                "({}.map(b, variables.start + b) + variables.fallback)\
                 .map(k, (request.namespace + '-' + k).findAll('[a-z0-9]+').join('-') + '-')",
                of_each_backend(with_port)
            ),
        )
        .variable(
            "rivals",
            format!(
                "[{namespaces}].filter(n, n != request.namespace && variables.keys.exists(k, \
                 k.startsWith('{ERROR_PAGES}-' + n + '-') \
                 || size(n) > size(request.namespace) && k.startsWith(n + '-')))"
            ),
        )
        .require(
            format!(
                "request.namespace != 'default' \
                 || !('{API_SERVICE}' in {} + variables.fallback)",
                of_each_backend("s.name")
            ),
            "The Service kubernetes is the cluster's API, and may not be published. To reach it \
             from outside, use the service's control_plane_ingress_cidrs parameter.",
        )
        .require(
            "size(variables.rivals) == 0",
            "A backend could be mixed up with another namespace's. Rename its Service.",
        )
        .worded(
            "'A backend could be mixed up with one of namespace ' + variables.rivals[0] + ', \
             since Traefik joins the names of namespace, Ingress and Service with hyphens. \
             Start the name of the Service with another word.'",
        )
}

/// Whether a name that Traefik gives it could be one of namespace `other`'s. This follows the
/// policy above and the last rule of that on hosts, for an Ingress that is older than they are.
pub(crate) fn could_be_mixed_up(ingress: &Ingress, other: &str) -> bool {
    let namespace = ingress.namespace().unwrap_or_default();
    let name = ingress.name_any();
    let first_word = words(&name).next().unwrap_or_default();
    if format!("{other}-").starts_with(&format!("{namespace}-{first_word}-")) {
        return true;
    }
    let is_canary = annotation(ingress, "canary").is_some_and(|on| on.eq_ignore_ascii_case("true"));
    let start = if is_canary { "" } else { &name };
    let backends = backends(ingress).map(|service| {
        let port = service.port.clone().unwrap_or_default();
        let port = port.name.or(port.number.map(|number| number.to_string()));
        format!("{start}-{}-{}", service.name, port.unwrap_or_default())
    });
    let fallback = annotation(ingress, ERROR_PAGES).map(str::to_owned);
    let is_others = |rest: String| {
        let key = words(&format!("{namespace}-{rest}")).join("-") + "-";
        key.starts_with(&format!("{ERROR_PAGES}-{other}-"))
            || other.len() > namespace.len() && key.starts_with(&format!("{other}-"))
    };
    other != namespace && backends.chain(fallback).any(is_others)
}

pub(crate) fn publishes_the_api(ingress: &Ingress) -> bool {
    let services = backends(ingress).map(|service| service.name.as_str());
    ingress.namespace().as_deref() == Some("default")
        && services.chain(annotation(ingress, ERROR_PAGES)).any(|name| name == API_SERVICE)
}

/// The value of an nginx annotation.
pub(crate) fn annotation<'a>(ingress: &'a Ingress, key: &str) -> Option<&'a str> {
    let value = ingress.annotations().get(&format!("{NGINX}{key}"));
    value.map(String::as_str)
}

fn backends(ingress: &Ingress) -> impl Iterator<Item = &IngressServiceBackend> {
    let rules = ingress.spec.iter().flat_map(|spec| &spec.rules).flatten();
    let paths = rules.flat_map(|rule| &rule.http).flat_map(|http| &http.paths);
    paths.filter_map(|path| path.backend.service.as_ref())
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let parts = text.split(|c: char| !c.is_ascii_alphanumeric());
    parts.filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn ingress(namespace: &str, name: &str, service: &str, annotations: Value) -> Ingress {
        let backend = json!({"service": {"name": service, "port": {"number": 80}}});
        let paths = json!([{"pathType": "Prefix", "backend": backend}]);
        let metadata = json!({"namespace": namespace, "name": name, "annotations": annotations});
        let spec = json!({"rules": [{"http": {"paths": paths}}]});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
    }

    #[test]
    fn each_way_that_traefik_names_a_backend_is_kept_apart() {
        let canary = || json!({format!("{NGINX}canary"): "True"});
        let pages = |service| json!({format!("{NGINX}default-backend"): service});
        for (namespace, name, service, annotations, other, expected) in [
            ("team", "b.app", "web", json!({}), "team-b", true),
            ("team", "blog", "b-app-web", json!({}), "team-b", false),
            ("team", "next", "b--app-web", canary(), "team-b", true),
            ("team", "next", "blog", canary(), "team-b", false),
            ("team", "app", "web", pages("b-errors"), "team-b", true),
            ("team", "app", "web", pages("errors"), "team-b", false),
            ("team-b", "app", "web", canary(), "team", false),
            ("default", "backend", "team-x", json!({}), "team", true),
            ("default", "backend", "backend", json!({}), "team", false),
            ("default-backend", "team", "x", json!({}), "team", true),
        ] {
            let ingress = ingress(namespace, name, service, annotations);
            assert_eq!(could_be_mixed_up(&ingress, other), expected, "{ingress:?}");
        }
    }
}
