//! `quota`, and which plans hold tenants to `egress_cidrs`.

use eks_broker_catalog::{ClusterSpec, Current, Parameters, Plan, ProvisionContext};
use serde_json::{Value, json};

use crate::files::{MANIFEST, SERVICE, load};
use crate::{GUID, NODES, ZONE, assert_says, plan, resolve, resolve_as};

fn plan_with(lines: &str) -> Result<Plan, String> {
    let catalog = load(MANIFEST, format!("{SERVICE}    {lines}\n")).map_err(|e| e.to_string())?;
    Ok(catalog.services()[0].plans[0].clone())
}

fn spec_with(lines: &str) -> Result<ClusterSpec, String> {
    resolve_as(&plan_with(lines)?, GUID, ZONE, &json!({})).map_err(|e| e.to_string())
}

fn limits(properties: &str) -> Result<Value, String> {
    let spec = spec_with(&format!("properties: {{{properties}}}"))?;
    assert_eq!(serde_json::from_value::<ClusterSpec>(json!(spec)).unwrap(), spec);
    let limits = spec.quota.limits().into_iter();
    Ok(limits.map(|(resource, limit)| (resource.to_string(), limit)).collect())
}

#[test]
fn a_plan_sets_some_limits_and_the_rest_keep_their_defaults() {
    let expected = json!({
        "pods": 0,
        "persistentvolumeclaims": 100,
        "requests.storage": 4096,
        "services": 200,
        "count/ingresses.networking.k8s.io": 200,
        "secrets": 150,
        "configmaps": 100,
    });
    assert_eq!(limits("quota: {pods: 0, requests.storage: 4Ti}").unwrap(), expected);
    for (typed, words) in [
        ("requests.storage: 4TB", "such as 500Gi"),
        ("requests.storage: 4194304Ti", "such as 500Gi"),
        ("secrets: 1001", "at most 1000"),
        ("configmaps: 0", "at least 1"),
        ("pods: -1", "pods"),
        ("pod: 1", "pod"),
    ] {
        assert_says(limits(&format!("quota: {{{typed}}}")), &[words]);
    }
    assert_says(resolve(NODES, json!({"quota": {}})), &["only a plan"]);
}

#[test]
fn no_default_undercuts_a_plans_own_resource_quota() {
    let with = |namespace: &str, more: &str| {
        limits(&format!(
            "quota: {{services: 5}}, manifests: [{{apiVersion: v1, kind: ResourceQuota, \
             metadata: {{name: own, namespace: '{namespace}'}}, \
             spec: {{hard: {{pods: 900, services: 900, secrets: 900}}{more}}}}}]"
        ))
        .unwrap()
    };
    let each = with("*", "");
    assert_eq!(each.get("pods"), None);
    assert_eq!([&each["services"], &each["secrets"]], [5, 150]);
    assert_eq!(with("default", "")["pods"], 500);
    assert_eq!(with("*", ", scopes: [BestEffort]")["pods"], 500);
}

#[test]
fn an_older_instance_gets_its_quota_from_an_upgrade_alone() {
    let mut stored = json!(resolve(NODES, json!({})).unwrap());
    for later in ["quota", "safeguards"] {
        stored.as_object_mut().unwrap().remove(later).unwrap();
    }
    let spec = serde_json::from_value(stored).unwrap();
    let none = Parameters::new();
    let current = Current { parameters: &none, spec: &spec };
    let context = ProvisionContext {
        instance_id: GUID,
        parent_zone: ZONE,
        egress_cidrs: &Default::default(),
    };
    let revised = |upgrade| plan(NODES).revise(current, &none, upgrade, &context).unwrap().spec;
    assert_eq!(revised(false), spec);
    assert_eq!(revised(true).quota.pods, Some(500));
}

#[test]
fn egress_is_held_on_nodes_where_the_plan_fixes_or_bounds_it() {
    let free = spec_with("properties: {}").unwrap();
    for (lines, expected) in [
        ("properties: {egress_cidrs: []}", true),
        ("user_inputs: [{field_name: egress_cidrs, constraints: {maxItems: 1}}]", true),
        ("user_inputs: [{field_name: egress_cidrs, default: []}]", false),
    ] {
        let spec = spec_with(lines).unwrap();
        assert_eq!(spec.holds_egress(), expected, "{lines}");
        assert_eq!(spec.builds_the_same_as(&free), !expected, "{lines}");
    }
    let fargate = spec_with("properties: {compute: fargate, egress_cidrs: []}");
    assert!(!fargate.unwrap().holds_egress());
}
