//! What the printed policies refuse, and when `iam-policy` refuses to print them.

use eks_broker_e2e::{Sandbox, assert_mentions, check, run};
use serde_json::{Value, json};

use super::evaluation::Question;
use super::{CLUSTER, DEPLOYMENT_TAG, Governed, ROLE_PATH};

#[test]
fn the_policies_spare_the_parent_zone_and_the_rest_of_the_account() {
    let sandbox = Sandbox::start();
    let governed = Governed::set_up(&sandbox);
    check!(assert_the_parent_zone_is_safe(&governed));
    check!(assert_the_broker_cannot_grant_itself_more(&governed));
    check!(assert_what_is_not_ours_cannot_change(&governed));
    check!(assert_only_the_backup_role_deletes_a_snapshot(&governed));
    check!(assert_only_untagged_entries_of_its_own_roles_can_go(&governed));
    check!(assert_bad_settings_print_no_policy(&governed));
    governed.assert_clean();
}

#[track_caller]
fn assert_denied_to_all(governed: &Governed, question: &Question) {
    assert!(!governed.broker.allow(question), "broker: {question:?}");
    assert!(!governed.boundary.allow(question), "roles: {question:?}");
}

/// EKS makes the entry of a node or Fargate role itself, with no tags.
fn assert_only_untagged_entries_of_its_own_roles_can_go(governed: &Governed) {
    let of = |role: &str| {
        let entry = format!("access-entry/{CLUSTER}/role/111122223333/{role}/1a2b");
        Question::new("eks:DeleteAccessEntry", &governed.place.arn("eks", &entry))
    };
    assert!(governed.broker.allow(&of(&format!("{CLUSTER}-node"))));
    assert_denied_to_all(governed, &of("an-administrator"));
}

fn assert_the_parent_zone_is_safe(governed: &Governed) {
    let sandbox = governed.sandbox;
    let place = &governed.place;
    let parent = sandbox.zone();
    let id = sandbox.zone_id(sandbox.zone());
    for action in [
        "route53:CreateKeySigningKey",
        "route53:DeactivateKeySigningKey",
        "route53:DeleteHostedZone",
        "route53:DeleteKeySigningKey",
        "route53:DisableHostedZoneDNSSEC",
    ] {
        let on = |id| Question::new(action, &place.arn("route53", &format!("hostedzone/{id}")));
        assert!(governed.broker.allow(&on("ZOURS")));
        assert_denied_to_all(governed, &on(&id));
    }
    let change = |zone: &str, name: &str, kind: &str| {
        let key = |last: &str| format!("route53:ChangeResourceRecordSets{last}");
        let zone = place.arn("route53", &format!("hostedzone/{zone}"));
        Question::new("route53:ChangeResourceRecordSets", &zone)
            .with_a(&key("NormalizedRecordNames"), "stringList", name)
            .with_a(&key("RecordTypes"), "stringList", kind)
    };
    let delegation = change(&id, &sandbox.domain("team-a"), "DS");
    assert!(governed.broker.allow(&delegation) && !governed.boundary.allow(&delegation));
    assert_denied_to_all(governed, &change(&id, parent, "NS"));
    assert_denied_to_all(governed, &change(&id, &sandbox.domain("www"), "A"));
    assert_denied_to_all(governed, &change("ZABOVE", parent, "DS"));

    let signing = sandbox.aws("route53:GetDNSSEC", json!({"HostedZoneId": id}));
    let key = signing["KeySigningKeys"][0]["KmsArn"].as_str().unwrap();
    for action in ["DisableKey", "PutKeyPolicy", "ScheduleKeyDeletion", "Sign", "TagResource"] {
        let question = Question::new(&format!("kms:{action}"), key);
        assert_denied_to_all(governed, &tagging_as_ours(governed, question));
    }
}

fn tagging_as_ours(governed: &Governed, question: Question) -> Question {
    let key = format!("aws:RequestTag/{DEPLOYMENT_TAG}");
    question.with(&key, &governed.place.deployment)
}

