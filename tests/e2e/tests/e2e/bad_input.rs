//! Bad requests and settings get a quick refusal that names the cause, and change nothing.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use eks_broker_e2e::{Broker, BrokerSettings, PASSWORD, Plan, Sandbox, USER, assert_mentions};
use serde_json::json;

use crate::account::assert_untouched;

#[test]
fn a_bad_parameter_gets_400_naming_the_field_and_what_is_allowed() {
    let sandbox = Sandbox::start();
    let broker = Broker::start(&sandbox);
    let fargate = Plan::FARGATE;
    let nodes = Plan::MANAGED_NODES;
    let cidrs = "control_plane_ingress_cidrs";
    for (plan, field, value, allowed) in [
        (fargate, "subdomian", json!("a"), "subdomain"),
        (fargate, "subdomain", json!("a.b"), "one DNS label"),
        (fargate, "subdomain", json!("🚀\n\"'"), "one DNS label"),
        (fargate, "subdomain", json!(7), "one DNS label"),
        (fargate, "subdomain", json!("a".repeat(63)), "64"),
        (fargate, "kubernetes_version", json!("latest"), "minor version"),
        (fargate, "namespaces", json!(["kube-system"]), "kube-"),
        (fargate, cidrs, json!(["10.0.0.0/8"]), "public IPv4"),
        (fargate, cidrs, json!(["9.9.9.9/24"]), "9.9.9.0/24"),
        // The plan sets this one, so it must not be dropped in silence.
        (fargate, "compute", json!("managed-nodes"), "plan"),
        (fargate, "mng_min_capacity", json!(1), "plan"),
        (nodes, "mng_min_capacity", json!(-1), "from 0 to 450"),
        (nodes, "mng_max_capacity", json!(1e30), "from 1 to 450"),
        (nodes, "mng_instance_types", json!([]), "1 to 20"),
        (nodes, "single_az", json!("maybe"), "true or false"),
    ] {
        let instance = broker.instance(plan);
        instance.provision(json!({field: value})).has(400).mentions(&[field, allowed]);
        instance.poll_request().send().has(404);
        instance.deprovision().has(410);
    }
    let crossed = json!({"mng_min_capacity": 5, "mng_max_capacity": 2});
    broker
        .instance(nodes)
        .provision(crossed)
        .has(400)
        .mentions(&["mng_min_capacity", "mng_max_capacity"]);
    assert!(sandbox.calls().iter().all(|call| call.step.is_none() && !call.changing));

    // Only AWS knows that these are wrong, and a request waits on no AWS call.
    for (field, value) in
        [("kubernetes_version", json!("1.99")), ("mng_instance_types", json!(["m5.99xlarge"]))]
    {
        let instance = broker.create(nodes, json!({field: value}));
        assert_mentions(&instance.wait_until_failed(), &["preflight", field, "Choose"]);
        instance.delete();
    }
    assert_untouched(&sandbox);
}

#[test]
fn a_request_past_a_limit_of_size_nesting_or_time_is_refused() {
    let sandbox = Sandbox::start();
    let broker = Broker::start(&sandbox);
    let instance = broker.instance(Plan::FARGATE);
    let put = format!(
        "PUT /v2/service_instances/{}?accepts_incomplete=true HTTP/1.1\r\nHost: broker\r\n\
         Authorization: Basic {}\r\nX-Broker-API-Version: 2.15\r\n",
        instance.id,
        BASE64_STANDARD.encode(format!("{USER}:{PASSWORD}"))
    );
    let slow_head = send_and_stall(&broker, &put);
    let slow_body = send_and_stall(&broker, &format!("{put}Content-Length: 100\r\n\r\n{{"));
    broker.osb().catalog();

    let over = 1024 * 1024 + 1;
    let declared = send_and_stall(&broker, &format!("{put}Content-Length: {over}\r\n\r\n"));
    assert_mentions(&answer(declared), &["HTTP/1.1 413", "1 MiB"]);
    let chunk = format!("{put}Transfer-Encoding: chunked\r\n\r\n{over:x}\r\n{}", " ".repeat(over));
    assert_mentions(&answer(send_and_stall(&broker, &chunk)), &["HTTP/1.1 413", "1 MiB"]);

    let request = || instance.provision_request(json!({}));
    let deep = format!("{{\"parameters\": {}", "[".repeat(200_000));
    request().bytes(deep).send().has(400).mentions(&["nested too deeply"]);
    request().bytes(*b"{\"service_id\": \"\xff\"}").send().has(400).mentions(&["JSON"]);
    request().field("space_guid", "s".repeat(256)).send().has(400).mentions(&["space_guid", "255"]);
    let huge = request().field("parameters", json!({"k".repeat(500_000): 1})).send().has(400);
    assert!(huge.description().len() < 2000);

    let long = instance.clone().with_id(&"i".repeat(256));
    long.provision(json!({})).has(400).mentions(&["instance_id", "255"]);
    let long = instance.binding().with_id(&"b".repeat(256));
    long.bind_request(json!({})).send().has(400).mentions(&["binding_id", "255"]);
    instance.clone().with_id("a\0b").provision(json!({})).has(400).mentions(&["instance_id"]);

    assert_mentions(&answer(slow_head), &["HTTP/1.1 408"]);
    assert_mentions(&answer(slow_body), &["HTTP/1.1 408", "did not arrive"]);
    instance.poll_request().send().has(404);
    assert_untouched(&sandbox);
}

/// Sends the start of a request, and never the rest.
fn send_and_stall(broker: &Broker, start: &str) -> TcpStream {
    let mut stream = TcpStream::connect(broker.osb().url().trim_start_matches("http://")).unwrap();
    stream.write_all(start.as_bytes()).unwrap();
    stream
}

/// All that the broker says before it closes the connection.
fn answer(mut stream: TcpStream) -> String {
    stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn the_broker_does_not_start_on_a_missing_or_bad_setting_and_says_which() {
    let sandbox = Sandbox::start();
    let settings = || BrokerSettings::new(&sandbox);
    for name in [
        "SECURITY_USER_NAME",
        "SECURITY_USER_PASSWORD",
        "AWS_ZONE",
        "EKS_BROKER_DEPLOYMENT",
        "EKS_BROKER_EGRESS_CIDRS",
    ] {
        assert_mentions(&settings().unset(name).refusal(), &[name]);
        assert_mentions(&settings().set(name, "").refusal(), &[name]);
    }
    for (name, value) in
        [("AWS_ZONE", "not a zone"), ("EKS_BROKER_EGRESS_CIDRS", "10.0.0.0/8"), ("PORT", "http")]
    {
        assert_mentions(&settings().set(name, value).refusal(), &[name]);
    }
    let on_cloud_foundry =
        settings().set("VCAP_APPLICATION", "{}").set("EKS_BROKER_HOST", "127.0.0.1");
    assert_mentions(&on_cloud_foundry.refusal(), &["SQLite", "Cloud Foundry", "PostgreSQL"]);
    assert_untouched(&sandbox);
}
