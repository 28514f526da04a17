//! Plans with `ip_family: ipv6`. Addresses are only compared: no test opens an IPv6 socket.

use std::net::Ipv6Addr;
use std::path::Path;

use eks_broker_e2e::{BrokerSettings, Json, Pak, Plan, Sandbox, assert_mentions, check, wait_for};
use ipnet::Ipv6Net;
use serde_json::{Value, json};

use crate::fence::{refused, try_out};
use crate::storage::mount;
use crate::updates::life::Life;

const IPV6: Plan = Plan { id: "ipv6" };
const IPV4: Plan = Plan { id: "ipv4" };
const OFFICE: &str = "2620:fe::/48";
const DATABASES: &str = "2620:119::/48";

#[test]
fn an_ipv6_cluster_on_fargate_serves_both_families_and_only_those_it_is_told_to() {
    let sandbox = Sandbox::start();
    let pak = Pak::offering(&[
        (
            IPV6,
            json!({"compute": "fargate", "ip_family": "ipv6", "network": {"nat_per_zone": true}}),
        ),
        (IPV4, json!({"compute": "fargate"})),
    ]);
    let parameters = json!({"subdomain": "team-a", "efs": true});
    let life = Life::start(&sandbox, pak.path().as_ref(), IPV6, parameters);
    life.assert_no_drift();
    let (public, private) = assert_each_subnet_has_a_range_and_a_way_out(&life);
    check!(assert_the_domain_leads_to_traefik_by_ipv6(&life, &public, &private));

    let (_, credentials) = life.instance.bind(json!({}));
    let (nats, ranges) = credentials.egress_ips.split_at(3);
    assert!(nats.iter().all(|address| address.contains('.')));
    assert_eq!(json!(ranges).texts(), json!(private).texts());
    let tenant = credentials.kubectl();
    mount(&tenant, &life.platform, "app", None);
    assert_lies_in(&tenant.get("pod app")["status"]["podIP"], &private);

    assert_the_lists_of_ranges_hold_for_both_families(&life);
    tenant.run("get pods").succeeds();
    check!(assert_a_lost_gateway_is_made_again(&life));

    let other_family = life.instance.update_request(json!({}));
    let refusal = other_family.field("plan_id", json!(IPV4.id)).send();
    refusal.has(422).mentions(&["ip_family ipv4", "ipv6"]);
    life.end();
}

#[test]
fn pods_on_ipv6_nodes_reach_ipv4_only_where_a_network_policy_holds() {
    let sandbox = Sandbox::start();
    let properties =
        json!({"ip_family": "ipv6", "scanning": false, "egress_cidrs": ["8.8.4.0/24", "::/0"]});
    let pak = Pak::offering(&[(IPV6, properties)]);
    let life = Life::start(&sandbox, Path::new(pak.path()), IPV6, json!({}));
    let account = life.account();
    let values = |name| {
        account.eks("DescribeAddon", json!({"addonName": name}))["addon"]["configurationValues"]
            .take()
    };
    assert_mentions(values("vpc-cni").text(), &[r#""ENABLE_V4_EGRESS":"false""#]);
    assert_mentions(values("coredns").text(), &["dns64"]);
    let tables = account.in_vpc("RouteTables");
    let mut routes = tables.items().iter().flat_map(|table| table["Routes"].items());
    let route = routes.find(|route| route["DestinationIpv6CidrBlock"] == "64:ff9b::/96");
    assert!(route.unwrap()["NatGatewayId"].is_string());

    let tenant = life.instance.bind(json!({})).1.kubectl();
    let default = tenant.get("networkpolicy eks-broker-default")["spec"]["egress"].take();
    let blocks = json!([
        {"ipBlock": {"cidr": "64:ff9b::808:400/120"}},
        {"ipBlock": {"cidr": "::/0", "except": ["64:ff9b::/96"]}},
    ]);
    assert_eq!(default.items().last().unwrap()["to"], blocks);
    let opening = |peers: Value| {
        let spec = json!({"podSelector": {}, "policyTypes": ["Egress"], "egress": [{"to": peers}]});
        let policy = json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "out"}, "spec": spec});
        try_out(&tenant, &policy)
    };
    opening(blocks).succeeds();
    opening(json!([{"ipBlock": {"cidr": "2001:db8::/32"}}])).succeeds();
    for range in ["::/0", "64:ff9b::/96", "64:ff9b::101:101/128"] {
        refused(
            opening(json!([{"ipBlock": {"cidr": range}}])),
            "within the service's egress_cidrs",
        );
    }
    life.assert_no_drift();
    life.end();
}

