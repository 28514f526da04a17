//! A private `eks-sandbox`, and its control API.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use reqwest::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::administrator::settings;
use crate::{
    Administrator, Curl, Finished, Json, Kubectl, Process, Scratch, binary, isolated, repository,
    run, wait_for,
};

pub struct Sandbox {
    process: Process,
    env: BTreeMap<String, String>,
    administrator: Administrator,
    dir: Scratch,
}

/// A line of the sandbox's log of AWS calls.
#[derive(Clone, Debug, Deserialize)]
pub struct Call {
    pub sequence: u64,
    pub time: f64,
    /// The id of the account that it addressed.
    pub account: String,
    pub service: String,
    pub operation: String,
    pub region: String,
    pub caller: String,
    pub params: Value,
    pub changing: bool,
    pub cluster: Option<String>,
    pub step: Option<String>,
    /// `ok` or an error code; `None` until the call has run.
    pub outcome: Option<String>,
    pub fault: Option<String>,
    /// What IAM refused, as `ACTION on RESOURCE`.
    pub denied: Option<String>,
}

/// The operations whose IAM action has another name, and that name.
const ACTIONS: [(&str, &str); 4] = [
    ("GetBucketLifecycleConfiguration", "GetLifecycleConfiguration"),
    ("ListBuckets", "ListAllMyBuckets"),
    ("ListObjectsV2", "ListBucket"),
    ("PutBucketLifecycleConfiguration", "PutLifecycleConfiguration"),
];

impl Call {
    pub fn action_of(operation: &str) -> &str {
        ACTIONS.iter().find(|it| it.0 == operation).map_or(operation, |it| it.1)
    }

    pub fn operation_of(action: &str) -> &str {
        ACTIONS.iter().find(|it| it.1 == action).map_or(action, |it| it.0)
    }

    pub fn succeeded(&self) -> bool {
        self.outcome.as_deref() == Some("ok")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Resource {
    pub service: String,
    pub kind: String,
    pub region: String,
    pub id: String,
    pub detail: String,
}

/// A fault rule in force.
pub struct Fault<'a> {
    sandbox: &'a Sandbox,
    id: Value,
}

impl Sandbox {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// `flags` are those of `eks-sandbox up`.
    pub fn start_with(flags: &[&str]) -> Self {
        let dir = Scratch::new("sandbox");
        let mut command = sandbox_command("up", dir.path());
        let mut process = Process::spawn(command.args(flags), dir.join("sandbox.log"));
        let lines = process.wait_until("the sandbox", |_| fs::read_to_string(dir.join("env")).ok());
        Self {
            process,
            env: settings(&lines),
            administrator: Administrator::of(&dir.join("admin.env")),
            dir,
        }
    }

    pub fn administrator(&self) -> &Administrator {
        &self.administrator
    }

    /// That of an account of `--account`.
    pub fn administrator_of(&self, account: &str) -> Administrator {
        Administrator::of(&self.dir.join(&format!("admin-{account}.env")))
    }

    /// The settings of `DIR/env`.
    pub fn env(&self) -> &BTreeMap<String, String> {
        &self.env
    }

    /// A command that has those settings and no others.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = isolated(program);
        command.envs(&self.env);
        command
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn curl(&self) -> Curl {
        let dir = self.dir().to_owned();
        Curl { dir }
    }

    pub fn zone(&self) -> &str {
        &self.env["AWS_ZONE"]
    }

    pub fn domain(&self, subdomain: &str) -> String {
        format!("{subdomain}.{}", self.zone())
    }

    pub fn log(&self) -> String {
        self.process.log()
    }

    #[track_caller]
    pub fn get<T: DeserializeOwned>(&self, route: &str) -> T {
        serde_json::from_value(self.control(Method::GET, route, json!({}))).unwrap()
    }

    #[track_caller]
    pub fn post(&self, route: &str, body: Value) -> Value {
        self.control(Method::POST, route, body)
    }

    #[track_caller]
    pub fn delete(&self, route: &str, body: Value) {
        self.control(Method::DELETE, route, body);
    }

    #[track_caller]
    fn control(&self, method: Method, route: &str, body: Value) -> Value {
        self.administrator.control(method, route, body)
    }

    /// As an operator might, so that a deletion can take what the printed policies do not reach.
    #[track_caller]
    pub fn make_the_broker_an_administrator(&self) {
        let policy = "arn:aws:iam::aws:policy/AdministratorAccess";
        let attached = json!({"RoleName": "eks-broker-operator", "PolicyArn": policy});
        self.aws("iam:AttachRolePolicy", attached);
    }

