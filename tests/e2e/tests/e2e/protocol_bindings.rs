//! The Open Service Broker API, for bindings and the finished instance that they need.

use std::thread;

use eks_broker_e2e::{Broker, Instance, Json, Kubectl, Plan, Sandbox, State, wait_for};
use serde_json::json;

use crate::catalog::edited_pak;
use crate::protocol::assert_a_finished_instance_answers_as_specified;

#[test]
fn bindings_answer_as_specified_even_after_their_plan_has_left_the_catalog() {
    let sandbox = Sandbox::start();
    let mut broker = Broker::start(&sandbox);
    let parameters = json!({"subdomain": "team-a"});
    let instance = broker.create(Plan::FARGATE, parameters.clone());
    instance.wait_until_succeeded();

    assert_a_finished_instance_answers_as_specified(&instance, &parameters);
    assert_bad_binds_store_nothing(&instance);
    assert_a_bind_is_repeated_fetched_and_ended(&instance);

    let pak = edited_pak(Plan::FARGATE.id, "0e0f7a52-5a4b-4f43-9d0b-6f3a5c1d2e77");
    broker.set("EKS_BROKER_PAK", pak.path().to_str().unwrap());
    let (binding, credentials) = instance.bind(json!({}));
    broker.restart();
    broker.instance(Plan::FARGATE).provision(json!({})).has(400).mentions(&["plan_id"]);
    assert_eq!(binding.fetch().has(200).credentials(), credentials);
    assert_eq!(instance.poll().state, State::Succeeded);

    instance.delete();
    binding.fetch().has(404);
    binding.unbind_request().send().has(410);
    sandbox.assert_clean();
}

fn assert_bad_binds_store_nothing(instance: &Instance) {
    let binding = instance.binding();
    let put = |parameters| binding.bind_request(parameters);
    for field in ["service_id", "plan_id"] {
        put(json!({})).without_field(field).send().has(400).mentions(&[field]);
        put(json!({})).field(field, "another").send().has(400).mentions(&[field]);
    }
    put(json!({"role": "cluster-admin"}))
        .send()
        .has(400)
        .mentions(&["role", "admin", "edit", "view"]);
    put(json!({"namespace": "kube-system"})).send().has(400).mentions(&["namespace", "default"]);
    put(json!({"rol": "view"})).send().has(400).mentions(&["rol", "role"]);
    let rotation = put(json!({})).json(&json!({"predecessor_binding_id": "unknown"}));
    rotation.send().has(400).mentions(&["predecessor_binding_id"]);
    binding.fetch().has(404);
    binding.poll_request().send().has(404);
    binding.unbind_request().send().has(410);
}

fn assert_a_bind_is_repeated_fetched_and_ended(instance: &Instance) {
    let binding = instance.binding();
    // As an app's manifest binds: for an app, and with no offer to poll.
    let put = |role: &str, app: &str| {
        let request =
            binding.bind_request(json!({"role": role})).without_query("accepts_incomplete");
        request.field(
            "bind_resource",
            json!({"app_guid": app, "space_guid": "s", "app_annotations": {}}),
        )
    };
    let credentials = put("view", "app-1").send().has(201).credentials();
    credentials.kubectl().get("pods");
    assert_eq!(put("view", "app-1").send().has(200).credentials(), credentials);
    put("edit", "app-1").send().has(409);
    put("view", "app-2").send().has(409);
    let fetched = binding.fetch().has(200);
    assert_eq!(fetched.credentials(), credentials);
    assert_eq!(fetched.body["parameters"], json!({"role": "view"}));
    assert_eq!(binding.poll_request().poll().state, State::Succeeded);

    for field in ["service_id", "plan_id"] {
        binding.unbind_request().without_query(field).send().has(400).mentions(&[field]);
    }
    let unbind = binding.unbind_request().without_query("accepts_incomplete");
    assert_eq!(unbind.send().has(200).body, json!({}));
    unbind.send().has(410);
    binding.fetch().has(404);

    assert_ne!(put("edit", "app-1").send().has(201).credentials().token, credentials.token);
    credentials.kubectl().assert_unauthorized();
}

