//! Updates on Fargate.

use eks_broker_e2e::{Json, Plan, Sandbox, assert_mentions, repository, wait_for};
use serde_json::{Value, json};

use super::life::Life;
use super::{drift, previews};
use crate::network::nat_per_zone;
use crate::storage::mount;

#[test]
fn a_fargate_cluster_is_updated_as_previewed_and_repaired() {
    let sandbox = Sandbox::start();
    let parameters = json!({"subdomain": "team-a", "namespaces": ["spare"], "efs": true});
    let mut life = Life::start(&sandbox, &repository(), Plan::FARGATE, parameters);
    life.assert_no_drift();
    life.assert_a_rename_changes_tags_only();
    previews::assert_each_format_tells_the_same(&life);
    assert_a_namespace_goes_only_if_it_is_known_to_be_empty(&life);
    assert_the_file_system_goes_and_comes_again(&life);
    assert_no_directory_is_offered_twice(&life);
    assert_a_pod_that_missed_its_security_groups_is_replaced(&life);
    assert_a_former_brokers_access_is_drift(&life);
    nat_per_zone::assert_each_zone_gets_a_gateway_and_gives_it_up(&mut life);
    drift::assert_an_empty_update_undoes_drift(&life);
    drift::assert_checks_report_drift_and_repair_it_if_asked(&mut life);
    drift::assert_what_held_data_is_reported_and_not_made_again(&life);
    assert_deletion_protection_holds_until_it_is_lifted(&life);
    life.end();
}

fn assert_a_namespace_goes_only_if_it_is_known_to_be_empty(life: &Life) {
    let others = json!({"namespaces": ["one", "two"]});
    let (binding, credentials) = life.instance.bind(json!({"namespace": "spare"}));
    life.assert_preflight_refuses(others.clone(), &["namespace spare", "a binding"]);
    let secret = "create secret generic precious";
    credentials.kubectl().run(secret).succeeds();
    binding.delete();
    life.assert_preflight_refuses(others.clone(), &["Secret precious"]);
    life.platform.run("-n spare delete secret precious").succeeds();

    let cluster = life.instance.cluster_name();
    life.sandbox.set_api_down(&cluster, true);
    life.assert_preflight_refuses(others.clone(), &["cannot be checked"]);
    life.sandbox.set_api_down(&cluster, false);

    let volumes = life.names("persistentvolumes").len();
    let done = life.update(others);
    done.assert_includes("destroy", "Namespace spare");
    assert!(!life.has("namespace-spare") && life.has("namespace-two"));
    assert_eq!(life.names("persistentvolumes").len(), volumes + 2);
    let (binding, credentials) = life.instance.bind(json!({"namespace": "two"}));
    let policy = life.platform.get("-n two securitygrouppolicies");
    assert_eq!(policy["items"].items().len(), 1);
    credentials.kubectl().run("get pods").succeeds();
    binding.delete();
    let gone = life.instance.binding();
    let request = gone.bind_request(json!({"namespace": "spare"}));
    request.send().has(400);
}

fn assert_the_file_system_goes_and_comes_again(life: &Life) {
    let tenant = life.instance.bind(json!({})).1.kubectl();
    mount(&tenant, &life.platform, "shared", None);
    life.assert_preflight_refuses(json!({"efs": false}), &["claim default/shared"]);
    tenant.run("delete pod/shared pvc/shared").succeeds();
    life.update(json!({"efs": false, "scanning": true, "egress_cidrs": ["8.8.4.0/24"]}));
    assert!(!life.has("efs") && life.has("-scanner"));
    assert_eq!(life.names("persistentvolumes"), [""; 0]);
    let groups = life.account().in_vpc("SecurityGroups").to_string();
    assert!(groups.contains("8.8.4.0/24") && !groups.contains(":2049"));

    // With no file system, a claim that names its class stands in no update's way.
    let spec = json!({
        "storageClassName": "efs-sc",
        "accessModes": ["ReadWriteMany"],
        "resources": {"requests": {"storage": "1Gi"}},
    });
    let kind = "PersistentVolumeClaim";
    let name = json!({"name": "early"});
    let claim = json!({"apiVersion": "v1", "kind": kind, "metadata": name, "spec": spec});
    tenant.create(&claim).succeeds();
    life.update(json!({"scanning": false}));
    tenant.run("delete pvc/early").succeeds();

    life.update(json!({"efs": true}));
    mount(&tenant, &life.platform, "again", None);
    tenant.run("delete pod/again pvc/again").succeeds();
}

