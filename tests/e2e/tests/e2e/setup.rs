//! `eks-broker setup`: from an empty account to a cluster, under the policies that it made.

use eks_broker_e2e::{
    BrokerSettings, Finished, Json, Process, Sandbox, Scratch, assert_mentions, run,
};
use serde_json::json;

use crate::doctor::examine;
use crate::shipping::acceptance;

const ROLE: &str = "eks-broker-operator";
const BOUNDARY: &str = "EKS_BROKER_PERMISSIONS_BOUNDARY";

fn setup(sandbox: &Sandbox, settings: &BrokerSettings, flags: &[&str]) -> Finished {
    let mut command = settings.command();
    run(command.envs(sandbox.administrator().keys()).arg("setup").args(flags))
}

/// The last word or words of each printed line that has `before` in it.
fn printed<'a>(output: &'a str, before: &str) -> Vec<&'a str> {
    let lines = output.lines().filter(|line| line.starts_with("  "));
    lines.filter_map(|line| Some(line.split_once(before)?.1)).collect()
}

/// Gives the boundary's ARN.
fn prepare(sandbox: &Sandbox) -> String {
    let settings = BrokerSettings::new(sandbox);
    let listed = setup(sandbox, &settings, &["--role", ROLE]).succeeds();
    assert_mentions(
        &listed.stdout,
        &["+ parent-zone", "+ signing", "+ policy:boundary", "+ attachment:dns"],
    );
    assert_mentions(&listed.stderr, &["Add --yes"]);
    let refused = setup(sandbox, &settings, &["--yes", "--role", "nobody"]).exits(1);
    assert_mentions(&refused.stdout, &["no IAM role nobody"]);
    assert!(sandbox.changes().is_empty());

    let early = setup(sandbox, &settings, &["--yes", "--no-wait", "--role", ROLE]).exits(1);
    assert_mentions(&early.stderr, &["Publish them, and run this again"]);
    let servers = printed(&early.stdout, ". NS ");
    assert_eq!(servers.len(), 4, "{}", early.stdout);

    let scratch = Scratch::new("setup");
    let mut command = settings.command();
    command.envs(sandbox.administrator().keys());
    let mut running =
        Process::spawn(command.args(["setup", "--yes", "--role", ROLE]), scratch.join("log"));
    let mut output_with = |words: &str| {
        running.wait_until(words, |it| Some(it.log()).filter(|log| log.contains(words)))
    };
    output_with("signs the zone only once");
    sandbox.post("dns/delegate", json!({"zone": sandbox.zone(), "name_servers": servers}));
    let output = output_with("waiting for the chain of trust");
    let ds = printed(&output, ". DS ");
    sandbox.post("dns/delegate", json!({"zone": sandbox.zone(), "ds": ds}));
    assert!(running.wait().success(), "{}", running.log());
    sandbox.validate_with_dnspython(sandbox.zone(), "SOA").succeeds();

    let changes = sandbox.changes().len();
    let again = setup(sandbox, &settings, &["--yes", "--role", ROLE]).succeeds();
    assert_mentions(&again.stdout, &["nothing to change", ds[0], "validates"]);
    assert_eq!(sandbox.changes().len(), changes);
    printed(&output, &format!("{BOUNDARY}="))[0].to_owned()
}

/// As `doctor` advises.
fn raise_the_vcpu_quota(sandbox: &Sandbox) {
    let request = json!({"ServiceCode": "ec2", "QuotaCode": "L-1216C47A", "DesiredValue": 64});
    sandbox.aws("service-quotas:RequestServiceQuotaIncrease", request);
}

fn accept(sandbox: &Sandbox, settings: BrokerSettings, plan: &str) {
    examine(&settings, &[]);
    sandbox.post("starting-state", json!({}));
    let mark = sandbox.call_count();
    let broker = settings.start_as_it_is();
    acceptance(sandbox, &["--no-site"], &broker.osb().url(), plan).succeeds();
    let denied = sandbox.calls_after(mark).into_iter().filter_map(|call| call.denied);
    assert_eq!(Vec::from_iter(denied), [""; 0]);
    sandbox.assert_clean();
}

#[test]
fn an_empty_account_goes_through_setup_doctor_and_acceptance() {
    let sandbox = Sandbox::start_with(&["--empty"]);
    let boundary = prepare(&sandbox);
    let settings = || BrokerSettings::new(&sandbox).set(BOUNDARY, &boundary);
    examine(&settings(), &[("vCPU quota", "--quota-code L-1216C47A --desired-value 64")]);
    raise_the_vcpu_quota(&sandbox);
    accept(&sandbox, settings(), "fargate");
}

