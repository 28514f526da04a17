//! What has gone wrong for others who build these things on AWS, going by their bug reports.

use eks_broker_e2e::{Broker, Instance, Json, Plan, Sandbox, assert_mentions, wait_for};
use serde_json::{Value, json};

use crate::account::{Account, first_change};

#[test]
fn signing_logs_and_certificates_survive_what_aws_is_known_to_do() {
    let sandbox = Sandbox::start();
    let broker = Broker::start(&sandbox);
    let instance = broker.instance(Plan::FARGATE);

    // EKS can make the log group again, without tags, after an earlier cluster of this name.
    let logs = format!("/aws/eks/{}/cluster", instance.cluster_name());
    sandbox.aws("logs:CreateLogGroup", json!({"logGroupName": logs}));
    // Route 53's answer both to a key that is too new and to a wrong key policy.
    let key_policy = sandbox.fail("CreateKeySigningKey", "InvalidKMSArn");
    sandbox.hold_before("CreateCluster");
    instance.provision(json!({})).has(202);
    key_policy.wait_until_fired(3);
    assert!(sandbox.changes_by("EnableHostedZoneDNSSEC").is_empty());
    key_policy.lift();
    let arn = wait_for("a listener with the certificate", || {
        let listeners = sandbox.changes_by("CreateListener").into_iter();
        let mut arns = listeners.map(|l| l.params["Certificates"][0]["CertificateArn"].clone());
        arns.find(Value::is_string).ok_or_else(String::new)
    });
    first_change(&sandbox, "PutRetentionPolicy", &[&logs]);
    let outsider = use_from_another_vpc(&sandbox, &arn);
    put_the_signing_key_in_need_of_action(&sandbox, &instance);

    sandbox.post("route53/lookup-failures", json!({"count": 1000}));
    instance.deprovision().has(202);
    instance.wait_until_it_says("KeySigningKeyInParentDSRecord");
    for too_early in ["DeactivateKeySigningKey", "ScheduleKeyDeletion"] {
        assert!(sandbox.changes_by(too_early).is_empty());
    }
    sandbox.post("route53/lookup-failures", json!({"count": 0}));

    let said = instance.wait_until_it_says(outsider.balancer.text());
    assert_mentions(&said, &["let go of the certificate"]);
    wait_for("the rest to go meanwhile", || {
        let deleted = sandbox.changes_by("DeleteVpc").pop();
        deleted.ok_or_else(String::new)
    });
    let balancer = json!({"LoadBalancerArn": outsider.balancer});
    sandbox.aws("elbv2:DeleteLoadBalancer", balancer);
    instance.wait_until_succeeded();
    wait_for("its interfaces to go", || match sandbox.leftovers() {
        left if left.iter().any(|each| each.kind.contains("interface")) => Err(format!("{left:?}")),
        _ => Ok(()),
    });
    let targets = json!({"TargetGroupArn": outsider.targets});
    sandbox.aws("elbv2:DeleteTargetGroup", targets);
    sandbox.assert_clean();
}

struct Outsider {
    balancer: Value,
    targets: Value,
}

fn use_from_another_vpc(sandbox: &Sandbox, certificate: &Value) -> Outsider {
    let default = json!({"Filters": [{"Name": "is-default", "Values": ["true"]}]});
    let vpc = sandbox.aws("ec2:DescribeVpcs", default)["Vpcs"][0]["VpcId"].take();
    let inside = json!({"Filters": [{"Name": "vpc-id", "Values": [vpc]}]});
    let subnet = sandbox.aws("ec2:DescribeSubnets", inside)["Subnets"][0]["SubnetId"].take();
    let balancer =
        json!({"Name": "other", "Type": "network", "Scheme": "internal", "Subnets": [subnet]});
    let balancer = sandbox.aws("elbv2:CreateLoadBalancer", balancer);
    let balancer = balancer["LoadBalancers"].only()["LoadBalancerArn"].clone();
    let targets =
        json!({"Name": "other", "Protocol": "TCP", "Port": 80, "TargetType": "ip", "VpcId": vpc});
    let targets = sandbox.aws("elbv2:CreateTargetGroup", targets);
    let targets = targets["TargetGroups"].only()["TargetGroupArn"].clone();
    let listener = json!({
        "LoadBalancerArn": balancer,
        "Protocol": "TLS",
        "Port": 443,
        "Certificates": [{"CertificateArn": certificate}],
        "DefaultActions": [{"Type": "forward", "TargetGroupArn": targets}],
    });
    sandbox.aws("elbv2:CreateListener", listener);
    Outsider { balancer, targets }
}

