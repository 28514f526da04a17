//! What the Helm releases put in a cluster, checked within the whole lives.

use eks_broker_e2e::{Instance, Json, Kubectl, Sandbox, assert_mentions};
use serde_json::{Value, json};

use crate::account::Account;

pub const CONTROLLER: &str = "aws-load-balancer-controller";
pub const ON_NODES: [&str; 4] =
    ["aws-for-fluent-bit", CONTROLLER, "cluster-autoscaler", "trivy-operator"];

/// Helm's record of each revision, as "NAME NUMBER STATUS".
pub fn revisions(admin: &Kubectl) -> Vec<String> {
    let columns = ":metadata.labels.name,:metadata.labels.version,:metadata.labels.status";
    let line = format!("get secrets -A -l owner=helm --no-headers -o custom-columns={columns}");
    let table = admin.run(&line).succeeds().stdout;
    let tidy = |row: &str| row.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut rows: Vec<_> = table.lines().map(tidy).collect();
    rows.sort();
    rows
}

pub fn assert_releases(sandbox: &Sandbox, instance: &Instance, names: &[&str]) {
    let admin = sandbox.kubectl(&instance.cluster_name());
    let revisions = revisions(&admin);
    let deployed = revisions.iter().filter(|row| row.ends_with(" deployed"));
    let deployed: Vec<_> = deployed.filter_map(|row| row.split(' ').next()).collect();
    assert_eq!(deployed, names, "{revisions:?}");

    let controller = admin.get(&format!("deployment {CONTROLLER} -n eks-broker-system"));
    let flags = controller["spec"]["template"]["spec"]["containers"].only()["args"].texts();
    let bindings = admin.get("targetgroupbindings -A");
    assert_eq!(bindings["items"].items().len(), 2);
    for binding in bindings["items"].items() {
        let watch = format!("--watch-namespace={}", binding["metadata"]["namespace"].text());
        assert!(flags.contains(&&*watch), "{flags:?}");
    }

    let groups = sandbox.aws("elbv2:DescribeTargetGroups", json!({}));
    for statement in changing_rights(sandbox, instance, CONTROLLER) {
        assert_eq!(
            statement["Action"].texts(),
            ["elasticloadbalancing:DeregisterTargets", "elasticloadbalancing:RegisterTargets"]
        );
        assert_eq!(statement["Resource"].texts(), groups["TargetGroups"].each("TargetGroupArn"));
    }
}

/// The statements of a service account's IAM role that allow more than looking. Never none.
fn changing_rights(sandbox: &Sandbox, instance: &Instance, name: &str) -> Vec<Value> {
    let admin = sandbox.kubectl(&instance.cluster_name());
    let found = admin.get(&format!("serviceaccounts -A --field-selector metadata.name={name}"));
    let role = &found["items"].only()["metadata"]["annotations"]["eks.amazonaws.com/role-arn"];
    let account = Account::of(sandbox, instance);
    assert_eq!(account.managed_policies(role), [""; 0]);
    let looks = |action: &&str| action.contains(":Describe") || action.contains(":Get");
    let mut statements = account.inline_statements(role);
    statements.retain(|statement| !statement["Action"].texts().iter().all(looks));
    assert!(!statements.is_empty(), "{name} can change nothing");
    statements
}

pub fn assert_nodes_scale_and_send_logs(sandbox: &Sandbox, instance: &Instance) {
    let cluster = instance.cluster_name();
    let admin = sandbox.kubectl(&cluster);
    let minor = Account::of(sandbox, instance).cluster["version"].take();
    let autoscaler = admin.get("deployment cluster-autoscaler -n eks-broker-system");
    let tag = format!("k8s.io/cluster-autoscaler/{cluster}");
    assert_mentions(
        &autoscaler["spec"]["template"]["spec"]["containers"].to_string(),
        &[&format!("/cluster-autoscaler:v{}.", minor.text()), &tag],
    );
    for statement in changing_rights(sandbox, instance, "cluster-autoscaler") {
        assert_mentions(&statement["Condition"].to_string(), &[&tag]);
    }

    let config = admin.get("configmap aws-for-fluent-bit -n eks-broker-logs");
    let words = config["data"]["fluent-bit.conf"].text().split_whitespace();
    let group = words.skip_while(|word| *word != "log_group_name").nth(1).unwrap();
    let found = workload_logs(sandbox, &cluster);
    assert_eq!(found["logGroupName"], group);
    for statement in changing_rights(sandbox, instance, "aws-for-fluent-bit") {
        assert_eq!(statement["Resource"].texts(), [found["arn"].text()]);
        assert!(!statement["Action"].texts().contains(&"logs:CreateLogGroup"));
    }
}

