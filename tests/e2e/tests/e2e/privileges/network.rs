//! What the policies allow in a VPC that a plan names.

use std::path::Path;

use eks_broker_e2e::{Pak, Plan, Sandbox};
use serde_json::json;

use super::Governed;
use super::evaluation::Question;

#[test]
fn the_policies_let_a_cluster_into_a_plans_vpc_and_let_nothing_of_it_change() {
    let sandbox = Sandbox::start();
    let vpc = "vpc-0000000a";
    let private = "subnet-0000000a";
    let public = "subnet-0000000c";
    let network = json!({
        "vpc_id": vpc,
        "private_subnet_ids": [private, "subnet-0000000b"],
        "public_subnet_ids": [public, "subnet-0000000d"],
    });
    let pak = Pak::offering(&[(Plan::MANAGED_NODES, json!({"network": network}))]);
    let governed = Governed::set_up_for(&sandbox, Some(Path::new(pak.path())));
    let place = &governed.place;
    let broker = &governed.broker;
    let boundary = &governed.boundary;

    let may_make_a_group_in = |id: &str| {
        let vpc = place.arn("ec2", &format!("vpc/{id}"));
        broker.allow(&Question::new("ec2:CreateSecurityGroup", &vpc))
    };
    assert!(may_make_a_group_in(vpc) && !may_make_a_group_in("vpc-0000000b"));

    let allowed = |action: &str, kind: &str, id: &str| {
        let arn = place.arn("ec2", &format!("{kind}/{id}"));
        let question = Question::new(&format!("ec2:{action}"), &arn);
        [broker.allow(&question), boundary.allow(&question)]
    };
    assert_eq!(allowed("CreateNetworkInterface", "subnet", private), [true; 2]);
    for (action, kind, id) in [
        ("CreateNetworkInterface", "subnet", public),
        ("CreateTags", "subnet", private),
        ("DeleteSubnet", "subnet", private),
        ("AssociateRouteTable", "subnet", private),
        ("CreateTags", "vpc", vpc),
        ("CreateSubnet", "vpc", vpc),
        ("ModifyVpcAttribute", "vpc", vpc),
        ("DeleteVpc", "vpc", vpc),
    ] {
        assert_eq!(allowed(action, kind, id), [false; 2], "{action} {id}");
    }
    governed.assert_clean();
}
