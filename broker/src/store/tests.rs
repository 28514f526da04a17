use std::sync::LazyLock;
use std::time::Duration;

use eks_broker_e2e::postgres::Postgres;
use eks_broker_plans::{Attempt, Progress};
use serde_json::json;
use sqlx::query;

use super::*;
use crate::model::{BindingTarget, ClusterId, InstanceId, Kind, OperationId, State, Task};
use crate::tests::{attempt, cluster, eventually};

const TERM: Duration = Duration::from_secs(600);
static INSTANCE: LazyLock<InstanceId> = LazyLock::new(|| "i".into());

/// Makes two tests of each function, one for each database.
macro_rules! on_both_databases {
    ($($name:ident),* $(,)?) => {
        mod sqlite {
            $(#[tokio::test]
            async fn $name() {
                let dir = tempfile::tempdir().unwrap();
                super::$name(super::Database::Sqlite(dir.path().join("odd ?#% name.db"))).await;
            })*
        }
        mod postgres {
            $(#[tokio::test]
            async fn $name() {
                let server = super::Postgres::start();
                super::$name(super::Database::Postgres(server.url().into())).await;
            })*
        }
    };
}

on_both_databases!(
    only_the_holder_of_an_unexpired_lease_can_write,
    a_stopped_operation_holds_back_the_next_until_its_worker_lets_go,
    attempts_are_replaced_by_step_and_change_and_outlive_a_restart,
    what_a_newer_release_wrote_is_refused,
    route_53s_backlog_is_each_accounts_own_and_can_be_declined,
    an_old_operation_loses_its_steps_and_nothing_else,
    a_cluster_keeps_its_location_and_is_found_by_it,
    what_a_command_stores_wakes_the_broker,
    the_next_due_time_is_of_a_lease_or_of_what_was_put_off,
);

fn new(cluster_id: &ClusterId, task: Task) -> NewOperation<'_> {
    NewOperation::new(cluster_id, Some(&INSTANCE), task).description("new")
}

/// Returns the ids of a cluster and of an operation on it.
async fn seed(store: &Store, name: &str) -> (ClusterId, OperationId) {
    let mut writer = store.writer().await.unwrap();
    let cluster_id = writer.add_cluster(&cluster(name), name).await.unwrap();
    let operation_id = writer.add_operation(new(&cluster_id, Task::Sweep)).await.unwrap();
    writer.commit().await.unwrap();
    (cluster_id, operation_id)
}

async fn claim(store: &Store, id: &OperationId) -> Option<Grant> {
    let mut session = store.session().await.unwrap();
    session.claim(id, TERM).await.unwrap()
}

async fn due(store: &Store) -> Vec<OperationId> {
    let mut session = store.session().await.unwrap();
    session.due_operations().await.unwrap()
}

async fn sql(store: &Store, statement: &'static str) {
    let mut session = store.session().await.unwrap();
    session.execute(query(statement)).await.unwrap();
}

async fn assert_fenced_out(store: &Store, grant: &Grant) {
    let progress: Progress = serde_json::from_value(json!({
        "blocked": false, "stage": "aws", "done": 1, "total": 2, "activity": "waiting", "since": "2026-01-01T00:00:00Z",
    }))
    .unwrap();
    let mut writer = store.writer().await.unwrap();
    for result in [
        writer.check_lease(grant).await,
        writer.renew_lease(grant, TERM).await,
        writer.record_attempt(grant, &attempt("vpc", "create", "n")).await,
        writer.pin_account(grant, "111122223333").await,
        writer.report_progress(grant, &progress).await,
        writer.postpone(grant, TERM, "later").await,
        writer.finish(grant, State::Succeeded, "done").await,
    ] {
        assert!(matches!(result, Err(StoreError::LeaseLost)), "{result:?}");
    }
}

async fn only_the_holder_of_an_unexpired_lease_can_write(database: Database) {
    let store = Store::open(&database).await.unwrap();
    let (cluster_id, id) = seed(&store, "a").await;
    let claims = futures::future::join_all((0..20).map(|_| claim(&store, &id))).await;
    let [first] = &claims.into_iter().flatten().collect::<Vec<_>>()[..] else {
        panic!("not exactly one claim won");
    };
    assert!(due(&store).await.is_empty());

    sql(&store, "UPDATE operations SET lease_until = (SELECT now FROM clock) - 1").await;
    assert_fenced_out(&store, first).await;
    assert_eq!(due(&store).await, std::slice::from_ref(&id));
    let second = claim(&store, &id).await.unwrap();
    store.release(first).await.unwrap();
    assert_fenced_out(&store, first).await;

    let mut session = store.session().await.unwrap();
    session.pin_account(&second, "111122223333").await.unwrap();
    assert_eq!(
        session.cluster(&cluster_id).await.unwrap().identity.account.unwrap(),
        "111122223333"
    );
    session.postpone(&second, TERM, "later").await.unwrap();
    store.release(&second).await.unwrap();
    assert!(due(&store).await.is_empty() && claim(&store, &id).await.is_none());
    let operation = session.operation(&id).await.unwrap();
    assert_eq!(operation.setbacks, 1);
    assert!(jiff::Timestamp::now().duration_since(operation.requested_at).as_mins().abs() < 30);
}

