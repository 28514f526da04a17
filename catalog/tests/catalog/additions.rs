//! `charts`, `manifests`, `addons`, `secrets_store` and `gitops`.

use std::collections::BTreeSet;
use std::fs;

use eks_broker_catalog::{
    Catalog, ClusterSpec, Current, LoadError, Parameters, Plan, ProvisionContext,
};
use serde_json::{Value, json};

use crate::files::{MANIFEST, SERVICE};
use crate::{FARGATE, GUID, ZONE, assert_says, resolve, resolve_as};

const PIN: &str =
    "charts:\n  cert-manager: {repository: 'https://charts.example.gov', version: 1.0.0}\n";
const MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";
const URL: &str = "https://git.example.gov/team/app.git";

fn load(properties: Value, objects: &str) -> Result<Plan, LoadError> {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, text: &str| fs::write(folder.path().join(name), text).unwrap();
    write("manifest.yml", &format!("{MANIFEST}{PIN}"));
    write("service.yml", &format!("{SERVICE}    properties: {properties}\n"));
    write("objects.yml", objects);
    Ok(Catalog::load(folder.path())?.services()[0].plans[0].clone())
}

fn with_objects(text: &str) -> Result<Plan, LoadError> {
    with_files(&["objects.yml"], text)
}

pub(crate) fn with_files(listed: &[&str], objects: &str) -> Result<Plan, LoadError> {
    load(json!({ "manifests": listed }), objects)
}

fn spec(plan: &Plan) -> ClusterSpec {
    resolve_as(plan, GUID, ZONE, &json!({})).unwrap()
}

fn chart(changes: Value) -> Value {
    let mut chart = json!({"name": "certs", "chart": "cert-manager", "namespace": "certs"});
    chart.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    chart
}

#[test]
fn a_spec_holds_the_objects_themselves_however_their_file_was_saved() {
    let second = "apiVersion: v1\nkind: Secret\nmetadata: {name: b}\n";
    let clean = with_objects(&format!("{MAP}---\n{second}")).unwrap();
    let saved = format!("\u{feff}---\n# One\n{MAP}---\n# None\n---\n{second}...\n");
    let list = "kind: List\napiVersion: v1\nitems:\n\
        - {apiVersion: &v v1, kind: ConfigMap, metadata: {name: a}}\n\
        - {apiVersion: *v, kind: Secret, metadata: {name: b}}\n";
    for text in [&saved.replace('\n', "\r\n"), list] {
        assert_eq!(spec(&with_objects(text).unwrap()), spec(&clean));
    }
    let stored: ClusterSpec = serde_json::from_value(json!(spec(&clean))).unwrap();
    let names: Vec<_> = stored.additions.manifests.iter().map(|o| o.name()).collect();
    assert_eq!(names, ["a", "b"]);
    let other = with_objects(MAP).unwrap();
    assert_ne!(other.maintenance_version(), clean.maintenance_version());
}

#[test]
fn a_bad_object_is_refused_in_its_own_file() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: b}\nstringData: {a: hunter2}\n";
    let changed = |from, to| MAP.replace(from, to);
    for (text, words) in [
        (secret.to_owned(), "may hold no data"),
        (changed("name: a", "generateName: a"), "needs a metadata.name"),
        (changed("name: a", "name: a/b"), "needs a metadata.name"),
        (changed("v1", "../v1"), "apiVersion must be given"),
        (changed("name: a", "name: eks-broker-a"), "kept for the broker"),
        (changed("a}", "a, namespace: eks-broker-system}"), "is the broker's"),
        (changed("a}", "a, labels: {b: true}}"), "in quotes"),
        (changed("a}", "'${cluster}'}"), "${cluster_name}"),
        (changed("ConfigMap", "Namespace").replace("a}", "default}"), "the tenant's"),
    ] {
        let refusal = with_objects(&format!("{}---\n{text}", changed("name: a", "name: z")));
        let said = refusal.unwrap_err().to_string();
        assert!(said.contains(words) && !said.contains("hunter2"), "{said}");
        assert!((5..=8).any(|line| said.contains(&format!("objects.yml:{line}"))), "{said}");
    }
    assert_says(with_objects(&format!("{MAP}---\n{MAP}")), &["there twice"]);
    assert_says(with_objects("# Nothing\n"), &["holds no object"]);
    assert_says(with_objects(&changed("a}", "a, namespace: b}")), &["would not have"]);
    assert_says(load(json!({"manifests": ["../a.yml"]}), ""), &["service.yml:9"]);
    let many: String = (0..201)
        .map(|n| changed("a}", "a").trim_end().to_owned() + &format!("{n}}}\n---\n"))
        .collect();
    assert_says(with_objects(&many), &["200"]);
    let large = format!("{MAP}data: {{a: {}}}\n", "x".repeat(600_000));
    assert_says(with_objects(&large), &["512 KiB"]);
}

