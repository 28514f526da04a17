//! Users' text stays text, and secrets stay out of the log, the descriptions and the database.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use eks_broker_e2e::{
    BrokerSettings, Credentials, Json, PASSWORD, Plan, Sandbox, USER, assert_mentions,
};
use serde_json::{Value, json};

use crate::account::Account;

const ORGANIZATION: &str = "O'Brien \"&\" <Sons> 🚀";
const SPACE: &str = "dev\nforged: line\r\n- {{ .Values }} $(id) \u{0}";
const INSTANCE: &str = "aws:'; DROP TABLE instances; --";

#[test]
fn odd_names_provision_normally_and_no_secret_is_logged_or_stored_at_trace_level() {
    let sandbox = Sandbox::start();
    let broker = BrokerSettings::new(&sandbox)
        .set("EKS_BROKER_LOG_LEVEL", "trace")
        .set("RUST_LOG", "trace")
        .start();
    let instance = broker.instance(Plan::MANAGED_NODES).with_id("My \"Cluster\"/🚀 100%?\n#1");
    let context = json!({
        "platform": "cloudfoundry",
        "organization_name": ORGANIZATION,
        "space_name": SPACE,
        "instance_name": format!("{INSTANCE}{}", "é".repeat(300)),
    });
    instance.provision_request(json!({})).field("context", context).send().has(202);
    assert_mentions(&instance.wait_until_succeeded(), &["my-cluster-100-1-"]);

    let tags = &Account::of(&sandbox, &instance).cluster["tags"];
    assert_mentions(tags["pcf-organization-name"].text(), &["Brien", "Sons"]);
    assert_mentions(tags["pcf-space-name"].text(), &["dev", "forged: line"]);
    assert_mentions(tags["pcf-instance-name"].text(), &["DROP TABLE instances"]);

    let binding = instance.binding().with_id("key: \"🔑\"\n../../x");
    let credentials = binding.create(json!({}));
    credentials.kubectl().get("pods");
    binding.fetch().has(200);
    binding.bind_request(json!({})).send().has(200);
    binding.bind_request(json!({})).login(USER, &format!("{PASSWORD}x")).send().has(401);
    sandbox.break_dns(&credentials.domain_name, "ds-removed");
    instance.binding().bind_request(json!({})).send().has(503);
    sandbox.mend_dns();

    let database = || {
        let files = ["broker.db", "broker.db-wal"]
            .map(|name| fs::read(broker.file(name)).unwrap_or_default());
        String::from_utf8_lossy(&files.concat()).into_owned()
    };
    let while_bound = database();
    assert!(while_bound.contains(&instance.cluster_name()));
    binding.delete();
    instance.delete();

    let log = broker.log();
    let lines: Vec<Value> =
        log.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    assert!(lines.iter().any(|line| line["level"] == "DEBUG"));
    assert_mentions(&log, &["request_id", "operation_id"]);
    let descriptions = broker.osb().descriptions().join("\n");
    for text in [log, descriptions, while_bound, database()] {
        assert_holds_no_secret(&text, &sandbox, &credentials);
    }
    sandbox.assert_clean();
}

#[track_caller]
pub fn assert_holds_no_secret(text: &str, sandbox: &Sandbox, credentials: &Credentials) {
    let signature = credentials.bearer_token.rsplit('.').next().unwrap();
    for secret in [
        PASSWORD,
        &BASE64_STANDARD.encode(format!("{USER}:{PASSWORD}")),
        &sandbox.env()["AWS_SECRET_ACCESS_KEY"],
        &sandbox.env()["AWS_SESSION_TOKEN"],
        &credentials.token,
        signature,
        // The broker's own token for a cluster, and a signed request's header.
        "k8s-aws-v1.",
        "Signature=",
    ] {
        let found = text.lines().find(|line| line.contains(secret));
        assert_eq!(found, None, "it holds {secret}");
    }
}
