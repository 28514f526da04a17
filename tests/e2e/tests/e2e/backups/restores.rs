//! New instances from backups: across plans, spaces and the loss of the database.

use eks_broker_e2e::{Broker, Instance, Json, Kubectl, Plan, Sandbox, assert_mentions, check};
use serde_json::{Value, json};

use super::{assert_all_expires, assert_is_filled, delete, fill, listed, undoing};
use crate::storage::mount;

const OTHER_SPACE: &str = "bbbb1234-da91-4f12-8ffa-b51d0336bbbb";

fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"a": "1"}})
}

#[test]
fn a_live_fargate_instance_is_copied_to_nodes_and_its_backups_outlast_the_database() {
    let sandbox = Sandbox::start();
    let mut broker = Broker::start(&sandbox);
    let parameters = json!({"subdomain": "live", "efs": true, "namespaces": ["team"]});
    let live = broker.create(Plan::FARGATE, parameters);
    live.wait_until_succeeded();
    fill(&sandbox, &live, &["efs-sc"]);
    let (_, old_key) = live.bind(json!({"namespace": "team"}));
    old_key.kubectl().apply_with("--server-side", &config_map("notes").to_string()).succeeds();
    add_what_no_tenant_may(&sandbox.kubectl(&live.cluster_name()));

    let copy = broker.instance(Plan::MANAGED_NODES);
    let request = copy.provision_request(json!({"restore_from": "my-cluster"}));
    let operation = request.send().has(202).operation();
    assert_eq!(request.send().has(202).operation(), operation);
    let message = copy.wait_until_succeeded();
    assert_mentions(&message, &["restored from", "-copy-", "default/Role/too-much"]);
    assert_is_filled(&copy, &["efs-sc"]);
    check!(assert_no_access_returns(&sandbox, &copy, &old_key.token));
    check!(assert_the_team_still_owns_its_fields(&copy));
    check!(assert_an_update_restores_nothing_again(&broker, &copy));
    check!(assert_what_fargate_cannot_hold_is_refused(&sandbox, &broker, &copy));
    copy.delete();

    let message = delete(&live);
    assert_mentions(&message, &["cf create-service aws-eks-service fargate my-cluster -c"]);
    let undo = undoing(&message);
    assert_eq!(undo["subdomain"], "live");
    broker.restart_on("empty.db");
    assert_eq!(listed(&broker, &live)[0]["id"], undo["restore_from"]);
    let orphans = broker.cli(&["orphans", "--json"]).succeeds().json();
    assert_eq!(orphans["orphans"], json!([]));
    assert_eq!(orphans["retained_backups"].items().len(), 2);
    assert_only_its_space_or_a_granted_one_restores(&broker, &live, &undo["restore_from"]);
    sandbox.assert_clean();
    assert_all_expires(&sandbox, &mut broker);
    sandbox.assert_clean();
}

fn add_what_no_tenant_may(platform: &Kubectl) {
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "too-much"},
        "rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}],
    });
    platform.create(&role).succeeds();
}

fn assert_no_access_returns(sandbox: &Sandbox, copy: &Instance, old_token: &str) {
    let platform = sandbox.kubectl(&copy.cluster_name());
    platform.run("get role too-much").exits(1);
    let bindings = platform.get("rolebindings -n team");
    let subjects = bindings["items"].items().iter().flat_map(|it| it["subjects"].items());
    for subject in subjects {
        assert_ne!(subject["namespace"], "eks-broker-bindings", "{bindings:#}");
    }
    let (_, key) = copy.bind(json!({}));
    Kubectl::with_token(&key.server, &key.certificate_authority_data, old_token)
        .assert_unauthorized();
}

fn assert_the_team_still_owns_its_fields(copy: &Instance) {
    let tenant = copy.bind(json!({"namespace": "team"})).1.kubectl();
    assert_eq!(tenant.get("configmap notes")["data"]["a"], "1");
    let mut changed = config_map("notes");
    changed["data"]["a"] = json!("2");
    tenant.apply_with("--server-side", &changed.to_string()).succeeds();
}

fn assert_an_update_restores_nothing_again(broker: &Broker, copy: &Instance) {
    let tenant = copy.bind(json!({})).1.kubectl();
    tenant.run("delete secret login").succeeds();
    assert_mentions(&broker.cli(&["preview", &copy.id]).succeeds().stdout, &["no changes"]);
    broker.cli(&["repair", &copy.id]).succeeds();
    tenant.run("get secret login").exits(1);
    tenant.run("wait pod/efs-sc --for=condition=Ready --timeout=1m").succeeds();
    let again = copy.update_request(json!({"restore_from": "other"})).send();
    again.has(422).mentions(&["An update restores nothing"]);
}

fn assert_what_fargate_cannot_hold_is_refused(sandbox: &Sandbox, broker: &Broker, copy: &Instance) {
    let platform = sandbox.kubectl(&copy.cluster_name());
    mount(&platform, &platform, "block", None);
    let mark = sandbox.call_count();
    let refusal = |parameters: Value| broker.instance(Plan::FARGATE).provision(parameters).has(400);
    refusal(json!({"restore_from": copy.id}))
        .mentions(&["default/PersistentVolumeClaim/block needs EBS", "restore_except"]);
    refusal(json!({"restore_from": copy.id, "efs": false, "namespaces": []}))
        .mentions(&["default/PersistentVolumeClaim/efs-sc needs efs", "team is not among"]);
    refusal(json!({"restore_from": copy.id, "restore_except": ["default/Pod/typo"]}))
        .mentions(&["the backup has no \"default/Pod/typo\""]);
    assert!(sandbox.calls_after(mark).iter().all(|call| !call.changing));
}

fn assert_only_its_space_or_a_granted_one_restores(broker: &Broker, gone: &Instance, id: &Value) {
    let stranger = broker.instance(Plan::FARGATE);
    let ask = |source: &str| {
        let parameters = json!({"restore_from": source, "restore_except": ["team"]});
        let request = stranger.provision_request(parameters);
        let mut context = request.body()["context"].take();
        context["space_guid"] = json!(OTHER_SPACE);
        request.field("space_guid", OTHER_SPACE).field("context", context).send()
    };
    let answer = |source: &str| ask(source).has(400).description().replace(source, "");
    let unknown = answer("k8s-0123456789abcdef-final-20270102-051500");
    for source in [id.text(), &gone.id, "my-cluster"] {
        assert_eq!(answer(source), unknown);
    }

    broker.cli(&["backups", &gone.id, "--grant", OTHER_SPACE]).succeeds();
    ask("my-cluster").has(202);
    stranger.wait_until_succeeded();
    assert_is_filled(&stranger, &["efs-sc"]);
    let team = stranger.bind(json!({"namespace": "team"})).1.kubectl();
    team.run("get configmap notes").exits(1);
    stranger.delete();
}
