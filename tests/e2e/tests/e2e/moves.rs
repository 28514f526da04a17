//! A broker whose IAM principal, egress address or region is no longer what it was.

use eks_broker_e2e::{Broker, Json, Plan, Sandbox, assert_mentions};
use serde_json::json;

use crate::account::Account;

const ROLE: &str = "successor";

fn become_a_new(kind: &str, name: &str, sandbox: &Sandbox, broker: &mut Broker) {
    let principal = json!({"name": name, "path": "/moved/", "kind": kind});
    let keys = sandbox.post("principals", principal);
    broker.set("AWS_ACCESS_KEY_ID", keys["access_key_id"].text());
    broker.set("AWS_SECRET_ACCESS_KEY", keys["secret_access_key"].text());
    let token = keys["session_token"].as_str();
    broker.set("AWS_SESSION_TOKEN", token.unwrap_or_default());
}

/// The sandbox never contacts the address: it only compares it with a cluster's list.
fn move_to(address: &str, sandbox: &Sandbox, broker: &mut Broker) {
    sandbox.post("settings", json!({"caller_address": address}));
    broker.set("EKS_BROKER_EGRESS_CIDRS", &format!("{address}/32"));
}

#[test]
fn a_broker_fixes_its_access_as_a_new_principal_or_address_and_does_nothing_in_a_new_region() {
    let sandbox = Sandbox::start();
    let mut broker = Broker::start(&sandbox);
    let nodes = sandbox.hold_before("CreateNodegroup");
    let instance = broker.create(Plan::MANAGED_NODES, json!({}));
    nodes.wait_until_holding();

    // In the middle of a provision, with a second setting to put right. EKS takes one change at
    // a time, and refuses one that changes nothing.
    broker.kill();
    nodes.lift_and_drop();
    let no_audit = json!({"clusterLogging": [{"types": ["audit"], "enabled": false}]});
    let update = json!({"name": instance.cluster_name(), "logging": no_audit});
    sandbox.aws("eks:UpdateClusterConfig", update);
    become_a_new("role", ROLE, &sandbox, &mut broker);
    move_to("52.10.20.31", &sandbox, &mut broker);
    let reply = sandbox.hold_after("UpdateClusterConfig");
    broker.restart();
    reply.wait_until_holding();
    broker.restart();
    reply.lift_and_drop();
    instance.wait_until_succeeded();
    let account = Account::of(&sandbox, &instance);
    let admitted = &account.cluster["resourcesVpcConfig"]["publicAccessCidrs"];
    assert_eq!(admitted.texts(), ["52.10.20.31/32"]);
    account.assert_all_five_logs_are_kept_180_days();

    // Made again under its name, the role has an access entry that looks right and is dead.
    sandbox.delete_role(ROLE);
    become_a_new("role", ROLE, &sandbox, &mut broker);
    broker.restart();
    let (binding, credentials) = instance.bind(json!({}));
    credentials.kubectl().get("pods");

    become_a_new("user", "by-hand", &sandbox, &mut broker);
    move_to("52.10.20.32", &sandbox, &mut broker);
    broker.restart();
    binding.delete();
    credentials.kubectl().assert_unauthorized();

    let home = &sandbox.env()["AWS_REGION"];
    let fix = ["AWS_REGION", home, "us-east-2"];
    broker.set("AWS_REGION", "us-east-2");
    broker.restart();
    let calls = sandbox.call_count();
    let bind = instance.binding().bind_request(json!({}));
    let refused = bind.without_query("accepts_incomplete").send();
    assert_mentions(refused.description(), &fix);
    instance.deprovision().has(202);
    assert_mentions(&instance.wait_until_it_says("blocked"), &fix);
    let since = sandbox.calls_after(calls);
    assert!(since.iter().all(|call| !call.changing), "{since:#?}");

    broker.set("AWS_REGION", home);
    broker.restart();
    instance.wait_until_succeeded();
    sandbox.assert_clean();
}