fn repair(life: &Life) {
    life.broker.cli(&["repair", &life.instance.id]).succeeds();
}

/// The directories of the volumes that no claim has.
fn on_offer(life: &Life) -> Vec<String> {
    let volumes = life.platform.get("persistentvolumes");
    let free = volumes["items"].items().iter().filter(|it| it["spec"]["claimRef"].is_null());
    free.map(|volume| directory(life, volume)).collect()
}

fn directory(life: &Life, volume: &Value) -> String {
    let id = json!({"AccessPointId": volume["metadata"]["name"]});
    let found = life.sandbox.aws("efs:DescribeAccessPoints", id);
    found["AccessPoints"].only()["RootDirectory"]["Path"].text().to_owned()
}

fn assert_no_directory_is_offered_twice(life: &Life) {
    // A repair may leave a released volume's place empty, so the count must not depend on one.
    for volume in life.platform.get("persistentvolumes")["items"].items() {
        if volume["spec"]["claimRef"]["name"] == "again" {
            life.platform
                .run(&format!("delete pv {}", volume["metadata"]["name"].text()))
                .succeeds();
        }
    }
    life.update(json!({}));
    let tenant = life.instance.bind(json!({})).1.kubectl();
    let stock = on_offer(life).len();
    let mut used = Vec::new();
    for loses_its_access_point in [false, true] {
        let volume = mount(&tenant, &life.platform, "private", None);
        let name = volume["metadata"]["name"].text();
        used.push(directory(life, &volume));
        tenant.run("delete pod/private pvc/private").succeeds();
        life.platform.run(&format!("delete pv {name}")).succeeds();
        if loses_its_access_point {
            life.sandbox.aws("efs:DeleteAccessPoint", json!({"AccessPointId": name}));
        }
        repair(life);
        let offered = on_offer(life);
        assert_eq!(offered.len(), stock);
        assert!(!used.iter().any(|it| offered.contains(it)), "{offered:?}");
    }
}

/// With no policy to find, the webhook passes the pod as it would if it were down.
fn assert_a_pod_that_missed_its_security_groups_is_replaced(life: &Life) {
    let run = |line: &str| life.platform.run(&format!("-n one {line}")).succeeds().stdout;
    let pod = || {
        run("rollout status deployment/web --timeout=5m");
        run("get pods --output=name")
    };
    run("delete securitygrouppolicies --all");
    run("create deployment web --image=nginx");
    let stray = pod();
    let drift = life.run_preview(&[&life.instance.id, "--repair"]).stdout;
    assert_mentions(&drift, &["without their security groups, such as one/web-"]);
    repair(life);
    wait_for("the pod to go", || match pod() {
        pods if pods.contains(&stray) => Err(pods),
        _ => Ok(()),
    });
    life.wait_until_no_drift();
    run("delete deployment web");
}

fn assert_a_former_brokers_access_is_drift(life: &Life) {
    let account = life.account();
    let entries = || account.eks("ListAccessEntries", json!({}))["accessEntries"].take();
    let before = entries();
    let trust = json!({"Version": "2012-10-17", "Statement": [
        {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "ec2.amazonaws.com"}},
    ]});
    let role = json!({"RoleName": "former", "AssumeRolePolicyDocument": trust.to_string()});
    let former = life.sandbox.aws("iam:CreateRole", role);
    let arn = &former["Role"]["Arn"];
    let cluster = life.instance.cluster_name();
    let mut tags = account.cluster["tags"].clone();
    tags["Name"] = json!(format!("{cluster}-broker"));
    account.eks("CreateAccessEntry", json!({"principalArn": arn, "tags": tags}));
    let drift = life.preview(&["--repair"]);
    assert_mentions(&drift.first().unwrap().summary, &[arn.text(), "no longer runs as"]);
    repair(life);
    assert_eq!(entries(), before);
    life.sandbox.aws("iam:DeleteRole", json!({"RoleName": "former"}));
}

fn assert_deletion_protection_holds_until_it_is_lifted(life: &Life) {
    // Only the cluster's record changes.
    let protect = |on| {
        let mark = life.mark();
        let parameters = json!({"deletion_protection": on});
        life.instance.update_request(parameters).send().has(202);
        life.instance.wait_until_succeeded();
        Vec::from_iter(life.since(&mark).calls.into_iter().map(|it| it.operation))
    };
    assert_eq!(protect(true), ["TagResource"]);
    let refusal = life.instance.deprovision().has(422);
    refusal.mentions(&["deletion_protection"]);
    assert_eq!(protect(false), ["TagResource"]);
}
