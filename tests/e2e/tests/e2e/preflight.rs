//! What an account or a region cannot give is refused before anything is built, and what it
//! says of instance types is heeded.

use eks_broker_e2e::{Broker, Plan, Sandbox, assert_mentions, wait_for};
use serde_json::{Value, json};

#[test]
fn a_create_that_could_never_work_fails_with_its_fix_and_builds_nothing() {
    let sandbox = Sandbox::start();
    let broker = Broker::start(&sandbox);
    let refused = |plan: Plan, parameters: Value, words: &[&str]| {
        let instance = broker.create(plan, parameters);
        let why = instance.wait_until_failed();
        assert_mentions(&why, &["preflight failed"]);
        assert_mentions(&why, words);
        instance.delete();
    };
    let with = |settings: Value| sandbox.post("settings", settings);

    with(json!({"fargate": false}));
    refused(Plan::FARGATE, json!({}), &["EKS has no Fargate in us-west-2"]);
    with(json!({"fargate": true, "quotas": {"ec2.standard_vcpus": 3, "fargate.vcpus": 1}}));
    refused(Plan::MANAGED_NODES, json!({}), &["needs 4 on-demand vCPUs", "L-1216C47A"]);
    refused(Plan::FARGATE, json!({}), &["needs 2 Fargate vCPUs", "L-3032A538"]);
    with(json!({"quotas": {"ec2.standard_vcpus": 64, "fargate.vcpus": 64}}));

    let one = |kind: &str| json!({"mng_instance_types": [kind], "mng_min_capacity": 1, "mng_desired_capacity": 1});
    refused(Plan::MANAGED_NODES, one("t2.small"), &["1 of t2.small, which holds 11 pods"]);
    refused(Plan::MANAGED_NODES, one("t3.micro"), &["holds 4 pods"]);

    with(json!({"missing_addons": ["coredns"]}));
    refused(Plan::FARGATE, json!({}), &["offers no coredns add-on"]);
    with(json!({"missing_addons": []}));

    let zone = sandbox.zone();
    let caa = json!({"Name": zone, "Type": "CAA", "TTL": 1, "ResourceRecords": [{"Value": "0 issuewild \";\""}]});
    sandbox.change_record(zone, "CREATE", &caa);
    sandbox.wait_until_dns_serves(zone, "CAA");
    refused(Plan::FARGATE, json!({}), &["CAA records", "0 issuewild \"amazon.com\""]);
    sandbox.change_record(zone, "DELETE", &caa);

    assert!(sandbox.changes().is_empty());
    sandbox.assert_clean();
}

#[test]
fn a_type_with_a_gpu_gets_an_image_with_its_driver() {
    let sandbox = Sandbox::start();
    let broker = Broker::start(&sandbox);
    let parameters = json!({"mng_instance_types": ["g5.xlarge"], "scanning": false});
    let instance = broker.create(Plan::MANAGED_NODES, parameters);
    let made = wait_for("the node group", || {
        let made = sandbox.changes_by("CreateNodegroup").pop();
        made.ok_or_else(|| instance.poll().description)
    });
    assert_eq!(made.params["amiType"], "AL2023_x86_64_NVIDIA");
    instance.delete();
    sandbox.assert_clean();
}
