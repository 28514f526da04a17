use super::*;

impl Broker {
    async fn rotate(&self, id: &str, predecessor: &str) -> Reply {
        let body = json!({ "predecessor_binding_id": predecessor });
        self.put(&format!("a/service_bindings/{id}"), body).await
    }
}

#[tokio::test]
async fn a_rotation_has_its_predecessors_parameters_and_a_token_of_its_own() {
    let broker = Broker::start().await;
    broker.create("a", json!({})).await;
    let parameters = json!({ "role": "view", "expires_in": "1h" });
    let old = broker.bind("a/service_bindings/old", false, parameters.clone()).await.is(201);
    let times = json!({
        "expires_at": "2030-01-01T00:00:00.0Z",
        "renew_before": "2029-12-31T23:48:00.0Z",
    });
    assert_eq!(old["metadata"], times);
    assert_eq!(old["credentials"]["expires_at"], times["expires_at"]);

    let new = broker.rotate("new", "old").await.is(201);
    assert_ne!(new["credentials"]["token"], old["credentials"]["token"]);
    for id in ["old", "new"] {
        let fetched = broker.get(&format!("a/service_bindings/{id}")).await.is(200);
        assert_eq!((&fetched["parameters"], &fetched["metadata"]), (&parameters, &times));
    }
    broker.bind("a/service_bindings/new", false, parameters).await.is(409);

    broker.delete("a/service_bindings/old").await.is(200);
    assert_eq!(broker.rotate("new", "old").await.is(200), new);
    broker.rotate("late", "old").await.says(400, "is unbound");
    broker.rotate("late", "none").await.says(400, "not a binding of this instance");
    let stronger = json!({ "predecessor_binding_id": "new", "parameters": { "role": "admin" } });
    let stronger = broker.put("a/service_bindings/late", stronger).await;
    stronger.says(400, "keeps its predecessor's parameters");

    let lasting = broker.bind("a/service_bindings/z", false, json!({})).await;
    assert_eq!(lasting.is(201).get("metadata"), None);
}
