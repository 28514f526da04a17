//! A broker that is killed carries on with the same operation.

use eks_broker_e2e::{Broker, Json, Plan, Sandbox, State};
use serde_json::json;

use crate::account::Account;
use crate::lives::assert_launch_template_is_hardened;

/// Kills the broker after `operation` has taken effect and before it has heard so.
fn crash_after(
    sandbox: &Sandbox,
    broker: &mut Broker,
    operation: &str,
    start: impl FnOnce() -> String,
) -> String {
    let reply = sandbox.hold_after(operation);
    let started = start();
    reply.wait_until_holding();
    broker.kill();
    reply.lift_and_drop();
    broker.restart();
    started
}

#[test]
fn after_kill_9_the_same_operation_builds_what_the_brokerpaks_parameters_ask_for() {
    let sandbox = Sandbox::start();
    let mut broker = Broker::start(&sandbox);
    let versions = sandbox.aws("eks:DescribeClusterVersions", json!({}));
    let mut offered = versions["clusterVersions"].items().iter();
    let older =
        offered.find(|v| v["defaultVersion"] != true && v["versionStatus"] == "STANDARD_SUPPORT");
    let version = &older.unwrap()["clusterVersion"];
    let instance = broker.instance(Plan::MANAGED_NODES);
    let create = instance.provision_request(json!({
        "kubernetes_version": version,
        "mng_max_capacity": 1,
        "mng_instance_types": ["m5.xlarge", "m5.large"],
        "single_az": true,
        "use_hardened_ami": true,
    }));

    let operation =
        crash_after(&sandbox, &mut broker, "CreateVpc", || create.send().has(202).operation());
    assert_eq!(create.send().has(202).operation(), operation);
    instance.poll_request().query("operation", &operation).poll_until(State::Succeeded);
    assert_eq!(sandbox.changes_by("CreateVpc").len(), 1);

    let account = Account::of(&sandbox, &instance);
    account.assert_network_spans_three_zones_behind_one_nat_gateway();
    assert_eq!(account.cluster["version"], *version);
    let group = account.node_group();
    assert_eq!(group["amiType"], "BOTTLEROCKET_x86_64_FIPS");
    assert_eq!(group["instanceTypes"], json!(["m5.xlarge", "m5.large"]));
    assert_eq!(group["scalingConfig"], json!({"minSize": 1, "desiredSize": 1, "maxSize": 1}));
    assert!(account.private_subnets().iter().any(|id| group["subnets"].only() == id));
    assert_launch_template_is_hardened(&sandbox, &group, &["/dev/xvda", "/dev/xvdb"]);
    crate::storage::assert_volumes_keep_to_the_nodes_zone(&sandbox, &instance);

    let delete = || instance.deprovision().has(202).operation();
    let operation = crash_after(&sandbox, &mut broker, "DeleteCluster", delete);
    assert_eq!(delete(), operation);
    instance.poll_request().query("operation", &operation).poll_until(State::Succeeded);
    sandbox.assert_clean();
}