#[test]
fn a_bind_that_must_wait_is_asynchronous_and_no_credential_outlives_a_failed_or_abandoned_one() {
    let sandbox = Sandbox::start();
    let mut broker = Broker::start(&sandbox);
    let instance = broker.create(Plan::FARGATE, json!({}));
    instance.wait_until_succeeded();
    let admin = sandbox.kubectl(&instance.cluster_name());
    let before = access_objects(&admin);
    let wait_until_revoked = || {
        wait_for("the revocation", || match access_objects(&admin) {
            now if now == before => Ok(()),
            now => Err(format!("{now:?}")),
        });
    };

    // The token can now be made, but not given its role.
    forbid_role_bindings(&admin);
    let failed = instance.binding();
    let synchronous = failed.bind_request(json!({})).without_query("accepts_incomplete");
    synchronous.send().has(422).mentions(&["accepts_incomplete", "no role bindings today"]);
    failed.fetch().has(404);
    failed.delete();
    wait_until_revoked();

    let abandoned = instance.binding().bind_request(json!({}));
    let abandoned = thread::spawn(move || abandoned.try_send());
    wait_for("half a binding", || {
        (access_objects(&admin) != before).then_some(()).ok_or_else(String::new)
    });
    broker.restart();
    abandoned.join().unwrap().unwrap_err();
    wait_until_revoked();
    admin.run("delete validatingadmissionpolicybinding no-role-bindings").succeeds();

    assert_binds_wait_for_a_cluster_that_is_away(&sandbox, &instance);
    wait_until_revoked();
    instance.delete();
    sandbox.assert_clean();
}

fn assert_binds_wait_for_a_cluster_that_is_away(sandbox: &Sandbox, instance: &Instance) {
    sandbox.set_api_down(&instance.cluster_name(), true);
    let wanted = instance.binding();
    let unwanted = instance.binding();
    let operation = thread::scope(|scope| {
        scope.spawn(|| {
            unwanted.bind_request(json!({})).send().has(202);
            unwanted.delete();
        });
        wanted.bind_request(json!({})).send().has(202).operation()
    });
    assert_eq!(wanted.bind_request(json!({})).send().has(202).operation(), operation);
    let poll = wanted.poll_request().query("operation", &operation);
    assert_eq!(poll.poll().state, State::InProgress);
    wanted.fetch().has(404);

    sandbox.set_api_down(&instance.cluster_name(), false);
    poll.poll_until(State::Succeeded);
    wanted.fetch().has(200).credentials().kubectl().get("pods");
    unwanted.fetch().has(404);
    wanted.delete();
}

/// Everything in the cluster that could give access.
fn access_objects(admin: &Kubectl) -> Vec<String> {
    let all = admin.get("serviceaccounts,secrets,rolebindings -A");
    let name =
        |object: &serde_json::Value| format!("{} {}", object["kind"], object["metadata"]["name"]);
    all["items"].items().iter().map(name).collect()
}

fn forbid_role_bindings(admin: &Kubectl) {
    let create = |kind, spec| {
        let metadata = json!({"name": "no-role-bindings"});
        let object = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec});
        admin.create(&object).succeeds();
    };
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["rolebindings"]});
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "false", "message": "no role bindings today", "reason": "Forbidden"}],
    });
    create("ValidatingAdmissionPolicy", policy);
    create(
        "ValidatingAdmissionPolicyBinding",
        json!({"policyName": "no-role-bindings", "validationActions": ["Deny"]}),
    );
    wait_for("the policy to hold", || {
        let tried =
            admin.run("create rolebinding probe --clusterrole=view --user=probe --dry-run=server");
        tried.stderr.contains("no role bindings today").then_some(()).ok_or(tried.stdout)
    });
}
