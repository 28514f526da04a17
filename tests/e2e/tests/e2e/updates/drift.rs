//! What someone changed behind the broker's back, and how it is found and undone.

use std::collections::BTreeSet;

use eks_broker_e2e::{Json, assert_mentions, wait_for};
use serde_json::{Value, json};

use super::life::{Life, Mark};

fn record(life: &Life, kind: &str) -> Option<Value> {
    let records = life.sandbox.records(life.sandbox.zone());
    let domain = match life.parameters()["subdomain"].as_str() {
        Some(subdomain) => life.sandbox.domain(subdomain),
        None => life.sandbox.domain(&life.instance.id),
    };
    let is_it = |record: &&Value| record["Type"] == kind && record["Name"] == format!("{domain}.");
    records.items().iter().find(is_it).cloned()
}

fn delete_record(life: &Life, kind: &str) -> Value {
    let record = record(life, kind).unwrap();
    life.sandbox.change_record(life.sandbox.zone(), "DELETE", &record);
    record
}

fn traefiks_pod(life: &Life) -> Value {
    life.platform.get("-n eks-broker-ingress deploy traefik")["spec"]["template"]["spec"].take()
}

pub fn assert_an_empty_update_undoes_drift(life: &Life) {
    let sandbox = life.sandbox;
    let cluster = life.instance.cluster_name();
    let records = ["DS", "NS"].map(|kind| delete_record(life, kind));
    let role = format!("{cluster}-external-dns");
    let policy = json!({"RoleName": role, "PolicyName": "eks-broker"});
    let rights = sandbox.aws("iam:GetRolePolicy", policy.clone());
    sandbox.aws("iam:DeleteRolePolicy", policy.clone());
    sandbox.aws("iam:DeleteRole", json!({"RoleName": role}));
    let logs = json!({"logGroupName": format!("/aws/eks/{cluster}/workloads")});
    sandbox.aws("logs:DeleteLogGroup", logs);
    let pod = traefiks_pod(life);
    for line in [
        "-n eks-broker-ingress set env deploy/traefik TRAEFIK_API=true",
        r#"-n eks-broker-ingress patch deploy traefik --type=json -p [{"op":"replace","path":"/spec/template/spec/containers/0/ports/0/containerPort","value":9090}]"#,
        r#"-n eks-broker-ingress patch ingress traefik-startup -p {"spec":{"ingressClassName":"other"}}"#,
        "delete validatingadmissionpolicybinding eks-broker-services",
        "-n eks-broker-system delete deploy aws-load-balancer-controller",
    ] {
        life.platform.run(line).succeeds();
    }

    let drift = life.preview(&["--repair"]);
    let steps: BTreeSet<_> = drift.iter().map(|change| &*change.step).collect();
    let expected = [
        "delegation",
        "ds-record",
        "external-dns-role",
        "lb-controller",
        "tenant-limits",
        "traefik",
        "workload-logs",
    ];
    assert_eq!(steps, expected.into());
    life.update(json!({})).assert_is(&drift);
    assert_eq!(["DS", "NS"].map(|kind| record(life, kind).unwrap()), records);
    assert_eq!(sandbox.aws("iam:GetRolePolicy", policy), rights);
    assert_eq!(traefiks_pod(life), pod);
    let route = life.platform.get("-n eks-broker-ingress ingress traefik-startup");
    assert_eq!(route["spec"]["ingressClassName"], "nginx");
    assert_eq!(life.preview(&["--repair"]), BTreeSet::new());
}

/// A node group whose launch template is gone must be replaced, which only an update may do.
pub fn assert_a_repair_replaces_no_nodes(life: &Life) {
    let group = life.account().node_group();
    let template = json!({"LaunchTemplateId": group["launchTemplate"]["id"]});
    life.sandbox.aws("ec2:DeleteLaunchTemplate", template);
    let mark = life.mark();
    let repair = life.broker.cli(&["repair", &life.instance.id]).exits(1);
    assert_mentions(&repair.stdout, &["a repair deletes nothing"]);
    let operations = ["CreateLaunchTemplate"].into();
    assert_eq!(life.since(&mark).operations(), operations);

    let drift = life.run_preview(&[&life.instance.id, "--repair"]).exits(1);
    assert_mentions(&drift.stdout, &["refused at node-group", "0 to destroy"]);
    life.update(json!({}));
    assert_ne!(life.account().node_group()["nodegroupName"], group["nodegroupName"]);
}