async fn a_stopped_operation_holds_back_the_next_until_its_worker_lets_go(database: Database) {
    let store = Store::open(&database).await.unwrap();
    let (cluster_id, id) = seed(&store, "a").await;
    let grant = claim(&store, &id).await.unwrap();

    let mut writer = store.writer().await.unwrap();
    assert_eq!(writer.running("a", Kind::Sweep).await.unwrap(), std::slice::from_ref(&id));
    writer.stop_operation(&id, State::Failed, "stopped").await.unwrap();
    let spec = serde_json::from_value(json!({"namespace": "default", "role": "view"})).unwrap();
    let revoke = Task::Revoke(BindingTarget { binding_id: "b".into(), spec });
    let unrelated = writer.add_operation(new(&cluster_id, revoke)).await.unwrap();
    writer.mark_cluster_deleted(&cluster_id).await.unwrap();
    writer.commit().await.unwrap();
    let (_, on_namesake) = seed(&store, "a").await;

    assert_fenced_out(&store, &grant).await;
    assert_eq!(due(&store).await, [unrelated]);
    store.release(&grant).await.unwrap();
    assert!(due(&store).await.contains(&on_namesake));
}

async fn attempts_are_replaced_by_step_and_change_and_outlive_a_restart(database: Database) {
    let store = Store::open(&database).await.unwrap();
    let (cluster_id, id) = seed(&store, "a").await;
    let (other_cluster, _) = seed(&store, "b").await;
    let grant = claim(&store, &id).await.unwrap();
    let long: String = (0..9000).map(|n| format!("{n}\0'")).collect();
    let attempts: [Attempt; 3] =
        [attempt("a", &long, "old"), attempt("a", &long, "new"), attempt("b", &long, "other")];
    for attempt in &attempts {
        let mut session = store.session().await.unwrap();
        session.record_attempt(&grant, attempt).await.unwrap();
    }
    drop(store);

    let store = Store::open(&database).await.unwrap();
    let mut session = store.session().await.unwrap();
    assert_eq!(session.attempts(&cluster_id).await.unwrap(), attempts[1..]);
    assert_eq!(session.attempts(&other_cluster).await.unwrap(), []);
    // Only SQLite can prove that the holder is dead.
    assert_eq!(claim(&store, &id).await.is_some(), matches!(database, Database::Sqlite(_)));
}

async fn what_a_newer_release_wrote_is_refused(database: Database) {
    let store = Store::open(&database).await.unwrap();
    let (_, id) = seed(&store, "a").await;
    sql(&store, r#"UPDATE operations SET task = '{"version":2,"value":{"kind":"sweep"}}'"#).await;
    let error = store.session().await.unwrap().operation(&id).await.unwrap_err();
    assert!(error.to_string().contains("version 2"), "{error}");

    sql(&store, "UPDATE _sqlx_migrations SET version = 999 WHERE version = 2").await;
    drop(store);
    let error = Store::open(&database).await.err().unwrap();
    assert!(format!("{error:#}").contains("a newer release"), "{error:#}");
}

#[tokio::test]
async fn a_second_broker_cannot_open_the_same_sqlite_file_by_any_name() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("broker.db");
    let link = dir.path().join("link.db");
    let _first = Store::open(&Database::Sqlite(file.clone())).await.unwrap();
    std::os::unix::fs::symlink(file, &link).unwrap();
    let error = Store::open(&Database::Sqlite(link)).await.err().unwrap();
    assert!(format!("{error:#}").contains("another eks-broker"), "{error:#}");
}

#[tokio::test]
async fn a_replica_frozen_in_a_transaction_loses_it_and_blocks_nobody() {
    let server = Postgres::start();
    let database = Database::Postgres(server.url().into());
    let (frozen, other) = tokio::try_join!(Store::open(&database), Store::open(&database)).unwrap();
    let mut writer = frozen.writer().await.unwrap();
    writer.add_cluster(&cluster("a"), "a").await.unwrap();

    let mut next = eventually("the write lock", async || other.writer().await.ok()).await;
    assert!(writer.commit().await.is_err());
    assert_eq!(next.domain_holders("a", "example.gov").await.unwrap(), []);
}

#[tokio::test]
async fn a_wrong_password_or_certificate_is_refused_without_showing_the_password() {
    let server = Postgres::start();
    for (url, cause) in [
        (server.url().replace("broker:", "broker:x"), "password authentication failed"),
        (format!("{}?sslmode=verify-full", server.bare_url()), "Set EKS_BROKER_DATABASE_CA"),
    ] {
        let error =
            format!("{:#}", Store::open(&Database::Postgres(url.into())).await.err().unwrap());
        assert!(error.contains(cause) && !error.contains(server.password()), "{error}");
    }
}

