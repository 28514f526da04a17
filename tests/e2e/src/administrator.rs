//! The owner of a sandbox's account, who steers it and gives the broker its rights.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use reqwest::Method;
use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::run;

const KEYS: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

#[derive(Clone)]
pub struct Administrator {
    env: BTreeMap<String, String>,
    http: Client,
}

pub(crate) fn settings(lines: &str) -> BTreeMap<String, String> {
    let pairs = lines.lines().map(|line| line.split_once('=').unwrap());
    pairs.map(|(k, v)| (k.to_owned(), v.to_owned())).collect()
}

impl Administrator {
    pub(crate) fn of(env_file: &Path) -> Self {
        let http = Client::builder().no_proxy().pool_max_idle_per_host(0);
        Self {
            env: settings(&fs::read_to_string(env_file).unwrap()),
            http: http.timeout(Duration::from_secs(120)).build().unwrap(),
        }
    }

    /// The variables that give a command an administrator's rights.
    pub fn keys(&self) -> [(&'static str, &str); 3] {
        KEYS.map(|name| (name, self.env[name].as_str()))
    }

    #[track_caller]
    pub(crate) fn control(&self, method: Method, route: &str, body: Value) -> Value {
        let url = format!("{}/_sandbox/{route}", self.env["AWS_ENDPOINT_URL"]);
        let reply = self.http.request(method, url).json(&body).send().unwrap();
        let status = reply.status();
        let answer = reply.json::<Value>().unwrap();
        assert!(status.is_success(), "{route} {body}: {status} {answer}");
        answer
    }

    /// Gives the broker's role, or else `principal`, exactly what `broker` prints as its policies.
    #[track_caller]
    pub(crate) fn grant(&self, mut broker: Command, boundary: &str, principal: Option<&str>) {
        let printed = run(broker.envs(self.keys()).arg("iam-policy"));
        let documents = printed.succeeds().json();
        let mut body = json!({"documents": documents, "boundary": boundary});
        if let Some(principal) = principal {
            body["principal"] = json!(principal);
        }
        self.control(Method::POST, "iam/policies", body);
    }
}