    /// With its policies, as the console does.
    #[track_caller]
    pub fn delete_role(&self, name: &str) {
        let role = json!({"RoleName": name});
        let attached = self.aws("iam:ListAttachedRolePolicies", role.clone());
        for arn in attached["AttachedPolicies"].each("PolicyArn") {
            let attached = json!({"RoleName": name, "PolicyArn": arn});
            self.aws("iam:DetachRolePolicy", attached);
        }
        for policy in self.aws("iam:ListRolePolicies", role.clone())["PolicyNames"].items() {
            let inline = json!({"RoleName": name, "PolicyName": policy});
            self.aws("iam:DeleteRolePolicy", inline);
        }
        self.aws("iam:DeleteRole", role);
    }

    /// An AWS call such as `ec2:DescribeVpcs`, by the account's owner, in boto3's shapes.
    #[track_caller]
    pub fn aws(&self, action: &str, params: Value) -> Value {
        self.aws_in(&self.env["AWS_REGION"], action, params)
    }

    #[track_caller]
    pub fn aws_in(&self, region: &str, action: &str, params: Value) -> Value {
        let (service, operation) = action.split_once(':').unwrap();
        let call =
            json!({"service": service, "operation": operation, "region": region, "params": params});
        let result = self.post("call", call);
        assert_eq!(result.get("error"), None, "{action} {params}");
        result
    }

    /// Every call that a broker has made. The test's own are not logged.
    pub fn calls(&self) -> Vec<Call> {
        self.logged("calls")
    }

    /// A check saves the day's objects, and tags nodes and volumes, at a time of its own. No step
    /// does either, and they count as no change.
    fn logged(&self, route: &str) -> Vec<Call> {
        let mut calls: Vec<Call> = self.get(route);
        for call in calls.iter_mut().filter(|it| it.step.is_none()) {
            call.changing &= !["PutObject", "CreateTags"].contains(&&*call.operation);
        }
        calls
    }

    pub fn call_count(&self) -> usize {
        self.get("calls/count")
    }

    /// All but the first `skip` of them.
    pub fn calls_after(&self, skip: usize) -> Vec<Call> {
        self.logged(&format!("calls?since={skip}"))
    }

    /// The changing calls that succeeded.
    pub fn changes(&self) -> Vec<Call> {
        let mut calls = self.logged("calls/changing");
        calls.retain(|call| call.changing && call.succeeded());
        calls
    }

    /// The calls of one changing operation, such as `CreateVpc`, that succeeded.
    pub fn changes_by(&self, operation: &str) -> Vec<Call> {
        let mut calls = self.changes();
        calls.retain(|call| call.operation == operation);
        calls
    }

    /// `rule` is a body for `POST faults`.
    #[track_caller]
    pub fn fault(&self, rule: Value) -> Fault<'_> {
        let id = self.post("faults", rule)["id"].clone();
        Fault { sandbox: self, id }
    }

    /// The calls that faults are holding.
    pub fn held(&self) -> Vec<Call> {
        self.get("held")
    }

    /// Lets a held call go on, or with `drop` closes its connection.
    pub fn release(&self, call: &Call, drop: bool) {
        self.post("release", json!({"sequence": call.sequence, "drop": drop}));
    }

