//! Writes this release's databases into `broker/fixtures/`, with an instance and a binding in
//! each state. `broker/src/tests/fixtures.rs` expects these ids. See docs/reference/osb.md.

use std::fs;

use eks_broker_e2e::postgres::Postgres;
use eks_broker_e2e::{Broker, BrokerSettings, Pak, Plan, Sandbox, isolated, repository, run};
use serde_json::json;

fn main() {
    let name = |kind: &str| format!("broker/fixtures/{}.{kind}", env!("CARGO_PKG_VERSION"));
    let sqlite = name("sqlite");
    let postgres = name("postgres.sql");

    let sandbox = Sandbox::start();
    let broker = fill(&sandbox, BrokerSettings::new(&sandbox));
    // One file, with what the write-ahead log still holds.
    let compact =
        "import sqlite3, sys; sqlite3.connect('broker.db').execute('VACUUM INTO ?', ['copy'])";
    run(isolated("python3").args(["-c", compact]).current_dir(broker.file(""))).succeeds();
    fs::copy(broker.file("copy"), repository().join(&sqlite)).unwrap();
    drop(sandbox);

    let sandbox = Sandbox::start();
    let database = Postgres::start();
    let settings = BrokerSettings::new(&sandbox).unset("DB_PATH");
    fill(&sandbox, settings.set("DATABASE_URL", &database.url()));
    fs::write(repository().join(&postgres), database.dump()).unwrap();
    println!("Wrote {sqlite} and {postgres}");
}

/// Returns the broker, killed at its work.
fn fill(sandbox: &Sandbox, settings: BrokerSettings) -> Broker {
    let warm = json!({"compute": "fargate", "warm_pool": 1});
    let pak = Pak::offering(&[
        (Plan::FARGATE, json!({"compute": "fargate"})),
        (Plan::MANAGED_NODES, json!({})),
        (Plan { id: "warm" }, warm),
    ]);
    let mut broker = settings.set("EKS_BROKER_PAK", pak.path()).start();
    broker.wait_for_a_warm_cluster();
    let create = |id, plan, parameters| {
        let instance = broker.instance(plan).with_id(id);
        instance.provision(parameters).has(202);
        instance
    };

    let unknown_version = json!({"kubernetes_version": "1.99"});
    create("failed", Plan::FARGATE, unknown_version.clone()).wait_until_failed();
    create("deleted", Plan::FARGATE, unknown_version).delete();

    let parameters = json!({
        "subdomain": "team-a", "namespaces": ["staging"], "efs": true, "operators": ["solr"],
        "egress_cidrs": ["10.1.0.0/16"], "mng_max_capacity": 4, "use_hardened_ami": true,
    });
    let ready = create("ready", Plan::MANAGED_NODES, parameters);
    ready.wait_until_succeeded();
    let update = json!({"maintenance_window": "tue 22:30", "mng_desired_capacity": 3});
    ready.update_request(update).send().has(202);
    ready.wait_until_succeeded();
    let bound = ready.binding().with_id("bound");
    let revoking = ready.binding().with_id("revoking");
    bound.create(json!({"namespace": "staging", "role": "edit", "expires_in": "1h"}));
    revoking.create(json!({}));
    sandbox.set_api_down(&ready.cluster_name(), true);
    revoking.unbind_request().send().has(200);

    let reply = sandbox.hold_after("CreateNatGateway");
    create("creating", Plan::FARGATE, json!({"subdomain": "team-b"}));
    reply.wait_until_holding();
    broker.kill();
    broker
}
