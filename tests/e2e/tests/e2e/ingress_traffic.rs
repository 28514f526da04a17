//! Requests through the real Traefik, to a backend on loopback.
//!
//! This sandbox runs no pod, so each Ingress here has `service-upstream`: Traefik then calls the Service's own
//! address, which in the sandbox is a loopback one.

use std::io::{self, Read};
use std::net::Ipv4Addr;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use eks_broker_e2e::traefik::{CLIENT, Traefik, echo};
use eks_broker_e2e::{Instance, Json, Kubectl, Sandbox, assert_mentions, wait_for};
use reqwest::Method;
use reqwest::blocking::Body;
use serde_json::{Value, json};

use crate::ingress_rules::{Ingress, NGINX};

/// The instance has the namespace `staging`, and the Ingress `game` in `default`.
pub fn assert_traefik_serves(sandbox: &Sandbox, instance: &Instance) {
    let [(_, default), (_, staging)] =
        ["default", "staging"].map(|namespace| instance.bind(json!({"namespace": namespace})));
    let domain = default.domain_name.clone();
    let default = default.kubectl();
    let staging = staging.kubectl();
    // While one of its simulated pods runs, the sandbox would write the addresses in its place.
    let platform = sandbox.kubectl(&instance.cluster_name());
    let scale = "scale deployment traefik -n eks-broker-ingress --replicas";
    platform.run(&format!("{scale}=0")).succeeds();
    wait_for("the simulated Traefik to go", || {
        let pods = platform.run("get pods -n eks-broker-ingress -o name").succeeds().stdout;
        pods.is_empty().then_some(()).ok_or(pods)
    });
    start_backend(&default, Ipv4Addr::new(127, 200, 0, 80));
    start_backend(&staging, Ipv4Addr::new(127, 200, 0, 81));
    let host = |name: &str| format!("{name}.{domain}");
    let ingress = |name: &str| {
        let ingress = Ingress::new(&host(name)).named(name);
        ingress.annotated(NGINX, "service-upstream", "true")
    };
    let allowing =
        |name, range: &str| ingress(name).annotated(NGINX, "allowlist-source-range", range);
    ingress("plain").create(&default);
    allowing("office", &format!("{CLIENT}/32")).create(&default);
    allowing("elsewhere", "192.0.2.0/24").create(&default);
    ingress("other").with("ingressClassName", json!("alb")).create(&default);
    ingress("staging")
        .with("ingressClassName", json!("nginx"))
        .annotated(NGINX, "rewrite-target", "/rewritten")
        .create(&staging);

    let traefik = Traefik::behind_the_load_balancer(&platform);
    let seen = traefik.wait_until_it_serves(&host("plain"));
    let from_client = format!("x-forwarded-for: {CLIENT}\r\n");
    let expected = ["127.200.0.80 get / ", &from_client, "x-forwarded-proto: https"];
    assert_mentions(&seen, &expected);
    let seen = traefik.wait_until_it_serves(&host("staging"));
    assert_mentions(&seen, &["127.200.0.81 get /rewritten "]);
    traefik.wait_until_it_serves(&host("office"));
    let slow_upload = start_a_slow_upload(&traefik, &host("plain"));
    assert_eq!(traefik.status(&host("elsewhere")), 403);
    assert_eq!(traefik.status(&host("other")), 404);

    assert_a_client_cannot_say_who_it_is(&traefik, &host("plain"));
    assert_http_is_redirected(&traefik, &host("plain"));
    assert_a_large_upload_passes(&traefik, &host("plain"));
    for served_or_refused in ["plain", "elsewhere"] {
        let request = traefik.request(Method::GET, "https", &host(served_or_refused), "/");
        let headers = request.send().unwrap().headers().clone();
        let hsts = &headers["strict-transport-security"];
        assert_eq!(hsts, "max-age=31536000; includeSubDomains");
    }
    for (tenant, name) in [(&default, "plain"), (&default, "game"), (&staging, "staging")] {
        assert_address_becomes(tenant, name, &domain);
    }
    assert_eq!(address(&default, "other"), Value::Null);
    assert_an_external_name_is_not_served(&traefik, &staging, &host("staging"));
    assert_mentions(&slow_upload.join().unwrap(), &["7000 bytes"]);
    let log = traefik.log();
    assert!(!log.contains("forbidden"), "it lacks a right:\n{log}");
    assert_mentions(&log, &[&format!(r#""ClientHost":"{CLIENT}""#)]);
    drop(traefik);
    platform.run(&format!("{scale}=2")).succeeds();

    // The same PROXY header, from outside the load balancer's subnets.
    let traefik = Traefik::as_a_pod_meets_it(&platform);
    let seen = traefik.wait_until_it_serves(&host("plain"));
    assert_mentions(&seen, &["x-forwarded-for: 127.0.0.1\r\n"]);
    assert_eq!(traefik.status(&host("office")), 403);
    assert_traefik_reads_no_binding_token(&platform);
}

/// The Service `backend`, and a server at its address.
fn start_backend(tenant: &Kubectl, address: Ipv4Addr) {
    let port = json!({"name": "web", "port": echo(address).port()});
    let service = json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "backend"},
        "spec": {"clusterIP": address, "ports": [port]},
    });
    tenant.create(&service).succeeds();
}

