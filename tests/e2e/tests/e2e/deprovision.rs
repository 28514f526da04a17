//! Deleting works from any state.

use eks_broker_e2e::{
    Broker, BrokerSettings, Json, Plan, Sandbox, State, assert_mentions, wait_for,
};
use serde_json::{Value, json};

use crate::account::{Account, wait_for_ds};
use crate::faults::operation::FOR_GOOD;
use crate::{charts, storage};

#[test]
fn a_delete_during_a_provision_stops_it_and_removes_a_control_plane_still_being_made() {
    let sandbox = Sandbox::start();
    let broker = Broker::start(&sandbox);
    let reply = sandbox.hold_after("CreateCluster");
    let instance = broker.instance(Plan::MANAGED_NODES);
    let provision = instance.provision(json!({})).has(202).operation();
    reply.wait_until_holding();

    instance.delete();
    reply.lift_and_drop();
    let stopped = instance.poll_request().query("operation", &provision).poll_until(State::Failed);
    assert_mentions(&stopped, &["being deleted"]);
    assert!(sandbox.changes_by("CreateNodegroup").is_empty());
    sandbox.assert_clean();
}

#[test]
fn a_failed_provision_keeps_what_it_built_until_a_delete_that_repeats_none_of_its_checks() {
    let sandbox = Sandbox::start();
    let broker = Broker::start(&sandbox);
    let control_plane = sandbox.hold_before("CreateCluster");
    let instance = broker.create(Plan::FARGATE, json!({"subdomain": "team-a", "efs": true}));
    wait_for_ds(&sandbox, &sandbox.domain("team-a"));
    wait_for("a mount target", || {
        let mut made = sandbox.changes_by("CreateMountTarget");
        made.pop().ok_or_else(String::new)
    });
    sandbox.fail("CreateCluster", FOR_GOOD);
    control_plane.lift_and_drop();
    assert_mentions(&instance.wait_until_failed(), &["eks:CreateCluster", FOR_GOOD]);
    assert!(!sandbox.leftovers().is_empty());

    let filters = json!({"Filters": [{"Name": "cidr-block", "Values": ["10.0.0.0/18"]}]});
    let subnet = sandbox.aws("ec2:DescribeSubnets", filters)["Subnets"][0]["SubnetId"].take();
    let made = sandbox.aws("ec2:CreateNetworkInterface", json!({"SubnetId": subnet}));
    let id = &made["NetworkInterface"]["NetworkInterfaceId"];
    sandbox.post("ec2/abandon-interface", json!({"id": id}));
    sandbox.break_dns(sandbox.zone(), "ds-removed");
    sandbox.post("route53/lookup-failures", json!({"count": 3}));
    instance.delete();
    sandbox.assert_clean();
}

#[test]
fn a_failed_delete_names_its_cause_and_can_be_sent_again() {
    let sandbox = Sandbox::start();
    let broker = Broker::start(&sandbox);
    sandbox.fail("CreateSubnet", FOR_GOOD);
    let instance = broker.create(Plan::FARGATE, json!({}));
    instance.wait_until_failed();

    let refusal = sandbox.fail("DeleteVpc", FOR_GOOD);
    let first = instance.deprovision().has(202).operation();
    assert_mentions(&instance.wait_until_failed(), &["ec2:DeleteVpc"]);
    assert_eq!(instance.poll_request().send().body["instance_usable"], false);
    refusal.lift();

    assert_ne!(instance.deprovision().has(202).operation(), first);
    // Cloud Controller never polls the delete with which it mitigates an orphan.
    wait_until_nothing_is_left(&sandbox);
    instance.wait_until_succeeded();
    sandbox.assert_clean();
}

#[test]
fn a_call_that_lands_after_the_delete_is_swept_away() {
    let sandbox = Sandbox::start();
    // The sweep comes ten settle times after the delete, and the call must land before it.
    let broker = BrokerSettings::new(&sandbox).set("EKS_BROKER_SETTLE_TIME", "2s").start();
    let late = sandbox.hold_before("CreateVpc");
    let instance = broker.create(Plan::FARGATE, json!({}));
    late.wait_until_holding();
    instance.delete();

    late.lift();
    wait_for("the late call", || sandbox.changes_by("CreateVpc").pop().ok_or_else(String::new));
    wait_until_nothing_is_left(&sandbox);
    sandbox.assert_clean();
}

