//! A plan's own add-ons, charts and manifests, with the Secrets Store and Flux.

use std::path::Path;

use eks_broker_e2e::{Json, Kubectl, Pak, Plan, Sandbox, assert_mentions, check};
use serde_json::{Value, json};

use super::gitops;
use super::life::{Done, Life};

const FULL: Plan = Plan { id: "full" };
const CHANGED: Plan = Plan { id: "changed" };
const BARE: Plan = Plan { id: "bare" };
const UNOFFERED: Plan = Plan { id: "unoffered" };

const MANIFEST: &str = "packversion: 1
name: test
version: 1.0.0
service_definitions: [service.yml]
charts:
  widgets: {path: widgets, version: 1.0.0}
";

const CHART: &str = r#"
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: {{ .Release.Name }}}
spec:
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
      annotations: {{ toJson .Values.notes }}
    spec:
      containers: [{name: main, image: example.gov/widgets:1}]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-hook
  annotations: {helm.sh/hook: post-install}
"#;

/// Custom resources come before their definition, and amounts are not as the server stores them.
const OBJECTS: &str = "\u{feff}# Saved on Windows\r
apiVersion: example.gov/v1\r
kind: Sheep\r
metadata: {name: dolly, namespace: farm}\r
spec: {home: 'https://${domain_name}', script: 'echo $${HOME}'}\r
---\r
---\r
apiVersion: example.gov/v1\r
kind: Widget\r
metadata: {name: of-the-plan}\r
---\r
apiVersion: v1\r
kind: Namespace\r
metadata: {name: farm, labels: {pod-security.kubernetes.io/enforce: restricted}}\r
---\r
apiVersion: rbac.authorization.k8s.io/v1\r
kind: ClusterRole\r
metadata: {name: widgets, labels: {rbac.authorization.k8s.io/aggregate-to-edit: 'true'}}\r
rules: [{apiGroups: [example.gov], resources: [widgets], verbs: [get, create, delete]}]\r
";

fn definition(kind: &str, plural: &str) -> Value {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.example.gov")},
        "spec": {
            "group": "example.gov",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version],
        },
    })
}

fn pak() -> Pak {
    let quota = |pods| {
        let metadata = json!({"name": "cap", "namespace": "*"});
        let spec = json!({"hard": {"pods": pods, "requests.storage": "1024Gi"}});
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": spec})
    };
    let chart = |name, notes| {
        let values = json!({ "notes": notes });
        json!({"name": name, "chart": "widgets", "namespace": "tools", "values": values})
    };
    let identity = |namespace, account| {
        let statement =
            json!({"Effect": "Allow", "Action": "route53:ListHostedZones", "Resource": "*"});
        let policy = json!({"Version": "2012-10-17", "Statement": [statement]});
        json!({"namespace": namespace, "service_account": account, "policy": policy})
    };
    let mut second = chart("second", json!({}));
    second["hooks"] = json!(false);
    let full = json!({
        "scanning": false,
        "secrets_store": true,
        "workload_identities": [identity("external-dns", "external-dns"), identity("default", "reader"), identity("tools", "widgets")],
        "addons": [{
            "name": "external-dns",
            "version": "v0.21.0-eksbuild.4",
            "configuration": {"txtOwnerId": "${cluster_name}"},
            "workload_identity": "external-dns/external-dns",
        }],
        "charts": [chart("first", json!({"site": "a.${domain_name}: ${region}"})), second],
        "manifests": ["objects.yml", definition("Sheep", "sheep"), quota(10)],
    });
    let changed = json!({
        "scanning": false,
        "addons": [{"name": "external-dns"}, {"name": "snapshot-controller", "version": "v8.5.0-eksbuild.5"}],
        "charts": [chart("second", json!({"site": "b"}))],
        "manifests": [quota(20)],
    });
    let unoffered = json!({"addons": [{"name": "external-dns", "version": "v0.0.1-eksbuild.1"}]});
    let pak = Pak::offering(&[
        (FULL, full),
        (CHANGED, changed),
        (BARE, json!({"scanning": false})),
        (UNOFFERED, unoffered),
    ]);
    pak.write("manifest.yml", MANIFEST);
    pak.write("objects.yml", OBJECTS);
    pak.write("widgets/Chart.yaml", "apiVersion: v2\nname: widgets\nversion: 1.0.0\n");
    pak.write("widgets/templates/all.yaml", CHART);
    pak.write("widgets/crds/widgets.yaml", &definition("Widget", "widgets").to_string());
    pak
}

