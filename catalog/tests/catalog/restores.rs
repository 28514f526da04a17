//! What a restored instance takes from its backup.

use eks_broker_catalog::{Parameters, are_from_request, parameters_to_back_up};
use serde_json::{Value, json};

use crate::terms::{create, plan_with};
use crate::{FARGATE, NODES, assert_says, plan, resolve};

fn parameters(value: Value) -> Parameters {
    serde_json::from_value(value).unwrap()
}

fn inherited(old: Value, request: Value) -> Value {
    let old = resolve(FARGATE, old).unwrap();
    let backed_up = parameters_to_back_up(Some(&old), &old.namespaces, old.efs);
    plan(NODES).inherited(&backed_up, &parameters(request)).into()
}

#[test]
fn a_site_comes_back_no_more_open_unless_the_request_says_so() {
    let old = json!({"efs": true, "namespaces": ["team"], "ingress_cidrs": ["52.10.20.0/24"]});
    let all = inherited(old.clone(), json!({}));
    for name in ["efs", "namespaces", "ingress_cidrs"] {
        assert_eq!(all[name], old[name], "{all}");
    }
    let own = inherited(old, json!({"ingress_cidrs": ["0.0.0.0/0"], "efs": null}));
    assert_eq!(own.get("ingress_cidrs"), None);
    assert_eq!(own["efs"], true);
}

#[test]
fn a_repeated_request_is_known_despite_what_it_inherited() {
    let request = parameters(json!({"restore_from": "site"}));
    assert!(are_from_request(&parameters(json!({"restore_from": "site", "efs": true})), &request));
    let other = parameters(json!({"restore_from": "site", "scanning": true}));
    assert!(!are_from_request(&other, &request));
    assert!(!are_from_request(&parameters(json!({"efs": true})), &Parameters::new()));
}

#[test]
fn mistakes_in_a_restore_are_refused() {
    assert_says(resolve(NODES, json!({"restore_except": ["team"]})), &["without restore_from"]);
    assert_says(resolve(NODES, json!({"restore_from": " "})), &["restore_from", "empty"]);
    assert_says(resolve(NODES, json!({"backup_retention_days": 3651})), &["0 to 3650"]);
}

#[test]
fn a_plan_fixes_or_bounds_the_retention() {
    let none = || json!({"backup_retention_days": 0});
    let fixed = plan_with("properties: {backup_retention_days: 35, final_backup_days: 90}");
    let spec = create(&fixed, json!({})).unwrap();
    assert_eq!((spec.daily_backup_days(), spec.final_backup_days), (Some(35), 90));
    assert_says(create(&fixed, none()), &["fixes it at 35"]);
    let bounded =
        plan_with("user_inputs: [{field_name: backup_retention_days, constraints: {minimum: 7}}]");
    assert_says(create(&bounded, none()), &["backup_retention_days", "7"]);
}