#[test]
fn preflight_refuses_machines_and_subnets_that_ipv6_pods_cannot_use() {
    let sandbox = Sandbox::start();
    let ec2 = |operation: &str, params| sandbox.aws(&format!("ec2:{operation}"), params);
    let request = json!({"CidrBlock": "10.1.0.0/16", "AmazonProvidedIpv6CidrBlock": true});
    let vpc = ec2("CreateVpc", request)["Vpc"]["VpcId"].take();
    let block: Ipv6Net = wait_for("the VPC's IPv6 block", || {
        let found = ec2("DescribeVpcs", json!({"VpcIds": [vpc]}));
        let block = &found["Vpcs"][0]["Ipv6CidrBlockAssociationSet"][0]["Ipv6CidrBlock"];
        block.text().parse().map_err(|_| block.to_string())
    });
    let subnet = |number: usize, has_ipv6: bool| {
        let mut request = json!({
            "VpcId": vpc,
            "CidrBlock": format!("10.1.{number}.0/24"),
            "AvailabilityZone": format!("us-west-2{}", ["a", "b"][number % 2]),
        });
        if has_ipv6 {
            request["Ipv6CidrBlock"] = json!(block.subnets(64).unwrap().nth(number));
        }
        let made = ec2("CreateSubnet", request);
        made["Subnet"]["SubnetId"].text().to_owned()
    };
    let unready = subnet(0, true);
    let translated = subnet(1, true);
    let unrouted = subnet(2, true);
    let rangeless = subnet(3, false);
    for switch in ["AssignIpv6AddressOnCreation", "EnableDns64"] {
        let on = json!({"SubnetId": translated, switch: {"Value": true}});
        ec2("ModifySubnetAttribute", on);
    }
    let in_vpc = || json!({"VpcId": vpc});
    let table = ec2("CreateRouteTable", in_vpc())["RouteTable"]["RouteTableId"].take();
    ec2("AssociateRouteTable", json!({"RouteTableId": table, "SubnetId": translated}));
    let gateway = ec2("CreateEgressOnlyInternetGateway", in_vpc());
    let route = json!({
        "RouteTableId": table,
        "DestinationIpv6CidrBlock": "::/0",
        "EgressOnlyInternetGatewayId": gateway["EgressOnlyInternetGateway"]["EgressOnlyInternetGatewayId"],
    });
    ec2("CreateRoute", route);

    let network = json!({
        "vpc_id": vpc,
        "private_subnet_ids": [unready, translated],
        "public_subnet_ids": [unrouted, rangeless],
    });
    let existing = Plan { id: "existing" };
    let pak = Pak::offering(&[
        (IPV6, json!({"ip_family": "ipv6"})),
        (existing, json!({"ip_family": "ipv6", "network": network})),
    ]);
    let settings = BrokerSettings::new(&sandbox).set("EKS_BROKER_PAK", pak.path());
    let broker = settings.start();

    let types = json!({"mng_instance_types": ["m5.large", "m4.large", "m5.metal"]});
    let why = broker.create(IPV6, types).wait_until_failed();
    assert_mentions(&why, &["m4.large cannot run IPv6 pods"]);
    assert!(!why.contains("m5.metal"), "{why}");

    let why = broker.cli(&["doctor"]).exits(1).stdout;
    let problems = [
        format!("{unready} needs a route for ::/0"),
        format!("{unready} --assign-ipv6-address-on-creation"),
        format!("{translated} has no route for 64:ff9b::/96"),
        format!("{unrouted} does not route ::/0"),
        format!("{rangeless} has no IPv6 range"),
    ];
    let why = why.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_mentions(&why, &problems.each_ref().map(String::as_str));
    for sound in ["needs a route for ::/0", "--assign"] {
        assert!(!why.contains(&format!("{translated} {sound}")), "{why}");
    }
    let why = broker.create(existing, json!({})).wait_until_failed();
    assert_mentions(&why, &["preflight failed", "is not fit for a cluster"]);
    assert!(sandbox.changes().is_empty());
}

#[track_caller]
fn assert_lies_in(address: &Value, ranges: &[String]) {
    let address: Ipv6Addr = address.text().parse().unwrap();
    let holds = |range: &String| range.parse::<Ipv6Net>().unwrap().contains(&address);
    assert!(ranges.iter().any(holds), "{address} is not in {ranges:?}");
}

/// Gives the ranges of the public and of the private subnets.
fn assert_each_subnet_has_a_range_and_a_way_out(life: &Life) -> (Vec<String>, Vec<String>) {
    let account = life.account();
    let tables = account.in_vpc("RouteTables");
    let behind_nat = account.private_subnets();
    let mut public = Vec::new();
    let mut private = Vec::new();
    for subnet in account.in_vpc("Subnets").items() {
        let id = &subnet["SubnetId"];
        let serves = |t: &&Value| t["Associations"].items().iter().any(|a| a["SubnetId"] == *id);
        let routes = &tables.items().iter().find(serves).unwrap()["Routes"];
        let mut routes = routes.items().iter();
        let way_out = routes.find(|route| route["DestinationIpv6CidrBlock"] == "::/0");
        let (target, ranges) = if behind_nat.contains(&id.text().to_owned()) {
            ("EgressOnlyInternetGatewayId", &mut private)
        } else {
            ("GatewayId", &mut public)
        };
        assert!(way_out.unwrap()[target].is_string(), "{way_out:?}");
        let range = subnet["Ipv6CidrBlockAssociationSet"].only()["Ipv6CidrBlock"].text();
        assert!(range.ends_with("::/64"), "{range}");
        ranges.push(range.to_owned());
    }
    assert_eq!((public.len(), private.len()), (3, 3));
    (public, private)
}

