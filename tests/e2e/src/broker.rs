//! A running `eks-broker serve`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    Administrator, Finished, Instance, Json, Osb, Plan, Process, Sandbox, Scratch, Signal, binary,
    isolated, run, wait_for,
};

pub const USER: &str = "platform";
pub const PASSWORD: &str = "marker-password-5f1c0b7e9d";

/// A broker that has not started yet: the sandbox's settings, a login and an empty database.
pub struct BrokerSettings {
    env: BTreeMap<String, String>,
    dir: Scratch,
    program: PathBuf,
    administrator: Administrator,
    /// The principal that it runs as, unless that is the sandbox's role for the broker.
    principal: Option<String>,
    /// What its policies were last printed from.
    granted: Vec<Option<String>>,
}

const BOUNDARY: &str = "EKS_BROKER_PERMISSIONS_BOUNDARY";

pub struct Broker {
    /// One for each start. The last is the current one.
    runs: Vec<Process>,
    osb: Osb,
    settings: BrokerSettings,
}

impl BrokerSettings {
    pub fn new(sandbox: &Sandbox) -> Self {
        let env = sandbox.env().clone();
        let dir = Scratch::new("broker");
        let database = dir.join("broker.db");
        let program = binary("eks-broker");
        let mut settings = Self {
            env,
            dir,
            program,
            administrator: sandbox.administrator().clone(),
            principal: None,
            granted: Vec::new(),
        };
        settings.granted = settings.policy_inputs();
        settings
            .set("SECURITY_USER_NAME", USER)
            .set("SECURITY_USER_PASSWORD", PASSWORD)
            // A test that waits for drift should not wait for twelve checks.
            .set("EKS_BROKER_DRIFT_INTERVAL", "1ms")
            .set("PORT", "0")
            .set("DB_PATH", database.to_str().unwrap())
    }

    pub fn set(mut self, name: &str, value: &str) -> Self {
        self.env.insert(name.to_owned(), value.to_owned());
        self
    }

    /// Another build of `eks-broker`.
    pub fn running(mut self, program: PathBuf) -> Self {
        self.program = program;
        self
    }

    /// A second deployment in the account, with a role and a boundary of its own.
    pub fn as_deployment(mut self, name: &str) -> Self {
        let role = self.administrator.control(Method::POST, "principals", json!({"name": name}));
        let boundary = format!("{}-{name}", self.env[BOUNDARY]);
        self.principal = Some(name.to_owned());
        self.set("EKS_BROKER_DEPLOYMENT", name)
            .set(BOUNDARY, &boundary)
            .set("AWS_ACCESS_KEY_ID", role["access_key_id"].text())
            .set("AWS_SECRET_ACCESS_KEY", role["secret_access_key"].text())
            .set("AWS_SESSION_TOKEN", role["session_token"].text())
            .granted()
    }

    fn policy_inputs(&self) -> Vec<Option<String>> {
        let settings = [BOUNDARY, "EKS_BROKER_ROLE_PATH", "EKS_BROKER_PAK"];
        let values = settings.map(|name| self.env.get(name).cloned()).into_iter();
        values.chain([self.program.to_str().map(str::to_owned)]).collect()
    }

    /// With the policies that it prints, as its operator would apply them. A start does the same.
    #[track_caller]
    pub fn granted(mut self) -> Self {
        self.grant();
        self
    }

    #[track_caller]
    fn grant(&mut self) {
        let inputs = self.policy_inputs();
        if let Some(boundary) = self.env.get(BOUNDARY).filter(|_| inputs != self.granted) {
            self.administrator.grant(self.command(), boundary, self.principal.as_deref());
        }
        self.granted = inputs;
    }

    pub fn unset(mut self, name: &str) -> Self {
        self.env.remove(name);
        self
    }

    /// `eks-broker` with these settings and no others.
    pub fn command(&self) -> Command {
        let mut command = isolated(&self.program);
        command.envs(&self.env).env("HOME", self.dir.path());
        command.current_dir(self.dir.path());
        command
    }

    #[track_caller]
    pub fn start(self) -> Broker {
        let mut broker = Broker { runs: Vec::new(), osb: Osb::new(""), settings: self };
        broker.restart();
        broker
    }

    /// Under whatever policies its role has.
    #[track_caller]
    pub fn start_as_it_is(mut self) -> Broker {
        self.granted = self.policy_inputs();
        self.start()
    }

