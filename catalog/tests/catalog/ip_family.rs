use eks_broker_catalog::{
    ClusterSpec, Current, IpFamily, Plan, ProvisionContext, Refusal, public_cidr_list,
};
use serde_json::{Value, json};

use crate::files::{MANIFEST, SERVICE, load};
use crate::{GUID, NODES, ZONE, assert_says, plan, resolve, resolve_as};

const LISTS: [&str; 3] = ["control_plane_ingress_cidrs", "ingress_cidrs", "egress_cidrs"];

fn ipv6_plan() -> Plan {
    let service = format!("{SERVICE}    properties:\n      ip_family: ipv6\n");
    load(MANIFEST, service).unwrap().services()[0].plans[0].clone()
}

fn on_ipv6(parameters: Value) -> Result<ClusterSpec, Refusal> {
    resolve_as(&ipv6_plan(), GUID, ZONE, &parameters)
}

fn lists(spec: &ClusterSpec) -> Value {
    json!([
        spec.all_control_plane_ingress_cidrs(),
        spec.all_ingress_cidrs(),
        spec.all_egress_cidrs()
    ])
}

#[test]
fn only_sites_are_open_by_default_and_on_each_family_that_there_is() {
    let ipv4 = resolve(NODES, json!({})).unwrap();
    assert_eq!(ipv4.ip_family, IpFamily::Ipv4);
    assert_eq!(lists(&ipv4), json!([[], ["0.0.0.0/0"], []]));
    let ipv6 = on_ipv6(json!({})).unwrap();
    assert_eq!(ipv6.ip_family, IpFamily::Ipv6);
    assert_eq!(lists(&ipv6), json!([[], ["0.0.0.0/0", "::/0"], []]));
}

#[test]
fn a_list_opens_ipv6_only_to_what_it_names_or_if_it_is_everyone() {
    for (given, open) in [
        (json!(["9.9.9.0/24"]), json!(["9.9.9.0/24"])),
        (json!(["0.0.0.0/0"]), json!(["0.0.0.0/0", "::/0"])),
        (json!(["::/0"]), json!(["::/0"])),
        (json!([" 2620:00FE:0::9", "0.0.0.0/0"]), json!(["0.0.0.0/0", "2620:fe::9/128"])),
    ] {
        let spec = on_ipv6(LISTS.into_iter().map(|name| (name, given.clone())).collect());
        assert_eq!(lists(&spec.unwrap()), json!([open, open, open]));
    }
}

#[test]
fn an_ipv6_range_needs_an_ipv6_plan_and_must_be_sound() {
    for name in LISTS {
        let with = |range: &str| json!({name: [range]});
        assert_says(
            resolve(NODES, with("2620:fe::/48")),
            &[name, "only IPv4 addresses", "ip_family ipv6"],
        );
        assert_says(on_ipv6(with("2620:fe::9/48")), &["2620:fe::9/128", "2620:fe::/48"]);
        assert_says(on_ipv6(with("2620:fe::/129")), &["not an IPv6 address"]);
        assert_says(on_ipv6(with("::ffff:9.9.9.9")), &["write it as 9.9.9.9"]);
    }
    for range in ["fd00::/8", "::1", "2001:db8:1::/48"] {
        assert_says(on_ipv6(json!({LISTS[0]: [range]})), &["not a public IPv6"]);
        assert!(on_ipv6(json!({"egress_cidrs": [range]})).is_ok());
    }
    assert_says(public_cidr_list("2620:fe::9"), &["give an IPv4 address"]);
}

#[test]
fn both_families_count_toward_the_apis_limit() {
    let ranges = |count| (1..=count).map(|n| format!("2620:fe::{n}")).collect::<Value>();
    assert!(on_ipv6(json!({LISTS[0]: ranges(38)})).is_ok());
    assert_says(on_ipv6(json!({LISTS[0]: ranges(39)})), &["41 ranges"]);
}

#[test]
fn neither_a_tenant_nor_an_update_changes_the_family() {
    assert_says(resolve(NODES, json!({"ip_family": "ipv6"})), &["ip_family"]);
    let context = ProvisionContext {
        instance_id: GUID,
        parent_zone: ZONE,
        egress_cidrs: &public_cidr_list("8.8.8.8").unwrap(),
    };
    let revise = |from: &Plan, parameters: Value, to: &Plan| {
        let current = Current {
            spec: &resolve_as(from, GUID, ZONE, &parameters).unwrap(),
            parameters: parameters.as_object().unwrap(),
        };
        to.revise(current, &Default::default(), true, &context)
    };
    let ipv4 = plan(NODES);
    let ipv6 = &ipv6_plan();
    let narrowed = json!({"ingress_cidrs": ["2620:fe::/48"]});
    assert!(revise(ipv6, narrowed.clone(), ipv6).is_ok());
    assert_says(revise(ipv6, narrowed, ipv4), &["ip_family ipv4 and this instance ipv6"]);
    assert_says(revise(ipv4, json!({}), ipv6), &["ip_family ipv6 and this instance ipv4"]);
}
