//! What the broker did not expect costs no cluster, and stalls no deletion.

use eks_broker_e2e::{Broker, BrokerSettings, Plan, Sandbox, assert_mentions, wait_for};
use serde_json::json;

#[test]
fn an_unknown_error_blocks_with_its_words_and_the_limit_counts_from_then() {
    let sandbox = Sandbox::start();
    let broker = BrokerSettings::new(&sandbox).set("EKS_BROKER_BLOCKED_LIMIT", "20s").start();
    let brake = sandbox.hold_before("CreateCluster");
    let slow = sandbox.hold_before("CreateVpc");
    let instance = broker.create(Plan::FARGATE, json!({}));
    // Longer than the limit has passed before anything is blocked.
    wait_for("the operation to age", || match instance.poll().description {
        said if (21..60).any(|seconds| said.ends_with(&format!("({seconds}s)"))) => Ok(()),
        said => Err(said),
    });
    let rule = json!({"action": "error", "operation": "DescribeRouteTables", "code": "NeverHeardOf", "message": "the moon is full"});
    let unknown = sandbox.fault(rule);
    slow.lift();
    let said = instance.wait_until_it_says("blocked (");
    assert_mentions(&said, &["ec2:DescribeRouteTables", "NeverHeardOf: the moon is full"]);
    unknown.lift();
    brake.wait_until_holding();
    wait_for("the routes", || {
        let made = sandbox.changes_by("CreateRouteTable").len();
        (made == 2).then_some(()).ok_or_else(|| instance.poll().description)
    });
    instance.delete();
    brake.lift_and_drop();
    sandbox.assert_clean();
}

#[test]
fn a_create_that_lands_after_its_kind_was_removed_does_not_stall_the_deletion() {
    let sandbox = Sandbox::start();
    let broker = Broker::start(&sandbox);
    let late = sandbox.hold_before("CreateRouteTable");
    let instance = broker.create(Plan::FARGATE, json!({}));
    let brake = sandbox.hold_before("CreateCluster");
    late.wait_until_holding();

    let last = sandbox.hold_before("DeleteVpc");
    instance.deprovision().has(202);
    last.wait_until_holding();
    late.lift();
    wait_for("the route table", || {
        let made = sandbox.changes_by("CreateRouteTable");
        (!made.is_empty()).then_some(()).ok_or_else(String::new)
    });
    last.lift();
    instance.wait_until_succeeded();
    let removal = sandbox.changes_by("DeleteRouteTable").pop().unwrap();
    assert_eq!(removal.step.as_deref(), Some("remove-route-tables"));
    brake.lift_and_drop();
    sandbox.assert_clean();
}

#[test]
fn a_subdomain_that_is_made_again_waits_out_its_earlier_keys_and_blames_nobody() {
    let sandbox = Sandbox::start();
    let broker = Broker::start(&sandbox);
    let domain = sandbox.domain("team");
    let parameters = json!({"subdomain": "team"});
    let brake = sandbox.hold_before("CreateCluster");
    let first = broker.create(Plan::FARGATE, parameters.clone());
    wait_for("its certificate", || {
        let asked = sandbox.changes_by("RequestCertificate");
        (!asked.is_empty()).then_some(()).ok_or_else(|| first.poll().description)
    });
    let zone = json!({"HostedZoneId": sandbox.zone_id(&domain)});
    let soa = sandbox.aws("route53:ListResourceRecordSets", zone).to_string();
    assert!(!soa.contains(" 86400\""), "{soa}");
    sandbox.validate_with_dnspython(&domain, "SOA").succeeds();
    sandbox.post("dns/keep-keys", json!({}));
    first.delete();
    brake.lift_and_drop();

    let second = broker.create(Plan::FARGATE, parameters);
    let said = second.wait_until_it_says("keys of an earlier zone");
    assert!(!said.contains("blocked") && said.contains("more minutes"), "{said}");
    sandbox.post("dns/flush", json!({}));
    second.wait_until_succeeded();
    assert!(broker.show(&second.id)["health"]["chain_of_trust"]["broken"].is_null());
    second.delete();
    sandbox.assert_clean();
}
