//! The operator's guide, followed on one cluster: a lost DS, a person who has left, and a lost
//! database.

use std::fs;
use std::process::Command;

use eks_broker_e2e::{
    Broker, Finished, Instance, Json, Plan, Process, Sandbox, assert_mentions, binary, run,
    wait_for,
};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::privileges::Governed;
use crate::storage;

/// `line` is split at spaces.
fn cli(broker: &Broker, line: &str) -> Finished {
    broker.cli(&line.split(' ').collect_vec())
}

fn parameters() -> Value {
    json!({"subdomain": "team-a", "efs": true})
}

fn orphans(broker: &Broker) -> Value {
    cli(broker, "orphans --json").succeeds().json()
}

#[test]
fn an_operator_fixes_a_cluster_and_after_losing_the_database_deletes_it_as_an_orphan() {
    let sandbox = Sandbox::start();
    let governed = Governed::set_up(&sandbox);
    let mut broker = governed.settings().start();
    let instance = broker.create(Plan::MANAGED_NODES, parameters());
    instance.wait_until_succeeded();
    let cluster = instance.cluster_name();
    let (binding, credentials) = instance.bind(json!({}));
    let tenant = credentials.kubectl();
    storage::mount(&tenant, &sandbox.kubectl(&cluster), "data", None);
    governed.assert_all_that_was_built_complies(&instance);

    assert_a_lost_ds_is_repaired(&sandbox, &mut broker);
    let listed = cli(&broker, "bindings my-cluster --json").succeeds().json();
    let user = listed.only()["requested_by"].text();
    broker.cli(&["revoke", "--requested-by", user]).succeeds();
    tenant.assert_unauthorized();
    binding.fetch().has(404);
    let forgotten = instance.bind(json!({})).1.kubectl();

    assert_eq!(
        orphans(&broker),
        json!({"orphans": [], "retained_logs": [], "retained_backups": [], "deletions": [], "unread": []})
    );
    let held = cli(&broker, &format!("orphans --delete {cluster} --yes"));
    assert_mentions(&held.exits(1).stderr, &["no orphan", &instance.id]);

    lose_the_database(&mut broker);
    assert_mentions(&cli(&broker, "orphans").exits(1).stderr, &["start the broker"]);
    let every = cli(&broker, "orphans --without-database").succeeds();
    assert_mentions(&every.stdout, &[&cluster, "my-cluster", &instance.id]);
    broker.restart();
    assert_all_of_it_is_found(&sandbox, &broker, &instance);
    assert_it_can_be_taken_back(&sandbox, &broker);
    forgotten.get("pods");
    let end_all_tokens = "delete serviceaccounts --all --namespace eks-broker-bindings";
    sandbox.kubectl(&cluster).run(end_all_tokens).succeeds();
    wait_for("the token to fail", || match forgotten.run("get --raw /api") {
        refused if refused.stderr.contains("must be logged in") => Ok(()),
        answered => Err(answered.stderr),
    });

    lose_the_database(&mut broker);
    broker.restart();
    let strangers = add_what_is_not_the_clusters(&sandbox);
    assert_nothing_goes_unless_named_and_confirmed(&sandbox, &broker, &cluster);
    assert_an_interrupted_deletion_ends(&sandbox, &mut broker, &cluster);

    let left = orphans(&broker);
    assert_eq!(left["orphans"].only()["cluster"], NEIGHBOUR);
    assert_eq!(left["deletions"].only()["requested_by"], "operator ann");
    // The key has no alias, and the database has no record of it.
    cli(&broker, &format!("orphans --delete {NEIGHBOUR} --yes")).succeeds();
    assert_eq!(orphans(&broker)["orphans"], json!([]));
    sandbox.aws("ec2:DeleteVpc", strangers);
    governed.assert_the_policy_allows_every_call();
    governed.assert_clean();
}

fn wait_until_listed_as(broker: &Broker, words: &str) {
    wait_for(words, || match cli(broker, "instances").succeeds().stdout {
        listed if listed.contains(words) => Ok(()),
        listed => Err(listed),
    });
}

fn assert_a_lost_ds_is_repaired(sandbox: &Sandbox, broker: &mut Broker) {
    let domain = sandbox.domain("team-a");
    let records = sandbox.records(sandbox.zone());
    let is_ds = |r: &&Value| r["Type"] == "DS" && r["Name"] == format!("{domain}.");
    let ds = records.items().iter().find(is_ds).unwrap();
    sandbox.change_record(sandbox.zone(), "DELETE", ds);
    broker.set("EKS_BROKER_CHECK_INTERVAL", "2s");
    broker.restart();
    wait_until_listed_as(broker, "chain broken, drift");
    let shown = cli(broker, "show my-cluster").succeeds().stdout;
    assert_mentions(&shown, &["has no DS record", "publishing the DS record"]);
    broker.set("EKS_BROKER_CHECK_INTERVAL", "1h");
    broker.restart();

    let denial = sandbox.fail("ChangeResourceRecordSets", "AccessDenied");
    cli(broker, "repair my-cluster --no-wait").succeeds();
    wait_until_listed_as(broker, "ready (repair BLOCKED)");
    denial.lift();
    cli(broker, "repair my-cluster").succeeds();
    broker.cli(&["dns-check", &domain]).succeeds();
    let shown = cli(broker, "show my-cluster").succeeds();
    assert_mentions(&shown.stdout, &[&domain, ": ok\n", "repair"]);
}

