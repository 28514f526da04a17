use eks_broker_e2e::{
    BrokerSettings, Credentials, Json, Kubectl, Pak, Plan, Sandbox, assert_mentions, wait_for,
};
use serde_json::{Value, json};

use super::{named, pod, refused, try_out};
use crate::account::{assert_untouched, statements};
use crate::updates::life::Life;

const ANNOTATION: &str = "eks.amazonaws.com/role-arn";
const READ_S3: &str = "arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess";
const READ_SQS: &str = "arn:aws:iam::aws:policy/AmazonSQSReadOnlyAccess";

fn writing(action: &str) -> Value {
    let own = "arn:aws:s3:::artifacts/${cluster_name}/$${aws:userid}/*";
    json!({"Statement": {"Effect": "Allow", "Action": action, "Resource": own}})
}

pub fn first() -> Value {
    json!([
        {"namespace": "default", "service_account": "builder", "policy_arns": [READ_S3], "policy": writing("s3:PutObject")},
        {"namespace": "ci", "service_account": "builder", "policy": writing("s3:PutObject")},
    ])
}

pub fn second() -> Value {
    json!([
        {"namespace": "default", "service_account": "builder", "policy": writing("s3:DeleteObject")},
        {"namespace": "ci", "service_account": "builder", "policy_arns": [READ_SQS]},
    ])
}

fn role_of(life: &Life, namespace: &str) -> Value {
    let mut account = life.platform.get(&format!("-n {namespace} serviceaccount builder"));
    account["metadata"]["annotations"][ANNOTATION].take()
}

/// What the sandbox says of a pod, once `settled` holds.
fn report(life: &Life, name: &str, settled: impl Fn(&Value) -> bool) -> Value {
    let route = format!("eks/pods?cluster={}", life.instance.cluster_name());
    wait_for(name, || {
        let pods: Vec<Value> = life.sandbox.get(&route);
        let pod = pods.into_iter().find(|pod| pod["name"] == name);
        pod.clone().filter(&settled).ok_or_else(|| format!("{pod:?}"))
    })
}

/// Gives the role's ARN.
pub fn assert_only_the_named_account_has_the_role(life: &Life, credentials: &Credentials) -> Value {
    let account = life.account();
    let tenant = credentials.kubectl();
    let role = role_of(life, "default");
    assert_eq!(credentials.workload_roles, Some(json!({"builder": role})));
    assert_eq!(account.managed_policies(&role), ["AmazonS3ReadOnlyAccess"]);
    let cluster = life.instance.cluster_name();
    let own = format!("arn:aws:s3:::artifacts/{cluster}/${{aws:userid}}/*");
    assert_eq!(account.inline_statements(&role)[0]["Resource"].texts(), [own]);
    let found = account.role(&role);
    let boundary = found["PermissionsBoundary"]["PermissionsBoundaryArn"].text();
    assert!(boundary.ends_with("policy/sandbox-boundary-workloads"), "{boundary}");
    let issuer = credentials.oidc_issuer.trim_start_matches("https://");
    let exactly = json!({"StringEquals": {
        format!("{issuer}:sub"): ["system:serviceaccount:default:builder"],
        format!("{issuer}:aud"): ["sts.amazonaws.com"],
    }});
    let trust = json!(statements(&found["AssumeRolePolicyDocument"]));
    assert_eq!(trust.only()["Condition"], exactly);

    let start = |kubectl: &Kubectl, name: &str, spec: Value| {
        kubectl.create(&named(name, pod(spec))).succeeds();
    };
    start(&tenant, "named", json!({"serviceAccountName": "builder"}));
    let named = report(life, "named", |pod| pod["ready"] == true);
    assert_eq!([&named["role_arn"], &named["reaches_node_role"]], [&role, &json!(false)]);

    tenant.run("create serviceaccount mine").succeeds();
    let node_role = account.node_group()["nodeRole"].take();
    for (name, service_account, role) in [
        ("another-account", "mine", &role),
        ("another-namespace", "builder", &role_of(life, "ci")),
        ("the-nodes", "mine", &node_role),
    ] {
        let annotate = format!("annotate sa {service_account} --overwrite {ANNOTATION}");
        tenant.run(&format!("{annotate}={}", role.text())).succeeds();
        start(&tenant, name, json!({"serviceAccountName": service_account}));
        report(life, name, |pod| pod["reason"].to_string().contains("does not trust"));
    }
    let restore = format!("annotate sa builder --overwrite {ANNOTATION}={}", role.text());
    tenant.run(&restore).succeeds();

    // Only a pod on the host's network is within the one hop.
    let mut on_host = super::named("on-host", pod(json!({"hostNetwork": true})));
    refused(try_out(&tenant, &on_host), &["PodSecurity", "hostNetwork"]);
    on_host["metadata"]["namespace"] = json!("kube-system");
    life.platform.create(&on_host).succeeds();
    report(life, "on-host", |pod| pod["reaches_node_role"] == true);
    life.platform.run("-n kube-system delete pod on-host").succeeds();
    tenant.run("delete pods --all").succeeds();
    role
}

/// Under `baseline` too.
pub fn assert_the_hosts_network_is_refused(tenant: &Kubectl) {
    let mut on_host = pod(json!({"hostNetwork": true}));
    on_host["metadata"]["labels"] = json!({"eks-broker/size": "small"});
    refused(try_out(tenant, &on_host), &["baseline", "hostNetwork"]);
}

pub fn assert_the_policies_were_replaced(life: &Life, role: &Value) {
    let account = life.account();
    let other = role_of(life, "ci");
    assert_eq!(role_of(life, "default"), *role);
    assert_eq!(account.managed_policies(role), [""; 0]);
    let inline = json!(account.inline_statements(role));
    assert_eq!(inline.only()["Action"].texts(), ["s3:DeleteObject"]);
    assert_eq!(account.managed_policies(&other), ["AmazonSQSReadOnlyAccess"]);
    assert!(account.inline_statements(&other).is_empty());
}

pub fn assert_all_are_gone(life: &Life) {
    assert!(!life.has(".builder-"));
    assert_eq!(life.names("serviceaccounts"), ["default", "mine"]);
    assert_eq!(life.instance.bind(json!({})).1.workload_roles, None);
}

#[test]
fn a_missing_policy_or_boundary_is_named_before_anything_is_built() {
    let sandbox = Sandbox::start();
    let caller = sandbox.aws("sts:GetCallerIdentity", json!({}));
    let own = |name: &str| format!("arn:aws:iam::{}:policy/{name}", caller["Account"].text());
    let cases = [
        (super::FIRST, own("missing"), "policy/missing"),
        (
            super::SECOND,
            READ_S3.replace(":aws:iam", ":aws-us-gov:iam"),
            "in partition aws does not",
        ),
        (Plan::FARGATE, READ_S3.to_owned(), "iam-policy workload-boundary"),
    ];
    let pak = Pak::offering(&cases.clone().map(|(plan, arn, _)| {
        let identity =
            json!({"namespace": "default", "service_account": "app", "policy_arns": [arn]});
        (plan, json!({"compute": "fargate", "workload_identities": [identity]}))
    }));
    let settings = BrokerSettings::new(&sandbox).set("EKS_BROKER_PAK", pak.path());
    let broker = settings.set("EKS_BROKER_WORKLOAD_BOUNDARY", &own("none")).start_as_it_is();
    for (plan, _, words) in cases {
        let why = broker.create(plan, json!({})).wait_until_failed();
        assert_mentions(&why, &["preflight failed", "workload_identities", words]);
    }
    assert_untouched(&sandbox);
    sandbox.assert_clean();
}
