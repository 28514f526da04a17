//! `eks-broker client`, against the real broker.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use eks_broker_e2e::{Broker, BrokerSettings, Finished, Kubectl, Sandbox, assert_mentions, run};
use serde_json::json;

use crate::account::assert_untouched;

/// `line` is split at spaces.
fn client(broker: &Broker, line: &str) -> Finished {
    broker.cli(&["client"].into_iter().chain(line.split(' ')).collect::<Vec<_>>())
}

#[test]
fn cfs_verbs_take_a_cluster_through_its_life() {
    let sandbox = Sandbox::start();
    let broker = Broker::start(&sandbox);
    let client = |line| client(&broker, line);
    let domain = sandbox.domain("team-a");

    // As Notepad saves it.
    fs::write(broker.file("team.json"), "\u{feff}{\r\n\"subdomain\": \"team-a\"\r\n}\r\n").unwrap();
    let created = client("create-service aws-eks-service fargate mine -c team.json").succeeds();
    assert_mentions(&created.stderr, &["aws ", "waiting for"]);
    assert_mentions(&created.stdout, &[&domain]);
    client("create-service aws-eks-service fargate mine -c team.json").succeeds();
    assert_mentions(&client("service mine").succeeds().stdout, &["fargate", "succeeded", &domain]);
    let shown = client("service mine --json").succeeds().json();
    assert_eq!(shown["parameters"], json!({"subdomain": "team-a"}));
    assert_eq!(shown["last_operation"]["state"], "succeeded");

    let bound =
        client(r#"create-service-key mine ci -c {"role":"view"} --kubeconfig ci.yml"#).succeeds();
    assert_eq!(bound.stdout, "");
    assert_eq!(broker.file("ci.yml").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let kubeconfig = fs::read_to_string(broker.file("ci.yml")).unwrap();
    assert_eq!(client("service-key mine ci").succeeds().json()["kubeconfig"], kubeconfig);
    let kubectl = Kubectl::new(&kubeconfig);
    kubectl.get("pods");
    kubectl.assert_forbidden("get secrets");

    client("delete-service-key mine ci").succeeds();
    kubectl.assert_unauthorized();
    client("service-key mine ci").exits(1);
    assert_eq!(client("delete-service mine -f --json").succeeds().json()["state"], "succeeded");
    assert_mentions(&client("service mine").exits(1).stderr, &["does not exist"]);
    sandbox.assert_clean();
}

#[test]
fn the_client_shows_the_marketplace_and_passes_on_each_refusal() {
    let sandbox = Sandbox::start();
    let broker = Broker::start(&sandbox);
    let client = |line| client(&broker, line);

    assert_mentions(
        &client("marketplace").succeeds().stdout,
        &["aws-eks-service", "fargate", "managed-nodes"],
    );
    assert_mentions(
        &client("marketplace -e aws-eks-service").succeeds().stdout,
        &["Bills", "mng_max_capacity"],
    );
    assert_eq!(client("marketplace --json").succeeds().json(), broker.osb().catalog());

    assert_mentions(
        &client("create-service aws-eks-service raw mine").exits(1).stderr,
        &["raw", "fargate"],
    );
    let refused =
        client(r#"create-service aws-eks-service fargate mine -c {"subdomain":"a.b"}"#).exits(1);
    assert_mentions(&refused.stderr, &["subdomain", "one DNS label"]);
    client("create-service aws-eks-service").exits(2);
    let settings = BrokerSettings::new(&sandbox).set("SECURITY_USER_PASSWORD", "wrong");
    let mut stranger = settings.command();
    let refused =
        run(stranger.args(["client", "--url", &broker.osb().url(), "marketplace"])).exits(1);
    assert_mentions(&refused.stderr, &["SECURITY_USER_PASSWORD"]);

    sandbox.break_dns(sandbox.zone(), "ds-removed");
    client("create-service aws-eks-service fargate mine --no-wait").succeeds();
    assert_eq!(
        client("service mine --wait --json").exits(1).json()["last_operation"]["state"],
        "failed"
    );
    assert_mentions(
        &client("create-service aws-eks-service fargate mine").exits(1).stderr,
        &["no DS record"],
    );
    client("delete-service mine").succeeds();
    assert_mentions(&client("delete-service mine").succeeds().stdout, &["does not exist"]);
    assert_untouched(&sandbox);
}