#[test]
fn a_bad_chart_or_addon_is_refused_at_load() {
    let charts = |changes| json!({"charts": [chart(changes)]});
    let addon = |addon| json!({ "addons": [addon] });
    assert!(load(charts(json!({})), "").is_ok());
    let levels = [("a", "baseline"), ("b", "restricted")]
        .map(|(name, level)| chart(json!({"name": name, "pod_security": level})));
    for (properties, words) in [
        (charts(json!({"chart": "cert-manger"})), "Did you mean cert-manager?"),
        (charts(json!({"name": "trivy-operator"})), "the broker itself installs"),
        (charts(json!({"name": "--help"})), "hyphen"),
        (charts(json!({"namespace": "default"})), "the tenant's"),
        (charts(json!({"namespace": "kube-system"})), "kept for the system"),
        (charts(json!({"values": {"a": "${domain}"}})), "${domain_name}?"),
        (charts(json!({"values": {"a": "x".repeat(70_000)}})), "more than 64"),
        (json!({"charts": [chart(json!({})), chart(json!({}))]}), "there twice"),
        (json!({ "charts": levels }), "the same pod_security"),
        (addon(json!({"name": "vpc-cni"})), "the broker itself installs"),
        (addon(json!({"name": "a", "version": "latest"})), "v1.2.3-eksbuild.1"),
        (addon(json!({"name": "a", "workload_identity": "a/b"})), "workload_identities"),
        (json!({"compute": "fargate", "secrets_store": true}), "secrets_store"),
    ] {
        assert_says(load(properties, ""), &["service.yml:9", words]);
    }
}

#[test]
fn a_plans_namespace_is_never_a_tenants() {
    let with = load(json!({"charts": [chart(json!({}))]}), "").unwrap();
    let mut without = load(json!({}), "").unwrap();
    without.id = "another".into();
    let taken = json!({"namespaces": ["certs"]});
    assert_says(resolve_as(&with, GUID, ZONE, &taken), &["namespaces", "kept for the plan"]);

    let context =
        ProvisionContext { instance_id: GUID, parent_zone: ZONE, egress_cidrs: &BTreeSet::new() };
    let current = Current { parameters: &Parameters::new(), spec: &spec(&with) };
    let revise =
        |changes: Value| without.revise(current, changes.as_object().unwrap(), true, &context);
    assert!(revise(json!({})).unwrap().spec.additions.is_empty());
    assert_says(revise(taken), &["cannot pass between"]);
}

#[test]
fn gitops_takes_only_an_outside_https_address_and_never_repeats_one() {
    let gitops = |value| resolve(FARGATE, json!({ "gitops": value }));
    let read = gitops(json!({ "url": URL })).unwrap().gitops.unwrap();
    assert_eq!([read.branch, read.path, read.namespace], ["main", "./", "default"]);
    assert_eq!(gitops(json!(false)).unwrap().gitops, None);
    let login = "https://me:hunter2@git.example.gov/a";
    for (value, words) in [
        (json!(login), "expected an object"),
        (json!({ "url": login }), "name it in secret"),
        (json!({"url": "https://git.example.gov/a?token=hunter2"}), "no login, query"),
        (json!({"url": "ssh://git@git.example.gov/a"}), "start with https://"),
        (json!({"url": "https://192.0.2.1/a"}), "full domain name"),
        (json!({"url": "https://[2001:db8::1]/a"}), "full domain name"),
        (json!({"url": "https://git/a"}), "full domain name"),
        (json!({"url": "https://a.b.svc.cluster.LOCAL/a"}), "outside the cluster"),
        (json!({"url": "https://git.example.gov:8443/a"}), "no port"),
        (json!({"url": "https://git.example.gov"}), "repository's path"),
        (json!({"url": URL, "path": "a/../.."}), "inside the repository"),
        (json!({"url": URL, "branch": "--all"}), "not a branch"),
        (json!({"url": URL, "secret": "me:hunter2"}), "name of a Secret"),
        (json!({"url": URL, "namespace": "kube-system"}), "no namespace"),
    ] {
        let said = gitops(value).unwrap_err().to_string();
        assert!(said.contains(words) && !said.contains("hunter2"), "{said}");
    }
    let off = load(json!({"gitops": false}), "").unwrap();
    let asked = json!({"gitops": {"url": URL}});
    assert_says(resolve_as(&off, GUID, ZONE, &asked), &["gitops"]);
}

#[test]
fn a_misspelt_override_of_one_of_the_brokers_charts_is_refused() {
    let manifest = format!("{MANIFEST}{}", PIN.replace("cert-manager", "trivy"));
    let loaded = crate::files::load(&manifest, SERVICE);
    assert_says(loaded, &["did you mean trivy-operator?"]);
}
