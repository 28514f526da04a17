//! The catalog, as Cloud Controller checks it.

use std::collections::BTreeSet;
use std::fs;

use eks_broker_e2e::{Broker, Json, Sandbox, Scratch, repository};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::account::assert_untouched;

#[test]
fn the_catalog_is_as_reviewed_and_keeps_cloud_controllers_rules() {
    let sandbox = Sandbox::start();
    let began = Timestamp::now();
    let broker = Broker::start(&sandbox);
    let catalog = broker.osb().catalog();
    // Prices bear the day on which they were read, and midnight may pass meanwhile.
    let undated = [began, Timestamp::now()].iter().fold(catalog.to_string(), |text, time| {
        text.replace(&time.strftime("%F").to_string(), "TODAY")
    });
    insta::assert_json_snapshot!("catalog", serde_json::from_str::<Value>(&undated).unwrap());
    assert_no_null(&catalog);

    let service = catalog["services"].only();
    for flag in ["bindable", "instances_retrievable", "bindings_retrievable"] {
        assert_eq!(service[flag], true);
    }
    assert!(service["tags"].texts().concat().len() <= 2048);
    assert_eq!(service["plans"].each("name"), ["fargate", "managed-nodes"]);
    assert_eq!(BTreeSet::from_iter(service["plans"].each("id")).len(), 2);
    for plan in service["plans"].items() {
        assert!((1..=255).contains(&plan["description"].text().len()));
        assert_eq!(plan["free"], false);
        assert!(plan["metadata"]["bullets"].texts().iter().any(|line| line.starts_with("Bills")));
        let schemas = &plan["schemas"];
        let create = draft_04(&schemas["service_instance"]["create"]["parameters"]);
        assert!(create.is_valid(&json!({"subdomain": "team-a"})));
        assert!(!create.is_valid(&json!({"subdomian": "team-a"})));
        assert_eq!(create.is_valid(&json!({"single_az": true})), plan["name"] == "managed-nodes");
        let bind = draft_04(&schemas["service_binding"]["create"]["parameters"]);
        assert!(
            bind.is_valid(&json!({"role": "view"}))
                && !bind.is_valid(&json!({"role": "cluster-admin"}))
        );
    }
    assert_untouched(&sandbox);
}

fn assert_no_null(value: &Value) {
    match value {
        Value::Array(items) => items.iter().for_each(assert_no_null),
        Value::Object(fields) => fields.values().for_each(assert_no_null),
        other => assert!(!other.is_null()),
    }
}

fn draft_04(schema: &Value) -> jsonschema::Validator {
    assert_eq!(schema["$schema"], "http://json-schema.org/draft-04/schema#");
    let text = schema.to_string();
    assert!(text.len() <= 64_000 && !text.contains("$ref"));
    jsonschema::draft4::meta::validate(schema).unwrap();
    jsonschema::draft4::new(schema).unwrap()
}

/// A copy of the built-in pak, with one piece of its service definition replaced.
pub fn edited_pak(old: &str, new: &str) -> Scratch {
    const DEFINITION: &str = "catalog/eks-service-definition.yml";
    let pak = Scratch::new("pak");
    let definition = fs::read_to_string(repository().join(DEFINITION)).unwrap();
    assert!(definition.contains(old));
    fs::create_dir(pak.join("catalog")).unwrap();
    fs::write(pak.join(DEFINITION), definition.replace(old, new)).unwrap();
    fs::copy(repository().join("manifest.yml"), pak.join("manifest.yml")).unwrap();
    pak
}
