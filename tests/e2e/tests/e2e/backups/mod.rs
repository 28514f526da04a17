//! Backups and restores. `containers::restores` has the proof with real files.

mod daily;
mod last;
mod restores;

use eks_broker_e2e::{Broker, Instance, Json, Sandbox, State, wait_for};
use serde_json::{Value, json};

use crate::ingress_rules::Ingress;
use crate::storage::mount;

const PASSWORD: &str = "marker-tenant-secret-81d2";
/// The same, in base64.
const ENCODED: &str = "bWFya2VyLXRlbmFudC1zZWNyZXQtODFkMg==";

/// A Secret, an Ingress, and in `default` a pod and a claim for each class, named after it.
pub fn fill(sandbox: &Sandbox, instance: &Instance, classes: &[&str]) {
    let (_, key) = instance.bind(json!({}));
    let tenant = key.kubectl();
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"},
        "stringData": {"password": PASSWORD},
    });
    tenant.create(&secret).succeeds();
    Ingress::new(&format!("app.{}", key.domain_name)).create(&tenant);
    let platform = sandbox.kubectl(&instance.cluster_name());
    for class in classes {
        mount(&tenant, &platform, class, Some(*class).filter(|it| *it == "efs-sc"));
    }
}

/// What [`fill`] made is in the instance, with each claim on a restored volume that its pod mounts.
#[track_caller]
pub fn assert_is_filled(instance: &Instance, classes: &[&str]) {
    let (_, key) = instance.bind(json!({}));
    let tenant = key.kubectl();
    assert_eq!(tenant.get("secret login")["data"]["password"], ENCODED);
    let host = tenant.get("ingress app")["spec"]["rules"][0]["host"].take();
    assert_eq!(host, format!("app.{}", key.domain_name));
    for class in classes {
        tenant.run(&format!("wait pod/{class} --for=condition=Ready --timeout=2m")).succeeds();
        let volume = tenant.get(&format!("pvc {class}"))["spec"]["volumeName"].take();
        assert!(volume.text().starts_with("restored-"), "{volume}");
    }
}

/// The parameters of the command that a deletion's last message gives.
#[track_caller]
pub fn undoing(message: &str) -> Value {
    let (_, command) = message.split_once("To undo this: cf create-service ").expect(message);
    serde_json::from_str(command.split('\'').nth(1).unwrap()).unwrap()
}

/// Gives the last message.
#[track_caller]
pub fn delete(instance: &Instance) -> String {
    let operation = instance.deprovision().has(202).operation();
    instance.poll_request().query("operation", &operation).poll_until(State::Succeeded)
}

/// Newest first.
#[track_caller]
fn listed(broker: &Broker, instance: &Instance) -> Vec<Value> {
    broker.cli(&["backups", &instance.id, "--json"]).succeeds().json().items().to_vec()
}

/// `fs` or `vol`, for each resource that a backup holds.
fn holds(backup: &Value) -> Vec<&str> {
    backup["resources"].texts().iter().map(|id| id.split('-').next().unwrap()).collect()
}

fn pass_days(sandbox: &Sandbox, days: u32) {
    sandbox.post("backup/days", json!({"days": days}));
}

/// What is kept on purpose, but for logs.
pub fn kept(sandbox: &Sandbox) -> Vec<Value> {
    let mut kept: Vec<Value> = sandbox.get("kept");
    kept.retain(|it| it["service"] != "logs");
    kept
}

/// Passes the longest default retention, and waits until no more is left than before, when all
/// that backups need was kept on purpose. The broker is of no use for operations afterwards.
#[track_caller]
pub fn assert_all_expires(sandbox: &Sandbox, broker: &mut Broker) {
    assert!(!kept(sandbox).is_empty());
    let others = sandbox.leftovers();
    sandbox.post("backup/days", json!({"days": 32, "schedule": false}));
    // It looks for what has expired once in many settling times.
    broker.set("EKS_BROKER_SETTLE_TIME", "10ms");
    broker.restart();
    wait_for("all that the backups needed to go", || match sandbox.leftovers() {
        left if left == others => Ok(()),
        left => Err(format!("{left:?}")),
    });
    assert_eq!(kept(sandbox), [Value::Null; 0]);
    assert_eq!(broker.cli(&["backups", "--json"]).succeeds().json(), json!([]));
}
