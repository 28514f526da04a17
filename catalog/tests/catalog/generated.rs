//! Holds the files that are made from the parameter tables to those tables.

use std::fs;
use std::path::PathBuf;

use eks_broker_catalog::{Plan, Reference, ShownDefault, editor_schemas};
use serde_json::{Value, json};

use crate::{FARGATE, NODES, plan};

fn in_repository(path: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "..", path].iter().collect()
}

#[track_caller]
fn assert_current(path: &str, make: impl Fn(&str) -> String) {
    let found = fs::read_to_string(in_repository(path)).unwrap_or_default();
    let wanted = make(&found);
    if std::env::var_os("EKS_BROKER_REGENERATE").is_some() {
        return fs::write(in_repository(path), wanted).unwrap();
    }
    assert!(
        found == wanted,
        "{path} is out of date: run EKS_BROKER_REGENERATE=1 ci/test generated"
    );
}

/// The page with new rows in the table that has these columns.
fn with_table(page: &str, columns: &[&str], of: fn(&Plan) -> Vec<Reference>) -> String {
    let head = format!("| {} |\n", columns.join(" | "));
    let (before, table) = page.split_once(&head).expect(&head);
    let (_, after) = table.split_once("\n\n").expect("text after the table");
    let mut rows = format!("{}|\n", "|---".repeat(columns.len()));
    let [nodes, fargate] = [NODES, FARGATE].map(|name| of(plan(name)));
    let only_fargate = fargate.iter().filter(|entry| !nodes.contains(entry));
    for entry in nodes.iter().chain(only_fargate) {
        let mut cells = vec![format!("`{}`", entry.name)];
        if columns.len() == 5 {
            cells.push(match (nodes.contains(entry), fargate.contains(entry)) {
                (true, true) => "both".into(),
                (true, false) => format!("`{NODES}`"),
                (false, _) => format!("`{FARGATE}`"),
            });
        }
        cells.push(match &entry.default {
            ShownDefault::Value(Value::Null) => "none".into(),
            ShownDefault::Value(value) => format!("`{value}`"),
            ShownDefault::Words(words) => words.to_string(),
        });
        cells.extend([entry.meaning.clone(), entry.allowed.clone()]);
        rows += &format!("| {} |\n", cells.join(" | "));
    }
    format!("{before}{head}{rows}\n{after}")
}

#[test]
fn the_references_show_exactly_the_entries_of_the_tables() {
    assert_current("docs/reference/parameters.md", |page| {
        let columns = ["Parameter", "Plan", "Default", "Meaning", "Allowed"];
        let page = with_table(page, &columns, Plan::provision_reference);
        let columns = ["Parameter", "Default", "Meaning", "Allowed"];
        with_table(&page, &columns, Plan::bind_reference)
    });
    assert_current("docs/reference/plan-settings.md", |page| {
        let columns = ["Setting", "Compute", "Default", "Meaning", "Allowed"];
        with_table(page, &columns, Plan::settings_reference)
    });
}

#[test]
fn the_published_schemas_are_current() {
    for (name, text) in editor_schemas() {
        assert_current(&format!("schemas/{name}"), |_| text.clone());
    }
}

#[test]
fn an_editor_accepts_good_files_and_marks_mistakes() {
    let read = |path| -> Value {
        serde_saphyr::from_str(&fs::read_to_string(in_repository(path)).unwrap()).unwrap()
    };
    let input = |input: Value| ("/plans/0/properties", json!({}), Some(input));
    let property = |properties: Value| ("/plans/0/properties", properties, None);
    let files = [
        (
            read("manifest.yml"),
            vec![
                ("/service_definitions", json!("a.yml"), None),
                ("/charts/solr-operator", json!({"verison": "1.0.0"}), None),
            ],
        ),
        (
            read("catalog/eks-service-definition.yml"),
            vec![
                ("/plans/0", json!({"name": "a", "id": "a"}), None),
                ("/examples/0/bind_params", json!({"efs": true}), None),
                property(json!({"compute": "lambda"})),
                property(json!({"scaning": true})),
                property(json!({"kubernetes_version": 1.4})),
                input(json!({"field_name": "compute"})),
                input(json!({"field_name": "efs", "default": 3})),
                input(json!({"field_name": "efs", "constraints": {"max": 3}})),
            ],
        ),
    ];
    for ((_, schema), (mut good, mistakes)) in editor_schemas().into_iter().zip(files) {
        let editor = jsonschema::draft7::new(&serde_json::from_str(&schema).unwrap()).unwrap();
        good["x-anchors"] = json!([1]);
        if let Some(plan) = good.pointer_mut("/plans/0") {
            plan["user_inputs"] = json!([{"field_name": "namespaces", "default": ["a"],
                "constraints": {"maxItems": 2, "items": {"pattern": "^a"}}}]);
        }
        editor.validate(&good).unwrap();
        for (pointer, value, input) in mistakes {
            let mut bad = good.clone();
            *bad.pointer_mut(pointer).unwrap() = value;
            if let Some(input) = input {
                bad["plans"][0]["user_inputs"][0] = input;
            }
            assert!(!editor.is_valid(&bad), "{bad:#}");
        }
    }
}
