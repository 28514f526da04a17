//! What Flux and its users may do. No controller runs, so the tests act as its accounts.

use eks_broker_e2e::{Json, Kubectl, assert_mentions};
use serde_json::{Value, json};

use super::life::Life;
use crate::flows::{End, Port, Rules};

pub const URL: &str = "https://git.example.gov/team/app.git";
const FLUX: &str = "eks-broker-gitops";
const AS_SYNC: &str = "--as=system:serviceaccount:apps:eks-broker-gitops";
const AS_CONTROLLER: &str = "--as=system:serviceaccount:eks-broker-gitops:kustomize-controller";

fn object(version: &str, kind: &str, name: &str, spec: Value) -> String {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})
        .to_string()
}

fn with(mut spec: Value, more: Value) -> Value {
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    spec
}

fn repository(name: &str, more: Value) -> String {
    let spec = with(json!({"url": URL, "interval": "1m"}), more);
    object("source.toolkit.fluxcd.io/v1", "GitRepository", name, spec)
}

fn kustomization(name: &str, more: Value) -> String {
    let source = json!({"kind": "GitRepository", "name": "eks-broker"});
    let spec = json!({"sourceRef": source, "interval": "1m", "prune": true});
    let version = "kustomize.toolkit.fluxcd.io/v1";
    object(version, "Kustomization", name, with(spec, more))
}

/// `gitops` names the namespace `apps`, the path `./deploy` and the Secret `login`.
pub fn assert_flux_syncs_as_asked(platform: &Kubectl) {
    let source = platform.get("-n apps gitrepository eks-broker")["spec"].take();
    assert_eq!([&source["url"], &source["ref"]["branch"]], [URL, "main"]);
    assert_eq!(source["secretRef"]["name"], "login");
    let sync = platform.get("-n apps kustomization eks-broker")["spec"].take();
    assert_eq!([&sync["path"], &sync["deletionPolicy"]], ["./deploy", "Orphan"]);
    let controller = platform.get(&format!("-n {FLUX} deploy kustomize-controller"));
    assert_eq!(controller["status"]["availableReplicas"], 1);
    let container = controller["spec"]["template"]["spec"]["containers"].only();
    let flags = [
        "--default-service-account=eks-broker-gitops",
        "--no-cross-namespace-refs=true",
        "--no-remote-bases=true",
    ];
    assert_mentions(&container["args"].to_string(), &flags);
}

pub fn assert_flux_has_an_admins_rights_and_limits(platform: &Kubectl, admin: &Kubectl) {
    let rights = |kubectl: &Kubectl, flags: &str| {
        let listed = kubectl.run(&format!("auth can-i --list -n apps {flags}"));
        let words = |line: &str| line.split_whitespace().collect::<String>();
        let lines = listed.succeeds().stdout;
        lines.lines().map(words).collect::<std::collections::BTreeSet<_>>()
    };
    assert!(rights(platform, AS_SYNC).is_subset(&rights(admin, "")));
    for (who, request, allowed) in [
        (AS_SYNC, "create deployments -n apps", true),
        (AS_SYNC, "create rolebindings -n apps", true),
        (AS_SYNC, "get pods -n default", false),
        (AS_SYNC, "patch namespaces/apps -n apps", false),
        (AS_SYNC, "create clusterroles", false),
        (AS_SYNC, "create ocirepositories -n apps", false),
        (AS_SYNC, "patch gitrepositories --subresource=status -n apps", false),
        (AS_CONTROLLER, "patch kustomizations --subresource=status -n apps", true),
        (AS_CONTROLLER, "impersonate serviceaccounts -n apps", true),
        (AS_CONTROLLER, "get secrets -n apps", true),
        (AS_CONTROLLER, "impersonate serviceaccounts -n kube-system", false),
        (AS_CONTROLLER, "get secrets -n eks-broker-bindings", false),
        (AS_CONTROLLER, "create deployments -n apps", false),
    ] {
        let said = platform.run(&format!("auth can-i {request} {who}")).stdout;
        assert_eq!(said.trim() == "yes", allowed, "{who} {request}");
    }
    let service = |kind| {
        let spec = json!({"type": kind, "ports": [{"port": 80}]});
        let flags = format!("-n apps {AS_SYNC} --dry-run=server");
        platform.apply_with(&flags, &object("v1", "Service", "web", spec))
    };
    service("ClusterIP").succeeds();
    assert_mentions(&service("NodePort").exits(1).stderr, &["eks-broker-services"]);
    let grant = format!("-n apps {AS_SYNC} create rolebinding out --clusterrole=view --user=other");
    assert_mentions(&platform.run(&grant).exits(1).stderr, &["eks-broker-role-bindings"]);
}

