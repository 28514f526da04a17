//! The databases that each release wrote. Every later release must carry on from them.

use std::fs;
use std::path::{Path, PathBuf};

use eks_broker_catalog::Compute;
use eks_broker_e2e::postgres::Postgres;
use sqlx::{AnyConnection, Connection, Executor};

use super::*;
use crate::model::Task;
use crate::model::WarmState;

/// So that no work waits on the clock of the machine that wrote the file.
const TIME_PASSES: &str = "UPDATE operations SET not_before = 0, lease_until = 0";

fn fixtures(extension: &str) -> Vec<PathBuf> {
    let folder = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures")).unwrap();
    let mut files: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|found| found == extension));
    assert!(!files.is_empty());
    files
}

#[tokio::test]
async fn the_sqlite_file_of_every_release_opens_and_its_work_goes_on() {
    sqlx::any::install_default_drivers();
    for fixture in fixtures("sqlite") {
        let dir = tempfile::tempdir().unwrap();
        let copy = dir.path().join("broker.db");
        fs::copy(&fixture, &copy).unwrap();
        let url = format!("sqlite://{}", copy.display());
        let mut connection = AnyConnection::connect(&url).await.unwrap();
        connection.execute(TIME_PASSES).await.unwrap();
        connection.close().await.unwrap();
        assert_carries_on_from(Database::Sqlite(copy)).await;
    }
}

#[tokio::test]
async fn the_postgres_dump_of_every_release_opens_and_its_work_goes_on() {
    for fixture in fixtures("sql") {
        let server = Postgres::start();
        server.load(&fixture);
        server.query(TIME_PASSES);
        assert_carries_on_from(Database::Postgres(server.url().into())).await;
    }
}

async fn assert_carries_on_from(database: Database) {
    let store = Store::open(&database).await.unwrap();
    let mut session = store.session().await.unwrap();
    let creating = session.instance(&"creating".into()).await.unwrap().unwrap();
    let attempts = session.attempts(&creating.cluster_id).await.unwrap();
    let unanswered = attempts.iter().find(|attempt| attempt.step == "nat-gateway");
    assert_eq!(json!(unanswered)["outcome"], "unknown");
    let ready = session.instance(&"ready".into()).await.unwrap().unwrap();
    assert!(!session.attempts(&ready.cluster_id).await.unwrap().is_empty());
    let cluster = session.cluster(&ready.cluster_id).await.unwrap();
    let report = session.report(&"ready".into()).await.unwrap().unwrap();
    let bound = session.binding(&ready.cluster_id, &"bound".into()).await.unwrap();
    let latest = session.operation(&ready.operation_id).await.unwrap();
    let pools = session.warm_pools().await.unwrap();
    drop(session);

    let warm = pools.iter().flat_map(|pool| pool.in_state(WarmState::Ready));
    assert_eq!(warm.count(), 1);

    assert!(matches!(latest.task, Task::Update(to) if to.set_node_count));
    assert!(report.health.unwrap().chain.links.len() > 1);
    assert!(report.window_opens_at.is_some() && ready.maintenance_version.is_some());
    let window = cluster.spec.as_ref().unwrap().maintenance_window;
    assert_eq!(window, "tue 22:30".parse().ok());
    assert_eq!(bound.unwrap().spec.expires_in, Some(3600));

    // A field that was renamed could fall back to its default in silence.
    let spec = cluster.spec.unwrap();
    assert!(spec.efs && spec.operators.len() == 1 && spec.egress_cidrs.len() == 1);
    assert!(matches!(spec.compute, Compute::ManagedNodes(nodes) if nodes.max == 4));

    let cloud = Arc::<ScriptedCloud>::default();
    let token = |binding: &str| ((cluster.identity.name.clone(), binding.into()), "t".into());
    cloud.world().tokens = [token("bound"), token("revoking")].into();
    let broker = Broker::on(store, cloud, |_| {});

    let fetched = broker.get("ready").await.is(200);
    assert_eq!(fetched["parameters"]["mng_max_capacity"], 4);
    let binding = broker.get("ready/service_bindings/bound").await.is(200);
    assert_eq!(binding["parameters"]["role"], "edit");
    assert_eq!(binding["credentials"]["namespace"], "staging");
    assert_eq!(binding["credentials"]["domain_name"], "team-a.eks.agency.example");
    broker.poll("failed").await.says(200, "1.99");
    broker.poll("deleted").await.says(200, "succeeded");
    broker.delete("deleted").await.is(410);

    broker.ends("creating", "succeeded").await;
    let only_bound = [token("bound")].into();
    until("the revocation", || broker.cloud.world().tokens == only_bound).await;

    broker.update("ready", json!({})).await.is(202);
    broker.ends("ready", "succeeded").await;

    broker.delete("ready/service_bindings/bound").await.is(200);
    for id in ["ready", "creating", "failed"] {
        broker.delete(id).await.is(202);
        broker.ends(id, "succeeded").await;
    }
    broker.create("new", json!({})).await;
}