    /// Keeps every such call from running until the fault is lifted.
    #[track_caller]
    pub fn hold_before(&self, operation: &str) -> Fault<'_> {
        self.fault(json!({"action": "hold_before", "operation": operation}))
    }

    /// Lets the next such call take effect, and keeps back its reply until the fault is lifted.
    #[track_caller]
    pub fn hold_after(&self, operation: &str) -> Fault<'_> {
        self.fault(json!({"action": "hold_after", "operation": operation, "count": 1}))
    }

    /// Answers every such call with this error until the fault is lifted.
    #[track_caller]
    pub fn fail(&self, operation: &str, code: &str) -> Fault<'_> {
        self.fault(json!({"action": "error", "operation": operation, "code": code}))
    }

    #[track_caller]
    pub fn break_dns(&self, zone: &str, kind: &str) {
        self.post("dns/break", json!({"zone": zone, "kind": kind}));
    }

    pub fn mend_dns(&self) {
        self.post("dns/mend", json!({}));
    }

    /// The id of the one hosted zone with that name, with no `/hostedzone/`.
    #[track_caller]
    pub fn zone_id(&self, name: &str) -> String {
        let mut zones = self.aws("route53:ListHostedZones", json!({}))["HostedZones"].take();
        let named = |zone: &Value| zone["Name"].text().trim_end_matches('.') == name;
        zones.as_array_mut().unwrap().retain(named);
        zones.only()["Id"].text().replace("/hostedzone/", "")
    }

    #[track_caller]
    pub fn records(&self, zone: &str) -> Value {
        let params = json!({"HostedZoneId": self.zone_id(zone)});
        self.aws("route53:ListResourceRecordSets", params)["ResourceRecordSets"].take()
    }

    /// `action` is `CREATE`, `UPSERT` or `DELETE`.
    #[track_caller]
    pub fn change_record(&self, zone: &str, action: &str, record: &Value) {
        let batch = json!({"Changes": [{"Action": action, "ResourceRecordSet": record}]});
        let params = json!({"HostedZoneId": self.zone_id(zone), "ChangeBatch": batch});
        self.aws("route53:ChangeResourceRecordSets", params);
    }

    /// As a team does in its own DNS, which no cache then hides. No values withdraws the record.
    #[track_caller]
    pub fn publish(&self, name: &str, record_type: &str, values: &[&str]) {
        self.post("dns/records", json!({"name": name, "type": record_type, "values": values}));
        self.post("dns/flush", json!({}));
    }

    /// For a record that was just written.
    #[track_caller]
    pub fn wait_until_dns_serves(&self, name: &str, record_type: &str) {
        wait_for("a record to be served", || {
            self.post("dns/flush", json!({}));
            let opinion = self.validate_with_dnspython(name, record_type);
            (opinion.code == Some(0)).then_some(()).ok_or(opinion.stdout)
        });
    }

    /// dnspython's opinion of a name's chain of trust.
    pub fn validate_with_dnspython(&self, name: &str, record_type: &str) -> Finished {
        let script = repository().join("tests/e2e/validate_zone.py");
        run(self.command("python3").arg(script).args([name, record_type]))
    }

    /// kubectl as that cluster's administrator.
    #[track_caller]
    pub fn kubectl(&self, cluster: &str) -> Kubectl {
        let answer = self.control(Method::GET, "eks/kubeconfig", json!({"cluster": cluster}));
        Kubectl::new(&answer["kubeconfig"].to_string())
    }

    /// Takes a cluster's Kubernetes API down, or brings it back. The EKS API works throughout.
    #[track_caller]
    pub fn set_api_down(&self, cluster: &str, down: bool) {
        self.post("eks/api", json!({"cluster": cluster, "down": down}));
    }

    /// What exists beyond the starting state.
    pub fn leftovers(&self) -> Vec<Resource> {
        self.get("leftovers")
    }

    /// Nothing is left, and nothing harmful was done on the way.
    #[track_caller]
    pub fn assert_clean(&self) {
        run(&mut sandbox_command("leftovers", self.dir())).succeeds();
    }
}

pub(crate) fn sandbox_command(verb: &str, dir: &Path) -> Command {
    let mut command = isolated(binary("eks-sandbox"));
    let cache = env::vars_os().filter(|(name, _)| name == "HOME" || name == "XDG_CACHE_HOME");
    command.envs(cache).args([verb, "--dir"]).arg(dir);
    command
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if !thread::panicking() {
            // Gives it time to stop its control planes before their folders go.
            self.process.signal(crate::Signal::TERM);
            self.process.wait();
            crate::check::conclude();
        }
    }
}

impl Fault<'_> {
    fn rule(&self) -> Value {
        let rules: Vec<Value> = self.sandbox.get("faults");
        let mine = rules.into_iter().find(|rule| rule["id"] == self.id);
        mine.expect("the fault is in force")
    }

    /// How many calls it has struck.
    pub fn fired(&self) -> u64 {
        self.rule()["fired"].as_u64().unwrap()
    }

    #[track_caller]
    pub fn wait_until_fired(&self, times: u64) {
        wait_for("a fault to strike", || match self.fired() {
            fired if fired >= times => Ok(()),
            _ => Err(self.rule().to_string()),
        });
    }

    /// Waits until it holds a call, and gives that call.
    #[track_caller]
    pub fn wait_until_holding(&self) -> Call {
        let rule = self.rule();
        wait_for("a call to be held", || self.held(&rule).pop().ok_or_else(|| rule.to_string()))
    }

    fn held(&self, rule: &Value) -> Vec<Call> {
        let mut held = self.sandbox.held();
        held.retain(|call| {
            call.fault.as_deref() == rule["action"].as_str()
                && (rule["operation"].is_null() || rule["operation"] == call.operation)
        });
        held
    }

    /// Ends the fault, and lets the calls that it holds go on.
    pub fn lift(self) {
        self.end(false);
    }

    /// Ends the fault, and closes the connections of the calls that it holds.
    pub fn lift_and_drop(self) {
        self.end(true);
    }

    /// Ends the fault. The calls that it holds stay held.
    pub fn withdraw(&self) {
        self.sandbox.delete("faults", json!({"id": self.id}));
    }

    fn end(self, drop: bool) {
        let rule = self.rule();
        self.withdraw();
        for call in self.held(&rule) {
            self.sandbox.release(&call, drop);
        }
    }
}
