//! What preflight and `doctor` say of a VPC that a plan names, and of the quotas.

use eks_broker_e2e::{BrokerSettings, Json, Pak, Plan, Sandbox, assert_mentions, run};
use serde_json::{Value, json};

use super::shared_vpc::{SharedVpc, tagged};

const PLAN: Plan = Plan::FARGATE;

fn offering(sandbox: &Sandbox, network: &Value) -> (Pak, BrokerSettings) {
    let pak = Pak::offering(&[(PLAN, json!({"compute": "fargate", "network": network}))]);
    let settings = BrokerSettings::new(sandbox).set("EKS_BROKER_PAK", pak.path());
    (pak, settings)
}

#[track_caller]
fn assert_doctor(sandbox: &Sandbox, network: &Value, status: i32, words: &[&str]) {
    let (_pak, settings) = offering(sandbox, network);
    let report = run(settings.granted().command().arg("doctor"));
    assert_mentions(&report.exits(status).stdout, words);
}

#[test]
fn an_unfit_vpc_is_refused_with_each_cause_and_its_fix_before_anything_is_made() {
    // Its third zone is one that EKS does not support.
    let sandbox = Sandbox::start_with(&["--region", "us-east-1"]);
    let vpc = SharedVpc::new(&sandbox);
    let with = |field: &str, value: Value| {
        let mut setting = vpc.setting();
        setting[field] = value;
        setting
    };
    let refused = |network: Value, words: &[&str]| assert_doctor(&sandbox, &network, 1, words);
    let private = |second: &str| with("private_subnet_ids", json!([vpc.private[0], second]));

    let tags = tagged("vpc", &[("eks-broker:cluster", "k8s-0123456789abcdef")]);
    let another = json!({"CidrBlock": "10.0.0.0/16", "TagSpecifications": tags});
    let another = sandbox.aws("ec2:CreateVpc", another)["Vpc"]["VpcId"].take();
    let elsewhere = json!({"VpcId": another, "CidrBlock": "10.0.0.0/24"});
    let elsewhere = sandbox.aws("ec2:CreateSubnet", elsewhere)["Subnet"]["SubnetId"].take();

    sandbox.post("settings", json!({"quotas": {"ec2.vpcs": 3}}));
    let fit = ["3 of 3 VPCs are in use; no plan takes any", "is fit for one"];
    assert_doctor(&sandbox, &vpc.setting(), 0, &fit);
    let addresses = "3 of 5 Elastic IPs are in use, and a new cluster needs up to 3";
    refused(json!({"nat_per_zone": true}), &["FAILED  VPC quota", addresses]);

    refused(with("vpc_id", json!("vpc-12345678")), &["no such VPC"]);
    refused(with("vpc_id", another.clone()), &["k8s-0123456789abcdef", "will delete"]);
    refused(
        with("public_subnet_ids", json!([elsewhere, "subnet-12345678"])),
        &[&format!("is in {}", another.text()), "subnet-12345678 is not in"],
    );
    refused(private(&vpc.subnet("c", "4.0/24")), &["use1-az3", "EKS does not"]);
    refused(private(&vpc.subnet("a", "5.0/24")), &["both in us-east-1a"]);
    let small = vpc.subnet("d", "6.0/28");
    vpc.table_for(std::slice::from_ref(&small));
    refused(
        private(&small),
        &["reach pods in us-east-1d", "no working route", "11 free addresses"],
    );
    let mut swapped = with("private_subnet_ids", json!(vpc.public));
    swapped["public_subnet_ids"] = json!(vpc.private);
    refused(swapped, &["listed as private", "does not route 0.0.0.0/0 to an internet"]);
    refused(with("service_cidr", json!("10.48.0.0/12")), &["10.50.0.0/16, which overlaps"]);

    // A way to all private addresses hides no Service, but one to a peer in their range does.
    let nat = vpc.describe("NatGateways")[0]["NatGatewayId"].take();
    vpc.route(&vpc.table, "172.16.0.0/12", "NatGatewayId", nat.text());
    assert_doctor(&sandbox, &vpc.setting(), 0, &fit);
    vpc.route(&vpc.table, "172.20.8.0/24", "NatGatewayId", nat.text());
    assert_doctor(&sandbox, &with("service_cidr", json!("10.60.0.0/16")), 0, &fit);

    vpc.set_dns_hostnames(false);
    let (_pak, settings) = offering(&sandbox, &vpc.setting());
    let broker = settings.start();
    let before = sandbox.leftovers();
    let instance = broker.create(PLAN, json!({}));
    let words = ["step existing-vpc", "--enable-dns-hostnames", "172.20.8.0/24", "service_cidr"];
    assert_mentions(&instance.wait_until_failed(), &words);
    instance.delete();
    assert!(sandbox.calls().iter().all(|call| !call.changing));
    assert_eq!(sandbox.leftovers(), before);
}
