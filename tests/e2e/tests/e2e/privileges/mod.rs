//! What `eks-broker iam-policy` prints. The sandbox holds every call of every test to that, so
//! here is only what the policies must refuse, and that they grant nothing unused.

mod evaluation;
mod limits;
mod network;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use eks_broker_e2e::{
    BrokerSettings, Call, Instance, Json, Sandbox, assert_mentions, repository, run,
};
use serde_json::{Value, json};

use crate::account::Account;
use evaluation::{Question, Statements};

const CLUSTER: &str = "k8s-0123456789abcdef";
const DEPLOYMENT_TAG: &str = "eks-broker:deployment";
const ROLE_PATH: &str = "/teams/eks/";
/// With the broker's own, more than Route 53 takes in one call.
const EXTRA_TAGS: &str = "Cost Center=12/a, b=2, c=3, d=4, e=5, f=6, g=7";

/// Actions that AWS checks along with a call which only a restore makes.
pub const ONLY_FOR_A_RESTORE: [&str; 3] =
    ["kms:GenerateDataKeyWithoutPlaintext", "kms:ReEncryptFrom", "kms:ReEncryptTo"];
/// The same for the calls that make a firewall, and GuardDuty's endpoint.
pub const ONLY_FOR_GUARDS: [&str; 9] = [
    "logs:CreateLogDelivery",
    "logs:DeleteLogDelivery",
    "logs:DescribeResourcePolicies",
    "logs:GetLogDelivery",
    "logs:ListLogDeliveries",
    "logs:PutResourcePolicy",
    "logs:UpdateLogDelivery",
    "network-firewall:ListRuleGroups",
    "route53:AssociateVPCWithHostedZone",
];
/// The same for a quota that is read only to choose among accounts.
const ONLY_FOR_ROOM: &str = "elasticloadbalancing:DescribeAccountLimits";
/// `AWSBackupFullAccess` grants this for calls through AWS Backup. No guide says when it is checked.
const UNEXPLAINED: &str = "ec2:DeleteSnapshot";

struct Place {
    partition: String,
    region: String,
    account: String,
    deployment: String,
    boundary: String,
}

impl Place {
    fn arn(&self, service: &str, resource: &str) -> String {
        let (region, account) = match service {
            "route53" => ("", ""),
            "iam" => ("", &*self.account),
            _ => (&*self.region, &*self.account),
        };
        format!("arn:{}:{service}:{region}:{account}:{resource}", self.partition)
    }

    fn ours(&self, question: Question) -> Question {
        question.with(&format!("aws:ResourceTag/{DEPLOYMENT_TAG}"), &self.deployment)
    }
}

/// An account whose owner asks for a role path and for tags.
pub struct Governed<'a> {
    sandbox: &'a Sandbox,
    place: Place,
    broker: Statements<'a>,
    boundary: Statements<'a>,
}

impl<'a> Governed<'a> {
    pub fn set_up(sandbox: &'a Sandbox) -> Self {
        Self::set_up_for(sandbox, None)
    }

    pub fn set_up_for(sandbox: &'a Sandbox, pak: Option<&Path>) -> Self {
        let boundary = sandbox.env()["EKS_BROKER_PERMISSIONS_BOUNDARY"].clone();
        let part = |index| boundary.split(':').nth(index).unwrap().to_owned();
        let place = Place {
            partition: part(1),
            region: sandbox.env()["AWS_REGION"].clone(),
            account: part(4),
            deployment: sandbox.env()["EKS_BROKER_DEPLOYMENT"].clone(),
            boundary,
        };
        let settings = match pak {
            Some(pak) => settings(sandbox).set("EKS_BROKER_PAK", pak.to_str().unwrap()),
            None => settings(sandbox),
        };
        let settings = settings.granted();
        let printed = run(settings.command().arg("iam-policy"));
        let mut documents: BTreeMap<String, Value> =
            serde_json::from_value(printed.succeeds().json()).unwrap();
        documents.remove("workload-boundary");
        Self {
            boundary: Statements::of(sandbox, &documents.remove("boundary")),
            broker: Statements::of(sandbox, documents.values()),
            sandbox,
            place,
        }
    }

    pub fn settings(&self) -> BrokerSettings {
        settings(self.sandbox)
    }