fn lose_the_database(broker: &mut Broker) {
    broker.kill();
    for file in ["broker.db", "broker.db-wal", "broker.db-shm"] {
        fs::remove_file(broker.file(file)).unwrap();
    }
}

fn assert_all_of_it_is_found(sandbox: &Sandbox, broker: &Broker, instance: &Instance) {
    let listed = orphans(broker);
    let orphan = listed["orphans"].only();
    assert_eq!(
        orphan.as_object().unwrap().keys().sorted().join(" "),
        "account_name cluster domain instance_id instance_name misplaced organization \
         organization_guid region resources space space_guid"
    );
    assert_eq!(orphan["instance_id"], instance.id);
    assert_eq!(orphan["domain"], sandbox.domain("team-a"));
    assert_eq!(
        orphan["resources"].each("kind").iter().dedup().join(" "),
        "backup-bucket backup-plan backup-vault certificate control-plane delegation elastic-ip file-system internet-gateway key \
         launch-template oidc-provider retained-log-group role volume vpc zone"
    );
    // It needs neither a login nor a database.
    let mut bare = sandbox.command(binary("eks-broker"));
    let staging = bare.args(["orphans", "--without-database", "--deployment", "staging"]);
    assert_eq!(run(staging).succeeds().stdout, "No orphans.\n");
}

fn assert_it_can_be_taken_back(sandbox: &Sandbox, broker: &Broker) {
    let before = sandbox.changes().len();
    let listed = orphans(broker);
    let tag = |key: &str| listed["orphans"].only()[key].text();
    let create = format!(
        "client create-service aws-eks-service managed-nodes {} --org {} --space {} -c {}",
        tag("instance_id"),
        tag("organization_guid"),
        tag("space_guid"),
        parameters()
    );
    cli(broker, &create).succeeds();
    let changes = sandbox.changes().split_off(before);
    // Only the record is written, to name this request.
    let operations = changes.iter().map(|call| &call.operation).join(" ");
    assert_eq!(operations, "TagResource");
    assert_mentions(&changes[0].params.to_string(), &["eks-broker:record"]);
    assert_eq!(orphans(broker)["orphans"], json!([]));
}

/// Another orphan of the same deployment.
const NEIGHBOUR: &str = "k8s-0123456789abcdef";

/// Gives the VPC of another deployment, as `DeleteVpc` takes it.
fn add_what_is_not_the_clusters(sandbox: &Sandbox) -> Value {
    let tags = |deployment: &str, [key, value]: [&str; 2]| {
        json!([
            {key: "eks-broker:deployment", value: deployment},
            {key: "eks-broker:cluster", value: NEIGHBOUR},
        ])
    };
    let deployment = &sandbox.env()["EKS_BROKER_DEPLOYMENT"];
    let key = json!({"Tags": tags(deployment, ["TagKey", "TagValue"])});
    sandbox.aws("kms:CreateKey", key);
    let tagged = json!([{"ResourceType": "vpc", "Tags": tags("staging", ["Key", "Value"])}]);
    let vpc = json!({"CidrBlock": "10.9.0.0/16", "TagSpecifications": tagged});
    json!({"VpcId": sandbox.aws("ec2:CreateVpc", vpc)["Vpc"]["VpcId"]})
}

/// `orphans --delete`, with what the operator then types.
fn deletion(sandbox: &Sandbox, broker: &Broker, cluster: &str, typed: &str) -> Command {
    fs::write(broker.file("typed"), typed).unwrap();
    let mut command = sandbox.command(binary("eks-broker"));
    command.env("DB_PATH", broker.file("broker.db"));
    command.stdin(fs::File::open(broker.file("typed")).unwrap());
    command.args(["orphans", "--delete", cluster, "--operator", "ann"]);
    command
}

fn assert_nothing_goes_unless_named_and_confirmed(sandbox: &Sandbox, broker: &Broker, name: &str) {
    let right = format!("{name}\n");
    for (cluster, typed, setting, words) in [
        (name, "", None, "not confirmed"),
        (name, "y\n", None, "not confirmed"),
        ("my-cluster", "my-cluster\n", None, "no cluster named"),
        (name, &right, Some(("AWS_REGION", "us-east-1")), "not of AWS_REGION"),
        (name, &right, Some(("AWS_ZONE", "other.example.gov")), "under AWS_ZONE"),
    ] {
        // The broker's own keys would be denied in another region.
        let mut deletion = deletion(sandbox, broker, cluster, typed);
        let refused = run(deletion.envs(sandbox.administrator().keys()).envs(setting));
        assert_mentions(&refused.exits(1).stderr, &[words]);
    }
    assert_eq!(orphans(broker)["deletions"], json!([]));
}

fn assert_an_interrupted_deletion_ends(sandbox: &Sandbox, broker: &mut Broker, cluster: &str) {
    let typed = format!("{cluster}\r\n");
    let reply = sandbox.hold_after("DeleteCluster");
    let mut command = deletion(sandbox, broker, cluster, &typed);
    let mut first = Process::spawn(&mut command, broker.file("orphans.log"));
    reply.wait_until_holding();
    first.kill();
    broker.kill();
    reply.lift_and_drop();
    assert_mentions(&first.log(), &["after a last backup", "volume", &format!("{cluster}: aws ")]);

    broker.restart();
    let again = run(&mut deletion(sandbox, broker, cluster, &typed));
    assert_mentions(&again.succeeds().stdout, &["deprovision succeeded"]);
}
