//! The Open Service Broker API, for instances.
//!
//! The client checks the shape of every reply in every test: see `Reply::assert_well_formed`.

use eks_broker_e2e::{
    Broker, BrokerSettings, Instance, PASSWORD, Plan, Request, SERVICE_ID, Sandbox, State, USER,
    assert_mentions,
};
use reqwest::Method;
use serde_json::json;

use crate::account::assert_untouched;

fn every_route(broker: &Broker, instance: &Instance) -> [Request; 10] {
    let binding = instance.binding();
    [
        broker.osb().get(&["v2", "catalog"]),
        instance.provision_request(json!({})),
        instance.update_request(json!({})),
        instance.request(Method::GET, &[]),
        instance.deprovision_request(),
        instance.poll_request(),
        binding.bind_request(json!({})),
        instance.request(Method::GET, &["service_bindings", &binding.id]),
        binding.unbind_request(),
        binding.poll_request(),
    ]
}

#[test]
fn every_route_needs_a_login_and_a_2_x_version_and_echoes_the_request_identity() {
    let sandbox = Sandbox::start();
    let settings = BrokerSettings::new(&sandbox).set("SECURITY_USER_NAME_2", "next");
    let broker = settings.set("SECURITY_USER_PASSWORD_2", "next-password").start();
    let instance = broker.instance(Plan::FARGATE);
    const VERSION: &str = "X-Broker-API-Version";
    const IDENTITY: &str = "X-Broker-API-Request-Identity";

    for route in every_route(&broker, &instance) {
        let request = || route.clone().header(IDENTITY, "request-7");
        for refused in [
            request().without_header("Authorization").send().has(401),
            request().header("Authorization", "Basic !").send().has(401),
            request().login(USER, "").send().has(401),
            request().login("next", PASSWORD).send().has(401),
            request().without_header(VERSION).send().has(412).mentions(&["2.17"]),
            request().header(VERSION, "1.0").send().has(412).mentions(&["2.17"]),
            request().header(VERSION, "3.0").send().has(412).mentions(&["2.17"]),
        ] {
            assert_eq!(refused.headers[IDENTITY], "request-7");
        }
    }
    instance.poll_request().send().has(404);

    let catalog = || broker.osb().get(&["v2", "catalog"]);
    for version in ["2.0", "2.13", "2.15", "2.17", "2.99"] {
        catalog().header(VERSION, version).send().has(200);
    }
    catalog().login("next", "next-password").without_header(IDENTITY).send().has(200);
    assert_eq!(
        catalog().header(IDENTITY, "request-8").send().has(200).headers[IDENTITY],
        "request-8"
    );
    for open in ["live", "ready"] {
        broker
            .osb()
            .get(&[open])
            .without_header("Authorization")
            .without_header(VERSION)
            .send()
            .has(200);
    }
    broker.osb().get(&["v2", "nothing"]).send().has(404);
    instance.request(Method::POST, &[]).send().has(405);
    assert_untouched(&sandbox);
}

#[test]
fn a_refused_provision_stores_nothing_and_an_unknown_instance_is_404_or_410() {
    let sandbox = Sandbox::start();
    let broker = Broker::start(&sandbox);
    let instance = broker.instance(Plan::FARGATE);
    let put = || instance.provision_request(json!({}));

    for body in ["", "{", "[]", "null", "service_id=1"] {
        put().bytes(body).send().has(400).mentions(&["JSON"]);
    }
    for field in ["service_id", "plan_id", "organization_guid", "space_guid"] {
        put().without_field(field).send().has(400).mentions(&[field]);
        put().field(field, "").send().has(400).mentions(&[field]);
        put().field(field, 7).send().has(400).mentions(&[field]);
    }
    for field in ["service_id", "plan_id"] {
        put().field(field, "unknown").send().has(400).mentions(&[field]);
    }
    put().field("parameters", "{}").send().has(400).mentions(&["parameters"]);
    put().without_query("accepts_incomplete").send().has_code("AsyncRequired");
    put().query("accepts_incomplete", "false").send().has_code("AsyncRequired");
    put()
        .field("maintenance_info", json!({"version": "99.0.0"}))
        .send()
        .has_code("MaintenanceInfoConflict");

    instance.fetch().has(404);
    instance.poll_request().send().has(404);
    instance.update_request(json!({})).send().has(404);
    assert_eq!(instance.deprovision().has(410).body, json!({}));
    let binding = instance.binding();
    binding.bind_request(json!({})).send().has(404);
    binding.fetch().has(404);
    binding.poll_request().send().has(404);
    assert_eq!(binding.unbind_request().send().has(410).body, json!({}));
    assert!(sandbox.calls().iter().all(|call| call.step.is_none() && !call.changing));
    sandbox.assert_clean();
}

