use eks_broker_plans::Intent;

use super::cloud::Act;
use super::*;
use crate::model::Kind::{Update, Upgrade};
use crate::service::{Caller, RequestError};

#[tokio::test]
async fn parameters_and_names_change_only_when_the_update_succeeds() {
    let broker = Broker::start().await;
    broker.create("a", json!({ "efs": true })).await;
    let before = broker.get("a").await.is(200);
    let change =
        json!({ "parameters": { "scanning": true }, "context": { "instance_name": "new" } });

    broker.cloud.will(Update, "a", Act::Fail);
    broker.patch("a", change.clone()).await.is(202);
    broker.ends("a", "failed").await;
    assert_eq!(broker.get("a").await.is(200), before);
    broker.bind("a/service_bindings/x", false, json!({})).await.is(201);

    broker.cloud.will(Update, "a", Act::Succeed);
    broker.patch("a", change).await.is(202);
    broker.ends("a", "succeeded").await;
    assert_eq!(
        broker.get("a").await.is(200)["parameters"],
        json!({ "efs": true, "scanning": true })
    );

    broker.update("a", json!({})).await.is(202);
    broker.ends("a", "succeeded").await;
    let (revision, target) = broker.cloud.world().revisions.pop().unwrap();
    assert_eq!((revision.intent, &revision.from), (Intent::Update, &target.spec));
    assert!(target.spec.scanning && target.labels["pcf-instance-name"] == "new");
}

#[tokio::test]
async fn a_running_update_is_repeatable_bindable_and_deletable() {
    let broker = Broker::start().await;
    broker.create("a", json!({})).await;
    broker.cloud.will(Update, "a", Act::Hang);
    let operation = broker.update("a", json!({ "efs": true })).await.is(202);
    assert_eq!(broker.update("a", json!({ "efs": true })).await.is(202), operation);
    broker.update("a", json!({})).await.says(422, "ConcurrencyError");
    broker.get("a").await.says(422, "ConcurrencyError");
    broker.provision("a", json!({})).await.is(200);
    broker.bind("a/service_bindings/x", false, json!({})).await.is(201);
    assert!(
        crate::service::repair(&broker.api.service.store, &"a".into(), &Caller::default())
            .await
            .is_err()
    );

    broker.delete("a").await.is(202);
    broker.update("a", json!({})).await.says(422, "ConcurrencyError");
    broker.ends("a", "succeeded").await;
    assert_eq!(broker.cloud.world().overlaps, 0);
}

#[tokio::test]
async fn a_refused_update_stores_nothing() {
    let broker = Broker::start().await;
    broker.create("a", json!({})).await;
    let last = broker.poll("a").await;
    for (body, status, words) in [
        (json!({ "parameters": { "efs": 1 } }), 400, "efs"),
        (json!({ "parameters": { "subdomain": "b" } }), 422, "cannot change"),
        (json!({ "plan_id": NODES_PLAN }), 422, "managed-nodes"),
        (json!({ "plan_id": "other" }), 400, "catalog"),
        (json!({ "service_id": "other" }), 400, "service_id"),
        (json!({ "parameters": [] }), 400, "JSON object"),
        (json!({ "maintenance_info": { "version": "9.0.0" } }), 422, "MaintenanceInfoConflict"),
    ] {
        broker.patch("a", body).await.says(status, words);
    }
    let at_once = TestRequest::patch().uri(&uri("a", false));
    let at_once = at_once.set_json(json!({ "service_id": SERVICE }));
    broker.send(at_once).await.says(422, "AsyncRequired");
    let unclear = TestRequest::patch().uri("/v2/service_instances/a?accepts_incomplete=maybe");
    broker.send(unclear).await.says(400, "accepts_incomplete");
    broker.update("b", json!({})).await.is(404);
    assert_eq!(broker.poll("a").await, last);
}

#[tokio::test]
async fn deletion_protection_holds_until_lifted_which_needs_no_cluster() {
    let broker = Broker::start().await;
    broker.create("a", json!({ "deletion_protection": true })).await;
    broker.delete("a").await.says(422, "deletion_protection");

    broker.cloud.will(Update, "a", Act::Fail);
    broker.update("a", json!({ "deletion_protection": false })).await.is(202);
    broker.ends("a", "succeeded").await;
    broker.delete("a").await.is(202);
}

