//! Lives in a VPC that strangers and another cluster use too.

use std::collections::BTreeSet;
use std::path::Path;

use eks_broker_e2e::{
    BrokerSettings, Instance, Json, Pak, Plan, Resource, Sandbox, assert_mentions, wait_for,
};
use itertools::Itertools;
use serde_json::{Value, json};

use super::shared_vpc::{SharedVpc, enters};
use crate::faults::operation::FOR_GOOD;
use crate::storage::mount;
use crate::updates::life::Life;

const ELSEWHERE: Plan = Plan { id: "elsewhere" };

#[test]
fn a_fargate_cluster_lives_among_strangers_and_leaves_their_vpc_as_it_was() {
    live_among_strangers(Plan::FARGATE, "fargate");
}

#[test]
fn a_cluster_with_nodes_lives_among_strangers_and_leaves_their_vpc_as_it_was() {
    live_among_strangers(Plan::MANAGED_NODES, "managed-nodes");
}

/// What was there, to be compared once the cluster has gone.
struct Before {
    resources: BTreeSet<Resource>,
    contents: String,
    calls: usize,
}

impl Before {
    fn note(sandbox: &Sandbox, vpc: &SharedVpc) -> Self {
        Self {
            resources: sandbox.leftovers().into_iter().collect(),
            contents: vpc.contents(),
            calls: sandbox.call_count(),
        }
    }

    #[track_caller]
    fn assert_is_as_it_was(&self, sandbox: &Sandbox, vpc: &SharedVpc) {
        let shared = vpc.ids();
        let calls = sandbox.calls_after(self.calls).into_iter();
        for call in calls.filter(|call| call.changing) {
            let params = call.params.to_string();
            for named in self.resources.iter().filter(|r| params.contains(&r.id)) {
                let is_way_in = shared.contains(&named.id) && enters(&call.operation);
                assert!(is_way_in, "{named:?} is named in {call:#?}");
            }
        }
        let mut now: BTreeSet<_> = sandbox.leftovers().into_iter().collect();
        now.retain(|resource| !resource.id.contains("boundary"));
        assert_eq!(now, self.resources);
        assert_eq!(vpc.contents(), self.contents);
        assert_eq!(sandbox.get::<Vec<String>>("violations"), [""; 0]);
    }
}

/// An instance that has all that needs no control plane, and whose provision has failed.
fn half_built(sandbox: &Sandbox, instance: Instance) -> Instance {
    let held = sandbox.hold_before("CreateCluster");
    instance.provision(json!({"efs": true})).has(202);
    let cluster = Some(instance.cluster_name());
    wait_for("both listeners", || {
        let mut made = sandbox.changes_by("CreateListener");
        made.retain(|call| call.cluster == cluster);
        (made.len() == 2).then_some(()).ok_or_else(String::new)
    });
    let refusal = sandbox.fail("CreateCluster", FOR_GOOD);
    held.lift_and_drop();
    instance.wait_until_failed();
    refusal.lift();
    instance
}