async fn route_53s_backlog_is_each_accounts_own_and_can_be_declined(database: Database) {
    let store = Store::open(&database).await.unwrap();
    let hour = Duration::from_hours(1);
    let hours = async |account, limit| {
        let backlog = store.reserve_route53(account, hour, limit).await.unwrap();
        backlog.map(|it| it.div_duration_f64(hour).round())
    };
    assert_eq!(hours("blue", Duration::ZERO).await, Some(1.0));
    assert_eq!(hours("blue", hour / 2).await, None);
    assert_eq!(hours("blue", Duration::MAX).await, Some(2.0));
    assert_eq!(hours("green", hour / 2).await, Some(1.0));
    sql(&store, "UPDATE route53_rates SET spent_until = 0").await;
    assert_eq!(hours("blue", Duration::ZERO).await, Some(1.0), "idle time is not saved up");
}

async fn an_old_operation_loses_its_steps_and_nothing_else(database: Database) {
    let store = Store::open(&database).await.unwrap();
    let progress: Progress = serde_json::from_value(json!({
        "blocked": false, "stage": "aws", "done": 1, "total": 2, "activity": "", "since": "2026-01-01T00:00:00Z",
        "steps": [{"name": "vpc", "stage": "aws", "state": "done"}],
    }))
    .unwrap();
    let mut ids = Vec::new();
    for name in ["old", "recent", "running"] {
        let (_, id) = seed(&store, name).await;
        let grant = claim(&store, &id).await.unwrap();
        let mut writer = store.writer().await.unwrap();
        writer.report_progress(&grant, &progress).await.unwrap();
        if name != "running" {
            writer.finish(&grant, State::Succeeded, name).await.unwrap();
        }
        writer.commit().await.unwrap();
        ids.push(id);
    }
    sql(&store, "UPDATE operations SET finished_at = 1 WHERE description = 'old'").await;

    let mut session = store.session().await.unwrap();
    assert!(session.expire_steps(TERM).await.unwrap());
    assert!(!session.expire_steps(TERM).await.unwrap());
    let mut left = Vec::new();
    for id in &ids {
        let status = session.event(id).await.unwrap().status;
        left.push((status.description, status.progress.unwrap().steps.len()));
    }
    assert_eq!(left, [("old".into(), 0), ("recent".into(), 1), ("new".to_owned(), 1)]);
}

async fn a_cluster_keeps_its_location_and_is_found_by_it(database: Database) {
    let store = Store::open(&database).await.unwrap();
    let location =
        eks_broker_catalog::Location { account: "blue".into(), region: "eu-west-1".into() };
    let there = eks_broker_plans::Cluster {
        location: location.clone(),
        account: Some("111122223333".into()),
        ..cluster("a")
    };
    let mut writer = store.writer().await.unwrap();
    let id = writer.add_cluster(&there, "a").await.unwrap();
    assert_eq!(writer.cluster(&id).await.unwrap().identity, there);
    assert_eq!(writer.locations_of("a").await.unwrap(), std::slice::from_ref(&location));
    assert_eq!(writer.count_being_built(&location).await.unwrap(), 0);
    let occupied = Occupied { accounts: vec!["blue".into()], clusters: vec![id] };
    assert!(writer.due_for_check(TERM, &occupied).await.unwrap().is_none());
    assert!(writer.census().await.unwrap().is_empty());
}

async fn what_a_command_stores_wakes_the_broker(database: Database) {
    let broker = Store::open(&database).await.unwrap();
    let Changes(mut changes) = broker.changes();
    tokio::spawn(broker.clone().answer_rings());
    let mut wakes = async || timeout(Duration::from_secs(90), changes.changed()).await.is_ok();
    assert!(wakes().await, "it never listened");
    let (_, id) = seed(&Store::attach(&database).await.unwrap(), "a").await;
    assert!(wakes().await, "it did not hear the command");
    assert_eq!(due(&broker).await, [id]);
}

async fn the_next_due_time_is_of_a_lease_or_of_what_was_put_off(database: Database) {
    let store = Store::open(&database).await.unwrap();
    let next = async || store.session().await.unwrap().until_next_due().await.unwrap();
    let (_, id) = seed(&store, "a").await;
    assert_eq!(next().await, None);
    let grant = claim(&store, &id).await.unwrap();
    assert!((TERM / 2..=TERM).contains(&next().await.unwrap()));
    store.session().await.unwrap().postpone(&grant, TERM * 4, "later").await.unwrap();
    store.release(&grant).await.unwrap();
    assert!((TERM * 3..=TERM * 4).contains(&next().await.unwrap()));
}
