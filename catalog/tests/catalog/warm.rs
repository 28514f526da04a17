//! `warm_pool`, and which requests a pool's cluster can serve.

use eks_broker_catalog::{ClusterSpec, Plan, ProvisionContext, public_cidr_list};
use serde_json::{Value, json};

use crate::files::{MANIFEST, SERVICE, load};
use crate::{GUID, ZONE, assert_says, resolve_as};

fn plan_with(more: &str) -> Plan {
    load(MANIFEST, format!("{SERVICE}{more}")).unwrap().services()[0].plans[0].clone()
}

fn warm(plan: &Plan) -> ClusterSpec {
    let context = ProvisionContext {
        instance_id: GUID,
        parent_zone: ZONE,
        egress_cidrs: &public_cidr_list("8.8.8.8").unwrap(),
    };
    plan.warm_spec(&context).unwrap()
}

fn serves(plan: &Plan, parameters: Value) -> bool {
    let wanted = resolve_as(plan, GUID, ZONE, &parameters).unwrap();
    warm(plan).as_start_for(&wanted, "1.36".parse().ok()).is_some()
}

#[test]
fn the_size_is_the_plans_alone_and_upgrades_nothing() {
    let none = plan_with("");
    let two = plan_with("    properties: {warm_pool: 2}\n");
    assert_eq!((none.warm_pool, two.warm_pool), (0, 2));
    assert_eq!(none.maintenance_version(), two.maintenance_version());
    assert_says(resolve_as(&two, GUID, ZONE, &json!({"warm_pool": 9})), &["warm_pool"]);
    let too_many = format!("{SERVICE}    properties: {{warm_pool: 51}}\n");
    assert_says(load(MANIFEST, too_many), &["warm_pool", "50"]);
}

#[test]
fn a_plan_that_requires_a_subdomain_can_have_a_pool() {
    let plan = plan_with("    user_inputs: [{field_name: subdomain, required: true}]\n");
    assert_eq!(warm(&plan).subdomain, GUID);
    assert!(serves(&plan, json!({"subdomain": "team"})));
}

#[test]
fn a_cluster_serves_what_needs_no_other_version_machines_or_repository() {
    let repository = |name| json!({"gitops": {"url": format!("https://git.example.gov/{name}")}});
    let plain = plan_with("");
    for (parameters, fits) in [
        (json!({}), true),
        (json!({"kubernetes_version": "1.36", "mng_min_capacity": 1}), true),
        (repository("a"), true),
        (json!({"kubernetes_version": "1.37"}), false),
        (json!({"use_hardened_ami": true}), false),
    ] {
        assert_eq!(serves(&plain, parameters.clone()), fits, "{parameters}");
    }
    let default = &repository("a")["gitops"];
    let syncing =
        plan_with(&format!("    user_inputs: [{{field_name: gitops, default: {default}}}]\n"));
    assert!(serves(&syncing, json!({})) && !serves(&syncing, repository("b")));
}