#[test]
fn unbind_and_delete_work_with_the_kubernetes_api_down_and_remove_what_others_left_in_the_vpc() {
    let sandbox = Sandbox::start();
    let broker = Broker::start(&sandbox);
    let instance = broker.create(Plan::MANAGED_NODES, json!({"efs": true, "scanning": false}));
    instance.wait_until_succeeded();
    charts::assert_releases(&sandbox, &instance, &charts::ON_NODES[..3]);
    let cluster = instance.cluster_name();
    let (first, first_credentials) = instance.bind(json!({}));
    let (second, _) = instance.bind(json!({}));
    leave_litter(&sandbox, &Account::of(&sandbox, &instance), &instance.id);
    let kubectl = first_credentials.kubectl();
    let platform = sandbox.kubectl(&cluster);
    for (name, class) in [("a", None), ("b", None), ("c", Some("efs-sc"))] {
        storage::mount(&kubectl, &platform, name, class);
    }
    let zone =
        &platform.get("nodes")["items"][0]["metadata"]["labels"]["topology.kubernetes.io/zone"];
    let strangers = sandbox.aws("ec2:CreateVolume", json!({"AvailabilityZone": zone, "Size": 1}));

    sandbox.set_api_down(&cluster, true);
    first.delete();
    assert_mentions(&broker.log(), &["revocation is pending"]);
    sandbox.set_api_down(&cluster, false);
    wait_for("the stored revocation", || match kubectl.run("get --raw /api") {
        refused if refused.stderr.contains("You must be logged in") => Ok(()),
        other => Err(format!("{other:?}")),
    });

    sandbox.set_api_down(&cluster, true);
    second.delete();
    instance.deprovision().has(202);
    let blocked = instance.wait_until_it_says("DeleteLoadBalancer was denied");
    assert_mentions(&blocked, &["k8s-default-app", "delete it yourself"]);
    sandbox.make_the_broker_an_administrator();
    instance.wait_until_succeeded();
    let volumes = sandbox.aws("ec2:DescribeVolumes", json!({}));
    assert_eq!(volumes["Volumes"].only()["VolumeId"], strangers["VolumeId"]);
    sandbox.aws("ec2:DeleteVolume", json!({"VolumeId": strangers["VolumeId"]}));
    wait_until_nothing_is_left(&sandbox);
    sandbox.assert_clean();
}

/// What controllers and tenants make, none of it tagged as the broker's.
fn leave_litter(sandbox: &Sandbox, account: &Account, subdomain: &str) {
    sandbox.post("eks/leak-interfaces", json!({"cluster": account.cluster["name"]}));
    let network = &account.cluster["resourcesVpcConfig"];
    let group = json!({"VpcId": network["vpcId"], "GroupName": "k8s-traffic", "Description": "made by a controller"});
    let group = sandbox.aws("ec2:CreateSecurityGroup", group);
    let interface =
        json!({"SubnetId": network["subnetIds"].items()[0], "Groups": [group["GroupId"]]});
    sandbox.aws("ec2:CreateNetworkInterface", interface);
    let balancer = json!({
        "Name": "k8s-default-app",
        "Type": "network",
        "Scheme": "internal",
        "Subnets": network["subnetIds"],
        "SecurityGroups": [group["GroupId"]],
    });
    let balancer = sandbox.aws("elbv2:CreateLoadBalancer", balancer);
    let targets = json!({
        "Name": "k8s-default-app",
        "Protocol": "TCP",
        "Port": 80,
        "TargetType": "ip",
        "VpcId": network["vpcId"],
    });
    let targets = sandbox.aws("elbv2:CreateTargetGroup", targets);
    let listener = json!({
        "LoadBalancerArn": balancer["LoadBalancers"].only()["LoadBalancerArn"],
        "Protocol": "TCP",
        "Port": 80,
        "DefaultActions": [{"Type": "forward", "TargetGroupArn": targets["TargetGroups"].only()["TargetGroupArn"]}],
    });
    sandbox.aws("elbv2:CreateListener", listener);

    leave_records(sandbox, &sandbox.domain(subdomain));
}

/// Each host's CNAME and ownership TXT: more than one page lists, and more text than one batch
/// may delete.
fn leave_records(sandbox: &Sandbox, domain: &str) {
    let creation = |name: String, kind: &str, value: &str| {
        let set =
            json!({"Name": name, "Type": kind, "TTL": 60, "ResourceRecords": [{"Value": value}]});
        json!({"Action": "CREATE", "ResourceRecordSet": set})
    };
    let owner = format!("\"heritage=external-dns,{}\"", "x".repeat(150));
    let hosts = (0..200).map(|number| format!("app-{number}.{domain}"));
    let hosts = hosts.flat_map(|host| {
        let ownership = creation(format!("_o-cname.{host}"), "TXT", &owner);
        [ownership, creation(host, "CNAME", domain)]
    });
    // Route 53 lists this name in an escaped form.
    let wildcard = creation(format!("*.old.{domain}"), "A", "192.0.2.1");
    let changes: Vec<Value> = hosts.chain([wildcard]).collect();
    for batch in changes.chunks(150) {
        let params =
            json!({"HostedZoneId": sandbox.zone_id(domain), "ChangeBatch": {"Changes": batch}});
        sandbox.aws("route53:ChangeResourceRecordSets", params);
    }
}

fn wait_until_nothing_is_left(sandbox: &Sandbox) {
    wait_for("everything to go", || match sandbox.leftovers() {
        left if left.is_empty() => Ok(()),
        left => Err(format!("{left:?}")),
    });
}
