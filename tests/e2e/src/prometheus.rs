//! A real Prometheus on loopback, which scrapes one broker and evaluates the alert rules.

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;

use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::{Broker, Json, Process, Scratch, isolated, repository, wait_for};

pub fn rules_file() -> PathBuf {
    repository().join("monitoring/alerts.yml")
}

pub struct Prometheus {
    _process: Process,
    address: String,
    http: Client,
    _home: Scratch,
}

impl Prometheus {
    pub fn scraping(broker: &Broker, user: &str, password: &str) -> Self {
        let home = Scratch::new("prometheus");
        let config = json!({
            "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
            "rule_files": [rules_file()],
            "scrape_configs": [{
                "job_name": "eks-broker",
                "basic_auth": {"username": user, "password": password},
                "static_configs": [{"targets": [broker.osb().url().replace("http://", "")]}],
            }],
        });
        fs::write(home.join("prometheus.yml"), config.to_string()).unwrap();
        let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr();
        let address = free.unwrap().to_string();
        let mut command = isolated("prometheus");
        command.current_dir(home.path()).args(["--web.listen-address", &address]);
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        let mut process = Process::spawn(&mut command, home.join("prometheus.log"));
        process.wait_until("Prometheus", |it| it.log().find("ready to receive"));
        Self {
            _process: process,
            address,
            http: Client::builder().no_proxy().build().unwrap(),
            _home: home,
        }
    }

    #[track_caller]
    pub fn query(&self, expression: &str) -> Vec<Value> {
        let url = format!("http://{}/api/v1/query", self.address);
        let reply = self.http.get(url).query(&[("query", expression)]).send();
        let answer: Value = reply.unwrap().json().unwrap();
        assert_eq!(answer["status"], "success", "{expression}: {answer}");
        answer["data"]["result"].items().to_vec()
    }

    /// Waits until the expression gives a series.
    #[track_caller]
    pub fn wait_for(&self, expression: &str) {
        wait_for(expression, || self.query(expression).pop().ok_or_else(|| "no series".into()));
    }

    /// Waits until exactly these alerts, in alphabetical order, are pending or firing.
    #[track_caller]
    pub fn wait_for_alerts(&self, expected: &[&str]) {
        wait_for(&format!("the alerts {expected:?}"), || {
            let series = self.query("count by (alertname) (ALERTS)");
            let labels: Value = series.iter().map(|one| one["metric"].clone()).collect();
            match labels.each("alertname") {
                names if names == expected => Ok(()),
                names => Err(format!("{names:?}")),
            }
        });
    }
}