fn assert_the_broker_cannot_grant_itself_more(governed: &Governed) {
    let place = &governed.place;
    let ask = |action: &str, resource: &str| {
        let question = Question::new(action, &place.arn("iam", resource));
        place.ours(tagging_as_ours(governed, question))
    };
    let ours = format!("role{ROLE_PATH}{CLUSTER}-node");
    let key = "iam:PermissionsBoundary";
    let wider = place.arn("iam", "policy/wider");
    for action in [
        "iam:AttachRolePolicy",
        "iam:CreateRole",
        "iam:PutRolePermissionsBoundary",
        "iam:PutRolePolicy",
        "iam:UpdateAssumeRolePolicy",
    ] {
        let bounded = ask(action, &ours).with(key, &place.boundary);
        assert!(governed.broker.allow(&bounded) && !governed.boundary.allow(&bounded));
        assert_denied_to_all(governed, &ask(action, &ours));
        assert_denied_to_all(governed, &ask(action, &ours).with(key, &wider));
        let itself = ask(action, "role/platform/eks-broker-operator");
        assert_denied_to_all(governed, &itself.with(key, &place.boundary));
    }
    let elsewhere = format!("role/{CLUSTER}-node");
    for (action, resource) in [
        ("iam:CreatePolicyVersion", "policy/boundary"),
        ("iam:CreateUser", "user/another"),
        ("iam:DeletePolicy", "policy/boundary"),
        ("iam:DeleteRolePermissionsBoundary", &ours),
        ("iam:PassRole", "role/admin"),
        ("iam:PassRole", &elsewhere),
        ("iam:TagRole", &elsewhere),
        ("sts:AssumeRole", "role/admin"),
    ] {
        assert_denied_to_all(governed, &ask(action, resource).with(key, &place.boundary));
    }
}

fn assert_what_is_not_ours_cannot_change(governed: &Governed) {
    let cluster = format!("cluster/{CLUSTER}");
    let group = format!("targetgroup/{CLUSTER}-a/1");
    for (action, resource) in [
        ("acm:DeleteCertificate", "certificate/1"),
        ("backup:DeleteBackupPlan", "backup-plan:1"),
        ("backup:DeleteBackupVault", "backup-vault:Default"),
        ("backup:DeleteRecoveryPoint", "recovery-point:1"),
        ("backup:StartRestoreJob", "recovery-point:1"),
        ("ec2:AttachVolume", "volume/vol-1"),
        ("ec2:AuthorizeSecurityGroupIngress", "security-group/sg-1"),
        ("ec2:CreateNatGateway", "subnet/subnet-1"),
        ("ec2:CreateSubnet", "vpc/vpc-1"),
        ("ec2:CreateTags", "vpc/vpc-1"),
        ("ec2:DeleteVolume", "volume/vol-1"),
        ("ec2:DeleteVpc", "vpc/vpc-1"),
        ("ec2:RunInstances", "launch-template/lt-1"),
        ("eks:CreateAccessEntry", &cluster),
        ("eks:DeleteCluster", &cluster),
        ("elasticfilesystem:DeleteFileSystem", "file-system/fs-1"),
        ("elasticloadbalancing:DeleteTargetGroup", &group),
        ("kms:Decrypt", "key/a-key"),
        ("logs:DeleteLogGroup", "log-group:/audit:log-stream:"),
    ] {
        let arn = governed.place.arn(action.split(':').next().unwrap(), resource);
        let untagged = tagging_as_ours(governed, Question::new(action, &arn));
        let untagged = untagged.with("ec2:LaunchTemplate", &arn);
        assert_denied_to_all(governed, &untagged);
        let owner = format!("aws:ResourceTag/{DEPLOYMENT_TAG}");
        assert_denied_to_all(governed, &untagged.with(&owner, "another"));
    }
}

/// The EBS driver's own policy would let it.
fn assert_only_the_backup_role_deletes_a_snapshot(governed: &Governed) {
    let place = &governed.place;
    let snapshot = format!("arn:{}:ec2:{}::snapshot/snap-1", place.partition, place.region);
    for (purpose, may) in [("backup", true), ("ebs-driver", false), ("addon-backup", false)] {
        let role = place.arn("iam", &format!("role/{CLUSTER}-{purpose}"));
        let question = place.ours(Question::new("ec2:DeleteSnapshot", &snapshot));
        assert_eq!(governed.boundary.allow(&question.with("aws:PrincipalArn", &role)), may);
    }
}

fn assert_bad_settings_print_no_policy(governed: &Governed) {
    let boundary = "EKS_BROKER_PERMISSIONS_BOUNDARY";
    let foreign = "arn:aws:iam::000000000000:policy/boundary";
    for (settings, words) in [
        (governed.settings().unset(boundary), "can grant itself anything"),
        (governed.settings().set(boundary, foreign), "another account"),
        (governed.settings().set("AWS_ZONE", "other.example"), "correct AWS_ZONE"),
    ] {
        let refusal = run(settings.command().arg("iam-policy")).exits(1);
        assert_mentions(&refusal.stderr, &[words]);
        assert_eq!(refusal.stdout, "");
    }
    let print = |arguments: &[&str]| -> Value {
        let settings = governed.settings();
        run(settings.command().arg("iam-policy").args(arguments)).succeeds().json()
    };
    assert_eq!(print(&["dns"]), print(&[])["dns"]);
}