/// Admission only reads these addresses, and each request is a dry run.
pub fn assert_a_tenants_own_objects_gain_nothing(admin: &Kubectl, neighbour: &Kubectl) {
    let apply = |kubectl: &Kubectl, text: &str| kubectl.apply_with("--dry-run=server", text);
    let at = |url: &str| repository("own", json!({ "url": url }));
    let elsewhere = json!({"kind": "GitRepository", "name": "a", "namespace": "default"});
    apply(admin, &at("https://Git.Example.gov/a/b_c.git")).succeeds();
    apply(admin, &kustomization("own", json!({"serviceAccountName": "mine"}))).succeeds();
    for (text, words) in [
        (at("http://git.example.gov/a"), "must be https://"),
        (at("https://me:pass@git.example.gov/a"), "secretRef"),
        (at("https://192.0.2.1/a"), "full domain name"),
        (at("https://git.other.svc/a"), "outside the cluster"),
        (repository("own", json!({"proxySecretRef": {"name": "a"}})), "proxy"),
        (repository("own", json!({"recurseSubmodules": true})), "submodule"),
        (kustomization("own", json!({"kubeConfig": {"secretRef": {"name": "a"}}})), "kubeConfig"),
        (kustomization("own", json!({ "sourceRef": elsewhere })), "its own namespace"),
        (kustomization("eks-broker", json!({"path": "./other"})), "kept for the platform"),
    ] {
        assert_mentions(&apply(admin, &text).exits(1).stderr, &[words]);
    }
    assert_mentions(&apply(neighbour, &at(URL)).exits(1).stderr, &["only in namespace apps"]);
    admin.assert_forbidden("delete gitrepository eks-broker");
    let reconcile = "annotate gitrepository eks-broker reconcile.fluxcd.io/requestedAt=now";
    admin.run(reconcile).succeeds();
}

/// The rules are evaluated. Nothing is sent.
pub fn assert_flux_reaches_only_repositories(life: &Life) {
    let rules = Rules::policies(&life.platform);
    let cluster = life.instance.cluster_name();
    let pod = |label| End::pod(life.sandbox, &cluster, FLUX, label);
    let source = pod("app=source-controller");
    let kustomize = pod("app=kustomize-controller");
    let public = End::at("192.0.2.1", &[]);
    let private = End::at("10.0.0.9", &[]);
    let link_local = End::at("169.254.0.1", &[]);
    let unconfined = End { namespace: "kube-system".to_owned(), ..private.clone() };
    for (allowed, from, to, port) in [
        (true, &source, &public, 443),
        (true, &kustomize, &source, 9090),
        (false, &source, &public, 80),
        (false, &source, &private, 443),
        (false, &source, &link_local, 443),
        (false, &kustomize, &public, 443),
        (false, &unconfined, &source, 9090),
    ] {
        let verdict = rules.allow(from, to, Port("TCP", port));
        assert_eq!(verdict, allowed, "{from:?} to {to:?} at {port}");
    }
}

pub fn assert_flux_moves_and_goes_but_leaves_what_it_applied(life: &Life, admin: &Kubectl) {
    let moved = json!({"gitops": {"url": URL, "prune": true}});
    admin.apply_with("", &kustomization("own", json!({}))).succeeds();
    life.assert_preflight_refuses(moved.clone(), &["Kustomization apps/own"]);
    admin.run("delete kustomization own").succeeds();
    let synced = format!("-n apps {AS_SYNC} create configmap synced");
    life.platform.run(&synced).succeeds();

    let done = life.update(moved);
    done.assert_includes("add", "Kustomization default/eks-broker");
    done.assert_includes("destroy", "Kustomization apps/eks-broker");
    assert_eq!(life.names("-n apps serviceaccounts"), ["default"]);
    let reads = format!("-n apps {AS_CONTROLLER} get secret login");
    life.platform.assert_forbidden(&reads);

    life.update(json!({"gitops": null}));
    for kinds in ["namespaces", "crds", "clusterroles", "rolebindings -A"] {
        let names = life.names(kinds).join(" ");
        assert!(!names.contains("flux") && !names.contains(FLUX), "{names}");
    }
    admin.run("get configmap synced").succeeds();
}
