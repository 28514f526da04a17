//! The backup that comes before a deletion, or before an update that drops data.

use eks_broker_e2e::{
    Broker, BrokerSettings, Instance, Json, Plan, Sandbox, assert_mentions, wait_for,
};
use serde_json::{Value, json};

use super::{assert_is_filled, delete, fill, holds, kept, listed, pass_days, undoing};
use crate::privileges::ONLY_FOR_A_RESTORE;
use crate::storage::mount;

#[test]
fn a_failed_one_blocks_the_deletion_until_it_is_waived() {
    let sandbox = Sandbox::start();
    let broker = Broker::start(&sandbox);
    let parameters = json!({"efs": true, "namespaces": ["old"], "backup_retention_days": 0});
    let instance = broker.create(Plan::MANAGED_NODES, parameters);
    instance.wait_until_succeeded();
    fill(&sandbox, &instance, &["ebs-sc"]);
    let refusal = broker.cli(&["backups", &instance.id, "--waive", "--yes"]).exits(1);
    assert_mentions(&refusal.stderr, &["No deletion or update is running"]);
    assert_an_update_saves_what_it_drops(&sandbox, &broker, &instance);

    // The key must outlast the deletion all the same.
    let alias = format!("alias/{}-storage", instance.cluster_name());
    sandbox.aws("kms:DeleteAlias", json!({"AliasName": alias}));
    sandbox.post("backup/failures", json!({"job": "backup", "message": "It broke."}));
    let mark = sandbox.call_count();
    instance.deprovision().has(202);
    let blocked = instance.wait_until_it_says("It broke");
    assert_mentions(&blocked, &["blocked", "Nothing is destroyed", "--waive"]);
    let changes = sandbox.calls_after(mark).into_iter().filter(|call| call.changing);
    for call in changes {
        assert_eq!(call.step.as_deref(), Some("last-backup"), "{call:?}");
    }

    broker.cli(&["backups", &instance.id, "--waive", "--yes"]).succeeds();
    let message = instance.wait_until_succeeded();
    assert_mentions(&message, &["Its last backup was waived by"]);
    assert_mentions(undoing(&message)["restore_from"].text(), &["-update-"]);
    sandbox.assert_clean();
}

/// A claim that is deleted leaves its files, if only until the file system goes.
fn assert_an_update_saves_what_it_drops(sandbox: &Sandbox, broker: &Broker, instance: &Instance) {
    let platform = sandbox.kubectl(&instance.cluster_name());
    mount(&platform, &platform, "files", Some("efs-sc"));
    platform.run("delete pod/files pvc/files").succeeds();
    let failing = json!({"job": "backup", "resource_type": "EFS", "message": "Not today."});
    sandbox.post("backup/failures", failing);
    instance.update_request(json!({"efs": false, "namespaces": []})).send().has(202);
    instance.wait_until_it_says("Not today");
    assert_eq!(platform.get("namespace old")["status"]["phase"], "Active");
    sandbox.aws("efs:DescribeFileSystems", json!({}))["FileSystems"].only();

    sandbox.delete("backup/failures", json!({}));
    let message = instance.wait_until_succeeded();
    let backup = Value::from(listed(broker, instance)).only().clone();
    assert_mentions(&message, &[backup["id"].text()]);
    assert_eq!([&backup["kind"], &backup["state"]], ["update", "complete"]);
    assert_eq!(holds(&backup), ["fs", "vol"]);
    assert_eq!(sandbox.aws("efs:DescribeFileSystems", json!({}))["FileSystems"], json!([]));
}

#[test]
fn with_the_api_down_the_volumes_are_saved_with_the_latest_daily_objects() {
    let sandbox = Sandbox::start();
    let mut broker = Broker::start(&sandbox);
    let instance = broker.create(Plan::MANAGED_NODES, json!({"subdomain": "team", "efs": true}));
    instance.wait_until_succeeded();
    fill(&sandbox, &instance, &["ebs-sc"]);
    let platform = sandbox.kubectl(&instance.cluster_name());
    let closed = json!([{"op": "remove", "path": "/spec/ingress"}]);
    platform
        .run(&format!("patch networkpolicy eks-broker-default --type json -p {closed}"))
        .succeeds();
    pass_days(&sandbox, 1);
    let mark = sandbox.call_count();
    broker.set("EKS_BROKER_CHECK_INTERVAL", "3s");
    broker.restart();
    wait_for("the day's objects", || {
        let mut calls = sandbox.calls_after(mark).into_iter();
        let saved = calls.any(|call| call.succeeded() && call.params["Key"] == LATEST);
        saved.then_some(()).ok_or_else(String::new)
    });
    mount(&platform, &platform, "newer", None);
    mount(&platform, &platform, "newer-files", Some("efs-sc"));

    sandbox.set_api_down(&instance.cluster_name(), true);
    let message = delete(&instance);
    assert_mentions(&message, &["did not answer, so its objects were saved as of"]);
    let last = listed(&broker, &instance).remove(0);
    assert_eq!([&last["kind"], &last["state"]], ["final", "complete"]);
    assert_eq!(holds(&last), ["fs", "vol", "vol"]);

    let restored = broker.create(Plan::MANAGED_NODES, undoing(&message));
    assert_mentions(
        &restored.wait_until_succeeded(),
        &[&sandbox.domain("team"), "Any claim of efs-sc that was newer"],
    );
    assert_is_filled(&restored, &["ebs-sc"]);
    let platform = sandbox.kubectl(&restored.cluster_name());
    assert_eq!(platform.get("pvc newer")["status"]["phase"], "Bound");
    assert_eq!(platform.get("networkpolicy eks-broker-default")["spec"].get("ingress"), None);
    let used: Vec<String> = sandbox.get("iam/used");
    for action in ONLY_FOR_A_RESTORE {
        assert!(used.iter().any(|it| it == action), "nothing needs {action}");
    }
    restored.delete();
    sandbox.assert_clean();
}

const LATEST: &str = "latest/contents.json.gz";

#[test]
fn an_instance_that_never_had_data_leaves_nothing_and_waits_for_no_backup() {
    let sandbox = Sandbox::start();
    let broker = BrokerSettings::new(&sandbox).set("EKS_BROKER_CHECK_INTERVAL", "3s").start();
    for plan in [Plan::FARGATE, Plan::MANAGED_NODES] {
        let instance = broker.create(plan, json!({"efs": true, "namespaces": ["team"]}));
        instance.wait_until_succeeded();
        instance.bind(json!({}));
        pass_days(&sandbox, 2);
        assert_eq!(listed(&broker, &instance).len(), 2);
        assert_mentions(&delete(&instance), &["It leaves no backup."]);
    }
    let changes = sandbox.changes();
    assert!(changes.iter().all(|call| call.step.as_deref() != Some("last-backup")));
    assert_eq!(kept(&sandbox), [Value::Null; 0]);
    sandbox.assert_clean();
}
