use eks_broker_catalog::{
    ClusterSpec, Current, Network, OwnVpc, Parameters, Plan, ProvisionContext, VpcChoice,
};
use serde_json::{Value, json};

use crate::files::{MANIFEST, SERVICE, load};
use crate::{GUID, NODES, ZONE, assert_says, resolve, resolve_as};

fn with_properties(properties: Value) -> Result<(Plan, ClusterSpec), String> {
    let catalog = load(MANIFEST, format!("{SERVICE}    properties: {properties}\n"));
    let plan = catalog.map_err(|error| error.to_string())?.services()[0].plans[0].clone();
    let spec = resolve_as(&plan, GUID, ZONE, &json!({})).map_err(|why| why.to_string())?;
    assert_eq!(plan.network(), spec.network);
    Ok((plan, spec))
}

fn read(network: Value) -> Result<Network, String> {
    with_properties(json!({"network": network})).map(|(_, spec)| spec.network)
}

fn existing(changes: Value) -> Value {
    let mut network = json!({
        "vpc_id": "vpc-0123456789abcdef0",
        "private_subnet_ids": ["subnet-0000000a", "subnet-0000000b"],
        "public_subnet_ids": ["subnet-0000000c", "subnet-0000000d"],
    });
    let fields = network.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    network
}

#[test]
fn an_empty_network_and_a_spec_stored_without_one_are_the_default() {
    assert_eq!(read(json!({})).unwrap(), Network::default());
    let spec = resolve(NODES, json!({})).unwrap();
    let mut stored = json!(spec);
    let written = stored.as_object_mut().unwrap().remove("network").unwrap();
    let vpc = json!({"kind": "own", "cidr": "10.0.0.0/16", "nat_per_zone": false});
    assert_eq!(written, json!({"vpc": vpc, "service_cidr": null}));
    assert_eq!(serde_json::from_value::<ClusterSpec>(stored).unwrap(), spec);
    assert_says(resolve(NODES, json!({"network": {}})), &["network"]);
}

#[test]
fn a_range_must_be_private_of_a_usable_size_and_apart_from_services() {
    for cidr in ["10.20.0.0/16", "192.168.4.0/22", "100.64.0.0/18"] {
        let own = OwnVpc { cidr: cidr.parse().unwrap(), nat_per_zone: true };
        let network = read(json!({"cidr": cidr, "nat_per_zone": true})).unwrap();
        assert_eq!(network.vpc, VpcChoice::Own(own));
    }
    for (cidr, words) in [
        ("10.0.0.0/15", "from /16 to /22"),
        ("10.0.0.0/23", "from /16 to /22"),
        ("10.20.0.1/16", "host bits"),
        ("8.8.0.0/16", "must lie within"),
        ("169.254.0.0/16", "must lie within"),
        ("172.17.4.0/22", "Docker"),
        ("10.100.0.0/16", "service_cidr"),
        ("172.20.8.0/21", "service_cidr"),
        ("fd00::/56", "must be IPv4"),
    ] {
        assert_says(read(json!({"cidr": cidr})), &["network", "cidr", words]);
    }
    read(json!({"cidr": "10.100.0.0/16", "service_cidr": "10.101.0.0/16"})).unwrap();
    for (services, words) in [
        ("10.0.0.0/12", "overlaps"),
        ("10.8.0.0/25", "from /12 to /24"),
        ("100.64.0.0/16", "must lie within"),
    ] {
        assert_says(read(json!({"service_cidr": services})), &[words]);
    }
    let ipv6 = |network| with_properties(json!({"ip_family": "ipv6", "network": network}));
    ipv6(json!({"cidr": "10.100.0.0/16"})).unwrap();
    assert_says(ipv6(json!({"service_cidr": "10.101.0.0/16"})), &["IPv6"]);
}

#[test]
fn an_existing_vpc_needs_its_ids_and_takes_nothing_that_would_change_it() {
    let untidy = json!({"private_subnet_ids": [" subnet-0000000B", "subnet-0000000a"]});
    assert_eq!(read(existing(untidy)).unwrap(), read(existing(json!({}))).unwrap());
    let private = |second: &str| json!({"private_subnet_ids": ["subnet-0000000a", second]});
    for (changes, words) in [
        (json!({"vpc_id": null}), "vpc_id: it is missing"),
        (json!({"vpc_id": "vpc-*"}), "is not an id"),
        (json!({"cidr": "10.1.0.0/16"}), "never changes"),
        (json!({"nat_per_zone": false}), "never changes"),
        (json!({"public_subnet_ids": ["subnet-0000000c"]}), "2 to 6"),
        (json!({"subnet_ids": []}), "subnet_ids"),
        (private("subnet-0000000a"), "listed twice"),
        (private("subnet-0000000c"), "separate subnets"),
        (private("vpc-0000000b"), "is not an id"),
    ] {
        assert_says(read(existing(changes)), &["network", words]);
    }
}

#[test]
fn an_update_can_change_nat_per_zone_and_nothing_else() {
    let update = |from: Value, to: Value| {
        let (_, spec) = with_properties(json!({"network": from})).unwrap();
        let (plan, wanted) = with_properties(json!({"network": to})).unwrap();
        let context = ProvisionContext {
            instance_id: GUID,
            parent_zone: ZONE,
            egress_cidrs: &Default::default(),
        };
        let parameters = &Parameters::new();
        let current = Current { parameters, spec: &spec };
        let revised = plan.revise(current, parameters, true, &context);
        revised.map(|revised| assert_eq!(revised.spec.network, wanted.network))
    };
    update(json!({}), json!({"nat_per_zone": true})).unwrap();
    update(json!({"nat_per_zone": true}), json!({})).unwrap();
    let other = json!({"public_subnet_ids": ["subnet-0000000c", "subnet-0000000e"]});
    for (from, to) in [
        (json!({}), json!({"cidr": "10.1.0.0/16"})),
        (json!({}), json!({"service_cidr": "10.1.0.0/16"})),
        (json!({}), existing(json!({}))),
        (existing(json!({})), json!({})),
        (existing(json!({})), existing(other)),
    ] {
        assert_says(update(from, to), &["network cannot change"]);
    }
}