#[test]
fn a_plans_additions_are_installed_changed_and_removed() {
    let sandbox = Sandbox::start();
    let pak = pak();
    let gitops =
        json!({"url": gitops::URL, "path": "./deploy", "namespace": "apps", "secret": "login"});
    let parameters = json!({"subdomain": "team-a", "namespaces": ["apps"], "gitops": gitops});
    let mut life = Life::start(&sandbox, Path::new(pak.path()), FULL, parameters);
    let admin = life.instance.bind(json!({"namespace": "apps"})).1.kubectl();
    let neighbour = life.instance.bind(json!({})).1.kubectl();
    check!(assert_all_is_installed_with_its_references(&life));
    check!(assert_preflight_asks_eks_about_addons(&life));
    check!(gitops::assert_flux_syncs_as_asked(&life.platform));
    check!(gitops::assert_flux_has_an_admins_rights_and_limits(&life.platform, &admin));
    gitops::assert_a_tenants_own_objects_gain_nothing(&admin, &neighbour);
    check!(gitops::assert_flux_reaches_only_repositories(&life));
    life.assert_no_drift();
    assert_drift_is_fixed(&life);
    assert_an_upgrade_leaves_a_named_version(&life);
    gitops::assert_flux_moves_and_goes_but_leaves_what_it_applied(&life, &admin);
    assert_a_tenant_mounts_only_the_secrets_store(&neighbour);
    assert_nothing_in_use_is_removed(&mut life, &neighbour);
    assert_another_plan_changes_and_then_removes_them(&mut life, &neighbour);
    life.end();
}

fn addon(life: &Life, name: &str) -> Value {
    let ids = json!({"clusterName": life.instance.cluster_name(), "addonName": name});
    life.sandbox.aws("eks:DescribeAddon", ids)["addon"].take()
}

fn assert_all_is_installed_with_its_references(life: &Life) {
    let platform = &life.platform;
    let domain = life.sandbox.domain("team-a");
    let dns = addon(life, "external-dns");
    assert_eq!(dns["addonVersion"], "v0.21.0-eksbuild.4");
    let owner = json!({"txtOwnerId": life.instance.cluster_name()});
    assert_eq!(dns["configurationValues"], owner.to_string());
    let account = platform.get("-n external-dns serviceaccount external-dns");
    let role = account["metadata"]["annotations"]["eks.amazonaws.com/role-arn"].text();
    assert_eq!(dns["serviceAccountRoleArn"], role);

    platform.run("-n tools get serviceaccount widgets").succeeds();
    let first = platform.get("-n tools statefulset first");
    assert_eq!(first["status"]["availableReplicas"], 1);
    let site = &first["spec"]["template"]["metadata"]["annotations"]["site"];
    assert_eq!(*site, format!("a.{domain}: us-west-2"));
    assert_eq!(life.names("-n tools configmaps"), ["first-hook", "kube-root-ca.crt"]);

    let dolly = platform.get("-n farm sheep dolly")["spec"].take();
    assert_eq!(dolly, json!({"home": format!("https://{domain}"), "script": "echo ${HOME}"}));
    assert_eq!(life.names("-n default widgets"), ["of-the-plan"]);
    assert_eq!(life.names("resourcequotas -A"), ["cap", "eks-broker", "cap", "eks-broker"]);
    for (namespace, level) in [("tools", "baseline"), ("farm", "restricted")] {
        let labels = platform.get(&format!("namespace {namespace}"))["metadata"]["labels"].take();
        assert_eq!(labels["pod-security.kubernetes.io/enforce"], level);
    }
}

fn assert_preflight_asks_eks_about_addons(life: &Life) {
    let refusal = |arguments: &[&str]| life.run_preview(arguments).exits(1).stdout;
    let said = refusal(&["--new", "-p", UNOFFERED.id]);
    assert_mentions(&said, &["v0.0.1-eksbuild.1", "such as v0.21.0"]);
    let taken = r#"{"namespaces": ["external-dns"]}"#;
    let said = refusal(&["--new", "-p", CHANGED.id, "-c", taken]);
    assert_mentions(&said, &["namespace external-dns is kept for the plan's add-on"]);

    life.platform.run("create namespace made-by-a-chart").succeeds();
    let taken = r#"{"namespaces": ["apps", "made-by-a-chart"]}"#;
    let said = refusal(&[&life.instance.id, "-c", taken]);
    assert_mentions(&said, &["already has a namespace made-by-a-chart"]);
}

