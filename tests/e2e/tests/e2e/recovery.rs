//! A broker whose database is empty, or older than its clusters.

use eks_broker_e2e::{
    Broker, BrokerSettings, Instance, Json, Pak, Plan, Sandbox, State, assert_mentions, wait_for,
};
use serde_json::{Value, json};

use crate::storage::mount;

const POOLED: Plan = Plan { id: "5d0c7b1e-8a44-4c1f-b7a9-0e6f2d93c511" };

/// Each finding's kind, in order.
#[track_caller]
fn findings(broker: &Broker, flags: &[&str]) -> Vec<String> {
    let report = broker.cli(&[&["recover", "--json"], flags].concat()).succeeds().json();
    let kinds = report["findings"].items().iter();
    kinds.map(|it| it["kind"].text().to_owned()).collect()
}

#[track_caller]
fn update(instance: &Instance, parameters: Value) -> String {
    let operation = instance.update_request(parameters).send().has(202).operation();
    instance.wait_until_succeeded();
    operation
}

#[test]
fn with_an_older_or_empty_database_nothing_is_lost_or_called_gone_and_recover_rebuilds_it() {
    let sandbox = Sandbox::start();
    let mut broker = Broker::start(&sandbox);
    let instance = broker.create(Plan::FARGATE, json!({"subdomain": "team-a"}));
    instance.wait_until_succeeded();
    let (ended, _) = instance.bind(json!({}));
    broker.cli(&["backup", "older.db"]).succeeds();
    broker.cli(&["backup", "older-too.db"]).succeeds();
    ended.delete();
    let lost_update = update(&instance, json!({"efs": true}));
    update(&instance, json!({"deletion_protection": true}));
    let (kept, key) = instance.bind(json!({"role": "edit", "expires_in": 7200}));
    let platform = sandbox.kubectl(&instance.cluster_name());
    mount(&key.kubectl(), &platform, "data", None);
    let fetched = instance.as_stored();
    let resources = sandbox.leftovers();
    assert_eq!(findings(&broker, &[]), [""; 0]);

    let (unknown, unknown_key) = instance.bind(json!({}));
    broker.set("EKS_BROKER_CHECK_INTERVAL", "1s");
    broker.restart_on("older.db");
    unknown.delete();
    unknown_key.kubectl().assert_unauthorized();
    unknown.unbind_request().send().has(410);
    let poll = instance.poll_request().query("operation", &lost_update).poll();
    assert_eq!(poll.state, State::Failed);
    assert_an_older_database_changes_nothing(&broker, &instance, &kept.id);
    let gaps = ["stale-instance", "missing-binding", "deleted-binding"];
    assert_eq!(findings(&broker, &[]), gaps);
    let text = broker.cli(&["recover"]).succeeds().stdout;
    assert_mentions(&text, &["efs: false -> true", "--yes would fix: 3"]);
    assert_eq!(findings(&broker, &["--yes"]), gaps);
    assert_eq!(findings(&broker, &[]), [""; 0]);
    assert_eq!(instance.as_stored(), fetched);
    instance.deprovision().has(422);

    broker.set("EKS_BROKER_CHECK_INTERVAL", "1h");
    broker.restart_on("empty.db");
    instance.deprovision().has(503).mentions(&["eks-broker recover", &instance.cluster_name()]);
    broker.instance(Plan::FARGATE).deprovision().has(410);
    instance.provision(json!({"subdomain": "team-a"})).has(202);
    assert_mentions(&instance.wait_until_failed(), &["exists already", "eks-broker recover"]);
    instance.deprovision().has(202);
    assert_mentions(&instance.wait_until_succeeded(), &[&instance.cluster_name(), "stays"]);
    instance.deprovision().has(503);
    assert_eq!(findings(&broker, &["--yes"]), ["missing-instance", "missing-binding"]);
    assert_eq!(instance.as_stored(), fetched);
    assert_eq!(kept.fetch().has(200).credentials(), key);
    let shown = broker.show("my-cluster");
    assert_eq!(shown["bindings"].only()["role"], "edit");
    assert_a_recovered_role_is_known_without_its_tags(&sandbox, &broker, &instance);
    update(&instance, json!({}));
    assert_eq!(sandbox.leftovers(), resources);
    assert_an_edited_record_is_not_believed(&sandbox, &broker, &instance);

    broker.restart_on("older-too.db");
    let revoked = broker.cli(&["revoke", &instance.id, "--all"]).succeeds();
    assert_mentions(&revoked.stdout, &[&kept.id]);
    key.kubectl().assert_unauthorized();

    broker.restart_on("empty.db");
    update(&instance, json!({"deletion_protection": false}));
    instance.delete();
    broker.restart_on("older-too.db");
    assert_eq!(findings(&broker, &["--yes"]), ["deleted-instance"]);
    instance.deprovision().has(410);
    sandbox.assert_clean();
}

