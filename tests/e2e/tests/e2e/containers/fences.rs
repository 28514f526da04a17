//! A tenant's Ingress leads neither to its neighbour nor to the Kubernetes API, and displaces no
//! route of Traefik's own.

use eks_broker_e2e::{Curl, Kubectl, assert_mentions};
use serde_json::{Value, json};

use super::requests::deploy_echo;
use crate::ingress_rules::{Ingress, NGINX};

/// The namespaces are `team` and `team-b`.
pub fn assert_a_canary_takes_only_its_own_requests(
    team: &Kubectl,
    neighbour: &Kubectl,
    curl: &Curl,
    domain: &str,
) {
    let host = format!("team.{domain}");
    let own = deploy_echo(team, curl, &host);
    let theirs = deploy_echo(neighbour, curl, &format!("team-b.{domain}"));
    let canary = |service: &str| {
        Ingress::new(&host)
            .named("canary")
            .to(service)
            .annotated(NGINX, "canary", "true")
            .annotated(NGINX, "canary-by-header", "Canary")
    };

    // Traefik would call this `team-b-app-backend-web`, as it does the neighbour's backend.
    create_service(team, "b-app-backend", to_echo(8080));
    canary("b-app-backend").is_refused(team, "mixed up with one of namespace team-b");

    // Nothing listens there, which tells the canary's answer from the others.
    create_service(team, "next", to_echo(1));
    canary("next").create(team);
    curl.wait_for_status("502", &format!("-H Canary:always {own}"));
    assert_mentions(&curl.text(&own), &["namespace team\n"]);
    let answer = curl.text(&format!("-H Canary:always {theirs}"));
    assert_mentions(&answer, &["namespace team-b\n"]);
}

pub fn assert_the_api_is_not_published(default: &Kubectl, curl: &Curl, domain: &str) {
    let host = format!("api.{domain}");
    let ingress = |service: &str| {
        Ingress::new(&host).named("api").to(service).annotated(NGINX, "backend-protocol", "HTTPS")
    };
    ingress("kubernetes").is_refused(default, "may not be published");

    let alias = json!({
        "type": "ExternalName",
        "externalName": "kubernetes.default.svc.cluster.local",
        "ports": [{"name": "web", "port": 443}],
    });
    create_service(default, "alias", alias);
    ingress("alias").create(default);
    curl.wait_for_status("503", &format!("https://{host}/version"));

    // Nor is it the page that another route shows for an error.
    let pages = Ingress::new(&host).named("pages");
    let pages = pages.annotated(NGINX, "default-backend", "kubernetes");
    pages.is_refused(default, "may not be published");
}

/// The namespace is `eks`, with which the name of Traefik's own starts.
pub fn assert_the_startup_route_cannot_be_taken(tenant: &Kubectl, domain: &str) {
    let ingress = Ingress::new(&format!("eks.{domain}"));
    let twin = ingress.clone().named("broker-ingress-traefik-startup");
    twin.is_refused(tenant, "could be mixed up");
    let canary = ingress.annotated(NGINX, "canary", "true");
    let canary = canary.to("broker-ingress-traefik-startup-traefik-startup");
    canary.is_refused(tenant, "one of namespace eks-broker-ingress");
}

fn to_echo(port: u16) -> Value {
    let port = json!({"name": "web", "port": 80, "targetPort": port});
    json!({"selector": {"app": "echo"}, "ports": [port]})
}

fn create_service(tenant: &Kubectl, name: &str, spec: Value) {
    let service =
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec});
    tenant.create(&service).succeeds();
}
