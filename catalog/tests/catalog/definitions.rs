//! What loading a service definition refuses, and how it reads what people type.

use serde_json::json;

use crate::files::{MANIFEST, SERVICE, load};
use crate::terms::{create, plan_with};
use crate::{NODES, assert_says, plan};

/// Each line that ends in `#! TEXT` must get one problem that says TEXT, and no other line any.
#[track_caller]
pub(crate) fn assert_marked(service: &str) {
    let error = load(MANIFEST, service).expect_err("accepted");
    let marks =
        service.lines().zip(1..).filter_map(|(text, line)| Some((line, text.split_once("#! ")?.1)));
    let marks: Vec<_> = marks.collect();
    assert_eq!(error.problems().len(), marks.len(), "{error}");
    for (problem, (line, says)) in error.problems().iter().zip(marks) {
        let is_right = problem.contains(&format!("service.yml:{line}: ")) && problem.contains(says);
        assert!(is_right, "expected {says:?} on line {line}, in:\n{error}");
    }
}

#[test]
fn every_mistake_is_reported_at_once_on_its_own_line() {
    assert_marked(
        "version: 1
name: clusters
id: service-1
description: Für alle
tgas: [a] #! did you mean tags?
plans:
  - name: a #! the plan has no description
    id: plan-1
    free: maybe #! free must be true or false
    properties:
      scaning: true #! did you mean scanning?
      ip_family: ipv5 #! did you mean ipv
      log_retention_days: 29 #! one of 1, 3, 5
      mng_instance_types:
        - m5.large
        - [m5.large] #! mng_instance_types[1] must be text
      single_az: true
    provision_overrides:
      single_az: true #! already fixed at
      role: view #! a parameter of a binding
    user_inputs:
      - field_name: single_az #! fixed by the plan's properties
      - field_name: log_retention_days #! only a plan can give
      - field_name: efs
        type: string #! not of type
        default: 3 #! efs must be true or false
      - field_name: namespaces
        constraints:
          pattern: ^a #! put it under items
          maxitems: 3 #! did you mean maxItems?
          items:
            pattern: '(' #! a regular expression
      - field_name: kubernetes_version #! would escape them
        enum: [1.35]
  - name: a #! already used at
    id: plan-2
    description: d
    properties:
      compute: fargate
      single_az: true #! runs on fargate
      minimum_kubernetes_version: 1.36
      kubernetes_version: 1.35 #! 1.36 or later
  - name: c
    id: plan-3
    description: d
    user_inputs:
      - field_name: mng_max_capacity #! its default comes to 6
        constraints: {maximum: 4}
      - field_name: namespaces
        default: [a, b] #! at most 1 items
        constraints: {maxItems: 1}
      - field_name: ingress_cidrs
        default: [9.9.9.9]
        enum:
          9.9.9.9: One
          9.9.9: Two #! not an IPv4 address
  - {name: d, id: plan-4, description: d, properties: {efs: true}}
examples:
  - name: no plan
    description: d
    plan_id: d #! plan-4 for \"d\"
  - name: refused
    description: d
    plan_id: plan-4
    provision_params:
      scanning: true
      efs: true #! fixes it at true
      singleaz: true #! did you mean single_az?
  - name: unbound
    description: d
    plan_id: plan-4
    bind_params:
      namespace: staging #! no namespace \"staging\"
",
    );
}

#[test]
fn the_problems_of_every_file_are_reported_together() {
    let manifest = MANIFEST.replace("packversion: 1", "packversion: 2") + "  - absent.yml\n";
    let error = load(manifest, format!("{SERVICE}    fre: true\n")).unwrap_err();
    assert_eq!(error.to_string().lines().count(), 3, "{error}");
}

#[test]
fn a_mistake_that_plans_share_is_reported_once_where_it_is_written() {
    assert_marked(&format!(
        "x-common: &common
  efs: 2 #! efs must be true or false
{SERVICE}    properties: *common
  - &second {{name: b, id: b, description: d, properties: {{<<: *common, scanning: true}}}}
  - <<: *second #! id \"b\" is already used
    name: c
"
    ));
}

#[test]
fn a_terraform_definition_is_told_what_to_do_and_nothing_else() {
    assert_marked(&format!(
        "{SERVICE}    properties: {{cores: 2}}
provision:
  user_inputs: [{{field_name: region}}]
  template_refs: {{main: main.tf}} #! eks-broker pak init
"
    ));
}

#[test]
fn a_schema_that_cloud_foundry_would_find_too_long_is_refused() {
    let input = format!("{{field_name: efs, details: {}}}", "x".repeat(65_536));
    assert_marked(&format!("{SERVICE}    user_inputs: [{input}] #! 65536\n"));
}

