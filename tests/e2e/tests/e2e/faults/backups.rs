//! Last backups and restores under faults. Each life starts from the one before it.

use std::collections::BTreeSet;

use eks_broker_e2e::{Instance, Plan};
use serde_json::json;

use super::modes::{self, Holds};
use super::operation::Operation;
use super::rig::Rig;
use crate::backups::{assert_is_filled, fill, undoing};

const CLASSES: [&str; 2] = ["ebs-sc", "efs-sc"];

/// With no daily backups, so that the deletion must make the vault, the role and the bucket too.
fn filled(rig: &mut Rig, classes: &[&str]) -> Instance {
    let instance = rig.instance();
    instance.provision(json!({"efs": true, "backup_retention_days": 0})).has(202);
    instance.wait_until_succeeded();
    fill(&rig.sandbox, &instance, classes);
    instance
}

fn delete_and_restore(plan: Plan, classes: &[&str], modes: &[fn(&mut Operation)]) {
    let mut rig = Rig::new(plan);
    let mut instance = filled(&mut rig, classes);
    for mode in modes {
        mode(&mut rig.deprovision(&instance));
        rig.assert_no_trace();
        let undo = undoing(&instance.poll().description);
        instance = rig.instance();
        mode(&mut rig.operation(&instance, instance.provision_request(undo)));
        assert_is_filled(&instance, classes);
    }
    instance.delete();
    // A job that is asked for again with its token is the same job.
    let jobs = |operation| {
        let calls = rig.sandbox.changes_by(operation).into_iter();
        BTreeSet::from_iter(calls.map(|call| call.params["IdempotencyToken"].to_string())).len()
    };
    assert_eq!(jobs("StartBackupJob"), (modes.len() + 1) * classes.len());
    assert_eq!(jobs("StartRestoreJob"), modes.len());
    rig.assert_all_expires();
}

#[test]
fn data_outlasts_kills_and_lost_replies() {
    let modes = [modes::kill_before_each_reply, modes::lose_each_reply];
    delete_and_restore(Plan::MANAGED_NODES, &CLASSES, &modes);
}

#[test]
fn data_outlasts_denials_and_unknown_errors() {
    let modes = [modes::deny_each_step, modes::surprise_each_call];
    delete_and_restore(Plan::MANAGED_NODES, &CLASSES, &modes);
}

#[test]
fn files_on_fargate_outlast_an_unreliable_aws_and_steps_that_are_held_back() {
    let hold_back = |operation: &mut Operation| Holds::new(false).hold_back_each_step(operation);
    delete_and_restore(Plan::FARGATE, &["efs-sc"], &[modes::make_aws_unreliable, hold_back]);
}

#[test]
fn a_restore_that_fails_or_is_deleted_midway_leaves_its_backup_and_nothing_else() {
    let mut rig = Rig::new(Plan::MANAGED_NODES);
    let source = filled(&mut rig, &CLASSES);
    source.delete();
    let undo = undoing(&source.poll().description);

    let midway = rig.instance();
    let started = rig.sandbox.hold_after("StartRestoreJob");
    midway.provision(undo.clone()).has(202);
    started.wait_until_holding();
    midway.deprovision().has(202);
    started.lift_and_drop();
    midway.wait_until_succeeded();
    rig.assert_no_trace();

    rig.sandbox.post("backup/failures", json!({"job": "restore", "message": "It broke."}));
    let restored = rig.instance();
    restored.provision(undo).has(202);
    let advice = restored.wait_until_it_says("It broke");
    rig.sandbox.delete("backup/failures", json!({}));
    let partial = advice.split("--file-system-id ").nth(1).unwrap().split(' ').next();
    rig.sandbox.aws("efs:DeleteFileSystem", json!({"FileSystemId": partial}));
    restored.wait_until_succeeded();
    assert_is_filled(&restored, &CLASSES);
    restored.delete();
    rig.assert_all_expires();
}