fn assert_a_client_cannot_say_who_it_is(traefik: &Traefik, host: &str) {
    let request = traefik.request(Method::GET, "https", host, "/");
    let request = request.header("x-forwarded-for", "192.0.2.1");
    let request = request.header("x-forwarded-proto", "gopher");
    let seen = request.send().unwrap().text().unwrap();
    assert_mentions(&seen, &[&CLIENT.to_string()]);
    assert!(!seen.contains("192.0.2.1"), "{seen}");
    assert!(!seen.contains("gopher"), "{seen}");
}

fn assert_http_is_redirected(traefik: &Traefik, host: &str) {
    for (method, status) in [(Method::GET, 301), (Method::POST, 308)] {
        let request = traefik.request(method, "http", host, "/a?b=c");
        let reply = request.send().unwrap();
        assert_eq!(reply.status(), status);
        assert_eq!(reply.headers()["location"], format!("https://{host}/a?b=c"));
    }
}

/// ingress-nginx would stop at 1 MB.
fn assert_a_large_upload_passes(traefik: &Traefik, host: &str) {
    let request = traefik.request(Method::PUT, "https", host, "/");
    let seen = request.body(vec![0; 3_000_000]).send().unwrap();
    assert_mentions(&seen.text().unwrap(), &["3000000 bytes"]);
}

/// It keeps moving, for longer than the minute that Traefik gives a request by default.
fn start_a_slow_upload(traefik: &Traefik, host: &str) -> JoinHandle<String> {
    struct Trickle;
    impl Read for Trickle {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            thread::sleep(Duration::from_secs(1));
            io::repeat(0).take(100).read(buffer)
        }
    }
    let request = traefik.request(Method::PUT, "https", host, "/");
    let request = request.body(Body::sized(Trickle.take(7000), 7000));
    let request = request.timeout(Duration::from_secs(300));
    thread::spawn(|| request.send().unwrap().text().unwrap())
}

fn address(tenant: &Kubectl, ingress: &str) -> Value {
    tenant.get(&format!("ingress {ingress}"))["status"]["loadBalancer"]["ingress"].take()
}

/// This is what external-dns makes each host a CNAME to.
fn assert_address_becomes(tenant: &Kubectl, ingress: &str, domain: &str) {
    let written = wait_for("an Ingress's address", || match address(tenant, ingress) {
        Value::Null => Err(format!("{ingress} has none")),
        written => Ok(written),
    });
    assert_eq!(*written.only(), json!({"hostname": domain}));
}

/// Traefik can reach every namespace, so such a Service would lead into another's.
fn assert_an_external_name_is_not_served(traefik: &Traefik, tenant: &Kubectl, host: &str) {
    let name = tenant.get("service backend")["spec"]["clusterIP"].take();
    let spec = json!({"type": "ExternalName", "externalName": name});
    let patch = format!("patch service backend -p {}", json!({"spec": spec}));
    tenant.run(&patch).succeeds();
    wait_for("the route to close", || match traefik.status(host) {
        503 => Ok(()),
        status => Err(status.to_string()),
    });
}

fn assert_traefik_reads_no_binding_token(platform: &Kubectl) {
    let tokens = "secrets -A --field-selector type=kubernetes.io/service-account-token";
    let tokens = platform.get(tokens);
    let namespace = tokens["items"][0]["metadata"]["namespace"].text();
    let traefik = "--as=system:serviceaccount:eks-broker-ingress:traefik";
    platform.assert_forbidden(&format!("{traefik} get secrets -n {namespace}"));
}
