//! A broker that serves accounts and regions besides its own.

use std::collections::BTreeSet;
use std::fs;

use eks_broker_e2e::{
    Broker, BrokerSettings, Call, Finished, Json, Pak, Plan, Sandbox, Scratch, assert_mentions, run,
};
use serde_json::{Value, json};

const OWN: &str = "123456789012";
const BLUE: &str = "210000000001";
const GREEN: &str = "210000000002";
const BROKERS_ROLE: &str = "arn:aws:iam::123456789012:role/platform/eks-broker-operator";

const NODES: Plan = Plan { id: "0b6e2f5a-3c1d-4e8f-9a70-5d2c4b6a8e01" };
const FARGATE: Plan = Plan { id: "0b6e2f5a-3c1d-4e8f-9a70-5d2c4b6a8e02" };

fn start() -> (Sandbox, Pak) {
    let accounts = [
        "--region",
        "us-west-2,ap-southeast-2",
        "--account",
        "blue=us-east-2",
        "--account",
        "green=eu-west-1,us-east-1",
    ];
    let pak = Pak::offering(&[
        (NODES, json!({"accounts": ["blue", "green"]})),
        (FARGATE, json!({"accounts": ["blue", "green"], "compute": "fargate"})),
    ]);
    (Sandbox::start_with(&accounts), pak)
}

fn settings(sandbox: &Sandbox, pak: &Pak) -> BrokerSettings {
    BrokerSettings::new(sandbox).set("EKS_BROKER_PAK", pak.path())
}

fn in_iam(sandbox: &Sandbox, account: &str, operation: &str, params: Value) -> Value {
    let call =
        json!({"account": account, "service": "iam", "operation": operation, "params": params});
    let result = sandbox.post("call", call);
    assert_eq!(result.get("error"), None);
    result
}

fn distrust(sandbox: &Sandbox, account: &str) {
    let statement = json!({
        "Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": BROKERS_ROLE},
        "Condition": {"StringEquals": {"sts:ExternalId": "another"}},
    });
    let document = json!({"Version": "2012-10-17", "Statement": [statement]}).to_string();
    let params = json!({"RoleName": "eks-broker", "PolicyDocument": document});
    in_iam(sandbox, account, "UpdateAssumeRolePolicy", params);
}

fn set_up(
    settings: &BrokerSettings,
    sandbox: &Sandbox,
    administrator: &str,
    flags: &[&str],
) -> Finished {
    let keys = sandbox.administrator_of(administrator);
    run(settings.command().envs(keys.keys()).args(["setup", "--yes"]).args(flags))
}

fn record_types(call: &Call) -> Vec<String> {
    let changes = call.params["ChangeBatch"]["Changes"].items().iter();
    changes.map(|it| it["ResourceRecordSet"]["Type"].text().to_owned()).collect()
}