fn assert_an_older_database_changes_nothing(broker: &Broker, instance: &Instance, binding: &str) {
    for parameters in [json!({}), json!({"deletion_protection": true})] {
        instance.update_request(parameters).send().has(202);
        assert_mentions(&instance.wait_until_failed(), &["eks-broker recover"]);
    }
    wait_for("the check to flag the token", || {
        let notes = broker.cli(&["bindings"]).succeeds().stderr;
        notes.contains(binding).then_some(()).ok_or(notes)
    });
    instance.deprovision().has(202);
    instance.wait_until_it_says("says that it has deletion_protection");
}

fn assert_an_edited_record_is_not_believed(
    sandbox: &Sandbox,
    broker: &Broker,
    instance: &Instance,
) {
    let platform = sandbox.kubectl(&instance.cluster_name());
    let maps = platform.run("get configmaps -n eks-broker-bindings -o name").succeeds().stdout;
    let records = Vec::from_iter(maps.lines().filter(|name| name.contains("record")));
    assert_eq!(records.len(), 1);
    // An empty object, gzipped.
    let forged = json!({"binaryData": {"record.json.gz": "H4sIAAAAAAAAA6uuBQBDv6ajAgAAAA=="}});
    platform.run(&format!("patch -n eks-broker-bindings {} -p {forged}", records[0])).succeeds();
    assert_mentions(&broker.cli(&["recover"]).exits(1).stdout, &["deleted or edited"]);
    broker.cli(&["repair", &instance.id]).succeeds();
    assert_eq!(findings(broker, &[]), [""; 0]);
}

#[test]
fn protection_outlasts_an_outage_and_a_restored_create_builds_nothing_that_was_deleted() {
    let sandbox = Sandbox::start();
    let mut broker = Broker::start(&sandbox);
    let control_plane = sandbox.hold_before("CreateCluster");
    let instance = broker.create(Plan::FARGATE, json!({}));
    control_plane.wait_until_holding();
    broker.cli(&["backup", "creating.db"]).succeeds();
    control_plane.lift();
    instance.wait_until_succeeded();

    sandbox.set_api_down(&instance.cluster_name(), true);
    update(&instance, json!({"deletion_protection": true}));
    assert_mentions(&instance.wait_until_succeeded(), &["could not be written"]);
    sandbox.set_api_down(&instance.cluster_name(), false);
    broker.restart_on("empty.db");
    assert_eq!(findings(&broker, &["--yes"]), ["missing-instance"]);
    instance.deprovision().has(422);
    assert_eq!(broker.show(&instance.id)["deletion_protection"], true);

    broker.set("EKS_BROKER_CHECK_INTERVAL", "1s");
    broker.restart();
    wait_for("the check to have the record written", || {
        let history = broker.show(&instance.id)["history"].take();
        let is_repair = |it: &Value| it["kind"] == "repair" && it["state"] == "succeeded";
        let is_repaired = history.items().iter().any(is_repair);
        is_repaired.then_some(()).ok_or(history.to_string())
    });
    update(&instance, json!({"deletion_protection": false}));
    instance.delete();

    let mark = sandbox.call_count();
    broker.restart_on("creating.db");
    assert_mentions(&instance.wait_until_failed(), &["has since been deleted"]);
    assert!(sandbox.calls_after(mark).iter().all(|call| !call.changing));
    instance.delete();
    sandbox.assert_clean();
}

fn assert_a_recovered_role_is_known_without_its_tags(
    sandbox: &Sandbox,
    broker: &Broker,
    instance: &Instance,
) {
    let role = format!("{}-external-dns", instance.cluster_name());
    let tags = sandbox.aws("iam:ListRoleTags", json!({"RoleName": role}))["Tags"].take();
    let keys = ["eks-broker:deployment", "eks-broker:cluster"];
    sandbox.aws("iam:UntagRole", json!({"RoleName": role, "TagKeys": keys}));
    let refused = broker.cli(&["repair", &instance.id]).exits(1);
    assert_mentions(&refused.stdout, &["preflight", "aws iam tag-role", &role]);
    sandbox.aws("iam:TagRole", json!({"RoleName": role, "Tags": tags}));
}