/// The group that the guide for app teams names, with the retention that it promises.
fn workload_logs(sandbox: &Sandbox, cluster: &str) -> Value {
    let name = json!({"logGroupNamePrefix": format!("/aws/eks/{cluster}/workloads")});
    let found = sandbox.aws("logs:DescribeLogGroups", name);
    let group = found["logGroups"].only();
    assert_eq!(group["retentionInDays"], 180);
    group.clone()
}

/// System pods too, though a pod picks up the log router only as it is made.
pub fn assert_fargate_routes_every_pods_logs(sandbox: &Sandbox, instance: &Instance) {
    let cluster = instance.cluster_name();
    let group = workload_logs(sandbox, &cluster);
    let mut pods: Vec<Value> = sandbox.get(&format!("eks/pods?cluster={cluster}"));
    pods.retain(|pod| pod["ready"] == true);
    for namespace in ["kube-system", "default"] {
        assert!(pods.iter().any(|pod| pod["namespace"] == namespace));
    }
    for pod in pods {
        assert_eq!(pod["log_group"], group["logGroupName"], "{pod}");
        assert_eq!(pod["log_problem"], Value::Null, "{pod}");
    }
}

/// On Fargate a limit above its request can keep a container from starting.
pub fn assert_scans_have_no_limit_above_their_request(admin: &Kubectl) {
    let config = admin.get("configmap trivy-operator-trivy-config -n eks-broker-scanning");
    let amount = |key: &str| &config["data"][format!("trivy.resources.{key}")];
    assert_eq!(amount("limits.memory").text(), amount("requests.memory").text());
    assert_eq!(*amount("limits.cpu"), Value::Null);
}

/// `tenant` is bound to `default`, in any role.
pub fn assert_own_reports_can_be_read_and_not_written(tenant: &Kubectl) {
    for kind in ["vulnerabilityreports", "configauditreports", "sbomreports"] {
        tenant.get(kind);
        tenant.assert_forbidden(&format!("get {kind} -n kube-system"));
        tenant.assert_forbidden(&format!("delete {kind} any"));
    }
}

pub fn assert_benchmarks_can_be_read_and_not_written(tenant: &Kubectl) {
    let reports = tenant.run("get clustercompliancereports -o name").succeeds();
    assert_mentions(&reports.stdout, &["/eks-cis-1.4", "/k8s-nsa-1.0"]);
    tenant.assert_forbidden("delete clustercompliancereport k8s-nsa-1.0");
}

pub fn assert_an_admin_can_run_solr_and_a_viewer_only_look(admin: &Kubectl, viewer: &Kubectl) {
    let object = |api: &str, kind: &str| json!({"apiVersion": api, "kind": kind, "metadata": {"name": "search"}, "spec": {"replicas": 1}});
    for (kind, api) in [
        ("SolrCloud", "solr.apache.org/v1beta1"),
        ("ZookeeperCluster", "zookeeper.pravega.io/v1beta1"),
    ] {
        admin.create(&object(api, kind)).succeeds();
        assert_eq!(viewer.get(&format!("{kind} search"))["spec"]["replicas"], 1);
        viewer.assert_forbidden(&format!("delete {kind} search"));
        admin.assert_forbidden(&format!("get {kind} -n kube-system"));
        admin.run(&format!("delete {kind} search")).succeeds();
    }
}

/// The add-ons in `kube-system` are EKS's own, and are not moved.
pub fn assert_every_image_is_at(mirror: &str, admin: &Kubectl) {
    let pods = admin.get("pods -A --field-selector metadata.namespace!=kube-system");
    let pods = pods["items"].items().iter();
    let pods = pods.filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    let lists = pods.flat_map(|pod| [&pod["spec"]["containers"], &pod["spec"]["initContainers"]]);
    let lists = lists.filter(|list| !list.is_null());
    let mut images: Vec<_> = lists.flat_map(|list| list.each("image")).collect();
    assert_mentions(&images.join(" "), &["external-dns", "fluent-bit", "zookeeper-operator"]);

    // What Trivy Operator pulls later.
    let config =
        |name| admin.get(&format!("configmap {name} -n eks-broker-scanning"))["data"].take();
    let scanner = config("trivy-operator-trivy-config");
    let operator = config("trivy-operator");
    images.extend([
        operator["node.collector.imageRef"].text(),
        operator["policies.bundle.oci.ref"].text(),
        scanner["trivy.repository"].text(),
        scanner["trivy.dbRepository"].text(),
        scanner["trivy.javaDbRepository"].text(),
    ]);
    images.retain(|image| !image.starts_with(&format!("{mirror}/")));
    assert_eq!(images, [""; 0]);
}
