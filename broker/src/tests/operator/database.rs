use std::fs;

use eks_broker_e2e::Process;
use eks_broker_e2e::postgres::Postgres;
use sqlx::{AnyConnection, Connection, Executor};

use super::*;

#[tokio::test]
async fn a_command_makes_no_database_and_changes_none_that_is_not_this_releases() {
    let broker = Broker::start().await;
    let dir = tempfile::tempdir().unwrap();
    let refusal = async |file: &str| {
        let mut command = bare("instances");
        command.env("DB_PATH", dir.path().join(file));
        finish(command).await.exits(1).stderr
    };
    assert_mentions(&refusal("typo.db").await, &["typo.db", "no such file"]);
    for (content, words) in [("", "no broker has used it"), ("notes\n", "not a database")] {
        fs::write(dir.path().join("other"), content).unwrap();
        assert_mentions(&refusal("other").await, &["DB_PATH", words]);
        assert_eq!(fs::read_to_string(dir.path().join("other")).unwrap(), content);
    }
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);

    let url = format!("sqlite://{}/broker.db", broker.dir().display());
    let mut connection = AnyConnection::connect(&url).await.unwrap();
    for (sql, words) in [
        ("DELETE FROM _sqlx_migrations WHERE version > 2", "an older release"),
        ("UPDATE _sqlx_migrations SET version = 99 WHERE version = 2", "a newer release"),
    ] {
        connection.execute(sql).await.unwrap();
        assert_mentions(&broker.cli("instances").await.exits(1).stderr, &[words]);
    }
}

#[tokio::test]
async fn a_command_leaves_the_brokers_leases_alone() {
    let broker = Broker::start().await;
    broker.cloud.will(Kind::Provision, "a", Act::Hang);
    broker.provision("a", json!({})).await.is(202);
    until("the provision", || broker.cloud.calls("provision a") == 1).await;
    let busy = broker.cli("repair a").await.exits(1);
    assert_mentions(&busy.stderr, &["still being created"]);
    broker.cloud.will(Kind::Provision, "a", Act::Succeed);
    broker.ends("a", "succeeded").await;
    assert_eq!(broker.cloud.calls("provision a"), 1);
}

#[tokio::test]
async fn on_postgres_work_that_no_broker_takes_is_reported_and_done_once_one_runs() {
    let server = Postgres::start();
    let dir = tempfile::tempdir().unwrap();
    let command = |line| {
        let mut command = bare(line);
        command.env("DATABASE_URL", server.url());
        command
    };
    let unused = finish(command("instances")).await.exits(1);
    assert_mentions(&unused.stderr, &["no broker has used it"]);

    let database = Database::Postgres(server.url().into());
    let store = Store::open(&database).await.unwrap();
    let broker = Broker::on(store.clone(), Arc::default(), |_| {});
    broker.create_named("a", "web").await;
    broker.bind_as("a", "k", "someone").await;
    broker.api.service.runner.stop().await;

    let mut revoke = Process::spawn(&mut command("revoke web k"), dir.path().join("log"));
    until("the notice", || revoke.log().contains("no broker has taken the work")).await;
    let _next = Broker::on(store.clone(), broker.cloud.clone(), |_| {});
    until("the end", || revoke.log().contains("revoke succeeded")).await;
    assert!(revoke.wait().success());
    let shown = finish(command("show web --json")).await.succeeds().json();
    assert_eq!(column(&shown["history"], "kind"), ["revoke", "bind", "provision"]);

    let caller = crate::service::Caller::default();
    let lost = cluster("lost");
    crate::service::delete_orphan(&store, &lost, "", &caller).await.unwrap();
    let mut session = store.session().await.unwrap();
    assert_eq!(
        Vec::from_iter(session.held_clusters().await.unwrap().into_iter().map(|it| it.name)),
        ["a"]
    );
    assert_eq!(session.orphan_deletions().await.unwrap()[0].0, "lost");
}

#[tokio::test]
async fn a_backup_beside_a_running_broker_holds_its_latest_work_and_replaces_nothing() {
    let broker = Broker::start().await;
    let dir = tempfile::tempdir().unwrap();
    broker.create("a", json!({})).await;
    let back_up = async || {
        let mut command = broker.command("backup copy.db");
        command.current_dir(dir.path());
        finish(command).await
    };
    back_up().await.succeeds();
    assert_mentions(&back_up().await.exits(1).stderr, &["exists"]);
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);

    let store = Store::open(&Database::Sqlite(dir.path().join("copy.db"))).await;
    let restored = Broker::on(store.unwrap(), Arc::default(), |_| {});
    restored.get("a").await.is(200);
}
