//! A broker's start from a built pak, and `run-examples` when things go wrong. No control plane.

use std::fs;

use eks_broker_e2e::{
    Broker, BrokerSettings, Process, Sandbox, Scratch, Signal, assert_mentions, run,
};

use super::{build, edit, pak};

/// `run-examples` in the background. It has the broker's login and address, and no more.
pub(super) fn run_examples(broker: &Broker, team: &Scratch, line: &str) -> Process {
    Process::spawn(&mut command(broker, team, line), team.join("run.log"))
}

fn command(broker: &Broker, team: &Scratch, line: &str) -> std::process::Command {
    let mut command = super::pak_command(team.path(), &format!("run-examples {line}"));
    command.env("SECURITY_USER_NAME", eks_broker_e2e::USER);
    command.env("SECURITY_USER_PASSWORD", eks_broker_e2e::PASSWORD);
    command.args(["--url", &broker.osb().url()]);
    command
}

#[test]
fn a_broker_verifies_its_pak_and_examples_that_fail_leave_nothing() {
    let sandbox = Sandbox::start();
    let team = Scratch::new("author");
    pak(team.path(), "init").succeeds();
    let built = build(team.path(), "-o a.pak --json").succeeds().json();
    let settings = |file: &str| {
        BrokerSettings::new(&sandbox).set("EKS_BROKER_PAK", team.join(file).to_str().unwrap())
    };
    let pinned =
        |file| settings(file).set("EKS_BROKER_PAK_DIGEST", built["digest"].as_str().unwrap());

    let bytes = fs::read(team.join("a.pak")).unwrap();
    fs::write(team.join("half.pak"), &bytes[..bytes.len() / 2]).unwrap();
    assert_mentions(&settings("half.pak").refusal(), &["half.pak: is cut short"]);
    edit(&team.join("service.yml"), "Small", "Tiny");
    build(team.path(), "-o b.pak").succeeds();
    assert_mentions(&pinned("b.pak").refusal(), &["has the digest"]);
    assert_mentions(&pinned("manifest.yml").refusal(), &["must name a built pak"]);

    let broker = pinned("a.pak").start();
    let examples = |line| run(&mut command(&broker, &team, line)).exits(1);
    assert_mentions(&examples("--example stageing").stderr, &["\"staging\""]);
    let refused = examples(r#"--json -c {"mng_max_capacity":9}"#).json();
    assert_eq!(refused[0]["result"], "failed");
    assert_mentions(&refused[0]["problems"].to_string(), &["mng_max_capacity"]);
    pak(team.path(), "init other").succeeds();
    assert_mentions(&examples("other").stdout, &["not started", "EKS_BROKER_PAK"]);
    assert!(sandbox.changes().is_empty());

    let unfinished = sandbox.hold_before("CreateCluster");
    let mut running = run_examples(&broker, &team, "--plan small");
    unfinished.wait_until_holding();
    assert!(!sandbox.leftovers().is_empty());
    running.signal(Signal::INT);
    running.wait_until("the deletion", |it| it.log().contains("Deleting").then_some(()));
    unfinished.lift_and_drop();
    assert_eq!(running.wait().code(), Some(1));
    assert_mentions(&running.log(), &["interrupted", "1 of 1 examples did not pass"]);
    assert!(!running.log().contains("may still exist"));
    sandbox.assert_clean();
}