#[test]
fn an_instance_from_a_warm_pool_is_found_and_recovered() {
    let sandbox = Sandbox::start();
    let pak = Pak::offering(&[(POOLED, json!({"compute": "fargate", "warm_pool": 1}))]);
    let mut broker = BrokerSettings::new(&sandbox).set("EKS_BROKER_PAK", pak.path()).start();
    broker.wait_for_a_warm_cluster();
    broker.cli(&["backup", "older.db"]).succeeds();
    // No other is built in its place.
    let no_more = sandbox.fail("DescribeClusterVersions", "AccessDeniedException");
    let instance = broker.create(POOLED, json!({"deletion_protection": true}));
    instance.wait_until_succeeded();
    let [(first, first_key), (second, second_key)] = [(); 2].map(|()| instance.bind(json!({})));
    assert_ne!(first_key.cluster_id, instance.cluster_name());

    broker.restart_on("empty.db");
    instance.deprovision().has(503).mentions(&[&first_key.cluster_id]);
    instance.provision(json!({})).has(202);
    assert_mentions(&instance.wait_until_failed(), &[&first_key.cluster_id, "nothing was built"]);
    instance.delete();
    first.delete();
    first_key.kubectl().assert_unauthorized();
    for database in ["empty.db", "older.db"] {
        broker.restart_on(database);
        assert_eq!(findings(&broker, &["--yes"]), ["missing-instance", "missing-binding"]);
        assert_eq!(second.fetch().has(200).credentials(), second_key);
        instance.deprovision().has(422);
    }
    update(&instance, json!({"deletion_protection": false}));
    instance.delete();
    assert!(no_more.fired() > 0);
    sandbox.assert_clean();
}

#[test]
fn a_create_takes_over_a_cluster_with_no_record_only_if_that_destroys_nothing() {
    let sandbox = Sandbox::start();
    let mut broker = Broker::start(&sandbox);
    let parameters = json!({"efs": true, "subdomain": "team-a", "namespaces": ["staging"], "deletion_protection": true});
    let instance = broker.create(Plan::MANAGED_NODES, parameters.clone());
    instance.wait_until_succeeded();
    let cluster = sandbox.aws("eks:DescribeCluster", json!({"name": instance.cluster_name()}));
    let tag = json!({"resourceArn": cluster["cluster"]["arn"], "tagKeys": ["eks-broker:record"]});
    sandbox.aws("eks:UntagResource", tag);
    let resources = sandbox.leftovers();
    let mark = sandbox.call_count();

    broker.restart_on("empty.db");
    assert_eq!(findings(&broker, &[]), ["no-record"]);
    for (name, value, words) in [
        ("efs", json!(false), "has a file system"),
        ("deletion_protection", json!(false), "has deletion_protection"),
        ("namespaces", json!([]), "has namespaces (staging)"),
        ("subdomain", json!("team-b"), "deleting the DS records"),
        ("mng_instance_types", json!(["m6i.large"]), "would mean deleting node group"),
    ] {
        let mut other = parameters.clone();
        other[name] = value;
        instance.provision(other).has(202);
        assert_mentions(&instance.wait_until_failed(), &["nothing was changed", words]);
        instance.delete();
    }
    let preview = |parameters: &Value| {
        let text = parameters.to_string();
        broker.cli(&["preview", "--new", "-p", "managed-nodes", "-c", &text, &instance.id])
    };
    let unprotected = preview(&json!({"subdomain": "team-a"})).exits(1).stdout;
    assert_mentions(&unprotected, &["has deletion_protection"]);
    let same = preview(&parameters).succeeds().stdout;
    assert!(!same.contains("log group"), "{same}");
    assert!(sandbox.calls_after(mark).iter().all(|call| !call.changing));
    instance.provision(parameters).has(202);
    instance.wait_until_succeeded();
    assert_eq!(sandbox.leftovers(), resources);
    update(&instance, json!({"deletion_protection": false}));
    instance.delete();
    sandbox.assert_clean();
}
