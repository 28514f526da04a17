//! One run reports every mistake in a list, and does no work twice.

use crate::additions::with_files;
use crate::assert_says;
use crate::definitions::assert_marked;
use crate::files::{MANIFEST, SERVICE, load};

const MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";

#[track_caller]
fn assert_marked_properties(properties: &str) {
    let lines = properties.lines().map(|line| format!("      {line}\n"));
    let lines: String = lines.collect();
    assert_marked(&format!("{SERVICE}    properties:\n{lines}"));
}

/// There is one problem for each of `expected`, in that order.
#[track_caller]
fn assert_reports(property: &str, expected: &[&str]) {
    let service = format!("{SERVICE}    properties: {{{property}}}\n");
    let error = load(MANIFEST, service).expect_err("accepted");
    assert_eq!(error.problems().len(), expected.len(), "{error}");
    for (problem, words) in error.problems().iter().zip(expected) {
        assert!(problem.contains(words), "{words:?} is not in: {problem}");
    }
}

#[test]
fn each_bad_item_is_reported_on_its_own_line() {
    assert_marked_properties(
        "addons:
  - name: vpc-cni #! [0].name: the broker itself installs
    version: latest #! [0].version
  - name: coredns #! [1].name
charts:
  - {name: A, chart: a, namespace: a} #! [0].name
  - {name: b, chart: b, namespace: default} #! [1].namespace
workload_identities:
  - {namespace: default, service_account: a} #! [0].policy
  - namespace: default
    service_account: B #! [1].service_account
    policy:
      Statement:
        - {Effect: Allow, Action: a, Resource: '*'} #! Statement[0]
        - {Effect: Allow, Action: 's3:*', Resource: b} #! Statement[1]
node_pools:
  a:
    instance_types: [m5.large]
    disk_gib: 1 #! a.disk_gib
    ami: ubuntu #! a.ami
  b: {instance_types: [large]} #! b.instance_types
quota:
  secrets: 1001 #! at most 1000
  configmaps: 0 #! at least 1",
    );
}

#[test]
fn an_item_that_cannot_be_read_hides_no_other() {
    assert_marked_properties(
        "allowed_registries:
  - nginx #! [0]: \"nginx\"
  - [a] #! must be text
  - ghcr.io/* #! [2]: \"ghcr.io/*\"
addons:
  - {name: a, configuration: {b: '${c}'}} #! [0].configuration: b: unknown reference
  - name: coredns #! [1].name
charts:
  - {name: a, chart: a} #! has no namespace
  - {name: B, chart: b, namespace: b} #! [1].name
node_pools:
  a: {instance_types: [m5.large], min: -1} #! a.min
  b: {instance_types: [m5.large], imgae: a} #! did you mean image?
  c: {instance_types: [large]} #! c.instance_types
pod_sizes:
  sizes:
    a: {cpu: 0, memory: 1Gi} #! sizes.a.cpu
    b: {cpu: 1} #! has no memory
    c: {cpu: 1, memory: 1m} #! sizes.c.memory
namespaces: #! kept for the system
  - kube-a
  - [b] #! must be text",
    );
}

#[test]
fn each_mistake_in_a_list_of_values_is_reported() {
    let both = ["\"A!\"", "\"B!\""];
    let pool = |field| format!("node_pools: {{a: {{instance_types: [m5.large], {field}}}}}");
    let identity =
        |field| format!("workload_identities: [{{namespace: a, service_account: a, {field}}}]");
    for property in [
        pool("labels: {A!: a, b: B!}"),
        pool("taints: [{key: A!, effect: NoExecute}, {key: B!, effect: NoExecute}]"),
        identity("policy_arns: [A!, B!]"),
        identity("policy: {Statement: {Effect: Deny, Action: [A!, B!], Resource: '*'}}"),
        identity("policy: {Statement: {Effect: Deny, Action: '*', Resource: [A!, B!]}}"),
        "pod_sizes: {sizes: {A!: &a {cpu: 1, memory: 1Gi}, B!: *a}}".into(),
        "network: {vpc_id: vpc-0123abcd, private_subnet_ids: [A!, B!], \
         public_subnet_ids: [subnet-0000000a, subnet-0000000b]}"
            .into(),
        "manifests: [{apiVersion: v1, kind: A, metadata: {name: a, labels: {A!: 1, B!: 2}}}]"
            .into(),
    ] {
        assert_reports(&property, &both);
    }
    assert_reports("namespaces: [A, B, C, D, E]", &["\"A\"", "\"B\"", "\"C\"", "\"D\"", "\"E\""]);
    assert_reports(
        "manifests: [{apiVersion: v1, kind: A, metadata: {name: a}, b: ['${c}', '${d}']}]",
        &["b[0]: unknown reference", "b[1]: unknown reference"],
    );
}

#[test]
fn each_repeated_item_is_reported() {
    assert_reports(
        "addons: [{name: a}, {name: a}, {name: b}, {name: b}]",
        &["a is there twice", "b is there twice"],
    );
    assert_reports(
        "manifests: [&a {apiVersion: v1, kind: A, metadata: {name: a}}, *a, \
         &b {apiVersion: v1, kind: B, metadata: {name: b}}, *b, {apiVersion: v1}]",
        &["kind must be given", "A \"a\" is there twice", "B \"b\" is there twice"],
    );
}

#[test]
fn a_list_with_more_files_than_a_plan_can_have_objects_is_not_read() {
    let error = with_files(&["objects.yml"; 20_000], "a: [").unwrap_err();
    assert_eq!(error.problems().len(), 1, "{error}");
    assert_says::<()>(Err(error), &["service.yml:9", "20000 files", "200 objects"]);
}

#[test]
fn a_file_that_is_listed_again_counts_again() {
    let twice = ["objects.yml", "./objects.yml"];
    assert_says(with_files(&twice, MAP), &["there twice"]);
    let large = format!("{MAP}data: {{a: {}}}\n", "x".repeat(100_000));
    assert_says(
        with_files(&["objects.yml"; 200], &large),
        &["there are 200 objects of 19547 KiB", "512 KiB"],
    );
}

#[test]
fn a_service_definition_that_is_listed_again_is_not_read_again() {
    let error = load(format!("{MANIFEST}  - ./service.yml\n"), SERVICE).unwrap_err();
    assert_eq!(error.problems().len(), 1, "{error}");
    assert_says::<()>(Err(error), &["manifest.yml:6", "listed twice"]);
}