#[test]
fn a_life_in_one_account_changes_nothing_in_another_but_the_delegation() {
    let (sandbox, pak) = start();
    sandbox.post("settings", json!({"session_seconds": 12}));
    // The default VPC takes all.
    sandbox.post("settings", json!({"account": "blue", "quotas": {"ec2.vpcs": 1}}));
    let mut broker = settings(&sandbox, &pak).start();
    let refused = broker.instance(NODES);
    sandbox.post("settings", json!({"account": "green", "quotas": {"ec2.standard_vcpus": 3}}));
    let words = ["account blue, 1 of 1 VPCs", "account green, 0 of 3 on-demand vCPUs"];
    refused.provision(json!({})).has(400).mentions(&words);
    sandbox.post("settings", json!({"account": "green", "quotas": {"ec2.standard_vcpus": 64}}));

    let instance = broker.create(NODES, json!({"subdomain": "team", "efs": true}));
    assert_mentions(&instance.wait_until_succeeded(), &["team."]);
    let cluster = &broker.show(&instance.id)["cluster"];
    assert_eq!(
        [&cluster["account_name"], &cluster["account"], &cluster["region"]],
        ["green", GREEN, "eu-west-1"]
    );
    sandbox.validate_with_dnspython(&sandbox.domain("team"), "SOA").succeeds();
    let (binding, key) = instance.bind(json!({}));
    key.kubectl().run("get pods").succeeds();
    let costs = broker.cli(&["costs", "--by", "account", "--json"]).succeeds().json();
    assert_eq!(costs["groups"].only()["name"], "green");
    assert_eq!(broker.cli(&["orphans", "--json"]).succeeds().json()["orphans"], json!([]));

    broker.restart_on("empty.db");
    instance.deprovision().has(503).mentions(&["eks-broker recover"]);
    let listed = broker.cli(&["orphans", "--json"]).succeeds().json();
    let orphan = listed["orphans"].only();
    assert_eq!([&orphan["account_name"], &orphan["region"]], ["green", "eu-west-1"]);
    assert!(orphan["resources"].each("kind").contains(&"delegation"));
    let unlisted = BrokerSettings::new(&sandbox).unset("EKS_BROKER_ACCOUNTS").start_as_it_is();
    for command in ["orphans", "recover"] {
        let said = unlisted.cli(&[command]).exits(1).stdout;
        assert_mentions(&said, &["NOT READ", GREEN]);
        assert!(!said.contains(&instance.cluster_name()), "{said}");
    }
    unlisted.cli(&["orphans", "--account", "broker"]).succeeds();
    assert_mentions(
        &unlisted.cli(&["orphans", "--account", "odd"]).exits(1).stderr,
        &["no account"],
    );
    instance.via(&unlisted).deprovision().has(503).mentions(&[GREEN]);
    drop(unlisted);
    sandbox.post("settings", json!({"account": "blue", "quotas": {"ec2.vpcs": 5}}));
    instance.provision(json!({"subdomain": "team", "efs": true})).has(202);
    assert_mentions(&instance.wait_until_failed(), &["eu-west-1 of the account green", "recover"]);
    instance.deprovision().has(202);
    instance.wait_until_succeeded();
    broker.cli(&["recover", "--yes"]).succeeds();
    assert_eq!(&broker.show(&instance.id)["cluster"], cluster);

    assert_a_refusal_loses_nothing(&sandbox, &pak, &mut broker, &instance);
    binding.delete();
    broker.cli(&["roll-key", &instance.id]).succeeds();
    instance.delete();
    sandbox.assert_clean();

    let mut changes = sandbox.changes();
    changes.retain(|call| call.service != "sts" && !call.caller.contains("administrator"));
    assert_eq!(changes.iter().filter(|call| call.account == BLUE).count(), 0);
    let parent = sandbox.zone_id(sandbox.zone());
    let mut types = BTreeSet::new();
    for call in changes.iter().filter(|call| call.account == OWN) {
        assert_eq!(call.operation, "ChangeResourceRecordSets");
        assert!(call.params["HostedZoneId"].text().ends_with(&parent), "{call:?}");
        types.extend(record_types(call));
    }
    assert_eq!(Vec::from_iter(types), ["DS", "NS", "TXT"]);
    let calls = sandbox.calls();
    let denied = calls.iter().filter(|it| it.denied.is_some() && it.operation != "AssumeRole");
    assert_eq!(denied.map(|it| &it.denied).next(), None);
    let in_the_create =
        |it: &&Call| it.operation == "AssumeRole" && it.step.is_some() && it.succeeded();
    assert!(calls.iter().filter(in_the_create).count() > 2, "the session was never renewed");
}

/// What cannot be seen must not pass for deleted.
fn assert_a_refusal_loses_nothing(
    sandbox: &Sandbox,
    pak: &Pak,
    broker: &mut Broker,
    instance: &eks_broker_e2e::Instance,
) {
    let listed = sandbox.dir().join("accounts.yml");
    let edited = broker.file("accounts.yml");
    fs::write(&edited, fs::read_to_string(&listed).unwrap().replace("eu-west-1, ", "")).unwrap();
    broker.set("EKS_BROKER_ACCOUNTS", edited.to_str().unwrap());
    let words = ["FAILED  clusters", "eu-west-1 of the account green"];
    assert_mentions(&broker.cli(&["doctor"]).exits(1).stdout, &words);
    assert_mentions(&broker.cli(&["backups", &instance.id]).exits(1).stderr, &["NOT READ"]);
    broker.set("EKS_BROKER_ACCOUNTS", listed.to_str().unwrap());

    distrust(sandbox, "green");
    broker.restart();
    let report = broker.cli(&["recover", "--yes", "--json"]).exits(1).json();
    assert_eq!(report["findings"], json!([]));
    assert_eq!(report["unread"].each("region"), ["eu-west-1", "us-east-1"]);
    broker.instance(NODES).deprovision().has(503).mentions(&["the account green"]);
    instance.update_request(json!({})).send().has(202);
    assert_mentions(&instance.wait_until_failed(), &["may not assume", "setup --account green"]);

    let flags = ["--account", "green", "--trust", BROKERS_ROLE];
    let locked_out = set_up(&settings(sandbox, pak), sandbox, "green", &flags[..2]).exits(1);
    assert_mentions(&locked_out.stdout, &["does not have the file's external_id"]);
    set_up(&settings(sandbox, pak), sandbox, "green", &flags).succeeds();
    broker.restart();
    instance.update_request(json!({})).send().has(202);
    instance.wait_until_succeeded();
}

#[test]
fn an_account_that_refuses_or_throttles_holds_up_no_other() {
    let (sandbox, pak) = start();
    let broker = settings(&sandbox, &pak).start();
    let held = sandbox.hold_before("CreateCluster");
    let region_of = |instance: &eks_broker_e2e::Instance| {
        broker.show(&instance.id)["cluster"]["region"].clone()
    };

    let throttled = sandbox.fault(json!({"action": "throttle", "account": "blue"}));
    let stuck = broker.create(FARGATE, json!({"region": "us-east-2"}));
    let placed = broker.create(FARGATE, json!({}));
    assert_eq!([region_of(&stuck), region_of(&placed)], ["us-east-2", "eu-west-1"]);
    assert_eq!(held.wait_until_holding().account, GREEN);
    placed.deprovision().has(202);
    held.lift_and_drop();
    placed.wait_until_succeeded();
    stuck.deprovision().has(202);
    throttled.lift();
    stuck.wait_until_succeeded();
    sandbox.assert_clean();
}

