//! The steps of `network` under faults, short of a control plane.

use std::collections::BTreeSet;

use eks_broker_e2e::{Instance, Json, Pak, Plan, Sandbox};
use serde_json::json;

use super::modes::{self, Refuse};
use super::operation::Operation;
use super::rig::Rig;
use crate::network::shared_vpc::SharedVpc;

const PLAN: Plan = Plan::MANAGED_NODES;

fn provision_short(rig: &mut Rig, mode: fn(&mut Operation)) -> Instance {
    let instance = rig.instance();
    let mut provision = rig.provision(&instance);
    provision.stop_short_of_a_cluster();
    mode(&mut provision);
    provision.end();
    instance
}

#[test]
fn a_vpc_with_a_gateway_in_each_zone_outlasts_lost_replies_and_kills() {
    let sandbox = Sandbox::start();
    sandbox.post("settings", json!({"quotas": {"ec2.elastic_ips": 9}}));
    let network = json!({"cidr": "192.168.4.0/22", "nat_per_zone": true});
    let pak = Pak::offering(&[(PLAN, json!({"network": network}))]);
    let mut rig = Rig::offering(sandbox, &pak, PLAN, Vec::new());

    let instance = provision_short(&mut rig, modes::lose_each_reply);
    let tables = rig.sandbox.aws("ec2:DescribeRouteTables", json!({}));
    let routes = tables["RouteTables"].items().iter();
    let routes = routes.flat_map(|table| table["Routes"].items());
    let gateways: BTreeSet<_> = routes.filter_map(|r| r["NatGatewayId"].as_str()).collect();
    // The neighbour has three too.
    assert_eq!(gateways.len(), 6);
    let subnets = rig.sandbox.changes_by("CreateSubnet");
    assert!(subnets.iter().all(|call| call.params["CidrBlock"].text().starts_with("192.168.")));
    modes::kill_before_each_reply(&mut rig.deprovision(&instance));
    rig.assert_no_trace();
}

#[test]
fn a_cluster_in_an_existing_vpc_outlasts_an_unreliable_aws_and_each_failed_call_of_its_delete() {
    let sandbox = Sandbox::start();
    let vpc = SharedVpc::new(&sandbox);
    vpc.add_workload("database", &[("team", "data")]);
    let pak = Pak::offering(&[(PLAN, json!({"network": vpc.setting()}))]);
    let shared = vpc.ids();
    let mut rig = Rig::offering(sandbox, &pak, PLAN, shared);

    let instance = provision_short(&mut rig, modes::make_aws_unreliable);
    let mut failed = BTreeSet::new();
    while modes::fail_another_call(&mut rig.deprovision(&instance), Refuse::ReadsToo, &mut failed) {
    }
    assert!(failed.contains("remove-target-groups DescribeTags"), "{failed:?}");
    rig.assert_no_trace();
}
