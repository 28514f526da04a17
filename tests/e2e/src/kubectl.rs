use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::{Finished, Process, Scratch, isolated, run};

/// The real kubectl, with one kubeconfig.
pub struct Kubectl {
    home: Scratch,
}

impl Kubectl {
    pub fn new(kubeconfig: &str) -> Self {
        let home = Scratch::new("kubectl");
        fs::write(home.join("kubeconfig"), kubeconfig).unwrap();
        Self { home }
    }

    /// `authority` is PEM in base64.
    pub fn with_token(server: &str, authority: &str, token: &str) -> Self {
        let cluster = json!({"server": server, "certificate-authority-data": authority});
        let config = json!({
            "clusters": [{"name": "it", "cluster": cluster}],
            "users": [{"name": "it", "user": {"token": token}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "current-context": "it",
        });
        Self::new(&config.to_string())
    }

    /// `line` is split at white space, with no quoting.
    #[track_caller]
    pub fn run(&self, line: &str) -> Finished {
        run(&mut self.command(line))
    }

    fn command(&self, line: &str) -> Command {
        let mut command = isolated("kubectl");
        command
            .current_dir(self.home.path())
            .env("HOME", self.home.path())
            .env("KUBECONFIG", self.home.join("kubeconfig"))
            // By default, collecting garbage is a large part of so short a run.
            .env("GOGC", "400")
            .args(line.split_whitespace());
        command
    }

    /// Gives the process, and the local address.
    #[track_caller]
    pub fn port_forward(&self, target: &str, port: u16) -> (Process, String) {
        let mut command = self.command(&format!("port-forward {target} :{port}"));
        let mut process = Process::spawn(&mut command, self.home.join("port-forward.log"));
        let local = process.wait_until("a forwarded port", |process| {
            let log = process.log();
            let (local, _) = log.split_once("from ")?.1.split_once(" ->")?;
            Some(local.to_owned())
        });
        (process, local)
    }

    /// `kubectl get WHAT`, parsed.
    #[track_caller]
    pub fn get(&self, what: &str) -> Value {
        self.run(&format!("get {what} -o json")).succeeds().json()
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Finished {
        fs::write(self.home.join("object.json"), object.to_string()).unwrap();
        self.run("create --validate=false -f object.json")
    }

    /// `kubectl apply FLAGS`, of YAML or JSON.
    #[track_caller]
    pub fn apply_with(&self, flags: &str, manifest: &str) -> Finished {
        fs::write(self.home.join("manifest"), manifest).unwrap();
        self.run(&format!("apply {flags} -f manifest"))
    }

    /// The server knows who asks, and says no.
    #[track_caller]
    pub fn assert_forbidden(&self, line: &str) {
        let refusal = self.run(line).exits(1).stderr;
        assert!(refusal.contains("forbidden"), "{line}: {refusal}");
    }

    /// The server does not accept the token.
    #[track_caller]
    pub fn assert_unauthorized(&self) {
        let refusal = self.run("get --raw /api").exits(1).stderr;
        assert!(refusal.contains("You must be logged in"), "{refusal}");
    }
}