#[test]
fn a_running_operation_is_repeated_polled_and_overtaken_as_specified() {
    let sandbox = Sandbox::start();
    let mut broker = Broker::start(&sandbox);
    let instance = broker.instance(Plan::FARGATE);
    let put = || instance.provision_request(json!({"subdomain": "team-a", "namespaces": ["a"]}));

    // With no answer from AWS, to show that no request waits for one.
    let aws = sandbox.hold_before("GetCallerIdentity");
    let first = put()
        .field("x-vendor", json!({"any": null}))
        .without_header("X-Broker-API-Originating-Identity");
    let provision = first.send().has(202).operation();
    assert_eq!(instance.poll().state, State::InProgress);

    let spaced = serde_json::to_string_pretty(&put().body()).unwrap();
    assert_eq!(put().bytes(spaced).send().has(202).operation(), provision);
    put().field("plan_id", Plan::MANAGED_NODES.id).send().has(409);
    put().field("space_guid", "another").send().has(409);
    put().without_field("parameters").send().has(409);
    instance.fetch().has(404);
    instance.update_request(json!({})).send().has_code("ConcurrencyError");
    instance.binding().bind_request(json!({})).send().has_code("ConcurrencyError");

    // A 400 here would make Cloud Controller give the operation up.
    let bare = instance.request(Method::GET, &["last_operation"]);
    for poll in
        [bare.clone(), bare.clone().query("operation", &provision), bare.query("plan_id", "gone")]
    {
        assert_eq!(poll.poll().state, State::InProgress);
    }

    let delete = || instance.deprovision_request();
    for field in ["service_id", "plan_id"] {
        delete().without_query(field).send().has(400).mentions(&[field]);
    }
    delete().without_query("accepts_incomplete").send().has_code("AsyncRequired");
    assert_eq!(put().send().has(202).operation(), provision);

    let vpc = sandbox.hold_before("CreateVpc");
    aws.lift();
    vpc.wait_until_holding();
    let aws = sandbox.hold_before("GetCallerIdentity");
    let deprovision = delete().send().has(202).operation();
    assert_ne!(deprovision, provision);
    assert_eq!(delete().send().has(202).operation(), deprovision);
    put().send().has_code("ConcurrencyError");
    aws.lift();
    instance.wait_until_succeeded();

    broker.restart();
    for _ in 0..2 {
        assert_eq!(
            instance.poll_request().query("operation", &deprovision).poll().state,
            State::Succeeded
        );
        assert_eq!(instance.poll().state, State::Succeeded);
        delete().send().has(410);
    }
    instance.fetch().has(404);
    broker.instance(Plan::FARGATE).poll_request().query("operation", &deprovision).send().has(410);
    sandbox.assert_clean();
}

#[test]
fn a_failed_provision_is_replayed_refuses_binds_and_frees_its_id_once_deleted() {
    let sandbox = Sandbox::start();
    let broker = Broker::start(&sandbox);
    sandbox.break_dns(sandbox.zone(), "ds-removed");
    let instance = broker.instance(Plan::FARGATE);
    let operation = instance.provision(json!({})).has(202).operation();
    let reason = instance.wait_until_failed();
    assert!(reason.len() < 1000);
    assert_eq!(instance.poll_request().send().body.get("instance_usable"), None);

    assert_eq!(instance.provision(json!({})).has(202).operation(), operation);
    assert_eq!(instance.wait_until_failed(), reason);
    instance.fetch().has(404);
    instance.binding().bind_request(json!({})).send().has(400).mentions(&["failed", "Delete"]);

    instance.delete();
    assert_ne!(instance.provision(json!({"subdomain": "other"})).has(202).operation(), operation);
    assert_mentions(&instance.wait_until_failed(), &["no DS record"]);
    instance.delete();
    assert_untouched(&sandbox);
}

/// `parameters` are those that it was made with.
pub fn assert_a_finished_instance_answers_as_specified(
    instance: &Instance,
    parameters: &serde_json::Value,
) {
    let fetched = instance.as_stored();
    let expected = json!({
        "service_id": SERVICE_ID,
        "plan_id": instance.plan.id,
        "parameters": parameters,
        "maintenance_info": {"version": fetched["maintenance_info"]["version"].as_str().unwrap()},
    });
    assert_eq!(fetched, expected);
    assert_eq!(instance.provision(parameters.clone()).has(200).body, json!({}));
    instance.provision(json!({"subdomain": "other"})).has(409);

    // A subdomain cannot change. That, and not the absent plan_id, must be the answer.
    let update = || instance.update_request(json!({"subdomain": "other"}));
    let refusal = update().without_field("plan_id").send().has(422);
    assert!(!refusal.description().contains("plan_id"), "{refusal:?}");
    update().without_field("service_id").send().has(400).mentions(&["service_id"]);
    assert_eq!(instance.as_stored(), expected);
    assert_eq!(instance.poll().state, State::Succeeded);
}