fn assert_the_domain_leads_to_traefik_by_ipv6(life: &Life, public: &[String], private: &[String]) {
    let sandbox = life.sandbox;
    for kind in ["A", "AAAA"] {
        sandbox.validate_with_dnspython(&sandbox.domain("team-a"), kind).succeeds();
    }
    let groups = sandbox.aws("elbv2:DescribeTargetGroups", json!({}))["TargetGroups"].take();
    assert_eq!(groups.each("IpAddressType"), ["ipv6"; 2]);
    for arn in groups.each("TargetGroupArn") {
        let health = sandbox.aws("elbv2:DescribeTargetHealth", json!({"TargetGroupArn": arn}));
        let targets = health["TargetHealthDescriptions"].items();
        assert_eq!(targets.len(), 2);
        for each in targets {
            assert_eq!(each["TargetHealth"]["State"], "healthy");
            assert_lies_in(&each["Target"]["Id"], private);
        }
    }
    let service = life.platform.get("-n eks-broker-ingress service traefik");
    assert_eq!(service["spec"]["ipFamilies"], json!(["IPv6"]));
    let traefik = life.platform.get("-n eks-broker-ingress deploy traefik");
    let arguments = traefik["spec"]["template"]["spec"]["containers"].only()["args"].texts();
    for entry in ["http", "https"] {
        let flag = format!("--entryPoints.{entry}.proxyProtocol.trustedIPs=");
        let trusted = arguments.iter().find_map(|a| a.strip_prefix(&flag));
        let trusted: Value = trusted.unwrap().split(',').collect();
        assert_eq!(trusted.texts(), json!(public).texts());
    }
}

/// The ranges in one direction of a group, for one port or, with `None`, for all traffic.
fn ranges(life: &Life, group: &str, direction: &str, port: Option<u16>) -> Vec<String> {
    let groups = life.account().in_vpc("SecurityGroups");
    let is_it = |each: &&Value| each["GroupName"].text().ends_with(group);
    let rules = groups.items().iter().find(is_it).unwrap()[direction].items();
    let mut found = Vec::new();
    for rule in rules.iter().filter(|rule| rule["FromPort"] == json!(port)) {
        for (list, field) in [("IpRanges", "CidrIp"), ("Ipv6Ranges", "CidrIpv6")] {
            let each = rule[list].as_array().into_iter().flatten();
            found.extend(each.map(|range| range[field].text().to_owned()));
        }
    }
    found.sort();
    found
}

fn assert_the_lists_of_ranges_hold_for_both_families(life: &Life) {
    let assert_sites_admit = |expected: &[&str]| {
        for port in [80, 443] {
            let admitted = ranges(life, "load-balancer", "IpPermissions", Some(port));
            assert_eq!(admitted, expected);
        }
    };
    let outbound = |port| ranges(life, "tenant-pods", "IpPermissionsEgress", port);
    assert_sites_admit(&["0.0.0.0/0", "::/0"]);
    life.account().assert_api_admits_the_broker_and(&[]);
    // EC2 starts each group of this VPC with a rule that lets all IPv6 out.
    assert_eq!(outbound(None), [""; 0]);
    assert_eq!(outbound(Some(443)), ["0.0.0.0/0", "::/0"]);

    life.update(json!({
        "ingress_cidrs": ["9.9.9.0/24"],
        "egress_cidrs": [DATABASES, "8.8.4.0/24"],
        "control_plane_ingress_cidrs": [OFFICE],
    }));
    assert_sites_admit(&["9.9.9.0/24"]);
    assert_eq!(outbound(None), [DATABASES, "8.8.4.0/24"]);
    life.account().assert_api_admits_the_broker_and(&[OFFICE]);

    life.update(json!({"ingress_cidrs": [OFFICE], "egress_cidrs": null}));
    assert_sites_admit(&[OFFICE]);
    assert_eq!(outbound(None), [""; 0]);
}

fn assert_a_lost_gateway_is_made_again(life: &Life) {
    let gateway = || {
        let all = life.sandbox.aws("ec2:DescribeEgressOnlyInternetGateways", json!({}));
        all["EgressOnlyInternetGateways"].only()["EgressOnlyInternetGatewayId"].clone()
    };
    let lost = json!({"EgressOnlyInternetGatewayId": gateway()});
    life.sandbox.aws("ec2:DeleteEgressOnlyInternetGateway", lost);
    life.instance.update_request(json!({})).send().has(202);
    life.instance.wait_until_succeeded();
    let tables = life.account().in_vpc("RouteTables").to_string();
    assert!(tables.contains(gateway().text()) && !tables.contains("blackhole"));
}