fn put_the_signing_key_in_need_of_action(sandbox: &Sandbox, instance: &Instance) {
    let zone = json!({"HostedZoneId": sandbox.zone_id(&sandbox.domain(&instance.id))});
    let ksk = || sandbox.aws("route53:GetDNSSEC", zone.clone())["KeySigningKeys"][0].take();
    let key = json!({"KeyId": ksk()["KmsArn"], "PendingWindowInDays": 7});
    sandbox.aws_in("us-east-1", "kms:ScheduleKeyDeletion", key);
    assert_eq!(ksk()["Status"], "ACTION_NEEDED");
    // The sandbox counts that as harm, and here it is the test's own.
    sandbox.delete("violations", json!({}));
}

#[test]
fn fargate_copes_with_an_early_pod_a_role_that_is_made_again_and_a_second_profile() {
    let sandbox = Sandbox::start();
    let mut broker = Broker::start(&sandbox);
    let profile = sandbox.hold_before("CreateFargateProfile");
    let instance = broker.create(Plan::FARGATE, json!({}));
    let ours = profile.wait_until_holding().params;
    let kubectl = sandbox.kubectl(&instance.cluster_name());
    kubectl.run("create deployment early -n kube-system --image=registry.example/early").succeeds();
    let pod_that_is = |phase: &str| {
        wait_for(&format!("a pod that is {phase}"), || {
            let pods = kubectl.get("pods -n kube-system -l app=early");
            match &pods["items"][0] {
                pod if pod["status"]["phase"] == phase => Ok(pod["metadata"]["uid"].clone()),
                pod => Err(pod.to_string()),
            }
        })
    };
    let stranded = pod_that_is("Pending");
    broker.kill();
    profile.lift();
    let account = Account::of(&sandbox, &instance);
    wait_for("the profile", || {
        let name = json!({"fargateProfileName": ours["fargateProfileName"]});
        match account.eks("DescribeFargateProfile", name)["fargateProfile"].take() {
            profile if profile["status"] == "ACTIVE" => Ok(()),
            profile => Err(profile.to_string()),
        }
    });
    // The broker makes it again, and EKS's access entry for it then looks right and is dead.
    sandbox.delete_role(account.role(&ours["podExecutionRoleArn"])["RoleName"].text());
    broker.restart();
    assert_ne!(pod_that_is("Running"), stranded);

    let second = json!({
        "fargateProfileName": "by-hand",
        "podExecutionRoleArn": ours["podExecutionRoleArn"],
        "subnets": ours["subnets"],
        "selectors": [{"namespace": "other"}],
    });
    account.eks("CreateFargateProfile", second);
    sandbox.make_the_broker_an_administrator();
    let reply = sandbox.hold_after("DeleteFargateProfile");
    instance.deprovision().has(202);
    reply.wait_until_holding();
    broker.restart();
    reply.lift_and_drop();
    instance.wait_until_succeeded();
    let calls = sandbox.calls().into_iter();
    let deletions = calls.filter(|call| call.operation == "DeleteFargateProfile");
    let outcomes: Vec<_> = deletions.filter_map(|call| call.outcome).collect();
    assert_eq!(outcomes, ["ok", "ok"]);
    sandbox.assert_clean();
}