#[test]
fn so_does_one_in_govcloud_which_has_no_fargate() {
    let sandbox = Sandbox::start_with(&["--empty", "--region", "us-gov-east-1"]);
    let boundary = prepare(&sandbox);
    assert!(boundary.starts_with("arn:aws-us-gov:"));
    assert_eq!(sandbox.changes_by("CreateKey")[0].region, "us-gov-west-1");
    raise_the_vcpu_quota(&sandbox);
    let settings = || BrokerSettings::new(&sandbox).set(BOUNDARY, &boundary);
    examine(&settings(), &[("plans", "fargate cannot be built: EKS has no Fargate")]);
    accept(&sandbox, settings().set("EKS_BROKER_HIDDEN_PLANS", "fargate"), "managed-nodes");
}

#[test]
fn after_a_release_it_renews_its_own_policies_and_leaves_the_zones_key_and_others_policies() {
    let sandbox = Sandbox::start();
    let settings = BrokerSettings::new(&sandbox);
    assert_mentions(
        &setup(&sandbox, &settings, &["--yes"]).succeeds().stdout,
        &["nothing to change"],
    );

    // As the last release printed them, with every version that IAM keeps in use.
    let boundary = &sandbox.env()[BOUNDARY];
    let network = boundary.replace("-boundary", "-network");
    for (name, arn, lacking) in [
        ("network", &network, "ec2:ValidateSecurityGroupQuotasForInterface"),
        ("boundary", boundary, "eks-auth:AssumeRoleForPodIdentity"),
    ] {
        let now = run(settings.command().args(["iam-policy", name])).succeeds().json();
        let earlier = now.to_string().replace(lacking, "ec2:DescribeRegions");
        for _ in 0..4 {
            let version =
                json!({"PolicyArn": arn, "PolicyDocument": earlier, "SetAsDefault": true});
            sandbox.aws("iam:CreatePolicyVersion", version);
        }
    }
    let failures = [
        ("rights", "not allow the broker ec2:ValidateSecurityGroupQuotasForInterface."),
        ("boundary", "from another release"),
    ];
    examine(&settings, &failures);
    let renewed = setup(&sandbox, &settings, &["--yes"]).succeeds().stdout;
    assert_mentions(
        &renewed,
        &["which adds eks-auth:AssumeRoleForPodIdentity, and drops ec2:DescribeRegions"],
    );
    examine(&settings, &[]);
    assert!(sandbox.changes_by("CreateKey").is_empty());

    let zone = json!({"HostedZoneId": sandbox.zone_id(sandbox.zone())});
    let key = sandbox.aws("route53:GetDNSSEC", zone)["KeySigningKeys"][0]["KmsArn"].take();
    sandbox.aws_in("us-east-1", "kms:ScheduleKeyDeletion", json!({"KeyId": key}));
    // The sandbox counts that as harm, and here it is the test's own.
    sandbox.delete("violations", json!({}));
    examine(&settings, &[("parent zone", "ACTION_NEEDED")]);
    let restored = setup(&sandbox, &settings, &["--yes"]).succeeds().stdout;
    assert_mentions(&restored, &["restoring key"]);
    examine(&settings, &[]);

    let mistyped = BrokerSettings::new(&sandbox).set("AWS_ZONE", "esk.agency.example");
    let refused = setup(&sandbox, &mistyped, &["--yes"]).exits(1).stdout;
    assert_mentions(&refused, &["is for the parent zone eks.agency.example"]);
    let moved = BrokerSettings::new(&sandbox).set("EKS_BROKER_ROLE_PATH", "/other/");
    assert_mentions(
        &setup(&sandbox, &moved, &[]).succeeds().stdout,
        &["adds arn:aws:iam::123456789012:role/other/k8s-"],
    );

    // Another deployment under the same names, and then under a boundary of the account's own.
    let other = || BrokerSettings::new(&sandbox).set("EKS_BROKER_DEPLOYMENT", "other");
    let changes = sandbox.changes().len();
    let refused = setup(&sandbox, &other(), &["--yes"]).exits(1).stdout;
    assert_mentions(&refused, &["was not made for the deployment other"]);
    assert_eq!(sandbox.changes().len(), changes);
    let document = json!({"Version": "2012-10-17", "Statement": {"Effect": "Allow", "Action": "ec2:*", "Resource": "*"}});
    let own = json!({"PolicyName": "agency", "PolicyDocument": document.to_string()});
    let own = sandbox.aws("iam:CreatePolicy", own)["Policy"]["Arn"].take();
    let made = setup(&sandbox, &other().set(BOUNDARY, own.text()), &["--yes"]).succeeds().stdout;
    assert_mentions(&made, &["policy/agency was not made for this deployment", "policy/other-dns"]);
    let kept = sandbox.aws("iam:GetPolicy", json!({"PolicyArn": own}));
    assert_eq!(kept["Policy"]["DefaultVersionId"], "v1");
}
