//! Bindings with `role: cluster-admin`, and with `argocd: true`.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use eks_broker_e2e::{Json, Kubectl, assert_mentions};
use serde_json::{Value, json};

use super::{RELAXED, moving};
use crate::secrets::assert_holds_no_secret;
use crate::updates::life::Life;

/// What Argo CD would read from the Secret.
struct Registered {
    namespaces: String,
    cluster_resources: String,
    kubectl: Kubectl,
}

/// The instance stands in for the cluster that Argo CD runs in.
#[track_caller]
fn register(life: &Life, secret: &str) -> Registered {
    life.platform.apply_with("-n argocd", secret).succeeds();
    let found = life.platform.get("-n argocd secrets -l argocd.argoproj.io/secret-type=cluster");
    let data = &found["items"].only()["data"];
    let field = |key| String::from_utf8(BASE64_STANDARD.decode(data[key].text()).unwrap()).unwrap();
    let config: Value = serde_json::from_str(&field("config")).unwrap();
    let tls = &config["tlsClientConfig"];
    let token = config["bearerToken"].text();
    assert_eq!(tls["insecure"], false);
    assert!(field("name").ends_with(life.sandbox.zone()));
    Registered {
        namespaces: field("namespaces"),
        cluster_resources: field("clusterResources"),
        kubectl: Kubectl::with_token(&field("server"), tls["caData"].text(), token),
    }
}

pub fn assert_argo_cd_gets_one_namespace(life: &Life) {
    life.platform.run("create namespace argocd").succeeds();
    assert_eq!(life.instance.bind(json!({})).1.argocd_cluster_secret, None);
    let (old, credentials) = life.instance.bind(json!({"argocd": true, "namespace": "staging"}));
    assert_eq!(old.fetch().has(200).credentials(), credentials);
    let argo = register(life, credentials.argocd_cluster_secret.as_ref().unwrap());
    assert_eq!((&*argo.namespaces, &*argo.cluster_resources), ("staging", "false"));
    argo.kubectl.run("-n staging create configmap synced").succeeds();
    argo.kubectl.assert_forbidden("-n default get configmaps");
    argo.kubectl.assert_forbidden("get namespaces");
    // Argo CD lists every kind, which is why it needs resource.respectRBAC.
    argo.kubectl.assert_forbidden("-n staging get podtemplates");

    let new = life.instance.binding();
    let rotation = json!({"predecessor_binding_id": old.id});
    new.bind_request(json!({})).json(&rotation).send().has(201);
    let key = ["client", "service-key", &life.instance.id, &new.id];
    let saved = life.broker.cli(&[&key[..], &["--argocd-secret", "argo.yml"]].concat());
    assert_eq!(saved.succeeds().stdout, "");
    let rotated = register(life, &fs::read_to_string(life.broker.file("argo.yml")).unwrap());
    old.delete();
    argo.kubectl.assert_unauthorized();
    rotated.kubectl.get("-n staging configmap synced");

    let store = ["broker.db", "broker.db-wal"].map(|name| fs::read(life.broker.file(name)));
    let store = store.map(Result::unwrap_or_default).concat();
    let kept = life.broker.log() + &String::from_utf8_lossy(&store);
    assert_holds_no_secret(&kept, life.sandbox, &credentials);
}

pub fn assert_cluster_admin_is_refused(life: &Life) {
    let request = life.instance.binding().bind_request(json!({"role": "cluster-admin"}));
    request.send().has(400).mentions(&["role", "allow_cluster_admin"]);
}

pub fn assert_a_cluster_admin_lasts_until_its_unbind(life: &Life) {
    let (binding, credentials) =
        life.instance.bind(json!({"role": "cluster-admin", "argocd": true}));
    let argo = register(life, credentials.argocd_cluster_secret.as_ref().unwrap());
    assert_eq!((&*argo.namespaces, &*argo.cluster_resources), ("", "true"));
    life.assert_no_drift();
    argo.kubectl.run("create namespace mine").succeeds();
    let listed = life.broker.cli(&["bindings"]).succeeds().stdout;
    assert_mentions(&listed, &["cluster-admin in every namespace"]);

    // As the docs warn: the limits hold only in the instance's namespaces, and tokens are open.
    let admin = credentials.kubectl();
    let exposing = "create service nodeport open --tcp=80 --dry-run=server";
    assert_mentions(&admin.run(exposing).exits(1).stderr, &["eks-broker-services"]);
    admin.run(&format!("-n mine {exposing}")).succeeds();
    assert!(admin.get("-n eks-broker-bindings secrets")["items"].items().len() > 1);

    let words = ["allow_cluster_admin", &binding.id];
    moving(life, RELAXED).send().has(422).mentions(&words);
    let preview = life.run_preview(&[&life.instance.id, "-p", RELAXED.id]);
    assert_mentions(&preview.exits(1).stderr, &words);

    let is_bindings = |name: &String| name.starts_with("eks-broker-binding-");
    assert!(life.names("clusterrolebindings").iter().any(is_bindings));
    binding.delete();
    admin.assert_unauthorized();
    assert!(!life.names("clusterrolebindings").iter().any(is_bindings));
}