fn live_among_strangers(plan: Plan, compute: &str) {
    let sandbox = Sandbox::start();
    let vpc = SharedVpc::new(&sandbox);
    vpc.add_workload("database", &[("team", "data")]);
    let mut network = vpc.setting();
    network["service_cidr"] = json!("10.60.0.0/16");
    let pak = Pak::offering(&[
        (plan, json!({"compute": compute, "network": network})),
        (ELSEWHERE, json!({"compute": compute})),
    ]);
    let settings = BrokerSettings::new(&sandbox).set("EKS_BROKER_PAK", pak.path());
    let parameters = json!({"subdomain": "team-a", "efs": true, "scanning": false});
    let before = Before::note(&sandbox, &vpc);
    let life = Life::start(&sandbox, Path::new(pak.path()), plan, parameters);
    let instance = &life.instance;
    let cluster = life.instance.cluster_name();

    let created = &sandbox.changes_by("CreateCluster")[0].params;
    let subnets = &created["resourcesVpcConfig"]["subnetIds"];
    assert_eq!(*subnets, json!(vpc.private));
    let services = &created["kubernetesNetworkConfig"]["serviceIpv4Cidr"];
    assert_eq!(*services, "10.60.0.0/16");
    let (binding, credentials) = instance.bind(json!({}));
    assert_eq!(credentials.egress_ips, vpc.egress_ips);
    assert_mentions(&instance.poll().description, &[&vpc.egress_ips.join(", ")]);
    let tenant = credentials.kubectl();
    mount(&tenant, &life.platform, "shared", Some("efs-sc"));
    assert_no_rule_admits_a_neighbour(&vpc, &cluster);
    life.assert_no_drift();

    let moving = instance.update_request(json!({}));
    let refusal = moving.field("plan_id", ELSEWHERE.id).send().has(422);
    refusal.mentions(&["network cannot change", &vpc.id, "its own VPC"]);
    assert_a_namesake_is_deleted_and_this_cluster_is_spared(&life, &vpc, settings);
    tenant.run("delete pod/shared pvc/shared").succeeds();
    life.update(json!({"efs": false}));
    assert!(!life.has(&format!("{cluster}-efs")));

    if plan == Plan::MANAGED_NODES {
        let cni = life.account().eks("DescribeAddon", json!({"addonName": "vpc-cni"}));
        let values = cni["addon"]["configurationValues"].text();
        assert_mentions(values, &[r#""ENABLE_SUBNET_DISCOVERY":"false""#]);
        sandbox.post("eks/leak-interfaces", json!({"cluster": cluster}));
    }
    binding.delete();
    instance.delete();
    before.assert_is_as_it_was(&sandbox, &vpc);
}

/// Only the load balancer admits by address, and NFS goes only to the cluster's own file system.
fn assert_no_rule_admits_a_neighbour(vpc: &SharedVpc, cluster: &str) {
    let groups = vpc.describe("SecurityGroups");
    let is_ours = |group: &&Value| group["GroupName"].text().contains(cluster);
    let ours = groups.items().iter().filter(is_ours).collect_vec();
    let mut nfs_rules = 0;
    for group in &ours {
        let inbound = group["IpPermissions"].items().iter();
        let outbound = group["IpPermissionsEgress"].items().iter();
        let rules = inbound.chain(outbound.filter(|rule| rule["FromPort"] == 2049));
        for rule in rules.filter(|_| !group["GroupName"].text().ends_with("-load-balancer")) {
            assert_eq!(rule["IpRanges"], json!([]), "{group:#}");
            for peer in rule["UserIdGroupPairs"].each("GroupId") {
                assert!(ours.iter().any(|own| own["GroupId"] == peer), "{group:#}");
            }
            nfs_rules += usize::from(rule["FromPort"] == 2049);
        }
    }
    assert!(nfs_rules > 0, "{ours:#?}");
}

/// EKS's own tags name the cluster but no deployment, so they fit both.
fn assert_a_namesake_is_deleted_and_this_cluster_is_spared(
    life: &Life,
    vpc: &SharedVpc,
    settings: BrokerSettings,
) {
    let cluster = life.instance.cluster_name();
    let contents = vpc.contents();
    let staging = settings.as_deployment("staging").start();
    let tags = [("eks-broker:deployment", "staging"), ("eks-broker:cluster", &cluster)];
    vpc.group("namesake", &tags);
    let mark = life.mark();
    staging.cli(&["orphans", "--delete", &cluster, "--yes"]).succeeds();
    assert_eq!(life.since(&mark).operations(), ["DeleteSecurityGroup"].into());
    assert_eq!(vpc.contents(), contents);
}

#[test]
fn a_delete_takes_what_its_cluster_left_by_tags_and_waits_for_a_strangers_rule() {
    let sandbox = Sandbox::start();
    let vpc = SharedVpc::new(&sandbox);
    let plan = Plan::MANAGED_NODES;
    let pak = Pak::offering(&[(plan, json!({"network": vpc.setting()}))]);
    let settings = BrokerSettings::new(&sandbox).set("EKS_BROKER_PAK", pak.path());
    let broker = settings.start();
    let neighbour = half_built(&sandbox, broker.instance(plan)).cluster_name();
    let marks = ["elbv2.k8s.aws/cluster", "cluster.k8s.amazonaws.com/name"];
    vpc.add_workload("neighbours", &marks.map(|key| (key, &*neighbour)));
    let database = vpc.add_workload("database", &[("team", "data")]);
    let instance = broker.instance(plan);
    let cluster = instance.cluster_name();
    let kubernetes = format!("kubernetes.io/cluster/{cluster}");
    vpc.add_workload("lent", &[(&kubernetes, "shared")]);
    let before = Before::note(&sandbox, &vpc);

    let instance = half_built(&sandbox, instance);
    for (number, key) in marks.into_iter().enumerate() {
        vpc.add_workload(&format!("left-{number}"), &[(key, &cluster)]);
    }
    let of_eks = vpc.add_workload("left-by-eks", &[(&kubernetes, "owned")]);
    let description = format!("Amazon EKS {cluster}");
    let interface =
        json!({"SubnetId": vpc.private[0], "Groups": [of_eks], "Description": description});
    sandbox.aws("ec2:CreateNetworkInterface", interface);

    let listed = broker.cli(&["orphans", "--without-database", "--json"]);
    let listed = listed.succeeds().json();
    assert_eq!(listed["orphans"].items().len(), 2);
    for orphan in listed["orphans"].items() {
        let kinds = orphan["resources"].each("kind").into_iter().dedup().join(" ");
        assert_mentions(&kinds, &["load-balancer", "security-group", "target-group"]);
        assert!(!kinds.contains("vpc"), "{kinds}");
    }

    let visitor = json!({"SubnetId": vpc.private[0], "Groups": [of_eks], "Description": "visitor"});
    let visitor = sandbox.aws("ec2:CreateNetworkInterface", visitor)["NetworkInterface"].take();
    let peers = json!([{"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": of_eks}]}]);
    let rule = json!({"GroupId": database, "IpPermissions": peers});
    sandbox.aws("ec2:AuthorizeSecurityGroupIngress", rule.clone());
    sandbox.make_the_broker_an_administrator();
    instance.deprovision().has(202);
    instance.wait_until_it_says("(visitor) to go");
    let visitor = json!({"NetworkInterfaceId": visitor["NetworkInterfaceId"]});
    sandbox.aws("ec2:DeleteNetworkInterface", visitor);
    let blocked = instance.wait_until_it_says("blocked");
    assert_mentions(&blocked, &[&of_eks, &database, "revoke the rule"]);
    sandbox.aws("ec2:RevokeSecurityGroupIngress", rule);
    instance.wait_until_succeeded();
    before.assert_is_as_it_was(&sandbox, &vpc);
}
