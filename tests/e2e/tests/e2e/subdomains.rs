//! Who gets a name in the parent zone.

use eks_broker_e2e::{
    Broker, BrokerSettings, Json, Plan, Sandbox, State, assert_mentions, wait_for,
};
use serde_json::{Value, json};

use crate::account::{assert_untouched, delegation, first_change, wait_for_ds};

fn team_a() -> Value {
    json!({"subdomain": "team-a"})
}

#[test]
fn a_held_subdomain_is_refused_and_one_being_deleted_is_waited_for() {
    let sandbox = Sandbox::start();
    let broker = Broker::start(&sandbox);
    let domain = sandbox.domain("team-a");
    sandbox.hold_before("CreateVpc");
    let holder = broker.create(Plan::FARGATE, team_a());
    wait_for_ds(&sandbox, &domain);
    let old_zone = sandbox.zone_id(&domain);

    let heir = broker.instance(Plan::FARGATE);
    heir.provision(json!({"subdomain": "TEAM-A"}))
        .has(400)
        .mentions(&["subdomain", "another instance"]);
    heir.poll_request().send().has(404);

    let last_step = sandbox.hold_before("DeleteHostedZone");
    holder.deprovision().has(202);
    heir.provision(team_a()).has(202);
    last_step.wait_until_holding();
    let waiting = heir.poll();
    assert_eq!(waiting.state, State::InProgress);
    assert_mentions(&waiting.description, &["waiting", "team-a"]);
    assert_eq!(sandbox.changes_by("CreateHostedZone").len(), 1);

    last_step.lift();
    holder.wait_until_succeeded();
    wait_for_ds(&sandbox, &domain);
    let new_zone = sandbox.zone_id(&domain);
    assert_ne!(new_zone, old_zone);

    // The first instance's later sweep must not take the name from its heir.
    wait_for("the sweep", || {
        let log = broker.log();
        let swept = log
            .lines()
            .any(|line| line.contains("sweep") && line.contains("the operation succeeded"));
        swept.then_some(()).ok_or_else(String::new)
    });
    assert_eq!(sandbox.zone_id(&domain), new_zone);
    wait_for("a secure zone", || match sandbox.validate_with_dnspython(&domain, "SOA") {
        opinion if opinion.code == Some(0) => Ok(()),
        opinion => Err(opinion.stderr),
    });

    heir.delete();
    sandbox.assert_clean();
}

#[test]
fn a_name_that_the_parent_uses_is_refused_and_its_records_survive_the_delete() {
    let sandbox = Sandbox::start();
    let broker = Broker::start(&sandbox);
    for (subdomain, name, kind, value) in [
        ("shop", "shop", "A", "192.0.2.1"),
        ("mail", "_dmarc.deep.mail", "TXT", "\"v=DMARC1\""),
        ("legacy", "legacy", "NS", "ns.elsewhere.example."),
    ] {
        let record = json!({"Name": sandbox.domain(name), "Type": kind, "TTL": 60, "ResourceRecords": [{"Value": value}]});
        sandbox.change_record(sandbox.zone(), "CREATE", &record);
        let before = sandbox.records(sandbox.zone());

        let instance = broker.create(Plan::FARGATE, json!({"subdomain": subdomain}));
        assert_mentions(
            &instance.wait_until_failed(),
            &["preflight", &sandbox.domain(subdomain), "subdomain"],
        );
        instance.delete();
        assert_eq!(sandbox.records(sandbox.zone()), before);
        sandbox.change_record(sandbox.zone(), "DELETE", &record);
    }
    assert_untouched(&sandbox);
}

#[test]
fn of_two_deployments_that_race_for_a_name_the_loser_leaves_the_winners_records_alone() {
    let sandbox = Sandbox::start();
    let domain = sandbox.domain("team-a");
    sandbox.hold_before("CreateVpc");
    let staging = BrokerSettings::new(&sandbox).as_deployment("staging").start();
    let production = Broker::start(&sandbox);

    let rule = json!({"action": "hold_before", "operation": "ChangeResourceRecordSets", "params_contain": "staging"});
    let claim = sandbox.fault(rule);
    let loser = staging.create(Plan::FARGATE, team_a());
    claim.wait_until_holding();
    let winner = production.create(Plan::FARGATE, team_a());
    wait_for_ds(&sandbox, &domain);
    let before = sandbox.records(sandbox.zone());
    claim.lift();

    assert_mentions(&loser.wait_until_failed(), &[&domain]);
    loser.delete();
    assert_eq!(sandbox.records(sandbox.zone()), before);
    sandbox.validate_with_dnspython(&domain, "SOA").succeeds();

    winner.delete();
    assert_eq!(delegation(&sandbox, &domain), [""; 0]);
    sandbox.assert_clean();
}

#[test]
fn a_long_zone_in_any_case_and_with_a_final_dot_shortens_the_default_subdomain_to_fit() {
    let zone = "kubernetes.platform.long-agency-name.example";
    let sandbox = Sandbox::start_with(&["--zone", zone]);
    let typed = format!("{}.", zone.to_uppercase());
    let broker = BrokerSettings::new(&sandbox).set("AWS_ZONE", &typed).start();
    sandbox.hold_before("CreateVpc");
    let instance = broker.instance(Plan::FARGATE);

    let too_long = "a".repeat(64 - zone.len());
    instance.provision(json!({"subdomain": too_long})).has(400).mentions(&["subdomain", "64"]);

    let signing = sandbox.hold_before("CreateKeySigningKey");
    instance.provision(json!({})).has(202);
    signing.wait_until_holding();
    let created = first_change(&sandbox, "CreateHostedZone", &[]);
    let domain = created.params["Name"].text().trim_end_matches('.');
    assert!(domain.len() <= 64 && domain.ends_with(zone), "{domain}");
    assert!(domain.starts_with(&instance.id[..4]), "{domain}");
    signing.lift();
    wait_for_ds(&sandbox, domain);

    instance.delete();
    sandbox.assert_clean();
}
