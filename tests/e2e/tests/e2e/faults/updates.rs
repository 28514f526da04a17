//! Updates under faults. The modes share one cluster, which they take there and back.

use std::collections::{BTreeMap, BTreeSet};

use eks_broker_e2e::{Instance, Plan, Request, assert_mentions};
use serde_json::{Value, json};

use super::modes::{self, Holds, Refuse};
use super::operation::{FOR_GOOD, Operation};
use super::rig::Rig;
use super::sweeping;

#[test]
fn fargate() {
    updates_outlast_each_mode(Rig::new(Plan::FARGATE));
}

#[test]
fn managed_nodes() {
    updates_outlast_each_mode(Rig::new(Plan::MANAGED_NODES));
}

fn updates_outlast_each_mode(mut rig: Rig) {
    let instance = provisioned(&mut rig);
    let mut modes: Vec<fn(&mut Operation)> =
        vec![modes::kill_before_each_reply, modes::lose_each_reply];
    if sweeping() {
        modes.extend_from_slice(&[
            modes::deny_each_step,
            |update| Holds::default().hold_back_each_step(update),
            modes::make_aws_unreliable,
        ]);
    }
    for mode in &modes {
        // In the sweep each mode meets both directions.
        for _ in 0..1 + usize::from(sweeping()) {
            let request = turn(&instance);
            let before = parameters(&instance);
            mode(&mut rig.operation(&instance, request));
            assert_ne!(parameters(&instance)["efs"], before["efs"]);
            assert_nothing_is_left_to_do(&mut rig, &instance);
        }
    }
    assert_each_change_can_fail_and_the_update_be_sent_again(&mut rig, &instance);
    assert_an_empty_update_takes_a_failed_one_back(&mut rig, &instance);

    // By then all is added and the old is still there.
    let last = match instance.plan {
        Plan::FARGATE => "DeleteSecurityGroup",
        _ => "DeleteNodegroup",
    };
    fail_at(&rig, &instance, last);
    instance.delete();
    rig.assert_no_trace();

    let mut failed = BTreeSet::new();
    let mut more = sweeping();
    while more {
        let instance = provisioned(&mut rig);
        let mut update = rig.operation(&instance, turn(&instance));
        more = modes::fail_another_call(&mut update, Refuse::Changes, &mut failed);
        instance.delete();
        rig.assert_no_trace();
    }
}

fn provisioned(rig: &mut Rig) -> Instance {
    let instance = rig.instance();
    let mut provision = rig.provision(&instance);
    provision.start();
    provision.wait_until_succeeded();
    rig.assert_no_harm();
    instance
}

fn parameters(instance: &Instance) -> Value {
    instance.fetch().has(200).body["parameters"].take()
}

/// An update that adds, changes and destroys. Sent again once it has succeeded, it goes back.
fn turn(instance: &Instance) -> Request {
    let away = parameters(instance)["efs"] == true;
    let pick = |there: &str, back: &str| json!([if away { there } else { back }]);
    let mut changes = json!({
        "efs": !away,
        "namespaces": pick("there", "back"),
        "control_plane_ingress_cidrs": pick("9.9.9.9/32", "8.8.8.8/32"),
        "ingress_cidrs": pick("9.9.9.0/24", "8.8.8.0/24"),
    });
    let mut context = json!({});
    if instance.plan == Plan::MANAGED_NODES {
        // One way the nodes are resized and renamed, and the other way replaced.
        if away {
            let max = parameters(instance)["mng_max_capacity"].as_u64();
            changes["mng_max_capacity"] = json!(max.unwrap_or(6) + 1);
            context["instance_name"] = json!(format!("renamed-{max:?}"));
        } else {
            changes["use_hardened_ami"] = json!(parameters(instance)["use_hardened_ami"] != true);
        }
    }
    instance.update_request(changes).field("context", context)
}

#[track_caller]
fn assert_nothing_is_left_to_do(rig: &mut Rig, instance: &Instance) {
    let changes = rig.sandbox.changes().len();
    update_with_no_parameters(instance);
    let more = rig.sandbox.changes().split_off(changes);
    assert!(more.is_empty(), "{more:#?}");
    rig.assert_no_harm();
}

#[track_caller]
fn update_with_no_parameters(instance: &Instance) {
    let request = instance.update_request(json!({}));
    request.without_field("context").send().has(202);
    instance.wait_until_succeeded();
}

fn assert_each_change_can_fail_and_the_update_be_sent_again(rig: &mut Rig, instance: &Instance) {
    let request = turn(instance);
    let before = parameters(instance);
    let mut failed = BTreeSet::new();
    while modes::fail_another_call(
        &mut rig.operation(instance, request.clone()),
        Refuse::Changes,
        &mut failed,
    ) {
        assert_eq!(parameters(instance), before);
    }
    println!("failed {} changes", failed.len());
    let late = "remove-file-system DeleteFileSystem";
    assert!(failed.contains(late), "{failed:?}");
    assert_nothing_is_left_to_do(rig, instance);
}

#[track_caller]
fn fail_at(rig: &Rig, instance: &Instance, operation: &str) {
    let refusal = rig.sandbox.fail(operation, FOR_GOOD);
    turn(instance).send().has(202);
    assert_mentions(&instance.wait_until_failed(), &[operation, FOR_GOOD]);
    refusal.lift();
}

fn assert_an_empty_update_takes_a_failed_one_back(rig: &mut Rig, instance: &Instance) {
    let kinds = || {
        let mut counts = BTreeMap::<_, u32>::new();
        for resource in rig.sandbox.leftovers() {
            *counts.entry((resource.service, resource.kind)).or_default() += 1;
        }
        counts
    };
    let before = kinds();
    fail_at(rig, instance, "CreateMountTarget");
    assert_ne!(kinds(), before);
    let (binding, credentials) = instance.bind(json!({"namespace": "there"}));
    credentials.kubectl().run("get pods").succeeds();
    binding.delete();
    update_with_no_parameters(instance);
    assert_eq!(kinds(), before);
    rig.assert_no_harm();
}
