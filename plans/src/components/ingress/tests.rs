use eks_broker_e2e::Json;
use serde_json::json;

use super::load_balancer_steps;
use crate::components::dns;
use crate::rig_for_tests::{Preflight, Rig};
use crate::scope::Steps;

fn add(g: &mut Steps, preflight: &Preflight) {
    let parent = preflight.parent_zone(g);
    let network = preflight.network(g);
    let zone = dns::add(g, &preflight.spec, &preflight.identity, &parent, false);
    load_balancer_steps::add(
        g,
        &preflight.spec,
        &network.subnets,
        network.public_routes,
        &zone,
        false,
    );
}

#[test]
fn the_domain_is_an_alias_of_a_load_balancer_that_listens_on_both_ports() {
    let rig = Rig::start();
    rig.build(add);
    let balancer = &rig.list("elbv2:DescribeLoadBalancers", "LoadBalancers")[0];
    let of_it = json!({"LoadBalancerArn": balancer["LoadBalancerArn"]});
    let listeners = rig.sandbox.aws("elbv2:DescribeListeners", of_it);
    let mut ports: Vec<_> =
        listeners["Listeners"].items().iter().map(|it| it["Port"].as_u64()).collect();
    ports.sort();
    assert_eq!(ports, [Some(80), Some(443)]);

    let records = rig.sandbox.records(&rig.spec.domain(rig.sandbox.zone()));
    let alias = records.items().iter().find(|record| record["Type"] == "A").unwrap();
    assert!(alias["AliasTarget"]["DNSName"].text().contains(balancer["DNSName"].text()), "{alias}");
    rig.tear_down();
}
