//! `log_retention_days` and `retain_logs`.

use eks_broker_e2e::{
    Broker, BrokerSettings, Instance, Json, Pak, Sandbox, assert_mentions, wait_for,
};
use serde_json::{Value, json};

use super::{AUDITED, PLAIN};
use crate::faults::modes::lose_each_reply;
use crate::faults::operation::Operation;

/// The retention and the tags of the control plane's group, and of the workloads'.
fn groups(sandbox: &Sandbox, instance: &Instance) -> Vec<(Value, Value)> {
    let prefix = json!({"logGroupNamePrefix": format!("/aws/eks/{}/", instance.cluster_name())});
    let listed = sandbox.aws("logs:DescribeLogGroups", prefix);
    let read = |group: &Value| {
        let arn = json!({"resourceArn": group["logGroupArn"]});
        let tags = sandbox.aws("logs:ListTagsForResource", arn)["tags"].take();
        (group["retentionInDays"].clone(), tags)
    };
    listed["logGroups"].items().iter().map(read).collect()
}

#[track_caller]
pub fn assert_kept(sandbox: &Sandbox, instance: &Instance, days: u16, retain: &str) {
    let groups = groups(sandbox, instance);
    assert_eq!(groups.len(), 2);
    for (retention, tags) in groups {
        assert_eq!((retention, tags["eks-broker:retain"].text()), (json!(days), retain));
    }
}

/// Builds all that needs no control plane.
fn provision(
    sandbox: &Sandbox,
    broker: &mut Broker,
    instance: &Instance,
    mode: fn(&mut Operation),
) {
    let request = instance.provision_request(json!({}));
    let context = json!({"instance_name": instance.plan.id});
    let mut provision =
        Operation::new(sandbox, broker, instance, request.field("context", context));
    provision.stop_short_of_a_cluster();
    mode(&mut provision);
    provision.end();
}

fn wait_for_the_sweep(broker: &Broker, instance: &Instance) {
    wait_for("the sweep", || {
        let shown = broker.show(&instance.id);
        let latest = &shown["history"][0];
        let swept = latest["kind"] == "sweep" && latest["state"] == "succeeded";
        swept.then_some(()).ok_or_else(|| latest.to_string())
    });
}

#[test]
fn retained_logs_outlast_the_deletion_its_sweep_and_a_later_instance_of_the_same_id() {
    let sandbox = Sandbox::start();
    let audited = json!({"retain_logs": true, "log_retention_days": 365, "secrets_key": true});
    let pak = Pak::offering(&[(PLAIN, json!({})), (AUDITED, audited)]);
    let settings = BrokerSettings::new(&sandbox).set("EKS_BROKER_PAK", pak.path());
    let mut broker = settings.set("EKS_BROKER_LOG_LEVEL", "debug").start();
    let first = broker.instance(AUDITED);
    let cluster = first.cluster_name();
    let names = ["cluster", "workloads"].map(|purpose| format!("/aws/eks/{cluster}/{purpose}"));

    provision(&sandbox, &mut broker, &first, lose_each_reply);
    assert_eq!(sandbox.changes_by("CreateKey").len(), 3);
    let key = json!({"KeyId": format!("alias/{cluster}-secrets")});
    let key = sandbox.aws("kms:DescribeKey", key)["KeyMetadata"]["Arn"].take();
    let creation = sandbox.calls().into_iter().find(|call| call.operation == "CreateCluster");
    let wanted = json!([{"resources": ["secrets"], "provider": {"keyArn": key}}]);
    assert_eq!(creation.unwrap().params["encryptionConfig"], wanted);

    // As when someone deletes the control plane's group, and EKS makes it again.
    sandbox.aws("logs:DeleteLogGroup", json!({"logGroupName": names[0]}));
    sandbox.aws("logs:CreateLogGroup", json!({"logGroupName": names[0]}));
    let deletion = first.deprovision_request();
    let mut deletion = Operation::new(&sandbox, &mut broker, &first, deletion);
    lose_each_reply(&mut deletion);
    assert_mentions(&deletion.poll().description, &[&names[0], &names[1]]);
    wait_for_the_sweep(&broker, &first);
    assert_kept(&sandbox, &first, 365, "true");
    let retained = groups(&sandbox, &first);

    let listed = broker.cli(&["orphans", "--json"]).succeeds().json();
    assert_eq!(listed["orphans"], json!([]));
    assert_eq!(listed["retained_logs"].only()["resources"].each("id"), names);
    let text = broker.cli(&["orphans"]).succeeds().stdout;
    assert_mentions(&text, &["No orphans.", "retained", &names[0], &first.id]);
    let refusal = broker.cli(&["orphans", "--delete", &cluster, "--yes"]);
    assert_mentions(&refusal.exits(1).stderr, &["no orphan", "delete-log-group"]);

    sandbox.delete("faults", json!({}));
    let second = broker.instance(PLAIN).with_id(&first.id);
    provision(&sandbox, &mut broker, &second, |provision| {
        provision.start();
        provision.wait_until_succeeded();
    });
    second.delete();
    // They have newer events now, so their time counts from the second deletion.
    let since = |tags: &mut Value| tags["eks-broker:retained-since"].take().text().to_owned();
    for (mut now, mut before) in groups(&sandbox, &second).into_iter().zip(retained) {
        assert!(since(&mut now.1) >= since(&mut before.1));
        assert_eq!(now, before);
    }
    let kept: Vec<Value> = sandbox.get("kept");
    assert_eq!(Value::from(kept).each("id"), names);
    sandbox.assert_clean();

    let expired = json!({"eks-broker:retained-since": "2020-01-01T00:00:00Z"});
    let listed = sandbox.aws("logs:DescribeLogGroups", json!({"logGroupNamePrefix": names[0]}));
    let arn = &listed["logGroups"].only()["logGroupArn"];
    sandbox.aws("logs:TagResource", json!({"resourceArn": arn, "tags": expired}));
    broker.set("EKS_BROKER_SETTLE_TIME", "10ms");
    broker.restart();
    wait_for("the expired group to go", || match sandbox.get::<Value>("kept") {
        kept if kept.each("id") == [&names[1]] => Ok(()),
        kept => Err(kept.to_string()),
    });
}

#[test]
fn a_plan_can_let_its_logs_go_with_the_instance() {
    let sandbox = Sandbox::start();
    let pak = Pak::offering(&[(PLAIN, json!({"retain_logs": false}))]);
    let settings = BrokerSettings::new(&sandbox).set("EKS_BROKER_PAK", pak.path());
    let mut broker = settings.set("EKS_BROKER_LOG_LEVEL", "debug").start();
    let instance = broker.instance(PLAIN);
    provision(&sandbox, &mut broker, &instance, |provision| {
        provision.start();
        provision.wait_until_succeeded();
    });
    assert_kept(&sandbox, &instance, 180, "false");
    instance.delete();
    assert_eq!(groups(&sandbox, &instance), []);
    sandbox.assert_clean();
}
