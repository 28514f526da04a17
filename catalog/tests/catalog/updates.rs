use eks_broker_catalog::{
    Compute, Current, Plan, ProvisionContext, Revised, Unrevisable, public_cidr_list,
};
use serde_json::{Value, json};

use crate::files::{MANIFEST, SERVICE, load};
use crate::{FARGATE, GUID, NODES, ZONE, assert_says, plan, resolve_as};

/// Provisions on the first plan, then updates to the second.
pub(crate) fn revise_as(
    (from, to): (&Plan, &Plan),
    first: Value,
    changes: Value,
    upgrade: bool,
) -> Result<Revised, Unrevisable> {
    let current = Current {
        spec: &resolve_as(from, GUID, ZONE, &first).unwrap(),
        parameters: first.as_object().unwrap(),
    };
    revise_from(current, to, changes, upgrade)
}

pub(crate) fn revise_from(
    current: Current<'_>,
    to: &Plan,
    changes: Value,
    upgrade: bool,
) -> Result<Revised, Unrevisable> {
    let context = ProvisionContext {
        instance_id: GUID,
        parent_zone: ZONE,
        egress_cidrs: &public_cidr_list("8.8.8.8").unwrap(),
    };
    to.revise(current, changes.as_object().unwrap(), upgrade, &context)
}

fn revise(first: Value, changes: Value) -> Result<Revised, Unrevisable> {
    revise_as((plan(NODES), plan(NODES)), first, changes, false)
}

/// A plan with another Traefik and the given minimum.
fn newer_plan(minimum: &str) -> Plan {
    let manifest = format!("{MANIFEST}images:\n  traefik: example.gov/traefik:v4\n");
    let service =
        format!("{SERVICE}    properties:\n      minimum_kubernetes_version: {minimum}\n");
    load(manifest, service).unwrap().services()[0].plans[0].clone()
}

#[test]
fn parameters_merge_and_a_null_brings_back_the_default() {
    let first = json!({"subdomain": "a", "efs": true, "scanning": false});
    let changes =
        json!({"subdomain": null, "scanning": null, "namespaces": ["b"], "single_az": null});
    let revised = revise(first, changes).unwrap();
    assert_eq!(
        Value::from(revised.parameters),
        json!({"subdomain": "a", "efs": true, "namespaces": ["b"]})
    );
    assert!(revised.spec.efs && revised.spec.scanning && revised.spec.namespaces.contains("b"));
    assert_says(revise(json!({}), json!({"scaning": null})), &["did you mean scanning"]);
}

#[test]
fn the_first_number_of_nodes_is_neither_set_again_nor_in_the_way() {
    let sizes = |changes| {
        let revised = revise(json!({"mng_desired_capacity": 5}), changes).unwrap();
        let Compute::ManagedNodes(nodes) = revised.spec.compute else { unreachable!() };
        (nodes.min, nodes.max, revised.set_node_count)
    };
    assert_eq!(sizes(json!({"efs": true})), (2, 6, false));
    assert_eq!(sizes(json!({"mng_max_capacity": 3})), (2, 3, false));
    assert_eq!(sizes(json!({"mng_min_capacity": 8})), (8, 8, false));
    assert_eq!(sizes(json!({"mng_desired_capacity": 5})), (2, 6, true));
}

#[test]
fn what_two_specs_rule_out_is_refused() {
    let first = || json!({"subdomain": "a", "kubernetes_version": "1.35"});
    assert_says(revise(first(), json!({"subdomain": "b"})), &["cannot change", "\"a\""]);
    assert_says(revise(first(), json!({"kubernetes_version": "1.34"})), &["downgrade", "1.35"]);
    let plans = (plan(NODES), plan(FARGATE));
    assert_says(revise_as(plans, first(), json!({}), false), &["fargate", "managed-nodes"]);

    let kept = revise(first(), json!({"subdomain": "A", "kubernetes_version": null})).unwrap();
    assert_eq!(kept.spec.version_floor(), "1.35".parse().ok());
}

#[test]
fn only_an_upgrade_takes_the_plans_pins_and_minimum() {
    let newer = newer_plan("1.40");
    let spec = |upgrade| {
        let first = json!({"kubernetes_version": "1.35"});
        let spec = revise_as((plan(NODES), &newer), first, json!({}), upgrade).unwrap().spec;
        let is_new = spec.pins.images["traefik"].ends_with(":v4");
        (spec.version_floor().unwrap().to_string(), is_new)
    };
    assert_eq!(spec(false), ("1.35".to_owned(), false));
    assert_eq!(spec(true), ("1.40".to_owned(), true));

    let too_old = resolve_as(&newer, GUID, ZONE, &json!({"kubernetes_version": "1.39"}));
    assert_says(too_old, &["kubernetes_version", "1.40 or later"]);
}

#[test]
fn the_maintenance_version_follows_the_pins_and_the_minimum() {
    let built_in = plan(NODES).maintenance_version();
    assert_eq!(built_in, plan(FARGATE).maintenance_version());
    let [first, second] = ["1.35", "1.36"].map(|min| newer_plan(min).maintenance_version());
    assert!(built_in != first && first != second);
}

#[test]
fn a_pin_that_the_plan_gained_is_taken_only_when_the_cluster_changes() {
    let mut spec = resolve_as(plan(NODES), GUID, ZONE, &json!({})).unwrap();
    spec.pins.charts.remove("solr-operator").unwrap();
    let takes_it = |changes: Value| {
        let current = Current { spec: &spec, parameters: &Default::default() };
        let revised = revise_from(current, plan(NODES), changes, false).unwrap();
        revised.spec.pins.charts.contains_key("solr-operator")
    };
    assert!(takes_it(json!({"operators": ["solr"]})));
    assert!(!takes_it(json!({"deletion_protection": true})));
}
