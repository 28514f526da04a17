use crate::rig_for_tests::{Preflight, Rig};
use crate::scope::Steps;
use eks_broker_e2e::Json;

fn add(g: &mut Steps, preflight: &Preflight) {
    let parent = preflight.parent_zone(g);
    super::add(g, &preflight.spec, &preflight.identity, &parent, true);
}

#[test]
fn a_zone_validates_and_its_deleted_ds_comes_back() {
    let rig = Rig::start();
    let sandbox = &rig.sandbox;
    let parent = sandbox.zone();
    let before = sandbox.records(parent);
    rig.lose_reply("CreateHostedZone");
    rig.build(add);
    sandbox.wait_until_dns_serves(&rig.spec.domain(parent), "SOA");

    let signed = sandbox.records(parent);
    let is_new_ds =
        |record: &&serde_json::Value| record["Type"] == "DS" && !before.items().contains(record);
    let ds = signed.items().iter().find(is_new_ds).unwrap();
    sandbox.change_record(parent, "DELETE", ds);
    rig.build(add);
    assert_eq!(sandbox.records(parent), signed);
    rig.tear_down();
}
