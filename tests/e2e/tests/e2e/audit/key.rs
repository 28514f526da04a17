//! `secrets_key`.

use eks_broker_e2e::{Json, assert_mentions};
use serde_json::{Value, json};

use super::{AUDITED, PLAIN, logs, moving};
use crate::faults::operation::FOR_GOOD;
use crate::updates::life::Life;

/// The key that EKS says it uses.
fn key(life: &Life) -> Value {
    json!({"KeyId": life.account().cluster["encryptionConfig"].only()["provider"]["keyArn"]})
}

fn state(life: &Life) -> Value {
    life.sandbox.aws("kms:DescribeKey", key(life))["KeyMetadata"]["KeyState"].take()
}

/// The broker is also killed before it hears that EKS has begun.
pub fn assert_it_outlasts_an_update_that_fails_and_is_taken_back(life: &mut Life) {
    let sandbox = life.sandbox;
    assert_eq!(life.account().cluster["encryptionConfig"], Value::Null);
    let mut listed = life.preview(&["-p", AUDITED.id]);
    let mark = life.mark();
    // An update that fails leaves the record as it was.
    listed.retain(|change| change.step != "record");
    let reply = sandbox.hold_after("AssociateEncryptionConfig");
    let cleanup = sandbox.fault(json!({
        "action": "error", "operation": "ListAccessEntries", "code": FOR_GOOD,
        "spare": ["ownership", "former-brokers"],
    }));
    moving(life, AUDITED).send().has(202);
    reply.wait_until_holding();
    life.broker.restart();
    reply.lift_and_drop();
    assert_mentions(&life.instance.wait_until_failed(), &[FOR_GOOD]);
    cleanup.lift();
    life.since(&mark).assert_is(&listed);
    let rotation = sandbox.aws("kms:GetKeyRotationStatus", key(life));
    assert_eq!(rotation["KeyRotationEnabled"], true);

    life.update(json!({})).assert_includes("destroy", "access entry");
    assert_eq!(state(life), "Enabled");
    logs::assert_kept(sandbox, &life.instance, 365, "false");
}

pub fn assert_it_cannot_be_turned_off(life: &Life) {
    let refusal = moving(life, PLAIN).send().has(422);
    refusal.mentions(&["secrets_key", "EKS cannot take a key off"]);
}

pub fn assert_a_repair_restores_it_and_never_makes_another(life: &Life) {
    let sandbox = life.sandbox;
    let repair = ["repair", &life.instance.id];
    let keys_made = sandbox.changes_by("CreateKey").len();
    sandbox.aws("kms:ScheduleKeyDeletion", key(life));
    life.broker.cli(&repair).succeeds();
    assert_eq!(state(life), "Enabled");

    // The sandbox never finishes a deletion. With no alias, such a key is as good as gone.
    let alias = format!("alias/{}-secrets", life.instance.cluster_name());
    sandbox.aws("kms:DeleteAlias", json!({"AliasName": alias}));
    sandbox.aws("kms:ScheduleKeyDeletion", key(life));
    let said = life.broker.cli(&repair).exits(1);
    assert_mentions(&(said.stdout + &said.stderr), &[&alias, "is gone"]);
    assert_eq!(sandbox.changes_by("CreateKey").len(), keys_made);

    sandbox.aws("kms:CancelKeyDeletion", key(life));
    sandbox.aws("kms:EnableKey", key(life));
    let target = key(life)["KeyId"].take();
    sandbox.aws("kms:CreateAlias", json!({"AliasName": alias, "TargetKeyId": target}));
}
