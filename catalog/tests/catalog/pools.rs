use eks_broker_catalog::{Architecture, Capacity, ClusterSpec, NodePool};
use serde_json::{Value, json};

use crate::files::{MANIFEST, SERVICE, load};
use crate::{GUID, NODES, ZONE, assert_says, resolve, resolve_as};

fn with(properties: Value, parameters: Value) -> Result<ClusterSpec, String> {
    let catalog = load(MANIFEST, format!("{SERVICE}    properties: {properties}\n"));
    let catalog = catalog.map_err(|error| error.to_string())?;
    let plan = &catalog.services()[0].plans[0];
    resolve_as(plan, GUID, ZONE, &parameters).map_err(|refusal| refusal.to_string())
}

fn pools(pools: Value) -> Result<Vec<NodePool>, String> {
    with(json!({"node_pools": pools}), json!({})).map(|spec| spec.compute.pools())
}

fn pool(mut fields: Value) -> Value {
    let fields_of = fields.as_object_mut().unwrap();
    fields_of.entry("instance_types").or_insert(json!(["m6i.large"]));
    fields
}

#[test]
fn a_pool_needs_only_its_instance_types() {
    let read = pools(json!({
        "ci": {"instance_types": ["M7g.XLarge"], "architecture": "arm64", "capacity": "spot", "desired": 0},
        "system": pool(json!({"system": true, "min": 8})),
        "web": pool(json!({})),
    }));
    let [ci, system, web] = <[_; 3]>::try_from(read.unwrap()).unwrap();
    let sizes = [&ci, &system, &web].map(|pool| [pool.min, pool.desired, pool.max]);
    assert_eq!(sizes, [[0, 0, 6], [8, 8, 8], [1, 1, 6]]);
    assert_eq!(ci.instance_types, ["m7g.xlarge"]);
    assert_eq!([ci.capacity, web.capacity], [Capacity::Spot, Capacity::OnDemand]);
    assert_eq!(web.architecture, Some(Architecture::Amd64));
    assert_eq!(web.unused_image_hours, Some(24));
    assert_eq!(json!(web.labels), json!({"eks-broker/pool": "web"}));
    assert_eq!(system.labels["eks-broker/system"], "true");
    assert_eq!((system.taints.len(), web.taints.len()), (1, 0));
}

#[test]
fn a_spec_with_pools_is_stored_whole_and_one_without_has_one_pool() {
    let own = pool(json!({"ami": "ami-0123abcd", "ami_kubernetes_version": "1.40"}));
    let spec = with(json!({"node_pools": {"kind": own}}), json!({})).unwrap();
    assert_eq!(serde_json::from_value::<ClusterSpec>(json!(spec)).unwrap(), spec);

    let plain = resolve(NODES, json!({})).unwrap().compute.pools();
    let [plain] = <[_; 1]>::try_from(plain).unwrap();
    assert_eq!((plain.name, plain.unused_image_hours), (None, None));
    assert!(plain.labels.is_empty());
}

#[test]
fn a_bad_field_is_named_with_its_pool() {
    let taint = |key, value| json!({"key": key, "value": value, "effect": "NoSchedule"});
    for (fields, words) in [
        (json!({"instance_types": []}), "ci.instance_types"),
        (json!({"instance_types": ["large"]}), "not an instance type"),
        (json!({"instance_types": ["c6gn.large"]}), "architecture: arm64"),
        (json!({"capacity": "reserved"}), "on-demand"),
        (json!({"imgae": "al2023"}), "imgae"),
        (json!({"min": 3, "max": 2}), "3, 3 and 2"),
        (json!({"max": 451}), "ci.max"),
        (json!({"disk_gib": 5}), "ci.disk_gib"),
        (json!({"ami": "ubuntu"}), "ci.ami"),
        (json!({"ami_kubernetes_version": "1.36"}), "ami, which is not set"),
        (json!({"labels": {"node-role.kubernetes.io/ci": "x"}}), "reserved"),
        (json!({"labels": {"eks-broker/system": "true"}}), "reserved"),
        (json!({"labels": {"team": ""}}), "ci.labels"),
        (json!({"taints": [taint("a", "b\"\n[settings]")]}), "ci.taints"),
        (json!({"taints": [taint("a,b", "")]}), "ci.taints"),
        (json!({"taints": [taint("a", "1"), taint("a", "2")]}), "twice"),
        (json!({"taints": [taint("CriticalAddonsOnly", "")]}), "system: true"),
        (json!({"system": true, "taints": [taint("a", "")]}), "no other"),
    ] {
        let both = json!({"ci": pool(fields), "web": pool(json!({}))});
        assert_says(pools(both), &["node_pools", words]);
    }
    assert_says(pools(json!({"CI": pool(json!({}))})), &["lower-case"]);
    assert_says(pools(json!({})), &["0 pools"]);
    let gpu = pool(json!({"instance_types": ["g4dn.xlarge"]}));
    assert!(pools(json!({"gpu": gpu})).is_ok());
}

#[test]
fn the_clusters_pods_and_the_tenants_each_need_a_pool() {
    let tainted = |effect| pool(json!({"taints": [{"key": "ci", "effect": effect}]}));
    let system = |min| pool(json!({"system": true, "min": min}));
    let no_home = ["no pool can run the cluster's own pods"];
    assert_says(pools(json!({"ci": tainted("NoSchedule")})), &no_home);
    assert_says(pools(json!({"ci": pool(json!({"min": 0}))})), &no_home);
    assert_says(pools(json!({"system": system(1)})), &["tenants' pods"]);
    let empty = json!({"system": system(0), "web": pool(json!({}))});
    assert_says(pools(empty), &["min of 1"]);
    assert!(pools(json!({"ci": tainted("PreferNoSchedule")})).is_ok());
    assert!(pools(json!({"ci": tainted("NoExecute"), "system": system(1)})).is_ok());
}

#[test]
fn what_pools_rule_out_is_refused_by_name() {
    let arm = json!({"instance_types": ["m7g.large"], "architecture": "arm64", "system": true});
    let properties = json!({"node_pools": {"system": arm, "web": pool(json!({}))}});
    for (name, value) in [
        ("mng_min_capacity", json!(1)),
        ("mng_desired_capacity", json!(2)),
        ("mng_max_capacity", json!(3)),
        ("mng_instance_types", json!(["m5.large"])),
        ("single_az", json!(false)),
        ("use_hardened_ami", json!(true)),
        ("operators", json!(["solr"])),
    ] {
        assert_says(with(properties.clone(), json!({name: value})), &[name, "node_pools"]);
    }
    let amd = json!({"node_pools": {"web": pool(json!({}))}});
    assert!(with(amd, json!({"operators": ["solr"]})).is_ok());
    let fargate = json!({"compute": "fargate", "node_pools": {"web": pool(json!({}))}});
    assert_says(with(fargate, json!({})), &["node_pools"]);
}
