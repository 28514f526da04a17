use serde_json::{Value, json};

use crate::{FARGATE, NODES, assert_says, bind, plan, resolve};

fn properties(schema: &Value) -> Vec<(String, Value)> {
    schema["properties"].as_object().unwrap().clone().into_iter().collect()
}

#[test]
fn every_schema_is_one_that_cloud_foundry_accepts() {
    for schema in [plan(FARGATE), plan(NODES)]
        .iter()
        .flat_map(|plan| [plan.provision_schema(), plan.bind_schema()])
    {
        assert_eq!(schema["$schema"], "http://json-schema.org/draft-04/schema#");
        jsonschema::draft4::meta::validate(&schema).unwrap();
        assert!(schema.to_string().len() <= 65_536);
    }
}

#[test]
fn a_plans_schema_has_only_its_own_parameters() {
    let parameters = json!({"mng_max_capacity": 3});
    assert!(jsonschema::draft4::is_valid(&plan(NODES).provision_schema(), &parameters));
    assert!(!jsonschema::draft4::is_valid(&plan(FARGATE).provision_schema(), &parameters));
}

/// Catches a parameter that is listed in the table but never read.
#[test]
fn every_published_parameter_is_checked() {
    for plan_name in [FARGATE, NODES] {
        for (name, _) in properties(&plan(plan_name).provision_schema()) {
            assert_says(resolve(plan_name, json!({&name: [[]]})), &[&format!("{name}: expected")]);
        }
    }
    for (name, _) in properties(&plan(NODES).bind_schema()) {
        assert_says(bind(json!({&name: [[]]})), &[&format!("{name}: expected")]);
    }
}

#[test]
fn sending_the_published_defaults_changes_nothing() {
    let defaults = |schema: Value| -> Value {
        properties(&schema)
            .into_iter()
            .map(|(name, property)| (name, property["default"].clone()))
            .collect()
    };
    for name in [FARGATE, NODES] {
        assert_eq!(
            resolve(name, defaults(plan(name).provision_schema())).unwrap(),
            resolve(name, json!({})).unwrap()
        );
        assert_eq!(bind(defaults(plan(name).bind_schema())).unwrap(), bind(json!({})).unwrap());
    }
}
