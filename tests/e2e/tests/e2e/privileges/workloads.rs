//! How the printed policies follow a pak's `workload_identities`.

use std::path::Path;

use eks_broker_e2e::{Json, Pak, Plan, Sandbox, assert_mentions, run};
use serde_json::{Value, json};

use super::evaluation::{Question, Statements};
use super::{CLUSTER, Governed, ROLE_PATH};

fn pak(policy_arn: &str, policy: Value) -> Pak {
    let identity = json!({"namespace": "default", "service_account": "app", "policy_arns": [policy_arn], "policy": policy});
    Pak::offering(&[(Plan::FARGATE, json!({"workload_identities": [identity]}))])
}

#[test]
fn a_workloads_boundary_holds_what_the_plans_grant_and_makes_no_administrator() {
    let sandbox = Sandbox::start();
    let own_tag = json!({"StringEquals": {"aws:ResourceTag/cluster": "${cluster_name}"}});
    let policy = json!({"Statement": [
        {"Effect": "Allow", "Action": "s3:PutObject", "Resource": "arn:aws:s3:::builds/${cluster_name}/*"},
        {"Effect": "Allow", "Action": "sqs:SendMessage", "Resource": "*", "Condition": own_tag},
        {"Effect": "Allow", "Action": "route53:*", "Resource": "*"},
    ]});
    let pak = pak("arn:aws:iam::aws:policy/IAMFullAccess", policy.clone());
    let governed = Governed::set_up_for(&sandbox, Some(Path::new(pak.path())));
    let print = |pak: Option<&Pak>, name: &str| {
        let settings = governed.settings();
        let mut command = settings.command();
        command.envs(pak.map(|pak| ("EKS_BROKER_PAK", pak.path())));
        run(command.args(["iam-policy", name]))
    };
    let boundary = print(Some(&pak), "workload-boundary").succeeds().json();
    let boundary = Statements::of(&sandbox, [&boundary]);
    let place = &governed.place;
    let zone = |id: &str| place.arn("route53", &format!("hostedzone/{id}"));
    let own = format!("arn:aws:s3:::builds/{CLUSTER}/a");
    let parent = sandbox.zone_id(sandbox.zone());
    for (action, resource, allowed) in [
        ("s3:PutObject", &*own, true),
        ("s3:PutObject", "arn:aws:s3:::builds/other/a", false),
        ("s3:DeleteObject", &own, false),
        ("sqs:SendMessage", "arn:aws:sqs:us-west-2:123456789012:queue", true),
        ("route53:DeleteHostedZone", &zone("ZOTHER"), true),
        ("route53:DeleteHostedZone", &zone(&parent), false),
        ("iam:CreateUser", "*", false),
        ("organizations:DescribeAccount", "*", false),
    ] {
        let question = Question::new(action, resource);
        assert_eq!(boundary.allow(&question), allowed, "{question:?}");
    }
    assert!(!governed.boundary.allow(&Question::new("s3:PutObject", &own)));

    let role = place.arn("iam", &format!("role{ROLE_PATH}{CLUSTER}-id-default.app-0a1b2c3d"));
    let attach = place.ours(Question::new("iam:AttachRolePolicy", &role));
    let within = |arn: &str| attach.clone().with("iam:PermissionsBoundary", arn);
    let bounded = within(&format!("{}-workloads", place.boundary));
    assert!(governed.broker.allow(&bounded));
    assert!(!governed.broker.allow(&attach) && !governed.broker.allow(&within("another")));
    let with_no_pak = print(None, "roles").succeeds().json();
    assert!(!Statements::of(&sandbox, [&with_no_pak]).allow(&bounded));
    let refusal = print(None, "workload-boundary").exits(1).stderr;
    assert_mentions(&refusal, &["no plan has workload_identities"]);

    let all = json!({"Version": "2012-10-17", "Statement": {"Effect": "Allow", "Action": "*", "Resource": "*"}});
    let all = json!({"PolicyName": "all", "PolicyDocument": all.to_string()});
    let arn = sandbox.aws("iam:CreatePolicy", all)["Policy"]["Arn"].take();
    for (arn, words) in [
        (arn.text(), "could make an administrator"),
        (&place.arn("iam", "policy/missing"), "does not exist"),
        ("arn:aws:iam::aws:policy/ReadOnlyAccess", "6144 characters"),
    ] {
        let pak = self::pak(arn, policy.clone());
        assert_mentions(&print(Some(&pak), "workload-boundary").exits(1).stderr, &[words]);
        print(Some(&pak), "roles").succeeds();
    }
    sandbox.aws("iam:DeletePolicy", json!({"PolicyArn": arn}));
    governed.assert_clean();
}
