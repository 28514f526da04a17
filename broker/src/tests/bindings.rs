use super::cloud::Act;
use super::*;
use crate::model::Kind::{Bind, Deprovision, Revoke};

const KEY: &str = "a/service_bindings/key";

async fn with_instance() -> Broker {
    let broker = Broker::start().await;
    broker.create("a", json!({})).await;
    broker
}

async fn no_token_stays(broker: &Broker) {
    until("the revocation", || broker.cloud.world().tokens.is_empty()).await;
}

#[tokio::test]
async fn a_binding_is_made_repeated_fetched_and_revoked() {
    let broker = with_instance().await;
    broker.bind(KEY, true, json!({ "role": "root" })).await.says(400, "role");
    let bound = broker.bind(KEY, true, json!({})).await.is(201);
    let credentials = &bound["credentials"];
    assert_eq!(
        credentials["token"],
        STANDARD.encode(credentials["bearer_token"].as_str().unwrap())
    );
    assert_eq!(credentials["cluster-id"], "a");
    let api = json!([{ "host": "127.0.0.1", "ports": ["443"] }]);
    assert_eq!(bound["endpoints"], api);
    assert_eq!(broker.get(KEY).await.is(200)["endpoints"], api);
    assert_eq!(broker.bind(KEY, false, Value::Null).await.is(200), bound);
    broker.bind(KEY, true, json!({ "role": "view" })).await.is(409);
    assert_eq!(&broker.get(KEY).await.is(200)["credentials"], credentials);

    assert_eq!(broker.delete(KEY).await.is(200), json!({}));
    assert!(broker.cloud.world().tokens.is_empty());
    broker.delete(KEY).await.is(410);
    broker.get(KEY).await.is(404);
    broker.poll(KEY).await.is(404);
}

#[tokio::test]
async fn an_app_is_the_same_in_either_field_and_a_service_key_has_none() {
    let broker = with_instance().await;
    let put = async |id: &str, field: &str, value: Value| {
        let body = json!({ "service_id": SERVICE, "plan_id": PLAN, field: value });
        broker.put(&format!("a/service_bindings/{id}"), body).await
    };
    let app = || json!({ "app_guid": "one", "space_guid": "s", "app_annotations": {} });
    put("app", "app_guid", json!("one")).await.is(201);
    put("app", "bind_resource", app()).await.is(200);
    put("app", "app_guid", json!("two")).await.is(409);

    let client = json!({ "credential_client_id": "cc_service_key_client" });
    put("key", "bind_resource", client).await.is(201);
    put("key", "bind_resource", app()).await.is(409);
}

#[tokio::test]
async fn identical_binds_at_once_make_one_token() {
    let broker = with_instance().await;
    let replies =
        futures::future::join_all((0..10).map(|_| broker.bind(KEY, true, json!({})))).await;
    assert_eq!(replies.iter().filter(|reply| reply.status == 201).count(), 1);
    assert!(replies.iter().all(|reply| reply.body == replies[0].body));
}

#[tokio::test]
async fn a_broken_chain_gives_no_credentials_however_often_it_is_asked() {
    let broker = with_instance().await;
    broker.cloud.will(Bind, "a", Act::BrokenChain);
    for can_poll in [true, false, true] {
        broker.bind(KEY, can_poll, json!({})).await.says(503, "its parent has no DS");
        broker.get(KEY).await.is(404);
    }
    broker.cloud.will(Bind, "a", Act::Succeed);
    broker.bind(KEY, true, json!({})).await.is(201);
}

#[tokio::test]
async fn a_bind_that_must_wait_goes_on_for_a_repeat_that_polls() {
    let broker = with_instance().await;
    broker.cloud.will(Bind, "a", Act::OutOfReach);
    let refusal = broker.bind(KEY, false, json!({})).await.is(422);
    assert_eq!(refusal["error"], "AsyncRequired");
    assert!(refusal["description"].to_string().contains("out of reach"));

    let accepted = broker.bind(KEY, true, json!({})).await.is(202);
    assert_eq!(accepted.as_object().unwrap().keys().collect::<Vec<_>>(), ["operation"]);
    assert_eq!(broker.bind(KEY, true, json!({})).await.is(202), accepted);
    let other = json!({ "role": "view" });
    broker.bind(KEY, true, other).await.is(409);
    broker.get(KEY).await.is(404);
    broker.cloud.will(Bind, "a", Act::Succeed);
    broker.ends(KEY, "succeeded").await;
    broker.get(KEY).await.says(200, "kubeconfig");
}

#[tokio::test]
async fn a_bind_that_fails_in_the_background_leaves_no_token() {
    let broker = with_instance().await;
    broker.cloud.will(Bind, "a", Act::OutOfReach);
    broker.bind(KEY, true, json!({})).await.is(202);
    broker.cloud.will(Bind, "a", Act::Fail);
    broker.ends(KEY, "failed").await;
    no_token_stays(&broker).await;
}

#[tokio::test]
async fn an_unbind_or_a_deletion_stops_a_bind_and_revokes_it() {
    for (resource, status) in [(KEY, 200), ("a", 202)] {
        let broker = with_instance().await;
        broker.cloud.will(Bind, "a", Act::Hang);
        broker.cloud.will(Deprovision, "a", Act::Fail);
        let (bound, ()) = tokio::join!(broker.bind(KEY, true, json!({})), async {
            until("the token", || !broker.cloud.world().tokens.is_empty()).await;
            broker.delete(resource).await.is(status);
        });
        bound.says(422, "ConcurrencyError");
        assert_eq!(broker.poll(KEY).await.is(200)["state"], "failed");
        no_token_stays(&broker).await;
    }
}

#[tokio::test]
async fn a_revocation_is_retried_and_its_token_is_never_handed_out_again() {
    let broker = with_instance().await;
    let old = broker.bind(KEY, false, json!({})).await.is(201);
    broker.cloud.will(Revoke, "a", Act::OutOfReach);
    broker.delete(KEY).await.is(200);
    let (new, ()) = tokio::join!(broker.bind(KEY, false, json!({})), async {
        until("retries", || broker.cloud.calls("revoke a") >= 3).await;
        broker.cloud.will(Revoke, "a", Act::Succeed);
    });
    assert_ne!(new.is(201)["credentials"]["token"], old["credentials"]["token"]);
    broker.get(KEY).await.is(200);
}

#[tokio::test]
async fn deleting_the_cluster_ends_its_bindings_and_pending_revocations() {
    let broker = with_instance().await;
    let live = "a/service_bindings/live";
    broker.bind(live, false, json!({})).await.is(201);
    broker.bind(KEY, false, json!({})).await.is(201);
    broker.cloud.will(Revoke, "a", Act::OutOfReach);
    broker.delete(KEY).await.is(200);
    broker.delete("a").await.is(202);
    broker.ends("a", "succeeded").await;
    broker.delete(live).await.is(410);
    let mut writer = broker.api.service.store.writer().await.unwrap();
    assert!(writer.running("a", Revoke).await.unwrap().is_empty());
}