#[test]
fn setup_prepares_an_account_and_doctor_checks_each_of_its_regions() {
    let (sandbox, pak) = start();
    let settings = settings(&sandbox, &pak).granted();
    let doctor = || run(settings.command().arg("doctor"));
    let lines = ["ok      blue us-east-2 rights", "ok      green us-east-1 VPC quota"];
    assert_mentions(&doctor().succeeds().stdout, &lines);

    let role = json!({"RoleName": "eks-broker"});
    let attached = in_iam(&sandbox, "green", "ListAttachedRolePolicies", role.clone());
    let boundary = format!("arn:aws:iam::{GREEN}:policy/sandbox-boundary");
    for arn in attached["AttachedPolicies"].each("PolicyArn") {
        let attachment = json!({"RoleName": "eks-broker", "PolicyArn": arn});
        in_iam(&sandbox, "green", "DetachRolePolicy", attachment);
        in_iam(&sandbox, "green", "DeletePolicy", json!({"PolicyArn": arn}));
    }
    in_iam(&sandbox, "green", "DeletePolicy", json!({"PolicyArn": boundary}));
    in_iam(&sandbox, "green", "DeleteRole", role);
    let lines = ["ok      blue us-east-2 rights", "FAILED  green eu-west-1 identity", "--trust"];
    assert_mentions(&doctor().exits(1).stdout, &lines);

    let flags = ["--account", "green", "--trust", BROKERS_ROLE];
    let wrong = set_up(&settings, &sandbox, "blue", &flags).exits(1);
    assert_mentions(&wrong.stderr, &[GREEN, BLUE]);
    let untrusting = set_up(&settings, &sandbox, "green", &flags[..2]).exits(1);
    assert_mentions(&untrusting.stdout, &["there is no role", "--trust"]);
    set_up(&settings, &sandbox, "green", &flags).succeeds();
    let again = set_up(&settings, &sandbox, "green", &flags[..2]).succeeds();
    assert_mentions(&again.stdout, &["nothing to change"]);
    doctor().succeeds();

    let assume = |name: &str| json!({"RoleName": "eks-broker-operator", "PolicyArn": format!("arn:aws:iam::{OWN}:policy/sandbox-{name}")});
    sandbox.aws("iam:DetachRolePolicy", assume("accounts"));
    assert_mentions(&doctor().exits(1).stdout, &["FAILED  blue us-east-2 identity"]);
    let mut own = settings.command();
    own.envs(sandbox.administrator().keys());
    run(own.args(["setup", "--yes", "--role", "eks-broker-operator"])).succeeds();
    doctor().succeeds();
}

#[test]
fn a_second_region_of_the_brokers_own_account_needs_no_role() {
    let (sandbox, _) = start();
    let folder = Scratch::new("accounts");
    let file = folder.join("accounts.yml");
    let pak = Pak::offering(&[(FARGATE, json!({"compute": "fargate"}))]);
    let settings = || settings(&sandbox, &pak).set("EKS_BROKER_ACCOUNTS", file.to_str().unwrap());
    let listed = fs::read_to_string(sandbox.dir().join("accounts.yml")).unwrap();
    fs::write(&file, listed.replace(BLUE, OWN)).unwrap();
    let refusal = run(settings().command().arg("iam-policy")).exits(1).stderr;
    assert_mentions(&refusal, &["blue", "own account", "broker_regions"]);

    fs::write(&file, "broker_regions: [ap-southeast-2]").unwrap();
    let mut broker = settings().start();
    let report = broker.cli(&["doctor"]).succeeds().stdout;
    assert_mentions(&report, &["ok      broker ap-southeast-2 cluster quota"]);
    let held = sandbox.hold_before("CreateCluster");
    let instance = broker.create(FARGATE, json!({"region": "ap-southeast-2"}));
    assert_eq!(held.wait_until_holding().region, "ap-southeast-2");

    // Its roles and its zone show from the other region, and are not there to be taken.
    broker.restart_on("empty.db");
    instance.provision(json!({"region": "us-west-2"})).has(202);
    assert_mentions(&instance.wait_until_failed(), &["may be in another region"]);
    instance.deprovision().has(202);
    instance.wait_until_succeeded();
    let listed = broker.cli(&["orphans", "--json"]).succeeds().json();
    assert_eq!(listed["orphans"].only()["region"], "ap-southeast-2");
    held.lift_and_drop();
    broker.cli(&["orphans", "--delete", &instance.cluster_name(), "--yes"]).succeeds();
    sandbox.assert_clean();
}