fn assert_drift_is_fixed(life: &Life) {
    let raise = r#"-n apps patch resourcequota cap -p {"spec":{"hard":{"pods":"99"}}}"#;
    for line in [raise, "-n farm delete sheep dolly", "-n tools delete statefulset second"] {
        life.platform.run(line).succeeds();
    }
    assert_eq!(life.preview(&["--repair"]).len(), 3);
    let done = life.update(json!({"namespaces": ["apps", "more"]}));
    done.assert_includes("add", "Sheep farm/dolly");
    done.assert_includes("add", "ResourceQuota more/cap");
    let quota = life.platform.get("-n apps resourcequota cap");
    assert_eq!(quota["spec"]["hard"]["pods"], "10");
    assert_eq!(life.names("-n tools statefulsets"), ["first", "second"]);
}

/// The plan's own objects do not keep a namespace from going.
fn assert_an_upgrade_leaves_a_named_version(life: &Life) {
    let done = life.update(json!({"kubernetes_version": "1.37", "namespaces": ["apps"]}));
    done.assert_includes("change", "upgrading kube-proxy");
    done.assert_includes("destroy", "Namespace more");
    assert_eq!(addon(life, "external-dns")["addonVersion"], "v0.21.0-eksbuild.4");
}

fn pod_with(driver: &str) -> Value {
    let attributes = json!({"secretProviderClass": "database"});
    let volume = json!({"driver": driver, "readOnly": true, "volumeAttributes": attributes});
    let spec = json!({
        "serviceAccountName": "reader",
        "containers": [{"name": "app", "image": "example.gov/app:1"}],
        "volumes": [{"name": "secrets", "csi": volume}],
    });
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "reader"}, "spec": spec})
}

fn assert_a_tenant_mounts_only_the_secrets_store(tenant: &Kubectl) {
    let class = json!({
        "apiVersion": "secrets-store.csi.x-k8s.io/v1",
        "kind": "SecretProviderClass",
        "metadata": {"name": "database"},
        "spec": {"provider": "aws"},
    });
    tenant.create(&class).succeeds();
    tenant.assert_forbidden("-n apps get secretproviderclasses");
    let other = tenant.create(&pod_with("efs.csi.aws.com")).exits(1).stderr;
    assert_mentions(&other, &["A volume must be one of"]);
    tenant.create(&pod_with("secrets-store.csi.k8s.io")).succeeds();
    tenant.run("wait pod/reader --for=condition=Ready --timeout=5m").succeeds();
    tenant.run("delete pod reader").succeeds();
}

fn assert_nothing_in_use_is_removed(life: &mut Life, tenant: &Kubectl) {
    let widget =
        json!({"apiVersion": "example.gov/v1", "kind": "Widget", "metadata": {"name": "mine"}});
    let claim = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "wool", "namespace": "farm"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    });
    tenant.create(&widget).succeeds();
    life.platform.create(&claim).succeeds();
    for (words, fix) in [
        ("claim farm/wool", "-n farm delete pvc wool"),
        ("Widget default/mine", "-n default delete widget mine"),
        ("SecretProviderClass default/database", "-n default delete secretproviderclass database"),
    ] {
        let said = life.run_preview(&[&life.instance.id, "-p", BARE.id]).exits(1).stdout;
        assert_mentions(&said, &["0 to destroy", " at data-loss: ", words]);
        life.platform.run(fix).succeeds();
    }
}

fn move_to(life: &mut Life, plan: Plan) -> Done {
    let request = life.instance.update_request(json!({}));
    let request = request.field("plan_id", plan.id);
    life.instance.plan = plan;
    life.run(&["-p", plan.id], request, || {})
}

fn assert_another_plan_changes_and_then_removes_them(life: &mut Life, tenant: &Kubectl) {
    let done = move_to(life, CHANGED);
    for gone in ["release tools/first", "Namespace farm", "ClusterRole widgets", "secrets-store"] {
        done.assert_includes("destroy", gone);
    }
    assert_eq!(addon(life, "external-dns")["serviceAccountRoleArn"], Value::Null);
    assert_eq!(addon(life, "snapshot-controller")["addonVersion"], "v8.5.0-eksbuild.5");
    assert_eq!(life.names("-n tools statefulsets"), ["second"]);
    assert_eq!(life.names("widgets -A"), [""; 0]);
    assert!(!life.names("crds").contains(&"sheep.example.gov".to_owned()));
    let quota = life.platform.get("-n apps resourcequota cap");
    assert_eq!(quota["spec"]["hard"]["pods"], "20");
    let mut pod = pod_with("secrets-store.csi.k8s.io");
    pod["spec"]["serviceAccountName"] = json!("default");
    assert_mentions(&tenant.create(&pod).exits(1).stderr, &["A volume must be one of"]);

    move_to(life, BARE).assert_includes("destroy", "add-on snapshot-controller");
    assert_eq!(life.names("resourcequotas -A"), ["eks-broker"; 2]);
    assert!(!life.names("namespaces").contains(&"tools".to_owned()));
    life.assert_no_drift();
}
