use eks_broker_catalog::{IpFamily, VpcChoice};

use crate::rig_for_tests::{Preflight, Rig};
use crate::scope::Steps;

fn add(g: &mut Steps, preflight: &Preflight) {
    preflight.network(g);
}

fn nat_per_zone(rig: &mut Rig, is_on: bool) {
    let VpcChoice::Own(vpc) = &mut rig.spec.network.vpc else {
        panic!("the plan has a VPC of its own")
    };
    vpc.nat_per_zone = is_on;
}

#[test]
fn a_lost_reply_leaves_one_vpc_and_one_address() {
    let rig = Rig::start();
    let vpcs = rig.list("ec2:DescribeVpcs", "Vpcs").len();
    rig.lose_reply("CreateVpc");
    rig.lose_reply("AllocateAddress");
    rig.build(add);
    assert_eq!(rig.list("ec2:DescribeVpcs", "Vpcs").len(), vpcs + 1);
    assert_eq!(rig.list("ec2:DescribeAddresses", "Addresses").len(), 1);
    rig.tear_down();
}

#[test]
fn cleanup_releases_the_addresses_that_one_nat_gateway_does_not_need() {
    let mut rig = Rig::start();
    nat_per_zone(&mut rig, true);
    rig.build(add);
    assert!(rig.list("ec2:DescribeAddresses", "Addresses").len() > 1);
    nat_per_zone(&mut rig, false);
    rig.build(add);
    assert_eq!(rig.list("ec2:DescribeAddresses", "Addresses").len(), 1);
    rig.tear_down();
}

#[test]
fn an_ipv6_vpc_has_an_egress_only_gateway() {
    let mut rig = Rig::start();
    rig.spec.ip_family = IpFamily::Ipv6;
    rig.build(add);
    let gateways = rig.list("ec2:DescribeEgressOnlyInternetGateways", "EgressOnlyInternetGateways");
    assert_eq!(gateways.len(), 1);
    rig.tear_down();
}