#[test]
fn an_unquoted_version_is_text_however_it_gets_there() {
    let clean = plan_with("properties: {kubernetes_version: '1.40', namespaces: ['1e3', 'no']}");
    let service = format!(
        "# für\nx-version: &version 1.40 # é\nx-all: &all {{namespaces: [1e3, no]}}\n{SERVICE}    \
         properties:\n      <<: *all\n      kubernetes_version: *version\n"
    );
    for text in [service.replace('\n', "\r\n"), format!("\u{feff}{service}")] {
        assert_eq!(load(MANIFEST, text).unwrap().services()[0].plans[0], clean);
    }
    let enumerated = plan_with(
        "user_inputs: [{field_name: kubernetes_version, default: 1.30, enum: {1.30: A, 1.40: B}}]",
    );
    let version = &enumerated.provision_schema()["properties"]["kubernetes_version"];
    assert_eq!(version["default"], "1.30");
    assert_eq!(version["enum"], json!(["1.30", "1.40"]));
}

#[test]
fn a_value_is_read_as_its_parameters_type() {
    let typed =
        plan_with("properties: {maintenance_window: 'off', efs: true, mng_max_capacity: 3}");
    let loose = plan_with("properties: {maintenance_window: off, efs: yes, mng_max_capacity: '3'}");
    assert_eq!(loose, typed);
    assert_eq!(create(&loose, json!({})).unwrap().maintenance_window, None);
}

#[test]
fn examples_are_read_and_leave_with_their_plan() {
    let service = format!(
        "{SERVICE}examples:
  - {{name: e, description: d, plan_id: plan-1, provision_params: {{kubernetes_version: 1.40}}}}"
    );
    let example = load(MANIFEST, service).unwrap().services()[0].examples[0].clone();
    assert_eq!(example.provision_params["kubernetes_version"], "1.40");
    assert_eq!(example.bind_params, None);

    let mut catalog = eks_broker_catalog::Catalog::built_in().unwrap();
    catalog.hide_plans(&["fargate"]).unwrap();
    let [left] = catalog.services()[0].examples.as_slice() else { panic!("{catalog:?}") };
    assert_eq!(left.plan_id, plan(NODES).id);
}

#[test]
fn a_file_that_is_all_mistakes_gets_a_short_answer() {
    let fields: String = (0..5_000).map(|n| format!("field{n}: 1\n")).collect();
    let error = load(MANIFEST, format!("{SERVICE}{fields}")).unwrap_err();
    assert_eq!(error.to_string().lines().count(), 101);
    for text in ["[]", "a", "plans: 3", "plans: [3, [], null]", "examples: [a]"] {
        assert_says(load(MANIFEST, text), &["service.yml:1: "]);
    }
}

/// Otherwise its maintenance version would change, and every instance be offered an upgrade.
#[test]
fn a_fraction_that_a_plan_could_always_have_stays_in_its_terms() {
    for (lines, stored) in [
        ("properties: {mng_max_capacity: 3.0}", r#""mng_max_capacity":3.0"#),
        ("properties: {mng_max_capacity: '3.0', quota: {pods: 9.0}}", r#""mng_max_capacity":3.0"#),
        ("properties: {log_retention_days: 30.0}", r#""log_retention_days":30.0"#),
        ("properties: {pod_sizes: {sizes: {a: {cpu: 2.0, memory: 1Gi}}}}", r#""cpu":"2.0""#),
        (
            "user_inputs: [{field_name: mng_max_capacity, default: 3.0}]",
            r#""mng_max_capacity":3.0"#,
        ),
        ("user_inputs: [{field_name: mng_max_capacity, default: 6, enum: [3.0, 6]}]", "[3.0,6]"),
    ] {
        let plan = plan_with(lines);
        let spec = create(&plan, json!({})).unwrap();
        let terms = json!(spec.terms).to_string();
        assert!(terms.contains(stored), "{terms}");
        let whole = plan_with(&lines.replace(".0", ""));
        assert_eq!(spec.compute, create(&whole, json!({})).unwrap().compute);
        assert_ne!(plan.maintenance_version(), whole.maintenance_version());
    }
}

#[test]
fn a_whole_number_with_a_fraction_is_that_number() {
    for lines in [
        "maximum_polling_duration: 7200.0",
        "metadata: {costs: [{amount: {usd: 187.0}}]}",
        "properties: {expires_in: 3600.0, quota: {pods: '187.0'}}",
        "properties: {node_pools: {a: {instance_types: [m5.large], max: 3.0}}}",
        "properties: {gcp_workload_identity: {project_number: 12.0, pool: pool, provider: prov}}",
        "user_inputs: [{field_name: mng_max_capacity, constraints: {maximum: 9.0}}]",
    ] {
        assert_eq!(plan_with(lines), plan_with(&lines.replace(".0", "")));
    }
    let manifest = MANIFEST.replace("packversion: 1", "packversion: 1.0");
    load(manifest, SERVICE.replace("version: 1", "version: 1.0")).unwrap();

    let priced = plan_with("metadata: {costs: [{amount: {usd: 187.50}}]}");
    assert_eq!(priced.metadata["costs"][0]["amount"]["usd"], 187.5);
    assert_marked(&format!(
        "{SERVICE}    properties:
      quota: {{pods: 187.5}} #! 187.5
      addons: [{{name: a, configuration: {{tag: 1.0}}}}] #! could be misread
"
    ));
}
