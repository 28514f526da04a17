//! Real files on both kinds of claim, through a deletion and a restore.

use std::fs;

use eks_broker_e2e::{Broker, Plan, assert_mentions, repository};
use serde_json::json;

use super::requests::NO_SUCH_HOST;
use super::start_sandbox;
use crate::backups::{assert_all_expires, delete, undoing};
use crate::ingress_rules::Ingress;

#[test]
fn a_deleted_site_comes_back_with_its_files_and_then_all_expires() {
    let sandbox = start_sandbox();
    let mut broker = Broker::start(&sandbox);
    let curl = sandbox.curl();
    let instance = broker.create(Plan::MANAGED_NODES, json!({"subdomain": "team", "efs": true}));
    instance.wait_until_succeeded();
    let tenant = instance.bind(json!({})).1.kubectl();
    let site = fs::read_to_string(repository().join("tests/e2e/fixtures/files.yml")).unwrap();
    tenant.apply_with("", &site).succeeds();
    let host = format!("files.{}", sandbox.domain("team"));
    Ingress::new(&host).create(&tenant);
    tenant.run("wait deployment/files --for=condition=Available --timeout=5m").succeeds();

    // A restored pod has another name, so it could not write the same.
    let writer = tenant.run("exec deployment/files -- hostname").succeeds().stdout;
    assert_mentions(&writer, &["files-"]);
    let urls = ["block", "shared"].map(|claim| {
        let write = format!("exec deployment/files -- cp /etc/hostname /site/{claim}/writer");
        tenant.run(&write).succeeds();
        format!("https://{host}/{claim}/writer")
    });
    let assert_both_are_served = || {
        for url in &urls {
            curl.wait_for_status("200", url);
            assert_eq!(curl.text(url).trim(), writer.trim());
        }
    };
    assert_both_are_served();

    let message = delete(&instance);
    curl.run(&urls[0]).exits(NO_SUCH_HOST);
    let restored = broker.create(Plan::MANAGED_NODES, undoing(&message));
    restored.wait_until_succeeded();
    assert_both_are_served();

    restored.delete();
    sandbox.assert_clean();
    assert_all_expires(&sandbox, &mut broker);
    sandbox.assert_clean();
}
