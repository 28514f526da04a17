//! Nothing succeeds, and no credentials are given, unless the chain of trust holds.

use eks_broker_e2e::{Broker, Instance, Json, Kubectl, Plan, Sandbox, assert_mentions, wait_for};
use serde_json::json;

use crate::account::assert_untouched;

const EXTERNAL_DNS: &str = "-l app.kubernetes.io/name=external-dns";

#[test]
fn a_parent_zone_that_is_not_secure_fails_the_preflight_with_nothing_created() {
    let sandbox = Sandbox::start();
    let broker = Broker::start(&sandbox);
    for (kind, cause) in [("unsigned", "sign"), ("ds-removed", "has no DS record")] {
        sandbox.break_dns(sandbox.zone(), kind);
        let instance = broker.create(Plan::FARGATE, json!({"subdomain": "team-a"}));
        assert_mentions(&instance.wait_until_failed(), &["preflight", sandbox.zone(), cause]);
        instance.delete();
    }
    assert_untouched(&sandbox);
}

#[test]
fn a_provision_and_each_bind_wait_for_workloads_and_a_secure_zone() {
    let sandbox = Sandbox::start();
    let broker = Broker::start(&sandbox);
    let domain = sandbox.domain("team-a");
    // By then the certificate is issued, which a broken chain would prevent.
    let listeners = sandbox.hold_before("CreateListener");
    let instance = broker.create(Plan::FARGATE, json!({"subdomain": "team-a"}));
    listeners.wait_until_holding();
    sandbox.break_dns(&domain, "ds-mismatch");
    wait_for("the cluster", || {
        let made = sandbox.changes_by("CreateAddon");
        made.first().map(drop).ok_or("no add-on yet".to_owned())
    });
    let admin = sandbox.kubectl(&instance.cluster_name());
    let namespace = starve_external_dns(&admin);
    listeners.lift();

    assert_mentions(&instance.wait_until_it_says("external-dns to be available"), &["verify"]);
    admin.run(&format!("delete quota no-pods -n {namespace}")).succeeds();
    // Its ReplicaSet may be backing off for minutes by now; a new one is not.
    admin.run(&format!("delete replicasets {EXTERNAL_DNS} -n {namespace}")).succeeds();

    assert_mentions(
        &instance.wait_until_it_says("blocked"),
        &["verify", &domain, "matches no key", "Replace the DS"],
    );
    sandbox.validate_with_dnspython(&domain, "SOA").exits(1);
    sandbox.mend_dns();
    instance.wait_until_succeeded();

    assert_only_new_bindings_need_the_chain(&sandbox, &instance, &domain);

    sandbox.break_dns(".", "no-answer");
    instance.delete();
    sandbox.assert_clean();
}

/// Leaves external-dns with no pod and no way to make one. Gives its namespace.
fn starve_external_dns(admin: &Kubectl) -> String {
    let namespace = wait_for("external-dns", || {
        let found = admin.get("deployments -A --field-selector metadata.name=external-dns");
        let namespace = found["items"][0]["metadata"]["namespace"].as_str();
        namespace.map(String::from).ok_or_else(|| found.to_string())
    });
    // The quota would also stop the Load Balancer Controller, whose pods these bindings follow.
    wait_for("the target group bindings", || {
        let found = admin.run("get targetgroupbindings -A -o name");
        (!found.stdout.is_empty()).then_some(()).ok_or(found.stderr)
    });
    admin.run(&format!("create quota no-pods --hard=pods=0 -n {namespace}")).succeeds();
    admin
        .run(&format!(
            "wait quota/no-pods -n {namespace} --for=jsonpath={{.status.hard.pods}}=0 --timeout=5m"
        ))
        .succeeds();
    admin.run(&format!("delete pods {EXTERNAL_DNS} --force -n {namespace}")).succeeds();
    namespace
}

fn assert_only_new_bindings_need_the_chain(sandbox: &Sandbox, instance: &Instance, domain: &str) {
    let (earlier, credentials) = instance.bind(json!({}));
    let admin = sandbox.kubectl(&instance.cluster_name());
    let accounts = || admin.get("serviceaccounts -A")["items"].items().len();
    let before = accounts();

    let refused = instance.binding();
    let higher = format!("{} has no DS record", sandbox.zone());
    for (zone, kind, link) in [
        (domain, "ds-removed", "has no DS record"),
        (domain, "expired-signatures", "expired"),
        (sandbox.zone(), "ds-removed", &higher),
    ] {
        sandbox.mend_dns();
        sandbox.break_dns(zone, kind);
        let reply = refused.bind_request(json!({})).send().has(503).mentions(&[domain, link]);
        assert_eq!(reply.body.get("credentials"), None);
        refused.fetch().has(404);
    }
    assert_eq!(accounts(), before);

    instance.fetch().has(200);
    assert_eq!(earlier.fetch().has(200).credentials(), credentials);
    earlier.delete();
    credentials.kubectl().assert_unauthorized();

    sandbox.mend_dns();
    refused.create(json!({})).kubectl().get("pods");
}
