//! The settings for tenants' pods, as a plan's author types them.

use eks_broker_catalog::{ClusterSpec, Plan};
use serde_json::{Value, json};

use crate::files::{MANIFEST, SERVICE, load};
use crate::{GUID, NODES, ZONE, assert_says, resolve, resolve_as};

fn plan(setting: &str) -> Result<Plan, String> {
    let service = format!("{SERVICE}    properties:\n      {setting}\n");
    let catalog = load(MANIFEST, service).map_err(|error| error.to_string())?;
    Ok(catalog.services()[0].plans[0].clone())
}

/// Also asserts that the spec is stored whole.
fn spec(setting: &str) -> Result<Value, String> {
    let spec = resolve_as(&plan(setting)?, GUID, ZONE, &json!({})).map_err(|e| e.to_string())?;
    let stored = json!(spec);
    assert_eq!(serde_json::from_value::<ClusterSpec>(stored.clone()).unwrap(), spec);
    Ok(stored)
}

#[test]
fn sizes_are_read_in_any_unit_or_refused_with_the_cause() {
    let size = |size: &str| spec(&format!("pod_sizes: {{sizes: {{a: {{{size}}}}}}}"));
    for (typed, cpu, memory) in [
        ("cpu: 2, memory: 1.5Gi", "2000m", "1536Mi"),
        ("cpu: 0.29, memory: 1G", "290m", "953Mi"),
        ("cpu: 250m, memory: '512Mi'", "250m", "512Mi"),
    ] {
        let read = size(typed).unwrap()["pod_sizes"]["sizes"]["a"].take();
        assert_eq!(read, json!({"cpu": cpu, "memory": memory}));
    }
    for (typed, words) in [
        ("cpu: 0, memory: 1Gi", "amount of CPU"),
        ("cpu: NaNm, memory: 1Gi", "amount of CPU"),
        ("cpu: 1, memory: 512m", "such as 512Mi"),
        ("cpu: 1, memory: 512", "such as 512Mi"),
        ("cpu: 1", "memory"),
    ] {
        assert_says(size(typed), &[words]);
    }
    let one = "{cpu: 1, memory: 1Gi}";
    assert_says(
        spec(&format!("pod_sizes: {{default: b, sizes: {{a: {one}}}}}")),
        &["not one of the sizes (a)"],
    );
    assert_says(spec(&format!("pod_sizes: {{sizes: {{\"a'b\": {one}}}}}")), &["label's value"]);
}

#[test]
fn a_registry_prefix_starts_with_a_host_and_ends_at_a_segment() {
    let typed = "allowed_registries: [GHCR.io/agency, public.ecr.aws, 'index.docker.io/library/', 'localhost:5000']";
    let read =
        json!(["ghcr.io/agency", "public.ecr.aws/", "docker.io/library/", "localhost:5000/"]);
    assert_eq!(spec(typed).unwrap()["allowed_registries"], read);
    for (typed, words) in [
        ("", "0 items"),
        ("nginx", "docker.io/library/"),
        ("'https://ghcr.io'", "scheme"),
        ("'ghcr.io/agency/*'", "wildcard"),
        ("'ghcr.io/app:1'", "tag"),
        ("ghcr.io//", "not the start"),
        ("\"ghcr.io/a'b\"", "not the start"),
    ] {
        assert_says(spec(&format!("allowed_registries: [{typed}]")), &[words]);
    }
    assert_says(spec("pod_security: privileged"), &["restricted"]);
}

#[test]
fn googles_ids_are_held_to_its_rules() {
    let google = |fields: &str| spec(&format!("gcp_workload_identity: {{{fields}}}"));
    let good = "project_number: 123456789012, pool: eks-pool, provider: 'a-${cluster_name}'";
    assert_eq!(google(good).unwrap()["gcp_workload_identity"]["project_number"], "123456789012");
    for (from, to, words) in [
        ("123456789012", "my-project", "not a project's number"),
        ("eks-pool", "eks", "4 to 32"),
        ("eks-pool", "gcp-pool", "pool: "),
        ("a-$", "thirteen-more$", "provider: "),
        ("cluster_name", "domain_name", "provider: "),
        ("cluster_name", "cluster", "${cluster_name}"),
        ("eks-pool", "eks-pool, service_account: me@example.gov", "not an address"),
    ] {
        assert_says(google(&good.replace(from, to)), &[words]);
    }
}

#[test]
fn a_named_version_must_have_mutating_policies() {
    let plan = plan("pod_sizes: {sizes: {a: {cpu: 1, memory: 1Gi}}}").unwrap();
    let on = |version| resolve_as(&plan, GUID, ZONE, &json!({"kubernetes_version": version}));
    assert_says(on("1.35"), &["1.35 is too old for this plan's pod_sizes,", "1.36 or later"]);
    on("1.36").unwrap();
}

#[test]
fn an_identity_has_a_namespace_and_bounded_policies() {
    let good = "{namespace: default, service_account: app, policy_arns: ['arn:aws:iam::aws:policy/A'], \
        policy: {Version: 2012-10-17, Statement: {Effect: Allow, Action: 's3:Get*', Resource: '*'}}}";
    let identities = |list: &str| spec(&format!("workload_identities: [{list}]"));
    identities(good).unwrap();
    identities(&good.replace("Allow, Action: 's3:Get*'", "Deny, Action: '*'")).unwrap();
    let assuming = "'sts:AssumeRole', Resource: 'arn:aws:iam::123456789012:role/deploy-*'";
    identities(&good.replace("'s3:Get*', Resource: '*'", assuming)).unwrap();
    assert_says(identities(&format!("{good}, {good}")), &["twice"]);
    let long = format!("'arn:{}'", "x".repeat(10_240));
    for (from, to, words) in [
        ("default", "ci", "Add it to namespaces"),
        ("app", "App", "service_account"),
        ("policy/A", "role/A", "not a policy's ARN"),
        ("policy/A", "policy/AdministratorAccess", "every service"),
        ("s3:Get*", "*", "every service"),
        ("Action", "NotAction", "every service"),
        ("s3:Get*", "STS:Assume*", "any role"),
        ("Resource", "Principal", "Principal"),
        ("'*'", "bucket", "neither an ARN"),
        ("'*'", "'arn:${aws:username}'", "$${"),
        ("'*'", &long, "10240 characters"),
        ("2012", "2008", "Version"),
    ] {
        assert_says(identities(&good.replace(from, to)), &[words]);
    }
}

#[test]
fn no_request_can_give_them() {
    for name in [
        "workload_identities",
        "gcp_workload_identity",
        "pod_sizes",
        "allowed_registries",
        "pod_security",
    ] {
        assert_says(resolve(NODES, json!({name: []})), &[name]);
    }
}
