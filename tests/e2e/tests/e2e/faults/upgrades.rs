//! One life that takes each minor under another kind of fault.

use std::collections::{BTreeMap, BTreeSet};

use eks_broker_e2e::{Json, Plan, Sandbox};
use serde_json::json;

use super::modes::{self, Refuse};
use super::operation::{FOR_GOOD, Operation};
use super::{Rig, sweeping};

#[test]
fn each_minor_of_an_upgrade_meets_another_fault_and_the_last_fails_and_is_deleted() {
    // Fargate's upgrade asks nothing of AWS that the other does not.
    let plans = [Some(Plan::MANAGED_NODES), sweeping().then_some(Plan::FARGATE)];
    for mut rig in plans.into_iter().flatten().map(Rig::new) {
        let instance = rig.instance();
        let mut parameters = json!({"subdomain": "team", "kubernetes_version": "1.32"});
        if instance.plan == Plan::MANAGED_NODES {
            parameters["mng_min_capacity"] = json!(1);
            parameters["mng_desired_capacity"] = json!(1);
        }
        instance.provision(parameters).has(202);
        instance.wait_until_succeeded();
        let to = |version| instance.update_request(json!({"kubernetes_version": version}));

        let modes: [(_, fn(&mut Operation)); 4] = [
            ("1.33", modes::kill_before_each_reply),
            ("1.34", modes::lose_each_reply),
            ("1.35", modes::make_aws_unreliable),
            ("1.36", fail_each_change_once),
        ];
        for (version, mode) in modes {
            let mut upgrade = rig.operation(&instance, to(version));
            mode(&mut upgrade);
            assert_all_is_on(upgrade.sandbox, &instance.cluster_name(), version);
            assert_no_update_was_started_twice(upgrade.sandbox);
        }

        // It fails while EKS is still at work, which then refuses to delete for a time.
        let mut upgrade = rig.operation(&instance, to("1.37"));
        let rule = json!({"action": "error", "code": FOR_GOOD, "operation": "DescribeUpdate"});
        let refusal = upgrade.fault(rule, &BTreeSet::new());
        upgrade.start();
        instance.wait_until_failed();
        refusal.lift();
        let fetched = instance.fetch().has(200).body;
        assert_eq!(fetched["parameters"]["kubernetes_version"], "1.36");
        instance.delete();
        rig.assert_no_trace();
    }
}

/// Each new request must go on from where the last one failed.
fn fail_each_change_once(upgrade: &mut Operation) {
    let mut failed = BTreeSet::new();
    while modes::fail_another_call(upgrade, Refuse::Changes, &mut failed) {}
    for call in ["versions UpdateClusterVersion", "versions UpdateAddon"] {
        assert!(failed.contains(call), "{failed:?}");
    }
}

fn assert_all_is_on(sandbox: &Sandbox, cluster: &str, version: &str) {
    let found = sandbox.aws("eks:DescribeCluster", json!({"name": cluster}));
    assert_eq!(found["cluster"]["version"], version);
    for node in sandbox.kubectl(cluster).get("nodes")["items"].items() {
        let kubelet = node["status"]["nodeInfo"]["kubeletVersion"].text();
        assert!(kubelet.starts_with(&format!("v{version}.")), "{kubelet}");
    }
}

/// A repeat with another token counts even if EKS refused it.
fn assert_no_update_was_started_twice(sandbox: &Sandbox) {
    let mut tokens = BTreeMap::new();
    for mut call in sandbox.calls() {
        let reached_eks = matches!(call.fault.as_deref(), None | Some("hold_after"));
        if reached_eks && ["UpdateClusterVersion", "UpdateAddon"].contains(&&*call.operation) {
            let token = call.params["clientRequestToken"].take();
            let first = tokens.entry(call.params.to_string()).or_insert(token.clone());
            assert_eq!(*first, token, "started twice: {call:#?}");
        }
    }
}
