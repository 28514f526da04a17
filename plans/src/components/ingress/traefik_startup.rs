//! Keeps a Traefik pod from the load balancer until it has its routes.
//!
//! Traefik answers its ping from the start, and every site with 404 until it has read all its
//! namespaces. So a rollout could replace the pods that serve with pods that never will.

use k8s_openapi::api::core::v1::{
    HTTPGetAction, HTTPHeader, PodSpec, Probe, Service, ServicePort, ServiceSpec,
};
use k8s_openapi::api::networking::v1::{
    HTTPIngressPath, HTTPIngressRuleValue, Ingress, IngressBackend, IngressRule,
    IngressServiceBackend, IngressSpec, ServiceBackendPort,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::annotations::NGINX;
use super::target_group::HTTPS;
use super::traefik::{self, PING_PATH, PING_PORT};
use crate::components::kube::Object;
use crate::components::kube::namespaces::INGRESS;
use crate::components::kube::parts::{NAME_LABEL, named_in, pairs};

const NAME: &str = "traefik-startup";
/// In no zone, so it gets no record and is no tenant's.
const HOST: &str = "traefik-startup.invalid";
/// The kubelet counts a redirect to another host as a success, and quotes it in a `ProbeWarning`.
const STARTED: &str = "https://traefik-has-its-routes.invalid/";

/// Gives Traefik's pod the probe, and gives the objects that it needs.
pub(crate) fn add_to(pod: &mut PodSpec) -> [Object; 2] {
    for container in &mut pod.containers {
        container.startup_probe = Some(probe());
    }
    route()
}

/// A route that arrives together with all the others. It answers with a redirect of its own, since
/// Traefik calls no pod that is not Ready, and the first has only itself. An Ingress must still
/// name a Service.
fn route() -> [Object; 2] {
    let service = Service {
        metadata: named_in(INGRESS, NAME),
        spec: Some(ServiceSpec {
            selector: pairs([(NAME_LABEL, traefik::NAME)]),
            ports: Some(vec![ServicePort { port: PING_PORT.into(), ..ServicePort::default() }]),
            ..ServiceSpec::default()
        }),
        status: None,
    };
    let backend = IngressServiceBackend {
        name: NAME.to_owned(),
        port: Some(ServiceBackendPort { number: Some(PING_PORT.into()), name: None }),
    };
    let path = HTTPIngressPath {
        path: Some(PING_PATH.to_owned()),
        path_type: "Exact".to_owned(),
        backend: IngressBackend { service: Some(backend), resource: None },
    };
    let redirect = format!("{NGINX}temporal-redirect");
    let ingress = Ingress {
        metadata: ObjectMeta {
            annotations: pairs([(redirect.as_str(), STARTED)]),
            ..named_in(INGRESS, NAME)
        },
        spec: Some(IngressSpec {
            // Given, so that another shows as drift.
            ingress_class_name: Some(traefik::CLASS.to_owned()),
            rules: Some(vec![IngressRule {
                host: Some(HOST.to_owned()),
                http: Some(HTTPIngressRuleValue { paths: vec![path] }),
            }]),
            ..IngressSpec::default()
        }),
        status: None,
    };
    [Object::new(service), Object::new(ingress)]
}

/// A pod that has no routes after five minutes is restarted.
fn probe() -> Probe {
    Probe {
        http_get: Some(HTTPGetAction {
            scheme: Some("HTTPS".to_owned()),
            port: IntOrString::String(HTTPS.name.to_owned()),
            path: Some(PING_PATH.to_owned()),
            http_headers: Some(vec![HTTPHeader {
                name: "Host".to_owned(),
                value: HOST.to_owned(),
            }]),
            host: None,
        }),
        period_seconds: Some(2),
        timeout_seconds: Some(2),
        failure_threshold: Some(150),
        ..Probe::default()
    }
}
