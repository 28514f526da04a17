//! `nat_per_zone`, turned on and off in a life that another test provides.

use std::collections::BTreeSet;

use eks_broker_e2e::{Json, Pak, Plan, repository};
use serde_json::{Value, json};

use crate::updates::life::{Done, Life};

const ZONAL: Plan = Plan { id: "zonal" };

/// For each private subnet, the NAT gateway that it routes through and whether they share a zone.
fn ways_out(life: &Life) -> Vec<(Value, bool)> {
    let account = life.account();
    let [tables, nats, subnets] =
        ["RouteTables", "NatGateways", "Subnets"].map(|k| account.in_vpc(k));
    let find = |all: &Value, field: &str, id: &Value| {
        let mut all = all.items().iter();
        all.find(|each| each[field] == *id).unwrap().clone()
    };
    let zone = |id: &Value| find(&subnets, "SubnetId", id)["AvailabilityZone"].take();
    let private = account.cluster["resourcesVpcConfig"]["subnetIds"].items();
    let way_out = |subnet: &Value| {
        let has_it = |table: &&Value| table["Associations"].to_string().contains(subnet.text());
        let routes = &tables.items().iter().find(has_it).unwrap()["Routes"];
        let route = find(routes, "DestinationCidrBlock", &json!("0.0.0.0/0"));
        let nat = find(&nats, "NatGatewayId", &route["NatGatewayId"]);
        assert_eq!(nat["State"], "available");
        let address = nat["NatGatewayAddresses"].only()["PublicIp"].clone();
        (address, zone(&nat["SubnetId"]) == zone(subnet))
    };
    private.iter().map(way_out).collect()
}

fn egress_ips(life: &Life) -> Vec<String> {
    let (binding, credentials) = life.instance.bind(json!({}));
    binding.delete();
    credentials.egress_ips
}

fn serve(life: &mut Life, pak: &str) {
    life.broker.set("EKS_BROKER_PAK", pak);
    life.broker.restart();
}

fn assert_all_came_before(done: &Done, earlier: &str, later: &str) {
    let order = || done.calls.iter().map(|call| &call.operation);
    let last = order().rposition(|operation| operation == earlier).unwrap();
    let first = order().position(|operation| operation == later).unwrap();
    assert!(last < first, "{:?}", order().collect::<Vec<_>>());
}

/// For a Fargate instance of the built-in pak.
pub fn assert_each_zone_gets_a_gateway_and_gives_it_up(life: &mut Life) {
    let resources = life.sandbox.leftovers();
    let shared = ways_out(life);
    let properties = json!({"compute": "fargate", "network": {"nat_per_zone": true}});
    let pak = Pak::offering(&[(ZONAL, properties), (Plan::FARGATE, json!({"compute": "fargate"}))]);
    serve(life, pak.path());

    let done = life.move_to(ZONAL, json!({}));
    let expected = "AllocateAddress CreateNatGateway CreateRoute CreateRouteTable \
                    ReplaceRouteTableAssociation TagResource";
    assert_eq!(done.operations(), expected.split(' ').collect());
    for moved in &done.calls {
        if moved.operation == "ReplaceRouteTableAssociation" {
            let mut earlier = done.calls.iter().filter(|c| c.sequence < moved.sequence);
            let table = &moved.params["RouteTableId"];
            assert!(
                earlier.any(|c| c.operation == "CreateRoute" && c.params["RouteTableId"] == *table)
            );
        }
    }
    let own = ways_out(life);
    assert!(own.iter().all(|(_, is_local)| *is_local), "{own:?}");
    assert_eq!(own[0], shared[0]);
    let addresses: BTreeSet<_> = own.iter().map(|(address, _)| address.text()).collect();
    assert_eq!(addresses.len(), 3);
    assert_eq!(egress_ips(life), Vec::from_iter(addresses));
    assert_eq!(life.preview(&["--repair"]), BTreeSet::new());

    let done = life.move_to(Plan::FARGATE, json!({}));
    serve(life, repository().to_str().unwrap());
    assert_all_came_before(&done, "ReplaceRouteTableAssociation", "DeleteNatGateway");
    assert_eq!(egress_ips(life), [shared[0].0.text()]);
    assert_eq!((life.sandbox.leftovers(), ways_out(life)), (resources, shared));
}