    pub fn assert_all_that_was_built_complies(&self, instance: &Instance) {
        let sandbox = self.sandbox;
        let account = Account::of(self.sandbox, instance);
        for call in sandbox.changes() {
            let sent = call.params.to_string();
            // A selection names the tags, and has none.
            let has_tags =
                sent.contains(DEPLOYMENT_TAG) && call.operation != "CreateBackupSelection";
            if has_tags && call.service != "route53" {
                assert_mentions(&sent, &["Cost Center", "12/a"]);
            }
            if call.operation == "CreateRole" {
                let role = account.role(&call.params["RoleName"]);
                assert_eq!(role["Path"], ROLE_PATH);
                let boundary = &role["PermissionsBoundary"]["PermissionsBoundaryArn"];
                assert_eq!(*boundary, self.place.boundary);
                self.assert_the_boundary_covers(&account.inline_statements(&role["Arn"]));
            }
        }
        let zone = &sandbox.changes_by("ChangeTagsForResource")[0].params["ResourceId"];
        let zone = json!({"ResourceType": "hostedzone", "ResourceId": zone});
        let tags = sandbox.aws("route53:ListTagsForResource", zone);
        assert_mentions(&tags.to_string(), &["Cost Center", DEPLOYMENT_TAG]);
    }

    /// A role keeps only what the boundary allows too.
    fn assert_the_boundary_covers(&self, statements: &[Value]) {
        for statement in statements {
            for action in statement["Action"].texts() {
                for resource in statement["Resource"].texts() {
                    // The simulator takes only an ARN of a type that the action has.
                    let resource = resource
                        .replace("/workloads:*", "/workloads:log-stream:any")
                        .replace("Group:*", "Group:any:autoScalingGroupName/any")
                        .replace("/*", "/any/any");
                    let question = self
                        .place
                        .ours(Question::new(action, &resource))
                        .with("aws:ResourceTag/eks:cluster-name", CLUSTER);
                    assert!(self.boundary.allow(&question), "{question:?}");
                }
            }
        }
    }

    /// The broker goes on past a few denials, so an operation's success does not show this.
    pub fn assert_the_policy_allows_every_call(&self) {
        let denied = self.sandbox.calls().into_iter().filter_map(|call| call.denied);
        assert_eq!(BTreeSet::from_iter(denied), BTreeSet::new());
    }

    /// Each action is a call in the sources, or one that AWS has checked along with another.
    pub fn assert_the_policy_grants_nothing_else(&self) {
        let used: BTreeSet<String> = self.sandbox.get("iam/used");
        let made = operations_in(&repository().join("plans/src"));
        let mut unused = self.broker.granted_actions();
        unused.retain(|action| !used.contains(*action) && !made.contains(&operation(action)));
        unused.retain(|action| !ONLY_FOR_A_RESTORE.contains(action) && *action != UNEXPLAINED);
        unused.retain(|action| !ONLY_FOR_GUARDS.contains(action) && *action != ONLY_FOR_ROOM);
        assert!(unused.is_empty(), "nothing needs {unused:#?}");
    }

    pub fn assert_clean(self) {
        self.sandbox.assert_clean();
    }
}

fn settings(sandbox: &Sandbox) -> BrokerSettings {
    BrokerSettings::new(sandbox)
        .set("EKS_BROKER_ROLE_PATH", ROLE_PATH)
        .set("EKS_BROKER_EXTRA_TAGS", EXTRA_TAGS)
}

fn operation(action: &str) -> String {
    Call::operation_of(action.split_once(':').unwrap().1).to_lowercase()
}

/// The SDK operations that the sources under `folder` name, as `createvpc`.
fn operations_in(folder: &Path) -> BTreeSet<String> {
    const VERBS: &str = "activate add allocate associate attach authorize cancel change create \
        deactivate delete deregister describe detach disable disassociate enable get list modify \
        put register release remove replace request revoke schedule set simulate start tag untag update";
    let mut found = BTreeSet::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        // An administrator runs that.
        if path.ends_with("setup") {
            continue;
        }
        if path.is_dir() {
            found.extend(operations_in(&path));
            continue;
        }
        let source = fs::read_to_string(path).unwrap();
        if source.contains(".send()") || source.contains("list_all!(") {
            let methods = source.split('.').filter_map(|s| Some(s.split_once("()")?.0));
            let methods = methods.filter(|m| m.chars().all(|c| c.is_ascii_lowercase() || c == '_'));
            let is_call =
                |method: &&str| VERBS.split(' ').any(|v| method.starts_with(&format!("{v}_")));
            found.extend(methods.filter(is_call).map(|m| m.replace('_', "")));
        }
    }
    found
}

/// No test makes every call, so this reads the sources.
#[test]
fn the_policy_names_each_call_in_the_sources() {
    let sandbox = Sandbox::start();
    let governed = Governed::set_up(&sandbox);
    let mut made = operations_in(&repository().join("plans/src"));
    for action in governed.broker.granted_actions() {
        made.remove(&operation(action));
    }
    // These read a reply.
    made.retain(|name| !["deleteat", "tagdescriptions", "tagset"].contains(&&**name));
    assert_eq!(Vec::from_iter(made), ["getcalleridentity"]);
    governed.assert_clean();
}
