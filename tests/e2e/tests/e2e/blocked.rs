//! What an operator can fix blocks an operation, which goes on once it is fixed.

use eks_broker_e2e::{Broker, BrokerSettings, Plan, Sandbox, assert_mentions};
use serde_json::json;

#[test]
fn a_quota_or_a_denial_is_named_and_the_operation_goes_on_once_it_is_fixed() {
    let sandbox = Sandbox::start();
    let broker = Broker::start(&sandbox);
    let set_quota = |name: &str, most: u32| {
        sandbox.post("settings", json!({"quotas": {name: most}}));
    };
    // Each of these needs the one before, so they are met in turn.
    let quotas = [
        ("ec2.vpcs", "ec2:CreateVpc", "VpcLimitExceeded"),
        ("ec2.internet_gateways", "ec2:CreateInternetGateway", "InternetGatewayLimitExceeded"),
        ("ec2.nat_gateways_per_zone", "ec2:CreateNatGateway", "NatGatewayLimitExceeded"),
    ];
    for (name, ..) in quotas {
        set_quota(name, 0);
    }
    sandbox.hold_before("CreateCluster");
    let instance = broker.create(Plan::FARGATE, json!({}));
    for (name, action, code) in quotas {
        let said = instance.wait_until_it_says(code);
        assert_mentions(&said, &["blocked", action, "Service Quotas"]);
        set_quota(name, 5);
    }

    // A denied list must not pass for an empty one.
    let denial = sandbox.fault(json!({"action": "deny", "operation": "ListRoles"}));
    instance.deprovision().has(202);
    let said = instance.wait_until_it_says("iam:ListRoles was denied");
    assert_mentions(&said, &["blocked", "IAM principal"]);
    denial.lift();
    instance.wait_until_succeeded();
    sandbox.assert_clean();
}

#[test]
fn an_operation_that_stays_blocked_past_the_limit_fails_with_the_cause() {
    let sandbox = Sandbox::start();
    let broker = BrokerSettings::new(&sandbox).set("EKS_BROKER_BLOCKED_LIMIT", "2s").start();
    sandbox.post("settings", json!({"quotas": {"ec2.vpcs": 0}}));
    let instance = broker.create(Plan::FARGATE, json!({}));
    assert_mentions(&instance.wait_until_failed(), &["blocked for too long", "VpcLimitExceeded"]);
    instance.delete();
    sandbox.assert_clean();
}
