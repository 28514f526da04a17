//! cloud-service-broker's variables.

use eks_broker_catalog::{Catalog, Environment, LoadError, Pak};
use serde_json::json;

use crate::assert_says;
use crate::files::{MANIFEST, SERVICE};
use crate::terms::{create, plan_with, sizes};

const PLANS: &str = "GSB_SERVICE_AWS_EKS_SERVICE_PLANS";
const GLOBAL: &str = "GSB_PROVISION_DEFAULTS";
const OWN: &str = "GSB_SERVICE_AWS_EKS_SERVICE_PROVISION_DEFAULTS";

fn environment(variables: &[(&str, &str)]) -> Environment {
    let variables = variables.iter();
    Environment::of(variables.map(|&(name, value)| (name.into(), value.into())))
}

fn built_in(variables: &[(&str, &str)]) -> Result<Catalog, LoadError> {
    Ok(Pak::load_in(None, &environment(variables))?.catalog)
}

#[test]
fn a_flat_plan_is_added_and_its_other_fields_are_fixed() {
    let plans = r#"[{"guid":"plan-1","name":"small","description":"Small","bindable":true,
        "metadata":{"displayName":"S","bullets":["a"]},"efs":true,"kubernetes_version":1.40},
        {"id": "plan-2", "name": "bare", "compute": "fargate"}]"#;
    let catalog = built_in(&[(PLANS, plans)]).unwrap();
    let [_, _, small, bare] = catalog.services()[0].plans.as_slice() else { panic!("{catalog:?}") };
    let written = plan_with("properties: {efs: true, kubernetes_version: '1.40'}");
    assert_eq!(create(small, json!({})), create(&written, json!({})));
    assert_eq!((&*small.id, &*small.display_name), ("plan-1", "S"));
    assert_eq!(small.bullets, ["a"]);
    assert_says(create(small, json!({"efs": false})), &["fixes it"]);
    assert_eq!(bare.description, "bare");
}

#[test]
fn defaults_rank_from_the_pak_to_the_operator_to_the_request_to_the_plan() {
    let folder = tempfile::tempdir().unwrap();
    let service = SERVICE.replace("name: clusters", "name: my.big-service")
        + "    user_inputs: [{field_name: mng_max_capacity, default: 3}]
  - {name: b, id: b, description: d, properties: {mng_max_capacity: 9, log_retention_days: 1}}
  - {name: c, id: c, description: d, properties: {compute: fargate}}";
    std::fs::write(folder.path().join("manifest.yml"), MANIFEST).unwrap();
    std::fs::write(folder.path().join("service.yml"), service).unwrap();
    let global = (GLOBAL, r#"{"mng_max_capacity": 4, "log_retention_days": 7}"#);
    let own = ("GSB_SERVICE_MY_BIG_SERVICE_PROVISION_DEFAULTS", r#"{"mng_max_capacity": 5}"#);
    let seen = |variables: &[_], plan: usize, parameters| {
        let pak = Pak::load_in(Some(folder.path()), &environment(variables)).unwrap();
        let spec = create(&pak.catalog.services()[0].plans[plan], parameters).unwrap();
        (sizes(&spec).2, spec.log_retention_days)
    };
    assert_eq!(seen(&[(GLOBAL, " ")], 0, json!({})), (3, 180));
    assert_eq!(seen(&[global], 0, json!({})), (4, 7));
    assert_eq!(seen(&[global, own], 0, json!({})), (5, 7));
    assert_eq!(seen(&[global, own], 0, json!({"mng_max_capacity": 6})), (6, 7));
    assert_eq!(seen(&[global, own], 1, json!({})), (9, 1));
}

#[test]
fn a_mistake_is_named_with_its_variable() {
    let taken = r#"[{"id": "a", "name": "fargate"}]"#;
    for (variable, value, says) in [
        (PLANS, r#"[{"id": "a", "name": "a""#, "near"),
        (PLANS, r#"{"id": "a", "name": "a"}"#, "must be a list"),
        (PLANS, r#"[{"name": "a"}]"#, "has no id"),
        (PLANS, taken, "already used at built-in"),
        (PLANS, r#"[{"id": "a", "name": "a", "efss": true}]"#, "did you mean efs?"),
        (GLOBAL, "[]", "must be a mapping"),
        (GLOBAL, r#"{"zone": "us-west-2"}"#, "unknown setting \"zone\""),
        (OWN, r#"{"mng_max_capacity": 0}"#, "out of range"),
        (OWN, r#"{"mng_min_capacity": 3, "mng_max_capacity": 2}"#, "is more than"),
    ] {
        assert_says(built_in(&[(variable, value)]), &[&format!("{variable}:"), says]);
    }
}

#[test]
fn a_flat_plan_keeps_what_a_marketplace_shows_of_it() {
    let plans = r#"[{"id": "a", "name": "a", "plan_updateable": false,
        "maximum_polling_duration": 7200, "metadata": {"costs": [{"unit": "MONTHLY"}]}}]"#;
    let catalog = built_in(&[(PLANS, plans)]).unwrap();
    let service = &catalog.services()[0];
    let added = service.plan("a").unwrap();
    assert_eq!(added.metadata["costs"], json!([{"unit": "MONTHLY"}]));
    assert_eq!(added.maximum_polling_duration, Some(7200));
    assert!(!service.lets_leave("a") && service.lets_leave(&service.plans[0].id));
}

#[test]
fn a_default_setting_skips_the_plans_that_it_does_not_suit() {
    let defaults =
        r#"{"secrets_store": true, "node_pools": {"a": {"instance_types": ["m5.large"]}}}"#;
    let plans = r#"[{"id": "a", "name": "a", "mng_max_capacity": 9}]"#;
    let catalog = built_in(&[(GLOBAL, defaults), (PLANS, plans)]).unwrap();
    let made = catalog.services()[0].plans.iter().map(|plan| {
        let spec = create(plan, json!({})).unwrap();
        let is_pooled = spec.compute.pools().iter().any(|pool| pool.name.is_some());
        (plan.name.as_str(), spec.secrets_store, is_pooled)
    });
    let expected = [("fargate", false, false), ("managed-nodes", true, true), ("a", true, false)];
    assert_eq!(made.collect::<Vec<_>>(), expected);
}

#[test]
fn a_whole_number_with_a_fraction_is_that_number_in_a_variable() {
    let plans = r#"[{"id": "a", "name": "a", "maximum_polling_duration": 7200.0,
        "metadata": {"costs": [{"amount": {"usd": 187.0}}], "nodes": 3.0},
        "quota": {"pods": 187.0}, "addons": [{"name": "a", "configuration": {"replicas": 2.0}}]}]"#;
    assert_eq!(
        built_in(&[(PLANS, plans)]).unwrap(),
        built_in(&[(PLANS, &plans.replace(".0", ""))]).unwrap()
    );
}