#[track_caller]
fn wait_for_log(life: &Life, mark: &Mark, message: &str, times: usize) -> Value {
    wait_for(message, || {
        let lines = life.log_since(mark).into_iter();
        let mut found = lines.filter(|line| line["message"] == message);
        found.nth(times - 1).ok_or_else(|| "not yet".to_owned())
    })
}

pub fn assert_checks_report_drift_and_repair_it_if_asked(life: &mut Life) {
    // A warm cluster is deleted for what is refused, and kept while something is unknown.
    let denial = life.sandbox.fail("DescribeVpcs", "UnauthorizedOperation");
    let blind = life.run_preview(&[&life.instance.id, "--repair"]).exits(1);
    assert_mentions(&blind.stdout, &["# unknown at ", "was denied", "0 to add"]);
    assert!(!blind.stdout.contains("# refused"), "{}", blind.stdout);
    denial.lift();

    let ds = delete_record(life, "DS");
    let poll = life.instance.poll();
    let mark = life.mark();
    life.broker.set("EKS_BROKER_CHECK_INTERVAL", "2s");
    life.broker.restart();
    wait_for_log(life, &mark, "the chain of trust is broken", 1);
    // By the second check, a repair that the first had started would show.
    assert_eq!(wait_for_log(life, &mark, "drift", 2)["step"], "ds-record");
    life.since(&mark).assert_is_nothing();

    life.broker.set("EKS_BROKER_AUTO_REPAIR", "true");
    life.broker.restart();
    wait_for_log(life, &mark, "the operation succeeded", 1);
    assert_eq!(record(life, "DS"), Some(ds));
    let operations = ["ChangeResourceRecordSets"].into();
    assert_eq!(life.since(&mark).operations(), operations);
    assert_eq!(life.instance.poll(), poll);

    life.broker.set("EKS_BROKER_AUTO_REPAIR", "false");
    life.broker.set("EKS_BROKER_CHECK_INTERVAL", "1h");
    life.broker.restart();
}

pub fn assert_what_held_data_is_reported_and_not_made_again(life: &Life) {
    let sandbox = life.sandbox;
    let id = &life.instance.id;
    life.platform.run("delete namespace one").succeeds();
    let system = sandbox.aws("efs:DescribeFileSystems", json!({}))["FileSystems"].take();
    let system = json!({"FileSystemId": system.only()["FileSystemId"]});
    for kind in ["MountTarget", "AccessPoint"] {
        let list = format!("{kind}s");
        let key = format!("{kind}Id");
        let all = || sandbox.aws(&format!("efs:Describe{list}"), system.clone())[&list].take();
        for part in all().items() {
            sandbox.aws(&format!("efs:Delete{kind}"), json!({&key: part[&key]}));
        }
        wait_for("them to go", || match all() {
            left if left == json!([]) => Ok(()),
            left => Err(left.to_string()),
        });
    }
    sandbox.aws("efs:DeleteFileSystem", system);
    wait_for("the file system to go", || {
        let left = sandbox.aws("efs:DescribeFileSystems", json!({}))["FileSystems"].take();
        (left == json!([])).then_some(()).ok_or(left.to_string())
    });
    let ds = delete_record(life, "DS");

    let lost = ["Namespace one is gone", "the file system is gone"];
    let drift = life.run_preview(&[id, "--repair"]).exits(1).stdout;
    assert_mentions(&drift, &lost);
    let mark = life.mark();
    assert_mentions(&life.broker.cli(&["repair", id]).exits(1).stdout, &lost);
    life.instance.update_request(json!({})).send().has(202);
    assert_mentions(&life.instance.wait_until_failed(), &lost);
    // What does not depend on them is fixed all the same.
    let done = life.since(&mark);
    assert_eq!(done.operations(), ["ChangeResourceRecordSets"].into());
    assert_eq!(done.kubernetes_writes, [""; 0]);
    assert_eq!(record(life, "DS"), Some(ds));

    life.update(json!({"namespaces": ["two"], "efs": false}));
    life.assert_no_drift();
}