    /// Asserts that `serve` will not start, and gives its reason.
    #[track_caller]
    pub fn refusal(self) -> String {
        let mut process = Process::spawn(self.command().arg("serve"), self.dir.join("broker.log"));
        assert!(!process.wait().success());
        process.log()
    }
}

impl Broker {
    #[track_caller]
    pub fn start(sandbox: &Sandbox) -> Self {
        BrokerSettings::new(sandbox).start()
    }

    /// Another broker with the same settings, and so the same database.
    #[track_caller]
    pub fn replica(&self) -> Self {
        let own = &self.settings;
        let settings = BrokerSettings {
            env: own.env.clone(),
            dir: Scratch::new("replica"),
            program: own.program.clone(),
            administrator: own.administrator.clone(),
            principal: own.principal.clone(),
            granted: own.granted.clone(),
        };
        settings.start()
    }

    /// Changes a setting from the next restart on.
    pub fn set(&mut self, name: &str, value: &str) {
        self.settings.env.insert(name.to_owned(), value.to_owned());
    }

    /// What `eks-broker show --json` prints.
    #[track_caller]
    pub fn show(&self, instance: &str) -> serde_json::Value {
        self.cli(&["show", instance, "--json"]).succeeds().json()
    }

    /// Stops it, and starts this build in its place.
    #[track_caller]
    pub fn deploy_this_build(&mut self) {
        self.terminate();
        self.settings.program = binary("eks-broker");
        self.restart();
    }

    /// Kills it, and starts it on that SQLite file of its folder, which is empty if it is new.
    #[track_caller]
    pub fn restart_on(&mut self, database: &str) {
        self.set("DB_PATH", self.file(database).to_str().unwrap());
        self.restart();
    }

    /// Kills it if it runs, and starts it again. Its clients follow it to its new port.
    #[track_caller]
    pub fn restart(&mut self) {
        self.kill();
        self.settings.grant();
        let log = format!("broker-{}.log", self.runs.len() + 1);
        let log = self.settings.dir.join(&log);
        let mut process = Process::spawn(self.settings.command().arg("serve"), log);
        let url = process.wait_until("the broker", |process| announced_url(&process.log()));
        self.osb.move_to(&url);
        self.runs.push(process);
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.runs.iter_mut().for_each(Process::kill);
    }

    pub fn signal(&self, signal: Signal) {
        self.runs.last().unwrap().signal(signal);
    }

    /// Sends SIGTERM and waits for the end.
    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.runs.last_mut().unwrap().wait()
    }

    /// All that it has printed, over all its starts.
    pub fn log(&self) -> String {
        self.runs.iter().map(Process::log).collect()
    }

    /// A path in its working folder, which also holds `broker.db`.
    pub fn file(&self, name: &str) -> PathBuf {
        self.settings.dir.join(name)
    }

    pub fn osb(&self) -> &Osb {
        &self.osb
    }

    /// An instance with a new id, of which the broker has not been told.
    pub fn instance(&self, plan: Plan) -> Instance {
        Instance::new(&self.osb, plan)
    }

    /// An instance whose provision has been accepted.
    #[track_caller]
    pub fn create(&self, plan: Plan, parameters: Value) -> Instance {
        let instance = self.instance(plan);
        instance.provision(parameters).has(202);
        instance
    }

    #[track_caller]
    pub fn wait_for_a_warm_cluster(&self) {
        wait_for("a warm cluster", || {
            let metrics = self.osb.get(&["metrics"]).send().body;
            let lines = metrics.text().lines().filter(|it| it.contains("warm_pool"));
            let lines = Vec::from_iter(lines).join("\n");
            let is_ready = lines.contains(r#"state="ready"} 1"#);
            is_ready.then_some(()).ok_or(lines)
        });
    }

    /// Runs another `eks-broker` command with this broker's settings and URL.
    #[track_caller]
    pub fn cli(&self, arguments: &[&str]) -> Finished {
        let mut command = self.settings.command();
        run(command.env("EKS_BROKER_URL", self.osb.url()).args(arguments))
    }
}

pub fn announced_url(log: &str) -> Option<String> {
    let (_, rest) = log.split_once("listening on ")?;
    let (url, _) = rest.split_once(|c: char| c.is_whitespace() || c == '"')?;
    Some(url.to_owned())
}
