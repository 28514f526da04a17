//! What a binding's credentials are, and what they allow with the real kubectl.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use eks_broker_e2e::{Credentials, Instance, Json, Kubectl, Sandbox};
use serde_json::{Value, json};

use crate::account::Account;

fn decode(text: &str) -> String {
    String::from_utf8(BASE64_STANDARD.decode(text).unwrap()).unwrap()
}

pub fn assert_keys_and_encodings(account: &Account, credentials: &Credentials, domain: &str) {
    let cluster = &account.cluster;
    assert_eq!(credentials.server, cluster["endpoint"]);
    assert_eq!(credentials.cluster_id, cluster["name"]);
    assert_eq!(credentials.oidc_issuer, cluster["identity"]["oidc"]["issuer"]);
    assert_eq!(credentials.certificate_authority_data, cluster["certificateAuthority"]["data"]);
    assert!(decode(&credentials.certificate_authority_data).starts_with("-----BEGIN CERTIFICATE"));
    assert_eq!(decode(&credentials.token), credentials.bearer_token);
    assert_eq!(credentials.domain_name, domain);
    assert_eq!(credentials.namespace, "default");
    assert_eq!(
        credentials.egress_ips,
        account.in_vpc("NatGateways").only()["NatGatewayAddresses"].each("PublicIp")
    );

    let config: Value = serde_saphyr::from_str(&credentials.kubeconfig).unwrap();
    let server = json!({
        "server": credentials.server,
        "certificate-authority-data": credentials.certificate_authority_data,
    });
    assert_eq!(config["clusters"].only()["cluster"], server);
    assert_eq!(config["users"].only()["user"], json!({"token": credentials.bearer_token}));
    assert_eq!(config["contexts"].only()["context"]["namespace"], "default");
}

pub fn assert_admin_of_default_and_nothing_else(credentials: &Credentials) {
    let kubectl = credentials.kubectl();
    kubectl.run("create deployment hello --image=nginx").succeeds();
    kubectl.run("wait deployment/hello --for=condition=Available --timeout=5m").succeeds();
    kubectl
        .run("create rolebinding friend --clusterrole=view --serviceaccount=default:default")
        .succeeds();

    assert_nothing_outside_its_namespace(&kubectl);
    kubectl.assert_forbidden("create namespace mine");
    kubectl.assert_forbidden("create clusterrolebinding me --clusterrole=cluster-admin --user=me");
    kubectl.assert_forbidden(
        "create rolebinding me --clusterrole=cluster-admin --serviceaccount=default:default",
    );
    kubectl.assert_forbidden(
        "label namespace default --overwrite pod-security.kubernetes.io/enforce=privileged",
    );
}

fn assert_nothing_outside_its_namespace(kubectl: &Kubectl) {
    for line in ["get pods -n kube-system", "get secrets -A", "get nodes"] {
        kubectl.assert_forbidden(line);
    }
}

pub fn assert_roles_hold_in_staging_and_end_with_unbind(sandbox: &Sandbox, instance: &Instance) {
    let bound = ["admin", "edit", "view"]
        .map(|role| instance.bind(json!({"namespace": "staging", "role": role})));
    let [admin, edit, view] = bound.each_ref().map(|(_, credentials)| credentials.kubectl());

    admin
        .run("create rolebinding friend --clusterrole=view --serviceaccount=staging:default")
        .succeeds();
    edit.assert_forbidden(
        "create rolebinding other --clusterrole=view --serviceaccount=staging:default",
    );
    edit.run("create deployment hello --image=nginx").succeeds();
    view.run("wait deployment/hello --for=condition=Available --timeout=5m").succeeds();
    assert_eq!(view.get("deployment hello")["metadata"]["namespace"], "staging");
    view.assert_forbidden("delete deployment hello");
    view.assert_forbidden("get secrets");
    // No binding can read another's token.
    assert_eq!(admin.get("secrets")["items"], json!([]));
    for kubectl in [&admin, &edit, &view] {
        kubectl.assert_forbidden("get pods -n default");
        assert_nothing_outside_its_namespace(kubectl);
    }
    let namespace = sandbox.kubectl(&instance.cluster_name()).get("namespace staging");
    assert_eq!(namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"], "baseline");

    let [(admin_binding, _), ..] = &bound;
    admin_binding.delete();
    admin.assert_unauthorized();
    edit.get("deployment hello");
    // The other two stay bound: a deprovision must not mind them.
}

/// The token's own claims are what the API server expires it by.
pub fn assert_an_expiring_token_can_be_rotated(instance: &Instance) {
    let old = instance.binding();
    let request = old.bind_request(json!({"role": "view", "expires_in": "10m"}));
    let first = request.send().has(201);
    let claims = first.credentials().bearer_token;
    let claims = BASE64_URL_SAFE_NO_PAD.decode(claims.split('.').nth(1).unwrap());
    let claims: Value = serde_json::from_slice(&claims.unwrap()).unwrap();
    let [issued, expires] = ["iat", "exp"].map(|key| claims[key].as_i64().unwrap());
    let time = |key: &str| {
        let text = first.body["metadata"][key].as_str().unwrap();
        text.parse::<jiff::Timestamp>().unwrap().as_second()
    };
    assert_eq!(expires - issued, 600);
    assert!((0..=1).contains(&(time("expires_at") - expires).abs()));
    assert_eq!(time("expires_at") - time("renew_before"), 120);
    assert_eq!(request.send().has(200).body, first.body);

    let new = instance.binding();
    let rotation = json!({"predecessor_binding_id": old.id});
    let second = new.bind_request(json!({})).json(&rotation).send().has(201);
    let [before, after] = [first, second].map(|reply| reply.credentials().kubectl());
    before.get("pods");
    after.assert_forbidden("get secrets");
    old.delete();
    before.assert_unauthorized();
    after.get("pods");
}