#[tokio::test]
async fn an_instance_that_was_never_built_is_not_protected() {
    let broker = Broker::start().await;
    broker.cloud.will(crate::model::Kind::Provision, "a", Act::Fail);
    broker.provision("a", json!({ "deletion_protection": true })).await.is(202);
    broker.ends("a", "failed").await;
    broker.update("a", json!({})).await.says(422, "creating it failed");
    broker.delete("a").await.is(202);
}

#[tokio::test]
async fn maintenance_info_and_a_change_of_plan_upgrade_and_nothing_else_does() {
    let old = Broker::start().await;
    old.create("a", json!({})).await;
    old.create("b", json!({})).await;
    let folder = tempfile::tempdir().unwrap();
    let manifest = "{packversion: 1, name: p, version: 1, service_definitions: [s.yml]}";
    let newer = "description: d, properties: {compute: fargate, minimum_kubernetes_version: 1.40}";
    let service = format!(
        "{{version: 1, name: s, id: {SERVICE}, description: d,
           plans: [{{name: same, id: {PLAN}, {newer}}}, {{name: other, id: other, {newer}}}]}}"
    );
    std::fs::write(folder.path().join("manifest.yml"), manifest).unwrap();
    std::fs::write(folder.path().join("s.yml"), service).unwrap();
    let catalog = Catalog::load(folder.path()).unwrap();
    let latest = json!({ "version": catalog.services()[0].plans[0].maintenance_version() });
    let store = old.api.service.store.clone();
    let new = Broker::on(store, old.cloud.clone(), |service| service.catalog = catalog);

    let repair = async || {
        crate::service::repair(&new.api.service.store, &"a".into(), &Caller::default()).await
    };
    new.cloud.will(Upgrade, "a", Act::Refuse);
    new.patch("a", json!({ "maintenance_info": latest })).await.is(202);
    new.ends("a", "failed").await;
    repair().await.unwrap();

    new.cloud.will(Upgrade, "a", Act::Fail);
    new.patch("a", json!({ "maintenance_info": latest })).await.is(202);
    new.ends("a", "failed").await;
    assert!(
        matches!(repair().await, Err(RequestError::Unsupported(why)) if why.contains("Upgrade it again"))
    );
    new.cloud.will(Upgrade, "a", Act::Succeed);

    for (id, body, intent) in [
        ("a", json!({}), Intent::Update),
        ("a", json!({ "maintenance_info": latest }), Intent::Upgrade),
        ("b", json!({ "plan_id": "other" }), Intent::Upgrade),
    ] {
        new.patch(id, body).await.is(202);
        new.ends(id, "succeeded").await;
        let (revision, target) = new.cloud.world().revisions.pop().unwrap();
        let upgraded = intent == Intent::Upgrade;
        assert_eq!(revision.intent, intent);
        assert_eq!(target.spec.version_floor().is_some(), upgraded);
        assert_eq!(new.get(id).await.is(200)["maintenance_info"] == latest, upgraded);
    }

    repair().await.unwrap();

    // The first broker's catalog lacks the plan that b has moved to.
    assert_eq!(old.get("b").await.is(200)["plan_id"], "other");
    old.update("b", json!({ "efs": true })).await.says(422, "no longer offered");
    old.update("b", json!({ "deletion_protection": true })).await.is(202);
    old.ends("b", "succeeded").await;
    old.delete("b").await.says(422, "deletion_protection");
    old.update("b", json!({})).await.is(202);
}

#[tokio::test]
async fn only_a_client_of_2_15_or_later_is_told_of_upgrades_and_rotation() {
    let broker = Broker::start().await;
    for (version, told) in [("2.13", false), ("2.15", true)] {
        let request = signed(TestRequest::get().uri("/v2/catalog"));
        let request = request.insert_header(("x-broker-api-version", version));
        let catalog: Value = test::read_body_json(broker.raw(request).await).await;
        for field in ["maintenance_info", "binding_rotatable"] {
            let plan = &catalog["services"][0]["plans"][0];
            assert_eq!(plan.get(field).is_some(), told, "{version} {field}");
        }
    }
}
