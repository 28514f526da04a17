//! What a newer release has stored.

use sqlx::{AnyConnection, Connection};

use super::*;

/// Rewrites the stored documents of one column, as a newer release would have written them.
async fn rewrite(broker: &Broker, table_and_column: &str, from: &str, to: &str) {
    let (table, column) = table_and_column.split_once('.').unwrap();
    let url = format!("sqlite://{}", broker.dir().join("broker.db").display());
    let mut connection = AnyConnection::connect(&url).await.unwrap();
    let sql = format!(
        "UPDATE {table} SET {column} = REPLACE({column}, $1, $2) WHERE {column} LIKE '%team-a%'"
    );
    let update = sqlx::query(sqlx::AssertSqlSafe(sql)).bind(from).bind(to);
    assert!(update.execute(&mut connection).await.unwrap().rows_affected() > 0);
}

#[tokio::test]
async fn a_spec_with_anything_unknown_leaves_its_cluster_alone_and_the_fleet_in_view() {
    for (from, to, named) in [
        (r#""efs":"#, r#""backups":false,"efs":"#, "backups"),
        (r#""kind":"fargate""#, r#""kind":"fargate","spot":true"#, "spot"),
        (r#""hsts""#, r#""hsts","waf""#, "waf"),
    ] {
        let broker = Broker::start().await;
        broker.create("a", json!({"subdomain": "team-a"})).await;
        broker.create("b", json!({})).await;
        let key = "a/service_bindings/key";
        broker.bind(key, false, json!({})).await.is(201);
        rewrite(&broker, "clusters.spec", from, to).await;

        let calls = broker.cloud.world().calls.len();
        broker.update("a", json!({})).await.says(503, named);
        broker.delete(key).await.says(503, "newer release");
        broker.delete("a").await.says(503, "newer release");
        for command in ["repair a", "upgrade a --egress-cidrs 8.8.8.8/32"] {
            let said = broker.cli(command).await;
            assert_mentions(&(said.stdout + &said.stderr), &["newer release"]);
        }
        assert_eq!(broker.cloud.world().calls.len(), calls);
        let fleet = broker.json("instances").await;
        assert_mentions(fleet[0]["left_alone"].text(), &[named]);
        assert_eq!(fleet[1]["left_alone"], Value::Null);

        rewrite(&broker, "clusters.spec", to, from).await;
        broker.delete("a").await.is(202);
        broker.ends("a", "succeeded").await;
    }
}

#[tokio::test]
async fn an_operation_that_a_newer_release_began_waits_for_that_release() {
    let broker = Broker::start().await;
    broker.api.service.runner.stop().await;
    broker.provision("a", json!({"subdomain": "team-a"})).await.is(202);
    let known = r#""efs":"#;
    let newer = r#""backups":true,"efs":"#;
    rewrite(&broker, "operations.task", known, newer).await;

    let replica = Broker::on(broker.api.service.store.clone(), broker.cloud.clone(), |_| {});
    eventually("the reason", async || {
        let poll = replica.poll("a").await.is(200);
        assert_eq!(poll["state"], "in progress");
        poll["description"].text().contains("backups").then_some(())
    })
    .await;
    assert_eq!(broker.cloud.calls("provision a"), 0);
    rewrite(&broker, "operations.task", newer, known).await;
    replica.ends("a", "succeeded").await;
}
