//! What Cloud Foundry does in ways that the specification leaves open.

use super::cloud::Act;
use super::*;
use crate::model::Kind;

async fn metrics(broker: &Broker) -> String {
    let response = broker.raw(signed(TestRequest::get().uri("/metrics"))).await;
    String::from_utf8(test::read_body(response).await.into()).unwrap()
}

#[tokio::test]
async fn a_create_that_overtakes_the_deletion_of_its_failed_namesake_waits_for_it() {
    let broker = Broker::start().await;
    let parameters = json!({"subdomain": "team"});
    broker.cloud.will(Kind::Provision, "old", Act::Fail);
    broker.provision("old", parameters.clone()).await.is(202);
    broker.ends("old", "failed").await;

    let mut create = std::pin::pin!(broker.provision("new", parameters));
    let early = tokio::time::timeout(Duration::from_secs(1), &mut create).await;
    assert!(early.is_err(), "{early:?}");
    let (created, deleted) = tokio::join!(create, broker.delete("old"));
    assert_eq!((created.status, deleted.status), (202, 202));
    broker.ends("new", "succeeded").await;
}

#[tokio::test]
async fn an_earlier_catalog_is_refused_with_the_operators_command_and_counted() {
    let broker = Broker::start().await;
    let mut body = provision_body(json!({}));
    body["maintenance_info"] = json!({"version": "0.0.1"});
    broker.put("a", body).await.says(422, "cf update-service-broker");
    let metrics = metrics(&broker).await;
    assert!(metrics.contains("\neks_broker_stale_catalog_refusals_total "));
    assert!(!metrics.contains("stale_catalog_refusals_total 0"));
}

#[tokio::test]
async fn only_a_new_name_succeeds_at_once_and_a_new_space_name_does_not_hide_an_update() {
    let broker = Broker::start().await;
    broker.create("a", json!({})).await;
    broker.cloud.will(Kind::Rename, "a", Act::Hang);
    let named = |key: &str, name: &str| json!({"parameters": {}, "context": {key: name}});
    broker.patch("a", named("instance_name", "b")).await.is(200);
    broker.patch("a", json!({"context": {"space_name": "c"}})).await.is(200);
    broker.get("a").await.is(200);
    assert!(broker.cloud.world().revisions.is_empty());

    broker.patch("a", named("space_name", "d")).await.is(202);
    broker.ends("a", "succeeded").await;
    let (_, target) = broker.cloud.world().revisions.pop().unwrap();
    assert_eq!(target.labels["pcf-instance-name"], "b");
}

#[tokio::test]
async fn an_instance_is_fetched_with_the_version_that_it_runs_and_its_health() {
    let broker = Broker::start().await;
    broker.cloud.world().unhealthy.insert("a".into(), "no pod runs".into());
    broker.create("a", json!({"kubernetes_version": "1.34"})).await;
    let fetched = broker.get("a").await.is(200);
    assert_eq!(fetched["parameters"]["kubernetes_version"], "1.36");
    let attributes = &fetched["metadata"]["attributes"];
    assert_eq!(attributes["kubernetes_version"], "1.36");
    assert!(attributes["health"].as_str().unwrap().ends_with("workloads: no pod runs"));
}

#[tokio::test]
async fn a_database_that_takes_no_writes_is_not_ready() {
    let broker = Broker::start().await;
    let path = broker._dir.as_ref().unwrap().path().join("broker.db");
    let url = format!("sqlite://{}", path.display());
    let mut connection = <sqlx::AnyConnection as sqlx::Connection>::connect(&url).await.unwrap();
    let full = "CREATE TRIGGER full_disk BEFORE UPDATE ON write_lock
        BEGIN SELECT RAISE(FAIL, 'database or disk is full'); END";
    sqlx::raw_sql(full).execute(&mut connection).await.unwrap();

    broker.send(TestRequest::get().uri("/ready")).await.says(503, "takes no writes");
    let metrics = metrics(&broker).await;
    assert!(metrics.contains("database_up 1") && metrics.contains("database_writable 0"));
}

#[tokio::test]
async fn a_rename_lets_a_repair_finish_and_then_sets_the_tags() {
    let broker = Broker::start().await;
    broker.create("a", json!({})).await;
    broker.cloud.will(Kind::Repair, "a", Act::Hang);
    let store = &broker.api.service.store;
    let repair = crate::service::repair(store, &"a".into(), &Default::default()).await.unwrap();
    broker.patch("a", json!({"context": {"instance_name": "b"}})).await.is(200);

    broker.cloud.will(Kind::Repair, "a", Act::Succeed);
    until("the tags", || broker.cloud.world().calls.contains(&"rename a".into())).await;
    let repair = store.session().await.unwrap().event(&repair).await.unwrap();
    assert_eq!(repair.status.state, crate::model::State::Succeeded);
}
