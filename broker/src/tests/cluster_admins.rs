use std::fs;

use super::cloud::Act;
use super::*;
use crate::model::Kind::{Revoke, Upgrade};

const KEY: &str = "a/service_bindings/root";

/// Only `PLAN` allows them.
fn catalog() -> Catalog {
    let plan = |id, name, properties| json!({"id": id, "name": name, "description": "A plan", "properties": properties});
    let plans = [
        plan(PLAN, "open", json!({"allow_cluster_admin": true})),
        plan(NODES_PLAN, "closed", json!({"retain_logs": true})),
    ];
    let service =
        json!({"version": 1, "name": "eks", "id": SERVICE, "description": "EKS", "plans": plans});
    let pak = tempfile::tempdir().unwrap();
    let manifest = "packversion: 1\nname: test\nversion: 1.0.0\nservice_definitions: [eks.yml]\n";
    fs::write(pak.path().join("manifest.yml"), manifest).unwrap();
    fs::write(pak.path().join("eks.yml"), format!("{service:#}")).unwrap();
    Catalog::load(pak.path()).unwrap()
}

#[test]
fn only_a_plan_that_allows_the_role_offers_it() {
    let catalog = catalog();
    let offers = |id| {
        let plan = catalog.services()[0].plan(id).unwrap();
        [plan.bind_schema().to_string(), format!("{:?}", plan.bind_reference())]
            .map(|text| text.contains("cluster-admin"))
    };
    assert_eq!((offers(PLAN), offers(NODES_PLAN)), ([true; 2], [false; 2]));
}

#[tokio::test]
async fn none_survives_or_slips_into_a_move_to_a_plan_without_them() {
    let broker = Broker::start_with(|service| service.catalog = catalog()).await;
    let root = json!({"role": "cluster-admin"});
    let closing = json!({"plan_id": NODES_PLAN});
    broker.create("a", json!({})).await;
    broker.bind(KEY, false, root.clone()).await.is(201);
    broker.patch("a", closing.clone()).await.says(422, "root");

    broker.cloud.will(Revoke, "a", Act::OutOfReach);
    broker.delete(KEY).await.is(200);
    broker.patch("a", closing.clone()).await.says(422, "still being revoked");

    broker.cloud.will(Revoke, "a", Act::Succeed);
    broker.cloud.will(Upgrade, "a", Act::Hang);
    eventually("the revocation", async || {
        (broker.patch("a", closing.clone()).await.status == 202).then_some(())
    })
    .await;
    broker.bind(KEY, false, root).await.says(400, "being updated");
    broker.bind(KEY, false, json!({})).await.is(201);
}
