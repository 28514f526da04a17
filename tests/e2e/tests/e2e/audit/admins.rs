//! `admin_principals`.

use eks_broker_e2e::{
    BrokerSettings, Json, Kubectl, Pak, Plan, Sandbox, assert_mentions, repository, run,
};
use serde_json::{Value, json};

use super::AUDITED;
use crate::updates::life::Life;

/// Of another account, which the sandbox does not have.
const STRANGER: &str = "arn:aws:iam::111122223333:role/platform";

pub struct Principal(Value);

impl Principal {
    fn new(sandbox: &Sandbox, kind: &str, name: &str) -> Self {
        Self(sandbox.post("principals", json!({"kind": kind, "name": name, "path": "/team/"})))
    }

    pub fn arn(&self) -> &str {
        self.0["iam_arn"].text()
    }

    fn settings(&self) -> [(&str, &str); 3] {
        let value = |key| self.0[key].as_str().unwrap_or_default();
        [
            ("AWS_ACCESS_KEY_ID", value("access_key_id")),
            ("AWS_SECRET_ACCESS_KEY", value("secret_access_key")),
            ("AWS_SESSION_TOKEN", value("session_token")),
        ]
    }

    pub fn kubectl(&self, life: &Life) -> Kubectl {
        let mut python = life.sandbox.command("python3");
        let cluster = life.account().cluster;
        python.arg(repository().join("tests/e2e/get_token.py"));
        let token = run(python.arg(cluster["name"].text()).envs(self.settings())).succeeds();
        let authority = cluster["certificateAuthority"]["data"].text();
        Kubectl::with_token(cluster["endpoint"].text(), authority, token.stdout.trim())
    }

    #[track_caller]
    fn assert_is_admin(&self, life: &Life) {
        self.kubectl(life).run("auth can-i * * -A").succeeds();
    }
}

pub struct Team {
    pub role: Principal,
    pub user: Principal,
    /// In the plan, with an entry that is not the broker's.
    veteran: Principal,
    /// The role that the broker first runs as.
    broker: String,
}

impl Team {
    pub fn new(sandbox: &Sandbox) -> Self {
        let broker = sandbox.aws("iam:GetRole", json!({"RoleName": "eks-broker-operator"}));
        Self {
            role: Principal::new(sandbox, "role", "on-call"),
            user: Principal::new(sandbox, "user", "ann"),
            veteran: Principal::new(sandbox, "role", "veteran"),
            broker: broker["Role"]["Arn"].text().to_owned(),
        }
    }

    pub fn everyone(&self) -> [&str; 4] {
        [self.role.arn(), self.user.arn(), self.veteran.arn(), &self.broker]
    }

    pub fn make_an_entry_by_hand(&self, life: &Life) {
        let cluster = life.instance.cluster_name();
        let mut entry = json!({"clusterName": cluster, "principalArn": self.veteran.arn()});
        life.sandbox.aws("eks:CreateAccessEntry", entry.clone());
        let preview = life.run_preview(&[&life.instance.id, "-p", AUDITED.id]);
        assert_mentions(&preview.exits(1).stdout, &["someone else made", self.veteran.arn()]);
        let policy = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy";
        entry["policyArn"] = json!(policy);
        entry["accessScope"] = json!({"type": "cluster"});
        life.sandbox.aws("eks:AssociateAccessPolicy", entry);
    }

    pub fn assert_all_are_admins(&self, life: &Life) {
        self.role.assert_is_admin(life);
        self.user.assert_is_admin(life);
    }

    pub fn assert_a_role_that_is_deleted_blocks_nothing_and_can_return(&self, life: &Life) {
        life.sandbox.delete_role("on-call");
        assert!(life.preview(&["--repair"]).is_empty());
        let again = Principal::new(life.sandbox, "role", "on-call");
        again.kubectl(life).assert_unauthorized();
        life.update(json!({})).assert_includes("destroy", "stale access entry");
        again.assert_is_admin(life);
    }

    pub fn assert_only_what_was_dropped_is_gone(&self, life: &Life) {
        let cluster = life.instance.cluster_name();
        let listed = life.sandbox.aws("eks:ListAccessEntries", json!({"clusterName": cluster}));
        let names = listed["accessEntries"].texts().into_iter();
        let mut names: Vec<_> = names.filter_map(|arn| arn.rsplit('/').next()).collect();
        names.sort_unstable();
        assert_eq!(names, ["ann", &format!("{cluster}-node"), "successor", "veteran"]);
        self.user.assert_is_admin(life);
    }
}

pub fn run_the_broker_as_another_role(life: &mut Life) {
    let successor = Principal::new(life.sandbox, "role", "successor");
    for (name, value) in successor.settings() {
        life.broker.set(name, value);
    }
    life.broker.restart();
    // It lets itself in, so that a preview can look.
    life.instance.bind(json!({})).0.delete();
}

pub fn assert_one_that_eks_cannot_find_blocks_the_update(life: &Life, plan: Plan) {
    super::moving(life, plan).send().has(202);
    let said = life.instance.wait_until_it_says("blocked");
    assert_mentions(&said, &["admin_principals", STRANGER, "EKS cannot find"]);
}

pub fn with_a_stranger() -> Value {
    json!({"secrets_key": true, "admin_principals": [STRANGER]})
}

#[test]
fn a_principal_that_cannot_be_admitted_fails_the_provision_before_anything_is_built() {
    let sandbox = Sandbox::start();
    let real = Principal::new(&sandbox, "role", "on-call");
    let cases = [
        (Plan::FARGATE, real.arn().replace("/team/", "/"), real.arn()),
        (Plan::MANAGED_NODES, real.arn().replace(":role/", ":user/"), "does not exist"),
        (AUDITED, real.arn().replace(":aws:", ":aws-us-gov:"), "partition aws"),
    ];
    let plans = cases.each_ref().map(|(plan, arn, _)| (*plan, json!({"admin_principals": [arn]})));
    let pak = Pak::offering(&plans);
    let broker = BrokerSettings::new(&sandbox).set("EKS_BROKER_PAK", pak.path()).start();
    for (plan, arn, words) in cases {
        let why = broker.create(plan, json!({})).wait_until_failed();
        assert_mentions(&why, &["preflight", "admin_principals", &arn, words]);
    }
    assert!(sandbox.changes().is_empty());
}
